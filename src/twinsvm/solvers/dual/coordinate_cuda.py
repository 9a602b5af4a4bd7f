"""Greedy coordinate descent in one CUDA block, in which each thread owns a few coordinates."""

from functools import cache
from importlib.resources import files

import cupy
import numpy as np

from twinsvm.solvers.dual.iterate import StoredDual

_THREAD_COUNT = 512


@cache
def _compile_kernel(real_type: str, coordinates_per_thread: int) -> cupy.RawKernel:
    source = files(__package__).joinpath("coordinate.cu").read_text(encoding="utf-8")
    defines = (
        f"-DREAL={real_type}",
        f"-DEACH={coordinates_per_thread}",
        f"-DTHREADS={_THREAD_COUNT}",
    )
    return cupy.RawKernel(source, "greedy", defines)


def run_greedy_descent(problem: StoredDual, target_gap: float, max_steps: int) -> float:
    """Update the coordinate with the largest violation until the gap is at most `target_gap`.

    The problem's K is on the device. It changes only θ, and returns the increase of the dual.
    """
    K, u, table, theta, residual = problem
    size = len(theta)
    state = cupy.asarray(np.concatenate([table.ravel(), u, residual, theta, [0.0]]))
    coordinates_per_thread = 1 << ((size - 1) // _THREAD_COUNT).bit_length()
    kernel = _compile_kernel("float" if K.dtype == np.float32 else "double", coordinates_per_thread)
    scalars = (np.int32(size), np.float64(target_gap), np.float64(0), np.int32(max_steps))
    K = cupy.ascontiguousarray(K)
    # One block occupies little of the GPU. A separate stream lets the other plane run concurrently.
    stream = cupy.cuda.Stream(non_blocking=True)
    stream.wait_event(cupy.cuda.get_current_stream().record())
    with stream:
        kernel((1,), (_THREAD_COUNT,), (K, state, *scalars))
        result = state[-size - 1 :].get()
    theta[:] = result[:-1]
    return float(result[-1])
