"""Split a `Dataset` into the training and test rows on which decision rules are compared.

Splits are stratified and deterministic. A row whose weight is an integer counts as that many
copies, which may fall into different parts, exactly as repeated rows would.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.models.loading import build_subset
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, get_namespace, to_host
from twinsvm.runtime.resources import Resources

_MAX_CROSS_VALIDATED_ROWS = 2500
"""Up to this many rows, three folds are fitted. Above it, one subsample is."""
_SUBSAMPLE_ROWS = 1000
_MAX_SUBSAMPLE_DIVISOR = 8
"""The subsample has about `_SUBSAMPLE_ROWS` rows, but at least 1/8 and at most 1/3 of all rows."""
_SAMPLE_ROWS_PER_CLASS = 2000


class ValidationRows(NamedTuple):
    """Rows on which rules are compared. Row i stands for `counts[i]` observations."""

    X: Array
    codes: IntArray
    counts: FloatArray
    unit_weights: FloatArray
    """The weight of each of those observations."""


class Splits:
    """Three folds, or for many rows one subsample with twice as many test rows."""

    def __init__(self, data: Dataset) -> None:
        self._data, rows = data, data.local_rows
        codes, weight = to_host(rows.codes), to_host(rows.weight)
        counts, self._unit_weights = _count_copies(weight)
        self._codes, class_counts = codes, np.bincount(codes, counts)

        # Number the copies consecutively within each class. Row sums give an order that is
        # independent of the input's order, scale and sparsity.
        order = np.lexsort((to_host(rows.X.sum(axis=1, dtype=np.float64)), codes))
        stops, class_stops = np.empty(len(order)), class_counts.cumsum()
        stops[order] = counts[order].cumsum()
        last = stops - (class_stops - class_counts + 1)[codes] - np.arange(3)[:, None]

        self.is_cross_validation = class_stops[-1] <= _MAX_CROSS_VALIDATED_ROWS
        part_count = min(max(class_stops[-1] // _SUBSAMPLE_ROWS, 3), _MAX_SUBSAMPLE_DIVISOR)
        parts = last // part_count - (last - counts) // part_count  # Copies by number, modulo that.
        if self.is_cross_validation:
            # Every fold needs every class, so the only row of a class is never held out.
            self._test_counts = parts * (class_counts > 1)[codes]
            training_counts = counts - self._test_counts
        else:
            training_counts, self._test_counts = parts[:1], parts[1:2] + parts[2:]
        self.training_weights: FloatArray = training_counts * self._unit_weights
        """Each row's weight in each split's training set."""

    def generate_subsets(self, resources: Resources) -> Iterator[tuple[Dataset, ValidationRows]]:
        """Yield each split's training set and test rows."""
        data = self._data
        for weights, counts in zip(self.training_weights, self._test_counts, strict=True):
            if len(indices := np.flatnonzero(counts)):
                X = data.local_rows.X[data.xp.asarray(indices)]
                fields = self._codes[indices], counts[indices], self._unit_weights[indices]
                yield build_subset(data, weights, resources), ValidationRows(X, *fields)

    def list_test_rows(self) -> tuple[tuple[IntArray, ...], ValidationRows]:
        """Return the indices of the split and the row for all test rows, and them without X."""
        index = _, rows = self._test_counts.nonzero()
        fields = self._codes[rows], self._test_counts[index], self._unit_weights[rows]
        return index, ValidationRows(None, *fields)


def sample_training_rows(data: Dataset, resources: Resources) -> list[ValidationRows]:
    """Return a bounded sample of each class, weighted to represent all the rows."""
    strides = np.maximum(data.class_counts - 1, 0) // _SAMPLE_ROWS_PER_CLASS + 1
    if data.rows is not None:
        return [_sample_block(data.rows, strides)]
    return data.blocks.with_resources(resources).gather(_sample_block, strides)


def _sample_block(rows: Rows, strides: IntArray) -> ValidationRows:
    labelled = rows.without_X()
    codes, weights = labelled.codes, labelled.weight
    order = np.flatnonzero(weights)
    order = order[codes[order].argsort(kind="stable")]
    by_class = np.split(order, np.bincount(codes[order], minlength=len(strides)).cumsum()[:-1])
    indices = np.concatenate([part[::step] for part, step in zip(by_class, strides, strict=True)])
    counts, unit_weights = _count_copies(weights[indices])
    X = rows.X[get_namespace(rows.codes).asarray(indices)]
    return ValidationRows(X, codes[indices], counts, unit_weights * strides[codes[indices]])


def _count_copies(weights: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return each row's number of copies, and the weight of one copy."""
    counts = weights if (weights == weights.round()).all() else np.sign(weights)
    return counts, weights / np.maximum(counts, 1)
