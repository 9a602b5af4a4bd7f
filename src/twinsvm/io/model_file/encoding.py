"""Convert a fitted estimator to JSON and arrays, and those to a tree of records, without pickle.

A value of a type that JSON lacks becomes an object with one key, which names the type.
"""

import inspect
import json
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import model_selection

from twinsvm.fitted.checks import are_strings
from twinsvm.io.model_file.record import Fields, Record
from twinsvm.io.model_file.registry import convert_to_record
from twinsvm.io.model_file.shared_rows import select_rows
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError

type Json = Any

_MAX_INLINE_STRINGS = 100  # A longer tuple of strings is an array, to keep the manifest small.
_MIN_NARROWED_SIZE = 100  # A longer array of indices is stored in the smallest unsigned type.


def _find_splitter_class(name: str) -> Any:
    candidate = getattr(model_selection, name) if name in dir(model_selection) else None
    return candidate if isinstance(candidate, type) and hasattr(candidate, "get_n_splits") else None


def encode_value(
    value: object,
    arrays: list[np.ndarray],
    selections: Mapping[int, Fields],
    description: str = "it",
) -> Json:
    """Return the JSON data for `value`, and append its arrays to `arrays`.

    A matrix whose `id` is in `selections` is stored as that selection of the shared rows.
    """
    encode = partial(encode_value, arrays=arrays, selections=selections, description=description)

    def encode_items(items: Any) -> list[Json]:
        return [encode(item) for item in items]

    def encode_fields(items: Fields) -> Fields:
        return {key: encode(item, description=f"its {key}") for key, item in items.items()}

    name = type(value).__name__
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or isinstance(value, bool | int | float | str):
        return value
    if id(value) in selections:
        return {"rows": encode(selections[id(value)], selections={})}
    if isinstance(value, np.ndarray):
        if value.dtype == object:
            return {"objects": encode(tuple(value))}
        if value.dtype.kind == "i" and value.size >= _MIN_NARROWED_SIZE and value.min() >= 0:
            narrowed = value.astype(np.min_scalar_type(value.max()))
            return {"integers": [encode(narrowed), value.itemsize]}
        arrays.append(value)
        return {"array": len(arrays) - 1}
    if isinstance(value, sparse.csr_array | sparse.csr_matrix):
        return {"csr": encode_items([value.data, value.indices, value.indptr, value.shape])}
    if record := convert_to_record(value):
        return {"record": [record.name, encode_fields(record.fields)]}
    if isinstance(value, tuple) and len(value) > _MAX_INLINE_STRINGS and are_strings(value):
        return {"texts": encode(np.frombuffer(json.dumps(value).encode(), np.uint8))}
    if isinstance(value, list):
        return encode_items(value)
    if isinstance(value, tuple):
        return {"tuple": encode_items(value)}
    if isinstance(value, dict):
        if all(isinstance(key, str) for key in value):
            return {"fields": encode_fields(value)}
        return {"dict": [encode_items(item) for item in value.items()]}
    if isinstance(value, pd.Interval):  # The labels that `pd.cut` gives.
        return {"interval": encode_items([value.left, value.right, value.closed])}
    if isinstance(value, pd.Timestamp):
        return {"timestamp": value.isoformat()}
    if isinstance(value, np.random.RandomState):
        return {"random_state": encode_items(value.get_state())}
    if type(value) is _find_splitter_class(name):
        state = vars(value) | vars(value).get("cvargs", {})  # A repeated splitter nests some.
        arguments = inspect.signature(type(value)).parameters
        return {"splitter": [name, encode_fields({k: state[k] for k in arguments if k in state})]}
    raise InputError(
        f"Cannot save this model: {description} is a {'callable ' * callable(value)}{name}, which "
        "is code, and a model file holds only data. Use pickle, or save a search's best_estimator_."
    )


def decode_value(
    data: Json, read_array: Callable[[int], np.ndarray], shared_rows: Array = None
) -> Any:
    """Return the value that `data` encodes, with `Record`s in place of the package's objects.

    Damaged data raises whichever exception it causes.
    """
    decode = partial(decode_value, read_array=read_array, shared_rows=shared_rows)
    if isinstance(data, list):
        return [decode(item) for item in data]
    if not isinstance(data, dict):
        return data
    match list(data.items()):
        case [("array", int(index))]:
            return read_array(index)
        case [("integers", [array, int(item_size)])]:
            return decode(array).astype(f"i{item_size}")
        case [("rows", selection)]:
            return select_rows(shared_rows, decode(selection))
        case [("objects", items)]:
            return np.fromiter(decode(items), object)
        case [("interval", list(parts))]:
            return pd.Interval(*decode(parts))
        case [("timestamp", str(text))]:
            return pd.Timestamp(text)
        case [("csr", list(parts))]:
            *components, shape = decode(parts)
            return sparse.csr_array(tuple(components), shape=shape)
        case [("texts", array)]:
            return tuple(json.loads(decode(array).tobytes()))
        case [("tuple", list(items))]:
            return tuple(decode(items))
        case [("dict", list(items))]:
            return dict(decode(items))
        case [("fields", dict(items))]:
            return {key: decode(item) for key, item in items.items()}
        case [("random_state", list(state))]:
            generator = np.random.RandomState()
            generator.set_state(tuple(decode(state)))
            return generator
        case [("splitter", [str(name), arguments])] if _find_splitter_class(name):
            return _find_splitter_class(name)(**decode({"fields": arguments}))
        case [("record", [str(name), fields])]:
            return Record(name, decode({"fields": fields}))
        case [("estimator", [str(name), parameters, attributes])]:  # Versions 1 and 2.
            fields = {"parameters": {"fields": parameters}, "attributes": {"fields": attributes}}
            return Record(name, decode({"fields": fields}))
    raise ValueError(f"it holds an unknown value, {str(data)[:60]}")
