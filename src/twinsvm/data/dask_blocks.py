"""Blocks of rows on a Dask cluster. Dask schedules the work, and only sums reach the client."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import batched
from operator import itemgetter

import dask
import numpy as np
from dask.delayed import Delayed
from distributed import get_client

from twinsvm.data.row_blocks import Blocks, Rows, States, Step, Sums, add_sums
from twinsvm.runtime.blas import pin_blas_threads
from twinsvm.runtime.resources import Resources
from twinsvm.runtime.task_dispatch import OpaqueCall

_FAN_IN = 8


def _run_task(function: Callable[..., object], *arguments: object) -> object:
    with pin_blas_threads(), np.errstate(all="ignore"):
        return function(*arguments)


def _build_task(function: Callable[..., object], arguments: tuple[object, ...]) -> object:
    return OpaqueCall(partial(_run_task, function), *arguments)


def _bind_arguments(function: Callable[..., object], arguments: tuple[object, ...]) -> Delayed:
    """Return a delayed function whose tasks share one copy of `arguments`."""
    return dask.delayed(_build_task)(function, dask.delayed(arguments, traverse=False))


def get_cluster_memory_limit() -> int | None:
    """Return the sum of the workers' memory limits; None without a client or without limits."""
    try:
        workers = get_client().scheduler_info(n_workers=-1)["workers"].values()
    except ValueError:
        return None
    return sum(worker["memory_limit"] or 0 for worker in workers) or None


@dataclass(frozen=True)
class DaskBlocks:
    """Persisted `Blocks`. Each is a pure function of its inputs, so Dask can recompute it."""

    blocks: Sequence[Delayed]
    resources: Resources

    def with_resources(self, resources: Resources) -> Blocks:
        """Return the same blocks with another deadline."""
        return DaskBlocks(self.blocks, resources)

    def map(
        self, function: Callable[..., Rows], *arguments: object, fraction: float = 1.0
    ) -> Blocks:
        """Replace the first `fraction` of the blocks."""
        count, task = int(fraction * len(self.blocks)), _bind_arguments(function, arguments)
        mapped = dask.persist(*(task(block) for block in self.blocks[:count]))
        return DaskBlocks([*mapped, *self.blocks[count:]], self.resources)

    def gather[T](self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Return a result for each block."""
        task = _bind_arguments(function, arguments)
        return list(dask.compute(*(task(block) for block in self.blocks)))

    def step(self, function: Step, states: States, *arguments: object) -> tuple[States, Sums]:
        """Update each block's state, and sum the blocks' terms in a fixed reduction tree."""
        self.resources.check_interrupt()
        task, states = _bind_arguments(function, arguments), states or [None] * len(self.blocks)
        results = [task(*pair) for pair in zip(self.blocks, states, strict=True)]
        states = [dask.delayed(itemgetter(0))(result) for result in results]
        terms = [dask.delayed(itemgetter(1))(result) for result in results]
        while len(terms) > 1:
            groups = batched(terms, _FAN_IN, strict=False)
            terms = [dask.delayed(add_sums)(*group) for group in groups]
        total, *states = dask.persist(terms[0], *states)
        return states, total.compute()
