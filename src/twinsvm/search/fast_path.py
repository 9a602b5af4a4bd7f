"""Evaluate a `PathSearchCV`'s candidate groups, in this process or on a Dask cluster."""

from collections.abc import Callable
from functools import partial
from itertools import count

from sklearn import config_context

from twinsvm.runtime.progress import show_progress_bar
from twinsvm.runtime.resources import open_resources
from twinsvm.runtime.task_dispatch import dispatch_tasks, get_cluster_client
from twinsvm.search.candidates import CandidateGroup
from twinsvm.search.evaluator import Evaluation, EvaluationTask, evaluate_models
from twinsvm.search.folds import LazyFold, Split
from twinsvm.search.scoring import ScoredFold, SearchInputs
from twinsvm.search.sklearn_private import SplitResult

type _Job = tuple[CandidateGroup, Split]


def run_fast_path(
    inputs: SearchInputs,
    groups: list[CandidateGroup],
    splits: list[Split],
    n_jobs: int | None,
    *,
    verbose: bool,
) -> dict[tuple[int, int], SplitResult]:
    """Return the results by candidate index and split index.

    A fit that failed or did not converge has no entry. The caller has scikit-learn repeat that fit,
    so its scores, warnings and errors are scikit-learn's.
    """
    jobs = [(group, split) for group in groups for split in splits]
    fit_count, fit_indices = sum(len(group.models) for group, _ in jobs), count()
    with show_progress_bar("Search", fit_count, visible=verbose) as advance:

        def report_fit() -> None:
            advance(next(fit_indices), 1.0)

        if get_cluster_client() is None:
            job_results = dict(enumerate(_evaluate_locally(inputs, jobs, n_jobs, report_fit)))
        else:
            job_results = {}
            for index, results in dispatch_tasks(partial(_evaluate_on_worker, inputs), jobs):
                job_results[index] = results
                for _ in results:
                    report_fit()
    return {
        (candidate, index % len(splits)): result
        for index, (group, _) in enumerate(jobs)
        for candidate, result in zip(group.candidate_indices, job_results[index], strict=True)
        if result is not None
    }


def _evaluate_locally(
    inputs: SearchInputs, jobs: list[_Job], n_jobs: int | None, report_fit: Callable[[], None]
) -> list[list[SplitResult | None]]:
    def build_fold(group: CandidateGroup, split: Split) -> ScoredFold:
        with config_context(**inputs.config):
            return ScoredFold(inputs, group, split)

    def score_evaluation(fold: ScoredFold, evaluation: Evaluation) -> SplitResult | None:
        report_fit()
        return fold.score_evaluation(evaluation) if evaluation.fit.converged else None

    tasks = [
        EvaluationTask(LazyFold(partial(build_fold, group, split), len(split[0])), group.models)
        for group, split in jobs
    ]
    first_model = jobs[0][0].models[0]
    is_on_cpu = all(model.device == "cpu" for group, _ in jobs for model in group.models)
    thread_count = n_jobs if is_on_cpu else 1
    with open_resources(thread_count, first_model.memory, first_model.device) as resources:
        return evaluate_models(tasks, score_evaluation, resources, on_error=lambda error: None)


def _evaluate_on_worker(inputs: SearchInputs, job: _Job) -> list[SplitResult | None]:
    return _evaluate_locally(inputs, [job], 1, lambda: None)[0]
