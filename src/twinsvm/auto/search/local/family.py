"""Local models as a model family: a forest whose leaves each have an exact kernel model."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar, Self, final

import numpy as np

from twinsvm.auto.search.candidates import Candidate, MarginScale, MemberFit, ReportProgress
from twinsvm.auto.search.local.forest import Forest
from twinsvm.auto.search.local.leaves import LeafModel
from twinsvm.auto.search.relevance import can_learn_relevance
from twinsvm.auto.search.search_data import RoundData, SearchData
from twinsvm.fitted.local import LocalMember
from twinsvm.runtime.arrays import Array, IntArray, split_range
from twinsvm.runtime.resources import Resources

_RELEVANCE_PASSES = 3


@final
@dataclass(frozen=True)
class LocalFamily:
    """A `ModelFamily` that averages the leaf models of `tree_count` trees."""

    time_exponent: ClassVar[int] = 1

    model: str
    kernel: str
    tree_count: int
    forest_rows: int
    """The number of a fold's rows that the trees are grown on, whatever the size of the round."""
    uses_leaf_relevance: bool
    """Whether each leaf learns its own feature weights instead of using the table's."""

    @classmethod
    def fit_folds(
        cls, candidates: Sequence[Candidate[Self]], round_data: RoundData, resources: Resources
    ) -> list[list[MemberFit]]:
        """Return each candidate's fit on each of the round's folds."""
        data = round_data.data

        def fit_fold(candidate: Candidate[Self], index: int) -> MemberFit:
            forest = get_fold_forest(data, index, candidate.family.forest_rows)
            member, fit = _fit_forest(forest, candidate, resources, lambda _: None)
            X_test = data.get_fold_features(index)[round_data.splits[index][1]]
            values = member.expansion.evaluate(X_test, resources)
            return fit._replace(
                member=member if round_data.keeps_members and index == 0 else None,
                test_margins=member.rule.compute_margins(values),
            )

        indices = range(len(round_data.splits))
        return [[fit_fold(candidate, index) for index in indices] for candidate in candidates]

    @classmethod
    def select_shortlist(cls, losses: Mapping[Candidate[Self], float]) -> list[Candidate[Self]]:
        """Return the last candidate, since the earlier ones have fewer trees or fewer rows."""
        return list(losses)[-1:]

    def get_max_refit_rows(self, round_data: RoundData, best_fit: MemberFit) -> int:
        """Return the number of rows that the memory budget allows."""
        return estimate_max_local_rows(round_data.data)

    @classmethod
    def refit_members(
        cls,
        candidates: Sequence[Candidate[Self]],
        round_data: RoundData,
        resources: Resources,
        report_progress: ReportProgress,
        row_count: int,
    ) -> list[MemberFit]:
        """Refit under the feature weights of the first fold, for which γ and C were tuned."""
        data = round_data.data
        forest = _build_forest(data, data.columns.features, data.sample_rows(row_count), fold=0)
        return [_fit_forest(forest, each, resources, report_progress)[1] for each in candidates]

    def describe_candidate(self, candidate: Candidate[Self], data: SearchData) -> dict[str, Any]:
        """Return the leaderboard columns. Here γ is relative to the distances within a leaf."""
        return {
            "model": f"local {self.model}",
            "kernel": self.kernel,
            "gamma": 2.0**candidate.log2_gamma,
            "weighted_columns": True,
            "trees": self.tree_count,
        }


def get_leaf_model(candidate: Candidate[LocalFamily]) -> LeafModel:
    """Return the model that `candidate` fits in each leaf."""
    family, log2_gamma, log2_C, decision = candidate
    return LeafModel(
        family.model, decision, family.kernel, family.uses_leaf_relevance, log2_gamma, log2_C
    )


def estimate_max_local_rows(data: SearchData) -> int:
    """Return the rows whose copies, bins and coefficients in four trees take half the budget."""
    margin_count = 1 if data.task.output_count == 2 else data.task.output_count
    return int(data.memory // 2 // (9 * data.columns.features.shape[1] + 40 * (margin_count + 3)))


def get_fold_forest(data: SearchData, fold: int, row_count: int) -> Forest:
    """Return the forest of the first training rows of `fold`. Only fold 0 stays cached."""
    forests: dict[tuple[int, int], Forest] = data.family_cache.setdefault(LocalFamily, {})
    if (fold, row_count) not in forests:
        for key in [key for key in forests if key[0] != 0]:
            del forests[key]
        rows = data.folds[fold][0][:row_count]
        forests[fold, row_count] = _build_forest(data, data.get_fold_features(fold), rows, fold)
    return forests[fold, row_count]


def _build_forest(data: SearchData, features: Array, rows: IntArray, fold: int) -> Forest:
    X = np.empty((len(rows), data.columns.features.shape[1]), np.float32)
    for block in split_range(len(rows), 4096):
        X[block] = features[rows[block]]
    feature_weights = np.ones(X.shape[1])
    if can_learn_relevance(X, data.task.output_count):
        feature_weights *= data.get_distances(fold, _RELEVANCE_PASSES).feature_weights
    targets, weights = data.targets[rows], data.weights[rows]
    return Forest(data.task, data.estimator_params, X, targets, weights, feature_weights)


def _fit_forest(
    forest: Forest,
    candidate: Candidate[LocalFamily],
    resources: Resources,
    report_progress: ReportProgress,
) -> tuple[LocalMember, MemberFit]:
    model, tree_count = get_leaf_model(candidate), candidate.family.tree_count
    member, solver, seconds = forest.fit_member(model, tree_count, resources, report_progress)
    margin_count = member.expansion.n_outputs
    return member, MemberFit(
        member=member,
        rule=member.rule,
        test_margins=np.zeros((0, margin_count)),
        # More rows give more leaves of the same size, so the margins keep their scale.
        scale=MarginScale(np.zeros(margin_count), 1.0),
        row_count=len(forest.X),
        support_fraction=len(member.expansion.basis) / len(forest.X),
        seconds=seconds,
        solver=solver,
    )
