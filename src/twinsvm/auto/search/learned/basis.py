"""The warp and the additive features of a learned kernel, tabulated on knots of each feature."""

from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple, Self

import numpy as np
from scipy import sparse

from twinsvm.fitted.learned import KnotGrid
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, RealArray, split_range

_WARP_KNOTS = 64
_KNOT_DECIMALS = 6  # Features are standardised. Closer knots would amplify rounding errors.
_MIN_DISCRETE_VALUES, _MAX_POINT_MASSES, _MIN_POINT_MASS_ROWS = 17, 128, 3
_CATEGORY_DISTANCE = 1.5
_STRIP_VALUES = 2**20


class BlockKind(IntEnum):
    """The kinds of additive blocks. The amplitudes of one kind share a prior mean."""

    TREND = 0
    RAMPS = 1
    POINT_MASSES = 2
    CATEGORY = 3


class _FeatureTables(NamedTuple):
    """One feature's knots, its warp, and its part of each additive block, by knot."""

    knots: FloatArray
    warp: FloatArray
    blocks: dict[BlockKind, FloatArray]
    masses: FloatArray
    """The fraction of the rows at each knot. A row between two knots is divided between them."""


@dataclass(frozen=True)
class AdditiveBasis:
    """The parts of a learned kernel that depend on the features, but not on the targets."""

    grid: KnotGrid
    warp: FloatArray
    """By knot, before the distance weights are applied."""
    distance_groups: IntArray
    """For each feature, the index of its distance weight. A category's indicators share one."""
    tables: sparse.csr_array
    """Shape (n_knots, n_additive_features). Each block is centred and has total variance 1."""
    block_indices: IntArray
    """For each additive feature, the index of its block."""
    block_kinds: IntArray

    @classmethod
    def from_rows(
        cls, X: FloatArray, feature_columns: IntArray, ramp_count: int, max_width: int
    ) -> Self:
        """Tabulate the features of X. Two-valued features of one column form a category.

        The ramps and point masses are halved until there are about `max_width` additive features.
        """
        distinct = [np.unique(each.round(_KNOT_DECIMALS), return_counts=True) for each in X.T]
        for halvings in range(8):
            limits = max(2, ramp_count >> halvings), _MAX_POINT_MASSES >> halvings
            if sum(_count_additive_features(c, *limits) for _, c in distinct) <= max_width:
                break
        features = [_tabulate_feature(*each, *limits) for each in distinct]
        is_indicator = np.array([BlockKind.CATEGORY in each.blocks for each in features])
        keys = np.where(is_indicator, feature_columns, -1 - np.arange(len(features)))
        _, groups, sizes = np.unique(keys, return_inverse=True, return_counts=True)
        # Two rows of different categories differ in two indicators, unless there is only one.
        factors = np.where(is_indicator, _CATEGORY_DISTANCE / np.minimum(sizes[groups], 2), 1)

        tables, variances, block_keys = [], [], []
        for feature, group in zip(features, groups, strict=True):
            table = np.hstack(list(feature.blocks.values()))
            table -= feature.masses @ table
            tables.append(sparse.coo_array(table))
            variances.append(feature.masses @ table**2)
            for kind, block in feature.blocks.items():
                block_keys += [group * len(BlockKind) + kind] * block.shape[1]
        blocks, block_indices = np.unique(block_keys, return_inverse=True)
        deviations = np.bincount(block_indices, np.concatenate(variances)) ** 0.5
        scales = 1 / np.where(deviations > 0, deviations, 1)[block_indices]

        bounds = np.cumsum([0, *(len(feature.knots) for feature in features)])
        return cls(
            grid=KnotGrid(np.concatenate([feature.knots for feature in features]), bounds),
            warp=np.concatenate([f.warp * c for f, c in zip(features, factors, strict=True)]),
            distance_groups=groups,
            tables=sparse.csr_array(sparse.block_diag(tables, "csr") * scales),
            block_indices=block_indices,
            block_kinds=blocks % len(BlockKind),
        )

    def compute_additive_features(self, X: FloatArray) -> RealArray:
        """Return the additive features of X, in float32."""
        features = np.empty((len(X), self.tables.shape[1]), np.float32)
        for rows in split_range(len(X), max(1, _STRIP_VALUES // features.shape[1])):
            indices, fractions = self.grid.locate_rows(X[rows])
            shares = np.stack([1 - fractions, fractions], axis=2).ravel()
            knots = np.stack([indices, indices + 1], axis=2).ravel()
            starts = np.arange(0, len(knots) + 1, 2 * X.shape[1])
            matrix = sparse.csr_array((shares, knots, starts), (len(indices), len(self.warp)))
            features[rows] = (matrix @ self.tables).toarray()
        return features


def _count_additive_features(counts: IntArray, ramp_count: int, max_points: int) -> int:
    if len(counts) <= 2:
        return 1
    return min(len(counts), ramp_count) + len(_select_point_masses(counts, max_points))


def _tabulate_feature(
    distinct: FloatArray, counts: IntArray, ramp_count: int, max_points: int
) -> _FeatureTables:
    masses = counts / counts.sum()
    if len(distinct) <= 2:
        ends = distinct if len(distinct) == 2 else distinct + np.array([0.0, 1])
        indicator = np.array([0.0, 1])
        masses = np.array([masses[0], 1 - masses[0]])
        return _FeatureTables(ends, indicator, {BlockKind.CATEGORY: indicator[:, None]}, masses)

    cumulative = np.cumsum(masses)
    median = distinct[cumulative.searchsorted(0.5)]
    deviation = np.sqrt(masses @ (distinct - masses @ distinct) ** 2)
    trend = _standardise(np.arcsinh((distinct - median) / (2 * deviation)), masses)
    warp = _standardise(trend + _standardise(cumulative - masses / 2, masses), masses)
    ramp_knots = _select_knots(cumulative, ramp_count)
    points = _select_point_masses(counts, max_points)
    # A point mass falls to 0 at the neighbouring values, so that every function is continuous.
    beside_points = np.r_[points - 1, points, points + 1].clip(0, len(distinct) - 1)
    warp_knots = _select_knots(cumulative, _WARP_KNOTS)
    knots: IntArray = np.unique(np.concatenate([ramp_knots, warp_knots, beside_points]))

    steps = np.diff(warp[ramp_knots])
    ramps = np.clip((warp[knots, None] - warp[ramp_knots[:-1]]) / steps, 0, 1)
    blocks = {
        BlockKind.TREND: trend[knots, None],
        BlockKind.RAMPS: ramps * np.sqrt(steps + steps.mean()),
        BlockKind.POINT_MASSES: 1.0 * (knots[:, None] == points),
    }
    lower, fractions = np.divmod(np.interp(distinct, distinct[knots], np.arange(len(knots))), 1)
    knot_masses: Array = np.bincount(
        np.r_[lower, lower + 1].astype(np.intp), np.r_[masses * (1 - fractions), masses * fractions]
    )
    return _FeatureTables(distinct[knots], warp[knots], blocks, knot_masses[: len(knots)])


def _standardise(values: FloatArray, masses: FloatArray) -> FloatArray:
    centred = values - masses @ values
    return centred / np.sqrt(masses @ centred**2)


def _select_knots(cumulative: FloatArray, count: int) -> IntArray:
    """Return indices of distinct values: half at quantiles of the rows, half evenly spaced."""
    if len(cumulative) <= count:
        return np.arange(len(cumulative))
    levels, last = np.linspace(0, 1, count // 2 + 1), len(cumulative) - 1
    quantiles = np.minimum(cumulative.searchsorted(levels), last)
    return np.union1d(quantiles, np.round(levels * last).astype(np.intp))


def _select_point_masses(counts: IntArray, max_count: int) -> IntArray:
    """Return the indices of the most frequent values, if repeated values cover half the rows."""
    if len(counts) < _MIN_DISCRETE_VALUES or 2 * counts[counts > 1].sum() < counts.sum():
        return np.arange(0)
    frequent = np.argsort(-counts, kind="stable")[:max_count]
    return frequent[counts[frequent] >= _MIN_POINT_MASS_ROWS]
