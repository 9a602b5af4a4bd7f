"""The counts that describe the distribution of each column, without any row of the table."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twinsvm.columns.encoders.categories import CategoryEncoder
from twinsvm.columns.encoders.scaling import compute_moments
from twinsvm.columns.parsing.numbers import has_fractions
from twinsvm.columns.schema import Schema, Table
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.runtime.arrays import BoolArray, FloatArray, IntArray, split_range, to_dense

_QUANTILES = np.array([0, 0.1, 0.25, 0.5, 0.75, 0.9, 1])
_EDGE_COUNT = 2 * len(_QUANTILES) + 4
# An edge is this many robust standard deviations from its quantile, so that no value crosses it
# when a column of integers is shifted negligibly.
_EDGE_MARGIN = 0.09
_ROUNDING_ERROR = float(np.finfo(np.float32).eps)
_MAX_SPARSE_COLUMNS = 256
_MAX_SAMPLE_CELLS, _MIN_SAMPLE_ROWS = 2**22, 10_000
_BLOCK_CELLS = 2**16

UNSEEN_SLOT, MISSING_SLOT = -2, -1
"""The last two indices of `CategoryEncoder.count_levels`."""


@dataclass(frozen=True)
class TableSummary:
    """The distribution of each used column in training.

    A category or tag column has level counts. Any other is measured by one number per row: its
    value, the length of a text, or the norm of a vector.
    """

    row_count: int
    level_counts: dict[int, IntArray]
    """By column index. `UNSEEN_SLOT` is the number of levels that occur once, which estimates how
    many of as many new rows have an unseen value (Good-Turing)."""
    sample_size: int
    """The number of rows that were measured."""
    measured_indices: IntArray
    """The schema indices of the measured columns. The arrays below have a row for each."""
    means: FloatArray
    deviations: FloatArray
    is_integer: BoolArray
    """Whether every value is an integer."""
    edges: FloatArray
    """The first two enclose only the median. The others are either side of some quantiles."""
    edge_counts: IntArray
    """The number of values at or below each edge, then the number that are not missing."""

    def check(self, schema: Schema, encoders: Mapping[int, CategoryEncoder]) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        record, indices = "TableSummary", self.measured_indices
        check_field(0 < self.sample_size <= self.row_count, f"{record}.sample_size")
        check_array(indices, f"{record}.measured_indices", "i", (None,))
        expected = _get_measurable_indices(schema)
        is_valid = np.isin(indices, expected).all() and len(np.unique(indices)) == len(indices)
        is_valid &= schema.is_sparse or np.array_equal(indices, expected)
        check_field(is_valid, f"{record}.measured_indices")
        for name in ("means", "deviations"):
            check_array(getattr(self, name), f"{record}.{name}", "f", (len(indices),))
        check_array(self.is_integer, f"{record}.is_integer", "b", (len(indices),))
        check_array(self.edges, f"{record}.edges", "f", (len(indices), _EDGE_COUNT))
        check_array(self.edge_counts, f"{record}.edge_counts", "i", (len(indices), _EDGE_COUNT + 1))
        check_field(set(self.level_counts) == set(encoders), f"{record}.level_counts")
        for index, counts in self.level_counts.items():
            check_array(counts, f"{record}.level_counts", "i", (len(encoders[index].levels) + 2,))


def summarise_table(
    schema: Schema, table: Table, encoders: Mapping[int, CategoryEncoder]
) -> TableSummary:
    """Return the summary of a training table. Of a sparse one, it has only the densest columns."""
    level_counts = {}
    for index, encoder in encoders.items():
        counts = level_counts[index] = encoder.count_levels(table.dictionaries[index])
        counts[UNSEEN_SLOT] = np.count_nonzero(counts[:UNSEEN_SLOT] == 1)
    indices = _get_measurable_indices(schema)
    if schema.is_sparse:
        densities = np.bincount(table.numbers.indices, minlength=len(schema))
        indices = np.sort(np.argsort(-densities, kind="stable")[:_MAX_SPARSE_COLUMNS])
    sample = sample_rows(table, max(_MAX_SAMPLE_CELLS // max(len(indices), 1), _MIN_SAMPLE_ROWS))
    moments, edges = np.zeros((2, len(indices))), np.zeros((len(indices), _EDGE_COUNT))
    edge_counts = np.zeros((len(indices), _EDGE_COUNT + 1), np.intp)
    is_integer = np.zeros(len(indices), bool)
    for position, column in enumerate(_measure_columns(schema, sample, indices).T):
        if not len(values := np.sort(column[~np.isnan(column)])):
            continue
        mean, deviation = compute_moments(values, np.full(len(values), 1 / len(values)))
        moments[:, position] = (mean, deviation) if values[0] < values[-1] else (values[0], 0)
        is_integer[position] = not has_fractions(values)
        edges[position] = _choose_edges(values, deviation)
        if schema.get_kind(indices[position]) == "date":  # Only earlier dates are unexpected.
            edges[position] = edges[position].min()
        edge_counts[position] = *values.searchsorted(edges[position], "right"), len(values)
    means, deviations = moments
    return TableSummary(
        len(table),
        level_counts,
        len(sample),
        indices,
        means,
        deviations,
        is_integer,
        edges,
        edge_counts,
    )


def sample_rows(table: Table, max_rows: int) -> Table:
    """Return `table`, or a reproducible random sample of `max_rows` of its rows."""
    if len(table) <= max_rows:
        return table
    return table[np.sort(np.random.default_rng(0).choice(len(table), max_rows, replace=False))]


def iterate_measurements(schema: Schema, table: Table, indices: IntArray) -> Iterator[FloatArray]:
    """Yield blocks of rows of the measured columns, each of shape (len(indices), n_rows)."""
    is_sparse = sparse.issparse(table.numbers)
    dense = None if is_sparse else _measure_columns(schema, table, indices)
    for rows in split_range(len(table), max(_BLOCK_CELLS // max(len(indices), 1), 256)):
        block = _measure_columns(schema, table[rows], indices) if dense is None else dense[rows]
        yield np.ascontiguousarray(block.T)


def _get_measurable_indices(schema: Schema) -> IntArray:
    return np.concatenate([schema.numeric_indices, schema.get_indices("text", "vector")])


def _measure_columns(schema: Schema, table: Table, indices: IntArray) -> FloatArray:
    """Return one number for each row and each column in `indices`, with NaN if it is missing."""
    numbers = to_dense(table.numbers[:, indices] if schema.is_sparse else table.numbers)
    others = []
    for index in indices[numbers.shape[1] :].tolist():
        if index in table.vectors:
            others.append(np.linalg.norm(table.vectors[index], axis=1))
        else:
            texts = table.dictionaries[index]
            lengths = np.fromiter(map(len, texts.values), np.float64)
            others.append(texts.expand_to_rows(lengths, np.nan))
    return np.column_stack([numbers, *others]) if others else numbers


def _choose_edges(values: FloatArray, deviation: float) -> FloatArray:
    """Return the edges for sorted `values`.

    The quantiles are of the values other than the median, so that they also describe a column that
    is mostly zero.
    """
    median = values[len(values) // 2]
    others = values[values != median] if values[0] < values[-1] else values
    quantiles = np.append(others[(_QUANTILES * (len(others) - 1)).astype(np.intp)], median)
    distances, middle = abs(others - median), len(others) // 2
    margin = _EDGE_MARGIN * min(np.partition(distances, middle)[middle] or deviation, deviation)
    rounding = _ROUNDING_ERROR * max(abs(median), margin)
    around_median = median - rounding, median + rounding
    return np.concatenate([around_median, quantiles - margin, quantiles + margin])
