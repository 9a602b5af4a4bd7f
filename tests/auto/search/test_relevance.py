import numpy as np

from twinsvm.auto.search.relevance import learn_feature_weights


def test_feature_weights_separate_further_in_second_pass():
    X = np.random.default_rng(0).normal(size=(2800, 20))
    codes = (X[:, 0] * X[:, 1] > 0).astype(int)
    first = learn_feature_weights(X[:800], codes[:800, None])
    second = learn_feature_weights(X[800:], codes[800:, None], initial_weights=first)
    assert second[:2].min() / second[2:].max() > 2 * first[:2].min() / first[2:].max() > 2
