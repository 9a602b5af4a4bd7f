"""Local models: trees that route a row to a leaf, whose own exact kernel model scores it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from types import ModuleType

import numpy as np

from twinsvm.fitted.cached_record import CachedRecord
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.member import Expansion, identity
from twinsvm.fitted.rule import DecisionRule
from twinsvm.kernels.kernel import RADIAL_KERNELS, Kernel
from twinsvm.kernels.points import estimate_value_cost
from twinsvm.runtime.arrays import (
    Array,
    BoolArray,
    FloatArray,
    IntArray,
    split_range,
    stack_rows,
    to_host,
)
from twinsvm.runtime.resources import Resources

_MAX_BLOCK_VALUES = 2**23  # Blocks of rows are large, since each makes one call per leaf.
_BLOCK_BYTES_PER_VALUE = 80  # Including row indices and the temporary arrays of the head.
_CACHE_BYTES_PER_VALUE = 12  # A leaf's scaled basis, and its copy in the kernel's layout.
_MIN_THREADED_LEAF_COST_NS = 2e5  # With less work per leaf, threads mostly wait for the GIL.


@dataclass(frozen=True)
class Partition:
    """A binary tree over the features.

    Node 0 is the root. A row goes to a node's second child if its value in the node's column is
    above the node's threshold. A child is a later node, or ~i (that is, −1 − i) for leaf i.
    """

    columns: IntArray
    thresholds: FloatArray
    children: IntArray
    """Shape (n_nodes, 2)."""

    @property
    def leaf_count(self) -> int:
        """The number of leaves."""
        return len(self.columns) + 1

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless every row of `feature_count` features reaches a leaf."""
        columns, children = self.columns, self.children
        check_array(columns, "Partition.columns", "i", (None,))
        is_feature = (columns >= 0) & (columns < feature_count)
        check_field(is_feature.all(), "Partition.columns", f"indices below {feature_count}")
        check_array(self.thresholds, "Partition.thresholds", "f", (len(columns),))
        check_array(children, "Partition.children", "i", (len(columns), 2))
        is_later_node = (children > np.arange(len(columns))[:, None]) & (children < len(columns))
        is_leaf = (children < 0) & (children >= -self.leaf_count)
        check_field((is_later_node | is_leaf).all(), "Partition.children", "later nodes or leaves")

    def group_rows_by_leaf(self, X: FloatArray) -> Iterator[tuple[int, IntArray]]:
        """Yield each leaf that some rows of X reach, with their indices."""
        stack = [(0 if len(self.columns) else ~0, np.arange(len(X)))]
        while stack:
            node, rows = stack.pop()
            if not len(rows):
                continue
            if node < 0:
                yield ~node, rows
                continue
            above = X[rows, self.columns[node]] > self.thresholds[node]
            stack += zip(self.children[node].tolist(), (rows[~above], rows[above]), strict=True)


@dataclass(frozen=True)
class LeafModels:
    """A partition, and the concatenated planes of its leaves."""

    partition: Partition
    bounds: IntArray
    """Leaf i has the entries `bounds[i]:bounds[i + 1]` of `basis_rows` and `coef`. A leaf whose
    training rows all had the same target has none, and predicts its offsets."""
    basis_rows: IntArray
    """Indices into the basis that all trees share."""
    coef: FloatArray
    """Shape (n_entries, n_outputs)."""
    offsets: FloatArray
    """Shape (n_leaves, n_outputs)."""
    scales: FloatArray
    """Shape (n_leaves, n_features): each leaf's feature weights."""
    gammas: FloatArray
    uses_float64: BoolArray
    """Marks the leaves whose sums would have too large a rounding error in float32."""

    def check(self, basis_size: int, feature_count: int, n_outputs: int) -> None:
        """Raise ValueError unless the fields are consistent."""
        self.partition.check(feature_count)
        leaf_count, rows, bounds = self.partition.leaf_count, self.basis_rows, self.bounds
        check_array(rows, "LeafModels.basis_rows", "i", (None,))
        is_in_basis = (rows >= 0) & (rows < basis_size)
        check_field(is_in_basis.all(), "LeafModels.basis_rows", f"indices below {basis_size}")
        check_array(bounds, "LeafModels.bounds", "i", (leaf_count + 1,))
        is_cover = bounds[0] == 0 and bounds[-1] == len(rows) and np.diff(bounds).min() >= 0
        check_field(is_cover, "LeafModels.bounds", f"a sorted sequence from 0 to {len(rows)}")
        check_array(self.coef, "LeafModels.coef", "f", (len(rows), n_outputs))
        check_array(self.offsets, "LeafModels.offsets", "f", (leaf_count, n_outputs))
        check_array(self.scales, "LeafModels.scales", "f", (leaf_count, feature_count))
        check_array(self.gammas, "LeafModels.gammas", "f", (leaf_count,))
        check_field(self.gammas.min() >= 0, "LeafModels.gammas", "values >= 0")
        check_array(self.uses_float64, "LeafModels.uses_float64", "b", (leaf_count,))

    def build_expansion(self, leaf: int, kernel: str, basis: FloatArray) -> Expansion | None:
        """Return the planes of `leaf`, or None if they are constant."""
        entries = slice(self.bounds[leaf], self.bounds[leaf + 1])
        coef, scale = self.coef[entries], self.scales[leaf]
        if not len(coef):
            return None
        return Expansion(
            kernel=Kernel(kernel, self.gammas.item(leaf)),
            basis=basis.take(self.basis_rows[entries], axis=0) * scale,
            coef=coef,
            segments=np.array([0, len(coef)]),
            columns=np.arange(coef.shape[1])[None],
            offsets=self.offsets[leaf],
            precision="float64" if self.uses_float64[leaf] else "float32",
            scale=scale,
        )


@dataclass(frozen=True)
class LocalExpansion(CachedRecord):
    """Functions f(x): the mean, over some trees, of the planes of the leaf that x reaches.

    It has the interface of `Expansion`. A leaf is too small to gain from a GPU, so it uses the CPU.
    """

    kernel: str
    basis: FloatArray
    """The training rows that any leaf uses, stored once."""
    trees: tuple[LeafModels, ...]

    @property
    def n_outputs(self) -> int:
        """The number of functions."""
        return int(self.trees[0].offsets.shape[1])

    def check(self, feature_count: int) -> None:
        """Raise ValueError unless the fields are consistent with each other and `feature_count`."""
        check_field(self.kernel in RADIAL_KERNELS, "LocalExpansion.kernel", "a radial kernel")
        check_field(self.trees, "LocalExpansion.trees", "at least one tree")
        check_array(self.basis, "LocalExpansion.basis", "f", (None, feature_count))
        for tree in self.trees:
            tree.check(len(self.basis), feature_count, self.n_outputs)

    def estimate_cost_ns(self, row_count: int) -> float:
        """Return the approximate nanoseconds that one core takes to evaluate `row_count` rows."""
        values_per_row = sum(len(tree.coef) / tree.partition.leaf_count for tree in self.trees)
        value_ns = estimate_value_cost(Kernel(self.kernel, 1.0), self.basis)
        return row_count * values_per_row * (value_ns + 0.1 * self.n_outputs)

    def evaluate(
        self,
        X: Array,
        resources: Resources,
        xp: ModuleType = np,
        postprocess: Callable[[Array], Array] = identity,
    ) -> Array:
        """Return postprocess(f(X)), computed in blocks of rows."""
        max_values = min(_MAX_BLOCK_VALUES, resources.memory / _BLOCK_BYTES_PER_VALUE)
        blocks = split_range(X.shape[0], max(1, int(max_values // self.n_outputs))) or [slice(0)]
        means = (self._average_trees(to_host(X[rows]), resources) for rows in blocks)
        return stack_rows([postprocess(xp.asarray(mean)) for mean in means])

    def _average_trees(self, X: FloatArray, resources: Resources) -> FloatArray:
        total = np.zeros((len(X), self.n_outputs))
        basis_values = sum(len(tree.coef) for tree in self.trees) * X.shape[1]
        # Preparing a leaf's expansion takes as long as evaluating a few hundred rows.
        uses_cache = basis_values * _CACHE_BYTES_PER_VALUE < resources.memory / 4

        def add_leaf_values(tree_index: int, group: tuple[int, IntArray]) -> None:
            tree, (leaf, rows) = self.trees[tree_index], group
            expansion = self._leaf_cache.get((tree_index, leaf))
            expansion = expansion or tree.build_expansion(leaf, self.kernel, self.basis)
            if uses_cache:
                self._leaf_cache[tree_index, leaf] = expansion
            total[rows] += (
                expansion.evaluate(X[rows], resources) if expansion else tree.offsets[leaf]
            )

        tree_cost_ns = self.estimate_cost_ns(len(X)) / len(self.trees)
        for index, tree in enumerate(self.trees):
            groups = list(tree.partition.group_rows_by_leaf(X))
            uses_threads = tree_cost_ns > _MIN_THREADED_LEAF_COST_NS * len(groups)
            resources.map(partial(add_leaf_values, index), groups, None if uses_threads else 1)
        return total / len(self.trees)

    @cached_property
    def _leaf_cache(self) -> dict[tuple[int, int], Expansion | None]:
        return {}


@dataclass(frozen=True)
class LocalMember:
    """Local planes and their decision rule."""

    expansion: LocalExpansion
    rule: DecisionRule

    def check(self, feature_count: int, n_classes: int) -> None:
        """Raise ValueError unless the fields are consistent."""
        self.expansion.check(feature_count)
        self.rule.validate(self.expansion.n_outputs)
        check_field(self.rule.n_classes == n_classes, "DecisionRule.n_classes", str(n_classes))
