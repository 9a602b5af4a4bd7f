"""Validate a table that is passed from Python, and parse its columns as a file's are parsed."""

from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from scipy import sparse
from sklearn.utils import _safe_indexing, check_array

from twinsvm.columns.findings import FindingLog
from twinsvm.columns.parsing.formats import get_attached_formats
from twinsvm.columns.parsing.lists import is_numeric_list
from twinsvm.columns.parsing.table_parser import TableParser
from twinsvm.runtime.arrays import IntArray, is_dask, is_on_gpu, to_host
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError, convert_validation_errors

type TableLike = Any
"""A DataFrame, a two-dimensional array or list, a sparse matrix, or a `RecordLike`."""
type RecordLike = Any
"""One row as a mapping from column names to cells, or a list of such rows."""

_NUMBER_OBJECTS = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
_DATE_OBJECTS = ("date", "datetime", "datetime64")
_STRING_VIEW = pd.ArrowDtype(pa.string_view())


def check_table(X: TableLike) -> TableLike:
    """Return a DataFrame or records as a DataFrame, and any other X as a 2D array or CSR matrix."""
    if are_records(X):
        if isinstance(X, Mapping):
            check_single_record(X)
        X = pd.DataFrame([dict(X)] if isinstance(X, Mapping) else list(map(dict, X)))
    if is_dask(X):
        raise InputError("Preprocessing needs the table in memory. Pass X.compute().")
    if isinstance(X, pd.DataFrame):
        if 0 in X.shape:
            raise InputError(f"The table is empty: it has shape {X.shape}.")
        for index in [index for index, dtype in enumerate(X.dtypes) if _is_string_view(dtype)]:
            X = X.copy(deep=False)  # pandas can neither inspect nor index this type.
            X.isetitem(index, pd.array(_cast_string_view(X.iloc[:, index]), "str"))
        return X
    if hasattr(X, "to_pandas"):  # Polars, Arrow and cuDF.
        return check_table(X.to_pandas())
    X = to_host(X)
    with convert_validation_errors():
        if isinstance(X, list | tuple) and np.asarray(X).dtype.kind == "U":
            X = np.array(X, dtype=object)  # Preserves the numbers beside the strings.
        finite = sparse.issparse(X) or (np.asarray(X).dtype.kind not in "OT" and "allow-nan")
        return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=finite)


def are_records(X: TableLike) -> bool:
    """Return whether X is a `RecordLike`. Raise InputError if only its first row is a record."""
    if not (isinstance(X, list | tuple) and X and isinstance(X[0], Mapping)):
        return isinstance(X, Mapping) and not sparse.issparse(X)  # A DOK matrix is a dict.
    for index, record in enumerate(X):
        if not isinstance(record, Mapping):
            raise InputError(f"X[{index}] is of type {type(record).__name__}; expected a dict.")
    return True


def check_single_record(record: Mapping[Any, Any]) -> None:
    """Raise InputError for a dict that holds whole columns."""
    if record and all(map(pd.api.types.is_list_like, record.values())):
        raise InputError(
            "A dict as X is one row, but each of its values is a list. For a dict of columns, pass "
            "pandas.DataFrame(X). For one row of lists, pass [X]."
        )


def check_index_alignment(X: TableLike, y: object, log: FindingLog) -> None:
    """Log a caution if `X` and `y` have the same pandas index in two different orders."""
    if not (isinstance(X, pd.DataFrame) and isinstance(y, pd.Series | pd.DataFrame)):
        return
    if len(X) == len(y) and not X.index.equals(y.index) and X.index.isin(y.index).all():
        text = (
            "X and y have the same index in different orders, and rows are matched by position. "
            "To match them by index, pass y.loc[X.index]."
        )
        log.add("index_order", text, "caution")


def take_rows(data: Any, rows: IntArray) -> Any:
    """Return some rows of a table, a list or an array on any device. None gives None."""
    if data is None:
        return None
    return data[rows] if is_on_gpu(data) or type(data) is np.ndarray else _safe_indexing(data, rows)


def get_column_names(X: TableLike) -> tuple[str, ...] | None:
    """Return a DataFrame's column names, or None if no column label is a string."""
    if isinstance(X, pd.DataFrame) and any(isinstance(name, str) for name in X.columns):
        return tuple(map(str, X.columns))
    return None


def get_column_labels(X: TableLike) -> tuple[str, ...] | None:
    """Return a DataFrame's distinct non-string labels, such as integers or tuples, as strings."""
    if isinstance(X, pd.DataFrame) and get_column_names(X) is None and X.columns.is_unique:
        return tuple(map(str, X.columns))
    return None


def check_unique_names(names: Sequence[str]) -> None:
    """Raise an InputError if two columns have the same name."""
    if len(set(names)) < len(names):
        duplicate = Counter(names).most_common(1)[0][0]
        raise InputError(f"There is more than one column named {quote_value(duplicate)}.")


def is_numeric_table(X: TableLike) -> bool:
    """Return whether a validated table has only NumPy numbers, which need no parsing."""
    dtypes = set(X.dtypes) if isinstance(X, pd.DataFrame) else [X.dtype]
    return all(isinstance(dtype, np.dtype) and dtype.kind in "biuf" for dtype in dtypes)


def parse_table(X: TableLike, parser: TableParser, declared: Mapping[int, str]) -> TableLike:
    """Return a validated training table with its strings parsed.

    `declared` holds the kinds that the user specified, by column index.
    """
    if is_numeric_table(X) and "vector" not in declared.values() and not _has_long_integers(X):
        return X
    frame = pd.DataFrame(X)
    names = get_column_names(frame) or [f"x{index}" for index in range(frame.shape[1])]
    check_unique_names(names)
    cells = {
        name: convert_to_arrow(column, name)
        for name, (_, column) in zip(names, frame.items(), strict=True)
    }
    kinds = {names[index]: kind for index, kind in declared.items()}
    parser.formats |= get_attached_formats(X)
    parsed = parser.parse_frame(cells, np.asarray(frame.index), kinds)
    parsed.columns, parsed.index = frame.columns, frame.index
    return parsed


def _has_long_integers(X: TableLike) -> bool:
    """Return whether a DataFrame has integers that float64 would round."""
    if not isinstance(X, pd.DataFrame):
        return False
    return bool((abs(X.select_dtypes("integer").to_numpy(np.float64, na_value=0)) > 2**53).any())


def convert_to_arrow(column: pd.Series, name: str, *, detect_lists: bool = True) -> pa.Array:
    """Return a DataFrame's column in the form that the file readers produce.

    With `detect_lists`, lists of numbers become an Arrow list array. Other objects become strings.
    """
    dtype = column.dtype
    if _is_string_view(dtype):
        return _cast_string_view(column)
    if isinstance(dtype, pd.CategoricalDtype):
        values = convert_to_arrow(pd.Series(dtype.categories), name, detect_lists=False)
        codes = column.cat.codes.to_numpy()
        return pa.DictionaryArray.from_arrays(pa.array(codes, mask=codes < 0), values)
    if dtype.kind == "c":
        raise InputError(f"Complex data not supported, in column {quote_value(name)}.")
    inferred = pd.api.types.infer_dtype(column, skipna=True)
    if dtype.kind == "M" or inferred in _DATE_OBJECTS:
        return pa.array(pd.to_datetime(column, utc=True).dt.tz_localize(None).dt.as_unit("us"))
    if dtype.kind == "m" or inferred == "timedelta":
        return pa.array(np.asarray(pd.to_timedelta(column)))
    if isinstance(dtype, np.dtype) and dtype.kind in "biu":
        return pa.array(column.to_numpy())
    if dtype.kind in "biuf" or inferred in _NUMBER_OBJECTS:
        try:
            numbers = column.to_numpy(np.float64, na_value=np.nan)
        except OverflowError:
            numbers = np.array([np.inf])
        if np.isinf(numbers).any():
            raise InputError(f"Column {quote_value(name)} contains infinity.")
        return pa.array(numbers, from_pandas=True)
    if inferred != "string":
        with suppress(pa.ArrowException):  # Objects of mixed or unknown types.
            if detect_lists and is_numeric_list((lists := pa.array(column)).type):
                return lists
        column = column.astype(object).map(str, na_action="ignore")
    return pa.array(column, from_pandas=True).cast(pa.string())


def _is_string_view(dtype: object) -> bool:
    return isinstance(dtype, pd.ArrowDtype) and dtype == _STRING_VIEW


def _cast_string_view(column: pd.Series) -> pa.Array:
    return pa.array(column).cast(pa.string())
