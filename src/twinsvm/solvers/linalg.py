"""Cholesky factorisation and symmetric products, for NumPy and CuPy arrays."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import partial

import numpy as np
from scipy.linalg import blas, lapack

from twinsvm.runtime.arrays import (
    Array,
    RealArray,
    get_namespace,
    is_on_gpu,
    solve_lower_triangular,
    split_range,
)
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.stopping import NumericalError

JITTERS = 0.0, 1e-15, 1e-13, 1e-10, 1e-7, 1e-4
"""The relative shifts of the diagonal that a factorisation tries, in order."""


def factorise_in_place(matrix: Array, column_count: int, resources: Resources) -> None:
    """Compute the first `column_count` columns of a Cholesky factor L, tile by tile.

    The lower triangle of those columns becomes L's, and that of the trailing submatrix becomes the
    Schur complement. The upper triangle is undefined. It is threaded and interruptible.
    """
    xp, tile_size = get_namespace(matrix), 2048 if is_on_gpu(matrix) else 256
    for pivot in split_range(column_count, tile_size):
        matrix[pivot, pivot] = factor = _factorise_tile(matrix[pivot, pivot])
        if pivot.stop < len(matrix):
            panel = matrix[pivot.stop :, pivot]
            panel[...] = panel @ solve_lower_triangular(factor, xp.eye(len(factor))).T
            update = partial(_update_trailing_rows, matrix[pivot.stop :, pivot.stop :], panel)
            resources.map(update, split_range(len(panel), tile_size)[::-1])


def _factorise_tile(tile: Array) -> Array:
    """Return the lower Cholesky factor, or raise NumericalError."""
    xp = get_namespace(tile)
    try:
        if is_on_gpu(tile):
            import cupyx

            # By default CuPy ignores cuSOLVER's status, and returns an undefined factor.
            with cupyx.errstate(linalg="raise"):
                factor = xp.linalg.cholesky(tile)
        else:
            factor = np.linalg.cholesky(tile)
    except np.linalg.LinAlgError:
        raise NumericalError from None
    if not xp.isfinite(factor.diagonal()).all():
        raise NumericalError
    return factor


def _update_trailing_rows(trailing: Array, panel: Array, rows: slice) -> None:
    trailing[rows, : rows.stop] -= panel[rows] @ panel[: rows.stop].T


def _retry_with_jitter(
    factorise: Callable[[Array], Array], matrix: Array, jitters: Iterable[float]
) -> tuple[Array, float]:
    """Return the first factor that `factorise(diagonal_shift)` gives, and its relative jitter.

    The shift is proportional to each diagonal entry of `matrix`. A uniform shift that suited the
    largest feature would suppress the weights of small ones, such as the bias.
    """
    scale = abs(matrix.diagonal())
    for jitter in jitters:
        with suppress(NumericalError):
            return factorise(jitter * (scale + jitter * scale.max())), jitter
    raise NumericalError


def compute_factor_and_jitter(
    matrix: Array, diagonal: Array, resources: Resources
) -> tuple[Array, float]:
    """Return the Cholesky factor of matrix + diag(diagonal), and the relative jitter it needed."""
    index = get_namespace(matrix).arange(len(matrix))

    def factorise(diagonal_shift: Array) -> Array:
        factor = matrix.copy()
        factor[index, index] += diagonal + diagonal_shift
        factorise_in_place(factor, len(factor), resources)
        return factor

    return _retry_with_jitter(factorise, matrix, JITTERS)


def factorise_with_jitter(matrix: Array, diagonal: Array, resources: Resources) -> Array:
    """Return the Cholesky factor of matrix + diag(diagonal), with jitter if rounding needs it."""
    return compute_factor_and_jitter(matrix, diagonal, resources)[0]


def factorise_semidefinite(
    matrix: RealArray, rounding_error: float, addend: RealArray | float = 0.0
) -> RealArray:
    """Return the lower Cholesky factor of matrix + addend, in Fortran order, by one LAPACK call.

    `matrix` is semi-definite up to the relative `rounding_error`, which is the first jitter.
    `addend` may be a lower triangle. On one thread it is about twice as fast as the tiled routine.
    """
    potrf = lapack.get_lapack_funcs("potrf", (matrix,))

    def factorise(diagonal_shift: RealArray) -> RealArray:
        total = np.add(matrix.T, addend, order="F")
        total[np.diag_indices_from(total)] += diagonal_shift + 1e-100
        factor, status = potrf(total, lower=True, clean=False, overwrite_a=True)
        if status:
            raise NumericalError
        return factor

    return _retry_with_jitter(factorise, matrix, rounding_error * 100.0 ** np.arange(7))[0]


def solve_cholesky(factor: Array, rhs: Array) -> Array:
    """Solve LLᵀx = rhs, where L is the lower triangle of `factor`."""
    if is_on_gpu(factor) or rhs.ndim > 1:
        return solve_lower_triangular(factor, solve_lower_triangular(factor, rhs), transposed=True)
    # For one vector, `trsv` is twice as fast as `potrs`. BLAS reads a C-ordered L as Lᵀ.
    is_lower = factor.flags.f_contiguous
    triangle = factor if is_lower else factor.T
    y = blas.dtrsv(triangle, rhs, lower=is_lower, trans=not is_lower)
    return blas.dtrsv(triangle, y, lower=is_lower, trans=is_lower)


def mirror_lower_triangle(matrix: Array) -> None:
    """Copy the lower triangle onto the upper, in place."""
    xp = get_namespace(matrix)
    for rows in split_range(len(matrix), 2048 if is_on_gpu(matrix) else 128):
        diagonal_tile = xp.tril(matrix[rows, rows])
        matrix[rows, rows] = diagonal_tile + xp.tril(diagonal_tile, -1).T
        matrix[: rows.start, rows] = matrix[rows, : rows.start].T


def compute_gram_matrix(features: Array, resources: Resources) -> Array:
    """Return features @ features.T, computing one triangle."""
    gram = get_namespace(features).empty((len(features), len(features)), features.dtype)
    strips = split_range(len(features), 8192 if is_on_gpu(features) else 384)

    def fill_tile(tile: tuple[slice, slice]) -> None:
        gram[tile] = features[tile[0]] @ features[tile[1]].T

    resources.map(fill_tile, [(a, b) for i, a in enumerate(strips) for b in strips[: i + 1]])
    mirror_lower_triangle(gram)
    return gram
