"""The dual family's problem and configuration."""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from twinsvm.objectives.losses import Loss
from twinsvm.solvers.dual.elimination import DualRoutine, solve_by_elimination
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.interface import Algorithm, Solver
from twinsvm.solvers.stopping import SolverOptions, SolverResult


class DualProblem(NamedTuple):
    """The problem that `coordinate` states. The result's `values` are θ."""

    Q: GramMatrix
    loss: Loss
    """A column for each row of Q."""


@dataclass(frozen=True, kw_only=True)
class DualSolver(Solver[DualProblem]):
    """Solves a `DualProblem` by PAIRS, WORKING_SETS, SPARSE_DUAL, SOR or ELIMINATION."""

    algorithm: Algorithm
    eliminates: bool = False
    """Whether to eliminate the rows with a squared loss first. Q must be stored in float64."""

    @property
    def name(self) -> str:
        """Return the names of the configured algorithms, in order."""
        if self.eliminates and self.algorithm != Algorithm.ELIMINATION:
            return f"{Algorithm.ELIMINATION}, then {self.algorithm}"
        return str(self.algorithm)

    def solve(
        self, problem: DualProblem, options: SolverOptions, start: SolverResult | None = None
    ) -> SolverResult:
        """Return the optimal θ. `start` may be the result for another Q on the same rows."""
        from twinsvm.solvers.dual.coordinate import compute_warm_start
        from twinsvm.solvers.dual.sor import solve_sor
        from twinsvm.solvers.dual.sparse_descent import solve_sparse_dual
        from twinsvm.solvers.dual.working_set import solve_by_working_sets

        routines: dict[Algorithm, DualRoutine] = {
            Algorithm.PAIRS: solve_by_working_sets,  # A stored matrix is one working set.
            Algorithm.WORKING_SETS: solve_by_working_sets,
            Algorithm.ELIMINATION: solve_by_working_sets,  # For any rows that remain.
            Algorithm.SPARSE_DUAL: solve_sparse_dual,
            Algorithm.SOR: solve_sor,
        }
        routine, (Q, loss), theta = routines[self.algorithm], problem, None
        if self.eliminates:
            routine = partial(solve_by_elimination, routine)
        if start is not None and isinstance(start.state, Loss):
            theta = compute_warm_start(start.state.table, start.values, loss.table)
        return routine(Q, loss, options, theta)._replace(solver_name=self.name, state=loss)
