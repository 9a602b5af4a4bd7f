"""Sample tables and helpers for the tests of the readers and writers."""

from types import SimpleNamespace

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.columns.findings import FindingLog
from twinsvm.io.readers.cells import ReadOptions, ReadRequest, TrainingLayout, get_name_key
from twinsvm.io.readers.sources import read_blocks

HEADER = "size,colour,label\n"
BODY = "1.5,red,a\n2.5,blue,b\n3.5,red,a\n4.5,blue,b\n"
FRAME = pd.DataFrame(
    {
        "x": [1.234, np.nan, -3.0, 4e-9],
        "word": ["NA", "007", None, "x"],
        "day": pd.to_datetime(
            ["2024-01-02", None, "2023-05-06 07:08", "2020-02-29"], format="ISO8601"
        ),
        "y": [1, 2, 1, 2],
    }
)


def assert_plain_table(table):
    """Assert that a labelled table has the content of HEADER and BODY."""
    assert table.X.to_dict("list") == {"size": [1.5, 2.5, 3.5, 4.5], "colour": ["red", "blue"] * 2}
    assert table.y.tolist() == ["a", "b"] * 2


def assert_frame_read(X, y):
    """Assert that features and labels have the content of FRAME."""
    np.testing.assert_array_equal(X["x"], FRAME["x"])
    np.testing.assert_array_equal(X["day"], FRAME["day"])
    assert X["word"].dropna().to_dict() == {0: "NA", 1: "007", 3: "x"}
    assert y.tolist() == [1, 2, 1, 2]


def build_layout(*names, **fields):
    """Return the layout of a model that uses the named columns."""
    keys = frozenset(map(get_name_key, names))
    return TrainingLayout(required_names=keys, required_count=len(names), **fields)


def read_cells(path, options=None, **request_fields):
    """Return what a reader yields for a file, before any column is parsed."""
    request = ReadRequest(options or ReadOptions(), FindingLog(), **request_fields)
    blocks = list(read_blocks(path, request))
    table = pa.concat_tables(pa.table(block.columns, block.names) for block in blocks)
    return SimpleNamespace(
        blocks=blocks,
        table=table,
        names=table.column_names,
        values=table.to_pydict(),
        row_numbers=[number for block in blocks for number in block.row_numbers.tolist()],
        messages=" ".join(finding.text for finding in request.log.findings),
    )
