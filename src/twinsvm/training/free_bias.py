"""Solve a plane with an unpenalised bias in any space, as `solvers.bias_search` describes."""

import math
from dataclasses import replace

import numpy as np

from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.solvers.bias_search import choose_next_anchor, compute_lower_bound, record_solve
from twinsvm.solvers.stopping import (
    IterationMonitor,
    SolverOptions,
    compute_relative_gap,
    ignore_progress,
)
from twinsvm.training.spaces.space import Direction, Space


def solve_free_bias(
    space: Space, problem: PlaneProblem, options: SolverOptions, start: Direction | None
) -> Direction:
    """Return the optimal direction. Its `n_iter` is the sum over the inner solves."""
    tol, absolute_tolerance, max_iter = options.tol, problem.absolute_tolerance, options.max_iter
    options = replace(options, absolute_tolerance=absolute_tolerance)
    inner_options = replace(
        options,
        tol=tol / 2,
        absolute_tolerance=absolute_tolerance / 2,
        report_progress=ignore_progress,
    )
    monitor = IterationMonitor(replace(options, max_iter=None), max_stalled_iterations=25)
    anchor, solves = start.offset if start else 0.0, np.empty((0, 3))
    best: Direction | None = None
    n_iter = unconverged_count = 0
    while True:
        penalised = replace(problem, bias="penalised", loss=problem.loss.shift_target(-anchor))
        start = space.solve(penalised, inner_options, start)
        result, n_iter = start.result, n_iter + start.result.n_iter
        solves = np.vstack([solves, np.empty(3)])
        record_solve(solves[-1], anchor, result.theta_sum, result.objective - result.gap)
        objective = result.objective - start.offset**2 / 2
        if best is None or objective < best.result.objective:
            unpenalised = result._replace(objective=objective)
            best = start._replace(offset=anchor + start.offset, result=unpenalised)

        gap = best.result.objective - compute_lower_bound(solves, tol, absolute_tolerance)
        converged = gap <= options.compute_gap_tolerance(best.result.objective)
        # Until there is a lower bound, the anchor may move for `max_stalled_iterations` rounds.
        error = compute_relative_gap(gap, best.result.objective) if math.isfinite(gap) else 1e300
        unconverged_count += not result.converged
        is_exhausted = unconverged_count > 1 or n_iter >= (max_iter or math.inf)
        if converged or is_exhausted or not monitor.should_continue(error):
            result = best.result._replace(n_iter=n_iter, converged=converged, gap=gap)
            return best._replace(result=result)
        if len(solves) > 2 and (result.n_iter == 0 or math.isfinite(gap)):
            # Halve the inner tol: the error in theta_sum is too large for the secant step.
            inner_options = replace(inner_options, tol=max(inner_options.tol / 2, tol / 100))
        inner_options = replace(inner_options, max_iter=max_iter and max_iter - n_iter)
        anchor = choose_next_anchor(solves)
