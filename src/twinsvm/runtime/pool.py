"""A thread pool whose maps may nest, and that stops promptly after a signal or an error."""

import weakref
from collections import deque
from collections.abc import Callable, Sequence
from concurrent.futures import CancelledError, Future, ThreadPoolExecutor, wait
from contextvars import ContextVar, copy_context
from dataclasses import dataclass


@dataclass
class _MapCall:
    """One call of `Pool.map` in progress, and the call whose task made it."""

    parent: _MapCall | None
    error: BaseException | None = None


_current_call: ContextVar[_MapCall | None] = ContextVar("current_call", default=None)


def raise_if_cancelled() -> None:
    """Raise CancelledError if this task's map, or an enclosing map, failed or was interrupted.

    A thread cannot be stopped from outside, so long tasks call this periodically.
    """
    call = _current_call.get()
    while call is not None:
        if call.error is not None:
            raise CancelledError
        call = call.parent


class Pool:
    """Worker threads, each of which first calls `initializer`.

    The pool only decides which thread computes an item. Callers split their work independently of
    `thread_count` and sum results in order, so no result depends on the number of threads.
    """

    def __init__(
        self, thread_count: int = 1, initializer: Callable[[], object] | None = None
    ) -> None:
        self.thread_count = thread_count
        self._executor = (
            ThreadPoolExecutor(thread_count, "twinsvm", initializer) if thread_count > 1 else None
        )

    def map[Item, Result](
        self,
        function: Callable[[Item], Result],
        items: Sequence[Item],
        max_concurrent: int | None = None,
    ) -> list[Result]:
        """Return `function(item)` for every item, running at most `max_concurrent` at a time.

        The first error cancels the other items, and is raised once they have stopped. The pool
        stays usable, so a task may catch the error of its own nested map.
        """
        parent = _current_call.get()
        is_nested = parent is not None
        worker_count = min(self.thread_count, len(items), max_concurrent or self.thread_count)
        if self._executor is None or (is_nested and worker_count == 1):
            return [function(item) for item in items]
        call, results = _MapCall(parent), dict[int, Result]()
        # Unlike an iterator, a deque is thread-safe without the GIL. Each worker pops one None.
        pending = deque([*range(len(items)), *[None] * max(worker_count, 1)])

        def run_items() -> None:
            _current_call.set(call)
            try:
                while (index := pending.popleft()) is not None:
                    raise_if_cancelled()
                    results[index] = function(items[index])
            except BaseException as error:
                call.error = call.error or error

        # A cancelled future stays in the executor's queue, where it must not keep the items alive.
        reference = weakref.ref(run_items)
        futures: list[Future[None]] = []
        try:
            # A task is a worker of its own nested map, which therefore never waits for an idle
            # thread. The outermost caller only waits, so that it can run signal handlers.
            for _ in range(worker_count - is_nested):
                futures.append(self._executor.submit(copy_context().run, _call_if_alive, reference))
            if is_nested:
                copy_context().run(run_items)
                futures = [future for future in futures if not future.cancel()]
            while futures and wait(futures, timeout=0.1).not_done:
                pass
        except BaseException as error:  # A signal handler may raise any exception.
            call.error = error
        if call.error is not None:
            raise call.error
        return [results[index] for index in range(len(items))]

    def close(self) -> None:
        """Wait for the threads to exit."""
        if self._executor is not None:
            self._executor.shutdown(cancel_futures=True)


def _call_if_alive(reference: Callable[[], Callable[[], None] | None]) -> None:
    if function := reference():
        function()
