"""The Newton system (D + Σ cᵢψᵢψᵢᵀ)·x = b, for a diagonal D and the rows' curvatures c."""

import math
from collections.abc import Callable
from functools import partial
from typing import Protocol

import numpy as np

from twinsvm.data.row_blocks import Blocks, Rows
from twinsvm.kernels.feature_maps import AffineMap
from twinsvm.runtime.arrays import Array, get_namespace, stack_rows, to_dense
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.linalg import (
    compute_factor_and_jitter,
    compute_gram_matrix,
    factorise_with_jitter,
    solve_cholesky,
)
from twinsvm.solvers.primal import block_steps
from twinsvm.solvers.primal.iterate import FeatureBlocks, PrimalIterate

_SAMPLED_ROWS_PER_FEATURE = 12
_MAX_STALE_FRACTION = 0.3  # Of the curved rows, before a sampled Hessian is rebuilt.
_MAX_ITERATIONS = 2000
_MAX_CONDITION = 1e14  # Above it, the two terms of Woodbury's identity cancel catastrophically.
_FLOPS_PER_VALUE = 25  # The cost of an iteration per feature value, in matrix-product operations.

type Operator = Callable[[Array], Array]


class NewtonSystem(Protocol):
    """Solves the system at a `PrimalIterate`'s current w."""

    is_accurate: bool
    """False if the last x may be so inaccurate that a small decrement does not show convergence."""

    def solve(self, diagonal: Array, rhs: Array) -> Array:
        """Return x, or a close approximation."""


class _IncrementalHessian:
    """Σ cᵢ(φᵢ, 1)(φᵢ, 1)ᵀ, updated from the rows whose curvature has changed.

    If `may_sample`, then with many rows it is estimated from a strided sample. That requires that
    no row's norm is far larger than the others'.
    """

    def __init__(
        self, iterate: PrimalIterate, blocks: Blocks, width: int, *, may_sample: bool
    ) -> None:
        self._iterate, self._blocks, self._width = iterate, blocks, width
        self._may_sample = may_sample
        self._matrix: Array = None
        self._is_sampled, self._hessian_count = False, 0

    def update_matrix(self) -> Array:
        """Return the current matrix. A sampled estimate may be slightly stale."""
        iterate, totals, stride = self._iterate, self._iterate.totals, 1
        # The blocks store the curvatures of only the last Hessian that was built.
        if iterate.hessian_count != self._hessian_count:
            self._matrix = None
        if self._may_sample:
            stride = max(1, int(totals.n_curved) // (_SAMPLED_ROWS_PER_FEATURE * self._width))
        max_changed = (stride > 1) * _MAX_STALE_FRACTION * totals.n_curved
        if self._matrix is not None and totals.n_changed <= max_changed:
            return self._matrix
        rebuild = self._matrix is None or self._is_sampled or stride > 1
        rebuild = rebuild or totals.n_changed >= totals.n_curved
        terms = iterate.compute_hessian(self._blocks, self._width, rebuild=rebuild, stride=stride)
        self._matrix, self._is_sampled = terms if rebuild else self._matrix + terms, stride > 1
        self._hessian_count = iterate.hessian_count
        return self._matrix


class DirectSystem:
    """Forms the d × d matrix, from all rows or from a sample, and factorises it."""

    def __init__(
        self, iterate: PrimalIterate, resources: Resources, *, may_sample: bool = False
    ) -> None:
        blocks, width = iterate.features.blocks, iterate.features.width
        self._hessian = _IncrementalHessian(iterate, blocks, width, may_sample=may_sample)
        self._affine_map, self._resources, self.is_accurate = iterate.affine_map, resources, True

    def build_inverse(self, diagonal: Array) -> Operator:
        """Factorise the matrix, and return its inverse as a function."""
        reduce_sums = self._affine_map.reduce_sums
        matrix = reduce_sums(reduce_sums(self._hessian.update_matrix()).T)
        factor, jitter = compute_factor_and_jitter(matrix, diagonal, self._resources)
        self.is_accurate = not jitter
        return partial(solve_cholesky, factor)

    def solve(self, diagonal: Array, rhs: Array) -> Array:
        """Return x."""
        return self.build_inverse(diagonal)(rhs)


class IterativeSystem:
    """Preconditioned conjugate gradients, for wide features.

    The rows of a kernel matrix lie near a subspace that a few of them span, so for dense features
    the preconditioner is the exact system within such a subspace: a sketch. At large C, once the
    iterations cost as much as a factorisation and one fits in `spare_bytes`, that is used instead.
    """

    def __init__(self, iterate: PrimalIterate, resources: Resources, spare_bytes: float) -> None:
        self._iterate, self._resources, self._spare_bytes = iterate, resources, spare_bytes
        self._direct = DirectSystem(iterate, resources)
        self._sketch: _IncrementalHessian | None = None
        self._last_iteration_count, self.is_accurate = 0, True
        if not iterate.features.sparse:
            self._basis = _compute_sketch_basis(iterate.features, iterate.affine_map)
            weights = iterate.affine_map.expand_weights(self._basis)
            blocks = iterate.features.blocks.map(block_steps.project_features, weights)
            self._sketch = _IncrementalHessian(iterate, blocks, weights.shape[1], may_sample=False)

    def solve(self, diagonal: Array, rhs: Array) -> Array:
        """Return an approximate x."""
        if self._sketch is not None:
            loss_curvature = float(self._sketch.update_matrix().diagonal().max())
            penalty_curvature = float(get_namespace(rhs).asarray(diagonal).max())
            self.is_accurate = loss_curvature < _MAX_CONDITION * penalty_curvature
        if not self.is_accurate and 3 * 8 * self._iterate.features.width**2 <= self._spare_bytes:
            x = self._direct.solve(diagonal, rhs)
            self.is_accurate = self._direct.is_accurate
            return x
        break_even_count = self._estimate_factorisation_cost()
        if self._last_iteration_count <= break_even_count:
            max_iter = int(min(break_even_count, _MAX_ITERATIONS)) + 1
            x, self._last_iteration_count = self._run_conjugate_gradients(
                diagonal, rhs, self._build_sketched_inverse(diagonal), max_iter
            )
            if self._last_iteration_count <= break_even_count:
                return x
            self._last_iteration_count = _MAX_ITERATIONS
        inverse = self._build_exact_inverse(diagonal)
        return self._run_conjugate_gradients(diagonal, rhs, inverse, _MAX_ITERATIONS)[0]

    def _estimate_factorisation_cost(self) -> float:
        """Return the cost of a factorisation in iterations; infinite if it does not fit."""
        features = self._iterate.features
        short, long = sorted((self._iterate.totals.n_curved, features.width))
        if features.sparse or 8 * short * (2 * short + features.width) > self._spare_bytes:
            return math.inf
        return short**2 * (long + short / 3) / (_FLOPS_PER_VALUE * features.n_rows * features.width)

    def _build_exact_inverse(self, diagonal: Array) -> Operator:
        """Factorise in the space of the features, or of the curved rows if they are fewer."""
        iterate = self._iterate
        if iterate.totals.n_curved > iterate.features.width:
            return self._direct.build_inverse(diagonal)
        (blocks,) = iterate.run_pass(block_steps.collect_curved_rows)
        U = iterate.affine_map.reduce_sums(stack_rows(blocks).T).T
        return _build_woodbury_inverse(diagonal, U, self._resources)

    def _build_sketched_inverse(self, diagonal: Array) -> Operator:
        """Return a preconditioner that is exact within the sketch's subspace."""
        if self._sketch is None:
            return lambda residual: residual / diagonal
        hessian = self._sketch.update_matrix()[:-1, :-1]
        factor = factorise_with_jitter(hessian, 1e-9, self._resources)
        U = get_namespace(factor).tril(factor).T @ self._basis.T
        return _build_woodbury_inverse(diagonal, U, self._resources)

    def _run_conjugate_gradients(
        self, diagonal: Array, rhs: Array, precondition: Operator, max_iter: int
    ) -> tuple[Array, int]:
        """Return x and the iteration count, once the quadratic model has nearly stopped falling."""
        x, residual, direction = 0 * rhs, rhs, precondition(rhs)
        residual_norm, decrease, count = float(residual @ direction), 0.0, 0
        while count < max_iter and residual_norm > 1e-6 * decrease:
            count += 1
            product = diagonal * direction + self._iterate.multiply_hessian(direction)
            step = residual_norm / float(direction @ product)
            x, residual = x + step * direction, residual - step * product
            decrease += step * residual_norm
            if count * step * residual_norm <= 0.02 * decrease:
                break
            preconditioned, old_norm = precondition(residual), residual_norm
            residual_norm = float(residual @ preconditioned)
            direction = preconditioned + residual_norm / old_norm * direction
        return x, count


def _build_woodbury_inverse(diagonal: Array, U: Array, resources: Resources) -> Operator:
    """Return the inverse of D + UᵀU, through a system of size len(U). It overwrites U."""
    if not len(U):
        return lambda residual: residual / diagonal
    sqrt_diagonal = np.sqrt(diagonal)
    U /= sqrt_diagonal
    factor = factorise_with_jitter(compute_gram_matrix(U, resources), 1.0, resources)

    def apply_inverse(residual: Array) -> Array:
        scaled = residual / sqrt_diagonal
        return (scaled - solve_cholesky(factor, U @ scaled) @ U) / sqrt_diagonal

    return apply_inverse


def _compute_sketch_basis(features: FeatureBlocks, affine_map: AffineMap) -> Array:
    """Return orthonormal columns that span a strided sample of the rows ψ."""
    xp, rank = features.xp, min(max(features.width // 10, 128), 1024)
    sample = xp.concatenate(features.blocks.gather(_sample_rows, max(1, features.n_rows // rank)))
    sample = affine_map.reduce_sums(xp.concatenate([sample.T, xp.ones((1, len(sample)))]))
    eigenvalues, eigenvectors = xp.linalg.eigh(sample.T @ sample)
    is_kept = eigenvalues > 1e-13 * eigenvalues[-1]
    return sample @ (eigenvectors[:, is_kept] / np.sqrt(eigenvalues[is_kept]))


def _sample_rows(rows: Rows, stride: int) -> Array:
    return to_dense(rows.X[get_namespace(rows.codes).arange(0, len(rows), stride)])
