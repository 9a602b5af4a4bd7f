"""Learn a kernel's parameters by stochastic gradient ascent on the Gaussian marginal likelihood.

The kernel is Σ_g a_g·Φ_g Φ_gᵀ + s·exp(−Σ_j w_j·|u_j − u′_j|), with noise of variance σ².
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import linalg

from twinsvm.auto.search.learned.basis import AdditiveBasis, BlockKind
from twinsvm.fitted.learned import LAPLACIAN, LearnedExpansion
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.runtime.arrays import FloatArray, RealArray
from twinsvm.runtime.resources import SERIAL, Resources

ROUNDING_ERROR = 1e-6
"""The relative error of a sum in float32."""

_OWN_DEVIATION, _SHARED_DEVIATION = 1.5, 3.0  # Of the normal priors of the logarithms.
_LEARNING_RATE, _MOMENTUM, _SQUARES_MOMENTUM = 0.5, 0.7, 0.95


@dataclass(frozen=True)
class LearnedKernel:
    """A basis with its parameters."""

    basis: AdditiveBasis
    amplitudes: FloatArray
    """a, for each additive block."""
    distance_weights: FloatArray
    """w, for each distance group."""
    laplacian_amplitude: float
    noise_variance: float

    @cached_property
    def feature_scales(self) -> RealArray:
        """√a, for each additive feature."""
        return np.sqrt(self.amplitudes, dtype=np.float32)[self.basis.block_indices]

    @cached_property
    def warp_scales(self) -> FloatArray:
        """The distance weight of each feature."""
        return self.distance_weights[self.basis.distance_groups]

    @cached_property
    def warp(self) -> FloatArray:
        """w·u, by knot."""
        return self.basis.warp * self.warp_scales.repeat(np.diff(self.basis.grid.bounds))

    def transform_rows(self, X: FloatArray) -> tuple[RealArray, FloatArray]:
        """Return the scaled additive features of X, and its warped rows."""
        features = self.basis.compute_additive_features(X)
        features *= self.feature_scales
        return features, self.basis.grid.interpolate(self.warp, X)

    def compute_laplacian(
        self, warped: FloatArray, basis: FloatArray, resources: Resources = SERIAL
    ) -> RealArray:
        """Return the Laplacian term between two sets of warped rows, in float32."""
        evaluator = KernelEvaluator(LAPLACIAN, basis, np.float32)
        points = evaluator.basis if warped is basis else evaluator.prepare_points(warped)
        matrix: RealArray = evaluator.compute_matrix(points, evaluator.basis, resources)
        matrix *= self.laplacian_amplitude
        return matrix

    def build_expansion(
        self, weights: FloatArray, basis: FloatArray, coef: FloatArray, offsets: FloatArray
    ) -> LearnedExpansion:
        """Return the functions with `weights` on the additive features, and `coef` on `basis`."""
        effects = (self.basis.tables @ (self.feature_scales[:, None] * weights)).T.copy()
        coef = self.laplacian_amplitude * coef
        grid, warp = self.basis.grid, self.warp
        return LearnedExpansion(grid, warp, effects, basis, coef, offsets, "float32")


def learn_kernel(
    basis: AdditiveBasis,
    X: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    *,
    row_count: int,
    step_count: int,
    batch_size: int,
    seed: int,
    resources: Resources,
) -> FloatArray:
    """Return the logarithms for `build_kernel`, after Adam steps on random batches of X.

    X is a sample of `row_count` training rows.
    `targets` has standardised columns. A row's noise variance is σ² divided by its weight.
    """
    features, warped = basis.compute_additive_features(X), basis.grid.interpolate(basis.warp, X)
    rng, batch_size = np.random.default_rng(seed), min(batch_size, len(X))
    own_count = len(basis.block_kinds) + basis.distance_groups.max() + 1
    deviations = np.r_[[_OWN_DEVIATION] * own_count, [_SHARED_DEVIATION] * (len(BlockKind) + 3)]
    logarithms, mean, mean_square = np.zeros((3, len(deviations)))
    for step in range(1, step_count + 1):
        resources.check_interrupt()
        rows, kernel = rng.choice(len(X), batch_size, False), build_kernel(basis, logarithms)
        batch = features[rows], warped[rows], targets[rows], weights[rows]
        gradient = compute_likelihood_gradient(kernel, *batch) * (row_count / batch_size)
        gradient -= logarithms / deviations**2
        mean += (1 - _MOMENTUM) * (gradient - mean)
        mean_square += (1 - _SQUARES_MOMENTUM) * (gradient**2 - mean_square)
        size = np.sqrt(mean_square / (1 - _SQUARES_MOMENTUM**step)) + 1e-9
        rate = _LEARNING_RATE * min(1, 2 * (step_count + 1 - step) / step_count)
        logarithms += rate * mean / (1 - _MOMENTUM**step) / size
    return logarithms


def build_kernel(basis: AdditiveBasis, logarithms: FloatArray) -> LearnedKernel:
    """Return the kernel whose parameters are the initial ones times exp(`logarithms`).

    These are each a's own term and each w's, the term that the a of each `BlockKind` share, and
    then the term that all w share, that of s and that of σ².
    """
    kinds = basis.block_kinds
    own_a, own_w, shared_a, (shared_w, s, noise) = np.split(
        np.exp(logarithms), [len(kinds), -len(BlockKind) - 3, -3]
    )
    initial_a = np.where(kinds == BlockKind.POINT_MASSES, 0.04, 0.4) / len(kinds)
    a, w = initial_a * own_a * shared_a[kinds], 0.5 / len(own_w) * own_w * shared_w
    return LearnedKernel(basis, a, w, float(0.8 * s), float(0.2 * noise))


def compute_likelihood_gradient(
    kernel: LearnedKernel,
    features: RealArray,
    warped: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
) -> FloatArray:
    """Return the log-likelihood's gradient in the logarithms of `build_kernel`.

    It is ½·tr((AAᵀ − kR)·∂K), for R = (K + noise)⁻¹, A = R·targets, and k columns of targets.
    """
    from twinsvm.auto.search.learned.distance_gradient import add_weighted_distances

    basis = kernel.basis
    features, warped = features * kernel.feature_scales, warped * kernel.warp_scales
    laplacian, noise = kernel.compute_laplacian(warped, warped), kernel.noise_variance / weights
    K = features @ features.T
    K += laplacian
    K.flat[:: len(K) + 1] += noise + ROUNDING_ERROR * K.trace()
    inverse = linalg.inv(K, overwrite_a=True, check_finite=False, assume_a="pos")
    coef = inverse @ targets.astype(np.float32)
    inverse *= -targets.shape[1]
    multiplier = np.add(coef @ coef.T, inverse, order="C")

    a_gradient = np.einsum("ij,ij->j", multiplier @ features, features)
    a_gradient = np.bincount(basis.block_indices, a_gradient)
    laplacian *= multiplier
    distances = np.zeros(warped.shape[1])
    add_weighted_distances(laplacian, warped.T.astype(np.float32, order="C"), distances)
    w_gradient = -2 * np.bincount(basis.distance_groups, distances)
    shared_a = np.bincount(basis.block_kinds, a_gradient, len(BlockKind))
    scalars = w_gradient.sum(), laplacian.sum(dtype=np.float64), multiplier.diagonal() @ noise
    return 0.5 * np.concatenate([a_gradient, w_gradient, shared_a, scalars])
