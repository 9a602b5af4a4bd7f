"""Convert the margins of ensemble members to class probabilities."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, softmax

from twinsvm.fitted.checks import check_array, check_field
from twinsvm.runtime.arrays import FloatArray, IntArray

LOG_EPSILON = 1e-30
"""Added to a probability before its logarithm is taken."""
_BINARY_SIGNS = np.array([-1.0, 1.0])


def couple_pairwise_odds(log_odds: FloatArray, class_pairs: IntArray, n_classes: int) -> FloatArray:
    """Convert the log-odds of pairs of classes to probabilities; 0 for a class in no pair.

    pᵢ ∝ 1 / (1 + Σⱼ pⱼ/pᵢ), which is exact when the pairs are consistent. One-versus-rest
    scores go through a softmax, which is the same formula applied to their differences.
    """
    if n_classes == 2:
        return expit(log_odds * _BINARY_SIGNS)
    if class_pairs[0, 1] < 0:
        probabilities = np.zeros((len(log_odds), n_classes))
        probabilities[:, class_pairs[:, 0]] = softmax(log_odds, axis=1)
        return probabilities
    odds = np.exp(log_odds.clip(-30, 30))
    own, opposed = (np.eye(n_classes)[side] for side in class_pairs.T)
    odds_against = (1 / odds) @ own + odds @ opposed
    probabilities = (odds_against > 0) / (1 + odds_against)
    return probabilities / probabilities.sum(axis=1, keepdims=True)


def adjust_probabilities(
    mean: FloatArray, power: float, bias: FloatArray, floor: FloatArray
) -> FloatArray:
    """Apply temperature scaling with a bias per class, then mix in `floor` for label noise."""
    logits = power * np.log(mean + LOG_EPSILON) + bias
    odds = np.exp(logits - logits.max(axis=1, keepdims=True)) * (floor > 0)
    return (1 - floor.sum()) * odds / odds.sum(axis=1, keepdims=True) + floor


@dataclass(frozen=True)
class Calibration:
    """A sigmoid and a weight per member, then `adjust_probabilities` of the weighted mean."""

    slopes: FloatArray
    shifts: tuple[FloatArray, ...]
    """Per member, a shift for each margin. The log-odds are slope × margin + shift."""
    weights: FloatArray
    power: float
    bias: FloatArray
    floor: FloatArray

    def check(self, margin_counts: Sequence[int], n_classes: int) -> None:
        """Raise ValueError unless the fields suit members that have `margin_counts` margins."""
        check_array(self.slopes, "Calibration.slopes", "f", (len(margin_counts),))
        check_array(self.weights, "Calibration.weights", "f", (len(margin_counts),))
        check_field(len(self.shifts) == len(margin_counts), "Calibration.shifts", "one per member")
        for shifts, count in zip(self.shifts, margin_counts, strict=True):
            check_array(shifts, "Calibration.shifts", "f", (count,))
        check_array(self.bias, "Calibration.bias", "f", (n_classes,))
        check_array(self.floor, "Calibration.floor", "f", (n_classes,))
        check_field(self.weights.min() >= 0, "Calibration.weights", "values >= 0")
        is_mixture = self.floor.min() >= 0 and 0 < self.floor.sum() < 1
        check_field(is_mixture, "Calibration.floor", "values >= 0 with a sum between 0 and 1")
        check_field(0 < self.power < np.inf, "Calibration.power", "a finite number > 0")
