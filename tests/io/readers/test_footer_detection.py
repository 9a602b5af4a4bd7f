import pytest
from table_files import BODY, HEADER, assert_plain_table, build_layout, read_cells

from twinsvm.io.readers import delimited
from twinsvm.io.readers.cells import TrainingLayout


@pytest.mark.parametrize("block_size", range(30, 75, 4))
def test_footer_is_detected_at_any_block_boundary(read_content, monkeypatch, block_size):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
    assert_plain_table(read_content(HEADER + BODY + "Total,,12\n\nExported on Monday\n"))


@pytest.mark.parametrize("block_size", [3, 2**20])
@pytest.mark.parametrize(
    ("text", "predicted", "trained"),
    [
        ("x,c\n,\n1,a\n,\n2,b\n,\n", [2, 3, 4, 5, 6], [3, 5]),
        ("x,c\n\n1,a\n\n  \n,\n2,b\n\n\n", [3, 6, 7], [3, 7]),
        ('x,c\n1,"a\n\nb"\n\n"",""\n2,b\n', [2, 4, 5], [2, 5]),
        ("x,c\n1,a\n,\n2,b\n,\nTotal,3\n,\n", [2, 3, 4], [2, 4]),
        ("x,c\n1,a\n2,b\n,\n,b\n", [2, 3, 4, 5], [2, 3, 5]),
        ('x\n\n1\n\n\n2\n""\n\n\n', [2, 3, 4, 5, 6, 7], [3, 6]),
        (",\n1,2\n3,4\n", [1, 2, 3], [2, 3]),
    ],
)
def test_empty_rows_are_kept_only_for_prediction(
    tmp_path, monkeypatch, block_size, text, predicted, trained
):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", block_size)
    (tmp_path / "t").write_text(text)
    assert read_cells(tmp_path / "t", training_layout=TrainingLayout()).row_numbers == predicted
    assert read_cells(tmp_path / "t").row_numbers == trained


@pytest.mark.parametrize(
    ("body", "expected_count"),
    [
        ("Alfa,1.2\nNova,-0.4\nTotal,0.3\n", 3),
        ("Alfa,1\nNova,2\nTotal,50\n", 3),
        ("Alfa,3\nTotal,3\n", 2),
        ("Total,1\nNova,2\nTotal,3\n", 3),
        ("Alfa,1.2\nNova,-0.4\nTotal,0.8\n", 2),
        ('Alfa,"1,5"\nNova,2\nSubtotal,"3,5"\nTotal,"3,5"\n', 2),
        ("Alfa,1\n,\nNova,\n", 3),
        ("Alfa,1\n\nMade by the shop\n", 1),
        ("fine,1\nNote: arrived late,\n", 2),
        ("fine,1\nNote: made by the shop\n", 1),
    ],
)
def test_footer_requires_evidence(tmp_path, body, expected_count):
    (tmp_path / "t").write_text("brand,x\n" + body)
    result = read_cells(tmp_path / "t", training_layout=build_layout("brand", "x"))
    assert result.row_numbers == list(range(2, 2 + expected_count))


@pytest.mark.parametrize(("last_value", "expected_count"), [(1000, 500), (2, 501)])
def test_total_is_tested_against_last_block(tmp_path, monkeypatch, last_value, expected_count):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 500)
    (tmp_path / "t").write_text("brand,x\n" + "Alfa,2\n" * 500 + f"Total,{last_value}\n")
    assert len(read_cells(tmp_path / "t").row_numbers) == expected_count


@pytest.mark.parametrize("header", ["p, k  \n", "p,p\n", "p,\n", "p,k\ncm,\n"])
def test_repeated_header_is_compared_as_written(read_content, header):
    table = read_content((header + "0.5,a\n1.5,b\n2.5,a\n") * 2)
    assert table.y.tolist() == ["a", "b", "a"] * 2
