"""What `train` prints about the table, the model and its score, as text and as JSON."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from twinsvm.auto.assessment import Assessment, ClassificationAssessment, RegressionAssessment
from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.auto.metrics.primary_metric import RecordedScore, format_quantity
from twinsvm.cli import score_formatting
from twinsvm.cli.flags import format_findings
from twinsvm.cli.models import describe_columns, get_unused_columns
from twinsvm.cli.score_formatting import Fields
from twinsvm.io.tables import LabelledTable
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.formatting import format_count, join_phrases, quote_value


@dataclass(frozen=True)
class TrainingSummary[Result: Assessment]:
    """The parts that both tasks share. A subclass adds its target and its scores."""

    table: LabelledTable
    model: TableEstimator
    assessment: Result

    def build_recorded_score(self) -> RecordedScore:
        """Return the score to save with the model."""
        result = self.assessment
        values = self._get_metric_values()
        return RecordedScore(
            row_count=len(self.table.y),
            method=result.method,
            primary_metric=result.headline,
            metrics={name: value for name, value in values.items() if value is not None},
            class_totals=self._compute_class_totals(),
        )

    def serialise(self) -> dict[str, object]:
        """Return the object that --json prints."""
        table, model, result = self.table, self.model, self.assessment
        return {
            "task": table.task,
            "rows": len(table.y),
            "features": len(model.schema_.used_indices),
            **self._serialise_scores(),
            **{
                key: metric and score_formatting.serialise_metric(metric, model.class_names)
                for key, metric in (
                    ("new_value_score", result.new_value_score),
                    ("known_value_score", result.known_value_score),
                )
            },
            "method": result.method,
            "model": model.describe_model(),
            "target": table.target,
            "left_out": get_unused_columns(model.schema_) | table.excluded_columns,
            "notes": format_findings(model.findings_),
        }

    def describe(self, source: str) -> Fields:
        """Return the lines of the text output."""
        table = self.table
        return [
            ("Table", f"{source}: {format_count(len(table.y), 'row')}"),
            *self._describe_target(),
            *describe_columns(self.model.schema_),
            *(
                ("Left out", f"{quote_value(name)}: {reason}")
                for name, reason in table.excluded_columns.items()
            ),
            ("Model", self.model.describe_model()),
            *self._describe_scores(),
        ]

    def _compute_class_totals(self) -> FloatArray | None:
        return None

    def _get_metric_values(self) -> dict[str, float | None]:
        raise NotImplementedError

    def _serialise_scores(self) -> dict[str, object]:
        raise NotImplementedError

    def _describe_target(self) -> Fields:
        raise NotImplementedError

    def _describe_scores(self) -> Fields:
        raise NotImplementedError


class _RegressionSummary(TrainingSummary[RegressionAssessment]):
    def _get_metric_values(self) -> dict[str, float | None]:
        return {name: metric.value for name, metric in self.assessment.metrics.items()}

    def _serialise_scores(self) -> dict[str, object]:
        metrics = self.assessment.metrics
        intervals = {f"{name}_interval": metric.interval for name, metric in metrics.items()}
        scores = score_formatting.serialise_errors(self.assessment, metrics)
        return scores | {"coverage_interval": None} | intervals

    def _describe_target(self) -> Fields:
        low, median, high = map(format_quantity, np.quantile(self.table.y, [0, 0.5, 1]))
        return [
            ("Task", "regression (--task classification overrules it)"),
            ("Target", f"{quote_value(self.table.target)}, from {low} to {high}, median {median}"),
        ]

    def _describe_scores(self) -> Fields:
        result = self.assessment
        errors = score_formatting.describe_errors(result, result.metrics)
        return [*errors[:2], ("", f"measured by {result.method}"), *errors[2:]]


class _ClassificationSummary(TrainingSummary[ClassificationAssessment]):
    def _compute_class_totals(self) -> FloatArray:
        codes = np.unique_inverse(np.asarray(self.table.y)).inverse_indices
        return np.bincount(codes, self.table.weights).astype(np.float64)

    def _count_classes(self) -> dict[str, int]:
        counts = np.unique_counts(np.asarray(self.table.y)).counts.tolist()
        return dict(zip(self.table.origin.spellings, counts, strict=True))

    def _get_metric_values(self) -> dict[str, float | None]:
        result = self.assessment
        return {"accuracy": result.accuracy, "balanced_accuracy": result.balanced_accuracy}

    def _serialise_scores(self) -> dict[str, object]:
        model, result = self.model, self.assessment
        return {
            "classes": len(model.classes_),
            "class_counts": self._count_classes(),
            **self._get_metric_values(),
            "accuracy_interval": list(result.interval),
            "baseline": result.baseline,
            **score_formatting.serialise_scores(
                result, result.headline, model.decision_threshold, model.class_names
            ),
        }

    def _describe_target(self) -> Fields:
        counts = self._count_classes()
        classes = join_phrases((f"{name} ({count:,})" for name, count in counts.items()), 10)
        return [
            ("Task", "classification (--task regression overrules it)"),
            ("Label", f"{quote_value(self.table.target)}, {len(counts)} classes: {classes}"),
        ]

    def _describe_scores(self) -> Fields:
        result, names, metric = self.assessment, self.model.class_names, self.assessment.headline
        accuracy, balanced = score_formatting.describe_accuracy(
            result, result.metric_spec, result.interval
        )
        return [
            *score_formatting.describe_metric(metric, names),
            ("", f"measured by {result.method}"),
            *score_formatting.describe_costs(result.metric_spec, names),
            *([] if metric.name == "accuracy" else [accuracy]),
            *([] if metric.name == "balanced_accuracy" else [balanced]),
            *score_formatting.describe_ranking(result, names),
            *self._describe_threshold(),
        ]

    def _describe_threshold(self) -> Fields:
        """Return the saved model's threshold, and how the positive class fares at it."""
        result = self.assessment
        threshold, positive = self.model.decision_threshold, result.positive_index
        if threshold is None or positive is None:
            return []
        outcome = score_formatting.format_recall_and_precision(
            result.at_threshold(threshold), positive
        )
        fields = [
            score_formatting.describe_threshold(threshold, self.model.class_names[positive]),
            ("", f"held-out rows at that threshold: {outcome}"),
        ]
        if others := result.format_threshold_range(threshold):
            fields.append(("", f"the scores above are at each fold's own threshold ({others})"))
        return fields


SUMMARY_TYPES: dict[str, type[TrainingSummary[Any]]] = {
    "classification": _ClassificationSummary,
    "regression": _RegressionSummary,
}
"""By task."""
