"""Select the members of the ensemble and their weights, by greedy forward selection."""

import numpy as np

from twinsvm.auto.search.candidates import AnyCandidate, group_by_family_class
from twinsvm.auto.search.rounds import Round
from twinsvm.runtime.arrays import FloatArray

type MemberWeights = dict[AnyCandidate, float]


def select_members(round_: Round) -> MemberWeights:
    """Select members with replacement. The larger the fits, the more each member must gain."""
    task, (targets, weights), size = round_.data.task, round_.validation, round_.train_size
    max_members, min_gain = (5, 0.0) if size < 2000 else (3, 0.003) if size < 8000 else (2, 0.01)
    shortlist = [
        candidate
        for family_class in group_by_family_class(round_.trials)
        for candidate in family_class.select_shortlist(round_.get_losses(family_class))
    ]
    predictions = (round_.trials[candidate].predictions for candidate in shortlist)
    reduced = np.array([task.reduce_predictions(each, targets) for each in predictions])

    def compute_losses(mean: FloatArray) -> FloatArray:
        return task.compute_row_losses(mean) @ weights

    counts = np.zeros(len(shortlist))
    counts[compute_losses(reduced).argmin()] = 1
    for total_count in range(1, 2 * max_members):
        total = counts @ reduced
        losses = compute_losses((total + reduced) / (total_count + 1))
        losses[counts == 0] *= 1 + min_gain if np.count_nonzero(counts) < max_members else 1e9
        if total_count > 1 and losses.min() >= compute_losses(total / total_count):
            break
        counts[losses.argmin()] += 1
    fractions = (counts / counts.sum()).tolist()
    return {each: weight for each, weight in zip(shortlist, fractions, strict=True) if weight}
