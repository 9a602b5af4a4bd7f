"""The empirical family's objective and its line search, compiled.

    minimise over u = (w, b)   penalty(u) + Σ ℓᵢ(fᵢ),   f = K @ w + b

w has an entry for each row of K. Where that row is not also a feature, the entry stays 0.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.objectives.losses import EPSILON, LOWER, RHO, TARGET, UPPER, Loss
from twinsvm.objectives.penalties import (
    L1_L2,
    MIN_CURVATURE_FRACTION,
    Potential,
    compute_potential_terms,
)
from twinsvm.objectives.smoothed_loss import SmoothedLoss, compute_softplus_terms
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.jit import compile_function, compile_inline, compile_loop, compile_subroutine
from twinsvm.solvers.compiled_routines import find_step_by_newton
from twinsvm.solvers.line_search import NewtonSearchRule

_compute_potential_terms = compile_inline(compute_potential_terms)
_compute_softplus_terms = compile_inline(compute_softplus_terms)
_SEARCH_RULE = NewtonSearchRule()

type Terms = tuple[float, float, float]
"""A value, with its slope and curvature along the search direction."""


class Objective(NamedTuple):
    """The loss and the penalty."""

    table: FloatArray
    smoothing: float
    """As in `SmoothedLoss`; 0 for none."""
    is_two_sided: bool
    form_code: int
    potential_theta: float
    """With `form_code`, the arguments of `compute_potential_terms`."""


class Iterate(NamedTuple):
    """u and its f, a search direction, and the derivatives that `move_iterate` writes."""

    u: FloatArray
    direction: FloatArray
    is_feature: FloatArray
    """1 for an entry of u that is a variable, and 0 for the others."""
    majoriser: FloatArray
    """The penalty's gradient divided by u, which is the curvature of its quadratic majoriser."""
    penalty_curvature: FloatArray
    f: FloatArray
    f_direction: FloatArray
    max_curvature: FloatArray
    """1/ρ for an active row. It is 0 for the others, which then have no loss."""
    theta: FloatArray
    """−ℓ′(f)."""
    row_curvature: FloatArray
    """ℓ″(f)."""
    applied_step: FloatArray
    """One element: the multiple of the direction that u and f include."""


def build_objective(loss: Loss, potential: Potential) -> Objective:
    """Return the objective for a loss with a column for each row."""
    smoothing = (
        (loss.smoothing, loss.is_two_sided) if isinstance(loss, SmoothedLoss) else (0, False)
    )
    table, penalty = np.ascontiguousarray(loss.table), (potential.form.code, float(potential.theta))
    return Objective(table, float(smoothing[0]), smoothing[1], *penalty)


@compile_function
def allocate_iterate(row_count: int) -> Iterate:
    """Return u = 0, with no features and no active rows."""
    a, b = np.zeros((5, row_count + 1)), np.zeros((5, row_count))
    return Iterate(a[0], a[1], a[2], a[3], a[4], b[0], b[1], b[2], b[3], b[4], np.zeros(1))


@compile_inline
def compute_loss_terms(table: FloatArray, i: int, f: float, max_curvature: float) -> Terms:
    """Return row i's ℓ(f), −ℓ′(f) and ℓ″(f) without smoothing, given 1/ρ, or 0 for no loss."""
    residual, epsilon = table[TARGET, i] - f, table[EPSILON, i]
    excess = residual - min(max(residual, -epsilon), epsilon)
    unclipped = max_curvature * excess
    theta = min(max(unclipped, table[LOWER, i]), table[UPPER, i]) if max_curvature else 0.0
    curvature = max_curvature if (theta == unclipped) & (theta != 0) else 0.0
    return theta * (excess - 0.5 * table[RHO, i] * theta), theta, curvature


@compile_loop
def _update_loss_terms(objective: Objective, iterate: Iterate) -> Terms:
    table, f, f_direction = objective.table, iterate.f, iterate.f_direction
    max_curvature, theta, row_curvature = (
        iterate.max_curvature,
        iterate.theta,
        iterate.row_curvature,
    )
    value = slope = curvature = 0.0
    if objective.smoothing:
        for i in range(len(f)):
            theta[i] = row_curvature[i] = 0
            for side in range(1 + objective.is_two_sided):
                sign = -1.0 if side or table[UPPER, i] == 0 else 1.0
                excess = sign * (table[TARGET, i] - f[i]) - table[EPSILON, i]
                terms = _compute_softplus_terms(excess, objective.smoothing)
                value += max_curvature[i] * terms[0]
                theta[i] += max_curvature[i] * sign * terms[1]
                row_curvature[i] += max_curvature[i] * terms[2]
    else:
        for i in range(len(f)):
            loss, theta[i], row_curvature[i] = compute_loss_terms(table, i, f[i], max_curvature[i])
            value += loss
    for i in range(len(f)):
        slope -= theta[i] * f_direction[i]
        curvature += row_curvature[i] * f_direction[i] * f_direction[i]
    return value, slope, curvature


@compile_loop
def _update_penalty_terms(objective: Objective, iterate: Iterate) -> Terms:
    u, direction, is_feature = iterate.u, iterate.direction, iterate.is_feature
    majoriser, penalty_curvature = iterate.majoriser, iterate.penalty_curvature
    code, theta = objective.form_code, objective.potential_theta
    value = slope = curvature = 0.0
    if code == L1_L2:  # With a constant code the loop is vectorised.
        for j in range(len(u)):
            term, majoriser[j], penalty_curvature[j] = _compute_potential_terms(L1_L2, u[j], theta)
            value += is_feature[j] * term
    else:
        for j in range(len(u)):
            terms = _compute_potential_terms(code, abs(u[j]), theta)
            term, majoriser[j], penalty_curvature[j] = terms
            value += is_feature[j] * term
    floor = MIN_CURVATURE_FRACTION * _compute_potential_terms(code, 0.0, theta)[2]
    for j in range(len(u)):
        majoriser[j] = 0.5 * majoriser[j]
        penalty_curvature[j] = 0.5 * max(penalty_curvature[j], floor)
        slope += majoriser[j] * u[j] * direction[j]
        curvature += penalty_curvature[j] * direction[j] * direction[j]
    return 0.5 * value, slope, curvature


@compile_function
def move_iterate(line: tuple[Objective, Iterate], step: float) -> Terms:
    """Move to `step` along the direction, update the derivatives, and return the objective."""
    objective, iterate = line
    u, direction, f, f_direction = iterate.u, iterate.direction, iterate.f, iterate.f_direction
    change, iterate.applied_step[0] = step - iterate.applied_step[0], step
    for j in range(len(u)):
        u[j] += change * direction[j]
    for i in range(len(f)):
        f[i] += change * f_direction[i]
    loss = _update_loss_terms(objective, iterate)
    penalty = _update_penalty_terms(objective, iterate)
    return loss[0] + penalty[0], loss[1] + penalty[1], loss[2] + penalty[2]


@compile_inline
def _try_step(line: tuple[Objective, Iterate, FloatArray], step: float) -> Terms:
    terms = move_iterate((line[0], line[1]), step)
    line[2][0] = terms[0]
    return terms


@compile_subroutine
def search_line(objective: Objective, iterate: Iterate, value: float) -> tuple[float, float]:
    """Move to near the minimum along the direction from the objective `value`.

    Return the step and the new objective.
    """
    slope = curvature = 0.0
    for j in range(len(iterate.u)):
        change = iterate.direction[j]
        slope += iterate.majoriser[j] * iterate.u[j] * change
        curvature += iterate.penalty_curvature[j] * change * change
    for i in range(len(iterate.f)):
        change = iterate.f_direction[i]
        slope -= iterate.theta[i] * change
        curvature += iterate.row_curvature[i] * change * change
    line, first_step = (objective, iterate, np.empty(1)), -slope / max(curvature, 1e-300)
    step = find_step_by_newton(_try_step, line, value, slope, first_step, _SEARCH_RULE)
    iterate.applied_step[0] = 0
    return step, line[2][0]


def activate_rows(objective: Objective, iterate: Iterate, rows: IntArray) -> float:
    """Make `rows` the active rows, and return the objective. Their f must be up to date."""
    iterate.max_curvature[:] = iterate.f_direction[:] = 0
    iterate.max_curvature[rows] = 1 / objective.table[RHO, rows]
    return move_iterate((objective, iterate), 0.0)[0]
