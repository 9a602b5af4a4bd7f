"""Global models: one kernel model for the whole table."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cache
from typing import Any, ClassVar, Self, final

import numpy as np

from twinsvm.auto.search.candidates import (
    MAX_ROUNDING_ERROR,
    Candidate,
    MarginScale,
    MemberFit,
    ReportProgress,
    rank_candidates,
    select_family_leaders,
)
from twinsvm.auto.search.relevance import Distances
from twinsvm.auto.search.search_data import RoundData, SearchData
from twinsvm.fitted.member import Member
from twinsvm.models.base import KernelModel
from twinsvm.runtime.arrays import Array, IntArray
from twinsvm.runtime.resources import Resources
from twinsvm.search.evaluator import Evaluation, EvaluationTask, evaluate_models
from twinsvm.search.folds import Fold
from twinsvm.training.planning.thresholds import FLOAT64_ROWS

_MAX_EXACT_KERNEL_VALUES = 1.5e9  # Training rows × basis rows.
_REFIT_TOL = 0.005
_SHORTLIST_SIZE = 10


@final
@dataclass(frozen=True)
class GlobalFamily:
    """A `ModelFamily`: one of the task's models with a kernel, on plain or weighted features."""

    time_exponent: ClassVar[int] = 2

    model: str
    kernel: str
    relevance_passes: int = 0
    """How many times the feature weights were learnt, each time from more rows."""
    landmark_count: int | None = None

    @classmethod
    def fit_folds(
        cls, candidates: Sequence[Candidate[Self]], round_data: RoundData, resources: Resources
    ) -> list[list[MemberFit]]:
        """Return each candidate's fit on each of the round's folds."""
        data, indices = round_data.data, range(len(round_data.splits))
        groups: dict[int, list[Candidate[Self]]] = {}
        for candidate in candidates:
            groups.setdefault(candidate.family.relevance_passes, []).append(candidate)
        for index in indices:  # Fitted here, so that the threads below only read them.
            resources.check_interrupt()
            data.get_fold_features(index)
        keys = [(index, passes) for passes in sorted(groups) for index in indices]
        folds = resources.map(lambda key: _get_round_fold(round_data, *key), keys)

        @cache  # Folds with the same distances share a list, which is grouped into paths once.
        def build_estimators(index: int, passes: int) -> list[KernelModel]:
            distances = data.get_distances(index, passes)
            return [_build_estimator(each, round_data, distances) for each in groups[passes]]

        tasks = [
            EvaluationTask(fold, build_estimators(index if passes else 0, passes))
            for fold, (index, passes) in zip(folds, keys, strict=True)
        ]
        # The search uses the precision of the refit, so that a first run compiles only one.
        uses_float32 = data.row_count > FLOAT64_ROWS
        results = evaluate_models(tasks, _summarise_fit, resources, scoring_only=uses_float32)
        fits: dict[Candidate[Self], list[MemberFit]] = {candidate: [] for candidate in candidates}
        for (_, passes), fold_fits in zip(keys, results, strict=True):
            for candidate, fit in zip(groups[passes], fold_fits, strict=True):
                fits[candidate].append(fit)
        return list(fits.values())

    @classmethod
    def select_shortlist(cls, losses: Mapping[Candidate[Self], float]) -> list[Candidate[Self]]:
        """Return the best candidates, and the best of each family."""
        best = rank_candidates(losses)[:_SHORTLIST_SIZE]
        return list(dict.fromkeys(best + select_family_leaders(losses)))

    def get_max_refit_rows(self, round_data: RoundData, best_fit: MemberFit) -> int:
        """Return all rows, unless the exact kernel would be too slow on them."""
        row_count, train_size = round_data.data.row_count, round_data.train_size
        if self.landmark_count or row_count <= 1.3 * train_size:
            return row_count
        return max(estimate_max_exact_rows(best_fit), train_size)

    @classmethod
    def refit_members(
        cls,
        candidates: Sequence[Candidate[Self]],
        round_data: RoundData,
        resources: Resources,
        report_progress: ReportProgress,
        row_count: int,
    ) -> list[MemberFit]:
        """Return each candidate's fit to `row_count` rows of the whole table."""
        data = round_data.data
        # A slice of all rows copies no features.
        train = slice(None) if row_count == data.row_count else data.sample_rows(row_count)

        @cache
        def build_fold(passes: int) -> _ScaledFold:
            features, distances = data.columns.features, data.compute_refit_distances(passes)
            no_rows = data.reference_rows[:0]
            return _ScaledFold(data, features, distances, train, no_rows, keeps_members=True)

        tasks = []
        for candidate in candidates:
            fold = build_fold(candidate.family.relevance_passes)
            estimator = _build_estimator(candidate, round_data, fold.distances)
            tasks.append(EvaluationTask(fold, [estimator.set_params(tol=_REFIT_TOL)]))
        results = evaluate_models(tasks, _summarise_fit, resources, scoring_only=False)
        return [fit for (fit,) in results]

    def describe_candidate(self, candidate: Candidate[Self], data: SearchData) -> dict[str, Any]:
        """Return the leaderboard columns that depend on the family."""
        distances = data.get_distances(0, self.relevance_passes)
        return {
            "model": self.model,
            "kernel": self.kernel,
            "gamma": distances.compute_gamma(self.kernel, candidate.log2_gamma),
            "weighted_columns": self.relevance_passes > 0,
            "landmarks": self.landmark_count or 0,
        }


def estimate_max_exact_rows(fit: MemberFit) -> int:
    """Return the most rows on which a model like `fit` is trained with the exact kernel."""
    return int((_MAX_EXACT_KERNEL_VALUES / max(fit.support_fraction, 0.005)) ** 0.5)


class _ScaledFold(Fold):
    """A fold of weighted features, whose test rows begin with the reference rows."""

    def __init__(
        self,
        data: SearchData,
        features: Array,
        distances: Distances,
        train: IntArray | slice,
        test: IntArray,
        *,
        keeps_members: bool,
    ) -> None:
        X_train = distances.scale_features(features[train])
        X_test = distances.scale_features(features[np.r_[data.reference_rows, test]])
        targets, weights = data.targets[train], data.weights[train]
        super().__init__(X_train, targets, weights, X_test, data.task.classes)
        self.distances, self.keeps_members = distances, keeps_members
        self.reference_count = len(data.reference_rows)


def _get_round_fold(round_data: RoundData, index: int, passes: int) -> _ScaledFold:
    data, key = round_data.data, (GlobalFamily, index, passes)
    if key not in round_data.family_cache:
        round_data.family_cache[key] = _ScaledFold(
            data,
            data.get_fold_features(index),
            data.get_distances(index, passes),
            *round_data.splits[index],
            keeps_members=round_data.keeps_members and index == 0,
        )
    fold: _ScaledFold = round_data.family_cache[key]
    return fold


def _build_estimator(
    candidate: Candidate[GlobalFamily], round_data: RoundData, distances: Distances
) -> KernelModel:
    family, data = candidate.family, round_data.data
    params = data.estimator_params | data.task.select_params(round_data.train_size)
    params |= {
        "kernel": family.kernel,
        "gamma": distances.compute_gamma(family.kernel, candidate.log2_gamma),
        "C": 2.0**candidate.log2_C,
        "n_landmarks": family.landmark_count,
    }
    return data.task.build_estimator(family.model, candidate.decision, params)


def _summarise_fit(fold: _ScaledFold, evaluation: Evaluation) -> MemberFit:
    rule, expansion = evaluation.rule, evaluation.expansion
    margins = evaluation.evaluate_test_rows(rule.compute_margins)
    member = None
    if fold.keeps_members:
        if expansion.precision == "float32":
            expansion = expansion.select_precision(MAX_ROUNDING_ERROR)
        member = Member(replace(expansion, scale=fold.distances.feature_weights), rule)
    return MemberFit(
        member=member,
        rule=rule,
        test_margins=margins[fold.reference_count :].copy(),
        scale=MarginScale.from_margins(margins[: fold.reference_count], rule),
        row_count=fold.n_train,
        support_fraction=float(expansion.coef.any(axis=1).sum() / fold.n_train),
        # The time of the whole path is about twice that of this model alone.
        seconds=evaluation.path_seconds / 2,
        solver=evaluation.fit.solver_name,
    )
