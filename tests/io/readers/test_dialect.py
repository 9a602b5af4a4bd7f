import pytest
from table_files import BODY, HEADER, build_layout, read_cells


@pytest.mark.parametrize("separator", [",", ", ", ";", "  "])
def test_detect_dialect_finds_single_quotes(read_content, separator):
    rows = [["'the size'", "'city'", "'y'"]] + [["1", "'Rome, IT'", "'a'"], ["2", "'x'", "'b'"]] * 2
    table = read_content("".join(separator.join(row) + "\n" for row in rows))
    assert table.X.to_dict("list") == {"the size": [1, 2] * 2, "city": ["Rome, IT", "x"] * 2}
    assert table.y.tolist() == ["a", "b"] * 2


def test_detect_dialect_keeps_apostrophes(read_content):
    words = ["'90s", "kids'", "O'Brien", "'tis"]
    table = read_content("x,word,y\n" + "".join(f"{i},{w},{i % 2}\n" for i, w in enumerate(words)))
    assert table.X["word"].tolist() == words


def test_detect_dialect_prefers_double_quotes(read_content):
    table = read_content("x,word,y\n" + "1,'so',a\n2,'no',b\n3,\"red, or not\",a\n" * 3)
    assert table.X["word"].tolist() == ["'so'", "'no'", "red, or not"] * 3


def test_separator_may_be_non_ascii(read_content):
    table = read_content((HEADER + BODY).replace(",", "§").replace("red", '"r§d"'), separator="§")
    assert table.X["colour"].tolist() == ["r§d", "blue"] * 2


def test_detect_dialect_keeps_single_model_column_whole(tmp_path):
    (tmp_path / "t").write_text("the memo\nlate again\nfine, thanks\n")
    read = read_cells(tmp_path / "t", training_layout=build_layout("the memo"))
    assert read.values == {"the memo": ["late again", "fine, thanks"]}


@pytest.mark.parametrize("title", ["", "Tags of each row\n\n"])
@pytest.mark.parametrize("separator", [",", ", "])
def test_detect_dialect_keeps_tags_in_one_cell(read_content, title, separator):
    rows = [("tags", "y")] + [("s;p;s;q", "b"), ("p;s;p;s", "a")] * 20
    table = read_content(title + "".join(separator.join(row) + "\n" for row in rows))
    assert table.y.tolist() == ["b", "a"] * 20
    assert table.cells["tags"].to_pylist() == ["s;p;s;q", "p;s;p;s"] * 20


@pytest.mark.parametrize("preceding_count", [0, 5000])
def test_backslash_escapes_are_decoded(tmp_path, preceding_count):
    rows = [r'"a \"big\", one",1', r'"5\"",2', r'"C:\dir\\",3']
    (tmp_path / "t").write_text("note,x\n" + "plain,0\n" * preceding_count + "\n".join(rows))
    assert read_cells(tmp_path / "t").values["note"][-3:] == ['a "big", one', '5"', "C:\\dir\\"]


@pytest.mark.parametrize("line_count", [120, 5000])
def test_cell_may_span_many_lines(tmp_path, line_count):
    cell = "a line; of text\n" * line_count
    (tmp_path / "t").write_text(f'note,x\n"{cell}",1\nshort,2\n')
    assert read_cells(tmp_path / "t").values == {"note": [cell, "short"], "x": ["1", "2"]}


@pytest.mark.parametrize(("quote", "expected"), [('"', "'Dune'"), ("'", "Dune")])
@pytest.mark.parametrize("header", ["", "title,x\n"])
def test_detect_dialect_keeps_training_quote(tmp_path, quote, expected, header):
    (tmp_path / "t").write_text(header + "'Dune',1\n")
    names = ["title", "x"] if header else []
    layout = build_layout(*names, separator=",", quote=quote, has_header=bool(header))
    assert read_cells(tmp_path / "t", training_layout=layout).table[0].to_pylist() == [expected]
