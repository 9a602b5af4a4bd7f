"""twinsvm compile."""

import time

from twinsvm.cli.output import print_line, show_spinner
from twinsvm.runtime.messages import InputError


def compile_code() -> None:
    """Compile everything now, so that no later run waits.

    The cache is beside the package, or in NUMBA_CACHE_DIR if that is set. It is for one kind of
    processor. For an image that will run on several, set NUMBA_CPU_NAME=generic in the image.

    \b
    Example, in a Dockerfile:
      RUN twinsvm compile
    """  # noqa: D301
    from twinsvm.auto.precompile import precompile_functions
    from twinsvm.runtime.jit import has_writable_cache
    from twinsvm.runtime.machine import count_cores

    if not has_writable_cache():
        raise InputError("No writable Numba cache directory. Set NUMBA_CACHE_DIR.")
    start = time.perf_counter()
    with show_spinner("Compiling"):
        precompile_functions(count_cores())
    print_line(f"The compiled code is ready, after {time.perf_counter() - start:.0f} s.")
