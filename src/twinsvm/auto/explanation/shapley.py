"""Shapley values of a table's columns, from walks over coalitions.

A coalition is a set of columns that have the explained row's values, while the others have a
background row's. A walk starts at the empty coalition, and each step toggles one column. Columns in
which the two rows agree have no effect, so a walk omits them. A column's Shapley value is a
weighted sum of the scores along a walk, averaged over the background rows.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache
from math import comb
from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.data.deduplication import mix_bits
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, split_range

_MAX_EXACT_COLUMNS = 6  # Their 64 coalitions cost as much as the sampled walk of 32 columns.
_TOGGLES_PER_ROW = 2400  # Few columns or background rows allow more permutations.
_BATCH_VALUES = 2**18


class CoalitionPath(NamedTuple):
    """The steps of a walk over some number of columns, and the weights of their scores."""

    columns: IntArray
    """For each step, the index of the toggled column among those of the walk."""
    is_addition: BoolArray
    """For each step, whether the column joins the coalition or leaves it."""
    weights: sparse.csr_array
    """Shape (n_steps, n_columns): maps the scores, minus the initial score, to Shapley values."""


@lru_cache(_MAX_EXACT_COLUMNS)
def build_gray_code_path(column_count: int) -> CoalitionPath:
    """Return the path that visits each coalition once, which gives exact values."""
    counter = np.arange(1, 2**column_count)
    coalitions = ((counter ^ counter >> 1)[:, None] >> np.arange(column_count)) & 1
    changes = np.diff(coalitions, axis=0, prepend=0)
    sizes = coalitions.sum(axis=1, keepdims=True)
    # The probability that a given set of each size precedes a column in a random permutation.
    probabilities = 1 / np.array([comb(column_count - 1, size) for size in range(column_count)])
    weights = np.where(coalitions, 1, -1) * probabilities[sizes - coalitions] / column_count
    return CoalitionPath(
        columns=abs(changes).argmax(axis=1),
        is_addition=changes.sum(axis=1) > 0,
        weights=sparse.csr_array(weights),
    )


@lru_cache(256)
def build_antithetic_path(column_count: int) -> CoalitionPath:
    """Return the path that adds the columns in order, then removes them in the same order.

    The removals visit the coalitions of the reverse permutation. The mean of the two is exact for
    pairwise interactions, so only those of three or more columns add sampling error.
    """
    steps = np.arange(2 * column_count - 1)  # One more would return to the empty coalition.
    additions, removals = (
        sparse.diags_array(
            [1.0, -1.0], offsets=[-first, 1 - first], shape=(len(steps) + 1, column_count)
        )
        for first in (0, column_count)
    )
    weights = sparse.csr_array((additions - removals) / 2)[:-1]
    return CoalitionPath(steps % column_count, steps < column_count, weights)


class Toggles(NamedTuple):
    """The features that change when a column is toggled, for each column of many walks."""

    bounds: IntArray
    """Toggle i changes the features `features[bounds[i]:bounds[i + 1]]`."""
    features: IntArray
    background_values: FloatArray
    row_values: FloatArray

    def select(self, indices: IntArray) -> Toggles:
        """Return the toggles at `indices`, in that order."""
        firsts, sizes = self.bounds[indices], self.bounds[indices + 1] - self.bounds[indices]
        bounds = np.append(0, sizes.cumsum())
        entries = np.arange(bounds[-1]) + (firsts - bounds[:-1]).repeat(sizes)
        return Toggles(bounds, *(values[entries] for values in self[1:]))

    def compute_differences(self, width: int) -> sparse.csr_array:
        """Return what each toggle adds to the features, of shape (n_toggles, width)."""
        change = self.row_values - self.background_values
        return sparse.csr_array((change, self.features, self.bounds), (len(self.bounds) - 1, width))


class Walks(NamedTuple):
    """A batch of walks that follow one path."""

    path: CoalitionPath
    starts: IntArray
    """Each walk's background row."""
    toggles: Toggles
    """For each walk in turn, one toggle for each column of `path`."""

    @property
    def column_count(self) -> int:
        """The number of toggles of each walk."""
        return int(self.path.weights.shape[1])

    @property
    def steps(self) -> IntArray:
        """Shape (n_walks, n_steps): each step's index in `toggles`."""
        return self.column_count * np.arange(len(self.starts))[:, None] + self.path.columns


type CoalitionEvaluator = Callable[[Walks], FloatArray]
"""Returns the scores after each step, of shape (n_walks × n_steps, n_scores)."""


@dataclass(frozen=True)
class ShapleyEstimator:
    """Attributes a row's score, minus the mean score of the background, to the columns."""

    background: Array
    background_scores: FloatArray
    """Shape (n_background_rows, n_scores)."""
    feature_columns: IntArray
    """For each feature, the index of its source column among the used columns."""
    column_count: int
    evaluate: CoalitionEvaluator
    values_per_step: int
    """The number of values that `evaluate` stores for one step, which sets the batch size."""

    @property
    def walks_per_row(self) -> int:
        """The number of walks for each explained row: equally many from each background row."""
        background_size = int(self.background.shape[0])
        if self.column_count <= _MAX_EXACT_COLUMNS:
            return background_size
        return background_size * max(1, _TOGGLES_PER_ROW // (background_size * self.column_count))

    def compute_values(
        self, rows: Array, scores: FloatArray, targets: IntArray
    ) -> sparse.csr_array:
        """Return the Shapley values of a few rows, of shape (n_rows, n_columns).

        `targets` has the index of the score to explain for each row, and `scores` has its value.
        """
        row_count, walk_count = rows.shape[0], self.walks_per_row
        walk_rows, walk_seeds = np.divmod(np.arange(row_count * walk_count), walk_count)
        walk_starts = walk_seeds % self.background.shape[0]
        toggles, toggle_walks, toggle_columns = self._build_toggles(
            self.background[walk_starts], rows[walk_rows], walk_seeds
        )
        lengths = np.bincount(toggle_walks, minlength=len(walk_rows))
        first_toggles = np.cumsum(lengths) - lengths
        effects = np.zeros(len(toggle_walks))
        is_exact = self.column_count <= _MAX_EXACT_COLUMNS
        for length in np.unique(lengths[lengths > 0]).tolist():
            path = build_gray_code_path(length) if is_exact else build_antithetic_path(length)
            walks = np.flatnonzero(lengths == length)
            batch_size = 1 + _BATCH_VALUES // (len(path.columns) * self.values_per_step)
            for batch in (walks[span] for span in split_range(len(walks), batch_size)):
                indices, starts = first_toggles[batch, None] + np.arange(length), walk_starts[batch]
                step_scores = self.evaluate(Walks(path, starts, toggles.select(indices.ravel())))
                step_scores = step_scores.reshape(len(batch), len(path.columns), -1)
                target = targets[walk_rows[batch]]
                gains = step_scores[np.arange(len(batch)), :, target]
                gains -= self.background_scores[starts, target][:, None]
                effects[indices] = (path.weights.T @ gains.T).T
        cells = walk_rows[toggle_walks], toggle_columns
        values = sparse.csr_array((effects / walk_count, cells), (row_count, self.column_count))
        # A walk rounds differently from the model. The largest value absorbs the difference.
        rounding = scores - self.background_scores.mean(axis=0)[targets] - values.sum(axis=1)
        largest = np.arange(row_count), abs(values).argmax(axis=1)
        return values + sparse.csr_array((rounding, largest), values.shape)

    def _build_toggles(
        self, start_rows: Array, end_rows: Array, seeds: IntArray
    ) -> tuple[Toggles, IntArray, IntArray]:
        """Return the toggles of some walks, in order, with each one's walk and column.

        The pseudo-random order of the columns depends only on a walk's seed, so a row's values are
        independent of its batch.
        """
        walks, features = (end_rows != start_rows).nonzero()
        columns = self.feature_columns[features]
        # Sort by walk, then by 16 random bits, then by column, so that a column is contiguous.
        random_bits = mix_bits((1 + seeds[walks] * self.column_count + columns).astype(np.uint64))
        shuffled = (walks.astype(np.int64) << 16) + (random_bits >> np.uint64(48)).astype(np.int64)
        keys = shuffled * self.column_count + columns
        order = np.argsort(keys, kind="stable")
        walks, features = walks[order], features[order].astype(np.intp)
        firsts = np.flatnonzero(np.diff(keys[order], prepend=-1))
        toggles = Toggles(
            np.append(firsts, len(order)),
            features,
            *(_gather_values(matrix, walks, features) for matrix in (start_rows, end_rows)),
        )
        return toggles, walks[firsts], columns[order[firsts]]


def _gather_values(matrix: Array, rows: IntArray, columns: IntArray) -> FloatArray:
    # For empty indices, SciPy returns a sparse array and not a vector.
    return np.asarray(matrix[rows, columns], np.float64) if len(rows) else np.zeros(0)
