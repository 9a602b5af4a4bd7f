"""Two-sample likelihood-ratio tests of counts, which allow for the sampling error of both."""

from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, xlogy

from twinsvm.runtime.arrays import Array, FloatArray, IntArray

_MIN_DIFFERENCE = 0.1
_MIN_EXPECTED_COUNT = 5


class Difference(NamedTuple):
    """How far two samples differ."""

    size: Array
    """The difference between two fractions, from 0 to 1."""
    p_value: Array
    """It is 1 if `size` is negligible, however many rows show it."""


def compare_fractions(count: Array, total: Array, new_count: Array, new_total: Array) -> Difference:
    """Compare count / total with new_count / new_total, element by element.

    The p-value is the Chernoff bound exp(-G / 2), which is conservative also for small counts.

    Examples
    --------
    >>> size, p_value = compare_fractions(500, 1000, 80, 100)
    >>> round(float(size), 2), bool(p_value < 1e-7)
    (0.3, True)
    """

    def compute_likelihood(k: Array, n: Array) -> FloatArray:
        return xlogy(k, k) + xlogy(n - k, n - k) - xlogy(n, n)

    size = abs(count / np.maximum(total, 1) - new_count / np.maximum(new_total, 1))
    size = size * (np.minimum(total, new_total) > 0)
    if not (is_large := size >= _MIN_DIFFERENCE).any():
        return Difference(size, np.ones_like(size))
    pooled = compute_likelihood(count + new_count, total + new_total)
    gain = compute_likelihood(count, total) + compute_likelihood(new_count, new_total) - pooled
    return Difference(size, np.where(is_large, np.exp(-gain), 1.0))


def compare_distributions(
    counts: IntArray, new_counts: IntArray, non_integer_counts: IntArray
) -> Difference:
    """Compare each row's distribution functions, given as `TableSummary.edge_counts`.

    If most values of both samples equal the median, the other values are also compared by
    themselves. A change of unit in a column that is mostly zero would otherwise be negligible.
    However few those values are, they differ if most are among `non_integer_counts`, which counts
    the new values that are not integers in each column that had only integers.
    """

    def exclude_median(each: IntArray) -> IntArray:
        return each[:, 2:] - (each[:, 1:2] - each[:, :1]) * (each[:, 2:] >= each[:, 1:2])

    def compare(old: IntArray, new: IntArray) -> FloatArray:
        return np.array(compare_fractions(old[:, :-1], old[:, -1:], new[:, :-1], new[:, -1:]))

    sizes, p_values = compare(counts[:, 2:], new_counts[:, 2:])
    size, p_value = sizes.max(axis=1), p_values.min(axis=1)
    others, new_others = exclude_median(counts), exclude_median(new_counts)
    rows = (2 * others[:, -1] < counts[:, -1]) & (2 * new_others[:, -1] < new_counts[:, -1])
    p_value[rows] = np.minimum(p_value[rows], compare(others[rows], new_others[rows])[1].min(1))
    p_value[rows & (2 * non_integer_counts > new_others[:, -1])] = 0
    return Difference(size, p_value)


def compare_frequencies(counts: Array, starts: IntArray, rare_slots: IntArray) -> Difference:
    """Compare each column's categories by a G-test. The size is the total variation distance.

    `counts` has a row for each sample, in which the categories of column i begin at `starts[i]`.
    Rare categories are pooled. They are chosen by both samples together, because those that are
    frequent in only one would regress to the mean in the other. The counts at `rare_slots`, which
    are sums over unseen categories, are always pooled.
    """
    columns = np.repeat(np.arange(len(starts)), np.diff(starts, append=counts.shape[1]))
    totals = np.add.reduceat(counts, starts, axis=1)
    smaller_fractions = totals.min(axis=0) / np.maximum(totals.sum(axis=0), 1)
    is_frequent = counts.sum(axis=0) * smaller_fractions[columns] >= _MIN_EXPECTED_COUNT
    is_frequent[rare_slots] = False
    rare_counts = np.add.reduceat(counts * ~is_frequent, starts, axis=1)
    counts = np.hstack([counts[:, is_frequent], rare_counts])
    columns = np.concatenate([columns[is_frequent], np.arange(len(starts))])
    totals = np.maximum(totals[:, columns], 1)
    fractions, pooled = counts / totals, counts.sum(axis=0) / totals.sum(axis=0)
    size = np.bincount(columns, abs(fractions[0] - fractions[1])) / 2 * (smaller_fractions > 0)
    terms = (xlogy(counts, fractions) - xlogy(counts, pooled)).sum(axis=0)
    degrees = (np.bincount(columns, pooled > 0) - 1).clip(1)
    p_value = chdtrc(degrees, 2 * np.bincount(columns, terms).clip(0))
    return Difference(size, np.where(size >= _MIN_DIFFERENCE, p_value, 1.0))
