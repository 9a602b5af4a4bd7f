"""Rank the rows of a regression by how far their targets are outside their held-out intervals."""

import numpy as np
import pandas as pd

from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE
from twinsvm.runtime.arrays import FloatArray

FLAG_DISTANCE = 3
"""In half-widths of a 90% interval. Of Laplace-distributed errors, one in 1,000 is larger."""


def compute_constant_bounds(targets: FloatArray, predictions: FloatArray) -> FloatArray:
    """Return intervals of equal width that have the nominal coverage of these held-out rows."""
    half_width = np.nanquantile(abs(targets - predictions), NOMINAL_COVERAGE, method="higher")
    return predictions[:, None] + np.array([-half_width, half_width])


def rank_outliers(targets: FloatArray, predictions: FloatArray, bounds: FloatArray) -> pd.DataFrame:
    """Return the table of `suspect_labels`. A row whose prediction is NaN has distance 0."""
    errors = np.nan_to_num(abs(targets - predictions))
    # One bound may be clipped to the range of the target, so the other gives the half-width.
    half_widths = abs(bounds - predictions[:, None]).max(axis=1)
    # An exact fit has no width, and the rounding errors of its predictions are not outliers.
    min_half_width = 1e-6 * np.ptp(targets) or 1.0
    distances = errors / np.fmax(half_widths, min_half_width)
    order = np.lexsort((-errors, -distances))
    columns = {
        "row": np.arange(len(targets)),
        "given_target": targets,
        "predicted_target": predictions,
        "lower": bounds[:, 0],
        "upper": bounds[:, 1],
        "distance": distances,
        "flagged": distances > FLAG_DISTANCE,
    }
    return pd.DataFrame(columns).take(order)
