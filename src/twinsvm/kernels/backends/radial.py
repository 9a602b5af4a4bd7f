"""Radial kernels of dense rows on the CPU, with the distances, the exponential and the sums fused.

Rows are scaled so that every radial kernel is a power of two, 2^−s, and `form` selects s. The rows
of `b` are packed once, a panel at a time, and the panel stays in the cache while all of `a` is
evaluated against it. One loop accumulates tiles of exponents in registers. A second takes them
through the exponential and the sums, again in registers. They are two loops, joined by a strip in
the L1 cache, because in one LLVM spills the accumulators to make room for the exponential.

It is one function because each subroutine adds to the time that a first fit waits for Numba.
"""

import numpy as np

from twinsvm.kernels.backends.exponential import exp2_tile
from twinsvm.kernels.backends.simd import (
    LONG_ROW_COLUMNS,
    NARROW_COLUMNS,
    REGISTER_BYTES,
    TILE_COLUMNS,
    TILE_ROWS,
    accumulate,
    add,
    add_minimum,
    add_squared_distance,
    allocate_matrix,
    broadcast_column,
    disable_vectoriser,
    drain_lanes,
    load_long_row,
    load_narrow_row,
    load_narrow_tile,
    load_row,
    multiply,
    multiply_add,
    sqrt,
    store,
    subtract_distance,
    sum_products,
    transpose_column,
)
from twinsvm.kernels.kernel import (
    EXPANDED,
    EXPONENTIAL,
    FUSED_SUM_LENGTH,
    LAPLACIAN,
    MINIMA,
    SKIP_ZEROS,
)
from twinsvm.runtime.arrays import FloatArray, RealArray
from twinsvm.runtime.jit import compile_function

# The widest registers read a panel faster than the L2 cache can supply it, so theirs fits the L1.
_PANEL_BYTES, _MAX_PANEL_WIDTH = 2**15 if REGISTER_BYTES == 64 else 2**16, 256


@compile_function
def evaluate_radial_block(
    form: int,
    a: RealArray,
    a_norms: RealArray,
    b: RealArray,
    b_norms: RealArray,
    out: RealArray,
    a_coef: RealArray,
    b_total: FloatArray,
    b_coef: RealArray,
    a_total: FloatArray,
) -> None:
    """Evaluate K = k(a, b) once, and use it for each of these results that is not empty.

    K is stored at the top left of `out`. a_coefᵀ @ K is added to the matrix `b_total`, and
    K @ b_coef to the vector `a_total`. Rounding can make a value slightly greater than 1.
    """
    disable_vectoriser()
    (height, depth), output_count, dtype = a.shape, len(b_total), a.dtype
    stores, sums_rows, skips_zeros = len(out) > 0, len(b_coef) > 0, form == SKIP_ZEROS
    lanes = REGISTER_BYTES // a.itemsize
    tile_width, narrow_width = lanes * TILE_COLUMNS, lanes * NARROW_COLUMNS
    group_width = lanes * LONG_ROW_COLUMNS if skips_zeros else tile_width
    width = min(_MAX_PANEL_WIDTH, FUSED_SUM_LENGTH * lanes, len(b) + group_width - 1)
    if skips_zeros or not stores:  # Long runs of stores matter more than the panel's size.
        width = min(width, _PANEL_BYTES // (a.itemsize * (depth + output_count)))
    group_count = max(width // group_width, 1)
    width = group_count * group_width

    # Each group of b's rows is transposed, and followed by their own terms of the exponent.
    panel = allocate_matrix(group_count * (depth + 1), group_width, dtype)
    b_weights, strip = allocate_matrix(1, width, dtype), allocate_matrix(TILE_ROWS, width, dtype)
    row_sums = allocate_matrix(TILE_ROWS, lanes, dtype)
    column_sums = allocate_matrix(output_count, width, dtype)
    column_totals = allocate_matrix(output_count, width, np.float64)
    # Rows past the end of `a` repeat its last row, with weights of zero.
    a_terms = allocate_matrix(height, 1, dtype)
    a_weights = allocate_matrix(height + TILE_ROWS, output_count, dtype)
    # For each row, the number of its nonzero columns, then their indices.
    nonzeros = allocate_matrix(height * skips_zeros, depth + 2, np.uint16)
    for i in range(height):
        if form == MINIMA:
            row_sum = 0.0
            for k in range(depth):
                row_sum += a[i, k]
            a_terms[i, 0] = -row_sum / 2
        elif form <= SKIP_ZEROS:
            a_terms[i, 0] = -a_norms[i]
        if skips_zeros:
            nonzero_count = 0
            for k in range(depth):
                nonzeros[i, np.uintp(1 + nonzero_count)] = k
                nonzero_count += a[i, k] != 0
            nonzeros[i, 0] = nonzero_count
        for output in range(output_count):
            a_weights[i, output] = a_coef[i, output]

    for start in range(0, len(b), width):
        count, first = min(width, len(b) - start), 0
        for j in range(0, count, group_width):
            for lane in range(0, group_width, TILE_ROWS):  # Lanes past the end repeat the last row.
                for k in range(depth):
                    transpose_column(b, start + j + lane, k, panel, first + k, lane)
            for lane in range(group_width * (form <= SKIP_ZEROS)):
                b_row = np.uintp(min(start + j + lane, len(b) - 1))
                panel[np.uintp(first + depth), lane] = -b_norms[b_row]
            if form == MINIMA:
                b_terms = multiply(load_row(panel, first, 0), -0.5)
                for k in range(1, depth):
                    b_terms = multiply_add(load_row(panel, first + k, 0), -0.5, b_terms)
                store(panel, first + depth, 0, b_terms)
            first += depth + 1
        for j in range(width * sums_rows):
            b_weights[0, j] = b_coef[np.uintp(start + j)] if j < count else 0

        for i in range(0, height, TILE_ROWS):
            row_count = min(TILE_ROWS, height - i)
            if skips_zeros:  # Rows differ in their nonzero columns, so they go one at a time.
                for row in range(TILE_ROWS):
                    a_row, first = np.uintp(min(i + row, height - 1)), 0
                    for j in range(0, count, group_width):
                        exponents = add(a_terms[a_row, 0], load_long_row(panel, first + depth, 0))
                        for entry in range(np.intp(nonzeros[a_row, 0])):
                            column = nonzeros[a_row, 1 + entry]
                            b_values = load_long_row(panel, first + column, 0)
                            exponents = multiply_add(a[a_row, column], b_values, exponents)
                        store(strip, row, j, exponents)
                        first += depth + 1
            else:
                first = 0
                for j in range(0, count, tile_width):
                    x = add(broadcast_column(a_terms, i, 0), load_row(panel, first + depth, 0))
                    if form == EXPANDED:
                        for k in range(depth):
                            b_column = load_row(panel, first + k, 0)
                            x = multiply_add(broadcast_column(a, i, k), b_column, x)
                    elif form == MINIMA:
                        for k in range(depth):
                            b_column = load_row(panel, first + k, 0)
                            x = add_minimum(broadcast_column(a, i, k), b_column, x)
                        x = add(x, x)
                    elif form == LAPLACIAN:
                        for k in range(depth):
                            b_column = load_row(panel, first + k, 0)
                            x = subtract_distance(broadcast_column(a, i, k), b_column, x)
                    else:
                        for k in range(depth):
                            b_column = load_row(panel, first + k, 0)
                            x = add_squared_distance(broadcast_column(a, i, k), b_column, x)
                        x = multiply(sqrt(x), -1) if form == EXPONENTIAL else multiply(x, -0.5)
                    store(strip, 0, j, x)
                    first += depth + 1

            # Values that would overrun the edge of `out` return to the strip, and are copied.
            direct_count = count // narrow_width * narrow_width * (row_count == TILE_ROWS)
            for j in range(0, count, narrow_width):
                values = exp2_tile(load_narrow_tile(strip, 0, j))
                for output in range(output_count):
                    sums = sum_products(values, broadcast_column(a_weights, i, output))
                    accumulate(column_sums, output, j, sums)
                if sums_rows:
                    weights = load_narrow_row(b_weights, 0, j)
                    accumulate(row_sums, 0, 0, sum_products(values, weights))
                if stores and j < direct_count:
                    store(out, i, start + j, values)
                elif stores:
                    store(strip, 0, j, values)
            for j in range(direct_count, count * stores):
                for row in range(row_count):
                    out[np.uintp(i + row), np.uintp(start + j)] = strip[row, np.uintp(j)]

            for row in range(TILE_ROWS * sums_rows):
                row_total = drain_lanes(row_sums, row)
                if row < row_count:
                    a_total[np.uintp(i + row)] += row_total
            if (i + TILE_ROWS) % FUSED_SUM_LENGTH == 0 or i + TILE_ROWS >= height:
                for output in range(output_count):
                    for j in range(0, count, tile_width):
                        partial_sums = load_row(column_sums, output, j)
                        accumulate(column_totals, output, j, partial_sums)
                        store(column_sums, output, j, multiply(partial_sums, 0))

        for output in range(output_count):
            for j in range(count):
                b_total[output, np.uintp(start + j)] += column_totals[output, j]
                column_totals[output, j] = 0


def fill_radial_tile(
    form: int, a: RealArray, a_norms: RealArray, b: RealArray, b_norms: RealArray, out: RealArray
) -> None:
    """Store k(a, b) at the top left of `out`."""
    evaluate_radial_block(
        form, a, a_norms, b, b_norms, out, a[:0], np.empty((0, 0)), a_norms[:0], np.empty(0)
    )


def add_radial_product(
    form: int,
    a: RealArray,
    a_norms: RealArray,
    b: RealArray,
    b_norms: RealArray,
    a_coef: RealArray,
    b_total: FloatArray,
    b_coef: RealArray,
    a_total: FloatArray,
) -> None:
    """Add a_coefᵀ @ k(a, b) to `b_total`, and k(a, b) @ b_coef to `a_total` unless it is empty."""
    evaluate_radial_block(form, a, a_norms, b, b_norms, a[:0], a_coef, b_total, b_coef, a_total)
