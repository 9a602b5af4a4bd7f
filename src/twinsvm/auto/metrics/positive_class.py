"""Select the positive one of two classes, so that it stays the same when a model is refitted."""

from collections.abc import Hashable

from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.messages import InputError, Option

_POSITIVE_LABELS = {"1", "+1", "true", "yes"}
_ABBREVIATED_PAIRS = ({"y", "n"}, {"t", "f"})  # In each, the positive label sorts last.
_MAX_STABLE_MINORITY_FRACTION = 0.4


def select_positive_index(
    classes: Array, class_totals: FloatArray, positive: Hashable | None = None
) -> int | None:
    """Return the index of `positive`, or else of 1, true or yes, or else of the minority class.

    With more than two classes, return None.
    """
    if len(classes) != 2:
        return None
    if positive is not None:
        return find_positive_index(classes, positive)
    index = _find_conventional_positive(classes)
    return int(class_totals[1] <= class_totals[0]) if index is None else index


def find_positive_index(classes: Array, positive: Hashable) -> int:
    """Return the index of the label `positive`."""
    labels = classes.tolist()
    if positive not in labels:
        raise InputError(
            t"{Option('positive')} is {quote_value(positive)}, but the classes are "
            t"{format_values(labels)}."
        )
    return int(labels.index(positive))


def is_positive_ambiguous(classes: Array, class_totals: FloatArray) -> bool:
    """Return whether another sample of the rows could have the other default positive class."""
    if len(classes) != 2 or _find_conventional_positive(classes) is not None:
        return False
    return bool(class_totals.min() > _MAX_STABLE_MINORITY_FRACTION * class_totals.sum())


def _find_conventional_positive(classes: Array) -> int | None:
    keys = ["1" if label == 1 else str(label).strip().casefold() for label in classes.tolist()]
    if set(keys) in _ABBREVIATED_PAIRS:
        return keys.index(max(keys))
    return next((index for index, key in enumerate(keys) if key in _POSITIVE_LABELS), None)
