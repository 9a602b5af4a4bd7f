"""The CUDA backend: the functions of `cpu`, for CuPy arrays."""

from functools import cache
from importlib.resources import files

import cupy
import numpy as np

from twinsvm.runtime.arrays import Array

_TILE_ROWS, _WARPS = 128, 8  # As in radial.cu.
_MIN_BLOCKS = 2048  # Enough to keep every multiprocessor busy.

_rbf_from_product = cupy.ElementwiseKernel(
    "T row_norm, T column_norm",
    "T value",
    "value = exp2(min(value - (row_norm + column_norm), T(0)))",
    "twinsvm_rbf",
)


def convert_products_to_rbf(tile: Array, row_norms: Array, column_norms: Array) -> None:
    """Convert a·b into 2^(a·b − ½‖a‖² − ½‖b‖²), in place."""
    _rbf_from_product(row_norms[:, None], column_norms, tile)


@cache
def _compile_kernel(name: str, dtype: np.dtype, form: int, output_count: int = 1) -> cupy.RawKernel:
    source = files(__package__).joinpath("radial.cu").read_text(encoding="utf-8")
    real = "float" if dtype == np.float32 else "double"
    options = (f"-DREAL={real}", f"-DFORM={form}", f"-DOUTPUTS={output_count}")
    return cupy.RawKernel(source, name, options)


def _choose_grid(a: Array, b: Array) -> tuple[int, int]:
    """Return one block for each tile of b, times the number of blocks that divide the rows of a."""
    a_tiles, b_tiles = -(-len(a) // _TILE_ROWS), -(-len(b) // _TILE_ROWS)
    return b_tiles, max(1, min(a_tiles, _MIN_BLOCKS // b_tiles))


def _launch_kernel(
    kernel: cupy.RawKernel, a: Array, a_norms: Array, b: Array, b_norms: Array, *arrays: Array
) -> None:
    inputs = map(cupy.ascontiguousarray, (a, a_norms, b, b_norms))
    sizes = np.int64(len(a)), np.int64(len(b)), np.int32(a.shape[1])
    kernel(_choose_grid(a, b), (32 * _WARPS,), (*inputs, *sizes, *arrays))


def fill_radial_tile(
    form: int, a: Array, a_norms: Array, b: Array, b_norms: Array, out: Array
) -> None:
    """Fill the C-contiguous array `out` with k(aᵢ, bⱼ)."""
    if out.size:
        _launch_kernel(_compile_kernel("fill_tile", a.dtype, form), a, a_norms, b, b_norms, out)


def _sum_tiles(form: int, a: Array, a_norms: Array, b: Array, b_norms: Array, coef: Array) -> Array:
    """Return coefᵀ @ k(a, b) in float64."""
    kernel = _compile_kernel("sum_tiles", a.dtype, form, coef.shape[1])
    partial_sums = cupy.empty((_choose_grid(a, b)[1] * _WARPS, coef.shape[1], len(b)))
    _launch_kernel(kernel, a, a_norms, b, b_norms, cupy.ascontiguousarray(coef), partial_sums)
    return partial_sums.sum(axis=0)


def add_radial_product(
    form: int,
    a: Array,
    a_norms: Array,
    b: Array,
    b_norms: Array,
    a_coef: Array,
    b_total: Array,
    b_coef: Array,
    a_total: Array,
) -> None:
    """Add a_coefᵀ @ k(a, b) to `b_total`, and k(a, b) @ b_coef to `a_total` unless it is empty."""
    if len(a) and len(b):
        b_total += _sum_tiles(form, a, a_norms, b, b_norms, a_coef)
        if len(b_coef):
            a_total += _sum_tiles(form, b, b_norms, a, a_norms, b_coef[:, None])[0]


def add_rows(matrix: Array, rows: Array, coef: Array, total: Array) -> None:
    """Add Σ coefᵢ·matrix[rowsᵢ] to `total`."""
    total += coef.astype(matrix.dtype) @ matrix[rows]


def take_submatrix(matrix: Array, rows: Array, columns: Array, out: Array) -> None:
    """Fill `out` with matrix[rows][:, columns]."""
    out[...] = matrix[rows[:, None], columns]
