import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from table_files import FRAME, assert_frame_read, read_cells

from twinsvm.io.readers.cells import ReadOptions, TrainingLayout
from twinsvm.io.tables import load_labelled, read_labelled_table
from twinsvm.runtime.messages import InputError


def test_read_workbook_fills_merged_cells(tmp_path):
    workbook = Workbook()
    rows = [["Sales"], ["region", "Amounts"], [None, "x", "z"], ["N", 1, 2], [None, 3], ["S", 5, 6]]
    for row in [*rows, [None, 7, 8], [], ["Made by the shop"]]:
        workbook.active.append([None, *row])
    for area in ("B1:D1", "B2:B3", "C2:D2", "B4:B5", "C5:D5", "B6:B7", "B9:D10"):
        workbook.active.merge_cells(area)
    workbook.save(tmp_path / "t")
    expected = {"region": list("NNSS"), "x": [1, 3, 5, 7], "z": [2, 3, 6, 8]}
    assert read_cells(tmp_path / "t").values == expected


def test_read_workbook_skips_cover_sheet_and_margins(tmp_path):
    with pd.ExcelWriter(tmp_path / "t.xlsx") as workbook:
        pd.DataFrame({"About": ["Exported by the shop"]}).to_excel(
            workbook, sheet_name="Notes", index=False
        )
        FRAME.to_excel(workbook, sheet_name="Data", index=False, startrow=2, startcol=1)
    table = read_labelled_table(tmp_path / "t.xlsx")
    assert_frame_read(table.X, table.y)
    assert table.cells.row_numbers.tolist() == [4, 5, 6, 7]
    assert "Read sheet 'Data'" in table.findings[0].text
    with pytest.raises(InputError, match="`sheet` to one of 'Notes', 'Data'"):
        read_labelled_table(tmp_path / "t.xlsx", options=ReadOptions(sheet="Other"))


def test_read_workbook_keeps_numbers_beside_decimal_commas(tmp_path):
    workbook = Workbook()
    for row in [["x", "y"], [1.234, True], ["2,5", False], ["3,5", True]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "t.xlsx")
    X, y = load_labelled(tmp_path / "t.xlsx", "y")
    assert X["x"].tolist()[:2] == [1.234, 2.5]
    assert y.tolist() == ["TRUE", "FALSE", "TRUE"]


def test_read_workbook_keeps_empty_rows_only_for_prediction(tmp_path):
    workbook = Workbook()
    for row in [[], ["x", "c"], [1, "a"], [], [2, "b"], [], ["Source: the shop"]]:
        workbook.active.append(row)
    workbook.save(tmp_path / "t")
    assert read_cells(tmp_path / "t", training_layout=TrainingLayout()).values == {
        "x": [1, None, 2],
        "c": ["a", None, "b"],
    }
    assert read_cells(tmp_path / "t").row_numbers == [3, 5]


def test_read_workbook_skips_column_numbers_above_header(tmp_path):
    workbook, values = Workbook(), np.random.default_rng(0).normal(size=(8, 5)).round(2).tolist()
    workbook.active.append([None, None, 1, 2, 3, None, 4])
    workbook.active.append(["b", "e", "LB", "AC", "FM", None, "state"])
    for index, row in enumerate(values):
        workbook.active.append([*row, None, 1 + index % 2])
    workbook.save(tmp_path / "t")
    X, y = load_labelled(tmp_path / "t")
    assert list(X) == ["b", "e", "LB", "AC", "FM"]
    assert (X.to_numpy().tolist(), y.tolist()) == (values, [1, 2] * 4)
