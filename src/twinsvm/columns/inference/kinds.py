"""Infer each column's kind and format, for files and DataFrames alike."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from twinsvm.columns.encoders.categories import MAX_INDICATORS
from twinsvm.columns.encoders.text import are_words_predictive
from twinsvm.columns.findings import Finding, create_finding
from twinsvm.columns.frames import (
    TableLike,
    check_unique_names,
    get_column_labels,
    get_column_names,
    is_numeric_table,
)
from twinsvm.columns.inference import identifiers
from twinsvm.columns.parsing.dates import convert_compact_dates
from twinsvm.columns.parsing.formats import get_attached_formats
from twinsvm.columns.parsing.lists import are_tags, unwrap_vectors
from twinsvm.columns.parsing.numbers import has_fractions
from twinsvm.columns.parsing.tokens import are_sentences, count_mean_words
from twinsvm.columns.schema import KINDS, ColumnKinds, Kind, Schema, convert_to_days
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, Option

EMPTY = "it is empty"
CONSTANT = "it has one value"
ROW_ID = "it looks like an id"
MOSTLY_UNIQUE = "most rows have a value of their own, like an id"
WITHIN_GROUPS = "its values are the groups"
DECLARED = "column_kinds says so"
OWN_OUTPUT = "twinsvm wrote it, from the labels"

_KIND_BY_DTYPE: dict[str, Kind] = {"f": "number", "M": "date", "m": "time"}
# A sparse matrix stays sparse if it has more columns and a lower density than these.
_MIN_SPARSE_COLUMNS, _MAX_SPARSE_DENSITY = 256, 0.2
# Sentences recur if this fraction of the rows have a value that occurs at least this often.
_MIN_RECURRING_FRACTION, _MIN_RECURRENCES = 0.8, 5
# Columns that `audit` and `predict` add. The secondary ones count only beside a primary one.
_PRIMARY_OUTPUT = re.compile(
    r"twinsvm_.+|given_(label|target)|suggested_label|predicted_target|prediction"
)
_SECONDARY_OUTPUT = re.compile(
    r"row|source_row|suspicion|flagged|distance|lower|upper|probability_.+|reason_\d+"
)

type _Values = FloatArray | pd.Series


class _Inference(NamedTuple):
    kind: Kind
    unused_reason: str = ""
    is_entity: bool = False


_ENTITY = _Inference("category", is_entity=True)


@dataclass(frozen=True)
class InferredSchema:
    """A training table's schema, and the values of its entity columns."""

    schema: Schema
    repeated_ids: dict[str, IntArray]
    """By the name of each entity column, a code per row, which is -1 if the value is missing."""

    @property
    def findings(self) -> list[Finding]:
        """The columns that are unused, and those that are read as text, tags or known ids."""
        schema, findings = self.schema, []
        reasons = schema.unused_reasons
        for reason in dict.fromkeys(reasons.values()):
            names = [schema.get_name(index) for index in reasons if reasons[index] == reason]
            subject = "Column {} is left out" if len(names) == 1 else "Of {}, each is left out"
            text = f"{subject.format(format_values(names, 6))}: {reason}."
            findings.append(create_finding("left out", text, columns=names, reason=reason))
        for index in schema.get_indices("text", "tags", "category").tolist():
            name, kind = schema.get_name(index), schema.get_kind(index)
            subject = f"Column {quote_value(name)}"
            if kind != "category":
                usage = "free text, word by word" if kind == "text" else "lists of tags"
                findings.append(create_finding(kind, f"{subject} is read as {usage}.", column=name))
            elif identifiers.has_id_name(name) and index not in schema.entity_indices:
                usage = "is used as a category, so the score is for its known values"
                hint = t"If new rows will have others, make it the group ({Option('groups')})."
                findings.append(create_finding("id", t"{subject} {usage}. {hint}", column=name))
        return findings

    @property
    def drops_varying_column(self) -> bool:
        """Whether a column that varies is unused although the user did not request that."""
        expected = {EMPTY, CONSTANT, DECLARED, WITHIN_GROUPS}
        return bool(set(self.schema.unused_reasons.values()) - expected)


def resolve_declared_kinds(X: TableLike, column_kinds: ColumnKinds) -> dict[int, Kind]:
    """Return by column index the kinds that `column_kinds` declares by name or index."""
    declared: dict[int, Kind] = {}
    names = get_column_names(X) or get_column_labels(X) or ()
    indices = {name: index for index, name in enumerate(names)}
    for key, kind in (column_kinds or {}).items():
        is_name = isinstance(key, str | tuple)
        if is_name and str(key) not in indices:
            raise InputError(f"column_kinds names {quote_value(key)}, which is not a column of X.")
        if not is_name and key not in range(X.shape[1]):
            raise InputError(
                f"A number in column_kinds is a column index below {X.shape[1]}; got {key}."
            )
        if kind not in KINDS:
            raise InputError(
                f"A column's kind is one of {format_values(KINDS)}; got {quote_value(kind)}."
            )
        declared[indices[str(key)] if is_name else int(key)] = KINDS[KINDS.index(kind)]
    return declared


def infer_schema(
    X: TableLike,
    labels: Array,
    declared: Mapping[int, Kind],
    *,
    detect_ids: bool,
    groups: IntArray | None = None,
) -> InferredSchema:
    """Infer the schema of a parsed table.

    Parameters
    ----------
    X : DataFrame, array or sparse matrix
        As `parse_table` returns it.
    labels : array of shape (n_rows,)
        Each row's class index, or the normal score of its numeric target. Ids and recurring
        sentences are tested on them.
    declared : dict
        The kinds that the user specified, by column index.
    detect_ids : bool
        Whether integers may be ids or dates. In a plain array, all are numbers.
    groups : array of shape (n_rows,), optional
        The user's group codes. An entity column that is nested in them is unused.
    """
    names = get_column_names(X)
    check_unique_names(names or ())
    schema = replace(Schema.from_numeric_columns(X.shape[1], names), labels=get_column_labels(X))
    if sparse.issparse(X):
        n_rows, n_columns = X.shape
        if n_columns > _MIN_SPARSE_COLUMNS and X.nnz < _MAX_SPARSE_DENSITY * n_rows * n_columns:
            if set(declared.values()) - {"number"}:
                raise InputError(
                    "Every column of a wide sparse matrix is a number. Remove or encode the other "
                    "columns before passing it."
                )
            return InferredSchema(replace(schema, is_sparse=True), {})
        X = X.toarray()
    columns = _split_columns(X)
    results = [_infer_from_values(column, labels) for column in columns]
    own_output = _find_own_output(names or ())
    n_usable = sum(result.kind != "unused" for result in results)
    for index, (column, result) in enumerate(zip(columns, results, strict=True)):
        name = schema.get_name(index)
        if index in declared and result.unused_reason != EMPTY:
            result = _Inference(declared[index], DECLARED)
        elif name in own_output:
            result = _Inference("unused", OWN_OUTPUT)
        elif detect_ids and result.kind == "number" and _are_compact_dates(column):
            result = _Inference("date")
        elif detect_ids and n_usable > 1:  # The only usable column is a feature in any case.
            result = _infer_identifier(column, name, result, labels, is_first=index == 0)
        if result.is_entity and groups is not None and _is_nested(column, groups):
            result = _Inference("unused", WITHIN_GROUPS)
        results[index] = result

    reasons = {
        i: result.unused_reason for i, result in enumerate(results) if result.kind == "unused"
    }
    if len(reasons) == len(results):
        details = (f"{quote_value(schema.get_name(i))}: {reasons[i]}" for i in list(reasons)[:5])
        raise InputError(f"No column is of any use for telling rows apart ({'; '.join(details)}).")
    formats = get_attached_formats(X)
    schema = replace(
        schema,
        kind_codes=np.array([KINDS.index(result.kind) for result in results], np.int8),
        unused_reasons=reasons,
        entity_indices=tuple(index for index, result in enumerate(results) if result.is_entity),
        formats={
            i: formats[name] for i in range(len(schema)) if (name := schema.get_name(i)) in formats
        },
    )
    codes = {schema.get_name(i): pd.factorize(columns[i])[0] for i in schema.entity_indices}
    return InferredSchema(schema, codes)


def _split_columns(X: TableLike) -> list[_Values]:
    """Return each column: numbers as an array, and any other as a Series."""
    if is_numeric_table(X):
        return list(np.asarray(X, np.float64).T)
    return [column.to_numpy() if column.dtype.kind == "f" else column for _, column in X.items()]


def _infer_from_values(column: _Values, labels: Array) -> _Inference:
    kind: Kind
    if isinstance(column.dtype, pd.ArrowDtype):
        kind, values = "vector", unwrap_vectors(column)
    elif column.dtype.kind in _KIND_BY_DTYPE:
        kind, values = _KIND_BY_DTYPE[column.dtype.kind], np.asarray(column)
        values = values if kind == "number" else convert_to_days(values)
    else:
        return _infer_from_strings(column, labels)
    if np.isnan(values).all():
        return _Inference("unused", EMPTY)
    return _Inference("unused", CONSTANT) if (values == values[0]).all() else _Inference(kind)


def _infer_from_strings(column: pd.Series, labels: Array) -> _Inference:
    codes, values = pd.factorize(column)
    counts = np.bincount(codes[codes >= 0])
    if not len(values):
        return _Inference("unused", EMPTY)
    if counts[0] == len(codes):
        return _Inference("unused", CONSTANT)
    if are_tags(values):
        return _Inference("tags")
    is_mostly_unique = len(values) > max(0.6 * counts.sum(), 20) or len(values) == len(codes) > 8
    if are_sentences(values) or (is_mostly_unique and count_mean_words(values) >= 1.5):
        if counts[counts >= _MIN_RECURRENCES].sum() < _MIN_RECURRING_FRACTION * counts.sum():
            return _Inference("text")
        first_rows = np.unique(codes, return_index=True)[1][-len(values) :]
        if len(values) > MAX_INDICATORS and are_words_predictive(list(values), labels[first_rows]):
            return _Inference("text")
    if not is_mostly_unique or counts[counts >= 10].sum() >= 0.05 * counts.sum():
        return _Inference("category")
    if all(text.isascii() and text.isdigit() and len(text) < 16 for text in values):  # As 00731.
        numbers = np.array(values, np.float64)[codes[codes >= 0]]
        if identifiers.is_measurement(numbers, labels[codes >= 0]):
            return _Inference("number")
    return _Inference("unused", MOSTLY_UNIQUE)


def _are_compact_dates(values: _Values) -> bool:
    """Return whether a column has three or more values, all of them dates such as 20240131."""
    if values.dtype.kind != "f" or (values[:100] < 190_001).any() or has_fractions(values):
        return False
    distinct = np.unique(values[~np.isnan(values)])
    return len(distinct) > 2 and not np.isnat(convert_compact_dates(distinct)).any()


def _infer_identifier(
    column: _Values, name: str, result: _Inference, labels: Array, *, is_first: bool
) -> _Inference:
    """Return `result`, unless the column identifies rows or entities."""
    if column.dtype.kind == "f" and result.kind == "number" and not has_fractions(column):
        return {
            "measurement": result,
            "row_id": _Inference("unused", ROW_ID),
            "entity": _ENTITY,
            "category": _Inference("category"),
        }[identifiers.classify_integers(np.asarray(column), name, labels, is_first=is_first)]
    if result.kind != "category" and result.unused_reason != MOSTLY_UNIQUE:
        return result
    return _ENTITY if identifiers.is_entity(pd.factorize(column)[0], name, labels) else result


def _is_nested(column: _Values, groups: IntArray) -> bool:
    """Return whether each value of a column occurs in only one group."""
    return bool(pd.Series(groups).groupby(np.asarray(column)).nunique().max() <= 1)


def _find_own_output(names: tuple[str, ...]) -> set[str]:
    """Return the columns that `audit` or `predict` added to a table."""
    primary = set(filter(_PRIMARY_OUTPUT.fullmatch, names))
    # An added column is prefixed if its name is taken, so the one without the prefix is the user's.
    secondary = {
        n for n in filter(_SECONDARY_OUTPUT.fullmatch, names) if f"twinsvm_{n}" not in primary
    }
    has_details = any(name.startswith(("probability_", "reason_")) for name in secondary)
    if {"lower", "upper"} <= secondary:
        has_details = True
    else:
        secondary -= {"lower", "upper"}
    if "given_target" not in primary:
        secondary -= {"distance"}
    if not primary or (primary == {"prediction"} and not has_details):
        return set()  # Alone, "prediction" may come from any program.
    return primary | secondary
