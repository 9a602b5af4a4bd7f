"""The parsing of dates and of their order of day and month."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, get_kinds
from numpy.testing import assert_array_equal

from twinsvm import assess
from twinsvm.io.readers.cells import ReadOptions
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    ("cells", "first"),
    [
        (["01/02/2024", "31/01/2024"], "2024-02-01"),
        (["1/2/24", "1/31/24"], "2024-01-02"),
        (["01.02.2024", "02.02.2024"], "2024-02-01"),
        (["Mon, 01 Jan 2024", "Tue, 02 Jan 2024"], "2024-01-01"),
        (["Mon, 01 Jan 2024 10:00:00 GMT", "Tuesday, January 2nd, 2024"], "2024-01-01 10:00"),
        (["Thu 01/02/2024", "Wed 31/01/2024"], "2024-02-01"),
        (["2024-02", "2024/3"], "2024-02-01"),
        (["Feb 2024", "03/2024"], "2024-02-01"),
        (["2024-Q2", "Q3 2024", "2024Q4"], "2024-04-01"),
        (["20240201T103000", "20240202T000000Z"], "2024-02-01 10:30"),
        (["Feb 1, 2024", "2-Feb-24"], "2024-02-01"),
        (["1/2/2024 3:04 PM", "1/31/2024 1:00 AM"], "2024-01-02 15:04"),
        (["2024-02-01T03:00:00+02:00", "2024/2/3"], "2024-02-01 01:00"),
    ],
)
def test_date_parser_reads_each_format(read_columns, cells, first):
    assert read_columns(x=cells).X["x"][0] == pd.Timestamp(first)


def test_ambiguous_date_requires_option(read_columns):
    x = ["01/02/2024", "03/04/2024"]
    with pytest.raises(InputError, match=r"row 2, column 'x'.*dates="):
        read_columns(x=x)
    assert read_columns(options=ReadOptions(dates="mdy"), x=x).X["x"][0] == pd.Timestamp(
        "2024-01-02"
    )


def test_date_that_contradicts_option_is_rejected(read_columns):
    with pytest.raises(InputError, match="'31/01/2024' is not a date"):
        read_columns(options=ReadOptions(dates="mdy"), x=["01/02/2024", "03/04/2024", "31/01/2024"])


def test_date_order_follows_other_varying_column_in_training(read_columns):
    x = ["01/02/2024", "03/04/2024"]
    assert read_columns(x=x, z=["01/25/2025", "01/26/2025"]).X["x"][0].month == 1
    with pytest.raises(InputError, match="column 'x'"):
        read_columns(x=x, constant=["01/25/2025"] * 2)


def test_date_order_of_new_rows_ignores_other_columns():
    days = pd.date_range("2024-01-01", periods=60)
    model = create_linear_model().fit(pd.DataFrame({"a": days, "b": days}), days.month)
    with pytest.raises(InputError, match="column 'b'"):
        model.predict(pd.DataFrame({"a": ["31/01/2024"], "b": ["01/02/2024"]}))


@pytest.mark.parametrize(
    "format_dates",
    [
        lambda days: days.strftime("%Y%m%d").astype(int),
        lambda days: days.strftime("%Y%m%d"),
        lambda days: days.strftime("%Y%m").astype(int),
        lambda days: days.strftime("%Y-%m"),
        lambda days: days.strftime("%a, %d %b %Y"),
        lambda days: days.to_period("M"),
    ],
    ids=["compact", "compact string", "compact month", "month", "weekday", "Period"],
)
def test_date_formats_give_time_ordered_folds(format_dates):
    rng = np.random.default_rng(0)
    days = pd.date_range("2020-01-01", periods=30, freq="MS").repeat(20)
    y = rng.integers(2, size=30).repeat(20)
    X = pd.DataFrame({"period": format_dates(days), "x": rng.normal(size=600)})
    schema = create_linear_model().fit(X, y).schema_
    assert_array_equal(schema.read_table(X).numbers[:, 0], (days - pd.Timestamp(0)).days)
    assert "later rows" in assess(create_linear_model(), X, y).method


@pytest.mark.parametrize("values", [[20240131, 20240132, 20240133], [199999, 200001, 200002]])
def test_integers_that_are_not_all_dates_stay_numbers(values):
    X = pd.DataFrame({"x": values * 4})
    assert get_kinds(create_linear_model().fit(X, np.arange(12) % 2)) == {"x": "number"}


@pytest.mark.parametrize("cell", ["soon", "20240132", "2024-13", "1e999"])
def test_invalid_date_in_new_rows_is_named(cell):
    days = pd.date_range("2024-01-01", periods=60)
    model = create_linear_model().fit(pd.DataFrame({"day": days}), days.month)
    with pytest.raises(InputError, match=f"row 1, column 'day': '{cell}' is not a date"):
        model.predict(pd.DataFrame({"day": ["20240131", cell]}))
