"""The stored names of predictors, local models and scores, and their migration from version 2."""

from dataclasses import replace

import numpy as np

from twinsvm.auto.metrics.primary_metric import PrimaryMetric, RecordedScore
from twinsvm.fitted.calibration import Calibration
from twinsvm.fitted.heads import ProbabilityHead, RegressionHead, RuleHead
from twinsvm.fitted.intervals import ConformalIntervals, ErrorModel
from twinsvm.fitted.local import LeafModels, LocalExpansion, LocalMember, Partition
from twinsvm.fitted.predictor import Predictor
from twinsvm.io.model_file.record import Fields, Migration, Record, RecordFormat, rename_record

FORMATS = (
    RecordFormat("predictor", Predictor, ("classes", "feature_count", "members", "head")),
    RecordFormat("rule_head", RuleHead, ()),
    RecordFormat(
        "probability_head",
        ProbabilityHead,
        ("calibration", "weights", "positive_index", "is_positive_ambiguous", "fixed_threshold"),
    ),
    RecordFormat(
        "calibration", Calibration, ("slopes", "shifts", "weights", "power", "bias", "floor")
    ),
    RecordFormat(
        "regression_head",
        RegressionHead,
        ("slopes", "shifts", "weights", "mean", "deviation", "limits"),
    ),
    RecordFormat(
        "conformal_intervals", ConformalIntervals, ("error_model", "coverages", "multiples")
    ),
    RecordFormat("error_model", ErrorModel, ("columns", "grid", "log_errors")),
    RecordFormat("local_member", LocalMember, ("expansion", "rule")),
    RecordFormat("local_expansion", LocalExpansion, ("kernel", "basis", "trees")),
    RecordFormat(
        "leaf_models",
        LeafModels,
        ("partition", "bounds", "basis_rows", "coef", "offsets", "scales", "gammas", "in_float64"),
    ),
    RecordFormat("partition", Partition, ("columns", "thresholds", "children")),
    RecordFormat(
        "primary_metric",
        PrimaryMetric,
        ("name", "value", "baseline", "baseline_code", "interval", "reason", "ratio_interval"),
    ),
    RecordFormat(
        "recorded_score",
        RecordedScore,
        ("row_count", "method", "primary_metric", "metrics", "class_totals"),
    ),
)


def _update_fields(record: Record, **fields: object) -> Record:
    return replace(record, fields=record.fields | fields)


def _migrate_calibration(old: Record) -> Record:
    """Return the head. `_migrate_auto_svm` adds its positive class."""
    fields = dict(old.fields)
    head = {
        "weights": fields.pop("decision_weights"),
        "calibration": Record("calibration", fields),
        "positive_index": None,
        "is_positive_ambiguous": False,
        "fixed_threshold": None,
    }
    return Record("probability_head", head)


def _migrate_predictor(old: Record) -> Record:
    fields = {"classes": old["classes"], "feature_count": old["width"], "members": old["members"]}
    return Record("predictor", fields | {"head": old["calibration"] or Record("rule_head", {})})


def _migrate_recorded_score(old: Record) -> Record:
    """Fill in the primary metric, which was always accuracy in version 1."""
    accuracy = {"name": "accuracy", "value": float(old["accuracy"]), "reason": ""}
    accuracy |= dict.fromkeys(["baseline", "baseline_code", "interval"])
    metric = old["headline"] or Record("primary_metric", accuracy)
    fields = {
        "row_count": old["rows"],
        "method": old["method"],
        "primary_metric": _update_fields(metric, ratio_interval=None),
        "metrics": {key: old[key] for key in ("accuracy", "balanced_accuracy")},
        "class_totals": old["class_totals"],
    }
    return Record("recorded_score", fields)


def _fill_class_totals(attributes: Fields, relative_sizes: np.ndarray) -> Fields:
    """Fill in the class totals of the recorded score, which version 1 lacked."""
    if not (score := attributes["recorded_score_"]) or score["class_totals"] is not None:
        return attributes
    totals = score["row_count"] * relative_sizes / relative_sizes.sum()
    return attributes | {"recorded_score_": _update_fields(score, class_totals=totals)}


def _migrate_prepared(old: Record) -> Record:
    if not (attributes := old["attributes"]):
        return old
    classes = attributes["estimator_"]["attributes"]["predictor_"]["classes"]
    return _update_fields(old, attributes=_fill_class_totals(attributes, np.ones(len(classes))))


def _migrate_auto_svm(old: Record) -> Record:
    """Store the positive class by the rule of version 2: 1 or True, or else the minority class."""
    if not (attributes := old["attributes"]):
        return old
    predictor, totals = attributes["predictor_"], attributes["class_totals_"]
    if len(labels := predictor["classes"].tolist()) == 2:
        index = labels.index(1) if 1 in labels else int(totals[1] <= totals[0])
        head = _update_fields(predictor["head"], positive_index=index)
        attributes = attributes | {"predictor_": _update_fields(predictor, head=head)}
    return _update_fields(old, attributes=_fill_class_totals(attributes, totals))


MIGRATIONS: dict[str, Migration] = {
    "Predictor": _migrate_predictor,
    "Calibration": _migrate_calibration,
    "LocalMember": rename_record("local_member"),
    "LocalExpansion": rename_record("local_expansion"),
    "CellModels": rename_record("leaf_models"),
    "Partition": rename_record("partition"),
    "Headline": rename_record("primary_metric", guess="baseline_code"),
    "RecordedScore": _migrate_recorded_score,
    "Prepared": _migrate_prepared,
    "AutoSVM": _migrate_auto_svm,
}
"""By the name of a version 2 record or estimator. The records within it are migrated first."""
