"""The spaces of an exact kernel, whose basis is every training row."""

from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from twinsvm.data.dataset import Classes, Dataset, split_into_blocks
from twinsvm.data.deduplication import find_first_identical
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.feature_maps import KernelMap, compute_whitening
from twinsvm.kernels.matrices.kernel_matrix import CachedMatrix, StoredMatrix, take_submatrix
from twinsvm.kernels.matrices.symmetric import compute_class_means, compute_symmetric_matrix
from twinsvm.kernels.points import Points
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, split_range, to_host
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.workspace import Workspace
from twinsvm.solvers.primal.iterate import FeatureBlocks
from twinsvm.training.planning.plan import (
    DualBatchConfig,
    DualConfig,
    EmpiricalBatchConfig,
    EmpiricalConfig,
    FeatureMap,
    Plan,
    PrimalConfig,
    needs_class_means,
)
from twinsvm.training.spaces.dual_space import DualSpace
from twinsvm.training.spaces.empirical_space import EmpiricalSpace, index_first_equal
from twinsvm.training.spaces.primal_space import PrimalSpace
from twinsvm.training.spaces.space import Space

if TYPE_CHECKING:
    from twinsvm.solvers.dual.pair_matrices import ClassBlocks


class ExactSpaceBuilder:
    """A `SpaceBuilder` for the implicit and empirical maps. It precomputes what pairs share."""

    def __init__(
        self,
        data: Dataset,
        plan: Plan,
        problem: PlaneProblem,
        evaluator: KernelEvaluator,
        resources: Resources,
    ) -> None:
        self._data, self._plan, self._resources = data, plan, resources
        self._evaluator, rows, points = evaluator, data.local_rows, evaluator.basis
        self._host_rows = rows.without_X()

        self._class_means: dict[int, FloatArray] | None = None
        if needs_class_means(problem, plan.configs.values()):
            weights = rows.weight / data.xp.asarray(data.class_weight_sums)[rows.codes]
            means = compute_class_means(evaluator, points, data.class_slices, weights, resources)
            self._class_means = dict(enumerate(means))

        self._class_squares: list[Array] = []
        if plan.matrix_source == "class squares":
            self._class_squares = resources.map(
                lambda rows: compute_symmetric_matrix(evaluator, points[rows], resources),
                data.class_slices,
            )

        self._first_identical: Array = None
        if plan.feature_map == FeatureMap.EMPIRICAL:
            self._first_identical = to_host(find_first_identical(rows.X))

    def build_space(self, classes: Classes, workspace: Workspace) -> Space:
        """Return the space of the rows of `classes`. A stored matrix is in `workspace`."""
        evaluator, slices = self._evaluator, [self._data.class_slices[code] for code in classes]
        indices = np.concatenate([np.arange(each.start, each.stop) for each in slices])
        config, points, rows = self._plan.configs[len(indices)], evaluator.basis, self._host_rows
        is_subset = len(indices) < len(points)
        if is_subset:
            points, rows = points[self._data.xp.asarray(indices)], rows[indices]

        if isinstance(config, EmpiricalConfig):
            return self._build_empirical_space(config, classes, points, indices, workspace)
        if isinstance(config, PrimalConfig) or self._plan.feature_map == FeatureMap.EMPIRICAL:
            K = self._compute_matrix(classes, points, indices, workspace)
            return self._build_feature_space(config, K, points, indices)
        row_count = len(self._host_rows)
        if self._plan.matrix_source == "class blocks":
            assert isinstance(config, DualBatchConfig)
            unstored = CachedMatrix(evaluator, points, 0, self._resources)
            blocks = self._build_class_blocks(config, classes, points, rows.weight)
            return DualSpace(
                config,
                lambda: unstored,
                rows,
                indices,
                training_row_count=row_count,
                class_blocks=blocks,
            )
        if config.stores_matrix:
            K = self._compute_matrix(classes, points, indices, workspace)
            matrix = StoredMatrix(K.astype(np.float64, copy=False) if config.eliminates else K)
            return DualSpace(config, lambda: matrix, rows, indices, training_row_count=row_count)
        means, resources = self._class_means, self._resources
        if means is not None and is_subset:
            means = {code: means[code][indices] for code in classes}
        build_matrix = partial(CachedMatrix, evaluator, points, config.row_cache_bytes, resources)
        return DualSpace(config, build_matrix, rows, indices, means)

    def _build_class_blocks(
        self, config: DualBatchConfig, classes: Classes, points: Points, weight: FloatArray
    ) -> ClassBlocks:
        from twinsvm.solvers.dual.pair_matrices import ClassBlocks  # Imports Numba.

        radial_rows, resources = (
            self._evaluator.get_radial_rows(self._evaluator.basis),
            self._resources,
        )
        assert radial_rows is not None
        assert config.max_concurrent_planes
        buffer_count = min(config.max_concurrent_planes, resources.pool.thread_count)
        class_sizes = self._data.class_counts[list(classes)]
        radial_rows = radial_rows._replace(data=points.data, norms=points.norms)
        return ClassBlocks(radial_rows, class_sizes, weight, buffer_count, resources)

    def _compute_matrix(
        self, classes: Classes, points: Points, indices: IntArray, workspace: Workspace
    ) -> Array:
        """Return the kernel matrix of a subproblem's rows."""
        evaluator, xp, shape = self._evaluator, self._data.xp, (len(points), len(points))
        K: Array
        if xp is np:
            K = workspace.get_array("kernel matrix", shape, evaluator.dtype)
        else:
            K = xp.empty(shape, evaluator.dtype)
        if self._plan.matrix_source == "inner products":
            squares = self._data.inner_products.diagonal()[indices]
            for rows in split_range(len(indices), 128):
                products = take_submatrix(self._data.inner_products, indices[rows], indices)
                K[rows] = evaluator.compute_rbf_from_products(products, squares[rows], squares)
        elif self._plan.matrix_source == "class squares":
            first, second = (self._class_squares[code] for code in classes)
            top, bottom = slice(0, len(first)), slice(len(first), len(K))
            K[top, top], K[bottom, bottom] = first, second
            evaluator.compute_matrix(
                points[top], points[bottom], self._resources, K[top, bottom], K[bottom, top]
            )
        else:
            compute_symmetric_matrix(evaluator, points, self._resources, K)
        return K

    def _find_distinct_columns(self, indices: IntArray) -> IntArray:
        """Return the empirical map's columns of K. A row that occurs in two classes gives one."""
        return np.sort(np.unique(self._first_identical[indices], return_index=True)[1])

    def _build_empirical_space(
        self,
        config: EmpiricalConfig,
        classes: Classes,
        points: Points,
        indices: IntArray,
        workspace: Workspace,
    ) -> Space:
        """Use the rows of K as features. Only batches of planes store the matrix."""
        rows, first_identical = self._host_rows[indices], self._first_identical[indices]
        if isinstance(config, EmpiricalBatchConfig):
            rows = rows.with_X(self._compute_matrix(classes, points, indices, workspace))
        first_identical = index_first_equal(first_identical)
        return EmpiricalSpace(config, self._evaluator, points, rows, indices, first_identical)

    def _build_feature_space(
        self, config: DualConfig | PrimalConfig, K: Array, points: Points, indices: IntArray
    ) -> Space:
        """Use the rows of K as features, or for the implicit map those of its square root."""
        xp, resources = self._data.xp, self._resources
        features, basis, whitening = K, indices, None
        if self._plan.feature_map == FeatureMap.IMPLICIT:
            whitening = compute_whitening(K.astype(float), K.dtype)
            features = xp.ascontiguousarray((whitening.T @ K).T)
        elif len(columns := self._find_distinct_columns(indices)) < len(K):
            features, basis = K.take(xp.asarray(columns), axis=1), indices[columns]
        kernel_map = KernelMap(self._evaluator, points, whitening)
        rows, feature_count = self._host_rows[indices].with_X(features), features.shape[1]
        if isinstance(config, DualConfig):
            return DualSpace.from_features(config, rows, resources, kernel_map, basis)
        is_direct = not config.conjugate_gradients
        blocks = split_into_blocks(rows, feature_count, resources, for_hessians=is_direct)
        feature_blocks = FeatureBlocks(blocks, len(rows), feature_count, xp)
        return PrimalSpace(config, feature_blocks, kernel_map, basis)
