"""The inverse Hessian of a smooth model whose features are the rows of FFᵀ, and a constant 1.

With the rows' curvatures W and a diagonal D, that Hessian is D + RᵀGR, where

    G = (F, 1)ᵀ W (F, 1)        R = [Fᵀ 0; 0 1]

D is the penalty's curvature, plus an estimate of the curvature that the residual K − FFᵀ adds. With
M = R D⁻¹Rᵀ, Woodbury's identity gives the inverse through matrices of F's rank alone:

    D⁻¹ − D⁻¹Rᵀ (M⁻¹ − M⁻¹ (G + M⁻¹)⁻¹ M⁻¹) R D⁻¹

In this form a change of W costs one Cholesky factorisation, and M is inverted only when D changes.
The two outer terms cancel in up to ten digits, so all sums are in float64, although F is float32.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.kernels.matrices.row_products import (
    MULTIPLY,
    SUM,
    RowProduct,
    allocate_product,
    count_tasks,
    run_product_task,
)
from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray
from twinsvm.runtime.jit import compile_function, compile_inline, compile_loop
from twinsvm.solvers.cholesky import factorise_block, solve_block
from twinsvm.solvers.empirical.objective import Iterate
from twinsvm.solvers.foreign_calls import (
    LOWER_TRIANGLE,
    TRANSPOSED,
    Callback,
    call_python,
    dpotri,
    dsyrk,
)
from twinsvm.solvers.stopping import NumericalError

MULTIPLY_KERNEL, MULTIPLY_FACTOR, ADD_GRAM_TERMS = range(3)
"""The operations that the compiled steps ask Python to distribute among threads."""

_LOSS, _PENALTY = 0, 1  # The indices of G and M.
_STALE_RATIO = 2.0  # A curvature is stale if it differs from the one in use by this factor.
_MAX_STALE_PER_RANK = 0.25  # M is updated once more entries of D per unit of rank are stale.
_CHUNK_ROWS, _MAX_TASK_ROWS = 192, 1024  # Between calls to BLAS, and between interrupt checks.
_GRAM_TASK_FLOPS, _MAX_GRAM_TASKS = 2**23, 4


class GramMatrices(NamedTuple):
    """G and M, which are weighted sums over the rows of F. The first index selects one."""

    columns: RealArray
    """Fᵀ."""
    weights: FloatArray
    """The W and D⁻¹ that the sums have. The last entry of D⁻¹ is the bias's."""
    subtotals: FloatArray
    """Each task's part of the sum, as a lower triangle."""
    rows: IntArray
    changes: FloatArray
    """The rows to add next, and their weights, which have one sign."""


class Preconditioner(NamedTuple):
    """The state of the inverse above."""

    product: RowProduct
    """With Fᵀ."""
    grams: GramMatrices
    shift: FloatArray
    """The curvature that is added to the penalty's."""
    targets: FloatArray
    """The iterate's W and D⁻¹, from `count_stale_curvatures`."""
    squares: FloatArray
    """M's Cholesky factor, the lower triangle of M⁻¹, the factor of G + M⁻¹, and a buffer."""


def allocate_preconditioner(columns: RealArray) -> Preconditioner:
    """Return a preconditioner for Fᵀ = `columns`, which `update_factors` must then initialise."""
    (rank, row_count), size = columns.shape, len(columns) + 1
    task_count = min(max(row_count * rank**2 // _GRAM_TASK_FLOPS, 1), _MAX_GRAM_TASKS)
    weights, targets = np.zeros((2, 2, row_count + 1))
    subtotals, rows = np.zeros((2, task_count, size, size)), np.empty(row_count, np.intp)
    return Preconditioner(
        allocate_product(columns, np.arange(rank), np.float64),
        GramMatrices(columns, weights, subtotals, rows, np.empty(row_count)),
        np.zeros(row_count + 1),
        targets,
        np.empty((4, size, size)),
    )


@compile_inline
def _is_stale(old: float, new: float) -> bool:
    return max(old, new) > _STALE_RATIO * min(old, new)


@compile_loop
def count_stale_curvatures(
    preconditioner: Preconditioner, iterate: Iterate
) -> tuple[int, int, int]:
    """Return the number of stale entries of W and of D, and the number of curved rows.

    A potential is nearly linear far from zero, where its own curvature makes a step too long and
    its majoriser's makes it too short. D has their geometric mean.
    """
    targets, weights = preconditioner.targets, preconditioner.grams.weights
    stale_row_count = stale_weight_count = curved_count = 0
    for i in range(len(iterate.f)):
        targets[_LOSS, i] = curvature = iterate.row_curvature[i]
        stale_row_count += _is_stale(weights[_LOSS, i], curvature)
        curved_count += curvature != 0
    for j in range(len(iterate.u)):
        curvature = iterate.penalty_curvature[j]
        curvature = np.sqrt(curvature * max(iterate.majoriser[j], curvature))
        targets[_PENALTY, j] = iterate.is_feature[j] / (curvature + preconditioner.shift[j])
        stale_weight_count += _is_stale(weights[_PENALTY, j], targets[_PENALTY, j])
    return stale_row_count, stale_weight_count, curved_count


@compile_function
def run_gram_task(
    grams: GramMatrices, index: int, row_count: int, task_count: int, task: int
) -> None:
    """Add one task's part of the first `row_count` of `grams.rows` to G or M."""
    columns, rows, changes, total = (
        grams.columns,
        grams.rows,
        grams.changes,
        grams.subtotals[index, task],
    )
    size, stop = len(columns) + 1, row_count * (task + 1) // task_count
    chunk, sign = np.empty((size, _CHUNK_ROWS)), 1.0 if changes[0] > 0 else -1.0
    for start in range(row_count * task // task_count, stop, _CHUNK_ROWS):
        count, chunk_rows, scales = min(_CHUNK_ROWS, stop - start), rows[start:], chunk[size - 1]
        for j in range(count):
            scales[j] = np.sqrt(abs(changes[start + j]))
        for k in range(size - 1):
            for j in range(count):
                chunk[k, j] = scales[j] * columns[k, np.uintp(chunk_rows[j])]
        order = size - (index == _PENALTY)  # M has no terms with the constant.
        dsyrk(
            (LOWER_TRIANGLE, TRANSPOSED, order, count, sign, chunk, _CHUNK_ROWS, 1.0, total, size)
        )


@compile_loop
def _update_gram(
    grams: GramMatrices, index: int, target: FloatArray, callback: Callback, total: FloatArray
) -> None:
    """Set the stale weights of G or M to `target`, and write the lower triangle to `total`."""
    weight, subtotals, row_count = grams.weights[index], grams.subtotals[index], len(grams.rows)
    size, excess_count = len(total), 0
    for i in range(row_count):
        excess_count += int(_is_stale(weight[i], target[i])) - int(target[i] != 0)
    if excess_count >= 0:  # A rebuild reads no more rows.
        for i in range(row_count):
            weight[i] = 0
        for task in range(len(subtotals)):
            for k in range(size):
                for j in range(k + 1):
                    subtotals[task, k, j] = 0
    for sign in (1.0, -1.0):
        count = 0
        for i in range(row_count):
            if _is_stale(weight[i], target[i]) and sign * (target[i] - weight[i]) > 0:
                grams.rows[count], grams.changes[count] = i, target[i] - weight[i]
                weight[i], count = target[i], count + 1
            if count == len(subtotals) * _MAX_TASK_ROWS or (count and i == row_count - 1):
                task_count = min(count * size * size // _GRAM_TASK_FLOPS, len(subtotals))
                if task_count > 1:
                    task_count -= task_count % 2
                    call_python(callback, (ADD_GRAM_TERMS, index, count, task_count))
                else:
                    run_gram_task(grams, index, count, 1, 0)
                count = 0
    for k in range(size):
        for j in range(k + 1):
            total[k, j] = 0
        for task in range(len(subtotals)):
            for j in range(k + 1):
                total[k, j] += subtotals[task, k, j]


@compile_loop
def update_factors(
    preconditioner: Preconditioner, stale_weight_count: int, callback: Callback
) -> None:
    """Factorise the Hessian for the curvatures of the last `count_stale_curvatures`."""
    grams, targets, squares = preconditioner.grams, preconditioner.targets, preconditioner.squares
    M_factor, M_inverse, capacitance_factor, total = squares[0], squares[1], squares[2], squares[3]
    size, bias = len(total), len(grams.rows)
    if stale_weight_count > _MAX_STALE_PER_RANK * size or not grams.weights[_PENALTY, bias]:
        _update_gram(grams, _PENALTY, targets[_PENALTY], callback, total)
        total[size - 1, size - 1] = grams.weights[_PENALTY, bias] = targets[_PENALTY, bias]
        if factorise_block(total, size, 0.0, M_factor) < 0:
            raise NumericalError
        for k in range(size):
            for j in range(k + 1):
                M_inverse[k, j] = M_factor[k, j]
        dpotri((LOWER_TRIANGLE, size, M_inverse, size))
    _update_gram(grams, _LOSS, targets[_LOSS], callback, total)
    for k in range(size):
        for j in range(k + 1):
            total[k, j] += M_inverse[k, j]
    if factorise_block(total, size, 0.0, capacitance_factor) < 0:
        raise NumericalError


@compile_loop
def run_product(
    product: RowProduct, operation: int, mode: int, row_count: int, callback: Callback
) -> None:
    """Run every task of a product, and leave the whole sum in the first subtotal."""
    task_count, subtotals = count_tasks(product, row_count), product.subtotals
    if task_count > 1 or (row_count and product.slots[product.rows[row_count - 1]] < 0):
        call_python(callback, (operation, mode, row_count, task_count))
    else:
        run_product_task(product, mode, row_count, 1, 0)
    for task in range(1, task_count * (mode != MULTIPLY)):
        for j in range(subtotals.shape[1]):
            subtotals[0, j] += subtotals[task, j]


@compile_loop
def apply_inverse(preconditioner: Preconditioner, vector: FloatArray, callback: Callback) -> None:
    """Multiply `vector` by the inverse Hessian, in place."""
    product, squares = preconditioner.product, preconditioner.squares
    inverse, rank, bias = preconditioner.grams.weights[_PENALTY], len(product.rows), len(vector) - 1
    for j in range(bias):
        product.vector[j] = inverse[j] * vector[j]
    product.vector[bias] = 0
    run_product(product, MULTIPLY_FACTOR, MULTIPLY, rank, callback)
    reduced, correction = product.out, product.coef
    reduced[rank] = inverse[bias] * vector[bias]
    solve_block(squares[0], rank + 1, reduced)
    for k in range(rank + 1):
        correction[k] = reduced[k]
    solve_block(squares[2], rank + 1, correction)
    solve_block(squares[0], rank + 1, correction)
    for k in range(rank + 1):
        product.coef[k] = reduced[k] - correction[k]
    run_product(product, MULTIPLY_FACTOR, SUM, rank, callback)
    product.subtotals[0, bias] = product.coef[rank]
    for j in range(bias + 1):
        vector[j] = inverse[j] * (vector[j] - product.subtotals[0, j])
