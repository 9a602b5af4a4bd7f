"""Run independent tasks on a Dask cluster, or else on local processes or threads."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import TYPE_CHECKING

import joblib

from twinsvm.runtime.arrays import split_range
from twinsvm.runtime.machine import get_dask_worker
from twinsvm.runtime.resources import Resources, open_resources

if TYPE_CHECKING:
    from distributed import Client, Future

_FITS_PER_TASK = 4  # Dask's overhead for a task is a few milliseconds, about one small fit.
_TASKS_PER_THREAD = 3  # Submitted in advance, so that no worker is idle.


def get_cluster_client() -> Client | None:
    """Return the default Dask client; None if there is none, or inside a worker's task."""
    if "distributed" in sys.modules and get_dask_worker() is None:
        with suppress(ValueError):  # Raised if no client is open.
            return sys.modules["distributed"].default_client()
    return None


class OpaqueCall[Result]:
    """A function with its trailing arguments, hidden from Dask, which would unpack a dataclass."""

    def __init__(self, function: Callable[..., Result], *arguments: object) -> None:
        self._function, self._arguments = function, arguments

    def __call__(self, *leading_arguments: object) -> Result:
        """Call the function."""
        return self._function(*leading_arguments, *self._arguments)


def _call_with_index[Item, Result](
    function: Callable[[Item], Result], index: int, item: Item
) -> tuple[int, Result]:
    return index, function(item)


def dispatch_tasks[Item, Result](
    function: Callable[[Item], Result], items: Sequence[Item], n_jobs: int | None = None
) -> Iterator[tuple[int, Result]]:
    """Yield each item's index and result, in order of completion."""
    client = get_cluster_client()
    if client is None:
        run = joblib.Parallel(n_jobs, return_as="generator_unordered")
        yield from run(joblib.delayed(_call_with_index)(function, *p) for p in enumerate(items))
        return
    import dask
    from distributed import as_completed

    # `function` often carries the data. As a task's result it is sent once, and unlike scattered
    # data it is recomputed if its worker dies.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": sys.maxsize}):
        shared = client.submit(OpaqueCall(lambda value: value, function), pure=False)
    futures = [client.submit(_call_with_index, shared, *p, pure=False) for p in enumerate(items)]
    try:
        for future in as_completed(futures):
            yield future.result()
    finally:
        client.cancel(futures)


def run_fits_on_threads[Item, Result](
    fit: Callable[[Item, Resources], Result],
    items: Sequence[Item],
    resources: Resources,
    bytes_per_fit: float,
) -> list[Result]:
    """Run single-threaded fits in half of the budget. A fit's budget is independent of `n_jobs`."""
    fit_memory = min(bytes_per_fit, resources.memory / 2)
    fit_resources = replace(resources.to_single_threaded(), memory=fit_memory)
    max_concurrent = int(min(resources.memory / 2 / fit_memory, resources.pool.thread_count))
    return resources.map(lambda item: fit(item, fit_resources), items, max_concurrent)


def dispatch_fits[Key, Item, Result](
    fit: Callable[[Item, Resources], Result],
    make_item: Callable[[Key], Item],
    keys: Sequence[Key],
    resources: Resources,
    bytes_per_fit: float,
    report_progress: Callable[[float], None],
) -> list[Result]:
    """Return `fit(make_item(key), fit_resources)` for each key, from a cluster or from threads.

    Items are built in this process, shortly before their fits. A task contains its items, so Dask
    can rerun it if its worker dies.
    """
    client, completed_count = get_cluster_client(), count(1)
    if client is None:

        def fit_key(key: Key, fit_resources: Resources) -> Result:
            result = fit(make_item(key), fit_resources)
            report_progress(next(completed_count) / len(keys))
            return result

        return run_fits_on_threads(fit_key, keys, resources, bytes_per_fit)

    from distributed import wait

    fit_memory, results = min(bytes_per_fit, resources.memory / 2), list[Result]()
    max_running = _TASKS_PER_THREAD * max(1, sum(client.nthreads().values()))
    pending = split_range(len(keys), _FITS_PER_TASK)
    running: list[Future] = []
    try:
        while pending or running:
            resources.check_interrupt()
            while pending and len(running) < max_running:
                items = [make_item(key) for key in keys[pending.pop(0)]]
                task = OpaqueCall(_run_fits_on_worker, fit, items, fit_memory)
                running.append(client.submit(task, pure=False))
            with suppress(TimeoutError):  # A timeout on `result` would also abort the transfer.
                wait(running[0], timeout=0.2)
            if running[0].done():
                results += running.pop(0).result()
                report_progress(len(results) / len(keys))
    finally:
        client.cancel(running)
    return results


def _run_fits_on_worker[Item, Result](
    fit: Callable[[Item, Resources], Result], items: list[Item], fit_memory: float
) -> list[Result]:
    with open_resources(n_jobs=1) as resources:
        fit_resources = replace(resources, memory=min(fit_memory, resources.memory))
        return [fit(item, fit_resources) for item in items]
