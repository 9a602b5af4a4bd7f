import time
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import cdist
from small_search import small_search  # noqa: F401  A fixture.

import twinsvm
from twinsvm import AutoSVR
from twinsvm.auto.data.training_table import read_training_table
from twinsvm.columns.findings import TableWarning
from twinsvm.runtime.messages import InputError


def make_houses(row_count, seed):
    """Return a raw table, prices with noise in proportion to them, and their expected values."""
    rng = np.random.default_rng(seed)
    words = rng.choice(["bright", "damp", "quiet", "old", "corner", "small"], (row_count, 5))
    table = pd.DataFrame(
        {
            "area": rng.lognormal(4.5, 0.4, row_count),
            "district": rng.choice(["north", "south", "centre"], row_count),
            "remark": [" ".join(row) for row in words],
        }
    )
    expected = table["area"] * (2 + (table["district"] == "centre")) - 20 * (words == "damp").sum(1)
    expected = expected.to_numpy() + 100
    table.loc[rng.random(row_count) < 0.01, "area"] = np.nan
    return table, expected * rng.normal(1, 0.08, row_count), expected


def compute_coverage(bounds, y):
    return np.mean((bounds[:, 0] <= y) & (y <= bounds[:, 1]))


@pytest.fixture(scope="module")
def fitted():
    return AutoSVR(cv=3).fit(*make_houses(400, 0)[:2])


@pytest.fixture(scope="module")
def new_houses():
    return make_houses(2000, 1)


pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")


def test_auto_svr_fits_raw_table(fitted, new_houses):
    X, y, expected = new_houses
    assert [column.kind for column in fitted.preparation_.columns] == ["number", "category", "text"]
    assert np.median(abs(fitted.predict(X) / expected - 1)) < 0.05
    rmse = np.sqrt(np.mean((fitted.predict(X) - y) ** 2))
    assert fitted.leaderboard_["rmse"][0] == pytest.approx(rmse, rel=0.2)
    assert fitted.describe_model().startswith("AutoSVR: ")
    assert not hasattr(fitted, "classes_")


def test_auto_svr_intervals_are_nested_and_widen_with_noise(fitted, new_houses):
    X, y, expected = new_houses
    narrow, wide = fitted.predict_interval(X, 0.5), fitted.predict_interval(X)
    assert compute_coverage(narrow, y) == pytest.approx(0.5, abs=0.07)
    assert compute_coverage(wide, y) == pytest.approx(0.9, abs=0.04)
    ordered = np.column_stack(
        [wide[:, 0], narrow[:, 0], fitted.predict(X), narrow[:, 1], wide[:, 1]]
    )
    assert (np.diff(ordered) > 0).all()
    lowest, *_, highest = np.array_split(np.argsort(expected), 5)
    assert np.diff(wide[highest]).mean() > 1.4 * np.diff(wide[lowest]).mean()
    assert compute_coverage(wide[highest], y[highest]) > 0.84


def test_auto_svr_is_unchanged_by_save_and_load(fitted, new_houses, tmp_path):
    X = new_houses[0][:50]
    twinsvm.save(fitted, tmp_path / "model")
    loaded = twinsvm.load(tmp_path / "model")
    assert_array_equal(loaded.predict(X), fitted.predict(X))
    assert_array_equal(loaded.predict_interval(X), fitted.predict_interval(X))
    assert_allclose(
        loaded.predict_interval(X.iloc[0].to_dict()), loaded.predict_interval(X)[:1], 1e-4
    )


def test_regression_records_reject_invalid_fields(fitted):
    predictor, intervals = fitted.predictor_, fitted.intervals_
    for damage in {"deviation": 0.0}, {"limits": (1.0, 0.0)}, {"slopes": np.ones(99)}:
        with pytest.raises(ValueError, match="RegressionHead"):
            replace(predictor, head=replace(predictor.head, **damage)).check()
    error_model = replace(intervals.error_model, columns=np.array([99]))
    for damage in {"multiples": -intervals.multiples}, {"error_model": error_model}:
        with pytest.raises(ValueError, match="is invalid"):
            replace(intervals, **damage).check(predictor.feature_count)


@pytest.mark.usefixtures("small_search")
def test_auto_svr_follows_unit_and_offset_of_target():
    X, y, _ = make_houses(100, 0)
    reference = AutoSVR(cv=2).fit(X, y)
    for scale, offset in (1e-9, 0), (1e12, -1e16), (1, 1e8), (1e180, 0):
        model = AutoSVR(cv=2).fit(X, scale * y + offset)
        for method in ("predict", "predict_interval"):
            actual = (getattr(model, method)(X) - offset) / scale
            assert_allclose(actual, getattr(reference, method)(X), atol=1e-6 * y.std())


@pytest.mark.usefixtures("small_search")
def test_auto_svr_stays_within_limits_that_targets_attain():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 2))
    y = np.maximum(X[:, 0] + rng.normal(0, 0.3, 400), 0)
    model = AutoSVR(cv=2).fit(X[:150], y[:150])
    assert model.predict(X).min() >= model.predict_interval(X).min() == 0
    assert model.predict_interval(X, 0.99).max() > y[:150].max()


def test_auto_svr_score_and_coverage_hold_for_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(4000) // 4
    X = rng.normal(size=(1000, 4))[groups] + rng.normal(0, 0.05, (4000, 4))
    y = X[:, 0] + rng.normal(size=1000)[groups] + rng.normal(0, 0.1, 4000)
    model = AutoSVR(cv=3).fit(X[:480], y[:480], groups=groups[:480])
    assert model.leaderboard_["rmse"][0] == pytest.approx(1, abs=0.15)
    assert compute_coverage(model.predict_interval(X[480:]), y[480:]) == pytest.approx(
        0.9, abs=0.05
    )
    assert model.max_coverage_ == pytest.approx(120 / 121, abs=1e-3)


def test_auto_svr_applies_sample_weights():
    rng, is_trusted = np.random.default_rng(0), np.arange(200) % 2 == 0
    X = rng.normal(size=(200, 2))
    y = X[:, 0] + np.where(is_trusted, 0, 5) + rng.normal(0, 0.2, 200)
    model = AutoSVR(cv=2).fit(X, y, sample_weight=np.where(is_trusted, 1, 1e-3))
    assert model.score(X[is_trusted], y[is_trusted]) > 0.9
    assert np.diff(model.predict_interval(X)).mean() < 1.5


def test_auto_svr_fits_sparse_input():
    rng, y = np.random.default_rng(0), np.arange(200) % 5
    columns = np.column_stack([y, rng.integers(5, 5000, (200, 2))]).ravel()
    X = sparse.csr_array((np.ones(600), columns, np.arange(0, 601, 3)), (200, 5000))
    y = y + rng.normal(0, 0.2, 200)
    model = AutoSVR(cv=2).fit(X[:150], y[:150])
    assert model.score(X[150:], y[150:]) > 0.9
    assert compute_coverage(model.predict_interval(X[150:]), y[150:]) > 0.8


@pytest.mark.parametrize("row_count", [2, 3, 8])
@pytest.mark.usefixtures("small_search")
def test_auto_svr_gives_unbounded_intervals_for_tiny_table(row_count):
    X = np.random.default_rng(0).normal(size=(row_count, 2))
    model = AutoSVR().fit(X, X[:, 0])
    assert np.isfinite(model.predict_interval(X, 0.5)).all()
    with pytest.warns(UserWarning, match=f"needs 9 independent .* had {row_count}"):
        assert_array_equal(model.predict_interval(X), [[-np.inf, np.inf]] * row_count)


def test_auto_svr_warns_of_target_leakage():
    X, y, _ = make_houses(100, 0)
    with pytest.warns(TableWarning, match="'tax' shows target leakage: it determines the target"):
        AutoSVR(cv=2, time_limit=1e-3).fit(X.assign(tax=0.02 * y), y)


@pytest.mark.usefixtures("small_search")
def test_out_of_fold_intervals_exclude_wrong_targets():
    X, y, _ = make_houses(200, 0)
    y[:2] *= 3
    table = read_training_table(X, y, regression=True)
    _, bounds, _ = AutoSVR(cv=3).predict_out_of_fold_intervals(table, time.monotonic(), 0.9)
    assert set(np.argsort(bounds[:, 1] - y)[:2]) == {0, 1}
    assert compute_coverage(bounds, y) == pytest.approx(0.9, abs=0.01)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        ([1.0, np.nan, np.nan, 2.0], r"missing \(NaN\) in 2 rows, the first at index 1"),
        (pd.array([1, 2, None, 3], "Int64"), "missing .* index 2"),
        ([1, 2, 3, None], "missing .* index 3"),
        ([1.0, 2.0, -np.inf, 3.0], "infinity in 1 row, the first at index 2"),
        (["1", "high", "3", "4"], "not numeric: it has 'high' at index 1.*AutoSVM"),
        (pd.Categorical(list("abab")), "not numeric: it has 'a'"),
        (pd.date_range("2024-01-01", periods=4), "needs real numbers"),
        ([2.5] * 4, "constant: it is 2.5 in every row"),
        (np.ones((4, 2)), "1d array"),
    ],
)
def test_auto_svr_rejects_invalid_target(y, message):
    with pytest.raises(InputError, match=message):
        AutoSVR().fit(np.arange(8.0).reshape(4, 2), y)


def test_auto_svr_score_and_coverage_hold_for_later_rows_under_trend():
    rng, days = np.random.default_rng(0), np.arange(560)
    X = pd.DataFrame(
        {"x": rng.normal(size=560), "day": pd.Timestamp("2020") + pd.to_timedelta(days, "D")}
    )
    y = X["x"] + days / 100 + rng.normal(0, 0.2, 560)
    model = AutoSVR().fit(X[:500], y[:500])
    assert "validated on later rows" in str(model.notes_)
    rmse = np.sqrt(np.mean((model.predict(X[500:]) - y[500:]) ** 2))
    assert model.leaderboard_["rmse"][0] == pytest.approx(rmse, rel=0.2)
    assert compute_coverage(model.predict_interval(X[500:]), y[500:]) > 0.85


@pytest.mark.parametrize("estimator_class", [AutoSVR, twinsvm.AutoSVM])
def test_model_on_landmarks_holds_no_training_row(estimator_class):
    X = np.random.default_rng(0).normal(size=(300, 4))
    y = X[:, 0] * X[:, 1] > 0
    model = estimator_class(n_landmarks=40, cv=2).fit(X, y)
    bases = [member.expansion.basis for member in model.predictor.members]
    assert max(map(len, bases)) <= 40
    stored = np.vstack([*bases, model.background_])
    assert cdist(stored, model.prepare_features(X)).min() > 0.02
    assert np.mean((model.predict(X) > 0.5) == y) > 0.85
    assert_allclose(model.background_.mean(axis=0), 0, atol=0.1)


def test_auto_svr_coverage_holds_for_new_values_of_repeated_id():
    rng, patients = np.random.default_rng(0), np.arange(6000) // 4
    X = pd.DataFrame({"patient_id": [f"P{i}" for i in patients], "x": rng.normal(size=6000)})
    y = X["x"] + rng.normal(size=1500)[patients] + rng.normal(0, 0.1, 6000)
    bounds = AutoSVR(cv=3).fit(X[:800], y[:800]).predict_interval(X[800:])
    assert compute_coverage(bounds, y[800:]) == pytest.approx(0.9, abs=0.035)
