"""Prepare one fold of a `PathSearchCV`, and score the models that are fitted on it."""

import copy
import time
from dataclasses import dataclass
from enum import Enum, auto
from typing import Any, NamedTuple

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing, get_tags  # Both are in the documented, public API.

from twinsvm.fitted.rule import select_class_indices
from twinsvm.models.base import KernelModel
from twinsvm.models.validation import validate_features
from twinsvm.runtime.arrays import Array, IntArray
from twinsvm.search import sklearn_private
from twinsvm.search.candidates import CandidateGroup
from twinsvm.search.evaluator import Evaluation
from twinsvm.search.folds import Fold, Split
from twinsvm.search.sklearn_private import Metadata, RoutedMetadata, Scorer, Scores, SplitResult


class ScoringMode(Enum):
    """What the scorer needs from a fitted model, from the cheapest to the most expensive."""

    ACCURACY = auto()
    """The fraction of correct predictions. A scorer's validation costs more than a small fit."""
    PREDICTIONS = auto()
    """The output of `predict` or `decision_function`, which the evaluator already has."""
    ESTIMATOR = auto()
    """The fitted estimator, since a callable scorer may use any of its methods."""


@dataclass(frozen=True)
class SearchInputs:
    """The inputs that all folds of one search share."""

    X: Array
    y: Array
    metadata: RoutedMetadata
    scorer: Scorer
    scoring_mode: ScoringMode
    error_score: float | str
    return_train_score: bool
    config: dict[str, Any]
    """scikit-learn's configuration, which is local to each thread and process."""


class _ScoringRows(NamedTuple):
    """A fold's test rows or training rows, as a scorer receives them."""

    X: Array
    """Before the pipeline's earlier steps."""
    y: Array
    metadata: Metadata
    X_transformed: Array
    """After those steps, and validated."""


class _PassthroughClassifier(ClassifierMixin, BaseEstimator):
    """A classifier whose input is another classifier's decision scores, for a scorer to call."""

    def __init__(self, classes: np.ndarray) -> None:
        self.classes = classes

    @property
    def classes_(self) -> np.ndarray:
        return self.classes

    def decision_function(self, scores: np.ndarray) -> np.ndarray:
        return scores.copy()

    def predict(self, scores: np.ndarray) -> np.ndarray:
        return self.classes[select_class_indices(scores)]


class _PassthroughRegressor(RegressorMixin, BaseEstimator):
    """A regressor whose input is another regressor's predictions, for a scorer to call."""

    def predict(self, predictions: np.ndarray) -> np.ndarray:
        return predictions.copy()


class ScoredFold(Fold):
    """One fold for one candidate group, with the pipeline's earlier steps fitted on it."""

    def __init__(self, inputs: SearchInputs, group: CandidateGroup, split: Split) -> None:
        train, test = split
        self._inputs = inputs
        self._pipeline = None if group.pipeline is None else clone(group.pipeline)
        self._validator = copy.copy(group.models[0])
        """An unfitted model, on which `validate_features` records the column count and names."""
        X, y = self._select_rows(train, train)
        metadata = sklearn_private.select_metadata(inputs.X, inputs.metadata.fit, train)
        X_train, weight = self._fit_earlier_steps(X, y, metadata)
        X_train = validate_features(self._validator, X_train, reset=True)
        self._train = self._prepare_rows(X, y, train) if inputs.return_train_score else None
        self._test = self._prepare_rows(*self._select_rows(test, train), test)
        super().__init__(X_train, y, weight, self._test.X_transformed)

    def score_evaluation(self, evaluation: Evaluation) -> SplitResult:
        """Score one fitted model."""
        start = time.perf_counter()
        test_scores = self._score_rows(evaluation, self._test)
        result = SplitResult(
            fit_error=None,
            test_scores=test_scores,
            fit_time=evaluation.seconds,
            score_time=time.perf_counter() - start,
        )
        if self._train is not None:
            result["train_scores"] = self._score_rows(evaluation, self._train)
        return result

    def _select_rows(self, indices: IntArray, train: IntArray) -> tuple[Array, Array]:
        """Select rows of X and y; of a pairwise estimator's X, also the training rows' columns."""
        X, y = self._inputs.X, self._inputs.y
        if get_tags(self._attach_earlier_steps(self._validator)).input_tags.pairwise:
            if X.shape[0] != X.shape[1]:
                raise ValueError(f"X has shape {X.shape}; expected a square kernel matrix.")
            return X[np.ix_(indices, train)], _safe_indexing(y, indices)
        if type(X) is type(y) is np.ndarray:
            return X[indices], y[indices]  # `_safe_indexing` costs a tenth of a search on 150 rows.
        return _safe_indexing(X, indices), _safe_indexing(y, indices)

    def _attach_earlier_steps(self, model: KernelModel) -> BaseEstimator:
        """Return a pipeline of this fold's earlier steps and `model`, or `model` if it has none."""
        if self._pipeline is None:
            return model
        pipeline: Pipeline = copy.copy(self._pipeline)
        pipeline.steps = [*pipeline.steps[:-1], (pipeline.steps[-1][0], model)]
        return pipeline

    def _fit_earlier_steps(
        self, X: Array, y: Array, metadata: Metadata
    ) -> tuple[Array, Array | None]:
        """Return the X and `sample_weight` that the model's `fit` would receive."""
        if self._pipeline is None:
            return X, metadata.get("sample_weight")
        steps, transformer = self._pipeline.steps, copy.copy(self._pipeline)
        weight = metadata.pop(f"{steps[-1][0]}__sample_weight", None)
        transformer.steps = [*steps[:-1], (steps[-1][0], "passthrough")]
        X = transformer.fit_transform(X, y, **metadata)
        steps[:-1] = transformer.steps[:-1]  # A pipeline with `memory` fits clones of its steps.
        return X, weight

    def _prepare_rows(self, X: Array, y: Array, indices: IntArray) -> _ScoringRows:
        inputs, transformed = self._inputs, X
        if self._pipeline is not None:
            transformed = copy.deepcopy(X)  # A step with copy=False overwrites its input.
            for _, step in self._pipeline.steps[:-1]:
                if step is not None and step != "passthrough":
                    transformed = step.transform(transformed)
        metadata = sklearn_private.select_metadata(inputs.X, inputs.metadata.score, indices)
        transformed = validate_features(self._validator, transformed, reset=False)
        return _ScoringRows(X, y, metadata, transformed)

    def _score_rows(self, evaluation: Evaluation, rows: _ScoringRows) -> Scores:
        inputs, classes = self._inputs, evaluation.fit.classes
        if inputs.scoring_mode is ScoringMode.ACCURACY:
            predicted = classes[select_class_indices(self._compute_response(evaluation, rows))]
            is_correct, weight = predicted == np.asarray(rows.y), rows.metadata.get("sample_weight")
            if weight is None:
                return float(np.count_nonzero(is_correct) / len(is_correct))
            return float(np.average(is_correct, weights=weight))
        if inputs.scoring_mode is ScoringMode.PREDICTIONS:
            is_regression = evaluation.rule.kind == "value"
            estimator = (
                _PassthroughRegressor() if is_regression else _PassthroughClassifier(classes)
            )
            X = self._compute_response(evaluation, rows)
        else:
            estimator = self._attach_earlier_steps(self._build_fitted_model(evaluation))
            X = copy.deepcopy(rows.X)
        with config_context(**inputs.config):
            return sklearn_private.score_estimator(
                estimator, X, rows.y, inputs.scorer, rows.metadata, inputs.error_score
            )

    def _compute_response(self, evaluation: Evaluation, rows: _ScoringRows) -> np.ndarray:
        """Return the output of `decision_function`, or for a regressor that of `predict`."""
        postprocess = evaluation.rule.compute_scores
        if rows is self._test:
            return evaluation.evaluate_test_rows(postprocess)
        return evaluation.evaluate_rows(rows.X_transformed, postprocess)

    def _build_fitted_model(self, evaluation: Evaluation) -> KernelModel:
        """Return the model with the attributes that its own `fit` would have set."""
        model = copy.copy(evaluation.model)
        for name in vars(self._validator).keys() & {"n_features_in_", "feature_names_in_"}:
            setattr(model, name, getattr(self._validator, name))
        model._set_fitted_attributes(evaluation.fit)
        return model
