"""The smooth models on the empirical map, in time n², through products with the kernel matrix K.

The Hessian contains K², whose eigenvalues decay twice as fast as K's. So the Hessian of a low-rank
approximation of K, which is cheap to invert, is a good preconditioner for L-BFGS on K itself. The
approximation changes the iterates, and not the optimum.

This module chooses the approximation's rank and the active rows, between compiled rounds of steps.
It stops when the error that `lbfgs.run_steps` estimates, plus the loss of the inactive rows, is at
most `tol` times the objective.
"""

import math
from functools import partial

import numpy as np

from twinsvm.kernels.matrices.kernel_operator import KernelOperator
from twinsvm.kernels.matrices.low_rank import LowRankKernel
from twinsvm.kernels.matrices.row_products import run_product_task
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.penalties import Potential
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.solvers.empirical.lbfgs import (
    NEAR_CONVERGENCE,
    Progress,
    StepOptions,
    allocate_history,
    run_steps,
)
from twinsvm.solvers.empirical.objective import (
    Objective,
    activate_rows,
    allocate_iterate,
    build_objective,
)
from twinsvm.solvers.empirical.preconditioner import (
    MULTIPLY_FACTOR,
    MULTIPLY_KERNEL,
    allocate_preconditioner,
    run_gram_task,
)
from twinsvm.solvers.foreign_calls import open_callback
from twinsvm.solvers.stopping import (
    IterationMonitor,
    NumericalError,
    SolverOptions,
    SolverResult,
    compute_relative_gap,
)

# The rank of the approximation. A fit's time is insensitive to a factor of 2 in any of these.
_PIVOT_BLOCK_SIZE = 48
_INITIAL_RANK_FACTOR = 2.0  # Times √rows: sufficient to identify most rows that have no loss.
_RANK_FACTOR, _ERROR_EXPONENT = 7.0, 1.2  # See `_estimate_optimal_rank`.
_ZERO_LOSS_PIVOT_WEIGHT = 0.2  # A row with no loss may gain one, so it can still be a pivot.
_MAX_STEPS_PER_RANK, _RANK_GROWTH = 120, 1.5  # These steps cost about as much as this growth.
_SHIFT_FACTOR = 0.15  # See `_update_shift`.

_MAX_INITIAL_STEPS, _INITIAL_TOL = 15, 0.03
_FIRST_ROUND_STEPS, _ROUND_GROWTH, _MAX_ROUND_STEPS = 8, 1.5, 30
_MAX_STALLED_ITERATIONS = 500  # The error estimates can plateau while the objective decreases.
_ACCURATE_ERROR = 0.2  # Below this approximation error, a higher rank does not help.
_MIN_CACHING_GAIN = 0.1  # The approximation error times a kernel value's cost in nanoseconds.
_SHRINKING_MARGIN = 0.5  # See `_select_active_rows`.


class PreconditionedLbfgs:
    """Solves one plane at each step of a path, starting from the previous solution.

    The first solve starts with `_solve_approximation`. Each round then has three stages.

    1. `_raise_rank`, if the error of the approximation or slow progress calls for it.
    2. Compiled steps on the active rows, whose kernel values are cached as far as memory allows. If
       progress is slow with an accurate approximation, the steps are Newton's.
    3. `_update_active_rows`: compute f for the other rows, and select the rows near a loss.
    """

    def __init__(
        self, K: KernelOperator, columns: IntArray, max_rank: int, options: SolverOptions
    ) -> None:
        self._K, self._resources = K, options.resources
        buffer = options.workspace.get_array("factor", (max_rank, len(K)), np.float32)
        self._approximation = LowRankKernel(K, buffer, options.seed)
        self._preconditioner = allocate_preconditioner(self._approximation.columns)
        self._iterate, self._history = allocate_iterate(len(K)), allocate_history(len(K))
        self._iterate.is_feature[columns] = self._iterate.is_feature[-1] = 1
        self._active_rows, self._progress = np.arange(len(K)), Progress()
        self._caches_rows = False
        self._is_warm = False
        """Whether the iterate is a solution, with every row's f."""

    def solve(self, loss: Loss, potential: Potential, options: SolverOptions) -> SolverResult:
        """Return the optimal u, for a loss with a column for each row."""
        objective = build_objective(loss, potential)
        if self._is_warm:  # A path takes many products in total, which repays caching.
            self._caches_rows = True
            self._select_active_rows(loss)
        else:
            self._solve_approximation(objective, loss)
        value = activate_rows(objective, self._iterate, self._active_rows)
        self._history.loss_sums[:] = self._history.summed_theta[:] = 0
        self._progress, self._is_warm = Progress(staleness=self._progress.staleness), True

        iterations, tol = IterationMonitor(options, _MAX_STALLED_ITERATIONS), float(options.tol)
        round_steps, rank_start, is_slow, error = _FIRST_ROUND_STEPS, 0, False, max(1.0, 2 * tol)
        while error > tol and iterations.should_continue(error):
            min_rank = int(_RANK_GROWTH * self._approximation.rank) + 1
            is_overdue = iterations.count - rank_start > _MAX_STEPS_PER_RANK
            is_overdue &= error > NEAR_CONVERGENCE * tol
            if is_overdue or self._estimate_optimal_rank() >= min_rank:
                self._raise_rank(min_rank=min_rank)
                rank_start, is_slow = iterations.count, is_slow or is_overdue
            self._update_shift()
            # If the rank suffices, the curvatures change too fast for the history to help.
            uses_history = not (is_slow and self._estimate_error() < _ACCURATE_ERROR)
            max_steps = iterations.limit_iterations(round_steps)
            active_value = self._run_steps(objective, StepOptions(max_steps, tol, uses_history))
            iterations.count = self._progress.step_count
            self._caches_rows |= self._progress.error > tol
            value = self._update_active_rows(loss, objective)
            error = self._progress.error + compute_relative_gap(value - active_value, value)
            round_steps = min(int(_ROUND_GROWTH * round_steps), _MAX_ROUND_STEPS)
        return SolverResult(self._iterate.u.copy(), value, iterations.count, error <= tol)

    def _solve_approximation(self, objective: Objective, loss: Loss) -> None:
        """Move u to near the approximation's optimum, and select the active rows there.

        An initial low rank shows which rows have a loss, and most later pivots are drawn from
        those. The approximation error then decides whether rows of K are cached.
        """
        iterate = self._iterate
        options = StepOptions(_MAX_INITIAL_STEPS, _INITIAL_TOL, False, is_approximate=True)
        activate_rows(objective, iterate, self._active_rows)
        for max_rank in (int(_INITIAL_RANK_FACTOR * math.sqrt(len(self._K))), len(self._K)):
            self._raise_rank(max_rank=max_rank)
            F, self._progress = self._approximation.columns, Progress()
            iterate.f[:] = (F @ iterate.u[:-1].astype(F.dtype)) @ F + iterate.u[-1]
            self._run_steps(objective, options)
        self._caches_rows = self._estimate_error() * self._K.evaluator.value_ns > _MIN_CACHING_GAIN
        self._select_active_rows(loss)
        iterate.f[self._active_rows] = self._K.evaluate_plane(self._active_rows, iterate.u)

    def _run_steps(self, objective: Objective, options: StepOptions) -> float:
        state = self._iterate, self._K.product, self._active_rows, self._preconditioner
        with open_callback(self._run_tasks) as callback:
            self._progress, value = run_steps(
                objective, *state, self._history, self._progress, options, callback
            )
        if not math.isfinite(value):
            raise NumericalError
        return value

    def _run_tasks(self, operation: int, mode: int, row_count: int, task_count: int) -> None:
        arguments, preconditioner = (mode, row_count, task_count), self._preconditioner
        if operation == MULTIPLY_KERNEL:
            self._K.run_product(*arguments)
        elif operation == MULTIPLY_FACTOR:
            run_task = partial(run_product_task, preconditioner.product, *arguments)
            self._resources.map(run_task, range(task_count))
        else:
            run_task = partial(run_gram_task, preconditioner.grams, *arguments)
            self._resources.map(run_task, range(task_count))

    def _compute_column_weights(self) -> FloatArray:
        """Return the inverse of the penalty's curvature, as the preconditioner takes it."""
        iterate = self._iterate
        curvature = iterate.penalty_curvature
        return 1 / np.sqrt(curvature * np.maximum(iterate.majoriser, curvature))[:-1]

    def _raise_rank(self, min_rank: int = 0, max_rank: float = math.inf) -> None:
        """Extend the approximation to the optimal rank within the limits, if memory allows."""
        approximation, row_weight = self._approximation, self._iterate.row_curvature
        # A pivot makes its row of K exact, which W weights, and its column, which D⁻¹ weights.
        weight = row_weight + _ZERO_LOSS_PIVOT_WEIGHT * row_weight.mean()
        weight *= self._compute_column_weights()
        old_rank = approximation.rank
        while approximation.rank < min(max(self._estimate_optimal_rank(), min_rank), max_rank):
            count = int(min(_PIVOT_BLOCK_SIZE, max_rank - approximation.rank))
            if not approximation.add_columns(count, weight):
                break
        if approximation.rank > old_rank:
            del self._preconditioner  # Its matrices are freed first.
            self._preconditioner = allocate_preconditioner(approximation.columns)
            self._progress = self._progress._replace(staleness=math.inf)

    def _update_shift(self) -> None:
        """Estimate the diagonal of the curvature that the residual K − FFᵀ adds.

        The residual behaves as a matrix of about F's rank, whose diagonal is known.
        """
        residual = np.maximum(self._approximation.residual, 0)
        factor = _SHIFT_FACTOR * (residual @ self._iterate.row_curvature)
        self._preconditioner.shift[:-1] = factor / max(self._approximation.rank, 1) * residual

    def _estimate_error(self) -> float:
        """Estimate the approximation error ‖W^½ (K − FFᵀ) D^−½‖₂ from F's newest columns."""
        squares = self._approximation.last_block_mean_squares
        column_sum = squares @ self._compute_column_weights()
        return math.sqrt((squares @ self._iterate.row_curvature) * column_sum)

    def _estimate_optimal_rank(self) -> float:
        """Return the rank above which more columns would cost more than the steps they save.

        A rank r costs n·r². A step costs n·n_curved, and their number grows with the error.
        """
        curved_count = np.count_nonzero(self._iterate.row_curvature)
        return math.sqrt(_RANK_FACTOR * curved_count * self._estimate_error() ** _ERROR_EXPONENT)

    def _select_active_rows(self, loss: Loss) -> None:
        """Select the rows that have a loss, or would if f changed by part of a typical residual."""
        f = self._iterate.f
        has_loss = loss.compute_derivatives(f)[0] != 0
        is_active = ~has_loss
        if has_loss.any():
            margin = _SHRINKING_MARGIN * np.sqrt(np.mean((loss.target - f)[has_loss] ** 2))
            is_active = loss.compute_derivatives(f - margin)[0] != 0
            is_active |= loss.compute_derivatives(f + margin)[0] != 0
        rows = np.flatnonzero(is_active)
        if self._caches_rows:
            self._K.cache_rows(rows)
        self._active_rows = self._K.sort_cached_first(rows)

    def _update_active_rows(self, loss: Loss, objective: Objective) -> float:
        """Select the active rows again, and return the objective of all the rows."""
        iterate = self._iterate
        inactive_rows = np.flatnonzero(iterate.max_curvature == 0)
        iterate.f[inactive_rows] = self._K.evaluate_plane(inactive_rows, iterate.u)
        self._select_active_rows(loss)
        return activate_rows(objective, iterate, self._active_rows)
