"""Radial kernels in NumPy and SciPy, so that a small tile does not load Numba."""

import numpy as np
from scipy.spatial.distance import cdist

from twinsvm.kernels.kernel import EXPONENTIAL, LAPLACIAN, MIN_EXPONENT, MINIMA, SQUARED
from twinsvm.kernels.points import Points
from twinsvm.runtime.arrays import RealArray

_METRICS = {
    SQUARED: ("sqeuclidean", -0.5),
    LAPLACIAN: ("cityblock", -1.0),
    MINIMA: ("cityblock", -1.0),
    EXPONENTIAL: ("euclidean", -1.0),
}
"""For each form, SciPy's name for its distance, and the factor that converts it to an exponent."""


def compute_radial_tile(form: int | None, a: Points, b: Points) -> RealArray:
    """Return k(aᵢ, bⱼ) for dense rows, as `radial.fill_radial_tile` computes it."""
    tile: RealArray
    if form in _METRICS:
        metric, factor = _METRICS[form]
        tile = (factor * cdist(a.data, b.data, metric)).astype(a.data.dtype, copy=False)
    else:
        tile = a.data.dot(b.data.T)
        tile -= a.norms[:, None] + b.norms
    np.minimum(np.maximum(tile, MIN_EXPONENT, out=tile), 0, out=tile)
    return np.exp2(tile, out=tile)
