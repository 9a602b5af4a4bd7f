"""Tune local models on a few leaves, then add trees while they lower the held-out loss."""

from dataclasses import replace
from functools import partial
from itertools import groupby

import numpy as np
from scipy import sparse

from twinsvm.auto.search.candidates import Candidate, rank_candidates
from twinsvm.auto.search.hill_climb import run_hill_climb
from twinsvm.auto.search.local.family import (
    LocalFamily,
    estimate_max_local_rows,
    get_fold_forest,
    get_leaf_model,
)
from twinsvm.auto.search.local.forest import LEAF_MEMORY_BYTES
from twinsvm.auto.search.local.leaves import Leaf, compute_leaf_margins
from twinsvm.auto.search.rounds import Round
from twinsvm.auto.search.search_data import SearchData
from twinsvm.auto.tasks.base import ValidationTargets, compute_mean_loss
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.task_dispatch import run_fits_on_threads

type _LocalCandidate = Candidate[LocalFamily]

_MIN_TRAIN_ROWS = 12_000  # With fewer, one exact model is fast and at least as accurate.
_INITIAL_FOREST_ROWS = 60_000  # More rows give leaves of the same size, so γ and C carry over.
_TUNING_TRAIN_ROWS, _TUNING_TEST_ROWS = 12_000, 20_000
_MIN_LOG2_GAMMA = -2  # If leaves prefer so wide a kernel, a global model is adequate.
# More trees smooth the discontinuities between leaves. The limit on trees falls from the maximum to
# the minimum as the table grows, to keep trees × rows within the total.
_MAX_TREES, _MIN_TREES, _MAX_TOTAL_TREE_ROWS = 8, 3, 600_000
_MIN_DOUBLING_GAIN = 0.01  # The fraction of the loss that doubling the trees must save.


def get_max_forest_rows(data: SearchData) -> int:
    """Return the maximum number of rows of a forest on the first fold."""
    return min(len(data.folds[0][0]), estimate_max_local_rows(data))


def tune_local_candidate(round_: Round, resources: Resources) -> _LocalCandidate | None:
    """Add a tuned forest to the trials of `round_`, and return it.

    Return None if the table is unsuitable (trees cannot split sparse rows evenly), or if one tree
    is worse than the best model of the round, which was trained on far fewer rows.
    """
    data, global_loss = round_.data, min(trial.loss for trial in round_.trials.values())
    is_supported = data.task.leaf_rule is not None and not sparse.issparse(data.columns.features)
    if not is_supported or get_max_forest_rows(data) < _MIN_TRAIN_ROWS:
        return None
    if (best := _LeafSample(data, resources).select_candidate()) is None:
        return None
    round_.run_trials([best], resources)
    if round_.trials[best].loss > global_loss:
        return None
    max_trees = int(np.clip(_MAX_TOTAL_TREE_ROWS // data.row_count, _MIN_TREES, _MAX_TREES))
    while best.family.tree_count < max_trees:
        previous_loss = round_.trials[best].loss
        tree_count = min(2 * best.family.tree_count, max_trees)
        best = best._replace(family=replace(best.family, tree_count=tree_count))
        round_.run_trials([best], resources)
        gain = 1 - round_.trials[best].loss / previous_loss
        if gain < _MIN_DOUBLING_GAIN and tree_count >= _MIN_TREES:
            break
    return best


def run_full_forest_trial(
    candidate: _LocalCandidate, round_: Round, resources: Resources
) -> _LocalCandidate:
    """Try `candidate` with the maximum number of forest rows, and return that version of it."""
    family = replace(candidate.family, forest_rows=get_max_forest_rows(round_.data))
    round_.run_trials([larger := candidate._replace(family=family)], resources)
    return larger


class _LeafSample:
    """Some leaves of the first tree of the first fold, each with the test rows that reach it."""

    def __init__(self, data: SearchData, resources: Resources) -> None:
        forest = get_fold_forest(data, 0, min(_INITIAL_FOREST_ROWS, get_max_forest_rows(data)))
        self._forest, self._resources = forest, resources
        self._losses: dict[_LocalCandidate, float] = {}
        partition, leaf_rows = forest.get_tree(0, resources)
        test = data.folds[0][1][:_TUNING_TEST_ROWS]
        X_test = data.get_fold_features(0)[test]
        groups = list(partition.group_rows_by_leaf(X_test))
        self._leaves: list[tuple[Leaf, FloatArray]] = []
        test_parts, train_count = [test[:0]], 0
        for group_index in np.random.default_rng(data.seed).permutation(len(groups)):
            leaf_index, test_indices = groups[group_index]
            train = leaf_rows[leaf_index]
            if train_count < _TUNING_TRAIN_ROWS and np.ptp(forest.targets[train]):
                self._leaves.append((forest.build_leaf(train), X_test[test_indices]))
                test_parts.append(test[test_indices])
                train_count += len(train)
        test_rows = np.concatenate(test_parts)
        self._validation = ValidationTargets(data.targets[test_rows], data.weights[test_rows])

    def select_candidate(self) -> _LocalCandidate | None:
        """Select the kernel and the source of the feature weights, then tune γ and C."""
        if not self._leaves:
            return None
        model, decisions = next(iter(self._forest.task.models.items()))
        families = [
            LocalFamily(model, kernel, 1, len(self._forest.X), uses_leaf_relevance)
            for kernel in ("rbf", "laplacian")
            for uses_leaf_relevance in (False, True)
        ]
        grid = [Candidate(family, 0, C, decisions[0]) for family in families for C in (-1, 1)]
        run_hill_climb(
            self._evaluate_candidates,
            _list_neighbours,
            grid,
            max_steps=4,
            max_loss_ratio=0.99,
            absolute_tolerance=0,
        )
        return rank_candidates(self._losses)[0]

    def _evaluate_candidates(
        self, candidates: list[_LocalCandidate]
    ) -> dict[_LocalCandidate, float]:
        task, rule = self._forest.task, self._forest.rule
        pending = [candidate for candidate in candidates if candidate not in self._losses]
        for _, group in groupby(pending, key=lambda each: (each.family, each.log2_gamma)):
            path = list(group)
            fit = partial(compute_leaf_margins, [get_leaf_model(each) for each in path])
            results = run_fits_on_threads(fit, self._leaves, self._resources, LEAF_MEMORY_BYTES)
            for candidate, margins in zip(path, zip(*results, strict=True), strict=True):
                _, predictions = task.fit_link(np.concatenate(margins), rule, self._validation)
                self._losses[candidate] = compute_mean_loss(task, predictions, self._validation)
        return self._losses


def _list_neighbours(leader: _LocalCandidate) -> list[_LocalCandidate]:
    family, gamma, C, decision = leader
    if gamma <= _MIN_LOG2_GAMMA:
        return []
    steps = ((0, -1), (0, 1), (-1, 0), (-1, 2), (1, -1), (1, 0))
    return [Candidate(family, gamma + step[0], C + step[1], decision) for step in steps]
