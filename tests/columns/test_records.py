"""Records and short DataFrames, against the reader of long DataFrames."""

import datetime
import warnings
from dataclasses import replace
from decimal import Decimal
from types import MappingProxyType

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, generate_mixed_table
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from twinsvm import SSVR, Prepared, explain
from twinsvm.columns.findings import UnseenCategoryWarning
from twinsvm.columns.schema import Origin
from twinsvm.runtime.messages import InputError

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")

TABLE = generate_mixed_table(300).assign(
    store_id=np.arange(300) % 7,
    town=[f"town {index % 70}" for index in range(300)],
    opens=[f"{index % 24}:30" for index in range(300)],
)
LABELS = TABLE.pop("label")
RECORDS = TABLE.to_dict("records")
NUMBERS = st.floats(-1e4, 1e4) | st.integers(-(10**4), 10**4)
DATETIMES = st.datetimes(datetime.datetime(2020, 1, 1), datetime.datetime(2030, 1, 1))
ZONE = datetime.timezone(datetime.timedelta(hours=5))
CELLS = st.one_of(
    st.sampled_from([None, np.nan, pd.NA, pd.NaT, "", " ", "?", "NA", "n/a", "#N/A", "-9999"]),
    st.sampled_from([True, np.False_, "true", "yes", " EU ", "asia", "Mars", "a|z", "3", 3.0]),
    st.sampled_from(["1,234", "1.234", "2,5", "$3", "7%", "80 kg", "1e3", np.inf, 2**60]),
    st.sampled_from(
        ["2024-02-03", "03/02/2024", "13/02/2024", 20240203, "5:30 PM", Decimal("1.5")]
    ),
    st.sampled_from([[0.5, 1], ["a", "b"], "[1, 2]", np.float32(0.1), np.int64(2), np.str_("No")]),
    st.sampled_from([datetime.date(2024, 2, 3), pd.Timestamp("2024-02-03 04:05:06.123456789")]),
    NUMBERS,
    NUMBERS.map(str),
    DATETIMES,
    DATETIMES.map(lambda value: value.replace(tzinfo=ZONE)),
)


@pytest.fixture(scope="module")
def mixed_model():
    with warnings.catch_warnings(action="ignore"):
        return create_linear_model().fit(TABLE, LABELS)


def capture_outcome(read_table, preprocessor):
    """Return the features and the warnings, or the error, of a function that reads a table."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        try:
            features = preprocessor.encode(read_table())
        except InputError as error:
            return np.zeros(0), str(error)
    return features, sorted((each.category.__name__, each.message.column) for each in caught)


@settings(max_examples=50)
@given(
    row=st.integers(0, 299),
    changes=st.dictionaries(st.sampled_from([*TABLE.columns, "extra"]), CELLS, max_size=2),
    row_count=st.sampled_from([1, 1, 2]),
)
def test_records_match_long_frame_reader(mixed_model, row, changes, row_count):
    preprocessor, schema = mixed_model.preparation_, mixed_model.schema_
    records = [RECORDS[row] | changes] * row_count
    frame = pd.DataFrame(records)
    expected = capture_outcome(lambda: schema.read_table(frame), preprocessor)
    for X in (records[0] if row_count == 1 else records, frame):
        features, messages = capture_outcome(lambda: mixed_model.read_rows(X), preprocessor)  # noqa: B023
        assert messages == expected[1]
        assert_allclose(features, expected[0], rtol=1e-12, atol=1e-12)


@given(
    st.lists(st.tuples(NUMBERS | st.none(), st.sampled_from(["a", "B", "z", "", None])), min_size=1)
)
def test_plain_records_match_long_frame_reader(plain_model, rows):
    records = [{"x": None if x is None else str(x), "z": x, "kind": kind} for x, kind in rows]
    expected = plain_model.preparation_.encode(
        plain_model.schema_.read_table(pd.DataFrame(records))
    )
    assert_array_equal(plain_model.prepare_features(records), expected)


@pytest.fixture(scope="module")
def plain_model():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"x": rng.normal(size=60), "z": rng.normal(size=60), "kind": ["a", "b"] * 30})
    return Prepared(SSVR(kernel="linear")).fit(X, X["x"])


def test_single_records_match_batch(mixed_model):
    expected = mixed_model.decision_function(TABLE)
    assert_allclose(mixed_model.decision_function(RECORDS), expected)
    for row in range(0, 300, 30):
        assert_allclose(mixed_model.decision_function(RECORDS[row]), expected[row : row + 1])


def test_record_builds_no_data_frame(mixed_model, monkeypatch):
    monkeypatch.delattr(pd.DataFrame, "__init__")
    assert mixed_model.predict(MappingProxyType(RECORDS[0])).shape == (1,)


def test_key_that_some_records_lack_is_missing(plain_model):
    complete = {"x": 1, "z": 2, "kind": "a"}
    expected = plain_model.predict([complete | {"x": None}, complete | {"kind": None}])
    assert_array_equal(plain_model.predict([{"z": 2, "kind": "a"}, {"x": 1, "z": 2}]), expected)


def test_unseen_category_in_record_raises_warning(plain_model):
    with pytest.warns(UnseenCategoryWarning, match="'kind'.*'c'"):
        plain_model.predict({"x": 1, "z": 2, "kind": "c"})


@pytest.mark.parametrize(
    ("X", "message"),
    [
        ({"x": 1, "kind": "a"}, r"missing columns \['z'\]. If a value is unknown, give None"),
        ([{"x": 1, "kind": "a"}] * 2, r"missing columns \['z'\]"),
        ({}, "missing columns"),
        ({"x": "tall", "z": 1, "kind": "a"}, "column 'x': 'tall' is not a number"),
        ({"x": 10**400, "z": 1, "kind": "a"}, "'x' contains infinity"),
        ({"x": 1, "z": np.inf, "kind": "a"}, "'z' contains infinity"),
        ({"x": [1, 2], "z": [1, 2], "kind": ["a", "b"]}, r"pass pandas.DataFrame\(X\)"),
        ([{"x": 1, "z": 1, "kind": "a"}, None], r"X\[1\] is of type NoneType; expected a dict"),
    ],
)
def test_invalid_record_raises_error(plain_model, X, message):
    with pytest.raises(InputError, match=message):
        plain_model.predict(X)


def test_entity_key_is_optional():
    X = pd.DataFrame({"patient_id": np.arange(120) // 4, "x": np.arange(120.0) % 7})
    model = create_linear_model().fit(X, X["x"] > 3)
    expected = model.decision_function({"x": 2, "patient_id": 999})
    assert_array_equal(model.decision_function({"x": 2}), expected)


@pytest.mark.parametrize("width", [2, 300], ids=["dense", "sparse"])
def test_unnamed_columns_take_default_keys(width):
    X = sparse.random_array((60, width), density=2 / width, rng=0, format="csr")
    model = create_linear_model().fit(X, np.arange(60) % 2)
    cells, expected = X[[0]].toarray()[0], model.decision_function(X[[0]])
    for record in (dict(enumerate(cells)), {f"x{i}": cell for i, cell in enumerate(cells)}):
        assert_allclose(model.decision_function(record), expected)
    with pytest.raises(InputError, match=r"without column names.*lacks 'x0'"):
        model.predict({"height": 1, "weight": 2})


def test_training_missing_tokens_apply_to_every_input():
    X = pd.DataFrame({"x": [np.nan, *range(200)]})
    layout = {"has_header": True, "separator": ",", "first_index": None, "spellings": ("0", "1")}
    origin = Origin(target="y", columns=("x", "y"), missing=(), **layout)
    model = create_linear_model().fit(X, X["x"] > 99, origin=replace(origin, missing=("-1",)))
    expected = model.decision_function({"x": None})
    for rows in ({"x": -1}, {"x": "-1"}, X.assign(x=-1.0), np.array([[-1]])):
        assert_allclose(model.decision_function(rows)[:1], expected)


def test_declared_question_mark_is_category_in_short_frame():
    X = pd.DataFrame({"answer": pd.Categorical(["?", "yes", None] * 50)})
    model = create_linear_model().fit(X, np.arange(150) % 3)
    assert model.predict(X[:3]).tolist() == [0, 1, 2]
    assert model.predict(X[:1]).tolist() == [0]


def test_fit_and_explain_accept_records(plain_model):
    records = [{"x": index % 7, "z": index % 5, "kind": "ab"[index % 2]} for index in range(40)]
    y = np.arange(40) % 7
    expected = Prepared(SSVR()).fit(pd.DataFrame(records), y).predict(records)
    assert_array_equal(Prepared(SSVR()).fit(records, y).predict(records), expected)
    effects = explain(plain_model, records[3])
    pd.testing.assert_frame_equal(effects, explain(plain_model, pd.DataFrame(records[3:4])))
