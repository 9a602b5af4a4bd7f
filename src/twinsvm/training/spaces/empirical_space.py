"""Solve smooth planes on the empirical map, without forming their Hessian."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from twinsvm.data.row_blocks import Rows
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.points import Points
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.penalties import RIDGE_AS_POTENTIAL
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import IntArray
from twinsvm.solvers.empirical.solver import EmpiricalProblem
from twinsvm.solvers.stopping import SolverOptions
from twinsvm.training.planning.plan import EmpiricalConfig
from twinsvm.training.spaces.space import Direction


@dataclass(frozen=True)
class EmpiricalSpace:
    """A `Space` whose features are the columns of K, for planes with one direction and a bias."""

    config: EmpiricalConfig
    evaluator: KernelEvaluator
    points: Points
    rows: Rows
    """If planes are solved in batches, X is K."""
    basis: IntArray
    first_identical: IntArray
    """Each row's first identical row in this space. A row of two classes gives one feature."""

    def solve(
        self,
        problem: PlaneProblem,
        options: SolverOptions,
        start: Direction | None = None,
        removed: Sequence[Direction] = (),
    ) -> Direction:
        """Solve for the coefficients and the bias. `start` must be the last return value."""
        loss = problem.scaled_loss.expand_to_rows(self.rows)
        columns = np.flatnonzero(self.first_identical == np.arange(len(self.rows)))
        config, potential = self.config, problem.potential or RIDGE_AS_POTENTIAL
        dtype = np.dtype(np.uint16) if config.uses_16_bits else self.evaluator.dtype
        size = min(int(config.cache_bytes // dtype.itemsize), len(self.rows) ** 2)
        cache = options.workspace.get_array("row cache", (size,), dtype)
        empirical = EmpiricalProblem(self.evaluator, self.points, cache, columns, loss, potential)
        result = config.solve(empirical, options, start.result if start else None)
        return Direction(result.values[:-1], float(result.values[-1]), result)

    def restrict_rows(self, indices: IntArray) -> EmpiricalSpace:
        """Return the space of `rows[indices]`, without a stored matrix."""
        rows, first_identical = self.rows.without_X()[indices], self.first_identical[indices]
        fields = self.points[indices], rows, self.basis[indices]
        return EmpiricalSpace(
            self.config, self.evaluator, *fields, index_first_equal(first_identical)
        )

    def compute_loss_at_zero(self, loss: Loss) -> float:
        """Return Σ ℓᵢ(0)."""
        return float(loss.expand_to_rows(self.rows).total(0.0))


def index_first_equal(keys: IntArray) -> IntArray:
    """Return the index of the first key that equals each key."""
    _, first_indices, groups = np.unique(keys, return_index=True, return_inverse=True)
    return first_indices[groups]
