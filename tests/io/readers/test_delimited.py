import csv
import io

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from table_files import BODY, HEADER, assert_plain_table, build_layout, read_cells

from twinsvm.io.readers import delimited
from twinsvm.io.tables import ColumnRoles, read_labelled_table
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        (HEADER + BODY, [2, 3, 4, 5]),
        (HEADER + BODY.rstrip(), [2, 3, 4, 5]),
        ("Sales, by colour\n\n" + HEADER + BODY, [4, 5, 6, 7]),
        ("Report,,\nRows,4,\n,,\n" + HEADER + BODY, [5, 6, 7, 8]),
        ("# Made by us, on Monday, at noon, by hand\n" + HEADER + BODY, [3, 4, 5, 6]),
        ("Details,Details,\n" + HEADER + BODY, [3, 4, 5, 6]),
        (HEADER + "cm,,\n" + BODY, [3, 4, 5, 6]),
        (HEADER + BODY.replace("b\n", "b\n\n  \n,,\n"), [2, 3, 7, 8]),
        (HEADER + BODY + "Total,,12\n", [2, 3, 4, 5]),
        (HEADER + BODY + "\nExported on Monday\nby the shop\n", [2, 3, 4, 5]),
        ("```csv\n" + HEADER + BODY + "```\n", [3, 4, 5, 6]),
        (HEADER + BODY.replace("3.5", HEADER + "3.5"), [2, 3, 5, 6]),
        (HEADER + BODY.replace("3.5", "\ufeff" + HEADER + "3.5"), [2, 3, 5, 6]),
        ("sep=:\n" + (HEADER + BODY).replace(",", ":"), [3, 4, 5, 6]),
        ((HEADER + BODY).replace("\n", ",\n"), [2, 3, 4, 5]),
        (HEADER + BODY.replace("\n", ",\n"), [2, 3, 4, 5]),
        ((HEADER + BODY).replace(",", "   "), [2, 3, 4, 5]),
        ((HEADER + BODY).replace(",", ", ").replace("red", '"red"'), [2, 3, 4, 5]),
    ],
)
def test_read_delimited_skips_non_data_rows_and_keeps_row_numbers(read_content, text, rows):
    table = read_content(text)
    assert_plain_table(table)
    assert table.cells.row_numbers.tolist() == rows


def test_read_delimited_pads_short_rows_in_order(read_content):
    table = read_content("y,a,b\n" + "p,1,2\nq,3\np,5,6,\n" * 2, ColumnRoles(target="y"))
    np.testing.assert_array_equal(table.X, [[1, 2], [3, np.nan], [5, 6]] * 2)
    assert any("2 rows, the first being row 3" in finding.text for finding in table.findings)


@pytest.mark.parametrize("preceding_count", [0, 500])
@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,5,red,a\n", "has 4 cells"),
        ('1.5,red,"a\n', "quotation mark"),
        ('1,"red,a\n', "quotation"),
        ('1,"red,a\n2,"blue,b\n', "quotation"),
    ],
)
def test_read_delimited_reports_malformed_row(read_content, preceding_count, line, cause):
    with pytest.raises(InputError, match=f"table.csv: row {4 * preceding_count + 6} .*{cause}"):
        read_content(HEADER + BODY * (preceding_count + 1) + line + BODY * 2)


WORDS = [
    "red",
    "New York, NY",
    'a "b"',
    "two\nlines",
    "x;y",
    "NA",
    "None",
    "Zürich",
    "p|q",
    "5'10\"",
]


FINITE = st.floats(-1e12, 1e12) | st.integers(-5000, 5000).map(lambda n: n / 8)


@settings(max_examples=40, deadline=None, derandomize=True)
@given(
    rows=st.lists(
        st.tuples(
            FINITE | st.none(),
            st.integers(-999, 999),
            st.sampled_from(WORDS),
            st.dates(pd.Timestamp("1900").date(), pd.Timestamp("2100").date()),
        ),
        min_size=2,
        max_size=12,
    ),
    repeat_count=st.sampled_from([2, 60]),
    separator=st.sampled_from(",;\t|"),
    mark=st.sampled_from(".,"),
    ending=st.sampled_from(["\n", "\r\n", "\r"]),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    missing_token=st.sampled_from(["", "?", "NA", "#N/A"]),
    day=st.sampled_from(["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y"]),
    header=st.booleans(),
    title=st.booleans(),
    has_many_blocks=st.booleans(),
)
def test_read_delimited_round_trips_any_dialect(
    tmp_path_factory,
    rows,
    repeat_count,
    separator,
    mark,
    ending,
    encoding,
    quoting,
    missing_token,
    day,
    header,
    title,
    has_many_blocks,
):
    rows = [(0.5, 7, "red", pd.Timestamp("2024-01-31").date()), *rows] * repeat_count
    labels = ["007", "yes"] * (len(rows) // 2)
    text = io.StringIO()
    writer = csv.writer(text, delimiter=separator, lineterminator="\r\n", quoting=quoting)
    writer.writerows([["Quarterly export"], []] * title + [["x", "n", "word", "day", "y"]] * header)
    for (x, n, word, date), label in zip(rows, labels, strict=True):
        number = missing_token if x is None else repr(x).replace(".", mark)
        writer.writerow([number, n, word, date.strftime(day), label])
    path = tmp_path_factory.getbasetemp() / "dialect.txt"
    path.write_bytes(text.getvalue().replace("\r\n", ending).encode(encoding))
    with pytest.MonkeyPatch.context() as patch:
        if has_many_blocks:
            patch.setattr(delimited, "BLOCK_CHARACTERS", len(text.getvalue()) // 5)
        table = read_labelled_table(path, ColumnRoles())
    x, n, word, date = zip(*rows, strict=True)
    np.testing.assert_array_equal(table.X.iloc[:, 0], np.array(x, float))
    assert table.X.iloc[:, 1].tolist() == list(n)
    assert table.X.iloc[:, 2].tolist() == list(word)
    assert table.X.iloc[:, 3].dt.date.tolist() == list(date)
    assert table.y.tolist() == labels
    assert table.cells.row_numbers.tolist() == [
        1 + 2 * title + header + i for i in range(len(rows))
    ]


CELL_FRAGMENTS = [*",;|\t'\"\\\n =#", "a", "é", "1", "2.5", "Total", "'Dune'", "'=1", "08:30"]
CELLS = st.lists(st.sampled_from(CELL_FRAGMENTS), max_size=4).map("".join)


@settings(max_examples=50, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(CELLS, st.integers(0, 99).map(str), CELLS), min_size=2, max_size=12),
    separator=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    is_training=st.booleans(),
)
def test_read_delimited_round_trips_csv_module_output(
    tmp_path_factory, rows, separator, quoting, is_training
):
    path, names = tmp_path_factory.getbasetemp() / "written.csv", ["note", "n", "tags"]
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=separator, quoting=quoting).writerows([names, *rows])
    layout = None if is_training else build_layout(*names, separator=",")
    result = read_cells(path, training_layout=layout)
    assert result.names == names
    assert [tuple(cell or "" for cell in row.values()) for row in result.table.to_pylist()] == rows
