"""95% confidence intervals for held-out scores, with weights and dependent rows.

Each function takes `groups`, which are equal for dependent rows, and `inflation`, which multiplies
the variance because the training sets of cross-validation overlap.
"""

from collections.abc import Callable

import numpy as np
from scipy import stats

from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray

type Interval = tuple[float, float]

_Z = float(stats.norm.ppf(0.975))
_JACKKNIFE_BLOCKS = 20


def compute_accuracy_interval(
    is_correct: BoolArray, weights: FloatArray, groups: IntArray | None, inflation: float
) -> Interval:
    """Return Wilson's interval for the weighted fraction of correct predictions."""
    accuracy = float(np.average(is_correct, weights=weights))
    size = _compute_effective_size(weights)
    if groups is not None:
        # Korn and Graubard: the number of independent rows that gives the variance of these groups.
        groups = np.unique_inverse(groups).inverse_indices
        residuals = np.bincount(groups, weights * (is_correct - accuracy))
        variance = np.sum(residuals**2) / weights.sum() ** 2
        min_size = _compute_effective_size(np.bincount(groups, weights).astype(np.float64))
        matched_size = accuracy * (1 - accuracy) / variance if variance > 0 else 0
        size = min(size, max(min_size, matched_size))
        size *= (_Z / _compute_t_quantile(int(groups.max()))) ** 2
    return _compute_wilson_interval(accuracy, size / inflation)


def compute_jackknife_interval(
    score: Callable[[BoolArray], float | None],
    value: float,
    bounds: Interval,
    influence: FloatArray,
    groups: IntArray | None,
    inflation: float,
) -> Interval | None:
    """Return an interval for any score by the block jackknife, or None with too few blocks.

    `score` takes a mask of the rows to keep, `value` is its result on all rows, and `influence` is
    each row's weight in it. A score with finite `bounds` is treated as a proportion of that range
    and gets Wilson's interval, which has a positive width even for a perfect score.
    """
    units = np.arange(len(influence)) if groups is None else np.unique_inverse(groups)[1]
    blocks = (np.random.default_rng(0).permutation(units.max() + 1) % _JACKKNIFE_BLOCKS)[units]
    if blocks.max() == 0:
        return None
    replicates = [score(blocks != block) for block in range(blocks.max() + 1)]
    defined = [replicate for replicate in replicates if replicate is not None]
    if len(defined) < 2:
        return None
    variance, (low, high) = (len(defined) - 1) * float(np.var(defined)), bounds
    quantile = _compute_t_quantile(len(defined) - 1)
    if np.isinf(high - low):
        half_width = quantile * float(np.sqrt(inflation * variance))
        return max(value - half_width, low), min(value + half_width, high)

    proportion = float(np.clip((value - low) / (high - low), 0, 1))
    if variance > 1e-20 and 0 < proportion < 1:
        size = proportion * (1 - proportion) * (high - low) ** 2 / variance * (_Z / quantile) ** 2
        size = min(size, _compute_effective_size(influence))
    else:
        size = _compute_effective_size(np.bincount(units, influence).astype(np.float64))
    lower, upper = _compute_wilson_interval(proportion, size / inflation)
    return low + lower * (high - low), low + upper * (high - low)


def _compute_wilson_interval(proportion: float, size: float) -> Interval:
    centre = proportion + _Z**2 / (2 * size)
    half_width = _Z * np.sqrt(proportion * (1 - proportion) / size + (_Z / (2 * size)) ** 2)
    low, high = np.array([centre - half_width, centre + half_width]) / (1 + _Z**2 / size)
    return float(np.clip(low, 0, proportion)), float(np.clip(high, proportion, 1))


def _compute_t_quantile(degrees_of_freedom: int) -> float:
    return float(stats.t.ppf(0.975, max(1, degrees_of_freedom)))


def _compute_effective_size(weights: FloatArray) -> float:
    """Return Kish's effective sample size."""
    return float(1 / np.sum((weights / weights.sum()) ** 2))
