"""Reusable work arrays, because paging in new memory can cost more than filling it."""

import math
import mmap
from typing import Literal

import numpy as np
from numpy.typing import DTypeLike, NDArray

type Purpose = Literal[
    "kernel matrix",
    "row cache",
    "pair of classes",
    "working set",
    "scaled rows",
    "factor",
    "features",
]

_CACHE_LINE_BYTES = 64
_WORST_CASE_PURPOSES = ("working set", "scaled rows")  # Usually only a small part is used.
_MIN_HUGE_PAGE_BYTES = 2**22


def _allocate_bytes(size: int, purpose: Purpose) -> NDArray[np.uint8]:
    """Return uninitialised bytes.

    For a large array NumPy requests huge pages from Linux, each of which is zeroed entirely on
    first access. Where little of the array is used, that makes a fit 50% slower.
    """
    if purpose in _WORST_CASE_PURPOSES and size >= _MIN_HUGE_PAGE_BYTES:
        return np.frombuffer(mmap.mmap(-1, size, access=mmap.ACCESS_COPY), np.uint8)
    return np.empty(size, np.uint8)


class Workspace:
    """One task's buffers. The buffer of each purpose grows to the largest size requested."""

    def __init__(self) -> None:
        self._buffers: dict[Purpose, NDArray[np.uint8]] = {}

    def get_array(self, purpose: Purpose, shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
        """Return an uninitialised array, which overwrites the previous one of the same purpose."""
        size = math.prod(shape) * np.dtype(dtype).itemsize
        if len(self._buffers.get(purpose, ())) <= size:
            self._buffers.pop(purpose, None)  # Frees the old buffer before allocating the new one.
            buffer = _allocate_bytes(size + 2 * _CACHE_LINE_BYTES, purpose)
            self._buffers[purpose] = buffer[-buffer.ctypes.data % _CACHE_LINE_BYTES :]
        return np.ndarray(shape, dtype, self._buffers[purpose])
