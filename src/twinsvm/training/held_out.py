"""Cross-validate a twin model during its fit, on the kernel matrices that the fit computes.

A fold is the same problem with other row weights. A row of weight 0 has θ = 0, but the dual solver
still updates its residual, so its held-out value of f costs no kernel evaluation.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.objectives.plane_problem import REST
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray
from twinsvm.solvers.stopping import SolverOptions, ignore_progress
from twinsvm.training.assembly import compute_weight_norms
from twinsvm.training.model_spec import ModelSpec
from twinsvm.training.planning.plan import DualBatchConfig, Plan
from twinsvm.training.problem_set import ProblemSet
from twinsvm.training.solve_paths import solve_dual_planes
from twinsvm.training.spaces.dual_space import DualSpace
from twinsvm.training.spaces.space import Space

_TOL_FACTOR = 10  # At the default tol, a fold's sampling error far exceeds the effect of its gap.


class Folds(NamedTuple):
    """The folds to solve together with a fit."""

    weights: FloatArray
    """Each row's training weight in each fold. Shape (n_folds, n_rows)."""
    is_pair_tested: BoolArray
    """For every two classes, whether their planes are solved. One-vs-rest planes always are."""


def supports_folds(
    folds: Folds, spec: ModelSpec, problems: ProblemSet, plan: Plan, memory: float
) -> bool:
    """Return whether folds differ only in the weights of batched duals, and their values fit."""
    value_bytes = 8 * problems.model_count * folds.weights.size * _count_slots(problems)
    are_batched = all(isinstance(config, DualBatchConfig) for config in plan.configs.values())
    return are_batched and not spec.averages_losses and value_bytes < memory / 8


def _count_slots(problems: ProblemSet) -> int:
    """Count the planes that involve one class."""
    return 2 * len(problems.classes) - 2 if problems.is_pairwise else len(problems.plane_classes)


def list_class_planes(plane_classes: IntArray, class_count: int) -> IntArray:
    """Return the ascending indices of the planes that involve each class, or 0s if it has none."""
    if plane_classes[0, 1] == REST or len(plane_classes) == 2:
        return np.arange(len(plane_classes))[None].repeat(class_count, axis=0)
    counts = np.bincount(plane_classes.ravel(), minlength=class_count)
    class_planes = np.zeros((class_count, counts.max()), np.intp)
    order = plane_classes.ravel().argsort(kind="stable")
    class_planes[counts > 0] = order.reshape(-1, counts.max()) // 2
    return class_planes


class HeldOutValues:
    """Solves planes on folds. Threads write different planes, so it needs no lock."""

    def __init__(self, folds: Folds, spec: ModelSpec, problems: ProblemSet, data: Dataset) -> None:
        self._folds, self._problems, self._codes = folds, problems, data.local_rows.codes
        self._needs_weight_norms = spec.needs_weight_norms
        self.values = np.zeros((problems.model_count, *folds.weights.shape, _count_slots(problems)))
        """By model, fold and row: f / `DecisionRule.weight_norms` on the planes that
        `list_class_planes` gives for the row's class, or 0 if they are not tested."""

    def solve_folds(self, space: Space, plane_indices: IntArray, options: SolverOptions) -> None:
        """Solve the tested planes of a batch on every fold, and record their values."""
        assert isinstance(space, DualSpace)
        assert space.basis is not None
        problems, (weights, is_pair_tested) = self._problems, self._folds
        if problems.is_pairwise:
            own, opposed = problems.plane_classes[plane_indices].T
            plane_indices = plane_indices[is_pair_tested[own, opposed]]
        if not len(plane_indices):
            return
        options = replace(options, tol=_TOL_FACTOR * options.tol, report_progress=ignore_progress)
        repeated = plane_indices.repeat(len(weights))
        solved = solve_dual_planes(space, problems, repeated, options, weights[:, space.basis])
        values, rows, sizes = solved.values, solved.basis, solved.sizes
        assert values is not None
        if self._needs_weight_norms and solved.squared_norms is not None:
            norms = compute_weight_norms(solved.squared_norms, solved.offsets[:, 0])
            values /= norms.repeat(sizes, axis=1)

        slots = repeated.repeat(sizes)
        if problems.is_pairwise:  # A class's pairs are in the order of the other class.
            codes = self._codes[rows]
            other = problems.plane_classes[repeated].sum(axis=1).repeat(sizes) - codes
            ranks = np.searchsorted(problems.classes, np.arange(problems.classes[-1] + 1))
            slots = 2 * (ranks[other] - (other > codes)) + slots % 2
        fold_indices = (np.arange(len(repeated)) % len(weights)).repeat(sizes)
        steps = list(problems.get_path(plane_indices.item(0)).step_indices)
        self.values[:, fold_indices, rows, slots] = values[steps]
