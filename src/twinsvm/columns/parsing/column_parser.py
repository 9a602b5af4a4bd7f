"""Parse one column of a file or a DataFrame as numbers, dates, times, vectors or strings."""

import numpy as np
import pandas as pd
import pyarrow as pa

from twinsvm.columns.parsing import dates, lists, numbers, times
from twinsvm.columns.parsing.column_state import SAMPLE_ROWS, ColumnState
from twinsvm.columns.parsing.dictionary import (
    NUMERIC_MISSING_TOKENS,
    DictionaryColumn,
    cast_to_string,
)
from twinsvm.columns.parsing.number_columns import (
    are_merged_by_rounding,
    cast_numbers,
    detect_column_unit,
    is_boolean,
    is_zero_padded,
    mask_missing_numbers,
)
from twinsvm.columns.parsing.string_conversion import convert_strings
from twinsvm.columns.parsing.time_columns import cast_dates
from twinsvm.columns.parsing.tokens import are_sentences
from twinsvm.columns.parsing.vector_columns import convert_vectors, infer_vectors
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.formatting import format_values, quote_value


class ColumnParser(ColumnState):
    """Parses one column of one block of rows.

    Strings are inspected. Any other Arrow type is a declaration: a dictionary array holds
    categories, whatever its values look like.
    """

    def parse(self, declared: str | None = None) -> Array:
        """Return the values of a training column, as the `declared` kind or the inferred one."""
        data_type, self.is_training = self.cells.type, True
        if declared == "number":
            detect_column_unit(self, self.parse_strings().mask_values(NUMERIC_MISSING_TOKENS))
            return self.parse_numbers()
        if declared == "date":
            return self.parse_dates()
        if declared == "time" or (not declared and pa.types.is_duration(data_type)):
            return self.parse_times()
        if declared == "vector":
            return lists.wrap_vectors(convert_vectors(self))
        if declared in ("text", "tags", "unused"):
            return self.parse_strings().to_categorical()
        if declared == "category" or pa.types.is_dictionary(data_type):
            return self.parse_categories().to_categorical()
        if (values := cast_numbers(self)) is not None:
            if are_merged_by_rounding(self.cells, values):
                return self.parse_categories().to_categorical()
            if not is_zero_padded(self.cells, values):
                return mask_missing_numbers(self, values)
            text = f"Column {quote_value(self.name)} has leading zeros, so it holds categories."
            self.log.add("leading_zeros", text, column=self.name)
            return self.parse_categories().to_categorical()
        if (values := cast_dates(self)) is not None:
            return values
        if (values := infer_vectors(self)) is not None:
            return values
        return self._infer_from_strings()

    def _infer_from_strings(self) -> Array:
        missing = self.add_user_tokens(NUMERIC_MISSING_TOKENS)
        sample = DictionaryColumn.from_arrow(self.cells.slice(0, SAMPLE_ROWS), missing)
        if 2 * len(sample.values) > SAMPLE_ROWS and self._infer_kind(sample) is None:
            # Ids or free text, whose spellings are too many to compare.
            return pd.array(cast_to_string(self.cells), pd.StringDtype("pyarrow"))
        column = self.parse_strings()
        kind = self._infer_kind(column.mask_values(missing))
        if kind and (values := convert_strings(self, column, kind, required=False)) is not None:
            return values
        is_text = are_sentences(column.values)
        return (column if is_text else self._merge_spellings(column)).to_categorical()

    def _infer_kind(self, column: DictionaryColumn) -> str | None:
        """Return "number", "date" or "time" if most of the first cells are of that kind."""
        if is_boolean(column):
            return "number"
        codes, counts = np.unique_counts(column.codes[column.codes >= 0][:500])
        tests = {"number": numbers.parse_number, "date": dates.is_date, "time": times.is_time}
        for kind, test in tests.items():
            is_match = np.array([bool(test(column.values[code])) for code in codes], bool)
            if 2 * counts[is_match].sum() > counts.sum():
                return kind
        return "number" if detect_column_unit(self, column) else None

    def parse_numbers(self) -> FloatArray:
        """Return the column as floats, or raise an error that names an invalid cell."""
        if (values := cast_numbers(self)) is not None:
            return mask_missing_numbers(self, values)
        return convert_strings(self, self.parse_strings(), "number", required=True)

    def parse_dates(self) -> Array:
        """Return the column as datetime64, or raise an error that names an invalid cell."""
        if (values := cast_dates(self)) is not None:
            return values
        return convert_strings(self, self.parse_strings(), "date", required=True)

    def parse_times(self) -> Array:
        """Return times of day or durations as timedelta64, or raise an error that names a cell."""
        if pa.types.is_duration(self.cells.type):
            return np.asarray(self.cells)
        return convert_strings(self, self.parse_strings(), "time", required=True)

    def parse_vectors(self) -> FloatArray:
        """Return lists of numbers as an array of shape (n_rows, length), with NaN if missing."""
        return convert_vectors(self)

    def parse_categories(self) -> DictionaryColumn:
        """Return the column as strings, with one spelling per value unless they are declared."""
        column = self.parse_strings()
        return column if pa.types.is_dictionary(self.cells.type) else self._merge_spellings(column)

    def _merge_spellings(self, column: DictionaryColumn) -> DictionaryColumn:
        column, merged, distinct = column.merge_spellings()
        for groups, result in ((merged, "one value"), (distinct, "different values")):
            if groups:
                others = f", and so are {len(groups) - 1} more such sets" if groups[1:] else ""
                self.add_note("spellings", f"{format_values(groups[0])} are {result}{others}.")
        return column
