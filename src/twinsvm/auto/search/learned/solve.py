"""Fit the planes of a learned kernel: ridge regression in closed form, or a linear classifier.

Every function takes ridges in units of the kernel's noise variance.
"""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from twinsvm.auto.search.learned.likelihood import ROUNDING_ERROR, LearnedKernel
from twinsvm.auto.search.search_data import SearchData
from twinsvm.fitted.learned import LearnedExpansion
from twinsvm.fitted.rule import DecisionRule
from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray, split_range
from twinsvm.runtime.resources import Resources
from twinsvm.search.evaluator import Evaluation, EvaluationTask, evaluate_models
from twinsvm.search.folds import Fold
from twinsvm.solvers.linalg import factorise_semidefinite, factorise_with_jitter, solve_cholesky

BLOCK_ROWS = 1024
# The squared hinge stops a margin at 1, whereas its smoothed form keeps the margin nearly
# proportional to the log-odds, in which effects add. It is flatter, so it needs a larger C.
_SMOOTHING, _C_FACTOR = 1.0, 4
_LANDMARK_JITTER = 1e-5  # Relative. It bounds the coefficients of nearly equal landmarks.


class LandmarkFeatures:
    """The additive features, then the centred Laplacian term with each landmark."""

    def __init__(self, kernel: LearnedKernel, landmarks: FloatArray) -> None:
        self.kernel, self.landmarks = kernel, landmarks
        self._warped = kernel.basis.grid.interpolate(kernel.warp, landmarks)
        matrix = kernel.compute_laplacian(self._warped, self._warped)
        self._means = matrix.mean(axis=0)
        self.additive_count = len(kernel.feature_scales)
        self.penalty = matrix.astype(np.float64)
        """The squared norm of the Laplacian term, as a quadratic form in its coefficients."""
        self.penalty.flat[:: len(matrix) + 1] *= 1 + _LANDMARK_JITTER

    def compute_block(self, X: FloatArray) -> RealArray:
        """Return the features of X."""
        additive, warped = self.kernel.transform_rows(X)
        laplacian = self.kernel.compute_laplacian(warped, self._warped)
        return np.hstack([additive, np.subtract(laplacian, self._means, out=laplacian)])

    def build_expansion(self, weights: FloatArray, offsets: FloatArray) -> LearnedExpansion:
        """Return the functions that have these weights on the features."""
        additive, coef = np.split(weights, [self.additive_count])
        offsets = offsets - self._means @ coef
        expansion = self.kernel.build_expansion(additive, self.landmarks, coef, offsets)
        return replace(expansion, has_centres=True)


def solve_exact_ridge(
    kernel: LearnedKernel,
    X: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    ridges: Sequence[float],
    resources: Resources,
) -> LearnedExpansion:
    """Return a function for each ridge and then each column of `targets`, with X as the basis."""
    features, warped = kernel.transform_rows(X)
    K = kernel.compute_laplacian(warped, warped, resources)
    K += features @ features.T
    means = np.average(targets, axis=0, weights=weights)
    centred = (targets - means).astype(np.float32)

    def solve_ridge(ridge: float) -> RealArray:
        resources.check_interrupt()
        noise = np.diag((ridge * kernel.noise_variance / weights).astype(np.float32))
        return solve_cholesky(factorise_semidefinite(K, ROUNDING_ERROR, noise.T), centred)

    coef = np.hstack([solve_ridge(ridge) for ridge in ridges], dtype=np.float64)
    return kernel.build_expansion(features.T @ coef, X, coef, np.tile(means, len(ridges)))


def solve_landmark_ridge(
    features: LandmarkFeatures,
    X: FloatArray,
    targets: FloatArray,
    weights: FloatArray,
    ridges: Sequence[float],
    resources: Resources,
) -> LearnedExpansion:
    """Return a function for each ridge and then each column of `targets`, in one pass over X."""

    def compute_moments(rows: slice) -> RealArray:
        block, roots = features.compute_block(X[rows]), np.sqrt(weights[rows, None])
        block = np.hstack([block, np.ones_like(roots), targets[rows]], dtype=np.float32)
        block *= roots.astype(np.float32)
        return block.T @ block

    penalty = linalg.block_diag(np.eye(features.additive_count), features.penalty, 0)
    size, blocks = len(penalty), split_range(len(X), BLOCK_ROWS)
    moments = np.zeros((size + targets.shape[1],) * 2)
    for group in split_range(len(blocks), resources.pool.thread_count):
        for block_moments in resources.map(compute_moments, blocks[group]):
            moments += block_moments
    gram, products = moments[:size, :size], moments[:size, size:]
    systems = (gram + ridge * features.kernel.noise_variance * penalty for ridge in ridges)
    factors = (factorise_with_jitter(system, 0.0, resources) for system in systems)
    solution = np.hstack([solve_cholesky(factor, products) for factor in factors])
    return features.build_expansion(solution[:-1], solution[-1])


class ClassifierFit(NamedTuple):
    """A classifier's planes, its rule and the name of its solver."""

    expansion: LearnedExpansion
    rule: DecisionRule
    solver: str


def solve_landmark_classifier(
    features: LandmarkFeatures,
    X: FloatArray,
    rows: IntArray,
    data: SearchData,
    ridges: Sequence[float],
    resources: Resources,
) -> list[ClassifierFit]:
    """Fit the task's cheapest model on Nyström features of X, which has the table's `rows`."""
    factor = np.tril(factorise_with_jitter(features.penalty, 0.0, resources))
    whitening = linalg.inv(factor, assume_a="lower triangular").T.astype(np.float32)
    start = features.additive_count
    whitened = np.empty((len(X), start + len(whitening)), np.float32)

    def fill_block(block: slice) -> None:
        whitened[block] = features.compute_block(X[block])
        whitened[block, start:] = whitened[block, start:] @ whitening

    def convert_fit(_: Fold, evaluation: Evaluation) -> ClassifierFit:
        weights = evaluation.expansion.coef.copy()
        weights[start:] = whitening @ weights[start:]
        expansion = features.build_expansion(weights, evaluation.expansion.offsets)
        return ClassifierFit(expansion, evaluation.rule, evaluation.fit.solver_name)

    resources.map(fill_block, split_range(len(X), BLOCK_ROWS))
    task, noise = data.task, features.kernel.noise_variance
    model, (decision, *_) = next(iter(task.models.items()))
    params = data.estimator_params | task.select_params(len(X))
    params |= {"kernel": "linear", "precision": "float32", "smoothing": _SMOOTHING}
    Cs = [_C_FACTOR / (ridge * noise) for ridge in ridges]
    models = [task.build_estimator(model, decision, params | {"C": C}) for C in Cs]
    fold = Fold(whitened, data.targets[rows], data.weights[rows], whitened[:0], task.classes)
    return evaluate_models([EvaluationTask(fold, models)], convert_fit, resources)[0]
