"""Steps of limited-memory BFGS with a nearly exact line search, in one compiled call.

A step reads the active rows of K once. That pass gives the change in f along the direction, and the
change in the gradient if every row's loss stays on its quadratic piece. The few rows that leave
their piece are read again. The line search reads none.

A large product goes through a callback, so that Python can distribute it among threads, compute the
rows that are not cached, and check for an interrupt.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.kernels.matrices.row_products import MULTIPLY, MULTIPLY_AND_SUM, SUM, RowProduct
from twinsvm.objectives.losses import TARGET
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.jit import compile_function, compile_loop
from twinsvm.solvers.compiled_routines import add_multiple, compute_dot
from twinsvm.solvers.empirical.objective import Iterate, Objective, move_iterate, search_line
from twinsvm.solvers.empirical.preconditioner import (
    MULTIPLY_FACTOR,
    MULTIPLY_KERNEL,
    Preconditioner,
    apply_inverse,
    count_stale_curvatures,
    run_product,
    update_factors,
)
from twinsvm.solvers.foreign_calls import Callback

_HISTORY_SIZE = 20
NEAR_CONVERGENCE = 5  # Times tol.
_WINDOW_DIVISOR, _MAX_WINDOW = 7, 1000  # The stopping criterion's window is this part of the steps.
_MAX_STALENESS = 2.0  # The preconditioner is updated when `Progress.staleness` exceeds this.
_ROUNDING = 1e-13  # A relative change in a row's residual that needs no correction of the gradient.


class History(NamedTuple):
    """The gradient, and ring buffers of the recent steps."""

    loss_sums: FloatArray
    """Σ θᵢ(Kᵢ, 1), for the θ in `summed_theta`."""
    summed_theta: FloatArray
    gradient: FloatArray
    u_changes: FloatArray
    gradient_changes: FloatArray
    pair_curvatures: FloatArray
    """The inner product of each correction pair: a step's changes in u and in the gradient."""
    alphas: FloatArray
    decreases: FloatArray
    """Each step's decrease in the objective."""


class Progress(NamedTuple):
    """The scalar state between calls of `run_steps`."""

    step_count: int = 0
    error: float = 1.0
    """The estimated relative distance of the objective from its minimum over the active rows."""
    pair_count: int = 0
    """The correction pairs since the last restart."""
    staleness: float = np.inf
    """The stale curvatures per curved row, summed over the steps since the last update."""
    steps_since_update: int = 0


class StepOptions(NamedTuple):
    """The options of `run_steps`."""

    max_steps: int
    tol: float
    uses_history: bool
    """If False, each step is Newton's for the approximation's Hessian."""
    is_approximate: bool = False
    """Whether the problem is on FFᵀ, and not on K."""


def allocate_history(row_count: int) -> History:
    """Return the history of a solve that has not started."""
    loss_sums, gradient = np.zeros((2, row_count + 1))
    u_changes, gradient_changes = np.empty((2, _HISTORY_SIZE, row_count + 1))
    scalars = np.empty(_HISTORY_SIZE), np.empty(_HISTORY_SIZE), np.empty(_MAX_WINDOW)
    return History(loss_sums, np.zeros(row_count), gradient, u_changes, gradient_changes, *scalars)


@compile_function
def run_steps(
    objective: Objective,
    iterate: Iterate,
    K: RowProduct,
    active_rows: IntArray,
    preconditioner: Preconditioner,
    history: History,
    progress: Progress,
    options: StepOptions,
    callback: Callback,
) -> tuple[Progress, float]:
    """Step until the error is at most `tol`, or `max_steps` times. Also return the objective.

    `active_rows` has the cached rows first. The error is the larger of the decrease that the
    quadratic model predicted for the last step, and the actual decrease over a window of steps.
    """
    step_count, error, pair_count, staleness, steps_since_update = progress
    value, step, F = move_iterate((objective, iterate), 0.0)[0], 0.0, preconditioner.product
    for _ in range(options.max_steps):
        window = min(max(step_count // _WINDOW_DIVISOR, 2), _MAX_WINDOW)
        stale_rows, stale_weights, curved_count = count_stale_curvatures(preconditioner, iterate)
        staleness += (stale_rows + stale_weights) / max(curved_count, 1)
        # A stale preconditioner can hide a descent direction, and so stop the solve too early.
        is_suspect = error < NEAR_CONVERGENCE * options.tol and steps_since_update >= window
        if staleness > (_MAX_STALENESS if options.uses_history and not is_suspect else 0):
            update_factors(preconditioner, stale_weights, callback)
            staleness, steps_since_update = 0.0, 0

        if options.is_approximate:
            _multiply_approximation(F, iterate.theta, 0.0, callback, history.loss_sums)
        else:
            _correct_loss_sums(objective, iterate, K, history, callback)
        pair_count = _update_gradient(iterate, history, step, pair_count) * options.uses_history
        slope = _compute_direction(iterate, preconditioner, history, pair_count, callback)
        direction, f_direction = iterate.direction, iterate.f_direction
        if options.is_approximate:
            _multiply_approximation(F, direction, direction[-1], callback, f_direction)
        else:
            _multiply_direction(iterate, K, active_rows, callback)
        old_value = value
        step, value = search_line(objective, iterate, value)
        if not options.is_approximate:
            add_multiple(history.loss_sums, -step, K.subtotals[0])
            for i in active_rows:
                history.summed_theta[i] -= step * K.coef[i] * f_direction[i]

        history.decreases[step_count % _MAX_WINDOW], decrease = old_value - value, 0.0
        step_count, steps_since_update = step_count + 1, steps_since_update + 1
        for k in range(max(step_count - window, 0), step_count):
            decrease += history.decreases[k % _MAX_WINDOW]
        error = max(abs(slope) / 2, decrease) / max(abs(value), 1e-30)
        if error <= options.tol:
            break
        if not step:
            pair_count = 0
    return Progress(step_count, error, pair_count, staleness, steps_since_update), value


@compile_loop
def _multiply_approximation(
    F: RowProduct, vector: FloatArray, bias: float, callback: Callback, out: FloatArray
) -> None:
    """Write FFᵀ @ vector + bias, followed by the sum of `vector` if `out` has an entry for it."""
    rank, row_count, total = len(F.rows), F.matrix.shape[1], 0.0
    for j in range(row_count):
        F.vector[j], total = vector[j], total + vector[j]
    F.vector[row_count] = 0
    run_product(F, MULTIPLY_FACTOR, MULTIPLY, rank, callback)
    for k in range(rank):
        F.coef[k] = F.out[k]
    run_product(F, MULTIPLY_FACTOR, SUM, rank, callback)
    F.subtotals[0, row_count] = total
    for j in range(len(out)):
        out[j] = F.subtotals[0, j] + bias


@compile_loop
def _correct_loss_sums(
    objective: Objective, iterate: Iterate, K: RowProduct, history: History, callback: Callback
) -> None:
    """Bring `loss_sums` up to date, from the rows whose θ is not the one that it has."""
    count = 0
    for is_cached in (True, False):
        for i in range(len(iterate.f)):
            change = iterate.theta[i] - history.summed_theta[i]
            size = iterate.row_curvature[i] * (abs(objective.table[TARGET, i]) + abs(iterate.f[i]))
            if abs(change) > _ROUNDING * size and (K.slots[i] >= 0) == is_cached:
                K.rows[count], K.coef[i], history.summed_theta[i] = i, change, iterate.theta[i]
                count += 1
    run_product(K, MULTIPLY_KERNEL, SUM, count, callback)
    add_multiple(history.loss_sums, 1.0, K.subtotals[0])


@compile_loop
def _multiply_direction(
    iterate: Iterate, K: RowProduct, active_rows: IntArray, callback: Callback
) -> None:
    """Write `f_direction`, and leave the loss's Hessian times the direction in K's subtotal."""
    for j in range(len(K.vector)):
        K.vector[j] = iterate.direction[j]
        iterate.direction[j] = K.vector[j]  # So that u and f have the same rounding.
    for k in range(len(active_rows)):
        K.rows[k] = i = active_rows[k]
        K.coef[i] = iterate.row_curvature[i]
    run_product(K, MULTIPLY_KERNEL, MULTIPLY_AND_SUM, len(active_rows), callback)
    for i in active_rows:
        iterate.f_direction[i] = K.out[i]


@compile_loop
def _update_gradient(iterate: Iterate, history: History, step: float, pair_count: int) -> int:
    """Update the gradient, add the last `step`'s correction pair, and return the pair count."""
    gradient, loss_sums, direction = history.gradient, history.loss_sums, iterate.direction
    curvature = 0.0
    for j in range(len(gradient)):
        change = iterate.majoriser[j] * iterate.u[j] - loss_sums[j] - gradient[j]
        curvature += step * direction[j] * change
    is_added, slot = curvature > 0, pair_count % _HISTORY_SIZE
    if is_added:
        history.pair_curvatures[slot] = curvature
        for j in range(len(gradient)):
            change = iterate.majoriser[j] * iterate.u[j] - loss_sums[j] - gradient[j]
            history.u_changes[slot, j], history.gradient_changes[slot, j] = (
                step * direction[j],
                change,
            )
    for j in range(len(gradient)):
        gradient[j] = iterate.majoriser[j] * iterate.u[j] - loss_sums[j]
    return pair_count + is_added


@compile_loop
def _compute_direction(
    iterate: Iterate,
    preconditioner: Preconditioner,
    history: History,
    pair_count: int,
    callback: Callback,
) -> float:
    """Write the direction by the two-loop recursion, and return the objective's slope along it."""
    direction, first_pair = iterate.direction, max(pair_count - _HISTORY_SIZE, 0)
    for j in range(len(direction)):
        direction[j] = -history.gradient[j]
    for pair in range(pair_count - 1, first_pair - 1, -1):
        slot = pair % _HISTORY_SIZE
        alpha = compute_dot(history.u_changes[slot], direction) / history.pair_curvatures[slot]
        add_multiple(direction, -alpha, history.gradient_changes[slot])
        history.alphas[slot] = alpha
    apply_inverse(preconditioner, direction, callback)
    for pair in range(first_pair, pair_count):
        slot = pair % _HISTORY_SIZE
        beta = (
            compute_dot(history.gradient_changes[slot], direction) / history.pair_curvatures[slot]
        )
        add_multiple(direction, history.alphas[slot] - beta, history.u_changes[slot])
    return compute_dot(history.gradient, direction)
