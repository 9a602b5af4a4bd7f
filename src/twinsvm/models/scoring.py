"""The `score` method of every estimator."""

import warnings

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, is_regressor
from sklearn.metrics import r2_score
from sklearn.utils.metadata_routing import MetadataRequest

from twinsvm.columns.labels import build_class_index
from twinsvm.models.validation import (
    Matrix,
    factorise_labels,
    validate_sample_weight,
    validate_target,
)
from twinsvm.runtime.arrays import Array, to_host
from twinsvm.runtime.formatting import format_values
from twinsvm.runtime.messages import InputError


class ScoreMixin:
    """Provides `score`, and requests `sample_weight`. It must precede scikit-learn's bases."""

    def score(
        self: BaseEstimator, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None
    ) -> float:
        """Return the accuracy of a classifier, or the R² of a regressor, on labelled rows.

        Parameters
        ----------
        X, y, sample_weight
            The rows, their true y and their weights, as `fit` takes them.

        Returns
        -------
        float
            The weighted score, which is 1 for perfect predictions.
        """
        predicted = to_host(self.predict(X))
        if not is_regressor(self):
            return compute_accuracy(y, predicted, self.classes_, sample_weight)
        target = validate_target(y, len(predicted))
        weights = validate_sample_weight(sample_weight, len(predicted))
        return float(r2_score(target, predicted, sample_weight=weights))

    def get_metadata_routing(self) -> MetadataRequest:
        """Request `sample_weight` by default, as scikit-learn's own estimators do."""
        requests = super().get_metadata_routing()  # type: ignore[misc]
        for method in (requests.fit, requests.score):
            if "sample_weight" in method.requests:
                method.add_auto_request("sample_weight")
        return requests


def compute_accuracy(y: Array, predicted: Array, classes: Array, sample_weight: Array) -> float:
    """Return the weighted fraction of `predicted` that equals `y`.

    A label matches a class that differs only in type, case or padding, as "1" matches 1 and " YES"
    matches "yes". A label that matches none of `classes` counts as an error.
    """
    predicted = to_host(predicted)
    labels, codes = factorise_labels(y, len(predicted))
    weights = validate_sample_weight(sample_weight, len(predicted))
    exact_index = {label: index for index, label in enumerate(classes.tolist())}
    loose_index = build_class_index(classes.tolist())
    indices = np.array(
        [exact_index.get(label, loose_index.find_index(str(label))) for label in labels.tolist()]
    )
    if (indices < 0).all():
        mismatch = (
            f"y has the labels {format_values(labels)}, but the model predicts "
            f"{format_values(classes)}."
        )
        if isinstance(labels[0], str) != isinstance(classes[0], str):
            raise InputError(f"{mismatch} Write the labels as in training.")
        warnings.warn(f"{mismatch} Every row counts as an error.", stacklevel=3)
    is_correct = (indices >= 0)[codes] & (classes[indices][codes] == predicted)
    return float(np.average(is_correct, weights=weights))
