"""A classifier's predictions with the true labels, and the metrics computed from them."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from twinsvm.fitted.heads import apply_threshold
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from twinsvm.runtime.messages import InputError


class ClassScores(NamedTuple):
    """Scores of shape (n_classes,). NaN marks one that is undefined, as of a class with no rows."""

    precision: FloatArray
    recall: FloatArray
    f1: FloatArray


@dataclass(frozen=True)
class Predictions:
    """Labelled rows and a model's predictions for them. Every metric uses the rows' weights.

    A metric that does not apply is None: log loss needs probabilities, and ROC AUC needs rows of
    two classes.
    """

    classes: Array
    """The sorted labels."""
    truth: Array
    predicted: Array
    probabilities: FloatArray | None
    scores: FloatArray
    """Shape (n_rows, n_classes): probabilities, or else decision values."""
    weights: FloatArray
    positive_index: int | None
    """With two classes, the index of the positive class."""

    def select_rows(self, rows: IntArray | BoolArray | slice) -> Predictions:
        """Return a subset of the rows."""
        scores = self.scores[rows]
        return Predictions(
            classes=self.classes,
            truth=self.truth[rows],
            predicted=self.predicted[rows],
            probabilities=None if self.probabilities is None else scores,
            scores=scores,
            weights=self.weights[rows],
            positive_index=self.positive_index,
        )

    def aggregate_by_class(self) -> Predictions:
        """Return the first row of each class, with the weight of all of that class's rows."""
        present = np.flatnonzero(self.class_totals)
        first_rows = np.array([(self.codes == code).argmax() for code in present])
        return replace(self.select_rows(first_rows), weights=self.class_totals[present])

    def replace_predictions(self, predicted_codes: IntArray, scores: FloatArray) -> Predictions:
        """Return the same rows with other predictions, given as class indices, and `scores`."""
        rows = self.select_rows(slice(None))  # This drops the fields of a subclass.
        probabilities = None if self.probabilities is None else scores
        predicted = self.classes[predicted_codes]
        return replace(rows, predicted=predicted, probabilities=probabilities, scores=scores)

    def at_threshold(self, threshold: float) -> Predictions:
        """Return the same rows as they would be predicted at another threshold.

        Parameters
        ----------
        threshold : float
            The probability from which the positive class is predicted. There must be two classes,
            and probabilities.

        Returns
        -------
        Predictions
            It has `accuracy`, `per_class`, `confusion` and the other metrics, but no interval.
        """
        if self.positive_index is None or self.probabilities is None:
            raise InputError("A threshold needs the probabilities of two classes.")
        codes = apply_threshold(self.probabilities, self.positive_index, threshold)
        return self.replace_predictions(codes, self.scores)

    @cached_property
    def codes(self) -> IntArray:
        """The index of each true label among `classes`."""
        return self._encode_labels(self.truth)

    @cached_property
    def predicted_codes(self) -> IntArray:
        """The index of each predicted label among `classes`."""
        return self._encode_labels(self.predicted)

    @cached_property
    def confusion(self) -> FloatArray:
        """The weight of the rows of each true class (axis 0) and predicted class (axis 1)."""
        size = len(self.classes)
        totals = np.bincount(
            np.ravel_multi_index((self.codes, self.predicted_codes), (size, size)),
            self.weights,
            size**2,
        )
        return totals.astype(np.float64).reshape(size, size)

    @property
    def class_totals(self) -> FloatArray:
        """The weight of each class's rows."""
        return self.confusion.sum(axis=1)

    @cached_property
    def per_class(self) -> ClassScores:
        """Each class's precision, recall and F1."""
        # Each entry of the confusion matrix is one weighted sample.
        truth, predicted = np.nonzero(self.confusion)
        precision, recall, f1, _ = metrics.precision_recall_fscore_support(
            truth,
            predicted,
            labels=np.arange(len(self.classes)),
            sample_weight=self.confusion[truth, predicted],
            average=None,
            zero_division=np.nan,
        )
        return ClassScores(precision, recall, f1)

    @property
    def accuracy(self) -> float:
        """The fraction of rows predicted correctly."""
        return float(
            metrics.accuracy_score(self.codes, self.predicted_codes, sample_weight=self.weights)
        )

    @property
    def balanced_accuracy(self) -> float:
        """The mean recall of the classes that have rows."""
        return float(np.nanmean(self.per_class.recall))

    @property
    def majority_class(self) -> object:
        """The class with the most rows."""
        return self.classes.tolist()[self.class_totals.argmax()]

    @property
    def baseline(self) -> float:
        """The accuracy of the constant baseline, which predicts the majority class."""
        return float(self.class_totals.max() / self.class_totals.sum())

    def cost(self, costs: FloatArray) -> float:
        """Return the mean misclassification cost.

        Parameters
        ----------
        costs : array of shape (n_classes,)
            The cost of misclassifying a row of each class, in the order of `classes`.

        Returns
        -------
        float
            The total cost of the errors, divided by the total weight of the rows.
        """
        errors = self.class_totals - self.confusion.diagonal()
        return float(errors @ costs / self.class_totals.sum())

    @cached_property
    def roc_auc(self) -> float | None:
        """The ROC AUC. With more than two classes, the mean of each one's against the rest."""
        return self._average_ranking_metric(metrics.roc_auc_score)

    @cached_property
    def average_precision(self) -> float | None:
        """The positive class's average precision. With more than two classes, their mean."""
        return self._average_ranking_metric(metrics.average_precision_score)

    @cached_property
    def log_loss(self) -> float | None:
        """The mean of minus the natural logarithm of the true class's probability."""
        if self.probabilities is None:
            return None
        labels = np.arange(len(self.classes))
        return float(
            metrics.log_loss(
                self.codes, self.probabilities, labels=labels, sample_weight=self._sample_weight
            )
        )

    def score_one_vs_rest(self, metric: Callable[..., float], code: int) -> float:
        """Apply a ranking metric to one class's scores. Return NaN if it has all rows or none."""
        is_positive = self.codes == code
        if is_positive.all() or not is_positive.any():
            return np.nan
        return float(metric(is_positive, self.scores[:, code], sample_weight=self._sample_weight))

    @property
    def _sample_weight(self) -> FloatArray | None:
        """The weights, or None if they are equal, which saves scikit-learn several copies."""
        return self.weights if np.ptp(self.weights) else None

    def _encode_labels(self, labels: Array) -> IntArray:
        is_integer = labels.dtype.kind == "i"
        if is_integer and np.array_equal(self.classes, np.arange(len(self.classes))):
            return labels
        return np.asarray(self.classes.searchsorted(labels))

    def _average_ranking_metric(self, metric: Callable[..., float]) -> float | None:
        present = np.flatnonzero(self.class_totals).tolist()
        if len(present) < 2:
            return None
        codes = present if self.positive_index is None else [self.positive_index]
        return float(np.mean([self.score_one_vs_rest(metric, code) for code in codes]))


def has_rare_class(totals: FloatArray) -> bool:
    """Return whether some class that has rows is under a quarter the size of the largest."""
    return bool(totals[totals > 0].min() < totals.max() / 4)
