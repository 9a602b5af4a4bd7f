"""The decorators that compile this package's inner loops with Numba.

Numba normally links a copy of every callee into its caller and optimises it again, so a solver
would be compiled once for each level of calls above it. Here compiled code calls a function or a
subroutine through a linker symbol instead. Each is optimised and cached once for each signature.

Numba has no public way to recover from a cache error or to load a callee before its caller, so this
module replaces `Dispatcher._cache` and sets `CompileResult.reload_init`. It also relies on cache
files being named after `__qualname__`. `tests/runtime/test_jit.py` fails if any of these changes.
"""

import hashlib
import inspect
import os
import re
import sys
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial, update_wrapper
from pathlib import Path
from typing import Any, cast

import numba
from llvmlite import binding
from numba import extending, types
from numba.core import caching, cgutils, event

from twinsvm.runtime.background_compilation import start_requested_processes
from twinsvm.runtime.machine import count_cores


def get_target_features() -> str:
    """Return the CPU features that Numba compiles for: the configured ones, or else the host's."""
    configured: str | None = vars(numba.config)["CPU_FEATURES"]  # Empty if the CPU is "generic".
    if configured is not None:
        return configured
    try:
        return str(binding.get_host_cpu_features().flatten())
    except RuntimeError:  # LLVM cannot detect them on every platform.
        return ""


# Every flag that lets a loop vectorise, except "ninf": an unbounded dual variable has infinite
# bounds.
_FAST_MATH = {"nnan", "nsz", "arcp", "contract", "reassoc"}
_OPTIONS = {"fastmath": _FAST_MATH, "error_model": "numpy", "no_cfunc_wrapper": True}

# Numba invalidates a cached function only when its own file changes. So its cache name includes a
# checksum of every file that it may call into. Numba's own key includes the target features.
_PACKAGE = Path(__file__).parents[1]
COMPILED_PACKAGES = ("kernels", "objectives", "solvers")
_SOURCES = [path for name in COMPILED_PACKAGES for path in sorted((_PACKAGE / name).rglob("*.py"))]
_CHECKSUM = zlib.crc32(b"".join(path.read_bytes() for path in [*_SOURCES, Path(__file__)]))


_SYMBOL_PATTERN = re.compile(r"twinsvm_callee_[0-9a-f]+")
_dispatchers: dict[str, Any] = {}
"""Numba's dispatcher for each function, by its module and qualified name."""
_callees: dict[str, tuple[str, tuple[Any, ...]]] = {}
"""For each defined symbol, the function's name and its argument types."""


def _define_symbol(name: str, argument_types: tuple[Any, ...]) -> tuple[str, Any]:
    """Compile or load a function, and return the symbol for its address, and its return type."""
    dispatcher = _dispatchers[name]
    dispatcher.compile(argument_types)
    result = dispatcher.overloads[argument_types]
    digest = hashlib.sha256(f"{name}{argument_types}".encode()).hexdigest()
    symbol = f"twinsvm_callee_{digest[:24]}"
    binding.add_symbol(symbol, result.library.get_pointer_to_function(result.fndesc.llvm_func_name))
    _callees[symbol] = name, argument_types
    return symbol, result.signature.return_type


class _FaultTolerantCache(caching.FunctionCache):
    """A disk cache that treats a corrupt file as a miss, and ignores a failed write."""

    def load_overload(self, signature: tuple[object, ...], context: object) -> object:
        with suppress(Exception):  # Unpickling a corrupt file can raise any exception.
            result = super().load_overload(signature, context)
            # Two processes that save different signatures at once can mix up their files.
            if result is None or result.signature.args == tuple(signature):
                return result
        self._clear_index()
        return None

    def save_overload(self, signature: object, result: Any) -> None:
        try:
            symbols = sorted(set(_SYMBOL_PATTERN.findall(result.library.get_llvm_str())))
            loaders = [partial(_define_symbol, *_callees[symbol]) for symbol in symbols]
            super().save_overload(signature, result._replace(reload_init=loaders))
        except Exception:
            self._clear_index()  # It was written first, and may name another signature's data.

    def _clear_index(self) -> None:
        with suppress(OSError):
            self.flush()


def _register_callee(function: Any, name: str) -> None:
    """Make compiled code call `function` through the symbols of `name`."""

    @extending.type_callable(function)
    def build_typer(typing: Any) -> Any:
        def infer_signature(*arguments: Any) -> Any:
            argument_types = tuple(map(types.unliteral, arguments))
            return _define_symbol(name, argument_types)[1](*argument_types)

        cast(Any, infer_signature).pysig = inspect.signature(function)
        return infer_signature

    @extending.lower_builtin(function, types.VarArg(types.Any))
    def emit_call(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        symbol, return_type = _define_symbol(name, signature.args)
        function_type = context.call_conv.get_function_type(return_type, signature.args)
        callee = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        status, result = context.call_conv.call_function(
            builder, callee, return_type, signature.args, values
        )
        with cgutils.if_unlikely(builder, status.is_error):
            context.call_conv.return_status_propagate(builder, status)
        return result


def _link_function(function: Any, *, is_python_callable: bool, allocates: bool = True) -> Any:
    function.__qualname__ += f"_{_CHECKSUM:x}"
    name = f"{function.__module__}.{function.__qualname__}"
    # Unless `_nrt` is explicit, Numba takes it from the first caller.
    dispatcher = _dispatchers[name] = cast(Any, numba.njit)(
        function, nogil=True, no_cpython_wrapper=not is_python_callable, _nrt=allocates, **_OPTIONS
    )
    with suppress(RuntimeError):  # No cache directory is writable.
        dispatcher._cache = _FaultTolerantCache(function)
    # Compiled code would link a dispatcher's own code, so callers get a wrapper of it.
    wrapper: Any = update_wrapper(partial(dispatcher if is_python_callable else function), function)
    wrapper.dispatcher = dispatcher
    _register_callee(wrapper, name)
    return wrapper


def compile_function[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Compile on first use: single-threaded, without the GIL, and cached on disk if possible."""
    return cast(Callable[Parameters, Result], _link_function(function, is_python_callable=True))


@cache
def has_writable_cache() -> bool:
    """Return whether Numba finds a writable directory for this package's compiled code."""
    try:
        _FaultTolerantCache(get_target_features)
    except RuntimeError:
        return False
    return True


def compile_subroutine[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """As `compile_function`, for compiled callers only. A Python caller runs it uncompiled."""
    return cast(Callable[Parameters, Result], _link_function(function, is_python_callable=False))


def compile_loop[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """As `compile_subroutine`, with no reference counts: it must not allocate or return arrays."""
    linked = _link_function(function, is_python_callable=False, allocates=False)
    return cast(Callable[Parameters, Result], linked)


def compile_inline[**Parameters, Result](
    function: Callable[Parameters, Result],
) -> Callable[Parameters, Result]:
    """Inline a small function into its callers. It counts no references, so it must not allocate.

    Without `forceinline`, the first copy to be loaded would serve all callers, and the rounding
    would depend on the load order.
    """
    cast(Any, extending.register_jitable)(**_OPTIONS, forceinline=True, _nrt=False)(function)
    return function


@cache
def _print_compilation_notice() -> None:
    """Print the notice once, if standard error is a terminal."""
    if os.isatty(2):  # A progress bar replaces `sys.stderr` while it is drawn.
        print("Compiling twinsvm for this machine, which takes a few seconds.", file=sys.stderr)


class _CompilationListener(event.Listener):
    """Receives an event for each function that Numba compiles, and none for a cache hit."""

    def on_start(self, compile_event: event.Event) -> None:
        if str(compile_event.data["dispatcher"].py_func.__module__).startswith("twinsvm."):
            _print_compilation_notice()
            if count_cores() > 1 and has_writable_cache():
                start_requested_processes()

    def on_end(self, compile_event: event.Event) -> None:
        """Do nothing."""


event.register("numba:compile", _CompilationListener())
