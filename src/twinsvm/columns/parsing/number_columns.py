"""Convert a column to numbers, with one decimal mark and one unit."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.columns.parsing import numbers
from twinsvm.columns.parsing.column_state import SAMPLE_ROWS, ColumnState
from twinsvm.columns.parsing.dictionary import (
    DictionaryColumn,
    cast_to_string,
)
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import Option

MAX_LEVELS = 10
"""A column of so few values, such as 0, 1, 2 and 3+, holds categories, however rare the text is."""

_MIN_DISTINCT_FRACTION = 0.8  # Of long integers, after rounding to float64.
_MIN_PADDED_FRACTION = 0.01  # Fewer leading zeros than this are typing errors.
_BOOLEANS = {"true": 1.0, "false": 0.0}
# The fast path masks these silently. The slow path reports the other missing-value tokens.
_COMMON_MISSING_TOKENS = frozenset(["", "?", "na", "n/a", "nan", "null"])


def cast_numbers(state: ColumnState) -> FloatArray | None:
    """Convert the column with Arrow, or return None if single cells need inspection."""
    cells, data_type = state.cells, state.cells.type
    if pa.types.is_duration(data_type):
        return np.asarray(cells) / np.timedelta64(1, "D")
    is_number = pa.types.is_floating(data_type) or pa.types.is_integer(data_type)
    if is_number or data_type in (pa.bool_(), pa.null()):
        return np.asarray(cells.cast(pa.float64(), safe=False))
    if not pa.types.is_string(data_type):
        return None
    missing = state.add_user_tokens(_COMMON_MISSING_TOKENS)
    for mark in state.options.given.decimal_mark or ".,":
        if (values := numbers.cast_plain_numbers(cells, mark, missing)) is None:
            continue
        row, is_proven = numbers.find_mark(cells, mark)
        proven = {mark} if is_proven else set()
        return values if row < 0 or _resolve_decimal_mark(state, proven, row) == mark else None
    return None


def mask_missing_numbers(state: ColumnState, values: FloatArray) -> FloatArray:
    """Replace infinities, and the numbers among the user's missing-value tokens, by NaN."""
    is_missing = np.isinf(values)
    if not state.options.missing and not is_missing.any():
        return values
    text = f"Infinity in column {quote_value(state.name)} is read as a missing value"
    state.log.add_rows("missing_values", text, state.rows[is_missing], column=state.name)
    mark = state.format.decimal_mark or "."
    for token in state.options.missing:
        is_missing |= values == numbers.parse_number(token).get(mark, np.nan)
    return np.where(is_missing, np.nan, values)


def detect_column_unit(state: ColumnState, column: DictionaryColumn) -> str | None:
    """Return the unit of most of the first cells, if any, and store it in the format."""
    cells = [column.values[code] for code in column.codes[column.codes >= 0][:500]]
    if unit := numbers.detect_unit(cells):
        state.format = replace(state.format, unit=unit)
    return unit


def convert_numbers(state: ColumnState, column: DictionaryColumn, required: bool) -> FloatArray:
    """Return the value of each distinct string, or NaN if it is not a number."""
    strings, unit = column.values, state.format.unit
    if unit:
        strings = [numbers.strip_unit(text, unit) for text in strings]
    candidates = [numbers.parse_number(text) for text in strings]
    proven = {mark for by_mark in candidates if len(by_mark) == 1 for mark in by_mark}
    ambiguous = (i for i, by_mark in enumerate(candidates) if len(set(by_mark.values())) > 1)
    index = next(ambiguous, None)
    row = None if index is None else column.find_row(index)
    mark = _resolve_decimal_mark(state, proven, row) or "."
    booleans = _BOOLEANS if required or is_boolean(column) else {}
    values = np.array(
        [
            by_mark.get(mark, next(iter(by_mark.values())))
            if by_mark
            else booleans.get(text.lower(), np.nan)
            for text, by_mark in zip(strings, candidates, strict=True)
        ]
    )
    return _mask_other_symbols(state, column, values)


def _mask_other_symbols(
    state: ColumnState, column: DictionaryColumn, values: FloatArray
) -> FloatArray:
    """Return `values` with NaN where the currency or percent sign is not the column's unit."""
    symbols = np.array([numbers.find_symbol(text) or "" for text in column.values], str)
    symbols[np.isnan(values)] = ""
    counts = Counter(symbols.repeat(column.count_values()).tolist())
    del counts[""]
    if counts and state.is_training and not state.format.unit:
        symbol, count = counts.most_common(1)[0]
        if 2 * count > counts.total() or len(values) > MAX_LEVELS:
            state.format = replace(state.format, unit=symbol)
    if not (unit := state.format.unit):
        if len(counts) > 1:
            state.add_note("units", f"{format_values(list(counts))} are mixed, unconverted.")
        return values
    is_other = ~np.isin(symbols, ["", unit])
    if is_other.any() and len(values) > MAX_LEVELS and not np.isnan(values).any():
        problem = f"is not a number in the column's unit, {quote_value(unit)}. Convert it."
        raise state.build_error(column.find_row(int(is_other.argmax())), problem)
    values = np.where(is_other, np.nan, values)
    is_bare = (symbols == "") & (values != 0)
    if unit == "%" and counts and is_bare.any() and not np.isnan(values).any():
        problem = "could be a percentage or a fraction, because other cells have a % sign."
        hint = "Write the sign in every cell or in none."
        raise state.build_error(column.find_row(int(is_bare.argmax())), f"{problem} {hint}")
    return values


def _resolve_decimal_mark(
    state: ColumnState, proven: set[str], ambiguous_row: int | None
) -> str | None:
    mark = state.resolve_format("decimal_mark", proven)
    if mark is None and ambiguous_row is not None:
        text = state.get_cell(ambiguous_row)
        mark = None if proven else _infer_decimal_mark(state, text)
        if mark is None:
            values = numbers.parse_number(numbers.strip_unit(text, state.format.unit or ""))
            point, comma = Option("decimal", "point"), Option("decimal", "comma")
            hint = state.select_hint(
                t"Say which with {point} or {comma}.", "Convert the column to numbers first."
            )
            problem = t"could be {values['.']:g} or {values[',']:g}. {hint}"
            raise state.build_error(ambiguous_row, problem)
        state.format = replace(state.format, decimal_mark=mark)
    if mark == ",":
        state.log.add("decimal_mark", "Numbers are read with a decimal comma.")
    return mark


def _infer_decimal_mark(state: ColumnState, text: str) -> str | None:
    """Return the mark of a column whose cells prove none, given an ambiguous cell."""
    separator, has_comma = state.options.separator, "," in text
    # A locale that separates fields by commas has a decimal point.
    if not (has_comma and separator == ","):
        if mark := state.get_table_format().decimal_mark:
            return mark
        # Beside 598, the point in 2.092 may well separate thousands.
        strings = cast_to_string(state.cells)
        is_hundreds = pc.match_substring_regex(strings, r"^[^\d.,]*[1-9]\d\d($|[^\d.,])")
        if has_comma or pc.any(is_hundreds).as_py():
            return None
    if has_comma or separator == ";":
        usage = "commas mark thousands" if has_comma else "points mark decimals"
        hint = state.select_hint(
            t"pass {Option('decimal', 'comma')}", "convert the column to numbers first"
        )
        state.add_note("decimal_mark", t"{usage}. If not, {hint}.")
    return "."


def is_boolean(column: DictionaryColumn) -> bool:
    """Return whether every value is true or false, in any case."""
    return bool(column.values) and all(value.lower() in _BOOLEANS for value in column.values)


def are_merged_by_rounding(cells: pa.Array, values: FloatArray) -> bool:
    """Return whether a column's integers are so long and close that float64 merges them."""
    if pa.types.is_floating(cells.type) or not (abs(values[:SAMPLE_ROWS]) > 2**53).any():
        return False
    is_long = abs(values) > 2**53
    strings = cast_to_string(cells.filter(is_long))
    if not pc.all(pc.match_substring_regex(strings, r"^\s*-?\d+\s*$")).as_py():
        return False
    return len(np.unique(values[is_long])) <= _MIN_DISTINCT_FRACTION * len(strings.unique())


def is_zero_padded(cells: pa.Array, values: FloatArray) -> bool:
    """Return whether a column of integers is written as codes, such as 007."""
    if not pa.types.is_string(cells.type) or numbers.has_fractions(values):
        return False
    is_padded = pc.match_substring_regex(cells.slice(0, SAMPLE_ROWS), r"^\s*0\d+\s*$")
    return bool((pc.mean(is_padded).as_py() or 0) > _MIN_PADDED_FRACTION)
