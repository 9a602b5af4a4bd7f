"""Significance tests for comparing classifiers. Every test is two-sided."""

from itertools import combinations

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import stats

from twinsvm.runtime.arrays import FloatArray

SIGNIFICANCE_LEVEL = 0.05
_DECIMALS = 12  # Scores that differ only by the order of a sum must count as tied.


def compute_differences(a: ArrayLike, b: ArrayLike) -> FloatArray:
    """Return a − b without rounding error."""
    return np.asarray(np.round(np.subtract(a, b), _DECIMALS), dtype=float)


def compute_paired_t_p_value(a: ArrayLike, b: ArrayLike, overlap: float = 0.0) -> float:
    """Return the p-value of the paired t-test, or NaN for fewer than two pairs.

    Folds share training rows, so their scores vary less than independent ones would. With
    `overlap` = test rows / training rows, the variance of the mean difference is taken to be
    s²·(1/k + overlap), not s²/k: the correction of Nadeau and Bengio.

    Examples
    --------
    >>> [round(compute_paired_t_p_value([3, 4, 6], [1, 1, 2], overlap), 3) for overlap in (0, 0.5)]
    [0.035, 0.081]
    """
    differences = compute_differences(a, b)
    if len(differences) < 2:
        return np.nan
    if np.ptp(differences) == 0:
        return float(differences[0] == 0)
    t = differences.mean() / np.sqrt(differences.var(ddof=1) * (1 / len(differences) + overlap))
    return float(2 * stats.t.sf(abs(t), len(differences) - 1))


def count_win_tie_loss(differences: ArrayLike) -> tuple[int, int, int]:
    """Count the positive, zero and negative differences.

    Examples
    --------
    >>> count_win_tie_loss([0.1, 0, -0.2, 0.3])
    (2, 1, 1)
    """
    signs = np.sign(differences).tolist()
    return signs.count(1), signs.count(0), signs.count(-1)


def compute_mean_ranks(means: pd.DataFrame) -> pd.Series:
    """Return each model's mean rank over the data sets (the rows), best first; 1 is the highest."""
    return means.round(_DECIMALS).rank(axis=1, ascending=False).mean().sort_values(kind="stable")


def compute_friedman_p_value(means: pd.DataFrame) -> float:
    """Return the p-value of Friedman's test, or NaN without three models and two data sets."""
    scores = means.round(_DECIMALS).to_numpy()
    if scores.shape[0] < 2 or scores.shape[1] < 3:
        return np.nan
    if not np.ptp(scores, axis=1).any():
        return 1.0
    return float(stats.friedmanchisquare(*scores.T).pvalue)


def adjust_p_values(p_values: ArrayLike) -> FloatArray:
    """Adjust p-values for multiple testing, by Holm's step-down method.

    Examples
    --------
    >>> adjust_p_values([0.04, 0.01, 0.03]).tolist()
    [0.06, 0.03, 0.06]
    """
    p = np.asarray(p_values, dtype=float)
    order, adjusted = np.argsort(p), np.empty(len(p))
    adjusted[order] = np.maximum.accumulate(p[order] * np.arange(len(p), 0, -1))
    return np.minimum(adjusted, 1)


def run_wilcoxon_tests(means: pd.DataFrame) -> pd.DataFrame:
    """Return the signed-rank test over the data sets for each pair of models: a, b, p, p_holm."""
    pairs = pd.DataFrame(list(combinations(means.columns, 2)), columns=["a", "b"])
    differences = [compute_differences(means[a], means[b]) for a, b in pairs.to_numpy()]
    p = [
        float(stats.wilcoxon(difference[difference != 0]).pvalue) if difference.any() else 1.0
        for difference in differences
    ]
    return pairs.assign(p=p, p_holm=adjust_p_values(p))


def find_cliques(order: list[str], pairs: pd.DataFrame) -> list[tuple[int, int]]:
    """Return the first and last index of each longest run of models with no significant pair."""
    significant_pairs = {
        frozenset(pair)
        for pair in pairs.loc[pairs.p_holm < SIGNIFICANCE_LEVEL, ["a", "b"]].to_numpy()
    }
    cliques: list[tuple[int, int]] = []
    for first in range(len(order)):
        last = first
        while last + 1 < len(order) and not any(
            frozenset((name, order[last + 1])) in significant_pairs
            for name in order[first : last + 1]
        ):
            last += 1
        if last > first and (not cliques or last > cliques[-1][1]):
            cliques.append((first, last))
    return cliques
