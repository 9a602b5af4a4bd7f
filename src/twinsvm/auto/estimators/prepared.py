"""Any estimator behind the preprocessing of a raw table's columns."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.metaestimators import available_if

from twinsvm.auto.estimators.base import PredictionBatch, TableEstimator
from twinsvm.columns.frames import TableLike
from twinsvm.columns.preprocessor import PassthroughPreprocessor
from twinsvm.columns.schema import ColumnKinds, Origin, Schema
from twinsvm.fitted.heads import expand_binary_scores
from twinsvm.fitted.predictor import Predictor
from twinsvm.models.scoring import ScoreMixin
from twinsvm.runtime.arrays import Array, FloatArray, to_dense, to_host
from twinsvm.runtime.memory import get_memory_budget
from twinsvm.runtime.messages import InputError

if TYPE_CHECKING:  # Prediction does not load the code for training.
    from twinsvm.auto.data.training_table import TrainingTable


def _has_estimator_method(name: str) -> Callable[[Prepared], bool]:
    """Return a test for `available_if`. A fitted search may have methods that it lacked before."""
    return lambda model: hasattr(vars(model).get("estimator_", model.estimator), name)


def _is_linear(fitted: BaseEstimator) -> bool:
    """Return whether `fitted` has `coef_`, also as a search's best or a pipeline's last step."""
    if hasattr(fitted, "best_estimator_"):
        return _is_linear(fitted.best_estimator_)
    return _is_linear(fitted.steps[-1][1]) if hasattr(fitted, "steps") else hasattr(fitted, "coef_")


class Prepared(ScoreMixin, TableEstimator):
    """A model of your choice that takes a raw table, with the preprocessing of `AutoSVM`.

    Numbers and dates are standardised, missing values are imputed, categories and free text are
    encoded, and ids are dropped; docs/tables.md has the rules. Nothing is tuned. Unlike a
    `Pipeline`, it can be written with `save`, if its estimator is one of this package's.

    Parameters
    ----------
    estimator : classifier or regressor
        Any scikit-learn estimator. A clone of it is fitted. A linear one, which has `coef_`,
        extrapolates; for any other, new values are clipped to the training range. For one of this
        package's, `memory` covers the preprocessing too, and `SSVR`'s `epsilon` and `smoothing`
        are relative to the standard deviation of y.
    column_kinds : dict, default=None
        From a column's name or index to "number", "date", "time", "category", "text", "tags",
        "vector" or "unused". The kinds of the other columns are inferred from their values.

    Attributes
    ----------
    estimator_ : classifier or regressor
        The fitted clone, which takes the features.
    solver_ : str
        That clone's `solver_`, if it has one.
    $table_attributes

    Examples
    --------
    >>> import pandas as pd
    >>> from twinsvm import IPTSVM, Prepared
    >>> table = pd.DataFrame({"size": [1, 2, None, 900], "colour": ["red", "red", "blue", "blue"]})
    >>> Prepared(IPTSVM()).fit(table, ["a", "a", "b", "b"]).predict(table).tolist()
    ['a', 'a', 'b', 'b']
    """

    def __init__(self, estimator: BaseEstimator, *, column_kinds: ColumnKinds = None) -> None:
        self.estimator = estimator
        self.column_kinds = column_kinds

    def __sklearn_tags__(self) -> Tags:
        tags, inner = super().__sklearn_tags__(), get_tags(self.estimator)
        tags.estimator_type, tags.target_tags.required = inner.estimator_type, True
        tags.classifier_tags, tags.regressor_tags = inner.classifier_tags, inner.regressor_tags
        return tags

    @property
    def _is_native(self) -> bool:
        """Whether the estimator is one of this package's plain models, or a subclass of one."""
        return hasattr(self.estimator, "_check_parameters")

    @property
    def model_params(self) -> dict[str, Any]:
        """The parameters of `estimator`."""
        return dict(self.estimator.get_params(deep=False))

    def set_model_params(self, **params: Any) -> Self:
        """Set parameters of `estimator`, and of `estimator_` if it exists."""
        self.estimator.set_params(**params)
        if hasattr(self, "estimator_"):
            self.estimator_.set_params(**params)
        return self

    def check_params(self) -> None:
        """Raise InputError for an invalid parameter, as `fit` would."""
        if self.model_params.get("kernel") == "precomputed":
            raise InputError("A precomputed kernel has no columns to prepare.")
        if self._is_native:
            self.estimator._check_parameters()

    def fit(
        self,
        X: TableLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        *,
        times: ArrayLike | None = None,
        origin: Origin | None = None,
    ) -> Self:
        """Fit the preprocessing of the columns, then a clone of the estimator.

        Parameters
        ----------
        X, y, sample_weight, origin
            As in `AutoSVM.fit`. For a regressor, y holds the numbers to predict.
        groups, times
            As in `AutoSVM.fit`. They determine the folds of target encoding, and `groups` is passed
            to an estimator that takes it, such as a search with `GroupKFold`.

        Returns
        -------
        self
            The fitted model.
        """
        from twinsvm.auto.data.training_table import read_training_table

        self.check_params()
        table = read_training_table(
            X,
            y,
            sample_weight,
            groups,
            times,
            column_kinds=self.column_kinds,
            origin=origin,
            regression=self.task == "regression",
        )
        memory = self.estimator.memory if self._is_native else None
        columns = table.fit_preprocessor(get_memory_budget(memory))
        is_weighted = sample_weight is not None
        self.estimator_ = self._fit_estimator(table, columns.features, is_weighted=is_weighted)
        if _is_linear(self.estimator_):
            columns = replace(columns, preprocessor=columns.preprocessor.disable_clipping())
        self._set_fitted_attributes(table, columns, [])
        return self

    def _fit_estimator(
        self, table: TrainingTable, features: Array, *, is_weighted: bool
    ) -> BaseEstimator:
        from twinsvm.auto.estimators.fit_params import build_fit_params

        estimator, weights, groups = clone(self.estimator), table.weights, table.given_groups
        if (targets := table.regression_target) is None:
            codes = table.codes
            if len(absent := np.flatnonzero(table.class_totals == 0)):
                # A class whose rows have no weight stays in `classes_` through one such row.
                rows = np.r_[np.arange(len(codes)), np.zeros_like(absent)]
                features, groups = features[rows], None if groups is None else groups[rows]
                codes, weights = np.r_[codes, absent], np.r_[weights, 0.0 * absent]
            targets = table.classes[codes]
        elif hasattr(estimator, "_scale_target_params"):
            variance = np.cov(targets, aweights=weights, bias=True)
            estimator._scale_target_params(float(np.sqrt(variance)) or 1.0)
        params = build_fit_params(estimator, weights if is_weighted else None, groups)
        return estimator.fit(features, targets, **params)

    @property
    def classes_(self) -> Array:
        """The sorted labels of a classifier."""
        return self.estimator_.classes_

    @property
    def solver_(self) -> str:
        """The solver that fitted the estimator."""
        return self.estimator_.solver_

    @property
    def predictor(self) -> Predictor | None:
        """The fitted planes. It is None for another library's estimator."""
        return self.estimator_.predictor_ if self._is_native else None

    def predict_features(self, features: Array) -> PredictionBatch:
        """Return the predictions and the scores for the result of `prepare_features`."""
        estimator, names = self.estimator_, vars(self.estimator_).get("feature_names_in_")
        if names is not None and not isinstance(features, pd.DataFrame):
            features = pd.DataFrame(to_dense(features), columns=names)
        if self.task == "regression":
            values = to_host(estimator.predict(features))
            return PredictionBatch(np.zeros(len(values), np.intp), values[:, None])
        scores = None
        if self.has_probabilities:
            scores = to_host(estimator.predict_proba(features))
        elif hasattr(estimator, "decision_function"):
            scores = expand_binary_scores(to_host(estimator.decision_function(features)))
            if self._is_native:  # Its largest score is its prediction, which saves a second pass.
                return PredictionBatch(scores.argmax(axis=1), scores)
        codes = pd.Index(self.classes_).get_indexer(to_host(estimator.predict(features)))
        if scores is None or scores.shape[1] != len(self.classes_):
            scores = (codes[:, None] == np.arange(len(self.classes_))).astype(np.float64)
        return PredictionBatch(codes, scores)

    def describe_model(self) -> str:
        """Return a one-line description of the fitted model."""
        return " ".join(repr(self.estimator).split())

    @available_if(_has_estimator_method("predict_proba"))
    def predict_proba(self, X: TableLike) -> FloatArray:
        """Return the estimator's class probabilities, if it has any.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict or list of dict
            Raw rows, with the columns of the training table. A dict is one row.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        features = self.prepare_batch(X)
        return self.estimator_.predict_proba(features)

    @available_if(_has_estimator_method("decision_function"))
    def decision_function(self, X: TableLike) -> Array:
        """Return the estimator's decision values, if it has any.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict or list of dict
            Raw rows, with the columns of the training table. A dict is one row.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            What the estimator's own `decision_function` returns.
        """
        features = self.prepare_batch(X)
        return self.estimator_.decision_function(features)

    def predict(self, X: TableLike) -> Array:
        """Return the estimator's prediction for each row.

        Parameters
        ----------
        X : DataFrame, array, sparse matrix, dict or list of dict
            Raw rows, with the columns of the training table. A dict is one row.

        Returns
        -------
        array of shape (n_samples,)
            Labels, or for a regressor numbers.
        """
        features = self.prepare_batch(X)
        return self.estimator_.predict(features)


def to_table_estimator(fitted: BaseEstimator) -> TableEstimator:
    """Return `fitted` if it takes a raw table, or else a `Prepared` that changes no column."""
    if isinstance(fitted, TableEstimator):
        return fitted
    names = vars(fitted).get("feature_names_in_")
    names = None if names is None else tuple(names)
    schema = Schema.from_numeric_columns(fitted.n_features_in_, names)
    model = Prepared(clone(fitted))
    model.estimator_, model.preparation_ = fitted, PassthroughPreprocessor(schema)
    model.findings_, model.recorded_score_ = [], None
    model.background_ = np.zeros((1, len(schema)))
    return model
