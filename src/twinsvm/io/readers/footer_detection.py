"""Remove the rows among and below the data that are not data: repeated headers, totals, notes."""

import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.columns.parsing.dictionary import cast_to_string, normalise_text
from twinsvm.columns.parsing.numbers import parse_number
from twinsvm.io.readers.cells import CellBlock, ReadRequest, find_empty_rows
from twinsvm.io.readers.header_detection import CellType, TableLayout, classify_cell
from twinsvm.runtime.arrays import BoolArray
from twinsvm.runtime.formatting import quote_value

_MAX_FOOTER_ROWS = 20
_MAX_SUMMED_COLUMNS = 9
_SUM_TOLERANCE = 1e-3  # Relative. A spreadsheet exports rounded cells, and sums the exact ones.
_TOTAL_MARKER = re.compile(r"(grand |sub)?totals?:?|sum|summe|gesamt|totaal|totale|итого|合计|合計")
_FOOTNOTE_MARKER = re.compile(r"```|# |(source|notes?):|\(\d+ rows?( affected)?\)")


def filter_data_rows(
    blocks: Iterable[CellBlock], layout: TableLayout, request: ReadRequest
) -> Iterator[CellBlock]:
    """Remove repeats of the header, the footer, and in training the empty rows.

    At prediction an empty row is kept, so that the output is aligned with the input.
    """
    pending = None  # A block is buffered until the next shows that it does not end the table.
    is_whole_table = True
    for block in blocks:
        if request.is_training:
            block = block.filter_rows(~find_empty_rows(block.columns))
        is_repeat = _find_header_repeats(block, layout, request)
        message = "Skipped a repeat of the header"
        request.log.add_rows("repeated_header", message, block.row_numbers[is_repeat])
        block = block.filter_rows(~is_repeat)
        if pending is not None and len(block.row_numbers) <= 2 * _MAX_FOOTER_ROWS:
            # The footer may span both blocks, and is tested against the rows above it.
            row_count = len(pending.row_numbers)
            is_tail = np.arange(row_count) >= row_count - 2 * _MAX_FOOTER_ROWS
            block = _concatenate_blocks(pending.filter_rows(is_tail), block)
            pending = pending.filter_rows(~is_tail)
        if pending is not None and len(pending.row_numbers):
            is_whole_table = False
            yield _log_empty_rows(pending, request)
        pending = block
    if pending is not None and len(pending.row_numbers):
        pending = _remove_footer(pending, request, is_whole_table=is_whole_table)
        yield _log_empty_rows(pending, request)


def _log_empty_rows(block: CellBlock, request: ReadRequest) -> CellBlock:
    message = "An empty row gets a prediction, to keep the output aligned with the input"
    request.log.add_rows("empty_row", message, block.row_numbers[find_empty_rows(block.columns)])
    return block


def _find_header_repeats(block: CellBlock, layout: TableLayout, request: ReadRequest) -> BoolArray:
    """Return a mask of the rows that equal a header row, as in concatenated exports."""
    is_repeat = np.zeros(len(block.row_numbers), bool)
    for header in layout.header_rows:
        has_text = any(classify_cell(cell, request) is CellType.TEXT for cell in header)
        is_equal = np.full(len(is_repeat), has_text and len(header) > 1)
        for cell, column in reversed(list(zip(header, block.columns, strict=False))):
            if not is_equal.any():
                break
            # Each of the concatenated files may begin with a byte-order mark.
            stripped = pc.utf8_trim(cast_to_string(column), " \t\xa0\ufeff").fill_null("")
            is_equal &= np.asarray(pc.equal(stripped, cell))
        is_repeat |= is_equal
    return is_repeat


def _concatenate_blocks(first: CellBlock, second: CellBlock) -> CellBlock:
    columns = [pa.concat_arrays(pair) for pair in zip(first.columns, second.columns, strict=True)]
    row_numbers = np.concatenate([first.row_numbers, second.row_numbers])
    is_complete = np.r_[first.is_complete, second.is_complete]  # Only text has several blocks.
    return replace(first, columns=columns, row_numbers=row_numbers, is_complete=is_complete)


def _get_text(column: pa.Array) -> list[str]:
    return [cell.strip() for cell in cast_to_string(column).fill_null("").to_pylist()]


def _remove_footer(block: CellBlock, request: ReadRequest, *, is_whole_table: bool) -> CellBlock:
    """Remove the totals and footnotes that end a table, and the empty rows around them.

    A marker such as "Total" is only a reason to test a row against the rows above it.
    """
    indices = np.flatnonzero(~find_empty_rows(block.columns))[-2 * _MAX_FOOTER_ROWS :]
    row_numbers = block.row_numbers[indices]
    columns = [_get_text(column.take(indices)) for column in block.columns]
    rows = [{j: cell for j, cell in enumerate(row) if cell} for row in zip(*columns, strict=True)]
    left_edge = min((j for row in rows for j in row), default=0)

    end = len(rows)
    for i in range(len(rows) - 1, max(len(rows) - 1 - _MAX_FOOTER_ROWS, 0), -1):
        j, marker = next(iter(rows[i].items()), (0, ""))
        if classify_cell(marker, request) is not CellType.TEXT or marker in columns[j][:i]:
            break
        types_above = [classify_cell(cell, request) for cell in columns[j][:i]]
        is_type_mismatch = types_above.count(CellType.VALUE) > types_above.count(CellType.TEXT)
        # A merged cell repeats its text in each of its columns.
        values = {k: cell for k, cell in rows[i].items() if cell != marker}
        if values and _TOTAL_MARKER.fullmatch(normalise_text(marker)):
            if any(classify_cell(cell, request) is CellType.TEXT for cell in values.values()):
                break
            above = block.filter_rows(block.row_numbers < row_numbers[i])
            if not (is_type_mismatch or _are_column_sums(values, j, above, is_whole_table)):
                message = f"{quote_value(marker)} is read as data, since its row holds no sums"
                request.log.add_rows("kept_total", message, row_numbers[i : i + 1])
                break
            message = f"Skipped totals marked {quote_value(marker)}"
            request.log.add_rows("skipped_total", message, row_numbers[i : i + 1])
            end = i
        elif len(rows[i]) == 1 and j == left_edge and any(len(row) > 1 for row in rows[:i]):
            is_complete = block.is_complete is not None and block.is_complete[indices[i]]
            if is_complete and not (is_type_mismatch or request.is_training):
                break  # A valid record with missing values is predicted.
            is_separated = row_numbers[i] - row_numbers[i - 1] > 1
            if is_separated or _FOOTNOTE_MARKER.match(marker.lower()):
                message = "Skipped text below the table"
                request.log.add_rows("skipped_footnote", message, row_numbers[i:end])
                end = i
        else:
            break
    return (
        block if end == len(rows) else block.filter_rows(block.row_numbers <= row_numbers[end - 1])
    )


def _are_column_sums(
    values: dict[int, str], marker_index: int, above: CellBlock, is_whole_table: bool
) -> bool:
    """Return whether most of a row's numbers are the sums of their columns in `above`."""
    markers = map(normalise_text, _get_text(above.columns[marker_index]))
    above = above.filter_rows(np.array([not _TOTAL_MARKER.fullmatch(text) for text in markers]))
    numbers = [(j, cell) for j, cell in values.items() if parse_number(cell)][:_MAX_SUMMED_COLUMNS]
    matches = [_is_sum(cell, _get_text(above.columns[j]), is_whole_table) for j, cell in numbers]
    return 2 * sum(matches) > len(matches)


def _is_sum(cell: str, column: Sequence[str], is_whole_column: bool) -> bool:
    """Return whether `cell` is the sum of `column`, or exceeds the sum of a partial column."""
    parsed = [parse_number(text) for text in column]
    for decimal_mark, total in parse_number(cell).items():
        terms = np.array([number.get(decimal_mark, 0.0) for number in parsed])
        if np.count_nonzero(terms) < 2:
            continue
        if abs(total - terms.sum()) <= _SUM_TOLERANCE * abs(terms).sum():
            return True
        if not is_whole_column and abs(total) > max(abs(terms.sum()), 2 * abs(terms).max()):
            return True
    return False
