"""Parse cells that hold several values: vectors of numbers, and tags."""

import re
from collections.abc import Sequence

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.columns.parsing.dictionary import DictionaryColumn
from twinsvm.runtime.arrays import Array, FloatArray, IntArray

_TAG_SEPARATORS = ";|,"
_SAMPLE_SIZE = 2000
_BRACKETED = re.compile(r"\[.*\]|\(.*\)|\{.*\}", re.DOTALL)
_QUOTED = re.compile(r"""(['"])((?:\\.|(?!\1)[^\\])*)\1""")


def is_numeric_list(data_type: pa.DataType) -> bool:
    """Return whether an Arrow type is a list of numbers."""
    if not isinstance(data_type, pa.ListType | pa.LargeListType | pa.FixedSizeListType):
        return False
    element = data_type.value_type
    return bool(pa.types.is_floating(element) or pa.types.is_integer(element))


def wrap_vectors(values: FloatArray) -> Array:
    """Return the rows of a matrix as the values of one DataFrame column."""
    vectors = pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return pd.arrays.ArrowExtensionArray(vectors)


def unwrap_vectors(column: pd.Series) -> FloatArray:
    """Return the matrix that `wrap_vectors` made a column of."""
    return np.asarray(pc.list_flatten(pa.array(column))).reshape(len(column), -1)


def split_list(text: str) -> list[str] | None:
    """Return the elements of a list as Python, NumPy or JSON prints it, or None for other text.

    Examples
    --------
    >>> split_list("['a b' 'c']"), split_list("[1.5, 2]"), split_list("a, b")
    (['a b', 'c'], ['1.5', '2'], None)
    """
    if not _BRACKETED.fullmatch(text):
        return None
    if quoted := _QUOTED.findall(text):
        return [element for _, element in quoted]
    elements = text[1:-1].split("," if "," in text else None)
    return [element.strip() for element in elements if element.strip()]


def parse_vector(text: str) -> list[float] | None:
    """Return the numbers of a printed list, or None if `text` is not a list of numbers."""
    try:
        return None if (elements := split_list(text)) is None else list(map(float, elements))
    except ValueError:
        return None


def split_tags(text: str, separator: str) -> list[str]:
    """Return the distinct tags of a printed list, or of a cell that joins them by `separator`."""
    elements = split_list(text)
    tags = map(str.strip, text.split(separator) if elements is None else elements)
    return list(dict.fromkeys(filter(None, tags)))


def choose_tag_separator(values: Sequence[str]) -> str:
    """Return the separator that occurs in most of a column's distinct values."""
    return max(_TAG_SEPARATORS, key=lambda separator: sum(separator in v for v in values))


def are_tags(values: Sequence[str]) -> bool:
    """Return whether a column's distinct values are combinations of tags that recur among them.

    Examples
    --------
    >>> are_tags(["a", "b", "a;b"]), are_tags(["Lyon, France", "Nice, France", "Rome, Italy"])
    (True, False)
    """
    sample = values[:: 1 + len(values) // _SAMPLE_SIZE]
    separator = choose_tag_separator(sample)
    tag_lists = [split_tags(value, separator) for value in sample]
    lengths = set(map(len, tag_lists))
    if separator == "," and len(lengths) == 1 and split_list(sample[0]) is None:
        return False  # A fixed number of commas separates fields, as in "Smith, John".
    n_distinct = len({tag for tags in tag_lists for tag in tags})
    return max(lengths) > 1 and sum(map(len, tag_lists)) >= 2 * n_distinct


def explode_tags(column: DictionaryColumn, separator: str) -> tuple[IntArray, DictionaryColumn]:
    """Return the row index and the value of each tag. A row with no tag gives one missing value."""
    tag_lists: list[Sequence[str | None]] = [
        split_tags(value, separator) or (None,) for value in [*column.values, ""]
    ]
    codes, tags = pd.factorize(np.array([tag for each in tag_lists for tag in each], object))
    offsets = np.cumsum([0, *map(len, tag_lists)])
    by_row = pa.LargeListArray.from_arrays(offsets, codes).take(column.codes % len(tag_lists))
    entries = DictionaryColumn(tags.tolist(), np.asarray(by_row.flatten()))
    return np.asarray(pc.list_parent_indices(by_row)), entries
