"""Fit local models to one set of rows: grow the trees, and fit their leaves concurrently."""

import time
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from twinsvm.auto.search.candidates import ReportProgress
from twinsvm.auto.search.local.leaves import Leaf, LeafFit, LeafModel, fit_leaf
from twinsvm.auto.search.local.partition import Partitioner
from twinsvm.auto.tasks.base import AnyTask
from twinsvm.fitted.local import LeafModels, LocalExpansion, LocalMember, Partition
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.task_dispatch import dispatch_fits
from twinsvm.training.planning.thresholds import ALWAYS_STORED_ROWS

_MAX_LEAF_ROWS = ALWAYS_STORED_ROWS  # 2,500 rows take 40% longer, for up to 2% less log loss.
LEAF_MEMORY_BYTES = 100e6
"""The budget of one leaf's fit. It does not depend on the number of threads or machines."""


class _TreeFit(NamedTuple):
    leaves: LeafModels
    solvers: set[str]
    seconds: float


class Forest:
    """Training rows in float32, and the trees that have been grown and fitted on them so far."""

    def __init__(
        self,
        task: AnyTask,
        estimator_params: dict[str, Any],
        X: FloatArray,
        targets: Array,
        weights: FloatArray,
        feature_weights: FloatArray,
    ) -> None:
        assert task.leaf_rule is not None
        self.task, self.rule, self._params = task, task.leaf_rule, estimator_params
        self.X, self.targets, self._weights = X, targets, weights
        self._feature_weights = feature_weights
        self._deviations = X[:: 1 + len(X) // 4000].std(axis=0, dtype=np.float64)
        self._partitioner = Partitioner(task, X, targets, feature_weights)
        self._trees: dict[int, tuple[Partition, list[IntArray]]] = {}
        self._tree_fits: dict[tuple[int, LeafModel], _TreeFit] = {}

    def get_tree(self, index: int, resources: Resources) -> tuple[Partition, list[IntArray]]:
        """Return one tree, and the row indices of each of its leaves."""
        if index not in self._trees:
            seed = self._params["random_state"], index
            self._trees[index] = self._partitioner.grow_tree(_MAX_LEAF_ROWS, seed, resources)
        return self._trees[index]

    def build_leaf(self, rows: IntArray) -> Leaf:
        """Return a copy of `rows`, with all that its fit needs."""
        return Leaf(
            task=self.task,
            estimator_params=self._params,
            X=self.X[rows],
            targets=self.targets[rows],
            weights=self._weights[rows],
            table_feature_weights=self._feature_weights,
            table_deviations=self._deviations,
        )

    def fit_member(
        self,
        model: LeafModel,
        tree_count: int,
        resources: Resources,
        report_progress: ReportProgress = lambda _: None,
    ) -> tuple[LocalMember, str, float]:
        """Return the local models, their solvers and their total seconds. Tree fits are cached."""
        fits: list[_TreeFit] = []

        def report_tree_progress(fraction: float) -> None:
            report_progress((len(fits) + fraction) / tree_count)

        for index in range(tree_count):
            if (index, model) not in self._tree_fits:
                fit = self._fit_tree(index, model, resources, report_tree_progress)
                self._tree_fits[index, model] = fit
            fits.append(self._tree_fits[index, model])
        expansion = self._build_expansion(model.kernel, [fit.leaves for fit in fits])
        solver = "; ".join(sorted({solver for fit in fits for solver in fit.solvers} - {""}))
        return LocalMember(expansion, self.rule), solver, sum(fit.seconds for fit in fits)

    def _fit_tree(
        self,
        index: int,
        model: LeafModel,
        resources: Resources,
        report_progress: ReportProgress,
    ) -> _TreeFit:
        start = time.perf_counter()
        partition, leaf_rows = self.get_tree(index, resources)
        fit = partial(fit_leaf, model)
        fits = dispatch_fits(
            fit, self.build_leaf, leaf_rows, resources, LEAF_MEMORY_BYTES, report_progress
        )
        leaves = _concatenate_leaf_fits(partition, leaf_rows, fits)
        return _TreeFit(leaves, {fit.solver for fit in fits}, time.perf_counter() - start)

    def _build_expansion(self, kernel: str, trees: list[LeafModels]) -> LocalExpansion:
        """Keep only the rows that some leaf uses, as one basis that all trees index."""
        is_used = np.zeros(len(self.X), bool)
        for tree in trees:
            is_used[tree.basis_rows] = True
        new_indices = np.cumsum(is_used) - 1
        reindexed = tuple(replace(tree, basis_rows=new_indices[tree.basis_rows]) for tree in trees)
        return LocalExpansion(kernel, self.X[is_used], reindexed)


def _concatenate_leaf_fits(
    partition: Partition, leaf_rows: list[IntArray], fits: list[LeafFit]
) -> LeafModels:
    """Concatenate the planes of all leaves, with basis indices into the forest's rows."""
    basis_rows = [rows[fit.basis_rows] for rows, fit in zip(leaf_rows, fits, strict=True)]
    return LeafModels(
        partition=partition,
        bounds=np.cumsum([0, *map(len, basis_rows)]),
        basis_rows=np.concatenate(basis_rows),
        coef=np.concatenate([fit.coef for fit in fits]),
        offsets=np.array([fit.offsets for fit in fits]),
        scales=np.array([fit.scale for fit in fits]),
        gammas=np.array([fit.gamma for fit in fits]),
        uses_float64=np.array([fit.uses_float64 for fit in fits]),
    )
