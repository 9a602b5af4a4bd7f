"""Find rows that were derived from their neighbours, by added noise or by interpolation."""

import numpy as np

from twinsvm.auto.data.groups import are_small_or_even, label_components
from twinsvm.auto.data.targets import compute_strata
from twinsvm.columns.association import is_numeric_target
from twinsvm.columns.inference.identifiers import compute_pair_kappa
from twinsvm.columns.schema import Schema, Table
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, split_range

MIN_DUPLICATE_KAPPA = 0.8
"""Near-duplicates bias a score only if their labels agree this well, by Cohen's kappa."""

_NEIGHBOUR_COUNT = 30
_PROBE_COUNT = 300
_MAX_DIMENSION = 64
_BLOCK_CELLS = 2**19


class Neighbourhoods:
    """The nearest neighbours of a sample of `rows`, the probes, in the continuous columns."""

    def __init__(self, schema: Schema, table: Table, labels: Array, rows: IntArray) -> None:
        self._points, self._labels = _embed_rows(schema, table, rows), labels[rows]
        self._is_searchable = self._points.shape[1] >= 2 and len(rows) > 2 * _NEIGHBOUR_COUNT
        if self._is_searchable:
            self._probes = np.random.default_rng(0).permutation(len(rows))[:_PROBE_COUNT]
            self._distances, self._neighbours = _find_neighbours(self._points, self._probes)

    def find_clusters(self) -> IntArray | None:
        """Group rows that form tight clusters of one label, as duplicates with added noise do.

        A row's cluster ends at a gap: the next neighbour is at least twice as far. All rows are
        searched only if the probes show such clusters.
        """
        if not self._is_searchable:
            return None
        points, labels, neighbours = self._points, self._labels, self._neighbours
        (row_count, dimension), sizes = points.shape, _measure_clusters(self._distances)
        clustered = np.flatnonzero(sizes)
        # For scattered rows in d dimensions, a gap follows neighbour j with probability 2^(-dj).
        null_fraction = 1 / (2 ** min(dimension, 4) - 1)
        if len(clustered) < (0.1 + 1.5 * null_fraction) * len(sizes):
            return None
        probe_labels, last = labels[self._probes[clustered]], sizes[clustered]
        inner_kappa, outer_kappa = (
            compute_pair_kappa(probe_labels, labels[neighbours[clustered, rank]], labels)
            for rank in (last, last + 1)
        )
        # Neighbours often have similar numbers, so a cluster need only halve the disagreement.
        min_gain = (1 - outer_kappa) / 2 if is_numeric_target(labels) else 0.2
        if inner_kappa < max(MIN_DUPLICATE_KAPPA, outer_kappa + min_gain):
            return None
        if row_count > 50_000 and dimension > 8:  # A k-d tree is fast in few dimensions.
            points = points @ np.random.default_rng(0).normal(size=(dimension, 8))
        distances, neighbours = _find_neighbours(points, np.arange(row_count))
        is_member = np.arange(_NEIGHBOUR_COUNT) <= _measure_clusters(distances)[:, None]
        groups = label_components(is_member.nonzero()[0], neighbours[is_member])
        return groups if are_small_or_even(groups) else None

    def find_interpolated_classes(self) -> list[int]:
        """Return the classes whose rows lie on segments between neighbours, as SMOTE's do.

        Rows on a grid or a curve are collinear in every class, so the class with the lowest
        fraction of such rows is the control. A numeric target's quantile bands count as classes.
        """
        if not self._is_searchable:
            return []
        points, probes = self._points, self._probes
        offsets = points[self._neighbours[:, 1:]].astype(np.float64) - points[probes, None]
        offsets /= np.linalg.norm(offsets, axis=2, keepdims=True) + 1e-300
        min_cosines = (offsets @ offsets.mT).min(axis=(1, 2))
        # Two random directions are within this angle with a probability of about 1e-5.
        max_angle = min(1e-5 ** (1 / (points.shape[1] - 1)), 0.05)
        codes = compute_strata(self._labels[probes])
        probe_counts = np.bincount(codes)
        collinear_counts = np.bincount(codes, min_cosines < -np.cos(max_angle))
        fractions = collinear_counts / np.maximum(probe_counts, 1)
        min_fraction = 0.2 + 3 * fractions[probe_counts >= 10].min(initial=1)
        return np.flatnonzero((fractions >= min_fraction) & (collinear_counts >= 10)).tolist()


def _embed_rows(schema: Schema, table: Table, rows: IntArray) -> Array:
    """Return the standardised continuous columns, randomly projected if there are many."""
    columns = schema.numeric_indices.searchsorted(schema.get_indices("number"))
    sample = rows[:: 1 + len(rows) // 500]
    spans = split_range(len(columns), 1 + _BLOCK_CELLS // len(sample))
    value_counts = [
        (np.diff(np.sort(table.numbers[np.ix_(sample, columns[span])], axis=0), axis=0) > 0).sum(0)
        for span in spans
    ]
    columns = columns[np.concatenate([np.zeros(0), *value_counts]) >= 20]
    rng = np.random.default_rng(0)
    points = np.zeros((len(rows), min(len(columns), _MAX_DIMENSION)), np.float32)
    for span in split_range(len(columns), max(8, _BLOCK_CELLS // len(rows))):
        block = table.numbers[np.ix_(rows, columns[span])]
        with np.errstate(all="ignore"):
            block -= np.nanmean(block, axis=0)
            block /= np.nanmax(abs(block), axis=0)  # Prevents overflow in the variance.
            np.nan_to_num(block, copy=False)
            block = np.nan_to_num(block / block.std(axis=0), copy=False).astype(np.float32)
        if len(columns) <= _MAX_DIMENSION:
            points[:, span] = block
        else:
            points += block @ rng.standard_normal((block.shape[1], _MAX_DIMENSION), np.float32) / 8
    return points


def _find_neighbours(points: Array, rows: IntArray) -> tuple[FloatArray, IntArray]:
    """Return the distances and indices of the neighbours of `rows`, each row itself first."""
    from sklearn.neighbors import NearestNeighbors  # Slow to import, and often not needed.

    # Starting the threads of a brute-force search takes longer than a small tree does. A large
    # tree pays only if every row is a query.
    algorithm = "auto" if len(rows) > _PROBE_COUNT else "brute"
    algorithm = "kd_tree" if points.size < 2**17 else algorithm
    search = NearestNeighbors(n_neighbors=_NEIGHBOUR_COUNT, algorithm=algorithm)
    return search.fit(points).kneighbors(points[rows])


def _measure_clusters(distances: FloatArray) -> IntArray:
    """Return how many of each row's neighbours precede the last gap in their distances."""
    is_gap = distances[:, 2:] > 2 * distances[:, 1:-1] + 1e-3
    return np.where(is_gap.any(axis=1), is_gap.shape[1] - is_gap[:, ::-1].argmax(axis=1), 0)
