"""The source of each class pair's `BlockMatrix`: one stored matrix, or blocks of a radial kernel.

With blocks, each class's square is computed once for all its pairs. The block between two classes
is computed when their planes are solved, into a buffer that stays in the processor's cache. That
pass also gives the class means, so a fit evaluates little more than half of the kernel matrix.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import pairwise
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from twinsvm.kernels.backends.radial import evaluate_radial_block
from twinsvm.kernels.points import RadialRows
from twinsvm.runtime.arrays import FloatArray, IntArray, RealArray, split_range
from twinsvm.runtime.jit import compile_loop, compile_subroutine
from twinsvm.runtime.resources import Resources
from twinsvm.solvers.dual.block_matrix import BlockMatrix, split_by_precision

_STRIP_VALUES = 2**20  # The size of one task's part of a class's square.
_NO_VALUES, _NO_ROWS = np.empty(0, np.float32), np.empty((0, 0), np.float32)


class PairSource(NamedTuple):
    """What compiled code needs to form the matrix of any two classes of rows sorted by class."""

    single: NDArray[np.float32]
    double: FloatArray
    row_starts: IntArray
    """Each row's first value: in the stored matrix, or in its class's square."""
    cross_start: int = -1
    """The start of the buffer for the two blocks between classes; −1 if the matrix is stored."""
    form: int = 0
    points: RealArray = _NO_ROWS
    norms: RealArray = _NO_VALUES
    """This and the two previous fields are those of `RadialRows`, in float32."""
    mean_weights: RealArray = _NO_VALUES
    """Each row's fraction of its class's weight."""
    own_means: FloatArray = np.empty(0)
    """Each row's mean kernel value with its own class; empty if the matrix is stored."""


def wrap_stored_matrix(K: RealArray) -> PairSource:
    """Return the source for the whole matrix of the rows."""
    return PairSource(*split_by_precision(K), np.arange(0, K.size, len(K)))


class ClassBlocks:
    """The squares of classes of `sizes` rows, and buffers for `buffer_count` concurrent batches."""

    def __init__(
        self,
        rows: RadialRows,
        sizes: IntArray,
        weight: FloatArray,
        buffer_count: int,
        resources: Resources,
    ) -> None:
        class_bounds = np.append(0, sizes.cumsum())
        row_sizes, largest = sizes.repeat(sizes), np.sort(sizes)[-2:]
        row_starts = row_sizes.cumsum() - row_sizes
        square_values, buffer_size = int(sizes @ sizes), 2 * int(largest.prod())
        values = np.empty(square_values + buffer_count * buffer_size, np.float32)
        weight_sums = np.add.reduceat(weight, class_bounds[:-1]).repeat(sizes)
        mean_weights, own_means = (weight / weight_sums).astype(np.float32), np.zeros(len(weight))

        def fill_strip(spans: tuple[slice, slice]) -> None:
            strip, own = spans
            a, b, start = rows.data[strip], rows.data[own], row_starts[strip.start]
            out = values[start : start + len(a) * len(b)].reshape(len(a), len(b))
            operands = rows.form, a, rows.norms[strip], b, rows.norms[own]
            evaluate_radial_block(
                *operands, out, _NO_ROWS, np.empty((0, 0)), mean_weights[own], own_means[strip]
            )

        strips = [
            (strip, slice(start, stop))
            for start, stop in pairwise(class_bounds.tolist())
            for strip in split_range(stop, max(_STRIP_VALUES // (stop - start), 64), start)
        ]
        resources.map(fill_strip, strips)
        fields = rows.form, rows.data, rows.norms, mean_weights, own_means
        single, double = split_by_precision(values)
        self._idle_sources = [
            PairSource(single, double, row_starts, start, *fields)
            for start in range(square_values, len(values), buffer_size)
        ]

    @contextmanager
    def borrow_source(self) -> Iterator[PairSource]:
        """Yield a source whose buffer no other thread is using."""
        source = self._idle_sources.pop()
        try:
            yield source
        finally:
            self._idle_sources.append(source)


@compile_subroutine
def select_pair(source: PairSource, rows: IntArray, split: int) -> BlockMatrix:
    """Return the matrix of `rows`, which are the two ranges before and from index `split`.

    Unless the matrix is stored, it is valid only after `fill_cross_blocks`.
    """
    size, starts = len(rows), np.empty((2, len(rows)), np.intp)
    second_size = size - split
    for i in range(size):
        start = source.row_starts[rows[i]]
        if source.cross_start < 0:
            starts[0, i], starts[1, i] = start + rows[0], start + rows[size - 1] - (size - 1)
        elif i < split:
            starts[0, i], starts[1, i] = start, source.cross_start + i * second_size - split
        else:
            starts[0, i] = source.cross_start + (second_size + i - split) * split
            starts[1, i] = start - split
    return BlockMatrix(source.single, source.double, starts, split)


@compile_subroutine
def fill_cross_blocks(source: PairSource, rows: IntArray, split: int) -> FloatArray:
    """Compute the blocks between two classes, and return each row's mean with the other class."""
    size, means = len(rows), np.zeros(len(rows))
    a, b = slice(rows[0], rows[0] + split), slice(rows[split], rows[size - 1] + 1)
    count, buffer = split * (size - split), source.single[source.cross_start :]
    evaluate_radial_block(
        source.form,
        source.points[a],
        source.norms[a],
        source.points[b],
        source.norms[b],
        buffer[:count].reshape(split, size - split),
        source.mean_weights[a].reshape(split, 1),
        means[split:].reshape(1, size - split),
        source.mean_weights[b],
        means[:split],
    )
    _transpose_block(buffer, split, size - split)
    return means


@compile_loop
def _transpose_block(buffer: RealArray, height: int, width: int) -> None:
    """Write the transpose of the matrix at the start of `buffer` after it."""
    out, stride = buffer[height * width :], np.uintp(width)
    for first in range(0, height - 15, 16):  # Sixteen values are one cache line of the result.
        for j in range(width):
            source, target = np.uintp(first * width + j), np.uintp(j * height + first)
            for k in range(16):
                out[target + np.uintp(k)] = buffer[source + np.uintp(k) * stride]
    for i in range(height // 16 * 16, height):
        for j in range(width):
            out[np.uintp(j * height + i)] = buffer[np.uintp(i * width + j)]
