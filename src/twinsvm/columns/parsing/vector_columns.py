"""Convert a column to vectors of one length."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.columns.parsing import lists
from twinsvm.columns.parsing.column_state import SAMPLE_ROWS, ColumnState
from twinsvm.columns.parsing.dictionary import (
    NUMERIC_MISSING_TOKENS,
    cast_to_string,
)
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.messages import InputError


def convert_vectors(state: ColumnState) -> FloatArray:
    """Return lists of numbers as an array of shape (n_rows, length), with NaN if missing."""
    cells = state.cells
    if not lists.is_numeric_list(cells.type):
        column = state.parse_strings().mask_values(NUMERIC_MISSING_TOKENS)
        vectors = [lists.parse_vector(value) for value in column.values]
        if None in vectors:
            row = column.find_row(vectors.index(None))
            raise state.build_error(row, "is not a list of numbers.")
        cells = pa.array([*vectors, []], pa.list_(pa.float64()))
        cells = cells.take(column.codes % len(cells))
    lengths = np.asarray(pc.list_value_length(cells).fill_null(0))
    is_present = lengths > 0
    length = state.format.vector_length or max(int(lengths[is_present.argmax()]), 1)
    if (is_invalid := is_present & (lengths != length)).any():
        row = int(is_invalid.argmax())
        raise state.build_error(row, f"has {lengths[row]} elements; expected {length}.")
    state.format = replace(state.format, vector_length=length)
    values = np.full((len(cells), length), np.nan)
    values[is_present] = np.asarray(pc.list_flatten(cells), np.float64).reshape(-1, length)
    return np.where(np.isinf(values), np.nan, values)


def infer_vectors(state: ColumnState) -> Array | None:
    """Return the column as vectors if every cell is a list of numbers of one length."""
    first = cast_to_string(state.cells.slice(0, SAMPLE_ROWS).drop_null().slice(0, 20))
    if not any(lists.parse_vector(text.strip()) for text in first.to_pylist()):
        return None
    try:
        return lists.wrap_vectors(convert_vectors(state))
    except InputError:
        return None
