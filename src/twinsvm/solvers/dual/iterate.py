"""The dual solvers' iterate, which is θ with its residuals, and their stopping criterion."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.solvers.dual.coordinate import compute_dual_objective, compute_duality_gap
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.stopping import (
    IterationMonitor,
    SolverOptions,
    SolverResult,
    compute_relative_gap,
)


class StoredDual(NamedTuple):
    """A dual problem with a stored matrix, and an iterate, as the inner loops take them.

    `coordinate` states the problem. The loops change `theta` in place.
    """

    K: Array
    u: FloatArray
    table: FloatArray
    theta: FloatArray
    residual: FloatArray


@dataclass
class DualIterate:
    """A feasible θ, and its residual t − Qθ."""

    Q: GramMatrix
    loss: Loss
    theta: FloatArray
    residual: FloatArray

    @classmethod
    def from_start(cls, Q: GramMatrix, loss: Loss, theta: FloatArray | None) -> Self:
        """Start at `theta`, or at the feasible point nearest to zero if it is None."""
        if theta is None:
            theta = np.minimum(np.maximum(loss.lower, 0), loss.upper)
        if Q.known_product and np.array_equal(theta, Q.known_product[0]):
            return cls(Q, loss, theta.copy(), loss.target - Q.known_product[1])
        iterate = cls(Q, loss, np.zeros(len(theta)), loss.target.copy())
        iterate.set_theta(np.arange(len(theta)), theta)
        return iterate

    def __len__(self) -> int:
        return len(self.theta)

    def restrict_rows(self, index: IntArray) -> DualIterate:
        """Copy the subproblem in the variables `index`, with the others fixed."""
        Q = self.Q.restrict_rows(index)
        return DualIterate(Q, self.loss[index], self.theta[index], self.residual[index])

    def compute_gap(self, index: IntArray | None = None) -> float:
        """Return the duality gap, or the sum of its terms for the rows `index`."""
        if index is None:
            return compute_duality_gap(self.loss.table, self.theta, self.residual)
        return compute_duality_gap(self.loss[index].table, self.theta[index], self.residual[index])

    def compute_objective(self) -> float:
        """Return the dual objective."""
        return compute_dual_objective(self.loss.table, self.theta, self.residual)

    def set_theta(self, index: IntArray, theta: FloatArray) -> None:
        """Set θ[index], and update every residual."""
        step = theta - self.theta[index]
        changed = step.nonzero()[0]
        self.theta[index] = theta
        if len(changed):
            self.residual -= self.Q.multiply_columns(index[changed], step[changed])

    def solve_subproblem(
        self, index: IntArray, submatrix: Array, inner_loop: Callable[[StoredDual], float]
    ) -> float:
        """Run `inner_loop` on the rows `index`, and return the increase of the dual objective."""
        theta, table = self.theta[index], self.loss[index].table
        subproblem = StoredDual(submatrix, self.Q.u[index], table, theta, self.residual[index])
        increase = inner_loop(subproblem)
        self.set_theta(index, theta)
        return increase


class DualConvergenceMonitor:
    """Tracks the dual objective, and tests the duality gap against the tolerance."""

    def __init__(
        self, options: SolverOptions, iterate: DualIterate, max_stalled_iterations: int
    ) -> None:
        self.options = options
        self.tol = 0.98 * options.tol  # `objective` is a running sum, which can drift upwards.
        self.objective = iterate.compute_objective()
        self.iterations = IterationMonitor(options, max_stalled_iterations)

    @cached_property
    def rng(self) -> np.random.Generator:
        """Return this solve's random generator."""
        return np.random.default_rng(self.options.seed)

    @property
    def gap_tolerance(self) -> float:
        """Return the gap at which the solve may stop."""
        return max(self.tol * abs(self.objective), self.options.absolute_tolerance)

    def should_continue(self, gap: float, target_gap: float = 0.0) -> bool:
        """Return whether `gap` exceeds the tolerance and `target_gap`, and iterations remain."""
        if gap <= max(self.gap_tolerance, target_gap):
            return False
        return self.iterations.should_continue(compute_relative_gap(gap, self.objective))

    def build_result(self, iterate: DualIterate) -> SolverResult:
        """Return θ with its primal objective."""
        gap, dual = iterate.compute_gap(), iterate.compute_objective()
        converged = gap <= self.options.compute_gap_tolerance(max(abs(dual), abs(dual + gap)))
        n_iter, theta_sum = self.iterations.count, float(iterate.theta.sum())
        products = iterate.loss.target - iterate.residual
        return SolverResult(iterate.theta, dual + gap, n_iter, converged, gap, theta_sum, products)
