"""A model's scores as `train`, `evaluate` and `inspect` show them, as text and as JSON."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING

from twinsvm.runtime.formatting import format_percent, quote_value

if TYPE_CHECKING:
    from twinsvm.auto.metrics.metric_selection import MetricSpec
    from twinsvm.auto.metrics.predictions import Predictions
    from twinsvm.auto.metrics.primary_metric import PrimaryMetric
    from twinsvm.auto.metrics.regression import RegressionPredictions

type Fields = list[tuple[str, str]]

_HEADINGS = {"accuracy": "Accuracy", "rmse": "RMSE"}


def serialise_metric(metric: PrimaryMetric, names: list[str]) -> dict[str, object]:
    """Return the `metric` of --json. `names` are the classes as the file writes them."""
    fields = {key: getattr(metric, key) for key in ("name", "value", "baseline", "interval")}
    return fields | {
        "guess": None if metric.baseline_code is None else names[metric.baseline_code],
        "greater_is_better": metric.greater_is_better,
        "beats_baseline": metric.beats_baseline,
    }


def serialise_scores(
    rows: Predictions, metric: PrimaryMetric, threshold: float | None, names: list[str]
) -> dict[str, object]:
    """Return the keys that --json of `train` and `evaluate` share."""
    return {
        "metric": serialise_metric(metric, names),
        "roc_auc": rows.roc_auc,
        "average_precision": rows.average_precision,
        "log_loss": rows.log_loss,
        "positive": None if rows.positive_index is None else names[rows.positive_index],
        "threshold": threshold,
    }


def serialise_errors(
    rows: RegressionPredictions, metrics: Mapping[str, PrimaryMetric]
) -> dict[str, object]:
    """Return the keys that --json of `train` and `evaluate` share for a regression."""
    return {
        "rmse": rows.rmse,
        "mae": rows.mae,
        "r2": rows.r2,
        "baseline": rows.baseline_rmse,
        "baseline_mae": rows.baseline_mae,
        "coverage": rows.coverage,
        "mean_width": None if rows.mean_width == math.inf else rows.mean_width,
        "metric": serialise_metric(metrics["rmse"], []),
    }


def describe_errors(rows: RegressionPredictions, metrics: Mapping[str, PrimaryMetric]) -> Fields:
    """Return a regressor's errors beside the constant baseline's, and its intervals' coverage."""
    from twinsvm.auto.metrics.primary_metric import format_quantity
    from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE

    rmse, median_error = metrics["rmse"], format_quantity(rows.baseline_mae)
    comparison = f"always predicting the mean gets {format_quantity(rows.baseline_rmse)}"
    if rmse.interval is not None:
        comparison += f", so {rmse.baseline_comparison}"
    fields = [
        ("RMSE", _format_with_interval(rmse)),
        ("", comparison),
        ("MAE", _format_with_interval(metrics["mae"])),
        ("", f"always predicting the median gets {median_error}"),
        ("R²", _format_with_interval(metrics["r2"])),
    ]
    if rows.mean_width is not None:
        scope = f"by the {NOMINAL_COVERAGE:.0%} prediction intervals"
        fields += [
            ("Coverage", _format_with_interval(metrics["coverage"])),
            ("", f"{scope}, whose mean width is {format_quantity(rows.mean_width)}"),
        ]
    return fields


def _format_with_interval(metric: PrimaryMetric) -> str:
    text = metric.format_value(metric.value)
    if metric.interval is None:
        return text
    return "{} (95% interval {} to {})".format(text, *map(metric.format_value, metric.interval))


def describe_metric(metric: PrimaryMetric, names: list[str]) -> Fields:
    """Return the primary metric, its constant baseline, and why this metric is used."""
    format_value = metric.format_value
    if metric.value is None:
        return [("Score", f"{metric.title} is undefined on these rows")]
    heading, score = "Score", f"{metric.title} {_format_with_interval(metric)}"
    if metric.name in _HEADINGS:
        heading, score = _HEADINGS[metric.name], _format_with_interval(metric)
    comparison = None
    if metric.baseline is not None:
        baseline = "the constant baseline"
        if metric.baseline_code is not None:
            baseline = f"always predicting {quote_value(names[metric.baseline_code])}"
        comparison = f"{baseline} gets {format_value(metric.baseline)}"
    if metric.interval is not None:
        comparison = comparison and f"{comparison}, so {metric.baseline_comparison}"
    reason = metric.reason and f"judged by {metric.title} because {metric.reason}"
    return [(heading, score), *(("", line) for line in (comparison, reason) if line)]


def describe_costs(metric_spec: MetricSpec, names: list[str]) -> Fields:
    """Return the costs that the user gave, if any."""
    costs = metric_spec.format_costs(names)
    return [("Costs", costs)] if costs else []


def describe_accuracy(
    rows: Predictions, metric_spec: MetricSpec, interval: tuple[float, float] | None = None
) -> Fields:
    """Return the accuracy and the balanced accuracy.

    A model that aims at something else gives up accuracy on purpose, so its accuracy is not
    compared with the constant baseline.
    """
    accuracy = f"{rows.accuracy:.1%}"
    if interval is not None:
        accuracy += " (95% interval {:.1%} to {:.1%})".format(*interval)
    if metric_spec.is_default or metric_spec.name == "accuracy":
        accuracy += f"; always predicting the majority class gets {rows.baseline:.1%}"
    balanced = f"{rows.balanced_accuracy:.1%}, with every class counting equally"
    return [("Accuracy", accuracy), ("Balanced", balanced)]


def describe_ranking(rows: Predictions, names: list[str]) -> Fields:
    """Return the scores that do not depend on a threshold."""
    fields = []
    if rows.roc_auc is not None:
        scope = "means over the classes"
        if rows.positive_index is not None:
            scope = f"for {quote_value(names[rows.positive_index])}"
        scores = f"ROC AUC {rows.roc_auc:.3f}, average precision {rows.average_precision:.3f}"
        fields.append(("Ranking", f"{scores} ({scope})"))
    if rows.log_loss is not None:
        fields.append(("Log loss", f"{rows.log_loss:.3f}"))
    return fields


def describe_threshold(threshold: float, positive: str) -> tuple[str, str]:
    """Return from which probability the positive class is predicted."""
    return (
        "Threshold",
        f"{quote_value(positive)} is predicted from a probability of {threshold:.3g}",
    )


def format_recall_and_precision(rows: Predictions, code: int) -> str:
    """Format the recall and the precision of one class."""
    recall, precision = rows.per_class.recall[code], rows.per_class.precision[code]
    return f"recall {format_percent(recall)}, precision {format_percent(precision)}"
