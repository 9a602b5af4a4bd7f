"""Solve planes along their paths in a space: one at a time, or a batch in one compiled call."""

from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from twinsvm.data.row_blocks import Rows
from twinsvm.objectives.penalties import RIDGE_AS_POTENTIAL
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from twinsvm.solvers.interface import Algorithm, ProblemBatch
from twinsvm.solvers.stopping import SolverOptions
from twinsvm.training.free_bias import solve_free_bias
from twinsvm.training.joint_planes import JointSolver
from twinsvm.training.planning.plan import DualBatchConfig, EmpiricalBatchConfig, PrimalBatchConfig
from twinsvm.training.problem_set import ProblemSet
from twinsvm.training.spaces.dual_space import DualSpace, expand_theta
from twinsvm.training.spaces.empirical_space import EmpiricalSpace
from twinsvm.training.spaces.primal_space import PrimalSpace
from twinsvm.training.spaces.space import Direction, Space


class SolvedPlanes(NamedTuple):
    """Some planes at each step of their path, with their coefficients concatenated."""

    plane_indices: IntArray
    """Their indices in `ProblemSet.plane_classes`."""
    sizes: IntArray
    """Each plane's number of coefficients."""
    basis: IntArray | None
    """The basis row of each coefficient; None on raw features."""
    coef: FloatArray
    """Shape (n_steps, n_directions, n_coefficients)."""
    offsets: FloatArray
    """Shape (n_steps, n_directions, n_planes)."""
    objectives: FloatArray
    """Shape (n_steps, n_planes), as are `n_iter` and `converged`."""
    n_iter: IntArray
    converged: BoolArray
    solver_names: list[str]
    """The algorithms that ran at each step."""
    squared_norms: FloatArray | None = None
    """‖w‖² in the kernel's space, if the solver computed it. Shape (n_steps, n_planes)."""
    values: FloatArray | None = None
    """From `solve_dual_planes`, f at each coefficient's row. Shape (n_steps, n_coefficients)."""


def solve_paths(
    space: Space, problems: ProblemSet, plane_indices: IntArray, options: SolverOptions
) -> SolvedPlanes:
    """Solve the planes at `plane_indices`: a batch, two joint partners, or a single plane."""
    match space:
        case DualSpace(config=DualBatchConfig()):
            solved = solve_dual_planes(space, problems, plane_indices, options)
        case PrimalSpace(config=PrimalBatchConfig()):
            solved = _solve_primal_batch(space, problems, plane_indices, options)
        case EmpiricalSpace(config=EmpiricalBatchConfig()):
            solved = _solve_empirical_batch(space, problems, plane_indices, options)
        case _:
            solved = _solve_steps(space, problems, plane_indices, options)
    if problems.representative.absolute_tolerance:
        _zero_vanishing_planes(solved, problems)
    return solved


def _zero_vanishing_planes(solved: SolvedPlanes, problems: ProblemSet) -> None:
    """Set f = 0 where its objective is as low as the solution's, whose direction is then noise."""
    paths = map(problems.get_path, solved.plane_indices.tolist())
    tolerances = np.array([[step.absolute_tolerance for step in path.steps] for path in paths]).T
    vanishes = solved.objectives >= -tolerances
    solved.objectives[vanishes] = solved.offsets[:, 0][vanishes] = 0
    if solved.squared_norms is not None:
        solved.squared_norms[vanishes] = 0
    solved.coef[:, 0][vanishes.repeat(solved.sizes, axis=1)] = 0


def _solve_steps(
    space: Space, problems: ProblemSet, plane_indices: IntArray, options: SolverOptions
) -> SolvedPlanes:
    """Solve one plane, or two joint partners, warm-starting each step from the previous one.

    The space must hold only the classes of that plane. A one-vs-rest plane's partner is discarded.
    """
    steps = problems.get_path(plane_indices.item(0)).steps
    joint_solver = JointSolver(space) if steps[0].is_joint else None
    solutions: list[list[list[Direction]]] = []  # By step, plane and direction.

    def report_progress(fraction: float) -> None:
        options.report_progress((len(solutions) + fraction) / len(steps))

    step_options = replace(options, report_progress=report_progress)
    for problem in steps:
        start = solutions[-1][0][0] if solutions else None
        if joint_solver is None:
            solutions.append([_solve_directions(space, problem, step_options, start)])
        else:
            partners = joint_solver.solve(problem, step_options, start)
            solutions.append([[direction] for direction in partners[: len(plane_indices)]])
        report_progress(0.0)

    def tabulate(get_value: Callable[[Direction], object]) -> Array:
        """Return an array of shape (n_steps, n_directions, n_planes, ...)."""
        values = [[list(map(get_value, plane)) for plane in step] for step in solutions]
        return np.array(values).swapaxes(1, 2)

    coef = tabulate(lambda direction: direction.coef)
    has_norms = solutions[0][0][0].squared_norm is not None
    scales = np.array([[1.0 if problem.form == "ratio" else problem.ridge] for problem in steps])
    return SolvedPlanes(
        plane_indices=plane_indices,
        sizes=np.full(len(plane_indices), coef.shape[-1]),
        basis=None if space.basis is None else np.tile(space.basis, len(plane_indices)),
        coef=coef.reshape(*coef.shape[:2], -1),
        offsets=tabulate(lambda direction: float(direction.offset)),
        objectives=scales * tabulate(lambda direction: direction.result.objective)[:, 0],
        n_iter=tabulate(lambda direction: direction.result.n_iter).max(axis=1),
        converged=tabulate(lambda direction: direction.result.converged).all(axis=1),
        solver_names=[step[0][0].result.solver_name for step in solutions],
        squared_norms=tabulate(lambda each: each.squared_norm)[:, 0] if has_norms else None,
    )


def _solve_directions(
    space: Space, problem: PlaneProblem, options: SolverOptions, start: Direction | None
) -> list[Direction]:
    """Solve one problem. Several directions are solved in sequence, each scaled to ‖w‖ = 1."""
    if problem.bias == "free":
        return [solve_free_bias(space, problem, options, start)]
    if problem.direction_count == 1:
        return [space.solve(problem, options, start)]
    zero_loss = space.compute_loss_at_zero(problem.scaled_loss)
    directions: list[Direction] = []
    while len(directions) < problem.direction_count:
        direction = space.solve(problem, options, None if directions else start, directions)
        if direction.norm > 0 and direction.result.objective < zero_loss - 1e-10 * abs(zero_loss):
            directions.append(direction.scale(1 / direction.norm))
        else:  # w = 0 is optimal.
            directions += [direction.scale(0)] * (problem.direction_count - len(directions))
    return directions


def solve_dual_planes(
    space: DualSpace,
    problems: ProblemSet,
    plane_indices: IntArray,
    options: SolverOptions,
    fold_weights: FloatArray | None = None,
) -> SolvedPlanes:
    """Solve many planes' paths by pair descent, each on the rows of its own classes.

    `fold_weights` has a row for each fold, which replaces the weights of the space's rows. The
    planes at consecutive `plane_indices` then cycle through the folds.
    """
    from twinsvm.solvers.dual.pair_descent_batch import solve_dual_batch  # Imports Numba.
    from twinsvm.solvers.dual.pair_matrices import wrap_stored_matrix

    K, blocks = space.get_matrix(), space.class_blocks
    batch, steps = _build_batch(space.rows, problems, plane_indices, fold_weights)
    if problems.min_absolute_tolerance:
        options = replace(options, absolute_tolerance=problems.min_absolute_tolerance)
    with blocks.borrow_source() if blocks else nullcontext(wrap_stored_matrix(K.values)) as source:
        if fold_weights is None:
            result = solve_dual_batch(K, source, batch, options, space.training_row_count)
        else:  # A fold has its own class means.
            result = solve_dual_batch(K, source._replace(own_means=np.empty(0)), batch, options)

    bounds, is_centred = batch.bounds, len(batch.centre_weights) > 0
    sizes, centre_weights = bounds[1:] - bounds[:-1], batch.centre_weights if is_centred else None
    coef, offsets = expand_theta(result.theta, bounds, centre_weights, result.means)
    squared_norms = np.add.reduceat(result.theta * result.products, bounds[:-1], axis=1)
    solved = SolvedPlanes(
        plane_indices=plane_indices,
        sizes=sizes,
        basis=None if space.basis is None else space.basis[batch.rows],
        coef=coef[:, None],
        offsets=(offsets + result.anchors)[:, None],
        objectives=np.array([[problem.ridge] for problem in steps]) * result.objectives,
        n_iter=result.n_iter,
        converged=result.converged,
        solver_names=[space.config.name] * len(steps),
        squared_norms=squared_norms if is_centred else squared_norms - offsets**2,
    )
    if fold_weights is not None:
        return solved._replace(values=result.products + result.anchors.repeat(sizes, axis=1))
    if batch.has_free_bias:
        _retry_unconverged_planes(solved, space, batch, problems, options)
    return solved


def _solve_primal_batch(
    space: PrimalSpace, problems: ProblemSet, plane_indices: IntArray, options: SolverOptions
) -> SolvedPlanes:
    """Solve many linear planes' paths by Newton's method, each on the rows of its own classes."""
    from twinsvm.solvers.primal.proximal_newton_batch import solve_primal_batch  # Imports Numba.

    assert space.rows is not None
    batch, steps = _build_batch(space.rows, problems, plane_indices)
    result = solve_primal_batch(space.rows.X, batch, batch.centre_weights != 0, options)
    solved = SolvedPlanes(
        plane_indices=plane_indices,
        sizes=np.full(len(plane_indices), space.rows.X.shape[1]),
        basis=None,
        coef=result.weights[..., :-1].reshape(len(steps), 1, -1),
        offsets=result.weights[:, None, :, -1],
        objectives=np.array([[problem.ridge] for problem in steps]) * result.objectives,
        n_iter=result.n_iter,
        converged=result.converged,
        solver_names=[space.config.name] * len(steps),
    )
    if not options.max_iter:
        _retry_unconverged_planes(solved, space, batch, problems, options)
    return solved


def _solve_empirical_batch(
    space: EmpiricalSpace, problems: ProblemSet, plane_indices: IntArray, options: SolverOptions
) -> SolvedPlanes:
    """Solve many smooth planes' paths by active-set Newton, or failing that by L-BFGS."""
    from twinsvm.solvers.empirical.active_set import solve_active_set_batch  # Imports Numba.

    batch, steps = _build_batch(space.rows, problems, plane_indices)
    potentials = [problem.potential or RIDGE_AS_POTENTIAL for problem in steps]
    result = solve_active_set_batch(space.rows.X, space.first_identical, batch, potentials, options)
    is_finished = (result.converged | (result.n_iter == options.max_iter)).all(axis=0)
    # The plan is for the step with the largest C, so another step may be unsupported.
    is_finished &= not any(problem.smoothing or not problem.is_convex for problem in steps)
    solved = SolvedPlanes(
        plane_indices=plane_indices,
        sizes=np.diff(batch.bounds),
        basis=space.basis[batch.rows],
        coef=result.coef[:, None],
        offsets=result.offsets[:, None],
        objectives=np.array([[problem.ridge] for problem in steps]) * result.objectives,
        n_iter=result.n_iter,
        converged=np.tile(is_finished, (len(steps), 1)),
        solver_names=[space.config.name] * len(steps),
    )
    if not is_finished.all():
        _retry_unconverged_planes(solved, space, batch, problems, options)
        solved.solver_names[:] = [f"{space.config.name}, then {Algorithm.LBFGS}"] * len(steps)
    solved.converged[:, is_finished] = result.converged[:, is_finished]
    return solved


def _build_batch(
    rows: Rows,
    problems: ProblemSet,
    plane_indices: IntArray,
    fold_weights: FloatArray | None = None,
) -> tuple[ProblemBatch, list[PlaneProblem]]:
    """Return the planes as a batch, and the steps of the first plane's path.

    The paths must have equal `step_indices`, and the rows must be sorted by class.
    """
    plane_classes = problems.plane_classes[plane_indices]
    sizes, row_indices = _list_plane_rows(rows.codes, plane_classes, problems.is_pairwise)
    own_classes, bounds = plane_classes[:, 0].tolist(), np.zeros(len(sizes) + 1, np.intp)
    bounds[1:] = sizes.cumsum()
    path_index_by_class = {own: index for index, own in enumerate(dict.fromkeys(own_classes))}
    tables = [problems.paths[own].loss_tables for own in path_index_by_class]
    first_columns = np.array([path_index_by_class[own] for own in own_classes]) * tables[0].shape[2]

    codes, centre_weights = rows.codes[row_indices], np.empty(0)
    if fold_weights is None:
        weight = rows.weight[row_indices]
    else:
        weight = fold_weights[
            (np.arange(len(sizes)) % len(fold_weights)).repeat(sizes), row_indices
        ]
    if problems.representative.bias == "centred":
        centre_weights = weight * (codes == plane_classes[:, 0].repeat(sizes))
        centre_weights /= np.add.reduceat(centre_weights, bounds[:-1]).repeat(sizes)
    batch = ProblemBatch(
        bounds=bounds,
        rows=row_indices,
        centre_weights=centre_weights,
        columns=first_columns.repeat(sizes) + codes,
        weight=weight,
        tables=np.ascontiguousarray(np.concatenate(tables, axis=2)),
        has_free_bias=problems.representative.bias == "free",
    )
    return batch, problems.paths[own_classes[0]].steps


def _list_plane_rows(
    codes: IntArray, plane_classes: IntArray, is_pairwise: bool
) -> tuple[IntArray, IntArray]:
    """Return each plane's row count among sorted `codes`, and the concatenated row indices."""
    if not is_pairwise:
        row_indices = np.arange(len(codes))[None].repeat(len(plane_classes), axis=0).ravel()
        return np.array([len(codes)] * len(plane_classes)), row_indices
    pairs = np.sort(plane_classes, axis=1).ravel()
    starts = codes.searchsorted(pairs)
    lengths = codes.searchsorted(pairs, "right") - starts
    row_indices = np.arange(lengths.sum()) + (starts - (lengths.cumsum() - lengths)).repeat(lengths)
    return lengths[::2] + lengths[1::2], row_indices


def _retry_unconverged_planes(
    solved: SolvedPlanes,
    space: DualSpace | PrimalSpace | EmpiricalSpace,
    batch: ProblemBatch,
    problems: ProblemSet,
    options: SolverOptions,
) -> None:
    """Solve a batch's unconverged planes again in Python, which detects a stall, in place."""
    for index in np.flatnonzero(~solved.converged.all(axis=0)).tolist():
        plane_space = space.restrict_rows(batch.rows[slice(*batch.bounds[index : index + 2])])
        plane_indices = solved.plane_indices[index : index + 1]
        retried = _solve_steps(plane_space, problems, plane_indices, options)
        start = solved.sizes[:index].sum()
        solved.coef[..., start : start + solved.sizes[index]] = retried.coef
        for name in ("offsets", "objectives", "n_iter", "converged", "squared_norms"):
            if getattr(solved, name) is not None:
                getattr(solved, name)[..., index] = getattr(retried, name)[..., 0]
