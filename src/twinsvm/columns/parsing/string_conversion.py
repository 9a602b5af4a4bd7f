"""Convert the distinct strings of a column, and report those that are not of its kind."""

from collections.abc import Callable

import numpy as np

from twinsvm.columns.parsing import dates
from twinsvm.columns.parsing.column_state import ColumnState
from twinsvm.columns.parsing.dictionary import (
    NUMERIC_MISSING_TOKENS,
    DictionaryColumn,
)
from twinsvm.columns.parsing.number_columns import MAX_LEVELS, convert_numbers, mask_missing_numbers
from twinsvm.columns.parsing.time_columns import convert_dates, convert_times
from twinsvm.runtime.arrays import Array, BoolArray
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import Option

_MAX_INVALID_FRACTION = 0.1  # Up to this fraction of text among numbers is an error.
_MIN_MEASUREMENT_VALUES = 65  # Too many to one-hot encode.


def convert_strings(
    state: ColumnState, strings: DictionaryColumn, kind: str, *, required: bool
) -> Array:
    """Convert each distinct string to a "number", a "date" or a "time".

    Return None if the column holds categories and `kind` is not `required`.
    """
    column = strings.mask_values(state.add_user_tokens(NUMERIC_MISSING_TOKENS))
    converters: dict[str, Callable[[ColumnState, DictionaryColumn, bool], Array]] = {
        "number": convert_numbers,
        "date": convert_dates,
        "time": convert_times,
    }
    values = converters[kind](state, column, required)
    if (is_invalid := np.isnan(values)).any():
        _check_invalid_values(state, column, is_invalid, kind, required=required)
        return None
    if column is not strings:
        is_masked = (strings.codes >= 0) & (column.codes < 0)
        token = quote_value(strings.values[strings.codes[is_masked.argmax()]])
        text = f"Words such as {token} in column {quote_value(state.name)} are read as missing"
        rows = state.rows[is_masked]
        state.log.add_rows("missing_values", f"{text} values", rows, column=state.name)
    if kind != "number":
        return column.expand_to_rows(values, "NaT")
    return mask_missing_numbers(state, column.expand_to_rows(values, np.nan))


def _check_invalid_values(
    state: ColumnState,
    column: DictionaryColumn,
    is_invalid: BoolArray,
    kind: str,
    *,
    required: bool,
) -> None:
    """Raise an error for the text among numbers, dates or times, unless it is categories."""
    counts, index = column.count_values(), int(is_invalid.argmax())
    value, n_invalid = column.values[index], int(counts[is_invalid].sum())
    name, text = quote_value(state.name), quote_value(value)
    as_missing = state.select_hint(
        t"read it as a missing value with {Option('missing', value)}",
        f"replace {text} with NaN",
    )
    has_few_levels = len(counts) <= MAX_LEVELS and counts.sum() >= 3 * len(counts)
    max_invalid = 1 if has_few_levels else max(1, _MAX_INVALID_FRACTION * counts.sum())
    # One marker, such as <15, can fill many rows of a measurement.
    has_markers = kind == "number" and len(counts) >= _MIN_MEASUREMENT_VALUES
    if has_markers and is_invalid.mean() <= _MAX_INVALID_FRACTION:
        max_invalid = n_invalid
    # An invalid month, such as 2012-13, is a range of years.
    if not required and (n_invalid > max_invalid or dates.is_period(value)):
        mixture = f"Column {name} mixes {kind}s with text such as {text}"
        message = t"{mixture}, so it holds categories. If that text means no value, {as_missing}."
        state.log.add("mixed_types", message, column=state.name)
        return
    if required:
        source = f"must hold {kind}s" if state.is_training else f"held {kind}s in training"
        reason = f"Column {name} {source}, but has {text} here."
        hint = t"{reason} Correct it, or {as_missing}."
    else:
        other_kind = state.select_hint(
            t"pass the column to {Option('categorical')} or {Option('ignore')}",
            "give the column the dtype 'category'",
        )
        hint = t"Correct it, or {as_missing}, or {other_kind}."
    others = f" (nor are {n_invalid - 1:,} more)" if n_invalid > 1 else ""
    raise state.build_error(column.find_row(index), t"is not a {kind}{others}. {hint}")
