"""Estimate the noise rates between classes, and from them the posterior of each row's true class.

A row of true class i is assumed to get label j at a rate that is independent of its features.
Out-of-fold probabilities describe the noisy labels. But nearly all of the most confident rows of a
class, its anchors, truly belong to it, so the other labels among them estimate the rates.
"""

import numpy as np
from scipy.optimize import minimize
from scipy.special import bdtrc, expit, logit, ndtr, softmax

from twinsvm.fitted.calibration import LOG_EPSILON
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray

_ANCHOR_FRACTION = 0.5  # Of the rows that are predicted as a class.
_SIGNIFICANCE_LEVEL = 0.05  # Of each family of tests: for equal rates, and for noise floors.
_MAX_POWER = 8
_POWER_PENALTY = 0.1  # A weak prior that the power is 1. The prior of each bias is standard normal.
_PREDICTABLE_PRECISION = 0.35, 0.65  # A label's predictability rises from 0 to 1 over this range.
_MIN_FLOOR_TEST_ROWS = 20  # With fewer rows of a label, the test has no power.


def estimate_true_class_probabilities(codes: IntArray, probabilities: FloatArray) -> FloatArray:
    """Return each true class's posterior, given a row's label and out-of-fold probabilities."""
    rates = _estimate_noise_rates(codes, probabilities)
    label_likelihoods, logs = rates[:, codes].T, np.log(probabilities + LOG_EPSILON)
    # Label noise makes a model underconfident, and asymmetric rates bias it towards the classes
    # that gain rows. A power and a bias for each class, fitted by maximum likelihood, undo both.
    identity = np.r_[1.0, np.zeros(len(rates))]
    penalties = np.r_[_POWER_PENALTY, np.ones(len(rates))]

    def apply_bayes_rule(parameters: FloatArray) -> tuple[FloatArray, FloatArray, float]:
        prior = softmax(parameters[0] * logs + parameters[1:], axis=1)
        joint = prior * label_likelihoods
        likelihoods = joint.sum(axis=1, keepdims=True)
        return prior, joint / likelihoods, float(np.log(likelihoods).sum())

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        prior, posterior, log_likelihood = apply_bayes_rule(parameters)
        residuals, shift = prior - posterior, parameters - identity
        gradient = np.r_[(residuals * logs).sum(), residuals.sum(axis=0)]
        return 0.5 * shift @ (penalties * shift) - log_likelihood, gradient + penalties * shift

    is_balanced = np.isclose(rates.sum(axis=0), 1)
    bounds = [(1, _MAX_POWER), *((0, 0) if fixed else (None, None) for fixed in is_balanced)]
    result = minimize(compute_loss, identity, jac=True, method="L-BFGS-B", bounds=bounds)
    return apply_bayes_rule(result.x)[1]


def _estimate_noise_rates(codes: IntArray, probabilities: FloatArray) -> FloatArray:
    """Return the probability that each true class (a row of the result) gets each label (a column).

    A pair of classes with significantly more errors than the others has its own rate. The rest
    share one, since a few rows for each pair would give rates of high variance.
    """
    counts = _count_anchor_labels(codes, probabilities)
    is_error = ~np.eye(len(counts), dtype=bool)
    errors, trials = counts * is_error, counts.sum(axis=1, keepdims=True) * is_error
    p_values = bdtrc(errors - 1, errors.sum(), trials / trials.sum())
    has_own_rate = is_error & (p_values < _SIGNIFICANCE_LEVEL / is_error.sum())
    # Laplace smoothing, since no error among the anchors does not imply a rate of 0.
    shared_rate = (errors[~has_own_rate].sum() + 1) / (trials[~has_own_rate].sum() + 2)
    rates = np.where(has_own_rate, errors / np.maximum(trials, 1), shared_rate) * is_error
    rates *= _measure_predictability(codes, probabilities)
    # For an uninformative model, the given label is still at least as likely as any other.
    rates += np.diag(np.maximum(1 - rates.sum(axis=1), rates.max(axis=1)))
    return rates / rates.sum(axis=1, keepdims=True)


def _count_anchor_labels(codes: IntArray, probabilities: FloatArray) -> IntArray:
    """Count the labels (columns) among the anchors of each class (rows)."""
    predicted, class_count = probabilities.argmax(axis=1), probabilities.shape[1]
    counts = np.zeros((class_count, class_count), np.intp)
    for code in np.unique(predicted):
        rows = np.flatnonzero(predicted == code)
        rows = rows[np.argsort(-probabilities[rows, code], kind="stable")]
        anchors = rows[: int(_ANCHOR_FRACTION * len(rows)) + 1]
        counts[code] = np.bincount(codes[anchors], minlength=class_count)
    return counts


def _measure_predictability(codes: IntArray, probabilities: FloatArray) -> FloatArray:
    """Return, for each label, how far the features determine it, from nearly 0 to 1.

    If another label dominates even where a label is most probable, its correctly labelled rows
    resemble that other class too. The resemblance is then no evidence of an error. But errors also
    lower that precision, so a label with a significant noise floor counts as predictable.
    """
    class_count = probabilities.shape[1]
    predictability = np.empty(class_count)
    for code, size in enumerate(np.bincount(codes, minlength=class_count)):
        top_rows = np.argsort(-probabilities[:, code], kind="stable")[: max(1, size // 4)]
        counts = np.bincount(codes[top_rows], minlength=class_count)
        precision = (counts[code] + 1) / (counts[code] + 1 + np.delete(counts, code).max())
        # The minimum is not 0, which keeps a ranking.
        predictability[code] = np.interp(precision, _PREDICTABLE_PRECISION, (0.02, 1))
        if predictability[code] < 1 and size >= _MIN_FLOOR_TEST_ROWS:
            p_value = _test_noise_floor(codes == code, probabilities[:, code])
            if p_value < _SIGNIFICANCE_LEVEL / class_count:
                predictability[code] = 1
    return predictability


def _test_noise_floor(has_label: BoolArray, probabilities: FloatArray) -> float:
    """Return the p-value of floor = 0, where P(label) = floor + (1 − floor) × sigmoid(a·logit + b).

    The frequency of an unpredictable label keeps falling with its predicted probability. Wrong
    labels occur at a constant rate, so their frequency levels off. It is a likelihood-ratio test.
    """
    logits = logit(probabilities.clip(1e-9, 1 - 1e-9))

    def compute_loss(parameters: FloatArray) -> tuple[float, FloatArray]:
        slope, shift, floor = parameters
        sigmoid = expit(slope * logits + shift).clip(1e-9, 1 - 1e-9)
        # The likelihood of each row, negated for those without the label.
        signed = floor + (1 - floor) * sigmoid - ~has_label
        floor_terms = (sigmoid - 1) / signed
        shift_terms = (1 - floor) * sigmoid * floor_terms
        gradient = np.array([shift_terms @ logits, shift_terms.sum(), floor_terms.sum()])
        return -float(np.log(abs(signed)).sum()), gradient

    def minimise_loss(max_floor: float) -> float:
        bounds = [(0, _MAX_POWER), (None, None), (0, max_floor)]
        start = [1, 0, max_floor / 2]
        return float(minimize(compute_loss, start, jac=True, method="L-BFGS-B", bounds=bounds).fun)

    statistic = 2 * (minimise_loss(0) - minimise_loss(float(has_label.mean())))
    return float(ndtr(-np.sqrt(max(statistic, 0))))  # One-sided, since a floor is not negative.
