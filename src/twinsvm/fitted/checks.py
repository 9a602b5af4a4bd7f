"""Validation of the fields of a fitted model, which may come from a damaged file."""

from collections.abc import Iterable

import numpy as np

type Shape = tuple[int | None, ...]
"""An expected shape, in which None matches any length."""


def check_field(condition: object, name: str, expected: str = "") -> None:
    """Raise ValueError for the field `name` unless `condition` is true."""
    if not condition:
        raise ValueError(f"{name} is invalid" + (f"; expected {expected}." if expected else "."))


def check_array(value: object, name: str, kinds: str, shape: Shape) -> None:
    """Raise ValueError unless `value` is a finite array of `shape`, of one of the dtype `kinds`."""
    if not isinstance(value, np.ndarray):
        raise ValueError(f"{name} has type {type(value).__name__}; expected an array.")
    if value.dtype.kind not in kinds:
        raise ValueError(f"{name} has dtype {value.dtype}; expected one of the kinds {kinds!r}.")
    lengths = zip(shape, value.shape, strict=False)
    if value.ndim != len(shape) or any(length not in (None, actual) for length, actual in lengths):
        expected = str(shape).replace("None", "any")
        raise ValueError(f"{name} has shape {value.shape}; expected {expected}.")
    if not np.isfinite(value).all():
        raise ValueError(f"{name} contains NaN or infinity; expected finite values.")


def check_strings(values: Iterable[object], name: str) -> None:
    """Raise ValueError unless all of `values` are strings."""
    check_field(are_strings(values), name, "strings")


def are_strings(values: Iterable[object]) -> bool:
    """Return whether all of `values` are strings."""
    return all(isinstance(value, str) for value in values)
