"""Grow trees that split rows where features interact.

A leaf's model learns the main effect of each feature, so little is gained by a split that separates
the targets, as a decision tree's does. A split gains where the effect of another feature differs
between its sides. Each node therefore removes the main effects from the targets, and selects the
one of some random splits across which the residual's dependence on a feature changes most.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.auto.tasks.base import AnyTask
from twinsvm.fitted.local import Partition
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, split_range
from twinsvm.runtime.resources import Resources

_BIN_COUNT = 32
_MAX_BINNED_FEATURES = 48
_MAX_NODE_ROWS = 4000  # A split is scored on half of the node's rows, up to this many.
_THRESHOLD_ROWS = 256
_SPLIT_COUNT = 24
_MIN_SIDE_FRACTION = 0.15
_MAX_TARGET_COLUMNS = 4


def bin_features(X: FloatArray, bin_count: int) -> Array:
    """Return each value's bin among its feature's quantiles, as uint8."""
    sample = np.sort(X[:: 1 + len(X) // (100 * bin_count)], axis=0)
    edges = sample[np.arange(1, bin_count) * len(sample) // bin_count]
    bins = np.zeros(X.shape, np.uint8)
    for rows in split_range(len(X), 2000):  # A block fits in the processor's cache.
        block, block_bins = X[rows], bins[rows]
        for edge in edges:
            block_bins += block > edge
    return bins


def build_bin_indicators(bins: Array, bin_count: int) -> sparse.csc_array:
    """Return the matrix, of shape (n_features × bin_count, n_rows), that sums rows by bin."""
    row_count, width = bins.shape
    indices = (bins + np.arange(0, width * bin_count, bin_count, dtype=np.int32)).ravel()
    indptr = np.arange(0, bins.size + 1, width, dtype=np.int32)
    values = np.ones(bins.size, np.float32)
    return sparse.csc_array((values, indices, indptr), (width * bin_count, row_count))


def centre_targets(task: AnyTask, targets: Array) -> FloatArray:
    """Return a few centred float32 columns that encode `targets`."""
    columns = task.encode_targets(targets, _MAX_TARGET_COLUMNS).astype(np.float32)
    return columns - columns.mean(axis=0)


class _Split(NamedTuple):
    column: int
    threshold: float


class Partitioner:
    """Grows trees on one set of rows. A split tries a feature in proportion to its weight."""

    def __init__(
        self, task: AnyTask, X: FloatArray, targets: Array, feature_weights: FloatArray
    ) -> None:
        self._task, self._X, self._targets = task, X, targets
        self._feature_weights = feature_weights
        self._bins = bin_features(X, _BIN_COUNT)
        if X.shape[1] > _MAX_BINNED_FEATURES:
            deviations = feature_weights * X[:: 1 + len(X) // _MAX_NODE_ROWS].std(axis=0)
            self._bins = self._bins.take(np.argsort(-deviations)[:_MAX_BINNED_FEATURES], axis=1)

    def grow_tree(
        self, max_leaf_rows: int, seed: tuple[int, ...], resources: Resources
    ) -> tuple[Partition, list[IntArray]]:
        """Return a tree and the rows of its leaves. A larger leaf has equal targets or rows."""
        splits: list[_Split] = []
        children: list[int] = []
        leaves: list[IntArray] = []

        def split_node(node: tuple[int, IntArray]) -> tuple[_Split, IntArray, IntArray] | None:
            index, rows = node
            if len(rows) <= max_leaf_rows or np.ptp(self._targets[rows]) == 0:
                return None
            split = self._select_split(rows, np.random.default_rng([*seed, index]))
            if split is None:
                return None
            is_above = self._X[rows, split.column] > split.threshold
            return split, rows[~is_above], rows[is_above]

        # Breadth first, so that children are listed in the order of their parents.
        level = [np.arange(len(self._X))]
        while level:
            results = resources.map(split_node, list(enumerate(level, start=len(children))))
            for rows, result in zip(level, results, strict=True):
                children.append(len(splits) if result else ~len(leaves))
                if result:
                    splits.append(result[0])
                else:
                    leaves.append(rows)
            level = [side for result in results if result for side in result[1:]]
        partition = Partition(
            columns=np.array([split.column for split in splits], np.intp),
            thresholds=np.array([split.threshold for split in splits], np.float64),
            children=np.array(children[1:], np.intp).reshape(-1, 2),
        )
        return partition, leaves

    def _select_split(self, rows: IntArray, rng: np.random.Generator) -> _Split | None:
        rows = rng.choice(rows, min(len(rows) // 2, _MAX_NODE_ROWS), replace=False)
        X = self._X.take(rows, axis=0)
        splits = self._sample_splits(X[:_THRESHOLD_ROWS], rng) or self._sample_splits(X, rng)
        if len(splits) < 2:
            return splits[0] if splits else None
        columns, thresholds = zip(*splits, strict=True)
        is_above = X[:, columns] > np.array(thresholds, X.dtype)
        indicators = build_bin_indicators(self._bins.take(rows, axis=0), _BIN_COUNT)
        targets = centre_targets(self._task, self._targets[rows])
        return splits[_score_interactions(indicators, targets, is_above).argmax()]

    def _sample_splits(self, X: FloatArray, rng: np.random.Generator) -> list[_Split]:
        """Return splits near the median of relevant features, or else the most balanced split."""
        (row_count, width), sorted_X = X.shape, np.sort(X, axis=0)
        columns = np.tile(np.arange(width), -(-4 * _SPLIT_COUNT // width))
        pivots = sorted_X[(rng.uniform(0.3, 0.7, len(columns)) * row_count).astype(int), columns]
        # A threshold lies between two values, so that rounding moves no row across it.
        values = sorted_X[:, columns]
        inclusive, exclusive = (values <= pivots).sum(axis=0), (values < pivots).sum(axis=0)
        includes_pivot = abs(2 * inclusive - row_count) <= abs(2 * exclusive - row_count)
        left_counts = np.where(includes_pivot, inclusive, exclusive)
        fractions = np.minimum(left_counts, row_count - left_counts) / row_count
        if not fractions.any():
            return []
        valid = np.flatnonzero(fractions >= min(_MIN_SIDE_FRACTION, fractions.max()))
        odds = (self._feature_weights * X.std(axis=0, dtype=np.float64))[columns[valid]] + 1e-12
        sampled = np.unique(rng.choice(valid, _SPLIT_COUNT, p=odds / odds.sum()))
        low, high = values[left_counts[sampled] - 1, sampled], values[left_counts[sampled], sampled]
        midpoints = (low + high) / 2
        thresholds = np.where(midpoints < high, midpoints, low)
        splits = map(_Split, columns[sampled].tolist(), thresholds.tolist(), strict=True)
        return list(dict.fromkeys(splits))


def _score_interactions(
    indicators: sparse.csc_array, targets: FloatArray, is_above: Array
) -> FloatArray:
    """Score splits by how much the features' effects on the targets differ across each.

    `is_above` has shape (n_rows, n_splits). For each feature, a χ² statistic compares the two sides
    bin by bin. Squaring its excess over chance favours one strong interaction over many weak ones.
    """
    sides = is_above.astype(np.float32)
    counts = (indicators @ np.ones(len(sides), np.float32))[:, None]
    counts_above = indicators @ sides
    fractions_above = counts_above / np.maximum(counts, 1)
    variances = counts_above * (1 - fractions_above)  # Of a side's sum, relative to one row's.
    excess = np.zeros(counts_above.shape)
    for residual in _remove_main_effects(indicators, counts, targets).T[:, :, None]:
        contrast = indicators @ (sides * residual) - (indicators @ residual) * fractions_above
        noise = ((indicators @ residual**2) / np.maximum(counts, 1) + residual.var()) / 2 + 1e-9
        excess += (variances > 0) * (contrast**2 / (np.maximum(variances, 0.5) * noise) - 1)
    feature_excess = excess.reshape(-1, _BIN_COUNT, sides.shape[1]).sum(axis=1)
    return (np.maximum(feature_excess, 0) ** 2).sum(axis=0)


def _remove_main_effects(
    indicators: sparse.csc_array, counts: FloatArray, targets: FloatArray
) -> FloatArray:
    """Return the residuals of an additive fit: two steps along the shrunken means of the bins."""
    for _ in range(2):
        step = indicators.T @ ((indicators @ targets) / (counts + 20))
        targets = targets - step * (step * targets).sum(axis=0) / ((step**2).sum(axis=0) + 1e-9)
    return targets
