"""Configure the chosen solver family for each subproblem: its algorithm, storage and memory."""

from bisect import bisect
from dataclasses import replace
from functools import partial
from itertools import accumulate, groupby
from typing import Any

from twinsvm.data.dataset import Classes
from twinsvm.kernels.kernel import RADIAL_KERNELS
from twinsvm.solvers.interface import Algorithm
from twinsvm.training.planning import thresholds
from twinsvm.training.planning.memory_estimates import (
    ROW_BYTES,
    count_concurrent_factorisations,
    estimate_lbfgs_bytes,
    estimate_square_bytes,
)
from twinsvm.training.planning.plan import (
    DualBatchConfig,
    DualConfig,
    EmpiricalBatchConfig,
    EmpiricalConfig,
    FeatureMap,
    PrimalBatchConfig,
    PrimalConfig,
    SolverConfig,
)
from twinsvm.training.planning.solver_choice import SolverChoice, SolverFamily

_PRIMAL_ALGORITHMS = {
    "general": Algorithm.PROXIMAL_NEWTON,
    "smooth": Algorithm.NEWTON_ARMIJO,
    "ratio": Algorithm.LANCZOS,
}


class ConfigBuilder:
    """Groups the classes into subproblems, and builds a `SolverConfig` for each.

    `memory` is the budget less the fitted planes and the copies of X. A configuration requests all
    the cache that it could use, and the planner then limits that.
    """

    def __init__(self, choice: SolverChoice, precision: str, memory: float) -> None:
        self._choice, self._precision, self._memory = choice, precision, memory
        self._statistics, self._problem = choice.statistics, choice.problem
        self._settings, self._feature_map = choice.settings, choice.feature_map
        self._value_bytes = 4 if precision == "float32" else 8
        self.shares_class_blocks = self._should_share_class_blocks()
        """Whether all pairs are one subproblem, whose matrices come from `ClassBlocks`."""
        self.class_blocks = self._group_classes()

    def estimate_matrix_bytes(self, row_count: int) -> float:
        """Return the bytes of a kernel matrix in the plan's precision."""
        return float(row_count**2 * self._value_bytes)

    def build_config(self, row_count: int) -> SolverConfig:
        """Return the configuration for a subproblem of `row_count` rows."""
        match self._choice.choose_family(row_count):
            case SolverFamily.DUAL:
                return self._configure_dual(row_count)
            case SolverFamily.PRIMAL:
                return self._configure_primal(row_count)
            case SolverFamily.EMPIRICAL:
                return self._configure_empirical(row_count)

    def _estimate_block_bytes(self) -> tuple[float, float]:
        """Return the bytes of the classes' squares, and those of one batch's other two blocks."""
        sizes = sorted(self._statistics.class_sizes.values())
        return 4.0 * sum(size * size for size in sizes), 8.0 * sizes[-1] * sizes[-2]

    def _should_share_class_blocks(self) -> bool:
        statistics, choice = self._statistics, self._choice
        if not (statistics.is_pairwise and statistics.has_radial_rows):
            return False
        square_bytes, cross_bytes = self._estimate_block_bytes()
        return (
            (self._feature_map, self._precision) == (FeatureMap.IMPLICIT, "float32")
            and choice.allows_dual_batches
            and choice.max_plane_rows <= thresholds.BATCHED_ROWS
            and square_bytes + 2 * cross_bytes < min(self._memory / 2, thresholds.CLASS_BLOCK_BYTES)
        )

    def _group_classes(self) -> list[Classes]:
        """Return the blocks of classes that are always in the same subproblem."""
        statistics, choice = self._statistics, self._choice
        classes, row_count = tuple(statistics.class_sizes), statistics.row_count
        if not statistics.is_pairwise or choice.uses_primal_batches or self.shares_class_blocks:
            return [classes]
        is_batched = self._feature_map == FeatureMap.IMPLICIT and choice.allows_dual_batches
        is_batched |= choice.family is SolverFamily.EMPIRICAL and choice.prefers_active_set
        has_small_pairs = 2 * row_count < thresholds.SMALL_PAIR_ROWS * len(classes)
        if is_batched and has_small_pairs and choice.max_plane_rows <= thresholds.BATCHED_ROWS:
            fits_budget = self.estimate_matrix_bytes(row_count) < self._memory / 4
            if fits_budget and row_count <= thresholds.REUSED_WORKSPACE_ROWS:
                return [classes]
            max_rows = 2 * thresholds.BLOCK_ROWS + choice.max_plane_rows
            if self.estimate_matrix_bytes(max_rows) < self._memory / 2:
                ends = dict(zip(classes, accumulate(statistics.class_sizes.values()), strict=True))
                groups = groupby(classes, key=lambda code: ends[code] // thresholds.BLOCK_ROWS)
                return [tuple(group) for _, group in groups]
        return [(code,) for code in classes]

    def _limit_batch_size(self, max_size: float) -> int:
        return max(int(min(max_size, self._statistics.plane_count / thresholds.MIN_BATCHES)), 1)

    def _choose_batch_size(self, plane_rows: int) -> int:
        """Return the planes in a compiled call: few enough to balance threads, if they are used."""
        statistics, plane_work = self._statistics, max(plane_rows, 20) ** 2
        if statistics.row_count <= thresholds.THREADED_ROWS:
            return max(int(thresholds.BATCH_WORK / plane_work), 1)
        return self._limit_batch_size(thresholds.BATCH_WORK / plane_work)

    def _estimate_landmark_bytes(self, row_count: int) -> tuple[int, float, float]:
        """Return the landmark count, the bytes of its square matrices, and those of features."""
        count = min(self._settings.n_landmarks or row_count, row_count)
        per_plane = 8 + 4 * self._problem.is_joint
        square_bytes = estimate_square_bytes(count, shared=3, per_plane=per_plane)
        return count, square_bytes, float(row_count * count * self._value_bytes)

    # ---- The dual family ----

    def _configure_dual(self, row_count: int) -> DualConfig:
        vector_bytes = ROW_BYTES * row_count
        if self._feature_map == FeatureMap.IMPLICIT:
            return self._configure_implicit_dual(row_count)
        if self._feature_map == FeatureMap.EMPIRICAL:
            return self._configure_stored_dual(row_count, float64_matrices=2)
        if self._feature_map.uses_landmarks:
            _, square_bytes, feature_bytes = self._estimate_landmark_bytes(row_count)
            required_bytes = vector_bytes + square_bytes + 3 * feature_bytes
            return DualConfig(algorithm=Algorithm.SOR, required_bytes=required_bytes)
        if self._choice.should_store_linear_dual(row_count):
            return self._configure_stored_dual(row_count, float64_matrices=1)
        algorithm = Algorithm.SOR if self._settings.solver == "sor" else Algorithm.SPARSE_DUAL
        return DualConfig(algorithm=algorithm, required_bytes=vector_bytes)

    def _configure_implicit_dual(self, row_count: int) -> DualConfig:
        """Solve the dual on a stored kernel matrix, or by working sets."""
        statistics, blocks = self._statistics, self.class_blocks
        class_count = len(statistics.class_sizes)
        matrix_bytes = self.estimate_matrix_bytes(row_count)
        if self._problem.has_squared_rows:
            return self._configure_stored_dual(row_count, float64_matrices=1)
        if self.shares_class_blocks:
            return self._configure_class_blocks()
        has_several_pairs = statistics.is_pairwise and len(blocks) < class_count
        if has_several_pairs or self._should_store_matrix(row_count):
            config = self._configure_stored_dual(row_count, cache_bytes=matrix_bytes)
            is_batched = self._choice.allows_dual_batches and row_count <= thresholds.BATCHED_ROWS
            if not (has_several_pairs or is_batched):
                return config
            plane_rows = 2 * statistics.row_count // class_count if has_several_pairs else row_count
            batch_size = self._choose_batch_size(plane_rows)
            return DualBatchConfig(**vars(config), batch_size=batch_size)
        is_expensive = self._choice.profile.value_ns >= thresholds.CACHED_VALUE_NS
        row_cache_bytes = int(matrix_bytes) if is_expensive and statistics.device == "cpu" else 0
        return DualConfig(
            algorithm=Algorithm.SOR if self._settings.solver == "sor" else Algorithm.WORKING_SETS,
            required_bytes=ROW_BYTES * row_count,
            cache_bytes=2 * row_cache_bytes,
            max_concurrent_planes=2,
            row_cache_bytes=row_cache_bytes,
        )

    def _configure_class_blocks(self) -> DualBatchConfig:
        """Solve every pair on blocks that compiled code computes. A pair's planes share a batch."""
        statistics, (square_bytes, cross_bytes) = self._statistics, self._estimate_block_bytes()
        plane_rows = 2 * statistics.row_count // len(statistics.class_sizes)
        spare_bytes = self._memory / 2 - square_bytes
        max_concurrent = int(min(spare_bytes / cross_bytes, thresholds.MAX_CONCURRENT_PLANES))
        return DualBatchConfig(
            algorithm=Algorithm.PAIRS,
            required_bytes=ROW_BYTES * statistics.row_count + square_bytes,
            cache_bytes=max_concurrent * cross_bytes,
            max_concurrent_planes=max_concurrent,
            stores_matrix=True,
            batch_size=max(self._choose_batch_size(plane_rows), 2),
        )

    def _configure_stored_dual(
        self, row_count: int, *, float64_matrices: int = 0, cache_bytes: float = 0.0
    ) -> DualConfig:
        problem, blocks = self._problem, self.class_blocks
        algorithm, eliminates = Algorithm.PAIRS, problem.has_squared_rows
        if eliminates and problem.loss.is_squared.all():
            algorithm = Algorithm.ELIMINATION
        elif self._settings.solver == "sor":
            algorithm = Algorithm.SOR
        elif self._statistics.device == "cuda":
            algorithm = Algorithm.WORKING_SETS
        shared = float64_matrices + problem.is_joint  # The sum of the two partners' matrices.
        square_bytes = estimate_square_bytes(row_count, shared=shared, per_plane=2 * eliminates)
        required_bytes = ROW_BYTES * row_count + square_bytes
        if problem.bias == "centred" and self._feature_map == FeatureMap.IMPLICIT:
            # Three vectors for the centring on each of the subproblem's classes.
            required_bytes += 24.0 * max(map(len, blocks)) * min(len(blocks), 2) * row_count
        max_concurrent_planes = None
        if eliminates:
            max_concurrent_planes = count_concurrent_factorisations(row_count)
        elif row_count > thresholds.ALWAYS_STORED_ROWS:
            max_concurrent_planes = thresholds.MAX_CONCURRENT_PLANES
        return DualConfig(
            algorithm=algorithm,
            eliminates=eliminates,
            required_bytes=required_bytes,
            cache_bytes=cache_bytes,
            max_concurrent_planes=max_concurrent_planes,
            stores_matrix=True,
        )

    def _should_store_matrix(self, row_count: int) -> bool:
        """Return whether to compute a subproblem's whole kernel matrix before solving."""
        statistics, matrix_bytes = self._statistics, self.estimate_matrix_bytes(row_count)
        if row_count <= thresholds.ALWAYS_STORED_ROWS:
            return True
        if matrix_bytes >= self._memory / 2:
            return False
        if self._settings.solver == "sor":  # It reads most rows in each of hundreds of passes.
            return True
        is_reused = statistics.model_count >= thresholds.REUSED_MODELS
        if is_reused and matrix_bytes < thresholds.REUSED_MATRIX_BYTES:
            return True
        if statistics.device != "cpu":
            return False
        reuses_workspace = statistics.plane_count >= thresholds.MIN_BATCHES
        if reuses_workspace and row_count <= thresholds.REUSED_WORKSPACE_ROWS:
            return True
        # The class means of a centred plane need every value once anyway.
        is_expensive = self._choice.profile.value_ns >= thresholds.CACHED_VALUE_NS
        is_small = matrix_bytes <= thresholds.CENTRED_MATRIX_BYTES
        return (is_expensive or is_small) and self._problem.bias == "centred"

    # ---- The primal family ----

    def _configure_primal(self, row_count: int) -> PrimalConfig:
        if self._choice.uses_primal_batches:
            return self._configure_primal_batch()
        if self._feature_map == FeatureMap.RAW:
            return self._configure_linear_primal(row_count)
        if self._feature_map.uses_landmarks:
            return self._configure_landmark_primal(row_count)
        return self._configure_kernel_primal(row_count)

    def _configure_primal_batch(self) -> PrimalBatchConfig:
        """Solve batches of planes by compiled Newton steps, each plane on a copy of its rows."""
        row_count, column_count = self._choice.max_plane_rows, self._statistics.column_count
        batch_size = self._limit_batch_size(thresholds.BATCH_VALUES / (row_count * column_count))
        row_bytes = 8.0 * column_count + ROW_BYTES + 60 * batch_size
        batch_bytes = row_count * row_bytes + 32.0 * column_count**2
        max_batches = min(self._memory / (2 * batch_bytes), thresholds.MAX_CONCURRENT_PLANES)
        return PrimalBatchConfig(
            algorithm=Algorithm.PROXIMAL_NEWTON,
            required_bytes=batch_bytes,
            max_concurrent_planes=max(int(max_batches), 1),
            batch_size=batch_size,
        )

    def _configure_linear_primal(self, row_count: int) -> PrimalConfig:
        statistics, problem = self._statistics, self._problem
        column_count, is_sparse = statistics.column_count, statistics.is_sparse
        max_direct = thresholds.NEWTON_COLUMNS if is_sparse else thresholds.DIRECT_COLUMNS
        # With a non-differentiable loss, a dense system is too ill-conditioned to iterate on.
        is_iterative = column_count > max_direct and (problem.form == "smooth" or is_sparse)
        hessian_count = 0 if is_iterative else 4 + 4 * problem.is_joint
        is_cast = statistics.device != "cluster" and statistics.dtype != self._precision
        cache_bytes = is_cast * self._value_bytes * statistics.values_per_row * row_count
        if is_iterative and not is_sparse:  # A factorisation, if convergence is slow.
            size = min(row_count, column_count)
            cache_bytes += 8.0 * size * (2 * size + column_count)
        return self._build_primal_config(
            row_count,
            column_count,
            estimate_square_bytes(column_count, per_plane=hessian_count),
            cache_bytes=cache_bytes,
            max_concurrent_planes=2,
            conjugate_gradients=is_iterative,
        )

    def _configure_landmark_primal(self, row_count: int) -> PrimalConfig:
        """Stream the rows' kernel values with the landmarks, and cache as many as fit."""
        count, square_bytes, feature_bytes = self._estimate_landmark_bytes(row_count)
        is_nystroem = self._feature_map == FeatureMap.NYSTROEM
        is_large_and_smooth = count > thresholds.DIRECT_COLUMNS and self._problem.form == "smooth"
        return self._build_primal_config(
            row_count,
            count,
            square_bytes,
            cache_bytes=1.1 * feature_bytes,
            max_concurrent_planes=2,
            conjugate_gradients=is_large_and_smooth and not is_nystroem,
            whitens_rows=row_count < thresholds.WHITENED_ROWS_PER_LANDMARK * count,
            # A Nyström row's norm is at most √k(x, x), so a sample estimates the Hessian well.
            samples_hessian=is_nystroem,
        )

    def _configure_kernel_primal(self, row_count: int) -> PrimalConfig:
        """Use the rows of the kernel matrix, or of its square root, as features."""
        is_smooth = self._problem.form == "smooth"
        matrix_bytes, is_iterative = estimate_square_bytes(row_count, shared=2, per_plane=4), False
        if is_smooth and self._feature_map == FeatureMap.EMPIRICAL:
            matrix_bytes = 1.5 * self.estimate_matrix_bytes(row_count)
            is_iterative = row_count > thresholds.DIRECT_EMPIRICAL_ROWS
        return self._build_primal_config(
            row_count,
            row_count,
            matrix_bytes,
            cache_bytes=estimate_square_bytes(row_count, shared=3 * is_smooth),
            max_concurrent_planes=1,
            conjugate_gradients=is_iterative,
        )

    def _build_primal_config(
        self, row_count: int, feature_count: int, matrix_bytes: float, **fields: Any
    ) -> PrimalConfig:
        algorithm = _PRIMAL_ALGORITHMS[self._problem.form]
        if self._settings.solver == "half-quadratic":
            algorithm = Algorithm.HALF_QUADRATIC
        vector_bytes = 0 if self._statistics.device == "cluster" else ROW_BYTES * row_count
        has_few_values = row_count * feature_count < thresholds.SERIALISED_VALUES
        return PrimalConfig(
            algorithm=algorithm,
            required_bytes=vector_bytes + matrix_bytes,
            serialises_solves=has_few_values and row_count < thresholds.SERIALISED_ROWS,
            **fields,
        )

    # ---- The empirical family ----

    def _configure_empirical(self, row_count: int) -> EmpiricalConfig | PrimalConfig:
        """Use L-BFGS, with a low-rank preconditioner and as much of the matrix cached as fits.

        Small planes first try active-set Newton, in batches on a stored matrix. Where L-BFGS is
        slow, dense Newton-Armijo replaces it if that fits in memory.
        """
        choice, statistics, memory = self._choice, self._statistics, self._memory
        matrix_bytes = self.estimate_matrix_bytes(row_count)
        if not choice.is_lbfgs_faster and 2 * matrix_bytes <= memory:
            return self._configure_kernel_primal(row_count)
        class_count, plane_rows = len(statistics.class_sizes), min(row_count, choice.max_plane_rows)
        has_several_pairs = statistics.is_pairwise and len(self.class_blocks) < class_count
        is_small = row_count <= thresholds.ACTIVE_SET_ROWS and 4 * matrix_bytes < memory
        if not (has_several_pairs or (is_small and choice.prefers_active_set)):
            return self._configure_lbfgs(row_count, memory)

        # Each batch has a copy of one plane's matrix, and may fall back to L-BFGS.
        fallback = self._configure_lbfgs(plane_rows, (memory - matrix_bytes) / 2)
        batch_bytes = fallback.required_bytes + fallback.cache_bytes
        batch_bytes += self.estimate_matrix_bytes(plane_rows)
        max_batches = min((memory - matrix_bytes) / (2 * batch_bytes), thresholds.MIN_BATCHES)
        batch_size = self._choose_batch_size(plane_rows)
        batch_count = max(int(max_batches), 1)
        config = replace(
            fallback,
            algorithm=Algorithm.ACTIVE_SET,
            required_bytes=matrix_bytes + batch_bytes * batch_count,
            max_concurrent_planes=batch_count,
        )
        return EmpiricalBatchConfig(**vars(config), batch_size=batch_size)

    def _configure_lbfgs(self, row_count: int, memory: float) -> EmpiricalConfig:
        settings = self._settings
        rounding_error = thresholds.VARIANCE_IN_16_BITS * self._choice.empirical_C * row_count
        uses_16_bits = (
            settings.kernel.kind in RADIAL_KERNELS
            and self._precision == "float32"
            and rounding_error < thresholds.MAX_ROUNDING_FRACTION * settings.tol
        )
        cached_values = row_count**2 * (self._statistics.device == "cpu")
        cache_bytes = cached_values * (2 if uses_16_bits else self._value_bytes)

        estimate_bytes = partial(estimate_lbfgs_bytes, row_count)
        available_bytes = max(0.7 * memory - cache_bytes, memory / 4)
        rank = bisect(range(1, row_count + 1), available_bytes, key=estimate_bytes)
        rank = max(rank, thresholds.MIN_PRECONDITIONER_RANK)
        return EmpiricalConfig(
            algorithm=Algorithm.LBFGS,
            max_rank=rank,
            required_bytes=estimate_bytes(rank),
            cache_bytes=cache_bytes,
            max_concurrent_planes=1,
            uses_16_bits=uses_16_bits,
        )
