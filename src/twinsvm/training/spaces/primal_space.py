"""Solve planes for the weights w, on blocks of explicit features."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from twinsvm.data.row_blocks import LocalBlocks, Rows
from twinsvm.kernels.feature_maps import AffineMap, KernelMap
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.penalties import Ridge
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, IntArray, to_host
from twinsvm.runtime.resources import SERIAL
from twinsvm.solvers.primal.block_steps import sum_class_features
from twinsvm.solvers.primal.iterate import FeatureBlocks, PrimalIterate
from twinsvm.solvers.primal.solver import PrimalProblem
from twinsvm.solvers.stopping import SolverOptions, SolverResult
from twinsvm.training.planning.plan import PrimalConfig
from twinsvm.training.spaces.space import Direction


@dataclass(frozen=True)
class PrimalSpace:
    """A `Space` of explicit features."""

    config: PrimalConfig
    features: FeatureBlocks
    kernel_map: KernelMap | None = None
    """The map from the basis to the features; None if they are the raw columns."""
    basis: IntArray | None = None
    rows: Rows | None = None
    """All the rows in one float64 array, if planes are solved in batches."""

    def solve(
        self,
        problem: PlaneProblem,
        options: SolverOptions,
        start: Direction | None = None,
        removed: Sequence[Direction] = (),
    ) -> Direction:
        """Solve for one direction, and express it on the basis."""
        affine_map = self._build_affine_map(problem, removed)
        if problem.form == "ratio":
            primal = PrimalProblem(self.features, affine_map, problem.loss, Ridge(problem.ridge))
        else:
            penalty = problem.potential or Ridge()
            primal = PrimalProblem(self.features, affine_map, problem.scaled_loss, penalty)
        result = self.config.solve(primal, options, start.result if start else None)
        direction = self.build_direction(affine_map.expand_weights(result.values), result)
        if problem.direction_count == 1:
            return direction
        norm = float(result.values @ result.values) ** 0.5
        return direction._replace(norm=norm, unit_vector=result.values / (norm or 1))

    def restrict_rows(self, indices: IntArray) -> PrimalSpace:
        """Return the space of `rows[indices]`."""
        assert self.rows is not None
        blocks = LocalBlocks([self.rows[indices]], SERIAL)
        return PrimalSpace(self.config, replace(self.features, blocks=blocks, n_rows=len(indices)))

    def build_direction(self, weights: Array, result: SolverResult) -> Direction:
        """Express weights on (φ, 1) as coefficients on the basis and an offset."""
        w, kernel_map = weights[:-1], self.kernel_map
        coef = kernel_map.to_basis_coefficients(w) if kernel_map else w
        return Direction(to_host(coef), float(weights[-1]), result)

    def compute_loss_at_zero(self, loss: Loss) -> float:
        """Return Σ ℓᵢ(0)."""
        iterate = PrimalIterate(self.features, AffineMap(), loss)
        iterate.take_step(sigma=1.0)
        return iterate.totals.loss

    def _build_affine_map(self, problem: PlaneProblem, removed: Sequence[Direction]) -> AffineMap:
        mean, xp = None, self.features.xp
        if problem.bias == "centred":
            _, (sums,) = self.features.blocks.step(sum_class_features, None, problem.own_class)
            mean = sums[:-1] / sums[-1]
        return AffineMap(mean, xp.stack([d.unit_vector for d in removed]) if removed else None)
