"""Distances between rows: their typical size, and a relevance weight for each feature."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from scipy import linalg, sparse
from scipy.sparse.linalg import cg

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import Array, FloatArray, RealArray, compute_squared_norms

RELEVANCE_ROWS = 800
_GRADIENT_ROWS = 800
_RIDGE, _CG_TOLERANCE = 0.5, 0.02


@dataclass(frozen=True)
class Distances:
    """Feature weights, or None for equal ones, and the typical distances under those weights."""

    feature_weights: FloatArray | None
    half_squared_euclidean: float
    manhattan: float

    @classmethod
    def from_rows(
        cls, X: Array, feature_weights: FloatArray | None = None, pair_count: int = 2000
    ) -> Self:
        """Measure the mean distances on random pairs of rows."""
        first, second = np.random.default_rng(0).integers(X.shape[0], size=(2, pair_count))
        differences = cls(feature_weights, 1.0, 1.0).scale_features(X[first] - X[second])
        half_squared = float(compute_squared_norms(differences).mean() / 2)
        manhattan = float(abs(differences).sum() / pair_count)
        return cls(feature_weights, half_squared or 1, manhattan or 1)

    def scale_features(self, X: Array) -> Array:
        """Return X multiplied by the feature weights."""
        return X if self.feature_weights is None else X * self.feature_weights

    def compute_gamma(self, kernel: str, log2_gamma: int) -> float:
        """Return the absolute γ for one that is relative to the typical distance."""
        distance = self.manhattan if kernel == "laplacian" else self.half_squared_euclidean
        return float(2.0**log2_gamma / distance)


def can_learn_relevance(X: Array, output_count: int) -> bool:
    """Return whether learning feature weights is possible and cheap."""
    return not sparse.issparse(X) and 1 < X.shape[1] <= 4000 / output_count


def learn_feature_weights(
    X: FloatArray, targets: Array, initial_weights: FloatArray | None = None
) -> FloatArray:
    """Weight each feature by the root mean square of a fitted function's derivative along it.

    The function is RBF ridge regression on the columns of `targets`. Under `initial_weights` it
    depends less on irrelevant features, so the new weights separate the features more.
    """
    weights = np.ones(X.shape[1]) if initial_weights is None else initial_weights
    variance, scaled = X.var(axis=0), (X - X.mean(axis=0)) * weights
    relative_gamma, dtype = (0.5, np.float64) if len(X) <= RELEVANCE_ROWS else (1.0, np.float32)
    kernel = Kernel("rbf", relative_gamma / (float(variance @ weights**2) or 1))
    evaluator = KernelEvaluator(kernel, scaled, dtype)
    K, scaled = evaluator.compute_matrix(evaluator.basis, evaluator.basis), scaled.astype(dtype)
    K_rows, squares = K[:_GRADIENT_ROWS].copy(), np.zeros(X.shape[1])
    for coef in _solve_kernel_ridge(K, (targets - targets.mean(axis=0)).astype(dtype)).T:
        gradients = K_rows @ (coef[:, None] * scaled)
        gradients -= (K_rows @ coef)[:, None] * scaled[:_GRADIENT_ROWS]
        squares += ((weights * gradients) ** 2).sum(axis=0)
    if not squares @ variance > 0:
        return weights
    return np.sqrt(squares * variance.sum() / (squares @ variance))


def _solve_kernel_ridge(K: RealArray, targets: RealArray) -> RealArray:
    """Return the coefficients for each column of the centred `targets`. K is overwritten."""
    K.flat[:: len(K) + 1] += _RIDGE
    if targets.shape[1] == 1:
        # The gradients converge within a few dozen products, which take a fraction of the time of
        # a factorisation and, unlike SciPy's, release the GIL for the other folds' threads.
        return cg(K, targets, rtol=_CG_TOLERANCE)[0][:, None]
    factor = linalg.cho_factor(K.T, lower=True, overwrite_a=True, check_finite=False)
    return linalg.cho_solve(factor, targets, check_finite=False)
