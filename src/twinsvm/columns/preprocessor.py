"""Fitted preprocessors, which convert a parsed table to features."""

import warnings
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import pandas as pd
from scipy import sparse
from scipy.special import bdtrc, pdtrc

from twinsvm.columns.drift.summary import UNSEEN_SLOT, TableSummary
from twinsvm.columns.encoders.calendar import CalendarEncoder
from twinsvm.columns.encoders.categories import CategoryEncoder
from twinsvm.columns.encoders.scaling import Scaling
from twinsvm.columns.encoders.text import TextEncoder
from twinsvm.columns.findings import EmptyColumnWarning, OutOfRangeWarning, UnseenCategoryWarning
from twinsvm.columns.frames import TableLike, are_records, check_table, is_numeric_table
from twinsvm.columns.parsing.times import format_clock_time
from twinsvm.columns.records import RecordReader
from twinsvm.columns.schema import DICTIONARY_KINDS, Column, Schema, Table
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, split_range, to_dense

_BLOCK_CELLS = 2**18
_SIGNIFICANCE_LEVEL = 1e-4  # For the warnings that new rows differ from the training rows.
_MAX_RANGE_WARNINGS = 10  # Per call.
_MAX_OBJECT_ROWS = 100  # A DataFrame of up to this many rows is read faster as Python objects.

type Sentinels = dict[int, tuple[float, ...]]


@dataclass(frozen=True)
class Preprocessor:
    """Converts each column of a table to features, in the order of the columns."""

    schema: Schema
    summary: TableSummary | None = field(default=None, kw_only=True)
    """The distributions of the training columns. Model files before version 3 have none."""

    @property
    def columns(self) -> list[Column]:
        """Each column's name and kind, and for an unused column the reason."""
        return self.schema.columns

    @property
    def sparse(self) -> bool:
        """Whether the features are a sparse matrix."""
        return self.schema.is_sparse

    @property
    def feature_columns(self) -> IntArray:
        """For each feature, the index of its source column."""
        return self.schema.used_indices

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.feature_columns)

    @property
    def category_encoders(self) -> dict[int, CategoryEncoder]:
        """The encoder of each category and tag column, by the column's index."""
        return {}

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        self.schema.check()
        if self.summary is not None:
            self.summary.check(self.schema, self.category_encoders)

    def disable_clipping(self) -> Preprocessor:
        """Return a copy that does not clip values to the training range, for a linear model."""
        return self

    def encode(self, table: Table) -> Array:
        """Return the features of parsed columns, and warn of differences from training."""
        raise NotImplementedError

    def transform(self, X: TableLike) -> Array:
        """Return the features of a DataFrame, a 2D array, a sparse matrix or records."""
        return self.encode(self.read_rows(X))

    @cached_property
    def _record_reader(self) -> RecordReader:
        return RecordReader(self.schema)

    def read_rows(self, X: TableLike, model_name: str = "the model") -> Table:
        """Validate X, and return its used columns, parsed."""
        if are_records(X):
            return self._record_reader.read_records(X)
        schema, X = self.schema, check_table(X)
        is_short = isinstance(X, pd.DataFrame) and len(X) <= _MAX_OBJECT_ROWS
        if is_short and not (schema.has_only_numbers and is_numeric_table(X)):
            return self._record_reader.read_frame(schema.select_columns(X, model_name))
        return schema.read_table(X, model_name)


@dataclass(frozen=True)
class PassthroughPreprocessor(Preprocessor):
    """Passes numbers unchanged to a plain estimator that was fitted without preprocessing."""

    def encode(self, table: Table) -> Array:
        """Return the numbers, as a DataFrame if the estimator was fitted with column names."""
        if self.schema.names is None:
            return table.numbers
        return pd.DataFrame(to_dense(table.numbers), columns=self.schema.names)


@dataclass(frozen=True)
class SparsePreprocessor(Preprocessor):
    """Divides each column of a wide sparse table by its maximum absolute value."""

    scales: FloatArray
    limit: float
    """The absolute value at which a scaled value is clipped."""

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        super().check()
        check_array(self.scales, "SparsePreprocessor.scales", "f", (self.width,))
        is_valid = self.sparse and self.scales.min() > 0 and self.limit > 0
        check_field(is_valid, "SparsePreprocessor", "a sparse schema and positive scales")

    def disable_clipping(self) -> Preprocessor:
        """Return a copy that does not clip values to the training range, for a linear model."""
        return replace(self, limit=np.inf)

    def encode(self, table: Table) -> Array:
        """Return the features of parsed columns, and warn of values far outside their range."""
        features = sparse.csr_array(table.numbers, copy=True)
        features.data[np.isnan(features.data)] = 0
        features.data /= self.scales[features.indices]
        # Counts of rare words often exceed their training maximum, so only a tenfold one warns.
        indices, counts = np.unique(features.indices[abs(features.data) > 10], return_counts=True)
        for index, count in zip(indices[:_MAX_RANGE_WARNINGS], counts, strict=False):
            name, limits = self.schema.get_name(index), f"up to {self.scales[index]:.6g} in size"
            warnings.warn(OutOfRangeWarning(name, count, limits), stacklevel=2)
        features.data.clip(-self.limit, self.limit, out=features.data)
        return features


@dataclass(frozen=True)
class DensePreprocessor(Preprocessor):
    """Standardises numeric columns and vectors, and encodes categories, tags and text.

    A numeric column gives its standardised value, which is 0 for a missing value or a sentinel.
    It is followed by an indicator of missing values if training had any, by an indicator of each
    sentinel, and by any calendar features. The dictionaries are keyed by column index.
    """

    scaling: Scaling
    """For the columns of `stack_numbers`."""
    sentinels: Sentinels
    calendars: dict[int, CalendarEncoder]
    encoders: dict[int, CategoryEncoder | TextEncoder]
    missing_fractions: FloatArray
    """For each column, the fraction of training rows in which it was missing."""
    n_rows: int
    """The number of training rows, which predicts how often a new row is outside their range."""
    clips: bool = True
    """Whether values are clipped to the training range, outside which a kernel's values vanish."""

    @cached_property
    def _value_columns(self) -> IntArray:
        """The schema index of each column of `stack_numbers`."""
        vectors = (np.full(length, index) for index, length in self.schema.vector_lengths.items())
        return np.concatenate([self.schema.numeric_indices, *vectors])

    @cached_property
    def _value_counts(self) -> IntArray:
        return np.bincount(self._value_columns, minlength=len(self.schema))

    @cached_property
    def _has_missing_indicator(self) -> BoolArray:
        return (self.missing_fractions > 0) & (self._value_counts > 0)

    @cached_property
    def _offsets(self) -> IntArray:
        """The index of each column's first feature, then the number of features."""
        widths = self._value_counts + self._has_missing_indicator
        for index, sentinels in self.sentinels.items():
            widths[index] += len(sentinels)
        for index, encoder in (self.calendars | self.encoders).items():
            widths[index] += encoder.width
        return np.concatenate([[0], np.cumsum(widths)])

    @cached_property
    def _value_features(self) -> IntArray:
        """The feature index of each column of `stack_numbers`."""
        scalars = np.zeros_like(self.schema.numeric_indices)
        elements = np.concatenate([scalars, *map(np.arange, self.schema.vector_lengths.values())])
        return self._offsets[self._value_columns] + elements

    @property
    def feature_columns(self) -> IntArray:
        """For each feature, the index of its source column."""
        return np.repeat(np.arange(len(self.schema)), np.diff(self._offsets))

    @property
    def category_encoders(self) -> dict[int, CategoryEncoder]:
        """The encoder of each category and tag column, by the column's index."""
        return {i: each for i, each in self.encoders.items() if isinstance(each, CategoryEncoder)}

    @cached_property
    def _value_destination(self) -> IntArray | slice:
        """`_value_features`, as a slice if they are the first features."""
        count = len(self._value_features)
        is_contiguous = np.array_equal(self._value_features, np.arange(count))
        return slice(count) if is_contiguous else self._value_features

    @cached_property
    def _scalar_indicators(self) -> tuple[IntArray, IntArray]:
        """The columns of `Table.numbers` that have a missing indicator, and its feature index."""
        indices = self.schema.numeric_indices
        positions = np.flatnonzero(self._has_missing_indicator[indices])
        return positions, self._offsets[indices[positions]] + 1

    @cached_property
    def _encoder_slices(self) -> list[tuple[int, CategoryEncoder | TextEncoder, slice]]:
        """Each encoder's column index, the encoder, and the slice of its features."""
        return [(i, e, self.get_trailing_slice(i, e.width)) for i, e in self.encoders.items()]

    @cached_property
    def _sentinel_knots(self) -> dict[int, tuple[FloatArray, FloatArray]]:
        """By column index: the sentinels and the range's ends, and each indicator's value there."""
        scaling, result = self.scaling, {}
        for index, sentinels in self.sentinels.items():
            position = self.schema.numeric_indices.searchsorted(index)
            knots = np.sort([*sentinels, scaling.lows[position], scaling.highs[position]])
            result[index] = knots, np.equal.outer(sentinels, knots).astype(np.float64)
        return result

    def get_trailing_slice(self, index: int, count: int) -> slice:
        """Return the slice of the last `count` features of column `index`."""
        stop = int(self._offsets[index + 1])
        return slice(stop - count, stop)

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        super().check()
        schema, record = self.schema, "DensePreprocessor"
        self.scaling.check(len(schema.numeric_indices) + sum(schema.vector_lengths.values()))
        check_field(not self.sparse and self.n_rows > 0, record, "a dense schema and n_rows > 0")
        check_array(self.missing_fractions, f"{record}.missing_fractions", "f", (len(schema),))
        check_field(set(self.sentinels) <= set(schema.numeric_indices), f"{record}.sentinels")
        for sentinels in self.sentinels.values():
            check_array(np.array(sentinels), f"{record}.sentinels", "f", (None,))
        dates, strings = schema.get_indices("date", "time"), schema.get_indices(*DICTIONARY_KINDS)
        check_field(set(self.calendars) <= set(dates), f"{record}.calendars")
        check_field(set(self.encoders) == set(strings), f"{record}.encoders")
        for encoder in (self.calendars | self.encoders).values():
            encoder.check()

    def disable_clipping(self) -> Preprocessor:
        """Return a copy that does not clip values to the training range, for a linear model."""
        return replace(self, clips=False)

    def encode(self, table: Table) -> Array:
        """Return the features of parsed columns, and warn of differences from training."""
        schema = self.schema
        if not isinstance(table.numbers, np.ndarray):
            table = replace(table, numbers=to_dense(table.numbers))
        features = np.zeros((len(table), self._offsets[-1]))
        numbers = stack_numbers(schema, table, self.sentinels)
        self._encode_numbers(numbers, features)
        positions, destinations = self._scalar_indicators
        if len(positions):
            features[:, destinations] = np.isnan(table.numbers[:, positions])
        for index in table.vectors:
            if self._has_missing_indicator[index]:
                features[:, self._offsets[index + 1] - 1] = np.isnan(
                    schema.get_values(table, index)
                )
        for index in self.sentinels:
            self._encode_sentinels(index, schema.get_values(table, index), features)
        for index, calendar in self.calendars.items():
            days = numbers[:, schema.numeric_indices.searchsorted(index)]
            calendar.encode(days, features[:, self.get_trailing_slice(index, calendar.width)])
        for index, encoder, columns in self._encoder_slices:
            unseen = encoder.encode(table.dictionaries[index], features[:, columns])
            if unseen and self._are_unexpected(index, sum(unseen.values()), len(table)):
                warnings.warn(UnseenCategoryWarning(schema.get_name(index), unseen), stacklevel=2)
        self._warn_of_empty_columns(table)
        return features

    def _are_unexpected(self, index: int, unseen_count: int, row_count: int) -> bool:
        """Return whether to warn of unseen values. A column of many categories always has some."""
        if index in self.schema.entity_indices:
            return False
        if self.summary is None or self.encoders[index].scores is None:
            return True
        rate = self.summary.level_counts[index][UNSEEN_SLOT] / self.summary.row_count
        # The factor allows for the error of that estimate.
        return bool(pdtrc(unseen_count - 1, 1.5 * rate * row_count) < _SIGNIFICANCE_LEVEL)

    def _encode_sentinels(self, index: int, values: FloatArray, features: FloatArray) -> None:
        """Write the sentinel indicators of column `index`, interpolated across each gap."""
        (knots, indicators), offset = self._sentinel_knots[index], int(self._offsets[index])
        start, remainder = offset + 1 + int(self._has_missing_indicator[index]), np.ones(1)
        for feature, indicator in enumerate(indicators, start):
            features[:, feature] = weights = np.fmax(np.interp(values, knots, indicator), 0)
            remainder = remainder - weights
        features[:, offset] *= remainder

    def _encode_numbers(self, numbers: FloatArray, features: FloatArray) -> None:
        scaling, (n_rows, n_columns) = self.scaling, numbers.shape
        n_outside, is_distant = np.zeros(n_columns, np.intp), np.zeros(n_columns, bool)
        for rows in split_range(n_rows, 1 + _BLOCK_CELLS // max(n_columns, 1)):
            values = numbers[rows]
            if (is_outside := (values < scaling.lows) | (values > scaling.highs)).any():
                n_outside += is_outside.sum(axis=0)
                is_distant |= scaling.find_distant_columns(values)
                values = values.clip(scaling.lows, scaling.highs) if self.clips else values
            values = scaling.standardise(values)
            values[np.isnan(values)] = 0
            features[rows, self._value_destination] = values
        if np.count_nonzero(n_outside):
            self._warn_of_ranges(n_outside, is_distant, n_rows)

    def _warn_of_ranges(self, n_outside: IntArray, is_distant: BoolArray, n_rows: int) -> None:
        # About 2 in n new values fall outside the range of n training values, and rarely 15.
        p_values = bdtrc(n_outside - 1, n_rows, min(15 / self.n_rows, 0.5))
        flagged = np.flatnonzero(is_distant | (p_values < _SIGNIFICANCE_LEVEL))
        first_of_column = np.unique(self._value_columns[flagged], return_index=True)[1]
        for position in flagged[first_of_column[:_MAX_RANGE_WARNINGS]].tolist():
            name = self.schema.get_name(self._value_columns[position])
            warning = OutOfRangeWarning(
                name, int(n_outside[position]), self._format_range(position)
            )
            warnings.warn(warning, stacklevel=2)

    def _warn_of_empty_columns(self, table: Table) -> None:
        schema, positions = self.schema, np.isnan(table.numbers[0]).nonzero()[0]
        indices = [i for i, column in table.dictionaries.items() if column.is_empty]
        indices += [i for i, vectors in table.vectors.items() if np.isnan(vectors).all()]
        if len(positions):
            positions = positions[np.isnan(table.numbers[:, positions]).all(axis=0)]
        for rank, index in enumerate([*schema.numeric_indices[positions].tolist(), *indices]):
            p_value = float(self.missing_fractions[index]) ** len(table)
            if p_value < _SIGNIFICANCE_LEVEL and index not in schema.entity_indices:
                limits = self._format_range(positions[rank]) if rank < len(positions) else ""
                warning = EmptyColumnWarning(schema.get_name(index), len(table), limits)
                warnings.warn(warning, stacklevel=2)

    def _format_range(self, position: int) -> str:
        """Format the training range of a column of `stack_numbers`, or return "" if unknown."""
        limits = self.scaling.lows[position], self.scaling.highs[position]
        if np.isinf(limits).any():
            return ""
        index = int(self._value_columns[position])
        values = [*limits, *self.sentinels.get(index, ())]
        match self.schema.get_kind(index):
            case "date":
                texts = [str(np.datetime64(int(np.floor(days)), "D")) for days in values]
            case "time":
                texts = [format_clock_time(days) for days in values]
            case _:
                texts = [f"{value:.6g}" for value in values]
        return " and ".join([" to ".join(texts[:2]), *texts[2:]])


def stack_numbers(schema: Schema, table: Table, sentinels: Sentinels) -> FloatArray:
    """Return the scalar columns with NaN for `sentinels`, then the elements of each vector."""
    if not sentinels and not table.vectors:
        return table.numbers
    numbers = np.hstack([table.numbers, *table.vectors.values()])
    for index, values in sentinels.items():
        column = numbers[:, schema.numeric_indices.searchsorted(index)]
        for value in values:
            column[column == value] = np.nan
    return numbers
