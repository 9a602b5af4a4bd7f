import numpy as np
import pytest

from twinsvm.io.model_file.auto_records import MIGRATIONS
from twinsvm.io.model_file.record import Record, migrate_records


def build_version_2_auto_svm(classes, class_totals, recorded_score=None):
    calibration = Record("Calibration", {"decision_weights": np.ones(len(classes))})
    fields = {"classes": np.array(classes), "width": 1, "members": (), "calibration": calibration}
    attributes = {
        "predictor_": Record("Predictor", fields),
        "class_totals_": np.array(class_totals, float),
        "recorded_score_": recorded_score,
    }
    return Record("AutoSVM", {"parameters": {}, "attributes": attributes})


@pytest.mark.parametrize(
    ("classes", "class_totals", "expected"),
    [(["no", "yes"], [48, 52], 0), ([0, 1], [10, 90], 1), (["a", "b", "c"], [1, 2, 3], None)],
)
def test_migration_keeps_positive_class_of_version_2(classes, class_totals, expected):
    model = migrate_records(build_version_2_auto_svm(classes, class_totals), MIGRATIONS)
    head = model["attributes"]["predictor_"]["head"]
    assert head["positive_index"] == expected
    assert not head["is_positive_ambiguous"]


def test_migration_fills_score_fields_that_version_1_lacked():
    fields = {"rows": 200, "accuracy": 0.9, "balanced_accuracy": 0.8, "method": "a holdout"}
    old_score = Record("RecordedScore", fields | {"headline": None, "class_totals": None})
    model = migrate_records(build_version_2_auto_svm([0, 1], [30, 10], old_score), MIGRATIONS)
    score = model["attributes"]["recorded_score_"]
    assert (score["primary_metric"]["name"], score["primary_metric"]["value"]) == ("accuracy", 0.9)
    assert score["class_totals"].tolist() == [150, 50]
