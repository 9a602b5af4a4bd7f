"""Detect columns that identify rows or entities, such as an invoice number or a patient.

A column's name and order are reasons to test it. The labels decide the test.
"""

import re
from typing import Literal

import numpy as np

from twinsvm.columns.association import are_labels_sorted, encode_frequent_labels, is_numeric_target
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

type IntegerRole = Literal["measurement", "row_id", "entity", "category"]

_ID_NAME = re.compile(r"(?i:(^|[\W_])(id|uuid|key)$|^id[\W_])|[a-z](Id|ID)$")
_SERIAL_NAME = re.compile(
    r"(?i:[\W_](no|nr|num|number|ref)\.?$|#$|^index$|[^\w ]index$|^unnamed: 0$)|[a-z](No|Number)$"
)
_PERSON_NAME = re.compile(
    r"(?i)(patient|subject|participant|person|speaker|household|animal|user)"
    r"[\W_]?(id|no|nr|number|code)|patient|participant|subject"
)
_DEFAULT_NAME = re.compile(r"(?i)(column|col|x|v)?[\W_]?[01]")

_MIN_IDS = 20
_MAX_ROWS_PER_ID = 20  # If a typical row's value has more rows, new rows are likely to share it.
_MIN_EXPECTED_DISAGREEMENTS = 15  # With fewer expected by chance, kappa is unreliable.
# Integers need more agreement than strings, because as an entity they lose their order.
_MIN_KAPPA, _MIN_INTEGER_KAPPA, _MIN_Z_SCORE = 0.3, 0.6, 4
_HELD_OUT_BLOCKS = 10
_MIN_HELD_OUT_GAIN = 10  # In units of one row's variance. Chance exceeds it once in 1,000.


def has_id_name(name: str) -> bool:
    """Return whether a column's name says that its values are codes, as store_id does."""
    return bool(_ID_NAME.search(name) or _PERSON_NAME.fullmatch(name))


def classify_integers(
    values: FloatArray, name: str, labels: Array, *, is_first: bool
) -> IntegerRole:
    """Return the role of a column of integers, in which NaN is missing."""
    is_present = ~np.isnan(values)
    values, labels = values[is_present], labels[is_present]
    distinct = np.unique(values)
    is_named = has_id_name(name)
    may_be_row_id = _may_be_row_id(values, len(distinct), name, is_first=is_first)
    if may_be_row_id and is_measurement(values, labels):
        return "measurement"
    may_be_codes = np.ptp(distinct) < 2 * len(distinct) or _SERIAL_NAME.search(name)
    if is_named or (
        may_be_codes and len(distinct) >= max(_MIN_IDS, len(values) / _MAX_ROWS_PER_ID)
    ):
        codes = distinct.searchsorted(values)
        # A quantity gives adjacent values similar labels, and a code does not.
        within, _ = _compute_kappa(*_pair_within_groups(codes), labels)
        adjacent, error = _compute_kappa(*_pair_adjacent_groups(codes), labels)
        if adjacent > max(within / 2, _MIN_Z_SCORE * error) and within < 0.9 and not may_be_row_id:
            return "measurement"
        if is_entity(codes, name, labels, adjacent_kappa=adjacent):
            return "entity"
    if may_be_row_id:
        return "row_id"
    return "category" if is_named else "measurement"


def is_entity(
    codes: IntArray, name: str, labels: Array, adjacent_kappa: float | None = None
) -> bool:
    """Return whether a column identifies the person or thing that several rows describe.

    Its name can say so, as can labels that agree within each of its many values. A code of -1 is
    missing. For integers, `adjacent_kappa` is the agreement between adjacent values.
    """
    sizes = np.unique_counts(codes[codes >= 0]).counts
    if len(sizes) < 5 or sizes.max() == 1:
        return False
    # A `subject` of strings may be the subject of a course or of an email.
    if _PERSON_NAME.fullmatch(name) and (name.lower() != "subject" or adjacent_kappa is not None):
        return True
    has_small_groups = _has_small_groups(codes)
    if has_id_name(name) and has_small_groups:
        return True
    if not has_small_groups and not (has_id_name(name) and len(sizes) >= _MIN_IDS):
        return False
    kappa, error = _compute_kappa(*_pair_within_groups(codes), labels)
    min_kappa = _MIN_KAPPA if adjacent_kappa is None else _MIN_INTEGER_KAPPA
    return kappa - (adjacent_kappa or 0) > max(min_kappa, _MIN_Z_SCORE * error)


def is_measurement(values: FloatArray, labels: Array) -> bool:
    """Return whether `values` predict `labels` as a measurement does, and a serial number cannot.

    Each range of values is held out in turn, and predicted by a parabola that is fitted to the
    other ranges. So labels that merely drift do not count. Nor do labels that `values` sort
    perfectly, as a serial number does in a file that was sorted by class. A row counter never
    counts, because new rows continue it whatever their label.
    """
    if values.min() <= 1 + 0.1 * len(values) and np.ptp(values) < 2 * len(np.unique(values)):
        return False
    labels = labels[np.argsort(values, kind="stable")]
    if are_labels_sorted(labels):
        return False
    targets = encode_frequent_labels(labels)
    targets = (targets - targets.mean(axis=0)) / targets.std(axis=0)
    design = np.vander(np.linspace(-1, 1, len(labels)), 3)
    gram, moments = design.T @ design, design.T @ targets
    gains = np.full(targets.shape[1], float(len(labels)))
    for block in np.array_split(np.arange(len(labels)), _HELD_OUT_BLOCKS):
        X, y = design[block], targets[block]
        coefficients = np.linalg.solve(gram - X.T @ X, moments - X.T @ y)
        predicted = (X @ coefficients).clip(targets.min(axis=0), targets.max(axis=0))
        gains -= ((y - predicted) ** 2).sum(axis=0)
    return bool(gains.max() > _MIN_HELD_OUT_GAIN)


def _may_be_row_id(values: FloatArray, n_distinct: int, name: str, *, is_first: bool) -> bool:
    """Return whether the name or the order of mostly distinct integers suggests a row id."""
    n_rows = len(values)
    if n_rows < 8 or n_distinct <= 0.8 * n_rows:
        return False
    if has_id_name(name) or _SERIAL_NAME.search(name):
        return True
    if n_rows < _MIN_IDS or 1800 <= values.min() <= values.max() <= 2200:  # Years.
        return False
    steps = np.diff(values)
    if is_first and _DEFAULT_NAME.fullmatch(name) and (steps > 0).mean() > 0.7:
        return bool(values.min() >= 10_000 or np.ptp(values) < 2 * n_rows)
    if is_first and n_distinct == n_rows and np.ptp(values) < 2 * n_rows:
        return True
    # A serial number increases at a steady rate, and most sorted measurements do not.
    deviations = abs((values - values[0]) / np.ptp(values) - np.linspace(0, 1, n_rows))
    return bool((steps > 0).all() and deviations.max() < 0.08 + n_rows**-0.5)


def _has_small_groups(codes: IntArray) -> bool:
    """Return whether a column has many values, each with few rows and none dominant."""
    sizes = np.bincount(codes[codes >= 0])
    sizes = sizes[sizes > 0]
    if len(sizes) < _MIN_IDS or sizes.max() > 10 * sizes.mean():
        return False
    return bool(sizes @ sizes / sizes.sum() <= _MAX_ROWS_PER_ID)


def _pair_within_groups(groups: IntArray) -> tuple[IntArray, IntArray]:
    """Return the row indices of consecutive members of each group. Group -1 has no pairs."""
    order = np.argsort(groups, kind="stable")
    is_pair = (groups[order[1:]] == groups[order[:-1]]) & (groups[order[1:]] >= 0)
    return order[1:][is_pair], order[:-1][is_pair]


def _pair_adjacent_groups(groups: IntArray) -> tuple[IntArray, IntArray]:
    """Return the row indices of the k-th members of each group and of the next group."""
    order, sizes = np.argsort(groups, kind="stable"), np.bincount(groups)
    first = np.arange(len(order) - sizes[-1])
    second = np.minimum(first + sizes[groups[order[first]]], len(order) - 1)
    is_pair = groups[order[second]] == groups[order[first]] + 1
    return order[first[is_pair]], order[second[is_pair]]


def _compute_kappa(first: IntArray, second: IntArray, labels: Array) -> tuple[float, float]:
    """Return the kappa of pairs of row indices, and its standard error under independence."""
    error = 1 / np.sqrt(max(len(first), 1))
    return compute_pair_kappa(labels[first], labels[second], labels), float(error)


def compute_group_kappa(groups: IntArray, labels: Array) -> float:
    """Return the agreement of `labels` within `groups`: 1 if perfect, and 0 if at chance level.

    Rows in group -1 are ignored. With too few grouped rows, the result is 0.
    """
    return _compute_kappa(*_pair_within_groups(groups), labels)[0]


def compute_pair_kappa(first: Array, second: Array, labels: Array) -> float:
    """Return Cohen's kappa for pairs of labels, against pairs drawn at random from `labels`.

    For a numeric target it has quadratic weights, which makes it the intraclass correlation.
    """
    sizes = np.unique_counts(labels).counts if is_numeric_target(labels) else np.bincount(labels)
    expected = len(first) * (1 - np.sum((sizes / len(labels)) ** 2))
    if expected < _MIN_EXPECTED_DISAGREEMENTS:
        return 0.0
    if is_numeric_target(labels):
        return float(1 - np.mean((first - second) ** 2) / (2 * labels.var()))
    return float(1 - np.count_nonzero(first != second) / expected)
