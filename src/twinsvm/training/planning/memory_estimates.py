"""Estimates of the memory that a fit needs, and the checks of those against the budget."""

from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.memory import require_memory
from twinsvm.runtime.messages import Option
from twinsvm.training.planning import thresholds
from twinsvm.training.planning.plan import FeatureMap, ProblemStatistics, TrainingSettings

ROW_BYTES = 2 * 160
"""A solver's vectors for one row, for two concurrent planes."""
ROW_LOSS_BYTES = 120
"""One row's own loss on one plane: unscaled, scaled, and as a dictionary key."""
TILE_BYTES = 16e6
"""Kernel tiles and small working sets, which do not grow with the data."""
_PLANE_BYTES, _OUTPUT_BYTES = 120, 60  # The records of a plane, and of each of its outputs.
_LBFGS_ROW_BYTES, _LBFGS_MATRICES = 1000, 14  # Its vectors per row; its rank × rank matrices.

SMALLER_BASIS_ADVICE = (
    t"Raise {Option('memory')}, or set {Option('n_landmarks')} (such as 1000, or fewer than now) "
    t"to fit a kernel model on a smaller basis."
)
_FEWER_PLANES_ADVICE = (
    t"Raise {Option('memory')}, or set {Option('multi_class', 'ovr')}, which needs one plane for "
    t"each class."
)


def count_concurrent_factorisations(size: int) -> int:
    """Return how many planes may factorise a `size` × `size` matrix concurrently."""
    return 2 if size <= thresholds.CONCURRENT_FACTORISATION_ROWS else 1


def estimate_square_bytes(size: int, *, shared: int = 0, per_plane: int = 0) -> float:
    """Return the bytes of `size` × `size` float64 matrices, some shared and some per plane."""
    return 8.0 * size**2 * (shared + per_plane * count_concurrent_factorisations(size))


def estimate_lbfgs_bytes(row_count: int, rank: int) -> float:
    """Return the bytes of L-BFGS's vectors, its low-rank factor and its square matrices."""
    row_bytes = _LBFGS_ROW_BYTES + 4 * rank
    return row_count * row_bytes + estimate_square_bytes(rank, shared=_LBFGS_MATRICES)


def estimate_copy_bytes(feature_map: FeatureMap, statistics: ProblemStatistics) -> float:
    """Return the bytes of the fit's copies of X: merged, and in the kernel evaluator's layout.

    They reduce the memory for everything else, but never cause a fit to be rejected.
    """
    copy_count = statistics.is_merged + feature_map.is_exact_kernel
    return 8.0 * statistics.values_per_row * statistics.row_count * copy_count


def estimate_result_bytes(
    statistics: ProblemStatistics, problem: PlaneProblem, settings: TrainingSettings
) -> float:
    """Return the bytes of the fitted planes, which for class pairs is quadratic in the classes."""
    class_count, plane_count = len(statistics.class_sizes), statistics.plane_count
    row_count, is_pairwise = statistics.row_count, statistics.is_pairwise
    outputs_per_plane = statistics.model_count * problem.direction_count
    if settings.kernel.kind == "linear":
        coefficient_count = plane_count * statistics.column_count
    else:
        max_basis = settings.n_landmarks or row_count
        basis_size = sum(min(size, max_basis) for size in statistics.class_sizes.values())
        basis_size = basis_size if is_pairwise else min(basis_size, max_basis)
        planes_per_row = 2 * plane_count // class_count if is_pairwise else plane_count
        coefficient_count = 2 * planes_per_row * basis_size  # Dropping unused rows makes a copy.
    loss_bytes = 2 * statistics.model_count * class_count * problem.loss.table.nbytes
    if problem.has_row_losses:
        rows_per_plane = 2 * row_count // class_count if is_pairwise else row_count
        loss_bytes = ROW_LOSS_BYTES * statistics.model_count * plane_count * rows_per_plane
    record_bytes = plane_count * (_PLANE_BYTES + outputs_per_plane * _OUTPUT_BYTES)
    return float(8 * outputs_per_plane * coefficient_count + loss_bytes + record_bytes)


def require_result_memory(
    statistics: ProblemStatistics, problem: PlaneProblem, settings: TrainingSettings, memory: float
) -> None:
    """Raise MemoryLimitError if the fitted planes alone exceed `memory`."""
    class_count, is_pairwise = len(statistics.class_sizes), statistics.is_pairwise
    subject = f"Storing {statistics.plane_count:,} planes for {class_count:,} classes"
    # Solving needs memory too. If the pairs leave almost none, they are the cause to report.
    size = estimate_result_bytes(statistics, problem, settings) * (1.1 if is_pairwise else 1)
    advice = _FEWER_PLANES_ADVICE if is_pairwise else SMALLER_BASIS_ADVICE
    require_memory(size, memory, subject, advice)


def require_row_loss_memory(loss_count: int, plane_count: int, memory: float) -> None:
    """Raise MemoryLimitError if `loss_count` per-row losses exceed `memory`."""
    subject = f"Storing a loss for each row of {plane_count:,} planes"
    advice = t"Raise {Option('memory')}, or use fewer rows or classes."
    require_memory(ROW_LOSS_BYTES * loss_count, memory, subject, advice)
