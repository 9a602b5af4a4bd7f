"""Conformal prediction intervals, whose width depends on the row."""

import warnings
from dataclasses import dataclass
from numbers import Real

import numpy as np

from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.learned import KnotGrid
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_dense
from twinsvm.runtime.messages import InputError

_LEVEL_TOLERANCE = 1e-9  # For the rounding of a cumulative sum of weights.


@dataclass(frozen=True)
class ErrorModel:
    """A row's expected absolute error, in standard deviations of the target.

    Its logarithm is a sum of piecewise linear functions: one of the standardised prediction, then
    one of each feature in `columns`.
    """

    columns: IntArray
    grid: KnotGrid
    log_errors: FloatArray
    """The value of each function at each of its knots."""

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless the fields are consistent with each other and `feature_count`."""
        check_array(self.columns, "ErrorModel.columns", "i", (None,))
        is_feature = (self.columns >= 0) & (self.columns < feature_count)
        check_field(is_feature.all(), "ErrorModel.columns", f"indices below {feature_count}")
        self.grid.check(1 + len(self.columns))
        check_array(self.log_errors, "ErrorModel.log_errors", "f", self.grid.knots.shape)

    def predict_errors(self, features: Array, predictions: FloatArray) -> FloatArray:
        """Return the expected errors of rows that have these standardised `predictions`."""
        inputs = np.column_stack([predictions, to_dense(features[:, self.columns])])
        return np.exp(self.grid.interpolate(self.log_errors, inputs).sum(axis=1))


@dataclass(frozen=True)
class ConformalIntervals:
    """An interval is the prediction ± a multiple of the row's expected absolute error."""

    error_model: ErrorModel
    coverages: FloatArray
    """Increasing probabilities. Each is the coverage of the multiple at its index."""
    multiples: FloatArray

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless the fields are consistent with each other and `feature_count`."""
        self.error_model.check(feature_count)
        check_array(self.coverages, "ConformalIntervals.coverages", "f", (None,))
        check_array(self.multiples, "ConformalIntervals.multiples", "f", self.coverages.shape)
        for name, values in ("coverages", self.coverages), ("multiples", self.multiples):
            is_sorted = len(values) and (np.diff(values, prepend=0) >= 0).all()
            check_field(is_sorted, f"ConformalIntervals.{name}", "sorted values >= 0")

    @property
    def max_coverage(self) -> float:
        """The highest coverage that has finite bounds: n / (n + 1), for n independent rows."""
        return float(self.coverages[-1])

    def get_multiple(self, coverage: float) -> float:
        """Return the smallest multiple that has `coverage`, or infinity with a warning."""
        check_coverage(coverage)
        if (index := self.coverages.searchsorted(coverage - _LEVEL_TOLERANCE)) < len(
            self.coverages
        ):
            return float(self.multiples[index])
        unit_count = self.max_coverage / (1 - self.max_coverage)
        warnings.warn(
            f"The intervals are unbounded: a coverage of {coverage} needs "
            f"{np.ceil(coverage / (1 - coverage) - 1e-6):,.0f} independent held-out rows or "
            f"groups, and the fit had {np.floor(unit_count + 1e-6):,.0f}. The highest coverage "
            f"with finite bounds is {np.floor(1e5 * self.max_coverage + 1e-4) / 1e5}.",
            stacklevel=2,
        )
        return np.inf

    def compute_bounds(
        self, predictions: FloatArray, errors: FloatArray, coverage: float
    ) -> FloatArray:
        """Return bounds of shape (n_rows, 2), for rows with the expected absolute `errors`."""
        return predictions[:, None] + np.outer(self.get_multiple(coverage) * errors, [-1, 1])


def check_coverage(coverage: object) -> None:
    """Raise InputError unless `coverage` is a probability strictly between 0 and 1."""
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise InputError(f"The coverage must be between 0 and 1, such as 0.9; got {coverage!r}.")
