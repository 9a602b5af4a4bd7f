"""Regression as a learning task.

The search sees only the standardised target, so its result follows a change of unit or offset.
Candidates are ranked by their held-out squared error.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.data.training_table import TrainingTable
from twinsvm.auto.tasks.base import Link, ValidationTargets, compute_mean_loss
from twinsvm.columns.findings import Finding
from twinsvm.fitted.heads import RegressionHead
from twinsvm.fitted.rule import DecisionRule
from twinsvm.models.base import KernelModel
from twinsvm.models.regression import SSVR
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.messages import InputError

_MIN_Z_SCORE = 3  # A link departs from the identity only beyond this many standard errors.
# A steeper link compensates for regularisation, which the refit on more rows does not repeat.
_MAX_SLOPE = 1.1
_MIN_LIMIT_ROWS, _MIN_LIMIT_FRACTION = 5, 0.01


@dataclass(frozen=True)
class RegressionTask:
    """A `LearningTask` whose targets and predictions are standardised numbers."""

    mean: float
    deviation: float
    limits: tuple[float, float]
    """As in `RegressionHead`."""

    @classmethod
    def from_table(cls, table: TrainingTable) -> Self:
        """Measure the target of `table`. Raise InputError if it is constant."""
        targets = table.regression_target
        assert targets is not None
        low, high = float(targets.min()), float(targets.max())
        if low == high:
            rows = "row" if len(targets) == table.parsed.shape[0] else "row of positive weight"
            raise InputError(
                f"y is constant: it is {low:.15g} in every {rows}, so there is nothing to predict."
            )
        min_count = max(_MIN_LIMIT_ROWS, _MIN_LIMIT_FRACTION * len(targets))
        limits = (
            low if np.count_nonzero(targets == low) >= min_count else -np.inf,
            high if np.count_nonzero(targets == high) >= min_count else np.inf,
        )
        _, mean, deviation = table.standardised_target
        return cls(mean, deviation, limits)

    @property
    def classes(self) -> None:
        """A regression has no classes."""

    @property
    def output_count(self) -> int:
        """A prediction is one number."""
        return 1

    def get_targets(self, table: TrainingTable) -> FloatArray:
        """Return the standardised targets."""
        return table.standardised_target.values

    def encode_targets(self, targets: FloatArray, max_columns: int | None = None) -> FloatArray:
        """Return the targets as one column."""
        return targets[:, None]

    def check_coverage(self, targets: FloatArray, folds: Sequence[Split]) -> list[Finding]:
        """Return no caution, since no value of the target has to be held out."""
        return []

    @property
    def models(self) -> Mapping[str, Sequence[str]]:
        """SSVR, which has one decision rule."""
        return {"SSVR": ("",)}

    def build_estimator(self, model: str, decision: str, params: dict[str, Any]) -> KernelModel:
        """Return an unfitted regressor. Without a tube, it estimates the conditional mean."""
        return SSVR(epsilon=0.0, **params)

    def select_params(self, row_count: int, *, is_local: bool = False) -> dict[str, Any]:
        """Return no parameters, since none depends on the size of the fit."""
        return {}

    @property
    def leaf_rule(self) -> DecisionRule:
        """A leaf has one plane, whose value is the prediction."""
        return DecisionRule("value", 1, np.array([[0, -1]]), np.ones(1))

    def compute_constant_margins(self, target: float) -> FloatArray:
        """Return `target` itself."""
        return np.array([target], np.float64)

    def map_leaf_planes(self, rule: DecisionRule) -> tuple[FloatArray, FloatArray]:
        """Return the identity map."""
        return np.ones((1, 1)), np.zeros(1)

    def reduce_predictions(self, predictions: FloatArray, targets: FloatArray) -> FloatArray:
        """Return the residuals."""
        return predictions[:, 0] - targets

    def compute_row_losses(self, reduced: FloatArray) -> FloatArray:
        """Return the squared residuals."""
        return reduced**2

    def compute_metrics(
        self, predictions: FloatArray, validation: ValidationTargets
    ) -> dict[str, float]:
        """Return the RMSE and the MAE in the target's unit, and R²."""
        targets, weights = validation
        squared_error = compute_mean_loss(self, predictions, validation)
        absolute_error = float(np.average(abs(predictions[:, 0] - targets), weights=weights))
        variance = float(np.cov(targets, aweights=weights, bias=True))
        return {
            "rmse": self.deviation * squared_error**0.5,
            "mae": self.deviation * absolute_error,
            "r2": 1 - squared_error / variance if np.ptp(targets) else np.nan,
        }

    def fit_link(
        self, margins: FloatArray, rule: DecisionRule, validation: ValidationTargets
    ) -> tuple[Link, FloatArray]:
        """Return the identity, corrected where held-out rows contradict it, and its predictions.

        The margins of a "square" rule have an unknown offset, so their mean is always corrected.
        """
        fractions = validation.weights / validation.weights.sum()
        mean = float(fractions @ margins[:, 0])
        centred, residuals = margins[:, 0] - mean, validation.values - margins[:, 0]
        bias = float(fractions @ residuals)
        slope = 1 + _estimate_shrunken_coefficient(centred, residuals - bias, fractions)
        slope = min(max(slope, 0.0), _MAX_SLOPE)
        if rule.kind != "square":
            bias = _estimate_shrunken_coefficient(np.ones(len(residuals)), residuals, fractions)
        link = Link(slope, np.array([bias + (1 - slope) * mean]))
        return link, link.slope * margins + link.shift

    def fit_head(
        self,
        links: Sequence[Link],
        weights: FloatArray,
        member_predictions: Sequence[FloatArray],
        validation: ValidationTargets,
    ) -> RegressionHead:
        """Return the head that averages the members, and restores the target's unit."""
        slopes = np.array([link.slope for link in links])
        shifts = np.hstack([link.shift for link in links])
        return RegressionHead(slopes, shifts, weights, self.mean, self.deviation, self.limits)


def _estimate_shrunken_coefficient(x: FloatArray, y: FloatArray, fractions: FloatArray) -> float:
    """Return the least-squares b of y = b·x, shrunk to 0 unless it is clearly significant.

    The standard error is the sandwich estimate under b = 0, so a few outliers are no evidence.
    """
    terms = fractions * x * y
    signal, noise = terms.sum() ** 2, _MIN_Z_SCORE**2 * (terms @ terms)
    if not signal > noise:
        return 0.0
    return float(terms.sum() / (fractions @ x**2) * (1 - noise / signal))
