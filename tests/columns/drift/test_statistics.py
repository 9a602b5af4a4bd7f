"""The two-sample tests, against SciPy's."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from twinsvm.columns.drift.statistics import compare_fractions, compare_frequencies


@given(st.lists(st.integers(1, 300), min_size=4, max_size=4))
def test_compare_fractions_bounds_exact_p_value(cells):
    a, b, c, d = cells
    size, p_value = compare_fractions(a, a + b, c, c + d)
    assert size == pytest.approx(abs(a / (a + b) - c / (c + d)))
    tails = [stats.fisher_exact([[a, b], [c, d]], side).pvalue for side in ("less", "greater")]
    assert p_value >= min(tails) * (1 - 1e-9)
    if size >= 0.1:
        result = stats.chi2_contingency([[a, b], [c, d]], False, "log-likelihood")
        assert p_value == pytest.approx(np.exp(-result.statistic / 2))


def test_compare_frequencies_matches_g_test_with_rare_categories_pooled():
    counts = np.array([[500, 300, 200, 400, 590, 6, 4], [30, 30, 40, 55, 42, 0, 3]])
    size, p_value = compare_frequencies(counts, np.array([0, 3]), np.array([6]))
    tables = counts[:, :3], [[400, 590, 10], [55, 42, 3]]
    expected = [stats.chi2_contingency(each, False, "log-likelihood").pvalue for each in tables]
    assert size == pytest.approx([0.2, 0.17])
    assert p_value == pytest.approx(expected)
