"""The interface of the solver families, and the names of their algorithms.

Each family has a `solver` module with two records: its problem, and its configuration, which
implements `Solver`. Those modules import Numba only when a compiled algorithm runs, because the
import takes longer than a linear fit by Newton's method.
"""

from enum import StrEnum
from typing import NamedTuple, Protocol

from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.solvers.stopping import SolverOptions, SolverResult


class Algorithm(StrEnum):
    """The algorithms, under the names that `solver_` and the methods page give them."""

    PAIRS = "pairs of dual coordinates"
    WORKING_SETS = "working sets"
    ELIMINATION = "Cholesky elimination"
    SPARSE_DUAL = "dual coordinate descent"
    SOR = "successive over-relaxation"
    PROXIMAL_NEWTON = "proximal Newton"
    NEWTON_ARMIJO = "Newton-Armijo"
    HALF_QUADRATIC = "half-quadratic minimisation"
    LANCZOS = "Lanczos"
    ACTIVE_SET = "active-set Newton"
    LBFGS = "preconditioned L-BFGS"


class Solver[Problem](Protocol):
    """An algorithm with its configuration, for one family's kind of problem."""

    @property
    def name(self) -> str:
        """Return the name of the configured algorithm."""

    def solve(
        self, problem: Problem, options: SolverOptions, start: SolverResult | None = None
    ) -> SolverResult:
        """Solve a problem, warm-started from this solver's last result on the same rows."""


class ProblemBatch(NamedTuple):
    """Many small problems, each with a path of losses, for one compiled call.

    The arrays concatenate the problems: problem p has the entries `bounds[p]:bounds[p + 1]`.
    """

    bounds: IntArray
    rows: IntArray
    """Each entry's row of the kernel matrix or of X."""
    centre_weights: FloatArray
    """Each entry's weight in the mean on which its problem is centred; empty if there is none."""
    columns: IntArray
    """Each entry's column of `tables`."""
    weight: FloatArray
    """Each entry's loss weight."""
    tables: FloatArray
    """The loss tables, of shape (5, n_steps, n_columns)."""
    has_free_bias: bool = False
    """Whether the bias of problems that are not centred is unpenalised."""
