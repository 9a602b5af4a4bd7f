"""Parquet files and directories of them, a block at a time."""

import json
import re
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import IO
from urllib.parse import unquote

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet

from twinsvm.io.readers.cells import (
    CellBlock,
    ReadRequest,
    convert_library_errors,
    make_distinct_names,
)
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError

_BLOCK_CELLS = 2**19
_UNNAMED_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
_LIST_TYPES = (
    pa.ListType,
    pa.LargeListType,
    pa.FixedSizeListType,
    pa.ListViewType,
    pa.LargeListViewType,
)


def read_parquet(file: IO[bytes], request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the rows of a Parquet file."""
    with convert_library_errors():
        parquet_file = _open_parquet(file)
        schema = parquet_file.schema_arrow
        metadata = schema.pandas_metadata or {}
    batches = _read_batches(parquet_file)
    match metadata:  # pandas stores an evenly spaced integer index as metadata, with no column.
        case {"index_columns": [{"name": str(name), "start": int(start), "step": int(step)}]} if (
            name not in schema.names
        ):
            schema = schema.append(pa.field(name, pa.int64()))
            schema = schema.with_metadata(
                {"pandas": json.dumps(metadata | {"index_columns": [name]})}
            )
            batches = _append_range_column(batches, name, start, step)
    return _convert_batches(batches, schema, request)


def _append_range_column(
    batches: Iterable[pa.RecordBatch], name: str, start: int, step: int
) -> Iterator[pa.RecordBatch]:
    for batch in batches:
        yield batch.append_column(name, pa.array(start + step * np.arange(len(batch))))
        start += step * len(batch)


def read_parquet_directory(directory: Path, request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the rows of the Parquet files in a directory, as Spark, Dask and pandas write one.

    Files are read in natural order, so part.2 precedes part.10. Subdirectories such as "year=2024"
    add columns of categories after the files' own.
    """
    from pyarrow import dataset as ds  # The import is slow, and only a directory needs it.

    partitioning = ds.HivePartitioning.discover(infer_dictionary=True)
    try:
        dataset = ds.dataset(directory, format="parquet", partitioning=partitioning)
        parts = sorted(dataset.get_fragments(), key=lambda part: _get_natural_key(part.path))
        if not parts:
            raise FileNotFoundError("it holds no Parquet file")
        schemas = [_open_parquet(part.path).schema_arrow for part in parts]
        schema = pa.unify_schemas(schemas, promote_options="permissive")
    except (pa.ArrowException, OSError) as error:
        raise InputError(
            f"it is a directory, and not one table's Parquet files ({error}). Name one file."
        ) from None
    _check_transaction_log(directory, dataset.files)
    for field in dataset.schema:
        if field.name not in schema.names:
            schema = schema.append(field)
    batches = (
        _conform_batch(batch, schema, ds.get_partition_keys(part.partition_expression))
        for part in parts
        for batch in _read_batches(_open_parquet(part.path))
    )
    return _convert_batches(batches, schema, request)


def _get_natural_key(path: str) -> list[int | str]:
    parts = re.split(r"([0-9]+)", path)
    return [int(part) if index % 2 else part for index, part in enumerate(parts)]


def _check_transaction_log(directory: Path, paths: list[str]) -> None:
    """Refuse a Delta table unless its log shows that exactly the files in `paths` are current."""
    if not (log_directory := directory / "_delta_log").is_dir():
        return
    with convert_library_errors():
        lines = [x for path in log_directory.glob("*.json") for x in path.read_bytes().splitlines()]
        actions = [json.loads(line) for line in lines if line.strip()]
        added = {
            directory / unquote(action["add"]["path"]) for action in actions if "add" in action
        }
    if any("remove" in action for action in actions) or added != set(map(Path, paths)):
        raise InputError(
            "it is a Delta table whose files may hold deleted or overwritten rows. Export its "
            "current version as plain Parquet."
        )


def _open_parquet(source: IO[bytes] | str) -> pyarrow.parquet.ParquetFile:
    return pyarrow.parquet.ParquetFile(
        source,
        pre_buffer=False,
        coerce_int96_timestamp_unit="us",  # As nanoseconds, Spark's overflow after the year 2262.
        page_checksum_verification=True,
    )


def _read_batches(parquet_file: pyarrow.parquet.ParquetFile) -> Iterator[pa.RecordBatch]:
    batch_size = _BLOCK_CELLS // max(parquet_file.metadata.num_columns, 1) + 1
    with convert_library_errors():
        for batch in parquet_file.iter_batches(batch_size, use_threads=False):
            batch.validate(full=True)
            yield batch


def _conform_batch(
    batch: pa.RecordBatch, schema: pa.Schema, partition_keys: dict[str, object]
) -> pa.RecordBatch:
    """Give one file's rows the schema of the whole directory."""
    own_columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    zeros = np.zeros(len(batch), int)
    with convert_library_errors():
        columns = [
            own_columns[field.name].cast(field.type)
            if field.name in own_columns
            else pa.array([partition_keys.get(field.name)], field.type).take(zeros)
            for field in schema
        ]
    return pa.record_batch(columns, schema=schema)


def _convert_batches(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, request: ReadRequest
) -> Iterator[CellBlock]:
    # Parquet has no index, and no categories except of text. pandas records both as metadata.
    with convert_library_errors():
        metadata = schema.pandas_metadata or {}
        index_names = [name for name in metadata.get("index_columns", []) if isinstance(name, str)]
        categorical_names = {
            column.get("field_name", column["name"])
            for column in metadata.get("columns", [])
            if column["pandas_type"] == "categorical"
        }
    named_index = {name for name in index_names if not _UNNAMED_INDEX.fullmatch(name)}
    indices = []
    for index in request.select_columns(schema.names, named_index):
        if not _is_supported(schema[index].type):
            name = quote_value(schema[index].name)
            message = f"Column {name} is left out: its type, {schema[index].type}, is unsupported."
            request.log.add("unsupported_type", message)
        elif not _UNNAMED_INDEX.fullmatch(schema[index].name):
            indices.append(index)
    if not indices:
        raise InputError("it has no column of numbers, dates or text.")
    indices.sort(key=lambda index: schema[index].name not in named_index)  # The label stays last.
    names, next_row = make_distinct_names([schema[index].name for index in indices]), 1
    is_categorical = [schema[index].name in categorical_names for index in indices]
    for batch in batches:
        columns = [
            _convert_column(batch.column(index), is_categorical=flag)
            for index, flag in zip(indices, is_categorical, strict=True)
        ]
        yield CellBlock(names, columns, np.arange(next_row, next_row + len(batch)))
        next_row += len(batch)


def _is_supported(data_type: pa.DataType, *, allow_list: bool = True) -> bool:
    """Return whether a type is a scalar other than bytes, or a list of such scalars."""
    if isinstance(data_type, pa.BaseExtensionType):
        storage_type = data_type.storage_type
        return data_type == pa.uuid() or _is_supported(storage_type, allow_list=allow_list)
    if pa.types.is_dictionary(data_type):
        return _is_supported(data_type.value_type, allow_list=False)
    if isinstance(data_type, _LIST_TYPES) and not pa.types.is_map(data_type):
        return allow_list and _is_supported(data_type.value_type, allow_list=False)
    return not pa.types.is_nested(data_type) and "binary" not in str(data_type)


def _convert_column(column: pa.Array, *, is_categorical: bool = False) -> pa.Array:
    """Return a column in one of the types that `CellBlock.columns` allows."""
    data_type, types = column.type, pa.types
    if types.is_dictionary(data_type):
        # Blocks are concatenated, and their categories together may overflow a narrow index.
        indices = column.indices.cast(pa.int32())
        return pa.DictionaryArray.from_arrays(indices, _convert_column(column.dictionary))
    if is_categorical:
        return _convert_column(column).dictionary_encode()
    if data_type == pa.uuid():
        values = column.storage.to_pylist()
        return pa.array([value and str(uuid.UUID(bytes=value)) for value in values], pa.string())
    if isinstance(data_type, pa.BaseExtensionType):
        return _convert_column(column.storage)
    if isinstance(data_type, _LIST_TYPES):
        return _convert_list_column(column)
    if types.is_integer(data_type) or types.is_boolean(data_type) or types.is_duration(data_type):
        return column
    if types.is_floating(data_type) or (types.is_decimal(data_type) and data_type.scale):
        return column.cast(pa.float64())  # A whole decimal is often an id, and becomes text.
    if types.is_timestamp(data_type) or types.is_date(data_type):
        return column.cast(pa.timestamp("us", getattr(data_type, "tz", None)), safe=False)
    if types.is_time(data_type):
        return pc.replace_substring_regex(column.cast(pa.string()), r"\.0+$", "")
    return column.cast(pa.string())


def _convert_list_column(column: pa.Array) -> pa.Array:
    """Return any kind of list as a list of float64 or of strings."""
    elements = _convert_column(column.flatten())
    is_numeric = any(
        is_type(elements.type)
        for is_type in (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean)
    )
    elements = elements.cast(pa.float64() if is_numeric else pa.string(), safe=False)
    lengths = np.asarray(pc.list_value_length(column).fill_null(0))
    offsets = pa.array(np.cumulative_sum(lengths, include_initial=True), pa.int32())
    return pa.ListArray.from_arrays(offsets, elements, mask=column.is_null())
