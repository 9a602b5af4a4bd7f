"""The automatic classifier."""

import time
from collections.abc import Hashable, Iterable
from dataclasses import replace
from numbers import Real
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassifierMixin
from sklearn.model_selection import BaseCrossValidator

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.estimators.automatic import SEARCH_CONSTRAINTS, AutomaticEstimator
from twinsvm.auto.metrics.class_diagnostics import find_underpredicted_classes
from twinsvm.auto.metrics.metric_selection import MetricSpec
from twinsvm.auto.metrics.positive_class import (
    find_positive_index,
    is_positive_ambiguous,
    select_positive_index,
)
from twinsvm.auto.metrics.scorers import Scoring, select_scorer_labels
from twinsvm.auto.tasks.thresholds import check_scoring, tune_decision_weights
from twinsvm.columns.findings import Finding
from twinsvm.columns.frames import TableLike
from twinsvm.columns.schema import ColumnKinds, Origin
from twinsvm.fitted.calibration import LOG_EPSILON
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.heads import ProbabilityHead
from twinsvm.fitted.predictor import Predictor
from twinsvm.models.parameters import CALLABLE, NONE, Constraint, check_parameters, parameters
from twinsvm.models.scoring import ScoreMixin
from twinsvm.models.validation import compute_class_weights
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError, Option

if TYPE_CHECKING:  # Prediction does not load the code for training.
    from twinsvm.auto.data.training_table import TrainingTable
    from twinsvm.auto.tasks.classification import ClassificationTask

_PROBABILITY = Constraint("from 0 to 1", lambda p: isinstance(p, Real) and 0 <= float(p) <= 1)
_CONSTRAINTS = SEARCH_CONSTRAINTS | {
    "scoring": NONE | Constraint("a metric's name", lambda name: isinstance(name, str)) | CALLABLE,
    "threshold": NONE | _PROBABILITY,
}


@parameters
class AutoSVM(ScoreMixin, ClassifierMixin, AutomaticEstimator):
    """A classifier that tunes itself on a raw table of numbers, categories, dates and text.

    It takes a DataFrame as it is, missing values included. It preprocesses the columns,
    cross-validates several support vector machines on growing samples of the rows, averages a few
    of the best, and calibrates their probabilities on held-out rows. The search is described in
    docs/tuning.md, and the preprocessing in docs/tables.md.

    Parameters
    ----------
    $search_parameters
    scoring : str or callable, default=None
        A scikit-learn metric, such as "f1" or "balanced_accuracy", for `predict` to optimise. It
        sets the decision threshold, and does not change the probabilities. None predicts the most
        probable class.
    positive : label, default=None
        With two classes, the positive class. None takes the label 1, true or yes, or else the
        minority class.
    threshold : float, default=None
        With two classes, the probability of `positive` from which it is predicted. It overrides
        `scoring` and `class_weight`, and `set_params` changes it without another fit. It requires
        `positive` if no label is 1, true or yes and the classes are of similar size.
    class_weight : dict or "balanced", default=None
        The relative cost of misclassifying each class, as `{label: cost}`. Costs of 5 to 1 give a
        threshold of 1/6. Unlike in `SVC`, this changes only the decision, not the probabilities.
        "balanced" makes each cost inversely proportional to the class's size. It cannot be
        combined with a `scoring` that sets another threshold, such as "f1".
    $parameters

    Attributes
    ----------
    positive_ : label
        The positive class. It exists only with two classes.
    threshold_ : float
        The probability of `positive_` from which it is predicted. It exists only with two classes.
    leaderboard_ : DataFrame
        A row for each trial, starting with the best of the round that selected the model. A trial
        has a `model`, `kernel`, `gamma`, `C` and `decision`; `weighted_columns` or not; and a
        number of `landmarks`, or of `trees` of local models. It was trained on `rows` rows in each
        of `folds` folds. The trials with a `weight` above 0 are the members of the ensemble. Their
        `log_loss`, `brier` and `accuracy` are optimistic, since they come from the folds that
        selected them; `assess` gives an unbiased score.
    trials_ : list of dict
        The rows of `leaderboard_`, as plain records.
    class_totals_ : ndarray of shape (n_classes,)
        The total weight of each class's training rows.
    solver_ : str
        The solvers that fitted the members, as docs/methods.md names them.
    predictor_ : Predictor
        The members and their calibration in the package's internal form, which may change between
        releases.
    $table_attributes

    See Also
    --------
    assess : Scores the model on rows that its search never saw.
    explain : Gives the reasons for a prediction.
    Prepared : The same preprocessing, in front of a model of your choice.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from twinsvm import AutoSVM
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = AutoSVM().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.9
    True
    >>> model.predict_proba(X[:5]).shape
    (5, 3)
    """

    time_limit: float | None = None
    scoring: Scoring = None
    cv: int | BaseCrossValidator | Iterable[Split] = 5
    class_weight: dict[Any, float] | str | None = None
    positive: Hashable | None = None
    threshold: float | None = None
    column_kinds: ColumnKinds = None
    n_landmarks: int | None = None
    random_state: int | np.random.RandomState | None = 0
    n_jobs: int | None = None
    memory: int | str | None = None
    device: str = "cpu"
    verbose: bool = False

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
        """Preprocess the columns, search for the best models, calibrate and refit them.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw columns, which may have missing values.
        y : array-like of shape (n_samples,)
            The labels.
        sample_weight : array-like of shape (n_samples,), default=None
            The weight of each row. Unlike in `SVC`, only the ratios of the weights matter.
        groups : array-like of shape (n_samples,), default=None
            Rows of one group stay in one fold. This replaces any shared id that X has.
        times : array-like of shape (n_samples,), default=None
            Dates or numbers. Each fold is then tested on rows later than it was trained on.
        origin : Origin, default=None
            The format of the table's file. The command line sets this, so that it can read later
            files in the same way.

        Returns
        -------
        self
            The fitted model.
        """
        from twinsvm.auto.data.training_table import read_training_table
        from twinsvm.auto.search.runner import run_search

        options = self._build_search_options(time.monotonic())
        self.check_params()
        table = read_training_table(
            X, y, sample_weight, groups, times, column_kinds=self.column_kinds, origin=origin
        )
        classes, totals = table.classes, table.class_totals
        check_scoring(self.scoring, self.class_weight, len(classes))
        positive_index = select_positive_index(classes, totals, self.positive)
        is_ambiguous = self.positive is None and is_positive_ambiguous(classes, totals)
        self._check_binary_params(classes, is_ambiguous=is_ambiguous)
        costs = compute_class_weights(self.class_weight, classes, totals)

        result = run_search(table, self._build_task(table), options)
        codes, weights = result.validation
        tuned_weights = tune_decision_weights(
            self.scoring,
            costs,
            select_scorer_labels(self.scoring, classes, positive_index),
            totals,
            probabilities=result.predictions,
            codes=codes,
            weights=weights,
        )
        threshold = None if self.threshold is None else float(self.threshold)
        head = ProbabilityHead(
            result.head.calibration, tuned_weights, positive_index, is_ambiguous, threshold
        )
        feature_count = result.columns.preprocessor.width
        self.predictor_ = Predictor(classes, feature_count, result.members, head)
        self.trials_, self.solver_, self.class_totals_ = result.leaderboard, result.solver, totals
        cautions = self._check_class_balance(head.select_codes(result.predictions), codes, weights)
        self._set_fitted_attributes(table, result.columns, result.findings + cautions)
        return self

    def _build_task(self, table: TrainingTable) -> ClassificationTask:
        from twinsvm.auto.tasks.classification import ClassificationTask

        return ClassificationTask(table.classes, np.flatnonzero(table.class_totals))

    def check_params(self) -> None:
        """Raise InputError for an invalid parameter, as `fit` would."""
        check_parameters(self, _CONSTRAINTS)
        check_scoring(self.scoring, self.class_weight)

    def _check_binary_params(self, classes: Array, *, is_ambiguous: bool) -> None:
        """Raise InputError unless `positive` and `threshold` suit the classes."""
        if len(classes) > 2 and (self.positive is not None or self.threshold is not None):
            raise InputError(
                t"{Option('positive')} and {Option('threshold')} are for two classes, and there "
                t"are {len(classes)}. Give the cost of each class with {Option('class_weight')}."
            )
        if self.threshold is None:
            return
        if not _PROBABILITY.is_satisfied_by(self.threshold):
            self.check_params()
        if is_ambiguous and self.positive is None:
            first, second = map(quote_value, classes.tolist())
            raise InputError(
                t"{Option('threshold')} requires {Option('positive')} here: the classes {first} "
                t"and {second} are of similar size, so the minority class could change with the "
                t"next fit."
            )

    def _check_class_balance(
        self, predicted_codes: IntArray, codes: IntArray, weights: FloatArray
    ) -> list[Finding]:
        """Return a caution if the held-out predictions rarely include some class."""
        n_classes, totals = len(self.classes_), self.class_totals_
        # The held-out rows are reweighted to have the class totals of the whole table.
        held_out_totals = np.bincount(codes, weights, n_classes)
        weights = weights * totals[codes] / held_out_totals[codes]
        predicted_totals = np.bincount(predicted_codes, weights, n_classes).astype(np.float64)
        true_totals = totals * (held_out_totals > 0)
        return find_underpredicted_classes(self.classes_, true_totals, predicted_totals)

    def _check_fitted_state(self) -> None:
        head, classes = self.predictor_.head, self.predictor_.classes
        has_threshold = isinstance(head, ProbabilityHead) and head.positive_index is not None
        check_field(head.has_probabilities, "Predictor.head", "a ProbabilityHead")
        check_field(has_threshold == (len(classes) == 2), "ProbabilityHead.positive_index")
        check_array(self.class_totals_, "class_totals_", "f", (len(classes),))
        super()._check_fitted_state()

    def clone_for_folds(self, classes: Array, class_totals: FloatArray) -> Self:
        """Return an unfitted copy with `positive` set, since a fold's minority class may differ."""
        is_ambiguous = is_positive_ambiguous(classes, class_totals)
        self._check_binary_params(classes, is_ambiguous=is_ambiguous)
        copy = super().clone_for_folds(classes, class_totals)
        index = self.select_metric(classes, class_totals).positive_index
        return copy if index is None else copy.set_model_params(positive=classes.tolist()[index])

    def select_metric(self, classes: Array, class_totals: FloatArray) -> MetricSpec:
        """Return the primary metric. A fitted model keeps its positive class."""
        if hasattr(self, "predictor_") and np.array_equal(classes, self.classes_):
            index = self.positive_index
        else:
            index = select_positive_index(classes, class_totals, self.positive)
        return MetricSpec.from_params(
            self.model_params, classes, class_totals, positive_index=index, accepts_callable=True
        )

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self.predictor_.classes

    @property
    def training_class_totals(self) -> FloatArray:
        """The weight of each class's training rows."""
        return self.class_totals_

    @property
    def _head(self) -> ProbabilityHead:
        """The fitted head, with the `positive` and `threshold` that `set_params` last set."""
        head = self.predictor_.head
        assert isinstance(head, ProbabilityHead)
        self._check_binary_params(self.classes_, is_ambiguous=head.is_positive_ambiguous)
        index = head.positive_index
        if self.positive is not None:
            index = find_positive_index(self.classes_, self.positive)
        if (index, self.threshold) == (head.positive_index, head.fixed_threshold):
            return head
        return replace(head, positive_index=index, fixed_threshold=self.threshold)

    @property
    def predictor(self) -> Predictor:
        """The fitted members and their head, with the current `positive` and `threshold`."""
        predictor, head = self.predictor_, self._head
        return predictor if head is predictor.head else replace(predictor, head=head)

    @property
    def positive_index(self) -> int | None:
        """With two classes, the index of `positive_`."""
        return self._head.positive_index

    @property
    def decision_threshold(self) -> float | None:
        """With two classes, `threshold_`."""
        return self._head.threshold

    @property
    def positive_(self) -> Hashable:
        """With two classes, the positive class."""
        if (index := self.positive_index) is None:
            raise AttributeError("positive_ exists only with two classes.")
        return self.classes_.tolist()[index]

    @property
    def threshold_(self) -> float:
        """With two classes, the probability of `positive_` from which it is predicted."""
        if (threshold := self.decision_threshold) is None:
            raise AttributeError("threshold_ exists only with two classes.")
        return threshold

    def predict_proba(self, X: TableLike) -> FloatArray:
        """Return each class's probability. Costs and thresholds do not change it.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw rows, with the columns of the training table.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            The probabilities, in the order of `classes_`.
        """
        features = self.prepare_batch(X)
        return self.predictor_.predict_scores(features, self.n_jobs, self.device, self.memory)

    def decision_function(self, X: TableLike) -> FloatArray:
        """Return scores that agree with `predict`, and so include any costs or threshold.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw rows, with the columns of the training table.

        Returns
        -------
        ndarray of shape (n_samples,) or (n_samples, n_classes)
            With two classes, the log-odds of `classes_[1]`, shifted to be 0 at the threshold. With
            more, each class's log probability plus a constant for the class; the largest wins.
        """
        scores = np.log(self.predict_proba(X) * self._head.decision_weights + LOG_EPSILON)
        return scores[:, 1] - scores[:, 0] if len(self.classes_) == 2 else scores

    def predict(self, X: TableLike) -> Array:
        """Predict each row's class: the most probable, unless a metric, cost or threshold is set.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw rows, with the columns of the training table.

        Returns
        -------
        ndarray of shape (n_samples,)
            Labels from `classes_`.
        """
        codes = self.predict_features(self.prepare_batch(X)).predicted_codes
        return self.classes_[codes]
