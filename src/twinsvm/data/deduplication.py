"""Find and merge identical rows."""

from functools import lru_cache

import numpy as np
from scipy import sparse

from twinsvm.data.row_blocks import Rows
from twinsvm.runtime.arrays import (
    Array,
    get_namespace,
    is_on_gpu,
    split_range,
    stack_rows,
    take_rows,
)
from twinsvm.runtime.resources import SERIAL, Resources

_MULTIPLIERS, _SHIFT = (np.uint64(0xBF58476D1CE4E5B9), np.uint64(0x94D049BB133111EB)), np.uint64(31)


def mix_bits(words: Array) -> Array:
    """Apply a bijective bit mixer to 64-bit words."""
    for multiplier in _MULTIPLIERS:
        words = (words ^ (words >> _SHIFT)) * multiplier
    return words ^ (words >> _SHIFT)


@lru_cache(maxsize=1)
def _build_column_factors(column_count: int) -> Array:
    return mix_bits(np.arange(1, column_count + 1, dtype=np.uint64)) | np.uint64(1)


def hash_rows(X: Array, resources: Resources = SERIAL) -> Array:
    """Hash each row's values to 64 bits, independently of dtype, layout, sparsity and device."""
    xp = get_namespace(X)
    factors = xp.asarray(_build_column_factors(X.shape[1]))
    if sparse.issparse(X):
        prefix_sums = np.zeros(X.nnz + 1, np.uint64)
        np.cumsum(_to_words(X.data) * factors[X.indices], out=prefix_sums[1:])
        return mix_bits(np.diff(prefix_sums[X.indptr]))

    def hash_chunk(chunk: slice) -> Array:
        words = _to_words(X[chunk])
        return (words * factors).sum(axis=1) if is_on_gpu(X) else np.einsum("ij,j", words, factors)

    chunk_length = max(1, (2**26 if is_on_gpu(X) else 2**16) // X.shape[1])
    return mix_bits(stack_rows(resources.map(hash_chunk, split_range(X.shape[0], chunk_length))))


def find_first_identical(X: Array) -> Array:
    """Return, for each row, the index of the first row that equals it."""
    xp, hashes = get_namespace(X), hash_rows(X)
    order = xp.argsort(hashes, kind="stable")
    is_new = ~_mark_repeated_rows(X, order, hashes)
    first_indices = xp.empty_like(order)
    first_indices[order] = order[is_new][xp.cumsum(is_new) - 1]
    return first_indices


def find_distinct_rows(X: Array) -> Array:
    """Return the indices of the rows that equal no earlier row."""
    xp = get_namespace(X)
    return xp.flatnonzero(find_first_identical(X) == xp.arange(X.shape[0]))


def merge_identical_rows(rows: Rows, resources: Resources) -> Rows:
    """Sort rows by class, drop those of zero weight, and merge identical ones by summing weights.

    Within a class the rows are sorted by hash, so a fit does not depend on their input order.
    """
    xp, hashes = get_namespace(rows.codes), hash_rows(rows.X, resources)
    if rows.target is not None:  # Rows are identical only if their targets are equal too.
        hashes = hashes ^ mix_bits(_to_words(rows.target))
    (order,) = (rows.weight > 0).nonzero()
    order = order[hashes[order].argsort()]
    order = order[xp.argsort(rows.codes[order].astype(np.uint16), kind="stable")]
    is_new, codes = ~_mark_repeated_rows(rows.X, order, hashes), rows.codes[order]
    is_new[1:] |= codes[1:] != codes[:-1]
    target = None if rows.target is None else rows.target[order]
    if target is not None:
        is_new[1:] |= target[1:] != target[:-1]
        target = target[is_new]
    weight = xp.bincount(is_new.cumsum() - 1, rows.weight[order])
    return Rows(take_rows(rows.X, order[is_new]), codes[is_new], weight, target)


def _to_words(values: Array) -> Array:
    """Return the values' float64 bits, folded so that round numbers differ in the low bits too."""
    words = get_namespace(values).add(values, 0.0, dtype=np.float64).view(np.uint64)
    words ^= words >> _SHIFT
    return words


def _mark_repeated_rows(X: Array, order: Array, hashes: Array) -> Array:
    """Mark each entry of `order` whose row equals the previous one. Equal hashes are verified."""
    xp = get_namespace(order)
    is_repeated, sorted_hashes = xp.zeros(len(order), bool), hashes[order]
    candidates = (sorted_hashes[1:] == sorted_hashes[:-1]).nonzero()[0] + 1
    for chunk in split_range(len(candidates), max(1024, 2**20 // X.shape[1])):
        indices = candidates[chunk]
        differences = take_rows(X, order[indices]) != take_rows(X, order[indices - 1])
        is_repeated[indices] = differences.sum(axis=1) == 0
    return is_repeated
