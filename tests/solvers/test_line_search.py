"""Each line search against its acceptance condition, on random piecewise quadratic functions."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from twinsvm.solvers.line_search import (
    PROXIMAL_NEWTON_RULE,
    NewtonSearchRule,
    find_step_by_backtracking,
    find_step_by_newton,
)


@st.composite
def draw_line_function(draw):
    """Return step ↦ (φ, φ′, φ″) for a ridge plus squared hinges, with φ′(0) = −1."""
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    ridge, knots = 10 ** rng.uniform(-2, 2), 10 ** rng.uniform(-3, 1, 5)
    weights = 10 ** rng.uniform(-2, 5, 5)

    def evaluate_step(step):
        excess = np.maximum(step - knots, 0)
        value = ridge * step**2 / 2 - step + weights @ excess**2 / 2
        return value, ridge * step - 1 + weights @ excess, ridge + weights @ (excess > 0)

    return evaluate_step


@pytest.mark.parametrize("rule", [NewtonSearchRule(), PROXIMAL_NEWTON_RULE])
@given(function=draw_line_function())
def test_newton_search_meets_curvature_condition_at_last_trial(rule, function):
    trials = []
    step = find_step_by_newton(
        lambda _, step: trials.append(step) or function(step), None, 0.0, -1.0, 1.0, rule
    )
    value, slope, _ = function(step)
    assert step == trials[-1] <= rule.max_step
    assert value < 0
    assert abs(slope) <= rule.slope_fraction or (step == rule.max_step and slope < 0)


@pytest.mark.parametrize("initial_slope", [-1.0, 0.0])
def test_newton_search_returns_to_zero_if_no_step_decreases_value(initial_slope):
    def evaluate_step(trials, step):
        trials.append(step)
        return float(step > 0), 1.0, 1.0

    trials = []
    step = find_step_by_newton(evaluate_step, trials, 0.0, initial_slope, 1.0, NewtonSearchRule())
    assert step == trials[-1] == 0


@given(function=draw_line_function())
def test_backtracking_returns_longest_armijo_step(function):
    step = find_step_by_backtracking(lambda steps: [function(s)[0] for s in steps], 0.0, -1.0)
    assert step == max(s for s in 0.5 ** np.arange(50) if function(s)[0] <= -1e-4 * s)
