"""Build a `Dataset` from validated rows: on their device, and merged where that is faster."""

from dataclasses import replace
from typing import Literal, NamedTuple

import numpy as np
from scipy import sparse

from twinsvm.data.dataset import Dataset
from twinsvm.data.deduplication import find_first_identical, merge_identical_rows
from twinsvm.data.row_blocks import Rows
from twinsvm.models.plane_rows import sort_by_class
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    get_device_namespace,
    is_on_gpu,
    move_to_device,
    to_dense,
)
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.resources import Resources
from twinsvm.training.planning.thresholds import MERGED_VALUES

type MergePolicy = Literal["always", "if small", "never"]


class LoadingOptions(NamedTuple):
    """How a model loads its rows. Models with equal options can share a `Dataset`."""

    device: str
    precomputed: bool
    merge_policy: MergePolicy
    """When identical rows are merged into one, which copies X."""
    uses_sor: bool
    """Whether the solver is SOR, which needs the rows in main memory."""
    regression: bool = False
    uses_row_hooks: bool = False
    """Whether each row may have its own loss. Identical rows are then not merged."""


def build_local_dataset(
    rows: Rows, classes: Array, resources: Resources, options: LoadingOptions
) -> Dataset:
    """Move `rows` to the model's device, and count their classes."""
    X, kernel, xp = rows.X, None, get_device_namespace(options.device)
    if is_on_gpu(X) and xp is np:
        raise InputError(t"X is a CuPy array. Set {Option('device', 'cuda')}, or pass X.get().")
    if sparse.issparse(X) and xp is not np:
        raise InputError(
            t"{Option('device', 'cuda')} takes dense X only. Use X.toarray(), or "
            t"{Option('device', 'cpu')}."
        )
    X = move_to_device(X, xp)
    if options.precomputed:
        if X.shape[0] != X.shape[1]:
            raise InputError(f"A precomputed kernel must be a square matrix; got shape {X.shape}.")
        kernel = to_dense(X)
        X = find_first_identical(kernel)[:, None]
    rows = rows.with_X(X)
    if options.uses_row_hooks and rows.weight.any():
        return _build_ordered_dataset(rows, classes, resources, kernel)
    is_merged = options.merge_policy == "always" or (
        options.merge_policy == "if small" and X.size <= MERGED_VALUES
    )
    if is_merged and rows.weight.any():
        rows = merge_identical_rows(rows, resources)
    return Dataset.from_rows(
        rows, classes, resources, is_merged=is_merged, precomputed_kernel=kernel
    )


def build_subset(data: Dataset, weights: FloatArray, resources: Resources) -> Dataset:
    """Return the rows of `data` whose entry in `weights` is positive, with those weights."""
    indices = np.flatnonzero(weights)
    if data.original_indices is not None:
        indices = indices[data.original_indices[indices].argsort()]
    rows = data.local_rows[data.xp.asarray(indices)]
    rows, kernel = replace(rows, weight=data.xp.asarray(weights[indices])), data.precomputed_kernel
    if data.original_indices is not None:
        return _build_ordered_dataset(rows, data.labels, resources, kernel)
    return Dataset.from_rows(
        rows, data.labels, resources, is_merged=data.is_merged, precomputed_kernel=kernel
    )


def _build_ordered_dataset(
    rows: Rows, classes: Array, resources: Resources, kernel: Array
) -> Dataset:
    """Sort rows by class without merging them, and record their order for the row hooks."""
    rows, original_indices = sort_by_class(rows)
    data = Dataset.from_rows(rows, classes, resources, is_merged=True, precomputed_kernel=kernel)
    return replace(data, original_indices=original_indices)
