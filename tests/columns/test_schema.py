"""The matching of new rows to the training columns."""

import warnings

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_model, generate_mixed_table
from numpy.testing import assert_allclose, assert_array_equal

from twinsvm import load, save
from twinsvm.io.model_file.column_records import FORMATS, MIGRATIONS
from twinsvm.io.model_file.record import Record, map_records, migrate_records
from twinsvm.runtime.messages import InputError

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")


@pytest.fixture(scope="module")
def mixed_case():
    """Return a model of every kind of column, new rows as strings, and their decision values."""
    table = generate_mixed_table(340)
    y = table.pop("label")
    with warnings.catch_warnings(action="ignore"):
        model = create_model().fit(table[:300], y[:300])
        return model, table[300:], model.decision_function(table[300:])


def test_prediction_is_independent_of_batch(mixed_case):
    model, X, expected = mixed_case
    rng = np.random.default_rng(0)
    batches = [*np.arange(12)[:, None], *(rng.permutation(40)[:size] for size in (2, 3, 7, 20))]
    for rows in batches:
        assert_allclose(model.decision_function(X.iloc[rows]), expected[rows], atol=1e-4)


@pytest.mark.parametrize("cell", ["01/25/2025", "25/01/2025", "0,5", "text", None])
def test_prediction_is_independent_of_unused_columns(mixed_case, cell):
    model, X, expected = mixed_case
    for row in (0, 20):
        changed = X[row : row + 1].assign(order_id=cell, empty=cell, exported=cell)
        assert_allclose(model.decision_function(changed), expected[row], atol=1e-4)


def test_prediction_is_independent_of_column_order(mixed_case):
    model, X, expected = mixed_case
    for seed in range(3):
        order = np.random.default_rng(seed).permutation(X.shape[1])
        assert_array_equal(model.decision_function(X.iloc[:, order]), expected)


@pytest.mark.parametrize(
    "labels",
    [range(3), [30, 10, 20], [2, 0, 1], pd.MultiIndex.from_tuples([("a", 1), ("a", 2), ("b", 1)])],
    ids=["default", "integers", "permuted", "MultiIndex"],
)
def test_non_string_labels_are_matched_by_name(labels, tmp_path):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(80, 3)), columns=labels)
    save(create_model().fit(X, X.iloc[:, 0] > 0), tmp_path / "m")
    model = load(tmp_path / "m")
    expected = model.decision_function(X.to_numpy())
    for order in ([0, 1, 2], [1, 2, 0], [2, 1, 0]):
        assert_array_equal(model.decision_function(X.iloc[:, order]), expected)
    assert not hasattr(model, "feature_names_in_")
    with pytest.raises(InputError, match="missing columns"):
        model.predict(X.iloc[:, 1:])


def test_version_2_conventions_migrate_to_column_formats():
    fields = {
        "names": ("amount", "day", "town"),
        "kind_codes": np.array([0, 1, 2], np.int8),
        "reasons": {},
        "conventions": {"decimal": ",", "dates": "mdy"},
        "stays_sparse": False,
        "origin": None,
    }
    by_name = {each.name: each for each in FORMATS}
    schema = map_records(
        migrate_records(Record("Schema", fields), MIGRATIONS),
        lambda record: by_name[record.name].record_type(**record.fields),
    )
    table = schema.read_table(pd.DataFrame([["1,234", "01/02/1970", "Ayr"]], columns=schema.names))
    assert table.numbers.tolist() == [[1.234, 1]]
