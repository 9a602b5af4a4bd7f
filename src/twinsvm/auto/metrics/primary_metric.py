"""The primary metric of a model, and the record of it that is saved with the model."""

from dataclasses import dataclass
from numbers import Real

from twinsvm.fitted.checks import check_array, check_field, check_strings
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.formatting import format_percent

COST = "cost"
"""The name of the mean misclassification cost."""
_TARGET_ERRORS = ("rmse", "mae")  # In the unit of the target.

_TITLES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced accuracy",
    "roc_auc": "ROC AUC",
    "roc_auc_ovr": "ROC AUC",
    "average_precision": "average precision",
    "f1": "F1",
    "f1_macro": "macro F1",
    "matthews_corrcoef": "Matthews correlation",
    "neg_log_loss": "negated log loss",
    "neg_brier_score": "negated Brier score",
    COST: "mean cost",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "coverage": "interval coverage",
}


@dataclass(frozen=True)
class PrimaryMetric:
    """A model's score, and that of the best constant baseline."""

    name: str
    """The name of a scikit-learn scorer, or "cost", "rmse", "mae" or "coverage"."""
    value: float | None
    """None if it is undefined on these rows, as when they lack a class."""
    baseline: float | None
    baseline_code: int | None
    """The index of the class that the baseline predicts. It is None for a regressor, and for a
    threshold-free metric, whose baseline gives every row the class frequencies."""
    interval: tuple[float, float] | None = None
    """The 95% confidence interval, for a score on held-out rows."""
    reason: str = ""
    """Why this metric was selected, as a clause. It is empty for accuracy by default."""
    ratio_interval: tuple[float, float] | None = None
    """For a regressor's error, the 95% interval of `value / baseline`. An outlier inflates both, so
    this can exclude 1 although `interval` contains the baseline."""

    def check(self, n_classes: int) -> None:
        """Raise ValueError unless the fields are valid."""
        for interval in (self.interval, self.ratio_interval):
            low, high = (0.0, 0.0) if interval is None else interval
            has_numbers = isinstance(low, float) and isinstance(high, float)
            check_field(has_numbers, "PrimaryMetric.interval or ratio_interval", "two numbers")
        check_field(isinstance(self.value, float | None), "PrimaryMetric.value", "a number")
        check_field(isinstance(self.baseline, float | None), "PrimaryMetric.baseline", "a number")
        code = self.baseline_code
        is_class = isinstance(code, int) and 0 <= code < n_classes
        check_field(code is None or is_class, "PrimaryMetric.baseline_code", "a class index")
        check_strings([self.name, self.reason], "PrimaryMetric.name or reason")

    @property
    def title(self) -> str:
        """The metric's name for use in a sentence."""
        return _TITLES.get(self.name, self.name)

    @property
    def greater_is_better(self) -> bool:
        """Whether a higher value is better."""
        return self.name not in (COST, *_TARGET_ERRORS)

    @property
    def beats_baseline(self) -> bool | None:
        """Whether the whole interval is better than the baseline; None if it contains it."""
        if self.interval is None or self.baseline is None:
            return None
        low, high = self.ratio_interval or self.interval
        baseline = 1 if self.ratio_interval else self.baseline
        return None if low <= baseline <= high else (low > baseline) == self.greater_is_better

    @property
    def baseline_comparison(self) -> str:
        """How the model compares with the baseline, as a clause."""
        if self.beats_baseline is None:
            return "these rows do not show that the model beats the baseline"
        comparative = "better" if self.beats_baseline else "worse"
        return f"the model is clearly {comparative} than the baseline"

    def format_value(self, value: float | None) -> str:
        """Format a value of this metric."""
        if value is None:
            return "undefined"
        if self.name in ("accuracy", "balanced_accuracy", "coverage"):
            return format_percent(value)
        if self.name in _TARGET_ERRORS:
            return format_quantity(value)
        return f"{value:z.3f}" if abs(value) >= 0.01 or value == 0 else f"{value:.3g}"


@dataclass(frozen=True)
class RecordedScore:
    """The held-out score that `twinsvm train` saves with a model."""

    row_count: int
    method: str
    primary_metric: PrimaryMetric
    metrics: dict[str, float]
    """A classifier's "accuracy" and "balanced_accuracy"; a regressor's "rmse", "mae", and any "r2"
    and "coverage"."""
    class_totals: FloatArray | None
    """The weight of each class's training rows, from which `evaluate` selects its metric. It is
    None for a regressor."""

    def check(self, n_classes: int) -> None:
        """Raise ValueError unless the fields are valid."""
        check_field(isinstance(self.row_count, Real), "RecordedScore.row_count", "a number")
        check_field(isinstance(self.metrics, dict), "RecordedScore.metrics", "a dict")
        has_numbers = all(isinstance(value, Real) for value in self.metrics.values())
        check_field(has_numbers, "RecordedScore.metrics", "numbers")
        check_strings([self.method, *self.metrics], "RecordedScore.method or a metric's name")
        if self.class_totals is not None:
            check_array(self.class_totals, "RecordedScore.class_totals", "f", (n_classes,))
        self.primary_metric.check(n_classes)


def format_quantity(value: float, sign: str = "") -> str:
    """Format a number in the unit of a target, with at least four significant digits.

    With `sign` "+", a positive number has its sign too.

    Examples
    --------
    >>> format_quantity(23456.7), format_quantity(4.5), format_quantity(1.2e-7, "+")
    ('23,457', '4.500', '+1.200e-07')
    """
    return format(value, sign + ("z,.0f" if 999.95 <= abs(value) < 1e15 else "z#.4g"))
