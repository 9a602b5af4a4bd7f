"""Accelerated descent by pairs of coordinates, on a dual with a stored matrix.

An iteration of `run_pair_descent` has four steps:

1. Shrink the problem to its active rows (`_select_active_rows`).
2. Scale it to a unit diagonal (`scale_problem`). There θ is called x.
3. Descend until its duality gap reaches a target (`_run_accelerated_rounds`).
4. Update every residual, in float64 (`update_residuals`).

A step updates the last free coordinate together with the one that has the largest second-order
gain. Rows that are near neighbours are strongly coupled, so such a pair goes much further than one
coordinate. Nesterov's extrapolation runs between short rounds of steps. It is cheap because the
residuals are linear in θ.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.kernels.backends.simd import multiply_add
from twinsvm.objectives.losses import LOWER, RHO, TARGET, UPPER
from twinsvm.runtime.arrays import FloatArray, Index, IntArray, RealArray
from twinsvm.runtime.jit import compile_function, compile_inline, compile_loop, compile_subroutine
from twinsvm.solvers.dual.block_matrix import BlockMatrix, add_weighted_rows
from twinsvm.solvers.dual.coordinate import (
    compute_dual_increase,
    compute_duality_gap,
    compute_kkt_interval,
    compute_momentum,
    compute_shrinking_threshold,
    compute_smooth_interval,
    compute_violations,
)
from twinsvm.solvers.dual.iterate import StoredDual
from twinsvm.solvers.dual.scaled_problem import (
    ScaledProblem,
    load_row,
    scale_coordinate,
    scale_problem,
    unscale_coordinate,
)

MAX_COORDINATES = 32768
"""The limit on a problem's size: an index is packed into the low bits of its float32 score."""
MAX_WORK_PER_CALL = 4e8
"""The matrix entries to read before returning to Python: about 0.1 s."""
GAP_REDUCTION = 0.1
"""The fraction of its initial gap at which an iteration ends."""
_MAX_UNSHRUNK_ROWS = 256  # Up to this size, shrinking costs more than it saves.
_MAX_ACTIVE_FRACTION = 0.65  # Above it, reading whole rows is faster than gathering entries.
_MAX_STEPS_PER_ROW, _MAX_WORK_PER_ITERATION = 40, 2 * 10**9
_MIN_SCORE = -(2**31)

# The rows of a round's `state`: each coordinate's residual and the ends of its KKT interval. All
# are relative to `base`, the residual at the start of the round, so that their float32 rounding
# error stays small relative to the violations.
_CHANGE, _KKT_HIGH, _KKT_LOW = range(3)


class StoppingRule(NamedTuple):
    """Stop at a gap of max(tol·|dual|, absolute_tolerance), or after `max_iter` iterations."""

    tol: float
    absolute_tolerance: float
    max_iter: int
    unshrunk_gap_reduction: float = GAP_REDUCTION
    """`GAP_REDUCTION` for a problem that is too small to shrink."""
    n_training_rows: int = 0
    """Unless it is 0, `tol` is tightened where w is small: see `_compute_tol_factor`."""
    sufficient_dual: float = np.inf
    """A dual objective at which to stop, because a known primal point is then nearly optimal."""


type DescentResult = tuple[float, int, float]
"""The dual objective, the number of iterations, and the approximate number of entries read.

It must be a plain tuple. Numba runs Python code to return a named tuple, and crashes if Ctrl-C
interrupts that code.
"""


@compile_function
def run_pair_descent(
    problem: StoredDual, dual: float, stopping: StoppingRule, row_cache: RealArray
) -> DescentResult:
    """Update the problem's θ and residuals in place, given its current dual objective.

    The problem's K is a `BlockMatrix`. `row_cache` is a buffer for scaled rows, whose
    dtype is that of the steps. It also returns after `MAX_WORK_PER_CALL`, so that the caller can
    check for interrupts and deadlines.
    """
    K, u, table, theta, residual = problem
    size, n_iter, work = len(theta), 0, 0.0
    active = np.empty(size, np.intp)
    x, old_x, step = np.empty(size), np.empty(size), np.empty(size)
    old_theta, old_residual = np.empty(size), np.empty(size)
    while n_iter < stopping.max_iter and work < MAX_WORK_PER_CALL:
        tol = stopping.tol * _compute_tol_factor(problem, dual, stopping.n_training_rows)
        gap = compute_duality_gap(table, theta, residual)
        gap_tolerance = max(tol * abs(dual), stopping.absolute_tolerance)
        if not gap > gap_tolerance or dual >= stopping.sufficient_dual:
            break

        violations = compute_violations(table, theta, residual)
        n_active = _select_active_rows(violations, compute_shrinking_threshold(violations), active)
        if n_active == 0:  # The gap is rounding error.
            break
        scaled = scale_problem(problem, active[:n_active], row_cache)
        for j in range(n_active):
            x[j] = old_x[j] = scale_coordinate(scaled, table, theta[active[j]], j)

        reduction = GAP_REDUCTION if size > _MAX_UNSHRUNK_ROWS else stopping.unshrunk_gap_reduction
        target_gap = max(0.8 * gap_tolerance, reduction * gap)
        inner_tol = 0.8 * tol if dual >= 0 else 0.0
        max_steps = min(_MAX_STEPS_PER_ROW * n_active, _MAX_WORK_PER_ITERATION // n_active)
        n_steps = _run_accelerated_rounds(scaled, x[:n_active], target_gap, inner_tol, max_steps)

        for i in range(size):
            old_theta[i], old_residual[i] = theta[i], residual[i]
        for j in range(n_active):
            if x[j] != old_x[j]:
                theta[active[j]] = unscale_coordinate(scaled, table, x[j], j)
        for i in range(size):
            step[i] = theta[i] - old_theta[i]
        n_changed = update_residuals(K, u, step, residual)

        dual += compute_dual_increase(table, old_theta, old_residual, theta, residual)
        work += n_steps * (n_active + 300) + n_changed * size
        n_iter += 1
    return dual, n_iter, work


@compile_subroutine
def update_residuals(K: BlockMatrix, u: FloatArray, step: FloatArray, residual: FloatArray) -> int:
    """Subtract Q·step from `residual`, and return the number of rows of K that were read."""
    changed, coef = np.empty(len(step), np.intp), np.empty(len(step))
    count, step_sum, step_dot_u = 0, 0.0, 0.0
    for i in range(len(step)):
        changed[count], coef[count] = i, -step[i]
        count += step[i] != 0
        step_sum, step_dot_u = step_sum + step[i], step_dot_u + step[i] * u[i]
    add_weighted_rows(K, changed[:count], coef[:count], residual)
    for j in range(len(step)):
        residual[j] -= step_sum * u[j] + step_dot_u
    return count


@compile_inline
def _compute_tol_factor(problem: StoredDual, dual: float, n_training_rows: int) -> float:
    """Return the factor on `tol` that keeps the gap, a bound on w's error, small relative to ‖w‖².

    At small C or γ the objective is nearly all loss, so `tol` alone does not determine the
    predictions, and further iterations are cheap. The factor is smaller for fewer training rows,
    because each then has more weight in a score.
    """
    w_squared = 0.0
    for i in range(len(problem.theta)):
        w_squared += problem.theta[i] * (problem.table[TARGET, i] - problem.residual[i])
    if n_training_rows == 0 or not w_squared > 0:
        return 1.0
    return min(max(n_training_rows / 1600 * w_squared / max(abs(dual), 1e-300), 0.01), 1.0)


@compile_inline
def _select_active_rows(violations: FloatArray, threshold: float, active: IntArray) -> int:
    """Write the rows whose violation reaches `threshold`, or all rows, to `active`; count them.

    A row whose bounds are equal, such as a held-out row, has a violation of −∞ and is never active.
    """
    size, count = len(violations), 0
    for i in range(size):
        count += violations[i] >= threshold
    selects_all, count = size <= _MAX_UNSHRUNK_ROWS or count > _MAX_ACTIVE_FRACTION * size, 0
    for i in range(size):
        active[count] = i
        count += violations[i] >= threshold or (selects_all and violations[i] > -np.inf)
    return count


@compile_subroutine
def _run_accelerated_rounds(
    scaled: ScaledProblem, x: FloatArray, target_gap: float, tol: float, max_steps: int
) -> int:
    """Run rounds until the gap is at most target_gap + tol·(the dual's increase); count steps."""
    size, table, residual = len(x), scaled.table, scaled.residual
    state = np.empty((3, scaled.cache.shape[1]), scaled.cache.dtype)
    for j in range(size, state.shape[1]):  # The padding must never be selected.
        state[_CHANGE, j], state[_KKT_HIGH, j], state[_KKT_LOW, j] = 0, np.inf, -np.inf
    old_x, old_residual, base = np.empty(size), np.empty(size), np.empty(size)
    for j in range(size):
        old_x[j], old_residual[j] = x[j], residual[j]
    n_steps = rounds_since_restart = round_steps = 0
    while n_steps < max_steps:
        # Projecting a coordinate onto its bound reads a row, so skip momentum if many reached one.
        n_newly_bound = 0
        for j in range(size):
            is_bound = (x[j] == table[LOWER, j]) | (x[j] == table[UPPER, j]) | (x[j] == 0)
            n_newly_bound += is_bound & (x[j] != old_x[j])
        momentum = (
            compute_momentum(rounds_since_restart) if 2 * n_newly_bound < round_steps else 0.0
        )
        for j in range(size):
            extrapolated_residual = residual[j] + momentum * (residual[j] - old_residual[j])
            extrapolated_x = x[j] + momentum * (x[j] - old_x[j])
            base[j] = extrapolated_residual - table[RHO, j] * extrapolated_x
            old_residual[j], state[_CHANGE, j] = residual[j], 0
        _extrapolate_coordinates(scaled, x, old_x, momentum, state)

        round_steps = _run_round(scaled, x, base, state, size // 8 + 24)
        for j in range(size):
            residual[j] = base[j] + state[_CHANGE, j] + table[RHO, j] * x[j]
        increase = compute_dual_increase(table, old_x, old_residual, x, residual)
        n_steps += round_steps + 1
        target_gap += tol * increase
        rounds_since_restart = rounds_since_restart + 1 if increase > 0 else 0
        if round_steps == 0 or compute_duality_gap(table, x, residual) <= target_gap:
            break
    return n_steps


@compile_loop
def _extrapolate_coordinates(
    scaled: ScaledProblem, x: FloatArray, old_x: FloatArray, momentum: float, state: RealArray
) -> None:
    """Apply momentum to x, project it onto its bounds, and correct the residuals for that."""
    for i in range(len(x)):
        if x[i] != old_x[i]:
            unclipped = x[i] + momentum * (x[i] - old_x[i])
            low, high = compute_smooth_interval(x[i], scaled.table, i, 0.0)
            old_x[i], x[i] = x[i], min(max(unclipped, low), high)
            if x[i] != unclipped:
                slot = scaled.slots[i] if scaled.slots[i] > 0 else load_row(scaled, i, 0)
                excess = state.dtype.type(unclipped - x[i])
                for j in range(state.shape[1]):
                    state[_CHANGE, j] += excess * scaled.cache[slot, j]


@compile_inline
def _store_kkt_interval(
    state: RealArray, table: FloatArray, x: float, base: FloatArray, i: Index
) -> None:
    """Store coordinate i's KKT interval, minus ρx, relative to `base`."""
    low, high = compute_kkt_interval(x, table, i)
    state[_KKT_HIGH, i] = high - table[RHO, i] * x - base[i]
    state[_KKT_LOW, i] = low - table[RHO, i] * x - base[i]


@compile_loop
def _run_round(
    scaled: ScaledProblem, x: FloatArray, base: FloatArray, state: RealArray, max_steps: int
) -> int:
    """Take up to `max_steps` steps, and count them. The residual minus ρx is base + the change.

    A step's update of the residuals is fused with the selection of the next coordinate. Until then
    it is pending, as two cache slots with a step length each. `first_slot` holds the row of the
    partner, if there is one: the last coordinate that a step left strictly between its bounds.
    """
    table, cache, real = scaled.table, scaled.cache, state.dtype.type
    for j in range(len(x)):
        _store_kkt_interval(state, table, x[j], base, j)
    min_curvature = 16 * (2.0**-23 if state.itemsize == 4 else 2.0**-52)
    first_slot: Index = np.intp(0)  # A literal would compile the callees twice.
    second_slot = first_slot
    partner = first_slot - 1
    first_step = second_step = 0.0
    for count in range(max_steps + 1):
        # A coordinate's score is its violation / √(1 − cosine²), with its cosine to the partner.
        # It is computed on the floats' bit patterns, which approximate logarithms: a shift by 1
        # takes the square root, and a shift by 31 removes the divisor if there is no partner.
        a, b = real(-first_step), real(-second_step)
        shift, best_score = np.uint32(1 if partner >= 0 else 31), np.int32(_MIN_SCORE)
        for j in range(state.shape[1]):
            cosine = cache[first_slot, j]
            change = multiply_add(b, cache[second_slot, j], state[_CHANGE, j])
            state[_CHANGE, j] = change = multiply_add(a, cosine, change)
            above, below = change - state[_KKT_HIGH, j], state[_KKT_LOW, j] - change
            violation = np.float32(max(above, below, real(0)))
            sine_squared = np.float32(np.float32(1.0001) - np.float32(cosine * cosine))
            sine_bits = sine_squared.view(np.uint32) >> (shift & 31)
            score = np.int32(violation.view(np.int32) - sine_bits)
            best_score = max(best_score, np.int32(score & np.int32(-MAX_COORDINATES) | np.int32(j)))
        i, p = np.intp(best_score & (MAX_COORDINATES - 1)), partner
        projection = min(max(state[_CHANGE, i], state[_KKT_LOW, i]), state[_KKT_HIGH, i])
        slope = float(state[_CHANGE, i] - projection)
        if count == max_steps or slope == 0:
            return count

        # Update coordinate i, and the partner so that it stays optimal, within their bounds.
        slot = scaled.slots[i] if scaled.slots[i] > 0 else load_row(scaled, i, first_slot)
        old = x[i]
        low, high = compute_smooth_interval(old, table, i, slope)
        coupling = float(cache[first_slot, i]) if p >= 0 and p != i else 0.0
        new = min(max(old + slope / max(1 - coupling * coupling, min_curvature), low), high)
        partner, second_slot, second_step = np.intp(-1), first_slot, 0.0
        if coupling != 0:
            unclipped = x[p] - coupling * (new - old)
            partner_low, partner_high = compute_smooth_interval(x[p], table, p, 0.0)
            clipped = min(max(unclipped, partner_low), partner_high)
            second_step, x[p] = clipped - x[p], clipped
            _store_kkt_interval(state, table, clipped, base, p)
            if clipped == unclipped:
                partner = p
            else:
                new = min(max(old + slope - coupling * second_step, low), high)
        x[i], first_slot, first_step = new, slot, new - old
        _store_kkt_interval(state, table, new, base, i)
        if min(new - low, high - new) > 0:
            partner = i
        elif partner >= 0:
            first_slot, second_slot = second_slot, first_slot
            first_step, second_step = second_step, first_step
    return max_steps
