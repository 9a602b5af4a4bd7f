"""Dual coordinate descent for a linear kernel on wide sparse rows.

It solves the dual that `coordinate` states and maintains w = Xᵀθ, so that a step costs one row's
non-zeros. An iteration passes over the active rows until their gap reaches a target, then tests
gap ≤ tol·|dual| on all rows.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinsvm.kernels.matrices.kernel_matrix import LinearMatrix
from twinsvm.objectives.losses import TARGET, Loss
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.jit import compile_function, compile_inline
from twinsvm.solvers.dual.coordinate import (
    compute_gain,
    compute_momentum,
    compute_shrinking_threshold,
    compute_smooth_interval,
    compute_violations,
    maximise_coordinate,
)
from twinsvm.solvers.dual.gram import GramMatrix
from twinsvm.solvers.dual.iterate import DualConvergenceMonitor, DualIterate
from twinsvm.solvers.stopping import SolverOptions, SolverResult

_GAP_REDUCTION = 0.1
_MAX_PASSES, _MAX_NONZEROS_READ = 300, 1e8  # Limits on one iteration.
# The first passes use over-relaxation, which is free. Later ones use momentum, which rereads rows.
_RELAXED_PASSES, _RELAXATION_FACTOR = 4, 1.3


class _FactoredGram(NamedTuple):
    """Q = XXᵀ + left·rightᵀ, with X in CSR format; and w = Xᵀθ and z = rightᵀθ."""

    indptr: NDArray[np.integer]
    indices: NDArray[np.integer]
    data: FloatArray
    left: FloatArray
    right: FloatArray
    w: FloatArray
    z: FloatArray


def solve_sparse_dual(
    Q: GramMatrix, loss: Loss, options: SolverOptions, start: FloatArray | None = None
) -> SolverResult:
    """Return the optimal θ, from zero or from a feasible `start`."""
    assert isinstance(Q.K, LinearMatrix)
    X, iterate = Q.K.X, DualIterate.from_start(Q, loss, start)
    monitor = DualConvergenceMonitor(options, iterate, max_stalled_iterations=100)
    table, theta, residual = loss.table, iterate.theta, iterate.residual
    left = np.ascontiguousarray(np.vstack([Q.u, np.ones(len(theta)), -Q.G]).T)
    right = np.ascontiguousarray(np.vstack([np.ones(len(theta)), Q.u, Q.G]).T)
    w = theta @ X if theta.any() else np.zeros(X.shape[1])
    gram = _FactoredGram(X.indptr, X.indices, X.data, left, right, w, theta @ right)
    diagonal, work_per_row = _compute_diagonal(gram), X.nnz / len(theta) + 20
    while monitor.should_continue(gap := iterate.compute_gap()):
        violations = compute_violations(table, theta, residual)
        active = np.flatnonzero(violations >= compute_shrinking_threshold(violations))
        target_gap = max(_GAP_REDUCTION * gap, 0.3 * monitor.gap_tolerance)
        max_passes = min(
            int(_MAX_NONZEROS_READ / (1 + len(active) * work_per_row)) + 1, _MAX_PASSES
        )
        seed = int(monitor.rng.integers(2**62))
        _run_passes(gram, diagonal, table, active, theta, residual, target_gap, max_passes, seed)
        monitor.objective = iterate.compute_objective()
    return monitor.build_result(iterate)


@compile_inline
def _compute_product(gram: _FactoredGram, i: int) -> float:
    """Return (Qθ)ᵢ."""
    total = 0.0
    for k in range(np.uintp(gram.indptr[i]), np.uintp(gram.indptr[i + 1])):
        total += gram.data[k] * gram.w[np.uintp(gram.indices[k])]
    total += gram.left[i, 0] * gram.z[0] + gram.left[i, 1] * gram.z[1]
    for k in range(2, len(gram.z)):
        total += gram.left[i, k] * gram.z[k]
    return total


@compile_inline
def _update_weights(gram: _FactoredGram, i: int, step: float) -> None:
    """Update w and z after θᵢ has changed by `step`."""
    if step == 0:
        return
    for k in range(np.uintp(gram.indptr[i]), np.uintp(gram.indptr[i + 1])):
        gram.w[np.uintp(gram.indices[k])] += step * gram.data[k]
    gram.z[0] += step * gram.right[i, 0]
    gram.z[1] += step * gram.right[i, 1]
    for k in range(2, len(gram.z)):
        gram.z[k] += step * gram.right[i, k]


@compile_function
def _compute_diagonal(gram: _FactoredGram) -> FloatArray:
    diagonal = np.empty(len(gram.left))
    for i in range(len(diagonal)):
        total = 0.0
        for k in range(np.uintp(gram.indptr[i]), np.uintp(gram.indptr[i + 1])):
            total += gram.data[k] * gram.data[k]
        for k in range(len(gram.z)):
            total += gram.left[i, k] * gram.right[i, k]
        diagonal[i] = max(total, 0.0)
    return diagonal


@compile_inline
def _shuffle_rows(rows: IntArray, rng_state: np.uint64) -> np.uint64:
    """Shuffle `rows` with Knuth's linear congruential generator, and return its new state.

    Numba's own generator is shared with the user's code, and a fixed order converges slowly.
    """
    for i in range(len(rows)):
        rng_state = rng_state * np.uint64(6364136223846793005) + np.uint64(1442695040888963407)
        j = ((rng_state >> np.uint64(32)) * np.uint64(i + 1)) >> np.uint64(32)
        rows[i], rows[j] = rows[j], rows[i]
    return rng_state


@compile_function
def _run_passes(
    gram: _FactoredGram,
    diagonal: FloatArray,
    table: FloatArray,
    active: IntArray,
    theta: FloatArray,
    residual: FloatArray,
    target_gap: float,
    max_passes: int,
    seed: int,
) -> None:
    """Pass over the active rows until their gap is `target_gap`, then recompute every residual."""
    rng_state, old_theta, passes_since_restart = np.uint64(seed), theta.copy(), 0
    for count in range(max_passes):
        is_relaxed, has_momentum = count < _RELAXED_PASSES, passes_since_restart > 1
        momentum, gap, alignment = compute_momentum(passes_since_restart), 0.0, 0.0
        for i in active if has_momentum else active[:0]:
            low, high = compute_smooth_interval(theta[i], table, i, 0.0)
            unclipped = theta[i] + momentum * (theta[i] - old_theta[i])
            old_theta[i], theta[i] = theta[i], min(max(unclipped, low), high)
            _update_weights(gram, i, theta[i] - old_theta[i])
        rng_state = _shuffle_rows(active, rng_state)
        for i in active:
            old, slope = theta[i], table[TARGET, i] - _compute_product(gram, i)
            gap += compute_gain(old, maximise_coordinate(slope, 0.0, table, i), slope, table, i)
            curvature = diagonal[i] / (_RELAXATION_FACTOR if is_relaxed else 1.0)
            old_theta[i] = old_theta[i] if has_momentum else old
            theta[i] = maximise_coordinate(slope + curvature * old, curvature, table, i)
            alignment += curvature * (theta[i] - old) * (theta[i] - old_theta[i])
            _update_weights(gram, i, theta[i] - old)
        if gap <= target_gap:
            break
        # Adaptive restart: reset the momentum when a pass opposes the previous one.
        passes_since_restart = passes_since_restart + 1 if alignment > 0 and not is_relaxed else 0
    for i in range(len(theta)):
        residual[i] = table[TARGET, i] - _compute_product(gram, i)
