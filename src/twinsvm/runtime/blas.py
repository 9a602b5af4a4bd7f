"""Pin BLAS to one thread while this package's threads call it.

NumPy and SciPy each ship a BLAS with its own thread pool. In their wheels the limit is
process-wide, so overlapping fits share one reference-counted pin, and the last to exit restores the
caller's limits. MKL and OpenMP builds have a thread-local limit, which each thread pins for itself.
"""

import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache

import scipy.linalg  # noqa: F401  Loads SciPy's BLAS, so that the controller finds it.
from threadpoolctl import LibController, ThreadpoolController

from twinsvm.runtime.machine import count_cores

# Set by joblib in its workers, and by users in job scripts, to limit BLAS threads.
_LIMIT_VARIABLES = ("VECLIB_MAXIMUM_THREADS", "OMP_NUM_THREADS")

_lock = threading.Lock()
_pin_count = 0
_caller_limits: dict[LibController, int] = {}


@cache
def _find_blas_libraries() -> dict[bool, list[LibController]]:
    """Return the BLAS libraries, keyed by whether their limit is thread-local."""
    libraries: dict[bool, list[LibController]] = {False: [], True: []}
    for library in ThreadpoolController().select(user_api="blas").lib_controllers:
        uses_openmp = getattr(library, "threading_layer", None) == "openmp"
        libraries[uses_openmp or library.internal_api == "mkl"].append(library)
    return libraries


def _set_thread_limits(limits: dict[LibController, int]) -> None:
    for library, limit in limits.items():
        # threadpoolctl ignores all threads but the first that set a limit, until it is released.
        # The last fit to exit may be on a different thread from the first to enter.
        release = getattr(library, "clear_controlling_thread", lambda force: None)
        release(force=True)
        library.set_num_threads(limit)
        release(force=True)


def _pin_libraries(*, thread_local: bool) -> dict[LibController, int]:
    """Set some libraries to one thread, and return their previous limits."""
    limits = {library: library.num_threads for library in _find_blas_libraries()[thread_local]}
    _set_thread_limits(dict.fromkeys(limits, 1))
    return limits


def _read_environment_limits() -> list[int]:
    """Return the limits for a BLAS that threadpoolctl cannot detect, such as Apple's."""
    values = (os.environ.get(name, "") for name in _LIMIT_VARIABLES)
    return [int(value) for value in values if value.isdigit() and int(value) > 0]


def pin_worker_blas() -> None:
    """Pin the libraries that have a thread-local limit, on a pool thread."""
    _pin_libraries(thread_local=True)


@contextmanager
def pin_blas_threads() -> Iterator[int]:
    """Pin BLAS to one thread, and yield the caller's thread limit."""
    global _pin_count, _caller_limits
    with _lock:
        if _pin_count == 0:
            _caller_limits = _pin_libraries(thread_local=False)
        _pin_count += 1
        thread_limits = _pin_libraries(thread_local=True)
        limits = [*_caller_limits.values(), *thread_limits.values()] or _read_environment_limits()
        thread_limit = min([*limits, count_cores()])
    try:
        yield thread_limit
    finally:
        with _lock:
            _pin_count -= 1
            _set_thread_limits(thread_limits if _pin_count else thread_limits | _caller_limits)


def _release_pins_after_fork() -> None:
    """Release the pins of the parent's threads, which do not exist after a fork."""
    global _lock, _pin_count
    if _pin_count:
        _set_thread_limits(_caller_limits)
    _lock, _pin_count = threading.Lock(), 0


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_release_pins_after_fork)
