"""The cells of one column that is being parsed, with its format and its messages."""

from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.dictionary import (
    DictionaryColumn,
    add_user_tokens,
    get_string_tokens,
)
from twinsvm.columns.parsing.formats import UNKNOWN_FORMAT, ColumnFormat, ParseOptions
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError, MessageLike

SAMPLE_ROWS = 10_000
"""The number of rows from which a column's kind is inferred."""


class UndecidedFormatError(Exception):
    """A column has an ambiguous cell, and must be parsed again with a `table_format`."""


@dataclass
class ColumnState:
    """What the converters of each kind of cell know of one column of one block of rows."""

    name: str
    cells: pa.Array
    rows: Array
    """Each row's identifier in messages: its number in a file, or its label in a DataFrame."""
    options: ParseOptions
    log: FindingLog = field(default_factory=FindingLog)
    format: ColumnFormat = UNKNOWN_FORMAT
    """Initially the format from training or from earlier blocks; then the one that was applied."""
    table_format: ColumnFormat | None = None
    """The format on which the other columns agree, or None until they have been parsed."""
    evidence: ColumnFormat = UNKNOWN_FORMAT
    """The part of `format` that this column's own cells prove."""
    is_training: bool = field(default=False, init=False)

    def parse_strings(self) -> DictionaryColumn:
        """Return the column as strings, each with its original spelling."""
        is_declared = pa.types.is_dictionary(self.cells.type)
        tokens = get_string_tokens(self.options.missing, is_declared=is_declared)
        return DictionaryColumn.from_arrow(self.cells, tokens)

    def resolve_format(self, field_name: str, proven: set[str]) -> str | None:
        """Resolve a field of `format`: by option, else by the column's cells, else as stored.

        Return None if nothing determines it, or if the cells prove conflicting values.
        """
        value: str | None = getattr(self.options.given, field_name)
        if value is None and len(proven) > 1:
            return None
        value = value or next(iter(proven), None) or getattr(self.format, field_name)
        change: dict[str, Any] = {field_name: value}
        self.format = replace(self.format, **change)
        if proven:
            self.evidence = replace(self.evidence, **change)
        return value

    def get_table_format(self) -> ColumnFormat:
        """Return the format on which the other columns agree, or raise to wait for them."""
        if self.table_format is None:
            raise UndecidedFormatError
        return self.table_format

    def add_user_tokens(self, tokens: frozenset[str]) -> frozenset[str]:
        """Return missing-value `tokens` with the user's own."""
        return add_user_tokens(tokens, self.options.missing)

    def select_hint(self, for_file: MessageLike, for_frame: str) -> MessageLike:
        """Return the hint that suits the table's source."""
        return for_file if self.options.from_file else for_frame

    def add_note(self, code: str, message: MessageLike) -> None:
        """Log a finding about this column."""
        self.log.add(code, t"In column {quote_value(self.name)}, {message}", column=self.name)

    def get_cell(self, row: int) -> str:
        """Return one cell as a string."""
        return DictionaryColumn.from_arrow(self.cells.slice(row, 1), frozenset()).values[0]

    def build_error(self, row: int, problem: MessageLike) -> InputError:
        """Return an error that names a cell and its row, followed by `problem`."""
        name, cell = quote_value(self.name), quote_value(self.get_cell(row))
        return InputError(t"row {self.rows[row]}, column {name}: {cell} {problem}")
