"""Parse the columns of one table, and keep the format of each across blocks of rows."""

from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.column_parser import ColumnParser
from twinsvm.columns.parsing.column_state import UndecidedFormatError
from twinsvm.columns.parsing.formats import (
    UNKNOWN_FORMAT,
    ColumnFormat,
    ParseOptions,
    attach_formats,
)
from twinsvm.runtime.arrays import Array

_MIN_PARALLEL_ROWS = 50_000


class TableParser:
    """Parses each column by its own cells, then the undecided ones by the other columns.

    The keyword arguments other than `log` are the fields of `ParseOptions`.
    """

    def __init__(
        self,
        *,
        log: FindingLog | None = None,
        given: ColumnFormat = UNKNOWN_FORMAT,
        missing: tuple[str, ...] = (),
        separator: str | None = ",",
        from_file: bool = False,
    ) -> None:
        self.log = FindingLog() if log is None else log
        self.options = ParseOptions(
            given=given, missing=missing, separator=separator, from_file=from_file
        )
        self.formats: dict[str, ColumnFormat] = {}
        """By column name: the format from training, or the one that was last applied."""
        self._table_format = UNKNOWN_FORMAT

    def create_column_parser(self, name: str, cells: pa.Array, rows: Array) -> ColumnParser:
        """Return the parser of a column that is not a feature, such as the label."""
        known = self.formats.get(name, UNKNOWN_FORMAT)
        return ColumnParser(name, cells, rows, self.options, self.log, known, self._table_format)

    def parse_frame(
        self, columns: Mapping[str, pa.Array], rows: Array, kinds: Mapping[str, str]
    ) -> pd.DataFrame:
        """Parse training columns, of which `kinds` declares some, and attach their formats."""
        parsed = self.parse_columns(
            columns, rows, lambda parser: parser.parse(kinds.get(parser.name)), is_training=True
        )
        if mark := self.options.given.decimal_mark or self._table_format.decimal_mark:
            for name, values in parsed.items():  # Integers have no mark, but new rows may.
                if values.dtype.kind == "f" and not self.formats[name].decimal_mark:
                    self.formats[name] = replace(self.formats[name], decimal_mark=mark)
        frame = build_frame(parsed)
        attach_formats(frame, self.formats)
        return frame

    def parse_columns(
        self,
        columns: Mapping[str, pa.Array],
        rows: Array,
        parse: Callable[[ColumnParser], Array],
        *,
        is_training: bool = False,
    ) -> dict[str, Array]:
        """Return the result of `parse` for each column's parser."""

        def try_column(name: str, table_format: ColumnFormat | None = None) -> Array:
            known = self.formats.get(name, UNKNOWN_FORMAT)
            # A log per column keeps the order of the findings independent of the threads.
            parser = parsers[name] = ColumnParser(
                name, columns[name], rows, self.options, FindingLog(), known, table_format
            )
            try:
                return parse(parser)
            except UndecidedFormatError:
                return None

        parsers: dict[str, ColumnParser] = {}
        with ThreadPoolExecutor(pa.cpu_count()) as pool:
            map_columns = pool.map if len(rows) > _MIN_PARALLEL_ROWS else map
            parsed = dict(zip(columns, map_columns(try_column, columns), strict=True))
        evidence = {
            parser.evidence
            for name, parser in parsers.items()
            if parser.evidence != UNKNOWN_FORMAT and (not is_training or _is_feature(parsed[name]))
        }
        # The decimal mark is a property of the file. The date order is one of each column, so in
        # new rows it is never taken from another column.
        self._table_format = ColumnFormat(
            _get_consensus({each.decimal_mark for each in evidence}),
            _get_consensus({each.date_order for each in evidence}) if is_training else None,
        )
        for name in columns:
            if parsed[name] is None:
                parsed[name] = try_column(name, self._table_format)
            self.log.extend(parsers[name].log)
            self.formats[name] = parsers[name].format
        return parsed


def build_frame(columns: Mapping[str, Array]) -> pd.DataFrame:
    """Combine parsed columns into a DataFrame, with no copy and no type inference."""
    series = {name: pd.Series(v, dtype=v.dtype, copy=False) for name, v in columns.items()}
    return pd.DataFrame(series, copy=False)


def _is_feature(values: Array) -> bool:
    """Return whether a column was parsed as numbers or dates that are not all equal."""
    return isinstance(values, np.ndarray) and not (values == values[:1]).all()


def _get_consensus(values: set[str | None]) -> str | None:
    values = values - {None}
    return values.pop() if len(values) == 1 else None
