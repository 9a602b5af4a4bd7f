"""The dual problem's formulas for one coordinate, and their sums over the rows, compiled.

    maximise over lo ≤ θ ≤ hi   tᵀθ − ½θᵀQθ − Σ εᵢ|θᵢ| − ½Σ ρᵢθᵢ²,   Qᵢⱼ = Kᵢⱼ + uᵢ + uⱼ

`table` is a `Loss.table` with a column for each row, and `residual` is t − Qθ, which is t − f.
The duality gap is a sum over the rows. `coordinate.cu` repeats the first three functions.
"""

import numpy as np

from twinsvm.objectives.losses import EPSILON, LOWER, RHO, TARGET, UPPER
from twinsvm.runtime.arrays import FloatArray, Index
from twinsvm.runtime.jit import compile_function, compile_inline

_TINY = 1e-100


@compile_inline
def maximise_coordinate(residual: float, curvature: float, table: FloatArray, i: Index) -> float:
    """Return the θ that maximises θ·residual − ε|θ| − ½(curvature + ρ)θ² within row i's bounds."""
    thresholded = residual - min(max(residual, -table[EPSILON, i]), table[EPSILON, i])
    unclipped = thresholded / max(curvature + table[RHO, i], _TINY)
    return float(min(max(unclipped, table[LOWER, i]), table[UPPER, i]))


@compile_inline
def compute_gain(old: float, new: float, residual: float, table: FloatArray, i: Index) -> float:
    """Return the increase of θ·residual − ε|θ| − ½ρθ² from θ = `old` to θ = `new`."""
    smooth_part = (new - old) * (residual - 0.5 * table[RHO, i] * (new + old))
    return float(smooth_part - table[EPSILON, i] * (abs(new) - abs(old)))


@compile_inline
def compute_kkt_interval(theta: float, table: FloatArray, i: Index) -> tuple[float, float]:
    """Return the interval of residuals for which θᵢ satisfies the optimality (KKT) conditions."""
    epsilon, centre = table[EPSILON, i], table[RHO, i] * theta
    low = centre + (epsilon if theta > 0 else -epsilon)
    high = centre + (epsilon if theta >= 0 else -epsilon)
    return low if theta > table[LOWER, i] else -np.inf, high if theta < table[UPPER, i] else np.inf


@compile_inline
def compute_smooth_interval(
    theta: float, table: FloatArray, i: Index, direction: float
) -> tuple[float, float]:
    """Return the interval around θᵢ that ends at its bounds, or at the kink that ε puts at zero.

    At the kink itself, it is the interval on the side that has the sign of `direction`.
    """
    side, kink = theta if theta != 0 else direction, table[EPSILON, i] - _TINY
    low = 0.0 if min(side, kink) >= 0 else table[LOWER, i]
    high = 0.0 if min(-side, kink) >= 0 else table[UPPER, i]
    return low, high


@compile_inline
def compute_momentum(rounds_since_restart: int) -> float:
    """Return Nesterov's momentum coefficient."""
    return max(rounds_since_restart - 1, 0) / (rounds_since_restart + 2)


@compile_function
def compute_duality_gap(table: FloatArray, theta: FloatArray, residual: FloatArray) -> float:
    """Return the primal objective minus the dual."""
    gap = 0.0
    for i in range(len(theta)):
        maximiser = maximise_coordinate(residual[i], 0.0, table, i)
        gap += compute_gain(theta[i], maximiser, residual[i], table, i)
    return gap


@compile_function
def compute_violations(table: FloatArray, theta: FloatArray, residual: FloatArray) -> FloatArray:
    """Return how far each residual is outside its KKT interval; negative if it is inside."""
    violations = np.empty(len(theta))
    for i in range(len(theta)):
        low, high = compute_kkt_interval(theta[i], table, i)
        violations[i] = max(residual[i] - high, low - residual[i])
    return violations


@compile_inline
def compute_dual_increase(
    table: FloatArray,
    old_theta: FloatArray,
    old_residual: FloatArray,
    theta: FloatArray,
    residual: FloatArray,
) -> float:
    """Return the increase of the dual between two points, with any other variables fixed."""
    total = 0.0
    for i in range(len(theta)):
        mean_residual = 0.5 * (old_residual[i] + residual[i])
        total += compute_gain(old_theta[i], theta[i], mean_residual, table, i)
    return total


@compile_function
def compute_dual_objective(table: FloatArray, theta: FloatArray, residual: FloatArray) -> float:
    """Return the dual objective: its increase from θ = 0, where the residuals are the targets."""
    total = 0.0
    for i in range(len(theta)):
        total += compute_gain(0.0, theta[i], 0.5 * (table[TARGET, i] + residual[i]), table, i)
    return total


@compile_function
def compute_shrinking_threshold(violations: FloatArray) -> float:
    """Return the violation below which a row is inactive, that is, unlikely to change soon.

    It is minus half the root mean square of the positive violations.
    """
    total = count = 0.0
    for i in range(len(violations)):
        excess = max(violations[i], 0.0)
        total, count = total + excess * excess, count + (1.0 if excess > 0 else 0.0)
    return float(-0.5 * np.sqrt(total / max(count, 1.0)))


@compile_function
def compute_warm_start(old_table: FloatArray, theta: FloatArray, table: FloatArray) -> FloatArray:
    """Return a feasible θ for the loss `table`, from the solution for `old_table`.

    A θ at a bound usually stays there along a path of C, so it starts at the new bound.
    """
    start = np.empty(len(theta))
    for i in range(len(theta)):
        start[i] = min(max(theta[i], table[LOWER, i]), table[UPPER, i])
        for bound in (LOWER, UPPER):
            if theta[i] == old_table[bound, i] != 0 and abs(table[bound, i]) < np.inf:
                start[i] = table[bound, i]
    return start
