"""Validate, standardise, rank and bin the numeric target of a regression."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtri

from twinsvm.columns.association import is_numeric_target
from twinsvm.models.validation import validate_vector
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import format_count, quote_value
from twinsvm.runtime.messages import InputError

BAND_COUNT = 4
_GRID = 2.0**-16


def read_numeric_target(y: ArrayLike, row_count: int) -> FloatArray:
    """Return y as float64. Raise InputError if a value is missing, infinite or not a number."""
    values = validate_vector(y, row_count)
    if values.dtype.kind in "mMc":
        raise InputError(
            f"y has dtype {values.dtype}; a regressor needs real numbers. Convert a date or a "
            "duration to a number of days or seconds."
        )
    is_missing = pd.isna(values)
    if is_missing.any():
        raise InputError(
            f"y is missing (NaN) in {format_count(int(is_missing.sum()), 'row')}, the first at "
            f"index {is_missing.argmax()}. Drop the rows that have no target."
        )
    target = np.asarray(pd.to_numeric(values, errors="coerce"), np.float64)
    if (is_text := np.isnan(target)).any():
        raise InputError(
            f"y is not numeric: it has {quote_value(str(values[is_text.argmax()]))} at index "
            f"{is_text.argmax()}. To predict classes, use a classifier such as twinsvm.AutoSVM."
        )
    if (is_infinite := np.isinf(target)).any():
        raise InputError(
            f"y contains infinity in {format_count(int(is_infinite.sum()), 'row')}, the first at "
            f"index {is_infinite.argmax()}. A regressor needs finite targets."
        )
    return target


class StandardisedTarget(NamedTuple):
    """A target as mean + deviation × values."""

    values: FloatArray
    mean: float
    deviation: float
    """It is 1 for a constant target."""


def standardise_target(target: FloatArray, weights: FloatArray) -> StandardisedTarget:
    """Standardise by the weighted mean and standard deviation.

    The values are rounded to a fine grid, so that they are identical in another unit or with
    another offset. A search would amplify a difference in their last bits to its tolerance.
    """
    fractions = weights / weights.sum()
    mean = float(target[0] + fractions @ (target - target[0]))  # Exact under a large offset.
    centred, deviation = target - mean, 1.0
    if extent := float(abs(centred).max()):  # Relative squares neither overflow nor underflow.
        deviation = extent * float(np.sqrt(fractions @ (centred / extent) ** 2))
    return StandardisedTarget(np.round(centred / deviation / _GRID) * _GRID, mean, deviation)


def compute_normal_scores(values: FloatArray) -> FloatArray:
    """Return the normal quantile of each value's middle rank, which no outlier can dominate."""
    return ndtri(_compute_middle_ranks(values))


def _compute_middle_ranks(values: FloatArray) -> FloatArray:
    """Return ranks between 0 and 1, which are equal for equal values."""
    _, codes, counts = np.unique(values, return_inverse=True, return_counts=True)
    return ((np.cumsum(counts) - counts / 2) / len(values))[codes]


def compute_strata(labels: Array) -> IntArray:
    """Return class indices as they are, and the quantile bands of a numeric target.

    Equal values share the band of their middle rank, so a point mass is separate from the rest.
    """
    if not is_numeric_target(labels):
        return labels
    bands = (BAND_COUNT * _compute_middle_ranks(labels)).astype(np.intp)
    return np.unique_inverse(bands).inverse_indices
