"""The duals of many class pairs, each along a path of losses, in few compiled calls.

A fit or a search has up to tens of thousands of planes, each of which is solved in less time than a
few NumPy calls take. So compiled code also forms each pair's matrix and centres it.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twinsvm.kernels.matrices.kernel_matrix import KernelMatrix
from twinsvm.objectives.losses import LOWER, TARGET, UPPER, Loss
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray, RealArray
from twinsvm.runtime.jit import compile_function, compile_inline, compile_subroutine
from twinsvm.solvers import bias_search
from twinsvm.solvers.compiled_routines import build_loss_table
from twinsvm.solvers.dual.block_matrix import BlockMatrix, add_weighted_rows
from twinsvm.solvers.dual.coordinate import (
    compute_dual_objective,
    compute_duality_gap,
    compute_warm_start,
)
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.iterate import StoredDual
from twinsvm.solvers.dual.pair_descent import (
    GAP_REDUCTION,
    MAX_WORK_PER_CALL,
    StoppingRule,
    run_pair_descent,
    update_residuals,
)
from twinsvm.solvers.dual.pair_matrices import PairSource, fill_cross_blocks, select_pair
from twinsvm.solvers.dual.working_set import (
    allocate_row_cache,
    choose_step_dtype,
    solve_by_working_sets,
)
from twinsvm.solvers.interface import ProblemBatch
from twinsvm.solvers.stopping import SolverOptions

_MAX_ANCHORS = 30
_record_solve = compile_inline(bias_search.record_solve)
_compute_lower_bound = compile_inline(bias_search.compute_lower_bound)
_choose_next_anchor = compile_inline(bias_search.choose_next_anchor)


class DualBatchResult(NamedTuple):
    """The solutions. Each array has shape (n_steps, n_problems), unless it states another."""

    theta: FloatArray
    products: FloatArray
    """Qθ. It and θ have shape (n_steps, n_entries)."""
    means: FloatArray
    """Each entry's mean kernel value with the rows of `ProblemBatch.centre_weights`."""
    objectives: FloatArray
    n_iter: IntArray
    converged: BoolArray
    anchors: FloatArray
    """A free bias is anchor + Σθ."""


def solve_dual_batch(
    K: KernelMatrix,
    source: PairSource,
    batch: ProblemBatch,
    options: SolverOptions,
    training_row_count: int = 0,
    max_compiled_iterations: int = 50,
) -> DualBatchResult:
    """Solve each problem at each step of its path, warm-started from the previous step.

    `source` gives the values of K. A problem's rows must be all of them, or those of two classes.
    `training_row_count` is as in `StoppingRule`.

    A solve that exceeds `max_compiled_iterations` continues in `solve_by_working_sets`, which
    detects a stall. With a free bias it is returned unconverged instead, for the caller to finish.
    """
    step_count, bounds = batch.tables.shape[1], batch.bounds
    shape = step_count, len(bounds) - 1
    results = DualBatchResult(
        theta=np.empty((step_count, len(batch.rows))),
        products=np.empty((step_count, len(batch.rows))),
        means=np.empty(len(batch.centre_weights)),
        objectives=np.empty(shape),
        n_iter=np.zeros(shape, np.intp),
        converged=np.zeros(shape, bool),
        anchors=np.zeros(shape),
    )
    stopping = StoppingRule(
        tol=float(options.tol),
        absolute_tolerance=float(options.absolute_tolerance),
        max_iter=min(int(options.max_iter or max_compiled_iterations), max_compiled_iterations),
        # A small problem is fastest in one long iteration, but `max_iter` could not limit that.
        unshrunk_gap_reduction=GAP_REDUCTION if options.max_iter else 0.0,
        n_training_rows=training_row_count,
    )
    dtype = K.dtype
    if K.values is not None:
        dtype = choose_step_dtype(
            K.values.diagonal(),
            lambda: Loss(batch.tables).C.take(batch.columns, axis=1) * batch.weight,
            options,
        )
    max_size = int((bounds[1:] - bounds[:-1]).max())
    anchors = results.anchors if batch.has_free_bias else None
    solved_count = 0
    while solved_count < results.converged.size:
        options.resources.check_interrupt()
        row_cache = allocate_row_cache(max_size, dtype, options)
        solved_count = _resume_batch(
            solved_count, source, batch, stopping, results, row_cache, anchors
        )
        options.report_progress(solved_count / results.converged.size)
        p, step = divmod(solved_count - 1, step_count)
        is_finished = results.converged[step, p] or results.n_iter[step, p] == options.max_iter
        if not is_finished and not batch.has_free_bias:
            _finish_solve(K, batch, step, p, results, options)
    return results


def _finish_solve(
    K: KernelMatrix,
    batch: ProblemBatch,
    step: int,
    p: int,
    results: DualBatchResult,
    options: SolverOptions,
) -> None:
    """Continue problem p's unconverged solve at one step, and update `results`."""
    entries = slice(batch.bounds[p], batch.bounds[p + 1])
    rows, theta = batch.rows[entries], results.theta[step, entries]
    u = _compute_correction(results.means[entries], batch.centre_weights[entries], len(rows))
    Q = GramMatrix(K.restrict_rows(rows), u, np.empty((0, len(rows))))
    max_iter = options.max_iter and options.max_iter - int(results.n_iter[step, p])
    loss = Loss(build_loss_table(batch, step, p))
    result = solve_by_working_sets(Q, loss, replace(options, max_iter=max_iter), theta)
    theta[:], results.objectives[step, p] = result.values, result.objective
    results.products[step, entries] = result.products
    results.n_iter[step, p] += result.n_iter
    results.converged[step, p] = result.converged


@compile_function
def _resume_batch(
    solved_count: int,
    source: PairSource,
    batch: ProblemBatch,
    stopping: StoppingRule,
    results: DualBatchResult,
    row_cache: RealArray,
    anchors: FloatArray | None,
) -> int:
    """Resume at solve number `solved_count`, counted path by path, and return the new count.

    It returns early after `MAX_WORK_PER_CALL`, or after an unconverged solve. `anchors` is
    `results.anchors` if the bias is free. Otherwise it is None, and Numba does not compile the bias
    search.
    """
    step_count, work, bounds = len(results.theta), 0.0, batch.bounds
    cross_means, filled_pair = results.means, (-1, -1)
    for p in range(solved_count // step_count, len(bounds) - 1):
        entries, offset = slice(bounds[p], bounds[p + 1]), bounds[p]
        rows, first_step = batch.rows[entries], solved_count % step_count
        size = split = len(rows)
        while size < len(source.row_starts) and (
            batch.columns[offset + split - 1] != batch.columns[offset]
        ):
            split -= 1
        K = select_pair(source, rows, split)
        if source.cross_start >= 0 and filled_pair != (rows[0], rows[split]):
            cross_means, filled_pair = (
                fill_cross_blocks(source, rows, split),
                (rows[0], rows[split]),
            )
            work += size * size * source.points.shape[1] / 16
        means, centre_weights = results.means[entries], batch.centre_weights[entries]
        _fill_means(K, rows, centre_weights, source.own_means, cross_means, means)
        u = _compute_correction(means, centre_weights, size)

        # Start at the previous step's solution, or at the feasible point nearest to zero.
        table = build_loss_table(batch, max(first_step - 1, 0), p)
        theta, residual = np.empty(size), np.empty(size)
        for i in range(size):
            start = results.theta[first_step - 1, offset + i] if first_step else 0.0
            theta[i] = min(max(start, table[LOWER, i]), table[UPPER, i])
            residual[i] = table[TARGET, i]
        update_residuals(K, u, theta, residual)

        for step in range(first_step, step_count):
            if step:
                old_table, table = table, build_loss_table(batch, step, p)
                _apply_warm_start(old_table, StoredDual(K, u, table, theta, residual))
            problem = StoredDual(K, u, table, theta, residual)
            if anchors is None:
                outcome = _solve_problem(problem, stopping, row_cache)
            else:
                anchor = anchors[step - 1, p] if step else 0.0
                outcome = _solve_free_bias(problem, anchor, stopping, row_cache)
            results.objectives[step, p] = outcome.objective
            results.anchors[step, p] = outcome.anchor
            results.n_iter[step, p], results.converged[step, p] = outcome.n_iter, outcome.converged
            step_theta, products = results.theta[step][entries], results.products[step][entries]
            for i in range(size):
                step_theta[i], products[i] = theta[i], table[TARGET, i] - residual[i]
            solved_count, work = solved_count + 1, work + outcome.work + size * size
            if work > MAX_WORK_PER_CALL or not outcome.converged:
                return solved_count
    return solved_count


@compile_subroutine
def _fill_means(
    K: BlockMatrix,
    rows: IntArray,
    centre_weights: FloatArray,
    own_means: FloatArray,
    cross_means: FloatArray,
    means: FloatArray,
) -> None:
    """Set `means` to K @ centre_weights, from the class means unless `own_means` is empty."""
    centre_rows, coef, count = np.empty(len(means), np.intp), np.empty(len(means)), 0
    for i in range(len(means)):
        centre_rows[count], coef[count], means[i] = i, centre_weights[i], 0.0
        count += centre_weights[i] != 0
        if len(own_means):
            is_own = (i < K.split) == (centre_weights[0] != 0)
            means[i] = own_means[rows[i]] if is_own else cross_means[i]
    if not len(own_means):
        add_weighted_rows(K, centre_rows[:count], coef[:count], means)


@compile_subroutine
def _compute_correction(means: FloatArray, centre_weights: FloatArray, size: int) -> FloatArray:
    """Return `GramMatrix.u`: for centred features, or for a constant one if `means` is empty."""
    u, centre_norm = np.empty(size), 0.0
    for i in range(len(means)):
        centre_norm += means[i] * centre_weights[i]
    for i in range(size):
        u[i] = centre_norm / 2 - means[i] if len(means) else 0.5
    return u


class _Outcome(NamedTuple):
    objective: float
    dual: float
    converged: bool
    n_iter: int
    work: float
    anchor: float


@compile_subroutine
def _solve_problem(problem: StoredDual, stopping: StoppingRule, row_cache: RealArray) -> _Outcome:
    """Solve one problem from its current θ."""
    _, _, table, theta, residual = problem
    dual = compute_dual_objective(table, theta, residual)
    dual, n_iter, work = run_pair_descent(problem, dual, stopping, row_cache)
    gap = compute_duality_gap(table, theta, residual)
    converged = gap <= max(stopping.tol * abs(dual), stopping.absolute_tolerance)
    converged |= dual >= stopping.sufficient_dual
    return _Outcome(dual + gap, dual, converged, n_iter, work, 0.0)


@compile_subroutine
def _solve_free_bias(
    problem: StoredDual, anchor: float, stopping: StoppingRule, row_cache: RealArray
) -> _Outcome:
    """Run the bias search from `anchor`. The final anchor stays subtracted from the targets.

    With an absolute tolerance the minimum may be at f = 0, where the objective is ½anchor². The gap
    of θ's own plane is then linear in the error of w, and stalls above that tolerance. The gap of
    f = 0 is quadratic in it, so it is tested too.
    """
    _, _, table, theta, residual = problem
    tol, absolute_tolerance, max_iter, gap_reduction, n_training_rows, _ = stopping
    solves, inner_tol = np.empty((_MAX_ANCHORS, 3)), tol / 2
    shift, n_iter, work, count = anchor, 0, 0.0, 0
    while True:
        theta_sum = 0.0
        for i in range(len(theta)):
            table[TARGET, i] -= shift
            residual[i] -= shift
        zero_bound = (anchor * anchor - absolute_tolerance) / 2 if absolute_tolerance else np.inf
        inner_stopping = StoppingRule(
            inner_tol,
            absolute_tolerance / 2,
            max_iter - n_iter,
            gap_reduction,
            n_training_rows,
            zero_bound,
        )
        outcome = _solve_problem(problem, inner_stopping, row_cache)
        for i in range(len(theta)):
            theta_sum += theta[i]
        _record_solve(solves[count], anchor, theta_sum, outcome.dual)
        n_iter, work, count = n_iter + outcome.n_iter, work + outcome.work, count + 1

        if outcome.dual >= zero_bound and anchor * anchor <= absolute_tolerance:
            return _Outcome(0.0, outcome.dual, True, n_iter, work, anchor)
        objective = outcome.objective - theta_sum * theta_sum / 2
        bound = _compute_lower_bound(solves[:count], tol, absolute_tolerance)
        converged = objective - bound <= max(tol * abs(objective), absolute_tolerance)
        if converged or not outcome.converged or count == _MAX_ANCHORS:
            return _Outcome(objective, bound, converged, n_iter, work, anchor)
        if count > 2:  # Halve the inner tol: the error in theta_sum may mislead the secant step.
            inner_tol = max(inner_tol / 2, tol / 100)
        shift = _choose_next_anchor(solves[:count]) - anchor
        anchor += shift


@compile_subroutine
def _apply_warm_start(old_table: FloatArray, problem: StoredDual) -> None:
    """Convert the θ and residuals for `old_table` to a warm start for the problem's own loss.

    If most of θ is at bounds that all scale by one factor, Qθ scales by it too, and only the other
    rows of K are read.
    """
    K, u, table, theta, residual = problem
    start, factor = compute_warm_start(old_table, theta, table), 1.0
    for i in range(len(start)):
        if start[i] != theta[i] and theta[i] != 0:
            factor = start[i] / theta[i]
            break
    n_rows_saved = 0
    for i in range(len(start)):
        n_rows_saved += int(start[i] != theta[i]) - int(start[i] != factor * theta[i])
    factor = factor if n_rows_saved > 0 else 1.0
    step = np.empty(len(start))
    for i in range(len(start)):
        residual[i] = table[TARGET, i] - factor * (old_table[TARGET, i] - residual[i])
        step[i], theta[i] = start[i] - factor * theta[i], start[i]
    update_residuals(K, u, step, residual)
