"""The learned kernel as a model family."""

import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self, final

import numpy as np

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.search.candidates import (
    MAX_ROUNDING_ERROR,
    Candidate,
    MarginScale,
    MemberFit,
    ReportProgress,
    rank_candidates,
)
from twinsvm.auto.search.learned.kernel_cache import KernelCache, SizedKernel, get_kernel_cache
from twinsvm.auto.search.learned.landmarks import compute_centres
from twinsvm.auto.search.learned.solve import (
    BLOCK_ROWS,
    LandmarkFeatures,
    solve_exact_ridge,
    solve_landmark_classifier,
    solve_landmark_ridge,
)
from twinsvm.auto.search.search_data import RoundData, SearchData
from twinsvm.fitted.learned import LearnedExpansion
from twinsvm.fitted.member import Member
from twinsvm.fitted.rule import DecisionRule
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.resources import Resources
from twinsvm.training.planning.thresholds import FLOAT64_ROWS

_MAX_EXACT_RATIO = 3  # Up to this many rows per landmark, the exact kernel costs little more.
_MAX_ROWS = 200_000  # More rows gain little on a fixed number of landmarks.
_BYTES_PER_VALUE = 16  # A float32 value, with the copies that a solver makes.


@final
@dataclass(frozen=True)
class LearnedFamily:
    """A `ModelFamily` whose kernel is learnt in each fold. Its C is in units of 1/σ²."""

    time_exponent: ClassVar[int] = 2

    uses_root: bool = False
    """Whether a regression is fitted to the square root of the target."""

    @classmethod
    def fit_folds(
        cls, candidates: Sequence[Candidate[Self]], round_data: RoundData, resources: Resources
    ) -> list[list[MemberFit]]:
        """Return each candidate's fit on each of the round's folds."""
        data, cache = round_data.data, get_kernel_cache(round_data.data)
        indices = range(len(round_data.splits))
        features = resources.map(data.get_fold_features, indices, 1)

        def fit_fold(index: int, budget: Resources) -> list[MemberFit]:
            (train, test), kernel = round_data.splits[index], cache.get_fold_kernel(index, budget)
            train = train[: _estimate_max_rows(cache)]
            is_kept = round_data.keeps_members and index == 0
            return _fit_candidates(
                candidates, cache, kernel, features[index], (train, test), budget, is_kept=is_kept
            )

        fold_bytes = (
            _BYTES_PER_VALUE * round_data.train_size * _MAX_EXACT_RATIO * cache.max_landmarks
        )
        max_concurrent = max(1, int(min(len(indices), resources.memory / fold_bytes)))
        folds = resources.map_with_budgets(fit_fold, indices, max_concurrent)
        return [list(fits) for fits in zip(*folds, strict=True)]

    @classmethod
    def select_shortlist(cls, losses: Mapping[Candidate[Self], float]) -> list[Candidate[Self]]:
        """Return the best candidate. The others have the same kernel, and would slow prediction."""
        return rank_candidates(losses)[:1]

    def get_max_refit_rows(self, round_data: RoundData, best_fit: MemberFit) -> int:
        """Return the number of rows that the memory budget allows."""
        return _estimate_max_rows(get_kernel_cache(round_data.data))

    @classmethod
    def refit_members(
        cls,
        candidates: Sequence[Candidate[Self]],
        round_data: RoundData,
        resources: Resources,
        report_progress: ReportProgress,
        row_count: int,
    ) -> list[MemberFit]:
        """Refit under the geometric mean of the folds' kernel parameters."""
        data, cache = round_data.data, get_kernel_cache(round_data.data)
        rows = data.sort_stratified(np.arange(data.row_count))[:row_count]
        kernel, features = cache.average_kernels(), data.columns.features
        return _fit_candidates(
            candidates, cache, kernel, features, (rows, rows[:0]), resources, is_kept=True
        )

    def describe_candidate(self, candidate: Candidate[Self], data: SearchData) -> dict[str, Any]:
        """Return the leaderboard columns. Here C is relative to the inverse noise variance."""
        count = get_kernel_cache(data).average_kernels().landmark_count
        return {
            "model": next(iter(data.task.models)) + " on √y" * self.uses_root,
            "kernel": "learned",
            "weighted_columns": True,
            "landmarks": 0 if _is_exact(data, data.row_count, count) else count,
        }


def _is_exact(data: SearchData, row_count: int, landmark_count: int) -> bool:
    """Return whether a fit to `row_count` rows has them as its basis."""
    if data.landmark_count or data.task.classes is not None:
        return False
    # The folds use the method of the refit, unless they are much smaller.
    return min(data.row_count / _MAX_EXACT_RATIO, row_count / 2) <= landmark_count


def _estimate_max_rows(cache: KernelCache) -> int:
    """Return the row limit of a fit. Only a classifier stores the features of all its rows."""
    data = cache.data
    width = data.columns.features.shape[1]
    if data.task.classes is not None:
        width += cache.basis.tables.shape[1] + cache.max_landmarks
    return min(_MAX_ROWS, max(BLOCK_ROWS, data.memory // (_BYTES_PER_VALUE * width)))


def _fit_candidates(
    candidates: Sequence[Candidate[LearnedFamily]],
    cache: KernelCache,
    sized: SizedKernel,
    features: Array,
    split: Split,
    resources: Resources,
    *,
    is_kept: bool,
) -> list[MemberFit]:
    """Fit candidates that share a kernel. Their members are returned only if `is_kept`."""
    data, (train, test), start = cache.data, split, time.perf_counter()
    X, X_test = features[train], features[np.r_[data.reference_rows, test]]
    ridges = sorted({2.0**-candidate.log2_C for candidate in candidates}, reverse=True)
    indices = [ridges.index(2.0**-candidate.log2_C) for candidate in candidates]
    if data.task.classes is None:
        joint = _solve_ridge(cache, sized, X, train, ridges, resources)
        values, results = joint.evaluate(X_test, resources), []
        for candidate, index in zip(candidates, indices, strict=True):
            output = slice(first := 2 * index + candidate.family.uses_root, first + 1)
            kind = "square" if candidate.family.uses_root else "value"
            rule = DecisionRule(kind, 1, np.array([[0, -1]]), np.ones(1))
            member = Member(joint.select_outputs(output), rule)
            results.append((member, rule.compute_margins(values[:, output]), "Cholesky"))
    else:
        landmarks = _build_landmark_features(sized, X)
        fits, results = solve_landmark_classifier(landmarks, X, train, data, ridges, resources), []
        for expansion, rule, solver in (fits[index] for index in indices):
            margins = expansion.evaluate(X_test, resources, np, rule.compute_margins)
            results.append((Member(expansion, rule), margins, solver))
    return [
        MemberFit(
            member=_select_precision(member) if is_kept else None,
            rule=member.rule,
            test_margins=margins[len(data.reference_rows) :].copy(),
            scale=MarginScale.from_margins(margins[: len(data.reference_rows)], member.rule),
            row_count=len(train),
            support_fraction=len(member.expansion.basis) / len(train),
            seconds=time.perf_counter() - start,
            solver=solver,
        )
        for member, margins, solver in results
    ]


def _select_precision(member: Member[LearnedExpansion]) -> Member[LearnedExpansion]:
    """Return the member in float32 if that is accurate enough, and if its basis is large."""
    if len(member.expansion.basis) <= FLOAT64_ROWS:
        return Member(replace(member.expansion, precision="float64"), member.rule)
    return Member(member.expansion.select_precision(MAX_ROUNDING_ERROR), member.rule)


def _build_landmark_features(sized: SizedKernel, X: FloatArray) -> LandmarkFeatures:
    kernel, count = sized
    return LandmarkFeatures(kernel, compute_centres(X, kernel.basis.grid, kernel.warp, count))


def _solve_ridge(
    cache: KernelCache,
    sized: SizedKernel,
    X: FloatArray,
    rows: IntArray,
    ridges: Sequence[float],
    resources: Resources,
) -> LearnedExpansion:
    """Return, for each ridge, the fit to the target and then the fit to its square root."""
    data = cache.data
    targets, weights = cache.regression_targets[rows], data.weights[rows]
    if _is_exact(data, len(X), sized.landmark_count):
        return solve_exact_ridge(sized.kernel, X, targets, weights, ridges, resources)
    features = _build_landmark_features(sized, X)
    return solve_landmark_ridge(features, X, targets, weights, ridges, resources)
