"""The planner is a pure function, so these tests plan fits of any size without running them."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from plans import override_statistics
from samples import generate_blobs

import twinsvm
from twinsvm import GEPSVM, IPTSVM, LSTSVM, NPSVM, RSSVM, SSVM, TBSVM, TPMSVM
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.profile import KernelProfile
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.solvers.interface import Algorithm
from twinsvm.training.planning.memory_estimates import estimate_result_bytes
from twinsvm.training.planning.plan import (
    DualBatchConfig,
    EmpiricalConfig,
    FeatureMap,
    PrimalConfig,
    ProblemStatistics,
    TrainingSettings,
)
from twinsvm.training.planning.planner import make_plan

CHEAP, EXPENSIVE = KernelProfile(0.6, 1e-7), KernelProfile(17.0, 1e-7)


def build_inputs(model, class_sizes, column_count=10, profile=CHEAP, **fields):
    class_count = len(class_sizes)
    statistics = ProblemStatistics(
        dict(enumerate(class_sizes)),
        column_count,
        plane_count=class_count * (class_count - 1),
        is_pairwise=class_count > 2,
        values_per_row=column_count,
        weight_norm=sum(class_sizes) ** 0.5,
        **fields,
    )
    settings = TrainingSettings(Kernel(model.kernel), model.kernel_map, model.n_landmarks)
    return statistics, profile, model._build_problem(0, np.ones(class_count)), settings


def plan_fit(*arguments, memory=8e9, **options):
    return make_plan(*build_inputs(*arguments, **options), memory)


def get_config(*arguments, **options):
    (config,) = plan_fit(*arguments, **options).configs.values()
    return config


def test_planner_stores_small_or_expensive_matrix_that_fits():
    assert type(get_config(IPTSVM(), [500, 500])) is DualBatchConfig
    assert get_config(NPSVM(), [1000] * 10).stores_matrix
    assert not get_config(NPSVM(), [1000] * 2).stores_matrix
    assert get_config(IPTSVM(), [2000] * 2).stores_matrix
    assert get_config(IPTSVM(), [50_000, 50_000]).algorithm == Algorithm.WORKING_SETS
    assert get_config(IPTSVM(), [10_000, 10_000], profile=EXPENSIVE).stores_matrix
    cached = get_config(IPTSVM(), [10_000, 10_000], profile=EXPENSIVE, memory=1e9)
    assert not cached.stores_matrix
    assert 1e8 < 2 * cached.row_cache_bytes < 1e9


def test_planner_groups_small_classes_into_blocks():
    assert len(plan_fit(IPTSVM(), [100] * 20).class_blocks) == 1
    assert len(plan_fit(IPTSVM(), [50] * 200).class_blocks) == 20
    assert len(plan_fit(IPTSVM(), [1000] * 20).class_blocks) == 20
    assert plan_fit(IPTSVM(), [1000] * 20, profile=EXPENSIVE).matrix_source == "class squares"


def test_planner_shares_blocks_of_radial_kernel_within_budget():
    def get_source(class_sizes, **options):
        return plan_fit(IPTSVM(), class_sizes, has_radial_rows=True, **options).matrix_source

    assert get_source([1000] * 20) == get_source([50] * 200) == "class blocks"
    assert get_source([1000] * 20, memory=1.5e8) == get_source([5000] * 3) == "computed"


def test_planner_chooses_linear_solver_by_shape():
    linear = IPTSVM(kernel="linear")
    assert get_config(linear, [10**6] * 2).algorithm == Algorithm.PROXIMAL_NEWTON
    assert get_config(linear, [10**4] * 2, 10**5, is_sparse=True).algorithm == Algorithm.SPARSE_DUAL
    assert get_config(linear, [100] * 2, 5000).stores_matrix
    assert get_config(linear, [100] * 10).batch_size > 1
    assert type(get_config(linear, [100] * 10, device="cuda")) is PrimalConfig
    assert plan_fit(SSVM(kernel="linear"), [100] * 10).feature_map == FeatureMap.IMPLICIT


def test_planner_compiles_small_linear_problems_with_free_bias():
    model = NPSVM(kernel="linear", bias="free")
    assert type(get_config(model, [100] * 2)) is DualBatchConfig
    assert type(get_config(model, [700] * 2)) is PrimalConfig
    assert type(get_config(TPMSVM(kernel="linear"), [100] * 2)) is DualBatchConfig


def test_planner_uses_float32_for_many_rows_and_moderate_C():
    assert plan_fit(IPTSVM(), [5000] * 2).precision == "float32"
    assert plan_fit(IPTSVM(), [500] * 2).precision == "float64"
    assert plan_fit(IPTSVM(), [150] * 2, 20_000).precision == "float32"
    assert plan_fit(IPTSVM(), [500] * 2, scoring_only=True).precision == "float32"
    assert plan_fit(IPTSVM(C=1e4), [5000] * 2).precision == "float64"
    assert plan_fit(TBSVM(), [5000] * 2).precision == "float64"


def test_precision_and_tolerance_follow_solver_family():
    small, large = (plan_fit(SSVM(C=300), [n] * 2, scoring_only=True) for n in (100, 600))
    assert [type(config) for config in small.configs.values()] == [PrimalConfig]
    assert (small.precision, small.tol) == ("float64", 1e-3)
    assert [type(config) for config in large.configs.values()] == [EmpiricalConfig]
    assert (large.precision, large.tol) == ("float32", pytest.approx(1e-4))


@settings(max_examples=200)
@given(
    model=st.sampled_from([IPTSVM, TBSVM, SSVM, GEPSVM]),
    space=st.sampled_from([{}, {"kernel": "linear"}, {"n_landmarks": 500}]),
    class_sizes=st.lists(st.integers(1, 3000) | st.integers(1, 30_000), min_size=2, max_size=6),
    column_count=st.sampled_from([3, 300, 3000]),
    profile=st.sampled_from([CHEAP, EXPENSIVE]),
    memory=st.floats(1e8, 1e11),
    has_radial_rows=st.booleans(),
)
def test_plan_respects_memory_budget(
    model, space, class_sizes, column_count, profile, memory, has_radial_rows
):
    inputs = build_inputs(
        model(**space), class_sizes, column_count, profile, has_radial_rows=has_radial_rows
    )
    try:
        plan = make_plan(*inputs, memory)
    except MemoryLimitError:
        make_plan(*inputs, np.inf)  # The budget was the only cause.
        return
    statistics, _, problem, settings = inputs
    result_bytes = estimate_result_bytes(statistics, problem, settings)
    max_bytes = max(config.required_bytes + config.cache_bytes for config in plan.configs.values())
    assert result_bytes + plan.max_concurrent_subproblems * max_bytes <= memory


@pytest.mark.parametrize(
    ("estimator", "expected"),
    [
        (IPTSVM(), "pairs of dual coordinates"),
        (IPTSVM(kernel="linear"), "proximal Newton"),
        (IPTSVM(solver="sor"), "successive over-relaxation"),
        (TBSVM(), "Cholesky elimination, then pairs of dual coordinates"),
        (LSTSVM(), "Cholesky elimination"),
        (SSVM(), "Newton-Armijo"),
        (RSSVM(solver="half-quadratic"), "half-quadratic minimisation"),
        (GEPSVM(), "Lanczos"),
    ],
    ids=str,
)
def test_solver_attribute_names_algorithm(estimator, expected, tmp_path):
    twinsvm.save(estimator.fit(*generate_blobs()), tmp_path / "model")
    assert type(estimator.solver_) is str
    assert estimator.solver_ == twinsvm.load(tmp_path / "model").solver_ == expected


def test_solver_attribute_names_fallback_only_if_it_ran(monkeypatch):
    model = override_statistics(SSVM(), model_count=10)
    assert model.fit(*generate_blobs()).solver_ == "active-set Newton"
    monkeypatch.setattr("twinsvm.solvers.empirical.active_set._MAX_ITERATIONS", 1)
    assert model.fit(*generate_blobs()).solver_ == "active-set Newton, then preconditioned L-BFGS"


def test_methods_page_lists_every_algorithm():
    page = (Path(__file__).parents[3] / "docs/methods.md").read_text(encoding="utf-8")
    assert [algorithm for algorithm in Algorithm if f"| {algorithm} |" not in page] == []
