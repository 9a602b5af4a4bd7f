"""Calls from compiled code to SciPy's BLAS and LAPACK, and back to Python.

Numba's own `np.dot` and `np.linalg` take seconds to compile, copy their arguments, and lack the
symmetric and triangular routines. Numba and llvmlite publish no types for an intrinsic's arguments,
so they are `Any` here.
"""

import ctypes
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import extending, types
from numba.core import cgutils

from twinsvm.runtime.arrays import IntArray
from twinsvm.runtime.jit import compile_loop

intrinsic: Any = extending.intrinsic  # Its annotations miss that callers omit the first argument.
_POINTER = ir.IntType(8).as_pointer()
_SCALAR_TYPES = {"c": types.uint8, "i": types.int32, "s": types.float32, "d": types.float64}


def _declare_routine(library: str, name: str, parameters: str) -> Any:
    """Return a Fortran routine that compiled code calls with a tuple of its arguments.

    `parameters` has a letter for each: `a` for an array, or a key of `_SCALAR_TYPES`. A LAPACK
    routine's last parameter, `info`, is omitted from the tuple, and returned.
    """
    symbol = f"twinsvm_{name}"
    address = extending.get_cython_function_address(f"scipy.linalg.cython_{library}", name)
    binding.add_symbol(symbol, address)

    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        values, pointers = cgutils.unpack_tuple(builder, arguments[0]), []
        for letter, value, value_type in zip(parameters, values, signature.args[0], strict=True):
            if letter == "a":
                pointers.append(context.make_array(value_type)(context, builder, value).data)
            else:
                scalar = context.cast(builder, value, value_type, _SCALAR_TYPES[letter])
                pointers.append(cgutils.alloca_once_value(builder, scalar))
        info = cgutils.alloca_once_value(builder, ir.IntType(32)(0))
        pointers += [info] * (library == "lapack")
        function_type = ir.FunctionType(ir.VoidType(), [_POINTER] * len(pointers))
        function = cgutils.get_or_insert_function(builder.module, function_type, symbol)
        builder.call(function, [builder.bitcast(pointer, _POINTER) for pointer in pointers])
        return builder.load(info)

    return intrinsic(lambda typing, arguments: (types.int32(arguments), emit_code))


PLAIN, TRANSPOSED, LOWER_TRIANGLE = ord("N"), ord("T"), ord("U")
"""Fortran's options. It reads a C-ordered array as its transpose, so the triangles are swapped."""

dgemm = _declare_routine("blas", "dgemm", "cciiidaiaidai")
dgemv = _declare_routine("blas", "dgemv", "ciidaiaidai")
dsyrk = _declare_routine("blas", "dsyrk", "cciidaidai")
ssyrk = _declare_routine("blas", "ssyrk", "cciisaisai")
dtrsv = _declare_routine("blas", "dtrsv", "ccciaiai")
dpotrf = _declare_routine("lapack", "dpotrf", "ciai")
dpotri = _declare_routine("lapack", "dpotri", "ciai")


class Callback(NamedTuple):
    """A Python function of four integers, for `call_python`."""

    address: int
    arguments: IntArray


class _CallbackError(Exception):
    """Unwinds the compiled code after the Python function has raised an exception."""


@contextmanager
def open_callback(function: Callable[[int, int, int, int], None]) -> Iterator[Callback]:
    """Let compiled code on this thread call `function`, whose exceptions propagate to here."""
    arguments, errors = np.zeros(4, np.intp), list[BaseException]()

    def serve_calls() -> Generator[bool]:
        # ctypes discards an exception. A signal handler could raise one before a function's `try`,
        # whereas a generator resumes inside it.
        try:
            while True:
                yield True
                function(*arguments.tolist())
        except GeneratorExit:
            return
        except BaseException as error:
            errors.append(error)
        yield False

    server = serve_calls()
    next(server)
    pointer = ctypes.CFUNCTYPE(ctypes.c_int)(server.__next__)
    try:
        yield Callback(ctypes.cast(pointer, ctypes.c_void_p).value or 0, arguments)
    except _CallbackError:
        raise errors.pop() from None
    finally:
        del pointer
        server.close()


@intrinsic
def _call_address(typing: Any, address: Any) -> Any:
    def emit_code(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        pointer_type = ir.FunctionType(ir.IntType(32), []).as_pointer()
        return builder.call(builder.inttoptr(arguments[0], pointer_type), [])

    return types.int32(types.intp), emit_code


@compile_loop
def call_python(callback: Callback, arguments: tuple[int, int, int, int]) -> None:
    """Call the function of `open_callback`."""
    for index in range(len(arguments)):
        callback.arguments[index] = arguments[index]
    if not _call_address(callback.address):
        raise _CallbackError
