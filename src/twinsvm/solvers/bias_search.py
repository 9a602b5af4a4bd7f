"""Find an unpenalised bias b by a sequence of solves in which it is penalised.

Each solve adds ½(b − anchor)² to the objective. That is the standard problem in b − anchor, with
the anchor subtracted from every target. At its optimum b − anchor = Σθ, so the anchor is optimal
where Σθ = 0, the dual constraint of a free bias. Σθ decreases in the anchor, and a safeguarded
secant method finds its root.

The stopping criterion is the duality gap. Two solves whose Σθ differ in sign have a convex
combination with Σθ = 0. The dual is concave, so the same combination of their dual objectives is a
lower bound on the minimum.

These functions run in Python for one plane, and `dual.pair_descent_batch` compiles them. `solves`
has a row (anchor, Σθ, dual) for each solve so far, where `dual` is the free-bias dual objective
without its constraint.
"""

import math

from twinsvm.runtime.arrays import FloatArray

_ANCHOR, _THETA_SUM, _DUAL = range(3)
_OVERSHOOT = 1.25  # The factor on a secant step until the root is bracketed.
_MAX_STEP_GROWTH = 8  # The largest ratio of consecutive steps, reached where Σθ is nearly constant.


def record_solve(row: FloatArray, anchor: float, theta_sum: float, penalised_dual: float) -> None:
    """Fill one row of `solves`, given the dual objective of the penalised problem."""
    row[_ANCHOR], row[_THETA_SUM] = anchor, theta_sum
    row[_DUAL] = penalised_dual + anchor * theta_sum + theta_sum * theta_sum / 2


def compute_lower_bound(solves: FloatArray, tol: float, absolute_tolerance: float) -> float:
    """Return the largest dual objective that is known to be attained with Σθ = 0."""
    bound = -math.inf
    for i in range(len(solves)):
        theta_sum, dual = solves[i, _THETA_SUM], solves[i, _DUAL]
        # With every θ at a bound, Σθ may be zero up to rounding error.
        error = abs(theta_sum) * (1 + abs(solves[i, _ANCHOR]))
        if error <= 1e-3 * tol * abs(dual) or error * error <= 1e-7 * absolute_tolerance:
            bound = max(bound, dual)
        for j in range(len(solves)):
            if theta_sum > 0 > solves[j, _THETA_SUM]:
                fraction = theta_sum / (theta_sum - solves[j, _THETA_SUM])
                bound = max(bound, (1 - fraction) * dual + fraction * solves[j, _DUAL])
    return float(bound)


def choose_next_anchor(solves: FloatArray) -> float:
    """Return the anchor of the next solve."""
    anchor, theta_sum = float(solves[-1, _ANCHOR]), float(solves[-1, _THETA_SUM])
    if len(solves) == 1:
        return anchor + theta_sum
    last_step = anchor - float(solves[-2, _ANCHOR])
    decrease = float(solves[-2, _THETA_SUM]) - theta_sum
    secant_step = theta_sum * last_step / decrease if last_step * decrease > 0 else math.inf

    # The root lies between this anchor and the nearest one whose Σθ has the opposite sign.
    width, is_bracketed = 0.0, False
    for i in range(len(solves)):
        distance = float(solves[i, _ANCHOR]) - anchor
        is_nearest = not is_bracketed or abs(distance) < abs(width)
        if solves[i, _THETA_SUM] * theta_sum < 0 and is_nearest:
            width, is_bracketed = distance, True
    if not is_bracketed:
        max_step = _MAX_STEP_GROWTH * max(abs(last_step), abs(theta_sum))
        return anchor + math.copysign(min(_OVERSHOOT * abs(secant_step), max_step), theta_sum)
    is_inside = secant_step * width > 0 and abs(secant_step) < abs(width)
    return anchor + (secant_step if is_inside else width / 2)
