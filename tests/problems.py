"""Random weighted problems, and helpers that compare a fitted model with the oracle."""

import numpy as np
import oracle
from numpy.testing import assert_allclose
from samples import generate_blobs
from sklearn.model_selection import GridSearchCV

from twinsvm import PathSearchCV
from twinsvm.runtime.resources import SERIAL

SPACES = [
    {"kernel": "linear"},
    {"kernel_map": "implicit"},
    {"kernel_map": "empirical"},
    {"kernel_map": "implicit", "n_landmarks": 12},
    {"kernel_map": "empirical", "n_landmarks": 12},
    {"kernel_map": "implicit", "kernel": "poly", "degree": 2, "coef0": 1.0},
    {"kernel_map": "empirical", "kernel": "laplacian"},
    {"kernel_map": "implicit", "kernel": "exponential"},
]


def make_weighted_problem(seed=0, classes=2):
    """Return X of a random shape with two identical rows, y, and uneven weights."""
    rng = np.random.default_rng(seed)
    n_rows = classes * rng.integers(10, 35)
    X, y = generate_blobs(n_rows, classes, n_columns=rng.integers(classes, 9), seed=seed)
    X[1], y[1] = X[0], y[0]
    return X + 1, y, rng.uniform(0.2, 3, n_rows)


def evaluate_planes(model, X):
    """Return f, with a column for each plane."""
    return model.predictor_.members[0].expansion.evaluate(X, SERIAL)


def compute_oracle_features(model, X):
    """Return the oracle's features of the training rows, and M for which ‖w‖² = wᵀMw."""
    basis = model.predictor_.members[0].expansion.basis if model.n_landmarks else None
    features, _, metric = oracle.compute_features(model.get_params(), X, X, basis)
    return features, metric


def compute_fingerprint(model, X, y, sample_weight=None):
    """Score a model by a number that shows any change in its objective or its predictions."""
    return model.objective_.sum() + model.score(X, y, sample_weight)


def assert_fast_path_matches_grid_search(estimator, grid, X, y, fit=None, **options):
    """Check that `PathSearchCV` takes its fast path, and gives `GridSearchCV`'s scores."""
    grid_search, path_search = (
        search(estimator, grid, cv=2, error_score="raise", **options).fit(X, y, **fit or {})
        for search in (GridSearchCV, PathSearchCV)
    )
    assert path_search.fallback_reason_ is None
    for key, expected in grid_search.cv_results_.items():
        if key.startswith("split"):
            assert_allclose(path_search.cv_results_[key], expected, atol=2e-4, err_msg=key)
