"""Escape the CSV cells that a spreadsheet would evaluate as formulas, and undo that escape."""

from collections.abc import Iterable

import pyarrow as pa
import pyarrow.compute as pc

# Existing apostrophes are part of the pattern, so that the escape has an exact inverse.
_FORMULA = r"'*(?:[\t\r]|[\pZ\pC]*[-+=@＝＋－＠])"
_SIGNED_NUMBER = r"^ *(?:[-+]+|[-+][0-9.,]+(?:[eE][-+]?[0-9]+)?%?) *$"
_OUTPUT_COLUMNS = {"prediction", "given_label", "suggested_label", "suspicion", "source_row"}


def escape_formulas(cells: pa.Array) -> tuple[pa.Array, int]:
    """Prefix an apostrophe to each formula. Return the strings and the number escaped.

    Examples
    --------
    >>> escaped, count = escape_formulas(pa.array(["=1+1", "-1", "+1"]))
    >>> escaped.to_pylist(), count
    (["'=1+1", '-1', '+1'], 1)
    """
    is_formula = pc.and_not(
        pc.match_substring_regex(cells, f"^{_FORMULA}"),
        pc.match_substring_regex(cells, _SIGNED_NUMBER),
    )
    escaped = pc.if_else(is_formula, pc.binary_join_element_wise("'", cells, ""), cells)
    return escaped, pc.sum(is_formula, min_count=0).as_py()


def unescape_formulas(cells: pa.Array) -> pa.Array:
    """Remove the apostrophes that `escape_formulas` added."""
    is_escaped = pc.match_substring_regex(cells, f"^'{_FORMULA}")
    return pc.if_else(is_escaped, pc.utf8_slice_codeunits(cells, 1), cells)


def is_twinsvm_output(names: Iterable[str]) -> bool:
    """Return whether a header has a column that `predict` or `audit` adds.

    In any other file an apostrophe is part of the cell.
    """
    return not _OUTPUT_COLUMNS.isdisjoint(names)
