"""The progress bar of a fit."""

from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager

type ProgressCallback = Callable[[Hashable, float], None]
"""Takes a task's key and its completed amount, in the units of the bar's total."""


@contextmanager
def show_progress_bar(title: str, total: int, *, visible: bool) -> Iterator[ProgressCallback]:
    """Show one bar on standard error, for tasks that run concurrently."""
    if not visible:
        yield lambda key, amount: None
        return

    from rich.console import Console
    from rich.progress import Progress

    completed: dict[Hashable, float] = {}
    with Progress(console=Console(stderr=True), redirect_stdout=False) as bar:
        task = bar.add_task(title, total=total)

        def update_progress(key: Hashable, amount: float) -> None:
            previous = completed.get(key, 0.0)
            completed[key] = max(previous, amount)
            bar.advance(task, completed[key] - previous)

        yield update_progress
        bar.update(task, completed=total)
