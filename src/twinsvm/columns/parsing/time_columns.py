"""Convert a column to dates, with one order of day and month, or to times."""

from dataclasses import replace

import numpy as np
import pyarrow as pa

from twinsvm.columns.parsing import dates, numbers, times
from twinsvm.columns.parsing.column_state import ColumnState
from twinsvm.columns.parsing.dictionary import (
    DictionaryColumn,
)
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import Option


def cast_dates(state: ColumnState) -> Array | None:
    """Convert the column with Arrow, or return None if single cells need inspection."""
    is_declared = pa.types.is_timestamp(state.cells.type)
    return dates.cast_iso_dates(state.cells) if is_declared or not state.options.missing else None


def convert_dates(state: ColumnState, column: DictionaryColumn, required: bool) -> Array:
    """Return the datetime of each distinct string, or NaT if it is not a date."""
    proven = dates.detect_date_orders(column.values)
    order = state.resolve_format("date_order", proven)
    ambiguous = (i for i, text in enumerate(column.values) if dates.depends_on_order(text))
    if order is None and (index := next(ambiguous, None)) is not None:
        order = None if proven else state.get_table_format().date_order
        if order is None:
            hint = state.select_hint(
                t"Say which with {Option('dates', 'dmy')} or {Option('dates', 'mdy')}.",
                "Convert the column with pandas.to_datetime first.",
            )
            problem = "could have the day or the month first, and no other cell decides."
            raise state.build_error(column.find_row(index), t"{problem} {hint}")
        state.format = replace(state.format, date_order=order)
    values = dates.parse_dates(column.values, order)
    if required and len(others := np.flatnonzero(np.isnat(values))):
        numeric = numbers.parse_smallest_values([column.values[i] for i in others])
        compact = dates.convert_compact_dates(numeric)
        is_serial = np.isnat(compact)
        values[others] = np.where(is_serial, dates.convert_serial_dates(numeric), compact)
        if is_serial.any():
            state.add_note("serial_dates", "numbers are read as a spreadsheet's dates.")
    return values


def convert_times(state: ColumnState, column: DictionaryColumn, required: bool) -> Array:
    """Return the duration since midnight of each distinct string, or NaT if it has none."""
    seconds = np.array([times.parse_seconds(value) for value in column.values])
    if (index := times.find_ambiguous_time(column.values, seconds)) is not None:
        problem = "could be hours and minutes, or minutes and seconds."
        raise state.build_error(column.find_row(index), f"{problem} Write cells as h:mm:ss.")
    if required and len(others := np.flatnonzero(np.isnan(seconds))):
        days = numbers.parse_smallest_values([column.values[i] for i in others])
        seconds[others] = times.SECONDS_PER_DAY * days
        state.add_note("serial_times", "numbers are read as days, as in a spreadsheet.")
    return times.convert_to_durations(seconds)
