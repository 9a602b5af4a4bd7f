"""The landmarks of a learned kernel: how many it needs, and where they lie."""

import numpy as np

from twinsvm.auto.search.learned.likelihood import ROUNDING_ERROR, LearnedKernel
from twinsvm.fitted.learned import KnotGrid
from twinsvm.runtime.arrays import FloatArray
from twinsvm.solvers.linalg import factorise_semidefinite

_MIN_COUNT, _MAX_RESIDUAL_FRACTION = 250, 0.05
_MIN_ROWS_PER_CENTRE, _MAX_ROWS_PER_CENTRE = 2, 8
_RESOLUTION = 2.0**-6  # Of standardised features. The model file stores few values compactly.


def select_landmark_count(kernel: LearnedKernel, X: FloatArray, max_count: int) -> int:
    """Double the count until the variance that the landmarks miss is small beside the noise.

    The squared diagonal of a Cholesky factor is each row's variance given the earlier rows.
    """
    count = _MIN_COUNT
    while count < max_count and count <= len(X):
        warped = kernel.basis.grid.interpolate(kernel.warp, X[:count])
        factor = factorise_semidefinite(kernel.compute_laplacian(warped, warped), ROUNDING_ERROR)
        residual = np.mean(factor.diagonal()[-count // 4 :] ** 2)
        if residual <= _MAX_RESIDUAL_FRACTION * kernel.noise_variance:
            return count
        count *= 2
    return max_count


def compute_centres(X: FloatArray, grid: KnotGrid, warp: FloatArray, count: int) -> FloatArray:
    """Return the means of at most `count` cells of equal size, from the first rows of X.

    A cell is halved along its widest warped feature. Unlike k-means, that gives no singleton cell.
    """
    X = np.unique(X[: _MAX_ROWS_PER_CENTRE * count], axis=0)
    warped, centres = grid.interpolate(warp, X), []
    cells = [(np.arange(len(X)), max(1, min(count, len(X) // _MIN_ROWS_PER_CENTRE)))]
    while cells:
        rows, centre_count = cells.pop()
        if centre_count == 1:
            centres.append(X[rows].mean(axis=0))
            continue
        values = warped[rows]
        rows = rows[values[:, values.var(axis=0).argmax()].argsort(kind="stable")]
        middle = len(rows) * (half := centre_count // 2) // centre_count
        cells += [(rows[:middle], half), (rows[middle:], centre_count - half)]
    return np.round(np.array(centres) / _RESOLUTION) * _RESOLUTION
