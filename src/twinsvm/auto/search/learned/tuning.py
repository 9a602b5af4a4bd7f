"""Select the learned kernel's ridge, and for a regression the transform of its target."""

from twinsvm.auto.search.candidates import Candidate
from twinsvm.auto.search.hill_climb import run_hill_climb
from twinsvm.auto.search.learned.family import LearnedFamily
from twinsvm.auto.search.learned.kernel_cache import get_kernel_cache
from twinsvm.auto.search.rounds import Round
from twinsvm.runtime.resources import Resources

type _LearnedCandidate = Candidate[LearnedFamily]


def run_default_trial(round_: Round, resources: Resources) -> float:
    """Return the loss of the target and the ridge for which the kernel was learnt."""
    family = LearnedFamily(uses_root=get_kernel_cache(round_.data).prefers_root)
    round_.run_trials([candidate := Candidate(family, 0, 0)], resources)
    return round_.trials[candidate].loss


def tune_learned_candidate(round_: Round, resources: Resources) -> None:
    """Add trials to `round_`. The likelihood assumes independent rows, so C may have to fall."""
    families = [LearnedFamily(), LearnedFamily(uses_root=True)]
    families = families[: 1 + get_kernel_cache(round_.data).prefers_root]

    def evaluate(candidates: list[_LearnedCandidate]) -> dict[_LearnedCandidate, float]:
        round_.run_trials(candidates, resources)
        return round_.get_losses(LearnedFamily)

    def list_neighbours(leader: _LearnedCandidate) -> list[_LearnedCandidate]:
        steps = (-2, -4) if leader.log2_C < 0 else ()
        return [leader._replace(log2_C=leader.log2_C + step) for step in steps]

    # A ridge costs a regression one factorisation, but a classifier a whole fit.
    log2_Cs = (-2, 0, 2) if round_.data.task.classes is None or round_.data.landmark_count else (0,)
    grid = [Candidate(family, 0, log2_C) for family in families for log2_C in log2_Cs]
    run_hill_climb(evaluate, list_neighbours, grid, max_steps=2, max_loss_ratio=0.99)
