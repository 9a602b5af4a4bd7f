"""The format of a column's cells, and the options that apply to every column of a table."""

import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import pandas as pd

from twinsvm.fitted.checks import check_field

_ATTRIBUTE = "twinsvm_formats"


@dataclass(frozen=True)
class ColumnFormat:
    """How one column is written. A field is None if it is unknown or does not apply."""

    decimal_mark: str | None = None
    """Either "." or ","."""
    date_order: str | None = None
    """Either "dmy" or "mdy"."""
    unit: str | None = None
    """The suffix or the symbol of each number, such as "kg", "$" or "%"."""
    vector_length: int | None = None

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        length = self.vector_length
        check_field(self.decimal_mark in (None, ".", ","), "ColumnFormat.decimal_mark")
        check_field(self.date_order in (None, "dmy", "mdy"), "ColumnFormat.date_order")
        check_field(isinstance(self.unit, str | None), "ColumnFormat.unit")
        is_valid = length is None or (isinstance(length, int) and length > 0)
        check_field(is_valid, "ColumnFormat.vector_length", "a positive integer")


UNKNOWN_FORMAT = ColumnFormat()


@dataclass(frozen=True, kw_only=True)
class ParseOptions:
    """What the user and the reader state about a table. The defaults describe a DataFrame."""

    given: ColumnFormat = UNKNOWN_FORMAT
    """The decimal mark and the date order that the user specified. They override any evidence."""
    missing: tuple[str, ...] = ()
    """The user's additional tokens for a missing value."""
    separator: str | None = ","
    from_file: bool = False
    """Whether messages can refer to a reader's options."""


def attach_formats(frame: pd.DataFrame, formats: Mapping[str, ColumnFormat]) -> None:
    """Record in `frame.attrs` the format that each parsed column had as text."""
    fields = {
        name: list(vars(each).values()) for name, each in formats.items() if each != UNKNOWN_FORMAT
    }
    if fields:  # One string, because pandas deep-copies `attrs` on every column access.
        frame.attrs[_ATTRIBUTE] = json.dumps(fields)


def get_attached_formats(X: Any) -> dict[str, ColumnFormat]:
    """Return the formats that `attach_formats` recorded, by column name."""
    fields = json.loads(X.attrs.get(_ATTRIBUTE, "{}")) if isinstance(X, pd.DataFrame) else {}
    return {name: ColumnFormat(*values) for name, values in fields.items()}
