import numpy as np
import pytest
from numpy.testing import assert_allclose

from twinsvm.auto.metrics.predictions import Predictions


@pytest.mark.filterwarnings("error")
def test_per_class_scores_cover_both_classes_without_warning():
    truth, predicted = np.array([0, 0, 0, 0, 1, 1]), np.array([0, 0, 0, 1, 1, 0])
    rows = Predictions(np.arange(2), truth, predicted, None, np.zeros((6, 2)), np.ones(6), 1)
    assert_allclose(rows.per_class.recall, [3 / 4, 1 / 2])
    assert rows.balanced_accuracy == pytest.approx(5 / 8)
