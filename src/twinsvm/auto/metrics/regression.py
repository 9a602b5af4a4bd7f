"""A regressor's predictions with the true targets, and the metrics computed from them."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from operator import attrgetter

import numpy as np

from twinsvm.auto.metrics.intervals import (
    Interval,
    compute_accuracy_interval,
    compute_jackknife_interval,
)
from twinsvm.auto.metrics.primary_metric import PrimaryMetric
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray

NOMINAL_COVERAGE = 0.9
"""The coverage of the prediction intervals that are scored."""
_MAX_LOGARITHM = 350.0  # The square of its exponential is still finite.

type _Statistic = Callable[[RegressionPredictions], float]


@dataclass(frozen=True)
class RegressionPredictions:
    """Rows with a target, and a model's predictions for them. Every metric uses the weights."""

    truth: FloatArray
    predicted: FloatArray
    weights: FloatArray
    bounds: FloatArray | None = None
    """Shape (n_rows, 2): the prediction intervals at `NOMINAL_COVERAGE`, if the model has any."""

    def select_rows(self, rows: IntArray | BoolArray | slice) -> RegressionPredictions:
        """Return a subset of the rows."""
        bounds = None if self.bounds is None else self.bounds[rows]
        return RegressionPredictions(
            self.truth[rows], self.predicted[rows], self.weights[rows], bounds
        )

    @property
    def residuals(self) -> FloatArray:
        """Each target minus its prediction."""
        return self.truth - self.predicted

    @cached_property
    def rmse(self) -> float:
        """The root mean squared error."""
        return math.sqrt(self._average(self.residuals**2))

    @cached_property
    def mae(self) -> float:
        """The mean absolute error."""
        return self._average(abs(self.residuals))

    @property
    def r2(self) -> float | None:
        """The coefficient of determination, or None if the targets are all equal."""
        return 1 - (self.rmse / self.baseline_rmse) ** 2 if self.baseline_rmse else None

    @cached_property
    def baseline_rmse(self) -> float:
        """The RMSE of the best constant prediction, which is the mean."""
        shifted = self.truth - self.truth[0]  # Equal targets then give exactly 0.
        return math.sqrt(self._average((shifted - self._average(shifted)) ** 2))

    @cached_property
    def baseline_mae(self) -> float:
        """The MAE of the best constant prediction, which is the median."""
        median = np.quantile(self.truth, 0.5, weights=self.weights, method="inverted_cdf")
        return self._average(abs(self.truth - median))

    @property
    def coverage(self) -> float | None:
        """The fraction of the targets that are within their `bounds`."""
        return None if (is_covered := self._is_covered) is None else self._average(is_covered)

    @property
    def mean_width(self) -> float | None:
        """The mean width of the `bounds`."""
        return None if self.bounds is None else self._average(np.diff(self.bounds).ravel())

    def compute_metrics(self) -> dict[str, PrimaryMetric]:
        """Return "rmse", "mae", "r2" and, with `bounds`, "coverage", each with its baseline."""
        metrics = [
            PrimaryMetric("rmse", self.rmse, self.baseline_rmse, None),
            PrimaryMetric("mae", self.mae, self.baseline_mae, None),
            PrimaryMetric("r2", self.r2, 0.0, None),
        ]
        if self.bounds is not None:
            metrics.append(PrimaryMetric("coverage", self.coverage, None, None))
        return {metric.name: metric for metric in metrics}

    @property
    def _is_covered(self) -> BoolArray | None:
        if self.bounds is None:
            return None
        return (self.bounds[:, 0] <= self.truth) & (self.truth <= self.bounds[:, 1])

    def _average(self, values: FloatArray | BoolArray) -> float:
        return float(np.average(values, weights=self.weights))


def compute_metrics_with_intervals(
    rows: RegressionPredictions, groups: IntArray | None, inflation: float
) -> dict[str, PrimaryMetric]:
    """Return `rows.compute_metrics()` with 95% intervals. `intervals` defines the arguments."""
    compute_interval = partial(_compute_log_scale_interval, rows, groups, inflation)
    metrics = rows.compute_metrics()
    for name in ("rmse", "mae"):
        error, baseline = attrgetter(name), attrgetter(f"baseline_{name}")
        metrics[name] = replace(
            metrics[name],
            interval=compute_interval(error),
            ratio_interval=compute_interval(partial(_compute_ratio, error, baseline)),
        )
    if ratios := metrics["rmse"].ratio_interval:
        metrics["r2"] = replace(metrics["r2"], interval=(1 - ratios[1] ** 2, 1 - ratios[0] ** 2))
    if (is_covered := rows._is_covered) is not None:
        interval = compute_accuracy_interval(is_covered, rows.weights, groups, inflation)
        metrics["coverage"] = replace(metrics["coverage"], interval=interval)
    return metrics


def _compute_ratio(error: _Statistic, baseline: _Statistic, rows: RegressionPredictions) -> float:
    return error(rows) / baseline(rows) if baseline(rows) else math.nan


def _compute_log_scale_interval(
    rows: RegressionPredictions, groups: IntArray | None, inflation: float, statistic: _Statistic
) -> Interval | None:
    """Return the jackknife interval of a positive statistic, or None with too few blocks.

    A mean of errors is skewed to the right, and its logarithm is closer to normal.
    """

    def compute_logarithm(subset: BoolArray | slice) -> float | None:
        value = statistic(rows.select_rows(subset))
        return math.log(value) if value > 0 else None

    if (logarithm := compute_logarithm(slice(None))) is None:
        return (0.0, 0.0) if statistic(rows) == 0 else None
    interval = compute_jackknife_interval(
        compute_logarithm, logarithm, (-np.inf, _MAX_LOGARITHM), rows.weights, groups, inflation
    )
    return interval and (math.exp(interval[0]), math.exp(interval[1]))
