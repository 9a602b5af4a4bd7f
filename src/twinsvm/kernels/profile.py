"""Statistics of a kernel on the training rows, for the planner."""

import math
from typing import NamedTuple

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import MAX_EXPANDED_NORM, RADIAL_KERNELS
from twinsvm.runtime.arrays import Array, get_namespace, to_host

_FLOAT32_ROUNDING = 6e-8
_TYPICAL_VALUE = 0.4  # Of a radial kernel at γ = 1/d, where the effect of rounding was measured.


class KernelProfile(NamedTuple):
    """Summary statistics of a kernel's values."""

    value_ns: float = 1.0
    """The approximate nanoseconds that one value takes on one core."""
    float32_error: float = math.inf
    """The typical error of a value in float32; infinite if that is unknown or unbounded."""
    variation: float = 1.0
    """Approximately 1 − k(x, x′) between two rows, where that is small and the kernel is radial."""
    mean_diagonal: float = 1.0
    """The mean of k(x, x), or an estimate of it."""
    semi_definite: bool = True
    """False if a sample shows that the kernel's matrix is not symmetric positive semi-definite."""


def profile_kernel(evaluator: KernelEvaluator, lookup: Array) -> KernelProfile:
    """Measure a kernel on its basis. `float32_error` is measured only by a float32 evaluator.

    `lookup` is the matrix of a precomputed kernel.
    """
    kernel, norms = evaluator.kernel, evaluator.basis.norms
    variation = mean_diagonal = 1.0
    if kernel.kind in RADIAL_KERNELS:
        mean_square = 2 * float(norms.mean())
        variation = min(mean_square if kernel.kind == "rbf" else math.sqrt(mean_square), 1.0)
    else:
        mean_diagonal = float(_compute_sample_matrix(evaluator).diagonal().mean())
    error = (
        _estimate_float32_error(evaluator, lookup) if evaluator.dtype == np.float32 else math.inf
    )
    return KernelProfile(
        evaluator.value_ns, error, variation, mean_diagonal, _is_semi_definite(evaluator)
    )


def _compute_sample_matrix(evaluator: KernelEvaluator) -> Array:
    """Return the kernel matrix of up to 128 rows of the basis, evenly spaced."""
    norms = evaluator.basis.norms
    sample = evaluator.basis[get_namespace(norms).arange(0, len(norms), 1 + len(norms) // 128)]
    return evaluator.compute_tile(sample, sample)


def _is_semi_definite(evaluator: KernelEvaluator) -> bool:
    kernel = evaluator.kernel
    if kernel.kind in (*RADIAL_KERNELS, "linear") or (kernel.kind == "poly" and kernel.coef0 >= 0):
        return True
    K = to_host(_compute_sample_matrix(evaluator)).astype(float)
    rounding = 100 * _FLOAT32_ROUNDING * abs(K).max()
    if not np.isfinite(rounding) or abs(K - K.T).max() > rounding:
        return False
    return bool(np.linalg.eigvalsh(K)[0] >= -rounding)


def _estimate_float32_error(evaluator: KernelEvaluator, lookup: Array) -> float:
    """Return a kernel value's typical error: the rounding of the largest terms in it."""
    kernel, norms = evaluator.kernel, evaluator.basis.norms
    if kernel.kind == "precomputed":
        typical_term = max_term = float(abs(lookup.diagonal()).max())
    elif kernel.kind == "poly":
        max_base = np.float64(2 * float(norms.max()) + abs(kernel.coef0))
        typical_term = max_term = float(max_base**kernel.degree)
    elif kernel.kind in RADIAL_KERNELS:
        typical_term, max_term = 1 + float(norms.mean()), 1 + float(norms.max())
    else:
        return math.inf
    if not max_term < MAX_EXPANDED_NORM[evaluator.dtype]:
        return math.inf
    if (
        kernel.kind in RADIAL_KERNELS
    ):  # A narrow kernel's values are small, and so are their errors.
        rms_value = math.sqrt(float((_compute_sample_matrix(evaluator) ** 2).mean()))
        typical_term *= min(max(rms_value / _TYPICAL_VALUE, 1 / 30), 1)
    return _FLOAT32_ROUNDING * typical_term
