"""Train a path of models: build their problems, plan the fit, solve it and assemble the results."""

import math
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.points import estimate_value_cost
from twinsvm.kernels.profile import KernelProfile, profile_kernel
from twinsvm.runtime.arrays import compute_squared_norms, to_dense
from twinsvm.runtime.memory import parse_size
from twinsvm.runtime.progress import ProgressCallback, show_progress_bar
from twinsvm.runtime.resources import Resources
from twinsvm.training.assembly import Assembly
from twinsvm.training.held_out import Folds, HeldOutValues, supports_folds
from twinsvm.training.model_spec import ModelSpec
from twinsvm.training.planning.memory_estimates import require_result_memory
from twinsvm.training.planning.plan import FeatureMap, ProblemStatistics
from twinsvm.training.planning.precision import get_required_precision
from twinsvm.training.problem_set import ProblemCache, ProblemSet, build_problem_set
from twinsvm.training.results import FitResult
from twinsvm.training.reweighting import fit_with_reweighting
from twinsvm.training.spaces.exact_kernel import ExactSpaceBuilder
from twinsvm.training.spaces.landmark_kernel import LandmarkSpaceBuilder
from twinsvm.training.spaces.landmark_selection import choose_landmarks
from twinsvm.training.spaces.linear_kernel import LinearSpaceBuilder
from twinsvm.training.spaces.space import SpaceBuilder
from twinsvm.training.subproblems import solve_subproblems


def train_path(
    specs: Sequence[ModelSpec],
    data: Dataset,
    resources: Resources,
    *,
    scoring_only: bool = False,
    problem_cache: ProblemCache | None = None,
    folds: Folds | None = None,
) -> list[FitResult]:
    """Fit several models to the same rows, each warm-started from the previous one.

    With `scoring_only`, a small row count does not select float64. `problem_cache` keeps the
    models' problems between calls that differ only in the rows and γ. `folds` are solved too if
    they can share the fit's matrices, and the results then have `held_out_values`.
    """
    spec = specs[0]
    resources = _apply_memory_limit(spec, data, resources)
    cache = {} if problem_cache is None else problem_cache
    problems = build_problem_set(specs, data, resources, cache)
    with show_progress_bar(spec.name, len(problems.plane_classes), visible=spec.verbose) as advance:
        fit = partial(_solve_problem_set, specs, problems, resources, advance, scoring_only)
        if not spec.outlier_scale:
            return fit(data, folds)
        is_twin = spec.layout == "twin"
        return fit_with_reweighting(fit, data, spec.outlier_scale, resources, is_twin=is_twin)


def _apply_memory_limit(spec: ModelSpec, data: Dataset, resources: Resources) -> Resources:
    if spec.memory is not None:
        return replace(resources, memory=min(resources.memory, parse_size(spec.memory)))
    if data.rows is None:
        from twinsvm.data.dask_blocks import get_cluster_memory_limit  # Dask is optional.

        if limit := get_cluster_memory_limit():
            return replace(resources, memory=limit / 3)
    return resources


def _solve_problem_set(
    specs: Sequence[ModelSpec],
    problems: ProblemSet,
    resources: Resources,
    advance: ProgressCallback,
    scoring_only: bool,
    data: Dataset,
    folds: Folds | None = None,
) -> list[FitResult]:
    settings, problem = specs[0].settings, problems.representative
    statistics, kernel = _compute_statistics(problems, data, scoring_only), settings.kernel
    require_result_memory(statistics, problem, settings, resources.memory)

    # The planner needs the kernel's cost and accuracy on the basis, so the basis comes first.
    precision, landmarks, evaluator = get_required_precision(statistics, settings), None, None
    if kernel.kind == "linear":
        basis, profile = data.rows, _profile_linear_kernel(kernel, data)
    else:
        if settings.n_landmarks is not None:
            landmarks = choose_landmarks(data, problems, settings, resources)
        basis = data.local_rows if landmarks is None else landmarks.rows
        dtype = "float32" if precision == "auto" else precision
        evaluator = KernelEvaluator(kernel, basis.X, dtype, data.precomputed_kernel)
        profile = profile_kernel(evaluator, data.precomputed_kernel)
        if statistics.is_pairwise and evaluator.dtype == np.float32:
            has_radial_rows = evaluator.get_radial_rows(evaluator.basis) is not None
            statistics = statistics._replace(has_radial_rows=has_radial_rows)

    plan = specs[0].planner(statistics, profile, problem, settings, resources.memory)
    builder: SpaceBuilder
    if basis is None or plan.feature_map == FeatureMap.RAW:
        basis, builder = None, LinearSpaceBuilder(data, plan, resources)
    else:
        if kernel.kind == "linear":
            basis = replace(basis, X=to_dense(basis.X))
        if evaluator is None or evaluator.dtype != plan.precision:
            evaluator = KernelEvaluator(kernel, basis.X, plan.precision, data.precomputed_kernel)
        if landmarks is None:
            builder = ExactSpaceBuilder(data, plan, problem, evaluator, resources)
        else:
            builder = LandmarkSpaceBuilder(data, plan, landmarks, evaluator, resources)

    assembly = Assembly(specs, problems, data, basis, evaluator, resources)
    held_out = None
    if folds is not None and supports_folds(folds, specs[0], problems, plan, resources.memory):
        held_out = HeldOutValues(folds, specs[0], problems, data)
    solve_subproblems(
        problems, plan, builder, settings, resources, assembly.add_planes, advance, held_out
    )
    del builder, evaluator  # Frees their copy of X, since `select_precision` makes another.
    expansion = assembly.build_expansion(plan.precision)
    if precision == "auto" and len(specs) == 1:  # A longer path is only scored.
        expansion = expansion.select_precision()
    return assembly.build_results(expansion, None if held_out is None else held_out.values)


def _compute_statistics(
    problems: ProblemSet, data: Dataset, scoring_only: bool
) -> ProblemStatistics:
    counts, sums = data.class_counts.tolist(), data.class_weight_sums.tolist()
    class_norms = (sums[code] / math.sqrt(counts[code]) for code in problems.classes)
    statistics = ProblemStatistics(
        class_sizes={code: counts[code] for code in problems.classes},
        column_count=data.column_count,
        plane_count=len(problems.plane_classes),
        model_count=problems.model_count,
        is_pairwise=problems.is_pairwise,
        device="cluster",
        is_merged=data.is_merged,
        has_inner_products=data.inner_products is not None,
        weight_norm=math.hypot(*class_norms),
        scoring_only=scoring_only,
    )
    if data.rows is None:
        return statistics
    return statistics._replace(
        device="cpu" if data.xp is np else "cuda",
        is_sparse=data.is_sparse,
        dtype=data.rows.X.dtype.type.__name__,
        values_per_row=data.rows.X.size / len(data.rows),
        has_targets=data.rows.target is not None,
    )


def _profile_linear_kernel(kernel: Kernel, data: Dataset) -> KernelProfile:
    """Profile a linear kernel, if the rows allow it to be solved on a kernel matrix."""
    if data.rows is None or not data.is_merged:
        return KernelProfile()
    mean_diagonal = float(data.rows.weight @ compute_squared_norms(data.rows.X)) / len(data.rows)
    return KernelProfile(estimate_value_cost(kernel, data.rows.X), mean_diagonal=mean_diagonal)
