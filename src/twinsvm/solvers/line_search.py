"""Line searches on φ(step), the objective along a descent direction.

`find_step_by_newton` is the general one. `find_step_by_backtracking` is the Armijo rule of the
papers' Newton-Armijo method, which tries several steps in one pass over the data.
"""

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple

_MAX_TRIALS = 40


class NewtonSearchRule(NamedTuple):
    """The constants of `find_step_by_newton`."""

    slope_fraction: float = 0.1
    """The strong Wolfe curvature condition: a step is accepted if |φ′| ≤ this·|φ′(0)|."""
    max_step: float = math.inf
    split_fraction: float = 0.5
    """Where to split the bracket if Newton's step leaves it, from its lower end."""


PROXIMAL_NEWTON_RULE = NewtonSearchRule(slope_fraction=0.2, max_step=1.0, split_fraction=0.25)
"""For a piecewise quadratic φ, whose slope can increase abruptly within the bracket."""


def find_step_by_newton[Line](
    evaluate: Callable[[Line, float], tuple[float, float, float]],
    line: Line,
    initial_value: float,
    initial_slope: float,
    first_step: float,
    rule: NewtonSearchRule,
) -> float:
    """Return a step near the minimum of φ, by Newton's method on φ′, safeguarded by a bracket.

    `evaluate(line, step)` returns φ, φ′ and φ″, and is last called with the returned step. φ does
    not increase beyond rounding error. For a convex φ the slope suffices, so φ may be given as 0.
    This runs both in Python and, through `compiled_routines`, in compiled code.
    """
    low, high, low_value, step = 0.0, math.inf, initial_value, first_step
    remaining_trials = _MAX_TRIALS if initial_slope < 0 else 0
    while True:
        step = min(step, 4 * max(low, 1.0), rule.max_step)
        if not remaining_trials:
            step = low
        elif not low < step < high:
            step = low + rule.split_fraction * (min(high, 4 * max(low, 1.0)) - low)
        value, slope, curvature = evaluate(line, step)
        is_lower = value <= low_value + 1e-14 * abs(low_value)
        is_flat = abs(slope) <= -rule.slope_fraction * initial_slope
        is_too_short = is_lower and slope < 0
        if not remaining_trials or (is_lower and is_flat):
            return step
        if not is_too_short:
            high = step
        elif step < rule.max_step:
            low, low_value = step, value
        else:
            return step
        step, remaining_trials = step - slope / curvature, remaining_trials - 1


def find_step_by_backtracking(
    evaluate: Callable[[list[float]], Iterable[float]], initial_value: float, initial_slope: float
) -> float:
    """Return the first of 1, ½, ¼, … that meets Armijo's condition, or 0 if none does.

    `evaluate(steps)` returns φ at several steps, so that they share one pass over the data.
    """
    for exponents in ([0], [1, 2], range(3, 8), range(8, 20), range(20, 50)):
        steps = [0.5**exponent for exponent in exponents]
        for step, value in zip(steps, evaluate(steps), strict=True):
            if value <= initial_value + 1e-4 * step * min(initial_slope, 0):
                return step
    return 0.0
