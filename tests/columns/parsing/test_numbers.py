"""The parsing of numbers, their decimal marks and their units."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, score_holdout
from numpy.testing import assert_array_equal

from twinsvm import load, save
from twinsvm.io.readers.cells import ReadOptions
from twinsvm.io.tables import ColumnRoles
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1,234.5", "1,234", "1,23,456"], [1234.5, 1234, 123456]),
        (["1.234,5", "1.234", "7"], [1234.5, 1234, 7]),
        (["1\xa0234,5", "1'000", "0,5"], [1234.5, 1000, 0.5]),
        (["(12.5)", "12.5-", "−3", "+4", "１２"], [-12.5, -12.5, -3, 4, 12]),
        (["$1,200.50", "-$3", "4 €", "50%"], [1200.5, -3, 4, 0.5]),
        (["1e3", "1,5E-2", " 7 "], [1000, 0.015, 7]),
        (["1", "?", "NA", "n/a", "-", "#DIV/0!", "None", "", "inf"], [1] + [np.nan] * 8),
        (["1", "#SPILL!", "#CALC!"], [1, np.nan, np.nan]),
        (["72.5 kg", "80kg", "1,200.5 KG", "64", "n/a"], [72.5, 80, 1200.5, 64, np.nan]),
        (["-3,5 °C", "12 °C"], [-3.5, 12]),
        (["1 day", "30 days"], [1, 30]),
        (["850 sq ft", "1,200.0 sq ft"], [850, 1200]),
        (["1", "inf", "1e999"], [1, np.nan, np.nan]),
    ],
)
def test_number_parser_reads_formatted_numbers(read_columns, cells, values):
    np.testing.assert_array_equal(read_columns(x=cells).X["x"], values)


def test_ambiguous_number_follows_table_or_requires_option(read_columns):
    x = ["1,234", "2,500"]
    with pytest.raises(InputError, match=r"row 2, column 'x'.*1234 or 1\.234.*decimal="):
        read_columns(x=x)
    assert read_columns(x=x, z=["0,5", "1"]).X["x"][0] == 1.234
    assert read_columns(x=x, z=["0.5", "1"]).X["x"][0] == 1234
    assert read_columns(options=ReadOptions(decimal=","), x=x).X["x"][0] == 1.234


@pytest.mark.parametrize(
    ("separator", "cell", "value"), [(",", "1,234", 1234), (";", "1.234", 1.234)]
)
def test_default_decimal_mark_is_reported(read_columns, separator, cell, value):
    table = read_columns(separator=separator, x=[cell, "5"])
    assert table.X["x"][0] == value
    assert "decimal='comma'" in table.findings[-1].text


@pytest.mark.parametrize("ignored", [[], ["choices"]])
def test_decimal_mark_ignores_multiple_choice_column(read_columns, ignored):
    columns = {"x": ["4,250", "6,277", "950"], "choices": ["1,2", "2,3", "3"]}
    table = read_columns(ColumnRoles(ignore=ignored), separator=",", **columns)
    assert table.X["x"].tolist() == [4250, 6277, 950]


@pytest.mark.parametrize("other", [["1,2", "a", "2,3", "b", "1,2"], ["0,5"] * 5])
def test_decimal_mark_ignores_categories_and_constants(read_columns, other):
    with pytest.raises(InputError, match="'1,234' could be"):
        read_columns(x=["1,234", "2,500", "3,000", "4,125", "5,750"], z=other)


@pytest.mark.parametrize("separator", [";", ",", "\t"])
def test_points_beside_hundreds_require_option(read_columns, separator):
    x = ["2.092", "598", "1.585"]
    with pytest.raises(InputError, match=r"'2.092' could be 2.092 or 2092.*decimal='comma'"):
        read_columns(separator=separator, x=x)
    table = read_columns(options=ReadOptions(decimal=","), separator=separator, x=x)
    assert table.X["x"].tolist() == [2092, 598, 1585]
    assert read_columns(separator=separator, x=x, z=["0.5", "1", "2"]).X["x"][0] == 2.092


def test_decimal_mark_is_stored_per_column():
    X = pd.DataFrame({"point": ["0.5", "2,000.5"] * 5, "comma": ["0,5", "2.000,5"] * 5})
    schema = create_linear_model().fit(X, np.arange(10) % 2).schema_
    new = pd.DataFrame({"point": ["1,234", "1.234"], "comma": ["1,234", "1.234"]})
    assert_array_equal(schema.read_table(new).numbers, [[1234, 1.234], [1.234, 1234]])
    contradicting = pd.DataFrame({"point": ["1,234", "0,5"], "comma": ["1", "2"]})
    assert_array_equal(schema.read_table(contradicting).numbers[:, 0], [1.234, 0.5])


@pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")
def test_numbers_with_units_score_as_plain_numbers(tmp_path):
    rng = np.random.default_rng(0)
    plain = pd.DataFrame({"weight": rng.normal(72, 12, 600), "height": rng.normal(170, 9, 600)})
    plain = plain.round(1)
    y = plain["weight"] / (plain["height"] / 100) ** 2 + rng.normal(size=600) > 25
    X = plain.astype(str).add([" kg", " cm"])
    model, accuracy = score_holdout(X, y)
    assert accuracy == score_holdout(plain, y)[1] > 0.85
    save(model, tmp_path / "m")
    assert_array_equal(load(tmp_path / "m").predict(X), model.predict(plain))
    with pytest.raises(InputError, match="'160 lb' is not a number"):
        model.predict(X[:1].assign(weight="160 lb"))


def test_number_in_another_unit_is_rejected(read_columns):
    with pytest.raises(InputError, match="row 32, column 'x': '160 lb' is not a number"):
        read_columns(x=[f"{60 + i} kg" for i in range(30)] + ["160 lb"])


def test_invalid_number_is_named_and_each_hint_works(read_columns):
    x = [f"{i}.5" for i in range(30)]
    x[20] = "about 7"
    with pytest.raises(InputError, match="row 22, column 'x': 'about 7' is not a number"):
        read_columns(x=x)
    assert read_columns(options=ReadOptions(missing=("About 7",)), x=x).X["x"].isna().sum() == 1
    assert read_columns(ColumnRoles(categorical=["x"]), x=x).X["x"].tolist() == x
    assert "x" not in read_columns(ColumnRoles(ignore=["x"]), x=x).X


def test_missing_option_accepts_number(read_columns):
    table = read_columns(options=ReadOptions(missing=("-999",)), x=["1", "-999"])
    np.testing.assert_array_equal(table.X["x"], [1, np.nan])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        ([" $(23.00)", " $1,200.50 ", " $-   ", "$   (4.00)"], [-23, 1200.5, 0, -4]),
        (["USD 63.7", "USD -2", "5"], [63.7, -2, 5]),
        (["$3", "US$4", "5"], [3, 4, 5]),
        (["50%", "0", "25%"], [0.5, 0, 0.25]),
    ],
)
def test_number_parser_reads_symbol_as_unit(read_columns, cells, expected):
    assert_array_equal(read_columns(x=cells).X["x"], expected)


def test_number_in_another_currency_is_rejected(read_columns):
    dollars = [f"${i}.5" for i in range(30)]
    with pytest.raises(InputError, match="'¥900' is not a number"):
        read_columns(x=[*dollars, *(f"¥{900 + i}" for i in range(15))])
    schema = create_linear_model().fit(pd.DataFrame({"x": dollars}), np.arange(30) % 2).schema_
    assert_array_equal(schema.read_table(pd.DataFrame({"x": ["$2", "3"]})).numbers, [[2], [3]])
    with pytest.raises(InputError, match="'¥900' is not a number"):
        schema.read_table(pd.DataFrame({"x": ["¥900"]}))


def test_currencies_without_majority_are_reported(read_columns):
    findings = read_columns(x=["$1", "€2", "£3"]).findings
    assert any("mixed, unconverted" in finding.text for finding in findings)


def test_bare_number_among_percentages_is_rejected(read_columns):
    with pytest.raises(InputError, match=r"'63\.7' could be a percentage or a fraction"):
        read_columns(x=[f"{i}%" for i in range(20)] + ["63.7"] * 5)


def test_frequent_marker_in_measurement_is_rejected(read_columns):
    with pytest.raises(InputError, match="'<15' is not a number"):
        read_columns(x=[f"{i}.5" for i in range(15, 100)] + ["<15"] * 30)


@pytest.mark.parametrize("dtype", [str, np.int64])
def test_consecutive_long_ids_are_unused(dtype):
    ids = (1234567890123456000 + np.arange(200)).astype(dtype)
    X = pd.DataFrame({"id": ids, "x": np.random.default_rng(0).normal(size=200)})
    assert create_linear_model().fit(X, X["x"] > 0).schema_.get_kind(0) == "unused"


def test_evenly_mixed_currencies_are_refused(read_columns):
    cells = [f"{'$¥'[index % 2]}{index}" for index in range(1, 21)]
    with pytest.raises(ValueError, match="not a number in the column's unit"):
        read_columns(x=cells)
