"""The spaces of a linear kernel, whose features are the columns of X."""

from dataclasses import dataclass, replace

import numpy as np

from twinsvm.data.dataset import Classes, Dataset
from twinsvm.data.row_blocks import LocalBlocks, Rows
from twinsvm.runtime.arrays import to_dense
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.workspace import Workspace
from twinsvm.solvers.primal.iterate import FeatureBlocks
from twinsvm.training.planning.plan import DualConfig, Plan, PrimalBatchConfig, PrimalConfig
from twinsvm.training.spaces.dual_space import DualSpace
from twinsvm.training.spaces.primal_space import PrimalSpace
from twinsvm.training.spaces.space import Space


@dataclass(frozen=True)
class LinearSpaceBuilder:
    """A `SpaceBuilder` for raw features."""

    data: Dataset
    plan: Plan
    resources: Resources

    def build_space(self, classes: Classes, workspace: Workspace) -> Space:
        """Return the space, with as many blocks cast to the plan's precision as fit in memory."""
        data, resources, precision = self.data, self.resources, self.plan.precision
        row_count, column_count = data.count_rows(classes), data.column_count
        config = self.plan.configs[row_count]
        if isinstance(config, DualConfig):
            return DualSpace.from_features(config, data.select_classes(classes), resources)
        if isinstance(config, PrimalBatchConfig):
            rows = data.select_classes(classes)
            rows = rows.with_X(np.ascontiguousarray(to_dense(rows.X), np.float64))
            features = FeatureBlocks(LocalBlocks([rows], resources), row_count, column_count, np)
            return PrimalSpace(config, features, rows=rows)
        assert isinstance(config, PrimalConfig)
        blocks = data.select_class_blocks(classes, column_count, resources)
        if data.rows is not None and data.rows.X.dtype != precision:
            blocks = blocks.map(_cast_block, precision, fraction=config.cached_fraction)
        features = FeatureBlocks(blocks, row_count, column_count, data.xp, data.is_sparse)
        return PrimalSpace(config, features)


def _cast_block(rows: Rows, dtype: str) -> Rows:
    return replace(rows, X=rows.X.astype(dtype, copy=False))
