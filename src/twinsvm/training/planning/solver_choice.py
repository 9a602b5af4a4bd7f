"""Choose the feature map and the solver family, from which the rest of a plan is derived."""

from enum import Enum, auto

from twinsvm.kernels.profile import KernelProfile
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.training.planning import thresholds
from twinsvm.training.planning.plan import FeatureMap, ProblemStatistics, TrainingSettings


class SolverFamily(Enum):
    """The variables that a solver optimises. Each family is a subpackage of `solvers`."""

    DUAL = auto()
    """The rows' multipliers θ, given the inner products of their features."""
    PRIMAL = auto()
    """The weights w, given explicit features."""
    EMPIRICAL = auto()
    """The coefficients of a smooth plane on the empirical map, given products with K."""


class SolverChoice:
    """The planner's inputs, with the decisions that depend on neither precision nor memory."""

    def __init__(
        self,
        statistics: ProblemStatistics,
        profile: KernelProfile,
        problem: PlaneProblem,
        settings: TrainingSettings,
    ) -> None:
        self.statistics, self.profile = statistics, profile
        self.problem, self.settings = problem, settings
        self.max_plane_rows = statistics.max_plane_rows
        is_small = statistics.row_count * statistics.column_count <= thresholds.DENSIFIED_VALUES
        self._allows_dense_rows = statistics.is_merged and (is_small or not statistics.is_sparse)
        # The conditions for laying out the planes as a `ProblemBatch`.
        is_batchable = (
            problem.has_dual
            and problem.direction_count == 1
            and not (problem.has_row_losses or statistics.has_targets)
            and (settings.solver, statistics.device) == ("auto", "cpu")
        )
        self.uses_primal_batches = is_batchable and self._fits_primal_batch()
        self.allows_dual_batches = is_batchable and not problem.has_squared_rows
        self.feature_map = self._choose_feature_map()
        self.family = self.choose_family(self.max_plane_rows)
        """The family for the largest plane. Only on raw features can a smaller plane's differ."""

    def choose_family(self, row_count: int) -> SolverFamily:
        """Return the solver family for a subproblem of `row_count` rows."""
        if self.feature_map == FeatureMap.RAW:
            is_dual = self._prefers_linear_dual(row_count)
        elif self.feature_map.uses_landmarks:
            is_dual = self.settings.solver == "sor"
        elif self.feature_map == FeatureMap.IMPLICIT:
            is_dual = self.problem.has_dual
        elif self._prefers_empirical_family():
            return SolverFamily.EMPIRICAL
        else:
            is_dual = self.problem.form == "general"
        return SolverFamily.DUAL if is_dual else SolverFamily.PRIMAL

    @property
    def empirical_C(self) -> float:
        """The C of the equivalent problem on the empirical map with unit weights and k(x, x)."""
        row_weight = self.statistics.weight_norm / self.statistics.row_count**0.5
        diagonal = self.profile.mean_diagonal
        return self.problem.max_C * row_weight * diagonal * diagonal

    @property
    def is_lbfgs_faster(self) -> bool:
        """Whether the empirical family beats dense Newton-Armijo. It makes little use of a GPU."""
        max_C = thresholds.LBFGS_MAX_C["potential" if self.problem.potential else "ridge"]
        return self.statistics.device == "cpu" and self.empirical_C <= max_C

    @property
    def prefers_active_set(self) -> bool:
        """Whether the empirical family should try active-set Newton before L-BFGS."""
        problem_count = self.statistics.plane_count * self.statistics.model_count
        is_supported = not (self.problem.has_row_losses or self.statistics.has_targets)
        is_supported &= not self.problem.smoothing and self.problem.is_convex
        is_amortised = problem_count >= thresholds.ACTIVE_SET_PLANES
        is_amortised |= (
            thresholds.ACTIVE_SET_SINGLE_ROWS <= self.max_plane_rows <= thresholds.LBFGS_ROWS
        )
        return is_supported and is_amortised and self.is_lbfgs_faster

    def should_store_linear_dual(self, row_count: int) -> bool:
        """Return whether a dual on raw features is solved on a stored matrix."""
        return self.problem.form != "smooth" and self._is_linear_dual_small(row_count)

    def _choose_feature_map(self) -> FeatureMap:
        if self.settings.kernel.kind == "linear":
            is_kernel = not self.uses_primal_batches and self._prefers_linear_kernel_matrix()
            return FeatureMap.IMPLICIT if is_kernel else FeatureMap.RAW
        is_empirical = self.settings.kernel_map == "empirical"
        if self.settings.n_landmarks is not None:
            return FeatureMap.REDUCED if is_empirical else FeatureMap.NYSTROEM
        return FeatureMap.EMPIRICAL if is_empirical else FeatureMap.IMPLICIT

    def _fits_primal_batch(self) -> bool:
        """Return whether `solve_primal_batch` supports the planes' form, storage and size."""
        statistics, problem, settings = self.statistics, self.problem, self.settings
        return (
            settings.kernel.kind == "linear"
            and settings.precision != "float32"
            and problem.form == "general"
            and not (problem.bias == "free" or problem.is_joint)
            and self._allows_dense_rows
            and statistics.column_count <= thresholds.NEWTON_COLUMNS
            and statistics.column_count * self.max_plane_rows <= thresholds.COMPILED_VALUES
        )

    def _prefers_linear_kernel_matrix(self) -> bool:
        """Return whether a linear model is faster as batched duals than by Newton's method."""
        statistics, problem, row_count = self.statistics, self.problem, self.max_plane_rows
        class_count = len(statistics.class_sizes)
        pair_count = class_count * (class_count - 1) // 2 if statistics.is_pairwise else 1
        has_many_problems = statistics.model_count * pair_count >= thresholds.LINEAR_KERNEL_PROBLEMS
        is_unscaled = self.profile.mean_diagonal > thresholds.VANISHING_DUAL_DIAGONAL
        is_small_free_bias = problem.bias == "free" and row_count <= thresholds.FREE_BIAS_DUAL_ROWS
        return (
            self.allows_dual_batches
            and (has_many_problems or is_small_free_bias)
            and not (problem.absolute_tolerance and is_unscaled)
            and self._allows_dense_rows
            and row_count <= thresholds.SMALL_DUAL_ROWS
            and problem.max_C * self.profile.mean_diagonal * row_count**1.5
            < thresholds.LINEAR_KERNEL_MAX_WORK[problem.form]
        )

    def _prefers_empirical_family(self) -> bool:
        problem = self.problem
        return (
            (problem.form, problem.bias, problem.direction_count) == ("smooth", "penalised", 1)
            and self.profile.semi_definite
            and self.settings.solver == "auto"
            and (self.max_plane_rows > thresholds.LBFGS_ROWS or self.prefers_active_set)
        )

    def _prefers_linear_dual(self, row_count: int) -> bool:
        """Return whether SOR is requested, or there are so many columns that the dual is faster."""
        statistics = self.statistics
        if not self.problem.has_dual or statistics.device == "cluster":
            return False
        if self.settings.solver == "sor":
            return True
        if statistics.column_count <= thresholds.NEWTON_COLUMNS:
            return False
        prefers_newton = self._is_descent_slow() or self._is_linear_dual_small(row_count)
        prefers_descent = statistics.is_sparse and (self.problem.is_joint or not prefers_newton)
        return prefers_descent or self.should_store_linear_dual(row_count)

    def _is_linear_dual_small(self, row_count: int) -> bool:
        if self.statistics.is_sparse and self._is_descent_slow():
            return row_count <= thresholds.ELIMINATED_SPARSE_ROWS
        if self.statistics.is_sparse:
            return row_count <= thresholds.SMALL_DUAL_ROWS
        is_small_sor = self.settings.solver == "sor" and row_count <= thresholds.SMALL_DUAL_ROWS
        return is_small_sor or row_count < 2 * self.statistics.column_count

    def _is_descent_slow(self) -> bool:
        has_squared_loss = self.problem.form == "smooth" or self.problem.has_squared_rows
        return has_squared_loss and self.problem.max_C > thresholds.SLOW_DESCENT_C
