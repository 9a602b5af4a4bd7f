"""Let a second process fill Numba's disk cache while this one compiles other functions.

Numba compiles under a global lock, so threads cannot share that work. Each function is cached
separately, so this process loads whatever the other has finished by the time that it is needed.
"""

import atexit
import sys
from subprocess import DEVNULL, Popen

_pending_modules: list[str] = []


def request_background_compilation(module: str) -> None:
    """Run `module` in another process if this one ever misses the cache.

    It is for a program that owns its process, since `sys.executable` must be an interpreter.
    """
    _pending_modules.append(module)


def start_requested_processes() -> None:
    """Start the requested modules, once. They are stopped when this process exits."""
    while _pending_modules:
        command = [sys.executable, "-P", "-m", _pending_modules.pop()]
        process = Popen(command, stdin=DEVNULL, stdout=DEVNULL, stderr=DEVNULL)
        atexit.register(process.wait)
        atexit.register(process.kill)  # Exit handlers run in reverse order.
