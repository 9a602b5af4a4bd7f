"""The result of `assess`: held-out predictions, their scores, and how they were made."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

from twinsvm.auto.metrics.intervals import Interval, compute_accuracy_interval
from twinsvm.auto.metrics.metric_selection import MetricSpec
from twinsvm.auto.metrics.predictions import Predictions
from twinsvm.auto.metrics.primary_metric import PrimaryMetric
from twinsvm.auto.metrics.regression import RegressionPredictions, compute_metrics_with_intervals
from twinsvm.columns.findings import Finding
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import format_count
from twinsvm.runtime.notebook import format_html_fragment, format_html_table

# The folds' errors are correlated, since they train on each other's rows. On tables of 60 to 200
# rows of noise, the variance of the accuracy is 1.4 to 1.7 times the binomial one.
_VARIANCE_INFLATION = 2


@dataclass(frozen=True, kw_only=True, repr=False)
class Assessment:
    """What `assess` returns: predictions for rows that the model had not seen, and their scores.

    A classifier gets a `ClassificationAssessment` and a regressor a `RegressionAssessment`, which
    add their own scores. Every score counts a row by its weight. How the rows are held out is
    described in docs/scores.md. A notebook shows the scores as a table.

    Attributes
    ----------
    task : {"classification", "regression"}
        The kind of target.
    headline : PrimaryMetric
        The primary metric: a regressor's RMSE, or the one that follows a classifier's `scoring` or
        `class_weight`. It has a `name`, a `value`, a 95% `interval`, and the `baseline`, which is
        the best constant prediction's.
    metrics : dict
        The main metrics by name, each like `headline`, which is the first.
    new_value_score, known_value_score : PrimaryMetric or None
        If rows share an id, the primary metric on rows whose id the model had not seen, and on rows
        whose id it had. The other attributes describe the worse of the two.
    rows : ndarray of shape (n_scored,)
        The indices in X of the rows that were scored, in increasing order.
    truth, predicted, weights : ndarray of shape (n_scored,)
        Each of those rows' given y, predicted y and weight.
    fits : tuple of pairs
        Each fold's fitted model, and the indices of the rows on which it was tested.
    method : str
        How the rows were held out, such as "5-fold cross-validation".
    notes : list of str
        How the rows were split, and any cautions about the score.

    Examples
    --------
    >>> from twinsvm import SSVM, assess, datasets
    >>> result = assess(SSVM(kernel="linear"), *datasets.make_ripley(100, random_state=0))
    >>> result.task, result.headline.name, result.headline.beats_baseline
    ('classification', 'accuracy', True)
    """

    task: ClassVar[str]

    truth: Array
    predicted: Array
    weights: FloatArray
    rows: IntArray
    groups: IntArray | None
    """Equal for rows that are not independent: of one group, or of one period."""
    fits: tuple[tuple[BaseEstimator, IntArray], ...]
    method: str
    findings: list[Finding]
    new_value_score: PrimaryMetric | None = None
    known_value_score: PrimaryMetric | None = None

    @property
    def notes(self) -> list[str]:
        """The text of each finding."""
        return [finding.text for finding in self.findings]

    @cached_property
    def headline(self) -> PrimaryMetric:
        """The primary metric, with its interval and its constant baseline."""
        return self.compute_headline(like=self)

    def compute_headline(self, like: Self) -> PrimaryMetric:
        """Score the held-out predictions by the primary metric of the assessment `like`."""
        raise NotImplementedError

    @property
    def metrics(self) -> dict[str, PrimaryMetric]:
        """The main metrics by name, the primary one first."""
        raise NotImplementedError

    @property
    def _variance_inflation(self) -> float:
        return _VARIANCE_INFLATION if len(self.fits) > 1 else 1

    def __repr__(self) -> str:
        title, value, interval, baseline = _format_metric(self.headline)
        return (
            f"<Assessment: {title} {value} (95% interval {interval}; constant baseline {baseline}) "
            f"by {self.method}, {format_count(len(self.findings), 'note')}>"
        )

    def _repr_html_(self) -> str:
        table = format_html_table(
            f"{format_count(len(self.rows), 'row')} scored by {self.method}",
            ["metric", "value", "95% interval", "constant baseline"],
            [_format_metric(metric) for metric in self.metrics.values()],
        )
        return format_html_fragment("Assessment", [table], self.notes)


def _format_metric(metric: PrimaryMetric) -> list[str]:
    """Return the title, the value, the interval and the baseline. A dash is none."""
    interval = " to ".join(map(metric.format_value, metric.interval or ())) or "–"
    baseline = "–" if metric.baseline is None else metric.format_value(metric.baseline)
    return [metric.title, metric.format_value(metric.value), interval, baseline]


@dataclass(frozen=True, kw_only=True, repr=False)
class ClassificationAssessment(Assessment, Predictions):
    """The `Assessment` of a classifier.

    Attributes
    ----------
    accuracy : float
        The fraction of the rows that were predicted correctly.
    interval : pair of floats
        The 95% interval for the accuracy.
    baseline : float
        The accuracy of always predicting the majority class.
    balanced_accuracy : float
        The mean of the classes' recalls.
    roc_auc, average_precision : float or None
        With two classes, those of the positive class. With more, the mean of each class's
        against the rest. They are None if only one class was scored.
    log_loss : float or None
        It is None for a model that gives no probabilities.
    per_class : named tuple
        The arrays `precision`, `recall` and `f1`, in the order of `classes`.
    confusion : ndarray of shape (n_classes, n_classes)
        The weight of the rows of each true class (down) and predicted class (across).
    classes : ndarray of shape (n_classes,)
        The sorted labels.
    probabilities : ndarray of shape (n_scored, n_classes) or None
        Their probabilities, if the model gives any.
    scores : ndarray of shape (n_scored, n_classes)
        Their probabilities, or else their decision values.

    Examples
    --------
    >>> from twinsvm import SSVM, assess, datasets
    >>> result = assess(SSVM(kernel="linear"), *datasets.make_ripley(100, random_state=0))
    >>> result.accuracy > result.baseline, result.confusion.shape
    (True, (2, 2))
    """

    task = "classification"

    metric_spec: MetricSpec
    period_class_fractions: FloatArray | None = None
    """For rows in time order, the class distribution of each period: (n_periods, n_classes)."""

    @property
    def interval(self) -> Interval:
        """Wilson's 95% interval for the accuracy, widened for folds, uneven weights and groups."""
        is_correct = self.truth == self.predicted
        low, high = compute_accuracy_interval(
            is_correct, self.weights, self.groups, self._variance_inflation
        )
        if self.period_class_fractions is not None:
            # A constant prediction is accurate while its class lasts, but any period may recur.
            recalls = np.nan_to_num(self.per_class.recall)
            low = min(low, float((self.period_class_fractions @ recalls).min()))
        return low, high

    def compute_headline(self, like: Self) -> PrimaryMetric:
        """Score the held-out predictions by the primary metric of the assessment `like`."""
        return self.compute_metric(like.metric_spec.resolve_default(like))

    @cached_property
    def metrics(self) -> dict[str, PrimaryMetric]:
        """The primary metric, the accuracy, the balanced accuracy and the ROC AUC, by name."""
        names = [n for n in ("accuracy", "balanced_accuracy", "roc_auc") if n != self.headline.name]
        specs = (replace(self.metric_spec, name=name, reason="") for name in names)
        return {m.name: m for m in (self.headline, *map(self.compute_metric, specs))}

    def compute_metric(self, metric: MetricSpec) -> PrimaryMetric:
        """Score the held-out predictions by one metric.

        Parameters
        ----------
        metric : MetricSpec
            The metric, as a model's `select_metric` returns it.

        Returns
        -------
        PrimaryMetric
            Its value, interval and constant baseline.
        """
        if metric.name == "accuracy":
            return replace(metric.compute_primary_metric(self), interval=self.interval)
        interval = metric.compute_interval(self, self.groups, self._variance_inflation)
        return replace(metric.compute_primary_metric(self), interval=interval)

    @property
    def fold_thresholds(self) -> list[float]:
        """The decision threshold of each fold's model, if it has one."""
        thresholds = (getattr(model, "decision_threshold", None) for model, _ in self.fits)
        return [threshold for threshold in thresholds if threshold is not None]

    def format_threshold_range(self, threshold: float) -> str:
        """Return the range of `fold_thresholds` as text, or "" if all round to `threshold`."""
        texts = [f"{value:.3g}" for value in sorted(self.fold_thresholds)]
        if set(texts) <= {f"{threshold:.3g}"}:
            return ""
        return " to ".join(dict.fromkeys([texts[0], texts[-1]]))


@dataclass(frozen=True, kw_only=True, repr=False)
class RegressionAssessment(Assessment, RegressionPredictions):
    """The `Assessment` of a regressor. Errors are in the unit of the target.

    Attributes
    ----------
    rmse, mae : float
        The root mean squared error and the mean absolute error.
    r2 : float or None
        The fraction of the targets' variance that the model explains. It is None if they are equal.
    interval : pair of floats or None
        The 95% confidence interval for the RMSE. `metrics` has those of the other scores.
    baseline_rmse, baseline_mae : float
        The errors of always predicting the mean, and the median. `baseline` is the former.
    residuals : ndarray of shape (n_scored,)
        Each target minus its prediction.
    bounds : ndarray of shape (n_scored, 2) or None
        Each row's 90% prediction interval, if the model has `predict_interval`.
    coverage, mean_width : float or None
        The fraction of the targets that are within those intervals, and their mean width.

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from twinsvm import SSVR, Prepared, assess
    >>> result = assess(Prepared(SSVR(kernel="linear")), *load_diabetes(return_X_y=True))
    >>> list(result.metrics), result.interval[1] < result.baseline_rmse
    (['rmse', 'mae', 'r2'], True)
    """

    task = "regression"

    def compute_headline(self, like: Self) -> PrimaryMetric:
        """Return the RMSE, which is every regressor's primary metric."""
        return self.metrics["rmse"]

    @cached_property
    def metrics(self) -> dict[str, PrimaryMetric]:
        """The RMSE, the MAE, R² and any coverage, by name."""
        return compute_metrics_with_intervals(self, self.groups, self._variance_inflation)

    @property
    def interval(self) -> Interval | None:
        """The 95% confidence interval for the RMSE."""
        return self.headline.interval

    @property
    def baseline(self) -> float:
        """The RMSE of the constant baseline."""
        return self.baseline_rmse
