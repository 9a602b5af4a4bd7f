"""The automatic regressor."""

import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.model_selection import BaseCrossValidator

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.estimators.automatic import SEARCH_CONSTRAINTS, AutomaticEstimator
from twinsvm.columns.findings import Finding
from twinsvm.columns.frames import TableLike
from twinsvm.columns.schema import ColumnKinds, Origin
from twinsvm.fitted.checks import check_field
from twinsvm.fitted.heads import RegressionHead
from twinsvm.fitted.intervals import check_coverage
from twinsvm.fitted.predictor import Predictor
from twinsvm.models.parameters import check_parameters, parameters
from twinsvm.models.scoring import ScoreMixin
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.memory import get_memory_budget

if TYPE_CHECKING:  # Prediction does not load the code for training.
    from twinsvm.auto.data.training_table import TrainingTable
    from twinsvm.auto.tasks.regression import RegressionTask


@parameters
class AutoSVR(ScoreMixin, RegressorMixin, AutomaticEstimator):
    """A regressor that tunes itself on a raw table, and gives prediction intervals.

    It is `AutoSVM` for a numeric target, with the same preprocessing, folds and search. It averages
    the kernel models that have the lowest held-out squared error, and calibrates its intervals on
    the same held-out rows. Predictions and intervals follow a change of the target's unit or
    offset. See docs/regression.md.

    Parameters
    ----------
    $search_parameters
    $parameters

    Attributes
    ----------
    leaderboard_ : DataFrame
        A row for each trial, as in `AutoSVM`. The metrics are `rmse`, `mae` and `r2`. They are
        optimistic, since they come from the folds that selected the members; `assess` gives an
        unbiased score.
    trials_ : list of dict
        The rows of `leaderboard_`, as plain records.
    max_coverage_ : float
        The highest coverage for which `predict_interval` has finite bounds.
    solver_ : str
        The solvers that fitted the members, as docs/methods.md names them.
    predictor_ : Predictor
        The members and their weights in the package's internal form, which may change between
        releases.
    intervals_ : ConformalIntervals
        The calibration of the intervals, in the same internal form.
    $table_attributes

    See Also
    --------
    AutoSVM : The same for classes.
    assess : Scores the model on rows that its search never saw.
    explain : Gives the reasons for a prediction.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from twinsvm import AutoSVR
    >>> X, y = load_diabetes(return_X_y=True, as_frame=True)
    >>> model = AutoSVR().fit(X[::2], y[::2])
    >>> model.score(X[1::2], y[1::2]) > 0.35
    True
    >>> lower, upper = model.predict_interval(X[1::2], coverage=0.9).T
    >>> bool(y[1::2].between(lower, upper).mean() > 0.85)
    True
    """

    time_limit: float | None = None
    cv: int | BaseCrossValidator | Iterable[Split] = 5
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
        """Preprocess the columns, search for the best models, refit them and calibrate intervals.

        Parameters
        ----------
        X, sample_weight, groups, times, origin
            As in `AutoSVM.fit`. The weights apply to the intervals' coverage too.
        y : array-like of shape (n_samples,)
            The targets: finite numbers that are not all equal.

        Returns
        -------
        self
            The fitted model.
        """
        from twinsvm.auto.data.training_table import read_training_table
        from twinsvm.auto.search.runner import run_search
        from twinsvm.auto.tasks.conformal import HeldOutRows, calibrate_intervals

        options = self._build_search_options(time.monotonic())
        self.check_params()
        table = read_training_table(
            X,
            y,
            sample_weight,
            groups,
            times,
            column_kinds=self.column_kinds,
            origin=origin,
            regression=True,
        )
        result = run_search(table, self._build_task(table), options)
        columns, rows = result.columns, result.validation_rows
        # The rows of known entities have smaller errors, which would not cover those of new ones.
        if not (is_unseen := table.dependence.mark_unseen_rows(rows)).any():
            is_unseen[:] = True
        predictions = result.predictions[is_unseen, 0]
        held_out = HeldOutRows.from_table(table, columns, rows[is_unseen], predictions)
        self.intervals_, _ = calibrate_intervals(held_out)
        feature_count = columns.preprocessor.width
        self.predictor_ = Predictor(np.zeros(1), feature_count, result.members, result.head)
        self.trials_, self.solver_ = result.leaderboard, result.solver
        self._set_fitted_attributes(table, columns, result.findings)
        return self

    def _build_task(self, table: TrainingTable) -> RegressionTask:
        from twinsvm.auto.tasks.regression import RegressionTask

        return RegressionTask.from_table(table)

    def check_params(self) -> None:
        """Raise InputError for an invalid parameter, as `fit` would."""
        check_parameters(self, SEARCH_CONSTRAINTS)

    def _check_fitted_state(self) -> None:
        is_regression = isinstance(self.predictor_.head, RegressionHead)
        check_field(is_regression, "Predictor.head", "a RegressionHead")
        self.intervals_.check(self.predictor_.feature_count)
        super()._check_fitted_state()

    @property
    def max_coverage_(self) -> float:
        """The highest coverage for which `predict_interval` has finite bounds."""
        return self.intervals_.max_coverage

    def predict(self, X: TableLike) -> FloatArray:
        """Predict the expected value of each row's target.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw rows, with the columns of the training table.

        Returns
        -------
        ndarray of shape (n_samples,)
            The predictions, in the unit of y.
        """
        return self.predict_features(self.prepare_batch(X)).scores[:, 0]

    def predict_interval(self, X: TableLike, coverage: float = 0.9) -> FloatArray:
        """Return an interval for each row's target, which is wider where errors are larger.

        Parameters
        ----------
        X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
            Raw rows, with the columns of the training table.
        coverage : float, default=0.9
            The fraction of new rows whose interval should contain their target. It is an average
            over rows that are like the training rows. Above `max_coverage_`, the bounds are
            infinite, with a warning.

        Returns
        -------
        ndarray of shape (n_samples, 2)
            The lower and the upper bounds.
        """
        return self.predict_feature_intervals(self.prepare_batch(X), coverage)

    def predict_feature_intervals(
        self, features: Array, coverage: float, predictions: FloatArray | None = None
    ) -> FloatArray:
        """Return the intervals of prepared rows. Their `predictions` save a second evaluation."""
        if predictions is None:
            predictions = self.predict_features(features).scores[:, 0]
        head = self.predictor_.head
        assert isinstance(head, RegressionHead)
        standardised = (predictions - head.mean) / head.deviation
        errors = head.deviation * self.intervals_.error_model.predict_errors(features, standardised)
        return self.intervals_.compute_bounds(predictions, errors, coverage).clip(*head.limits)

    def predict_out_of_fold_intervals(
        self, table: TrainingTable, start_time: float, coverage: float
    ) -> tuple[FloatArray, FloatArray, list[Finding]]:
        """Search `table`, and return every row's held-out prediction and bounds, and the findings.

        A row that no fold holds out gets NaN.
        """
        from twinsvm.auto.tasks.conformal import HeldOutRows, calibrate_intervals

        check_coverage(coverage)
        scores, findings = self.predict_out_of_fold(table, start_time)
        task, rows = self._build_task(table), np.flatnonzero(~np.isnan(scores[:, 0]))
        columns = table.fit_preprocessor(get_memory_budget(self.memory), compress_tails=True)
        held_out = HeldOutRows.from_table(table, columns, rows, scores[rows, 0])
        intervals, errors = calibrate_intervals(held_out)
        bounds = np.full((len(scores), 2), np.nan)
        bounds[rows] = intervals.compute_bounds(scores[rows, 0], task.deviation * errors, coverage)
        return scores[:, 0], bounds.clip(*task.limits), findings
