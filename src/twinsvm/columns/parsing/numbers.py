"""Parse formatted numbers: 1,234.5 and 1.234,5, (12), 12-, 7%, $3, 72.5 kg."""

import re
import unicodedata
from collections import Counter
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.runtime.arrays import FloatArray

_CURRENCY = r"(?:[$€£¥₹₩₽]|R\$|US\$)"
# Only listed codes are prefixes, because a prefix such as INV or SKU marks an identifier.
_CURRENCY_CODE = (
    "(?:USD|EUR|GBP|JPY|CNY|CHF|CAD|AUD|NZD|HKD|SGD|INR|KRW|BRL|MXN|ZAR|SEK|NOK|DKK|PLN)"
)
_PREFIX = rf"(?:{_CURRENCY} *|{_CURRENCY_CODE} +)"
_SYMBOL = re.compile(rf"{_CURRENCY}|{_CURRENCY_CODE}|%")
_ACCOUNTING_ZERO = re.compile(rf"{_PREFIX}-")
_NUMBER = re.compile(
    rf"(?:{_PREFIX}(?=\())?(?P<open>\()?{_PREFIX}?(?P<sign>[-+]?) ?{_PREFIX}?"
    r"(?P<digits>[0-9.,][0-9.,' ]*?)(?P<exponent>[eE][-+]?[0-9]+)?"
    rf" ?(?:(?P<percent>%)|{_CURRENCY})?(?P<after>-?)(?(open)\))"
)
_UNAMBIGUOUS_POINT = re.compile(r"-?[0-9]+\.(?:[0-9]{1,2}|[0-9]{4,})")
PLAIN_NUMBER = re.compile(rf"-?[0-9]{{1,15}}|{_UNAMBIGUOUS_POINT.pattern}")
"""A number that `float` reads correctly, whatever the column's decimal mark."""
_IPV4_ADDRESS = re.compile(r"[12]?[0-9]?[0-9](?:\.[12][0-9][0-9]){3}")
_TO_ASCII = str.maketrans("−–’", "--'")
_DIGITS_BY_MARK = {
    mark: re.compile(
        rf"(?:[0-9]*|[1-9][0-9]{{0,2}}{lakhs}(?:[{group}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?"
    )
    for mark, group, lakhs in ((".", ",' ", "(?:,[0-9]{2})*"), (",", ".' ", ""))
}
_ONE_DIGIT_GROUP = r"^\s*[-+]?[1-9][0-9]{0,2}[.,][0-9]{3}\s*$"
# Up to two words, such as kg, °C, km/h, m2 or sq ft.
_NUMBER_AND_UNIT = re.compile(
    r"(.{0,30}?[0-9])\s?((?:[^\W\d_]|[°℃℉/])(?:[^\W\d_]|[°/.·^]){0,12}(?: [^\W\d_]{1,8}\.?)?[23]?)"
)
_MULTIPLIERS = frozenset(["k", "m", "b", "mn", "bn", "million", "billion"])
_MAX_LENGTH = 400  # The largest float has 309 digits.
_PROBE_ROWS = 64


def parse_number(text: str) -> dict[str, float]:
    """Return a cell's value under each decimal mark with which it is a valid number.

    Examples
    --------
    >>> parse_number("1.234,5"), parse_number("1,234"), parse_number("abc")
    ({',': 1234.5}, {'.': 1234.0, ',': 1.234}, {})
    """
    if _UNAMBIGUOUS_POINT.fullmatch(text):  # Fast path.
        return {".": float(text)}
    if _IPV4_ADDRESS.fullmatch(text):
        return {}
    if not text.isascii():
        text = unicodedata.normalize("NFKC", text).translate(_TO_ASCII)
    match = _NUMBER.fullmatch(text.strip()) if len(text) < _MAX_LENGTH else None
    if not match or not match["digits"].strip(".,' "):
        return {".": 0.0, ",": 0.0} if _ACCOUNTING_ZERO.fullmatch(text.strip()) else {}
    sign = -1 if match["open"] or match["after"] or match["sign"] == "-" else 1
    values = {}
    for mark, pattern in _DIGITS_BY_MARK.items():
        if pattern.fullmatch(match["digits"]):
            digits = re.sub(f"[^0-9{mark}]", "", match["digits"]).replace(",", ".")
            value = sign * float(digits + (match["exponent"] or ""))
            values[mark] = value / 100 if match["percent"] else value
    return values


def parse_smallest_values(cells: Sequence[str]) -> FloatArray:
    """Return each cell's smallest value under either decimal mark, or NaN if it has none."""
    return np.array([min(parse_number(cell).values(), default=np.nan) for cell in cells])


def has_fractions(values: FloatArray) -> bool:
    """Return whether any finite value is not an integer."""
    return any((part > np.floor(part)).any() for part in (values[:_PROBE_ROWS], values))


def detect_unit(cells: Sequence[str]) -> str | None:
    """Return the unit that follows a number in most of `cells`, if there is one.

    Examples
    --------
    >>> detect_unit(["1 day", "3 days", "7"]), detect_unit(["1st", "2nd"])
    ('day', None)
    """
    matches = filter(None, map(_NUMBER_AND_UNIT.fullmatch, cells))
    counts = Counter(_normalise_unit(match[2]) for match in matches if parse_number(match[1]))
    unit, count = max(counts.items(), key=lambda item: item[1], default=("", 0))
    if unit in _MULTIPLIERS and any(map(parse_number, cells)):
        return None  # 10k and 500 are on different scales.
    return unit if 2 * count > len(cells) else None


def find_symbol(text: str) -> str | None:
    """Return the currency or the percent sign in a number, as a normalised unit."""
    match = _SYMBOL.search(unicodedata.normalize("NFKC", text).replace("US$", "$"))
    return match[0].casefold() if match else None


def strip_unit(text: str, unit: str) -> str:
    """Return `text` without its suffix, if that suffix is `unit`."""
    match = _NUMBER_AND_UNIT.fullmatch(text)
    return match[1] if match and _normalise_unit(match[2]) == unit else text


def _normalise_unit(unit: str) -> str:
    unit = unicodedata.normalize("NFKC", unit).casefold().rstrip(".")
    return unit.removesuffix("s") if len(unit) > 2 else unit


def cast_plain_numbers(cells: pa.Array, mark: str, missing: frozenset[str]) -> FloatArray | None:
    """Convert strings with Arrow, or return None unless each is missing or a plain number."""
    head = cells.slice(0, _PROBE_ROWS)
    # A failing Arrow cast processes the whole array slowly, so the head is tried first.
    if _cast_to_float(_mask_missing(head, missing), mark) is None:
        return None
    numbers = None if _cast_to_float(head, mark) is None else _cast_to_float(cells, mark)
    if numbers is None:
        numbers = _cast_to_float(_mask_missing(cells, missing), mark)
        if numbers is not None and np.isnan(numbers).all():
            return None  # A column of only tokens such as NA holds categories.
    return numbers


def find_mark(cells: pa.Array, mark: str) -> tuple[int, bool]:
    """Return the first row of plain numbers that contains `mark`, or -1.

    Also return whether `mark` occurs in some row where it cannot separate thousands.
    """
    for part in (cells.slice(0, _PROBE_ROWS), cells):
        has_mark = pc.match_substring(part, mark)
        is_ambiguous = pc.match_substring_regex(part.filter(has_mark), _ONE_DIGIT_GROUP)
        if is_proven := not pc.all(is_ambiguous, min_count=0).as_py():
            break
    return pc.index(has_mark, True).as_py(), is_proven


def _mask_missing(cells: pa.Array, missing: frozenset[str]) -> pa.Array:
    cells = pc.ascii_trim_whitespace(cells)
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(list(missing))), None, cells)


def _cast_to_float(cells: pa.Array, mark: str) -> FloatArray | None:
    if mark == ",":
        if pc.any(pc.match_substring(cells, ".")).as_py():
            return None
        cells = pc.replace_substring(cells, ",", ".")
    try:
        return np.asarray(cells.cast(pa.float64()))
    except pa.ArrowInvalid:
        return None
