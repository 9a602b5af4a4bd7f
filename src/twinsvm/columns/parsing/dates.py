"""Parse dates: 2024-01-31, 31/01/2024, 1/31/24, Wed, 31 Jan 2024, 2024-01, 20240131."""

import re
from contextlib import suppress

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.runtime.arrays import Array, FloatArray

_FLAGS = re.IGNORECASE | re.ASCII
_ZONE = r"(?: ?(?:Z|UTC|GMT|[-+]\d\d:?\d\d))?"
_TIME = rf"(?:(?:T|,? +)\d\d?:\d\d(?::\d\d(?:\.\d+)?)?(?: ?[AP]M)?{_ZONE})?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]{0,6}\.?,? )?"
_MONTH_NAME = r"(?:jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]{0,6}\.?"
_DAY = r"\d\d?(?:st|nd|rd|th)?"
_YEAR = r"(?:19|20)\d\d"
_YEAR_FIRST = r"[12]\d{3}[-/.]\d\d?[-/.]\d\d?"
_YEAR_LAST = r"\d\d?[-/]\d\d?[-/](?:[12]\d)?\d\d|\d\d?\.\d\d?\.[12]\d{3}|\d\d\.\d\d\.\d\d"
_NAMED_MONTH = rf"{_DAY}[- ]{_MONTH_NAME}[- ](?:[12]\d)?\d\d|{_MONTH_NAME} {_DAY},? [12]\d{{3}}"
_DATE = re.compile(
    rf"{_WEEKDAY}((?:{_YEAR_FIRST}|{_YEAR_LAST}|{_NAMED_MONTH}){_TIME}|\d{{8}}T\d{{6}}{_ZONE})",
    _FLAGS,
)
_PERIOD = rf"(\d\d?|Q\d|{_MONTH_NAME})"
_YEAR_AND_PERIOD = re.compile(rf"({_YEAR})(?:[-/ ]|(?=Q)){_PERIOD}|{_PERIOD}[-/ ]({_YEAR})", _FLAGS)
_DAY_AND_MONTH = re.compile(rf"^{_WEEKDAY}(\d\d?)([-/.])(\d\d?)[-/.](\d+)", _FLAGS)
_COMPACT_FORMATS = {6: "%Y%m", 8: "%Y%m%d", 12: "%Y%m%d%H%M", 14: "%Y%m%d%H%M%S"}
_SPREADSHEET_EPOCH = np.datetime64("1899-12-30", "us")
_SERIAL_RANGE = (10_000, 80_000)  # 1927 to 2119. A smaller number is more likely to be a year.
_CENTURY_PIVOT = 69  # As in strptime: 68 is 2068, and 69 is 1969.


def is_date(text: str) -> bool:
    """Return whether a cell has the syntax of a date, a month or a quarter."""
    return _DATE.fullmatch(text) is not None or is_period(text)


def is_period(text: str) -> bool:
    """Return whether a cell has the syntax of a month or a quarter, such as 2024-01."""
    return _YEAR_AND_PERIOD.fullmatch(text) is not None


def detect_date_orders(cells: list[str]) -> set[str]:
    """Return each order, "dmy" or "mdy", that is the only valid one for some cell."""
    orders = set()
    for cell in cells:
        if (match := _DAY_AND_MONTH.match(cell)) and is_date(cell):
            if int(match[1]) > 12 or match[2] == ".":
                orders.add("dmy")
            elif int(match[3]) > 12:
                orders.add("mdy")
    return orders


def depends_on_order(text: str) -> bool:
    """Return whether a date's value depends on the order of day and month."""
    match = _DAY_AND_MONTH.match(text)
    return match is not None and int(match[1]) != int(match[3]) and is_date(text)


def cast_iso_dates(cells: pa.Array) -> Array | None:
    """Convert timestamps or ISO 8601 strings with Arrow, or return None."""
    if not (pa.types.is_string(cells.type) or pa.types.is_timestamp(cells.type)):
        return None
    for timestamp_type in (pa.timestamp("us"), pa.timestamp("us", "UTC")):
        with suppress(pa.ArrowInvalid):
            cells.slice(0, 64).cast(timestamp_type)  # A failing cast of a long array is slow.
            return np.asarray(cells.cast(timestamp_type))
    return None


def parse_dates(cells: list[str], order: str | None) -> Array:
    """Return datetime64 values, in UTC if a zone is given, with NaT for an invalid cell.

    Examples
    --------
    >>> parse_dates(["Mon, 01 Jan 2024", "2024-02", "2024Q2"], None).astype("M8[D]").astype(str)
    array(['2024-01-01', '2024-02-01', '2024-04-01'], dtype='<U28')
    """
    strings = [_normalise_date(cell, order) for cell in cells]
    values = _convert_to_datetimes(strings, "ISO8601")
    remaining = [i for i in np.flatnonzero(np.isnat(values)) if strings[i]]
    values[remaining] = _convert_to_datetimes([strings[i] for i in remaining], "mixed")
    return values


def _normalise_date(text: str, order: str | None) -> str | None:
    """Return a string that pandas parses unambiguously, or None if `text` is not a date."""
    if date := _DATE.fullmatch(text):
        if not (match := _DAY_AND_MONTH.match(text)):
            return date[1]
        day, month = (match[3], match[1]) if order == "mdy" else (match[1], match[3])
        year, time = int(match[4]), text[match.end() :]
        if year < 100:
            year += 1900 if year >= _CENTURY_PIVOT else 2000
    elif match := _YEAR_AND_PERIOD.fullmatch(text):
        year, month, day, time = int(match[1] or match[4]), match[2] or match[3], "1", ""
        if month[0] in "Qq":
            month = str(3 * int(month[1]) - 2)
        elif not month.isdigit():
            return f"1 {month} {year}"
    else:
        return None
    # dateutil would silently swap a month above 12 with the day.
    return f"{year}-{month:0>2}-{day:0>2}{time}" if 1 <= int(month) <= 12 else None


def _convert_to_datetimes(strings: list[str | None], date_format: str) -> Array:
    series = pd.Series(strings, dtype=object)
    values = pd.to_datetime(series, format=date_format, errors="coerce", utc=True)
    return np.array(values.dt.tz_localize(None), "datetime64[us]")


def convert_compact_dates(numbers: FloatArray) -> Array:
    """Convert integers such as 20240131 or 202401, from 1900 to 2099. Others give NaT."""
    values = np.full(len(numbers), np.datetime64("NaT", "us"))
    numbers = np.where(np.isfinite(numbers), numbers, 0)
    for n_digits, date_format in _COMPACT_FORMATS.items():
        century = numbers // 10 ** (n_digits - 2)
        if (rows := ((century == 19) | (century == 20)) & (numbers % 1 == 0)).any():
            strings = numbers[rows].astype(np.int64).astype(str).tolist()
            values[rows] = _convert_to_datetimes(strings, date_format)
    return values


def convert_serial_dates(days: FloatArray) -> Array:
    """Convert a spreadsheet's serial day numbers. A number outside their range gives NaT."""
    is_valid = (days >= _SERIAL_RANGE[0]) & (days <= _SERIAL_RANGE[1])
    seconds = np.rint(np.where(is_valid, days, 0) * 86_400).astype("timedelta64[s]")
    return np.where(is_valid, _SPREADSHEET_EPOCH + seconds, np.datetime64("NaT", "us"))
