"""twinsvm inspect."""

from dataclasses import replace
from typing import TYPE_CHECKING

from twinsvm.cli import options, score_formatting
from twinsvm.cli.flags import format_findings
from twinsvm.cli.models import (
    describe_columns,
    describe_stored_rows,
    get_unused_columns,
    open_model,
)
from twinsvm.cli.output import print_fields, print_findings, print_json, print_line, print_rows
from twinsvm.runtime.formatting import format_count, format_values, quote_value

if TYPE_CHECKING:
    import pandas as pd

    from twinsvm.auto.estimators.base import TableEstimator

_LEADERBOARD_ROWS = 5
_METRIC_NAMES = {
    "classification": ("accuracy", "balanced_accuracy"),
    "regression": ("rmse", "mae", "r2", "coverage"),
}
_HEADINGS = {"accuracy": "Accuracy", "mae": "MAE", "r2": "R²", "coverage": "Coverage"}


def inspect(model_file: options.ModelFile, *, as_json: options.Json = False) -> None:
    """Describe a saved model and the columns that it needs.

    \b
    Example:
      twinsvm inspect churn.twinsvm
    """  # noqa: D301
    from twinsvm.io.model_file.training_rows import count_training_rows

    model = open_model(model_file)
    stored_row_count = count_training_rows(model)
    if as_json:
        print_json(_serialise_model(model) | {"stored_training_rows": stored_row_count})
        return
    print_fields([*_describe_model(model), ("File", describe_stored_rows(model, stored_row_count))])
    if (leaderboard := model.leaderboard) is not None:
        print_line()
        _print_leaderboard(leaderboard)
    print_findings(model.findings_)


def _serialise_model(model: TableEstimator) -> dict[str, object]:
    schema, names, score = model.schema_, model.class_names, model.recorded_score_
    metric = None if score is None else score.primary_metric
    classes = {
        "classes": len(names),
        "class_names": names,
        "probabilities": model.has_probabilities,
        "positive": _get_positive_name(model),
        "threshold": model.decision_threshold,
    }
    return {
        "task": model.task,
        "model": model.describe_model(),
        "parameters": {
            name: value if isinstance(value, str | int | float | None) else str(value)
            for name, value in model.model_params.items()
        },
        "features": len(schema.used_indices),
        **({"intervals": model.has_intervals} if model.task == "regression" else classes),
        "target": None if schema.origin is None else schema.origin.target,
        "columns": {column.name: column.kind for column in schema.columns},
        "left_out": get_unused_columns(schema),
        "notes": format_findings(model.findings_),
        "rows": score and score.row_count,
        **{name: score and score.metrics.get(name) for name in _METRIC_NAMES[model.task]},
        "metric": metric and score_formatting.serialise_metric(metric, names),
        "method": score and score.method,
    }


def _describe_model(model: TableEstimator) -> list[tuple[str, str]]:
    schema, names, score = model.schema_, model.class_names, model.recorded_score_
    label = (
        f"{quote_value(schema.origin.target)}, " if schema.origin and schema.origin.target else ""
    )
    target = ("Label", f"{label}{len(names)} classes: {format_values(names, 30)}")
    fields = [
        ("Task", model.task),
        ("Model", model.describe_model()),
        ("Parameters", ", ".join(f"{name}={value}" for name, value in model.model_params.items())),
        ("Target", f"{label}a number") if model.task == "regression" else target,
        *describe_columns(schema),
    ]
    if score:
        fields += score_formatting.describe_metric(score.primary_metric, names)
        for name, heading in _HEADINGS.items():
            if name in score.metrics and name != score.primary_metric.name:
                metric = replace(score.primary_metric, name=name)
                fields.append((heading, metric.format_value(score.metrics[name])))
        fields.append(
            ("", f"measured by {score.method}; trained on {format_count(score.row_count, 'row')}")
        )
    threshold, positive = model.decision_threshold, _get_positive_name(model)
    if threshold is not None and positive is not None:
        fields.append(score_formatting.describe_threshold(threshold, positive))
    return fields


def _get_positive_name(model: TableEstimator) -> str | None:
    return None if model.positive_index is None else model.class_names[model.positive_index]


def _print_leaderboard(leaderboard: pd.DataFrame) -> None:
    is_leader = leaderboard.reset_index().index < _LEADERBOARD_ROWS
    records = leaderboard[(leaderboard["weight"] > 0) | is_leader].to_numpy()
    rows = [[f"{v:.3g}" if isinstance(v, float) else v for v in row] for row in records]
    print_rows([list(leaderboard), *rows])
