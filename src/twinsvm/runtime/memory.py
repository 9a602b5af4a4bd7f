"""The working-memory budget."""

import re

from twinsvm.runtime.arrays import get_device_namespace
from twinsvm.runtime.machine import count_joblib_workers, get_dask_worker, get_total_memory
from twinsvm.runtime.messages import InputError, MessageLike

_UNITS = {"": 1} | {
    prefix + suffix: base**power
    for power, prefix in enumerate("kmgt", start=1)
    for suffix, base in (("", 1000), ("i", 1024))
}


class MemoryLimitError(MemoryError, InputError):
    """A computation was rejected before it started, because it exceeds the memory budget."""

    __init__ = InputError.__init__


def parse_size(size: float | str) -> int:
    """Return the bytes in a size such as 2_000_000, "500MB" or "2 GiB"; 0 if it is invalid."""
    if not isinstance(size, str):
        return int(size)
    match = re.fullmatch(r"\s*(\d+\.?\d*)\s*([kmgt]i?|)b?\s*", size.lower())
    return int(float(match[1]) * _UNITS[match[2]]) if match else 0


def format_size(size: float) -> str:
    """Format a number of bytes in GB or MB."""
    return f"{size / 1e9:,.1f} GB" if size >= 1e9 else f"{size / 1e6:.3g} MB"


def get_memory_budget(memory: float | str | None = None, device: str = "cpu") -> int:
    """Return the bytes that a call may use: `memory`, or by default half of the device's.

    The worker processes of a joblib run divide that half among them. The threads of a Dask worker
    divide half of the worker's memory limit.
    """
    if memory is not None:
        return parse_size(memory)
    if device != "cpu":
        total_bytes = get_device_namespace(device).cuda.Device().mem_info[1]
    elif worker := get_dask_worker():
        worker_bytes = worker.memory_manager.memory_limit or get_total_memory()
        total_bytes = worker_bytes // worker.state.nthreads
    else:
        total_bytes = get_total_memory()
    return total_bytes // (2 * count_joblib_workers())


def require_memory(
    required_bytes: float, available_bytes: float, subject: MessageLike, advice: MessageLike
) -> None:
    """Raise MemoryLimitError if `required_bytes` exceeds `available_bytes`."""
    if required_bytes > available_bytes:
        raise MemoryLimitError(
            t"{subject} needs {format_size(required_bytes)} of working memory, and the budget is "
            t"{format_size(available_bytes)}. {advice}"
        )
