"""The primal solvers' iterate: w, with its loss summed over blocks of explicit features."""

from collections.abc import Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import NamedTuple

from twinsvm.data.row_blocks import Blocks, States, Step, Sums
from twinsvm.kernels.feature_maps import AffineMap
from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import Array, FloatArray, to_host
from twinsvm.solvers.primal import block_steps


@dataclass(frozen=True)
class FeatureBlocks:
    """Blocks of `Rows` whose X is their features φ, with their shape and array module."""

    blocks: Blocks
    n_rows: int
    width: int
    xp: ModuleType
    sparse: bool = False


class Totals(NamedTuple):
    """Sums over all rows at the current w, in the order of `block_steps.take_step`."""

    loss: float
    """Σ ℓ(f)."""
    loss_bound: float
    """The lower bound on that sum from the current θ."""
    distance_from_anchor: float
    """‖θ − anchor‖²/σ, if a proximal term smooths the loss."""
    n_curved: float
    """The number of rows with non-zero curvature, which make up the Hessian."""
    n_changed: float
    """The number of rows whose curvature has changed since a Hessian was last built."""


class PrimalIterate:
    """Tracks Σ ℓᵢ(w·ψᵢ) as a solver updates w. The rows' state stays with their blocks."""

    totals: Totals
    negative_gradient: Array
    """Of the loss alone: Σ θᵢψᵢ. Like `totals`, it is set by `take_step`."""

    def __init__(
        self, features: FeatureBlocks, affine_map: AffineMap, loss: Loss, start: Array = None
    ) -> None:
        self.features, self.affine_map = features, affine_map
        self._theta_sums = features.xp.zeros(features.width + 1)
        zeros = features.xp.zeros_like(affine_map.reduce_sums(self._theta_sums))
        self.w = zeros if start is None else start
        self.hessian_count = 0
        """The number of calls to `compute_hessian`."""
        self._states: States = None
        self._direction: Array = None
        weights = None if start is None else affine_map.expand_weights(start)
        self.run_pass(block_steps.initialise_state, loss, weights)

    @property
    def theta_sum(self) -> float:
        """Return Σθ."""
        return float(self._theta_sums[-1])

    def run_pass(self, function: Step, *arguments: object, blocks: Blocks | None = None) -> Sums:
        """Run one pass over the feature blocks, or over other `blocks` of the same rows."""
        blocks = blocks or self.features.blocks
        self._states, sums = blocks.step(function, self._states, *arguments)
        return sums

    def take_step(self, step: float = 0.0, sigma: float | None = None) -> None:
        """Step along the last direction evaluated. Given σ, first anchor a proximal term at θ."""
        if step:
            self.w = self.w + step * self._direction
        change, totals = self.run_pass(block_steps.take_step, step, sigma)
        self._theta_sums = self._theta_sums + change
        self.negative_gradient = self.affine_map.reduce_sums(self._theta_sums)
        self.totals = Totals(*totals.tolist())

    def compute_hessian(self, blocks: Blocks, width: int, *, rebuild: bool, stride: int) -> Array:
        """Return the loss's Hessian on `blocks`, or unless `rebuild`, its change since the last."""
        (terms,) = self.run_pass(block_steps.compute_hessian, width, rebuild, stride, blocks=blocks)
        self.hessian_count += 1
        self.totals = self.totals._replace(n_changed=0)
        return terms

    def multiply_hessian(self, vector: Array) -> Array:
        """Return the loss's Hessian times `vector`."""
        weights = self.affine_map.expand_weights(vector)
        return self.affine_map.reduce_sums(self.run_pass(block_steps.multiply_hessian, weights)[0])

    def evaluate_steps(
        self, direction: Array, steps: Sequence[float], *, derivative: bool
    ) -> FloatArray:
        """Return the loss, or its slope's increase and its curvature, at `steps` on `direction`."""
        is_new = direction is not self._direction
        weights = self.affine_map.expand_weights(direction) if is_new else None
        self._direction = direction
        (values,) = self.run_pass(block_steps.evaluate_steps, weights, steps, derivative)
        return to_host(values)
