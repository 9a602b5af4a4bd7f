"""Read records and very short DataFrames, without the cost that pandas and Arrow have per column.

A cell that already is a value of its column's kind, such as a float among numbers, needs no
parsing. Every other column goes to the parser that reads files and long DataFrames.
"""

import math
from collections.abc import Callable, Collection, Mapping, Sequence
from datetime import datetime
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.columns.frames import RecordLike, check_single_record, convert_to_arrow
from twinsvm.columns.parsing.dictionary import DictionaryColumn, get_string_tokens
from twinsvm.columns.parsing.numbers import PLAIN_NUMBER
from twinsvm.columns.schema import DICTIONARY_KINDS, Schema, Table, check_no_absent_columns
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.formatting import format_values
from twinsvm.runtime.messages import InputError

type Cells = Sequence[Any]
"""One column's Python objects."""

_NUMBER_TYPES = frozenset([float, int, bool, np.float64, np.float32, np.int64, np.int32, np.bool_])
_ABSENT = object()


class RecordReader:
    """Reads rows of Python objects, with the same result as `Schema.read_table`."""

    def __init__(self, schema: Schema) -> None:
        self._schema, self._indices = schema, schema.used_indices.tolist()
        keys = schema.names or schema.labels
        self._keys = [schema.get_name(i) if keys is None else keys[i] for i in self._indices]
        kinds = [schema.get_kind(index) for index in self._indices]
        self._number_positions = [i for i, kind in enumerate(kinds) if kind == "number"]
        self._string_positions = [i for i, kind in enumerate(kinds) if kind in DICTIONARY_KINDS]
        self._other_positions = sorted(
            set(range(len(kinds))) - {*self._number_positions, *self._string_positions}
        )
        self._takes_only_lists = set(kinds) <= {"vector", "tags"}
        self._missing_tokens = get_string_tokens(schema.missing_tokens, is_declared=False)

    def read_records(self, X: RecordLike) -> Table:
        """Return the used columns of one record or of a list of records."""
        records = [X] if isinstance(X, Mapping) else X
        rows = [[record.get(key, _ABSENT) for key in self._keys] for record in records]
        if any(cell is _ABSENT for cell in rows[0]) or len(rows) > 1:
            rows = self._fill_absent_cells(records, rows)
        if records is not X and not self._takes_only_lists:
            check_single_record(X)
        columns = list(zip(*rows, strict=True))

        def get_series(position: int) -> pd.Series:
            return pd.Series(list(columns[position]), dtype=object).infer_objects()

        return self._read_columns(columns, range(len(rows)), get_series)

    def read_frame(self, frame: pd.DataFrame) -> Table:
        """Return the table of a DataFrame that has exactly the used columns."""
        if len(frame) == 1:  # Several times as fast as converting each column of strings.
            cells = frame.iat
            columns = [[cells[0, position]] for position in range(len(self._indices))]
        else:
            columns = frame.to_numpy(object).T.tolist()
        # A declared category is not a missing value, whatever it looks like.
        declared = {i for i in self._string_positions if "?" in map(_strip_string, columns[i])}
        return self._read_columns(columns, frame.index, lambda i: frame.iloc[:, i], declared)

    def _fill_absent_cells(self, records: Sequence[Any], rows: list[list[Any]]) -> list[list[Any]]:
        """Match the other spellings of keys. A key that only some records lack is missing there."""
        schema, found = self._schema, set[int]()
        is_unnamed = schema.names is None and schema.labels is None
        for record, row in zip(records, rows, strict=True):
            absent = {position for position, cell in enumerate(row) if cell is _ABSENT}
            by_string = {str(key): cell for key, cell in record.items()} if absent else {}
            for position in absent:
                key = str(self._indices[position]) if is_unnamed else self._keys[position]
                row[position] = by_string.get(key)
                if key in by_string:
                    found.add(position)
            if len(found) < len(row):
                found.update(set(range(len(row))) - absent)
        optional = set(schema.entity_indices)
        names = [
            key
            for position, (key, index) in enumerate(zip(self._keys, self._indices, strict=True))
            if position not in found and index not in optional
        ]
        if names and is_unnamed:
            raise InputError(
                "The model was fitted without column names, so a record's keys are 'x0', 'x1' and "
                f"so on. X lacks {format_values(names)}."
            )
        check_no_absent_columns(names, " If a value is unknown, give None.")
        return rows

    def _read_columns(
        self,
        columns: Sequence[Cells],
        rows: Collection[Any],
        get_series: Callable[[int], pd.Series],
        declared_positions: Collection[int] = (),
    ) -> Table:
        schema, indices, unparsed = self._schema, self._indices, list(self._other_positions)
        parsed: dict[int, Array] = {}
        for position in self._string_positions:
            column = DictionaryColumn.from_objects(columns[position], self._missing_tokens)
            if column is None or position in declared_positions:
                unparsed.append(position)
            else:
                parsed[indices[position]] = column
        # One ambiguous number is decided by the other columns, so all or none go to the parser.
        numbers = self._convert_numbers([columns[i] for i in self._number_positions], len(rows))
        if numbers is None:
            unparsed += self._number_positions
        elif not unparsed:
            return Table(numbers, parsed)
        else:
            parsed |= zip([indices[i] for i in self._number_positions], numbers.T, strict=True)
        cells = {}
        for position in sorted(unparsed):
            index = indices[position]
            array = _convert_uniform_cells(columns[position])
            if array is None or position in declared_positions:
                name, is_vector = schema.get_name(index), index in schema.vector_lengths
                array = convert_to_arrow(get_series(position), name, detect_lists=is_vector)
            cells[index] = array
        parsed |= schema.parse_python_cells(cells, np.asarray(rows))
        return schema.build_table(parsed, len(rows))

    def _convert_numbers(self, columns: Sequence[Cells], row_count: int) -> FloatArray | None:
        """Return the number columns as a matrix, or None if a cell needs the parser."""
        cells = [cell for column in columns for cell in column]
        if not _NUMBER_TYPES.issuperset(map(type, cells)):
            for position, cell in enumerate(cells):
                if cell is None or cell is pd.NA or _is_token(cell, self._missing_tokens):
                    cells[position] = math.nan
                elif type(cell) is str and PLAIN_NUMBER.fullmatch(cell):
                    cells[position] = float(cell)
                elif type(cell) not in _NUMBER_TYPES:
                    return None
        try:
            numbers = np.array(cells, np.float64).reshape(len(columns), row_count).T
        except OverflowError:
            return None
        return self._schema.clean_numbers(numbers)


def _is_token(cell: object, tokens: frozenset[str]) -> bool:
    return type(cell) is str and cell in tokens


def _strip_string(cell: object) -> str:
    return cell.strip() if isinstance(cell, str) else ""


def _convert_uniform_cells(cells: Cells) -> pa.Array | None:
    """Return cells that are all strings, all numbers or all datetimes in Arrow, or else None."""
    types = set(map(type, cells)) - {type(None)}
    if types <= {str}:
        return pa.array(cells, pa.string())
    if types <= {float, int} and not any(abs(cell or 0) >= 2**53 for cell in cells):
        return pa.array(cells, pa.float64(), from_pandas=True)
    if types <= {datetime, pd.Timestamp}:
        return pa.array(cells, pa.timestamp("us"))
    return None
