import csv
import warnings

import pytest

from twinsvm.columns.findings import TableWarning
from twinsvm.io.tables import read_labelled_table


@pytest.fixture(autouse=True)
def ignore_table_warnings():
    with warnings.catch_warnings(action="ignore", category=TableWarning):
        yield


@pytest.fixture
def read_columns(tmp_path):
    """Write columns to a file, with labels unless they include `y`, and read the file."""

    def read_columns(roles=None, options=None, separator="\t", **columns):
        n_rows = len(next(iter(columns.values())))
        columns = {"other": ["p"] * n_rows} | columns
        columns.setdefault("y", ["ab"[i % 2] for i in range(n_rows)])
        with (tmp_path / "t.csv").open("w", newline="", encoding="utf-8") as file:
            rows = zip(*columns.values(), strict=True)
            csv.writer(file, delimiter=separator).writerows([columns, *rows])
        return read_labelled_table(tmp_path / "t.csv", roles, options)

    return read_columns
