"""Operations on group codes: arrays with one integer a row, equal for the rows of a group."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from twinsvm.runtime.arrays import IntArray


def label_components(sources: IntArray, targets: IntArray) -> IntArray:
    """Return each node's connected component, in the graph with these edges."""
    node_count = max(sources.max(), targets.max()) + 1
    edges = sparse.coo_array((np.ones(len(sources)), (sources, targets)), (node_count, node_count))
    return connected_components(edges, directed=False)[1].astype(np.intp)


def merge_groups(first: IntArray | None, second: IntArray) -> IntArray | None:
    """Return groups that contain those of both arguments, or None if they would be too large.

    That happens when the groupings are crossed, as the ids of buyers and of products are.
    """
    if first is None:
        return second
    merged = label_components(first, first.max() + 1 + second)[first]
    max_size = max(0.1 * len(first), 2 * int(np.bincount(first).max()))
    return merged if np.bincount(merged).max() <= max_size else None


def isolate_missing(groups: IntArray) -> IntArray:
    """Give each row whose group is -1 a group of its own."""
    return np.where(groups < 0, groups.max() + np.cumsum(groups < 0), groups)


def count_repeats(groups: IntArray) -> int:
    """Return the number of rows that are not the first of their group. Codes are consecutive."""
    return int(len(groups) - groups.max() - 1)


def compute_mean_repeats(groups: IntArray) -> float:
    """Return the mean number of other rows in a row's group."""
    return float(np.bincount(groups)[groups].mean() - 1)


def are_small_or_even(groups: IntArray) -> bool:
    """Return whether groups are sized like duplicates, and unlike the dense regions of a table."""
    sizes = np.bincount(groups)
    return compute_mean_repeats(groups) <= 10 or bool(
        sizes.max() <= 2 * np.median(sizes[sizes > 1])
    )
