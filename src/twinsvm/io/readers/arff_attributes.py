"""The attributes that an ARFF or KEEL file declares, and the conversion of their values."""

import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

import pyarrow as pa

from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError

QUOTED = r"""'(?:[^'\\]|\\.)*'|"(?:[^"\\]|\\.)*\""""
_COMMA_TERMINATED = re.compile(rf"\s*({QUOTED}|[^,]*?)\s*,")
_TOKEN = re.compile(rf"{QUOTED}|[^\s,]+")
_ESCAPE = re.compile(r"\\(?:(?P<octal>[0-3][0-7]{2}|[0-7]{1,2})|(?P<character>.))")
_CONTROL_CHARACTERS = dict(zip("abfnrtv", "\a\b\f\n\r\t\v", strict=True))
_MISSING_TOKENS = ("?", "<null>", "")  # KEEL writes the second.
_DICTIONARY_TYPE = pa.dictionary(pa.int32(), pa.string())

# Java's SimpleDateFormat as strptime directives. A run of a letter takes its longest prefix here.
_JAVA_FIELD = re.compile(r"'([^']*)'|([A-Za-z])\2*|.")
_STRPTIME_DIRECTIVES = {
    "y": "%Y", "yy": "%y", "yyy": "%Y", "M": "%m", "MMM": "%b", "MMMM": "%B", "d": "%d", "D": "%j",
    "E": "%a", "EEEE": "%A", "H": "%H", "h": "%I", "a": "%p", "m": "%M", "s": "%S", "S": "%f",
    "z": "%z", "Z": "%z", "X": "%z",
}  # fmt: skip
# Hours from UTC. strptime knows only UTC and the names of the machine's own zone.
_ZONE_OFFSETS = {
    "UTC": 0, "GMT": 0, "WET": 0, "WEST": 1, "BST": 1, "CET": 1, "CEST": 2, "EET": 2, "EEST": 3,
    "MSK": 3, "JST": 9, "KST": 9, "AEST": 10, "AEDT": 11, "NZST": 12, "NZDT": 13, "EST": -5,
    "EDT": -4, "CST": -6, "CDT": -5, "MST": -7, "MDT": -6, "PST": -8, "PDT": -7, "HST": -10,
}  # fmt: skip
_ZONE_NAME = re.compile(rf"(?<![A-Z])({'|'.join(_ZONE_OFFSETS)})(?![A-Z])([-+]\d\d:\d\d)?")


@dataclass(frozen=True)
class Attribute:
    """One declared column."""

    name: str
    arrow_type: pa.DataType
    parse_value: Callable[[str], object]
    """Converts a value's text, or raises ValueError."""
    expected: str
    """A description of the valid values."""
    default: str = "?"
    """The value of the attribute in a sparse row that omits it."""

    def convert_column(
        self, tokens: Sequence[str], row_numbers: IntArray, missing: Sequence[str]
    ) -> pa.Array:
        """Convert the attribute's tokens. `missing` has further tokens for a missing value."""
        values: dict[str, object] = dict.fromkeys([*_MISSING_TOKENS, *missing])
        for token in dict.fromkeys(tokens):
            if token not in values:
                try:
                    values[token] = self.parse_value(unquote_value(token))
                except ValueError, OverflowError, re.error:
                    raise InputError(
                        f"row {row_numbers[tokens.index(token)]}, column {quote_value(self.name)}: "
                        f"{quote_value(unquote_value(token))} is not {self.expected}, as the file "
                        "declares. Correct it, or write ? for a missing value."
                    ) from None
        return pa.array([values[token] for token in tokens], self.arrow_type)


def parse_attribute(name: str, declaration: str, row_number: int) -> Attribute:
    """Return the attribute that has the type `declaration`."""
    if declaration.startswith("{") and declaration.endswith("}"):
        return _build_nominal_attribute(name, split_values(declaration[1:-1]))
    keyword = re.split(r"[\s\[]", declaration)[0]  # KEEL adds a range, as in "real[0, 1]".
    match keyword.lower():
        case "numeric" | "real" | "integer":
            return Attribute(name, pa.float64(), float, "a number", default="0")
        case "string":
            return Attribute(name, _DICTIONARY_TYPE, str, "text")
        case "date":
            java_pattern = unquote_value(declaration.removeprefix(keyword).strip())
            return _build_date_attribute(name, java_pattern, row_number)
        case "relational":
            raise InputError(
                f"row {row_number}: attribute {quote_value(name)} is relational. Flatten it."
            )
    raise InputError(
        f"row {row_number}: attribute {quote_value(name)} has the type {quote_value(declaration)}; "
        "expected numeric, string, date, or a list of values in braces."
    )


def split_values(line: str, expected_count: int | None = None) -> list[str]:
    """Split a line into values, which keep their quotes.

    Weka separates values by commas or by white space. Other programs leave spaces inside a value
    unquoted, so only commas separate them if that gives `expected_count` values.
    """
    if "'" in line or '"' in line:
        values = _COMMA_TERMINATED.findall(line + ",")
    else:
        values = [value.strip() for value in line.split(",")]
    if len(values) != expected_count and not values[-1]:
        values.pop()  # A trailing comma.
    if len(values) == expected_count or (expected_count is None and len(values) > 1):
        return values
    tokens = _TOKEN.findall(line)
    return tokens if expected_count in (None, len(tokens)) or len(values) == 1 else values


def unquote_value(token: str) -> str:
    """Return a value or a name without its quotes, and with its escapes decoded as Java does."""

    def decode_escape(match: re.Match[str]) -> str:
        if match["octal"]:
            return chr(int(match["octal"], 8))
        return _CONTROL_CHARACTERS.get(match["character"], match["character"])

    if len(token) > 1 and token[0] == token[-1] and token[0] in "'\"":
        return _ESCAPE.sub(decode_escape, token[1:-1])
    return token


def _build_nominal_attribute(name: str, tokens: list[str]) -> Attribute:
    categories = dict.fromkeys(map(unquote_value, tokens))

    def parse_category(text: str) -> str:
        if text not in categories:
            raise ValueError(text)
        return text

    expected, default = f"one of {format_values(categories)}", tokens[0] if tokens else "?"
    return Attribute(name, _DICTIONARY_TYPE, parse_category, expected, default)


def _build_date_attribute(name: str, java_pattern: str, row_number: int) -> Attribute:
    def translate_field(field: re.Match[str]) -> str:
        if field[2] is None:  # Punctuation, or a quoted literal, in which '' is one quote.
            return (field[0] if field[1] is None else field[1] or "'").replace("%", "%%")
        for length in range(len(field[0]), 0, -1):
            if field[0][:length] in _STRPTIME_DIRECTIVES:
                return _STRPTIME_DIRECTIVES[field[0][:length]]
        raise InputError(
            f"row {row_number}: the date format of {quote_value(name)} has the unsupported field "
            f"{quote_value(field[0])}. Write the dates as yyyy-MM-dd'T'HH:mm:ss."
        )

    pattern = _JAVA_FIELD.sub(translate_field, java_pattern)

    def parse_date(text: str) -> datetime.datetime:
        """Parse one value. Arrow converts it to UTC if it has a zone."""
        if not pattern:
            return datetime.datetime.fromisoformat(text)
        if "%z" in pattern:
            text = _ZONE_NAME.sub(lambda zone: zone[2] or f"{_ZONE_OFFSETS[zone[1]]:+03}00", text)
        return datetime.datetime.strptime(text, pattern)

    expected = f"a date like {java_pattern or 'yyyy-MM-ddTHH:mm:ss'}"
    return Attribute(name, pa.timestamp("us"), parse_date, expected)
