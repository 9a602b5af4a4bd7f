from datetime import datetime

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from openpyxl import load_workbook
from table_files import read_cells

from twinsvm.io.writers import open_table_writer, write_csv
from twinsvm.runtime.messages import InputError


def test_write_csv_escapes_formulas_but_not_numbers(tmp_path):
    formulas, safe = (
        ["=1+1", "@SUM(A1)", "-1+1", "+A1", " =1", "\t1"],
        ["-1", "+1", "-1e-3", "-", "<b>"],
    )
    write_csv(pd.DataFrame({"=name": formulas + safe, "n": -1.5}), tmp_path / "t.csv")
    result = pd.read_csv(tmp_path / "t.csv", dtype=str)
    assert result["'=name"].tolist() == ["'" + cell for cell in formulas] + safe
    assert set(result["n"]) == {"-1.5"}


TEXT = ["=1+1", "+ve", "007", "'@a", "''-b", "'plain", "a\nb", "<r>x</r>", "_x0041_"]


def write_blocks(path, *blocks, **options):
    with open_table_writer(path, **options) as writer:
        for block in blocks:
            writer.write(block)
    return writer


@pytest.mark.parametrize("suffix", ["csv", "tsv"])
def test_csv_escape_is_counted_and_undone(tmp_path, suffix):
    path, columns = tmp_path / f"t.{suffix}", {"=id": pa.array(TEXT), "prediction": pa.array(TEXT)}
    assert write_blocks(path, columns, columns).escaped_count == 1 + 4 * 4
    assert read_cells(path).values == {"=id": TEXT * 2, "prediction": TEXT * 2}
    assert read_cells(path).blocks[0].separator == {"csv": ",", "tsv": "\t"}[suffix]


def test_csv_escape_can_be_disabled(tmp_path):
    writer = write_blocks(tmp_path / "t", {"id": pa.array(TEXT)}, escape=False)
    assert (writer.escaped_count, pd.read_csv(tmp_path / "t")["id"].tolist()) == (0, TEXT)


def test_parquet_writer_preserves_types_across_blocks(tmp_path):
    first = {"id": pa.array([2**60 + 1]), "reason": np.array([None]), "p": np.array([0.1 + 0.2])}
    second = {"id": pa.array([7]), "reason": np.array(["=x"], object), "p": np.array([1.0])}
    write_blocks(tmp_path / "t.parquet", first, second)
    expected = {"id": [2**60 + 1, 7], "reason": [None, "=x"], "p": [0.1 + 0.2, 1]}
    assert pq.read_table(tmp_path / "t.parquet").to_pydict() == expected


def test_xlsx_writer_preserves_values_and_writes_no_formula(tmp_path):
    numbers = np.random.default_rng(0).random(len(TEXT))
    write_blocks(tmp_path / "t.XLSX", {"=text": pa.array(TEXT), "p": numbers})
    assert read_cells(tmp_path / "t.XLSX").values == {"=text": TEXT, "p": numbers.tolist()}
    assert {cell.data_type for cell in load_workbook(tmp_path / "t.XLSX").active["A"]} == {"s"}


def test_xlsx_writer_uses_text_where_excel_is_inexact(tmp_path):
    dates = [datetime(2024, 1, 31, 8, 30), datetime(1850, 1, 1)]
    write_blocks(tmp_path / "t.xlsx", {"id": pa.array([7, 2**60 + 1]), "day": pa.array(dates)})
    rows = list(load_workbook(tmp_path / "t.xlsx").active.values)
    assert rows[1:] == [(7, dates[0]), (str(2**60 + 1), "1850-01-01 00:00:00")]


@pytest.mark.parametrize(("name", "cause"), [("t.xlsx", "32,767"), ("t.xls", "not an output")])
def test_writer_leaves_no_file_after_error(tmp_path, name, cause):
    with pytest.raises(InputError, match=cause):
        write_blocks(tmp_path / name, {"text": pa.array(["x" * 40_000])})
    assert not list(tmp_path.iterdir())
