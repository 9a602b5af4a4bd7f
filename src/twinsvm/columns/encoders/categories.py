"""Features of categories and tags: indicators of the frequent values, and a target encoding."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from twinsvm.columns.encoders.target_encoding import (
    EncodingTargets,
    TargetEncoding,
    cross_fit,
    fit_ridge,
)
from twinsvm.columns.parsing.dictionary import DictionaryColumn, SpellingIndex
from twinsvm.columns.parsing.lists import explode_tags
from twinsvm.fitted.checks import check_field, check_strings
from twinsvm.runtime.arrays import FloatArray, IntArray

MISSING_LEVEL = ""
MAX_INDICATORS = 64

# One reader gives a missing value for these where another gives a category.
MISSING_ALIASES = (MISSING_LEVEL, "NA", "N/A", "n/a", "None", "null", "NULL", "NaN", "nan", "?")
_N_FOLDS = 10
_ENTITY_DROPOUT = 1 / 3
_ENTITY_SEED = 982_451_653  # Unlike a seed with which a user may have shuffled the rows.


@dataclass(frozen=True)
class CategoryEncoder:
    """Indicators of the first `n_indicators` levels, then any target encoding of all levels."""

    levels: tuple[str, ...]
    n_indicators: int
    scores: TargetEncoding | None = None
    tag_separator: str | None = None
    """If set, a cell is a list of levels."""

    @property
    def width(self) -> int:
        """The number of features."""
        return self.n_indicators + (0 if self.scores is None else len(self.scores.offsets))

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        check_strings(self.levels, "CategoryEncoder.levels")
        check_field(0 <= self.n_indicators <= len(self.levels), "CategoryEncoder.n_indicators")
        check_field(self.tag_separator in (None, ";", "|", ","), "CategoryEncoder.tag_separator")
        if self.scores is not None:
            self.scores.check(len(self.levels))

    @cached_property
    def _index(self) -> SpellingIndex:
        return SpellingIndex(self.levels)

    @cached_property
    def missing_level(self) -> int:
        """The index of the level as which a missing value is read, or -1 if there is none."""
        return self._find_level(MISSING_LEVEL)

    def _find_level(self, value: str) -> int:
        level = self._index.find_index(value)
        if level < 0 and value in MISSING_ALIASES:
            return max(map(self._index.find_index, MISSING_ALIASES))
        return level

    def match_levels(self, column: DictionaryColumn) -> tuple[IntArray, IntArray, dict[str, int]]:
        """Return the row and the level of each known value, and the count of each unseen one."""
        rows, entries = _explode_entries(column, self.tag_separator)
        by_value = np.array([self._find_level(value) for value in entries.values], np.intp)
        levels = entries.expand_to_rows(by_value, self.missing_level)
        if (is_known := levels >= 0).all():
            return rows, levels, {}
        counts = entries[np.flatnonzero(~is_known)].count_values()
        unseen = {entries.values[index]: int(counts[index]) for index in np.flatnonzero(counts)}
        return rows[is_known], levels[is_known], unseen

    def count_levels(self, column: DictionaryColumn) -> IntArray:
        """Return the count of each level, then that of unseen values and that of missing cells."""
        counts = np.zeros(len(self.levels) + 2, np.intp)
        entries = (
            column if self.tag_separator is None else explode_tags(column, self.tag_separator)[1]
        )
        for value, count in zip(entries.values, entries.count_values().tolist(), strict=True):
            if count:
                level = self._find_level(value)
                counts[level if level >= 0 else -2] += count
        counts[-1] = np.count_nonzero(column.codes < 0)
        return counts

    def encode(self, column: DictionaryColumn, out: FloatArray) -> dict[str, int]:
        """Write the features into the zeroed array `out`, and count each unseen value."""
        if len(out) == 1 and self.tag_separator is None:  # Arrays of one element are slow.
            code = column.codes.item()
            level = self.missing_level if code < 0 else self._find_level(column.values[code])
            if level >= 0:
                if level < self.n_indicators:
                    out[0, level] = 1
                if self.scores is not None:
                    scores = self.scores.offsets + self.scores.coefficients[level]
                    out[0, self.n_indicators :] = scores
                return {}
        rows, levels, unseen = self.match_levels(column)
        has_indicator = levels < self.n_indicators
        out[rows[has_indicator], levels[has_indicator]] = 1
        if self.scores is not None:
            indicators = _build_indicators(rows, levels, (len(out), len(self.levels)))
            out[:, self.n_indicators :] = self.scores(indicators)
        return unseen


def fit_category_levels(
    column: DictionaryColumn, max_indicators: int, tag_separator: str | None = None
) -> CategoryEncoder:
    """Return an encoder with no target encoding, whose levels are in order of frequency.

    If there are more levels than `max_indicators`, only the frequent ones get an indicator.
    """
    _, entries = _explode_entries(column, tag_separator)
    codes, first_rows, counts = np.unique(entries.codes, return_index=True, return_counts=True)
    order = codes[np.lexsort((first_rows, -counts))].tolist()
    levels = tuple(MISSING_LEVEL if code < 0 else entries.values[code] for code in order)
    n_indicators = len(levels)
    if n_indicators > max_indicators:
        is_frequent = (counts * max_indicators >= len(entries.codes)) & (counts >= 10)
        n_indicators = int(is_frequent.sum())
    return CategoryEncoder(levels, n_indicators, tag_separator=tag_separator)


def fit_entity_levels(column: DictionaryColumn) -> CategoryEncoder:
    """Return an encoder with no indicators, for which a missing value is an unseen one."""
    levels = fit_category_levels(column, max_indicators=0).levels
    return CategoryEncoder(tuple(level for level in levels if level != MISSING_LEVEL), 0)


class CategoryTargetFitter:
    """Fits a target encoding: shrunken means for categories, and ridge regression for tags."""

    def __init__(
        self, encoder: CategoryEncoder, column: DictionaryColumn, *, is_entity: bool
    ) -> None:
        self._encoder, self._is_entity = encoder, is_entity
        rows, levels, _ = encoder.match_levels(column)
        self.inputs = _build_indicators(rows, levels, (len(column.codes), len(encoder.levels)))

    def fit(self, rows: IntArray, targets: EncodingTargets) -> tuple[CategoryEncoder, FloatArray]:
        """Return the encoder that is fitted on `rows`, and their out-of-fold scores.

        An entity may or may not recur in new rows. So its own other rows score a row, and a random
        part of the rows get the score of an unseen value: the model then learns both cases.
        """
        targets, rng = targets[rows], np.random.default_rng(_ENTITY_SEED)
        if self._is_entity:
            targets = replace(targets, get_groups=lambda: rng.permutation(len(rows)))
        fit = fit_ridge if self._encoder.tag_separator else _fit_shrunken_means
        encoding, scores = cross_fit(self.inputs[rows], targets, fit, _N_FOLDS)
        if self._is_entity:
            scores[rng.random(len(rows)) < _ENTITY_DROPOUT] = encoding.offsets
        return replace(self._encoder, scores=encoding), scores


def _explode_entries(
    column: DictionaryColumn, tag_separator: str | None
) -> tuple[IntArray, DictionaryColumn]:
    if tag_separator is None:
        return np.arange(len(column.codes)), column
    return explode_tags(column, tag_separator)


def _build_indicators(rows: IntArray, levels: IntArray, shape: tuple[int, int]) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(rows)), (rows, levels)), shape)


def _fit_shrunken_means(
    indicators: sparse.csr_array, targets: FloatArray, weights: FloatArray
) -> FloatArray:
    """Shrink each level's mean as a random-effects model does, by its estimated variances."""
    sizes = (indicators.T @ weights)[:, None]
    sums = indicators.T @ (weights[:, None] * targets)
    total, n_levels = sizes.sum() or 1, np.count_nonzero(sizes)
    between_squares = (sums**2 / np.where(sizes > 0, sizes, 1)).sum(axis=0)
    within = (weights @ targets**2 - between_squares).clip(0) / max(total - n_levels, 1)
    between = (between_squares - (n_levels - 1) * within) / max(total - (sizes**2).sum() / total, 1)
    prior_size = np.clip(within / np.maximum(between, 1e-12), 0.5, 1000)
    return sums / (sizes + prior_size)
