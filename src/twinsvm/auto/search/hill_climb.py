"""Hill climbing over the γ and C of the best model families."""

import math
from collections.abc import Callable, Mapping

from twinsvm.auto.search.candidates import Candidate, ModelFamily, select_family_leaders


def run_hill_climb[F: ModelFamily](
    evaluate_candidates: Callable[[list[Candidate[F]]], Mapping[Candidate[F], float]],
    list_neighbours: Callable[[Candidate[F]], list[Candidate[F]]],
    initial_candidates: list[Candidate[F]],
    *,
    max_steps: int,
    max_loss_ratio: float,
    absolute_tolerance: float = 1e-4,
    family_count: int = 1,
) -> None:
    """Evaluate the neighbours of the leaders of the best `family_count` families, repeatedly.

    `evaluate_candidates` returns the losses of all candidates evaluated so far. A family continues
    while each step takes its loss below `max_loss_ratio` × the previous − `absolute_tolerance`.
    """
    losses = evaluate_candidates(initial_candidates)
    previous_losses: dict[F, float] = {}
    for _ in range(max_steps):
        neighbours = []
        for leader in select_family_leaders(losses)[:family_count]:
            previous_loss = previous_losses.get(leader.family, math.inf)
            if losses[leader] < max_loss_ratio * previous_loss - absolute_tolerance:
                neighbours += list_neighbours(leader)
            previous_losses[leader.family] = losses[leader]
        if not neighbours:
            return
        losses = evaluate_candidates(neighbours)
