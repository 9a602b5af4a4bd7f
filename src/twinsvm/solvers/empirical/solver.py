"""The empirical family's problem and configuration."""

from dataclasses import dataclass, replace
from typing import NamedTuple

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.points import Points
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.penalties import RIDGE_AS_POTENTIAL, Potential
from twinsvm.runtime.arrays import Array, IntArray
from twinsvm.solvers.interface import Algorithm, Solver
from twinsvm.solvers.stopping import SolverOptions, SolverResult, ignore_progress


class EmpiricalProblem(NamedTuple):
    """Minimise potential(u) + Σ ℓᵢ(fᵢ), where f = K @ w + b. The result's `values` are (w, b)."""

    evaluator: KernelEvaluator
    points: Points
    cache: Array
    """A flat buffer in main memory for rows of K = k(points, points), in its own dtype."""
    columns: IntArray
    """The columns of K that are features. The other entries of w are 0."""
    loss: Loss
    """A smooth loss, with a column for each row of K."""
    potential: Potential


@dataclass(frozen=True, kw_only=True)
class EmpiricalSolver(Solver[EmpiricalProblem]):
    """Solves an `EmpiricalProblem` by LBFGS. With ACTIVE_SET, that is a batch's fallback."""

    algorithm: Algorithm
    max_rank: int = 0
    """The largest rank of the approximation of K that preconditions L-BFGS."""

    @property
    def name(self) -> str:
        """Return the name of the configured algorithm, without its fallback."""
        return str(self.algorithm)

    def solve(
        self, problem: EmpiricalProblem, options: SolverOptions, start: SolverResult | None = None
    ) -> SolverResult:
        """Return the optimal u. `start` must be the last result on the same K."""
        from twinsvm.kernels.matrices.kernel_operator import KernelOperator  # Imports Numba.
        from twinsvm.solvers.empirical.preconditioned_lbfgs import PreconditionedLbfgs

        evaluator, points, cache, columns, loss, potential = problem
        lbfgs = start.state if start else None
        if not isinstance(lbfgs, PreconditionedLbfgs):
            K = KernelOperator(evaluator, points, cache, options.resources)
            lbfgs = PreconditionedLbfgs(K, columns, self.max_rank, options)
        if not potential.is_convex:  # It has many local minima, so start from the ridge solution.
            lbfgs.solve(loss, RIDGE_AS_POTENTIAL, replace(options, report_progress=ignore_progress))
        result = lbfgs.solve(loss, potential, options)
        return result._replace(solver_name=str(Algorithm.LBFGS), state=lbfgs)
