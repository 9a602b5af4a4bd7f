"""The CPU backend: compiled loops over kernel values in main memory."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinsvm.kernels.backends.exponential import exp2
from twinsvm.kernels.backends.radial import add_radial_product as add_radial_product
from twinsvm.kernels.backends.radial import fill_radial_tile as fill_radial_tile
from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray
from twinsvm.runtime.jit import compile_function


class Csr(NamedTuple):
    """The arrays of a CSR matrix."""

    indptr: NDArray[np.integer]
    indices: NDArray[np.integer]
    data: FloatArray


@compile_function
def convert_products_to_rbf(
    tile: RealArray, row_norms: RealArray, column_norms: RealArray
) -> float:
    """Convert a·b into 2^(a·b − ½‖a‖² − ½‖b‖²), in place.

    The sum is returned only because LLVM interleaves a loop that has one, which is 20% faster.
    """
    total = tile.dtype.type(0)
    for i in range(tile.shape[0]):
        row, norm = tile[i], row_norms[i]
        for j in range(tile.shape[1]):
            row[j] = value = exp2(row[j] - (norm + column_norms[j]))
            total += value
    return float(total)


@compile_function
def add_rows(matrix: RealArray, rows: IntArray, coef: RealArray, total: RealArray) -> None:
    """Add Σ coefᵢ·matrix[rowsᵢ] to `total` without copying the rows."""
    for i in range(0, len(rows) - 3, 4):  # Four memory streams are twice as fast as one.
        r0, r1, r2, r3 = rows[i], rows[i + 1], rows[i + 2], rows[i + 3]
        c0, c1, c2, c3 = coef[i], coef[i + 1], coef[i + 2], coef[i + 3]
        for j in range(len(total)):
            total[j] += (
                c0 * matrix[r0, j] + c1 * matrix[r1, j] + c2 * matrix[r2, j] + c3 * matrix[r3, j]
            )
    for i in range(len(rows) // 4 * 4, len(rows)):
        row, factor = rows[i], coef[i]
        for j in range(len(total)):
            total[j] += factor * matrix[row, j]


@compile_function
def take_submatrix(matrix: RealArray, rows: IntArray, columns: IntArray, out: RealArray) -> None:
    """Fill `out` with matrix[rows][:, columns]."""
    for i in range(len(rows)):
        row = matrix[rows[i]]
        for j in range(len(columns)):
            out[i, j] = row[np.uintp(columns[j])]


@compile_function
def add_sparse_product(a: Csr, b: Csr, out: FloatArray) -> None:
    """Add a @ b to `out`."""
    for i in range(len(out)):
        for a_entry in range(a.indptr[i], a.indptr[i + 1]):
            k, value = a.indices[a_entry], a.data[a_entry]
            for b_entry in range(b.indptr[k], b.indptr[k + 1]):
                column = np.uintp(b.indices[np.uintp(b_entry)])
                out[i, column] += value * b.data[np.uintp(b_entry)]
