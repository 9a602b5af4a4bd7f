"""K ≈ FFᵀ, by block randomly pivoted Cholesky factorisation.

A row is drawn as a pivot in proportion to its diagonal entry of the residual K − FFᵀ, times an
importance weight. Rank r costs n·r kernel values and n·r² operations.
"""

import numpy as np
from scipy.linalg import lapack

from twinsvm.kernels.matrices.kernel_operator import KernelOperator
from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray, split_range

_STRIP_ROWS = 2560
_ROUNDING_UNITS = 100  # A residual of fewer units in the last place of k(x, x) is mostly noise.


class LowRankKernel:
    """An approximation FFᵀ of a kernel matrix, whose rank can be raised.

    Each row of `buffer` stores one column of F. The unused rows are never accessed.
    """

    def __init__(self, K: KernelOperator, buffer: RealArray, seed: int) -> None:
        self._K, self._buffer, self._resources = K, buffer, K.resources
        self._random = np.random.default_rng(seed)
        self.rank = 0
        self.residual = K.compute_diagonal()
        """The diagonal of K − FFᵀ."""
        self.last_block_mean_squares = abs(self.residual)
        """For each row, its mean square in the columns last added; at first, K's diagonal."""
        self._rounding = _ROUNDING_UNITS * np.finfo(buffer.dtype).eps * abs(self.residual)

    @property
    def columns(self) -> RealArray:
        """Return Fᵀ."""
        return self._buffer[: self.rank]

    def add_columns(self, max_columns: int, weight: FloatArray) -> bool:
        """Add up to `max_columns` columns.

        Return False if the buffer is full, or no row of positive weight has a residual above noise.
        """
        candidates = self._sample_rows(min(max_columns, len(self._buffer) - self.rank), weight)
        if not len(candidates):
            return False
        pivots, whitening = self._choose_pivots(candidates)
        if not len(pivots):
            return False
        columns, new_columns = self.columns, self._buffer[self.rank : self.rank + len(pivots)]
        pivot_rows, squared_norms = columns[:, pivots].T, np.empty(len(weight))

        def fill_strip(strip: slice) -> None:
            residual = self._K.compute_block(pivots, strip)
            residual -= pivot_rows @ columns[:, strip]
            new_columns[:, strip] = block = whitening @ residual
            squared_norms[strip] = np.einsum("ij,ij->j", block, block)

        self._resources.map(fill_strip, split_range(len(weight), _STRIP_ROWS))
        self.residual -= squared_norms
        self.rank += len(pivots)
        self.last_block_mean_squares = squared_norms / len(pivots)
        return True

    def _estimate_noise(self) -> FloatArray:
        """Return the residual that is too small to divide by. A negative one is an error."""
        return np.maximum(self._rounding, -10 * self.residual.min())

    def _sample_rows(self, count: int, weight: FloatArray) -> IntArray:
        """Draw distinct rows at random, in proportion to their weighted residuals."""
        eligible = np.flatnonzero((self.residual > 2 * self._estimate_noise()) & (weight > 0))
        if len(eligible) <= count:
            return eligible
        keys = self._random.exponential(size=len(eligible)) / (weight * self.residual)[eligible]
        return eligible[keys.argpartition(count)[:count]]

    def _choose_pivots(self, candidates: IntArray) -> tuple[IntArray, RealArray]:
        """Drop the candidates that are numerically dependent on the others.

        Return the rest, and the inverse of the Cholesky factor of the residual among them.
        """
        columns = self.columns[:, candidates]
        residual = self._K.compute_block(candidates, candidates) - columns.T @ columns
        scale = 1 / np.sqrt(self._estimate_noise()[candidates])
        factor, order, count, _ = lapack.dpstrf(
            residual * np.outer(scale, scale), tol=1.0, lower=True
        )
        selected = order[:count] - 1
        inverse = lapack.dtrtri(np.tril(factor[:count, :count]), lower=True)[0] if count else 0.0
        return candidates[selected], np.asarray(inverse * scale[selected], self._buffer.dtype)
