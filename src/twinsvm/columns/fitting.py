"""Fit a table's `Preprocessor`, and compute the features of its training rows."""

import warnings
from dataclasses import dataclass, replace

import numpy as np

from twinsvm.columns.drift.summary import summarise_table
from twinsvm.columns.encoders.calendar import (
    CalendarEncoder,
    fit_calendar_encoder,
    fit_clock_encoder,
)
from twinsvm.columns.encoders.categories import (
    MAX_INDICATORS,
    CategoryEncoder,
    CategoryTargetFitter,
    fit_category_levels,
    fit_entity_levels,
)
from twinsvm.columns.encoders.scaling import compute_sparse_scales, find_sentinels, fit_scaling
from twinsvm.columns.encoders.target_encoding import EncodingTargets
from twinsvm.columns.encoders.text import MAX_TERMS, TextEncoder, TextTargetFitter
from twinsvm.columns.findings import Finding, FindingLog, NewRowsWarning
from twinsvm.columns.parsing.dictionary import DictionaryColumn
from twinsvm.columns.parsing.lists import choose_tag_separator
from twinsvm.columns.preprocessor import (
    DensePreprocessor,
    Preprocessor,
    Sentinels,
    SparsePreprocessor,
    stack_numbers,
)
from twinsvm.columns.schema import Schema, Table
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.memory import MemoryLimitError, format_size
from twinsvm.runtime.messages import Option

_NEGLIGIBLE_BYTES = 2**20
_MEMORY_FRACTION = 0.25  # The search and the fit copy the features.

type TargetFitter = CategoryTargetFitter | TextTargetFitter


@dataclass(frozen=True)
class TrainingFeatures:
    """A preprocessor, and the features of the rows on which it was fitted."""

    preprocessor: Preprocessor
    features: Array
    """Target encodings are cross-fitted here, so they differ from those of `transform`."""
    targets: EncodingTargets
    target_fitters: dict[int, TargetFitter]
    findings: list[Finding]

    def fit_fold(self, train: IntArray) -> FoldFeatures:
        """Return the features with target encodings that are fitted on the `train` rows only.

        The calendar periods are not selected again: each is one significance test on all rows.
        """
        scores = []
        for index, fitter in self.target_fitters.items():
            encoder, cross_fitted = fitter.fit(train, self.targets)
            assert encoder.scores is not None
            assert isinstance(self.preprocessor, DensePreprocessor)
            values = encoder.scores(fitter.inputs)
            values[train] = cross_fitted
            scores.append((self.preprocessor.get_trailing_slice(index, values.shape[1]), values))
        if self.preprocessor.sparse:
            return FoldFeatures(self.features, scores, None)
        is_training = np.bincount(train, minlength=len(self.features))[:, None] > 0
        lows = self.features.min(axis=0, where=is_training, initial=np.inf)
        highs = self.features.max(axis=0, where=is_training, initial=-np.inf)
        return FoldFeatures(self.features, scores, (lows, highs))


@dataclass(frozen=True)
class FoldFeatures:
    """Every row's features, with the target encodings of one fold."""

    features: Array
    scores: list[tuple[slice, FloatArray]]
    limits: tuple[FloatArray, FloatArray] | None
    """The range of the fold's training rows. Test rows are clipped to it as new rows will be, or
    else a model would extrapolate a trend in validation and not in use."""

    def __getitem__(self, rows: IntArray) -> Array:
        features = self.features[rows]
        if self.limits is not None:
            features.clip(*self.limits, out=features)
        for columns, values in self.scores:
            features[:, columns] = values[rows]
        return features


def fit_preprocessor(
    schema: Schema, table: Table, targets: EncodingTargets, memory: int, *, compress_tails: bool
) -> TrainingFeatures:
    """Fit each column's encoder, on rows that all have a positive weight.

    Parameters
    ----------
    schema, table, targets
        The columns' kinds, their values, and the rows' labels and weights.
    memory : int
        The budget in bytes. Categories get fewer indicators if the features would exceed it.
    compress_tails : bool
        Whether columns with heavy tails are transformed by asinh.
    """
    if schema.is_sparse:
        scales, summary = compute_sparse_scales(table.numbers), summarise_table(schema, table, {})
        scaler = SparsePreprocessor(schema, scales, limit=1.0, summary=summary)
        return TrainingFeatures(scaler, scaler.encode(table), targets, {}, [])

    log = FindingLog()
    sentinels = _find_all_sentinels(schema, table, log)
    numbers = stack_numbers(schema, table, sentinels)
    calendars = _fit_calendars(schema, numbers, targets, log)
    n_scores, text_indices = targets.values.shape[1], schema.get_indices("text").tolist()
    other_width = numbers.shape[1] + n_scores * len(text_indices)
    levels = _fit_levels(schema, table, n_scores, other_width, memory)

    fitters = _create_category_fitters(schema, table, levels, log)
    max_terms = min(MAX_TERMS, memory // (100 * (10 + n_scores)))
    fitters |= {i: TextTargetFitter(table.dictionaries[i], max_terms) for i in text_indices}
    encoders: dict[int, CategoryEncoder | TextEncoder] = dict(levels)
    cross_fitted: dict[int, FloatArray] = {}
    for index, fitter in fitters.items():
        encoders[index], cross_fitted[index] = fitter.fit(np.arange(len(table)), targets)

    missing_fractions = np.zeros(len(schema))
    missing_fractions[schema.numeric_indices] = np.isnan(table.numbers).mean(axis=0)
    for index in [*table.dictionaries, *table.vectors]:
        missing_fractions[index] = np.isnan(schema.get_values(table, index)).mean()
    scaling = fit_scaling(numbers, targets.weights, compress_tails=compress_tails)
    summary = summarise_table(schema, table, levels)
    preprocessor = DensePreprocessor(
        schema,
        scaling,
        sentinels,
        calendars,
        encoders,
        missing_fractions,
        len(table),
        summary=summary,
    )

    # The texts' features are overwritten below, so their terms need not be counted again.
    empty_texts = dict.fromkeys(text_indices, DictionaryColumn([], np.full(len(table), -1)))
    with warnings.catch_warnings(action="ignore", category=NewRowsWarning):
        features = preprocessor.encode(
            replace(table, dictionaries=table.dictionaries | empty_texts)
        )
    for index, scores in cross_fitted.items():
        features[:, preprocessor.get_trailing_slice(index, scores.shape[1])] = scores
    return TrainingFeatures(preprocessor, features, targets, fitters, log.findings)


def _find_all_sentinels(schema: Schema, table: Table, log: FindingLog) -> Sentinels:
    columns = zip(schema.numeric_indices.tolist(), table.numbers.T, strict=True)
    sentinels = {index: found for index, values in columns if (found := find_sentinels(values))}
    if sentinels:
        names, first = [schema.get_name(index) for index in sentinels], min(sentinels)
        is_number = schema.get_kind(first) == "number"
        example = f", such as {sentinels[first][0]:.10g}," if is_number else ""
        text = (
            f"In {format_values(names, 6)}, a value far from the others{example} gets its "
            "own indicator, and is excluded from the scaling."
        )
        log.add("sentinels", text, columns=names)
    return sentinels


def _fit_calendars(
    schema: Schema, numbers: FloatArray, targets: EncodingTargets, log: FindingLog
) -> dict[int, CalendarEncoder]:
    calendars = {}
    for index in schema.get_indices("date", "time").tolist():
        fit = fit_calendar_encoder if schema.get_kind(index) == "date" else fit_clock_encoder
        if calendar := fit(numbers[:, schema.numeric_indices.searchsorted(index)], targets):
            calendars[index] = calendar
            name, periods = schema.get_name(index), " and ".join(calendar.periods)
            text = f"The target varies with the {periods} of column {quote_value(name)}."
            log.add("date", text, column=name, periods=calendar.periods)
    return calendars


def _fit_levels(
    schema: Schema, table: Table, n_scores: int, other_width: int, memory: int
) -> dict[int, CategoryEncoder]:
    """Return the levels of each category and tag column, with as many indicators as fit."""

    def fit_column(index: int, max_indicators: int) -> CategoryEncoder:
        column = table.dictionaries[index]
        if index in schema.entity_indices:
            return fit_entity_levels(column)
        is_tags = schema.get_kind(index) == "tags"
        separator = choose_tag_separator(column.values) if is_tags else None
        return fit_category_levels(column, max_indicators, separator)

    indices, candidates = schema.get_indices("category", "tags").tolist(), []
    for max_indicators in (MAX_INDICATORS, 16, 4):
        encoders = {index: fit_column(index, max_indicators) for index in indices}
        width = other_width + sum(
            encoder.n_indicators + n_scores * (encoder.n_indicators < len(encoder.levels))
            for encoder in encoders.values()
        )
        size = 8 * len(table) * width
        if size <= _MEMORY_FRACTION * memory:
            return encoders
        candidates.append((size, encoders))
    size, encoders = min(candidates, key=lambda candidate: candidate[0])
    if size > max(memory, _NEGLIGIBLE_BYTES):
        raise MemoryLimitError(
            t"The table's features need {format_size(size)} of working memory, and the budget is "
            t"{format_size(memory)}. Raise {Option('memory')}, or use fewer rows or columns."
        )
    return encoders


def _create_category_fitters(
    schema: Schema, table: Table, levels: dict[int, CategoryEncoder], log: FindingLog
) -> dict[int, TargetFitter]:
    """Return a fitter for each column that has levels without an indicator."""
    fitters: dict[int, TargetFitter] = {}
    for index, encoder in levels.items():
        if encoder.n_indicators < (n_levels := len(encoder.levels)):
            name, is_entity = schema.get_name(index), index in schema.entity_indices
            column = table.dictionaries[index]
            fitters[index] = CategoryTargetFitter(encoder, column, is_entity=is_entity)
            if not is_entity:
                text = f"Column {quote_value(name)} has {n_levels:,} categories, so it is"
                log.add("category", f"{text} target-encoded.", column=name, level_count=n_levels)
    return fitters
