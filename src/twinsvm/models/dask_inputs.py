"""Build a `Dataset` from a Dask array, without copying its rows to the client."""

import dask
import dask.array as da
import numpy as np
from dask.delayed import Delayed
from sklearn.utils import assert_all_finite

from twinsvm.data.dask_blocks import DaskBlocks
from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.models.validation import (
    REGRESSION_CLASSES,
    check_total_weight,
    encode_labels,
    factorise_labels,
    validate_sample_weight,
    validate_target,
    validate_vector,
)
from twinsvm.runtime.arrays import Array, is_dask
from twinsvm.runtime.messages import InputError, convert_validation_errors
from twinsvm.runtime.resources import Resources


def build_dask_dataset(
    X: da.Array,
    y: Array,
    sample_weight: Array,
    resources: Resources,
    feature_count: int,
    *,
    regression: bool,
) -> Dataset:
    """Return the rows in blocks that stay small with `feature_count` features a row."""
    max_length = max(2**25 // max(feature_count, 1), 1024)
    X = X.rechunk({0: max_length, 1: -1} if max(X.chunks[0]) > max_length else {1: -1})
    label_chunks = _split_like_rows("y", y if is_dask(y) else validate_vector(y, len(X)), X)
    classes = REGRESSION_CLASSES
    if not regression:
        distinct = dask.compute(*map(dask.delayed(_find_distinct_labels), label_chunks))
        classes, _ = encode_labels(np.concatenate(distinct), None)
    if not is_dask(sample_weight) and sample_weight is not None:
        sample_weight = validate_sample_weight(sample_weight, len(X))
    weight_chunks = [None] * len(label_chunks)
    if sample_weight is not None:
        weight_chunks = _split_like_rows("sample_weight", sample_weight, X)
    chunks = zip(X.to_delayed().ravel(), label_chunks, weight_chunks, strict=True)
    rows = [dask.delayed(_build_rows)(*chunk, classes, regression) for chunk in chunks]
    data = Dataset.from_blocks(DaskBlocks(dask.persist(*rows), resources), classes, X.shape[1])
    check_total_weight(data.class_weight_sums)
    return data


def _split_like_rows(name: str, vector: Array, X: da.Array) -> list[Delayed]:
    if vector.shape != X.shape[:1]:
        raise InputError(f"{name} has shape {vector.shape}; expected {X.shape[:1]}.")
    if not is_dask(vector):
        vector = da.from_array(vector, chunks=X.chunks[:1])
    return list(vector.rechunk(X.chunks[:1]).to_delayed())


def _find_distinct_labels(y: Array) -> Array:
    return factorise_labels(y, None)[0]


def _build_rows(X: Array, y: Array, weight: Array, classes: Array, regression: bool) -> Rows:
    with convert_validation_errors():
        assert_all_finite(X, input_name="X")
    weight = validate_sample_weight(weight, len(X), allow_all_zero=True)
    if regression:
        return Rows(X, np.zeros(len(X), np.intp), weight, validate_target(y, len(X)))
    return Rows(X, np.searchsorted(classes, validate_vector(y, len(X))), weight)
