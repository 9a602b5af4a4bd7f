"""Computations on k(points, points) that use its symmetry to halve the kernel evaluations."""

from itertools import pairwise, starmap

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.points import Points
from twinsvm.runtime.arrays import Array, FloatArray, get_namespace, is_on_gpu, split_range, to_host
from twinsvm.runtime.resources import Resources


def compute_symmetric_matrix(
    evaluator: KernelEvaluator, points: Points, resources: Resources, out: Array = None
) -> Array:
    """Return k(points, points), computing expensive values once for both triangles."""
    if evaluator.value_ns < 2 or is_on_gpu(points.norms):
        return evaluator.compute_matrix(points, points, resources, out)
    out = np.empty((len(points), len(points)), evaluator.dtype) if out is None else out
    # No strip is shorter than a tile, since a smaller block would not use the compiled loops.
    strip_count = max(1, len(points) // evaluator.tile_shape[0])
    bounds = [len(points) * i // strip_count for i in range(strip_count + 1)]
    strips = [(span, points[span]) for span in starmap(slice, pairwise(bounds))]

    def fill_strip(i: int) -> None:
        rows, strip = strips[i]
        for columns, block in strips[i:]:
            resources.check_interrupt()
            out[rows, columns] = tile = evaluator.compute_tile(strip, block)
            out[columns, rows] = tile.T

    resources.map(fill_strip, range(len(strips)))
    return out


def compute_class_means(
    evaluator: KernelEvaluator,
    points: Points,
    classes: list[slice],
    weights: Array,
    resources: Resources,
) -> FloatArray:
    """Return each row's mean kernel value with each class, shape (classes, rows).

    The rows are sorted by class and `weights` sums to 1 over a class. A tile contributes to its
    rows and its columns, so this takes n²/2 kernel values for any number of planes.
    """
    xp, weights = get_namespace(points.norms), weights.astype(evaluator.dtype)
    strip_rows = 8192 if is_on_gpu(points.norms) else 512
    strips = [
        (code, span)
        for code, rows in enumerate(classes)
        for span in split_range(rows.stop, strip_rows, rows.start)
    ]
    means = xp.zeros((len(classes), len(points)))

    def compute_strip_sums(class_strip: tuple[int, slice]) -> Array:
        """Return the row sums by class and the column sums of a strip of the upper triangle."""
        first_class, rows = class_strip
        strip = points[rows]
        row_sums, column_sums = xp.zeros((len(classes), len(strip))), xp.zeros(len(points))
        for code in range(first_class, len(classes)):
            columns = slice(max(rows.start, classes[code].start), classes[code].stop)
            row_sums[code], column_sums[columns] = evaluator.compute_both_products(
                strip, points[columns], weights[rows], weights[columns], resources
            )
        column_sums[rows] = 0
        return row_sums, column_sums

    for batch in split_range(len(strips), 64):
        sums = resources.map(compute_strip_sums, strips[batch])
        for (code, rows), (row_sums, column_sums) in zip(strips[batch], sums, strict=True):
            means[:, rows] += row_sums
            means[code] += column_sums
    return np.asarray(to_host(means))
