"""Choose landmarks: a weighted sample of the rows, stratified by class.

Each row's random number is a hash of its values and the seed, so the sample is independent of the
row order, the blocks and the device.
"""

from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from twinsvm.data.dataset import Classes, Dataset
from twinsvm.data.deduplication import hash_rows, mix_bits
from twinsvm.data.row_blocks import Rows
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    compute_squared_norms,
    get_namespace,
    is_on_gpu,
    split_range,
    stack_rows,
    to_host,
)
from twinsvm.runtime.resources import Resources
from twinsvm.training.planning.plan import TrainingSettings
from twinsvm.training.problem_set import ProblemSet

_ROWS_PER_CENTRE = 10
_LLOYD_ITERATIONS = 5


@dataclass(frozen=True)
class Landmarks:
    """The landmarks of every subproblem. Those of a class are shared by all its pairs."""

    rows: Rows
    """Sorted by class, and within a class by sampling key."""
    _data: Dataset
    _count: int

    def get_indices(self, classes: Classes) -> IntArray:
        """Return the indices of one subproblem's landmarks, which are a prefix of each class."""
        codes = to_host(self.rows.codes)
        starts, ends = np.searchsorted(codes, classes), np.searchsorted(codes, classes, "right")
        ends = np.minimum(ends, starts + _compute_quotas(self._data, classes, self._count))
        return np.concatenate([np.arange(*bounds) for bounds in zip(starts, ends, strict=True)])


def choose_landmarks(
    data: Dataset, problems: ProblemSet, settings: TrainingSettings, resources: Resources
) -> Landmarks:
    """Sample `n_landmarks` rows for each subproblem.

    For a dense RBF Nyström map on many rows, they are instead k-means centres of a larger sample.
    Class pairs always use the rows themselves, so that they can share them.
    """
    count, classes = settings.n_landmarks or 0, problems.classes
    quotas = np.zeros(len(data.class_counts), np.intp)
    for subset in combinations(classes, 2) if problems.is_pairwise else [classes]:
        resources.check_interrupt()
        subset_quotas = _compute_quotas(data, subset, count)
        quotas[list(subset)] = np.maximum(quotas[list(subset)], subset_quotas)
    uses_centres = (
        (settings.kernel.kind, settings.kernel_map) == ("rbf", "implicit")
        and not (data.is_sparse or problems.is_pairwise)
        and data.count_rows(classes) >= 2 * _ROWS_PER_CENTRE * count
    )
    if not uses_centres:
        return Landmarks(_sample_dataset(data, quotas, settings.seed, resources), data, count)

    sample = _sample_dataset(data, quotas * _ROWS_PER_CENTRE, settings.seed, resources)
    centres = [_run_k_means(sample.X[sample.codes == code], int(quotas[code])) for code in classes]
    codes = to_host(sample.codes)
    indices_in_class = np.arange(len(codes)) - np.searchsorted(codes, codes)
    selected = data.xp.asarray(np.flatnonzero(indices_in_class < quotas[codes]))
    return Landmarks(replace(sample[selected], X=stack_rows(centres)), data, count)


def _compute_quotas(data: Dataset, classes: Classes, count: int) -> IntArray:
    """Apportion `count` landmarks by class weight: at least one each, and at most its row count."""
    limits, weights = data.class_counts[list(classes)], data.class_weight_sums[list(classes)]
    if limits.sum() <= count:
        return limits
    quotas = np.minimum(limits, 1)
    while (remaining := count - quotas.sum()) > 0:
        is_open = quotas < limits
        deficits = np.where(is_open, np.maximum(count * weights / weights.sum() - quotas, 0), 0)
        deficits = deficits if deficits.any() else 1.0 * is_open
        increments = (remaining * deficits / deficits.sum()).astype(np.intp)
        increments[deficits.argmax()] += not increments.any()
        quotas = np.minimum(quotas + increments, limits)
    return quotas


def _sample_dataset(data: Dataset, quotas: IntArray, seed: int, resources: Resources) -> Rows:
    """Return each class's sample in key order. Few more rows than that leave their blocks."""
    max_keys = (1.2 * quotas + 30) / data.class_weight_sums
    while True:
        parts = data.blocks.with_resources(resources).gather(_sample_block, quotas, seed, max_keys)
        X, codes = stack_rows([p.X for p in parts]), stack_rows([p.codes for p in parts])
        weight = stack_rows([p.weight for p in parts])
        rows = _sample_block(Rows(X, codes, weight), quotas, seed, max_keys)
        counts = np.bincount(to_host(rows.codes), minlength=len(quotas))
        is_incomplete = (counts < np.minimum(quotas, data.class_counts)) & np.isfinite(max_keys)
        if not is_incomplete.any():
            return rows
        max_keys[is_incomplete] = np.inf  # Duplicate rows or uneven weights left too few.


def _sample_block(rows: Rows, quotas: IntArray, seed: int, max_keys: FloatArray) -> Rows:
    """Sample each class's quota of distinct rows, with probability proportional to weight.

    A row's key is exponentially distributed with its weight as the rate, and the smallest keys are
    selected. Rows whose key is not below their class's `max_keys` are skipped.
    """
    xp = get_namespace(rows.codes)
    if not len(rows):
        return rows
    bits = mix_bits(hash_rows(rows.X) + np.uint64(seed)) >> np.uint64(11)
    keys = -np.log((bits + 0.5) / 2.0**53) / rows.weight
    selected = [xp.zeros(0, np.intp)]
    for code in np.flatnonzero(quotas).tolist():
        indices = xp.flatnonzero((rows.codes == code) & (keys < max_keys[code]))
        indices = indices[xp.argsort(keys[indices])]
        _, distinct = xp.unique(bits[indices], return_index=True)
        selected.append(indices[xp.sort(distinct)[: int(quotas[code])]])
    return rows[xp.concatenate(selected)]


def _run_k_means(X: Array, count: int) -> Array:
    """Return `count` centres after a few Lloyd iterations, initialised with the first rows."""
    xp, origin = get_namespace(X), X.mean(axis=0, dtype=np.float64)
    X = X - origin
    centres = X[:count]
    for _ in range(_LLOYD_ITERATIONS):
        sums, sizes = centres.copy(), xp.ones(len(centres))
        offsets = compute_squared_norms(centres) / 2
        for chunk in split_range(len(X), 2**23 // count if is_on_gpu(X) else 1024):
            nearest = (X[chunk] @ centres.T - offsets).argmax(axis=1)
            members = (nearest == xp.arange(len(centres))[:, None]).astype(np.float64)
            sums, sizes = sums + members @ X[chunk], sizes + members.sum(axis=1)
        centres = sums / sizes[:, None]
    return centres + origin
