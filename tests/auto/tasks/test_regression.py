import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import metrics

from twinsvm.auto.tasks.base import ValidationTargets
from twinsvm.auto.tasks.regression import RegressionTask
from twinsvm.fitted.rule import DecisionRule

TASK = RegressionTask(100.0, 20.0, (-np.inf, np.inf))


def fit_link(margins, targets, kind="value"):
    rule = DecisionRule(kind, 1, np.array([[0, -1]]), np.ones(1))
    validation = ValidationTargets(targets, np.ones(len(targets)))
    (slope, shift), predictions = TASK.fit_link(margins[:, None], rule, validation)
    assert_array_equal(predictions[:, 0], slope * margins + shift)
    return slope, shift.item()


def test_link_is_identity_despite_noise_and_outliers():
    margins, noise = np.random.default_rng(0).normal(size=(2, 500))
    targets = margins + 0.3 * noise
    margins[:3], targets[:3] = 8, -2
    assert fit_link(margins, targets) == (1, 0)


@pytest.mark.parametrize(("slope", "expected"), [(0.5, 0.5), (-1, 0), (3, 1.1)])
def test_link_corrects_clear_slope_within_bounds(slope, expected):
    margins, noise = np.random.default_rng(0).normal(size=(2, 2000))
    targets = slope * margins + 0.3 * noise
    assert_allclose(fit_link(margins, targets), (expected, 0), atol=0.06)


def test_link_supplies_offset_of_square_rule():
    targets = np.random.default_rng(0).normal(size=6)
    assert_allclose(fit_link(targets + 2.5, targets, "square"), (1, -2.5))


def test_metrics_match_scikit_learn_in_unit_of_target():
    targets, predictions, weights = np.random.default_rng(0).random((3, 50))
    validation = ValidationTargets(targets, weights / weights.mean())
    arguments = 100 + 20 * targets, 100 + 20 * predictions
    assert TASK.compute_metrics(predictions[:, None], validation) == pytest.approx(
        {
            "rmse": metrics.root_mean_squared_error(*arguments, sample_weight=weights),
            "mae": metrics.mean_absolute_error(*arguments, sample_weight=weights),
            "r2": metrics.r2_score(*arguments, sample_weight=weights),
        }
    )
