"""Locate the header and the first data row in a grid of cells."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from enum import Enum, auto
from itertools import pairwise

from twinsvm.columns.parsing.dates import is_date
from twinsvm.columns.parsing.dictionary import NUMERIC_MISSING_TOKENS, normalise_text
from twinsvm.columns.parsing.numbers import parse_number
from twinsvm.columns.parsing.times import is_time
from twinsvm.io.readers.cells import (
    CellBlock,
    ReadRequest,
    get_name_key,
    make_default_names,
    make_distinct_names,
)
from twinsvm.runtime.messages import InputError, Option

HEAD_ROW_COUNT = 100
"""The number of leading rows that `detect_layout` needs."""

_MAX_PROFILED_COLUMNS = 60  # The first and last columns of a wide table represent the rest.
# The second and third header rows of Orange's .tab format.
_ORANGE_TYPE = re.compile(r"[cdst]|continuous|discrete|string|time|\S+( \S+)+|")
_ORANGE_FLAGS = {"class", "c", "meta", "m", "ignore", "i", "weight", "w", ""}

type Row = Sequence[str]


class CellType(Enum):
    """The lexical type of a cell."""

    MISSING = auto()
    VALUE = auto()
    """A number, a date or a time."""
    TEXT = auto()


def classify_cell(cell: str, request: ReadRequest) -> CellType:
    """Return the lexical type of a stripped cell."""
    if cell.lower() in NUMERIC_MISSING_TOKENS or cell in request.options.missing:
        return CellType.MISSING
    is_value = parse_number(cell) or is_date(cell) or is_time(cell)
    return CellType.VALUE if is_value else CellType.TEXT


@dataclass(frozen=True)
class TableLayout:
    """The location of a table in its grid."""

    names: list[str]
    header_rows: list[list[str]]
    """The header and any rows of units below it, as written; empty if there is no header."""
    data_start: int
    """The number of rows before the first data row."""
    column_indices: list[int] | None = None
    """The columns to read, with the label last, if the header declares their roles."""

    @property
    def has_header(self) -> bool:
        """Whether the names come from the file."""
        return bool(self.header_rows)

    def select_columns(self, block: CellBlock) -> CellBlock:
        """Return the columns of `block` that `column_indices` selects."""
        if self.column_indices is None:
            return block
        names = [block.names[index] for index in self.column_indices]
        return replace(block, names=names, columns=[block[name] for name in names])


def detect_layout(head: Sequence[Row], request: ReadRequest) -> TableLayout:
    """Return the layout of a grid from its first rows, and log the rows that are skipped."""
    rows = {i: [cell.strip() for cell in row] for i, row in enumerate(head) if "".join(row).strip()}
    if not rows:
        raise InputError("it is empty.")
    profile = _ColumnProfile(list(rows.values()), request)
    header_index = _find_header(rows, profile, request)
    if header_index is None:
        return _build_headerless_layout(rows, profile, request)

    preamble = [index + 1 for index in rows if index < header_index]
    request.log.add_rows("skipped_preamble", "Skipped text above the header", preamble)
    header = rows[header_index]
    body = {index: row for index, row in rows.items() if index > header_index}
    if len(header) == profile.width - 1 and _has_row_names(list(body.values()), profile.width):
        header = ["", *header]
    layout = TableLayout(make_distinct_names(header), [header], header_index + 1)

    types, flags = ([cell.strip() for cell in row] for row in [*head[1:3], [], []][:2])
    if header_index == 0 and _is_orange_header(types, flags):
        return _apply_orange_flags(layout, flags, request)
    first_index, *data_indices = [*body] or [0]
    data_rows = [body[index] for index in data_indices]
    if data_rows and _is_units_row(body[first_index], data_rows, layout.names, request):
        request.log.add_rows("skipped_units", "Skipped units below the header", [first_index + 1])
        return replace(layout, header_rows=[header, body[first_index]], data_start=first_index + 1)
    return layout


class _ColumnProfile:
    """Statistics of the columns of some rows, against which any one row is tested.

    Attributes
    ----------
    width : int
        The most common number of cells in a row.
    filled_count : int
        The number of non-empty cells in a complete data row.
    value_columns : set of int
        The profiled columns that hold mostly numbers, dates or times.
    """

    def __init__(self, rows: Sequence[Row], request: ReadRequest) -> None:
        width_counts = Counter(map(len, rows))
        self.width = max(width_counts, key=lambda width: (width_counts[width], width))
        self._request = request
        rows = [row for row in rows if 2 * len(row) > self.width]
        later_rows = rows[len(rows) // 2 :]  # These are below any title or header.
        self.filled_count = max(map(_count_filled, later_rows))
        self.value_columns: set[int] = set()
        self._cell_counts: dict[int, Counter[str]] = {}
        self._later_values: dict[int, list[str]] = {}
        margin = _MAX_PROFILED_COLUMNS // 2
        for j in (j for j in range(self.width) if not margin <= j < self.width - margin):
            self._cell_counts[j] = Counter(normalise_text(row[j]) for row in rows if j < len(row))
            cells = [(row[j], classify_cell(row[j], request)) for row in later_rows if j < len(row)]
            self._later_values[j] = [cell for cell, kind in cells if kind is CellType.VALUE]
            if len(self._later_values[j]) > sum(kind is CellType.TEXT for _, kind in cells):
                self.value_columns.add(j)

    def get_cells(self, row: Row, cell_type: CellType | None = None) -> dict[int, str]:
        """Return a row's non-empty cells by column index, optionally only those of one type."""
        cells = {j: row[j] for j in self._cell_counts if j < len(row) and row[j]}
        if cell_type is None:
            return cells
        return {j: c for j, c in cells.items() if classify_cell(c, self._request) is cell_type}

    def count_cell(self, column_index: int, cell: str) -> int:
        """Return how often a column contains a cell."""
        return self._cell_counts[column_index][normalise_text(cell)]

    def find_type_mismatches(self, row: Row) -> set[int]:
        """Return the value columns in which a row has text: strong evidence of a header."""
        return self.get_cells(row, CellType.TEXT).keys() & self.value_columns

    def count_recurring_text(self, row: Row) -> int:
        """Count the cells that recur in their text column: evidence of data."""
        cells = self.get_cells(row).items()
        return sum(j not in self.value_columns and self.count_cell(j, c) > 1 for j, c in cells)

    def count_unique_text(self, row: Row) -> int:
        """Count the cells that occur once in a column of recurring text: evidence of a header."""
        return sum(
            self.count_cell(j, cell) <= 1 and 2 * len(counts) <= counts.total()
            for j, cell in self.get_cells(row).items()
            if j not in self.value_columns and (counts := self._cell_counts[j])
        )

    def is_outlier(self, column_index: int, cell: str) -> bool:
        """Return whether a number is outside its column's range by more than that range."""
        numbers = _parse_numbers(self._later_values[column_index])
        if not numbers:
            return False
        low, high = min(numbers), max(numbers)
        return any(not 2 * low - high <= x <= 2 * high - low for x in _parse_numbers([cell]))

    def is_full(self, row: Row) -> bool:
        """Return whether a row fills more than half as many cells as a complete row."""
        return 2 * _count_filled(row) > self.filled_count

    def is_data(self, row: Row) -> bool:
        """Return whether a row is full, has evidence of data, and has no type mismatch."""
        has_evidence = self.get_cells(row, CellType.VALUE) or self.count_recurring_text(row)
        return self.is_full(row) and bool(has_evidence) and not self.find_type_mismatches(row)

    def is_title(self, row: Row) -> bool:
        """Return whether a row is a comment or a single text, in a form that data cannot have."""
        first_cell = next(filter(None, row))
        is_single_cell = _count_filled(row) == 1 < self.filled_count
        is_comment = first_cell.startswith("# ") and not self.is_full(row)
        is_text = classify_cell(first_cell, self._request) is CellType.TEXT
        is_malformed = len(row) < self.width or bool(self.find_type_mismatches(row))
        is_unusable = is_malformed or self._request.is_training  # Training needs a label too.
        return is_comment or (is_single_cell and is_text and is_unusable)


def _parse_numbers(cells: Iterable[str]) -> list[float]:
    """Return the numbers among `cells`. An ambiguous mark, as in 1.234, is read as decimal."""
    return [min(parsed.values(), key=abs) for cell in cells if (parsed := parse_number(cell))]


def _count_filled(row: Row) -> int:
    return sum(map(bool, row))


def _get_extent(row: Row) -> int:
    """Return a row's length without its trailing empty cells."""
    return max((index + 1 for index, cell in enumerate(row) if cell), default=0)


def _find_header(
    rows: dict[int, list[str]], profile: _ColumnProfile, request: ReadRequest
) -> int | None:
    """Return the index of the header, or None if there is none."""
    header_row = request.options.header_row
    if header_row is not None:
        if header_row and header_row - 1 not in rows:
            raise InputError(
                t"{Option('header_row')} is {header_row}, but that row is empty or past the end."
            )
        return header_row - 1 if header_row else None

    index = _select_header_candidate(rows, profile)
    if required := request.required_names:
        for other_index, row in rows.items():
            names = {cell for cell in row if get_name_key(cell) in required}
            # Data can contain any number, so numeric names count only as a complete set.
            is_complete = other_index == index and set(map(get_name_key, names)) == required
            text_count = sum(classify_cell(name, request) is not CellType.VALUE for name in names)
            if is_complete or 2 * text_count > len(required):
                return other_index

    row, layout = rows[index], request.training_layout
    if layout and not layout.has_header and not profile.find_type_mismatches(row):
        return None
    if any(map(request.is_requested, profile.get_cells(row, CellType.TEXT).values())):
        return index
    is_header = _test_header(row, profile)
    if is_header is None:
        raise InputError(
            t"row {index + 1} could be the header or data. Pass {Option('header_row', index + 1)} "
            t"if it names the columns, or {Option('header_row', 0)} if no row does."
        )
    if is_header and profile.get_cells(row, CellType.VALUE):
        request.log.add(
            "numeric_header",
            t"Row {index + 1} is read as the header. If it is data, pass "
            t"{Option('header_row', 0)}.",
        )
    return index if is_header else None


def _select_header_candidate(rows: dict[int, list[str]], profile: _ColumnProfile) -> int:
    """Return the row with the most distinct cells, of those down to the first data row.

    That data row is a candidate only if it is the first full row, as a header of numbers would be.
    """
    candidates: list[int] = []
    for index, row in rows.items():
        # Numbers directly above a row of names, such as column numbers, are not the first data.
        next_row = rows.get(index + 1, [])
        is_above_names = len(profile.find_type_mismatches(next_row)) > 1 and not profile.get_cells(
            next_row, CellType.VALUE
        )
        is_data = profile.is_data(row) and not is_above_names
        if is_data and any(profile.is_full(rows[earlier]) for earlier in candidates):
            break
        candidates.append(index)
        if is_data or (not profile.value_columns and _count_filled(row) >= profile.filled_count):
            break

    def score_candidate(index: int) -> tuple[bool, int, bool]:
        row = rows[index]
        has_table_shape = profile.is_full(row) and _get_extent(row) <= profile.width
        return has_table_shape, len(set(row) - {""}), not profile.get_cells(row, CellType.VALUE)

    return max(candidates, key=score_candidate)


def _test_header(row: Row, profile: _ColumnProfile) -> bool | None:
    """Return whether a row names the columns, or None if the evidence conflicts."""
    values = profile.get_cells(row, CellType.VALUE)
    mismatch_count = len(profile.find_type_mismatches(row))
    recurring_count, unique_count = (
        profile.count_recurring_text(row),
        profile.count_unique_text(row),
    )
    if profile.is_title(row) and not mismatch_count:
        return False
    if not values:
        if mismatch_count or not recurring_count or unique_count > recurring_count:
            return True
        return False if 4 * unique_count <= recurring_count else None
    is_pandas_default = len(row) > 2 and list(row) == list(map(str, range(len(row))))
    if mismatch_count >= len(values) or is_pandas_default:
        return True
    # Years and wavelengths are names too. They form a series, or are unlike their columns' values.
    numbers = _parse_numbers(values.values())
    steps = {later - earlier for earlier, later in pairwise(numbers)}
    is_monotonic = len(numbers) > 2 and (min(steps) > 0 or max(steps) < 0)
    is_series = is_monotonic and (mismatch_count or len(numbers) > 5 or steps == {1})
    are_outliers = len(values) > 1 and all(profile.is_outlier(*item) for item in values.items())
    if (mismatch_count or unique_count) and not recurring_count and (is_series or are_outliers):
        return True
    return None if mismatch_count else False


def _build_headerless_layout(
    rows: dict[int, list[str]], profile: _ColumnProfile, request: ReadRequest
) -> TableLayout:
    first_index = next((i for i, row in rows.items() if not profile.is_title(row)), min(rows))
    titles = [index + 1 for index in rows if index < first_index]
    width = max(profile.width, *(_get_extent(row) for i, row in rows.items() if i >= first_index))
    request.log.add("no_header", "There is no header row, so the columns are named by position.")
    request.log.add_rows("skipped_preamble", "Skipped a title above the table", titles)
    return TableLayout(make_default_names(width), [], first_index if titles else 0)


def _has_row_names(rows: Sequence[Row], width: int) -> bool:
    """Return whether the first column names the rows. R writes no header above such a column."""
    is_complete = all(len(row) == width for row in rows) and any(row[-1] for row in rows)
    return is_complete and len({row[0] for row in rows}) == len(rows)


def _is_units_row(
    row: Row, data_rows: Sequence[Row], names: Sequence[str], request: ReadRequest
) -> bool:
    """Return whether a row has units, such as "cm" or "-", above the numbers of `data_rows`."""
    profile = _ColumnProfile(data_rows, request)
    cells = profile.get_cells(row)
    has_data_cell = any(profile.count_cell(*item) for item in cells.items())
    if len(names) < 2 or not cells or has_data_cell or profile.get_cells(row, CellType.VALUE):
        return False
    if set(cells.values()) == {"-"}:
        return cells.keys() <= profile.value_columns
    mismatches = profile.find_type_mismatches(row)
    if request.training_layout and request.required_names:  # Any text is valid as a category.
        keys = {get_name_key(names[j]) for j in mismatches if j < len(names)}
        if keys.isdisjoint(request.training_layout.numeric_names):
            return False
    return len(mismatches) > 1 or mismatches == cells.keys()


def _is_orange_header(types: Row, flags: Row) -> bool:
    has_types = all(map(_ORANGE_TYPE.fullmatch, types))
    has_flags = {"class", "c"}.intersection(flags) and _ORANGE_FLAGS.issuperset(flags)
    is_explicit = "" in flags or {"continuous", "discrete"}.intersection(types)
    return has_types and bool(has_flags and is_explicit) and len(types) == _count_filled(types) > 1


def _apply_orange_flags(layout: TableLayout, flags: Row, request: ReadRequest) -> TableLayout:
    """Skip the rows of types and flags, and make the column flagged "class" the last."""
    request.log.add_rows("skipped_units", "Skipped Orange's types and flags", [2, 3])
    flag_initials = {name: flag[:1] for name, flag in zip(layout.names, flags, strict=False)}
    non_features = [name for name, initial in flag_initials.items() if initial not in ("", "c")]
    indices = request.select_columns(layout.names, non_features)
    indices.sort(key=lambda index: flag_initials.get(layout.names[index]) == "c")
    return replace(layout, data_start=3, column_indices=indices)
