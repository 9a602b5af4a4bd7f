"""The detection of row ids and entities."""

import warnings

import numpy as np
import pandas as pd
import pytest
from column_helpers import (
    create_linear_model,
    create_model,
    generate_drifting_labels,
    get_kinds,
    score_holdout,
)
from numpy.testing import assert_array_equal

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")


def test_sorted_measurement_is_not_an_id():
    rng = np.random.default_rng(0)
    sizes = np.unique(rng.lognormal(12, 1, 300).astype(int))
    serials = np.cumsum(rng.integers(1, 50, len(sizes)))
    table = pd.DataFrame({"x": rng.normal(size=len(sizes)), "size": sizes, "doc": serials})
    fitted = create_model().fit(table, rng.integers(2, size=len(sizes)))
    assert get_kinds(fitted) == {"x": "number", "size": "number", "doc": "unused"}


def generate_mileage(seed, n_rows=1200):
    """Return distinct integers that predict a noisy label, with an irrelevant column."""
    rng = np.random.default_rng(seed)
    mileage = 1000 + rng.choice(200_000, n_rows, replace=False)
    y = mileage + rng.normal(0, 20_000, n_rows) > 100_000
    return pd.DataFrame({"mileage": mileage, "x": rng.normal(size=n_rows)}), y


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("name", ["mileage", "platelet_num", "mileage_id", "x0"])
def test_score_is_independent_of_row_order_and_column_name(name, seed):
    (X, y), (new, expected) = generate_mileage(seed, 400), generate_mileage(seed + 10)
    baseline = create_linear_model().fit(X, y).score(new, expected)
    X, new = (table.rename(columns={"mileage": name}) for table in (X, new))
    assert baseline > 0.88
    for rows in (np.arange(400), np.argsort(X[name].to_numpy())):
        accuracy = create_linear_model().fit(X.iloc[rows], y[rows]).score(new, expected)
        assert accuracy == pytest.approx(baseline, abs=0.005)


@pytest.mark.parametrize("n_padded", [1, 1200])
def test_leading_zeros_do_not_drop_a_measurement(n_padded):
    X, y = generate_mileage(0)
    cells = [f"{value:07}" if i < n_padded else str(value) for i, value in enumerate(X["mileage"])]
    assert score_holdout(X.assign(mileage=cells), y, create_linear_model())[1] > 0.88


@pytest.mark.parametrize("name", ["invoice_no", "doc"])
def test_serial_number_in_table_sorted_by_class_is_unused(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=600), name: np.cumsum(rng.integers(1, 40, 600))})
    assert get_kinds(create_linear_model().fit(X, np.arange(600) // 200))[name] == "unused"


def test_row_counter_in_table_sorted_by_measurement_is_unused():
    X, y = generate_mileage(0)
    rows = np.argsort(X["mileage"].to_numpy())
    model = create_linear_model().fit(X.iloc[rows].assign(line=np.arange(1200)), y[rows])
    assert get_kinds(model) == {"mileage": "number", "x": "number", "line": "unused"}


def test_serial_number_beside_drifting_labels_is_rarely_used():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=1500), "doc_no": np.cumsum(rng.integers(1, 40, 1500))})
    models = (create_linear_model().fit(X, generate_drifting_labels(s, 1500)) for s in range(10))
    assert sum(get_kinds(model)["doc_no"] == "number" for model in models) <= 2


def generate_people_rows():
    """Return 120 people with 10 rows and one random label each."""
    rng = np.random.default_rng(0)
    person = rng.permutation(1200) % 120
    X = pd.DataFrame({"x": rng.normal(size=1200), "income": rng.integers(10**5, size=120)[person]})
    return X, rng.integers(2, size=120)[person], person


@pytest.mark.parametrize("name", ["subject", "userid", "who"])
@pytest.mark.parametrize("convert", [int, "P{}".format], ids=["integers", "strings"])
def test_entity_is_detected_under_any_name(name, convert):
    X, y, person = generate_people_rows()
    X[name] = [convert(index) for index in person]
    model = create_linear_model().fit(X, y)
    assert model.schema_.entity_indices == (2,)
    assert model.score(X, y) > 0.95
    with warnings.catch_warnings(action="error"):
        unseen = model.decision_function(X.assign(**{name: convert(999)}))
        assert_array_equal(model.decision_function(X.drop(columns=name)), unseen)


@pytest.mark.parametrize("name", ["age", "age_id"])
def test_repeated_measurement_is_not_an_entity(name):
    rng = np.random.default_rng(0)
    X = pd.DataFrame({name: rng.integers(18, 80, 700), "x": rng.normal(size=700)})
    y = X[name] + rng.normal(0, 10, 700) > 50
    assert get_kinds(create_linear_model().fit(X, y))[name] == "number"
