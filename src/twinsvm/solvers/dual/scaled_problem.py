"""The dual in the active coordinates, scaled to a unit diagonal, with a cache of its rows.

With θ = scale·x, the problem in x has the same form and the same duality gap.
"""

from typing import NamedTuple

import numpy as np

from twinsvm.objectives.losses import EPSILON, LOWER, RHO, TARGET, UPPER
from twinsvm.runtime.arrays import FloatArray, Index, IntArray, RealArray
from twinsvm.runtime.jit import compile_inline, compile_loop, compile_subroutine
from twinsvm.solvers.dual.block_matrix import BlockMatrix, get_diagonal_entry
from twinsvm.solvers.dual.iterate import StoredDual

_ROW_ALIGNMENT = 32  # Rows are padded to a multiple of this, so that no loop has a scalar tail.
_INITIAL_CACHE_VALUES = 2**20
_USED, _RELOADED, _CAPACITY = range(3)


class ScaledProblem(NamedTuple):
    """The scaled problem's vectors, and the cached rows of its matrix Q + diag(ρ).

    A row is loaded into a slot of `cache` when first used. Slot 0 is always zero.
    """

    K: BlockMatrix
    active: IntArray
    """Each coordinate's row of K."""
    split: int
    """The number of coordinates whose row is below `K.split`."""
    u: FloatArray
    scale: FloatArray
    table: FloatArray
    """The scaled loss. Its targets are not set, since only the residuals are needed."""
    residual: FloatArray
    cache: RealArray
    slots: IntArray
    """Each row's slot: 0 if it was never loaded, and −1 if it was evicted."""
    counts: IntArray
    """The number of slots in use, of those that hold a reloaded row, and of those available."""


def compute_cache_size(row_count: int, max_values: int) -> int:
    """Return the number of values that a problem's row cache can use, given `max_values`."""
    width = row_count + _ROW_ALIGNMENT
    return min(row_count + 4, max(max_values // width, 4)) * width


@compile_subroutine
def scale_problem(problem: StoredDual, active: IntArray, buffer: RealArray) -> ScaledProblem:
    """Scale the problem in the coordinates `active`, with an empty row cache in `buffer`."""
    K, table, size = problem.K, problem.table, len(active)
    width = -(-size // _ROW_ALIGNMENT) * _ROW_ALIGNMENT
    u, scale, scaled = np.empty(size), np.empty(size), np.empty((5, size))
    slots, counts = np.empty(size, np.intp), np.empty(3, np.intp)
    residual, split = scaled[TARGET], 0
    for j in range(size):
        i = active[j]
        split += i < K.split
        diagonal, machine_epsilon = get_diagonal_entry(K, i)
        rounding_error = 4 * machine_epsilon * (abs(diagonal) + 2 * abs(problem.u[i])) + 1e-24
        factor = 1 / np.sqrt(max(diagonal + 2 * problem.u[i], rounding_error) + table[RHO, i])
        u[j], scale[j], slots[j] = problem.u[i], factor, 0
        residual[j] = problem.residual[i] * factor
        scaled[LOWER, j], scaled[UPPER, j] = table[LOWER, i] / factor, table[UPPER, i] / factor
        scaled[EPSILON, j] = table[EPSILON, i] * factor
        scaled[RHO, j] = table[RHO, i] * factor * factor
    n_slots = len(buffer) // width
    cache = buffer[: n_slots * width].reshape(n_slots, width)
    for j in range(width):
        cache[0, j] = 0
    counts[_USED] = counts[_RELOADED] = 0
    counts[_CAPACITY] = min(_INITIAL_CACHE_VALUES // width + 4, n_slots)
    return ScaledProblem(K, active, split, u, scale, scaled, residual, cache, slots, counts)


@compile_inline
def scale_coordinate(scaled: ScaledProblem, table: FloatArray, theta: float, j: int) -> float:
    """Return the x of active coordinate j. A θ at its bound gives an x exactly at its bound."""
    i = scaled.active[j]
    x = min(max(theta / scaled.scale[j], scaled.table[LOWER, j]), scaled.table[UPPER, j])
    x = scaled.table[LOWER, j] if theta == table[LOWER, i] else x
    return float(scaled.table[UPPER, j] if theta == table[UPPER, i] else x)


@compile_inline
def unscale_coordinate(scaled: ScaledProblem, table: FloatArray, x: float, j: int) -> float:
    """Invert `scale_coordinate`."""
    i = scaled.active[j]
    theta = min(max(x * scaled.scale[j], table[LOWER, i]), table[UPPER, i])
    theta = table[LOWER, i] if x == scaled.table[LOWER, j] else theta
    return float(table[UPPER, i] if x == scaled.table[UPPER, j] else theta)


@compile_loop
def load_row(scaled: ScaledProblem, i: Index, pinned_slot: Index) -> int:
    """Load row i, which is not cached, into a slot other than `pinned_slot`, and return the slot.

    A page fault costs more than loading a row, so a full cache is cleared and reused. Its capacity
    doubles only once a third of its rows are reloads.
    """
    K, active, split, u, scale, table, _, cache, slots, counts = scaled
    if counts[_USED] >= counts[_CAPACITY] - 2:
        if counts[_CAPACITY] < len(cache) and 3 * counts[_RELOADED] > counts[_USED]:
            counts[_CAPACITY] = min(2 * counts[_CAPACITY], len(cache))
        else:
            counts[_USED] = counts[_RELOADED] = 0
            for j in range(len(slots)):
                slots[j] = -1 if slots[j] else 0
    counts[_RELOADED] += slots[i] < 0
    counts[_USED] += 1 + (counts[_USED] + 1 == pinned_slot)
    slots[i] = slot = counts[_USED]

    out = cache[slot]
    for part in range(2):
        span = slice(split, len(active)) if part else slice(0, split)
        start, operands = K.starts[part, active[i]], (active[span], u[span], scale[span])
        if len(K.single):
            _scale_row(K.single[start:], operands, u[i], scale[i], out[span])
        else:
            _scale_row(K.double[start:], operands, u[i], scale[i], out[span])
    for j in range(len(active), len(out)):
        out[j] = 0
    out[i] += table[RHO, i]
    return int(slot)


@compile_loop
def _scale_row(
    row: RealArray,
    columns: tuple[IntArray, FloatArray, FloatArray],
    u_i: float,
    scale_i: float,
    out: RealArray,
) -> None:
    """Scale some entries of a row of K, given each one's index, u and scale."""
    index, u, scale = columns
    if len(index) and index[-1] - index[0] == len(index) - 1:
        row = row[index[0] :]
        for j in range(len(index)):
            out[j] = (row[j] + (u[j] + u_i)) * (scale[j] * scale_i)
    else:
        for j in range(len(index)):
            out[j] = (row[np.uintp(index[j])] + (u[j] + u_i)) * (scale[j] * scale_i)
