"""Read rows for a trained model, a block at a time, and match their columns to the model's."""

import difflib
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa
from scipy import sparse

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.dictionary import normalise_text
from twinsvm.columns.parsing.table_parser import TableParser
from twinsvm.columns.schema import Schema, Table
from twinsvm.io.readers.cells import (
    CellBlock,
    ReadOptions,
    ReadRequest,
    TrainingLayout,
    get_name_key,
)
from twinsvm.io.readers.sources import Source, read_blocks
from twinsvm.io.tables import create_parser, get_used_column_names, zero_missing_entries
from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, MessageLike, Option


@dataclass(frozen=True)
class PredictionInput:
    """A block of rows, parsed for a model's preprocessor."""

    table: Table
    """Its numbers are a sparse matrix if the file is sparse."""
    cells: CellBlock
    label_column: str | None
    """The file's name for training's label column, if the file has it."""
    parser: TableParser
    used_columns: dict[str, pa.Array]
    """The cells of each column that the model uses, by the file's name; empty if it is sparse."""


def read_prediction_input(
    source: Source,
    schema: Schema,
    options: ReadOptions,
    log: FindingLog,
    requested_columns: tuple[str, ...] = (),
) -> Iterator[PredictionInput]:
    """Yield a table's rows in order. Memory does not grow with a text or Parquet file's length."""
    if schema.origin is not None:
        options = replace(options, missing=(*options.missing, *schema.origin.missing))
    layout = _build_training_layout(schema)
    request = ReadRequest(options, log, requested_columns, layout)
    parser, file_names = None, None
    for cells in read_blocks(source, request):
        parser = parser or create_parser(cells, request)
        if cells.matrix is not None:
            if not layout.accepts_matrix:
                raise InputError("it holds only numbers, and the model needs text or dates.")
            table = Table(_resize_matrix(cells, schema, log), {})
            yield PredictionInput(table, cells, cells.names[-1], parser, {})
            continue
        if file_names is None and cells.has_header and layout.required_names:
            file_names = _match_by_name(cells, schema)
        elif file_names is None:
            file_names = _match_by_position(cells, schema, log)
        absent = pa.nulls(len(cells.row_numbers), pa.string())
        used_columns = {
            file_names.get(name, name): cells[file_names[name]] if name in file_names else absent
            for name in _get_names(schema, schema.used_indices)
        }
        table = schema.parse_cells(used_columns, cells.row_numbers, parser)
        label_column = file_names.get(_get_target(schema))
        yield PredictionInput(table, cells, label_column, parser, used_columns)


def get_first_index(schema: Schema) -> int:
    """Return the index that a sparse file gives the model's first feature."""
    origin = schema.origin
    return 1 if origin is None or origin.first_index is None else origin.first_index


def _get_names(schema: Schema, indices: IntArray) -> list[str]:
    return [schema.get_name(index) for index in indices.tolist()]


def _get_required_names(schema: Schema) -> list[str]:
    """Return the used columns, except entity columns: without one, every entity is new."""
    indices = np.setdiff1d(schema.used_indices, schema.entity_indices)
    return _get_names(schema, indices if len(indices) else schema.used_indices)


def _get_target(schema: Schema) -> str:
    return "" if schema.origin is None else schema.origin.target


def _build_training_layout(schema: Schema) -> TrainingLayout:
    origin, used_count = schema.origin, len(schema.used_indices)
    layout = TrainingLayout(
        required_count=used_count, accepts_matrix=len(schema.get_indices("number")) == used_count
    )
    if origin is not None:
        layout = replace(
            layout, has_header=origin.has_header, separator=origin.separator, quote=origin.quote
        )
    is_from_sparse_file = origin is not None and origin.first_index is not None
    if schema.names is None or is_from_sparse_file or not layout.has_header:
        return layout
    return replace(
        layout,
        required_names=frozenset(map(get_name_key, _get_required_names(schema))),
        numeric_names=frozenset(map(get_name_key, _get_names(schema, schema.numeric_indices))),
    )


def _match_by_name(cells: CellBlock, schema: Schema) -> dict[str, str]:
    """Return the file's name for each of the model's columns. The closest spelling wins."""
    file_names: dict[str, str] = {}
    for get_key in (str, normalise_text, get_name_key):
        matched = set(file_names.values())
        unmatched = {get_key(name): name for name in reversed(cells.names) if name not in matched}
        for name in (*(schema.names or ()), _get_target(schema)):
            if name not in file_names and get_key(name) in unmatched:
                file_names[name] = unmatched.pop(get_key(name))
    matched = set(file_names.values())
    extra_names = dict.fromkeys(name for name in cells.names if name not in matched)
    required = _get_required_names(schema)
    if missing := [name for name in required if name not in file_names]:
        hint: MessageLike = "Add any that is unknown as an empty column."
        if similar := difflib.get_close_matches(missing[0], extra_names, 1):
            hint = f"If {quote_value(similar[0])} is {quote_value(missing[0])}, rename it."
        elif not file_names:
            hint = (
                t"Its columns are {format_values(extra_names)}. If those are data, pass "
                t"{Option('header_row', 0)}."
            )
        noun, verb = ("column", "is") if len(missing) == 1 else ("columns", "are")
        raise InputError(
            t"the {noun} {format_values(missing)}, which the model needs, {verb} missing. {hint}"
        )
    for name in required:
        if f"{file_names[name]} (2)" in extra_names:
            raise InputError(f"two columns are named {quote_value(name)}. Rename or remove one.")
    return file_names


def _match_by_position(cells: CellBlock, schema: Schema, log: FindingLog) -> dict[str, str]:
    """Match the file to the first of training's column sequences that has the same length."""
    target, features = _get_target(schema), [column.name for column in schema.columns]
    all_columns = [] if schema.origin is None else list(schema.origin.columns)
    sequences = [features, [*features, target]]
    if set(features) <= set(all_columns):
        sequences = [all_columns, [name for name in all_columns if name != target], features]
    used = get_used_column_names(cells) or cells.names
    trimmed = cells.names[cells.names.index(used[0]) : cells.names.index(used[-1]) + 1]
    for names in (cells.names, trimmed):
        for sequence in sequences:
            if len(sequence) == len(names):
                label = "no label"
                if target in sequence:
                    label = f"the label as column {sequence.index(target) + 1}"
                message = f"Columns are matched to the model's by position, with {label}."
                log.add("matched_by_position", message)
                return dict(zip(sequence, names, strict=True))
    counts = " or ".join(map(str, sorted(set(map(len, sequences)))))
    raise InputError(
        f"it has {len(trimmed)} columns, and the model expects {counts}. Unless both have names, "
        "columns are matched by position, so give them as they were in training."
    )


def _resize_matrix(cells: CellBlock, schema: Schema, log: FindingLog) -> sparse.csr_array:
    """Truncate or pad a sparse block to the model's width, and return the columns that it uses."""
    matrix, start = cells.matrix.copy(), get_first_index(schema)
    end = start + len(schema)
    entry_rows = np.repeat(cells.row_numbers, np.diff(matrix.indptr))
    if len(invalid_rows := entry_rows[matrix.indices < start]):
        raise InputError(
            f"row {invalid_rows[0]} has index 0, but the model's features count from 1. Number "
            "them as in training."
        )
    message = f"Ignored indices above {end - 1}, which training never saw"
    log.add_rows("unseen_index", message, np.unique(entry_rows[matrix.indices >= end]))
    matrix.resize(len(cells.row_numbers), end)
    matrix = sparse.csr_array(schema.select_columns(matrix[:, start:]), dtype=float)
    return zero_missing_entries(matrix, cells.row_numbers, log) if schema.is_sparse else matrix
