"""The training rows, in this process or on a cluster."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import accumulate, pairwise
from types import ModuleType

import numpy as np
from scipy import sparse

from twinsvm.data.row_blocks import Blocks, LocalBlocks, Rows, Sums
from twinsvm.runtime.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    compute_squared_norms,
    get_namespace,
    is_on_gpu,
    split_range,
    to_host,
)
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, Resources

type Classes = tuple[int, ...]
"""Class codes in ascending order."""


def split_into_blocks(
    rows: Rows, feature_count: int, resources: Resources, *, for_hessians: bool = True
) -> Blocks:
    """Split rows into blocks sized for `feature_count` features. Dense blocks are views.

    A block has about two million values, or more if each block also sums a Hessian.
    """
    min_length = 16 * feature_count if for_hessians else 256
    length = min(32768, max(2**21 // max(feature_count, 1), min_length))
    if is_on_gpu(rows.codes):
        length = 2**30 // max(feature_count, 1)
    elif sparse.issparse(rows.X):
        length = 32768
    if len(rows) <= length:
        return LocalBlocks([rows], resources)
    block_count = 2 * -(-len(rows) // (2 * length))  # An even count balances the threads better.
    slices = split_range(len(rows), -(-len(rows) // block_count))
    return LocalBlocks([rows[block] for block in slices], resources)


@dataclass(frozen=True)
class Dataset:
    """Rows with their class totals. Any number of fits may share one, on any threads."""

    labels: np.ndarray
    """The sorted classes, which `Rows.codes` index."""
    rows: Rows | None
    """None if they are on a cluster."""
    blocks: Blocks
    column_count: int
    class_counts: IntArray
    """Each class's number of rows of positive weight."""
    class_weight_sums: FloatArray
    is_merged: bool = False
    """Whether the rows are sorted by class, and unless `original_indices` is set, distinct."""
    precomputed_kernel: Array = None
    """The kernel matrix, if it is precomputed. X is then one column of indices into it."""
    inner_products: Array = None
    """The inner products of the centred rows, if RBF kernels of several γ share them."""
    original_indices: IntArray | None = None
    """Each row's index in the X that `fit` was given, if every row has its own loss."""
    _cache: dict[str, float] = field(default_factory=dict, init=False, repr=False)

    @staticmethod
    def from_blocks(blocks: Blocks, labels: np.ndarray, column_count: int) -> Dataset:
        """Return the dataset of blocks that may be on a cluster."""
        totals = _compute_class_totals(blocks, len(labels))
        return Dataset(labels, None, blocks.with_resources(SERIAL), column_count, *totals)

    @staticmethod
    def from_rows(
        rows: Rows,
        labels: np.ndarray,
        resources: Resources,
        *,
        is_merged: bool,
        precomputed_kernel: Array = None,
    ) -> Dataset:
        """Return the dataset of rows that are in this process."""
        column_count = rows.X.shape[1]
        blocks = split_into_blocks(rows, column_count, resources, for_hessians=False)
        totals, blocks = _compute_class_totals(blocks, len(labels)), blocks.with_resources(SERIAL)
        return Dataset(labels, rows, blocks, column_count, *totals, is_merged, precomputed_kernel)

    @property
    def local_rows(self) -> Rows:
        """The rows, for work that cannot run on a cluster."""
        if self.rows is None:
            raise InputError("This model needs X in memory, not in a Dask array. Pass X.compute().")
        return self.rows

    @property
    def xp(self) -> ModuleType:
        """The array module of the rows."""
        return np if self.rows is None else get_namespace(self.rows.codes)

    @property
    def is_sparse(self) -> bool:
        """Whether X is sparse."""
        return self.rows is not None and bool(sparse.issparse(self.rows.X))

    @cached_property
    def class_slices(self) -> list[slice]:
        """Each class's range among merged rows."""
        bounds = accumulate(self.class_counts.tolist(), initial=0)
        return [slice(*ends) for ends in pairwise(bounds)]

    def count_rows(self, classes: Sequence[int]) -> int:
        """Count the rows of `classes`."""
        return sum(map(self.class_counts.item, classes))

    def select_classes(self, classes: Classes) -> Rows:
        """Return the local rows of `classes`."""
        return self.local_rows.select_classes(self._build_class_mask(classes))

    def select_class_blocks(
        self, classes: Classes, feature_count: int, resources: Resources
    ) -> Blocks:
        """Return the rows of `classes`, in blocks sized for `feature_count` features."""
        if self.rows is None:
            class_mask = self._build_class_mask(classes)
            return self.blocks.with_resources(resources).map(Rows.select_classes, class_mask)
        return split_into_blocks(self.select_classes(classes), feature_count, resources)

    def compute_variance(self, resources: Resources) -> float:
        """Return the weighted variance of all the values of X together. The result is cached."""
        if "variance" not in self._cache:
            blocks = self.blocks.with_resources(resources)
            count = self.class_weight_sums.sum() * self.column_count
            _, (total, squares) = blocks.step(_sum_moments, None, 0.0)
            if squares < 1.001 * total**2 / count and not self.is_sparse:  # Avoid cancellation.
                _, (total, squares) = blocks.step(_sum_moments, None, total / count)
            self._cache["variance"] = float(max(squares / count - (total / count) ** 2, 0.0))
        return self._cache["variance"]

    def _build_class_mask(self, classes: Classes) -> BoolArray:
        mask = np.zeros(len(self.class_counts), bool)
        mask[list(classes)] = True
        return mask


def _compute_class_totals(blocks: Blocks, class_count: int) -> tuple[IntArray, FloatArray]:
    _, (counts, weight_sums) = blocks.step(_sum_class_weights, None, class_count)
    return counts.astype(np.intp), weight_sums


def _sum_class_weights(rows: Rows, state: None, class_count: int) -> tuple[None, Sums]:
    """Count each class's rows of positive weight, and sum their weights."""
    xp = get_namespace(rows.codes)
    counts = xp.bincount(rows.codes, np.sign(rows.weight), minlength=class_count)
    weight_sums = xp.bincount(rows.codes, rows.weight, minlength=class_count)
    return None, (to_host(counts), to_host(weight_sums))


def _sum_moments(rows: Rows, state: None, shift: float) -> tuple[None, Sums]:
    """Return the weighted sums of the values of X − shift and of their squares."""
    total = squares = 0.0
    length = len(rows) if is_on_gpu(rows.X) or sparse.issparse(rows.X) else 2**16 // rows.X.shape[1]
    for chunk in split_range(len(rows), max(length, 1)):
        X = rows.X[chunk].astype(np.float64, copy=False)
        X = X - shift if shift else X
        total += float((rows.weight[chunk] @ X).sum())
        squares += float(rows.weight[chunk] @ compute_squared_norms(X))
    return None, (total, squares)
