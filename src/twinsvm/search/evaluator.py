"""Fit candidate models on folds, sharing as much work as possible, within one memory budget.

Both `PathSearchCV` and `AutoSVM` search through `evaluate_models`. It computes no scores: it passes
each fitted candidate to the caller's function, and keeps only the return value.
"""

import threading
import time
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import batched, zip_longest

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.fitted.member import Expansion, identity
from twinsvm.fitted.rule import DecisionRule
from twinsvm.models.base import KernelModel, fit_path
from twinsvm.runtime.arrays import Array, get_device_namespace, split_range, to_host
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.runtime.resources import Resources
from twinsvm.search.folds import Fold, LazyFold
from twinsvm.search.paths import ModelPath, group_into_paths
from twinsvm.training.planning.memory_estimates import ROW_LOSS_BYTES
from twinsvm.training.problem_set import ProblemCache
from twinsvm.training.results import FitResult

MAX_ROWS_FOR_CONCURRENT_PATHS = 6000
"""Up to this many training rows, each thread solves its own path; above it they share one."""
_MAX_BUFFER_BYTES = 150e6
"""The maximum size of each result array of a path, such as its coefficients."""
_BUFFERS_PER_PATH = 4
"""The coefficients, their copy for prediction, the test rows' values, and inner products."""
_RULE_COPIES = 4
"""A decision rule's temporary arrays are at most this many times the size of its input."""
_MAX_CACHED_LOSSES = 200_000
"""Plane problems are cached across folds up to this many losses: one per model, plane and class."""


@dataclass(frozen=True)
class EvaluationTask[F: Fold]:
    """Unfitted models with valid parameters, and the fold to evaluate them on."""

    fold: F | LazyFold[F]
    models: Sequence[KernelModel]


@dataclass(frozen=True)
class Evaluation:
    """One model fitted on one fold.

    It references the results of its whole path. To keep the model, keep `expansion` and `rule`.
    """

    model: KernelModel
    """The unfitted model from the task."""
    fit: FitResult
    seconds: float
    """`path_seconds` divided by the number of models that were fitted together."""
    path_seconds: float
    """The time to fit those models and evaluate them on the test rows."""
    _X_test: Array
    _test_values: Array | None
    """The planes' values on the test rows; None if they exceed `_buffer_bytes`."""
    _resources: Resources
    _buffer_bytes: float

    @property
    def rule(self) -> DecisionRule:
        """The decision rule, which converts the planes' values to margins and scores."""
        return self.fit.rule

    @property
    def expansion(self) -> Expansion:
        """The fitted planes."""
        return self.fit.expansion

    def evaluate_test_rows(self, postprocess: Callable[[Array], Array] = identity) -> Array:
        """Return postprocess(f), where f has a row per test row and a column per plane.

        With many classes f is large, and `postprocess` is called on one chunk of rows at a time.
        """
        if self._test_values is None:
            return self.evaluate_rows(self._X_test, postprocess)
        return postprocess(self._test_values)

    def evaluate_rows(self, X: Array, postprocess: Callable[[Array], Array] = identity) -> Array:
        """Return postprocess(f) for other validated rows, in host memory."""
        expansion, xp = self.expansion, get_device_namespace(self.model.device)
        chunk_length = max(1, int(self._buffer_bytes / (8 * _RULE_COPIES * len(expansion.offsets))))
        chunks = [
            postprocess(to_host(expansion.evaluate(X[rows], self._resources, xp)))
            for rows in split_range(X.shape[0], chunk_length)
        ]
        return np.concatenate(chunks)


def evaluate_models[F: Fold, Summary](
    tasks: Sequence[EvaluationTask[F]],
    summarise: Callable[[F, Evaluation], Summary],
    resources: Resources,
    *,
    scoring_only: bool = True,
    on_error: Callable[[Exception], Summary] | None = None,
) -> list[list[Summary]]:
    """Fit every task's models on its fold, and return a summary of each, by task and then model.

    Parameters
    ----------
    tasks : list of EvaluationTask
    summarise : function of (fold, evaluation)
        Called once for each model of each task, on one of the threads.
    resources : Resources
        The memory is divided among the concurrent paths. A path that needs more than its share
        runs afterwards, alone. After the deadline, TimeoutError is raised.
    scoring_only : bool
        Fit in float32 even where a separate small fit would use float64, unless the model's
        `precision` or `tol` requires float64.
    on_error : function of an exception, optional
        Returns the summary for the models of a path that failed. By default the error is raised.

    Examples
    --------
    >>> from twinsvm import SSVM
    >>> from twinsvm.runtime.resources import SERIAL
    >>> X, y = np.array([[0.0], [1], [4], [5]]), np.array([0, 0, 1, 1])
    >>> task = EvaluationTask(Fold(X, y, None, X_test=X[2:]), [SSVM(C=1), SSVM(C=10)])
    >>> evaluate_models([task], lambda fold, result: result.evaluate_test_rows().shape, SERIAL)
    [[(2, 1), (2, 1)]]
    """
    # Buffers are sized by the whole budget, not by a thread's share, so that the results do not
    # depend on the thread count. Four paths can then always run concurrently.
    buffer_bytes = min(_MAX_BUFFER_BYTES, resources.memory / (4 * _BUFFERS_PER_PATH))
    thread_count = resources.pool.thread_count
    max_concurrent = int(min(thread_count, resources.memory / (buffer_bytes * _BUFFERS_PER_PATH)))
    if any(task.fold.n_train > MAX_ROWS_FOR_CONCURRENT_PATHS for task in tasks):
        max_concurrent = 1
    evaluator = _PathEvaluator(buffer_bytes, scoring_only)
    states = _build_task_states(tasks)
    jobs = list(_interleave_paths(states, max_concurrent))
    has_path_per_thread = min(max_concurrent, len(jobs)) == thread_count
    summaries: dict[tuple[_TaskState[F], int], Summary] = {}

    def run_job(job: tuple[_TaskState[F], ModelPath], job_resources: Resources) -> None:
        state, path = job
        if has_path_per_thread:
            job_resources = job_resources.to_single_threaded()
        try:
            fold = state.acquire_fold()
            evaluations = evaluator.evaluate_path(path, fold, job_resources, state.reuses_fold)
            for index in path.indices:
                summaries[state, index] = summarise(fold, next(evaluations))
        except Exception as error:
            job_resources.check_interrupt()  # A deadline or Ctrl-C is not a failure of the models.
            has_full_budget = job_resources.memory >= resources.memory
            if on_error is None or (isinstance(error, MemoryLimitError) and not has_full_budget):
                raise
            for index in path.indices:
                if (state, index) not in summaries:
                    summaries[state, index] = on_error(error)
        finally:
            state.release_fold()

    resources.map_with_budgets(run_job, jobs, max_concurrent)
    return [[summaries[state, i] for i in range(len(state.models))] for state in states]


class _TaskState[F: Fold]:
    """A task's paths, and its fold for as long as any of them is unfinished."""

    def __init__(self, task: EvaluationTask[F], paths: list[ModelPath]) -> None:
        self.models, self.paths, self._source = task.models, paths, task.fold
        self.reuses_fold = len(paths) > 1 or not isinstance(task.fold, LazyFold)
        self._fold: F | None = None
        self._unfinished_path_count = len(paths)
        self._lock = threading.Lock()

    def acquire_fold(self) -> F:
        if not isinstance(self._source, LazyFold):
            return self._source
        with self._lock:
            if self._fold is None:
                self._fold = self._source.build()
            return self._fold

    def release_fold(self) -> None:
        with self._lock:
            self._unfinished_path_count -= 1
            if self._unfinished_path_count <= 0:  # Negative after a retry with the full budget.
                self._fold = None


def _build_task_states[F: Fold](tasks: Sequence[EvaluationTask[F]]) -> list[_TaskState[F]]:
    """Group each list of models into paths, once for all the tasks that share the list."""
    model_lists = {id(task.models): task.models for task in tasks}
    paths = {key: group_into_paths(models) for key, models in model_lists.items()}
    return [_TaskState(task, paths[id(task.models)]) for task in tasks]


def _interleave_paths[F: Fold](
    states: list[_TaskState[F]], max_concurrent: int
) -> Iterator[tuple[_TaskState[F], ModelPath]]:
    """Yield the paths of a few tasks round-robin, so that threads build different folds."""
    for group in batched(states, max_concurrent, strict=False):
        for paths in zip_longest(*(state.paths for state in group)):
            yield from ((state, path) for state, path in zip(group, paths, strict=True) if path)


class _PathEvaluator:
    """Fits paths in segments whose results fit in a buffer, and caches their plane problems."""

    def __init__(self, buffer_bytes: float, scoring_only: bool) -> None:
        self._buffer_bytes, self._scoring_only = buffer_bytes, scoring_only
        self._problem_caches: dict[Hashable, ProblemCache] = {}
        self._cached_loss_count = 0

    def evaluate_path(
        self, path: ModelPath, fold: Fold, resources: Resources, reuses_fold: bool
    ) -> Iterator[Evaluation]:
        """Yield each model's evaluation. A segment is fitted once the previous one is consumed."""
        first_model, product_bytes = path.models[0], 4 * fold.n_train**2
        is_exact_rbf = first_model.kernel == "rbf" and not first_model.n_landmarks
        share_products = is_exact_rbf and reuses_fold and product_bytes <= self._buffer_bytes
        with np.errstate(all="ignore"):
            data = fold.get_training_data(first_model, resources, share_products=share_products)
        if data.inner_products is not None:
            resources = replace(resources, memory=resources.memory - product_bytes)
        segment_length = self._compute_segment_length(first_model, fold, data)
        for segment in split_range(len(path.models), segment_length):
            models = path.models[segment]
            key = path.problem_key, segment.start, len(models)
            cache = self._get_problem_cache(key, len(models) * len(data.class_counts) ** 2)
            yield from self._evaluate_segment(models, fold, data, resources, cache)

    def _compute_segment_length(self, model: KernelModel, fold: Fold, data: Dataset) -> int:
        """Return the number of models whose coefficients, and test values, fit in one buffer."""
        class_count, direction_count = len(data.class_counts), vars(model).get("n_directions", 1)
        is_pairwise = vars(model).get("multi_class") == "ovo"
        plane_count = class_count * (class_count - 1) if is_pairwise else class_count
        multiplier_count = fold.n_train * 2 * class_count  # A row is in two planes per class.
        width = data.column_count if model.kernel == "linear" else model.n_landmarks or 0
        value_count = max(multiplier_count, max(width, fold.X_test.shape[0]) * plane_count)
        model_bytes = 8 * direction_count * value_count
        if model._uses_row_hooks():
            model_bytes += ROW_LOSS_BYTES * multiplier_count
        return max(1, int(self._buffer_bytes / model_bytes) - _RULE_COPIES)

    def _evaluate_segment(
        self,
        models: list[KernelModel],
        fold: Fold,
        data: Dataset,
        resources: Resources,
        problem_cache: ProblemCache | None,
    ) -> list[Evaluation]:
        start = time.perf_counter()
        with np.errstate(all="ignore"):
            fits = fit_path(
                models,
                data,
                resources,
                scoring_only=self._scoring_only,
                problem_cache=problem_cache,
            )
            expansion, values = fits[0].path_expansion, None
            value_bytes = 8 * fold.X_test.shape[0] * len(expansion.offsets)
            if value_bytes * (1 + _RULE_COPIES / len(models)) <= self._buffer_bytes:
                values = to_host(expansion.evaluate(fold.X_test, resources, data.xp))
        seconds = time.perf_counter() - start
        return [
            Evaluation(
                model,
                fit,
                seconds=seconds / len(models),
                path_seconds=seconds,
                _X_test=fold.X_test,
                _test_values=None if values is None else values[:, fit.output_slice],
                _resources=resources,
                _buffer_bytes=self._buffer_bytes,
            )
            for model, fit in zip(models, fits, strict=True)
        ]

    def _get_problem_cache(self, key: Hashable, loss_count: int) -> ProblemCache | None:
        """Return the cache that a segment shares across folds and γ; None if there are too many."""
        if key not in self._problem_caches:
            self._cached_loss_count += loss_count
            if self._cached_loss_count > _MAX_CACHED_LOSSES:
                return None
        return self._problem_caches.setdefault(key, {})
