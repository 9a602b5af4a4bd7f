"""Find duplicate, near-duplicate and interpolated rows.

A model that was trained on one duplicate predicts the others from memory, which inflates its score.
But if the columns are so coarse that new rows repeat old ones too, memorisation generalises. Rows
therefore count as duplicates only if they repeat more often than chance explains.

Rows are compared by hashes. Each column, or in a wide table each range of columns, is a block with
its own hash, and a row's hash is the sum of those of its blocks.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from twinsvm.auto.data.groups import are_small_or_even, compute_mean_repeats, count_repeats
from twinsvm.auto.data.neighbourhoods import MIN_DUPLICATE_KAPPA, Neighbourhoods
from twinsvm.columns.association import is_numeric_target
from twinsvm.columns.inference.identifiers import compute_group_kappa
from twinsvm.columns.schema import Schema, Table
from twinsvm.data.deduplication import hash_rows, mix_bits
from twinsvm.runtime.arrays import Array, BoolArray, IntArray

type Hashes = NDArray[np.uint64]

_MAX_BLOCKS = 16


class Duplicates(NamedTuple):
    """The rows that were derived from other rows."""

    repeat_count: int = 0
    """The number of rows that equal an earlier one, whether as duplicates or by chance."""
    exact_groups: IntArray | None = None
    """Equal for identical rows; None unless they are duplicates."""
    near_groups: IntArray | None = None
    """Equal for identical and nearly identical rows; None without the latter."""
    interpolated_classes: Sequence[int] = ()


def find_duplicates(schema: Schema, table: Table, labels: Array) -> Duplicates:
    """Compare rows on the used columns other than ids, so that an id cannot hide a duplicate."""
    if schema.is_sparse:
        identical = _group_by_hash(hash_rows(table.numbers))
        return Duplicates(count_repeats(identical), identical if count_repeats(identical) else None)
    blocks, is_measured = _hash_blocks(schema, table)
    if not len(blocks):
        return Duplicates()
    identical = _group_by_hash(blocks.sum(axis=0))
    repeat_count = count_repeats(identical)
    if (
        repeat_count
        and not _is_resampled(blocks, identical, labels)
        and _is_coarse(blocks, identical, is_measured, labels)
    ):
        return Duplicates(repeat_count)
    distinct = np.unique(identical, return_index=True)[1]
    neighbourhoods = Neighbourhoods(schema, table, labels, distinct)
    near = _group_ignoring_one_block(blocks[:, distinct], is_measured, labels[distinct])
    if near is None:
        near = neighbourhoods.find_clusters()
    return Duplicates(
        repeat_count,
        exact_groups=identical if repeat_count else None,
        near_groups=None if near is None else near[identical],
        interpolated_classes=neighbourhoods.find_interpolated_classes(),
    )


def _group_by_hash(hashes: Array) -> IntArray:
    return pd.factorize(hashes)[0]


def _hash_blocks(schema: Schema, table: Table) -> tuple[Hashes, BoolArray]:
    """Return hashes of shape (n_blocks, n_rows), and which blocks hold measurements or text.

    All dates and times form one block.
    """
    dates = schema.get_indices("date", "time")
    others = np.setdiff1d(schema.used_indices, [*dates, *schema.entity_indices])
    ranges = [columns for columns in [*np.array_split(others, _MAX_BLOCKS), dates] if len(columns)]
    blocks = np.empty((len(ranges), len(table)), np.uint64)
    for index, columns in enumerate(ranges):
        values = np.column_stack([schema.get_values(table, column) for column in columns.tolist()])
        blocks[index] = mix_bits(hash_rows(np.where(np.isnan(values), np.inf, values)) + index)
    measured = schema.get_indices("number", "text", "vector")
    return blocks, np.array([np.isin(columns, measured).any() for columns in ranges])


def _group_after_shuffling(blocks: Hashes) -> IntArray:
    """Return the groups of identical rows after each block is shuffled independently."""
    return _group_by_hash(np.random.default_rng(0).permuted(blocks, axis=1).sum(axis=0))


def _find_continuous_blocks(blocks: Hashes, is_measured: BoolArray) -> list[int]:
    """Return the blocks that hold a measurement or a text with very many distinct values."""
    max_coarse_count = max(100, blocks.shape[1] / 20)
    indices = np.flatnonzero(is_measured).tolist()
    return [index for index in indices if _group_by_hash(blocks[index]).max() > max_coarse_count]


def _is_coarse(blocks: Hashes, identical: IntArray, is_measured: BoolArray, labels: Array) -> bool:
    """Return whether rows repeat because their columns have few combinations of values."""
    if _repeats_by_chance(blocks, is_measured, count_repeats(identical)):
        return True
    # Dependent columns, such as a town and its county, repeat more often than independent ones.
    # Duplicates would still share their label, and seldom form large groups.
    if count_repeats(identical) < 100 or _find_continuous_blocks(blocks, is_measured):
        return False
    codes = np.unique_inverse(labels).inverse_indices  # A similar number is no duplicate.
    return (
        compute_mean_repeats(identical) >= 10
        or compute_group_kappa(identical, codes) < MIN_DUPLICATE_KAPPA
    )


def _repeats_by_chance(blocks: Hashes, is_measured: BoolArray, repeat_count: int) -> bool:
    """Return whether independent columns would give at least a third of `repeat_count`."""
    blocks = blocks.copy()
    for index in _find_continuous_blocks(blocks, is_measured):
        # A rare value of a continuous column recurs only by duplication, so it is made unique.
        values = _group_by_hash(blocks[index])
        rare_rows = np.flatnonzero(np.bincount(values)[values] <= 20)
        blocks[index, rare_rows] = mix_bits(rare_rows.astype(np.uint64))
    return 3 * count_repeats(_group_after_shuffling(blocks)) >= max(repeat_count, 10)


def _is_resampled(blocks: Hashes, identical: IntArray, labels: Array) -> bool:
    """Return whether a coarse table was concatenated with itself, or one class was oversampled."""
    sizes, null_sizes = np.bincount(identical), np.bincount(_group_after_shuffling(blocks))
    if len(sizes) > 20 and np.gcd.reduce(sizes) > 1 and null_sizes.min() == 1:
        return True
    if is_numeric_target(labels):
        return False
    by_class = [blocks[:, labels == c] for c in np.flatnonzero(np.bincount(labels) >= 30)[:30]]
    if len(by_class) < 2:
        return False
    repeats = [compute_mean_repeats(_group_by_hash(rows.sum(axis=0))) for rows in by_class]
    control = int(np.argmin(repeats))
    return any(
        0.4 < rows.shape[1] / by_class[control].shape[1] < 2  # Oversampling balances the classes.
        and mean_repeats > max(2 * repeats[control], 0.5)
        and mean_repeats > 2 * compute_mean_repeats(_group_after_shuffling(rows))
        for mean_repeats, rows in zip(repeats, by_class, strict=True)
    )


def _group_ignoring_one_block(
    blocks: Hashes, is_measured: BoolArray, labels: Array
) -> IntArray | None:
    """Group distinct rows that differ only in one column, or only in their dates."""
    row_hashes, best_groups, min_repeats = blocks.sum(axis=0), None, max(0.02 * len(labels), 10)
    for index in range(len(blocks) if len(blocks) > 1 else 0):
        groups = _group_by_hash(row_hashes - blocks[index])
        repeat_count = count_repeats(groups)
        if repeat_count < min_repeats or compute_group_kappa(groups, labels) < MIN_DUPLICATE_KAPPA:
            continue
        others = np.delete(blocks, index, axis=0), np.delete(is_measured, index)
        if are_small_or_even(groups) and not _repeats_by_chance(*others, repeat_count):
            best_groups, min_repeats = groups, repeat_count
    return best_groups
