"""Run a search: build the folds and features, run the rounds, select members and refit them."""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from sklearn.model_selection import check_cv
from sklearn.utils import check_random_state

from twinsvm.auto.data.splitters import Split, build_stratified_folds
from twinsvm.auto.data.training_table import TrainingTable
from twinsvm.auto.search.candidates import MarginScale, ReportProgress
from twinsvm.auto.search.ensemble_selection import MemberWeights, select_members
from twinsvm.auto.search.options import SearchOptions
from twinsvm.auto.search.refit import refit_members
from twinsvm.auto.search.rounds import Round
from twinsvm.auto.search.search_data import SearchData
from twinsvm.auto.search.successive_halving import run_successive_halving
from twinsvm.auto.tasks.base import AnyTask, LearningTask, ValidationTargets
from twinsvm.columns.findings import Finding, create_finding
from twinsvm.columns.fitting import TrainingFeatures
from twinsvm.fitted.heads import OutputHead
from twinsvm.fitted.local import LocalMember
from twinsvm.fitted.member import Member
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.memory import get_memory_budget
from twinsvm.runtime.progress import show_progress_bar
from twinsvm.runtime.resources import Resources, open_resources

_SEARCH_TOL = 0.02
_SEARCH_TIME_FRACTION = 0.6  # The rest of a time limit is for the refit.
_DEFAULT_DESCRIPTION = {
    "model": "",
    "kernel": "",
    "gamma": np.nan,
    "C": np.nan,
    "decision": "",
    "weighted_columns": False,
    "landmarks": 0,
    "trees": 0,
}
"""The leaderboard columns that describe a candidate, for families to which they do not apply."""


@dataclass(frozen=True)
class SearchResult[Head: OutputHead]:
    """The fitted ensemble, and the held-out predictions from which it was selected."""

    members: tuple[Member | LocalMember, ...]
    head: Head
    columns: TrainingFeatures
    validation: ValidationTargets
    validation_rows: IntArray
    """The index of each row of `validation` in the table."""
    predictions: FloatArray
    """The ensemble's scores for the rows of `validation`."""
    leaderboard: list[dict[str, Any]]
    solver: str
    findings: list[Finding]


def run_search[Head: OutputHead](
    table: TrainingTable, task: LearningTask[Head], options: SearchOptions
) -> SearchResult[Head]:
    """Search for the best ensemble for `table`, and refit it."""
    with _open_search(options) as (resources, report_progress):
        rounds, findings = _run_rounds(table, task, options, resources, report_progress)
        round_, weights = rounds[-1], select_members(rounds[-1])
        fits = refit_members(
            round_,
            weights,
            resources,
            lambda done: report_progress(done + _SEARCH_TIME_FRACTION * (1 - done)),
        )
    if (count := max(fit.row_count for fit in fits)) < (total := round_.data.row_count):
        message = f"To save time, the model was fitted on {count:,} of the {total:,} rows."
        findings.append(create_finding("sample", message, row_count=count))
    head, predictions = _fit_head(task, round_, weights, [fit.scale for fit in fits])
    solvers = (solver for fit in fits for solver in fit.solver.split("; "))
    return SearchResult(
        members=tuple(fit.member for fit in fits if fit.member is not None),
        head=head,
        columns=round_.data.columns,
        validation=round_.validation,
        validation_rows=round_.test_rows,
        predictions=predictions,
        leaderboard=_build_leaderboard(rounds, weights),
        solver="; ".join(dict.fromkeys(solvers)),
        findings=findings,
    )


def predict_out_of_fold(
    table: TrainingTable, task: AnyTask, options: SearchOptions
) -> tuple[FloatArray, list[Finding]]:
    """Search, and return the ensemble's held-out scores for every row, with the findings.

    A row that no fold can hold out gets NaN.
    """
    with _open_search(options) as (resources, report):
        rounds, findings = _run_rounds(table, task, options, resources, report, every_row=True)
        round_, weights, data = rounds[-1], select_members(rounds[-1]), rounds[-1].data
        if len(round_.test_rows) < sum(len(test) for _, test in data.folds):
            round_ = Round(data, round_.train_size, data.row_count, len(data.folds))
            round_.run_trials(weights, replace(resources, deadline=None))
    scales = [round_.trials[candidate].scale for candidate in weights]
    scores = np.full((data.row_count, task.output_count), np.nan)
    _, scores[round_.test_rows] = _fit_head(task, round_, weights, scales)
    return scores, data.columns.findings + findings


@contextmanager
def _open_search(options: SearchOptions) -> Iterator[tuple[Resources, ReportProgress]]:
    """Start the threads and the progress bar."""
    n_jobs = options.n_jobs if options.device == "cpu" else 1
    with (
        open_resources(n_jobs, options.memory, options.device, options.get_deadline()) as resources,
        show_progress_bar(options.name, 1, visible=bool(options.verbose)) as advance,
        np.errstate(all="ignore"),
    ):
        yield resources, partial(advance, "fit")


def _run_rounds(
    table: TrainingTable,
    task: AnyTask,
    options: SearchOptions,
    resources: Resources,
    report_progress: ReportProgress,
    *,
    every_row: bool = False,
) -> tuple[list[Round], list[Finding]]:
    """Build the folds and the features, and search within a fraction of the time limit."""
    seed = int(check_random_state(options.random_state).randint(2**31))
    memory, deadline = (
        get_memory_budget(options.memory),
        options.get_deadline(_SEARCH_TIME_FRACTION),
    )
    folds, findings = _build_folds(table, task, options, seed, every_row=every_row)
    data = SearchData(
        task=task,
        columns=table.fit_preprocessor(memory, compress_tails=True),
        targets=task.get_targets(table),
        strata=table.codes,
        weights=table.weights / table.weights.mean(),
        folds=folds,
        seed=seed,
        memory=memory,
        estimator_params={"tol": _SEARCH_TOL, "random_state": seed, "device": options.device},
        landmark_count=options.n_landmarks,
    )
    rounds = run_successive_halving(
        data,
        replace(resources, deadline=deadline),
        lambda done: report_progress(_SEARCH_TIME_FRACTION * done),
    )
    data.family_cache.clear()
    if deadline is not None and time.monotonic() > deadline:
        findings.append(create_finding("time limit", "The time limit stopped the search early."))
    return rounds, findings


def _build_folds(
    table: TrainingTable, task: AnyTask, options: SearchOptions, seed: int, *, every_row: bool
) -> tuple[list[Split], list[Finding]]:
    """Return the folds of the search, and findings about them.

    With `every_row` the folds are never time-ordered, since those do not test the first rows.
    """
    if isinstance(options.cv, Integral):
        folds, _, findings = table.dependence.build_folds(
            table.codes, int(options.cv), seed, test_every_row=every_row
        )
    else:
        folds, findings = table.apply_splitter(check_cv(options.cv)), []
    findings = findings + task.check_coverage(task.get_targets(table), folds)
    if not folds:
        all_rows = np.arange(len(table.codes))
        folds = build_stratified_folds(table.codes, 5, seed=seed) or [(all_rows, all_rows)]
        message = "The search had no independent rows to validate on, so its scores are optimistic."
        findings.append(create_finding("untested class", message, "caution"))
    return folds, findings


def _fit_head[Head: OutputHead](
    task: LearningTask[Head], round_: Round, weights: MemberWeights, scales: Sequence[MarginScale]
) -> tuple[Head, FloatArray]:
    """Return the head for members whose margins have `scales`, and its held-out scores."""
    trials = [round_.trials[candidate] for candidate in weights]
    links = [trial.convert_link(scale) for trial, scale in zip(trials, scales, strict=True)]
    predictions = [trial.predictions for trial in trials]
    head = task.fit_head(links, np.array([*weights.values()]), predictions, round_.validation)
    return head, head.combine_scores(predictions)


def _build_leaderboard(rounds: list[Round], weights: MemberWeights) -> list[dict[str, Any]]:
    """Return a record of each trial: the deciding round, then the others by decreasing size."""
    *earlier_rounds, deciding = rounds
    data = deciding.data
    return [
        _DEFAULT_DESCRIPTION
        | candidate.family.describe_candidate(candidate, data)
        | {"C": 2.0**candidate.log2_C, "decision": candidate.decision}
        | {"rows": trial.first_fit.row_count, "folds": len(round_.splits)}
        | data.task.compute_metrics(trial.predictions, round_.validation)
        | {"weight": weights.get(candidate, 0.0) if round_ is deciding else 0.0}
        for round_ in [deciding, *sorted(earlier_rounds, key=lambda each: -each.train_size)]
        for candidate, trial in sorted(round_.trials.items(), key=lambda item: item[1].loss)
    ]
