"""The cores and memory available to this process, and the workers that share them."""

import math
import multiprocessing
import os
import sys
import time
from collections.abc import Iterator
from contextlib import suppress
from functools import cache, lru_cache
from pathlib import Path, PurePosixPath
from typing import TYPE_CHECKING

import joblib
import psutil

if TYPE_CHECKING:
    from distributed import Worker


def read_cgroup_values(
    file_name: str, controller: str = "", root: Path = Path("/")
) -> Iterator[str]:
    """Yield a file's text from this process's Linux control group, and from each ancestor group.

    A container's limit is at the root of the tree, but Slurm and systemd set theirs on a nested
    group. `controller` names a version 1 hierarchy, and is empty for version 2.
    """
    membership, mount = root / "proc/self/cgroup", root / "sys/fs/cgroup" / controller
    for line in membership.read_text().splitlines() if membership.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controller in controllers.split(","):
            group = PurePosixPath(path.lstrip("/"))
            for directory in (group, *group.parents):
                with suppress(OSError):  # A group may lack the file, or be invisible.
                    yield (mount / directory / file_name).read_text().strip()


@cache
def get_total_memory(root: Path = Path("/")) -> int:
    """Return the bytes of main memory, or the lowest limit of the process's control groups."""
    limits = [
        *read_cgroup_values("memory.max", root=root),
        *read_cgroup_values("memory.limit_in_bytes", "memory", root),
    ]
    return min([int(psutil.virtual_memory().total), *(int(x) for x in limits if x.isdigit())])


@cache
def count_cores(root: Path = Path("/")) -> int:
    """Count the cores that this process may use, within its affinity and its groups' quotas."""
    core_count = int(joblib.cpu_count())  # It reads the quota of the root group only.
    for text in read_cgroup_values("cpu.max", root=root):
        quota, period = text.split()
        if quota.isdigit():
            core_count = min(core_count, math.ceil(int(quota) / int(period)))
    return core_count


def get_dask_worker() -> Worker | None:
    """Return the Dask worker whose task this thread is running, or None."""
    if distributed := sys.modules.get("distributed"):
        with suppress(ValueError):  # Raised outside a task.
            return distributed.get_worker()
    return None


def count_joblib_workers() -> int:
    """Count the worker processes of the joblib run that this process belongs to; 1 outside one.

    joblib does not pass `n_jobs` to its workers. Their thread limits do not imply it, because
    those are at least 1 and a user's environment overrides them.
    """
    if not multiprocessing.current_process().name.startswith("LokyProcess"):
        return 1
    # Listing processes takes milliseconds, but joblib may resize its pool, so the count expires.
    return _count_loky_children(os.getppid(), period=int(time.monotonic() / 5))


@lru_cache(maxsize=1)
def _count_loky_children(parent_id: int, period: int) -> int:
    """Count the children of a process that have a joblib worker's name on their command line."""
    count = 0
    for child in psutil.Process(parent_id).children():
        with suppress(psutil.Error):  # The child may have exited.
            count += any(argument.startswith("LokyProcess") for argument in child.cmdline())
    return max(count, 1)
