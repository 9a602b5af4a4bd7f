import pytest
from table_files import BODY, build_layout, read_cells

from twinsvm.io.readers.cells import TrainingLayout
from twinsvm.io.tables import ColumnRoles
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    "text",
    [
        BODY,
        "1,2,3,0\n5,1,2,1\n2,2,2,0\n9,0,1,1\n",
        "y,n,a\nn,n,b\ny,y,a\nn,y,b\n",
        "?,?,7,a\n1,2,3,b\n4,5,6,a\n7,8,9,b\n",
        "1,5;2,5;a\n2,5;3,5;b\n1,5;2,0;a\n4,5;3,5;b\n",
    ],
)
def test_detect_layout_keeps_all_rows_without_header(read_content, text):
    table = read_content(text)
    assert len(table.y) == 4
    assert table.X.columns[0] == "column 1"


@pytest.mark.parametrize("header", ["0,1,2,3", "0,1,2,label", "2019,2020,2021,kind", ",a,b,c"])
def test_detect_layout_finds_numeric_header(read_content, header):
    label = "{}" if header[-1] == "3" else "class {}"
    body = "".join(f"{i}.5,{9 - i}.5,{i % 3},{label.format(i % 2)}\n" for i in range(8))
    assert len(read_content(f"{header}\n{body}").y) == 8


def test_detect_layout_allows_name_that_recurs_in_column(read_content):
    body = "red,S,spam\nblue,M,ham\n" * 5
    assert read_content("colour,size,spam\n" + body).target == "spam"
    with pytest.raises(InputError, match="header_row=1"):
        read_content("red,size,spam\n" + body)


def test_detect_layout_finds_r_row_names(read_content):
    table = read_content('"x" "label"\n"1" 0.5 "a"\n"2" 1.5 "b"\n"3" 2.5 "a"\n')
    assert table.X["x"].tolist() == [0.5, 1.5, 2.5]


def test_detect_layout_requires_option_if_ambiguous(read_content):
    text = "7,oops,1,a\n" + "1,2,3,a\n4,5,6,b\n" * 3
    with pytest.raises(InputError, match=r"row 1 .*header_row=0"):
        read_content(text)
    assert len(read_content(text, header_row=1).y) == 6
    assert len(read_content(text, header_row=0, missing=("oops",)).y) == 7


def test_detect_layout_suffixes_duplicate_names(read_content):
    table = read_content("x,x,x (2),label\n1,2,3,a\n4,5,6,b\n")
    assert table.X.to_dict("list") == {"x": [1, 4], "x (3)": [2, 5], "x (2)": [3, 6]}


@pytest.mark.parametrize("names", ["4000.0,3912.8,3825.6", "1007,53,9921"])
def test_detect_layout_finds_numbers_unlike_their_columns(read_content, names):
    body = "".join(f"{i}.125,-1.{i}25,{i % 3}.5,{'ab'[i % 2]}\n" for i in range(8))
    table = read_content(f"{names},oil\n{body}")
    assert (list(table.X), table.target, len(table.y)) == (names.split(","), "oil", 8)


def test_detect_layout_finds_requested_column(read_content):
    text = "3,1,2,kind\n" + "".join(f"{i},{9 - i},{i % 4},{'ab'[i % 2]}\n" for i in range(8))
    assert len(read_content(text).y) == 9
    assert len(read_content(text, ColumnRoles(target="kind")).y) == 8


@pytest.mark.parametrize(
    ("text", "expected_rows"),
    [("4000,3912.8\n0.1,0.2\n", [2]), ("3912.8,4000.0\n1,2\n", [2]), ("4000,0.2\n1,2\n", [1, 2])],
)
def test_detect_layout_matches_numeric_training_names(tmp_path, text, expected_rows):
    (tmp_path / "t").write_text(text)
    layout = build_layout("4000.0", "3912.8")
    assert read_cells(tmp_path / "t", training_layout=layout).row_numbers == expected_rows


@pytest.mark.parametrize(
    ("body", "numeric_names", "expected_rows"),
    [
        ("cm,kg\n170,70\n", ["a", "b"], [3]),
        ("-,-\n170,70\n", ["a", "b"], [3]),
        ("-,-\n170,70\n-,71\n", ["a", "b"], [2, 3, 4]),
        ("A12,B7\n170,70\n", [], [2, 3]),
    ],
)
def test_detect_layout_skips_units_only_above_numeric_columns(
    tmp_path, body, numeric_names, expected_rows
):
    (tmp_path / "t").write_text("a,b\n" + body)
    layout = build_layout("a", "b", numeric_names=frozenset(numeric_names))
    assert read_cells(tmp_path / "t", training_layout=layout).row_numbers == expected_rows


def test_detect_layout_keeps_sparse_first_row_without_header(tmp_path):
    (tmp_path / "t").write_text("Nova,\nAlfa,1\nAlfa,2\n")
    layout = TrainingLayout(has_header=False)
    assert read_cells(tmp_path / "t", training_layout=layout).row_numbers == [1, 2, 3]


@pytest.mark.parametrize("types", ["discrete\tcontinuous\tstring", "d\tc\ts", "a b\tc\ts"])
def test_detect_layout_reads_orange_header(read_content, types):
    body = "".join(f"{'ab'[i % 2]}\t{i}.5\tname {i}\n" for i in range(6))
    table = read_content(f"kind\tlength\tname\n{types}\nclass\t\tmeta\n{body}")
    assert (list(table.X), table.y.tolist()) == (["length"], ["a", "b"] * 3)
