"""The primal solvers' operations on one block of rows, as pure functions for `Blocks.step`.

A block's features φ may be an array, a sparse matrix or `KernelFeatures`. Weights and sums are on
(φ, 1), with the constant last.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from twinsvm.data.row_blocks import Rows, Sums
from twinsvm.objectives.losses import Loss
from twinsvm.runtime.arrays import (
    Array,
    get_namespace,
    is_on_gpu,
    multiply_matrices,
    split_range,
    take_rows,
    to_dense,
)


@dataclass(frozen=True)
class ProximalTerm:
    """The term −(θ − anchor)²/(2σ), which smooths a loss that has a kink."""

    anchor: Array
    inverse_sigma: Array
    """1/σ; 0 for rows whose loss is already smooth."""
    target: Array
    """The smoothed loss's t."""
    curvature: Array
    """The smoothed loss's 1/ρ."""


@dataclass(frozen=True)
class BlockState:
    """A block's state in one solve. Every array has one value per row."""

    loss: Loss
    f: Array
    theta: Array
    """−ℓ′(f), where ℓ is smoothed by the proximal term if it has a kink."""
    curvature: Array = None
    curvature_in_hessian: Array = None
    """The curvature from which the solver's Hessian was last built."""
    f_direction: Array = None
    """The change in f for a unit step along the search direction."""
    proximal: ProximalTerm | None = None


def _match_dtype(X: Array, vector: Array) -> Array:
    """Round `vector` to float32 if X is float32, so that their product does not upcast X."""
    return vector.astype(np.float32) if X.dtype == np.float32 else vector


def _evaluate_plane(rows: Rows, weights: Array) -> Array:
    """Return weights·(φ, 1) for each row."""
    return multiply_matrices(rows.X, _match_dtype(rows.X, weights[:-1])) + weights[-1:]


def _sum_features(rows: Rows, theta: Array) -> Array:
    """Return Σ θ·(φ, 1). If θ is sparse, only the rows where it is non-zero are read."""
    xp, X, total = get_namespace(theta), rows.X, theta.sum(keepdims=True)
    if not is_on_gpu(theta) and 4 * np.count_nonzero(theta != 0) < len(theta):
        index = np.flatnonzero(theta != 0)
        X, theta = take_rows(X, index), theta[index]
    return xp.concatenate([multiply_matrices(_match_dtype(X, theta), X), total])


def sum_class_features(rows: Rows, state: None, code: int) -> tuple[None, Sums]:
    """Sum weight·(φ, 1) over the class `code`."""
    return None, (_sum_features(rows, rows.weight * (rows.codes == code)),)


def initialise_state(
    rows: Rows, state: None, loss: Loss, weights: Array
) -> tuple[BlockState, Sums]:
    """Compute each row's loss, and its f at the initial `weights`, which are zero if None."""
    zeros = get_namespace(rows.weight).zeros(len(rows))
    f = zeros if weights is None else _evaluate_plane(rows, weights)
    return BlockState(loss.expand_to_rows(rows), f, zeros, curvature_in_hessian=zeros), ()


def take_step(
    rows: Rows, state: BlockState, step: float, sigma: float | None
) -> tuple[BlockState, Sums]:
    """Step along the search direction and recompute θ. Given σ, first anchor at the old θ.

    The sums are the change in Σ θ·(φ, 1), and an array of the fields of `iterate.Totals`.
    """
    xp, loss, proximal = get_namespace(state.f), state.loss, state.proximal
    f = state.f + step * state.f_direction if step else state.f
    if sigma is not None:
        # σ is in units of each row's C, so that a weight of 2 equals a duplicated row. Adding ρ
        # only avoids 0 / 0 for a row with no loss.
        inverse_sigma = (loss.rho == 0) / (sigma * np.maximum(loss.upper, -loss.lower) + loss.rho)
        target = loss.target + inverse_sigma * state.theta
        proximal = ProximalTerm(state.theta, inverse_sigma, target, 1 / (loss.rho + inverse_sigma))
    total = loss.total(f)
    if proximal is None:
        theta, curvature = loss.compute_derivatives(f)
        bound, distance = total, 0 * total
    else:
        residual = proximal.target - f
        theta, curvature = loss.compute_proximal_derivatives(residual, proximal.curvature)
        bound = loss.compute_lower_bound(theta, f)
        distance = (theta - proximal.anchor) ** 2 @ proximal.inverse_sigma
    n_curved = xp.count_nonzero(curvature != 0)
    n_changed = xp.count_nonzero(curvature != state.curvature_in_hessian)
    totals = xp.asarray([total, bound, distance, n_curved, n_changed])
    sums = _sum_features(rows, theta - state.theta), totals
    return replace(state, f=f, theta=theta, curvature=curvature, proximal=proximal), sums


def evaluate_steps(
    rows: Rows, state: BlockState, direction: Array, steps: Sequence[float], derivative: bool
) -> tuple[BlockState, Sums]:
    """Sum the loss, or its slope's increase and its curvature, at `steps` along `direction`.

    If `direction` is None, it is that of the previous call.
    """
    if direction is not None:
        state = replace(state, f_direction=_evaluate_plane(rows, direction))
    loss, proximal, values = state.loss, state.proximal, []
    for step in steps:
        f = state.f + step * state.f_direction
        if not derivative:
            values.append(loss.total(f))
        else:
            assert proximal is not None
            residual = proximal.target - f
            theta, curvature = loss.compute_proximal_derivatives(residual, proximal.curvature)
            values += (state.theta - theta) @ state.f_direction, curvature @ state.f_direction**2
    return state, (get_namespace(state.f).asarray(values),)


def compute_scatter_matrix(rows: Rows, weight: Array, width: int, stride: int = 1) -> Array:
    """Return Σ weight·(φ, 1)(φ, 1)ᵀ, or an estimate from every `stride`-th weighted row."""
    xp = get_namespace(weight)
    total = xp.zeros((width + 1, width + 1))
    chunk_rows = 2**28 // max(width, 1) if is_on_gpu(weight) else max(2048, 2**16 // max(width, 1))
    for sign in (1, -1):
        index = xp.flatnonzero(weight > 0 if sign > 0 else weight < 0)[::stride]
        for span in split_range(len(index), chunk_rows):
            chunk = to_dense(take_rows(rows.X, index[span]))
            sqrt_weight = _match_dtype(chunk, np.sqrt(sign * stride * weight[index[span]]))
            chunk = chunk.astype(sqrt_weight.dtype, copy=False)
            chunk *= sqrt_weight[:, None]
            accumulate = np.add if sign > 0 else np.subtract
            accumulate(total[:-1, :-1], chunk.T.dot(chunk), out=total[:-1, :-1])
            weight_sum = sqrt_weight @ sqrt_weight
            total[-1] += sign * xp.concatenate([sqrt_weight.dot(chunk), weight_sum[None]])
    total[:, -1] = total[-1].copy()
    return total


def compute_hessian(
    rows: Rows, state: BlockState, width: int, rebuild: bool, stride: int
) -> tuple[BlockState, Sums]:
    """Sum the loss's Hessian if `rebuild`, and otherwise its change since the previous call."""
    weight = state.curvature if rebuild else state.curvature - state.curvature_in_hessian
    terms = compute_scatter_matrix(rows, weight, width, stride)
    return replace(state, curvature_in_hessian=state.curvature), (terms,)


def multiply_hessian(rows: Rows, state: BlockState, weights: Array) -> tuple[BlockState, Sums]:
    """Multiply `weights` by the loss's Hessian without forming it."""
    return state, (_sum_features(rows, state.curvature * _evaluate_plane(rows, weights)),)


def collect_curved_rows(rows: Rows, state: BlockState) -> tuple[BlockState, Sums]:
    """List √curvature·(φ, 1) of the rows whose curvature is non-zero."""
    xp = get_namespace(state.f)
    index = xp.flatnonzero(state.curvature)
    scale = np.sqrt(state.curvature[index])[:, None]
    return state, ([xp.concatenate([to_dense(take_rows(rows.X, index)) * scale, scale], axis=1)],)


def project_features(rows: Rows, weights: Array) -> Rows:
    """Replace the features by their products with the columns of `weights`."""
    return replace(rows, X=_evaluate_plane(rows, weights))
