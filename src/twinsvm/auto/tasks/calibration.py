"""Fit the parameters of a `Calibration` to held-out rows."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, softmax

from twinsvm.auto.tasks.base import Link, ValidationTargets
from twinsvm.fitted.calibration import LOG_EPSILON
from twinsvm.runtime.arrays import FloatArray, IntArray

_MIN_SLOPE = 0.05  # A model that is worse than chance on held-out rows is not inverted.


def fit_sigmoid(margins: FloatArray, class_pairs: IntArray, validation: ValidationTargets) -> Link:
    """Fit Platt's sigmoid to held-out `margins`, of shape (n_rows, n_margins), by Newton's method.

    With more than two classes, the pairs of classes share one slope and have no shift.
    """
    codes = validation.values[:, None]
    is_own = codes == class_pairs[:, 0]
    if class_pairs[0, 1] < 0:  # One-versus-rest: compare the row's own class with each other one.
        rows, columns = np.nonzero(~is_own)
        z, signs = margins[rows, is_own.argmax(axis=1)[rows]] - margins[rows, columns], 1.0
    else:
        rows, columns = np.nonzero(is_own | (codes == class_pairs[:, 1]))
        z, signs = margins[rows, columns], 2.0 * is_own[rows, columns] - 1
    if not len(z):
        return Link(1.0, 0.0)
    has_shift, weights = len(class_pairs) == 1, validation.weights[rows]
    centre = float(z.mean()) if has_shift else 0.0
    deviation = float(np.sqrt(np.mean((z - centre) ** 2))) + LOG_EPSILON
    design = np.array([(z - centre) / deviation, np.full(len(z), float(has_shift))])
    targets = 0.5 + 0.5 * signs * len(z) / (len(z) + 4)
    parameters = np.array([1.0, 0.0])
    for _ in range(30):
        p = expit(parameters @ design)
        gradient = design @ (weights * (p - targets))
        hessian = (design * (weights * p * (1 - p))) @ design.T + 1e-3 * np.eye(2)
        step = np.linalg.solve(hessian, gradient)
        if parameters[0] - step[0] < _MIN_SLOPE:
            step[0] = parameters[0] - _MIN_SLOPE
            step[1] = (gradient[1] - hessian[1, 0] * step[0]) / hessian[1, 1]
        parameters -= step / max(1, abs(step).max() / (1 + parameters[0]))
        if abs(step[0]) < 0.02 * parameters[0] and abs(step[1]) < 0.05:
            break
    slope = float(parameters[0] / deviation)
    return Link(slope, float(parameters[1] - slope * centre))


def fit_adjustment(
    mean: FloatArray, validation: ValidationTargets, present_codes: IntArray
) -> tuple[float, FloatArray, FloatArray]:
    """Return the power, bias and floor of `adjust_probabilities`, by penalised log loss."""
    log_mean, rows = np.log(mean[:, present_codes] + LOG_EPSILON), np.arange(len(mean))
    codes, weights = present_codes.searchsorted(validation.values), validation.weights
    n_classes = len(present_codes)

    def compute_objective(x: FloatArray) -> tuple[float, FloatArray]:
        power, noise, bias = x[0], x[1], x[2:]
        p = softmax(power * log_mean + bias, axis=1)
        p_true = p[rows, codes]
        likelihood = (1 - noise) * p_true + noise / n_classes
        logit_gradient = -p
        logit_gradient[rows, codes] += 1
        logit_gradient *= (weights * (1 - noise) * p_true / likelihood)[:, None]
        noise_gradient = weights @ ((1 / n_classes - p_true) / likelihood)
        power_gradient = (logit_gradient * log_mean).sum()
        gradient = np.array([power_gradient, noise_gradient, *logit_gradient.sum(axis=0)])
        # The priors favour the identity, and a floor that is small but positive.
        prior_residual = np.array([2 * (power - 1), 0, *(2 * bias)])
        gradient = 2 * prior_residual - gradient
        gradient[1] += 3 - 0.1 / noise
        penalty = 0.5 * prior_residual @ prior_residual + 3 * noise - 0.1 * np.log(noise)
        return float(penalty - weights @ np.log(likelihood)), gradient

    start = np.array([1.0, 0.02, *np.zeros(n_classes)])
    bounds = [(0.3, 6), (1e-5, 0.9), *[(None, None)] * n_classes]
    x = minimize(compute_objective, start, jac=True, method="L-BFGS-B", bounds=bounds, tol=1e-6).x
    bias, floor = np.zeros((2, mean.shape[1]))
    bias[present_codes], floor[present_codes] = x[2:], x[1] / n_classes
    return float(x[0]), bias, floor
