"""scikit-learn's scorers, applied to predictions that are already computed."""

import re
from collections.abc import Callable

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.metrics import get_scorer

from twinsvm.runtime.arrays import Array, FloatArray, IntArray

type Scoring = str | Callable[..., float] | None

_THRESHOLD_FREE_METRICS = re.compile("roc_auc|average_precision|log_loss|brier|top_k")


def is_threshold_free(scoring: Scoring) -> bool:
    """Return whether a metric takes scores, and so has the same value at every threshold."""
    return isinstance(scoring, str) and _THRESHOLD_FREE_METRICS.search(scoring) is not None


def select_scorer_labels(scoring: Scoring, classes: Array, positive_index: int | None) -> Array:
    """Return the label of each class for a scorer. A named scorer takes 1 as the positive class."""
    if not isinstance(scoring, str) or positive_index is None:
        return classes
    return (np.arange(2) == positive_index).astype(np.intp)


def apply_scorer(
    scoring: Scoring,
    labels: Array,
    *,
    codes: IntArray,
    predicted_codes: IntArray,
    scores: FloatArray,
    weights: FloatArray,
) -> float:
    """Return the value of `scoring`. The codes and the columns of `scores` index `labels`."""
    keywords = {"sample_weight": weights} if np.ptp(weights) else {}
    classifier = _PrecomputedClassifier(labels, predicted_codes)
    return float(get_scorer(scoring)(classifier, scores, labels[codes], **keywords))


class _PrecomputedClassifier(ClassifierMixin, BaseEstimator):
    """Returns stored predictions, and takes its probabilities as X."""

    def __init__(self, labels: Array, predicted_codes: IntArray) -> None:
        self.labels, self.predicted_codes = labels, predicted_codes
        self.classes_ = np.sort(labels)

    def predict_proba(self, X: FloatArray) -> FloatArray:
        return X[:, self.labels.argsort()]

    def predict(self, X: FloatArray) -> Array:
        return self.labels[self.predicted_codes]
