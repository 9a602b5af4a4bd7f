"""Read a training table: features, labels, weights, groups and times."""

import difflib
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import get_args

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse

from twinsvm.columns.findings import Finding, FindingLog
from twinsvm.columns.frames import TableLike
from twinsvm.columns.labels import (
    Labels,
    Task,
    find_numeric_targets,
    read_labels,
    read_labels_unless_measured,
    read_numeric_targets,
)
from twinsvm.columns.parsing.column_parser import ColumnParser
from twinsvm.columns.parsing.dictionary import cast_to_string, normalise_text
from twinsvm.columns.parsing.formats import ColumnFormat
from twinsvm.columns.parsing.table_parser import TableParser
from twinsvm.columns.schema import Kind, Origin, read_times
from twinsvm.io.readers.cells import CellBlock, ReadOptions, ReadRequest, make_default_names
from twinsvm.io.readers.sources import Source, get_source_name, read_blocks
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.memory import format_size, get_memory_budget
from twinsvm.runtime.messages import InputError, Option, prefix_errors

# A sparse file becomes a DataFrame if it has at least this density, and at most this width.
_MIN_DENSITY = 0.25
_MAX_DENSE_WIDTH = 5000


@dataclass(frozen=True, kw_only=True)
class ColumnRoles:
    """The role of each column that the user names. A column is a name, or a position from 1."""

    target: str | None = None
    ignore: Sequence[str] = ()
    categorical: Sequence[str] = ()
    text: Sequence[str] = ()
    numeric: Sequence[str] = ()
    group: str | None = None
    weight: str | None = None
    time: str | None = None
    ids: Sequence[str] = ()
    """Columns that identify the rows in the output, and are not features."""
    task: Task | None = None
    """Whether the target holds classes or numbers. None takes classes, but no measurement."""
    allow_regression: bool = False
    """Whether, with no `task`, a target of measurements is read as numbers."""

    def get_columns(self) -> tuple[str, ...]:
        """Return every column that has a role, as the user wrote it."""
        single = filter(None, (self.target, self.group, self.weight, self.time))
        return *single, *self.ignore, *self.categorical, *self.text, *self.numeric, *self.ids


@dataclass(frozen=True)
class LabelledTable:
    """The rows of a table that have a label."""

    X: TableLike
    """A DataFrame of parsed columns, or a sparse matrix."""
    y: Array
    """The labels, or a regression's targets as floats."""
    task: Task
    weights: FloatArray | None
    groups: IntArray | None
    times: FloatArray | None
    column_kinds: dict[str, Kind]
    """The kinds that the user declared."""
    row_indices: IntArray
    """Each row's index among all the data rows, labelled or not."""
    cells: CellBlock
    """The same rows unparsed, with their row numbers."""
    id_columns: list[str]
    origin: Origin
    excluded_columns: dict[str, str]
    """The columns that the user excluded from the features, each with the reason."""
    findings: list[Finding]

    @property
    def target(self) -> str:
        """The name of the label column."""
        return self.origin.target

    @cached_property
    def classes(self) -> list[str | int]:
        """The sorted labels, which `origin.spellings` gives as the file writes them."""
        return sorted(set(self.y.tolist()))


def load_labelled(
    source: Source,
    target: str | None = None,
    *,
    encoding: str | None = None,
    task: Task | None = None,
) -> tuple[TableLike, Array]:
    """Read the features and the labels of a file, as the command line does.

    The formats, and the handling of irregular rows, are described in docs/files.md.

    Parameters
    ----------
    source : str or path
        The file, "-" for standard input, or "example:NAME" for a built-in table.
    target : str, default=None
        The label column's name, or its position from 1. None is the last column.
    encoding : str, default=None
        The name of a text file's encoding, such as "cp1252". None accepts UTF-8, or UTF-16 with its
        byte-order mark.
    task : {"classification", "regression"}, default=None
        Whether the label column holds classes or numbers. None reads measurements, such as prices,
        as numbers, and anything else as classes.

    Returns
    -------
    X : DataFrame, array or sparse matrix of shape (n_samples, n_columns)
        The other columns, as `AutoSVM` and `Prepared` take them. A sparse result follows
        scikit-learn's `sparse_interface` setting.
    y : ndarray of shape (n_samples,)
        The labels, or a regression's numbers. Rows that have none are left out of both X and y.

    Examples
    --------
    >>> from twinsvm.io.tables import load_labelled
    >>> X, y = load_labelled("example:iris", target="species")
    >>> X.shape, y[:2].tolist()
    ((150, 4), ['setosa', 'setosa'])
    """
    if task not in (None, *get_args(Task.__value__)):
        raise InputError(
            t"{Option('task')} is {task!r}; expected 'classification' or 'regression'."
        )
    roles = ColumnRoles(target=target, task=task, allow_regression=True)
    table = read_labelled_table(source, roles, ReadOptions(encoding=encoding))
    if sparse.issparse(table.X):
        from sklearn import get_config  # The import is slow, and a dense table does not need it.

        if get_config()["sparse_interface"] == "spmatrix":
            return sparse.csr_matrix(table.X), table.y
    return table.X, table.y


def read_labelled_table(
    source: Source, roles: ColumnRoles | None = None, options: ReadOptions | None = None
) -> LabelledTable:
    """Read a whole table, assign its columns their roles, and drop the rows that have no label."""
    roles = roles or ColumnRoles()
    request = ReadRequest(options or ReadOptions(), FindingLog(), roles.get_columns())
    with prefix_errors(get_source_name(source)):
        return _build_table(_concatenate_blocks(read_blocks(source, request)), roles, request)


def create_parser(cells: CellBlock, request: ReadRequest) -> TableParser:
    """Return the parser for the columns of the file that `cells` comes from."""
    options = request.options
    return TableParser(
        log=request.log,
        given=ColumnFormat(options.decimal, options.dates),
        missing=options.missing,
        separator=cells.separator,
        from_file=True,
    )


def find_column(names: Sequence[str], reference: str, option: Option) -> str:
    """Return the column that a name or a position (from 1, or from -1 at the end) refers to."""
    matches = [name for name in names if name == reference]
    matches = matches or [n for n in names if normalise_text(n) == normalise_text(reference)]
    if len(matches) == 1:
        return matches[0]
    number = {"first": "1", "last": "-1"}.get(reference, reference)
    if re.fullmatch(r"-?[0-9]{1,9}", number):
        if 0 < abs(position := int(number)) <= len(names):
            return names[position - (position > 0)]
        raise InputError(t"{option} is {reference}, but the columns count from 1 to {len(names)}.")
    hint = f"It has {format_values(names, 20)}."
    if similar := matches or difflib.get_close_matches(reference, names, 1):
        hint = f"Did you mean {quote_value(similar[0])}?"
    raise InputError(t"it has no column {quote_value(reference)}, which {option} names. {hint}")


def get_used_column_names(cells: CellBlock) -> list[str]:
    """Return the column names, except those of unnamed empty columns such as margins."""
    default_names = make_default_names(len(cells.names))
    return [
        name
        for name, default_name, column in zip(
            cells.names, default_names, cells.columns, strict=True
        )
        if name != default_name or column.null_count < len(column)
    ]


def get_cell_text(cells: CellBlock, names: Sequence[str]) -> dict[str, Array]:
    """Return columns as the file's own text, with None for an empty cell."""
    return {name: np.array(cast_to_string(cells[name]).to_pylist(), object) for name in names}


def zero_missing_entries(
    matrix: sparse.csr_array, row_numbers: IntArray, log: FindingLog
) -> sparse.csr_array:
    """Replace NaN by 0 in place, since a sparse model has no missing values, and log the rows."""
    entries = np.flatnonzero(np.isnan(matrix.data))
    row_indices = np.unique(matrix.indptr.searchsorted(entries, "right") - 1)
    log.add_rows("sparse_nan", "NaN in sparse data is read as 0", row_numbers[row_indices])
    matrix.data[entries] = 0
    return matrix


def _concatenate_blocks(blocks: Iterable[CellBlock]) -> CellBlock:
    parts, byte_count, max_bytes = [], 0, get_memory_budget()
    for block in blocks:
        parts.append(block)
        byte_count += sum(column.nbytes + 8 * len(column) for column in block.columns)
        byte_count += 0 if block.matrix is None else 12 * block.matrix.nnz
        if byte_count > max_bytes:
            raise InputError(
                f"its first {block.row_numbers[-1]:,} rows take {format_size(byte_count)}, half of "
                "this machine's memory. Train on a sample of the rows."
            )
    matrix = weights = None
    if parts[0].matrix is not None:
        width = max(part.matrix.shape[1] for part in parts)
        for part in parts:
            part.matrix.resize(len(part.row_numbers), width)
        matrix = sparse.vstack([part.matrix for part in parts], "csr")
    if any(part.weights is not None for part in parts):
        weights = np.concatenate(
            [np.ones(len(p.row_numbers)) if p.weights is None else p.weights for p in parts]
        )
    return replace(
        parts[0],
        columns=list(map(pa.chunked_array, zip(*(part.columns for part in parts), strict=True))),
        row_numbers=np.concatenate([part.row_numbers for part in parts]),
        matrix=matrix,
        weights=weights,
        is_complete=None,
    )


def _build_table(cells: CellBlock, roles: ColumnRoles, request: ReadRequest) -> LabelledTable:
    names, log = get_used_column_names(cells), request.log
    if len(names) < 1 + (cells.matrix is None):
        raise InputError(
            t"it has only one column, {format_values(names)}, and needs features and a label. If "
            t"it has an unusual separator, set {Option('separator')}."
        )
    group = roles.group and find_column(names, roles.group, Option("group"))
    weight = roles.weight and find_column(names, roles.weight, Option("weight"))
    time = roles.time and find_column(names, roles.time, Option("time"))
    id_columns = [find_column(names, name, Option("id")) for name in roles.ids]
    ignored = [find_column(names, name, Option("ignore")) for name in roles.ignore]
    excluded = dict.fromkeys(id_columns, "it identifies the rows")
    excluded |= dict.fromkeys(ignored, "it is ignored on request")
    excluded |= {n: f"it holds the {s}" for n, s in ((group, "groups"), (weight, "weights")) if n}
    target = _find_target(cells, roles.target, {*excluded, time}, log)
    features = [name for name in names if name != target and name not in excluded]
    declared_kinds = _resolve_kinds(names, roles)
    kinds = {name: kind for name, kind in declared_kinds.items() if name in features}
    parser = create_parser(cells, request)

    def create_column_parser(name: str) -> ColumnParser:
        return parser.create_column_parser(name, cells[name], cells.row_numbers)

    labels = _read_classes(create_column_parser(target), roles, declared_kinds.get(target))
    is_labelled = labels.present if labels else find_numeric_targets(create_column_parser(target))
    cells = cells.filter_rows(is_labelled)
    first_index = None
    if cells.matrix is not None:
        first_index = int(cells.matrix.shape[1] > 1 and not (cells.matrix.indices == 0).any())
        X, kinds = _convert_matrix(cells, first_index, log), {}
    elif features:
        X = parser.parse_frame(cells.get_columns(features), cells.row_numbers, kinds)
    else:
        raise InputError("no feature column remains. Ignore fewer columns.")

    # The features come first, since they decide the decimal mark of an ambiguous number.
    target_parser = create_column_parser(target)
    y = labels.values if labels else read_numeric_targets(target_parser)
    return LabelledTable(
        X=X,
        y=y,
        task="classification" if labels else "regression",
        weights=_parse_weights(create_column_parser(weight)) if weight else cells.weights,
        groups=_parse_groups(create_column_parser(group)) if group else None,
        times=_parse_times(create_column_parser(time)) if time else None,
        column_kinds=kinds,
        row_indices=np.flatnonzero(is_labelled),
        cells=cells,
        id_columns=id_columns,
        origin=Origin(
            target=target,
            columns=tuple(cells.names),
            has_header=cells.has_header,
            separator=cells.separator,
            quote=cells.quote,
            missing=request.options.missing,
            spellings=labels.spellings if labels else (),
            first_index=first_index,
            target_format=target_parser.format,
        ),
        excluded_columns=excluded,
        findings=log.findings,
    )


def _read_classes(column: ColumnParser, roles: ColumnRoles, kind: Kind | None) -> Labels | None:
    """Return the labels of a target column of the declared `kind`, or None for a regression."""
    if roles.task == "regression":
        if kind == "category":
            raise InputError(
                t"{Option('categorical')} makes classes of column {quote_value(column.name)}, but "
                t"{Option('task', 'regression')} needs numbers. Give one of them."
            )
        return None
    is_categorical = kind == "category" or roles.task == "classification"
    if roles.allow_regression and not is_categorical:
        if kind == "number":
            return None
        labels = read_labels_unless_measured(column)
    else:
        labels = read_labels(column, is_categorical=is_categorical)
    if labels:
        column.log.add_rows(
            "no_label", "Left out for having no label", column.rows[~labels.present]
        )
    return labels


def _find_target(
    cells: CellBlock, reference: str | None, reserved: set[str | None], log: FindingLog
) -> str:
    """Return the label column: the one that the user names, or else the last with no role."""
    names = get_used_column_names(cells)
    if reference:
        target = find_column(names, reference, Option("target"))
        if target in reserved:
            raise InputError(
                f"column {quote_value(target)} cannot be the label and have another role."
            )
        return target
    target = next((name for name in reversed(names) if name not in reserved), names[-1])
    if cells.matrix is not None:
        return target
    description = "the last column" if target == names[-1] else "the last free column"
    log.add(
        "default_target",
        t"The label is {description}, {quote_value(target)}; {Option('target')} selects another.",
    )
    if not cells.has_header and target == f"column {len(cells.names)}":
        # A file without a header has its label first as often as last.
        first_count, last_count = (len(cells[name].unique()) for name in (cells.names[0], target))
        if 1 < first_count <= last_count:
            log.add(
                "default_target",
                t"The first column has only {first_count} values; if it is the label, pass "
                t"{Option('target', '1')}.",
            )
    return target


def _resolve_kinds(names: Sequence[str], roles: ColumnRoles) -> dict[str, Kind]:
    declarations: tuple[tuple[Option, Sequence[str], Kind], ...] = (
        (Option("categorical"), roles.categorical, "category"),
        (Option("text"), roles.text, "text"),
        (Option("numeric"), roles.numeric, "number"),
    )
    kinds: dict[str, Kind] = {}
    for option, references, kind in declarations:
        for name in (find_column(names, reference, option) for reference in references):
            if kinds.setdefault(name, kind) != kind:
                raise InputError(f"column {quote_value(name)} is given two kinds. Choose one.")
    return kinds


def _convert_matrix(cells: CellBlock, first_index: int, log: FindingLog) -> TableLike:
    matrix = cells.matrix[:, first_index:]
    height, width = matrix.shape
    if width > _MAX_DENSE_WIDTH or matrix.nnz < _MIN_DENSITY * height * width:
        return zero_missing_entries(matrix, cells.row_numbers, log)
    names = [f"feature {index + first_index}" for index in range(width)]
    return pd.DataFrame(matrix.toarray(), columns=names)


def _parse_weights(column: ColumnParser) -> FloatArray:
    weights = column.parse_numbers()
    if (is_invalid := ~(weights >= 0)).any():
        raise InputError(
            f"row {column.rows[is_invalid.argmax()]}, column {quote_value(column.name)}: a weight "
            "must be a number, 0 or more. Correct it."
        )
    return weights


def _parse_groups(column: ColumnParser) -> IntArray:
    groups = column.parse_categories()
    is_missing = groups.codes < 0
    message = f"With no {quote_value(column.name)}, a row is its own group"
    column.log.add_rows("missing_group", message, column.rows[is_missing])
    return np.where(is_missing, len(groups.values) + np.cumsum(is_missing), groups.codes)


def _parse_times(column: ColumnParser) -> FloatArray:
    times = read_times(column)
    message = f"With no {quote_value(column.name)}, a row is trained on and never scored"
    column.log.add_rows("missing_time", message, column.rows[np.isnan(times)])
    return times
