"""Rows in the form that the kernel backends take, and the cost of evaluating them."""

from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    RealArray,
    is_on_gpu,
    take_rows,
    to_dense,
)

_MAX_DENSIFIED_COLUMNS = 400  # Up to this width, the RBF kernel is faster on dense rows.
# The row count, column count and density at which the RBF loop skips zeros, which saves 55% of a
# fit on indicator columns. The planner does not decide this, because prediction needs it too.
_SKIP_MIN_ROWS, _SKIP_COLUMNS, _SKIP_MAX_DENSITY = 150, range(24, 2**16), 0.35


@dataclass(frozen=True)
class Points:
    """Rows from `KernelEvaluator.prepare_points`, and half of each row's squared norm."""

    data: Array
    norms: Array

    def __len__(self) -> int:
        return len(self.norms)

    def __getitem__(self, index: Array) -> Points:
        if isinstance(index, slice) and index == slice(0, len(self)):
            return self
        return Points(take_rows(self.data, index), self.norms[index])

    @cached_property
    def max_norm(self) -> float:
        """The largest of `norms`."""
        return float(self.norms.max()) if len(self) else 0.0

    def get_transposed(self) -> Array:
        """Return the transpose of sparse data. It is cached unless most columns are empty."""
        return self._transposed if self.data.shape[1] < 8 * self.data.nnz else self.data.T.tocsr()

    @cached_property
    def _transposed(self) -> Array:
        return self.data.T.tocsr()


class RadialRows(NamedTuple):
    """Dense points in main memory, and the form in which `backends.radial` evaluates them."""

    form: int
    data: RealArray
    norms: RealArray


def list_spans(bounds: IntArray) -> list[slice]:
    """Return the slice between each two consecutive `bounds`."""
    return [slice(*pair) for pair in pairwise(bounds.tolist())]


def stays_sparse(kernel: Kernel, rows: Array) -> bool:
    """Return whether `rows` are prepared as sparse points."""
    is_narrow = kernel.kind == "rbf" and rows.shape[1] <= _MAX_DENSIFIED_COLUMNS
    return bool(sparse.issparse(rows)) and not is_narrow


def estimate_value_cost(kernel: Kernel, rows: Array, density: float = 1.0) -> float:
    """Return the approximate nanoseconds that one kernel value of such rows takes on one core."""
    if kernel.kind == "precomputed":
        return 0.0
    if callable(kernel.kind) or stays_sparse(kernel, rows):
        return 10.0
    column_ns = {"laplacian": 1 / 33, "exponential": 1 / 20}.get(
        kernel.kind, min(density / 22, 1 / 47)
    )
    return float(0.4 + rows.shape[1] * column_ns)


def choose_origin(kernel: Kernel, rows: Array) -> tuple[Array, float]:
    """Return the point to subtract from rows, and the resulting density if zeros are skipped, or 1.

    A radial kernel is shift-invariant, and small norms lose less to rounding. Where most of a
    column is one value, as in indicators and counts however they were scaled, that value becomes
    zero, which the RBF loop can skip.
    """
    rows = sparse.csr_array(rows) if sparse.issparse(rows) else rows
    mean = rows.sum(axis=0, dtype=np.float64) / rows.shape[0]
    row_count, depth = rows.shape
    if (
        kernel.kind != "rbf"
        or is_on_gpu(rows)
        or row_count < _SKIP_MIN_ROWS
        or depth not in _SKIP_COLUMNS
    ):
        return mean, 1.0
    origin, density = find_usual_values(rows, mean)
    return (mean, 1.0) if density > _SKIP_MAX_DENSITY else (origin, density)


def find_usual_values(rows: Array, mean: FloatArray) -> tuple[FloatArray, float]:
    """Return each column's majority value, or else its `mean`, and the fraction of other values."""
    sample = to_dense(rows[:: max(1, rows.shape[0] // 32)])
    median = np.sort(sample, axis=0)[len(sample) // 2]
    counts = np.add.reduce(sample == median, axis=0, dtype=np.intp)
    has_majority = counts > len(sample) / 2
    return np.where(has_majority, median, mean), float(1 - counts.dot(has_majority) / sample.size)
