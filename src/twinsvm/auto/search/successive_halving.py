"""The schedule of the search: many candidates on few rows, then fewer candidates on more rows.

No choice depends on the clock unless the deadline passes.
"""

import math
from contextlib import suppress
from dataclasses import replace

from twinsvm.auto.search.candidates import (
    Candidate,
    ModelFamily,
    ReportProgress,
)
from twinsvm.auto.search.global_family import GlobalFamily, estimate_max_exact_rows
from twinsvm.auto.search.global_tuning import (
    get_fallback_candidate,
    list_leaders,
    run_first_round,
    run_landmark_round,
    run_next_round,
    tune_kernels,
)
from twinsvm.auto.search.learned.family import LearnedFamily
from twinsvm.auto.search.learned.kernel_cache import can_learn_kernel
from twinsvm.auto.search.learned.tuning import run_default_trial, tune_learned_candidate
from twinsvm.auto.search.local.family import LocalFamily
from twinsvm.auto.search.local.tuning import (
    get_max_forest_rows,
    run_full_forest_trial,
    tune_local_candidate,
)
from twinsvm.auto.search.rounds import Round
from twinsvm.auto.search.search_data import SearchData
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.runtime.resources import Resources

_FIRST_ROUND_ROWS = 1000
_GROWTH_FACTOR = 4
_MIN_TEST_ROWS, _MAX_TEST_ROWS = 1500, 20_000
_MIN_FALLBACK_TEST_ROWS = 300  # Few folds, since the fallback ignores the deadline.
_MAX_PREDICTION_VALUES = 600_000  # Per candidate, since every trial keeps its predictions.
_MIN_LEARNED_CLASS_ROWS = 3000  # With fewer, the learned kernel classifies no better than the rest.
_MAX_LEARNED_CLASSES = 2  # Each pair costs a whole fit, so 5 classes double a search's time.
# Its untuned loss over the best global loss: below these it replaces the others, or joins them.
_LEARNED_ONLY_RATIO, _MAX_LEARNED_RATIO = 1.01, 1.03
_MIN_LEARNED_RATIO = 0.8  # Below this, no global model helps the ensemble.
_MAX_ROUND_LOSS_RATIO = 0.96  # The first rounds have too few test rows to show a smaller gain.
_GAIN_DECAY = 0.8  # A round is expected to gain this fraction of the previous round's gain.


def run_successive_halving(
    data: SearchData, resources: Resources, report_progress: ReportProgress
) -> list[Round]:
    """Return the rounds, with the deciding one last. It has a trial even after the deadline.

    1. `run_first_round` tries every global family on about a thousand rows.
    2. `run_next_round` tries the best family and a runner-up on four times as many, repeatedly.
    3. The learned kernel is tried in the first round that is large enough. If it is the best, it
       replaces the global families. If it is close to the best, it joins the last round.
    4. After the second round of a large table, local models are tuned. They join the last round, or
       are used alone if a global model is limited to a sample and is expected to be worse.
    5. `run_landmark_round` is for a table that is too large for the exact kernel and that has no
       local models.
    """
    schedule = _Schedule(data, resources, report_progress)
    size, fold_count = schedule.rounds[0].train_size, _count_folds(data, _MIN_FALLBACK_TEST_ROWS)
    fallback_round = Round(data, size, _MIN_TEST_ROWS, fold_count, keeps_members=True)
    if resources.deadline is not None:
        fallback_round.run_trials([get_fallback_candidate(data)], replace(resources, deadline=None))
    with suppress(TimeoutError):
        schedule.run_rounds()
    schedule.rounds[-1].family_cache.clear()
    rounds = [round_ for round_ in schedule.rounds if round_.trials] or [fallback_round]
    rounds = _move_deciding_round_last(rounds)
    if schedule.local:  # Its forest on the first fold is cached.
        rounds[-1].run_trials([schedule.local], replace(resources, deadline=None))
    return rounds


def _count_folds(data: SearchData, test_row_count: int) -> int:
    """Return the number of folds that hold out `test_row_count` rows together."""
    return -(-test_row_count * len(data.folds) // sum(len(test) for _, test in data.folds))


class _Schedule:
    """The rounds that have been started, and the families that are still in the search."""

    def __init__(
        self, data: SearchData, resources: Resources, report_progress: ReportProgress
    ) -> None:
        self._data, self._resources, self._report_progress = data, resources, report_progress
        self._fold_count = _count_folds(data, _MIN_TEST_ROWS)
        self._max_rows = max(len(train) for train, _ in data.folds[: self._fold_count])
        self._learned_loss: float | None = None
        self._learned_ratio = math.inf
        self.local: Candidate[LocalFamily] | None = None
        self.rounds: list[Round] = []
        self._add_round(max(_FIRST_ROUND_ROWS, 40 * data.task.output_count))

    def _add_round(self, size: int, *, rounds_up: bool = True) -> Round:
        data, has_deadline = self._data, self._resources.deadline is not None
        size = self._max_rows if rounds_up and size * 1.6 > self._max_rows else size
        max_test_rows = min(_MAX_TEST_ROWS, _MAX_PREDICTION_VALUES // data.task.output_count)
        test_size = max(_MIN_TEST_ROWS, min(size, max_test_rows))
        self.rounds.append(
            Round(data, size, test_size, self._fold_count, keeps_members=has_deadline)
        )
        return self.rounds[-1]

    def _get_full_round(self) -> Round:
        last = self.rounds[-1]
        return last if last.train_size >= self._max_rows else self._add_round(self._max_rows)

    def run_rounds(self) -> None:
        """Run the search. It raises TimeoutError at the deadline."""
        data, resources = self._data, self._resources
        if data.landmark_count:  # Neither of these families holds a training row.
            if can_learn_kernel(data):
                if resources.deadline is not None:
                    run_default_trial(self.rounds[0], resources)
                tune_learned_candidate(self._get_full_round(), resources)
            else:
                tune_kernels(self._get_full_round(), resources, ["linear"])
            return
        self._run_global_rounds()
        if self._learned_ratio < _LEARNED_ONLY_RATIO:
            self._run_learned_rounds()
        elif self._learned_ratio < _MAX_LEARNED_RATIO:
            with suppress(MemoryLimitError):
                tune_learned_candidate(self.rounds[-1], resources)

    def _run_learned_rounds(self) -> None:
        """Fit the learned kernel to all rows. Local models may find what its landmarks miss."""
        resources = self._resources
        size = _GROWTH_FACTOR * self.rounds[0].train_size
        if len(self.rounds) == 1 and 3 * size <= self._max_rows:  # The local models' baseline.
            run_default_trial(self._add_round(size), resources)
        self._tune_local_candidate()
        self._report_progress(0.5)
        with suppress(MemoryLimitError):
            tune_learned_candidate(round_ := self._get_full_round(), resources)
            # On few rows a global model is cheap, and limits the additive terms' error on outliers.
            if round_.train_size <= size and self._learned_ratio > _MIN_LEARNED_RATIO:
                round_.run_trials(list_leaders(self.rounds[0])[:1], resources)
            if self.local:
                round_.run_trials([self.local], resources)
                if round_.get_best_trial(LearnedFamily).loss < round_.trials[self.local].loss:
                    self.local = run_full_forest_trial(self.local, round_, resources)

    def _tune_local_candidate(self) -> None:
        with suppress(MemoryLimitError):
            self.local = tune_local_candidate(self.rounds[-1], self._resources)

    def _is_learned_kernel_best(self) -> bool:
        """Try the learned kernel once eligible, and return whether it replaces global models."""
        data, round_ = self._data, self.rounds[-1]
        is_eligible = data.task.classes is None or (
            round_.train_size >= _MIN_LEARNED_CLASS_ROWS
            and data.task.output_count <= _MAX_LEARNED_CLASSES
        )
        if is_eligible and self._learned_loss is None and can_learn_kernel(data):
            with suppress(MemoryLimitError):
                self._learned_loss = run_default_trial(round_, self._resources)
        if self._learned_loss is not None and round_.get_losses(LearnedFamily):
            global_loss = round_.get_best_trial(GlobalFamily).loss
            self._learned_ratio = self._learned_loss / (global_loss or math.ulp(0))
        return self._learned_ratio < _LEARNED_ONLY_RATIO

    def _run_global_rounds(self) -> None:
        """Run rounds of global and local models, unless the learned kernel proves better."""
        rounds, resources, max_rows = self.rounds, self._resources, self._max_rows
        run_first_round(rounds[0], resources, should_stop=self._is_learned_kernel_best)
        while not self._is_learned_kernel_best() and (last := rounds[-1]).train_size < max_rows:
            last.family_cache.clear()
            max_exact_rows = estimate_max_exact_rows(last.get_best_trial(GlobalFamily).first_fit)
            global_rows, needs_sample = min(max_rows, max_exact_rows), max_rows > max_exact_rows
            self._report_progress(min(1, last.train_size / global_rows) ** 0.5)
            if len(rounds) == 2:
                self._tune_local_candidate()
            if self.local and needs_sample:
                last.run_trials([self.local], resources)
                if _extrapolate_loss_ratio(self.local, rounds, global_rows) < 1:
                    # The full round has more test rows for the calibration.
                    self._get_full_round().run_trials([self.local], resources)
                    return
            if self.local:  # Neither family is clearly better, so local models get all their rows.
                self.local = run_full_forest_trial(self.local, last, resources)
                if len(rounds) > 2 and needs_sample:  # Further tuning would be too slow.
                    size = max(max_exact_rows, 2 * last.train_size)
                    round_ = self._add_round(size, rounds_up=False)
                    round_.run_trials(list_leaders(last)[:1], resources)
                    return
            if _GROWTH_FACTOR * last.train_size <= 1.5 * max_exact_rows or not needs_sample:
                round_ = self._add_round(min(_GROWTH_FACTOR * last.train_size, max_rows))
                run_next_round(round_, last, resources)
            else:
                with suppress(MemoryLimitError):  # The exact kernel on a sample is then used.
                    run_landmark_round(self._get_full_round(), last, resources)
                return


def _compare_rounds(smaller: Round, larger: Round, *families: type[ModelFamily]) -> list[float]:
    """Return the loss of each round's best model of `families`, on the test rows of `smaller`."""
    larger_loss = larger.compute_subset_loss(larger.get_best_trial(*families), smaller)
    return [smaller.get_best_trial(*families).loss, larger_loss]


def _extrapolate_loss_ratio(
    local: Candidate[LocalFamily], rounds: list[Round], global_rows: int
) -> float:
    """Return the expected ratio of the local to the global loss, each at its maximum row count.

    Both are assumed to follow the global model's learning curve, whose gains decay geometrically.
    """
    previous, last = rounds[-2:]
    previous_loss, last_loss = _compare_rounds(previous, last, GlobalFamily)
    round_ratio = min(_MAX_ROUND_LOSS_RATIO, last_loss / previous_loss)

    def extrapolate_ratio(row_count: int) -> float:
        growth = last.train_size / previous.train_size
        round_count = math.log(max(1, row_count / last.train_size), growth)
        exponent = _GAIN_DECAY * (1 - _GAIN_DECAY**round_count) / (1 - _GAIN_DECAY)
        return float(round_ratio**exponent)

    local_loss = last.trials[local].loss / extrapolate_ratio(local.family.forest_rows)
    local_loss *= extrapolate_ratio(get_max_forest_rows(last.data))
    return local_loss / (last.get_best_trial(GlobalFamily).loss * extrapolate_ratio(global_rows))


def _move_deciding_round_last(rounds: list[Round]) -> list[Round]:
    """Put the largest round last, unless landmarks or a deadline increased its loss."""
    if len(rounds) == 1:
        return rounds
    *earlier, previous, last = rounds
    if not all(each.trials.keys() - each.get_losses(LocalFamily) for each in (previous, last)):
        return rounds
    previous_loss, last_loss = _compare_rounds(previous, last, GlobalFamily, LearnedFamily)
    return [*earlier, last, previous] if last_loss > 1.02 * previous_loss + 1e-4 else rounds
