"""Products with some rows of a matrix in main memory, in tasks that threads can share.

A product is limited by memory bandwidth. So one pass can both multiply each row by a vector and sum
the rows, which is a Hessian's product. A radial kernel's values lie between 0 and 1, so they may be
quantised to 16 bits.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import DTypeLike, NDArray

from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray
from twinsvm.runtime.jit import compile_function, compile_inline

type Values = RealArray | NDArray[np.uint16]
"""Real values, or their quantised multiples of 1 / `_LEVELS`."""

MULTIPLY, SUM, MULTIPLY_AND_SUM = 1, 2, 3
"""The modes of `run_product_task`."""

_LEVELS = 2**16 - 1
_TASK_BYTES = 2**22  # A smaller task takes less time than waking a thread.
_MAX_TASKS = 16
_SUM_LENGTH = 256  # The rows that are summed in the vector's precision, and not in float64.


class RowProduct(NamedTuple):
    """A matrix, with the operands and results of a product. Each row has an implicit last 1."""

    matrix: Values
    unit: float
    """The real value of a stored 1."""
    slots: IntArray
    """The index in `matrix` of each row, or −1 if it is not stored."""
    rows: IntArray
    """The rows to use. Those that are stored come first."""
    vector: RealArray
    """Its dtype is that of the arithmetic."""
    out: FloatArray
    """Indexed by row, as is `coef`."""
    coef: FloatArray
    subtotals: FloatArray
    """Each task's sum."""


def allocate_product(matrix: Values, slots: IntArray, dtype: DTypeLike) -> RowProduct:
    """Return a product with `matrix` that computes in `dtype`, with every row listed."""
    unit, width = 1 / _LEVELS if matrix.dtype == np.uint16 else 1.0, matrix.shape[1] + 1
    out, coef = np.zeros((2, len(slots) + 1))
    rows, subtotals = np.arange(len(slots)), np.empty((_MAX_TASKS, width))
    return RowProduct(matrix, unit, slots, rows, np.zeros(width, dtype), out, coef, subtotals)


@compile_inline
def count_tasks(product: RowProduct, row_count: int) -> int:
    """Return the number of tasks for a product with `row_count` rows: a power of two."""
    byte_count, task_count = row_count * product.matrix.shape[1] * product.matrix.itemsize, 1
    while task_count < _MAX_TASKS and byte_count > task_count * _TASK_BYTES:
        task_count *= 2
    return task_count


@compile_function
def run_product_task(
    product: RowProduct, mode: int, row_count: int, task_count: int, task: int
) -> None:
    """Compute one task's part of a product with the first `row_count` of `product.rows`.

    MULTIPLY sets outᵢ = rowᵢ·vector. SUM sets the task's subtotal to Σ coefᵢ·rowᵢ, and
    MULTIPLY_AND_SUM to Σ coefᵢ·outᵢ·rowᵢ.
    """
    matrix, unit, slots, rows, vector, out, coef, subtotals = product
    start, stop = row_count * task // task_count, row_count * (task + 1) // task_count
    real, width, last = vector.dtype.type, matrix.shape[1], stop - 1
    sums = np.empty(width, vector.dtype)
    # The rows with a non-zero factor are queued, and summed while they are still in the cache.
    queue, factors, queued_count, summed_count = np.empty(8, np.intp), np.empty(8), 0, 0
    for j in range(width * (mode != MULTIPLY)):
        sums[j] = subtotals[task, j] = 0
    subtotals[task, width] = 0
    for i in range(start, stop, 4):  # Four memory streams, padded with the last row.
        if mode != SUM:
            i0, i1 = rows[i], rows[min(i + 1, last)]
            i2, i3 = rows[min(i + 2, last)], rows[min(i + 3, last)]
            r0, r1, r2, r3 = slots[i0], slots[i1], slots[i2], slots[i3]
            s0 = s1 = s2 = s3 = real(0)
            for j in range(width):
                s0 += real(matrix[r0, j]) * vector[j]
                s1 += real(matrix[r1, j]) * vector[j]
                s2 += real(matrix[r2, j]) * vector[j]
                s3 += real(matrix[r3, j]) * vector[j]
            out[i0], out[i1] = unit * s0 + vector[width], unit * s1 + vector[width]
            out[i2], out[i3] = unit * s2 + vector[width], unit * s3 + vector[width]
        if mode == MULTIPLY:
            continue
        for k in range(i, min(i + 4, stop)):
            factor = coef[rows[k]] if mode == SUM else coef[rows[k]] * out[rows[k]]
            queue[queued_count % 8], factors[queued_count % 8] = slots[rows[k]], factor
            queued_count += factor != 0
            subtotals[task, width] += factor
        while i + 4 >= stop and queued_count % 4:
            queue[queued_count % 8], factors[queued_count % 8] = slots[rows[last]], 0
            queued_count += 1
        while summed_count + 4 <= queued_count:
            k = summed_count % 8
            r0, r1, r2, r3 = queue[k], queue[k + 1], queue[k + 2], queue[k + 3]
            c0, c1 = real(factors[k]), real(factors[k + 1])
            c2, c3 = real(factors[k + 2]), real(factors[k + 3])
            for j in range(width):
                first_pair = c0 * real(matrix[r0, j]) + c1 * real(matrix[r1, j])
                sums[j] += first_pair + c2 * real(matrix[r2, j]) + c3 * real(matrix[r3, j])
            summed_count += 4
        if (i + 4 - start) % _SUM_LENGTH == 0 or i + 4 >= stop:
            for j in range(width):
                subtotals[task, j] += unit * sums[j]
                sums[j] = 0


@compile_function
def quantise_tile(tile: RealArray, out: Values, first_column: int) -> None:
    """Store values between 0 and 1 in the columns of `out` from `first_column`."""
    for i in range(len(tile)):
        for j in range(tile.shape[1]):
            level = min(
                np.int32(tile[i, j] * np.float32(_LEVELS) + np.float32(0.5)), np.int32(_LEVELS)
            )
            out[i, np.uintp(first_column + j)] = level
