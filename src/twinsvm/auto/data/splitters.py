"""Split rows into folds: stratified, grouped, or in time order."""

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from twinsvm.runtime.arrays import FloatArray, IntArray

type Split = tuple[IntArray, IntArray]
"""The indices of the training rows and of the test rows."""

_INITIAL_TRAINING_FRACTION = 0.4  # In time order, these rows are never tested.


def build_stratified_folds(
    y: ArrayLike,
    n_splits: int,
    groups: ArrayLike | None = None,
    seed: int = 0,
    *,
    has_classes: bool = True,
) -> list[Split]:
    """Return up to `n_splits` stratified splits that keep each group in one fold.

    Every class is in every training set, so a class that is confined to one group or row is never
    tested. scikit-learn's splitters reject such classes, and take seconds for many groups.
    Without `has_classes`, y holds mere strata, which a training set may lack.
    """
    codes = pd.factorize(np.asarray(y))[0]
    units = np.arange(len(codes)) if groups is None else pd.factorize(np.asarray(groups))[0]
    unit_sizes, class_sizes = np.bincount(units), np.bincount(codes)
    # A group counts as its rarest class. Groups are assigned round-robin, except that each large
    # one goes to the fold that has the fewest rows of that class.
    unit_classes = np.empty(len(unit_sizes), np.intp)
    by_rarity = np.argsort(-class_sizes[codes], kind="stable")
    unit_classes[units[by_rarity]] = codes[by_rarity]
    tie_breakers = np.random.default_rng(seed).random(len(unit_sizes))
    order = np.lexsort((tie_breakers, -unit_sizes, unit_classes))
    unit_folds = np.empty(len(unit_sizes), np.intp)
    unit_folds[order] = np.arange(len(unit_sizes)) % n_splits
    loads = np.zeros((len(class_sizes), n_splits))
    for unit in order[unit_sizes[order] > max(1, len(codes) / 200)].tolist():
        unit_folds[unit] = np.argmin(loads[unit_classes[unit]] + 1e-9 * loads.sum(axis=0))
        loads[unit_classes[unit], unit_folds[unit]] += unit_sizes[unit]
    splits = []
    for fold in range(n_splits):
        test = unit_folds[units] == fold
        if has_classes:
            only_in_test = np.bincount(codes[test], minlength=len(class_sizes)) == class_sizes
            test &= ~np.isin(units, units[only_in_test[codes]])
        if test.any() and not test.all():
            splits.append((np.flatnonzero(~test), np.flatnonzero(test)))
    return splits


def build_forward_folds(
    codes: IntArray, times: FloatArray, n_splits: int, groups: IntArray | None, seed: int
) -> list[Split]:
    """Return splits that each train on earlier rows and test on the next ones, the latest first.

    Rows of one time stay together, and a group is never on both sides. A split whose training set
    lacks a common class is dropped; the rows of a rare class join the training set instead. The
    list is empty if the remaining splits test too few rows of some common class.
    """
    initial_fraction = _INITIAL_TRAINING_FRACTION if n_splits > 1 else 0.8
    fractions = np.linspace(initial_fraction, 1, n_splits, endpoint=False)
    starts = np.unique(np.quantile(times, fractions, method="higher"))
    class_sizes, rng, splits = np.bincount(codes), np.random.default_rng(seed), []
    is_common = (class_sizes >= max(0.02 * len(codes), 20)) | (class_sizes >= 0.2 * len(codes))
    for start, stop in zip(starts, [*starts[1:], np.inf], strict=True):
        train, test = times < start, (times >= start) & (times < stop)
        if groups is not None:
            if 2 * np.isin(groups[train], groups[test]).sum() > train.sum():
                # Most groups span the whole period, so testing all would leave no training rows.
                test &= rng.random(groups.max() + 1)[groups] < 1 / 3
            train &= ~np.isin(groups, groups[test])
        is_absent = (np.bincount(codes[train], minlength=len(class_sizes)) == 0) & (class_sizes > 0)
        train, test = train | is_absent[codes], test & ~is_absent[codes]
        if test.any() and not (is_absent & is_common).any():
            splits.append((np.flatnonzero(train), np.flatnonzero(test)))
    if not splits:
        return []
    tested_codes = codes[np.concatenate([test for _, test in splits])]
    tested_counts = np.bincount(tested_codes, minlength=len(class_sizes))
    is_covered = tested_counts >= np.minimum(5, class_sizes // 4)
    return splits[::-1] if is_covered[is_common].all() else []


def assign_time_blocks(times: FloatArray, block_count: int) -> IntArray:
    """Return each row's period, out of up to `block_count` with about equally many rows."""
    edges = np.quantile(times, np.linspace(0, 1, block_count + 1)[1:-1], method="higher")
    return np.unique_inverse(edges.searchsorted(times, side="right")).inverse_indices


def compute_stratified_ranks(codes: IntArray, seed: int) -> FloatArray:
    """Return a random rank for each row, such that any prefix by rank is a stratified sample.

    Ten rows of each class rank first, so that no sample lacks a class.
    """
    shuffled = np.random.default_rng(seed).permutation(len(codes))
    order = shuffled[np.argsort(codes[shuffled].astype(np.uint16), kind="stable")]
    class_sizes, ranks = np.bincount(codes), np.empty(len(codes))
    offsets = np.arange(len(codes)) - (np.cumsum(class_sizes) - class_sizes)[codes[order]]
    ranks[order] = np.where(offsets < 10, offsets - 10, offsets / class_sizes[codes[order]])
    return ranks
