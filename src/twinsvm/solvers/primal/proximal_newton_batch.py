"""Proximal Newton, compiled, for many planes on dense rows of few columns.

`proximal_newton` states the method, and runs it on blocks of rows on any device. Here a Newton step
takes tens of microseconds, which is less than the overhead of that version's NumPy calls.

An iteration updates the multipliers θ and the gradient, checks convergence, updates the Hessian,
computes the Newton direction, and searches along it.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.objectives.losses import EPSILON, LOWER, RHO, TARGET, UPPER
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray
from twinsvm.runtime.jit import compile_function, compile_inline, compile_loop, compile_subroutine
from twinsvm.solvers.cholesky import factorise_block, solve_block
from twinsvm.solvers.compiled_routines import (
    add_multiple,
    build_loss_table,
    compute_dot,
    find_step_by_newton,
)
from twinsvm.solvers.dual.coordinate import compute_gain, maximise_coordinate
from twinsvm.solvers.foreign_calls import PLAIN, TRANSPOSED, dgemm, dgemv
from twinsvm.solvers.interface import ProblemBatch
from twinsvm.solvers.line_search import PROXIMAL_NEWTON_RULE
from twinsvm.solvers.primal.proximal_newton import INNER_TOLERANCE, compute_next_sigma
from twinsvm.solvers.stopping import SolverOptions

_compute_next_sigma = compile_inline(compute_next_sigma)
_MAX_ITERATIONS = 150  # The caller passes an unconverged plane to `proximal_newton`.
_CHUNK_ROWS = 128  # The rows in one matrix product.


class PrimalBatchResult(NamedTuple):
    """The solutions. Each array's first two axes are (n_steps, n_problems)."""

    weights: FloatArray
    """The last axis has X's columns, then the bias."""
    objectives: FloatArray
    n_iter: IntArray
    converged: BoolArray


class _RowState(NamedTuple):
    """One problem's rows. The fields after the first two have one value per row."""

    features: FloatArray
    table: FloatArray
    f: FloatArray
    f_direction: FloatArray
    """The change in f for a unit step along the search direction."""
    theta: FloatArray
    anchor: FloatArray
    inverse_sigma: FloatArray
    max_curvature: FloatArray
    """1/(ρ + 1/σ), the curvature of the smoothed loss wherever it is non-zero."""
    curvature: FloatArray
    curvature_in_hessian: FloatArray
    theta_in_gradient: FloatArray


def solve_primal_batch(
    X: FloatArray, batch: ProblemBatch, centred_on: BoolArray, options: SolverOptions
) -> PrimalBatchResult:
    """Solve each problem at each step of its path, warm-started from the previous step.

    `centred_on` marks the entries whose mean is subtracted from their problem's rows. If it is
    empty, the rows get a constant feature instead.
    """
    sizes, n_steps = np.diff(batch.bounds), batch.tables.shape[1]
    shape, width = (n_steps, len(sizes)), X.shape[1] + 1
    results = PrimalBatchResult(
        np.zeros((*shape, width)), np.empty(shape), np.empty(shape, np.intp), np.empty(shape, bool)
    )
    buffer = options.workspace.get_array("features", (sizes.max() * width,), np.float64)
    tolerances = float(options.tol), float(options.absolute_tolerance)
    max_iter = int(options.max_iter or _MAX_ITERATIONS)
    for step in range(n_steps):
        options.resources.check_interrupt()
        results.weights[step] = results.weights[max(step - 1, 0)]
        _solve_path_step(X, batch, centred_on, step, *tolerances, max_iter, results, buffer)
        options.report_progress((step + 1) / n_steps)
    results.converged[~np.isfinite(results.objectives)] = False
    return results


@compile_function
def _solve_path_step(
    X: FloatArray,
    batch: ProblemBatch,
    centred_on: BoolArray,
    step: int,
    tol: float,
    absolute_tolerance: float,
    max_iter: int,
    results: PrimalBatchResult,
    buffer: FloatArray,
) -> None:
    """Solve every problem at one step of the path, starting from `results.weights[step]`."""
    n_columns, is_centred = X.shape[1], len(centred_on) > 0
    width = n_columns + (not is_centred)
    for p in range(len(batch.bounds) - 1):
        offset, size = batch.bounds[p], batch.bounds[p + 1] - batch.bounds[p]
        mean, total_weight = np.zeros(n_columns), 0.0
        for entry in range(offset, offset + size * is_centred):
            if centred_on[entry]:
                add_multiple(mean, batch.weight[entry], X[batch.rows[entry]])
                total_weight += batch.weight[entry]
        for k in range(n_columns * is_centred):
            mean[k] /= total_weight
        features = buffer[: size * width].reshape(size, width)
        for i in range(size):
            row = batch.rows[offset + i]
            features[i, width - 1] = 1
            for k in range(n_columns):
                features[i, k] = X[row, k] - mean[k]

        v = np.zeros((9, size))
        table, w = build_loss_table(batch, step, p), results.weights[step, p]
        rows = _RowState(features, table, v[0], v[1], v[2], v[3], v[4], v[5], v[6], v[7], v[8])
        objective, n_iter, converged = _run_newton(
            rows, w[:width], tol, absolute_tolerance, max_iter
        )
        results.objectives[step, p], results.n_iter[step, p] = objective, n_iter
        results.converged[step, p] = converged
        if is_centred:
            w[n_columns] = -compute_dot(w[:n_columns], mean)


@compile_subroutine
def _run_newton(
    rows: _RowState, w: FloatArray, tol: float, absolute_tolerance: float, max_iter: int
) -> tuple[float, int, bool]:
    """Update w in place. Return the objective, the iteration count, and whether it converged."""
    width = len(w)
    gradient, direction, theta_sums = np.zeros(width), np.zeros(width), np.zeros(width)
    hessian, factor = np.zeros((width, width)), np.zeros((width, width))
    chunk, weighted_chunk = np.zeros((_CHUNK_ROWS, width)), np.zeros((_CHUNK_ROWS, width))
    changed = np.empty(len(rows.f), np.intp)
    _multiply_features(rows, w, rows.f)
    sigma, n_inner_steps, n_iter, step = 1.0, 0, 0, 0.0
    _move_anchor(rows, sigma)
    while True:
        loss, loss_gap, distance = _update_multipliers(rows, step)
        _update_gradient(rows, changed, w, theta_sums, gradient)
        gradient_squared = compute_dot(gradient, gradient)
        objective, gap = 0.5 * compute_dot(w, w) + loss, loss_gap + 0.5 * gradient_squared
        converged = gap <= max(tol * abs(objective), absolute_tolerance) and n_iter > 0
        if converged or n_iter >= max_iter:
            return objective, n_iter, converged
        if gradient_squared <= INNER_TOLERANCE * distance:
            sigma, n_inner_steps = _compute_next_sigma(sigma, n_inner_steps), 0
            _move_anchor(rows, sigma)
            _update_multipliers(rows, 0.0)
            _update_gradient(rows, changed, w, theta_sums, gradient)
        _update_hessian(rows, n_inner_steps == 0, changed, chunk, weighted_chunk, hessian)
        if factorise_block(hessian, width, 1.0, factor) < 0:
            return objective, n_iter, False
        for k in range(width):
            direction[k] = -gradient[k]
        solve_block(factor, width, direction)
        _multiply_features(rows, direction, rows.f_direction)
        slope = compute_dot(gradient, direction)
        line = rows, slope, compute_dot(direction, direction)
        step = find_step_by_newton(_evaluate_step, line, 0.0, slope, 1.0, PROXIMAL_NEWTON_RULE)
        add_multiple(w, step, direction)
        n_inner_steps, n_iter = n_inner_steps + 1, n_iter + 1


@compile_loop
def _move_anchor(rows: _RowState, sigma: float) -> None:
    """Anchor the proximal term at θ. σ is in units of each row's C."""
    table = rows.table
    for i in range(len(rows.f)):
        rho, C = table[RHO, i], max(table[UPPER, i], -table[LOWER, i])
        rows.anchor[i] = rows.theta[i]
        rows.inverse_sigma[i] = 1 / (sigma * C) if rho == 0 else 0.0
        rows.max_curvature[i] = sigma * C if rho == 0 else 1 / rho


@compile_inline
def _compute_derivatives(rows: _RowState, i: int, f: float) -> tuple[float, float]:
    """Return θ = −ℓ′(f) and ℓ″(f) for row i's smoothed loss."""
    table, curvature = rows.table, rows.max_curvature[i]
    residual = table[TARGET, i] - f + rows.inverse_sigma[i] * rows.anchor[i]
    epsilon = table[EPSILON, i]
    unclipped = (residual - min(max(residual, -epsilon), epsilon)) * curvature
    lower, upper = table[LOWER, i], table[UPPER, i]
    is_curved = (lower < unclipped) & (unclipped < upper) & (abs(residual) >= epsilon)
    return min(max(unclipped, lower), upper), curvature if is_curved else 0.0


@compile_loop
def _update_multipliers(rows: _RowState, step: float) -> tuple[float, float, float]:
    """Apply `step` to f and recompute θ. Return Σ ℓ, its part of the gap, and ‖θ − anchor‖²/σ."""
    table, loss, gap, distance = rows.table, 0.0, 0.0, 0.0
    add_multiple(rows.f, step, rows.f_direction)
    for i in range(len(rows.f)):
        rows.theta[i], rows.curvature[i] = _compute_derivatives(rows, i, rows.f[i])
    for i in range(len(rows.f)):
        theta, residual = rows.theta[i], table[TARGET, i] - rows.f[i]
        maximiser = maximise_coordinate(residual, 0.0, table, i)
        loss += compute_gain(0.0, maximiser, residual, table, i)
        gap += compute_gain(theta, maximiser, residual, table, i)
        distance += (theta - rows.anchor[i]) * (theta - rows.anchor[i]) * rows.inverse_sigma[i]
    return loss, gap, distance


@compile_loop
def _find_changes(new: FloatArray, old: FloatArray, changed: IntArray) -> int:
    """Write the indices at which `new` and `old` differ to `changed`, and count them."""
    count = 0
    for i in range(len(new)):
        changed[np.uintp(count)] = i
        count += new[i] != old[i]
    return count


@compile_loop
def _update_gradient(
    rows: _RowState, changed: IntArray, w: FloatArray, theta_sums: FloatArray, gradient: FloatArray
) -> None:
    """Update Σ θᵢψᵢ and the gradient from the rows whose θ has changed."""
    for j in range(_find_changes(rows.theta, rows.theta_in_gradient, changed)):
        i = changed[j]
        add_multiple(theta_sums, rows.theta[i] - rows.theta_in_gradient[i], rows.features[i])
        rows.theta_in_gradient[i] = rows.theta[i]
    for k in range(len(w)):
        gradient[k] = w[k] - theta_sums[k]


@compile_loop
def _update_hessian(
    rows: _RowState,
    rebuild: bool,
    changed: IntArray,
    chunk: FloatArray,
    weighted_chunk: FloatArray,
    hessian: FloatArray,
) -> None:
    """Update Σ cᵢψᵢψᵢᵀ from the rows whose curvature has changed, or from zero if `rebuild`."""
    old_curvature, width = rows.curvature_in_hessian, len(hessian)
    if rebuild:
        for i in range(len(old_curvature)):
            old_curvature[i] = 0
        for k in range(width):
            for j in range(width):
                hessian[k, j] = 0
    n_changed = _find_changes(rows.curvature, old_curvature, changed)
    for start in range(0, n_changed, _CHUNK_ROWS):
        count = min(_CHUNK_ROWS, n_changed - start)
        for j in range(count):
            i = changed[start + j]
            change, old_curvature[i] = rows.curvature[i] - old_curvature[i], rows.curvature[i]
            for k in range(width):
                value = rows.features[i, k]
                chunk[j, k], weighted_chunk[j, k] = value, change * value
        dgemm(
            (
                PLAIN,
                TRANSPOSED,
                width,
                width,
                count,
                1.0,
                chunk,
                width,
                weighted_chunk,
                width,
                1.0,
                hessian,
                width,
            )
        )


@compile_inline
def _multiply_features(rows: _RowState, vector: FloatArray, out: FloatArray) -> None:
    size, width = rows.features.shape
    dgemv((TRANSPOSED, width, size, 1.0, rows.features, width, vector, 1, 0.0, out, 1))


@compile_loop
def _evaluate_step(line: tuple[_RowState, float, float], step: float) -> tuple[float, float, float]:
    """Return 0, and the slope and curvature at `step`, for `find_step_by_newton`."""
    rows, initial_slope, ridge_curvature = line
    slope, curvature = initial_slope + step * ridge_curvature, ridge_curvature
    for i in range(len(rows.f)):
        f_direction = rows.f_direction[i]
        theta, row_curvature = _compute_derivatives(rows, i, rows.f[i] + step * f_direction)
        slope += (rows.theta[i] - theta) * f_direction
        curvature += row_curvature * f_direction * f_direction
    return 0.0, slope, curvature
