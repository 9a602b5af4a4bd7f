"""The threshold, and a refitted model that has the calibration of the cross-validated one."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import generate_blobs
from scipy.special import expit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score, f1_score
from small_search import small_search  # noqa: F401  A fixture.

from twinsvm import AutoSVM, load, save
from twinsvm.runtime.messages import InputError


def make_rare_class(rows, seed):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(rows, 8))
    return X, rng.random(rows) < expit(-4.2 + X[:, 0] + 0.7 * X[:, 1])


@pytest.fixture(scope="module")
def loans():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    return X, np.where(rng.random(400) < expit(2 * X[:, 0] - 1.5), "bad", "good")


def test_balanced_threshold_matches_logistic_regression():
    new, truth = make_rare_class(10_000, 999)
    scores, reference_scores = [], []
    for X, y in (make_rare_class(1400, seed) for seed in range(3)):
        fitted = AutoSVM(scoring="balanced_accuracy", cv=3).fit(X, y)
        assert fitted.threshold_ == pytest.approx(y.mean())
        scores.append(balanced_accuracy_score(truth, fitted.predict(new)))
        reference = LogisticRegression(class_weight="balanced").fit(X, y)
        reference_scores.append(balanced_accuracy_score(truth, reference.predict(new)))
    assert min(scores) > 0.6
    assert np.mean(scores) > np.mean(reference_scores) - 0.02


def test_refit_preserves_calibration_of_bias_dominated_margins(monkeypatch):
    monkeypatch.setattr("twinsvm.auto.search.global_tuning._GAMMA_RANGE", range(-9, -8))
    monkeypatch.setattr(
        "twinsvm.auto.search.global_tuning._INITIAL_GAMMAS", {"rbf": [-9], "laplacian": [-9]}
    )
    monkeypatch.setattr("twinsvm.auto.search.global_tuning._C_RANGE", range(-8, -7))
    monkeypatch.setattr("twinsvm.auto.search.global_tuning._INITIAL_CS", [-8])
    X, y = make_rare_class(1400, 0)
    probabilities = AutoSVM().fit(X, y).predict_proba(make_rare_class(5000, 1)[0])[:, 1]
    assert probabilities.mean() == pytest.approx(y.mean(), abs=0.01)
    assert probabilities.std() > 0.01


@pytest.mark.usefixtures("small_search")
def test_threshold_changes_without_refit_and_is_saved(loans, tmp_path):
    X, y = loans
    fitted = AutoSVM().fit(X, y)
    probability = fitted.predict_proba(X)[:, 0]
    assert (fitted.positive_, fitted.threshold_) == ("bad", 0.5)
    for threshold in (0, 0.2, probability[7], 1):
        fitted.set_params(threshold=threshold)
        assert_array_equal(fitted.predict(X) == "bad", probability >= threshold)
    save(fitted.set_params(threshold=0.9, positive="good"), tmp_path / "m")
    loaded = load(tmp_path / "m")
    assert_array_equal(loaded.predict(X) == "good", 1 - probability >= 0.9)
    assert_array_equal(loaded.decision_function(X) > 0, loaded.predict(X) == "good")
    assert_allclose(loaded.predict_proba(X)[:, 0], probability)


@pytest.mark.usefixtures("small_search")
def test_scoring_and_class_weight_change_only_threshold():
    X, y = generate_blobs(6000, standard_deviation=2.0)
    keep = (y == 0) | (np.arange(6000) % 8 == 0)
    X, y = X[keep], y[keep]
    default, *tuned = (
        AutoSVM(**options).fit(X[:900], y[:900])
        for options in ({}, {"scoring": "f1"}, {"class_weight": {1: 3}})
    )
    for fitted in tuned:
        assert_array_equal(fitted.predict_proba(X), default.predict_proba(X))
        assert (
            f1_score(y[900:], fitted.predict(X[900:]))
            > f1_score(y[900:], default.predict(X[900:])) + 0.03
        )
    assert_array_equal(tuned[1].predict(X), default.predict_proba(X)[:, 1] > 0.25)


def test_scoring_uses_minority_string_label_as_positive():
    X, y = generate_blobs(1200, standard_deviation=2.0)
    y = (y == 1) & (np.arange(1200) % 4 == 0)
    model = AutoSVM(scoring="f1").fit(X, y)
    by_number = model.predict(X)
    by_text = AutoSVM(scoring="f1").fit(X, np.where(y, "churns", "stays")).predict(X)
    assert np.mean(by_number == (by_text == "churns")) > 0.95
    assert (by_text == "churns").sum() > 1.3 * model.set_params(threshold=0.5).predict(X).sum()


@pytest.mark.parametrize("scoring", [None, "roc_auc"])
@pytest.mark.usefixtures("small_search")
def test_costs_set_threshold(loans, scoring):
    fitted = AutoSVM(class_weight={"bad": 5}, scoring=scoring).fit(*loans)
    assert fitted.threshold_ == pytest.approx(1 / 6)


@pytest.mark.usefixtures("small_search")
def test_balanced_scoring_and_class_weight_apply_once(loans):
    fitted = AutoSVM(class_weight="balanced", scoring="balanced_accuracy").fit(*loans)
    assert fitted.threshold_ == pytest.approx(np.mean(loans[1] == "bad"))


@pytest.mark.parametrize(
    ("params", "n_classes", "message"),
    [
        ({"scoring": "recall"}, 2, "predicting every row positive.*f1 or balanced_accuracy"),
        ({"scoring": "precision"}, 2, "f1 or balanced_accuracy"),
        ({"scoring": "f1"}, 3, "for two classes.*f1_macro"),
        ({"scoring": "r2"}, 2, "no metric 'r2' for a classifier"),
        ({"scoring": "f1", "class_weight": {1: 5}}, 2, "each set the threshold"),
        ({"scoring": "f1_macro", "class_weight": "balanced"}, 3, "each set the threshold"),
        ({"scoring": "balanced_accuracy", "class_weight": {1: 5}}, 2, "each set the threshold"),
        ({"positive": 7}, 2, "the classes are '0', '1'"),
        ({"threshold": 1.5}, 2, "from 0 to 1"),
        ({"threshold": 0.3}, 3, "for two classes"),
    ],
)
def test_invalid_decision_params_name_alternatives(params, n_classes, message):
    with pytest.raises(InputError, match=message):
        AutoSVM(**params).fit(np.arange(30)[:, None], np.arange(30) % n_classes)


@pytest.mark.usefixtures("small_search")
def test_notes_report_underpredicted_class():
    (note,) = AutoSVM().fit(*make_rare_class(1400, 0)).notes_
    assert "rarely predicts the rare class 'True'" in note
