"""The kernel matrix of a pair of classes, as a view of blocks that other pairs share.

Numba compiles a function once for each combination of argument types. Only a few lines of the dual
solver read the matrix, so those lines branch on its precision, and the rest compiles once.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinsvm.runtime.arrays import FloatArray, Index, IntArray, RealArray
from twinsvm.runtime.jit import compile_inline, compile_loop


class BlockMatrix(NamedTuple):
    """A square matrix whose every row is two ranges of one flat array.

    K[i, j] is at `starts[0, i] + j` if j < `split`, and otherwise at `starts[1, i] + j`.
    """

    single: NDArray[np.float32]
    double: FloatArray
    """The values are in the field for their dtype. The other field is empty."""
    starts: IntArray
    split: int


_NO_SINGLE, _NO_DOUBLE = np.empty(0, np.float32), np.empty(0)


def split_by_precision(values: RealArray) -> tuple[NDArray[np.float32], FloatArray]:
    """Return contiguous values as the first two fields of a `BlockMatrix`, without a copy."""
    if values.dtype == np.float32:
        return np.asarray(values.ravel(), np.float32), _NO_DOUBLE
    return _NO_SINGLE, np.asarray(values.ravel(), np.float64)


def wrap_matrix(matrix: RealArray) -> BlockMatrix:
    """Wrap a whole matrix."""
    starts = np.empty((2, len(matrix)), np.intp)
    starts[:] = np.arange(0, matrix.size, len(matrix))
    return BlockMatrix(*split_by_precision(matrix), starts, len(matrix))


@compile_inline
def get_diagonal_entry(K: BlockMatrix, i: Index) -> tuple[float, float]:
    """Return K[i, i], and the machine epsilon of its dtype."""
    index = np.uintp(K.starts[np.intp(i >= K.split), i] + i)
    return (np.float64(K.single[index]), 2.0**-23) if len(K.single) else (K.double[index], 2.0**-52)


@compile_loop
def add_weighted_rows(K: BlockMatrix, rows: IntArray, coef: FloatArray, total: FloatArray) -> None:
    """Add Σ coefᵢ·K[rowsᵢ] to `total`."""
    for part in range(2):
        first, stop = (K.split, len(total)) if part else (0, K.split)
        if len(K.single):
            _add_ranges(K.single[first:], K.starts[part], rows, coef, total[first:stop])
        else:
            _add_ranges(K.double[first:], K.starts[part], rows, coef, total[first:stop])


@compile_loop
def _add_ranges(
    values: RealArray, starts: IntArray, rows: IntArray, coef: FloatArray, total: FloatArray
) -> None:
    """Add Σ coefᵢ·values[starts[rowsᵢ]:] to `total`."""
    last = len(rows) - 1
    for i in range(0, len(rows), 4):  # Four memory streams are twice as fast as one.
        i1, i2, i3 = min(i + 1, last), min(i + 2, last), min(i + 3, last)
        c0, c1, c2, c3 = coef[i], coef[i1] * (i1 > i), coef[i2] * (i2 > i1), coef[i3] * (i3 > i2)
        r0, r1 = values[starts[rows[i]] :], values[starts[rows[i1]] :]
        r2, r3 = values[starts[rows[i2]] :], values[starts[rows[i3]] :]
        for j in range(len(total)):
            total[j] += c0 * r0[j] + c1 * r1[j] + c2 * r2[j] + c3 * r3[j]
