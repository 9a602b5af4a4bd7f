import tracemalloc
from dataclasses import replace
from itertools import product
from math import factorial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import Ridge
from sklearn.svm import SVC, SVR

import twinsvm
from twinsvm import IPTSVM, SSVM, SSVR, TBSVM, AutoSVM, AutoSVR, Prepared, explain
from twinsvm.auto.explanation import coalition_evaluators
from twinsvm.fitted.learned import LearnedExpansion

pytestmark = [
    pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.TableWarning"),
    pytest.mark.filterwarnings("ignore::twinsvm.DriftWarning"),
]


def compute_exact_values(score, row, background):
    """Return Shapley values by their definition, from a model's scores for raw tables."""
    count = background.shape[1]
    masks = list(product([False, True], repeat=count))
    coalitions = pd.concat([background] * len(masks), ignore_index=True)
    for name, taken in zip(background, np.repeat(masks, len(background), axis=0).T, strict=True):
        coalitions.loc[taken, name] = row[name]
    payoffs = dict(zip(masks, score(coalitions).reshape(len(masks), -1).mean(axis=1), strict=True))
    values = np.zeros(count)
    for mask, column in product(masks, range(count)):
        if not mask[column]:
            size, joined = sum(mask), (*mask[:column], True, *mask[column + 1 :])
            weight = factorial(size) * factorial(count - size - 1) / factorial(count)
            values[column] += weight * (payoffs[joined] - payoffs[mask])
    return np.r_[payoffs[masks[0]], values]


def make_table(n_rows, n_columns, n_classes=2):
    X, y = make_classification(
        n_rows, n_columns, n_informative=3, n_redundant=0, n_classes=n_classes, random_state=0
    )
    return pd.DataFrame(X).add_prefix("c"), y


@pytest.fixture(scope="module")
def loans():
    rng, count = np.random.default_rng(0), 400
    X = pd.DataFrame(rng.normal(size=(count, 5)), columns=["debt", "age", "pay", "term", "noise"])
    X["home"] = rng.choice(["own", "rent", "other"], count)
    risk = 2 * X["debt"] + 2 * X["age"] * X["pay"] + X["term"] + 2 * (X["home"] == "rent") - 2
    X.loc[::9, "term"] = np.nan
    y = np.where(risk + rng.normal(size=count) > 0, "bad", "good")
    X.index = [f"loan {n}" for n in range(count)]
    return X, y, AutoSVM(cv=2).fit(X.assign(constant=1), y)


def test_explain_is_exact_for_six_columns(loans):
    X, _, model = loans
    actual = explain(model, X[:3], background=X[50:70])
    assert list(actual) == ["baseline", *X]
    assert actual.index.equals(X.index[:3])
    for name, row in X[:3].iterrows():
        expected = compute_exact_values(lambda rows: model.predict_proba(rows)[:, 0], row, X[50:70])
        np.testing.assert_allclose(actual.loc[name], expected, atol=1e-4)


def test_background_represents_training_rows(loans):
    X, _, model = loans
    expected = [
        compute_exact_values(lambda rows: model.predict_proba(rows)[:, 0], row, X)
        for _, row in X[:4].iterrows()
    ]
    errors = abs(explain(model, X[:4]) - np.array(expected))
    assert errors.to_numpy().max() < 0.03
    assert errors["baseline"].max() < 0.005


def test_explanations_are_independent_of_batch(loans, tmp_path):
    X, _, model = loans
    twinsvm.save(model, tmp_path / "m.twinsvm")
    actual = explain(model, X[:60])
    np.testing.assert_allclose(actual.sum(axis=1), model.predict_proba(X[:60])[:, 0], atol=1e-12)
    reloaded = explain(twinsvm.load(tmp_path / "m.twinsvm"), X.iloc[[7, 2], ::-1])
    pd.testing.assert_frame_equal(reloaded, actual.iloc[[7, 2]], atol=1e-4)
    np.testing.assert_allclose(
        explain(model, X[:5], "good").iloc[:, 1:], -actual.iloc[:5, 1:], atol=1e-4
    )
    sizes = actual.abs().mean()
    assert sizes["noise"] < 0.1 * sizes["debt"]


class Doubled(SSVM):
    def decision_function(self, X):
        return 2 * super().decision_function(X)


@pytest.mark.parametrize(
    "estimator",
    [
        SSVM(kernel="linear"),
        TBSVM(kernel="linear"),
        IPTSVM(kernel="rbf"),
        SSVM(kernel="laplacian"),
        SSVM(kernel="poly"),
        Doubled(),
        SVC(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("n_classes", [2, 3])
def test_explain_uses_decision_values_without_probabilities(estimator, n_classes):
    X, y = make_table(90, 4, n_classes)
    model = Prepared(estimator).fit(X, y)

    def score(rows):
        return model.decision_function(rows).reshape(len(rows), -1)[:, -1]

    actual = explain(model, X[:1], n_classes - 1, background=X[10:20])
    np.testing.assert_allclose(
        actual.iloc[0], compute_exact_values(score, X.iloc[0], X[10:20]), atol=1e-6
    )


def test_explain_defaults_to_predicted_class():
    X, y = make_table(60, 4, n_classes=3)
    model = AutoSVM(cv=2).fit(X, y)
    np.testing.assert_allclose(explain(model, X).sum(axis=1), model.predict_proba(X).max(axis=1))
    expected = compute_exact_values(
        lambda rows: model.predict_proba(rows)[:, 1], X.iloc[0], X[5:15]
    )
    np.testing.assert_allclose(
        explain(model, X[:1], 1, background=X[5:15]).iloc[0], expected, atol=1e-4
    )


@pytest.mark.parametrize("estimator", [SSVM(), SVR()], ids=repr)
def test_sampled_permutations_approximate_exact_values(estimator):
    X, y = make_table(150, 9)
    model = Prepared(estimator).fit(X, y)
    score = getattr(model, "decision_function", model.predict)
    actual = explain(model, X[:6], background=X[20:40])
    expected = compute_exact_values(score, X.iloc[5], X[20:40])
    assert abs(actual.iloc[5] - expected).max() < 0.01 * abs(expected[1:]).sum()
    pd.testing.assert_frame_equal(explain(model, X[5:6], background=X[20:40]), actual[5:])


@pytest.fixture(scope="module")
def houses():
    rng, count = np.random.default_rng(0), 200
    X = pd.DataFrame(rng.normal(size=(count, 3)), columns=["area", "age", "noise"])
    X["district"] = rng.choice(["north", "south", "west"], count)
    root = (
        300 + 70 * X["area"] + 25 * X["area"] * np.sign(X["age"]) + 60 * (X["district"] == "west")
    )
    X.loc[::9, "age"] = np.nan
    return X, (root + rng.normal(0, 10, count)) ** 2


@pytest.mark.parametrize("model", [AutoSVR(cv=2), Prepared(SSVR()), SSVR(C=1e3)], ids=repr)
def test_explain_gives_exact_values_in_unit_of_target(houses, model):
    X, y = houses
    X = X[["area", "noise"]] if isinstance(model, SSVR) else X
    predicted = model.fit(X, y).predict(X)
    actual = explain(model, X[:2], background=X[50:60])
    for index, row in X[:2].iterrows():
        expected = compute_exact_values(model.predict, row, X[50:60])
        np.testing.assert_allclose(actual.loc[index], expected, atol=1e-4 * y.std())
    values = explain(model, X[:20])
    np.testing.assert_allclose(values.sum(axis=1), predicted[:20], atol=1e-5 * y.std())
    assert values.iloc[:, 1:].abs().mean().idxmax() == "area"


@pytest.mark.parametrize(
    ("kind", "n_outputs"), [("value", 1), ("square", 1), ("margin", 3)], ids=str
)
def test_explain_evaluates_learned_kernel_incrementally(houses, monkeypatch, kind, n_outputs):
    X, y = (part[:80] for part in houses)
    if kind == "margin":
        model = AutoSVM(cv=2, n_landmarks=20).fit(X, pd.qcut(y, 3, labels=False))
    else:
        model = AutoSVR(cv=2, n_landmarks=20).fit(X, y)
    members = [replace(m, rule=replace(m.rule, kind=kind)) for m in model.predictor_.members]
    assert all(isinstance(member.expansion, LearnedExpansion) for member in members)
    assert members[0].expansion.n_outputs == n_outputs
    model.predictor_ = replace(model.predictor_, members=tuple(members))
    monkeypatch.delattr(coalition_evaluators, "build_model_evaluator")

    def score(rows):
        return model.predict_proba(rows)[:, 1] if kind == "margin" else model.predict(rows)

    actual = explain(model, X[8:10], 1 if kind == "margin" else None, background=X[50:60])
    for index, row in X[8:10].iterrows():
        expected = compute_exact_values(score, row, X[50:60])
        np.testing.assert_allclose(actual.loc[index], expected, atol=1e-4 * score(X).std())


def test_explain_compresses_background_of_wide_table(monkeypatch):
    X, y = make_table(150, 400)
    model, step_counts = Prepared(SSVM()).fit(X[2:], y[2:]), []
    evaluate = coalition_evaluators._evaluate_radial_walks

    def count_steps(*arguments):
        step_counts.append(arguments[-1].size)
        evaluate(*arguments)

    expected = explain(model, X[:2], background=X[2:])
    monkeypatch.setattr(coalition_evaluators, "_evaluate_radial_walks", count_steps)
    actual = explain(model, X[:2])
    assert 0 < sum(step_counts) <= 2 * 4800  # 100 background rows would take 80,000 a row.
    np.testing.assert_allclose(actual.sum(axis=1), model.decision_function(X[:2]))
    reference = explain(model, X[:2], background=X[2:102])
    errors = [np.linalg.norm((each - expected).iloc[:, 1:]) for each in (actual, reference)]
    assert errors[0] < 2 * errors[1] < 0.2 * np.linalg.norm(expected.iloc[:, 1:])


def test_explain_matches_linear_closed_form():
    X, _ = make_table(333, 12)
    weights = np.random.default_rng(0).uniform(0.5, 2, len(X))
    slopes = np.arange(12.0)
    model = Prepared(Ridge(1e-9)).fit(X, X @ slopes + 7, weights)
    actual = explain(model, X[:3])
    means = np.average(X, axis=0, weights=weights)
    np.testing.assert_allclose(actual.iloc[:, 1:], slopes * (X[:3] - means), atol=1e-6)
    with pytest.raises(ValueError, match="regressor has no classes"):
        explain(model, X, label=1)


@pytest.mark.parametrize(
    "estimator",
    [SSVM(kernel="linear"), TBSVM(kernel="linear"), SSVM(kernel_map="implicit", n_landmarks=10)],
    ids=repr,
)
def test_background_holds_no_training_row_unless_model_does(estimator):
    X, y = make_table(400, 5)
    model = Prepared(estimator).fit(X, y)
    gaps = abs(model.preparation_.transform(X)[:, None] - model.background_).max(axis=2)
    assert gaps.min() > 0.01
    scores = model.decision_function(X)
    assert abs(explain(model, X[:1])["baseline"].item() - scores.mean()) < 0.2 * scores.std()


def test_background_excludes_heavily_weighted_row():
    X, y = make_table(400, 5)
    model = Prepared(SSVM(kernel="linear")).fit(X, y, np.r_[100, np.ones(399)])
    assert (
        abs(model.preparation_.transform(X)[:, None] - model.background_).max(axis=2).min() > 0.01
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf", "laplacian", "poly"])
def test_explain_matches_for_sparse_and_dense_rows(kernel):
    X = sparse.random_array((80, 500), density=0.02, random_state=0, format="csr")
    y = np.arange(80) % 2
    models = [SSVM(kernel=kernel, gamma=0.3, tol=1e-9).fit(rows, y) for rows in (X, X.toarray())]
    actual = explain(models[0], X[:3], background=X[2:8])
    expected = explain(models[1], X[:3].toarray(), background=X[2:8].toarray())
    pd.testing.assert_frame_equal(actual, expected, atol=1e-5)


def test_explain_keeps_wide_table_sparse():
    X = sparse.random_array((120, 20_000), density=0.0005, random_state=0, format="csr")
    model = Prepared(SSVM()).fit(X, np.arange(120) % 2)
    explain(model, X[:1])
    tracemalloc.start()
    actual = explain(model, X[:5])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 100 * 20_000  # The background alone, were it dense.
    np.testing.assert_allclose(actual.sum(axis=1), model.decision_function(X[:5]))


def test_explain_gives_text_and_date_one_value_each():
    rng = np.random.default_rng(0)
    y = np.arange(200) % 2
    words = rng.choice(["it", "was", "the", "food", "and", "so", "very", "we"], (200, 8))
    X = pd.DataFrame(
        {
            "review": [
                f"{' '.join(row)} {['awful', 'great'][k]}" for row, k in zip(words, y, strict=True)
            ],
            "baseline": pd.to_datetime(rng.integers(0, 900, 200), unit="D"),
        }
    )
    actual = explain(Prepared(SSVM()).fit(X, y), X)
    assert list(actual) == ["twinsvm_baseline", "review", "baseline"]
    assert ((actual["review"] > 0) == y).all()
    assert actual["baseline"].abs().mean() < 0.1 * actual["review"].abs().mean()


def test_explain_uses_basis_as_background_of_plain_estimator():
    X, y = make_table(100, 4)
    model = SSVM().fit(X + 1000, y)
    actual, scores = explain(model, X + 1000), model.decision_function(X + 1000)
    np.testing.assert_allclose(actual.sum(axis=1), scores, atol=1e-9)
    assert actual.iloc[:, 1:].mean().abs().max() < 0.3 * scores.std()
    assert np.isfinite(explain(model, X[:1] + 1000, background=X[:1] + 1000)).all(axis=None)


def test_explain_rejects_invalid_arguments(loans):
    X, _, model = loans
    with pytest.raises(ValueError, match=r"no class 'fair'\. Its classes are 'bad', 'good'"):
        explain(model, X, "fair")
    with pytest.raises(ValueError, match="missing columns"):
        explain(model, X.drop(columns="age"))
    with pytest.raises(NotFittedError):
        explain(AutoSVM(), X)
