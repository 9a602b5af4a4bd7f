"""An M-estimator on the loss, which reduces the weight of rows with large margin violations.

Each round refits with a row's weight multiplied by exp(−z²/σ²), where z is the row's maximum margin
violation. For SSVM on two classes, that is half-quadratic minimisation of the bounded loss
C/2·σ²(1 − exp(−z²/σ²)), started from the unweighted solution.
"""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.objectives.plane_problem import REST
from twinsvm.runtime.arrays import FloatArray, split_range, to_host
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.resources import Resources
from twinsvm.training.results import FitResult

_MAX_ROUNDS = 10
_FACTOR_TOLERANCE = 0.02
_MIN_FACTOR = 1e-6  # A row stays in the basis, and a class's weight stays positive.
_CHUNK_VALUES = 2**22


def fit_with_reweighting(
    fit: Callable[[Dataset], list[FitResult]],
    data: Dataset,
    sigma: float,
    resources: Resources,
    *,
    is_twin: bool,
) -> list[FitResult]:
    """Refit a path of one model until the rows' weight factors converge."""
    if data.rows is None:
        raise InputError(
            t"{Option('outlier_scale')} needs the rows in memory, not in a Dask array."
        )
    rows, factors, results = data.rows, np.ones(len(data.rows)), fit(data)
    for _ in range(_MAX_ROUNDS):
        z = _compute_margin_violations(results[0], data, resources, is_twin=is_twin)
        previous_factors, factors = factors, np.exp(-((z / sigma) ** 2)).clip(_MIN_FACTOR)
        if abs(factors - previous_factors).max() < _FACTOR_TOLERANCE:
            break
        reweighted = Dataset.from_rows(
            replace(rows, weight=rows.weight * data.xp.asarray(factors)),
            data.labels,
            resources,
            is_merged=data.is_merged,
            precomputed_kernel=data.precomputed_kernel,
        )
        results = fit(reweighted)
    return results


def _compute_margin_violations(
    result: FitResult, data: Dataset, resources: Resources, *, is_twin: bool
) -> FloatArray:
    """Return z. A twin plane needs f ≥ 1 on opposed rows; a margin plane needs y·f ≥ 1."""
    rows, expansion, kernel_matrix = data.local_rows, result.expansion, data.precomputed_kernel
    own_classes, opposed_classes = result.rule.planes.T
    output_count, z = len(expansion.offsets), np.empty(len(rows))
    for chunk in split_range(len(rows), max(_CHUNK_VALUES // output_count, 1)):
        X = rows.X[chunk] if kernel_matrix is None else kernel_matrix[rows.X[chunk, 0]]
        outputs = to_host(expansion.evaluate(X, resources, data.xp))
        f = outputs[:, :: output_count // len(own_classes)]  # Each plane's first direction.
        codes = to_host(rows.codes[chunk])[:, None]
        is_own = codes == own_classes
        is_opposed = np.where(opposed_classes == REST, ~is_own, codes == opposed_classes)
        violations = is_opposed * (1 - f) if is_twin else is_own * (1 - f) + is_opposed * (1 + f)
        z[chunk] = violations.max(axis=1).clip(0)
    return z
