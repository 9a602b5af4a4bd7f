"""Univariate screening: each column's association with the label, and target leakage."""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.auto.data.splitters import compute_stratified_ranks
from twinsvm.auto.data.targets import compute_strata
from twinsvm.columns.association import compute_chi_square, is_numeric_target
from twinsvm.columns.schema import Schema, Table
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, split_range

_MAX_ROWS = 3000
_MAX_COLUMNS = 500  # Of a wider table, a cheaper statistic selects this many numeric columns.
_BLOCK_CELLS = 2**18
_BIN_COUNT = 16
# The ratio of label changes to their expected number, when about 1 sorted row in 100 is misplaced.
_MAX_CHANGE_RATIO = 0.04
_MIN_EXPECTED_CHANGES = 15  # With fewer, some column of a wide table has none by chance.
_MAX_UNEXPLAINED_FRACTION = 0.005  # Of the variance of a numeric target's normal scores.
_OUTLIER_FRACTION = 0.02  # Of the steps along a sorted column; a misplaced row makes two.


class Screening(NamedTuple):
    """The result of screening, as column indices."""

    ranked_columns: list[int]
    """The tested columns, in decreasing order of association with the label."""
    leaking_columns: list[int]


def screen_columns(
    schema: Schema, table: Table, labels: Array, groups: IntArray | None
) -> Screening:
    """Test each used column on a sample of the rows.

    The sample has one row of each group: duplicates are adjacent in every sorted column, which
    would look like leakage.
    """
    rows = np.arange(len(labels)) if groups is None else np.unique(groups, return_index=True)[1]
    rows = rows[np.argsort(compute_stratified_ranks(compute_strata(labels[rows]), 0))[:_MAX_ROWS]]
    rows, columns = np.random.default_rng(0).permutation(rows), schema.used_indices
    labels, strata = labels[rows], np.unique_inverse(compute_strata(labels[rows])).inverse_indices
    if is_numeric_target(labels):
        # A point mass, such as the zero of an amount, acts as a class.
        values, counts = np.unique_counts(labels)
        classes = (labels == values[counts.argmax()]).astype(np.intp)
    else:
        labels = classes = strata
    if schema.is_sparse:
        sample = table.numbers[rows]
        columns = np.argsort(-_score_presence(sample, strata), kind="stable")[:_MAX_COLUMNS]
        column_values = iter(sample[:, columns].toarray().T)
    else:
        if len(numeric := schema.numeric_indices) > _MAX_COLUMNS:
            scores = _score_numbers(table.numbers, rows, strata)
            columns = np.setdiff1d(columns, numeric[np.argsort(-scores)[_MAX_COLUMNS:]])
        column_values = (schema.get_values(table, column)[rows] for column in columns.tolist())

    is_determined = _determines_numbers if is_numeric_target(labels) else _separates_classes
    associations, leaking = [], []
    for column, values in zip(columns.tolist(), column_values, strict=True):
        is_ordinal = column not in table.dictionaries
        keys = values if is_ordinal else np.nan_to_num(values, nan=-1)
        order = keys.argsort(kind="stable")
        keys = keys[order]
        bins = keys.searchsorted(keys) * _BIN_COUNT // len(keys)
        statistic, degrees_of_freedom = compute_chi_square(bins, strata[order])
        associations.append(statistic - degrees_of_freedom)
        is_leaking = is_determined(keys, labels[order], is_ordinal=is_ordinal)
        if is_leaking or _is_filled_for_one_class(values, classes):
            leaking.append(column)
    ranked = columns[np.argsort(np.negative(associations), kind="stable")].tolist()
    return Screening(list(dict.fromkeys(leaking + ranked)), leaking)


def _is_filled_for_one_class(values: FloatArray, labels: IntArray) -> bool:
    """Return whether a column has a value in most rows of one class, and in no other rows."""
    is_missing = np.isnan(values)
    counts = np.bincount(labels[~is_missing if is_missing.any() else values != 0], minlength=1)
    class_size = np.count_nonzero(labels == counts.argmax())
    p_value = (class_size / len(labels)) ** counts.max()
    # Without the second bound, every full column would count as filled for a class of over 99%.
    max_other_count = min(0.01 * counts.sum(), 0.05 * (len(labels) - class_size))
    is_confined = counts.sum() - counts.max() <= max_other_count
    return bool(is_confined and counts.max() >= class_size / 2 and p_value < 1e-9)


def _score_presence(X: sparse.csr_array, labels: IntArray) -> Array:
    """Return the χ² of each column's non-zero counts. scikit-learn's `chi2` makes them dense."""
    membership = sparse.csr_array((np.ones(len(labels)), (labels, np.arange(len(labels)))))
    counts = membership @ sparse.csr_array(X != 0, dtype=float)
    totals = counts.sum(axis=0)
    squares = (len(labels) / np.maximum(np.bincount(labels), 1)) @ counts.power(2)
    return squares / np.maximum(totals, 1) - totals


def _score_numbers(numbers: FloatArray, rows: IntArray, labels: IntArray) -> FloatArray:
    """Return the fraction of the variance of each column, or of its NaN mask, between labels."""
    sizes, scores = np.bincount(labels), []
    membership = sparse.csr_array((sizes[labels] ** -0.5, (labels, np.arange(len(rows)))))
    for span in split_range(numbers.shape[1], max(1, _BLOCK_CELLS // len(rows))):
        block = numbers[rows, span]
        is_missing = np.isnan(block)
        block[is_missing] = 0
        parts = np.hstack([block / (abs(block).max(axis=0) + 1e-300), is_missing])
        parts -= parts.mean(axis=0)
        fractions = ((membership @ parts) ** 2).sum(axis=0) / ((parts**2).sum(axis=0) + 1e-300)
        scores.append(fractions.reshape(2, -1).max(axis=0))
    return np.concatenate(scores)


def _separates_classes(keys: Array, labels: Array, *, is_ordinal: bool) -> bool:
    """Return whether the labels seldom change along sorted `keys`, whose ties are shuffled."""
    changes = labels[1:] != labels[:-1]
    if is_ordinal:
        min_changes = int(labels.max())
    else:  # Categories have no order, so only adjacent rows of one category count.
        is_tie = keys[1:] == keys[:-1]
        if is_tie.sum() < len(keys) / 2:
            return False
        changes, min_changes, labels = changes[is_tie], 0, labels[1:][is_tie]
    expected = len(changes) * (1 - np.sum((np.bincount(labels) / len(labels)) ** 2)) - min_changes
    return bool(
        expected >= _MIN_EXPECTED_CHANGES
        and changes.sum() - min_changes <= _MAX_CHANGE_RATIO * expected
    )


def _determines_numbers(keys: Array, labels: Array, *, is_ordinal: bool) -> bool:
    """Return whether numeric `labels` hardly change along sorted `keys`, whose ties are shuffled.

    Half the mean squared step estimates the variance that the column leaves unexplained.
    """
    steps, is_tie = np.diff(labels), keys[1:] == keys[:-1]
    if is_tie.sum() >= len(keys) / 2:  # The steps between categories or repeated values are signal.
        steps, labels = steps[is_tie], labels[1:][is_tie]
    elif not is_ordinal:
        return False
    null_steps = np.diff(np.random.default_rng(0).permutation(labels))
    if (change_count := np.count_nonzero(null_steps)) < _MIN_EXPECTED_CHANGES:
        return False
    kept = slice(len(null_steps) - int(_OUTLIER_FRACTION * change_count))
    squares, null_squares = (np.sort(each**2)[kept].sum() for each in (steps, null_steps))
    return bool(squares <= _MAX_UNEXPLAINED_FRACTION * null_squares)
