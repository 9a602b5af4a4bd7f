"""The plane problems of a path of models.

A path is a sequence of models that differ only in their losses, such as an increasing C. A plain
fit is a path of one model. A search builds each problem set once, and solves it on every fold.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from twinsvm.data.dataset import Classes, Dataset
from twinsvm.objectives.plane_problem import REST, PlaneProblem
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.resources import Resources
from twinsvm.training.model_spec import ModelSpec
from twinsvm.training.planning.memory_estimates import require_row_loss_memory


class ProblemPath:
    """One plane's problem in each model of a path. Identical problems are solved once."""

    def __init__(self, problems: Sequence[PlaneProblem]) -> None:
        keys = [problem.key for problem in problems]
        distinct = dict(zip(keys, problems, strict=True))
        indices = {key: index for index, key in enumerate(distinct)}
        self.steps = list(distinct.values())
        """The distinct problems, in the order in which to solve them."""
        self.step_indices = tuple(indices[key] for key in keys)
        """Each model's index in `steps`."""

    @cached_property
    def loss_tables(self) -> FloatArray:
        """The steps' scaled losses, of shape (5, n_steps, n_classes)."""
        return np.array([problem.scaled_loss.table for problem in self.steps]).transpose(1, 0, 2)


@dataclass(frozen=True)
class ProblemSet:
    """The planes that every model of a path has, and the objective of each."""

    plane_classes: IntArray
    """Each plane's own and opposed class, of shape (n_planes, 2)."""
    paths: dict[int, ProblemPath]
    """By own class, which determines the problem; or by plane index if `has_path_per_plane`."""
    model_count: int
    has_path_per_plane: bool = False

    @cached_property
    def classes(self) -> Classes:
        """The classes that have planes."""
        return tuple(
            np.bincount(self.plane_classes[self.plane_classes != REST]).nonzero()[0].tolist()
        )

    @cached_property
    def is_pairwise(self) -> bool:
        """Whether each plane involves two of several classes, rather than all the rows."""
        return len(self.classes) > 2 and bool(self.plane_classes[0, 1] != REST)

    @cached_property
    def representative(self) -> PlaneProblem:
        """The problem with the maximum C, which represents all of them in planning."""
        problems = [problem for path in self.paths.values() for problem in path.steps]
        if len({(p.form, p.bias, p.has_row_losses, p.direction_count) for p in problems}) > 1:
            raise ValueError("The problems of a path may differ only in losses and penalties.")
        return max(problems, key=lambda problem: problem.max_C)

    @cached_property
    def min_absolute_tolerance(self) -> float:
        """The `PlaneProblem.absolute_tolerance` that serves every plane of a batch."""
        return min(step.absolute_tolerance for path in self.paths.values() for step in path.steps)

    def get_path(self, plane_index: int) -> ProblemPath:
        """Return the path of the plane at `plane_index` in `plane_classes`."""
        key = plane_index if self.has_path_per_plane else self.plane_classes.item(plane_index, 0)
        return self.paths[key]


type ProblemCache = dict[bytes, ProblemSet]
"""The problem sets of one list of models, by their class weights."""


def build_problem_set(
    specs: Sequence[ModelSpec], data: Dataset, resources: Resources, cache: ProblemCache
) -> ProblemSet:
    """Return the problems of a path. Those that do not depend on the rows are kept in `cache`."""
    first, weights = specs[0], np.array([spec.class_weights for spec in specs])
    if cached := cache.get(weights.tobytes()):
        return cached
    plane_classes = _list_plane_classes(first, weights[0].nonzero()[0])
    factors = np.where(weights, weights, 1)  # A class of zero weight is in no plane's rows.
    if first.build_row_problem is not None:
        return _build_row_problem_set(specs, factors, plane_classes, data, resources)

    paths = {}
    for own in np.bincount(plane_classes[:, 0]).nonzero()[0].tolist():
        scales = _compute_mean_factors(own, data, plane_classes) if first.averages_losses else 1
        pairs = zip(specs, factors * scales, strict=True)
        paths[own] = ProblemPath([spec.build_problem(own, factor) for spec, factor in pairs])
    problems = ProblemSet(plane_classes, paths, len(specs))
    if not first.averages_losses:
        cache[weights.tobytes()] = problems
    return problems


def _list_plane_classes(spec: ModelSpec, classes: IntArray) -> IntArray:
    """Return each plane's own and opposed class, with pairs in `SVC`'s order and twins adjacent."""
    if spec.layout == "regression" or (spec.multi_class == "ovr" and len(classes) > 2):
        return np.column_stack([classes, np.full(len(classes), REST)])
    first, second = (classes[:, None] < classes).nonzero()
    columns = [first, second, second, first] if spec.layout == "twin" else [second, first]
    return classes[np.array(columns).T.reshape(-1, 2)].copy("C")


def _build_row_problem_set(
    specs: Sequence[ModelSpec],
    factors: FloatArray,
    plane_classes: IntArray,
    data: Dataset,
    resources: Resources,
) -> ProblemSet:
    counts, plane_count = data.class_counts, len(plane_classes)
    is_one_vs_rest = plane_classes[0, 1] == REST
    loss_count = int(plane_count * counts.sum() if is_one_vs_rest else counts[plane_classes].sum())
    require_row_loss_memory(len(specs) * loss_count, plane_count, resources.memory)
    builders = [spec.build_row_problem for spec in specs if spec.build_row_problem]
    paths = {}
    for index, pair in enumerate(plane_classes):
        resources.check_interrupt()
        own, classes = pair.item(0), plane_classes[:, 0] if is_one_vs_rest else pair
        pairs = zip(builders, factors, strict=True)
        paths[index] = ProblemPath([build(own, classes, factor) for build, factor in pairs])
    return ProblemSet(plane_classes, paths, len(specs), has_path_per_plane=True)


def _compute_mean_factors(own_class: int, data: Dataset, plane_classes: IntArray) -> FloatArray:
    """Return each class's factor that converts a plane's two sums of losses to means."""
    sums = data.class_weight_sums
    if plane_classes[0, 1] == REST:
        is_own = np.arange(len(sums)) == own_class
        sums = np.where(is_own, sums, sums[~is_own].sum())
    return 1 / np.where(sums > 0, sums, 1)
