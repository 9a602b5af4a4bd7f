"""Convert decision rules and output heads: from the members' values f to scores and classes."""

from collections.abc import Sequence

import numpy as np

from twinsvm.fitted.calibration import LOG_EPSILON, Calibration
from twinsvm.fitted.heads import OutputHead, ProbabilityHead, RegressionHead
from twinsvm.fitted.predictor import Predictor
from twinsvm.fitted.rule import DecisionRule
from twinsvm.io.onnx.graph import Tensor, add_tensors, concatenate
from twinsvm.runtime.arrays import BoolArray


def convert_head(predictor: Predictor, member_values: Sequence[Tensor]) -> Tensor:
    """Return the scores of `Predictor.combine_values`, with a column for each class."""
    head, rules = predictor.head, [member.rule for member in predictor.members]
    margins = [
        _convert_margins(member.rule, values, member.expansion.n_outputs)
        for member, values in zip(predictor.members, member_values, strict=True)
    ]
    match head:
        case ProbabilityHead():
            return _convert_calibration(head.calibration, rules, margins)
        case RegressionHead():
            factors = head.deviation * head.weights
            predictions = concatenate(margins) @ (factors * head.slopes)[:, None]
            return (predictions + (head.mean + factors @ head.shifts)).clip(*head.limits)
    return _convert_rule_scores(rules[0], margins[0])


def convert_class_selection(head: OutputHead, scores: Tensor) -> Tensor:
    """Return the index of each row's predicted class."""
    if isinstance(head, ProbabilityHead):
        if (positive := head.positive_index) is not None and head.threshold is not None:
            is_positive = scores.take(positive).compare("GreaterOrEqual", head.threshold)
            return is_positive.cast(np.int64).look_up([1 - positive, positive])
        scores = scores * head.tuned_weights
    return scores.graph.add_node("ArgMax", [scores], np.int64, axis=1, keepdims=0)


def _convert_margins(rule: DecisionRule, values: Tensor, n_outputs: int) -> Tensor:
    if rule.kind in ("margin", "value"):
        return values
    if rule.kind == "square":
        return values * abs(values)
    margins = _convert_twin_margins(rule, rule.kind, values, n_outputs)
    if (offsets := rule.offsets) is None:
        return margins
    is_replaced, shifts = np.zeros(len(rule.class_pairs), bool), np.zeros(len(rule.class_pairs))
    is_replaced[offsets.margin_indices], shifts[offsets.margin_indices] = True, offsets.values
    replacements = _convert_twin_margins(rule, offsets.kind, values, n_outputs) + shifts
    return replacements.keep_where(is_replaced, margins)


def _convert_twin_margins(rule: DecisionRule, kind: str, values: Tensor, n_outputs: int) -> Tensor:
    plane_count = len(rule.planes)
    if n_outputs > plane_count:
        distances = values.reshape(0, plane_count, -1).reduce("ReduceSumSquare", 2).apply("Sqrt")
    elif kind == "distance":
        distances = abs(values) / rule.weight_norms
    else:
        distances = values / (-rule.weight_norms if kind == "largest" else rule.weight_norms)
    return distances.reshape(0, -1, 2) @ [1, -1] if rule.is_pairwise else -distances


def _convert_rule_scores(rule: DecisionRule, margins: Tensor) -> Tensor:
    if rule.is_regression:
        return margins
    if rule.n_classes == 2:
        return margins * [-1, 1]
    if rule.is_pairwise:
        signed, classes = concatenate([margins, -margins]), rule.class_pairs.T.ravel()
        summed = signed.sum_by_index(classes, rule.n_classes)
        votes = signed.compare("Greater", 0).cast(np.float64).sum_by_index(classes, rule.n_classes)
        scores = votes + summed / ((abs(summed) + 1) * 3)
    else:
        scores = margins.sum_by_index(rule.class_pairs[:, 0], rule.n_classes)
    if (has_plane := _mark_classes_with_planes(rule)).all():
        return scores
    return scores.keep_where(has_plane, scores.reduce("ReduceMin", 1, keepdims=True) - 1)


def _mark_classes_with_planes(rule: DecisionRule) -> BoolArray:
    return np.isin(np.arange(rule.n_classes), rule.planes)


def _convert_calibration(
    calibration: Calibration, rules: list[DecisionRule], margins: list[Tensor]
) -> Tensor:
    terms = []
    for index, rule in enumerate(rules):
        log_odds = margins[index] * calibration.slopes[index] + calibration.shifts[index]
        terms.append(_convert_coupling(rule, log_odds) * calibration.weights[index])
    floor = calibration.floor
    logits = (add_tensors(terms) + LOG_EPSILON).apply("Log") * calibration.power
    logits = logits + np.where(floor > 0, calibration.bias, np.finfo(np.float32).min)
    return logits.apply("Softmax", axis=1) * (1 - floor.sum()) + floor


def _convert_coupling(rule: DecisionRule, log_odds: Tensor) -> Tensor:
    """Return the probabilities of `couple_pairwise_odds`."""
    if rule.n_classes == 2:  # onnxruntime's Sigmoid rounds small probabilities to 0.
        return (log_odds * [-0.5, 0.5]).apply("Softmax", axis=1)
    if not rule.is_pairwise:
        probabilities = log_odds.apply("Softmax", axis=1)
        return probabilities.sum_by_index(rule.class_pairs[:, 0], rule.n_classes)
    log_odds = log_odds.clip(-30, 30)
    odds = concatenate([-log_odds, log_odds]).apply("Exp")
    odds_against = odds.sum_by_index(rule.class_pairs.T.ravel(), rule.n_classes)
    probabilities = (odds_against + 1).apply("Reciprocal") * _mark_classes_with_planes(rule)
    return probabilities / probabilities.reduce("ReduceSum", 1, keepdims=True)
