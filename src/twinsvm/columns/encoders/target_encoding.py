"""Cross-fitted target encoding: a linear model that reduces many sparse inputs to a few scores.

A thousand one-hot features would dominate a kernel's distances, so they are replaced by one score
per class. A training row is scored by folds that exclude it, so that its label does not leak.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twinsvm.fitted.checks import check_array
from twinsvm.runtime.arrays import FloatArray, IntArray

MIN_Z_SCORE = 3
"""A score whose correlation with its target has a lower z-score is shrunk towards zero."""

_MAX_TARGETS = 100
_RIDGE_PENALTY = 2.0  # For rows of about unit norm.

type LinearFit = Callable[[sparse.csr_array, FloatArray, FloatArray], FloatArray]
"""Maps inputs, centred targets and weights of mean 1 to coefficients (n_inputs, n_targets)."""


@dataclass(frozen=True)
class EncodingTargets:
    """The targets, weights and groups of the training rows."""

    values: FloatArray
    """Shape (n_rows, n_targets): class indicators, or a regression target."""
    weights: FloatArray
    get_groups: Callable[[], IntArray | None] = lambda: None
    """Returns codes that are equal for rows that must share a fold. It is called only if needed."""

    @classmethod
    def from_classes(
        cls, codes: IntArray, weights: FloatArray, groups: Callable[[], IntArray | None]
    ) -> EncodingTargets:
        """Return indicators of the most frequent classes. Two classes need only one."""
        totals = np.bincount(codes, weights)
        classes = np.argsort(-totals, kind="stable")[: np.count_nonzero(totals)]
        classes = classes[1:] if len(classes) == 2 else classes[:_MAX_TARGETS]
        return cls(codes[:, None] == classes, weights, groups)

    def __getitem__(self, rows: IntArray) -> EncodingTargets:
        def get_groups() -> IntArray | None:
            return None if (codes := self.get_groups()) is None else codes[rows]

        return EncodingTargets(self.values[rows], self.weights[rows], get_groups)

    def centre_values(self) -> FloatArray:
        """Return the values minus their weighted mean."""
        return self.values - np.average(self.values, axis=0, weights=self.weights)

    def compute_z_scores(self, scores: FloatArray) -> FloatArray:
        """Return the correlation of each centred score with its target, in standard errors."""
        fractions, targets = self.weights / self.weights.sum(), self.centre_values()
        scales = np.sqrt(fractions @ scores**2) * np.sqrt(fractions @ targets**2) + 1e-300
        return fractions @ (scores * targets) / scales * np.sqrt(len(scores))


@dataclass(frozen=True)
class TargetEncoding:
    """A linear map from a column's indicators or terms to standardised scores."""

    coefficients: FloatArray
    """Shape (n_inputs, n_scores)."""
    offsets: FloatArray

    def __call__(self, inputs: sparse.csr_array) -> FloatArray:
        """Return the scores of new rows."""
        return inputs @ self.coefficients + self.offsets

    def check(self, n_inputs: int) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        check_array(self.offsets, "TargetEncoding.offsets", "f", (None,))
        shape = n_inputs, len(self.offsets)
        check_array(self.coefficients, "TargetEncoding.coefficients", "f", shape)


def cross_fit(
    inputs: sparse.csr_array, targets: EncodingTargets, fit: LinearFit, n_folds: int
) -> tuple[TargetEncoding, FloatArray]:
    """Return the encoding for new rows, and each training row's out-of-fold scores.

    The encoding is the mean of the folds' models, so that both have the same scale.
    """
    groups = targets.get_groups()
    units = np.arange(inputs.shape[0]) if groups is None else np.unique_inverse(groups)[1]
    folds = np.random.default_rng(0).permutation(units.max() + 1)[units] % n_folds
    scores = np.zeros(targets.values.shape)
    mean_coefficients = np.zeros((inputs.shape[1], targets.values.shape[1]))
    for fold in range(n_folds):
        train, test = np.flatnonzero(folds != fold), np.flatnonzero(folds == fold)
        if len(train) and len(test):
            known = targets[train]
            weights = known.weights / known.weights.mean()
            coefficients = fit(inputs[train], known.centre_values(), weights)
            scores[test] = inputs[test] @ coefficients
            mean_coefficients += coefficients / (folds.max() + 1)

    fractions = targets.weights / targets.weights.sum()
    means = fractions @ scores
    scores -= means
    shrinkage = np.clip(targets.compute_z_scores(scores) / MIN_Z_SCORE, 0, 1)
    factors = shrinkage / (np.sqrt(fractions @ scores**2) + 1e-300)
    return TargetEncoding(mean_coefficients * factors, -means * factors), scores * factors


def fit_ridge(
    inputs: sparse.csr_array,
    targets: FloatArray,
    weights: FloatArray,
    scales: FloatArray | float = 1.0,
) -> FloatArray:
    """Return the coefficients of a ridge regression, with the shape of a `LinearFit`.

    Each input is penalised as if multiplied by its `scales`, which has a column for each target.
    All targets form one block-diagonal system, so that they share each pass over `inputs`.
    """
    from scipy.sparse.linalg import LinearOperator, cg  # Prediction does not need this import.

    weighted = sparse.csr_array(inputs.T * weights)
    moments = scales * (weighted @ targets)
    norms = np.linalg.norm(moments, axis=0) + 1e-300  # Each target counts equally in the tolerance.

    def multiply(vector: FloatArray) -> FloatArray:
        matrix = vector.reshape(moments.shape)
        return scales * (weighted @ (inputs @ (scales * matrix))) + _RIDGE_PENALTY * matrix

    system = LinearOperator((moments.size, moments.size), multiply, dtype=np.float64)
    solution, _ = cg(system, (moments / norms).ravel(), rtol=3e-3, maxiter=200)
    return scales * solution.reshape(moments.shape) * norms
