import numpy as np
import pandas as pd
import pytest

from twinsvm import SSVM, SSVR, AutoSVR, Prepared, suspect_labels
from twinsvm.auto.label_quality.target_outliers import rank_outliers


@pytest.mark.parametrize("model", [AutoSVR(cv=3), Prepared(SSVR()), SSVR()], ids=repr)
def test_suspect_labels_ranks_wrong_targets_first(model):
    rng, wrong_rows = np.random.default_rng(0), [5, 70, 180]
    X = pd.DataFrame(rng.uniform(-2, 2, (300, 2)), np.arange(300) + 1000, ["a", "b"])
    y = 50 + 3 * X["a"].to_numpy() + rng.normal(0, 0.3, 300)
    y[wrong_rows] += [5, -5, 5]
    suspects = suspect_labels(X, y, model=model)
    assert sorted(suspects.query("flagged")["row"]) == sorted(suspects["row"][:3]) == wrong_rows
    assert suspects.index.equals(X.index[suspects["row"]])
    assert suspects["given_target"].tolist() == y[suspects["row"]].tolist()
    is_covered = suspects["given_target"].between(suspects["lower"], suspects["upper"])
    assert 0.88 < is_covered.mean() < 0.93
    assert (suspects["distance"][~is_covered] >= 1).all()


def test_rank_outliers_scales_errors_by_interval_width():
    targets, predictions = np.array([30.0, 4, 0, 7, 2]), np.array([10, 0, 0, np.nan, 1])
    bounds = np.array([[0, 20], [-1, 1], [0, 0], [np.nan, np.nan], [0, 5]])
    suspects = rank_outliers(targets, predictions, bounds)
    assert suspects["row"].tolist() == [1, 0, 4, 2, 3]
    assert suspects["distance"].tolist() == [4, 2, 0.25, 0, 0]
    assert suspects["flagged"].tolist() == [True, False, False, False, False]


def test_suspect_labels_rejects_plain_classifier():
    with pytest.raises(ValueError, match="AutoSVM or a regressor; got SSVM"):
        suspect_labels(np.eye(4), [0, 0, 1, 1], model=SSVM())
