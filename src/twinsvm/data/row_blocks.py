"""Rows in blocks, and map-reduce over the blocks with pure functions of a block and its state."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import batched
from typing import Protocol

from twinsvm.runtime.arrays import Array, get_namespace, is_on_gpu, to_host
from twinsvm.runtime.resources import Resources

type Sums = tuple[Array, ...]
"""Arrays or numbers, each of which is summed over the blocks."""
type States = Sequence[object] | None
"""Each block's state between the steps of one solve; None before the first step."""
type Step = Callable[..., tuple[object, Sums]]
"""(block, state, *arguments) -> (new state, the block's terms of the sums)"""


@dataclass(frozen=True)
class Rows:
    """Labelled rows: `X` is their data or their features, and `codes` are their class indices."""

    X: Array
    codes: Array
    weight: Array
    target: Array = None
    """For a regression, each row's y. Its loss is then ℓ(f − y)."""
    index_in_class: Array = None
    """Each row's index within its class, if every row has its own loss."""

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Array) -> Rows:
        return self._map_arrays(lambda values: values[index])

    def _map_arrays(self, function: Callable[[Array], Array]) -> Rows:
        return Rows(*(None if array is None else function(array) for array in vars(self).values()))

    def without_X(self) -> Rows:
        """Return every array but X, in host memory."""
        rows = Rows(None, self.codes, self.weight, self.target, self.index_in_class)
        return rows._map_arrays(to_host) if is_on_gpu(self.codes) else rows

    def with_X(self, X: Array) -> Rows:
        """Return the rows with another X, and the other arrays moved to its device."""
        if not (is_on_gpu(X) or is_on_gpu(self.codes)):
            return Rows(X, self.codes, self.weight, self.target, self.index_in_class)
        return replace(self.without_X()._map_arrays(get_namespace(X).asarray), X=X)

    def select_classes(self, class_mask: Array) -> Rows:
        """Return the rows of positive weight in the classes where `class_mask` is true."""
        xp = get_namespace(self.codes)
        is_selected = xp.asarray(class_mask)[self.codes] & (self.weight > 0)
        return self if is_selected.all() else self[xp.flatnonzero(is_selected)]


class Blocks(Protocol):
    """Blocks of rows, local or distributed. A function applied to a block must not mutate it."""

    def with_resources(self, resources: Resources) -> Blocks:
        """Return the same blocks with another thread pool and deadline."""

    def map(
        self, function: Callable[..., Rows], *arguments: object, fraction: float = 1.0
    ) -> Blocks:
        """Replace the first `fraction` of the blocks by results that stay where they are made."""

    def gather[T](self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Return a small result for each block."""

    def step(self, function: Step, states: States, *arguments: object) -> tuple[States, Sums]:
        """Update each block's state, and sum the blocks' terms in a deterministic order."""


def add_sums(*terms: Sums) -> Sums:
    """Add tuples elementwise."""
    return tuple(sum(column[1:], column[0]) for column in zip(*terms, strict=True))


@dataclass(frozen=True)
class LocalBlocks:
    """`Blocks` in this process, processed by the thread pool."""

    blocks: Sequence[Rows]
    resources: Resources

    def with_resources(self, resources: Resources) -> Blocks:
        """Return the same blocks with other resources."""
        return LocalBlocks(self.blocks, resources)

    def map(
        self, function: Callable[..., Rows], *arguments: object, fraction: float = 1.0
    ) -> Blocks:
        """Replace the first `fraction` of the blocks."""
        count = int(fraction * len(self.blocks))
        mapped = LocalBlocks(self.blocks[:count], self.resources).gather(function, *arguments)
        return LocalBlocks([*mapped, *self.blocks[count:]], self.resources)

    def gather[T](self, function: Callable[..., T], *arguments: object) -> list[T]:
        """Return a result for each block."""
        return self.resources.map(lambda block: function(block, *arguments), self.blocks)

    def step(self, function: Step, states: States, *arguments: object) -> tuple[States, Sums]:
        """Update each block's state, and sum the blocks' terms in block order."""
        new_states = list(states or [None] * len(self.blocks))
        if len(self.blocks) == 1:
            self.resources.check_interrupt()
            state, terms = function(self.blocks[0], new_states[0], *arguments)
            return [state], terms

        def step_block(index: int) -> Sums:
            new_states[index], terms = function(self.blocks[index], new_states[index], *arguments)
            return terms

        # A term may be a d × d matrix, so only one batch of terms is held at a time.
        batch_size = 4 * self.resources.pool.thread_count
        total: list[Sums] = []
        for indices in batched(range(len(new_states)), batch_size, strict=False):
            total = [add_sums(*total, *self.resources.map(step_block, indices))]
        return new_states, total[0]
