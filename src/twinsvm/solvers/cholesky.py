"""Cholesky factorisation for the compiled solvers, on the leading block of a larger buffer.

`linalg` has the threaded factorisation, for large matrices and for the GPU.
"""

from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.jit import compile_inline, compile_loop
from twinsvm.solvers.foreign_calls import LOWER_TRIANGLE, PLAIN, TRANSPOSED, dpotrf, dtrsv
from twinsvm.solvers.linalg import JITTERS


@compile_loop
def factorise_block(matrix: FloatArray, size: int, shift: float, factor: FloatArray) -> float:
    """Write the Cholesky factor of matrix + shift·I. Only lower triangles are read and written.

    Return the relative jitter that it needed, as `linalg.compute_factor_and_jitter` does, or −1 if
    none was sufficient.
    """
    max_diagonal = 1e-100
    for i in range(size):
        max_diagonal = max(max_diagonal, abs(matrix[i, i] + shift))
    for jitter in JITTERS:
        for i in range(size):
            for j in range(i):
                factor[i, j] = matrix[i, j]
            diagonal = matrix[i, i] + shift
            factor[i, i] = diagonal + jitter * (abs(diagonal) + jitter * max_diagonal)
        if not dpotrf((LOWER_TRIANGLE, size, factor, factor.shape[1])):
            return jitter
    return -1.0


@compile_inline
def solve_block(factor: FloatArray, size: int, vector: FloatArray) -> None:
    """Multiply `vector` by (LLᵀ)⁻¹ in place, where L is the factor from `factorise_block`."""
    dtrsv((LOWER_TRIANGLE, TRANSPOSED, PLAIN, size, factor, factor.shape[1], vector, 1))
    dtrsv((LOWER_TRIANGLE, PLAIN, PLAIN, size, factor, factor.shape[1], vector, 1))
