"""MATLAB and NumPy files: one matrix that includes the label, or a matrix and a label vector."""

import operator
import pickle
import subprocess
import sys
from itertools import takewhile
from typing import IO

import numpy as np
import pyarrow as pa
from scipy import sparse

from twinsvm.io.readers.cells import (
    CellBlock,
    ReadRequest,
    convert_library_errors,
    make_corruption_error,
    make_default_names,
)
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, Option

type Variable = np.ndarray | sparse.csr_array

_NUMERIC_KINDS = "biuf"
_SPARSE_MEMBERS = {"format", "shape", "data", "indices", "indptr", "row", "col", "offsets"}
_MAX_DENSE_WIDTH = 200  # For a sparse matrix that has no label vector.
_LOAD_MATLAB = """
import io, pickle, sys, scipy.io
variables = scipy.io.loadmat(io.BytesIO(sys.stdin.buffer.read()), spmatrix=False)
pickle.dump(variables, sys.stdout.buffer)
"""


def read_matlab(file: IO[bytes], request: ReadRequest) -> CellBlock:
    """Return the rows of a .mat file of version 5 to 7."""
    # SciPy's reader can crash on a corrupt file, so it runs in a subprocess.
    command = [sys.executable, "-P", "-c", _LOAD_MATLAB]
    process = subprocess.run(command, input=file.read(), capture_output=True, check=False)
    if process.returncode:
        error_lines = process.stderr.decode(errors="replace").splitlines()
        raise make_corruption_error(error_lines[-1] if error_lines else "SciPy cannot read it")
    variables = {
        name: _convert_sparse(value) if sparse.issparse(value) else np.asarray(value)
        for name, value in pickle.loads(process.stdout).items()
        if not name.startswith("__")
    }
    return _build_block(variables, request)


def read_numpy(file: IO[bytes], request: ReadRequest) -> CellBlock:
    """Return the rows of a .npy or .npz file, including one that `scipy.sparse.save_npz` wrote."""
    with convert_library_errors():
        try:
            loaded = np.load(file, allow_pickle=False)
            variables = {"array": loaded} if isinstance(loaded, np.ndarray) else dict(loaded)
        except ValueError as error:
            if "allow_pickle" not in str(error):
                raise
            raise InputError(
                "it holds Python objects, which are not loaded because they can run code. Save "
                "labels as text, with y.astype(str)."
            ) from None
    variables = {name: np.asarray(value) for name, value in variables.items()}
    if {"format", "shape", "data"} <= variables.keys():
        file.seek(0)
        with convert_library_errors():
            matrix = sparse.load_npz(file)
        variables = {name: v for name, v in variables.items() if name not in _SPARSE_MEMBERS}
        variables["sparse"] = _convert_sparse(matrix)
    return _build_block(variables, request)


def _convert_sparse(matrix: sparse.sparray) -> Variable:
    """Validate a sparse matrix and return it as CSR, or a sparse vector as a dense one."""
    with convert_library_errors():
        if matrix.format in ("csr", "csc", "bsr"):  # SciPy does not validate their indices.
            matrix.check_format(full_check=True)
        return matrix.toarray() if 1 in matrix.shape else sparse.csr_array(matrix)


def _build_block(variables: dict[str, Variable], request: ReadRequest) -> CellBlock:
    matrices = {
        name: value
        for name, value in variables.items()
        if value.ndim == 2 and min(value.shape) > 1 and value.dtype.kind in _NUMERIC_KINDS
    }
    matrix_name = _select_matrix(list(matrices), request)
    matrix = matrices.pop(matrix_name)
    height, width = matrix.shape
    vector_shapes = (height,), (height, 1), (1, height)
    vector_names = _select_vectors(
        matrix_name,
        other_matrices=[name for name, value in matrices.items() if value.shape[0] == height],
        vectors=[name for name, value in variables.items() if value.shape in vector_shapes],
    )
    suffix = f", with {format_values(vector_names)} as further columns" if vector_names else ""
    request.log.add("selected_matrix", f"Read the matrix {quote_value(matrix_name)}{suffix}.")

    vectors = [_convert_vector(variables[name]) for name in vector_names]
    row_numbers = np.arange(1, height + 1)
    if not isinstance(matrix, np.ndarray):
        matrix = matrix.astype(np.float64)
        if vectors:
            return CellBlock(vector_names, vectors, row_numbers, matrix=matrix)
        if width > _MAX_DENSE_WIDTH:  # New rows may lack the label; the model has its own width.
            features = matrix[:, :-1] if request.is_training else matrix
            request.log.add("default_target", "The matrix's last column is read as the label.")
            labels = _convert_vector(matrix[:, -1:].toarray())
            return CellBlock(["label"], [labels], row_numbers, matrix=features)
        matrix = matrix.toarray()
    columns = [pa.array(column) for column in np.asarray(matrix.T, np.float64, order="C")]
    names = make_default_names(width) + vector_names
    return CellBlock(names, columns + vectors, row_numbers, has_header=False)


def _select_matrix(names: list[str], request: ReadRequest) -> str:
    if not names:
        raise InputError("it holds no matrix of numbers.")
    requested, split = request.options.sheet, "train" if request.is_training else "test"
    if requested is not None:
        candidates = [name for name in names if name == requested]
    else:
        candidates = [name for name in names if len(names) == 1 or _get_split(name) == split]
    message = t"holds the matrices {format_values(names)}; {Option('sheet')} selects one."
    if len(candidates) != 1:
        raise InputError(t"it {message}")
    if requested is None and len(names) > 1:
        request.log.add("selected_matrix", t"The file {message}")
    return candidates[0]


def _get_split(name: str) -> str | None:
    """Return the split of a data set that a variable's name contains, if any."""
    return next((split for split in ("train", "test", "valid") if split in name.lower()), None)


def _select_vectors(matrix: str, other_matrices: list[str], vectors: list[str]) -> list[str]:
    """Return the vectors that belong to `matrix`, and not to other matrices of the same height.

    They are matched by name: "y_train" belongs to "X_train", and "y2" to "X2".
    """
    if split := _get_split(matrix):
        vectors = [vector for vector in vectors if _get_split(vector) in (split, None)]
    if not other_matrices or len(vectors) < 2:
        return vectors
    margins = {
        vector: _count_common_affixes(vector, matrix)
        - max(_count_common_affixes(vector, other) for other in other_matrices)
        for vector in vectors
    }
    if matched := [vector for vector in vectors if margins[vector] > 0]:
        return matched
    tied = [vector for vector in vectors if margins[vector] == 0]
    if len(tied) != 1:
        raise InputError(
            f"any of {format_values(vectors)} could hold the labels of {quote_value(matrix)}. Save "
            "the matrix with only its own labels, or name them as X_train and y_train."
        )
    return tied


def _count_common_affixes(first: str, second: str) -> int:
    """Return the length of two names' common prefix plus that of their common suffix."""
    pairs = [(first.lower()[::step], second.lower()[::step]) for step in (1, -1)]
    return sum(sum(takewhile(bool, map(operator.eq, *pair, strict=False))) for pair in pairs)


def _convert_vector(vector: np.ndarray) -> pa.Array:
    if vector.dtype.kind in _NUMERIC_KINDS:
        return pa.array(np.asarray(vector, np.float64).ravel())
    cells = [np.ravel(cell) for cell in vector.ravel()]  # MATLAB wraps each cell of a cell array.
    return pa.array([_decode_cell(c[0]) or None if len(c) else None for c in cells], pa.string())


def _decode_cell(value: object) -> str:
    return value.decode(errors="backslashreplace") if isinstance(value, bytes) else str(value)
