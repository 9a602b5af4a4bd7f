"""Accumulate the counts of new rows, and report the columns that differ from training's."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from twinsvm.columns.drift.statistics import (
    Difference,
    compare_distributions,
    compare_fractions,
    compare_frequencies,
)
from twinsvm.columns.drift.summary import (
    MISSING_SLOT,
    UNSEEN_SLOT,
    TableSummary,
    iterate_measurements,
)
from twinsvm.columns.encoders.categories import CategoryEncoder
from twinsvm.columns.findings import DriftWarning
from twinsvm.columns.schema import KINDS, Schema, Table
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.formatting import format_percent, quote_value

MIN_DRIFT_ROWS = 10
"""Fewer rows are never said to drift."""

_FALSE_ALARM_RATE = 0.02  # For a whole table, by Bonferroni's correction.
_TESTS_PER_COLUMN = 20
_MAX_WARNINGS = 10
_REASONS = ("missing values", "unseen categories", "distribution")
_MEASURES = {"text": "length", "vector": "norm", "time": "value in days"}


class _Comparison(NamedTuple):
    """Arrays whose last axis is some columns. The first is the new rows, then training."""

    missing_rates: FloatArray
    locations: FloatArray
    spreads: FloatArray
    unseen_rates: FloatArray
    differences: FloatArray
    """Shape (len(_REASONS), 2, n_columns): a `Difference` for each reason."""


class DriftMonitor:
    """Compares any number of blocks of rows with a training summary, in constant memory."""

    def __init__(
        self, schema: Schema, summary: TableSummary, encoders: Mapping[int, CategoryEncoder]
    ) -> None:
        self._schema, self._summary, self._encoders = schema, summary, encoders
        self._indices = np.concatenate([summary.measured_indices, np.fromiter(encoders, np.intp)])
        self._row_count = 0
        self._level_counts = {i: 0 * each for i, each in summary.level_counts.items()}
        self._edge_counts = np.zeros_like(summary.edge_counts)
        self._non_integer_counts = np.zeros(len(summary.means), np.intp)
        # The moments are of standardised values, which neither cancel nor overflow.
        self._scales = np.where(summary.deviations > 0, summary.deviations, 1)
        self._z_sums = np.zeros((2, len(summary.means)))

    def update(self, table: Table) -> None:
        """Add a block of parsed rows."""
        summary = self._summary
        self._row_count += len(table)
        for index, encoder in self._encoders.items():
            self._level_counts[index] += encoder.count_levels(table.dictionaries[index])
        edges = np.column_stack([summary.edges, np.full(len(summary.edges), np.inf)])
        for values in iterate_measurements(self._schema, table, summary.measured_indices):
            is_below = values[:, None, :] <= edges[:, :, None]
            self._edge_counts += np.bitwise_count(np.packbits(is_below, axis=2)).sum(2, np.intp)
            self._non_integer_counts += (values > np.floor(values)).sum(axis=1) * summary.is_integer
            with np.errstate(over="ignore", invalid="ignore"):
                z = (values - summary.means[:, None]) / self._scales[:, None]
                z[~is_below[:, -1]] = 0
                self._z_sums += z.sum(axis=1), np.einsum("ij,ij->i", z, z)

    def build_report(self) -> pd.DataFrame:
        """Return the table that `check_drift` describes, for the rows added so far."""
        schema, result = self._schema, self._compare_columns()
        fields: dict[str, FloatArray] = {}
        for name in ("missing_rate", "location", "spread", "unseen_rate"):
            fields[name], fields[f"training_{name}"] = getattr(result, f"{name}s")
        fields["distance"] = result.differences[:, 0].max(axis=0)
        report = pd.DataFrame(fields, self._indices).reindex(schema.used_indices)
        report.insert(0, "kind", np.array(KINDS)[schema.kind_codes[schema.used_indices]])
        codes = np.full(len(schema), -1)
        codes[self._indices] = self._select_reasons(result)
        codes = codes[schema.used_indices]
        report["reason"], report["drifted"] = np.array([*_REASONS, ""])[codes], codes >= 0
        names = [schema.get_name(index) for index in schema.used_indices.tolist()]
        return report.set_axis(pd.Index(names, name="column"))

    def build_warnings(self) -> list[DriftWarning]:
        """Return a warning for each drifted column, or for those that have drifted furthest."""
        result = self._compare_columns()
        codes, distances = self._select_reasons(result), result.differences[:, 0].max(axis=0)
        positions = sorted(np.flatnonzero(codes >= 0).tolist(), key=lambda i: -distances[i])
        warnings: list[DriftWarning] = []
        for position in positions[:_MAX_WARNINGS]:
            name = self._schema.get_name(self._indices[position])
            details = self._describe_drift(result, position, _REASONS[codes[position]])
            message = f"Column {quote_value(name)} has drifted: {details}."
            if len(warnings) + 1 == _MAX_WARNINGS < len(positions):
                message += f" In all, {len(positions):,} columns have drifted."
            warnings.append(DriftWarning(name, message))
        return warnings

    def _compare_columns(self) -> _Comparison:
        parts = [self._compare_measurements()] if len(self._edge_counts) else []
        parts += [self._compare_levels()] if self._encoders else []
        return _Comparison(*(np.concatenate(each, axis=-1) for each in zip(*parts, strict=True)))

    def _compare_measurements(self) -> _Comparison:
        summary = self._summary
        totals = np.array([[self._row_count], [summary.sample_size]])
        present = np.array([self._edge_counts[:, -1], summary.edge_counts[:, -1]])
        differences = [
            compare_fractions(present[1], totals[1], present[0], totals[0]),
            Difference(np.zeros(present.shape[1]), np.ones(present.shape[1])),
            compare_distributions(summary.edge_counts, self._edge_counts, self._non_integer_counts),
        ]
        with np.errstate(all="ignore"):  # A column with no value has NaN.
            z_mean, z_square = self._z_sums / present[0]
            z_deviation = np.sqrt(np.maximum(z_square - z_mean**2, 0))
            return _Comparison(
                missing_rates=(totals - present) / totals,
                locations=np.array([summary.means + self._scales * z_mean, summary.means]),
                spreads=np.array([self._scales * z_deviation, summary.deviations]),
                unseen_rates=np.full(present.shape, np.nan),
                differences=np.array(differences),
            )

    def _compare_levels(self) -> _Comparison:
        samples = self._level_counts, self._summary.level_counts
        counts = np.array([np.concatenate([each[i] for i in self._encoders]) for each in samples])
        stops = np.cumsum([0, *(len(samples[0][index]) for index in self._encoders)])
        starts, stops = stops[:-1], stops[1:]
        missing, unseen = counts[:, stops + MISSING_SLOT], counts[:, stops + UNSEEN_SLOT]
        counts[:, stops + MISSING_SLOT] = counts[1, stops + UNSEEN_SLOT] = 0
        value_totals = np.add.reduceat(counts, starts, axis=1)
        # One reader gives a missing value for "None" and another a category. Both are one level.
        levels = np.array([encoder.missing_level for encoder in self._encoders.values()])
        alias_slots = np.where(levels >= 0, starts + levels, stops + MISSING_SLOT)
        totals = np.array([[self._row_count], [self._summary.row_count]])
        absent = np.minimum(missing + counts[:, alias_slots], totals)
        counts[:, alias_slots] = 0
        with np.errstate(invalid="ignore"):
            missing_rates, unseen_rates = missing / totals, unseen / value_totals
        size, p_value = compare_fractions(unseen[1], value_totals[1], unseen[0], value_totals[0])
        is_excess = unseen_rates[0] > unseen_rates[1]
        differences = [
            compare_fractions(absent[1], totals[1], absent[0], totals[0]),
            Difference(size * is_excess, np.where(is_excess, p_value, 1)),
            compare_frequencies(counts, starts, stops + UNSEEN_SLOT),
        ]
        undefined = np.full(missing.shape, np.nan)
        return _Comparison(missing_rates, undefined, undefined, unseen_rates, np.array(differences))

    def _select_reasons(self, result: _Comparison) -> IntArray:
        """Return each column's index in `_REASONS`, or -1 if it has not drifted."""
        max_p_value = _FALSE_ALARM_RATE / (_TESTS_PER_COLUMN * len(self._indices))
        is_drifted = (result.differences[:, 1] < max_p_value) & (self._row_count >= MIN_DRIFT_ROWS)
        for index in self._schema.entity_indices:  # New entities are expected.
            is_drifted[:, self._indices == index] = False
        return np.where(is_drifted.any(axis=0), is_drifted.argmax(axis=0), -1)

    def _describe_drift(self, result: _Comparison, position: int, reason: str) -> str:
        index = int(self._indices[position])
        if reason == "missing values":
            new, old = map(format_percent, result.missing_rates[:, position])
            return f"{new} of its values are missing, against {old} in training"
        if reason == "unseen categories":
            new, old = map(format_percent, result.unseen_rates[:, position])
            return f"{new} of its values are unseen categories, where {old} would be expected"
        if index in self._encoders:
            return self._describe_frequencies(index)
        if (kind := self._schema.get_kind(index)) == "date":
            fraction = self._edge_counts[position, 0] / self._edge_counts[position, -1]
            return f"{format_percent(fraction)} of its dates are earlier than any in training"
        means, deviations = result.locations[:, position], result.spreads[:, position]
        return (
            f"its {_MEASURES.get(kind, 'value')} has mean {means[0]:.4g} and standard deviation "
            f"{deviations[0]:.4g}, against {means[1]:.4g} and {deviations[1]:.4g} in training"
        )

    def _describe_frequencies(self, index: int) -> str:
        new = self._level_counts[index][:MISSING_SLOT]
        old = self._summary.level_counts[index][:UNSEEN_SLOT]
        fractions = np.array([new[:-1] / new.sum(), old / old.sum()])
        level = int(np.ptp(fractions, axis=0).argmax())
        value = quote_value(self._encoders[index].levels[level])
        new_text, old_text = map(format_percent, fractions[:, level])
        return f"{new_text} of its values are {value}, against {old_text} in training"
