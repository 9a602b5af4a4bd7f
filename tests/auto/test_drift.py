"""`check_drift`, and the warnings of the prediction methods."""

import pickle
import warnings
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.inspection import partial_dependence

from twinsvm import SSVM, AutoSVM, AutoSVR, DriftWarning, Prepared, check_drift, explain, load, save
from twinsvm.runtime.messages import InputError

pytestmark = [
    pytest.mark.filterwarnings("error::twinsvm.DriftWarning"),
    *(
        pytest.mark.filterwarnings(f"ignore::twinsvm.columns.findings.{name}Warning")
        for name in ("Table", "OutOfRange", "UnseenCategory", "EmptyColumn")
    ),
]

NUMBER_COLUMNS = ["normal", "uniform", "heavy", "count", "mostly_zero", "flag"]
WORDS = np.array([f"word{index}" for index in range(200)])


def generate_numbers(row_count, seed):
    rng = np.random.default_rng(seed)
    columns = [
        np.where(rng.random(row_count) < 0.2, np.nan, rng.normal(size=row_count)),
        rng.uniform(5, 6, row_count),
        rng.pareto(1, row_count),
        rng.poisson(2, row_count),
        rng.lognormal(8, 1, row_count) * (rng.random(row_count) < 0.09),
        rng.random(row_count) < 0.3,
    ]
    return pd.DataFrame(np.array(columns).T, columns=NUMBER_COLUMNS)


def join_random_words(rng, words, counts, separator):
    rows = rng.choice(words, (len(counts), counts.max())).tolist()
    return [separator.join(row[:count]) for row, count in zip(rows, counts, strict=True)]


def generate_table(row_count, seed):
    rng = np.random.default_rng(seed + 1000)
    return generate_numbers(row_count, seed).assign(
        colour=rng.choice(["red", "green", "blue", "None"], row_count, p=[0.4, 0.2, 0.1, 0.3]),
        shop=[f"shop{index}" for index in rng.zipf(1.4, row_count)],
        day=pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(300, size=row_count), "D"),
        memo=join_random_words(rng, WORDS, rng.integers(4, 9, row_count), " "),
        tags=join_random_words(rng, [*"abcde"], rng.integers(1, 4, row_count), ";"),
        vector=list(rng.normal(size=(row_count, 3))),
        patient_id=seed * 10**6 + np.arange(row_count) // 4,
        constant=1.0,
    )


def fit_dummy(X):
    with warnings.catch_warnings(action="ignore"):
        labels = np.random.default_rng(0).integers(2, size=X.shape[0])
        return Prepared(DummyClassifier()).fit(X, labels)


def find_drifted(model, X):
    report = check_drift(model, X)
    return report.loc[report["drifted"], "reason"].to_dict()


@pytest.fixture(scope="module")
def mixed_model():
    return fit_dummy(generate_table(2000, 0))


@pytest.fixture(scope="module")
def batch():
    return generate_table(100, 1)


def test_check_drift_reports_each_used_column(mixed_model, batch):
    report, training = check_drift(mixed_model, batch), generate_table(2000, 0)
    assert report.index.tolist() == batch.columns.drop("constant").tolist()
    assert report["drifted"].dtype == bool
    assert not report["drifted"].any()
    for prefix, table in (("", batch), ("training_", training)):
        numbers = table[NUMBER_COLUMNS].assign(memo=table["memo"].str.len())
        assert_allclose(report[f"{prefix}missing_rate"], table.isna().mean()[report.index])
        assert_allclose(report[f"{prefix}location"][numbers.columns], numbers.mean())
        assert_allclose(report[f"{prefix}spread"][numbers.columns], numbers.std(ddof=0))
    assert report.loc["shop", "unseen_rate"] == (~batch["shop"].isin(training["shop"])).mean()
    singleton_rate = (training["shop"].value_counts() == 1).sum() / len(training)
    assert report.loc["shop", "training_unseen_rate"] == singleton_rate


@pytest.mark.parametrize("column", NUMBER_COLUMNS)
def test_shifted_or_rescaled_column_is_named(mixed_model, batch, column):
    deviation = generate_numbers(2000, 0)[column].std()
    for values in (batch[column] / 1000, batch[column] + deviation, batch[column] - deviation):
        assert find_drifted(mixed_model, batch.assign(**{column: values})) == {
            column: "distribution"
        }


@pytest.mark.parametrize("column", ["normal", "colour", "day", "memo", "tags", "vector"])
def test_mostly_empty_column_is_named(mixed_model, batch, column):
    emptied = batch.assign(**{column: batch[column].where(batch.index < 20, None)})
    with pytest.warns(DriftWarning, match=f"'{column}' has drifted: .* values are missing"):
        mixed_model.predict(emptied)
    assert find_drifted(mixed_model, emptied) == {column: "missing values"}


@pytest.mark.parametrize(
    ("column", "change", "message"),
    [
        ("colour", lambda c: c.replace("red", "rouge"), "unseen categories, where 0% would be"),
        ("colour", lambda c: c.replace("red", "blue"), "are '(red|blue)', against"),
        ("shop", lambda c: "new " + c, "100% of its values are unseen"),
        ("tags", lambda c: c.str.replace("[ab]", "c", regex=True), "are 'c', against"),
        ("day", lambda c: c - pd.Timedelta(days=200), "dates are earlier than any in training"),
        ("memo", lambda c: c.str[:12], "its length has mean"),
        ("vector", lambda c: 3 * c, "its norm has mean"),
    ],
)
def test_changed_column_raises_warning(mixed_model, batch, column, change, message):
    with pytest.warns(DriftWarning, match=message) as caught:
        mixed_model.predict(batch.assign(**{column: change(batch[column])}))
    (record,) = (record for record in caught if record.category is DriftWarning)
    assert (record.message.column, record.filename) == (column, __file__)
    assert str(pickle.loads(pickle.dumps(record.message))) == str(record.message)


def test_expected_changes_are_not_drift(mixed_model, batch):
    later = batch.assign(day=batch["day"] + pd.Timedelta(days=400))
    later["colour"] = later["colour"].replace("None", None)  # As `pandas.read_csv` reads it.
    later[NUMBER_COLUMNS] = later[NUMBER_COLUMNS].astype(np.float32)
    assert not find_drifted(mixed_model, later.drop(columns="patient_id"))


@pytest.mark.parametrize(("training_rows", "batch_rows"), [(40, 1000), (1000, 30), (1000, 1000)])
def test_sound_batches_rarely_drift(training_rows, batch_rows):
    def generate_wide(row_count, seed):
        table = pd.concat([generate_numbers(row_count, 9 * seed + k) for k in range(5)], axis=1)
        levels = np.random.default_rng(seed).geometric([0.5, 0.1, 0.01], (row_count, 3))
        return np.column_stack([table, levels])

    alarm_count = 0
    for seed in range(0, 60, 12):
        model = Prepared(DummyClassifier(), column_kinds=dict.fromkeys([30, 31, 32], "category"))
        model.fit(generate_wide(training_rows, seed), np.arange(training_rows) % 2)
        table = model.read_rows(generate_wide(8 * batch_rows, seed + 1))
        for rows in np.arange(len(table)).reshape(8, -1):
            monitor = model.create_drift_monitor()
            monitor.update(table[rows])
            alarm_count += bool(monitor.build_warnings())
    assert alarm_count < 0.05 * 40


def test_rescaled_rare_integers_are_named():
    X = pd.DataFrame({"rare": (np.arange(500) % 100 == 0) * 3, "x": np.arange(500) % 7 / 2})
    model = fit_dummy(X)
    assert not find_drifted(model, X[:100].assign(rare=X["rare"] / 3))
    assert find_drifted(model, X[:100].assign(rare=X["rare"] / 1000)) == {"rare": "distribution"}


def test_single_row_never_drifts(mixed_model, batch):
    assert not find_drifted(mixed_model, batch[:1].assign(uniform=np.nan))


def test_negligible_shift_of_huge_batch_is_not_drift():
    training = generate_numbers(20_000, 0).drop(columns="heavy")
    assert not find_drifted(
        fit_dummy(training), generate_numbers(100_000, 1) + 0.03 * training.std()
    )


def test_monitor_is_independent_of_blocks(mixed_model, batch):
    shifted = batch.assign(uniform=batch["uniform"] + 1)
    table, monitor = mixed_model.read_rows(shifted), mixed_model.create_drift_monitor()
    for start in range(0, 100, 7):
        monitor.update(table[start : start + 7])
    pd.testing.assert_frame_equal(monitor.build_report(), check_drift(mixed_model, shifted))


def test_warnings_are_limited_to_ten_columns():
    X = np.random.default_rng(0).normal(size=(3000, 25))
    with pytest.warns(DriftWarning) as caught:
        fit_dummy(X).predict(X + 1)
    messages = [str(record.message) for record in caught if record.category is DriftWarning]
    assert len(messages) == 10
    assert messages[-1].endswith("In all, 25 columns have drifted.")


def test_sparse_table_tests_densest_columns():
    X = sparse.random_array((600, 400), density=0.01, rng=0).toarray()
    X[:, 399] = np.random.default_rng(0).poisson(1, 600)
    model = fit_dummy(sparse.csr_array(X[:400]))
    assert not find_drifted(model, sparse.csr_array(X[400:]))
    X[:, 399] = 0
    assert find_drifted(model, sparse.csr_array(X[400:])) == {"x399": "distribution"}
    assert check_drift(model, X)["location"].count() == 256


@pytest.mark.parametrize(
    ("estimator", "methods"),
    [
        (AutoSVM(cv=2), ["predict", "predict_proba", "decision_function"]),
        (AutoSVR(cv=2), ["predict", "predict_interval"]),
        (Prepared(SSVM()), ["predict", "decision_function"]),
    ],
    ids=["AutoSVM", "AutoSVR", "Prepared"],
)
def test_saved_model_warns_once_per_prediction_method(estimator, methods, tmp_path):
    X = generate_numbers(100, 0)[["uniform", "count"]]
    save(
        estimator.fit(X, X["count"] if "predict_interval" in methods else X["count"] > 1),
        tmp_path / "m",
    )
    model, shifted = load(tmp_path / "m"), X.assign(uniform=X["uniform"] / 1000)
    for method in methods:
        with pytest.warns(DriftWarning, match="'uniform'") as caught:
            getattr(model, method)(shifted)
        assert [record.category for record in caught].count(DriftWarning) == 1


def test_perturbed_rows_raise_no_warning():
    X = generate_numbers(100, 0)[["uniform", "count"]]
    model = Prepared(SSVM()).fit(X, X["count"] > 1)
    explain(model, X[:12])
    partial_dependence(model, X, ["uniform"], grid_resolution=2)
    with pytest.raises(DriftWarning):
        model.predict(X.assign(uniform=5.5))


@pytest.mark.parametrize("version", [1, 2])
def test_old_file_has_no_summary(version):
    model = load(Path(__file__).parents[1] / f"io/model_file/format_{version}/auto.twinsvm")
    empty_rows = [dict.fromkeys(model.feature_names_in_)] * 50
    assert len(model.predict(empty_rows)) == 50
    with pytest.raises(InputError, match=r"saved by a release before 0\.3\.0"):
        check_drift(model, empty_rows)


def test_check_drift_refuses_other_models(batch):
    with pytest.raises(InputError, match=r"Fit Prepared\(SSVM\(\)\)"):
        check_drift(SSVM(), batch)
    with pytest.raises(NotFittedError):
        check_drift(Prepared(SSVM()), batch)


@pytest.mark.parametrize("field", ["edges", "edge_counts", "means", "measured_indices"])
def test_damaged_summary_is_refused(mixed_model, field):
    preprocessor = mixed_model.preparation_
    preprocessor.check()
    damaged = replace(preprocessor.summary, **{field: getattr(preprocessor.summary, field)[1:]})
    with pytest.raises(ValueError, match=f"TableSummary.{field}"):
        replace(preprocessor, summary=damaged).check()
