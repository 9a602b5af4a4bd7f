"""The dual's matrix Q, as a kernel matrix and a low-rank correction."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from twinsvm.kernels.matrices.kernel_matrix import KernelMatrix, take_submatrix
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, get_namespace, split_range


@dataclass(frozen=True)
class GramMatrix:
    """Q = K + u1ᵀ + 1uᵀ − GᵀG.

    u = ½ appends a constant feature. u = κ/2 − k centres the features, where kᵢ is row i's mean
    kernel value with a class and κ the mean of k over it. Each row of G removes one direction.
    """

    K: KernelMatrix
    u: FloatArray
    G: FloatArray
    known_product: tuple[FloatArray, FloatArray] | None = None
    """A pair (θ, Qθ), which a solve that starts at that θ need not recompute."""

    @classmethod
    def from_kernel(cls, K: KernelMatrix, row_count: int) -> Self:
        """Return Q = K."""
        return cls(K, np.zeros(row_count), np.zeros((0, row_count)))

    def get_submatrix(self, index: IntArray, out: Array = None) -> Array:
        """Return (K − GᵀG)[index][:, index]. The inner loops add u themselves."""
        submatrix = self.K.get_submatrix(index, out)
        if not len(self.G):
            return submatrix
        G = get_namespace(submatrix).asarray(self.G[:, index], submatrix.dtype)
        return submatrix - G.T @ G

    def to_dense(self, order: IntArray) -> Array:
        """Return a new array Q[order][:, order]. K must be stored."""
        matrix = take_submatrix(self.K.values, order, order)
        xp = get_namespace(matrix)
        ones, u, G = np.ones(len(order)), self.u[order], self.G[:, order]
        left, right = xp.asarray(np.vstack([u, ones, -G]).T), xp.asarray(np.vstack([ones, u, G]))
        for rows in split_range(len(order), 8192 if self.K.is_on_gpu else 64):
            matrix[rows] += left[rows] @ right
        return matrix

    def multiply_columns(
        self, index: IntArray, coef: FloatArray, output_rows: IntArray | None = None
    ) -> FloatArray:
        """Return Q[:, index] @ coef, or only its entries `output_rows`."""
        correction = self.u * coef.sum() + self.u[index] @ coef
        if len(self.G):
            correction -= (self.G[:, index] @ coef) @ self.G
        if output_rows is not None:
            correction = correction[output_rows]
        return np.add(self.K.multiply_columns(index, coef, output_rows), correction)

    def restrict_rows(self, index: IntArray) -> GramMatrix:
        """Return the Gram matrix of the rows `index`."""
        return GramMatrix(self.K.restrict_rows(index), self.u[index], self.G[:, index])
