"""Tune the decision weights of a classifier, and with two classes its threshold, for a metric."""

import re

import numpy as np
from sklearn.metrics import get_scorer_names

from twinsvm.auto.metrics.scorers import Scoring, apply_scorer, is_threshold_free
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError, Option

_TRIVIAL_MAXIMISERS = {"recall": "every row", "precision": "almost no row"}
_MULTICLASS_ALTERNATIVES = {
    "f1": "f1_macro",
    "jaccard": "jaccard_macro",
    "roc_auc": "roc_auc_ovr",
    "average_precision": "roc_auc_ovr",
    "roc_auc_ovo": "roc_auc_ovr",  # scikit-learn supports no sample weights for these two.
    "roc_auc_ovo_weighted": "roc_auc_ovr_weighted",
}
_CLASSIFICATION_METRICS = re.compile(
    "accuracy|f1|jaccard|precision|recall|roc_auc|matthews|log_loss|brier"
)
_BALANCED_METRICS = ("balanced_accuracy", "recall_macro")


def check_scoring(scoring: Scoring, class_weight: object, n_classes: int = 2) -> None:
    """Raise InputError if `scoring` cannot be optimised, or conflicts with `class_weight`."""
    if isinstance(scoring, str):
        _check_metric_name(scoring, n_classes)
    is_consistent = class_weight == "balanced" and scoring in _BALANCED_METRICS
    if class_weight is not None and _sets_threshold(scoring) and not is_consistent:
        raise InputError(
            t"{Option('scoring')} and {Option('class_weight')} each set the threshold. Omit one of "
            t"them."
        )


def _check_metric_name(name: str, n_classes: int) -> None:
    is_known = name in get_scorer_names() and not name.endswith("_samples")
    if not (is_known and _CLASSIFICATION_METRICS.search(name)):
        raise InputError(
            f"There is no metric {quote_value(name)} for a classifier. Give one of scikit-learn's "
            "scorers, such as accuracy, balanced_accuracy, f1, f1_macro, roc_auc or neg_log_loss."
        )
    if name in _TRIVIAL_MAXIMISERS:
        raise InputError(
            t"The metric {name} is maximised by predicting {_TRIVIAL_MAXIMISERS[name]} positive. "
            t"Use f1 or balanced_accuracy, give costs with {Option('class_weight')}, or set "
            t"{Option('threshold')}."
        )
    if name in _MULTICLASS_ALTERNATIVES and n_classes > 2:
        raise InputError(
            f"The metric {name} is for two classes, and there are {n_classes}. Use "
            f"{_MULTICLASS_ALTERNATIVES[name]}."
        )


def _sets_threshold(scoring: Scoring) -> bool:
    return scoring not in (None, "accuracy") and not is_threshold_free(scoring)


def tune_decision_weights(
    scoring: Scoring,
    costs: FloatArray,
    labels: Array,
    class_totals: FloatArray,
    *,
    probabilities: FloatArray,
    codes: IntArray,
    weights: FloatArray,
) -> FloatArray:
    """Return the decision weights that maximise `scoring` on held-out rows, or else `costs`."""
    if not _sets_threshold(scoring):
        return costs
    if scoring in _BALANCED_METRICS:
        # This is optimal for calibrated probabilities, so tuning would only add noise.
        return class_totals.max() / np.where(class_totals > 0, class_totals, np.inf)
    if len(labels) == 2:
        low, high = np.log(np.quantile(probabilities[:, 0] / probabilities[:, 1], [0.002, 0.998]))
        log_grid = np.outer(np.linspace(low, high, 41), [0, 1])
    else:
        prior = class_totals / class_totals.max()
        log_grid = np.outer(np.linspace(-0.2, 1.2, 15), -np.log(np.where(prior > 0, prior, 1)))

    def score_weights(decision_weights: FloatArray) -> float:
        predicted = (probabilities * decision_weights).argmax(axis=1)
        return apply_scorer(
            scoring,
            labels,
            codes=codes,
            predicted_codes=predicted,
            scores=probabilities,
            weights=weights,
        )

    grid = np.exp(log_grid) * (costs > 0)
    scores = np.array([score_weights(point) for point in grid])
    # A moving average keeps a single row from determining the threshold.
    best = int(np.convolve(np.pad(scores, 1, mode="edge"), [1 / 3] * 3, mode="valid").argmax())
    return grid[best] if scores[best] > score_weights(costs) + 1e-12 else costs
