"""Block elimination of the rows that have a squared loss.

Their θ is unbounded, so it solves a linear system given the other rows' θ. The reduced problem is
a dual of the same form on the Schur complement, which is well conditioned even for a small ridge.
With no other rows, as in the least-squares models, the linear system is the whole solve.
"""

from collections.abc import Callable

import numpy as np

from twinsvm.kernels.matrices.kernel_matrix import StoredMatrix
from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import FloatArray, get_namespace, solve_lower_triangular, to_host
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.linalg import factorise_in_place, mirror_lower_triangle
from twinsvm.solvers.stopping import SolverOptions, SolverResult

type DualRoutine = Callable[[GramMatrix, Loss, SolverOptions, FloatArray | None], SolverResult]
"""Takes Q, each row's loss, the options, and a feasible start or None."""


def solve_by_elimination(
    solve_reduced: DualRoutine,
    Q: GramMatrix,
    loss: Loss,
    options: SolverOptions,
    start: FloatArray | None = None,
) -> SolverResult:
    """Return the optimal θ, using `solve_reduced` for the other rows. Q is stored in float64."""
    squared, others = np.flatnonzero(loss.is_squared), np.flatnonzero(~loss.is_squared)
    order, n_squared = np.concatenate([squared, others]), len(squared)
    matrix = Q.to_dense(order)
    xp = get_namespace(matrix)
    diagonal = xp.arange(n_squared)
    matrix[diagonal, diagonal] += xp.asarray(loss.rho[squared])
    factorise_in_place(matrix, n_squared, options.resources)
    factor = xp.ascontiguousarray(matrix[:n_squared, :n_squared])
    coupling = matrix[n_squared:, :n_squared]
    z = solve_lower_triangular(factor, xp.asarray(loss.target[squared]))

    reduced = SolverResult(np.zeros(0), objective=0.0, n_iter=1, converged=True, gap=0.0)
    if len(others):
        schur = matrix[n_squared:, n_squared:].copy()
        mirror_lower_triangle(schur)
        reduced = solve_reduced(
            GramMatrix.from_kernel(StoredMatrix(schur), len(others)),
            loss[others].shift_target(-to_host(coupling @ z)),
            options,
            None if start is None else start[others],
        )

    theta = np.empty(len(order))
    theta[others] = reduced.values
    rhs = z - xp.asarray(reduced.values) @ coupling
    theta[squared] = to_host(solve_lower_triangular(factor, rhs, transposed=True))
    objective = reduced.objective + 0.5 * float(z @ z)
    return reduced._replace(
        values=theta, objective=objective, theta_sum=float(theta.sum()), products=None
    )
