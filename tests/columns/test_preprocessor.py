"""Predictions for rows that differ from the training rows."""

import warnings

import numpy as np
import pandas as pd
import pytest
from dependent_tables import make_irrelevant_date
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from twinsvm import IPTSVM, SSVR, AutoSVM, Prepared, load, save
from twinsvm.columns.findings import EmptyColumnWarning, OutOfRangeWarning, UnseenCategoryWarning


def generate_people(n_rows, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "x": rng.normal(size=n_rows),
            "height": rng.normal(1.7, 0.1, n_rows),
            "fraction": rng.random(n_rows),
            "town": rng.choice(["Ayr", "Bath"], n_rows),
        }
    )
    odds = 2 * table["x"] + 5 * (table["height"] - 1.7) + 2 * (table["fraction"] - 0.5)
    return table, odds + 0.3 * rng.normal(size=n_rows) > 0


@pytest.fixture(scope="module", params=["AutoSVM", "Prepared"])
def fitted(request):
    return (AutoSVM(cv=2) if request.param == "AutoSVM" else Prepared(IPTSVM())).fit(
        *generate_people(500, 0)
    )


def test_irrelevant_date_is_harmless_a_year_later():
    X, y, later, expected = make_irrelevant_date(0)
    estimator = Prepared(IPTSVM()).fit(X, y)
    with pytest.warns(OutOfRangeWarning, match="'day' has 4,000 .* 2023-03-01 to 2023-03-30"):
        assert estimator.score(later, expected) > 0.85


@pytest.mark.parametrize(
    ("column", "change"),
    [
        ("height", lambda values: 100 * values),
        ("height", lambda values: values / 100),
        ("fraction", lambda values: 10 + 90 * values),
        ("height", lambda values: -999),
        ("x", lambda values: 100 * values),
    ],
    ids=["cm for m", "m for cm", "45 for 45%", "-999", "a signed column, rescaled"],
)
def test_out_of_range_values_are_reported_and_clipped(fitted, column, change):
    table, _ = generate_people(1000, 1)
    table[column] = change(table[column])
    known = generate_people(500, 0)[0][column]
    with pytest.warns(OutOfRangeWarning) as caught:
        predicted = fitted.predict(table)
    (warning,) = (record.message for record in caught if record.category is OutOfRangeWarning)
    assert warning.column == column
    assert warning.count == (~table[column].between(known.min(), known.max())).sum()
    assert f"{known.min():.6g} to {known.max():.6g}" in str(warning)
    clipped = table.assign(**{column: table[column].clip(known.min(), known.max())})
    with warnings.catch_warnings(action="error", category=OutOfRangeWarning):
        assert_array_equal(predicted, fitted.predict(clipped))
    assert 0.1 < predicted.mean() < 0.9


def test_value_just_out_of_range_is_clipped(fitted):
    table, top = generate_people(50, 1)[0], generate_people(500, 0)[0]["height"].max()
    with pytest.warns(OutOfRangeWarning):
        beyond = fitted.decision_function(table.assign(height=top + 0.2))
    assert_allclose(beyond, fitted.decision_function(table.assign(height=top)))


def test_large_values_are_never_read_as_missing():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"balance": rng.uniform(0, 2650, 500), "income": rng.normal(size=500)})
    model = Prepared(IPTSVM()).fit(X, X["balance"] + rng.normal(0, 150, 500) > 2000)
    with pytest.warns(OutOfRangeWarning):
        result = model.decision_function(
            pd.DataFrame({"balance": [9998, 9999, 27000], "income": 0.0})
        )
    assert result.min() == result.max() > 0


@pytest.mark.parametrize("convert", [np.asarray, lambda years: [f"{y}-01-01" for y in years]])
def test_linear_model_extrapolates_trend(convert, tmp_path):
    years = np.arange(1980, 2030)
    X = pd.DataFrame({"year": convert(years), "x": np.random.default_rng(0).normal(size=50)})
    y = 0.5 * (years - 1980)
    save(Prepared(SSVR(kernel="linear", C=100)).fit(X[:40], y[:40]), tmp_path / "m")
    with pytest.warns(OutOfRangeWarning):
        assert_allclose(load(tmp_path / "m").predict(X[40:]), y[40:], atol=1)


@pytest.mark.parametrize("column", ["height", "town"])
@pytest.mark.parametrize("empty", [np.nan, None, ""])
def test_empty_column_raises_warning(fitted, column, empty):
    table, expected = generate_people(400, 1)
    with pytest.warns(EmptyColumnWarning, match=f"'{column}'.* is empty in 400 rows"):
        assert fitted.score(table.assign(**{column: empty}), expected) > 0.8


def test_rows_from_training_distribution_raise_no_warning(fitted):
    with warnings.catch_warnings(action="error"):
        for seed, n_rows in enumerate([1, 10, 300, 5000], start=1):
            fitted.predict(generate_people(n_rows, seed)[0])


def test_column_of_many_categories_warns_only_of_excess_unseen_values():
    shops = np.random.default_rng(0).zipf(1.4, 3000)
    X = pd.DataFrame({"shop": [f"s{shop}" for shop in shops]})
    preprocessor = Prepared(IPTSVM(kernel="linear")).fit(X[:1000], shops[:1000] % 2).preparation_
    assert not X["shop"][1000:].isin(X["shop"][:1000]).all()
    with warnings.catch_warnings(action="error"):
        preprocessor.transform(X[1000:])
    with pytest.warns(UnseenCategoryWarning, match="'shop'"):
        preprocessor.transform("new " + X[1000:1030])


def test_sparse_preprocessor_clips_large_counts():
    labels = np.arange(200) % 2
    noise = sparse.random_array((200, 400), density=0.01, rng=0)
    X = sparse.hstack([np.eye(2)[labels], noise], format="lil")
    fitted = Prepared(IPTSVM()).fit(X, labels)
    X[:, 7] = 500
    with pytest.warns(OutOfRangeWarning, match="'x7' has 200 values"):
        assert fitted.score(X, labels) > 0.95
