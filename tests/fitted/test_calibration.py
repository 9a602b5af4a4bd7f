import numpy as np
from numpy.testing import assert_allclose
from scipy.special import softmax

from twinsvm.fitted.calibration import couple_pairwise_odds


def test_coupling_is_exact_for_consistent_pairs():
    logits = np.random.default_rng(0).normal(size=(5, 4))
    class_pairs = np.array([(j, i) for i in range(4) for j in range(i + 1, 4)])
    odds = logits[:, class_pairs[:, 0]] - logits[:, class_pairs[:, 1]]
    assert_allclose(couple_pairwise_odds(odds, class_pairs, 4), softmax(logits, axis=1))
