"""Features of free text: a target encoding of the TF-IDF vector of its unigrams and bigrams."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer

from twinsvm.columns.association import is_numeric_target
from twinsvm.columns.encoders.target_encoding import (
    MIN_Z_SCORE,
    EncodingTargets,
    TargetEncoding,
    cross_fit,
    fit_ridge,
)
from twinsvm.columns.parsing.dictionary import DictionaryColumn
from twinsvm.columns.parsing.tokens import extract_terms
from twinsvm.fitted.checks import check_array, check_strings
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

MAX_TERMS = 200_000

_N_FOLDS = 5
_VOCABULARY_CHARACTERS = 5_000_000  # The size of the sample from which the vocabulary is built.


@dataclass(frozen=True)
class TextEncoder:
    """A target encoding of a text's TF-IDF vector."""

    terms: tuple[str, ...]
    idf: FloatArray
    scores: TargetEncoding

    @property
    def width(self) -> int:
        """The number of features."""
        return len(self.scores.offsets)

    def check(self) -> None:
        """Raise ValueError if a field that was loaded from a model file is invalid."""
        check_strings(self.terms, "TextEncoder.terms")
        check_array(self.idf, "TextEncoder.idf", "f", (len(self.terms),))
        self.scores.check(len(self.terms))

    @cached_property
    def _vectorizer(self) -> CountVectorizer:
        return _create_vectorizer(self.terms)

    def encode(self, column: DictionaryColumn, out: FloatArray) -> dict[str, int]:
        """Write the features into `out`. No value counts as unseen."""
        transformer = TfidfTransformer(sublinear_tf=True)
        transformer.idf_ = self.idf
        counts = self._vectorizer.transform([*column.values, ""])  # Code -1 selects the last.
        out[:] = self.scores(transformer.transform(counts, copy=False))[column.codes]
        return {}


class TextTargetFitter:
    """Fits a text's target encoding by ridge regression on its TF-IDF vector."""

    def __init__(self, column: DictionaryColumn, max_terms: int) -> None:
        self._terms = _select_terms(column, max_terms)
        counts = _create_vectorizer(self._terms).transform([*column.values, ""])
        transformer = TfidfTransformer(sublinear_tf=True).fit(counts[:-1])
        self._idf = transformer.idf_
        self.inputs = sparse.csr_array(transformer.transform(counts, copy=False))[column.codes]

    def fit(self, rows: IntArray, targets: EncodingTargets) -> tuple[TextEncoder, FloatArray]:
        """Return the encoder that is fitted on `rows`, and their out-of-fold scores."""
        encoding, scores = cross_fit(self.inputs[rows], targets[rows], _fit_scaled_ridge, _N_FOLDS)
        return TextEncoder(self._terms, self._idf, encoding), scores


def are_words_predictive(texts: list[str], labels: Array) -> bool:
    """Return whether the words of some distinct `texts` predict the labels of held-out ones."""
    rows = np.arange(len(texts))
    if is_numeric_target(labels):
        targets = EncodingTargets(labels[:, None], np.ones(len(rows)))
    else:
        targets = EncodingTargets.from_classes(labels, np.ones(len(rows)), lambda: None)
    _, scores = TextTargetFitter(DictionaryColumn(texts, rows), MAX_TERMS).fit(rows, targets)
    return bool(targets.compute_z_scores(scores).max() > MIN_Z_SCORE)


def _select_terms(column: DictionaryColumn, max_terms: int) -> tuple[str, ...]:
    """Return the most frequent terms that occur in at least two rows."""
    step = 1 + sum(map(len, column.values)) // _VOCABULARY_CHARACTERS
    frequencies: Counter[str] = Counter()
    row_counts = column.count_values()[::step].tolist()
    for text, row_count in zip(column.values[::step], row_counts, strict=True):
        for _ in range(min(row_count, 2)):
            frequencies.update(set(extract_terms(text)))
    recurring = sorted((-count, term) for term, count in frequencies.items() if count > 1)
    return tuple(term for _, term in recurring[:max_terms]) or ("",)


def _create_vectorizer(terms: tuple[str, ...]) -> CountVectorizer:
    vocabulary = {term: index for index, term in enumerate(terms)}
    return CountVectorizer(analyzer=extract_terms, vocabulary=vocabulary, dtype=np.float64)


def _fit_scaled_ridge(
    tf_idf: sparse.csr_array, targets: FloatArray, weights: FloatArray
) -> FloatArray:
    """Fit each target by ridge regression, with a lower penalty on discriminative terms.

    Each term is scaled by the square root of its absolute log-count ratio between the rows above
    the mean target and those below it.
    """
    occurrences = tf_idf.sign().T
    above = occurrences @ (weights[:, None] * (targets > 0))
    above, below = 1 + above, 1 + (occurrences @ weights)[:, None] - above
    importance = abs(np.log(above / below * (below.sum(axis=0) / above.sum(axis=0))))
    mean_squares = weights @ tf_idf.power(2) @ importance / len(weights)
    scales = np.sqrt(importance / np.where(mean_squares > 0, mean_squares, 1))
    return fit_ridge(tf_idf, targets, weights, scales)
