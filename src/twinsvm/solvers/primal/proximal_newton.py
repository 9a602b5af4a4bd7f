"""The primal solver for any `Loss`: Newton's method inside a proximal-point loop.

    minimise over w   ½‖w‖² + Σ ℓᵢ(w·ψᵢ)

Subtracting (θ − anchor)²/(2σ) inside each loss's maximum makes it smooth. Newton steps solve the
smoothed problem inexactly, then the anchor moves to θ and σ increases. It stops when the duality
gap between w and θ is at most tol times the objective.
"""

from twinsvm.runtime.arrays import Array
from twinsvm.solvers.line_search import PROXIMAL_NEWTON_RULE, find_step_by_newton
from twinsvm.solvers.primal.iterate import PrimalIterate
from twinsvm.solvers.primal.newton_systems import NewtonSystem
from twinsvm.solvers.stopping import (
    IterationMonitor,
    SolverOptions,
    SolverResult,
    compute_relative_gap,
)

_MAX_SIGMA = 1e6
INNER_TOLERANCE = 0.3
"""The anchor moves once ‖gradient‖² is at most this fraction of ‖θ − anchor‖²/σ."""


def compute_next_sigma(sigma: float, n_inner_steps: int) -> float:
    """Increase σ, by less after a long inner solve: a larger σ is worse conditioned."""
    growth = 4 if n_inner_steps <= 6 else 2 if n_inner_steps <= 12 else 1
    return min(sigma * growth, _MAX_SIGMA)


def solve_proximal_newton(
    iterate: PrimalIterate, system: NewtonSystem, options: SolverOptions
) -> SolverResult:
    """Return the optimal w, starting from `iterate`."""
    iterations = IterationMonitor(options, max_stalled_iterations=100)
    sigma, n_inner_steps = 1.0, 0
    iterate.take_step(sigma=sigma)
    while True:
        w, totals = iterate.w, iterate.totals
        gradient = w - iterate.negative_gradient
        gradient_squared = float(gradient @ gradient)
        objective = 0.5 * float(w @ w) + totals.loss
        gap = totals.loss - totals.loss_bound + 0.5 * gradient_squared
        # Take at least one step: with a tiny C, w = 0 meets the tolerance but classifies nothing.
        converged = gap <= options.compute_gap_tolerance(objective) and iterations.count > 0
        if converged or not iterations.should_continue(compute_relative_gap(gap, objective)):
            return SolverResult(w, objective, iterations.count, converged, gap, iterate.theta_sum)
        if gradient_squared <= INNER_TOLERANCE * totals.distance_from_anchor:
            sigma, n_inner_steps = compute_next_sigma(sigma, n_inner_steps), 0
            iterate.take_step(sigma=sigma)
            gradient = w - iterate.negative_gradient
        direction = -system.solve(1.0, gradient)
        iterate.take_step(_search_line(iterate, direction, float(gradient @ direction)))
        n_inner_steps += 1


def _search_line(iterate: PrimalIterate, direction: Array, initial_slope: float) -> float:
    ridge_curvature = float(direction @ direction)

    def evaluate_step(line: PrimalIterate, step: float) -> tuple[float, float, float]:
        slope_increase, curvature = line.evaluate_steps(direction, [step], derivative=True)
        slope = initial_slope + step * ridge_curvature + slope_increase
        return 0.0, slope, ridge_curvature + curvature

    return find_step_by_newton(
        evaluate_step, iterate, 0.0, initial_slope, 1.0, PROXIMAL_NEWTON_RULE
    )
