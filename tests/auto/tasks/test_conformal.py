import numpy as np
import pytest
from scipy import sparse

from twinsvm.auto.tasks.conformal import HeldOutRows, calibrate_intervals
from twinsvm.runtime.messages import InputError


def make_rows(row_count, seed, get_deviations=lambda X, predictions: 1.0, width=5):
    rng, indices = np.random.default_rng(seed), np.arange(row_count)
    X, predictions = rng.normal(size=(row_count, width)), rng.normal(size=row_count)
    errors = abs(get_deviations(X, predictions) * rng.normal(size=row_count))
    return HeldOutRows(X, predictions, errors, np.ones(row_count), indices, 0 * indices)


def compute_half_widths(rows, new_rows, coverage=0.9):
    intervals, _ = calibrate_intervals(rows)
    errors = intervals.error_model.predict_errors(new_rows.features, new_rows.predictions)
    return intervals.get_multiple(coverage) * errors


@pytest.mark.parametrize(
    "get_deviations",
    [
        lambda X, predictions: np.exp(0.6 * predictions),
        lambda X, predictions: 0.2 + abs(X[:, 3]),
        lambda X, predictions: np.where(X[:, 1] > 0, 3, 1) * np.exp(0.3 * predictions),
    ],
    ids=["prediction", "magnitude of a feature", "both"],
)
@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array])
def test_intervals_cover_rows_of_low_and_high_noise(get_deviations, convert):
    rows, new = make_rows(2000, 0, get_deviations), make_rows(20_000, 1, get_deviations)
    is_covered = new.errors <= compute_half_widths(
        rows._replace(features=convert(rows.features)), new._replace(features=convert(new.features))
    )
    assert is_covered.mean() == pytest.approx(0.9, abs=0.02)
    for third in np.array_split(np.argsort(get_deviations(new.features, new.predictions)), 3):
        assert is_covered[third].mean() == pytest.approx(0.9, abs=0.05)


def test_intervals_cover_on_average_with_few_rows_and_many_features():
    new = make_rows(2000, 999, width=100)
    widths = [compute_half_widths(make_rows(29, seed, width=100), new) for seed in range(60)]
    assert np.mean(new.errors <= widths) == pytest.approx(0.9, abs=0.02)


def test_multiple_is_conformal_order_statistic():
    rows = make_rows(99, 0)
    intervals, expected_errors = calibrate_intervals(rows)
    scores = np.sort(rows.errors / expected_errors)
    for coverage, rank in (0.5, 50), (0.9, 90), (0.901, 91), (0.99, 99):
        assert intervals.get_multiple(coverage) == scores[rank - 1]
    with pytest.warns(UserWarning, match=r"0.995 needs 199 .* had 99\. .* is 0.99\.$"):
        assert intervals.get_multiple(0.995) == np.inf


def test_calibration_counts_groups_and_not_their_rows():
    groups = np.arange(800) // 100
    intervals, _ = calibrate_intervals(make_rows(800, 0)._replace(groups=groups))
    assert intervals.max_coverage == pytest.approx(8 / 9)


def test_calibration_follows_sample_weights():
    rows, is_noisy = make_rows(4000, 0), np.arange(4000) % 2 == 0
    rows = rows._replace(errors=np.where(is_noisy, 5, 1) * rows.errors)
    widths = compute_half_widths(rows._replace(weights=np.where(is_noisy, 1e-4, 1)), rows)
    assert widths.mean() == pytest.approx(1.645, rel=0.05)


def test_exact_predictions_get_intervals_of_zero_width():
    rows = make_rows(50, 0, lambda X, predictions: 0.0)
    assert not compute_half_widths(rows._replace(predictions=np.zeros(50)), rows).any()


@pytest.mark.parametrize("coverage", [0, 1, 90, -0.1, np.nan, "0.9", None, True])
def test_intervals_reject_invalid_coverage(coverage):
    with pytest.raises(InputError, match="coverage must be between 0 and 1"):
        calibrate_intervals(make_rows(20, 0))[0].get_multiple(coverage)


def test_intervals_are_wider_only_if_periods_differ_in_error():
    rows, periods = make_rows(3000, 0), np.arange(3000) // 300
    for noisy_factor, min_ratio, max_ratio in (1, 0.98, 1.03), (2.5, 1.2, 3):
        pooled = rows._replace(errors=rows.errors * np.where(periods % 4, 1, noisy_factor))
        widths = [
            compute_half_widths(each, rows) for each in (pooled._replace(periods=periods), pooled)
        ]
        assert min_ratio < widths[0].mean() / widths[1].mean() < max_ratio
