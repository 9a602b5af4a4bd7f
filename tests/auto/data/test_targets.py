"""The evidence about a table's rows and columns, for a numeric target."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.signal import lfilter
from sklearn.model_selection import TimeSeriesSplit

from twinsvm.auto.data.targets import compute_strata, standardise_target
from twinsvm.auto.data.training_table import read_training_table


def read_table(X, y, **arguments):
    return read_training_table(X, y, regression=True, **arguments)


def find_leaking_columns(X, y):
    findings = read_table(X, y).collect_findings()
    return [each.parameters["column"] for each in findings if each.topic == "target leakage"]


@pytest.mark.parametrize(("scale", "offset"), [(1e-200, 0), (1e200, 0), (1, 1e15)])
def test_standardisation_is_exact_at_extreme_scales(scale, offset):
    values, weights = np.array([0.0, 4, 10]), np.array([2.0, 5, 0.0])
    expected = np.array([20 / 7, 4 * 10**0.5 / 7])
    _, mean, deviation = standardise_target(scale * values + offset, weights)
    assert_allclose([mean, deviation], scale * expected + [offset, 0], rtol=1e-3)


@pytest.mark.parametrize("sign", [-1.0, 1.0])
def test_strata_separate_point_mass(sign):
    strata = compute_strata(sign * np.r_[np.zeros(90), 1:11])
    assert not np.isin(strata[90:], strata[:90]).any()


def test_screening_finds_only_columns_that_determine_numeric_target():
    rng = np.random.default_rng(0)
    y = rng.lognormal(size=1000)
    leaks = {
        "logarithm": -np.log(y),
        "with_tax": y * rng.uniform(1.19, 1.23, 1000),
        "rounded": np.log(y).round(1),
        "misplaced": np.r_[y[4::-1], y[5:]],
    }
    ordinary = {
        "strong": np.log(y) + rng.normal(0, 0.15, 1000),
        "band": pd.qcut(y, 4, labels=list("abcd")),
        "is_large": y > np.quantile(y, 0.8),
        "noise": rng.normal(size=1000),
    }
    assert find_leaking_columns(pd.DataFrame(ordinary | leaks), y) == list(leaks)


@pytest.mark.parametrize("zero_fraction", [0.4, 0.9, 0.992])
def test_screening_finds_column_filled_only_for_nonzero_targets(zero_fraction):
    rng = np.random.default_rng(0)
    risk = rng.normal(size=3000)
    has_claim = risk + rng.normal(0, 0.5, 3000) > 1.12 * np.quantile(risk, zero_fraction)
    table = pd.DataFrame({"risk": risk, "delay": np.where(has_claim, rng.random(3000), np.nan)})
    assert find_leaking_columns(table, has_claim * rng.lognormal(size=3000)) == ["delay"]


def test_folds_stay_time_ordered_under_trend():
    rng, times = np.random.default_rng(0), np.arange(300)
    table = read_table(rng.normal(size=(300, 2)), times + rng.normal(size=300), times=times)
    folds = table.dependence.build_folds(table.codes, 5, 0)
    assert folds.is_time_ordered
    assert [train.max() + 1 for train, _ in folds.splits] == [264, 228, 192, 156, 120]
    untimed = read_table(rng.normal(size=(300, 2)), times)
    assert len(untimed.apply_splitter(TimeSeriesSplit(4))) == 4


def test_folds_test_every_group_whatever_its_targets():
    rng, groups = np.random.default_rng(0), np.arange(200) // 50
    table = read_table(rng.normal(size=(200, 2)), 9 * groups + rng.random(200), groups=groups)
    splits = table.dependence.build_folds(table.codes, 5, 0).splits
    assert sorted(set(groups[test]).pop() for _, test in splits) == [0, 1, 2, 3]


@pytest.mark.parametrize("is_shuffled", [False, True])
@pytest.mark.parametrize("drift", [0, 0.15])
def test_time_order_is_detected_behind_strong_columns(drift, is_shuffled):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"x": rng.normal(size=900), "shop": rng.choice(list("abc"), 900)})
    table["day"] = pd.date_range("2020-01-01", periods=900)
    level = lfilter([0.4], [1, -0.9], rng.normal(size=900))
    y = table["x"] + 2 * (table["shop"] == "a") + drift * level + rng.normal(0, 0.1, 900)
    rows = rng.permutation(900) if is_shuffled else np.arange(900)
    assert (read_table(table.iloc[rows], y.iloc[rows]).dependence.times is None) == (drift == 0)


@pytest.mark.parametrize("effect", [np.positive, np.square, np.exp], ids=lambda f: f.__name__)
def test_date_with_precise_smooth_effect_is_attribute(effect):
    rng = np.random.default_rng(0)
    days = rng.integers(20_000, size=2000)
    table = pd.DataFrame({"built": pd.Timestamp("1950-01-01") + pd.to_timedelta(days, "D")})
    y = effect(days / 10_000 - 1)
    assert read_table(table, y + rng.normal(0, 0.15 * y.std(), 2000)).dependence.times is None


def test_undated_rows_are_time_series_only_if_residuals_drift():
    rng = np.random.default_rng(0)
    X = lfilter([0.14], [1, -0.99], rng.normal(size=(1000, 4)), axis=0)
    y = X[:, 0] + X[:, 1] + rng.normal(0, 0.5, 1000)
    assert read_table(X[:, :3], y).dependence.times is None
    assert read_table(X[:, :3], y + 2 * X[:, 3]).dependence.times is not None
    assert read_table(X[:, :3], np.sort(y)).dependence.times is None


@pytest.mark.parametrize("correlation", [0, 0.5])
def test_repeated_id_is_detected_from_intraclass_correlation(correlation):
    rng, people = np.random.default_rng(0), np.arange(750) // 5
    table = pd.DataFrame({"who": [f"p{i}" for i in people], "x": rng.normal(size=750)})
    y = rng.normal(0, correlation**0.5, 150)[people] + rng.normal(0, (1 - correlation) ** 0.5, 750)
    assert (read_table(table, y).dependence.entities is None) == (correlation == 0)


def test_serial_number_of_table_sorted_by_target_is_unused():
    rng = np.random.default_rng(0)
    serials = 5000 + np.cumsum(rng.integers(1, 40, 300))
    table = pd.DataFrame({"invoice_no": serials, "x": rng.normal(size=300)})
    assert read_table(table, np.sort(rng.normal(size=300))).schema.get_kind(0) == "unused"
    assert read_table(table, serials + rng.normal(0, 900, 300)).schema.get_kind(0) == "number"


def test_noisy_duplicates_are_grouped_although_neighbours_agree():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(400, 3))
    y = X.sum(axis=1) + rng.normal(0, 0.3, 400)
    assert read_table(X, y).dependence.groups is None
    table = read_table(np.tile(X, (3, 1)) + rng.normal(0, 0.002, (1200, 3)), np.tile(y, 3))
    groups = table.dependence.groups.reshape(3, 400)
    assert np.mean(groups == groups[0]) > 0.99
