"""The threads, memory budget and deadline that a computation may use."""

import math
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager
from dataclasses import dataclass, field, replace

from twinsvm.runtime.arrays import get_device_namespace
from twinsvm.runtime.blas import pin_blas_threads, pin_worker_blas
from twinsvm.runtime.machine import count_cores
from twinsvm.runtime.memory import MemoryLimitError, get_memory_budget
from twinsvm.runtime.pool import Pool, raise_if_cancelled
from twinsvm.runtime.workspace import Workspace


@dataclass(frozen=True)
class Resources:
    """The threads, memory budget and deadline of one call.

    It is immutable. To give a task less memory or time, pass it a modified copy, as in
    `dataclasses.replace(resources, deadline=...)`.
    """

    pool: Pool
    memory: float = math.inf
    """The budget in bytes, for all threads together."""
    deadline: float | None = None
    """The `time.monotonic` after which `check_interrupt` raises TimeoutError."""
    small_task_lock: AbstractContextManager[bool] = field(default_factory=threading.RLock)
    """Serialises tasks that are mostly small NumPy calls.

    Each such call passes the GIL to a waiting thread, which costs more than the call.
    """
    _idle_workspaces: dict[str, list[Workspace]] = field(default_factory=dict)

    def check_interrupt(self) -> None:
        """Raise after the deadline, after a signal, or once a sibling task has failed."""
        raise_if_cancelled()
        if self.deadline is not None and time.monotonic() > self.deadline:
            raise TimeoutError

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        max_concurrent: int | None = None,
    ) -> list[Result]:
        """Apply a function to every item on the pool, calling `check_interrupt` before each."""

        def run_item(item: Item) -> Result:
            self.check_interrupt()
            return function(item)

        return self.pool.map(run_item, items, max_concurrent)

    def map_with_budgets[Item, Result](
        self,
        function: Callable[[Item, Resources], Result],
        items: Sequence[Item],
        max_concurrent: int | None = None,
    ) -> list[Result]:
        """Return `function(item, task_resources)` for tasks, such as fits, that need a budget.

        The memory is divided among the concurrent tasks. A task that raises MemoryLimitError is
        retried afterwards, alone, with the whole budget.
        """
        task_count = max(1, min(self.pool.thread_count, len(items), max_concurrent or len(items)))
        task_resources = replace(self, memory=self.memory / task_count)
        results: dict[int, Result] = {}

        def run_task(index: int, resources: Resources) -> None:
            try:
                results[index] = function(items[index], resources)
            except MemoryLimitError:
                if resources.memory == self.memory:
                    raise

        self.map(lambda index: run_task(index, task_resources), range(len(items)), task_count)
        failed_indices = [index for index in range(len(items)) if index not in results]
        self.map(lambda index: run_task(index, self), failed_indices, 1)
        return [results[index] for index in range(len(items))]

    @contextmanager
    def borrow_workspace(self, task_kind: str) -> Iterator[Workspace]:
        """Yield a workspace that a task of the same kind has released, or else a new one."""
        idle_workspaces = self._idle_workspaces.setdefault(task_kind, [])
        try:
            workspace = idle_workspaces.pop()
        except IndexError:  # Testing the length first would race with other threads.
            workspace = Workspace()
        try:
            yield workspace
        finally:
            idle_workspaces.append(workspace)

    def to_single_threaded(self) -> Resources:
        """Return the same budget and deadline, for work too small to gain from more threads."""
        return replace(self, pool=SERIAL.pool)


SERIAL = Resources(Pool(1))
"""The calling thread alone, with no limit on memory or time."""


def _build_thread_initializer(device: str) -> Callable[[], None]:
    """Return the function that gives a pool thread the calling thread's settings."""
    if device == "cpu":
        return pin_worker_blas
    cuda = get_device_namespace(device).cuda
    gpu, stream = cuda.Device(), cuda.get_current_stream()  # Both are thread-local in CuPy.

    def initialise_thread() -> None:
        pin_worker_blas()
        gpu.use()
        stream.use()

    return initialise_thread


@contextmanager
def open_resources(
    n_jobs: int | None,
    memory: float | str | None = None,
    device: str = "cpu",
    deadline: float | None = None,
) -> Iterator[Resources]:
    """Start the threads of one call, from an estimator's parameters of the same names.

    `n_jobs` has scikit-learn's meaning, except that None takes the caller's BLAS thread limit,
    which joblib and threadpoolctl lower. BLAS is pinned to one thread until the context exits.
    """
    with pin_blas_threads() as blas_thread_limit:
        if n_jobs is None:
            n_jobs = blas_thread_limit
        elif n_jobs < 0:
            n_jobs = max(1, count_cores() + 1 + n_jobs)
        with closing(Pool(n_jobs, _build_thread_initializer(device))) as pool:
            yield Resources(pool, get_memory_budget(memory, device), deadline)
