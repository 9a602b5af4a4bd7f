"""The interface of the estimators that take a raw table.

Assessment, explanation, the report and the command line use only this interface, so they do not
depend on an estimator's class.
"""

import inspect
import os
import traceback
import warnings
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, RegressorMixin, clone, is_regressor
from sklearn.model_selection import BaseCrossValidator
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from twinsvm.auto.data.background import select_background
from twinsvm.auto.data.splitters import Split
from twinsvm.auto.metrics.metric_selection import MetricSpec
from twinsvm.auto.metrics.primary_metric import RecordedScore
from twinsvm.columns.drift.monitor import MIN_DRIFT_ROWS, DriftMonitor
from twinsvm.columns.drift.summary import sample_rows
from twinsvm.columns.findings import Finding, TableWarning, merge_findings
from twinsvm.columns.frames import TableLike
from twinsvm.columns.preprocessor import Preprocessor
from twinsvm.columns.schema import ColumnKinds, Schema, Table
from twinsvm.fitted.checks import check_field
from twinsvm.fitted.predictor import Predictor
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.messages import Message, Option

if TYPE_CHECKING:  # Prediction does not load the code for training.
    from twinsvm.auto.data.training_table import TrainingTable
    from twinsvm.columns.fitting import TrainingFeatures

type Task = Literal["classification", "regression"]

_MAX_DRIFT_ROWS = 2000  # A prediction tests a sample, so that the cost does not grow with X.
_PACKAGE_DIRECTORY = f"{Path(__file__).parents[2]}{os.sep}"
_EXPLAINER_MODULES = ("shap.", "sklearn.inspection.")

_CLASSES_DOC = """\
classes_ : ndarray of shape (n_classes,)
    The sorted labels of a classifier.
"""
_ATTRIBUTES_DOC = """\
task : {"classification", "regression"}
    What the model predicts. It needs no fit.
notes_ : list of str
    What the fit detected, inferred, dropped or stopped early, in sentences.
findings_ : list of Finding
    The same notes as records, each with a `topic`, a `text`, and `caution`, which says whether
    it is a reason to doubt the model.
preparation_ : Preprocessor
    `preparation_.columns` gives each column's `name` and `kind`, and the `reason` for any that
    is unused. `preparation_.transform(X)` gives the features.
schema_ : Schema
    The names and kinds of the columns, against which new rows are read.
n_features_in_ : int
    The number of columns of the training table.
feature_names_in_ : ndarray of shape (n_columns,)
    The names of those columns. It exists only if they had names.
background_ : array
    The features of a few typical training rows, with which `explain` compares a row.
recorded_score_ : RecordedScore or None
    The held-out score that `twinsvm train` measured for this fit. After `fit`, it is None."""


class PredictionBatch(NamedTuple):
    """The predictions and the scores of some rows, from one pass over them."""

    predicted_codes: IntArray
    """Each row's predicted class, as an index into `classes_`. It is 0 for a regressor."""
    scores: FloatArray
    """Shape (n_rows, n_classes): probabilities, or else decision values. A regressor's predictions
    are the only column."""


class TableEstimator(BaseEstimator):
    """An estimator that fits a preprocessor to a table's columns, and a model to the features."""

    runs_search: ClassVar[bool] = False
    """Whether `fit` tunes hyperparameters by cross-validation."""

    column_kinds: ColumnKinds
    preparation_: Preprocessor
    findings_: list[Finding]
    background_: Array
    recorded_score_: RecordedScore | None

    def __init_subclass__(cls, **keywords: Any) -> None:
        super().__init_subclass__(**keywords)
        attributes = ("" if issubclass(cls, RegressorMixin) else _CLASSES_DOC) + _ATTRIBUTES_DOC
        cls.__doc__ = cls.__doc__ and cls.__doc__.replace("$table_attributes", attributes)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.sparse = tags.input_tags.string = True
        return tags

    # These need no fit.

    @property
    def task(self) -> Task:
        """What the model predicts: a class or a number."""
        return "regression" if is_regressor(self) else "classification"

    @property
    def model_params(self) -> dict[str, Any]:
        """The parameters of the model that is fitted to the features."""
        return dict(self.get_params(deep=False))

    def set_model_params(self, **params: Any) -> Self:
        """Set some of `model_params`."""
        self.set_params(**params)
        return self

    def check_params(self) -> None:
        """Raise InputError for an invalid parameter, as `fit` would."""
        raise NotImplementedError

    @property
    def has_probabilities(self) -> bool:
        """Whether the scores of `predict_features` are probabilities."""
        return hasattr(self, "predict_proba")

    @property
    def has_intervals(self) -> bool:
        """Whether the model has `predict_interval` and `predict_feature_intervals`."""
        return hasattr(self, "predict_interval")

    @property
    def splitter(self) -> BaseCrossValidator | Iterable[Split] | None:
        """The splitter or the splits that the user gave for the search, if any."""
        return None

    def clone_for_folds(self, classes: Array, class_totals: FloatArray) -> Self:
        """Return an unfitted copy to fit to each fold of a table that has these classes."""
        copy: Self = clone(self)
        return copy

    def select_metric(self, classes: Array, class_totals: FloatArray) -> MetricSpec:
        """Return the primary metric of this model on a table that has these classes."""
        return MetricSpec.from_params(self.model_params, classes, class_totals)

    # These need a fit.

    @property
    def classes_(self) -> Array:
        """The sorted labels of a classifier."""
        raise AttributeError(f"{type(self).__name__} has no attribute 'classes_'.")

    @property
    def schema_(self) -> Schema:
        """The names and kinds of the columns that the model takes."""
        return self.preparation_.schema

    @property
    def notes_(self) -> list[str]:
        """The text of each finding."""
        return [finding.text for finding in self.findings_]

    @property
    def n_features_in_(self) -> int:
        """The number of columns of the training table."""
        return len(self.schema_)

    @property
    def feature_names_in_(self) -> Array:
        """The column names of the training table, if it had any."""
        if self.schema_.names is None:
            raise AttributeError("The training table had no column names.")
        return np.array(self.schema_.names, object)

    @feature_names_in_.setter
    def feature_names_in_(self, names: object) -> None:
        """Ignore `names`. shap's KernelExplainer assigns None, and `schema_` needs the names."""

    @property
    def class_names(self) -> list[str]:
        """The classes as the training file spelt them. A regressor has none."""
        if self.task == "regression":
            return []
        origin = self.schema_.origin
        return list(map(str, self.classes_.tolist() if origin is None else origin.spellings))

    @property
    def training_class_totals(self) -> FloatArray | None:
        """The weight of each class's training rows, if it was stored."""
        return None if self.recorded_score_ is None else self.recorded_score_.class_totals

    @property
    def positive_index(self) -> int | None:
        """The index of the class to which `decision_threshold` applies, if there is one."""
        return None

    @property
    def decision_threshold(self) -> float | None:
        """The probability from which the positive class is predicted, if there is one."""
        return None

    @property
    def leaderboard(self) -> pd.DataFrame | None:
        """The trials of the search, if there was one."""
        return None

    @property
    def predictor(self) -> Predictor | None:
        """The fitted members and their head. It is None for another library's estimator."""
        raise NotImplementedError

    def read_rows(self, X: TableLike) -> Table:
        """Return the parsed columns of the raw rows X."""
        if "preparation_" not in vars(self):  # The check takes longer than reading a record.
            check_is_fitted(self, "preparation_")
        return self.preparation_.read_rows(X, type(self).__name__)

    def prepare_features(self, X: TableLike) -> Array:
        """Return the features of the raw rows X. This never gives a `DriftWarning`."""
        table = self.read_rows(X)
        return self.preparation_.encode(table)

    def prepare_batch(self, X: TableLike) -> Array:
        """Return the features of the rows that a user asks to predict, and warn if they drift."""
        table = self.read_rows(X)
        features = self.preparation_.encode(table)
        if len(table) >= MIN_DRIFT_ROWS and (monitor := self.create_drift_monitor()):
            monitor.update(sample_rows(table, _MAX_DRIFT_ROWS))
            if (drifted := monitor.build_warnings()) and not _is_called_by_explainer():
                for warning in drifted:
                    warnings.warn(warning, skip_file_prefixes=(_PACKAGE_DIRECTORY,))
        return features

    def create_drift_monitor(self) -> DriftMonitor | None:
        """Return a monitor with no rows, or None if the model has no summary of its columns."""
        if (summary := self.preparation_.summary) is None:
            return None
        return DriftMonitor(self.schema_, summary, self.preparation_.category_encoders)

    def predict_features(self, features: Array) -> PredictionBatch:
        """Return the predictions and the scores for the result of `prepare_features`."""
        raise NotImplementedError

    def predict_feature_intervals(
        self, features: Array, coverage: float, predictions: FloatArray | None = None
    ) -> FloatArray:
        """Return the lower and upper bounds, of shape (n_rows, 2), if the model `has_intervals`.

        The rows' `predictions`, if they are given, are not computed again.
        """
        raise NotImplementedError

    def describe_model(self) -> str:
        """Return a one-line description of the fitted model."""
        raise NotImplementedError

    def record_score(self, score: RecordedScore, findings: Iterable[Finding]) -> None:
        """Store a held-out score of this fit and its findings, until the next `fit`."""
        self.recorded_score_, self.findings_ = score, merge_findings(findings, self.findings_)

    def _set_fitted_attributes(
        self, table: TrainingTable, columns: TrainingFeatures, findings: list[Finding]
    ) -> None:
        """Set the attributes that all subclasses share. `predictor` must be available."""
        self.preparation_, self.recorded_score_ = columns.preprocessor, None
        self.findings_ = table.collect_findings() + columns.findings + findings
        self.background_ = select_background(
            self.predictor,
            columns.features,
            table.codes,
            table.weights,
            may_store_rows=self.model_params.get("n_landmarks") is None,
        )
        emit_table_warnings(self.findings_, table)

    def _check_fitted_state(self) -> None:
        """Raise ValueError unless the fitted attributes are consistent."""
        self.preparation_.check()
        width, origin, predictor = self.preparation_.width, self.schema_.origin, self.predictor
        if predictor is None:
            raise ValueError("estimator_ is not an estimator of this package.")
        check_field(predictor.feature_count == width, "Predictor.feature_count", str(width))
        check_field(self.background_.shape[1:] == (width,), "background_", f"{width} columns")
        n_classes = len(predictor.classes) if self.task == "classification" else 0
        has_spellings = origin is None or len(origin.spellings) == n_classes
        check_field(has_spellings, "Origin.spellings", "one for each class")
        check_field(all(map(_is_valid_finding, self.findings_)), "findings_", "Finding records")
        check_field(isinstance(self.recorded_score_, RecordedScore | None), "recorded_score_")
        if self.recorded_score_ is not None:
            self.recorded_score_.check(n_classes)


def _is_called_by_explainer() -> bool:
    """Return whether the rows come from a library that perturbs their columns on purpose."""
    frames = traceback.walk_stack(inspect.currentframe())
    modules = (str(frame.f_globals.get("__name__")) for frame, _ in frames)
    return any(module.startswith(_EXPLAINER_MODULES) for module in modules)


def _is_valid_finding(finding: object) -> bool:
    match finding:
        case Finding(str(), Message(tuple(parts)), "note" | "caution", dict()):
            return all(map(_is_valid_message_part, parts))
    return False


def _is_valid_message_part(part: object) -> bool:
    match part:
        case str() | Option(str(), str() | int() | float() | None):
            return True
    return False


def emit_table_warnings(findings: Iterable[Finding], table: TrainingTable) -> None:
    """Warn of each caution about `table`, and of columns that are dropped although they vary."""
    for finding in findings:
        is_table_caution = finding.severity == "caution" and finding.topic != "neglected class"
        is_dropped_column = (
            finding.topic == "left out" and table.inferred_schema.drops_varying_column
        )
        if is_table_caution or is_dropped_column:
            warnings.warn(finding.text, TableWarning, stacklevel=4)
