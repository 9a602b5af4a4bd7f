"""A solver's options, its stopping criteria and its result."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, Resources
from twinsvm.runtime.workspace import Workspace


class NumericalError(InputError):
    """A value overflowed, or a matrix that must be positive definite was not."""

    def __init__(self, message: str = "") -> None:
        super().__init__(
            message
            or "The problem is too badly scaled to solve: a value overflowed, or a matrix was not "
            "positive definite. Standardise the columns of X, or lower C, gamma or degree. A "
            "precomputed or callable kernel must be positive semi-definite."
        )


def ignore_progress(fraction: float) -> None:
    """Discard a solver's progress report."""


@dataclass(frozen=True)
class SolverOptions:
    """The options that every solver takes."""

    tol: float
    max_iter: int | None = None
    seed: int = 0
    resources: Resources = SERIAL
    report_progress: Callable[[float], None] = ignore_progress
    """Called with the completed fraction of the solve."""
    working_set_bytes: float = 1e7
    """The memory limit of a dual solver's working set."""
    workspace: Workspace = field(default_factory=Workspace)
    absolute_tolerance: float = 0.0
    """A duality gap that counts as converged at any objective, for a minimum that may be 0."""

    def compute_gap_tolerance(self, objective: float) -> float:
        """Return the duality gap at which a solve has converged."""
        return max(self.tol * abs(objective), self.absolute_tolerance)


class SolverResult(NamedTuple):
    """The result of one solve."""

    values: Array
    """θ from a dual solver, and w from a primal one."""
    objective: float
    """The primal objective."""
    n_iter: int
    converged: bool
    gap: float = math.inf
    """The duality gap, if the solver has a dual point."""
    theta_sum: float = 0.0
    """Σθ at that point."""
    products: Array = None
    """Qθ, from a dual solver that maintains it."""
    solver_name: str = ""
    """The algorithms that ran. `Solver.solve` sets it."""
    state: object = None
    """What the solver needs besides `values` for a warm start. Only that solver reads it."""


class IterationMonitor:
    """Counts a solver's iterations, reports its progress, and detects a stall."""

    def __init__(self, options: SolverOptions, max_stalled_iterations: int) -> None:
        self._options, self._max_stalled_iterations = options, max_stalled_iterations
        self._min_error, self._last_improvement = math.inf, 0
        self.count = 0

    @property
    def stalled_count(self) -> int:
        """Return the number of iterations since the error last decreased by 10%."""
        return self.count - self._last_improvement

    def limit_iterations(self, requested: int) -> int:
        """Return how many of `requested` iterations `max_iter` allows, the current one included."""
        max_iter = self._options.max_iter
        return requested if max_iter is None else min(requested, max_iter - self.count + 1)

    def should_continue(self, error: float) -> bool:
        """Return whether to start another iteration, given the error that must reach `tol`.

        Without `max_iter`, it is False once `stalled_count` reaches `max_stalled_iterations`.
        """
        options = self._options
        options.resources.check_interrupt()
        if not math.isfinite(error):
            raise NumericalError
        if error < 0.9 * self._min_error:
            self._min_error, self._last_improvement = error, self.count
            if options.tol < error < 1:
                options.report_progress(math.log(error) / math.log(options.tol))
        max_count = options.max_iter or self._last_improvement + self._max_stalled_iterations
        if self.count >= max_count:
            return False
        self.count += 1
        return True


def compute_relative_gap(gap: float, objective: float) -> float:
    """Return gap / |objective|. A linear loss can make the objective negative or zero."""
    return gap / max(abs(objective), 1e-30)
