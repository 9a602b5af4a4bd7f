"""Keep the garbage collector from repeatedly traversing the imported libraries.

They hold hundreds of thousands of objects and no garbage. Traversing them during import, and
once more at exit, takes a quarter of a short command.
"""

import atexit
import gc
from collections.abc import Iterator
from contextlib import contextmanager


def raise_collection_threshold() -> None:
    """Make full collections rare in this process. Young generations are collected as usual."""
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)


@contextmanager
def pause_collection() -> Iterator[None]:
    """Collect nothing while libraries load."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()  # With the next line, this moves everything to the oldest generation.
        gc.unfreeze()
        if was_enabled:
            gc.enable()
