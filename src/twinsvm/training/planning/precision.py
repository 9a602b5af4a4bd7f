"""Derive a fit's floating-point precision and tolerance from its solver family."""

from twinsvm.training.planning import thresholds
from twinsvm.training.planning.plan import FeatureMap, ProblemStatistics, TrainingSettings
from twinsvm.training.planning.solver_choice import SolverChoice, SolverFamily


def get_required_precision(statistics: ProblemStatistics, settings: TrainingSettings) -> str:
    """Return "float32" or "float64", or "auto" if it depends on the kernel values."""
    is_small = (
        statistics.row_count <= thresholds.FLOAT64_ROWS
        and statistics.row_count * statistics.values_per_row <= thresholds.FLOAT64_VALUES
        and not statistics.scoring_only
    )
    if settings.precision == "auto" and (is_small or settings.tol < thresholds.FLOAT64_TOL):
        return "float64"
    return settings.precision


def choose_precision(choice: SolverChoice) -> str:
    """Return the dtype of the kernel values, or of the raw features, during training."""
    precision = get_required_precision(choice.statistics, choice.settings)
    if precision != "auto":
        return precision
    if _amplifies_rounding(choice):
        return "float64"
    max_theta_norm = choice.problem.max_C * choice.statistics.weight_norm
    is_accurate = choice.profile.float32_error * max_theta_norm < thresholds.MAX_FLOAT32_ERROR
    is_resolved = choice.profile.variation >= thresholds.MIN_KERNEL_VARIATION
    return "float32" if is_accurate and is_resolved else "float64"


def choose_tolerance(choice: SolverChoice) -> float:
    """Return `tol`, reduced where a solver that only reaches it would change the predictions.

    L-BFGS stops early at a large C. With a nearly constant kernel, f differs between rows by about
    C·rows·variation, while a smooth objective within `tol` of its minimum leaves an error of √tol
    in the bias.
    """
    tol, variation = choice.settings.tol, choice.profile.variation
    if choice.family is SolverFamily.EMPIRICAL:
        stiff_C = thresholds.LBFGS_STIFF_C
        reduced_tol = tol * stiff_C / max(choice.empirical_C, stiff_C)
        return min(tol, max(reduced_tol, thresholds.LBFGS_MIN_TOL))
    is_implicit = choice.feature_map in (FeatureMap.IMPLICIT, FeatureMap.NYSTROEM)
    is_nearly_constant = 0 < variation < thresholds.MIN_KERNEL_VARIATION
    if not (is_implicit and is_nearly_constant and choice.problem.form == "smooth"):
        return tol
    f_range = choice.problem.max_C * choice.statistics.row_count * variation
    return min(tol, max((0.003 * min(f_range, 1)) ** 2, 1e-20))


def _amplifies_rounding(choice: SolverChoice) -> bool:
    """Return whether the solver factorises K, or forms a Hessian that squares its condition."""
    if choice.family is SolverFamily.EMPIRICAL:
        return not choice.is_lbfgs_faster
    if choice.feature_map == FeatureMap.IMPLICIT:
        return choice.family is SolverFamily.PRIMAL or choice.problem.has_squared_rows
    has_kernel_features = choice.feature_map in (FeatureMap.EMPIRICAL, FeatureMap.REDUCED)
    return has_kernel_features or choice.problem.is_joint
