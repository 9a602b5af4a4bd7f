"""Dictionary-encoded strings: their missing-value tokens, and the spellings of one value."""

import math
import re
import unicodedata
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from twinsvm.runtime.arrays import Array, BoolArray, IntArray

MISSING_TOKENS = frozenset(
    [
        *("", "?", "<null>", "\\n", "#n/a", "#div/0!", "#value!", "#ref!", "#num!", "#name?"),
        *("#null!", "#spill!", "#calc!", "#field!", "#blocked!", "#connect!", "#busy!"),
        *("#unknown!", "#getting_data"),
    ]
)
"""The tokens for a missing value in any column, in lower case."""

NUMERIC_MISSING_TOKENS = MISSING_TOKENS | {
    *("na", "n/a", "n.a.", "<na>", "nan", "nat", "null", "none", "nil", "missing", "unknown"),
    *("-", "--", "–", "—", ".", "..", "inf", "+inf", "-inf", "infinity", "-infinity", "∞"),
}
"""The tokens for a missing value among numbers or dates. Among strings they are categories."""

_WHITESPACE = " \t\r\n\0\xa0\u202f\u3000\u200b\ufeff"
_EXACT_TEXT_TYPES = frozenset([str, int, np.str_, np.int64])  # Arrow formats these as `str` does.
_INTEGER = re.compile(r"([-+]?(?:0|[1-9][0-9]{0,17}))(?:[.,]0{1,2}|\.0*)?")
_FRACTION = re.compile(r"[-+]?[0-9]*[.,][0-9]+")
# A second spelling is a distinct value if it has this fraction and this count of the value's rows.
_MIN_VARIANT_FRACTION, _MIN_VARIANT_COUNT = 0.1, 3


def add_user_tokens(tokens: frozenset[str], user_tokens: Iterable[str]) -> frozenset[str]:
    """Return missing-value `tokens` with the user's own, in lower case."""
    return tokens | {token.strip().lower() for token in user_tokens}


def get_string_tokens(user_tokens: Iterable[str], *, is_declared: bool) -> frozenset[str]:
    """Return the tokens for a missing value among strings. A declared category may be "?"."""
    return add_user_tokens(MISSING_TOKENS - {"?"} if is_declared else MISSING_TOKENS, user_tokens)


def _trim_cell(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip(_WHITESPACE)


def normalise_text(text: str) -> str:
    """Return `text` case-folded, with normalised whitespace and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def get_strict_key(value: str) -> str | int:
    """Return a key that ignores whitespace, Unicode form and a final full stop.

    1, +1 and 1.0 have the same key.
    """
    text = " ".join(unicodedata.normalize("NFKC", value).split()).replace("−", "-")
    if text.endswith(".") and text[-2:-1].isalnum():  # As in the Adult test set's ">50K.".
        text = text[:-1]
    match = _INTEGER.fullmatch(text)
    return int(match[1]) if match else text


def get_loose_key(value: str) -> str | int | float:
    """Return a key that also ignores case, and the trailing zeros of a fraction.

    Examples
    --------
    >>> get_loose_key("YES ") == get_loose_key("Yes"), get_loose_key("007") == get_loose_key("7")
    (True, False)
    """
    key = get_strict_key(value)
    if isinstance(key, int):
        return key
    return float(key.replace(",", ".")) if _FRACTION.fullmatch(key) else key.casefold()


class MergedSpellings(NamedTuple):
    """The result of `DictionaryColumn.merge_spellings`."""

    column: DictionaryColumn
    merged: list[list[str]]
    """The sets of spellings that became one value, each with its most frequent first."""
    distinct: list[list[str]]
    """The sets of spellings that have one loose key, but remain distinct values."""


@dataclass(frozen=True)
class DictionaryColumn:
    """A column as its distinct strings and a code per row, so that each string is parsed once."""

    values: list[str]
    codes: IntArray
    """Each row's index in `values`, or -1 for a missing value."""

    @classmethod
    def from_arrow(cls, cells: pa.Array, missing: frozenset[str]) -> DictionaryColumn:
        """Encode `cells` without their outer whitespace, and mask the tokens in `missing`."""
        is_declared = pa.types.is_dictionary(cells.type)
        if pa.types.is_nested(cells.type):
            cells = cast_to_string(cells)
        encoded = cells if is_declared else cells.dictionary_encode()
        if isinstance(encoded, pa.ChunkedArray):
            encoded = encoded.combine_chunks()
        strings = cast_to_string(encoded.dictionary).to_pylist()
        values = [_trim_cell(text or "") for text in strings]
        column = cls(values, np.asarray(encoded.indices.cast(pa.int32()).fill_null(-1)))
        if is_declared:  # A declared category may have no rows.
            column = column._filter_values(column.count_values() > 0)
        return column.merge_by_key(column.values).mask_values(missing)

    @classmethod
    def from_objects(
        cls, cells: Sequence[object], missing: frozenset[str]
    ) -> DictionaryColumn | None:
        """Encode strings, integers, None and NaN as `from_arrow` does, or else return None."""
        value_codes: dict[str, int] = {}
        codes = []
        for cell in cells:
            if type(cell) in _EXACT_TEXT_TYPES:
                text = _trim_cell(str(cell))
            elif cell is None or cell is pd.NA or (isinstance(cell, float) and math.isnan(cell)):
                text = ""
            else:
                return None
            is_missing = text.lower() in missing
            codes.append(-1 if is_missing else value_codes.setdefault(text, len(value_codes)))
        return cls(list(value_codes), np.array(codes, np.intp))

    def __getitem__(self, rows: IntArray | slice) -> DictionaryColumn:
        return DictionaryColumn(self.values, self.codes[rows])

    @property
    def is_empty(self) -> bool:
        """Whether every row's value is missing."""
        return bool(self.codes.item(0) < 0 and self.codes.max() < 0)

    def find_row(self, code: int) -> int:
        """Return the index of the first row that holds the value `code`."""
        return int((self.codes == code).argmax())

    def count_values(self) -> IntArray:
        """Return the number of rows that hold each value."""
        return np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]

    def expand_to_rows(self, per_value: Array, fill_value: object) -> Array:
        """Convert one entry per value to one per row, with `fill_value` for a missing value."""
        return np.append(per_value, np.array([fill_value], per_value.dtype))[self.codes]

    def mask_values(self, missing: frozenset[str]) -> DictionaryColumn:
        """Return the column with the lower-case tokens in `missing` as missing values."""
        return self._filter_values(np.array([v.lower() not in missing for v in self.values], bool))

    def _filter_values(self, is_kept: BoolArray) -> DictionaryColumn:
        if is_kept.all():
            return self
        values = [value for value, keep in zip(self.values, is_kept, strict=True) if keep]
        new_codes = np.where(is_kept, np.cumsum(is_kept) - 1, -1)
        return DictionaryColumn(values, self.expand_to_rows(new_codes, -1))

    def merge_by_key(self, keys: Sequence[Hashable]) -> DictionaryColumn:
        """Replace the values that share a key by the most frequent of them."""
        if len(set(keys)) == len(keys):
            return self
        groups = self._group_by_key(keys)
        new_codes = np.empty(len(keys), np.intp)
        for code, members in enumerate(groups):
            new_codes[members] = code
        values = [self.values[members[0]] for members in groups]
        return DictionaryColumn(values, self.expand_to_rows(new_codes, -1))

    def merge_spellings(self) -> MergedSpellings:
        """Merge the spellings of one value, such as a rare YES among Yes.

        Several frequent spellings, such as the genotypes AA, Aa and aa, remain distinct. So do the
        numbers in a column of decimal codes, such as 250.1 and 250.10.
        """
        keys: list[Hashable] = [get_loose_key(value) for value in self.values]
        if len(set(keys)) == len(keys):
            return MergedSpellings(self, [], [])
        has_decimal_codes = any(isinstance(key, float) for key in keys)
        counts, distinct = self.count_values(), []
        for members in self._group_by_key(keys):
            spellings = [self.values[member] for member in members]
            is_code = has_decimal_codes and not isinstance(keys[members[0]], str)
            forms = [text if is_code else get_strict_key(text) for text in spellings]
            if len(set(forms)) == 1:
                continue
            sizes = np.bincount([forms.index(form) for form in forms], counts[members])
            second, first = np.sort(sizes)[-2:]
            min_size = max(_MIN_VARIANT_FRACTION * sizes.sum(), min(_MIN_VARIANT_COUNT, first))
            if is_code or second >= min_size:
                distinct.append(spellings)
                for member, form in zip(members, forms, strict=True):
                    keys[member] = (form,)
        merged = [
            [self.values[i] for i in group] for group in self._group_by_key(keys) if group[1:]
        ]
        return MergedSpellings(self.merge_by_key(keys), merged, distinct)

    def _group_by_key(self, keys: Sequence[Hashable]) -> list[list[int]]:
        """Return the indices of the values that share each key, most frequent first."""
        groups: dict[Hashable, list[int]] = {}
        for index in np.argsort(-self.count_values(), kind="stable").tolist():
            groups.setdefault(keys[index], []).append(index)
        return list(groups.values())

    def to_categorical(self) -> pd.Categorical:
        """Return the column as a pandas Categorical, whose values are not parsed again."""
        return pd.Categorical.from_codes(self.codes, pd.Index(self.values, object), validate=False)


class SpellingIndex:
    """Finds a string among known values: exactly, by strict key, then if `loose` by loose key."""

    def __init__(self, known: Sequence[str], *, loose: bool = True) -> None:
        key_functions: list[Callable[[str], Hashable]] = [str, get_strict_key]
        if loose:
            key_functions.append(get_loose_key)
        entries = list(enumerate(known))[::-1]  # The first value with a key takes precedence.
        self._indices = [
            (get_key, {get_key(value): index for index, value in entries})
            for get_key in key_functions
        ]

    def find_index(self, value: str) -> int:
        """Return the index of `value` among the known values, or -1."""
        for get_key, indices in self._indices:
            if (index := indices.get(get_key(value))) is not None:
                return index
        return -1


def cast_to_string(cells: pa.Array) -> pa.Array:
    """Convert a column of any Arrow type to strings."""
    if pa.types.is_nested(cells.type):
        return pa.array([None if v is None else str(v) for v in cells.to_pylist()], pa.string())
    if pa.types.is_floating(cells.type):
        cells = pc.if_else(pc.is_nan(cells), None, cells)
        is_integer = pc.and_(pc.equal(pc.floor(cells), cells), pc.less(pc.abs(cells), 2.0**63))
        # Arrow formats a large integral float with an exponent, which would corrupt an id.
        integers = pc.if_else(is_integer, cells, None).cast(pa.int64(), safe=False)
        return pc.coalesce(integers.cast(pa.string()), cells.cast(pa.string()))
    if pa.types.is_timestamp(cells.type):
        return pc.replace_substring_regex(cells.cast(pa.string()), r"( 00:00:00)?\.0+$", "")
    return cells.cast(pa.string())
