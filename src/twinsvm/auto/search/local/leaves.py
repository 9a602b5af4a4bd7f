"""Fit the exact model of one leaf. A `Leaf` is self-contained, so it can run on any worker."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from twinsvm.auto.search.local.partition import bin_features, build_bin_indicators, centre_targets
from twinsvm.auto.search.relevance import Distances
from twinsvm.auto.tasks.base import AnyTask
from twinsvm.data.deduplication import find_first_identical
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.resources import Resources
from twinsvm.search.evaluator import Evaluation, EvaluationTask, evaluate_models
from twinsvm.search.folds import Fold, LazyFold

_BIN_COUNT = 12
_DISTANCE_PAIRS = 300


class LeafModel(NamedTuple):
    """The hyperparameters of the model in each leaf."""

    model: str
    decision: str
    kernel: str
    uses_leaf_relevance: bool
    log2_gamma: int
    log2_C: int


@dataclass(frozen=True)
class Leaf:
    """The training rows of a leaf, and the statistics of the whole table that its fit needs."""

    task: AnyTask
    estimator_params: dict[str, Any]
    X: FloatArray
    targets: Array
    weights: FloatArray
    table_feature_weights: FloatArray
    table_deviations: FloatArray

    def measure_distances(self, *, uses_leaf_relevance: bool) -> Distances:
        """Return the distances within the leaf, under its own feature weights or the table's."""
        weights = self._feature_weights if uses_leaf_relevance else self.table_feature_weights
        weights = (weights / weights.max()).astype(np.float32)
        return Distances.from_rows(self.X, weights, _DISTANCE_PAIRS)

    @cached_property
    def _feature_weights(self) -> FloatArray:
        """The χ² of each feature's bins against the targets, less its expectation under chance."""
        indicators = build_bin_indicators(bin_features(self.X, _BIN_COUNT), _BIN_COUNT)
        targets = centre_targets(self.task, self.targets)
        counts = indicators @ np.ones(len(self.X), np.float32)
        squares = ((indicators @ targets) ** 2 / (targets.var(axis=0) + 1e-9)).mean(axis=1)
        excess = (squares / np.maximum(counts, 1) - (counts > 0)).reshape(-1, _BIN_COUNT).sum(1)
        deviations = self.X.std(axis=0, dtype=np.float64)
        # The table's deviation limits the weight of a feature that is almost constant in the leaf.
        scales = deviations + 0.05 * self.table_deviations + 1e-12
        return np.where(deviations > 0, (np.maximum(excess + 1, 0) + 1) / scales, 1e-12)


class LeafFit(NamedTuple):
    """The fitted planes of a leaf, one for each margin of the task's `leaf_rule`."""

    basis_rows: IntArray
    """Indices into the leaf's rows."""
    coef: FloatArray
    offsets: FloatArray
    scale: FloatArray
    gamma: float = 0.0
    uses_float64: bool = False
    solver: str = ""


def fit_leaf(model: LeafModel, leaf: Leaf, resources: Resources) -> LeafFit:
    """Return the planes of `model` in one leaf."""
    if not np.ptp(leaf.targets):
        offsets = leaf.task.compute_constant_margins(leaf.targets[0])
        scale = np.ones_like(leaf.X[0])
        return LeafFit(np.zeros(0, np.intp), np.zeros((0, len(offsets))), offsets, scale)
    distances = leaf.measure_distances(uses_leaf_relevance=model.uses_leaf_relevance)

    def summarise_fit(fold: Fold, evaluation: Evaluation) -> LeafFit:
        assert distances.feature_weights is not None
        expansion, row_count = evaluation.expansion, len(leaf.X)
        matrix, offsets = leaf.task.map_leaf_planes(evaluation.rule)
        # Training merges and reorders rows, so the basis is matched to them by value.
        first_indices = find_first_identical(np.concatenate([fold.X_train, expansion.basis]))
        return LeafFit(
            basis_rows=np.asarray(first_indices[row_count:]),
            coef=expansion.coef @ matrix,
            offsets=expansion.offsets @ matrix + offsets,
            scale=distances.feature_weights,
            gamma=expansion.kernel.gamma,
            uses_float64=expansion.precision == "float64",
            solver=evaluation.fit.solver_name,
        )

    return _evaluate_in_leaf([model], leaf, distances, leaf.X[:0], summarise_fit, resources)[0]


def compute_leaf_margins(
    path: Sequence[LeafModel], leaf_and_test_rows: tuple[Leaf, FloatArray], resources: Resources
) -> list[FloatArray]:
    """Return the margins on a leaf's test rows of models that differ only in C."""
    leaf, X_test = leaf_and_test_rows
    distances = leaf.measure_distances(uses_leaf_relevance=path[0].uses_leaf_relevance)

    def compute_margins(fold: Fold, evaluation: Evaluation) -> FloatArray:
        matrix, offsets = leaf.task.map_leaf_planes(evaluation.rule)
        return evaluation.evaluate_test_rows() @ matrix + offsets

    return _evaluate_in_leaf(path, leaf, distances, X_test, compute_margins, resources)


def _evaluate_in_leaf[Summary](
    path: Sequence[LeafModel],
    leaf: Leaf,
    distances: Distances,
    X_test: FloatArray,
    summarise: Callable[[Fold, Evaluation], Summary],
    resources: Resources,
) -> list[Summary]:
    task, kernel = leaf.task, path[0].kernel
    params = leaf.estimator_params | task.select_params(len(leaf.X), is_local=True)
    gamma = distances.compute_gamma(kernel, path[0].log2_gamma)
    params |= {"device": "cpu", "kernel": kernel, "gamma": gamma}
    estimators = [
        task.build_estimator(each.model, each.decision, params | {"C": 2.0**each.log2_C})
        for each in path
    ]
    X_train, X_test = distances.scale_features(leaf.X), distances.scale_features(X_test)
    # A lazy fold is used once, so the evaluator caches nothing for later fits.
    fold = LazyFold(
        lambda: Fold(X_train, leaf.targets, leaf.weights, X_test, task.classes), len(X_train)
    )
    return evaluate_models([EvaluationTask(fold, estimators)], summarise, resources)[0]
