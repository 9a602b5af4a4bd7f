"""Standardise numeric columns, and find the sentinel values that would distort their scale."""

from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.fitted.checks import check_array, check_field
from twinsvm.runtime.arrays import BoolArray, FloatArray

_HEAVY_TAIL_KURTOSIS = 8  # That of a normal distribution is 3.
_MAX_SENTINELS = 3  # At each end of a column's range.
_MIN_SENTINEL_GAP = 2  # In units of the range of the other values.
_MIN_DISTINCT_VALUES = 20  # With fewer, a value that occurs once is never a sentinel.


class _ColumnScale(NamedTuple):
    """One column's entries in a `Scaling`."""

    low: float
    high: float
    centre: float
    scale: float = 1.0
    compressed: bool = False
    asinh_centre: float = 0.0
    asinh_scale: float = 1.0


@dataclass(frozen=True)
class Scaling:
    """The standardisation of numeric columns. Every field has one entry per column.

    A value x becomes z = (x − centre) / scale. In a `compressed` column, which has heavy tails, z
    then becomes (asinh z − asinh_centre) / asinh_scale. `lows` and `highs` are the training range.
    """

    lows: FloatArray
    highs: FloatArray
    centres: FloatArray
    scales: FloatArray
    compressed: BoolArray
    asinh_centres: FloatArray
    asinh_scales: FloatArray

    def check(self, n_columns: int) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        for name in ("centres", "scales", "asinh_centres", "asinh_scales"):
            check_array(getattr(self, name), f"Scaling.{name}", "f", (n_columns,))
        check_array(self.compressed, "Scaling.compressed", "b", (n_columns,))
        is_positive = (self.scales > 0).all() and (self.asinh_scales > 0).all()
        check_field(is_positive, "Scaling.scales", "positive numbers")
        has_shape = np.shape(self.lows) == np.shape(self.highs) == (n_columns,)  # May be infinite.
        check_field(has_shape and np.all(self.lows <= self.highs), "Scaling.lows", "lows <= highs")

    def standardise(self, values: FloatArray) -> FloatArray:
        """Return z for `values` of shape (n_rows, n_columns). NaN stays NaN."""
        z = (values - self.centres) / self.scales
        if (columns := self.compressed).any():
            z[:, columns] = np.arcsinh(z[:, columns]) - self.asinh_centres[columns]
            z[:, columns] /= self.asinh_scales[columns]
        return z

    def find_distant_columns(self, values: FloatArray) -> BoolArray:
        """Return which columns have a value that is over one range's width outside their range."""
        with np.errstate(all="ignore"):
            low, high = self.standardise(np.array([self.lows, self.highs]))
            z = self.standardise(values)
            return ((z < 2 * low - high) | (z > 2 * high - low)).any(axis=0)


def find_sentinels(values: FloatArray) -> tuple[float, ...]:
    """Return the values that are isolated at either end of a column's range.

    A value that occurs once needs a gap of sqrt(n_rows) times the range of the others. It then
    makes the standard deviation exceed that range.

    Examples
    --------
    >>> find_sentinels(np.array([-9999.0, 9, 10, 11, -9999, 12]))
    (-9999.0,)
    """
    values = values[~np.isnan(values)]
    extremes = (values.min(), values.max()) if len(values) else ()
    lone_gap = len(values) ** 0.5
    if not any(np.count_nonzero(values == extreme) > 1 for extreme in extremes):
        if len(values) < _MIN_DISTINCT_VALUES:
            return ()
        ranks = [_MAX_SENTINELS, -1 - _MAX_SENTINELS]
        if np.ptp(extremes) <= lone_gap * np.ptp(np.partition(values, ranks)[ranks]):
            return ()
    distinct, counts = np.unique(values, return_counts=True)
    lone_gap = lone_gap if len(distinct) >= _MIN_DISTINCT_VALUES else np.inf
    sentinels = distinct[:0]
    bounded = [-np.inf, *distinct.tolist(), np.inf]
    for n_low, n_high in product(range(1 + _MAX_SENTINELS), repeat=2):
        if len(sentinels) < n_low + n_high < len(distinct) / 2:
            low, high = bounded[n_low + 1], bounded[-n_high - 2]
            gap = min(low - bounded[n_low], bounded[-n_high - 1] - high)
            if gap > _MIN_SENTINEL_GAP * (high - low):
                is_outside = (distinct < low) | (distinct > high)
                if counts[is_outside].min() > 1 or gap > lone_gap * (high - low):
                    sentinels = distinct[is_outside]
    return tuple(sentinels.tolist())


def fit_scaling(numbers: FloatArray, weights: FloatArray, *, compress_tails: bool) -> Scaling:
    """Return the scaling of dense columns."""
    columns = [_fit_column_scale(column, weights, compress_tails) for column in numbers.T]
    fields = np.array(columns, np.float64).reshape(-1, len(_ColumnScale._fields)).T.copy()
    lows, highs, centres, scales, compressed, asinh_centres, asinh_scales = fields
    return Scaling(lows, highs, centres, scales, compressed > 0, asinh_centres, asinh_scales)


def compute_sparse_scales(numbers: sparse.csr_array) -> FloatArray:
    """Return each sparse column's maximum absolute value, or 1 if that is greater."""
    scales = np.ones(numbers.shape[1])
    np.maximum.at(scales, numbers.indices, abs(numbers.data))
    return scales


def _fit_column_scale(
    values: FloatArray, weights: FloatArray, compress_tails: bool
) -> _ColumnScale:
    is_present = ~np.isnan(values)
    values, weights = values[is_present], weights[is_present] / weights[is_present].sum()
    if not len(values):
        return _ColumnScale(0.0, 0.0, 0.0)
    low, high = float(values.min()), float(values.max())
    if low == high:
        return _ColumnScale(low, high, centre=low)
    mean, deviation = compute_moments(values, weights)
    squares = ((values - mean) / deviation) ** 2
    if not compress_tails or weights @ squares**2 < _HEAVY_TAIL_KURTOSIS:
        return _ColumnScale(low, high, mean, deviation)
    # Linear within the median absolute deviation, and logarithmic beyond it.
    median = float(np.median(values))
    distances = abs(values - median)
    scale = float(np.median(distances[distances > 0]))
    asinh_mean, asinh_deviation = compute_moments(np.arcsinh((values - median) / scale), weights)
    # A column that rarely differs from its median is not inflated to unit variance.
    return _ColumnScale(low, high, median, scale, True, asinh_mean, max(asinh_deviation, 0.5))


def compute_moments(values: FloatArray, weights: FloatArray) -> tuple[float, float]:
    """Return the mean and the standard deviation, for `weights` that sum to 1."""
    mean = float(weights @ values)
    peak = float(abs(values - mean).max()) or 1.0  # Prevents the squares from overflowing.
    return mean, peak * float(weights @ ((values - mean) / peak) ** 2) ** 0.5 or 1.0
