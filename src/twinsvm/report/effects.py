"""The effect of single columns on the predictions for held-out rows.

A number, a date or a category gets its partial dependence: the mean prediction when every row is
given one value. Free text gets the mean prediction of the rows that contain a word. A classifier's
prediction is a class's probability, or without probabilities the indicator of predicting the class.
"""

from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn.feature_extraction.text import CountVectorizer

from twinsvm.auto.assessment.result import Assessment, ClassificationAssessment
from twinsvm.auto.estimators.base import PredictionBatch
from twinsvm.columns.frames import take_rows
from twinsvm.columns.parsing.dictionary import DictionaryColumn
from twinsvm.columns.parsing.tokens import extract_terms
from twinsvm.columns.schema import NUMERIC_KINDS, Kind, Schema, Table
from twinsvm.report.perturbation import Fold, HeldOutData, Perturbation
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_dense

_MAX_COLUMNS = 6
_MAX_CLASSES = 4
_MAX_VALUES = 10
_MAX_ROWS = 2000  # The sample that supplies the grid values and the words.
_MIN_DOCUMENT_FREQUENCY = 10
_QUANTILES = (0.02, 0.05, 0.1, 0.25, 0.4, 0.6, 0.75, 0.9, 0.95, 0.98)


class Effect(NamedTuple):
    """The mean prediction at some values of one column."""

    column: str
    kind: Kind
    values: Array
    """Increasing values, as in `Table.numbers`, or the names of categories or words."""
    means: FloatArray
    """Shape (n_values, n_plotted_classes), or one column for a regression."""


def select_plotted_classes(result: ClassificationAssessment) -> list[int]:
    """Return the positive class of two, or the most frequent of many."""
    if result.positive_index is not None:
        return [result.positive_index]
    return sorted(np.argsort(-result.class_totals, kind="stable")[:_MAX_CLASSES].tolist())


def compute_effects(data: HeldOutData, schema: Schema, columns: list[int]) -> list[Effect]:
    """Return the effects of the first few `columns`. A vector has no values to plot."""
    result, effects = data.assessment, []
    sample = np.random.default_rng(0).permutation(len(result.rows))[:_MAX_ROWS]
    table = schema.read_table(take_rows(data.X, result.rows[sample]))
    columns = [column for column in columns if schema.get_kind(column) != "vector"][:_MAX_COLUMNS]
    folds = data.sample_folds(max(1, len(columns)) * (_MAX_VALUES + 1))
    for column in columns:
        kind = schema.get_kind(column)
        if kind == "text":
            responses = _get_responses(result, _get_predictions(result, sample))
            values, means = _compute_word_effects(
                table.dictionaries[column], responses, result.weights[sample]
            )
        elif not folds:
            continue
        else:
            values, examples = _select_grid(schema, table, column)
            source_rows = result.rows[sample[examples]]
            means = _compute_partial_dependence(data, folds, column, source_rows)
            if kind not in NUMERIC_KINDS:
                order = np.argsort(-means[:, 0], kind="stable")
                values, means = values[order], means[order]
        if len(values) > 1:
            effects.append(Effect(schema.get_name(column), kind, values, means))
    return effects


def _get_predictions(result: Assessment, indices: IntArray) -> PredictionBatch:
    if isinstance(result, ClassificationAssessment):
        return PredictionBatch(result.predicted_codes[indices], result.scores[indices])
    return PredictionBatch(np.zeros_like(indices), result.predicted[indices, None])


def _get_responses(result: Assessment, batch: PredictionBatch) -> FloatArray:
    if not isinstance(result, ClassificationAssessment):
        return batch.scores
    classes = select_plotted_classes(result)
    if result.probabilities is None:
        return (batch.predicted_codes[..., None] == classes).astype(np.float64)
    return batch.scores[..., classes]


def _select_grid(schema: Schema, table: Table, column: int) -> tuple[Array, IntArray]:
    """Return a column's most frequent categories or some quantiles, and a row that has each."""
    if column in table.dictionaries:
        cells = table.dictionaries[column]
        codes, examples, counts = np.unique(cells.codes, return_index=True, return_counts=True)
        selected = np.argsort(-counts, kind="stable")[:_MAX_VALUES]
        return np.array([*cells.values, "(missing)"], object)[codes[selected]], examples[selected]
    numbers = to_dense(table.numbers[:, [schema.numeric_indices.searchsorted(column)]]).ravel()
    values, examples = np.unique(numbers, return_index=True)
    selected = np.flatnonzero(~np.isnan(values))
    if len(selected) > _MAX_VALUES:
        quantiles = np.nanquantile(numbers, _QUANTILES, method="nearest")
        selected = np.unique(values.searchsorted(quantiles))
    return values[selected], examples[selected]


def _compute_partial_dependence(
    data: HeldOutData, folds: list[Fold], column: int, source_rows: IntArray
) -> FloatArray:
    """Return the mean prediction when every row gets the value of each source row in turn."""
    parts = []
    for fold in folds:
        perturbations = [Perturbation(column, np.full(len(fold.rows), row)) for row in source_rows]
        parts.append(_get_responses(data.assessment, data.predict_perturbed(fold, perturbations)))
    weights = np.concatenate([data.assessment.weights[fold.indices] for fold in folds])
    return np.average(np.concatenate(parts, axis=1), axis=1, weights=weights)[1:]


def _compute_word_effects(
    texts: DictionaryColumn, responses: FloatArray, weights: FloatArray
) -> tuple[Array, FloatArray]:
    """Return the words whose rows have the highest and the lowest mean response, and the means."""
    vectorizer = CountVectorizer(analyzer=_extract_unigrams, binary=True)
    # The extra document makes the vocabulary non-empty even if every cell is empty.
    documents = [*texts.expand_to_rows(np.array(texts.values, object), ""), "word"]
    occurrences = vectorizer.fit_transform(documents)[:-1].T.tocsr()
    frequent = np.flatnonzero(occurrences.count_nonzero(axis=1) >= _MIN_DOCUMENT_FREQUENCY)
    occurrences, words = occurrences[frequent], vectorizer.get_feature_names_out()[frequent]
    totals = (occurrences @ weights)[:, None]
    means = occurrences @ (weights[:, None] * responses) / totals
    # Words are ranked by z-score, so that a rare word is not selected for its variance.
    z_scores = (means - np.average(responses, axis=0, weights=weights)) * np.sqrt(totals)
    if responses.shape[1] == 1:
        order = np.argsort(z_scores[:, 0], kind="stable")
        selected = np.union1d(order[: _MAX_VALUES // 2], order[-(_MAX_VALUES // 2) :])
    else:
        order = np.argsort(-z_scores, axis=0, kind="stable")
        selected = pd.unique(order[:_MAX_VALUES].ravel())[:_MAX_VALUES]
    selected = selected[np.argsort(-means[selected, 0], kind="stable")]
    return words[selected], means[selected]


def _extract_unigrams(text: str) -> list[str]:
    return [term for term in extract_terms(text) if " " not in term]
