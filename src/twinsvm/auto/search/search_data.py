"""The rows and folds of a search, and the subset of them that one round uses."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from twinsvm.auto.data.splitters import Split, compute_stratified_ranks
from twinsvm.auto.search.relevance import RELEVANCE_ROWS, Distances, learn_feature_weights
from twinsvm.auto.tasks.base import AnyTask, ValidationTargets
from twinsvm.columns.fitting import FoldFeatures, TrainingFeatures
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

_REFERENCE_ROWS = 200
_RELEARNING_ROWS, _RELEARNING_STEPS = 3000, 2


@dataclass
class SearchData:
    """The features and targets of all rows, their folds, and what was learnt inside each fold."""

    task: AnyTask
    columns: TrainingFeatures
    targets: Array
    strata: IntArray
    weights: FloatArray
    """Their mean is 1. Only their ratios matter, since C is searched."""
    folds: list[Split]
    """Both parts of each fold are sorted by `sort_stratified`."""
    seed: int
    memory: int
    """The memory budget of the whole fit, in bytes."""
    estimator_params: dict[str, Any]
    """The parameters that all candidates share."""
    landmark_count: int | None = None
    """If set, no member may hold training rows, or more than this many cluster centres."""
    family_cache: dict[Hashable, Any] = field(default_factory=dict)
    """What a model family reuses from round to round. It is cleared before the refit."""
    family_state: dict[Hashable, Any] = field(default_factory=dict)
    """What a model family learnt in the folds, and needs for the refit."""
    _fold_features: dict[int, FoldFeatures] = field(default_factory=dict)
    _weighted_distances: dict[tuple[int, int], Distances] = field(default_factory=dict)

    def __post_init__(self) -> None:
        sort = self.sort_stratified
        self.folds = [(sort(train), sort(test)) for train, test in self.folds]

    @property
    def row_count(self) -> int:
        """The number of rows in the table."""
        return len(self.targets)

    @cached_property
    def _ranks(self) -> FloatArray:
        return compute_stratified_ranks(self.strata, self.seed)

    def sort_stratified(self, rows: IntArray) -> IntArray:
        """Sort row indices so that every prefix is a stratified sample."""
        return rows[np.argsort(self._ranks[rows])]

    def sample_rows(self, count: int) -> IntArray:
        """Return the indices of all rows in order, or of a stratified sample of `count` rows."""
        rows = np.arange(self.row_count)
        return rows if count == len(rows) else self.sort_stratified(rows)[:count]

    @cached_property
    def reference_rows(self) -> IntArray:
        """The rows on which the `MarginScale` of every global model is measured."""
        return np.random.default_rng(self.seed).permutation(self.row_count)[:_REFERENCE_ROWS]

    def get_fold_features(self, fold: int) -> FoldFeatures:
        """Return the features with target encodings fitted only to the training rows of `fold`."""
        if fold not in self._fold_features:
            self._fold_features[fold] = self.columns.fit_fold(self.folds[fold][0])
        return self._fold_features[fold]

    @cached_property
    def _unweighted_distances(self) -> Distances:
        return Distances.from_rows(self.columns.features[:: 1 + self.row_count // 4000])

    def get_distances(self, fold: int, passes: int) -> Distances:
        """Return the distances of `fold`, after `passes` passes of learning feature weights."""
        if not passes:
            return self._unweighted_distances
        if (fold, passes) not in self._weighted_distances:
            train, features = self.folds[fold][0], self.get_fold_features(fold)
            weights = self.get_distances(fold, passes - 1).feature_weights
            for rows in self._sample_relevance_rows(train, passes):
                targets = self.task.encode_targets(self.targets[rows])
                weights = learn_feature_weights(features[rows], targets, weights)
            distances = Distances.from_rows(features[train[:1000]], weights)
            self._weighted_distances[fold, passes] = distances
        return self._weighted_distances[fold, passes]

    def _sample_relevance_rows(self, train: IntArray, passes: int) -> list[IntArray]:
        """Return the rows for each step of a pass. No row is reused until all have been used."""
        if passes == 1:
            return [train[:RELEVANCE_ROWS]]
        size = min(_RELEARNING_ROWS, len(train), max(RELEVANCE_ROWS, int(self.memory**0.5 / 5)))
        steps = (passes - 2) * _RELEARNING_STEPS + np.arange(_RELEARNING_STEPS)
        return [train.take(step * size + np.arange(size), mode="wrap") for step in steps]

    def compute_refit_distances(self, passes: int) -> Distances:
        """Return the distances for the refit, under the mean of the folds' feature weights."""
        if not passes:
            return self._unweighted_distances
        keys = sorted(key for key in self._weighted_distances if key[1] == passes)
        weights = np.array([self._weighted_distances[key].feature_weights for key in keys])
        return Distances.from_rows(self.columns.features, weights.mean(axis=0))


class RoundData:
    """The first training rows and the first test rows of the first `fold_count` folds."""

    def __init__(
        self,
        data: SearchData,
        train_size: int,
        test_size: int,
        fold_count: int,
        *,
        keeps_members: bool = False,
    ) -> None:
        self.data = data
        self.keeps_members = keeps_members
        """Whether the fits on the first fold are kept, in case no time remains for a refit."""
        self.splits = [(a[:train_size], b[:test_size]) for a, b in data.folds[:fold_count]]
        self.train_size = max(len(train) for train, _ in self.splits)
        self.test_rows = np.concatenate([test for _, test in self.splits])
        weights = data.weights[self.test_rows]
        self.validation = ValidationTargets(data.targets[self.test_rows], weights / weights.mean())
        self.family_cache: dict[Hashable, Any] = {}
        """What a model family reuses within the round. It is cleared when the round ends."""
