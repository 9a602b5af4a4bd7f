"""The columns that a model takes, and the parsing of new rows to match them."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple, get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from numpy.typing import NDArray
from scipy import sparse

from twinsvm.columns.frames import TableLike, check_unique_names, convert_to_arrow, is_numeric_table
from twinsvm.columns.parsing.column_parser import ColumnParser
from twinsvm.columns.parsing.dictionary import DictionaryColumn
from twinsvm.columns.parsing.formats import UNKNOWN_FORMAT, ColumnFormat
from twinsvm.columns.parsing.numbers import parse_number
from twinsvm.columns.parsing.table_parser import TableParser
from twinsvm.fitted.checks import check_array, check_field, check_strings
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_dense
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError

type Kind = Literal["number", "date", "category", "text", "unused", "time", "tags", "vector"]
KINDS: tuple[Kind, ...] = get_args(Kind.__value__)
"""A model file stores indices into this, so a new kind is appended."""
NUMERIC_KINDS: tuple[Kind, ...] = ("number", "date", "time")
"""The kinds whose values are ordered scalars. A time is a time of day or a duration."""
DICTIONARY_KINDS: tuple[Kind, ...] = ("category", "text", "tags")
type ColumnKinds = Mapping[str | int, str] | None
"""The kinds that the user declares, by a column's name or index."""


class Column(NamedTuple):
    """A column of the training table, with its kind and, if it is "unused", the reason."""

    name: str
    kind: Kind
    reason: str = ""


@dataclass(frozen=True, kw_only=True)
class Origin:
    """The layout of the training file, by which new files are read and labels are written."""

    target: str
    columns: tuple[str, ...]
    """All of the file's columns, including the label and the ignored ones."""
    has_header: bool
    separator: str | None
    quote: str = '"'
    missing: tuple[str, ...]
    spellings: tuple[str, ...]
    """Each class as the file writes it, such as +1, in the order of `classes_`."""
    first_index: int | None
    """Whether a sparse file's feature indices start at 0 or 1; None for other files."""
    target_format: ColumnFormat = UNKNOWN_FORMAT
    """How the cells of a regression target were written: their decimal mark and their unit."""

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        strings = self.target, self.separator or "", *self.columns, *self.missing, *self.spellings
        check_strings(strings, "Origin")
        check_field(self.quote in ('"', "'"), "Origin.quote", "a quotation mark")
        check_field(self.first_index in (None, 0, 1), "Origin.first_index", "None, 0 or 1")
        self.target_format.check()


@dataclass(frozen=True)
class Table:
    """The parsed values of the columns that a model uses."""

    numbers: Array
    """The scalar columns in schema order: dates as days since 1970, times as days, missing NaN."""
    dictionaries: dict[int, DictionaryColumn]
    """The category, text and tag columns, by their index in the schema."""
    vectors: dict[int, FloatArray] = field(default_factory=dict)
    """The vector columns, each of shape (n_rows, length), by their index in the schema."""

    def __len__(self) -> int:
        return int(self.numbers.shape[0])

    def __getitem__(self, rows: IntArray | slice) -> Table:
        return Table(
            self.numbers[rows],
            {index: column[rows] for index, column in self.dictionaries.items()},
            {index: column[rows] for index, column in self.vectors.items()},
        )


@dataclass(frozen=True)
class Schema:
    """Each column's name, kind and format. Kinds are an array, for millions of columns."""

    names: tuple[str, ...] | None
    """None if no column of the training table had a string as its name."""
    kind_codes: NDArray[np.int8]
    """Each column's index in `KINDS`."""
    unused_reasons: dict[int, str] = field(default_factory=dict)
    formats: dict[int, ColumnFormat] = field(default_factory=dict)
    """By column index, how the training cells were written."""
    entity_indices: tuple[int, ...] = ()
    """The category columns that identify an entity, whose values may or may not recur."""
    labels: tuple[str, ...] | None = None
    """If a DataFrame had integers or tuples instead of `names`, those labels as strings."""
    is_sparse: bool = False
    origin: Origin | None = None

    @classmethod
    def from_numeric_columns(cls, count: int, names: tuple[str, ...] | None = None) -> Schema:
        """Return the schema of a table that has only numbers."""
        return cls(names, np.full(count, KINDS.index("number"), np.int8))

    def __len__(self) -> int:
        return len(self.kind_codes)

    def get_name(self, index: int) -> str:
        """Return a column's name, which is x0, x1 and so on if the table had no names."""
        return f"x{index}" if self.names is None else self.names[index]

    def get_kind(self, index: int) -> Kind:
        """Return a column's kind."""
        return KINDS[self.kind_codes[index]]

    def get_indices(self, *kinds: Kind) -> IntArray:
        """Return the indices of the columns of some kinds."""
        return np.flatnonzero(np.isin(self.kind_codes, [KINDS.index(kind) for kind in kinds]))

    @cached_property
    def used_indices(self) -> IntArray:
        """The indices of the columns from which features are made."""
        return np.flatnonzero(self.kind_codes != KINDS.index("unused"))

    @cached_property
    def numeric_indices(self) -> IntArray:
        """The indices of the columns that make up `Table.numbers`."""
        return self.get_indices(*NUMERIC_KINDS)

    @cached_property
    def _number_indices(self) -> IntArray:
        return self.get_indices("number")

    @property
    def has_only_numbers(self) -> bool:
        """Whether every used column is of the kind "number"."""
        return len(self._number_indices) == len(self.used_indices)

    @property
    def missing_tokens(self) -> tuple[str, ...]:
        """The additional tokens for a missing value with which the training file was read."""
        return () if self.origin is None else self.origin.missing

    @cached_property
    def vector_lengths(self) -> dict[int, int]:
        """The length of each vector column, by its index."""
        return {i: self.formats[i].vector_length or 0 for i in self.get_indices("vector").tolist()}

    @property
    def columns(self) -> list[Column]:
        """Every column's name, kind and reason."""
        return [
            Column(self.get_name(index), KINDS[code], self.unused_reasons.get(index, ""))
            for index, code in enumerate(self.kind_codes.tolist())
        ]

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        codes = self.kind_codes
        check_array(codes, "Schema.kind_codes", "i", (None,))
        is_valid = len(codes) and 0 <= codes.min() <= codes.max() < len(KINDS)
        check_field(is_valid, "Schema.kind_codes", "indices of kinds")
        for names in (self.names, self.labels):
            check_field(names is None or len(names) == len(codes), "Schema.names", "one per column")
            check_strings(names or (), "Schema.names")
        check_strings(self.unused_reasons.values(), "Schema.unused_reasons")
        unused, categories = (set(self.get_indices(k).tolist()) for k in ("unused", "category"))
        check_field(set(self.unused_reasons) <= unused, "Schema.unused_reasons", "unused columns")
        check_field(set(self.entity_indices) <= categories, "Schema.entity_indices", "categories")
        for column_format in self.formats.values():
            column_format.check()
        check_field(all(self.vector_lengths.values()), "Schema.formats", "each vector's length")
        if self.origin is not None:
            self.origin.check()

    def get_values(self, table: Table, index: int) -> FloatArray:
        """Return one column of a dense table as floats, with NaN for a missing value.

        Strings give their codes, and vectors give a fixed random projection.
        """
        if index in table.dictionaries:
            codes = table.dictionaries[index].codes
            return np.where(codes < 0, np.nan, codes)
        if index in table.vectors:
            vectors = table.vectors[index]
            return (vectors * np.random.default_rng(0).normal(size=vectors.shape[1])).sum(axis=1)
        return table.numbers[:, self.numeric_indices.searchsorted(index)]

    def select_columns(self, X: TableLike, model_name: str = "the model") -> TableLike:
        """Return the used columns of a validated table, by name if both sides have names."""
        if isinstance(X, pd.DataFrame) and (keys := self._choose_keys(X)) is not None:
            return self._select_by_name(X, keys)
        if X.shape[1] != len(self):
            raise InputError(
                f"X has {X.shape[1]} features, but {model_name} is expecting {len(self)} features "
                "as input."
            )
        if len(self.used_indices) == len(self):
            return X
        used = self.used_indices
        return X.iloc[:, used] if isinstance(X, pd.DataFrame) else X[:, used]

    def _choose_keys(self, X: pd.DataFrame) -> tuple[str, ...] | None:
        """Return the names or labels by which `X` is matched, or None to match by position."""
        if self.labels is None:
            return self.names
        default_labels = tuple(map(str, range(len(self))))
        given = tuple(map(str, X.columns))
        if given == default_labels:  # As `pandas.DataFrame` labels an array.
            return self.labels if set(self.labels) == set(given) else None
        is_subset = set(given) >= {self.labels[index] for index in self.used_indices.tolist()}
        return self.labels if is_subset or len(given) != len(self) else None

    def _select_by_name(self, X: pd.DataFrame, keys: tuple[str, ...]) -> pd.DataFrame:
        names = list(map(str, X.columns.tolist()))
        if absent := [keys[i] for i in self.entity_indices if keys[i] not in names]:
            X, names = X.set_axis(names, axis=1).assign(**dict.fromkeys(absent)), names + absent
        indices = {name: index for index, name in enumerate(names)}
        required = [keys[index] for index in self.used_indices.tolist()]
        check_no_absent_columns([name for name in required if name not in indices])
        if required == names:
            return X
        required_set = set(required)
        check_unique_names([name for name in names if name in required_set])
        return X.iloc[:, [indices[name] for name in required]]

    def read_table(self, X: TableLike, model_name: str = "the model") -> Table:
        """Return the used columns of a validated DataFrame, array or sparse matrix."""
        X = self.select_columns(X, model_name)
        if self.is_sparse:
            return Table(sparse.csr_array(X, dtype=np.float64), {})
        X = to_dense(X) if sparse.issparse(X) else X
        if self.has_only_numbers and is_numeric_table(X):
            return Table(self.clean_numbers(np.asarray(X, np.float64)), {})
        frame, cells = pd.DataFrame(X), {}
        for index, (_, column) in zip(self.used_indices.tolist(), frame.items(), strict=True):
            is_vector = index in self.vector_lengths
            cells[index] = convert_to_arrow(column, self.get_name(index), detect_lists=is_vector)
        return self.build_table(self.parse_python_cells(cells, np.asarray(frame.index)), len(frame))

    def clean_numbers(self, numbers: FloatArray) -> FloatArray:
        """Refuse infinity in the columns of kind "number", and mask their missing-value tokens."""
        if (is_infinite := np.isinf(numbers)).any():
            name = self.get_name(self._number_indices[is_infinite.any(axis=0).argmax()])
            raise InputError(f"Column {quote_value(name)} contains infinity.")
        for token_values in self._missing_numbers:
            numbers = np.where(numbers == token_values, np.nan, numbers)
        return numbers

    @cached_property
    def _missing_numbers(self) -> list[FloatArray]:
        """For each of `missing_tokens` that is a number, its value in each column of numbers."""
        if not (candidates := list(filter(None, map(parse_number, self.missing_tokens)))):
            return []
        formats = (self.formats.get(i, UNKNOWN_FORMAT) for i in self._number_indices.tolist())
        marks = [each.decimal_mark or "." for each in formats]
        return [np.array([by_mark.get(mark, np.nan) for mark in marks]) for by_mark in candidates]

    def parse_cells(self, cells: Mapping[str, pa.Array], rows: Array, parser: TableParser) -> Table:
        """Parse the used columns of a file, which are given in order under the file's names."""
        indices = dict(zip(cells, self.used_indices.tolist(), strict=True))
        return self.build_table(self._parse_columns(cells, indices, rows, parser), len(rows))

    def parse_python_cells(self, cells: Mapping[int, pa.Array], rows: Array) -> dict[int, Array]:
        """Parse some columns of a table that was passed from Python, by their indices."""
        indices = {self.get_name(index): index for index in cells}
        by_name = dict(zip(indices, cells.values(), strict=True))
        return self._parse_columns(by_name, indices, rows, TableParser(missing=self.missing_tokens))

    def _parse_columns(
        self,
        cells: Mapping[str, pa.Array],
        indices: Mapping[str, int],
        rows: Array,
        parser: TableParser,
    ) -> dict[int, Array]:
        """Return the values of each column, parsed by its kind and its format in training."""
        # Another separator implies another locale, to which training's decimal mark may not apply.
        separator = "," if self.origin is None else self.origin.separator
        is_same_locale = not parser.options.from_file or parser.options.separator == separator
        for name, index in indices.items():
            if name not in parser.formats and (known := self.formats.get(index)):
                parser.formats[name] = (
                    known if is_same_locale else replace(known, decimal_mark=None)
                )

        def parse_column(column: ColumnParser) -> Array:
            match self.get_kind(indices[column.name]):
                case "number":
                    return column.parse_numbers()
                case "date":
                    return convert_to_days(column.parse_dates())
                case "time":
                    return convert_to_days(column.parse_times())
                case "vector":
                    return column.parse_vectors()
            return column.parse_strings()

        by_name = parser.parse_columns(cells, rows, parse_column)
        return {indices[name]: values for name, values in by_name.items()}

    def build_table(self, parsed: Mapping[int, Array], row_count: int) -> Table:
        """Combine the parsed values of every used column, which are given by its index."""
        numbers = np.array([parsed[index] for index in self.numeric_indices.tolist()], np.float64)
        return Table(
            numbers.reshape(-1, row_count).T,
            {index: each for index, each in parsed.items() if isinstance(each, DictionaryColumn)},
            {index: parsed[index] for index in self.vector_lengths},
        )


def check_no_absent_columns(names: list[str], hint: str = "") -> None:
    """Raise InputError if there are `names` of columns that the model uses and X lacks."""
    if names:
        raise InputError(f"The model needs the missing columns {names[:20]}.{hint}")


def convert_to_days(times: Array) -> FloatArray:
    """Return datetimes as days since 1970, or durations as days, with NaN for NaT."""
    elapsed = times - np.datetime64(0, "s") if times.dtype.kind == "M" else times
    return elapsed / np.timedelta64(1, "D")


def read_times(column: ColumnParser) -> FloatArray:
    """Return a column of dates, or of any numbers that increase with time, as floats."""
    values = column.parse()
    if values.dtype.kind in "mM":
        values = convert_to_days(values)
    if values.dtype.kind != "f" or len(np.unique(values[~np.isnan(values)])) < 2:
        raise InputError(
            f"column {quote_value(column.name)} cannot put the rows in time order. That takes "
            "dates, times or numbers, and at least two different ones."
        )
    return values
