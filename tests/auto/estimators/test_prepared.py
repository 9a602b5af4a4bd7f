from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression, PoissonRegressor, Ridge, RidgeClassifier
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC, SVR

from twinsvm import IPTSVM, SSVR, Prepared, explain, load, save
from twinsvm.columns.findings import create_finding
from twinsvm.runtime.messages import InputError, Message, Option


@pytest.fixture(scope="module")
def table():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"size": rng.normal(size=200), "colour": rng.choice(["red", "blue"], 200)})
    score = X["size"] + (X["colour"] == "red") + 0.1 * rng.normal(size=200)
    return X, np.array([*"dcba"])[np.digitize(score, [-0.5, 0.5, 1.5])], score.to_numpy()


@pytest.mark.parametrize(
    ("estimator", "has_probabilities"),
    [
        (IPTSVM(), False),
        (LogisticRegression(), True),
        (RandomForestClassifier(10, random_state=0), True),
        (KNeighborsClassifier(), True),
        (SVC(decision_function_shape="ovo"), False),
        (VotingClassifier([("svc", SVC())]), False),
        (make_pipeline(StandardScaler(), LogisticRegression()), True),
        (GridSearchCV(SVC(), {"C": [1, 10]}, cv=2), False),
    ],
    ids=lambda value: type(value).__name__,
)
def test_prepared_wraps_any_classifier(table, estimator, has_probabilities):
    X, y, _ = table
    model = Prepared(estimator).fit(X, y)
    assert model.score(X, y) > 0.8
    codes, scores = model.predict_features(model.prepare_features(X))
    assert_array_equal(model.classes_[codes], model.predict(X))
    assert scores.shape == (200, 4)
    assert hasattr(model, "predict_proba") == model.has_probabilities == has_probabilities
    if has_probabilities:
        expected = model.estimator_.predict_proba(model.preparation_.transform(X))
        assert_array_equal(model.predict_proba(X), expected)
    assert_allclose(explain(model, X[:2], label="a").sum(axis=1), scores[:2, 0], atol=1e-4)


def test_prepared_passes_target_unchanged_to_other_regressors(table):
    X, _, score = table
    assert Prepared(PoissonRegressor(alpha=0)).fit(X, np.exp(score)).score(X, np.exp(score)) > 0.9


def test_prepared_ignores_cache_directory_of_pipeline(table, tmp_path):
    X, y, _ = table
    pipeline = make_pipeline(StandardScaler(), LogisticRegression(), memory=str(tmp_path))
    assert Prepared(pipeline).fit(X, y).score(X, y) > 0.8


@pytest.mark.parametrize("uses_routing", [False, True])
def test_prepared_passes_weights_to_last_pipeline_step(table, uses_routing):
    X, y, _ = table
    weights = np.where(y == "a", 10.0, 1.0)
    expected = Prepared(RidgeClassifier()).fit(X, y, weights).decision_function(X)
    with sklearn.config_context(enable_metadata_routing=uses_routing):
        ridge = RidgeClassifier()
        ridge = ridge.set_fit_request(sample_weight=True) if uses_routing else ridge
        model = Prepared(make_pipeline(ridge)).fit(X, y, weights)
    assert_allclose(model.decision_function(X), expected)


def test_prepared_rejects_weights_that_estimator_does_not_support(table):
    with pytest.raises(InputError, match="KNeighborsClassifier does not support `sample_weight`"):
        Prepared(KNeighborsClassifier()).fit(*table[:2], np.ones(200))


def test_prepared_passes_groups_to_group_splitter(table):
    X, y, _ = table
    groups = np.arange(200) % 10
    model = Prepared(GridSearchCV(SVC(), {"C": [1, 10]}, cv=GroupKFold(2))).fit(X, y, groups=groups)
    expected = GridSearchCV(SVC(), {"C": [1, 10]}, cv=GroupKFold(2))
    expected.fit(model.prepare_features(X), y, groups=groups)
    assert model.estimator_.best_score_ == pytest.approx(expected.best_score_)


@pytest.mark.parametrize("params", [{}, {"kernel": "linear"}, {"smoothing": 5}], ids=str)
@pytest.mark.parametrize(("scale", "offset"), [(0.05, 0.1), (5, 2000), (1e-6, 0), (1e9, -1e10)])
def test_prepared_ssvr_is_equivariant_to_target_scale_and_offset(table, params, scale, offset):
    X, _, score = table
    y, exact = scale * score + offset, Prepared(SSVR(tol=1e-9, **params))
    expected = exact.fit(X, score).predict(X)
    assert_allclose((exact.fit(X, y).predict(X) - offset) / scale, expected, atol=1e-4)
    assert Prepared(SSVR(**params)).fit(X, y).score(X, y) > 0.95


def test_prepared_task_follows_estimator(table):
    X, y, score = table
    classifier, regressor = Prepared(IPTSVM()), Prepared(SSVR())
    assert (classifier.task, regressor.task) == ("classification", "regression")
    assert classifier.fit(X, y).class_names == [*"abcd"]
    assert regressor.fit(X, score).class_names == []
    assert not hasattr(regressor, "classes_")


def test_prepared_ssvr_predicts_constant_target(table):
    assert_allclose(Prepared(SSVR()).fit(table[0], np.full(200, 7.1)).predict(table[0]), 7.1)


@pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.OutOfRangeWarning")
@pytest.mark.parametrize(
    ("estimator", "is_linear"),
    [
        (SSVR(kernel="linear", epsilon=0), True),
        (Ridge(), True),
        (make_pipeline(StandardScaler(), Ridge()), True),
        (GridSearchCV(Ridge(), {"alpha": [0.1, 1]}), True),
        (SSVR(), False),
        (SVR(), False),
    ],
    ids=str,
)
def test_prepared_extrapolates_only_with_linear_model(estimator, is_linear):
    years = np.random.default_rng(0).uniform(2000, 2020, 300)
    model = Prepared(estimator).fit(pd.DataFrame({"year": years}), 3 * (years - 2000))
    predictions = model.predict(pd.DataFrame({"year": [2030.0, 2050.0]}))
    if is_linear:
        assert_allclose(predictions, [90, 150], rtol=0.05)
    else:
        assert predictions[0] == predictions[1]


@pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.OutOfRangeWarning")
def test_saved_linear_model_extrapolates(table, tmp_path):
    X, _, score = table
    save(Prepared(SSVR(kernel="linear")).fit(X, score), tmp_path / "model")
    new_row = pd.DataFrame({"size": [20.0], "colour": ["blue"]})
    assert load(tmp_path / "model").predict(new_row) == pytest.approx(20, rel=0.05)


@pytest.mark.parametrize(
    "damage",
    [
        {"message": None},
        {"message": Message((3,))},
        {"message": Message((Option("column_kinds", []),))},
        {"severity": "fatal"},
        {"parameters": None},
    ],
    ids=str,
)
def test_save_rejects_invalid_finding(table, damage, tmp_path):
    model = Prepared(IPTSVM()).fit(*table[:2])
    model.findings_ = [replace(create_finding("sample", "A note."), **damage)]
    with pytest.raises(ValueError, match="findings_ is invalid"):
        save(model, tmp_path / "model")
