"""Explicit features: kernel values against a basis, and the affine map to a plane's ψ."""

from dataclasses import dataclass, replace

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.points import Points
from twinsvm.runtime.arrays import Array, get_namespace


@dataclass(frozen=True)
class KernelMap:
    """x ↦ k(x, basis)·whitening: Nyström's map, or without whitening the empirical one."""

    evaluator: KernelEvaluator
    basis: Points
    whitening: Array = None

    @property
    def width(self) -> int:
        """Return the number of features."""
        return len(self.basis) if self.whitening is None else int(self.whitening.shape[1])

    def to_basis_coefficients(self, weights: Array) -> Array:
        """Convert weights on the features into coefficients on the basis."""
        return weights if self.whitening is None else self.whitening @ weights


def compute_whitening(K: Array, dtype: np.dtype) -> Array:
    """Return W with WᵀKW = I, without the directions that rounding in `dtype` would dominate.

    W amplifies the rounding error of a sum over all rows, which can keep a large float32 fit from
    reaching its tolerance. So the cut-off is 1,000 units in the last place.
    """
    values, vectors = get_namespace(K).linalg.eigh(K)
    noise = float(values[-1]) * np.finfo(np.float64).eps * 16
    mask = values > max(noise, 1000 * np.finfo(dtype).eps * float(K.diagonal().max()), 1e-300)
    if not mask.any():  # The kernel is zero on every row. The solvers need at least one feature.
        return 0 * vectors[:, :1]
    return vectors[:, mask] / np.sqrt(values[mask])


@dataclass(frozen=True)
class KernelFeatures:
    """A block's features under a `KernelMap`, as an implicit matrix.

    Kernel values are read from `values`, or if that is None computed at each use. Whitening a
    row costs far more than its values, so products whiten the vector instead.
    """

    map: KernelMap
    X: Array
    values: Array = None

    dtype = np.dtype(np.float64)
    __array_ufunc__ = None  # Makes `array @ features` defer to __rmatmul__.

    def __getitem__(self, index: Array) -> KernelFeatures:
        values = None if self.values is None else self.values[index]
        return KernelFeatures(self.map, self.X[index], values)

    def __matmul__(self, weights: Array) -> Array:
        evaluator, coef = self.map.evaluator, self.map.to_basis_coefficients(weights)
        if self.values is None:
            return evaluator.compute_product(self._prepare_points(), self.map.basis, coef)
        return self.values.dot(coef.astype(evaluator.dtype))

    def __rmatmul__(self, theta: Array) -> Array:
        evaluator = self.map.evaluator
        if self.values is None:
            total = evaluator.compute_product(self.map.basis, self._prepare_points(), theta)
        else:
            total = theta.astype(self.values.dtype).dot(self.values)
        return total if self.map.whitening is None else total @ self.map.whitening

    def _prepare_points(self) -> Points:
        return self.map.evaluator.prepare_points(self.X)

    def materialise_values(self) -> KernelFeatures:
        """Return the same features with their kernel values in memory."""
        if self.values is not None:
            return self
        values = self.map.evaluator.compute_matrix(self._prepare_points(), self.map.basis)
        return replace(self, values=values)

    def toarray(self) -> Array:
        """Return the features as a dense array."""
        values, W = self.materialise_values().values, self.map.whitening
        return values if W is None else values @ W.astype(values.dtype, copy=False)


@dataclass(frozen=True)
class AffineMap:
    """The affine map from a row's features φ to a plane's ψ.

    ψ is φ − mean, or without a mean (φ, 1), projected off the unit rows of `removed_directions`.
    Row blocks store only φ, so all planes share them and sparse rows stay sparse.
    """

    mean: Array = None
    removed_directions: Array = None

    def _project_vector(self, w: Array) -> Array:
        directions = self.removed_directions
        return w if directions is None else w - directions.T @ (directions @ w)

    def expand_weights(self, w: Array) -> Array:
        """Convert weights on ψ into weights on (φ, 1)."""
        w = self._project_vector(w)
        return w if self.mean is None else get_namespace(w).concatenate([w, -(self.mean[None] @ w)])

    def reduce_sums(self, sums: Array) -> Array:
        """Convert Σ θ·(φ, 1) into Σ θ·ψ, for a vector or for each column of a matrix."""
        if self.mean is not None:
            sums = sums[:-1] - (self.mean * sums[-1:].T).T
        return self._project_vector(sums)
