"""Parse delimited text with Arrow, including the records that have an unusual number of cells."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple, TextIO

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from twinsvm.io.readers.dialect import Dialect
from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.messages import InputError

_MAX_QUOTED_CHARACTERS = 2**23  # A longer cell is reported as an unclosed quote.
_UNIT_SEPARATOR = "\x1f"


class RecordGroup(NamedTuple):
    """Records that have the same number of cells."""

    indices: IntArray
    """Each record's index in its chunk of text."""
    columns: list[pa.Array]


@dataclass(frozen=True)
class RecordChunk:
    """The complete records of a chunk of text, grouped by their number of cells."""

    text: str
    dialect: Dialect
    groups: list[RecordGroup]

    def __len__(self) -> int:
        return sum(len(group.indices) for group in self.groups)

    def to_lists(self) -> list[list[str]]:
        """Return each record as a list of its cells."""
        records: list[list[str]] = [[] for _ in range(len(self))]
        for group in self.groups:
            columns = [column.to_pylist() for column in group.columns]
            for index, *cells in zip(group.indices, *columns, strict=True):
                records[index] = [cell or "" for cell in cells]
        return records


class _ParseResult(NamedTuple):
    source_text: str
    chunk: RecordChunk
    remainder: str
    """An incomplete record, or trailing blank lines, to prepend to the next chunk."""


def read_records(
    text: TextIO, dialect: Dialect, expected_width: int, chunk_size: int, thread_count: int = 1
) -> Iterator[tuple[IntArray, RecordChunk]]:
    """Yield each chunk of records with its row numbers, which count from 1.

    Every line outside quotes is a record, except for the blank lines at the end of the text.

    Parameters
    ----------
    text, dialect
        The text to parse, and its syntax.
    expected_width : int
        Records with this many cells are parsed fastest.
    chunk_size : int
        The approximate number of characters in a chunk.
    thread_count : int
        The number of threads that parse chunks ahead of the caller.
    """
    parse = partial(_parse_chunk, dialect=dialect, expected_width=expected_width)
    chunk_texts = iter(lambda: text.read(chunk_size) + text.readline(), "")
    next_row, remainder = 1, ""
    with ThreadPoolExecutor(thread_count) as executor:
        for result in executor.map(parse, chunk_texts, buffersize=thread_count):
            if remainder:  # The chunk began inside a record, which its thread could not know.
                result = parse(remainder + result.source_text)
            remainder = result.remainder
            if record_count := len(result.chunk):
                yield np.arange(next_row, next_row + record_count), result.chunk
                next_row += record_count
            if len(remainder) > _MAX_QUOTED_CHARACTERS:
                _check_quotes_closed(remainder, next_row, dialect)
    _check_quotes_closed(remainder, next_row, dialect)


def _check_quotes_closed(remainder: str, row_number: int, dialect: Dialect) -> None:
    if incomplete := remainder.lstrip("\n"):
        raise InputError(
            f"row {row_number + len(remainder) - len(incomplete)} has a quotation mark "
            f"({dialect.quote}) that is not closed at the end of its cell. Correct the row."
        )


def _parse_chunk(source_text: str, dialect: Dialect, expected_width: int) -> _ParseResult:
    if dialect.contains_escaped_quote(source_text):  # The first one can follow the sample.
        dialect = replace(dialect, has_escapes=True)
    text = dialect.normalise_syntax(source_text.removesuffix("\n") + "\n")
    lines = text
    if text == "\n" or text.endswith("\n\n"):  # A blank line is a record only if another follows.
        stripped = text.rstrip("\n")
        lines = stripped and stripped + "\n"
    chunk = _parse_single_line_records(lines, dialect, expected_width)
    if chunk is None:
        lines = "".join(dialect.split_records(lines))
        chunk = RecordChunk(lines, dialect, _parse_groups(lines, dialect, expected_width))
    return _ParseResult(source_text, chunk, remainder=text[len(lines) :])


def _parse_single_line_records(
    lines: str, dialect: Dialect, expected_width: int
) -> RecordChunk | None:
    """Parse without the slow search for record ends. Return None if a quoted cell spans lines."""
    has_quotes = dialect.quote in lines
    if has_quotes and not dialect.split_records(lines[lines.rfind("\n", 0, -1) + 1 :]):
        return None
    chunk = RecordChunk(lines, dialect, _parse_groups(lines, dialect, expected_width))
    if not has_quotes:
        return chunk
    # NumPy counts several times as fast as str.count, and releases the GIL.
    line_count = np.count_nonzero(np.frombuffer(lines.encode(), np.uint8) == ord("\n"))
    return chunk if len(chunk) == line_count else None


def _parse_groups(lines: str, dialect: Dialect, width: int) -> list[RecordGroup]:
    """Parse the records of `width` cells, and then those that Arrow rejects, a width at a time."""
    if not lines:
        return []
    if not dialect.separator.isascii():
        return _parse_non_ascii_separator(lines, dialect, width)
    rejected: defaultdict[int, dict[int, str]] = defaultdict(dict)

    def collect_rejected(row: pyarrow.csv.InvalidRow) -> str:
        rejected[row.actual_columns][row.number - 1] = row.text
        return "skip"

    data = lines.encode()
    names = [str(index) for index in range(width)]
    table = pyarrow.csv.read_csv(
        pa.BufferReader(data),
        pyarrow.csv.ReadOptions(column_names=names, use_threads=False, block_size=len(data) + 1),
        pyarrow.csv.ParseOptions(
            delimiter=dialect.separator,
            quote_char=dialect.quote,
            escape_char=dialect.has_escapes and "\\",
            newlines_in_values=True,
            ignore_empty_lines=False,
            invalid_row_handler=collect_rejected,
        ),
        pyarrow.csv.ConvertOptions(
            check_utf8=False,
            column_types=dict.fromkeys(names, pa.string()),
            null_values=[""],
            strings_can_be_null=True,
        ),
    )
    groups = []
    is_accepted = np.ones(len(table) + sum(map(len, rejected.values())), bool)
    for other_width, texts in rejected.items():
        indices = np.array(list(texts))
        is_accepted[indices] = False
        (group,) = _parse_groups("\n".join(texts.values()) + "\n", dialect, other_width)
        groups.append(RecordGroup(indices, group.columns))
    if len(table):
        columns = [column.chunk(0) for column in table.combine_chunks().columns]
        groups.append(RecordGroup(np.flatnonzero(is_accepted), columns))
    return groups


def _parse_non_ascii_separator(lines: str, dialect: Dialect, width: int) -> list[RecordGroup]:
    """Substitute an ASCII separator, which Arrow requires, and restore it inside the cells."""
    substituted = lines.replace(dialect.separator, _UNIT_SEPARATOR)
    groups = _parse_groups(substituted, replace(dialect, separator=_UNIT_SEPARATOR), width)
    restore = partial(pc.replace_substring, pattern=_UNIT_SEPARATOR, replacement=dialect.separator)
    return [RecordGroup(indices, list(map(restore, columns))) for indices, columns in groups]
