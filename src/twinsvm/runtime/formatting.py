"""Format values, lists, counts and percentages for messages."""

import math
from collections.abc import Iterable


def quote_value(value: object) -> str:
    """Quote a name or a cell for a message, truncated to 60 characters."""
    text = str(value)
    return repr(text if len(text) <= 60 else text[:57] + "...")


def join_phrases(phrases: Iterable[str], max_items: int = 8) -> str:
    """Join the first `max_items` phrases with commas, and count the rest.

    Examples
    --------
    >>> join_phrases(["a", "b", "c"], max_items=2)
    'a, b and 1 more'
    """
    items = list(phrases)
    suffix = f" and {len(items) - max_items:,} more" if len(items) > max_items else ""
    return ", ".join(items[:max_items]) + suffix


def format_values(values: Iterable[object], max_items: int = 8) -> str:
    """Quote the first `max_items` values, and count the rest."""
    return join_phrases(map(quote_value, values), max_items)


def format_count(count: int, noun: str, plural: str | None = None) -> str:
    """Format a count with its noun, such as "1 row" or "1,200 rows"."""
    return f"{count:,} {noun if count == 1 else plural or noun + 's'}"


def format_percent(fraction: float) -> str:
    """Format a fraction, with 0% and 100% reserved for exactly 0 and 1, and a dash for NaN.

    Examples
    --------
    >>> format_percent(0.5), format_percent(0.9996), format_percent(1)
    ('50.0%', '99.96%', '100%')
    """
    if math.isnan(fraction):
        return "–"
    margin = min(fraction, 1 - fraction)
    if margin < 1e-12:
        return f"{fraction:z.0%}"
    digits = max(1, int(1 - math.log10(100 * margin)))
    return f"{fraction:.{digits}%}" if digits <= 3 else "<0.001%" if fraction < 0.5 else ">99.999%"
