"""The rows of a classification report's tables, as plain records. A class is given by its index."""

from typing import NamedTuple

import numpy as np
from sklearn import metrics

from twinsvm.auto.assessment.result import ClassificationAssessment
from twinsvm.auto.label_quality.audit import rank_suspects
from twinsvm.auto.metrics.predictions import Predictions, has_rare_class
from twinsvm.runtime.arrays import FloatArray

_MAX_CLASSES = 30  # A wider confusion matrix does not fit on a sheet of paper.
_MAX_SUSPECTS = 15
_THRESHOLDS = (0.1, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9)
_RARE_THRESHOLDS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.3, 0.5, 0.7, 0.9)


class ClassRow(NamedTuple):
    """The scores of one class."""

    code: int
    row_count: int
    recall: float
    precision: float
    f1: float
    roc_auc: float


def compute_class_aucs(rows: Predictions) -> FloatArray:
    """Return each class's ROC AUC against the rest, or NaN where it has no rows."""
    codes = range(len(rows.classes))
    return np.array([rows.score_one_vs_rest(metrics.roc_auc_score, code) for code in codes])


def build_class_rows(rows: Predictions, aucs: FloatArray) -> list[ClassRow]:
    """Return each class's scores; of very many classes, those with the lowest recall."""
    (precision, recall, f1), n_classes = rows.per_class, len(rows.classes)
    counts, codes = np.bincount(rows.codes, minlength=n_classes), np.arange(n_classes)
    if n_classes > _MAX_CLASSES:
        codes = np.argsort(recall, kind="stable")[:_MAX_CLASSES]
    return [ClassRow(c, counts[c], recall[c], precision[c], f1[c], aucs[c]) for c in codes.tolist()]


def build_confusion_rows(rows: Predictions) -> list[list[tuple[float, float]]]:
    """Return each true class's cells: a weight, and its fraction of the class."""
    if len(rows.classes) > _MAX_CLASSES:
        return []
    return [[(weight, weight / (row.sum() or 1)) for weight in row] for row in rows.confusion]


def find_top_errors(rows: Predictions) -> list[tuple[int, int, float]]:
    """Return the most frequent errors: the true class, the predicted one, and the weight."""
    errors = rows.confusion - np.diag(rows.confusion.diagonal())
    cells = np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:5], errors.shape)
    return [(int(i), int(j), errors[i, j]) for i, j in zip(*cells, strict=True) if errors[i, j]]


class ThresholdRow(NamedTuple):
    """The scores of the held-out probabilities at one threshold."""

    threshold: float
    positive_rate: float
    precision: float
    recall: float
    cost: float


def build_threshold_rows(
    result: ClassificationAssessment, threshold: float | None
) -> list[ThresholdRow]:
    """Return rows for `threshold` and for a grid of round values; none if it is None."""
    if threshold is None or (positive := result.positive_index) is None:
        return []
    totals = result.class_totals
    is_rare = has_rare_class(totals) and totals[positive] < totals.max()
    grid = _RARE_THRESHOLDS if is_rare else _THRESHOLDS
    table = []
    for value in sorted([threshold, *(t for t in grid if f"{t:.3g}" != f"{threshold:.3g}")]):
        rows = result.at_threshold(value)
        table.append(
            ThresholdRow(
                threshold=value,
                positive_rate=rows.confusion[:, positive].sum() / totals.sum(),
                precision=rows.per_class.precision[positive],
                recall=rows.per_class.recall[positive],
                cost=rows.cost(result.metric_spec.costs),
            )
        )
    return table


class SuspectRow(NamedTuple):
    """A held-out row whose label disagrees with the model."""

    row: int
    """Its index in the table."""
    given: int
    suggested: int
    probability: float
    """Of the given label; for a model without probabilities, its decision value."""
    flagged: bool


class Suspects(NamedTuple):
    """The suspect labels."""

    rows: list[SuspectRow]
    flag_counts: dict[int, int] | None
    """How many rows of each class are flagged; None if the model cannot estimate that."""


def find_suspects(result: ClassificationAssessment) -> Suspects:
    """Return the held-out rows with the most suspect labels, and the numbers flagged."""
    scores, codes, flag_counts = result.scores, result.codes, None
    label_scores, suggested = scores[np.arange(len(codes)), codes], scores.argmax(axis=1)
    flagged = np.zeros(len(codes), bool)
    if result.probabilities is None or not np.ptp(codes):
        order = np.argsort(label_scores - scores.max(axis=1), kind="stable")
    else:
        ranking = rank_suspects(result.truth, scores, result.classes)
        order = ranking["row"].to_numpy()
        flagged[order] = ranking["flagged"]
        suggested[order] = result.classes.searchsorted(ranking["suggested_label"].to_numpy())
        counts = np.unique_counts(codes[flagged])
        flag_counts = dict(zip(counts.values.tolist(), counts.counts.tolist(), strict=True))
    suspects = order[(suggested != codes)[order]][:_MAX_SUSPECTS]
    rows = [
        SuspectRow(result.rows[i], codes[i], suggested[i], label_scores[i], flagged[i])
        for i in suspects
    ]
    return Suspects(rows, flag_counts)
