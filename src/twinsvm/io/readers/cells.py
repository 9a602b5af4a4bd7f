"""The input and output of every reader: a request, and blocks of cells."""

import re
import unicodedata
from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.dictionary import normalise_text
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray
from twinsvm.runtime.formatting import format_values
from twinsvm.runtime.messages import InputError

_DECIMAL_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?")


@dataclass(frozen=True, kw_only=True)
class ReadOptions:
    """The user's settings for an ambiguous file. An unset value is inferred from the file."""

    separator: str | None = None
    encoding: str | None = None
    """The name of a Python codec. None is UTF-8, or UTF-16 with its byte-order mark."""
    header_row: int | None = None
    """The row of column names, from 1; 0 if there is none."""
    decimal: str | None = None
    """The decimal mark: "." or ","."""
    dates: str | None = None
    """The field order of 01/02/2024: "dmy" or "mdy"."""
    sheet: str | None = None
    """A workbook's sheet, or a MATLAB or NumPy file's variable."""
    missing: tuple[str, ...] = ()
    """Additional tokens that mean a missing value."""


@dataclass(frozen=True, kw_only=True)
class TrainingLayout:
    """What a model records about its training table, as evidence for reading new rows."""

    required_names: frozenset[str] = frozenset()
    """The name keys of the columns that the model needs; empty if they are matched by position."""
    numeric_names: frozenset[str] = frozenset()
    """The name keys of the used columns that hold numbers, dates or times."""
    required_count: int = 0
    """The number of columns that the model uses."""
    accepts_matrix: bool = True
    """Whether every column that the model uses holds numbers."""
    has_header: bool = True
    separator: str | None = None
    quote: str = '"'


@dataclass(frozen=True)
class ReadRequest:
    """The context of one read of one file."""

    options: ReadOptions
    log: FindingLog
    requested_columns: tuple[str, ...] = ()
    """The columns that the user's options name, such as the label."""
    training_layout: TrainingLayout | None = None
    """None if the rows are read for training."""

    @property
    def is_training(self) -> bool:
        """Whether the rows are training data. If not, a row of empty cells is kept."""
        return self.training_layout is None

    @property
    def required_names(self) -> frozenset[str]:
        """The name keys of the columns that the model needs; empty in training."""
        return self.training_layout.required_names if self.training_layout else frozenset()

    def is_requested(self, name: str) -> bool:
        """Return whether one of the user's options names the column."""
        return get_name_key(name) in map(get_name_key, self.requested_columns)

    def select_columns(self, names: Sequence[str], non_features: Collection[str]) -> list[int]:
        """Return the indices of the columns to read, given those that the file declares unused.

        Such a column is read if an option names it, or if a model selects its columns by name.
        """
        omitted = [
            name
            for name in names
            if name in non_features and not (self.required_names or self.is_requested(name))
        ]
        if omitted:
            message = f"Left out {format_values(omitted)}, which the file marks as no feature."
            self.log.add("declared_non_feature", message)
        return [index for index, name in enumerate(names) if name not in omitted]


@dataclass(frozen=True)
class CellBlock:
    """A block of consecutive rows."""

    names: list[str]
    columns: list[pa.Array]
    """Each column in the type that the file declares.

    A string is undeclared text as it was written, and null if the cell is empty. A dictionary array
    holds categories. The other types are numbers, booleans, timestamps, durations and lists.
    """
    row_numbers: IntArray
    """Each row's number, as an editor or a spreadsheet shows it."""
    has_header: bool = True
    """Whether the names come from the file."""
    matrix: Any = None
    """The features of a sparse file, as a CSR array. The last column is then the label."""
    separator: str | None = None
    quote: str = '"'
    weights: FloatArray | None = None
    """An ARFF file's row weights. None is a weight of 1 for each row of this block."""
    is_complete: BoolArray | None = None
    """Which records of a delimited file have a cell for every column."""

    def __getitem__(self, name: str) -> pa.Array:
        return self._columns_by_name[name]

    @cached_property
    def _columns_by_name(self) -> dict[str, pa.Array]:
        return dict(zip(self.names, self.columns, strict=True))

    def get_columns(self, names: Sequence[str]) -> dict[str, pa.Array]:
        """Return the named columns."""
        return {name: self[name] for name in names}

    def filter_rows(self, mask: BoolArray) -> Self:
        """Return the rows where `mask` is true."""
        if mask.all():
            return self
        arrow_mask = pa.array(mask)
        return replace(
            self,
            columns=[column.filter(arrow_mask) for column in self.columns],
            row_numbers=self.row_numbers[mask],
            matrix=None if self.matrix is None else self.matrix[mask],
            weights=None if self.weights is None else self.weights[mask],
            is_complete=None if self.is_complete is None else self.is_complete[mask],
        )


def find_empty_rows(columns: Sequence[pa.Array]) -> BoolArray:
    """Return a mask of the rows whose cells are all null or white space."""
    is_empty = np.ones(len(columns[0]), bool)
    for column in columns:
        is_text = pa.types.is_string(column.type)
        is_blank = pc.utf8_is_space(column).fill_null(True) if is_text else column.is_null()
        is_empty &= np.asarray(is_blank)
        if not is_empty.any():
            break
    return is_empty


def get_name_key(name: str) -> str:
    """Return the key that the spellings of one column name share.

    Examples
    --------
    >>> get_name_key("Fixed Acidity"), get_name_key("fixed_acidity"), get_name_key("4000")
    ('fixedacidity', 'fixedacidity', '4000.0')
    """
    text = normalise_text(name)
    if _DECIMAL_NUMBER.fullmatch(text):
        return repr(float(text))
    return re.sub(r"[\s_.-]", "", text) or text


def make_default_names(column_count: int) -> list[str]:
    """Return the column names of a table that has no header."""
    return [f"column {number}" for number in range(1, column_count + 1)]


def make_distinct_names(header: Sequence[str]) -> list[str]:
    """Normalise a header. An empty name gets its default, and a duplicate gets a suffix."""
    normalised = [" ".join(unicodedata.normalize("NFC", name).split()) for name in header]
    reserved = set(normalised)
    names: dict[str, None] = {}
    for original, default in zip(normalised, make_default_names(len(header)), strict=True):
        stem = original or default
        name, suffix = stem, 1
        while name in names or (name != original and name in reserved):
            suffix += 1
            name = f"{stem} ({suffix})"
        names[name] = None
    return list(names)


def make_corruption_error(cause: object) -> InputError:
    """Return the error for a file that a library cannot read."""
    return InputError(f"it is corrupt or is not a table ({cause}). Export or copy it again.")


@contextmanager
def convert_library_errors() -> Iterator[None]:
    """Report any exception as file corruption, which can make a library raise any type.

    Wrap only the library's call, so that a bug in twinsvm is not reported as corruption.
    """
    try:
        yield
    except InputError, MemoryError:
        raise
    except Exception as error:
        raise make_corruption_error(str(error) or type(error).__name__) from error
