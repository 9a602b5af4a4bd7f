"""Parse times of day and durations: 08:30, 5:30 PM, 36:00:05, 2 days 1:30."""

import math
import re

import numpy as np

from twinsvm.runtime.arrays import Array, FloatArray

SECONDS_PER_DAY = 86_400
_TIME = re.compile(
    r"(?:(?P<days>-?\d{1,5}) days?,? \+?|(?P<minus>-))?"
    r"(?P<hours>\d{1,4})(?:[:h](?P<minutes>[0-5]\d)(?::(?P<seconds>[0-5]\d(?:[.,]\d+)?))?)?"
    r"(?:\s?(?P<meridiem>[ap])\.?\s?m\.?)?"
    r"(?: ?(?:Z|UTC|(?P<zone_sign>[-+])(?P<zone_hours>0\d|1[0-4]):?(?P<zone_minutes>00|30|45)))?",
    re.I,
)


def parse_seconds(text: str) -> float:
    """Return the seconds since midnight, or of a duration; NaN if a cell is neither.

    Two numbers are hours and minutes. A time with a zone is converted to UTC.

    Examples
    --------
    >>> [parse_seconds(text) for text in ("0:01:30", "12:01 AM", "1 day, 0:00", "16:9")]
    [90.0, 60.0, 86400.0, nan]
    """
    match = _TIME.fullmatch(text)
    if not match or not (match["minutes"] or match["meridiem"]):
        return math.nan
    hours = int(match["hours"])
    if match["meridiem"]:
        if hours > 12:
            return math.nan
        hours = hours % 12 + 12 * (match["meridiem"].lower() == "p")
    seconds = float((match["seconds"] or "0").replace(",", "."))
    seconds += (
        SECONDS_PER_DAY * int(match["days"] or 0) + 3600 * hours + 60 * int(match["minutes"] or 0)
    )
    if match["zone_sign"]:
        if not match["seconds"] and match["zone_sign"] == "-":
            return math.nan  # Such as 09:00-12:00, which is a range.
        offset = 3600 * int(match["zone_hours"]) + 60 * int(match["zone_minutes"])
        return (
            seconds - offset if match["zone_sign"] == "+" else seconds + offset
        ) % SECONDS_PER_DAY
    return -seconds if match["minus"] else seconds


def is_time(text: str) -> bool:
    """Return whether a cell is a time of day or a duration."""
    return not math.isnan(parse_seconds(text))


def find_ambiguous_time(cells: list[str], seconds: FloatArray) -> int | None:
    """Return the index of a cell such as 59:30 in a column that also has one such as 1:02:10."""
    n_colons = np.array([cell.count(":") for cell in cells])
    ambiguous = np.flatnonzero((n_colons == 1) & (seconds > SECONDS_PER_DAY))
    return int(ambiguous[0]) if len(ambiguous) and (n_colons == 2).any() else None


def convert_to_durations(seconds: FloatArray) -> Array:
    """Return seconds as timedelta64, with NaT for NaN."""
    return np.rint(1e6 * np.where(abs(seconds) < 1e12, seconds, np.nan)).astype("timedelta64[us]")


def format_clock_time(days: float) -> str:
    """Format a number of days as hours and minutes, and any seconds.

    Examples
    --------
    >>> format_clock_time(0.75), format_clock_time(1.5 + 1 / 86_400)
    ('18:00', '36:00:01')
    """
    minutes, seconds = divmod(round(abs(days) * SECONDS_PER_DAY, 3), 60)
    text = f"{'-' if days < 0 else ''}{minutes // 60:02.0f}:{minutes % 60:02.0f}"
    return f"{text}:{seconds:06.3f}".rstrip("0").rstrip(".") if seconds else text
