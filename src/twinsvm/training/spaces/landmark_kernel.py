"""The spaces of a landmark model: kernel values with a few rows, streamed in blocks."""

from dataclasses import dataclass, replace

import numpy as np

from twinsvm.data.dataset import Classes, Dataset
from twinsvm.data.deduplication import find_distinct_rows
from twinsvm.data.row_blocks import Rows
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.feature_maps import KernelFeatures, KernelMap, compute_whitening
from twinsvm.runtime.arrays import to_host
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.workspace import Workspace
from twinsvm.solvers.primal.iterate import FeatureBlocks
from twinsvm.training.planning import thresholds
from twinsvm.training.planning.plan import DualConfig, FeatureMap, Plan, PrimalConfig
from twinsvm.training.spaces.dual_space import DualSpace
from twinsvm.training.spaces.landmark_selection import Landmarks
from twinsvm.training.spaces.primal_space import PrimalSpace
from twinsvm.training.spaces.space import Space


@dataclass(frozen=True)
class LandmarkSpaceBuilder:
    """A `SpaceBuilder` for the Nyström and reduced maps."""

    data: Dataset
    plan: Plan
    landmarks: Landmarks
    evaluator: KernelEvaluator
    resources: Resources

    def build_space(self, classes: Classes, workspace: Workspace) -> Space:
        """Return the space, with the features of as many blocks cached as fit in memory."""
        data, evaluator, resources, xp = self.data, self.evaluator, self.resources, self.data.xp
        basis, all_landmarks = self.landmarks.get_indices(classes), self.landmarks.rows.X
        basis = basis[to_host(find_distinct_rows(all_landmarks[xp.asarray(basis)]))]
        X, whitening = all_landmarks[xp.asarray(basis)], None
        if self.plan.feature_map == FeatureMap.NYSTROEM:
            exact = KernelEvaluator(evaluator.kernel, X, np.float64, data.precomputed_kernel)
            K = exact.compute_matrix(exact.basis, exact.basis, resources)
            whitening = compute_whitening(K, evaluator.dtype)
        kernel_map = KernelMap(evaluator, evaluator.prepare_points(X), whitening)

        row_count = data.count_rows(classes)
        config = self.plan.configs[row_count]
        if isinstance(config, DualConfig):
            rows = _cache_features(_apply_kernel_map(data.select_classes(classes), kernel_map))
            return DualSpace.from_features(config, rows, resources, kernel_map, basis)
        assert isinstance(config, PrimalConfig)
        blocks = data.select_class_blocks(classes, len(basis), resources)
        blocks = blocks.map(_apply_kernel_map, kernel_map)
        cache_block = _cache_features if config.whitens_rows else _cache_kernel_values
        blocks = blocks.map(cache_block, fraction=config.cached_fraction)
        features = FeatureBlocks(blocks, row_count, kernel_map.width, xp)
        if kernel_map.width < thresholds.SAMPLED_HESSIAN_FEATURES:  # Known only after whitening.
            config = replace(config, samples_hessian=False)
        return PrimalSpace(config, features, kernel_map, basis)


def _apply_kernel_map(rows: Rows, kernel_map: KernelMap) -> Rows:
    return replace(rows, X=KernelFeatures(kernel_map, rows.X))


def _cache_kernel_values(rows: Rows) -> Rows:
    return replace(rows, X=rows.X.materialise_values())


def _cache_features(rows: Rows) -> Rows:
    return replace(rows, X=rows.X.toarray())
