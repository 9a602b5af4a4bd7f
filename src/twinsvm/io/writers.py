"""Write a table as CSV, Parquet or xlsx, a block of rows at a time."""

import csv
import datetime
import io
import math
import os
import tempfile
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import Any, BinaryIO, ClassVar

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet

from twinsvm.columns.parsing.dictionary import cast_to_string
from twinsvm.io.atomic import open_atomic_file
from twinsvm.io.formula_escape import escape_formulas
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError

type OutputColumns = Mapping[str, np.ndarray | pa.Array]
"""Columns by name: computed values as NumPy arrays, and a file's own cells as Arrow arrays."""

_UNSUPPORTED_SUFFIXES = {
    *(".xls", ".xlsm", ".xlsb", ".ods", ".json", ".feather", ".arrow"),
    *(".gz", ".bz2", ".xz", ".zst", ".zip"),
}
_XLSX_MAX_INTEGER = 10**15  # Excel keeps 15 significant digits.
_XLSX_MIN_DATE = datetime.datetime(1900, 3, 1)  # Earlier serial numbers differ between programs.


class TableWriter(ABC):
    """Appends blocks of rows to an open file. Every block must have the same columns.

    Attributes
    ----------
    file : binary file
        The destination.
    escaped_count : int
        The number of cells that were escaped because they look like formulas.
    """

    stores_types: ClassVar[bool] = True
    """Whether the format distinguishes a Boolean or a number from its text."""

    def __init__(self, file: BinaryIO) -> None:
        self.file, self.escaped_count = file, 0

    @abstractmethod
    def write(self, columns: OutputColumns) -> None:
        """Append a block of rows, after the header if it is the first."""

    @abstractmethod
    def close(self) -> None:
        """Complete the table. The file stays open."""


class CsvWriter(TableWriter):
    """Writes UTF-8 delimited text. With `escape`, a spreadsheet evaluates no cell as a formula."""

    stores_types = False

    def __init__(self, file: BinaryIO, separator: str = ",", *, escape: bool = True) -> None:
        super().__init__(file)
        self._separator, self._escape, self._has_header = separator, escape, False

    def write(self, columns: OutputColumns) -> None:
        """Append a block of rows, after the header if it is the first."""
        buffer = io.StringIO()
        writer = csv.writer(buffer, delimiter=self._separator, lineterminator="\n")
        if not self._has_header:
            writer.writerow(self._format_column(pa.array(list(columns), pa.string())))
            self._has_header = True
        writer.writerows(zip(*map(self._format_column, columns.values()), strict=True))
        self.file.write(buffer.getvalue().encode())

    def close(self) -> None:
        """Flush the file."""
        self.file.flush()

    def _format_column(self, values: np.ndarray | pa.Array) -> list[Any]:
        is_computed = isinstance(values, np.ndarray)
        column = _convert_to_arrow(values) if is_computed else cast_to_string(values)
        if self._escape and pa.types.is_string(column.type):
            column, escaped_count = escape_formulas(column)
            self.escaped_count += escaped_count
        return column.to_pylist()


class ParquetWriter(TableWriter):
    """Writes a Parquet file, with one row group for each block."""

    _writer: pyarrow.parquet.ParquetWriter | None = None

    def write(self, columns: OutputColumns) -> None:
        """Append a block of rows."""
        table = pa.table({name: _convert_to_arrow(values) for name, values in columns.items()})
        if self._writer is None:
            self._writer = pyarrow.parquet.ParquetWriter(self.file, table.schema)
        self._writer.write_table(table)

    def close(self) -> None:
        """Write the file's metadata."""
        if self._writer is not None:
            self._writer.close()


class _RoundTripFloat(float):
    """A float that keeps 17 significant digits where XlsxWriter would format it with 16."""

    def __format__(self, format_spec: str) -> str:
        return repr(float(self))


class XlsxWriter(TableWriter):
    """Writes a workbook of one sheet. A value that Excel cannot hold exactly is written as text."""

    def __init__(self, file: BinaryIO) -> None:
        import xlsxwriter

        super().__init__(file)
        self._resources = ExitStack()
        options = {
            "constant_memory": True,
            "tmpdir": self._resources.enter_context(tempfile.TemporaryDirectory()),
            "default_date_format": "yyyy-mm-dd hh:mm:ss",
            "use_zip64": True,
        }
        workbook = self._resources.enter_context(xlsxwriter.Workbook(file, options))
        self._sheet, self._row_count = workbook.add_worksheet(), 0

    def write(self, columns: OutputColumns) -> None:
        """Append a block of rows, after the header if it is the first."""
        arrays = [_convert_to_arrow(values) for values in columns.values()]
        rows = list(zip(*(array.to_pylist() for array in arrays), strict=True))
        if not self._row_count:
            rows.insert(0, tuple(columns))
            self._sheet.freeze_panes(1, 0)
            self._sheet.set_column(0, len(columns) - 1, 19)  # The width of a date and time.
        for row in rows:
            for column_index, (name, value) in enumerate(zip(columns, row, strict=True)):
                if value is not None and self._write_cell(column_index, value):
                    raise InputError(
                        f"Row {self._row_count + 1:,}, column {quote_value(name)} of the output "
                        "exceeds the xlsx limits of 1,048,576 rows, 16,384 columns and 32,767 "
                        "characters in a cell. Write Parquet or CSV instead."
                    )
            self._row_count += 1

    def close(self) -> None:
        """Assemble the workbook, and delete its temporary files."""
        self._resources.close()

    def _write_cell(self, column_index: int, value: object) -> int:
        """Write one cell of the current row. Return XlsxWriter's status, which is 0 on success."""
        sheet, cell = self._sheet, (self._row_count, column_index)
        match value:
            case bool():
                return sheet.write_boolean(*cell, value)
            case int() if abs(value) < _XLSX_MAX_INTEGER:
                return sheet.write_number(*cell, value)
            case float() if math.isfinite(value):
                return sheet.write_number(*cell, _RoundTripFloat(value))
            case datetime.datetime(tzinfo=None, microsecond=0) if value >= _XLSX_MIN_DATE:
                return sheet.write_datetime(*cell, value)
        return sheet.write_string(*cell, str(value))


def _convert_to_arrow(values: np.ndarray | pa.Array) -> pa.Array:
    """Return a column in a type that does not depend on the block's values. NaN becomes null."""
    if not isinstance(values, np.ndarray):
        return (
            values.cast(values.type.value_type) if pa.types.is_dictionary(values.type) else values
        )
    if values.dtype.kind != "O":
        return pa.array(values, from_pandas=True)
    return pa.array(list(map(str, values)), pa.string(), mask=pd.isna(values))


@contextmanager
def open_table_writer(
    path: str | os.PathLike[str], *, escape: bool = True
) -> Iterator[TableWriter]:
    """Yield a writer that replaces `path` atomically. The suffix selects the format.

    The default format is CSV, and `escape` applies only to delimited text.
    """
    suffix = Path(path).suffix.lower()
    if suffix in _UNSUPPORTED_SUFFIXES:
        raise InputError(
            f"Cannot write {path}: {suffix} is not an output format. Use .csv, .tsv, .parquet or "
            ".xlsx."
        )
    with open_atomic_file(path) as file:
        writer: TableWriter
        match suffix:
            case ".parquet" | ".pq":
                writer = ParquetWriter(file)
            case ".xlsx":
                writer = XlsxWriter(file)
            case _:
                writer = CsvWriter(file, "\t" if suffix == ".tsv" else ",", escape=escape)
        with closing(writer):
            yield writer


def write_csv(frame: pd.DataFrame, path: str | os.PathLike[str]) -> None:
    """Write a DataFrame atomically, without its index and with formulas escaped."""
    with open_atomic_file(path) as file:
        CsvWriter(file).write({str(name): column.to_numpy() for name, column in frame.items()})
