"""The parsing of times of day and durations."""

import datetime

import numpy as np
import pandas as pd
import pytest
from column_helpers import (
    create_linear_model,
    generate_drifting_labels,
)
from numpy.testing import assert_allclose

from twinsvm import assess
from twinsvm.columns.findings import (
    OutOfRangeWarning,
)


def parse_days(cells):
    table = pd.DataFrame({"at": ["00:00", "23:00", *cells]})
    schema = create_linear_model().fit(table, np.arange(len(table)) % 2).schema_
    assert schema.get_kind(0) == "time"
    return schema.read_table(table).numbers[2:, 0]


@pytest.mark.parametrize(
    ("cells", "hours"),
    [
        (["08:30", "8:30", "8h30", "8:30 am", "08:30:00.0", "09:30:00+01:00", "08:30Z"], 8.5),
        (["17:30:00", "5:30 PM", "5:30pm", "5:30 p.m.", "5:30\u202fPM"], 17.5),
        (["12 AM", "12:00 AM", "0:00"], 0),
        (["12 PM", "12:00"], 12),
        (["36:00:00", "1 days 12:00:00", "1 day, 12:00:00"], 36),
        (["-1:00", "-1 days +23:00:00"], -1),
        (["", "NA", None], np.nan),
    ],
)
def test_time_parser_reads_each_format(cells, hours):
    assert_allclose(24 * parse_days(cells), hours)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["08:75"], "'08:75' is not a time"),
        (["13:00 PM"], "'13:00 PM' is not a time"),
        (["59:30", "1:02:10"], "hours and minutes, or minutes and seconds"),
    ],
)
def test_invalid_or_ambiguous_time_is_rejected(cells, message):
    with pytest.raises(ValueError, match=message):
        parse_days(cells)


def test_range_warning_formats_times():
    table = pd.DataFrame({"at": [datetime.time(9, minute) for minute in range(40)]})
    fitted = create_linear_model().fit(table, np.arange(40) % 2)
    with pytest.warns(OutOfRangeWarning, match="09:00 to 09:39"):
        fitted.predict(pd.DataFrame({"at": ["17:00"]}))


def test_times_can_be_declared_categories():
    table = pd.DataFrame({"at": ["08:00", "12:00", "18:00"] * 10})
    fitted = create_linear_model(column_kinds={"at": "category"}).fit(table, table["at"] == "12:00")
    assert fitted.predict(table[:3]).tolist() == [False, True, False]


def test_table_sorted_by_time_gets_time_ordered_folds():
    table = pd.DataFrame({"at": pd.to_datetime(np.arange(600), unit="m").strftime("%H:%M")})
    assert (
        "later rows"
        in assess(create_linear_model(), table, generate_drifting_labels(0, 600, noise=0)).method
    )
