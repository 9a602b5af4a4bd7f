import gzip
import json
import uuid
from datetime import datetime, time, timedelta
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from table_files import FRAME, assert_frame_read, read_cells

from twinsvm.io.tables import load_labelled
from twinsvm.runtime.messages import InputError


def test_read_parquet_preserves_values(tmp_path):
    key = uuid.UUID(int=255)
    table = pa.table(
        {
            "wait": pa.array([timedelta(milliseconds=70), None], pa.duration("ms")),
            "until": pa.array([datetime(9999, 12, 31), None], pa.timestamp("us")),
            "at": pa.array([time(9, 30), None]),
            "key": pa.array([key.bytes, None], pa.uuid()),
            "flag": [True, None],
        }
    )
    pq.write_table(table, tmp_path / "t", use_deprecated_int96_timestamps=True, store_schema=True)
    assert read_cells(tmp_path / "t").values == table.to_pydict() | {
        "at": ["09:30:00", None],
        "key": [str(key), None],
    }


def test_read_parquet_declares_integer_categoricals(tmp_path):
    pd.DataFrame({"zone": pd.Categorical([10, 20]), "n": [10, 20]}).to_parquet(tmp_path / "t")
    (tmp_path / "packed").write_bytes(gzip.compress((tmp_path / "t").read_bytes()))
    for name in ("t", "packed"):
        read = read_cells(tmp_path / name)
        assert read.values == {"zone": [10, 20], "n": [10, 20]}
        assert [pa.types.is_dictionary(kind) for kind in read.table.schema.types] == [True, False]


@pytest.mark.parametrize("name", ["__null_dask_index__", None, "customer"])
def test_read_parquet_omits_pandas_index(tmp_path, name):
    frame = pd.DataFrame({"x": 1.0, "y": "a"}, index=pd.Index([7, 2, 4], name=name))
    frame.to_parquet(tmp_path / "t")
    assert read_cells(tmp_path / "t").names == ["x", "y"]
    if name == "customer":
        assert read_cells(tmp_path / "t", requested_columns=("Customer",)).names == [
            "customer",
            "x",
            "y",
        ]


def test_read_parquet_directory_matches_pandas(tmp_path):
    frame = pd.DataFrame({"year": [2023, 2024] * 3, "x": np.arange(6.0), "shop": list("aabbcc")})
    frame.to_parquet(tmp_path / "t", partition_cols=["year", "shop"])
    (tmp_path / "t" / "_SUCCESS").touch()
    read, expected = read_cells(tmp_path / "t"), pd.read_parquet(tmp_path / "t")
    assert (read.names, read.values) == (list(expected), expected.to_dict("list"))
    assert read.row_numbers == [1, 2, 3, 4, 5, 6]


def test_read_parquet_directory_rejects_other_files(tmp_path):
    with pytest.raises(InputError, match="no Parquet"):
        read_cells(tmp_path)
    (tmp_path / "t.csv").write_text("x,y\n1,2\n")
    with pytest.raises(InputError, match="it is a directory"):
        read_cells(tmp_path)


def test_read_parquet_keeps_column_types(tmp_path):
    frame = FRAME.set_index(pd.Index([9, 3, 5, 1]))
    frame.insert(0, "code", pd.Categorical(["1", "2", "1", "2"]))
    frame.insert(0, "tags", [[1], [], [2], [3]])
    frame.to_parquet(tmp_path / "t.parquet")
    X, y = load_labelled(tmp_path / "t.parquet")
    assert_frame_read(X, y)
    assert list(X) == ["tags", "code", "x", "word", "day"]
    assert X["code"].tolist() == ["1", "2", "1", "2"]


def test_read_parquet_directory_uses_natural_order(tmp_path):
    for part in range(12):
        pq.write_table(pa.table({"x": [part]}), tmp_path / f"part.{part}.parquet")
    assert read_cells(tmp_path).values == {"x": list(range(12))}


def test_read_parquet_directory_unites_categories(tmp_path):
    codes = [f"c{index}" for index in range(200)]
    for part in range(2):
        column = pd.Categorical(codes[100 * part : 100 * (part + 1)])
        pd.DataFrame({"code": column, "y": [0, 1] * 50}).to_parquet(tmp_path / f"{part}.parquet")
    assert load_labelled(tmp_path)[0]["code"].tolist() == codes


def test_read_parquet_directory_rejects_overwritten_delta_table(tmp_path):
    (tmp_path / "_delta_log").mkdir()

    def commit(version, *actions):
        pq.write_table(pa.table({"x": [version]}), tmp_path / f"{version}.parquet")
        lines = map(json.dumps, [*actions, {"add": {"path": f"{version}.parquet"}}])
        (tmp_path / "_delta_log" / f"{version:020}.json").write_text("\n".join(lines))

    commit(0)
    commit(1)
    assert read_cells(tmp_path).values == {"x": [0, 1]}
    commit(2, {"remove": {"path": "0.parquet"}})
    with pytest.raises(InputError, match="Delta table"):
        read_cells(tmp_path)


def test_read_parquet_verifies_page_checksums(tmp_path):
    path, value = tmp_path / "t", np.float64(1234.5)
    options = {"compression": "none", "use_dictionary": False, "write_statistics": False}
    pq.write_table(pa.table({"x": [1, value]}), path, write_page_checksum=True, **options)
    path.write_bytes(path.read_bytes().replace(value.tobytes(), (2 * value).tobytes()))
    with pytest.raises(InputError, match=r"corrupt.*checksum"):
        read_cells(path)


def test_read_parquet_converts_views_lists_and_decimals(tmp_path):
    table = pa.table(
        {
            "view": pa.array(["a", None], pa.string_view()),
            "vector": pa.array([[1, 2], [3, None]], pa.list_(pa.int8(), 2)),
            "tags": pa.array([None, ["p", "q"]], pa.large_list(pa.large_string())),
            "key": pa.array([Decimal(10**20 + 1), None], pa.decimal128(38, 0)),
            "record": [{"a": 1}, None],
        }
    )
    pq.write_table(table, tmp_path / "t")
    result = read_cells(tmp_path / "t")
    expected = table.drop_columns("record").to_pydict() | {"key": [str(10**20 + 1), None]}
    assert result.values == expected
    text = pa.string()
    assert result.table.schema.types == [text, pa.list_(pa.float64()), pa.list_(text), text]
    assert "'record' is left out" in result.messages


def test_read_parquet_restores_requested_range_index(tmp_path):
    frame = pd.DataFrame({"x": 1.0}, index=pd.RangeIndex(10, 16, 2, name="customer"))
    frame.to_parquet(tmp_path / "t")
    assert read_cells(tmp_path / "t").names == ["x"]
    cells = read_cells(tmp_path / "t", requested_columns=("customer",))
    assert cells.values == {"customer": [10, 12, 14], "x": [1, 1, 1]}
