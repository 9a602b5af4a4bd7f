"""Read a target column as classes or as numbers, and resolve its missing values and spellings."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.column_parser import ColumnParser
from twinsvm.columns.parsing.dictionary import (
    NUMERIC_MISSING_TOKENS,
    DictionaryColumn,
    SpellingIndex,
    get_loose_key,
)
from twinsvm.columns.parsing.numbers import detect_unit, has_fractions, parse_smallest_values
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.limits import MAX_CLASSES
from twinsvm.runtime.messages import InputError, MessageLike, Option

type Task = Literal["classification", "regression"]

USE_SSVR_HINT = "To predict a number, use twinsvm.AutoSVR or twinsvm.SSVR."
_FEW_CLASSES = 10  # Up to this many distinct values are classes, however few the rows.
# What programs write for a missing number. A word such as None or unknown may name a class.
_NAN_TOKENS = frozenset(["na", "n/a", "n.a.", "<na>", "nan", "null", "."])


class _TooManyClassesError(InputError):
    """The labels are ids or measurements."""


@dataclass(frozen=True)
class Labels:
    """The labels of a file's labelled rows."""

    values: Array
    """Integers if every label is one, so that they sort numerically; otherwise strings.

    Labels that differ only in spelling, such as A and a, form a pandas Categorical, which declares
    them to be distinct classes. So do integers that are declared to be codes.
    """
    present: BoolArray
    """Which of the table's rows have a label."""
    spellings: tuple[str, ...]
    """Each class as the file writes it, such as +1, in the sorted order of the classes."""


def read_labels_unless_measured(column: ColumnParser) -> Labels | None:
    """Return `read_labels(column)`, or None if it rejects numbers as measurements."""
    trial = replace(column, log=FindingLog())
    try:
        labels = read_labels(trial)
    except _TooManyClassesError:
        if _create_trial_parser(column).parse().dtype.kind == "f":
            return None
        raise
    column.log.extend(trial.log)
    return labels


def find_numeric_targets(column: ColumnParser) -> BoolArray:
    """Return which rows of a regression target have a number. Reject text, or no number at all."""
    name, hint = quote_value(column.name), t"Choose the target column with {Option('target')}"
    cells = replace(column, cells=column.cells.drop_null()[:500]).parse_strings()
    strings = cells.mask_values(NUMERIC_MISSING_TOKENS).values
    if strings and np.isnan(parse_smallest_values(strings)).all() and not detect_unit(strings):
        raise InputError(
            t"column {name} has text such as {quote_value(strings[0])}, and a regression needs "
            t"numbers. {hint}, or pass {Option('task', 'classification')}."
        )
    is_present = ~np.isnan(_create_trial_parser(column).parse("number"))
    if not is_present.any():
        raise InputError(t"column {name} has no finite number: every target is missing. {hint}.")
    if not is_present.all():
        text = f"Left out for a missing or infinite target in column {name}"
        column.log.add_rows("no_label", text, column.rows[~is_present])
    return is_present


def read_numeric_targets(column: ColumnParser) -> FloatArray:
    """Parse the rows that `find_numeric_targets` selected, and reject a constant."""
    targets: FloatArray = column.parse("number")
    if targets.min() == targets.max():
        raise InputError(
            t"column {quote_value(column.name)} is constant: it is {targets[0]:g} in every row, so "
            t"there is nothing to predict. Choose the target column with {Option('target')}."
        )
    return targets


def _create_trial_parser(column: ColumnParser) -> ColumnParser:
    """Return a silent copy for finding the numbers, before the other columns decide their mark."""
    return replace(column, log=FindingLog(), format=replace(column.format, decimal_mark="."))


def read_labels(column: ColumnParser, *, is_categorical: bool = False) -> Labels:
    """Parse a file's labels, and reject a column that cannot hold classes.

    With `is_categorical`, or in a dictionary array, numbers are codes and never measurements.
    """
    is_categorical = is_categorical or pa.types.is_dictionary(column.cells.type)
    labels = column.parse_categories()
    numbers = labels.mask_values(_NAN_TOKENS)
    is_numeric = not any(isinstance(get_loose_key(value), str) for value in numbers.values)
    if is_numeric and len(numbers.values) > 1:
        labels = numbers
    elif tokens := [value for value in labels.values if value.lower() in {*_NAN_TOKENS, "none"}]:
        hint = t"If it means that a row has no label, pass {Option('missing', tokens[0])}."
        message = t"The label {quote_value(tokens[0])} is a class. {hint}"
        column.log.add("label_token", message, label=tokens[0])
    _check_table_labels(
        labels,
        f"column {quote_value(column.name)}",
        t"Choose the label column with {Option('target')}.",
        t"To predict a number, train with {Option('task', 'regression')}.",
        is_categorical=is_categorical,
    )
    keys = [get_loose_key(value) for value in labels.values]
    has_variants = has_spelling_variants(labels.values)
    are_integers = not has_variants and all(isinstance(key, int) for key in keys)
    classes = np.array(keys) if are_integers else np.array(labels.values, object)
    present = labels.codes >= 0
    values = classes[labels.codes if present.all() else labels.codes[present]]
    spellings = tuple(labels.values[index] for index in np.argsort(classes))
    is_declared = has_variants or (is_categorical and are_integers)
    return Labels(pd.Categorical(values) if is_declared else values, present, spellings)


def merge_table_labels(
    y: object, classes: Array, codes: IntArray, log: FindingLog, hint: MessageLike
) -> tuple[Array, IntArray]:
    """Apply a file's rules to the sorted `classes` and the `codes` of `y`, and return both."""
    labels = DictionaryColumn([str(label) for label in classes.tolist()], codes)
    is_declared = isinstance(getattr(y, "dtype", None), pd.CategoricalDtype)
    are_strings = isinstance(classes[0], str)
    if are_strings and not is_declared:
        merged, groups, _ = labels.merge_spellings()
        if groups:
            log.add("spellings", f"Among the labels, {format_values(groups[0])} are one class.")
            classes, new_codes = np.unique_inverse(np.array(merged.values, classes.dtype))
            labels = DictionaryColumn(classes.tolist(), new_codes[merged.codes])
    _check_table_labels(labels, "y", hint, USE_SSVR_HINT, is_categorical=is_declared or are_strings)
    return classes, labels.codes


def check_class_count(
    classes: Sequence[object],
    subject: str,
    hint: MessageLike,
    regression_hint: MessageLike = USE_SSVR_HINT,
) -> None:
    """Reject fewer than two classes, or more than the limit.

    `subject` names the labels in the message, and `hint` says how to choose others.
    """
    if len(classes) < 2:
        content = f"only one class, {format_values(classes)}" if len(classes) else "no labels"
        raise InputError(t"{subject} has {content}; a classifier needs two. {hint}")
    if len(classes) > MAX_CLASSES:
        raise _TooManyClassesError(
            t"{subject} has {len(classes):,} distinct values, and the limit is {MAX_CLASSES:,} "
            t"classes. Is it an id or a measurement? {hint} {regression_hint}"
        )


def _check_table_labels(
    labels: DictionaryColumn,
    subject: str,
    hint: MessageLike,
    regression_hint: MessageLike,
    *,
    is_categorical: bool,
) -> None:
    """Reject what `check_class_count` does, and also labels that are ids or measurements."""
    classes, counts = labels.values, labels.count_values()
    if len(classes) > _FEW_CLASSES and (
        2 * len(classes) > counts.sum()
        or (not is_categorical and _are_measurements(classes, counts))
    ):
        raise _TooManyClassesError(
            t"{subject} has {len(counts):,} different values in {counts.sum():,} rows "
            t"({format_values(classes, 3)}), so it is an id or a measurement, not a class. "
            t"{hint} To classify a measurement, bin it first. {regression_hint}"
        )
    check_class_count(classes, subject, hint, regression_hint)


def has_spelling_variants(labels: Sequence[object]) -> bool:
    """Return whether two distinct labels differ only in spelling, as A and a do."""
    return len({get_loose_key(str(label)) for label in labels}) < len(labels)


def build_class_index(classes: Sequence[object]) -> SpellingIndex:
    """Return the index that maps the spelling of a new label to one of a model's classes.

    If case distinguishes two classes, as in AA and Aa, then aa matches neither.
    """
    strings = [str(label) for label in classes]
    return SpellingIndex(strings, loose=not has_spelling_variants(classes))


def _are_measurements(classes: Sequence[str], counts: IntArray) -> bool:
    """Return whether labels are numbers that are fractional, or of which many occur only once."""
    numbers = parse_smallest_values(classes[:2000])
    if has_fractions(numbers):
        are_ratings = len(counts) <= 2 * _FEW_CLASSES and counts.sum() >= 5 * len(counts)
        return not are_ratings  # Such as half stars.
    has_many_numbers = len(counts) > 3 * _FEW_CLASSES and not np.isnan(numbers).any()
    return bool(has_many_numbers and 10 * (counts == 1).sum() > len(counts))
