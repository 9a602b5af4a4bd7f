"""twinsvm evaluate."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Annotated, NamedTuple

from typer import Option

from twinsvm.cli import options, score_formatting
from twinsvm.cli.flags import format_findings
from twinsvm.cli.models import open_model, prefix_errors_with_table
from twinsvm.cli.output import (
    print_fields,
    print_findings,
    print_json,
    print_line,
    print_rows,
    show_spinner,
)
from twinsvm.runtime.formatting import format_count, format_percent

if TYPE_CHECKING:
    from twinsvm.auto.estimators.base import TableEstimator
    from twinsvm.auto.metrics.metric_selection import MetricSpec
    from twinsvm.auto.metrics.predictions import Predictions
    from twinsvm.auto.metrics.primary_metric import PrimaryMetric
    from twinsvm.auto.metrics.regression import RegressionPredictions
    from twinsvm.cli.labelled_predictions import LabelledPredictions
    from twinsvm.columns.drift.monitor import DriftMonitor
    from twinsvm.io.readers.cells import ReadOptions


@options.add_read_options
def evaluate(
    model_file: options.ModelFile,
    data: options.Data,
    *,
    target: Annotated[
        str | None,
        Option(metavar="COL", help="The label column, if it is not the one used in training."),
    ] = None,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    device: options.Device = "cpu",
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Score a saved model on labelled rows.

    A classifier is judged by the metric or the costs that it was trained for. A regressor is
    judged by its RMSE, MAE and R², and by the coverage of its 90% prediction intervals.

    \b
    Examples:
      twinsvm evaluate churn.twinsvm last_month.csv
      twinsvm evaluate churn.twinsvm last_month.csv --threshold 0.2
    """  # noqa: D301
    from twinsvm.cli.labelled_predictions import predict_labelled_file, predict_target_file
    from twinsvm.cli.scoring import FileScorer

    model = open_model(model_file, device, threshold, positive)
    scorer = FileScorer(model, data, reading)
    with show_spinner("Predicting"), prefix_errors_with_table(data):
        if model.task == "regression":
            scores = _score_regressor(predict_target_file(scorer, target))
        else:
            scores = _score_classifier(model, predict_labelled_file(scorer, target))
    print_findings(scorer.log.findings)
    if as_json:
        feature_count = len(model.schema_.used_indices)
        print_json(
            {"task": model.task, "rows": scores.row_count, "features": feature_count}
            | scores.values
            | {"drift": scorer.drift_monitor and _serialise_drift(scorer.drift_monitor)}
            | {"notes": format_findings(scorer.log.findings)}
        )
        return
    print_fields([("Table", format_count(scores.row_count, "row")), *scores.fields])
    if scores.class_table:
        print_line()
        print_rows(scores.class_table)


def _serialise_drift(monitor: DriftMonitor) -> object:
    """Return the rows of `check_drift`'s table, with None for the numbers that JSON lacks."""
    report = monitor.build_report().reset_index().astype(object)
    return report.mask(report.isin([math.nan, math.inf, -math.inf]), None).to_dict("records")


class _Scores(NamedTuple):
    """A model's scores, as the values of --json and as the fields and the table of the text."""

    row_count: int
    values: dict[str, object]
    fields: score_formatting.Fields
    class_table: list[list[str]]


def _score_regressor(rows: RegressionPredictions) -> _Scores:
    metrics = rows.compute_metrics()
    values = score_formatting.serialise_errors(rows, metrics)
    return _Scores(len(rows.truth), values, score_formatting.describe_errors(rows, metrics), [])


def _score_classifier(model: TableEstimator, predictions: LabelledPredictions) -> _Scores:
    metric_spec = _select_metric(model, predictions)
    names, threshold = predictions.names, model.decision_threshold
    all_rows, scored = _build_predictions(model, predictions, metric_spec)
    metric = _compute_primary_metric(metric_spec, all_rows, scored)
    values = {
        "classes": len(model.classes_),
        **_serialise_decisions(all_rows, names, len(model.classes_)),
        **score_formatting.serialise_scores(scored, metric, threshold, names),
    }
    fields = [
        *(score_formatting.describe_metric(metric, names) if metric.name != "accuracy" else []),
        *score_formatting.describe_costs(metric_spec, names),
        *score_formatting.describe_accuracy(all_rows, metric_spec),
        *score_formatting.describe_ranking(scored, names),
    ]
    if threshold is not None and metric_spec.positive_index is not None:
        fields.append(
            score_formatting.describe_threshold(threshold, names[metric_spec.positive_index])
        )
    return _Scores(len(predictions.codes), values, fields, _build_class_table(all_rows, names))


def _select_metric(model: TableEstimator, predictions: LabelledPredictions) -> MetricSpec:
    """Return the model's primary metric, which depends on the class sizes in training."""
    import numpy as np

    totals = model.training_class_totals
    if totals is None:
        codes = predictions.codes[predictions.scored_indices]
        totals = np.bincount(codes, minlength=len(model.classes_)).astype(np.float64)
    return model.select_metric(model.classes_, totals)


def _build_predictions(
    model: TableEstimator, predictions: LabelledPredictions, metric_spec: MetricSpec
) -> tuple[Predictions, Predictions]:
    """Return every row without its scores, and then the rows whose scores were kept."""
    import numpy as np

    from twinsvm.auto.metrics.predictions import Predictions

    n_rows, kept = len(predictions.codes), predictions.scored_indices
    all_rows = Predictions(
        classes=np.arange(len(predictions.names)),
        truth=predictions.codes,
        predicted=predictions.predicted_codes,
        probabilities=None,
        scores=np.empty((n_rows, 0)),
        weights=np.broadcast_to(1.0, n_rows),
        positive_index=None,
    )
    scored = Predictions(
        classes=np.arange(len(model.classes_)),
        truth=predictions.codes[kept],
        predicted=predictions.predicted_codes[kept],
        probabilities=predictions.scores if model.has_probabilities else None,
        scores=predictions.scores,
        weights=all_rows.weights[: len(kept)],
        positive_index=metric_spec.positive_index,
    )
    return all_rows, scored


def _compute_primary_metric(
    metric_spec: MetricSpec, all_rows: Predictions, scored: Predictions
) -> PrimaryMetric:
    """Judge on every row if the metric can count a new label as an error, at a cost of 1."""
    import numpy as np

    from twinsvm.auto.metrics.primary_metric import COST

    metric_spec = metric_spec.resolve_default(scored)
    if metric_spec.name not in ("accuracy", "balanced_accuracy", COST):
        return metric_spec.compute_primary_metric(scored)
    n_new = len(all_rows.classes) - len(scored.classes)
    return replace(
        metric_spec, costs=np.append(metric_spec.costs, np.ones(n_new))
    ).compute_primary_metric(all_rows)


def _serialise_decisions(rows: Predictions, names: list[str], n_known: int) -> dict[str, object]:
    counts, (precision, recall, _) = rows.confusion.astype(int), rows.per_class
    present = {name: code for code, name in enumerate(names) if counts[code].any()}
    return {
        "accuracy": rows.accuracy,
        "balanced_accuracy": rows.balanced_accuracy,
        "baseline": rows.baseline,
        "per_class": {
            name: {
                "rows": counts[code].sum(),
                "recall": recall[code],
                "precision": None if math.isnan(precision[code]) else precision[code],
            }
            for name, code in present.items()
        },
        "confusion": {
            name: dict(zip(names[:n_known], counts[code, :n_known], strict=True))
            for name, code in present.items()
        },
    }


def _build_class_table(rows: Predictions, names: list[str]) -> list[list[str]]:
    table = [["class", "rows", "recall", "precision"]]
    for code, name in enumerate(names):
        if total := rows.class_totals[code]:
            fractions = rows.per_class.recall[code], rows.per_class.precision[code]
            table.append(
                [
                    name,
                    f"{total:,.0f}",
                    *("-" if math.isnan(s) else format_percent(s) for s in fractions),
                ]
            )
    return table
