from datetime import datetime

import numpy as np
import pyarrow as pa
import pytest
from table_files import read_cells

from twinsvm.io.tables import load_labelled, read_labelled_table
from twinsvm.runtime.messages import InputError

NUMBERS = "@attribute a numeric\n@attribute b INTEGER % a count\n@attribute c {x, y}\n"


@pytest.fixture
def read_arff(tmp_path):
    def read_arff(header, data, **request):
        (tmp_path / "t").write_text(f"@relation r\n{header}@data\n{data}")
        return read_cells(tmp_path / "t", **request)

    return read_arff


@pytest.mark.parametrize(
    "data",
    [
        "1,2,x % first\n3,0,y%second, isn't it\n",
        "1\t2\tx\n3 0  'y'\n",
        "1, 02, x,\n3 ,0 y\n",
        "{0 1, 1 2}\n{0 3,2 y} % sparse\n",
    ],
)
def test_read_arff_accepts_each_row_syntax(read_arff, data):
    table = read_arff(NUMBERS, data)
    assert table.values == {"a": [1, 3], "b": [2, 0], "c": ["x", "y"]}
    assert table.blocks[0].weights is None


def test_read_arff_reads_instance_weights(read_arff):
    table = read_arff(NUMBERS, "1,2,x,{5}\n{0 3, 2 y}, {0.5}\n5 6 x {0}\n7,8,y\n")
    assert table.values["a"] == [1, 3, 5, 7]
    assert table.blocks[0].weights.tolist() == [5, 0.5, 0, 1]


def test_read_arff_preserves_quoted_values(read_arff):
    table = read_arff("@attribute 'a %' string\n@attribute c {a,A}\n", "'5% {1}',a\n'?',A\n?,a\n")
    assert table.values == {"a %": ["5% {1}", "?", None], "c": ["a", "A", "a"]}
    assert all(pa.types.is_dictionary(kind) for kind in table.table.schema.types)


@pytest.mark.parametrize(
    ("pattern", "token", "expected"),
    [
        ("yyyyMMdd", "20240131", datetime(2024, 1, 31)),
        ('"dd/MM/yyyy"', "01/02/2024", datetime(2024, 2, 1)),
        ('"MM.dd.yyyy"', "01.02.2024", datetime(2024, 1, 2)),
        ("'yy-MM-dd'", "23-12-31", datetime(2023, 12, 31)),
        ('"d MMM yyyy h:mm a"', '"5 Mar 2024 1:30 PM"', datetime(2024, 3, 5, 13, 30)),
        ("\"yyyy-MM-dd'T'HH:mmZ\"", "2024-01-01T12:00+0200", datetime(2024, 1, 1, 10)),
        ("", "2001-04-03T12:12:12", datetime(2001, 4, 3, 12, 12, 12)),
    ],
)
def test_read_arff_uses_declared_date_format(read_arff, pattern, token, expected):
    assert read_arff(f"@attribute d date {pattern}\n", f"{token}\n?\n").values == {
        "d": [expected, None]
    }


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("1,two,x", "column 'b': 'two' is not a number"),
        ("1,2,X", "column 'c': 'X' is not one of 'x', 'y'"),
        ("1,2,x,{-1}", "weight"),
        ("1,2,3,x", "4 values for 3"),
        ("{7 1}", "not an index"),
    ],
)
def test_read_arff_reports_invalid_row(read_arff, line, cause):
    with pytest.raises(InputError, match=f"row 7.*{cause}"):
        read_arff(NUMBERS, f"1,2,x\n{line}\n")


@pytest.mark.parametrize(
    ("roles", "requested_columns", "names"),
    [
        ("@inputs a, b\n@outputs p\n", (), ["a", "b", "p"]),
        ("@inputs a\n@outputs p, q\n", (), ["a", "p"]),
        ("@inputs a\n@outputs p, q\n", ("q",), ["a", "q"]),
        ("@inputs a\n@outputs p\n", ("b",), ["a", "b", "p"]),
        ("@output p\n", (), ["a", "q", "b", "p"]),
        ("@inputs a, q, b\n", (), ["a", "q", "b", "p"]),
    ],
)
def test_read_arff_selects_keel_inputs(read_arff, roles, requested_columns, names):
    header = "@attribute a real[0,9]\n@attribute p{x}\n@attribute q {y}\n@attribute b real [0, 9]\n"
    table = read_arff(header + roles, "1, x, y, 2\n", requested_columns=requested_columns)
    assert table.names == names
    assert ("Left out" in table.messages) == (len(names) < 4)


def test_read_arff_mixes_dense_and_sparse_rows(tmp_path):
    (tmp_path / "t.arff").write_text(
        "% About\n@RELATION r\n@attribute 'the size' numeric\n@attribute code {3,4}\n"
        "@attribute note string\n@attribute class {'a, b',c}\n@data\n"
        "1.5,3,'it\\'s, ok','a, b'\n% gap\n?, 4, \"x\", c\n{2 'p, q', 3 c}\n"
    )
    table = read_labelled_table(tmp_path / "t.arff")
    np.testing.assert_array_equal(table.X["the size"], [1.5, np.nan, 0])
    assert table.X["code"].tolist() == ["3", "4", "3"]
    assert table.X["note"].tolist() == ["it's, ok", "x", "p, q"]
    assert table.y.tolist() == ["a, b", "c", "c"]
    assert table.cells.row_numbers.tolist() == [8, 10, 11]


def test_read_arff_uses_keel_output_as_label(tmp_path):
    head = "@relation r\n@attribute C{p, n}\n@attribute X real[0.0, 2.0]\n"
    head += "@inputs X\n@outputs C\n@data\n"
    (tmp_path / "t.dat").write_text(head + "p, 0.5\nn, <null>\n")
    X, y = load_labelled(tmp_path / "t.dat")
    np.testing.assert_array_equal(X["X"], [0.5, np.nan])
    assert y.tolist() == ["p", "n"]
    (tmp_path / "t.dat").write_text(head + "p, 0.5\nn\n")
    with pytest.raises(InputError, match="row 8 has 1 value for 2"):
        load_labelled(tmp_path / "t.dat")


def test_read_arff_ignores_attribute_weights(read_arff):
    header = "@attribute a numeric {0.5}\n@attribute b {1} \n@attribute c {x,y} {2}\n"
    table = read_arff(header + "@attribute d date yyyy {0.1}\n", "1.5,1,y,2020\n")
    assert table.values == {"a": [1.5], "b": ["1"], "c": ["y"], "d": [datetime(2020, 1, 1)]}
    assert "weights of attributes" in table.messages


@pytest.mark.parametrize(("zone", "utc_hour"), [("PDT", 19), ("UTC", 12), ("GMT+02:00", 10)])
def test_read_arff_converts_named_zone_to_utc(read_arff, zone, utc_hour):
    table = read_arff('@attribute d date "yyyy-MM-dd HH:mm z"\n', f'"2024-07-01 12:00 {zone}"\n')
    assert table.values == {"d": [datetime(2024, 7, 1, utc_hour)]}


def test_read_arff_decodes_java_escapes(read_arff):
    table = read_arff("@attribute s string\n", r"'caf\351 \101\t\477\\n'")
    assert table.values == {"s": ["café A\t'7\\n"]}


def test_read_arff_keeps_quoted_question_mark_as_value(read_content):
    header = "@relation r\n@attribute c {'?',a}\n@attribute y {'?',b}\n@data\n"
    table = read_content(header + "'?',b\na,'?'\n?,b\na,?\n")
    assert table.X["c"].dropna().to_dict() == {0: "?", 1: "a"}
    assert table.y.tolist() == ["b", "?", "b"]
