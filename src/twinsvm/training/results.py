"""The result of training one model."""

from dataclasses import dataclass

import numpy as np

from twinsvm.fitted.member import Expansion, Member
from twinsvm.fitted.rule import DecisionRule
from twinsvm.runtime.arrays import FloatArray


@dataclass(frozen=True)
class FitResult:
    """One fitted model of a path."""

    classes: np.ndarray
    rule: DecisionRule
    objectives: FloatArray
    """Shape (n_planes,)."""
    n_iter: int
    """The maximum number of iterations over its planes."""
    converged: bool
    solver_name: str
    """The algorithms that ran, as the methods page names them, from the largest subproblem down."""
    path_expansion: Expansion
    """The planes of every model on the path. One evaluation computes each kernel value once."""
    output_slice: slice
    """This model's outputs of `path_expansion`."""
    held_out_values: FloatArray | None = None
    """This model's part of `HeldOutValues.values`, if folds were solved with it."""

    @property
    def expansion(self) -> Expansion:
        """The planes of this model only."""
        return self.path_expansion.select_outputs(self.output_slice)

    @property
    def member(self) -> Member:
        """The planes with their decision rule, as a `Predictor` stores them."""
        return Member(self.expansion, self.rule)
