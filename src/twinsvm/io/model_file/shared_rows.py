"""Store a model's training rows once, and each basis as a selection of them. This is lossless."""

from typing import Any

import numpy as np
from scipy import sparse

from twinsvm.io.model_file.record import Fields
from twinsvm.io.model_file.training_rows import RowMatrix, merge_rows
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_dense
from twinsvm.runtime.memory import format_size, get_memory_budget


def share_rows(matrices: list[RowMatrix]) -> tuple[Any, dict[int, Fields]]:
    """Return the distinct rows in their stored form, and a selection by the `id` of each matrix."""
    if not matrices:
        return None, {}
    shared, indices = merge_rows(matrices)
    selections = {
        id(matrix.rows): _build_selection(shared, matrix, matrix_indices)
        for matrix, matrix_indices in zip(matrices, indices, strict=True)
    }
    return shared if sparse.issparse(shared) else _encode_columns(shared), selections


def decode_shared_rows(stored: Any) -> Array:
    """Return the rows whose stored form `share_rows` returned."""
    if not isinstance(stored, dict):
        return stored
    values = np.split(stored["values"], stored["bounds"])
    return np.column_stack([v[codes] for v, codes in zip(values, stored["codes"], strict=True)])


def select_rows(shared: Array, selection: Fields) -> Array:
    """Return the matrix that `selection` describes, with the bits and the layout that it had."""
    indices = selection["indices"]
    if (size := 8 * len(indices) * shared.size / shared.shape[0]) > 2 * get_memory_budget():
        raise ValueError(f"its rows would unpack to {format_size(size)}")
    rows = shared[indices]
    if selection["scale"] is not None:
        rows = rows * selection["scale"]
    rows = rows.astype(np.float32 if selection["is_float32"] else np.float64, copy=False)
    corrections = selection["corrections"]
    if selection["layout"] == "csr":
        return rows if corrections is None else corrections
    rows = np.asarray(to_dense(rows), order=selection["layout"])
    if corrections is not None:
        _view_bits(rows)[:] ^= corrections
    return rows


def _build_selection(shared: Array, matrix: RowMatrix, indices: IntArray) -> Fields:
    """Describe `matrix` as rows of `shared`, with corrections for the rounding of its scale.

    The corrections of a dense matrix are its differing bits, which are nearly all 0 and compress
    well. A sparse matrix that differs at all is its own correction.
    """
    rows = matrix.rows
    layout = "csr" if sparse.issparse(rows) else "F" if np.isfortran(rows) else "C"
    selection = {"indices": indices, "scale": matrix.scale, "layout": layout, "corrections": None}
    selection["is_float32"] = rows.dtype == np.float32
    selected = select_rows(shared, selection)
    if layout == "csr":
        return selection | {"corrections": rows if (selected != rows).nnz else None}
    corrections = _view_bits(selected) ^ _view_bits(rows)
    return selection | {"corrections": corrections if corrections.any() else None}


def _encode_columns(rows: FloatArray) -> Fields:
    """Return each column's distinct values and each cell's code, so an indicator takes a byte."""
    codes, values = np.empty(rows.shape[::-1], np.min_scalar_type(len(rows))), []
    for index, column in enumerate(_view_bits(rows).T):
        distinct, codes[index] = np.unique(column, return_inverse=True)
        values.append(distinct.view(np.float64))
    return {
        "values": np.concatenate(values),
        "bounds": np.cumsum([len(each) for each in values[:-1]], dtype=np.intp),
        "codes": codes.astype(np.min_scalar_type(codes.max())),
    }


def _view_bits(values: Array) -> Array:
    return values.view(f"u{values.itemsize}")
