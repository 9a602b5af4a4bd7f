"""CSV, TSV and other delimited text, a block at a time."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa

from twinsvm.io.formula_escape import is_twinsvm_output, unescape_formulas
from twinsvm.io.readers.cells import CellBlock, ReadRequest, find_empty_rows
from twinsvm.io.readers.decoding import rewind_text
from twinsvm.io.readers.dialect import Dialect, detect_dialect
from twinsvm.io.readers.footer_detection import filter_data_rows
from twinsvm.io.readers.header_detection import HEAD_ROW_COUNT, TableLayout, detect_layout
from twinsvm.io.readers.records import RecordChunk, read_records
from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.messages import InputError, Option

BLOCK_CHARACTERS = 2**20
_COLUMNS_PER_BLOCK_MULTIPLE = 200  # Each column of each block has a fixed cost.
_MAX_BLOCK_MULTIPLE = 16
_MAX_THREADS = 4
_SAMPLE_CHARACTERS = 2**15
_SEPARATOR_DIRECTIVE = re.compile(r'"?sep=(.)"?[^\S\n]*\n', re.IGNORECASE)  # Written for Excel.


def read_delimited(text: TextIO, request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the data rows of a delimited file."""
    sample = text.read(_SAMPLE_CHARACTERS) + text.readline() + text.readline()
    separator = request.options.separator
    if directive := _SEPARATOR_DIRECTIVE.match(sample):
        sample, separator = sample[directive.end() :], separator or directive[1]
    dialect = detect_dialect(sample, separator, request)

    head = _read_head(text, dialect, HEAD_ROW_COUNT + (request.options.header_row or 0))
    if directive:
        head[:1] = [[]]
    layout = detect_layout(head, request)

    width_counts = Counter(map(len, head[layout.data_start :]))
    width = max(width_counts, key=lambda width: width * width_counts[width], default=1)
    multiple = min(1 + width // _COLUMNS_PER_BLOCK_MULTIPLE, _MAX_BLOCK_MULTIPLE)
    thread_count = min(pa.cpu_count(), _MAX_THREADS)
    rewind_text(text)
    chunks = read_records(text, dialect, width, BLOCK_CHARACTERS * multiple, thread_count)
    blocks = (_build_block(chunk, row_numbers, layout, request) for row_numbers, chunk in chunks)
    for block in filter_data_rows(blocks, layout, request):
        block = layout.select_columns(block)
        yield _unescape_block(block) if is_twinsvm_output(block.names) else block


def _read_head(text: TextIO, dialect: Dialect, row_count: int) -> list[list[str]]:
    rewind_text(text)
    chunk_size = 1 + sum(map(len, islice(iter(text.readline, ""), row_count)))
    rewind_text(text)
    chunks = read_records(text, dialect, 1, chunk_size)
    return list(islice((row for _, chunk in chunks for row in chunk.to_lists()), row_count))


def _build_block(
    chunk: RecordChunk, row_numbers: IntArray, layout: TableLayout, request: ReadRequest
) -> CellBlock:
    """Return the records below the header at the table's width, without blank lines.

    A short record is padded, and a long one is an error unless its excess cells are empty.
    """
    width, dialect, is_data = len(layout.names), chunk.dialect, row_numbers > layout.data_start
    cell_counts, overflows = np.zeros(len(chunk), int), np.zeros(len(chunk), bool)
    groups = []
    for indices, columns in chunk.groups:
        cell_counts[indices] = len(columns)
        if excess_columns := columns[width:]:
            overflows[indices] = ~find_empty_rows(excess_columns)
        padding = [pa.nulls(len(indices), pa.string())] * (width - len(columns))
        groups.append(columns[:width] + padding)
    if len(too_long := np.flatnonzero(overflows & is_data)):
        raise InputError(
            t"row {row_numbers[too_long[0]]} has {cell_counts[too_long[0]]} cells, and the table "
            t"has {width} columns. Quote any cell that contains the separator, or set "
            t"{Option('separator')} or {Option('header_row')}."
        )
    request.log.add_rows(
        "short_row",
        "Cells absent from the end of a row are missing values",
        row_numbers[is_data & (cell_counts > 1) & (cell_counts < width)],
    )

    columns = groups[0]
    if len(groups) > 1:
        order = pa.array(np.concatenate([group.indices for group in chunk.groups]).argsort())
        columns = [pa.concat_arrays(parts).take(order) for parts in zip(*groups, strict=True)]
    # ",,," is a row of missing values, and so is a blank line in a table of one column.
    if not request.is_training and width > 1 and find_empty_rows(columns).any():
        is_data &= [bool(record.strip(" \n")) for record in dialect.split_records(chunk.text)]
    return CellBlock(
        layout.names,
        columns,
        row_numbers,
        layout.has_header,
        separator=dialect.separator,
        quote=dialect.quote,
        is_complete=cell_counts >= width,
    ).filter_rows(is_data)


def _unescape_block(block: CellBlock) -> CellBlock:
    names = unescape_formulas(pa.array(block.names)).to_pylist()
    return replace(block, names=names, columns=list(map(unescape_formulas, block.columns)))
