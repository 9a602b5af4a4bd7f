"""Migrate the records of format version 1 to version 2, so that they predict as they did.

Version 1 stored no range for a column, so these models clip no values.
"""

from typing import Any

import numpy as np

import twinsvm
from twinsvm.auto.data.background import build_background_from_basis
from twinsvm.columns.parsing.dictionary import get_loose_key
from twinsvm.fitted.predictor import Predictor
from twinsvm.io.model_file.record import Fields, Migration, Record, migrate_records
from twinsvm.io.model_file.registry import build_objects, migrate_version_2

_VERSION_2_KINDS = ("number", "date", "category", "text", "unused", "time")
_MISSING_LEVEL = ""
_ASSUMED_MISSING_FRACTION = 0.5  # Version 1 stored whether a column had missing values, no count.
_UNKNOWN_SOLVER = "not recorded in this model's file"


def migrate_version_1(model: Record) -> Record:
    """Return the version 2 form of a model."""
    migrations: dict[str, Migration] = {
        **dict.fromkeys(twinsvm.PLAIN_CLASSIFIERS, _migrate_plain_model),
        "Preparation": _migrate_preparation,
        "Predictor": _migrate_predictor,
        "Prepared": _migrate_prepared,
        "AutoSVM": _migrate_auto_svm,
    }
    return migrate_records(model, migrations)


def _update_record(record: Record, **fields: Any) -> Record:
    return Record(record.name, record.fields | fields)


def _migrate_predictor(old: Record) -> tuple[Record, Record | None]:
    """Return a predictor and its preparation, which version 2 stores separately."""
    fields = {key: old[key] for key in ("classes", "width", "members", "calibration")}
    if calibration := old["calibration"]:
        # One shift served all the margins of a member.
        rule = old["members"][0]["rule"]
        has_plane_pairs = rule["planes"][0, 1] >= 0 and rule["kind"] != "margin"
        margin_count = len(rule["planes"]) // (2 if has_plane_pairs else 1)
        fields["calibration"] = Record(
            "Calibration",
            {key: calibration[key] for key in ("slopes", "weights", "power", "bias", "floor")}
            | {
                "shifts": tuple(np.outer(calibration["shifts"], np.ones(margin_count))),
                "decision_weights": calibration["preference"],
            },
        )
    return Record("Predictor", fields), old["preparation"]


def _migrate_plain_model(old: Record) -> Record:
    if not (attributes := old["attributes"]):
        return old
    predictor, _ = attributes["predictor_"]
    additions = {"predictor_": predictor, "solver_": _UNKNOWN_SOLVER}
    return _update_record(old, attributes=attributes | additions)


def _migrate_prepared(old: Record) -> Record:
    attributes = old["attributes"]
    estimator = attributes["estimator_"]
    predictor = estimator["attributes"]["predictor_"]
    shared = _migrate_table_attributes(attributes, attributes["preparation_"], predictor)
    return _update_record(old, attributes=shared | {"estimator_": estimator})


def _migrate_auto_svm(old: Record) -> Record:
    predictor, preparation = old["attributes"]["predictor_"]
    attributes = _migrate_table_attributes(old["attributes"], preparation, predictor)
    # Version 1 summed the Brier score over two classes too, where scikit-learn halves it.
    factor = 0.5 if len(predictor["classes"]) == 2 else 1.0
    trials = [trial | {"brier": factor * trial["brier"]} for trial in old["attributes"]["trials_"]]
    # Version 1 lacks the class sizes, so they are estimated from the mean probabilities.
    probabilities = _build_predictor(predictor).predict_scores(attributes["background_"])
    attributes |= {
        "predictor_": predictor,
        "solver_": _UNKNOWN_SOLVER,
        "trials_": trials,
        "class_totals_": probabilities.sum(axis=0),
    }
    return _update_record(old, attributes=attributes)


def _build_predictor(record: Record) -> Predictor:
    predictor: Predictor = build_objects(migrate_version_2(record))
    predictor.check()
    return predictor


def _migrate_table_attributes(old: Fields, preparation: Record, predictor: Record) -> Fields:
    """Return the attributes that `Prepared` and `AutoSVM` share."""
    score = None
    if origin := old.get("origin_"):
        labels = [str(label) for label in predictor["classes"].tolist()]
        # A refitted model kept the spellings and the score of its first labels.
        is_current = list(map(get_loose_key, labels)) == list(
            map(get_loose_key, origin["spellings"])
        )
        fields = {key: origin[key] for key in ("target", "separator", "first_index")} | {
            "columns": tuple(origin["columns"]),
            "has_header": origin["named"],
            "conventions": origin["habits"],
            "missing": tuple(origin["missing"]),
            "spellings": tuple(origin["spellings"] if is_current else labels),
        }
        schema = _update_record(
            preparation["schema"], origin=Record("Origin", fields), conventions=origin["habits"]
        )
        preparation = _update_record(preparation, schema=schema)
        if is_current:
            absent = {"headline": None, "class_totals": None}
            score = Record("RecordedScore", absent | origin["score"])
    return {
        "preparation_": preparation,
        "findings_": [
            Record("Finding", {"topic": "note", "text": text, "caution": False})
            for text in old.get("notes_", ())
        ],
        "background_": build_background_from_basis(_build_predictor(predictor)),
        "recorded_score_": score,
    }


def _migrate_preparation(old: Record) -> Record:
    columns = old["columns"]
    kinds = [column["kind"] for column in columns]
    schema = Record(
        "Schema",
        {
            "names": tuple(column["name"] for column in columns) if old["named"] else None,
            "kind_codes": np.array([_VERSION_2_KINDS.index(kind) for kind in kinds], np.int8),
            "reasons": {i: c["reason"] for i, c in enumerate(columns) if c["kind"] == "unused"},
            "conventions": {},
            "stays_sparse": old["sparse"],
            "origin": None,
        },
    )
    if old["sparse"]:
        scales = np.array([column["scale"] for column in columns], float)
        return Record("SparsePreparation", {"schema": schema, "scales": scales, "limit": np.inf})
    had_missing = [column["flag"] or _MISSING_LEVEL in column["levels"] for column in columns]
    fields = {
        "schema": schema,
        "scaling": _build_scaling([c for c in columns if c["kind"] in ("number", "date")]),
        "calendars": {},
        "encoders": {
            index: Record(
                "CategoryEncoder",
                {"levels": column["levels"], "n_indicators": len(column["levels"]), "scores": None},
            )
            for index, column in enumerate(columns)
            if column["kind"] == "category"
        },
        "missing_shares": _ASSUMED_MISSING_FRACTION * np.array(had_missing),
        "n_rows": 1,
    }
    return Record("DensePreparation", fields)


def _build_scaling(columns: list[Record]) -> Record:
    asinh_parameters = [column["tamed"] or (0.0, 1.0) for column in columns]
    fields = {
        "lows": np.full(len(columns), -np.inf),
        "highs": np.full(len(columns), np.inf),
        "centres": np.array([column["centre"] for column in columns], float),
        "scales": np.array([column["scale"] for column in columns], float),
        "compressed": np.array([bool(column["tamed"]) for column in columns], bool),
        "asinh_centres": np.array([centre for centre, _ in asinh_parameters], float),
        "asinh_scales": np.array([scale for _, scale in asinh_parameters], float),
    }
    return Record("Scaling", fields)
