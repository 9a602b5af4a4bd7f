"""The kernel matrix of a set of rows: stored in full, or computed on demand with a row cache.

Vector arguments and results are NumPy arrays, whichever device the matrix is on.
"""

from typing import Protocol

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator, get_backend
from twinsvm.kernels.matrices.symmetric import compute_symmetric_matrix
from twinsvm.kernels.points import Points
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    get_namespace,
    is_on_gpu,
    to_dense,
    to_host,
)
from twinsvm.runtime.resources import Resources


class KernelMatrix(Protocol):
    """A symmetric matrix K, as the dual solver uses it."""

    is_on_gpu: bool
    dtype: np.dtype
    values: Array
    """The full matrix if it is in memory, and otherwise None."""

    @property
    def caches_all_rows(self) -> bool:
        """Whether no row is computed twice, so that shrinking the problem would gain nothing."""

    def get_submatrix(self, index: IntArray, out: Array = None) -> Array:
        """Return K[index][:, index] on its device, possibly in `out`; `index` is sorted."""

    def multiply_columns(
        self, index: IntArray, coef: FloatArray, output_rows: IntArray | None = None
    ) -> FloatArray:
        """Return K[:, index] @ coef, or only its entries `output_rows`."""

    def restrict_rows(self, index: IntArray) -> KernelMatrix:
        """Return the kernel matrix of the rows `index`."""


def take_submatrix(values: Array, rows: IntArray, columns: IntArray, out: Array = None) -> Array:
    """Return a copy of values[rows][:, columns]."""
    xp = get_namespace(values)
    out = xp.empty((len(rows), len(columns)), values.dtype) if out is None else out
    get_backend(values).take_submatrix(values, xp.asarray(rows), xp.asarray(columns), out)
    return out


def _sum_weighted_rows(values: Array, rows: IntArray, coef: FloatArray) -> FloatArray:
    xp = get_namespace(values)
    total = xp.zeros(values.shape[1])
    get_backend(values).add_rows(values, xp.asarray(rows), xp.asarray(coef), total)
    return np.asarray(to_host(total))


class StoredMatrix:
    """All of K, in memory."""

    caches_all_rows = True

    def __init__(self, values: Array) -> None:
        self.values = values
        self.is_on_gpu, self.dtype = is_on_gpu(values), values.dtype

    def get_submatrix(self, index: IntArray, out: Array = None) -> Array:
        """Return K[index][:, index]."""
        is_full = len(index) == len(self.values)
        return self.values if is_full else take_submatrix(self.values, index, index, out)

    def multiply_columns(
        self, index: IntArray, coef: FloatArray, output_rows: IntArray | None = None
    ) -> FloatArray:
        """Return K[:, index] @ coef, or only its entries `output_rows`."""
        total = _sum_weighted_rows(self.values, index, coef)
        return total if output_rows is None else total[output_rows]

    def restrict_rows(self, index: IntArray) -> KernelMatrix:
        """Return the kernel matrix of the rows `index`."""
        return StoredMatrix(self.get_submatrix(index))


class LinearMatrix:
    """K = XXᵀ for X in main memory, never formed."""

    is_on_gpu = caches_all_rows = False

    def __init__(self, X: Array) -> None:
        self.X, self.dtype = X, X.dtype
        self.values: Array = None

    def get_submatrix(self, index: IntArray, out: Array = None) -> Array:
        """Return K[index][:, index]."""
        return to_dense(self.X[index] @ self.X[index].T)

    def multiply_columns(
        self, index: IntArray, coef: FloatArray, output_rows: IntArray | None = None
    ) -> FloatArray:
        """Return K[:, index] @ coef, or only its entries `output_rows`."""
        total: FloatArray = self.X @ (coef @ self.X[index])
        return total if output_rows is None else total[output_rows]

    def restrict_rows(self, index: IntArray) -> KernelMatrix:
        """Return the kernel matrix of the rows `index`."""
        return LinearMatrix(self.X[index])


class CachedMatrix:
    """K computed from its points. Rows are cached in order of first use, within `memory` bytes.

    Nothing is evicted: the solver shrinks the problem to the active rows, and `restrict_rows`
    passes the whole budget to their shorter cache rows.
    """

    def __init__(
        self, evaluator: KernelEvaluator, points: Points, memory: int, resources: Resources
    ) -> None:
        self._evaluator, self._points = evaluator, points
        self._memory, self._resources = memory, resources
        self.values: Array = None
        self._xp = get_namespace(points.norms)
        self.is_on_gpu, self.dtype = is_on_gpu(points.norms), evaluator.dtype
        size = len(points)
        self._capacity = min(size, memory // (size * evaluator.dtype.itemsize))
        self._clear_cache()

    def _clear_cache(self) -> None:
        self._rows = np.empty((0, len(self._points)), self._evaluator.dtype)
        self._slot_of_row = np.full(len(self._points), -1)
        self._cached_count = 0

    @property
    def caches_all_rows(self) -> bool:
        """Whether the cache has capacity for every row."""
        return self._capacity == len(self._points)

    def _take_points(self, index: IntArray) -> Points:
        return self._points[self._xp.asarray(index)]

    def _cache_rows(self, index: IntArray) -> IntArray:
        """Cache as many of these rows as fit, and return their slots, or −1."""
        new_rows = index[self._slot_of_row[index] < 0][: self._capacity - self._cached_count]
        if len(new_rows):
            if not self._cached_count:
                self._rows = np.empty((self._capacity, len(self._points)), self._evaluator.dtype)
            start, self._cached_count = self._cached_count, self._cached_count + len(new_rows)
            out = self._rows[start : self._cached_count]
            self._evaluator.compute_matrix(
                self._take_points(new_rows), self._points, self._resources, out
            )
            self._slot_of_row[new_rows] = np.arange(start, self._cached_count)
        return self._slot_of_row[index]

    def get_submatrix(self, index: IntArray, out: Array = None) -> Array:
        """Return K[index][:, index]."""
        if self.caches_all_rows and (self._slot_of_row[index] >= 0).all():
            return take_submatrix(self._rows, self._slot_of_row[index], index, out)
        return compute_symmetric_matrix(
            self._evaluator, self._take_points(index), self._resources, out
        )

    def multiply_columns(
        self, index: IntArray, coef: FloatArray, output_rows: IntArray | None = None
    ) -> FloatArray:
        """Return K[:, index] @ coef, or only its entries `output_rows`."""
        if output_rows is not None or not self._capacity:
            points = self._points if output_rows is None else self._take_points(output_rows)
            return self._compute_product(points, index, coef)
        slots = self._cache_rows(index)
        is_cached = slots >= 0
        total = _sum_weighted_rows(self._rows, slots[is_cached], coef[is_cached])
        if not is_cached.all():
            total += self._compute_product(self._points, index[~is_cached], coef[~is_cached])
        return total

    def _compute_product(self, points: Points, index: IntArray, coef: FloatArray) -> FloatArray:
        total = self._evaluator.compute_product(
            points, self._take_points(index), self._xp.asarray(coef), self._resources
        )
        return np.asarray(to_host(total))

    def restrict_rows(self, index: IntArray) -> KernelMatrix:
        """Return the kernel matrix of the rows `index`, and free this matrix's cache."""
        self._clear_cache()
        return CachedMatrix(
            self._evaluator, self._take_points(index), self._memory, self._resources
        )
