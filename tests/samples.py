"""Generated data for the tests."""

import numpy as np
from sklearn.datasets import make_classification


def generate_blobs(n_rows=90, n_classes=2, n_columns=4, seed=0, standard_deviation=1.0):
    """Return overlapping Gaussian classes of nearly equal size, in no order."""
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    centres = 2.2 * np.eye(n_classes, n_columns) + 0.3 * rng.normal(size=(n_classes, n_columns))
    return centres[y] + standard_deviation * rng.normal(size=(n_rows, n_columns)), y


def generate_clusters(n_rows, n_columns=10, n_classes=2, seed=0):
    """Return classes of two clusters each, which no line separates."""
    return make_classification(
        n_rows, n_columns, n_informative=5, n_classes=n_classes, random_state=seed
    )


def create_exact_model(model, **settings):
    """Return a model that is solved almost exactly."""
    return model(**settings, **({"tol": 1e-10} if hasattr(model, "tol") else {}))
