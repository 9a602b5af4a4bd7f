"""The score holds on new rows, however the training rows depend on each other."""

import tracemalloc

import dependent_tables as tables
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import GroupKFold, PredefinedSplit, TimeSeriesSplit
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from small_search import (
    restrict_search,
    small_search,  # noqa: F401  A fixture.
)

from twinsvm import IPTSVM, SSVM, AutoSVM, Prepared, assess
from twinsvm.auto.data.dependence import Dependence
from twinsvm.auto.data.training_table import read_training_table

pytestmark = [
    pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.TableWarning"),
    pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning"),
]


def build_memorising_model():
    return Prepared(SSVM(kernel_map="implicit", gamma=0.5, C=10))


def find_dependence(X, y, **arguments) -> Dependence:
    return read_training_table(X, y, **arguments).dependence


@pytest.mark.parametrize(
    ("make", "expected_note"),
    [
        (tables.make_daily_series, "over column 'day', so the model is validated on later rows"),
        (tables.make_patients, "'patient_id' is an id that several rows share"),
        (tables.make_invoices, "'invoice_no' is left out: it looks like an id"),
        (tables.make_exports, "near-duplicates of an earlier row: 600"),
        (tables.make_oversampled, "Identical rows were kept in one fold"),
    ],
    ids=lambda value: getattr(value, "__name__", ""),
)
def test_scores_are_not_inflated_by_dependent_rows(make, expected_note, monkeypatch):
    restrict_search(monkeypatch, log2_C=4)
    for seed in (1, 2):
        X, y, new, truth = make(seed)
        on_new_rows = build_memorising_model().fit(X, y).score(new[:2000], truth[:2000])
        assert assess(build_memorising_model(), X, y).interval[0] < on_new_rows + 0.05
    fitted = AutoSVM(cv=3).fit(X, y)
    assert any(expected_note in note for note in fitted.notes_)
    assert fitted.leaderboard_["accuracy"][0] < 0.8


@pytest.mark.parametrize("make", [tables.make_irrelevant_date, tables.make_coarse])
def test_score_is_unbiased_for_independent_rows(make):
    shortfalls = []
    for X, y, new, truth in map(make, range(6)):
        assert find_dependence(X, y).independent_units is None
        model = Prepared(SSVM(kernel_map="implicit", C=10))
        shortfalls.append(model.fit(X, y).score(new, truth) - assess(model, X, y).accuracy)
    assert abs(np.mean(shortfalls)) < 0.02


def test_duplicates_exclude_dependent_coarse_columns():
    rng = np.random.default_rng(0)
    towns = rng.integers(60, size=1500)
    table = pd.DataFrame(rng.integers(8, size=(60, 8))[towns]).add_prefix("c")
    assert find_dependence(table, rng.integers(2, size=60)[towns]).groups is None


@pytest.mark.parametrize(
    "convert",
    [
        lambda table: table.assign(patient_id=pd.factorize(table["patient_id"])[0]),
        lambda table: table.rename(columns={"patient_id": "who"}),
        lambda table: table.astype({"patient_id": "category"}),
    ],
    ids=["numbers", "no id-like name", "categorical"],
)
def test_repeated_id_is_detected_in_any_dtype(convert):
    X, y, _, _ = tables.make_patients(0)
    result = find_dependence(convert(X), y)
    assert pd.factorize(result.groups)[0].tolist() == np.repeat(np.arange(150), 5).tolist()


def test_id_with_many_rows_per_value_is_category():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"store_id": rng.integers(25, size=1500), "x": rng.random(1500)})
    training_table = read_training_table(table, rng.integers(2, size=1500))
    assert training_table.schema.get_kind(0) == "category"
    assert training_table.dependence.groups is None
    assert "group" in training_table.collect_findings()[0].text


@pytest.mark.parametrize("n_columns", [1, 2, 40])
def test_duplicates_are_detected_at_any_width(n_columns):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(300, n_columns)), rng.integers(2, size=300)
    assert len(set(find_dependence(np.tile(X, (3, 1)), np.tile(y, 3)).groups)) == 300


def test_time_series_is_detected_without_date_or_order():
    X, y, _, _ = tables.make_daily_series(1)
    assert "later rows" in assess(build_memorising_model(), X.drop(columns="day"), y).method
    shuffled = X.sample(frac=1, random_state=0)
    assert "later rows" in assess(build_memorising_model(), shuffled, y[shuffled.index]).method


def test_date_with_monotone_effect_is_attribute():
    rng = np.random.default_rng(0)
    days = rng.integers(20_000, size=800)
    table = pd.DataFrame({"born": pd.Timestamp("1950-01-01") + pd.to_timedelta(days, "D")})
    assert find_dependence(table, days + rng.normal(0, 4000, 800) > 10_000).times is None


def test_folds_follow_given_times_and_groups():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(600, 3)), rng.integers(2, size=600)
    times, groups = rng.integers(50, size=600), np.arange(600) // 2
    folds = find_dependence(X, y, times=times, groups=groups).build_folds(y, 5, 0).splits
    assert len(folds) == 5
    for train, test in folds:
        assert times[train].max() < times[test].min()
        assert not np.isin(groups[test], groups[train]).any()
    result = assess(KNeighborsClassifier(), X, y, times=times)
    assert times[result.rows].min() > np.quantile(times, 0.35)
    with pytest.raises(ValueError, match="cannot put the rows in time order"):
        AutoSVM().fit(X, y, times=["soon"] * 600)


@pytest.mark.usefixtures("small_search")
def test_folds_caution_about_consecutive_classes():
    X, y, times = np.random.default_rng(0).normal(size=(200, 2)), np.arange(200) >= 120, range(200)
    for notes in (
        assess(Prepared(IPTSVM()), X, y, times=times).notes,
        AutoSVM().fit(X, y, times=times).notes_,
    ):
        assert "only early or only late" in str(notes)
        assert "is validated on later rows" not in str(notes)


@pytest.mark.usefixtures("small_search")
def test_folds_stay_time_ordered_with_rare_late_class():
    X, y = np.random.default_rng(0).normal(size=(200, 2)), np.r_[np.arange(197) % 2, 2, 2, 2]
    assert "later rows" in assess(AutoSVM(cv=2), X, y, times=range(200)).method


def test_row_shared_by_all_groups_does_not_merge_them():
    X, groups = np.random.default_rng(0).normal(size=(200, 3)), np.arange(200) // 10
    X[::10] = np.nan
    assert (
        find_dependence(X, np.arange(200) // 3 % 2, groups=groups).groups.tolist()
        == groups.tolist()
    )


@pytest.mark.parametrize(
    ("cv", "n_folds"),
    [
        (TimeSeriesSplit(3), 3),
        (GroupKFold(4), 4),
        (PredefinedSplit(np.arange(200) // 100), 2),
        ([(np.arange(150), np.arange(150, 200))], 1),
    ],
    ids=["in time", "by group", "predefined", "a list"],
)
@pytest.mark.usefixtures("small_search")
def test_folds_follow_any_splitter(cv, n_folds):
    X, y, _, _ = tables.make_irrelevant_date(0)
    rows = {"X": X[:200], "y": y[:200], "groups": np.arange(200) // 5 if n_folds == 4 else None}
    assert set(AutoSVM(cv=cv).fit(**rows).leaderboard_["folds"]) == {n_folds}
    if n_folds < 3:
        assert len(assess(AutoSVM(cv=cv), **rows).fits) == n_folds


def test_interval_covers_change_of_class_distribution():
    X, y, _, _ = tables.make_daily_series(15)
    result = assess(DummyClassifier(strategy="constant", constant=1), X, y)
    assert result.accuracy > 0.9
    assert result.interval[0] < 0.5


def test_near_duplicates_exclude_dense_regions():
    rng = np.random.default_rng(0)
    states = rng.integers(1000, size=(400, 6))
    state = np.minimum(rng.geometric(0.02, 3000), 399)
    X = np.column_stack([states[state], rng.permutation(3000)])
    assert find_dependence(X, X[:, 0] > 500).groups is None


@pytest.mark.parametrize("is_sorted", [False, True])
def test_birth_date_with_band_effect_gets_random_folds(is_sorted):
    rng = np.random.default_rng(0)
    ages = rng.uniform(18, 80, 1500)
    ages = np.sort(ages) if is_sorted else ages
    X = pd.DataFrame({"x": rng.normal(size=1500)})
    X["birth_date"] = pd.Timestamp("2025-01-01") - pd.to_timedelta((365 * ages).round(), "D")
    y = ((ages > 30) & (ages < 50)) ^ (rng.random(1500) < 0.1)
    result = assess(Prepared(SSVM(C=10)), X, y)
    assert result.method == "5-fold cross-validation"
    assert result.accuracy > 0.85
    if not is_sorted:
        assert find_dependence(X.rename(columns={"birth_date": "day"}), y).times is None


@pytest.mark.parametrize("date_format", ["%Y%m%d", "%Y-%m", "%a, %d %b %Y"])
@pytest.mark.parametrize("period_count", [12, 60])
def test_period_effect_gets_time_ordered_folds_in_shuffled_table(date_format, period_count):
    rng = np.random.default_rng(0)
    periods = rng.permutation(np.repeat(np.arange(period_count), 20))
    dates = pd.date_range("2019-01-01", periods=period_count, freq="MS").strftime(date_format)
    X = pd.DataFrame({"period": dates[periods], "x": rng.normal(size=len(periods))})
    y = (rng.random(period_count) < 0.5)[periods] ^ (rng.random(len(X)) < 0.05)
    result = assess(Prepared(SSVM(gamma=5)), X, y)
    assert "later rows" in result.method
    assert result.interval[0] < 0.55


def oversample_by_interpolation(rng, X, y):
    """Balance the classes as SMOTE does."""
    minority = X[y]
    neighbours = NearestNeighbors(n_neighbors=5).fit(minority).kneighbors()[1]
    starts = rng.integers(len(minority), size=len(y) - 2 * len(minority))
    ends = neighbours[starts, rng.integers(5, size=len(starts))]
    rows = minority[starts] + rng.random((len(starts), 1)) * (minority[ends] - minority[starts])
    return np.vstack([X, rows]), np.r_[y, np.ones(len(rows), bool)]


@pytest.mark.parametrize(("width", "decimals"), [(2, 15), (5, 3), (20, 2), (200, 15)])
@pytest.mark.parametrize("minority_fraction", [0.08, 0.3])
def test_interpolated_rows_get_caution(width, decimals, minority_fraction):
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(1000, width)), rng.random(1000) < minority_fraction
    assert not read_training_table(X.round(1), y).duplicates.interpolated_classes
    X, y = oversample_by_interpolation(rng, X, y)
    findings = assess(DummyClassifier(), X.round(decimals), y).findings
    (caution,) = (finding for finding in findings if finding.topic == "interpolated rows")
    assert caution.severity == "caution"
    assert "labelled 'True' are interpolated" in caution.text


def test_duplicate_search_in_wide_table_needs_less_memory_than_table():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.normal(size=(100, 20_000)), 3, axis=0) + rng.normal(0, 0.01, (300, 20_000))
    table = read_training_table(X, np.repeat(np.arange(100) % 2, 3))
    tracemalloc.start()
    groups = table.dependence.groups
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < X.nbytes / 2
    np.testing.assert_array_equal(pd.factorize(groups)[0], np.arange(300) // 3)


@settings(max_examples=3, derandomize=True, deadline=None)
@given(
    seed=st.integers(0, 1000),
    column=st.sampled_from(["mileage", "age", "income"]),
    name=st.sampled_from(["platelet_num", "value_no", "score_id", "index", "x"]),
    is_band=st.booleans(),
)
def test_score_is_invariant_to_sorting_and_renaming(seed, column, name, is_band):
    rng = np.random.default_rng(seed)
    latent = rng.normal(size=600)
    X = pd.DataFrame(
        {
            "mileage": (100_000 + 20_000 * latent).round(),
            "age": (45 + 8 * latent + rng.normal(0, 3, 600)).round(),
            "income": latent + rng.normal(0, 0.3, 600),
        }
    )
    y = (abs(latent) - 0.7 if is_band else latent) + rng.normal(0, 0.3, 600) > 0
    model, order = Prepared(SSVM()), np.argsort(X[column].to_numpy())
    expected = assess(model, X, y)
    for result in (
        assess(model, X.iloc[order], y[order]),
        assess(model, X.rename(columns={column: name}), y),
    ):
        assert result.method == expected.method
        assert result.accuracy == pytest.approx(expected.accuracy, abs=0.03)
