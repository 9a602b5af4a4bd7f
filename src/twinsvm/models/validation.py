"""Validate X, y and sample weights, whether they are NumPy, sparse, pandas, CuPy or Dask."""

import math
from collections.abc import Hashable, Mapping

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from twinsvm.columns.labels import USE_SSVR_HINT, check_class_count
from twinsvm.data.row_blocks import Rows
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, is_dask, is_on_gpu, to_host
from twinsvm.runtime.messages import InputError, Option, convert_validation_errors

type Matrix = ArrayLike | sparse.sparray | sparse.spmatrix
"""An X as a user passes it. DataFrames, CuPy arrays and Dask arrays count as array-like."""
type ClassWeight = Mapping[Hashable, float] | str | None

REGRESSION_CLASSES = np.zeros(1, np.intp)
"""A regression's rows all have this one class."""
_FLOAT_TYPES = np.dtype(np.float64), np.dtype(np.float32)
CHECK_Y_HINT = "Check that y is the label."


def validate_features(estimator: BaseEstimator, X: Array, *, reset: bool) -> Array:
    """Return X as finite numbers, dense or canonical CSR. A Dask array is validated lazily.

    With `reset`, `estimator` records the number and names of the columns. Otherwise they must
    match the recorded ones.
    """
    # The usual input, a float array without feature names, needs none of the slow conversions.
    is_plain = type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype in _FLOAT_TYPES
    if is_plain and not hasattr(estimator, "feature_names_in_") and _has_finite_sum(X):
        if reset:
            estimator.n_features_in_ = X.shape[1]
        if X.shape[1] == estimator.n_features_in_:
            return X
    if is_on_gpu(X) or is_dask(X):
        return _validate_remote_features(estimator, X, reset=reset)
    if hasattr(type(X), "to_dask_array"):  # A Dask DataFrame; scikit-learn drops its column names.
        X = X.compute()
    is_records = isinstance(X[0] if isinstance(X, list) and X else X, dict)
    if is_records and not sparse.issparse(X):  # A DOK matrix is a dict too.
        raise InputError(
            "X holds records, which need a table estimator. Wrap this one in Prepared."
        )
    is_integer_memmap = isinstance(X, np.memmap) and X.dtype.kind in "iu"
    dtype = None if is_integer_memmap else [np.float64, np.float32]
    with convert_validation_errors():
        X = validate_data(estimator, X, reset=reset, accept_sparse="csr", dtype=dtype)
    if sparse.issparse(X):
        X = sparse.csr_array(X, dtype=np.float64, copy=True)
        X.sum_duplicates()
    return X


def _validate_remote_features(estimator: BaseEstimator, X: Array, *, reset: bool) -> Array:
    """Validate a CuPy or Dask array without copying it to main memory."""
    if X.ndim != 2 or 0 in X.shape or X.dtype.kind not in "biuf":
        raise InputError(f"X must be a 2D array of real numbers; got {X.shape}, {X.dtype}.")
    if is_dask(X) and np.isnan(X.shape).any():
        raise InputError("X has chunks of unknown size. Call X.compute_chunk_sizes() first.")
    if is_on_gpu(X) and not np.isfinite(X).all():
        raise InputError("Input X contains NaN or infinity.")
    with convert_validation_errors():
        X = validate_data(estimator, X, reset=reset, skip_check_array=True)
    if not is_dask(X):
        return X
    X = X.map_blocks(_validate_dense_chunk, meta=np.empty((0, 0), X.dtype))
    return X.rechunk(tuple(tuple(size for size in sizes if size) for sizes in X.chunks))


def _validate_dense_chunk(chunk: Array) -> Array:
    if not isinstance(chunk, np.ndarray):
        raise InputError(
            f"X is a Dask array whose chunks are of type {type(chunk).__name__}, and only dense "
            "NumPy chunks can be used. For sparse chunks, pass X.compute(), or make them dense "
            "with X.map_blocks(lambda chunk: chunk.toarray())."
        )
    return chunk


def _has_finite_sum(X: Array) -> bool:
    return math.isfinite(np.einsum("ij->", X))  # Unlike `sum`, it does not warn of an overflow.


def build_labelled_rows(
    X: Array, y: Array, sample_weight: Array, *, regression: bool
) -> tuple[Array, Rows]:
    """Return the classes, and the rows of a validated X with their labels and weights."""
    row_count = X.shape[0]
    target = validate_target(y, row_count) if regression else None
    if regression:
        classes, codes = REGRESSION_CLASSES, np.zeros(row_count, np.intp)
    else:
        classes, codes = encode_labels(y, row_count)
    return classes, Rows(X, codes, validate_sample_weight(sample_weight, row_count), target)


def validate_vector(y: Array, row_count: int | None) -> Array:
    """Return y as a one-dimensional NumPy array, of length `row_count` unless that is None."""
    if y is None:
        raise InputError("This estimator requires y to be passed, but the target y is None.")
    y = to_host(y)
    if isinstance(y, np.ndarray) and isinstance(y.dtype, np.dtypes.StringDType):
        y = y.astype(object)  # As pandas' strings become. scikit-learn rejects StringDType.
    if not (type(y) is np.ndarray and y.ndim == 1):
        with convert_validation_errors():
            y = column_or_1d(y, warn=True)
    if not len(y) or row_count not in (None, len(y)):
        raise InputError(f"X and y have inconsistent numbers of samples: {row_count} and {len(y)}.")
    return y


def validate_target(y: Array, row_count: int) -> FloatArray:
    """Return a regression's y as finite numbers."""
    y = validate_vector(y, row_count)
    try:
        target: FloatArray = y.astype(np.float64)
    except (TypeError, ValueError) as error:
        raise InputError(f"A regressor needs a y of numbers, with none missing: {error}") from None
    with convert_validation_errors():
        assert_all_finite(target, input_name="y")
    return target


def encode_labels(y: Array, row_count: int | None) -> tuple[Array, IntArray]:
    """Return the sorted classes of a training y, and each row's index among them."""
    classes, codes = factorise_labels(y, row_count)
    check_class_count(classes.tolist(), "y", CHECK_Y_HINT)
    return classes, codes


def factorise_labels(y: Array, row_count: int | None) -> tuple[Array, IntArray]:
    """Return the sorted distinct labels, however many, and each row's index among them."""
    y = validate_vector(y, row_count)
    if y.dtype.kind in "biu" and 0 <= int(np.bitwise_or.reduce(y)) < 2**16:
        indices = y.astype(np.intp, copy=False)
        is_present = np.bincount(indices) > 0
        return is_present.nonzero()[0].astype(y.dtype), (is_present.cumsum() - 1)[indices]
    try:
        labels, codes = np.unique(y, return_inverse=True)
    except TypeError:
        raise InputError("y has missing labels, or mixes text with numbers.") from None
    with convert_validation_errors():
        _check_label_type(labels)
    return labels, codes


def _check_label_type(labels: Array) -> None:
    if labels.dtype.kind in "biuU" or all(isinstance(label, pd.Interval) for label in labels):
        return
    assert_all_finite(labels, input_name="y")
    if any(isinstance(label, float | np.floating) and label % 1 for label in labels):
        raise InputError(
            t"Unknown label type: y is continuous, and a classifier needs classes. {USE_SSVR_HINT}"
        )
    are_integers = labels.dtype == object and all(isinstance(c, int | np.integer) for c in labels)
    check_classification_targets(np.array(labels.tolist()) if are_integers else labels[:20])


def validate_sample_weight(
    sample_weight: Array, row_count: int, *, allow_all_zero: bool = False
) -> FloatArray:
    """Return one finite, non-negative weight for each row."""
    if sample_weight is None:
        return np.ones(row_count)
    if np.isscalar(sample_weight):
        sample_weight = np.full(row_count, sample_weight)
    with convert_validation_errors():
        weights: FloatArray = check_array(
            to_host(sample_weight), ensure_2d=False, dtype=np.float64, input_name="sample_weight"
        )
    if weights.shape != (row_count,):
        raise InputError(f"sample_weight has shape {weights.shape}; expected ({row_count},).")
    if weights.min() < 0:
        raise InputError("sample_weight has negative values.")
    if not allow_all_zero:
        check_total_weight(weights)
    return weights


def check_total_weight(weights: FloatArray) -> None:
    """Raise `InputError` if the weights of all rows, or of all classes, are zero."""
    if not weights.any():
        raise InputError("All of the sample weights are zero.")


def compute_class_weights(
    class_weight: ClassWeight, classes: Array, totals: FloatArray
) -> FloatArray:
    """Return the factor on each class's losses, which is 0 where its entry in `totals` is 0."""
    factors: FloatArray | float = 1.0
    if class_weight == "balanced":
        factors = totals.sum() / (np.count_nonzero(totals) * np.where(totals > 0, totals, 1))
    elif class_weight is not None and not isinstance(class_weight, str):
        labels = classes.tolist()
        unknown = [label for label in class_weight if label not in labels]
        # A fold may lack a class, so an unknown key is an error only if a class has no key.
        if unknown and any(label not in class_weight for label in labels):
            raise InputError(
                t"{Option('class_weight')} names {unknown}, but the classes are {labels}."
            )
        factors = np.array([class_weight.get(label, 1.0) for label in labels], dtype=np.float64)
    weights = np.where(totals > 0, factors, 0.0)
    if len(weights.nonzero()[0]) < 2:
        raise InputError(
            "Two classes are needed, but sample_weight or class_weight is zero for all but one "
            "class, or for all."
        )
    return weights
