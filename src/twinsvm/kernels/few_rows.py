"""RBF and Laplacian values of a few rows, in the fewest NumPy calls, without loading Numba.

The time goes to reading the basis. So it is stored by columns, shifted to make each column's usual
value zero, and a row reads only the columns in which it is not zero. With indicator columns that is
a small part. Both kernels are then 2^(inner(x, b) − norm(x) − norm(b)). For the RBF kernel these
are x·b and ½‖·‖². For the Laplacian kernel the norm is ‖·‖₁, and the inner term is twice the sum of
min(|xₖ|, |bₖ|) over the columns in which the signs agree.
"""

import numpy as np

from twinsvm.kernels.evaluator import MIN_COMPILED_ROWS, MIN_COMPILED_VALUES
from twinsvm.kernels.kernel import MAX_COORDINATE, MAX_EXPANDED_NORM, MIN_EXPONENT, Kernel
from twinsvm.kernels.points import find_usual_values, list_spans
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, RealArray, to_dense

_MAX_BASIS_VALUES = 2**22  # Beside more, the general routine's fixed cost is negligible.
_BLOCK_VALUES = 2**17  # A block stays in the L2 cache, and BLAS multiplies it on one thread.
_ZEROS_PER_SEGMENT = 2**13  # Multiplying by so many takes as long as a segment's own calls.
_MAX_DENSE_VALUES = 2**18
_MAX_ROWS = 64  # The rows may be evaluated one at a time.


def are_few_rows(row_count: int, basis_size: int) -> bool:
    """Return whether so many rows are too few for the compiled loop."""
    is_small = row_count < _MAX_ROWS and row_count * basis_size < MIN_COMPILED_VALUES
    return row_count > 0 and (is_small or row_count < MIN_COMPILED_ROWS)


class FewRowsEvaluator:
    """Evaluates a kernel between rows and a fixed basis."""

    def __init__(self, kernel: Kernel, basis: FloatArray, dtype: np.dtype) -> None:
        self._is_rbf, self._scale, self._dtype = kernel.kind == "rbf", kernel.scale, dtype
        self._origin, _ = find_usual_values(basis, basis.mean(axis=0, dtype=np.float64))
        columns = np.ascontiguousarray(self._prepare_rows(basis).T)
        if self._is_rbf:
            self._norms = np.einsum("ij,ij->j", columns, columns, dtype=np.float64) / 2
        else:
            self._norms = abs(columns).sum(axis=0, dtype=np.float64)
            columns = np.vstack([columns, -columns]).clip(min=0)
        self._columns, self._norms = columns, self._norms.astype(dtype)
        self._block_length = max(1, _BLOCK_VALUES // len(basis))
        self._twos = np.full(basis.shape[1], 2, dtype)

    @property
    def is_accurate(self) -> bool:
        """Whether the norms are small enough to be subtracted from the inner terms."""
        return bool(self._norms.max() < MAX_EXPANDED_NORM[self._dtype])

    def _prepare_rows(self, X: RealArray) -> RealArray:
        rows, limit = (X - self._origin) * self._scale, MAX_COORDINATE[self._dtype]
        return np.minimum(np.maximum(rows, -limit), limit).astype(self._dtype)

    def compute_matrix(self, X: Array) -> RealArray:
        """Return k(xᵢ, basisⱼ)."""
        rows = self._prepare_rows(to_dense(X))
        exponents: RealArray
        is_small = len(rows) * self._columns.size <= _BLOCK_VALUES
        if self._is_rbf and (is_small or len(rows) >= MIN_COMPILED_ROWS):
            exponents = rows.dot(self._columns)
            exponents -= self._norms + np.vecdot(rows, rows)[:, None] / 2
        else:
            if not self._is_rbf:  # The positive parts, then the negative parts, as in `_columns`.
                rows = np.maximum(np.concatenate([rows, -rows], axis=1), 0)
            exponents = np.empty((len(rows), len(self._norms)), self._dtype)
            for i in range(len(rows)):
                self._fill_exponents(rows[i], exponents[i])
        np.exp2(np.maximum(exponents, MIN_EXPONENT, out=exponents), out=exponents)
        return exponents

    def _fill_exponents(self, row: RealArray, exponents: RealArray) -> None:
        (indices,) = row.nonzero()
        is_full = len(indices) == len(row)
        values = row if is_full else row[indices]
        norm = values.dot(values) / 2 if self._is_rbf else values.sum()
        np.subtract(-norm, self._norms, out=exponents)
        for start in range(0, len(indices), self._block_length):
            span = slice(start, start + self._block_length)
            block = self._columns[span] if is_full else self._columns.take(indices[span], axis=0)
            if self._is_rbf:
                exponents += values[span].dot(block)
            else:  # Half of the row is zero, so `block` is a copy.
                np.minimum(block, values[span, None], out=block)
                exponents += self._twos[: len(block)].dot(block)


def build_few_rows_evaluator(
    kernel: Kernel, basis: Array, dtype: np.dtype
) -> FewRowsEvaluator | None:
    """Return an evaluator, or None unless it suits this kernel and basis."""
    is_dense = isinstance(basis, np.ndarray) and basis.size <= _MAX_BASIS_VALUES
    if not is_dense or kernel.kind not in ("rbf", "laplacian"):
        return None
    evaluator = FewRowsEvaluator(kernel, basis, dtype)
    return evaluator if evaluator.is_accurate else None


class SegmentedCoef:
    """Coefficients whose rows `bounds[s]:bounds[s + 1]` contribute to the outputs `columns[s]`."""

    def __init__(
        self, coef: FloatArray, bounds: IntArray, columns: IntArray, output_count: int
    ) -> None:
        self._outputs, self._output_count = columns.ravel(), output_count
        self._segments = [(rows, coef[rows]) for rows in list_spans(bounds)]
        self._dense_coef: FloatArray | None = None
        self._zero_count = len(coef) * output_count - coef.size
        if len(coef) * output_count <= _MAX_DENSE_VALUES:
            self._dense_coef = np.zeros((len(coef), output_count))
            for (rows, segment_coef), outputs in zip(self._segments, columns, strict=True):
                self._dense_coef[rows, outputs] = segment_coef

    def multiply_values(self, K: RealArray) -> FloatArray:
        """Return Σⱼ Kᵢⱼ·coefⱼ in float64, for every output."""
        values: FloatArray = K.astype(np.float64, copy=False)
        has_few_zeros = len(K) * self._zero_count <= _ZEROS_PER_SEGMENT * len(self._segments)
        if self._dense_coef is not None and has_few_zeros:
            return np.asarray(values.dot(self._dense_coef))
        sums = np.concatenate([values[:, rows].dot(coef) for rows, coef in self._segments], axis=1)
        return np.array([np.bincount(self._outputs, row, self._output_count) for row in sums])
