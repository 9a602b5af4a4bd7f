"""Additive half-quadratic minimisation, the RSSVM paper's solver.

With c = ½·sup Φ″, each iteration sets v = u − Φ′(u)/(2c), then u = argmin loss + c/2·‖u − v‖². The
paper prints an explicit step in place of that minimisation, which diverges; Newton's method solves
it here. The stopping criterion is that of `newton_armijo`, on the whole objective.
"""

from dataclasses import replace

from twinsvm.objectives.penalties import Potential, Ridge
from twinsvm.solvers.primal.iterate import PrimalIterate
from twinsvm.solvers.primal.newton_armijo import compute_newton_direction, solve_newton_armijo
from twinsvm.solvers.primal.newton_systems import NewtonSystem
from twinsvm.solvers.stopping import IterationMonitor, SolverOptions, SolverResult, ignore_progress


def solve_half_quadratic(
    iterate: PrimalIterate, system: NewtonSystem, potential: Potential, options: SolverOptions
) -> SolverResult:
    """Return the optimal u, starting from `iterate`."""
    iterations, c = IterationMonitor(options, max_stalled_iterations=500), potential.max_curvature
    inner_options = replace(options, max_iter=None, report_progress=ignore_progress)
    while True:
        objective = potential.compute_value(iterate.w) + iterate.totals.loss
        error = 0.5 * compute_newton_direction(iterate, system, potential)[1] / objective
        converged = error <= options.tol
        if converged or not iterations.should_continue(error):
            return SolverResult(iterate.w, objective, iterations.count, converged)
        v = iterate.w - potential.compute_derivatives(iterate.w)[0] / c
        solve_newton_armijo(iterate, system, Ridge(c, v), inner_options)
