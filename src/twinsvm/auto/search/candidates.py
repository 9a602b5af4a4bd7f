"""A candidate of the search, the interface of its model family, and the result of one fit."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple, Protocol, Self

import numpy as np

from twinsvm.auto.search.search_data import RoundData, SearchData
from twinsvm.fitted.calibration import LOG_EPSILON
from twinsvm.fitted.local import LocalMember
from twinsvm.fitted.member import Member
from twinsvm.fitted.rule import DecisionRule
from twinsvm.runtime.arrays import FloatArray
from twinsvm.runtime.resources import Resources

MAX_ROUNDING_ERROR = 1e-3
"""Of a member's values, in standard deviations. An exported model then agrees with Python's."""

type ReportProgress = Callable[[float], None]
"""Takes the fraction of the work that is complete."""


class MarginScale(NamedTuple):
    """The mean and the standard deviation of a model's margins on the reference rows.

    Two fits of one candidate rank rows similarly, but their margins can differ in scale and offset:
    a smooth model's margins are small relative to its bias, and both depend on the number of rows.
    A link fitted to one would misplace the other's threshold, so margins are first converted to a
    common scale. The same conversion transfers the folds' link to the refitted model.
    """

    means: FloatArray
    """Shape (n_margins,)."""
    deviation: float

    @classmethod
    def from_margins(cls, margins: FloatArray, rule: DecisionRule) -> Self:
        """Measure margins of shape (n_rows, n_margins). A regression's are in the target's unit."""
        if rule.is_regression:
            return cls(np.zeros(1), 1.0)
        return cls(margins.mean(axis=0), float(np.sqrt(margins.var(axis=0).mean())) + LOG_EPSILON)

    @classmethod
    def average_scales(cls, scales: Iterable[Self]) -> Self:
        """Return the mean of `scales`."""
        means, deviations = zip(*scales, strict=True)
        return cls(np.mean(means, axis=0), float(np.mean(deviations)))

    def compute_factor(self, target: Self) -> float:
        """Return the slope of the conversion to `target`, which is 1 for constant margins."""
        is_constant = min(self.deviation, target.deviation) <= 1e-12
        return 1.0 if is_constant else target.deviation / self.deviation

    def convert_margins(self, margins: FloatArray | float, target: Self) -> FloatArray:
        """Convert `margins` from this scale to `target`."""
        return (margins - self.means) * self.compute_factor(target) + target.means


class MemberFit(NamedTuple):
    """One candidate fitted to one set of rows."""

    member: Member[Any] | LocalMember | None
    """None for a fit on a fold, unless `RoundData.keeps_members` applies to it."""
    rule: DecisionRule
    test_margins: FloatArray
    """Shape (n_test_rows, n_margins). A refit has no test rows."""
    scale: MarginScale
    row_count: int
    support_fraction: float
    """The fraction of the training rows that are in the basis."""
    seconds: float
    solver: str


class ModelFamily(Protocol):
    """A kind of model without its γ and C, as a hashable value with a stable repr.

    The class methods take the candidates of all families of one class, so they can share work.
    """

    time_exponent: ClassVar[int]
    """The time of a fit is proportional to the number of rows to this power."""

    @classmethod
    def fit_folds(
        cls, candidates: Sequence[Candidate[Self]], round_data: RoundData, resources: Resources
    ) -> list[list[MemberFit]]:
        """Return each candidate's fit on each of the round's folds."""

    @classmethod
    def select_shortlist(cls, losses: Mapping[Candidate[Self], float]) -> list[Candidate[Self]]:
        """Return the candidates that may join the ensemble. `losses` is in the order of trial."""

    def get_max_refit_rows(self, round_data: RoundData, best_fit: MemberFit) -> int:
        """Return the row limit of a refit, given the best fit of this class in the round."""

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

    def describe_candidate(self, candidate: Candidate[Self], data: SearchData) -> dict[str, Any]:
        """Return the leaderboard columns that depend on the family."""


class Candidate[Family: ModelFamily](NamedTuple):
    """A family with its hyperparameters. Its γ is relative to the typical distance between rows."""

    family: Family
    log2_gamma: int
    log2_C: int
    decision: str = ""


type AnyCandidate = Candidate[Any]


def group_by_family_class(
    candidates: Iterable[AnyCandidate],
) -> dict[type[ModelFamily], list[AnyCandidate]]:
    """Group `candidates` by the class of their family, in order of first occurrence."""
    groups: dict[type[ModelFamily], list[AnyCandidate]] = {}
    for candidate in candidates:
        groups.setdefault(type(candidate.family), []).append(candidate)
    return groups


def rank_candidates[F: ModelFamily](losses: Mapping[Candidate[F], float]) -> list[Candidate[F]]:
    """Return the candidates in order of increasing loss."""
    return sorted(losses, key=losses.__getitem__)


def select_family_leaders[F: ModelFamily](
    losses: Mapping[Candidate[F], float],
) -> list[Candidate[F]]:
    """Return the best candidate of each family, in order of increasing loss."""
    leaders: dict[F, Candidate[F]] = {}
    for candidate in rank_candidates(losses):
        leaders.setdefault(candidate.family, candidate)
    return list(leaders.values())
