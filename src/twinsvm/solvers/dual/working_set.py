"""The working-set (decomposition) method for the dual that `coordinate` states.

An iteration samples a working set, descends within it on one kernel tile, and updates every
residual from the rows that changed. A stored matrix is one set. Inactive rows are removed for a
while, as by LIBSVM's shrinking, but the stopping criterion, gap ≤ tol·|dual|, covers all rows.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, RealArray
from twinsvm.solvers.dual.block_matrix import wrap_matrix
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.iterate import DualConvergenceMonitor, DualIterate, StoredDual
from twinsvm.solvers.dual.pair_descent import MAX_COORDINATES, StoppingRule, run_pair_descent
from twinsvm.solvers.dual.scaled_problem import compute_cache_size
from twinsvm.solvers.dual.working_set_selection import (
    compute_sampling_weights,
    get_parameters,
    sample_rows,
)
from twinsvm.solvers.stopping import SolverOptions, SolverResult

# The limits on tol, on C·k(x, x) and on stalled iterations within which steps use float32.
_FLOAT32_MIN_TOL, _FLOAT32_MAX_C, _FLOAT32_MAX_STALLED = 1e-5, 1e4, 12
_UNSHRINKING_REDUCTION = 0.1  # The fraction of the gap at which shrinking is undone.
_MAX_INNER_ITERATIONS = 4  # Of pair descent on one working set.


def solve_by_working_sets(
    Q: GramMatrix, loss: Loss, options: SolverOptions, start: FloatArray | None = None
) -> SolverResult:
    """Return the optimal θ, from zero or from a feasible `start`."""
    iterate = DualIterate.from_start(Q, loss, start)
    max_stalled_iterations = 1000 if len(iterate) < 1600 else 100 + len(iterate) // 20
    solver = _WorkingSetSolver(options, iterate, max_stalled_iterations)
    solver.run_iterations(iterate, options.absolute_tolerance)
    return solver.build_result(iterate)


def choose_step_dtype(
    diagonal: RealArray, get_row_C: Callable[[], FloatArray], options: SolverOptions
) -> np.dtype:
    """Return the dtype of `run_pair_descent`'s steps, given K's diagonal and each row's C.

    The residuals are updated from K itself, so float32 steps cost no accuracy unless they stall.
    """
    if diagonal.dtype == np.float32 or options.tol < _FLOAT32_MIN_TOL:
        return np.dtype(diagonal.dtype)
    row_C = get_row_C()
    is_well_conditioned = (
        row_C.sum(axis=-1).max() * diagonal.max() <= _FLOAT32_MAX_C * row_C.shape[-1]
    )
    return np.dtype(np.float32 if is_well_conditioned else np.float64)


def allocate_row_cache(row_count: int, dtype: np.dtype, options: SolverOptions) -> RealArray:
    """Return the row cache of `run_pair_descent`, within half of `working_set_bytes`."""
    size = compute_cache_size(row_count, int(options.working_set_bytes / 2 / dtype.itemsize))
    return options.workspace.get_array("scaled rows", (size,), dtype)


class _WorkingSetSolver(DualConvergenceMonitor):
    def run_iterations(self, iterate: DualIterate, target_gap: float) -> None:
        """Iterate until the gap of these rows meets the tolerance, or is at most `target_gap`."""
        K, loss = iterate.Q.K, iterate.loss
        parameters, may_shrink = get_parameters(loss, is_on_gpu=K.is_on_gpu), False
        max_size = self._get_max_set_size(iterate)
        while self.should_continue(gap := iterate.compute_gap(), target_gap):
            weights, set_size = compute_sampling_weights(
                loss.table, iterate.theta, iterate.residual, parameters, max_size
            )
            is_one_set = len(iterate) <= (set_size if K.values is None else MAX_COORDINATES)
            if is_one_set and not K.is_on_gpu:
                self._solve_as_one_set(iterate, target_gap)
                return
            shrinking_size = parameters.shrinking_fraction * len(iterate)
            if may_shrink and np.count_nonzero(weights) < shrinking_size:
                shrunk_target_gap = max(_UNSHRINKING_REDUCTION * gap, 0.8 * target_gap)
                self._solve_shrunk_problem(iterate, weights > 0, shrunk_target_gap)
                may_shrink = False
            else:
                index = sample_rows(weights, set_size, self.rng.random())
                self._solve_working_set(iterate, index, parameters.gap_reduction)
                may_shrink = not K.caches_all_rows

    def _solve_as_one_set(self, iterate: DualIterate, target_gap: float) -> None:
        """Run pair descent on all rows. Its first iteration has been counted already."""
        matrix = self._get_submatrix(iterate, np.arange(len(iterate)))
        K = wrap_matrix(matrix)
        problem = StoredDual(K, iterate.Q.u, iterate.loss.table, iterate.theta, iterate.residual)
        while True:
            stopping = StoppingRule(self.tol, target_gap, int(self.iterations.limit_iterations(10)))
            row_cache = self._allocate_row_cache(iterate, matrix)
            self.objective, n_iter, _ = run_pair_descent(
                problem, self.objective, stopping, row_cache
            )
            self.iterations.count += max(n_iter - 1, 0)
            if not self.should_continue(iterate.compute_gap(), target_gap):
                return

    def _solve_shrunk_problem(
        self, iterate: DualIterate, is_active: BoolArray, target_gap: float
    ) -> None:
        """Solve for the active rows alone, then update the others' residuals in one product."""
        active, inactive = np.flatnonzero(is_active), np.flatnonzero(~is_active)
        shrunk = iterate.restrict_rows(active)
        self.run_iterations(shrunk, target_gap)
        step = shrunk.theta - iterate.theta[active]
        changed = np.flatnonzero(step)
        iterate.theta[active], iterate.residual[active] = shrunk.theta, shrunk.residual
        change = iterate.Q.multiply_columns(active[changed], step[changed], inactive)
        iterate.residual[inactive] -= change

    def _solve_working_set(self, iterate: DualIterate, index: IntArray, reduction: float) -> None:
        """Descend within the set `index`, until its gap is `reduction` times its initial gap."""
        submatrix = self._get_submatrix(iterate, index)
        target_gap = reduction * iterate.compute_gap(index)
        if iterate.Q.K.is_on_gpu:
            from twinsvm.solvers.dual.coordinate_cuda import run_greedy_descent

            max_steps = 10 * len(index) + 1000
            inner_loop = partial(run_greedy_descent, target_gap=target_gap, max_steps=max_steps)
        else:
            row_cache = self._allocate_row_cache(iterate, submatrix)
            inner_loop = partial(self._run_inner_loop, target_gap=target_gap, row_cache=row_cache)
        self.objective += iterate.solve_subproblem(index, submatrix, inner_loop)

    def _run_inner_loop(
        self, problem: StoredDual, target_gap: float, row_cache: RealArray
    ) -> float:
        """Run pair descent on a set until `target_gap`, and return the increase of the dual."""
        problem = problem._replace(K=wrap_matrix(problem.K))
        increase, remaining_iterations = 0.0, _MAX_INNER_ITERATIONS
        while remaining_iterations:
            self.options.resources.check_interrupt()
            stopping = StoppingRule(0.0, target_gap, remaining_iterations)
            increase, n_iter, _ = run_pair_descent(problem, increase, stopping, row_cache)
            remaining_iterations -= n_iter or remaining_iterations
        return increase

    def _get_submatrix(self, iterate: DualIterate, index: IntArray) -> Array:
        """Return a set's submatrix, in a buffer that is not reallocated as the sets grow."""
        K = iterate.Q.K
        if K.is_on_gpu or (K.values is not None and len(index) == len(iterate)):
            return iterate.Q.get_submatrix(index)
        size = max(min(self._get_max_set_size(iterate), len(iterate)), len(index))
        buffer = self.options.workspace.get_array("working set", (size * size,), K.dtype)
        return iterate.Q.get_submatrix(index, buffer[: len(index) ** 2].reshape(len(index), -1))

    def _get_max_set_size(self, iterate: DualIterate) -> int:
        """Return the size of the largest set whose matrix fits in half of `working_set_bytes`."""
        max_values = int(self.options.working_set_bytes / 2 / iterate.Q.K.dtype.itemsize)
        return min(math.isqrt(max_values), MAX_COORDINATES)

    def _allocate_row_cache(self, iterate: DualIterate, matrix: RealArray) -> RealArray:
        is_stalled = self.iterations.stalled_count > _FLOAT32_MAX_STALLED + len(iterate) // 100
        dtype = choose_step_dtype(matrix.diagonal(), lambda: iterate.loss.C, self.options)
        return allocate_row_cache(len(iterate), matrix.dtype if is_stalled else dtype, self.options)
