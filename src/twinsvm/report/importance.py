"""Permutation importance on held-out rows."""

from typing import NamedTuple

import numpy as np

from twinsvm.auto.assessment.result import Assessment, ClassificationAssessment
from twinsvm.auto.estimators.base import PredictionBatch
from twinsvm.report.perturbation import HeldOutData, Perturbation
from twinsvm.runtime.arrays import FloatArray, IntArray

_MAX_TESTED_COLUMNS = 40
_MAX_SHOWN_COLUMNS = 12
_MIN_LOSS = 5e-4  # For a regression, as a fraction of the target's standard deviation.


class Importance(NamedTuple):
    """Permutation importance, by column index."""

    losses: dict[int, float]
    """For the columns with a measurable loss, in decreasing order."""
    tested_columns: list[int]
    row_count: int
    """It is 0 if the model is too slow to measure."""


def compute_importance(data: HeldOutData, ranked_columns: list[int]) -> Importance:
    """Permute each of the first `ranked_columns` in the held-out rows.

    The loss is in the mean probability of the true class, or without probabilities in accuracy.
    For a regression it is the increase of the RMSE.
    """
    result, columns = data.assessment, ranked_columns[:_MAX_TESTED_COLUMNS]
    rng, folds, row_losses = np.random.default_rng(0), data.sample_folds(len(columns) + 1), []
    if not folds:
        return Importance({}, columns, 0)
    for fold in folds:
        source_rows = rng.choice(result.rows, len(fold.rows))
        perturbations = [Perturbation(column, source_rows) for column in columns]
        batch = data.predict_perturbed(fold, perturbations)
        row_losses.append(_compute_row_losses(result, fold.indices, batch))
    weights = np.concatenate([result.weights[fold.indices] for fold in folds])
    means, min_loss = np.average(np.hstack(row_losses), axis=1, weights=weights), _MIN_LOSS
    if result.task == "regression":
        means, min_loss = np.sqrt(means), _MIN_LOSS * result.truth.std()
    losses = means[1:] - means[0]
    order = np.argsort(-losses, kind="stable")[:_MAX_SHOWN_COLUMNS]
    shown = {columns[i]: float(losses[i]) for i in order if losses[i] > min_loss}
    return Importance(shown, columns, len(weights))


def _compute_row_losses(
    result: Assessment, indices: IntArray, batch: PredictionBatch
) -> FloatArray:
    """Return the loss of each perturbation (axis 0) of the assessment's rows at `indices`."""
    if not isinstance(result, ClassificationAssessment):
        return (batch.scores[..., 0] - result.truth[indices]) ** 2
    codes = result.codes[indices]
    if result.probabilities is None:
        return (batch.predicted_codes != codes).astype(np.float64)
    return 1 - batch.scores[:, np.arange(len(codes)), codes]
