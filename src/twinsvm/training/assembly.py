"""Collect solved planes into one `Expansion`, and build each model's `FitResult`."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np

from twinsvm.data.dataset import Classes, Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.fitted.member import Expansion
from twinsvm.fitted.rule import DecisionRule
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.runtime.arrays import FloatArray, IntArray, get_namespace, to_host
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.stopping import NumericalError
from twinsvm.training.model_spec import ModelSpec
from twinsvm.training.problem_set import ProblemSet
from twinsvm.training.results import FitResult
from twinsvm.training.solve_paths import SolvedPlanes


class Assembly:
    """The results of a problem set. Threads write different planes, so it needs no lock.

    The expansion's outputs are ordered by model, plane and direction. With pairs of classes, a
    basis row has coefficients only for the planes that involve its class. `basis` and `evaluator`
    are None on raw features.
    """

    def __init__(
        self,
        specs: Sequence[ModelSpec],
        problems: ProblemSet,
        data: Dataset,
        basis: Rows | None,
        evaluator: KernelEvaluator | None,
        resources: Resources,
    ) -> None:
        self._specs, self._problems, self._data = specs, problems, data
        self._basis, self._evaluator, self._resources = basis, evaluator, resources
        self._kernel = specs[0].settings.kernel
        self._is_linear = self._kernel.kind == "linear"
        model_count, plane_count = shape = len(specs), len(problems.plane_classes)
        direction_count = problems.representative.direction_count
        self._objectives, self._weight_norms = np.empty(shape), np.ones(shape)
        self._n_iter, self._converged = np.ones(shape, np.int32), np.zeros(shape, bool)
        self._offsets = np.empty((*shape, direction_count))
        self._solver_runs: set[tuple[int, tuple[str, ...]]] = set()
        """Each subproblem's negated row count, as a sort key, with each model's solver name."""

        # The planes that each segment of the basis contributes to, and each plane's slot there.
        self._has_class_segments = problems.is_pairwise and not self._is_linear
        if self._has_class_segments:
            order = problems.plane_classes.ravel().argsort(kind="stable")
            order = order.reshape(len(problems.classes), -1)
            self._segment_planes = order // 2
            self._slots = np.empty((plane_count, 2), np.int32)
            self._slots.ravel()[order] = np.arange(order.shape[1])
        else:
            self._segment_planes = np.arange(plane_count)[None]
        self._codes = None if basis is None else to_host(basis.codes)
        basis_size = data.column_count if basis is None or self._is_linear else len(basis)
        slot_count = self._segment_planes.shape[1]
        self._coef = np.zeros((basis_size, model_count, slot_count, direction_count))

    def add_planes(self, solved: SolvedPlanes, classes: Classes) -> None:
        """Record planes for every model, from the subproblem of `classes`."""
        if not (np.isfinite(solved.coef).all() and np.isfinite(solved.offsets).all()):
            raise NumericalError
        indices = solved.plane_indices
        path = self._problems.get_path(indices.item(0))
        has_step_per_model = len(path.steps) == len(self._specs)
        steps = slice(None) if has_step_per_model else list(path.step_indices)
        self._objectives[:, indices] = solved.objectives[steps]
        self._n_iter[:, indices] = solved.n_iter[steps]
        self._converged[:, indices] = solved.converged[steps]
        self._offsets[:, indices] = solved.offsets[steps].transpose(0, 2, 1)
        names = tuple(map(solved.solver_names.__getitem__, path.step_indices))
        self._solver_runs.add((-self._data.count_rows(classes), names))
        if self._specs[0].needs_weight_norms:
            self._weight_norms[:, indices] = self._compute_weight_norms(solved)[steps]

        if self._is_linear:
            for index, entries in _iterate_plane_entries(solved):
                weights = solved.coef[steps, :, entries]
                if self._basis is not None and solved.basis is not None:  # They are multipliers.
                    weights = weights @ self._basis.X[solved.basis[entries]]
                self._coef[:, :, indices[index]] = weights.transpose(2, 0, 1)
            return
        slots = indices.repeat(solved.sizes)
        if self._has_class_segments and self._codes is not None:
            own_classes = self._problems.plane_classes[indices, 0].repeat(solved.sizes)
            slots = self._slots.take(2 * slots + (self._codes.take(solved.basis) != own_classes))
        self._coef[solved.basis, :, slots] = solved.coef[steps].transpose(2, 0, 1)

    def build_expansion(self, precision: str) -> Expansion:
        """Return all the planes, on the basis rows that have a nonzero coefficient."""
        self._evaluator = None  # Only `add_planes` needs its copy of X.
        coef: FloatArray = self._coef.reshape(len(self._coef), -1)
        outputs = np.arange(self._offsets.size).reshape(self._offsets.shape)
        columns = outputs[:, self._segment_planes].swapaxes(0, 1)
        columns, offsets = columns.reshape(len(self._segment_planes), -1), self._offsets.ravel()
        if self._basis is None or self._codes is None or self._is_linear:
            segments = np.array([0, len(coef)])
            return Expansion(self._kernel, None, coef, segments, columns, offsets, "float64")

        support: IntArray = coef.any(axis=1).nonzero()[0]
        support = support if len(support) else np.zeros(1, np.intp)
        later_classes = self._problems.classes[1:] if self._has_class_segments else ()
        class_bounds = [0, *self._codes.searchsorted(later_classes), len(coef)]
        segments, basis = support.searchsorted(class_bounds), self._basis.X
        if len(support) < len(coef):
            basis, coef = basis[get_namespace(self._basis.codes).asarray(support)], coef[support]
        return Expansion(self._kernel, to_host(basis), coef, segments, columns, offsets, precision)

    def build_results(
        self, expansion: Expansion, held_out_values: FloatArray | None = None
    ) -> list[FitResult]:
        """Return each model's result, given the expansion of the whole path."""
        labels = self._data.labels
        plane_classes, output_count = self._problems.plane_classes, self._offsets[0].size
        n_iter, converged = self._n_iter.max(axis=1, initial=1), self._converged.all(axis=1)
        solver_names = list(zip(*(names for _, names in sorted(self._solver_runs)), strict=True))
        return [
            FitResult(
                classes=labels,
                rule=DecisionRule(
                    spec.rule_kind, len(labels), plane_classes, self._weight_norms[index]
                ),
                objectives=self._objectives[index],
                n_iter=n_iter.item(index),
                converged=converged.item(index),
                solver_name="; ".join(dict.fromkeys(solver_names[index])),
                path_expansion=expansion,
                output_slice=slice(index * output_count, (index + 1) * output_count),
                held_out_values=None if held_out_values is None else held_out_values[index],
            )
            for index, spec in enumerate(self._specs)
        ]

    def _compute_weight_norms(self, solved: SolvedPlanes) -> FloatArray:
        """Return ‖w‖ in the kernel's space, without the bias, by step and plane; 1 if w = 0."""
        squared_norms, evaluator = solved.squared_norms, self._evaluator
        if squared_norms is None:
            squared_norms = np.empty(solved.objectives.shape)
            for index, entries in _iterate_plane_entries(solved):
                product = coef = solved.coef[:, 0, entries].T
                if evaluator is not None and solved.basis is not None:
                    xp = get_namespace(evaluator.basis.norms)
                    points = evaluator.basis[xp.asarray(solved.basis[entries])]
                    product = to_host(
                        evaluator.compute_product(points, points, xp.asarray(coef), self._resources)
                    )
                squared_norms[:, index] = (coef * product).sum(axis=0)
        return compute_weight_norms(squared_norms, solved.offsets[:, 0])


def compute_weight_norms(squared_norms: FloatArray, offsets: FloatArray) -> FloatArray:
    """Return the divisors that convert f to a distance: ‖w‖, or 1 where w is negligible."""
    norms: FloatArray = np.sqrt(np.maximum(squared_norms, 0))
    norms[norms <= 1e-14 * abs(offsets)] = 1
    return norms


def _iterate_plane_entries(solved: SolvedPlanes) -> Iterator[tuple[int, slice]]:
    """Yield each plane's index among the solved planes, and the range of its coefficients."""
    for index, bounds in enumerate(pairwise(accumulate(solved.sizes.tolist(), initial=0))):
        yield index, slice(*bounds)
