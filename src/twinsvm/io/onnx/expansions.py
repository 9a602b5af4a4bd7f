"""Convert a member's planes: from a block of features to the values f."""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from twinsvm.fitted.learned import LearnedExpansion
from twinsvm.fitted.local import LocalExpansion, Partition
from twinsvm.fitted.member import Expansion
from twinsvm.io.onnx.graph import Tensor, concatenate
from twinsvm.io.onnx.interpolation import locate_rows
from twinsvm.io.onnx.kernels import convert_decay, convert_kernel, count_kernel_values
from twinsvm.runtime.arrays import FloatArray, IntArray

type AnyExpansion = Expansion | LearnedExpansion | LocalExpansion


def convert_expansion(expansion: AnyExpansion, X: Tensor) -> Tensor:
    """Return f, with shape (n_rows, n_outputs)."""
    match expansion:
        case LearnedExpansion():
            return _convert_learned_expansion(expansion, X)
        case LocalExpansion():
            return _convert_local_expansion(expansion, X)
    return _convert_global_expansion(expansion, X)


def count_row_values(expansion: AnyExpansion) -> int:
    """Return the size, for one row, of the largest tensor that `convert_expansion` computes."""
    match expansion:
        case LearnedExpansion():
            effect_count = expansion.basis.shape[1] * expansion.n_outputs
            return max(effect_count, count_row_values(expansion.laplacian))
        case LocalExpansion():
            return len(expansion.trees) * expansion.n_outputs
        case Expansion(basis=None):
            return expansion.n_outputs
    return max(count_kernel_values(expansion.kernel, expansion.basis), expansion.columns.size)


def _convert_global_expansion(expansion: Expansion, X: Tensor) -> Tensor:
    X = X if expansion.scale is None else X * expansion.scale
    if expansion.basis is None:
        return X @ expansion.coef + expansion.offsets
    K = convert_kernel(expansion.kernel, expansion.basis, expansion.precision, X)
    bounds, sums, columns = expansion.segments.tolist(), [], []
    for (start, stop), segment_columns in zip(pairwise(bounds), expansion.columns, strict=True):
        if start < stop:
            segment = K if len(bounds) == 2 else K.take_range(start, stop)
            sums.append(segment @ expansion.coef[start:stop])
            columns.append(segment_columns)
    values = concatenate(sums).sum_by_index(np.concatenate(columns), expansion.n_outputs)
    return values + expansion.offsets


def _convert_learned_expansion(expansion: LearnedExpansion, X: Tensor) -> Tensor:
    location = locate_rows(expansion.grid, X)
    effects = location.interpolate(expansion.effects.T).reduce("ReduceSum", 1)
    warped = location.interpolate(expansion.warp)
    return effects + _convert_global_expansion(expansion.laplacian, warped)


def _convert_local_expansion(expansion: LocalExpansion, X: Tensor) -> Tensor:
    """Route every row through all trees at once, then evaluate one row and leaf at a time."""
    graph, trees, is_laplacian = X.graph, expansion.trees, expansion.kernel == "laplacian"
    # The graph subtracts before it scales or squares, so float32 loses nothing to cancellation.
    dtype = np.float64 if any(tree.uses_float64.any() for tree in trees) else np.float32
    sizes = np.concatenate([np.diff(tree.bounds) for tree in trees])
    stops = np.cumsum(sizes)[:, None]
    gammas = np.concatenate([tree.gammas for tree in trees])[:, None]
    scales = np.concatenate([tree.scales for tree in trees])
    if expansion.kernel == "rbf":
        weights = gammas * scales**2
    else:
        weights = abs(gammas * scales) ** (1 if is_laplacian else 2)
    basis_rows = np.concatenate([tree.basis_rows for tree in trees]).astype(np.int32)
    coef = np.concatenate([tree.coef for tree in trees]).astype(np.float64)

    def evaluate_leaf(row: Tensor, leaf: Tensor) -> Tensor:
        bounds = leaf.look_up(stops - sizes[:, None]), leaf.look_up(stops)
        basis = graph.add_node("Slice", [basis_rows, *bounds]).look_up(expansion.basis)
        differences = basis.cast(dtype) - row
        terms = abs(differences) if is_laplacian else differences * differences
        # In onnxruntime, this is several times as fast as a MatMul by a vector.
        distances = leaf.look_up(weights.astype(dtype)[:, None]).apply("Gemm", terms, transB=1)
        distances = distances.apply("Sqrt") if expansion.kernel == "exponential" else distances
        return convert_decay(distances) @ graph.add_node("Slice", [coef, *bounds])

    def evaluate_row(row: Tensor, leaves: Tensor) -> Tensor:
        return graph.map_rows(lambda leaf: evaluate_leaf(row, leaf), leaves)

    leaves = _convert_partitions([tree.partition for tree in trees], X)
    offsets = leaves.look_up(np.concatenate([tree.offsets for tree in trees]).astype(np.float64))
    values = graph.map_rows(evaluate_row, X.cast(dtype), leaves).take(0, axis=2)
    return (values + offsets).reduce("ReduceMean", 1)


class _FlatForest(NamedTuple):
    """The nodes of several trees. All leaves come first, and each is its own child."""

    roots: IntArray
    columns: IntArray
    thresholds: FloatArray
    children: IntArray


def _flatten_partitions(partitions: list[Partition]) -> _FlatForest:
    leaf_count = sum(each.leaf_count for each in partitions)
    roots, children = [], [np.arange(leaf_count).repeat(2).reshape(-1, 2)]
    first_leaf, first_node = 0, leaf_count
    for partition in partitions:
        nodes = partition.children
        roots.append(first_node if len(nodes) else first_leaf)
        children.append(np.where(nodes < 0, first_leaf + ~nodes, first_node + nodes))
        first_leaf, first_node = first_leaf + partition.leaf_count, first_node + len(nodes)
    return _FlatForest(
        np.array(roots),
        np.concatenate([np.zeros(leaf_count, np.int64), *(each.columns for each in partitions)]),
        np.concatenate([np.zeros(leaf_count), *(each.thresholds for each in partitions)]),
        np.concatenate(children),
    )


def _convert_partitions(partitions: list[Partition], X: Tensor) -> Tensor:
    """Return each row's leaf in each tree, as an index among the leaves of all trees."""
    forest, graph = _flatten_partitions(partitions), X.graph
    shape = graph.add_node("Shape", [X], np.int64) * [1, 0] + [0, 1]
    nodes = graph.add_node("Expand", [forest.roots, shape])
    reached = forest.roots
    while (forest.children[reached, 0] != reached).any():  # Once for each level.
        values = X.apply("GatherElements", nodes.look_up(forest.columns), axis=1)
        is_above = values.compare("Greater", nodes.look_up(forest.thresholds))
        nodes = (nodes * 2 + is_above.cast(np.int64)).look_up(forest.children.ravel())
        reached = np.unique(forest.children[reached])
    return nodes
