from twinsvm.auto.search.candidates import Candidate
from twinsvm.auto.search.hill_climb import run_hill_climb


def climb_parabolas(minimum_losses, **options):
    """Return the largest log2_C evaluated for each family, whose loss is lowest at log2_C = 3."""
    losses = {}

    def evaluate_candidates(candidates):
        losses.update({c: minimum_losses[c.family] + (c.log2_C - 3) ** 2 for c in candidates})
        return losses

    def list_neighbours(leader):
        return [leader._replace(log2_C=leader.log2_C + step) for step in (-1, 1)]

    initial = [Candidate(family, 0, 0) for family in minimum_losses]
    run_hill_climb(evaluate_candidates, list_neighbours, initial, max_loss_ratio=0.99, **options)
    return [max(c.log2_C for c in losses if c.family == family) for family in minimum_losses]


def test_hill_climb_stops_at_minimum_or_step_limit():
    assert climb_parabolas({"a": 1}, max_steps=10) == [4]
    assert climb_parabolas({"a": 1}, max_steps=2) == [2]


def test_hill_climb_stops_when_relative_gain_is_small():
    assert climb_parabolas({"a": 1000}, max_steps=10) == [1]


def test_hill_climb_follows_only_best_families():
    assert climb_parabolas({"a": 3, "b": 1, "c": 2}, max_steps=10, family_count=2) == [0, 4, 4]
