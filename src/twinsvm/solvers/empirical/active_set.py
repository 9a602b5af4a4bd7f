"""Active-set Newton, for many small smooth planes on one stored matrix, in one compiled call.

There are as many features as rows. But a pair of classes is usually easy to separate, and few of
its rows have a loss at the optimum. Woodbury's identity gives the Newton direction from a system in
those rows alone. At u = 0 every row has a loss, so rows enter the active set a few at a time, and
most have zero loss before they would be selected.

It stops when half the squared Newton decrement, plus the loss of the inactive rows, is well within
`tol` times the objective.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from twinsvm.kernels.matrices.row_products import MULTIPLY, SUM, RowProduct, run_product_task
from twinsvm.objectives.losses import RHO
from twinsvm.objectives.penalties import Potential
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray, RealArray
from twinsvm.runtime.jit import compile_function, compile_loop, compile_subroutine
from twinsvm.solvers.cholesky import factorise_block, solve_block
from twinsvm.solvers.compiled_routines import build_loss_table
from twinsvm.solvers.dual.working_set_selection import sample_rows
from twinsvm.solvers.empirical.objective import (
    Iterate,
    Objective,
    allocate_iterate,
    compute_loss_terms,
    move_iterate,
    search_line,
)
from twinsvm.solvers.foreign_calls import LOWER_TRIANGLE, TRANSPOSED, dsyrk, ssyrk
from twinsvm.solvers.interface import ProblemBatch
from twinsvm.solvers.stopping import SolverOptions

_MAX_ITERATIONS = 100
_MAX_STEP_FLOPS = 5e7  # Rows with a loss, squared, times all rows. With more, L-BFGS is faster.
_MIN_ADDED_ROWS, _ADDED_ROWS_PER_LOSS = 32, 0.7  # In one iteration.
_TOL_FRACTION = 0.1  # The decrement omits the effect of rows whose loss is about to reach zero.


class ActiveSetResult(NamedTuple):
    """The solutions. Each array's first axis is the path's step."""

    coef: FloatArray
    """For each entry of the batch. The other fields have a value for each problem."""
    offsets: FloatArray
    objectives: FloatArray
    n_iter: IntArray
    converged: BoolArray


class _Buffers(NamedTuple):
    """The arrays of a Newton direction. The first two are in K's precision."""

    scaled_rows: RealArray
    gram: RealArray
    matrix: FloatArray
    factor: FloatArray


def solve_active_set_batch(
    K: RealArray,
    first_identical: IntArray,
    batch: ProblemBatch,
    potentials: Sequence[Potential],
    options: SolverOptions,
) -> ActiveSetResult:
    """Solve each problem at each step of its path, warm-started from the previous step.

    `first_identical` has the first row that equals each row of K. A problem that has too many rows
    with a loss, or stalls, is left unconverged before `max_iter`.
    """
    shape = len(potentials), len(batch.bounds) - 1
    coef, n_iter = np.zeros((len(potentials), len(batch.rows))), np.zeros(shape, np.intp)
    results = ActiveSetResult(coef, np.zeros(shape), np.zeros(shape), n_iter, np.zeros(shape, bool))
    max_rows = int(np.diff(batch.bounds).max())
    buffer = options.workspace.get_array("features", (max_rows**2 * (max_rows < len(K)),), K.dtype)
    limits = float(options.tol), int(min(options.max_iter or _MAX_ITERATIONS, _MAX_ITERATIONS))
    for step, potential in enumerate(potentials):
        options.resources.check_interrupt()
        penalty = potential.form.code, float(potential.theta)
        _solve_path_step(K, first_identical, batch, step, *penalty, *limits, buffer, results)
        options.report_progress((step + 1) / len(potentials))
    results.converged[~np.isfinite(results.objectives)] = False
    return results


@compile_function
def _solve_path_step(
    K: RealArray,
    first_identical: IntArray,
    batch: ProblemBatch,
    step: int,
    form_code: int,
    potential_theta: float,
    tol: float,
    max_iter: int,
    buffer: RealArray,
    results: ActiveSetResult,
) -> None:
    """Solve every problem at one step of the path."""
    last_problems = np.zeros(len(K), np.intp)  # Plus 1: the last to have each row as a feature.
    for p in range(len(batch.bounds) - 1):
        if step and not results.converged[step - 1, p] and results.n_iter[step - 1, p] < max_iter:
            continue
        start, size = batch.bounds[p], batch.bounds[p + 1] - batch.bounds[p]
        rows, iterate, matrix = batch.rows[start : start + size], allocate_iterate(size), K
        if size < len(K):
            matrix = buffer[: size * size].reshape(size, size)
            _copy_submatrix(K, rows, matrix)
        iterate.is_feature[size] = 1
        for i in range(size):
            iterate.is_feature[i] = last_problems[first_identical[rows[i]]] != p + 1
            last_problems[first_identical[rows[i]]] = p + 1
            iterate.direction[i] = results.coef[max(step - 1, 0), start + i]
        iterate.direction[size] = results.offsets[max(step - 1, 0), p]

        objective = Objective(
            build_loss_table(batch, step, p), 0.0, False, form_code, potential_theta
        )
        value, n_iter, converged = _run_newton(matrix, objective, iterate, step > 0, tol, max_iter)
        for i in range(size):
            results.coef[step, start + i] = iterate.u[i]
        results.offsets[step, p], results.objectives[step, p] = iterate.u[size], value
        results.n_iter[step, p], results.converged[step, p] = n_iter, converged


@compile_loop
def _copy_submatrix(K: RealArray, rows: IntArray, out: RealArray) -> None:
    """Fill `out` with K[rows][:, rows], where `rows` are at most two ascending ranges."""
    split = 1
    while split < len(rows) and rows[split] == rows[0] + split:
        split += 1
    for i in range(len(rows)):
        for start, stop in ((0, split), (split, len(rows))):
            source, target = K[rows[i]][rows[stop - 1] + 1 - (stop - start) :], out[i][start:]
            for j in range(stop - start):
                target[j] = source[j]


@compile_subroutine
def _run_newton(
    K: RealArray, objective: Objective, iterate: Iterate, is_warm: bool, tol: float, max_iter: int
) -> tuple[float, int, bool]:
    """Solve from u = `iterate.direction`. Return the objective, iterations and convergence."""
    size, indices = len(K), np.empty((2, len(K)), np.intp)
    for i in range(size):
        indices[0, i] = i
    vector, by_row = np.empty(size + 1, K.dtype), np.empty((3, size + 1))
    product = RowProduct(K, 1.0, indices[0], indices[1], vector, by_row[0], by_row[1], by_row[2:])
    capacity = min(size, int(np.sqrt(_MAX_STEP_FLOPS / size)))
    buffers = _Buffers(
        np.empty((capacity, size + 1), K.dtype),
        np.empty((capacity, capacity), K.dtype),
        np.empty((capacity, capacity)),
        np.empty((capacity, capacity)),
    )
    if is_warm:
        _multiply_direction(product, iterate)
    value = move_iterate((objective, iterate), 1.0)[0]
    iterate.applied_step[0], damping, n_iter, decrement, weights = 0, 1.0, 0, np.inf, np.empty(size)
    while True:
        inactive_loss, loss_count = _weigh_inactive_rows(objective, iterate, weights)
        converged = abs(decrement) / 2 + inactive_loss <= _TOL_FRACTION * tol * value
        if converged or n_iter == max_iter:
            return value + inactive_loss, n_iter, converged
        count = size if is_warm else max(_MIN_ADDED_ROWS, int(_ADDED_ROWS_PER_LOSS * loss_count))
        for i in sample_rows(weights, count, 0.5):
            iterate.max_curvature[i], loss_count = 1 / objective.table[RHO, i], loss_count + 1
        value = move_iterate((objective, iterate), 0.0)[0]
        if loss_count > capacity:
            return value, n_iter, False
        decrement = _compute_direction(product, iterate, damping, buffers)
        _multiply_direction(product, iterate)
        step, value = search_line(objective, iterate, value)
        damping, n_iter = damping / 4 if step > 0.7 else min(1.0, damping * 4), n_iter + 1


@compile_loop
def _weigh_inactive_rows(
    objective: Objective, iterate: Iterate, weights: FloatArray
) -> tuple[float, int]:
    """Write |θ| for the inactive rows. Return their loss, and how many active rows have one."""
    table, max_curvature, inactive_loss, loss_count = objective.table, iterate.max_curvature, 0.0, 0
    for i in range(len(weights)):
        scale = 1 / table[RHO, i] if max_curvature[i] == 0 else 0.0
        loss, theta, _ = compute_loss_terms(table, i, iterate.f[i], scale)
        weights[i], inactive_loss = abs(theta), inactive_loss + loss
        loss_count += iterate.theta[i] != 0
    return inactive_loss, loss_count


@compile_loop
def _multiply_direction(product: RowProduct, iterate: Iterate) -> None:
    """Write the change in every row's f for a unit step along the direction."""
    for j in range(len(product.vector)):
        product.vector[j] = iterate.direction[j]
    for i in range(len(iterate.f)):
        product.rows[i] = i
    run_product_task(product, MULTIPLY, len(iterate.f), 1, 0)
    for i in range(len(iterate.f)):
        iterate.f_direction[i] = product.out[i]


@compile_subroutine
def _compute_direction(
    product: RowProduct, iterate: Iterate, damping: float, buffers: _Buffers
) -> float:
    """Write the Newton direction, and return the squared Newton decrement, or ∞ if that fails.

    With the penalty's curvature D and the curved rows A = W^½ (K, 1) D^−½, the inverse Hessian is
    D^−½ (I − Aᵀ (I + AAᵀ)⁻¹ A) D^−½. `damping` is as in `primal.newton_armijo`.
    """
    K, rows, sums, direction = product.matrix, product.rows, product.subtotals[0], iterate.direction
    A, gram, matrix, factor = buffers
    count, size = 0, len(K)
    for i in range(size):
        rows[count], product.coef[i] = i, iterate.theta[i]
        count += iterate.theta[i] != 0
    run_product_task(product, SUM, count, 1, 0)
    negative_gradient, scale = np.empty(size + 1), np.empty(size + 1, K.dtype)
    for j in range(size + 1):
        curvature = iterate.penalty_curvature[j]
        curvature += damping * max(iterate.majoriser[j] - curvature, 0.0)
        scale[j] = iterate.is_feature[j] / np.sqrt(curvature)
        negative_gradient[j] = sums[j] - iterate.majoriser[j] * iterate.u[j]
        product.vector[j] = negative_gradient[j] * scale[j] * scale[j]
    run_product_task(product, MULTIPLY, count, 1, 0)

    row_scales, reduced = np.empty(count, K.dtype), np.empty(count)
    for k in range(count):
        i = rows[k]
        row_scales[k] = np.sqrt(iterate.row_curvature[i])
        row_scale, reduced[k] = row_scales[k], row_scales[k] * product.out[i]
        for j in range(size):
            A[k, j] = row_scale * scale[j] * K[i, j]
        A[k, size] = row_scale * scale[size]
    arguments = LOWER_TRIANGLE, TRANSPOSED, count, size + 1, 1.0, A, size + 1, 0.0, gram, len(gram)
    if K.itemsize == 4:
        ssyrk(arguments)
    else:
        dsyrk(arguments)
    for k in range(count):
        for j in range(k + 1):
            matrix[k, j] = gram[k, j]
    # At a large C, float32's rounding error in AAᵀ can exceed I.
    decrement = np.inf if factorise_block(matrix, count, 1.0, factor) else 0.0
    solve_block(factor, count, reduced)
    for k in range(count):
        product.coef[rows[k]] = row_scales[k] * reduced[k]
    run_product_task(product, SUM, count, 1, 0)
    for j in range(size + 1):
        direction[j] = (negative_gradient[j] - sums[j]) * scale[j] * scale[j]
        decrement += negative_gradient[j] * direction[j]
    return decrement
