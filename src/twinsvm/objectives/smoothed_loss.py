"""The smooth models' loss with `smoothing`, which replaces max(z, 0) by a softplus."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Self

import numpy as np

from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import Array


@dataclass(frozen=True)
class SmoothedLoss(Loss):
    """A squared hinge or squared tube, with z₊ replaced by p(z) = log(1 + exp(λz))/λ.

    With r = t − f, a hinge becomes C/2·p(±r)², and a tube C/2·(p(r − ε)² + p(−r − ε)²). The
    table describes the limit as λ → ∞, so only `total` and `compute_derivatives` apply. There is no
    dual.
    """

    smoothing: float
    """λ."""
    is_two_sided: bool
    """Whether the columns are tubes, rather than hinges."""

    @staticmethod
    def from_limit(limit: Loss, smoothing: float) -> SmoothedLoss:
        """Smooth a loss whose columns are all squared hinges, or all squared tubes."""
        is_two_sided = bool((np.isinf(limit.lower) & np.isinf(limit.upper)).all())
        return SmoothedLoss(limit.table, smoothing, is_two_sided)

    def _replace_table(self, table: Array) -> Self:
        return type(self)(table, self.smoothing, self.is_two_sided)

    def _iterate_terms(self, f: Array) -> Iterator[tuple[Array, tuple[Array, Array, Array]]]:
        """Yield the sign of r and the terms of each penalised side of the target."""
        for sign in (1, -1) if self.is_two_sided else (np.sign(self.lower + self.upper),):
            excess = sign * (self.target - f) - self.epsilon
            yield sign, compute_softplus_terms(excess, self.smoothing)

    def total(self, f: Array) -> Array:
        """Return Σ ℓ(f)."""
        return sum(value @ (1 / self.rho) for _, (value, _, _) in self._iterate_terms(f))

    def compute_derivatives(self, f: Array) -> tuple[Array, Array]:
        """Return −ℓ′(f) and ℓ″(f)."""
        theta = curvature = 0.0
        for sign, (_, side_slope, side_curvature) in self._iterate_terms(f):
            theta, curvature = theta + sign * side_slope, curvature + side_curvature
        return theta / self.rho, curvature / self.rho


def compute_softplus_terms(z: Array, smoothing: float) -> tuple[Array, Array, Array]:
    """Return ½p(z)² and its first two derivatives. Compiled code calls it too, on scalars."""
    p = np.logaddexp(0.0, smoothing * z) / smoothing
    p_slope = -np.expm1(-smoothing * p)
    return 0.5 * p * p, p * p_slope, p_slope * (p_slope + p * smoothing * (1 - p_slope))
