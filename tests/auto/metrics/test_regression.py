import numpy as np
import pytest
from scipy import stats

from twinsvm.auto.metrics.regression import RegressionPredictions, compute_metrics_with_intervals


def build_rows(truth, predicted):
    return RegressionPredictions(np.asarray(truth), np.asarray(predicted), np.ones(len(truth)))


@pytest.mark.parametrize("group_size", [1, 4])
def test_intervals_cover_population_values(group_size):
    rng, groups = np.random.default_rng(0), np.repeat(np.arange(200), group_size)
    expected = {"rmse": 2**0.5, "mae": 1, "r2": 1 - 2 / 6}  # Of Laplace errors with scale 1.
    covered_counts = dict.fromkeys(expected, 0)
    for _ in range(50):
        predicted = rng.normal(0, 2, 200)[groups]
        rows = build_rows(predicted + rng.laplace(size=200)[groups], predicted)
        for name, metric in compute_metrics_with_intervals(rows, groups, 1).items():
            covered_counts[name] += metric.interval[0] < expected[name] < metric.interval[1]
            assert np.ptp(metric.interval) < 0.7 * expected[name]
    assert min(covered_counts.values()) >= stats.binom(50, 0.95).ppf(0.01)


def test_beats_baseline_compares_errors_on_same_rows():
    rng = np.random.default_rng(0)
    predicted = rng.normal(size=1000)
    noise = rng.standard_t(3, 1000) + 18 * (np.arange(1000) == 0)
    rmse = compute_metrics_with_intervals(build_rows(predicted + noise, predicted), None, 1)["rmse"]
    assert rmse.interval[0] < rmse.baseline < rmse.interval[1]
    assert rmse.beats_baseline


def test_metrics_of_exact_predictions_and_equal_targets_are_finite_or_none():
    exact = compute_metrics_with_intervals(build_rows([1.0, 2, 4], [1.0, 2, 4]), None, 1)
    assert [metric.value for metric in exact.values()] == [0, 0, 1]
    assert exact["rmse"].beats_baseline
    constant = compute_metrics_with_intervals(build_rows([0.1] * 3, [0.0, 1, 2]), None, 1)
    assert (constant["r2"].value, constant["r2"].interval) == (None, None)
    assert constant["rmse"].beats_baseline is False
