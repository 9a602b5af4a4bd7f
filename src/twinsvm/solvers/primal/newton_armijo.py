"""Newton's method with an Armijo line search, for a smooth loss and any penalty.

    minimise over u   penalty(u) + Σ ℓᵢ(u·ψᵢ)

It stops when half the squared Newton decrement is at most tol times the objective. The objective
never increases.
"""

from collections.abc import Iterator
from functools import partial

from twinsvm.objectives.penalties import Penalty
from twinsvm.runtime.arrays import Array
from twinsvm.solvers.line_search import find_step_by_backtracking
from twinsvm.solvers.primal.iterate import PrimalIterate
from twinsvm.solvers.primal.newton_systems import NewtonSystem
from twinsvm.solvers.stopping import IterationMonitor, SolverOptions, SolverResult


def compute_newton_direction(
    iterate: PrimalIterate, system: NewtonSystem, penalty: Penalty, damping: float = 0.0
) -> tuple[Array, float]:
    """Return the Newton direction and the squared Newton decrement.

    A potential is nearly linear far from zero, where Newton's step overshoots. `damping` blends its
    curvature with that of its quadratic majoriser; at 1 this is multiplicative half-quadratic.
    """
    gradient, curvature, majoriser = penalty.compute_derivatives(iterate.w)
    negative_gradient = iterate.negative_gradient - gradient
    direction = system.solve(curvature + damping * (majoriser - curvature), negative_gradient)
    return direction, float(negative_gradient @ direction)


def solve_newton_armijo(
    iterate: PrimalIterate, system: NewtonSystem, penalty: Penalty, options: SolverOptions
) -> SolverResult:
    """Return the optimal u, starting from `iterate`."""

    def compute_objectives(direction: Array, steps: list[float]) -> Iterator[float]:
        losses = iterate.evaluate_steps(direction, steps, derivative=False)
        for step, loss in zip(steps, losses, strict=True):
            yield penalty.compute_value(iterate.w + step * direction) + loss

    iterations = IterationMonitor(options, max_stalled_iterations=200)
    objective = penalty.compute_value(iterate.w) + iterate.totals.loss
    damping, converged, error = 1.0, False, 1.0
    while not converged and iterations.should_continue(error):
        direction, decrement = compute_newton_direction(iterate, system, penalty, damping)
        error = 0.5 * abs(decrement) / max(objective, 1e-300)
        converged = error <= options.tol
        evaluate = partial(compute_objectives, direction)
        if not (step := find_step_by_backtracking(evaluate, objective, -decrement)):
            break
        iterate.take_step(step)
        objective = penalty.compute_value(iterate.w) + iterate.totals.loss
        damping = damping / 4 if step == 1 else min(1.0, damping * 4)
    return SolverResult(iterate.w, objective, iterations.count, converged and system.is_accurate)
