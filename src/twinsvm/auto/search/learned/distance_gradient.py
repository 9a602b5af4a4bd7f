"""The compiled loop of the marginal likelihood's gradient. Importing it imports Numba."""

import numpy as np

from twinsvm.runtime.arrays import FloatArray, RealArray
from twinsvm.runtime.jit import compile_function


@compile_function
def add_weighted_distances(weights: RealArray, columns: RealArray, totals: FloatArray) -> None:
    """Add Σ weightsᵢₖ·|columnsⱼᵢ − columnsⱼₖ| over the pairs k < i to totalsⱼ."""
    for i in range(len(weights)):
        for j in range(len(columns)):
            total, value = np.float32(0), columns[j, i]
            for k in range(np.uintp(i)):
                total += weights[i, k] * abs(value - columns[j, k])
            totals[j] += total
