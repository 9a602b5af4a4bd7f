"""Output heads, which convert the plane values of a predictor's members to scores."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import ClassVar, Protocol

import numpy as np

from twinsvm.fitted.calibration import Calibration, adjust_probabilities, couple_pairwise_odds
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.rule import DecisionRule
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, move_to_device


class OutputHead(Protocol):
    """Scores have shape (n_rows, n_classes), or (n_rows, 1) for a regression."""

    has_probabilities: ClassVar[bool]

    def check(self, rules: Sequence[DecisionRule]) -> None:
        """Raise ValueError unless the head suits members that have these `rules`."""

    def transform_values(self, member_index: int, rule: DecisionRule, values: Array) -> FloatArray:
        """Return one member's scores in main memory, from the `values` of its planes."""

    def combine_scores(self, member_scores: Sequence[FloatArray]) -> FloatArray:
        """Return the predictor's scores."""

    def select_codes(self, scores: FloatArray) -> IntArray:
        """Return each row's predicted class index, which is 0 for a regression."""


def expand_binary_scores(scores: FloatArray) -> FloatArray:
    """Return one column per class, also for the 1-D decision values of two classes."""
    return np.column_stack([-scores, scores]) if scores.ndim == 1 else scores


@dataclass(frozen=True)
class RuleHead:
    """The head of a plain model: the decision values, or regression values, of its one member."""

    has_probabilities: ClassVar[bool] = False

    def check(self, rules: Sequence[DecisionRule]) -> None:
        """Raise ValueError unless there is one member."""
        check_field(len(rules) == 1, "Predictor.members", "one member")

    def transform_values(self, member_index: int, rule: DecisionRule, values: Array) -> FloatArray:
        """Return the scores of the member's decision rule."""
        scores = values if rule.kind == "value" else rule.compute_scores(values)
        return expand_binary_scores(move_to_device(scores, np))

    def combine_scores(self, member_scores: Sequence[FloatArray]) -> FloatArray:
        """Return the scores of the only member."""
        return member_scores[0]

    def select_codes(self, scores: FloatArray) -> IntArray:
        """Return the index of each row's largest score."""
        return scores.argmax(axis=1)


@dataclass(frozen=True)
class ProbabilityHead:
    """Calibrated class probabilities, and the threshold or weights that select a class."""

    has_probabilities: ClassVar[bool] = True

    calibration: Calibration
    tuned_weights: FloatArray
    """The decision weight of each class, from the costs or the metric that `fit` was given."""
    positive_index: int | None = None
    """The index of the positive class. It is None with more than two classes."""
    is_positive_ambiguous: bool = False
    """Whether the positive class is merely the smaller of two classes of similar size."""
    fixed_threshold: float | None = None
    """The user's threshold, which overrides `tuned_weights`."""

    def check(self, rules: Sequence[DecisionRule]) -> None:
        """Raise ValueError unless the head suits members that have these `rules`."""
        n_classes, weights = rules[0].n_classes, self.tuned_weights
        self.calibration.check([len(rule.class_pairs) for rule in rules], n_classes)
        check_array(weights, "ProbabilityHead.tuned_weights", "f", (n_classes,))
        check_field(weights.min() >= 0, "ProbabilityHead.tuned_weights", "values >= 0")
        index, threshold = self.positive_index, self.fixed_threshold
        is_index = n_classes == 2 and isinstance(index, int) and index in (0, 1)
        check_field(index is None or is_index, "ProbabilityHead.positive_index", "0, 1 or None")
        check_field(threshold is None or 0 <= threshold <= 1, "ProbabilityHead.fixed_threshold")

    @property
    def threshold(self) -> float | None:
        """The probability from which the positive class is predicted, if there is one."""
        if self.positive_index is None:
            return None
        if self.fixed_threshold is not None:
            return float(self.fixed_threshold)
        return float(self.tuned_weights[1 - self.positive_index] / self.tuned_weights.sum())

    @property
    def decision_weights(self) -> FloatArray:
        """The class with the largest probability × decision weight is predicted."""
        if (threshold := self.fixed_threshold) is None:
            return self.tuned_weights
        return np.where(np.arange(2) == self.positive_index, 1 - threshold, threshold)

    def transform_values(self, member_index: int, rule: DecisionRule, values: Array) -> FloatArray:
        """Return one member's probabilities."""
        margins = move_to_device(rule.compute_margins(values), np)
        log_odds = self.calibration.slopes[member_index] * margins
        log_odds += self.calibration.shifts[member_index]
        return couple_pairwise_odds(log_odds, rule.class_pairs, rule.n_classes)

    def combine_scores(self, member_scores: Sequence[FloatArray]) -> FloatArray:
        """Return the adjusted weighted mean of the members' probabilities."""
        calibration = self.calibration
        mean = _average_scores(calibration.weights, member_scores)
        return adjust_probabilities(mean, calibration.power, calibration.bias, calibration.floor)

    def select_codes(self, scores: FloatArray) -> IntArray:
        """Return each row's predicted class index."""
        if self.positive_index is None or (threshold := self.threshold) is None:
            return (scores * self.tuned_weights).argmax(axis=1)
        return apply_threshold(scores, self.positive_index, threshold)


@dataclass(frozen=True)
class RegressionHead:
    """The weighted mean of the members' standardised predictions, in the target's unit."""

    has_probabilities: ClassVar[bool] = False

    slopes: FloatArray
    shifts: FloatArray
    """A member's standardised prediction is slope × margin + shift."""
    weights: FloatArray
    mean: float
    deviation: float
    limits: tuple[float, float]
    """Predictions are clipped to these. A limit is infinite unless many training targets lie on
    it, as on the zero of a count or the maximum of a rating."""

    def check(self, rules: Sequence[DecisionRule]) -> None:
        """Raise ValueError unless the head suits members that have these `rules`."""
        are_values = all(rule.is_regression for rule in rules)
        check_field(are_values, "DecisionRule.kind", "that of a regression")
        for name in ("slopes", "shifts", "weights"):
            check_array(getattr(self, name), f"RegressionHead.{name}", "f", (len(rules),))
        check_field(np.isfinite(self.mean), "RegressionHead.mean", "a finite number")
        check_field(0 < self.deviation < np.inf, "RegressionHead.deviation", "a finite number > 0")
        low, high = self.limits
        check_field(low < high, "RegressionHead.limits", "a lower and a higher number")

    def transform_values(self, member_index: int, rule: DecisionRule, values: Array) -> FloatArray:
        """Return one member's standardised predictions."""
        margins = move_to_device(rule.compute_margins(values), np)
        return self.slopes[member_index] * margins + self.shifts[member_index]

    def combine_scores(self, member_scores: Sequence[FloatArray]) -> FloatArray:
        """Return the predictions in the target's unit."""
        standardised = _average_scores(self.weights, member_scores)
        return (self.mean + self.deviation * standardised).clip(*self.limits)

    def select_codes(self, scores: FloatArray) -> IntArray:
        """Return 0 for every row."""
        return np.zeros(len(scores), np.intp)


def _average_scores(weights: FloatArray, member_scores: Sequence[FloatArray]) -> FloatArray:
    total = weights[0] * member_scores[0]
    for weight, scores in zip(weights.tolist()[1:], member_scores[1:], strict=True):
        total += weight * scores
    return total


def apply_threshold(probabilities: FloatArray, positive_index: int, threshold: float) -> IntArray:
    """Return the class indices of two classes, with the positive class from `threshold` upwards."""
    is_positive = probabilities[:, positive_index] >= threshold
    return np.where(is_positive, positive_index, 1 - positive_index)
