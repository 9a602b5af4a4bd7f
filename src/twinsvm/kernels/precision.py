"""Keep a fitted expansion's float32 error small, and decide whether it is small enough.

The rounding error of f(x) = Σⱼ coefⱼ·k(x, basisⱼ) is proportional to the size of the terms, which
can exceed the spread of f a millionfold when they cancel. `randomise_terms` makes the terms' errors
independent, so that they grow as √n. Their variance, and f's, are estimated on a few basis rows.
"""

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.points import list_spans
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

_ERROR_DEVIATIONS = 4
_UNIT_ROUNDOFF = 2.0**-24
_MIN_SAMPLE_ROWS, _MAX_SAMPLE_ROWS, _MAX_SAMPLE_VALUES = 4, 16, 2**21
_DROPPED_BITS = 29  # float64 has so many more bits of mantissa than float32.

# Standard deviations, in units of roundoff times a term's size. The first is of the kernel value
# and its coefficient. A partial sum of L terms grows as √L where their signs differ and as L where
# they agree, and the other two are the factors of those.
_VALUE_ERROR, _RANDOM_SUM_ERROR, _DRIFTING_SUM_ERROR = 1.3, 0.2, 0.13


def randomise_terms(coef: FloatArray, bounds: IntArray) -> tuple[IntArray, FloatArray]:
    """Return an order of the basis rows, and their coefficients rounded to float32's precision.

    A class's coefficients share a sign, and many are equal. The rows are shuffled between
    consecutive `bounds`, so that partial sums stay small. The rounding is stochastic, since equal
    coefficients would otherwise all be rounded in one direction.
    """
    random, row_count = np.random.default_rng(0), len(coef)
    segment_indices = np.arange(len(bounds) - 1).repeat(np.diff(bounds))
    order = np.argsort(segment_indices + random.random(row_count) / 2, kind="stable")
    bits = coef[order].astype(np.float64, copy=False).view(np.int64)
    bits += random.integers(2**_DROPPED_BITS, size=(row_count, 1))
    bits &= -(2**_DROPPED_BITS)
    return order, bits.view(np.float64)


def is_float32_sufficient(
    kernel: Kernel,
    basis: Array,
    coef: FloatArray,
    bounds: IntArray,
    columns: IntArray,
    max_relative_error: float,
) -> bool:
    """Return whether every output's float32 error is within a fraction of its standard deviation.

    The basis rows `bounds[s]:bounds[s + 1]`, at least one, contribute to the outputs `columns[s]`.
    """
    if kernel.kind == "precomputed" or callable(kernel.kind):
        return False  # Their values are given, so float32 would not compute them faster.
    row_count = min(max(_MAX_SAMPLE_VALUES // columns.size, _MIN_SAMPLE_ROWS), _MAX_SAMPLE_ROWS)
    outputs, starts = columns.ravel(), bounds[:-1]
    with np.errstate(all="ignore"):  # An overflow gives NaN or infinity, which fails the test.
        evaluator = KernelEvaluator(kernel, basis, np.float32)
        points, sum_length = evaluator.basis, evaluator.get_max_sum_length(coef.shape[1])
        sample = points[(2 * np.arange(row_count) + 1) * len(points) // (2 * row_count)]
        K = evaluator.compute_tile(sample, points).astype(np.float64)
        sums = np.concatenate([K[:, span].dot(coef[span]) for span in list_spans(bounds)], axis=1)
        indices = outputs[:, None] * row_count + np.arange(row_count)
        values = np.bincount(indices.ravel(), sums.T.ravel()).reshape(-1, row_count)

        argument_variances = _estimate_argument_errors(kernel, points.norms, basis.shape[1]) ** 2
        term_variances = argument_variances + _VALUE_ERROR**2 + _RANDOM_SUM_ERROR**2 * sum_length
        term_variances *= np.einsum("ij,ij->j", K, K) / row_count
        squares = np.square(coef.T, order="C")
        variances = np.add.reduceat(squares * term_variances, starts, axis=1)
        # The sample may miss an outlier, whose own kernel value is 1 beside it.
        variances += np.maximum.reduceat(squares * argument_variances, starts, axis=1)
        drifts = np.einsum("ij,ij->j", sums, sums).reshape(columns.shape).T / (bounds[1:] - starts)
        variances += (_DRIFTING_SUM_ERROR * sum_length) ** 2 / row_count * drifts
        variances = np.bincount(outputs, variances.T.ravel())
        # The rounding of x itself scales all the terms alike.
        variances += (1 + argument_variances.mean()) * values[:, 0] ** 2
        errors = _ERROR_DEVIATIONS * _UNIT_ROUNDOFF * np.sqrt(variances)
        is_negligible = errors <= max_relative_error * values.std(axis=1)
        return bool((np.isfinite(errors) & is_negligible).all())


def _estimate_argument_errors(kernel: Kernel, norms: Array, depth: int) -> FloatArray:
    """Return the relative error, in roundoffs, that each row's distances or products give k."""
    errors: FloatArray = norms.astype(np.float64)
    if kernel.kind in ("laplacian", "exponential"):
        return (0.5 + 0.1 * depth) * np.sqrt(2 * errors)
    errors *= (0.5 + 0.1 * depth) ** 0.5  # Each column adds a rounding of the size of the norms.
    return errors + kernel.degree if kernel.kind == "poly" else errors
