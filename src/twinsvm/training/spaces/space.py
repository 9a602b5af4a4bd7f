"""The interface of a subproblem's rows in one feature space, for any number of planes."""

from collections.abc import Sequence
from typing import NamedTuple, Protocol

from twinsvm.data.dataset import Classes
from twinsvm.kernels.matrices.kernel_matrix import KernelMatrix
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.workspace import Workspace
from twinsvm.solvers.stopping import SolverOptions, SolverResult
from twinsvm.training.planning.plan import SolverConfig


class Direction(NamedTuple):
    """One solved f(x) = offset + coef·k(x, basis), or offset + coef·x."""

    coef: FloatArray
    offset: float
    result: SolverResult
    """The solver's result, for the problem scaled to a ridge of 1."""
    matrix: KernelMatrix | None = None
    """A dual's kernel matrix, so that a warm start reuses its cached rows."""
    squared_norm: float | None = None
    """‖w‖² without the bias, from a dual on the implicit map."""
    norm: float = 1.0
    """‖w‖. It and the next two are set only for a plane with several directions."""
    unit_vector: Array = None
    """w/‖w‖, as weights on the features, or in a dual as multipliers of the rows."""
    projections: Array = None
    """In a dual, each row's inner product with w/‖w‖."""

    def scale(self, factor: float) -> Direction:
        """Return the direction with f multiplied by `factor`."""
        return self._replace(coef=self.coef * factor, offset=self.offset * factor)


class Space(Protocol):
    """Converts a `PlaneProblem` to one solver family's problem, and the result to a `Direction`."""

    @property
    def config(self) -> SolverConfig:
        """The solver that the plan assigns to this subproblem."""

    @property
    def basis(self) -> IntArray | None:
        """The basis row of each coefficient; None on raw features."""

    def solve(
        self,
        problem: PlaneProblem,
        options: SolverOptions,
        start: Direction | None = None,
        removed: Sequence[Direction] = (),
    ) -> Direction:
        """Solve for one direction, with a centred or penalised bias.

        `start` is the solution of a similar problem in this space. The directions in `removed` are
        projected out of the rows first.
        """

    def compute_loss_at_zero(self, loss: Loss) -> float:
        """Return Σ ℓᵢ(0)."""


class SpaceBuilder(Protocol):
    """Builds the space of each subproblem, for one kind of kernel."""

    def build_space(self, classes: Classes, workspace: Workspace) -> Space:
        """Return the space of the rows of `classes`. It may keep a matrix in `workspace`."""
