"""Schedule a plan on the thread pool: a task per subproblem, and within it one per batch."""

from collections.abc import Callable, Iterator
from contextlib import nullcontext
from functools import partial

import numpy as np

from twinsvm.data.dataset import Classes
from twinsvm.objectives.plane_problem import REST
from twinsvm.runtime.arrays import IntArray, split_range
from twinsvm.runtime.progress import ProgressCallback
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.stopping import SolverOptions
from twinsvm.training.held_out import HeldOutValues
from twinsvm.training.planning.plan import (
    DualBatchConfig,
    EmpiricalBatchConfig,
    Plan,
    PrimalBatchConfig,
    PrimalConfig,
    SolverConfig,
    TrainingSettings,
)
from twinsvm.training.problem_set import ProblemSet
from twinsvm.training.solve_paths import SolvedPlanes, solve_paths
from twinsvm.training.spaces.space import Space, SpaceBuilder

type _Subproblem = tuple[Classes, IntArray]
"""Its classes, and the indices of its planes."""


def solve_subproblems(
    problems: ProblemSet,
    plan: Plan,
    builder: SpaceBuilder,
    settings: TrainingSettings,
    resources: Resources,
    add_planes: Callable[[SolvedPlanes, Classes], None],
    advance: ProgressCallback,
    held_out: HeldOutValues | None = None,
) -> None:
    """Solve every plane. `add_planes` gets each batch with its subproblem's classes.

    `held_out`, if given, solves the same planes on its folds while their matrix exists.
    """

    def solve_subproblem(subproblem: _Subproblem) -> None:
        classes, plane_indices = subproblem
        with resources.borrow_workspace("subproblem") as workspace:
            space = builder.build_space(classes, workspace)
            batches = _split_into_batches(problems, plane_indices, space.config)
            solve = partial(solve_batch, classes, space)
            resources.map(solve, batches, space.config.max_concurrent_planes)

    def solve_batch(classes: Classes, space: Space, indices: IntArray) -> None:
        def report_progress(fraction: float) -> None:
            advance(indices.item(0), fraction * len(indices))

        is_serialised = isinstance(space.config, PrimalConfig) and space.config.serialises_solves
        lock = resources.small_task_lock if is_serialised else nullcontext()
        with lock, resources.borrow_workspace("solve") as workspace:
            options = SolverOptions(
                tol=plan.tol,
                max_iter=settings.max_iter,
                seed=settings.seed,
                resources=resources,
                report_progress=report_progress,
                working_set_bytes=plan.working_set_bytes,
                workspace=workspace,
            )
            solved = solve_paths(space, problems, indices, options)
            if held_out is not None:
                held_out.solve_folds(space, indices, options)
        add_planes(solved, classes)

    for subproblems in _iterate_subproblems(problems, plan.class_blocks):
        resources.map(solve_subproblem, subproblems, plan.max_concurrent_subproblems)


def _iterate_subproblems(
    problems: ProblemSet, blocks: list[Classes]
) -> Iterator[list[_Subproblem]]:
    """Yield the subproblems in chunks, since their number is quadratic in the classes."""
    if len(blocks) == 1:
        yield [(blocks[0], np.arange(len(problems.plane_classes)))]
        return
    block_indices = np.zeros(problems.classes[-1] + 1, np.int32)
    block_indices[list(problems.classes)] = np.arange(len(blocks)).repeat(list(map(len, blocks)))
    own, opposed = block_indices[problems.plane_classes].T
    keys = np.minimum(own, opposed) * len(blocks) + np.maximum(own, opposed)
    order = keys.argsort(kind="stable")
    bounds = np.flatnonzero(np.diff(keys[order], prepend=-1, append=-1))
    for chunk in split_range(len(bounds) - 1, 4096):
        subproblems = []
        for start, stop in zip(bounds[chunk], bounds[1:][chunk], strict=True):
            first, second = divmod(keys.item(order[start]), len(blocks))
            classes = blocks[first] if first == second else blocks[first] + blocks[second]
            subproblems.append((classes, order[start:stop]))
        yield subproblems


def _split_into_batches(
    problems: ProblemSet, plane_indices: IntArray, config: SolverConfig
) -> list[IntArray]:
    """Split a subproblem's planes into tasks. The paths of a task have equal `step_indices`."""
    if problems.representative.is_joint and problems.plane_classes[0, 1] != REST:
        return list(plane_indices.reshape(-1, 2))  # Partners are adjacent.
    if (
        not isinstance(config, DualBatchConfig | PrimalBatchConfig | EmpiricalBatchConfig)
        or config.batch_size == 1
    ):
        return list(plane_indices[:, None])
    groups = [plane_indices]
    kinds = {own: path.step_indices for own, path in problems.paths.items()}
    if len(distinct_kinds := dict.fromkeys(kinds.values())) > 1:
        own_classes = problems.plane_classes[plane_indices, 0].tolist()
        groups = [
            plane_indices[[kinds[own] == kind for own in own_classes]] for kind in distinct_kinds
        ]
    # An even length keeps the two planes of a pair, which share its matrix, in one task.
    return [
        group[2 * pairs.start : 2 * pairs.stop]
        for group in groups
        for pairs in split_range((len(group) + 1) // 2, config.batch_size // 2)
    ]
