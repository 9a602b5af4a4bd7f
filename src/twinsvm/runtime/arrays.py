"""The few operations that differ between NumPy, CuPy, SciPy sparse and Dask arrays."""

import sys
from types import ModuleType
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import linalg, sparse

type Array = Any
"""A NumPy or CuPy array; where it holds rows of data, also a CSR matrix.

CuPy has no type stubs and may be absent, so this is the one alias that mypy cannot check. An array
that is always in main memory has one of the types below.
"""

type FloatArray = NDArray[np.float64]
type RealArray = NDArray[np.floating]
"""In main memory, in float32 or float64."""
type IntArray = NDArray[np.intp]
type BoolArray = NDArray[np.bool_]
type Index = int | np.intp


def is_on_gpu(array: object) -> bool:
    """Return whether this is a CuPy array."""
    return "cupy" in sys.modules and isinstance(array, getattr(sys.modules["cupy"], "ndarray", ()))


def is_dask(array: object) -> bool:
    """Return whether this is a Dask array."""
    return isinstance(array, getattr(sys.modules.get("dask.array"), "Array", ()))


def get_namespace(array: object) -> ModuleType:
    """Return the module, NumPy or CuPy, that creates arrays on this array's device."""
    return sys.modules["cupy"] if is_on_gpu(array) else np


def get_device_namespace(device: str) -> ModuleType:
    """Return the array module of a device, or raise if the device is unavailable."""
    if device == "cpu":
        return np
    try:
        import cupy
    except ImportError as error:
        raise ImportError(
            'device="cuda" needs CuPy. Install twinsvm with its [gpu] extra, or use device="cpu".'
        ) from error
    try:
        cupy.cuda.runtime.getDeviceCount()
    except RuntimeError as error:
        raise RuntimeError(
            f'device="cuda" needs an NVIDIA GPU, and CuPy found none ({error}). Use device="cpu".'
        ) from error
    return cupy


def to_host(array: Array) -> Array:
    """Return an array in main memory, copying it only if it is on a GPU."""
    return array.get() if is_on_gpu(array) else array


def move_to_device(array: Array, xp: ModuleType) -> Array:
    """Return an array on the device of `xp`, copying it only if it is on another."""
    return to_host(array) if xp is np else xp.asarray(array)


def to_dense(rows: Array) -> Array:
    """Return rows as a dense array."""
    return rows.toarray() if hasattr(rows, "toarray") else rows


def stack_rows(parts: list[Array]) -> Array:
    """Concatenate blocks of rows."""
    if len(parts) == 1:
        return parts[0]
    if sparse.issparse(parts[0]):
        return sparse.vstack(parts, format="csr")
    return get_namespace(parts[0]).concatenate(parts)


def multiply_matrices(a: Array, b: Array) -> Array:
    """Return a @ b. NumPy's operator holds the GIL if the result is small; its `dot` does not."""
    return a.dot(b) if isinstance(a, np.ndarray) and isinstance(b, np.ndarray) else a @ b


def take_rows(rows: Array, index: Array) -> Array:
    """Return rows[index], faster where the rows are contiguous."""
    contiguous = isinstance(rows, np.ndarray) and rows.flags.c_contiguous
    return rows.take(index, axis=0) if contiguous and not isinstance(index, slice) else rows[index]


def compute_squared_norms(rows: Array) -> Array:
    """Return the squared norm of each row."""
    if sparse.issparse(rows) or is_on_gpu(rows):
        return (rows * rows).sum(axis=1)
    return np.einsum("ij,ij->i", rows, rows)


def solve_lower_triangular(factor: Array, rhs: Array, *, transposed: bool = False) -> Array:
    """Solve L x = rhs, or Lᵀ x = rhs, for a lower triangular L."""
    if is_on_gpu(factor):
        from cupyx.scipy.linalg import solve_triangular
    else:
        solve_triangular = linalg.solve_triangular
    return solve_triangular(factor, rhs, lower=True, trans=int(transposed), check_finite=False)


def split_range(stop: int, max_length: int, start: int = 0) -> list[slice]:
    """Split a range into the fewest slices of at most `max_length`, of nearly equal length."""
    length = stop - start
    count = -(-length // max_length)
    return [
        slice(start + length * i // count, start + length * (i + 1) // count) for i in range(count)
    ]
