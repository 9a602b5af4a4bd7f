"""Excel and OpenDocument workbooks."""

import datetime
import io
import re
from collections.abc import Iterator, Sequence
from typing import IO

import numpy as np
import pyarrow as pa
from python_calamine import (
    CalamineSheet,
    CalamineWorkbook,
    MergedCellsNotSupported,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from twinsvm.columns.parsing.dictionary import normalise_text
from twinsvm.io.readers.cells import CellBlock, ReadRequest, convert_library_errors
from twinsvm.io.readers.footer_detection import filter_data_rows
from twinsvm.io.readers.header_detection import HEAD_ROW_COUNT, detect_layout
from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, Option

_THREE_DECIMALS = re.compile(r"-?\d{1,3}\.\d{3}")
_ENCRYPTED_STREAM = "EncryptedPackage".encode("utf-16-le")

type Grid = list[list[object]]


def read_workbook(file: IO[bytes], request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the data rows of a workbook's sheet."""
    with _open_workbook(file.read()) as workbook:
        sheet = _select_sheet(workbook, request)
        if sheet.start is None:
            raise InputError(f"sheet {quote_value(sheet.name)} is empty.")
        top, left = sheet.start
        with convert_library_errors():
            used_range = sheet.to_python()
    # The empty rows above the used range are restored, so that rows keep the sheet's numbers.
    grid: Grid = [[""] * sheet.width for _ in range(top)]
    grid += map(list, used_range)
    merged_ranges = _get_merged_ranges(sheet, len(grid), left)

    # A title that is merged across columns would resemble a header if it filled them all.
    for rows, columns in merged_ranges:
        _fill_range(grid, rows, columns[:1])
    head = grid[: top + HEAD_ROW_COUNT + (request.options.header_row or 0)]
    layout = detect_layout([list(map(_format_cell, row)) for row in head], request)
    data_start = max(layout.data_start, top)
    for rows, columns in merged_ranges:
        is_footnote = sum(value != "" for value in grid[rows[0]]) == 1
        if rows[0] >= data_start and not is_footnote:
            _fill_range(grid, rows, columns)

    def build_block(row_numbers: IntArray) -> CellBlock:
        values = zip(*(grid[number - 1] for number in row_numbers), strict=True)
        columns = list(map(_convert_column, values))
        return CellBlock(layout.names, columns, row_numbers, layout.has_header)

    row_numbers = np.arange(data_start, len(grid)) + 1
    blocks = [build_block(row_numbers)] if len(row_numbers) else []
    for block in filter_data_rows(blocks, layout, request):
        if 0 < len(block.row_numbers) < len(row_numbers):
            block = build_block(block.row_numbers)  # A removed row can change a column's type.
        yield layout.select_columns(block)


def _open_workbook(content: bytes) -> CalamineWorkbook:
    if not content.startswith(b"PK") and _ENCRYPTED_STREAM in content:
        raise InputError("it is a workbook with a password. Save a copy without one.")
    with convert_library_errors():
        return CalamineWorkbook.from_filelike(io.BytesIO(content))


def _select_sheet(workbook: CalamineWorkbook, request: ReadRequest) -> CalamineSheet:
    sheets = [sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
    names, requested = [sheet.name for sheet in sheets], request.options.sheet
    if requested is not None:
        names_by_key = {str(number): name for number, name in enumerate(names, 1)}
        names_by_key |= {normalise_text(name): name for name in names}
        if normalise_text(requested) not in names_by_key:
            raise InputError(
                t"it has no sheet {quote_value(requested)}. Set {Option('sheet')} to one of "
                t"{format_values(names)}."
            )
        return _load_sheet(workbook, names_by_key[normalise_text(requested)])
    visible = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
    if not visible:
        raise InputError(t"it has no visible worksheet. Name a hidden one with {Option('sheet')}.")
    loaded = [_load_sheet(workbook, name) for name in visible]
    sizes = [sheet.height * max(sheet.width - 1, 0) for sheet in loaded]
    # A cover sheet or a sheet of notes is much smaller than the data.
    selected = next(s for s, size in zip(loaded, sizes, strict=True) if 4 * size >= max(sizes))
    if len(visible) > 1:
        request.log.add(
            "selected_sheet",
            t"Read sheet {quote_value(selected.name)}, of {format_values(visible)}; "
            t"{Option('sheet')} selects another.",
        )
    return selected


def _load_sheet(workbook: CalamineWorkbook, name: str) -> CalamineSheet:
    with convert_library_errors():
        try:
            return workbook.get_sheet_by_name(name, load_merged_cells=True)
        except MergedCellsNotSupported:
            return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _get_merged_ranges(sheet: CalamineSheet, height: int, left: int) -> list[tuple[range, range]]:
    """Return the rows and columns of each merged cell, in a grid that begins at column `left`."""
    try:
        corners = sheet.merged_cell_ranges
    except MergedCellsNotSupported:  # OpenDocument.
        return []
    ranges = [
        (
            range(first_row, min(last_row + 1, height)),
            range(first_column - left, min(last_column + 1 - left, sheet.width)),
        )
        for (first_row, first_column), (last_row, last_column) in corners
        if first_column >= left
    ]
    return [(rows, columns) for rows, columns in ranges if rows and columns]


def _fill_range(grid: Grid, rows: range, columns: range) -> None:
    """Copy the value of a range's first cell to all its cells."""
    value = grid[rows[0]][columns[0]]
    for row in rows:
        grid[row][columns.start : columns.stop] = [value] * len(columns)


def _convert_column(values: Sequence[object]) -> pa.Array:
    """Return numbers or timestamps if every non-empty cell is one, and otherwise text."""
    cells = [None if value == "" else value for value in values]
    types = set(map(type, cells)) - {type(None)}
    if types <= {float, int}:
        numbers = pa.array(np.array(cells, np.float64), from_pandas=True)
        # A workbook stores every number as a float, so an integer is known only by its value.
        are_integers = all(
            v is None or (v % 1 == 0 and abs(v) < 2**53) for v in numbers.to_pylist()
        )
        return numbers.cast(pa.int64()) if are_integers else numbers
    if types <= {datetime.date, datetime.datetime}:
        return pa.array(np.array(cells, "datetime64[us]"), from_pandas=True)
    return pa.array([_format_cell(value) or None for value in values], pa.string())


def _format_cell(value: object) -> str:
    """Return a cell as a spreadsheet would export it."""
    if isinstance(value, bool):
        return str(value).upper()
    if isinstance(value, datetime.timedelta):
        return _format_cell(value / datetime.timedelta(days=1))
    if not isinstance(value, float):
        return str(value)
    text = repr(value).removesuffix(".0")
    # With a fourth decimal, 1.234 cannot be parsed as 1234 in a column of decimal commas.
    return text + "0" if _THREE_DECIMALS.fullmatch(text) else text
