"""Split free text into words and terms."""

import re
from collections.abc import Sequence
from itertools import pairwise

import numpy as np

# Thai, Japanese and Chinese have no spaces between words, so each character is one token.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_COMBINING_MARKS = "\u0300-\u036f\u0900-\u0dff"  # Accents and Indic vowel signs, which \w lacks.
_WORD = re.compile(rf"[{_UNSPACED}]|[^\s{_UNSPACED}]+")
_TOKEN = re.compile(rf"[{_UNSPACED}!?]|(?:[^\W{_UNSPACED}]+|[{_COMBINING_MARKS}])+")
_MAX_PHRASES = 30


def extract_terms(text: str) -> list[str]:
    """Return the lower-case unigrams of `text`, then its bigrams.

    Examples
    --------
    >>> extract_terms("Not good!")
    ['not', 'good', '!', 'not good', 'good !']
    """
    tokens = _TOKEN.findall(text.casefold())
    return tokens + [f"{first} {second}" for first, second in pairwise(tokens)]


def count_mean_words(values: Sequence[str]) -> float:
    """Return the mean word count of a sample of a column's distinct values."""
    sample = values[:: 1 + len(values) // 500]
    return float(np.mean([len(_WORD.findall(value)) for value in sample]))


def are_sentences(values: Sequence[str]) -> bool:
    """Return whether a column has many distinct values, of three or more words on average."""
    return len(values) > _MAX_PHRASES and count_mean_words(values) >= 3
