"""Penalties ½Σ Φ(uⱼ) on the weights: the ridge, and RSSVM's potentials."""

from dataclasses import dataclass
from typing import NamedTuple, Protocol

import numpy as np

from twinsvm.runtime.arrays import Array, get_namespace


class Penalty(Protocol):
    """A separable penalty."""

    @property
    def is_convex(self) -> bool:
        """Return whether the penalty is convex."""

    def compute_value(self, u: Array) -> float:
        """Return the penalty."""

    def compute_derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the gradient, the curvature, and the curvature of a quadratic majoriser."""


@dataclass(frozen=True)
class Ridge:
    """strength/2·‖u − centre‖²."""

    strength: float = 1.0
    centre: Array = 0.0
    is_convex = True

    def compute_value(self, u: Array) -> float:
        """Return the penalty."""
        return 0.5 * self.strength * float(((u - self.centre) ** 2).sum())

    def compute_derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        """Return the gradient, and the curvature twice: a quadratic is its own majoriser."""
        curvature = get_namespace(u).full(len(u), self.strength)
        return self.strength * (u - self.centre), curvature, curvature


class PotentialForm(NamedTuple):
    """One of the functions Φ that `compute_potential_terms` computes, and the default of its θ."""

    code: int
    theta: float = 1.0
    is_convex: bool = True


_SQUARE, L1_L2, _FAIR, _LOG_COSH, _WELSCH = range(5)
POTENTIAL_FORMS = {
    "l1-l2": PotentialForm(L1_L2),
    "fair": PotentialForm(_FAIR),
    "log-cosh": PotentialForm(_LOG_COSH),
    "welsch": PotentialForm(_WELSCH, theta=0.5, is_convex=False),
}
MIN_CURVATURE_FRACTION = 1e-6
"""The solvers' lower bound on a potential's curvature, as a fraction of Φ″(0)."""


def compute_potential_terms(code: int, u: Array, theta: float) -> tuple[Array, Array, Array]:
    """Return Φ(u), Φ′(u)/u and Φ″(u) for u ≥ 0. Compiled code calls it too, on scalars."""
    if code == L1_L2:
        root = np.sqrt(theta + u * u)
        ratio = 1 / root
        return root, ratio, theta * ratio * ratio * ratio
    if code == _FAIR:
        ratio = 1 / (theta * (theta + u))
        return u / theta - np.log1p(u / theta), ratio, ratio * theta / (theta + u)
    if code == _LOG_COSH:
        tanh = np.tanh(theta * (u + 1e-100))
        value = theta * u + np.log1p(np.expm1(-2 * theta * u) / 2)
        return value, theta * tanh / (u + 1e-100), theta * theta * (1 - tanh * tanh)
    if code == _WELSCH:
        ratio = 2 / theta * np.exp(-u * u / theta)
        return -np.expm1(-u * u / theta), ratio, (1 - 2 * u * u / theta) * ratio
    return u * u, 0 * u + 2, 0 * u + 2


@dataclass(frozen=True)
class Potential:
    """½Σ Φ(uⱼ), for one of `POTENTIAL_FORMS`."""

    form: PotentialForm
    theta: float

    @property
    def is_convex(self) -> bool:
        """Return whether Φ is convex."""
        return self.form.is_convex

    @property
    def max_curvature(self) -> float:
        """Return ½·sup Φ″, which every form reaches at zero."""
        return 0.5 * float(compute_potential_terms(self.form.code, 0.0, self.theta)[2])

    def compute_value(self, u: Array) -> float:
        """Return the penalty."""
        return 0.5 * float(compute_potential_terms(self.form.code, abs(u), self.theta)[0].sum())

    def compute_derivatives(self, u: Array) -> tuple[Array, Array, Array]:
        """Return ½Φ′, then ½Φ″ and ½Φ′/u, both kept positive."""
        _, ratio, curvature = compute_potential_terms(self.form.code, abs(u), self.theta)
        floor = MIN_CURVATURE_FRACTION * self.max_curvature
        return ratio / 2 * u, np.maximum(curvature / 2, floor), np.maximum(ratio / 2, floor)


RIDGE_AS_POTENTIAL = Potential(PotentialForm(_SQUARE), 1.0)
"""½‖u‖², for a solver that takes only potentials."""
