"""Tune the global families' kernel, γ and C within one round."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial

from scipy import sparse

from twinsvm.auto.search.candidates import (
    Candidate,
    rank_candidates,
    select_family_leaders,
)
from twinsvm.auto.search.global_family import GlobalFamily
from twinsvm.auto.search.hill_climb import run_hill_climb
from twinsvm.auto.search.relevance import can_learn_relevance
from twinsvm.auto.search.rounds import Round
from twinsvm.auto.search.search_data import SearchData
from twinsvm.runtime.resources import Resources

type _GlobalCandidate = Candidate[GlobalFamily]

# Base-2 logarithms: the initial grid of γ and C, and the bounds of the search.
_INITIAL_GAMMAS = {"rbf": (-3, -1), "laplacian": (-1,), "linear": (0,)}
_INITIAL_CS = (-2, 0, 2, 4)
_GAMMA_RANGE, _C_RANGE = range(-9, 12), range(-8, 11)
_UNDERFIT_SLOPE = 8  # A model whose link is steeper gains nothing from more regularisation.
_LANDMARK_COUNT = 1500


def get_fallback_candidate(data: SearchData) -> _GlobalCandidate:
    """Return a candidate of the task's cheapest model that is reasonable for most tables."""
    model, decisions = next(iter(data.task.models.items()))
    kernel, log2_gamma = ("linear", 0) if data.landmark_count else ("rbf", -1)
    return Candidate(GlobalFamily(model, kernel), log2_gamma, log2_C=0, decision=decisions[0])


def list_leaders(round_: Round) -> list[_GlobalCandidate]:
    """Return the best candidate of each global family, in order of increasing loss."""
    return select_family_leaders(round_.get_losses(GlobalFamily))


def _build_grid(
    round_: Round, family: GlobalFamily, log2_gammas: Iterable[int], log2_Cs: Iterable[int]
) -> list[_GlobalCandidate]:
    log2_Cs = [log2_C for log2_C in log2_Cs if log2_C in _C_RANGE]
    return [
        Candidate(family, log2_gamma, log2_C, decision)
        for log2_gamma in log2_gammas
        if log2_gamma in _GAMMA_RANGE and (family.kernel != "linear" or log2_gamma == 0)
        for log2_C in log2_Cs
        for decision in round_.data.task.models[family.model]
    ]


def _evaluate_candidates(
    round_: Round, resources: Resources, candidates: list[_GlobalCandidate]
) -> dict[_GlobalCandidate, float]:
    round_.run_trials(candidates, resources)
    return round_.get_losses(GlobalFamily)


def tune_kernels(round_: Round, resources: Resources, kernels: list[str]) -> None:
    """Tune the task's cheapest model with each of `kernels`, and with those tried before."""
    model, grid = next(iter(round_.data.task.models)), []
    for kernel in kernels:
        grid += _build_grid(
            round_, GlobalFamily(model, kernel), _INITIAL_GAMMAS[kernel], _INITIAL_CS
        )
    run_hill_climb(
        partial(_evaluate_candidates, round_, resources),
        partial(_list_edge_neighbours, round_),
        grid,
        max_steps=5,
        max_loss_ratio=0.997,
        family_count=2,
    )


def run_first_round(round_: Round, resources: Resources, should_stop: Callable[[], bool]) -> None:
    """Tune each kernel with the task's cheapest model, then try variants of the best."""
    task, features = round_.data.task, round_.data.columns.features
    cheapest_model, *other_models = task.models
    build_grid = partial(_build_grid, round_)
    evaluate = partial(_evaluate_candidates, round_, resources)
    list_neighbours = partial(_list_edge_neighbours, round_)
    grid = build_grid(GlobalFamily(cheapest_model, "rbf"), _INITIAL_GAMMAS["rbf"], _INITIAL_CS)
    if task.classes is None:  # The radial kernels only approximate a linear law with little noise.
        grid += build_grid(GlobalFamily(cheapest_model, "linear"), [0], [4])
    evaluate(grid)
    if should_stop():
        return
    tune_kernels(round_, resources, ["linear" if sparse.issparse(features) else "laplacian"])
    leaders, variants = list_leaders(round_), []
    if can_learn_relevance(features, task.output_count):
        for family, gamma, C, _ in leaders:
            variants += build_grid(replace(family, relevance_passes=1), [gamma], (C - 2, C, C + 2))
    family, gamma, C, _ = leaders[0]
    for model in other_models:
        variants += build_grid(replace(family, model=model), [gamma], (C - 4, C - 2, C))
    run_hill_climb(evaluate, list_neighbours, variants, max_steps=3, max_loss_ratio=0.997)


def _list_edge_neighbours(round_: Round, leader: _GlobalCandidate) -> list[_GlobalCandidate]:
    """Return the next candidates in each direction in which `leader` is on the edge of its grid."""
    family, gamma, C, _ = leader
    tried = [candidate for candidate in round_.trials if candidate.family == family]
    gammas = {candidate.log2_gamma for candidate in tried}
    Cs = {candidate.log2_C for candidate in tried if candidate.log2_gamma == gamma}
    trial, neighbours = round_.trials[leader], []
    is_underfit = trial.first_fit.support_fraction > 0.9 and trial.link.slope > _UNDERFIT_SLOPE
    for step in (2,) if is_underfit else (-2, 2):
        if gamma + step not in gammas:
            # A wider kernel needs a larger C for the same fit.
            neighbours += _build_grid(round_, family, [gamma + step], (C - step, C, C + step))
        if C + step not in Cs:
            neighbours += _build_grid(round_, family, [gamma], [C + step])
    return neighbours


def run_next_round(round_: Round, previous: Round, resources: Resources) -> None:
    """Try the best family and a runner-up on more rows, where narrower kernels tend to be better.

    The runner-up has the other kernel if possible, since the best kernel depends on the size.
    """
    build_grid = partial(_build_grid, round_)
    best, *others = list_leaders(previous)
    max_loss = 1.15 * previous.trials[best].loss + 0.004
    runners_up = [other for other in others if previous.trials[other].loss < max_loss]
    runners_up.sort(key=lambda other: other.family.kernel == best.family.kernel)
    grid = []
    for family, gamma, C, _ in [best, *runners_up[:1]]:
        grid += build_grid(family, [gamma], (C - 2, C))
    round_.run_trials(grid, resources)

    def list_neighbours(leader: _GlobalCandidate) -> list[_GlobalCandidate]:
        family, gamma, C, _ = leader
        return build_grid(family, [gamma + 1], (C - 2, C)) + build_grid(family, [gamma], [C + 2])

    evaluate = partial(_evaluate_candidates, round_, resources)
    relearnt = _list_relearnt_candidates(round_, previous)
    run_hill_climb(evaluate, list_neighbours, relearnt, max_steps=4, max_loss_ratio=0.98)


def _list_relearnt_candidates(round_: Round, previous: Round) -> list[_GlobalCandidate]:
    """Return the best candidate with one more relevance pass, if the last pass lowered the loss."""
    data, losses = round_.data, previous.get_losses(GlobalFamily)
    passes = max(1, *(candidate.family.relevance_passes for candidate in losses))
    earlier = [loss for each, loss in losses.items() if each.family.relevance_passes < passes]
    has_improved = passes == 1 or min(losses.values()) < 0.98 * min(earlier, default=math.inf)
    if not (has_improved and can_learn_relevance(data.columns.features, data.task.output_count)):
        return []
    family, gamma, C, _ = rank_candidates(round_.get_losses(GlobalFamily))[0]
    return _build_grid(round_, replace(family, relevance_passes=passes + 1), [gamma], (C - 2, C))


def run_landmark_round(round_: Round, previous: Round, resources: Resources) -> None:
    """Try the best RBF or linear family of the cheapest model on all rows, with landmarks."""
    fallback = get_fallback_candidate(round_.data)
    best = next(
        candidate
        for candidate in [*list_leaders(previous), fallback]
        if candidate.family.model == fallback.family.model
        and candidate.family.kernel != "laplacian"
    )
    family = replace(best.family, landmark_count=_LANDMARK_COUNT)
    round_.run_trials([best._replace(family=family)], resources)
