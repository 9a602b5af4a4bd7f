from itertools import product

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

from twinsvm.experiments import statistics


@pytest.mark.parametrize("seed", range(5))
def test_paired_t_matches_scipy(seed):
    a, b = np.random.default_rng(seed).random((2, 10))
    assert statistics.compute_paired_t_p_value(a, b) == pytest.approx(stats.ttest_rel(a, b).pvalue)


def test_corrected_t_matches_closed_form():
    # Differences 2, 3, 4 have mean 3 and variance 1; with 2 degrees, p = 1 − t/√(2 + t²).
    t = 3 / np.sqrt(1 / 3 + 1 / 2)
    p = statistics.compute_paired_t_p_value([3, 4, 6], [1, 1, 2], overlap=1 / 2)
    assert p == pytest.approx(1 - t / np.sqrt(2 + t**2))


def test_paired_t_handles_zero_variance():
    assert statistics.compute_paired_t_p_value([0.1 + 0.2, 0.5], [0.3, 0.5]) == 1
    assert statistics.compute_paired_t_p_value([0.9, 0.8], [0.8, 0.7]) == 0
    assert np.isnan(statistics.compute_paired_t_p_value([0.9], [0.8]))


def test_friedman_and_ranks_match_worked_example():
    # Rank sums 5, 8, 11 give χ² = 12/(4·3·4)·210 − 3·4·4 = 4.5, and p = exp(−χ²/2).
    means = pd.DataFrame([[9, 8, 7], [9, 8, 7], [8, 9, 7], [9, 7, 8]], columns=[*"abc"]) / 10
    assert statistics.compute_mean_ranks(means).to_dict() == {"a": 1.25, "b": 2.0, "c": 2.75}
    assert statistics.compute_friedman_p_value(means) == pytest.approx(np.exp(-2.25))


def test_ranks_ignore_rounding_error():
    means = pd.DataFrame({"a": [0.1 + 0.2] * 3, "b": [0.3] * 3, "c": [0.3] * 3})
    assert statistics.compute_mean_ranks(means).tolist() == [2, 2, 2]
    assert statistics.compute_friedman_p_value(means) == 1
    assert statistics.run_wilcoxon_tests(means).p_holm.tolist() == [1, 1, 1]


def test_wilcoxon_matches_exact_enumeration():
    means = pd.DataFrame(np.random.default_rng(1).random((8, 3)), columns=[*"abc"])
    means.loc[0, "b"] = means.loc[0, "a"]
    for a, b, p, _ in statistics.run_wilcoxon_tests(means).to_numpy():
        gaps = (means[a] - means[b]).loc[lambda gap: gap != 0]
        ranks = gaps.abs().rank().to_numpy()
        sums = np.array(list(product([-1, 1], repeat=len(ranks)))) @ ranks
        assert p == pytest.approx(np.mean(abs(sums) >= abs(np.sign(gaps) @ ranks)))


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(st.lists(st.floats(0, 0.2), min_size=1, max_size=8))
def test_holm_matches_step_down_procedure(p):
    rejected = []
    for step, place in enumerate(np.argsort(p)):
        if p[place] * (len(p) - step) >= 0.05:
            break
        rejected.append(place)
    assert set(np.flatnonzero(statistics.adjust_p_values(p) < 0.05)) == set(rejected)


@pytest.mark.parametrize(
    ("apart", "runs"),
    [
        ([], [(0, 3)]),
        (["ad"], [(0, 2), (1, 3)]),
        (["bc"], [(0, 1), (2, 3)]),
        (["ab", "bc", "cd"], []),
    ],
)
def test_cliques_exclude_significant_pairs(apart, runs):
    rows = [(b, a, 0.01) for a, b in apart] + [("a", "c", 0.5)]
    pairs = pd.DataFrame(rows, columns=["a", "b", "p_holm"])
    assert statistics.find_cliques([*"abcd"], pairs) == runs
