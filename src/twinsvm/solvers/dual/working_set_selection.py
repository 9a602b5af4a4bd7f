"""Random selection of a working set, in proportion to the rows' KKT violations."""

from typing import NamedTuple

import numpy as np

from twinsvm.objectives.losses import LOWER, UPPER, Loss
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.jit import compile_function
from twinsvm.solvers.dual.coordinate import compute_shrinking_threshold, compute_violations


class WorkingSetParameters(NamedTuple):
    """The constants of the working-set solver for one kind of device and loss."""

    min_size: int
    size_per_free_row: float
    """The size of a set for each free row, as far as memory allows."""
    free_bonus: float
    """A free row's extra sampling weight, in units of the mean violation."""
    active_bonus: float
    """The same for any row above the shrinking threshold."""
    gap_reduction: float
    """The fraction of its initial gap at which descent on a set ends."""
    shrinking_fraction: float
    """The fraction of active rows below which the problem is shrunk to them."""


# On a CPU, a large C needs sets that hold all the free rows, and a small C needs every active row
# to be sampled often. On a GPU the inner loop costs more and a kernel tile less.
_CPU = WorkingSetParameters(
    512, 1.4, free_bonus=4.0, active_bonus=0.5, gap_reduction=0.2, shrinking_fraction=0.75
)
_GPU = WorkingSetParameters(
    2048, 0.0, free_bonus=0.5, active_bonus=0.01, gap_reduction=0.35, shrinking_fraction=0.6
)
# With a squared loss or squared hinge nearly every support vector is free, so smaller sets win.
_CPU_SQUARED = _CPU._replace(size_per_free_row=0.25)


def get_parameters(loss: Loss, *, is_on_gpu: bool) -> WorkingSetParameters:
    """Return the constants for the rows' losses on a device."""
    return _GPU if is_on_gpu else _CPU_SQUARED if (loss.rho > 0).all() else _CPU


@compile_function
def compute_sampling_weights(
    table: FloatArray,
    theta: FloatArray,
    residual: FloatArray,
    parameters: WorkingSetParameters,
    max_size: int,
) -> tuple[FloatArray, int]:
    """Return each row's sampling weight, which is 0 if it is inactive, and the size of the set.

    A row is free if its θ is at neither a bound nor the kink.
    """
    weights = compute_violations(table, theta, residual)
    total, n_violating, n_free, threshold = 0.0, 0, 0, compute_shrinking_threshold(weights)
    for i in range(len(theta)):
        total, n_violating = total + max(weights[i], 0.0), n_violating + (weights[i] > 0)
    mean_violation = total / max(n_violating, 1)
    for i in range(len(theta)):
        is_free = (theta[i] > table[LOWER, i]) & (theta[i] < table[UPPER, i]) & (theta[i] != 0)
        bonus = parameters.free_bonus * is_free + parameters.active_bonus * (weights[i] > threshold)
        weights[i], n_free = max(weights[i], 0.0) + mean_violation * bonus, n_free + is_free
    size = min(int(parameters.size_per_free_row * n_free), max_size)
    return weights, max(parameters.min_size, size)


@compile_function
def sample_rows(weights: FloatArray, size: int, offset: float) -> IntArray:
    """Draw up to `size` rows in proportion to `weights`, given a random `offset` in [0, 1).

    The largest violations are strongly correlated, so a greedy selection stalls. This is systematic
    sampling: a row is drawn where the cumulative probability crosses an integer.
    """
    scale = 0.0
    for _ in range(8):  # Cap the probabilities at 1, and redistribute the excess.
        n_capped, uncapped_sum = 0, 0.0
        for i in range(len(weights)):
            is_capped = scale * weights[i] >= 1
            n_capped += is_capped
            uncapped_sum += 0.0 if is_capped else weights[i]
        if uncapped_sum > 1e-290:
            scale = max(scale, (size - n_capped) / uncapped_sum)
    index, count, cumulative = np.empty(len(weights) + 1, np.intp), 0, offset
    for i in range(len(weights)):
        cumulative += min(scale * weights[i], 1.0)
        index[np.uintp(count)] = i
        count += cumulative >= count + 1
    return index[: min(count, size)]
