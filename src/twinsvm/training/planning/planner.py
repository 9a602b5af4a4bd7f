"""Plan a fit: choose the solver family, derive the precision and tolerance, and divide the memory.

The planner reads neither the rows, the clock nor the thread count, so a plan can be inspected and
tested without fitting. Its choices change the time and memory of a fit, and change the model only
within `tol` and rounding error.
"""

from itertools import combinations

from twinsvm.data.dataset import Classes
from twinsvm.kernels.profile import KernelProfile
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.memory import require_memory
from twinsvm.solvers.interface import Algorithm
from twinsvm.training.planning import thresholds
from twinsvm.training.planning.memory_estimates import (
    SMALLER_BASIS_ADVICE,
    TILE_BYTES,
    estimate_copy_bytes,
    estimate_result_bytes,
)
from twinsvm.training.planning.plan import (
    DualConfig,
    FeatureMap,
    MatrixSource,
    Plan,
    ProblemStatistics,
    SolverConfig,
    TrainingSettings,
    needs_class_means,
)
from twinsvm.training.planning.precision import choose_precision, choose_tolerance
from twinsvm.training.planning.solver_choice import SolverChoice
from twinsvm.training.planning.solver_configs import ConfigBuilder

_MAX_WORKING_SET_BYTES = 6e8


def make_plan(
    statistics: ProblemStatistics,
    profile: KernelProfile,
    problem: PlaneProblem,
    settings: TrainingSettings,
    memory: float,
) -> Plan:
    """Return the plan of a fit within `memory` bytes, given its problem with the maximum C.

    Raises MemoryLimitError if there is none.
    """
    choice = SolverChoice(statistics, profile, problem, settings)
    precision, tol = choose_precision(choice), choose_tolerance(choice)

    result_bytes = estimate_result_bytes(statistics, problem, settings)
    copy_bytes = estimate_copy_bytes(choice.feature_map, statistics)
    available_bytes = max(memory - result_bytes - copy_bytes, 0)
    builder = ConfigBuilder(choice, precision, available_bytes)
    blocks = builder.class_blocks
    configs = {size: builder.build_config(size) for size in _list_sizes(statistics, blocks)}

    max_rows, shared_bytes = max(configs), 0.0
    required_bytes = max(config.required_bytes for config in configs.values())
    if choice.feature_map == FeatureMap.IMPLICIT and needs_class_means(problem, configs.values()):
        shared_bytes = 8.0 * len(statistics.class_sizes) * statistics.row_count
    subject = f"This model, on {max_rows:,} rows,"
    min_bytes = result_bytes + shared_bytes + required_bytes
    require_memory(min_bytes, memory, subject, SMALLER_BASIS_ADVICE)

    matrix_source: MatrixSource = "class blocks"
    if not builder.shares_class_blocks:
        matrix_source = _choose_matrix_source(choice, precision, blocks, configs)
    if matrix_source == "class squares":
        square_bytes = sum(map(builder.estimate_matrix_bytes, statistics.class_sizes.values()))
        if square_bytes < min(available_bytes / 4, available_bytes - required_bytes):
            shared_bytes += square_bytes
        else:
            matrix_source = "computed"
    available_bytes -= shared_bytes

    # What the largest subproblem leaves goes to working sets, caches and concurrent subproblems.
    pair_copy_bytes = 8 * statistics.values_per_row * max_rows * statistics.is_pairwise
    free_bytes = max(0.8 * (available_bytes - required_bytes - pair_copy_bytes) - TILE_BYTES, 0)
    working_set_bytes = min(TILE_BYTES / 2 + free_bytes / 16, _MAX_WORKING_SET_BYTES)
    max_cache_bytes = free_bytes - 2 * working_set_bytes + TILE_BYTES
    for size, config in configs.items():
        if config.cache_bytes > max_cache_bytes:
            configs[size] = config.limit_cache(max_cache_bytes)
    footprint = max(config.required_bytes + config.cache_bytes for config in configs.values())
    footprint += pair_copy_bytes + min(2 * working_set_bytes, 32.0 * max_rows**2)
    max_concurrent = max(1, int(min(available_bytes / footprint, statistics.plane_count)))
    return Plan(
        feature_map=choice.feature_map,
        precision=precision,
        tol=tol,
        class_blocks=blocks,
        configs=configs,
        matrix_source=matrix_source,
        max_concurrent_subproblems=max_concurrent,
        working_set_bytes=working_set_bytes,
    )


def _list_sizes(statistics: ProblemStatistics, blocks: list[Classes]) -> set[int]:
    """Return the distinct row counts of the subproblems."""
    sizes = [sum(statistics.class_sizes[code] for code in block) for block in blocks]
    within_blocks = {size for size, block in zip(sizes, blocks, strict=True) if len(block) > 1}
    between_blocks = {first + second for first, second in combinations(sizes, 2)}
    return within_blocks | between_blocks or set(sizes)


def _choose_matrix_source(
    choice: SolverChoice, precision: str, blocks: list[Classes], configs: dict[int, SolverConfig]
) -> MatrixSource:
    """Return the fastest source of stored kernel matrices, ignoring its memory."""
    statistics, value_ns = choice.statistics, choice.profile.value_ns
    if not choice.feature_map.is_exact_kernel:
        return "computed"
    is_float32_rbf = choice.settings.kernel.kind == "rbf" and precision == "float32"
    if statistics.has_inner_products and is_float32_rbf and value_ns > thresholds.PRODUCTS_NS:
        return "inner products"
    has_pair_matrices = (
        statistics.is_pairwise
        and len(blocks) == len(statistics.class_sizes)
        and all(map(_computes_whole_matrix, configs.values()))
    )
    is_expensive = value_ns >= thresholds.CLASS_SQUARES_NS
    return "class squares" if has_pair_matrices and is_expensive else "computed"


def _computes_whole_matrix(config: SolverConfig) -> bool:
    if isinstance(config, DualConfig):
        return config.stores_matrix
    return config.algorithm != Algorithm.LBFGS
