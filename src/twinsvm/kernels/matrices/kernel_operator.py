"""A kernel matrix that is only multiplied by vectors, so that it need not be stored."""

from functools import partial

import numpy as np

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import RADIAL_KERNELS
from twinsvm.kernels.matrices.row_products import (
    MULTIPLY,
    SUM,
    Values,
    allocate_product,
    count_tasks,
    quantise_tile,
    run_product_task,
)
from twinsvm.kernels.points import Points
from twinsvm.runtime.arrays import (
    FloatArray,
    IntArray,
    RealArray,
    get_namespace,
    split_range,
    to_host,
)
from twinsvm.runtime.resources import Resources

# A taller strip has less overhead, but computes more of its diagonal block twice.
_STRIP_COUNT, _MIN_STRIP_ROWS, _MAX_STRIP_ROWS = 16, 384, 2048
_CACHED_TILE_SHAPE = 256, 1024


class KernelOperator:
    """K = k(points, points). Some rows may be cached; the others are computed at each use.

    The points may be on a GPU, but arguments and results are in main memory. `buffer` is a flat
    array for the cached values, whose dtype they are stored in.
    """

    def __init__(
        self, evaluator: KernelEvaluator, points: Points, buffer: Values, resources: Resources
    ) -> None:
        self.evaluator, self.points, self.resources = evaluator, points, resources
        row_count = len(points)
        cache = buffer[: len(buffer) // row_count * row_count].reshape(-1, row_count)
        self.product = allocate_product(cache, np.full(row_count, -1), evaluator.dtype)
        """The operands and results of `run_product`."""
        self._cached_count = 0

    def __len__(self) -> int:
        return len(self.points)

    def cache_rows(self, rows: IntArray) -> None:
        """Cache as many of these rows as fit in the buffer."""
        slots, free_rows = self.product.slots, self.product.matrix[self._cached_count :]
        rows = rows[slots[rows] < 0][: len(free_rows)]

        def fill_strip(span: slice) -> None:
            points, strip = self._take_points(rows[span]), free_rows[span]
            for columns in split_range(len(self), _CACHED_TILE_SHAPE[1]):
                tile = self.evaluator.compute_tile(points, self.points[columns])
                if strip.dtype == np.uint16:
                    quantise_tile(tile, strip, columns.start)
                else:
                    strip[:, columns] = tile

        self.resources.map(fill_strip, split_range(len(rows), _CACHED_TILE_SHAPE[0]))
        slots[rows] = self._cached_count + np.arange(len(rows))
        self._cached_count += len(rows)

    def sort_cached_first(self, rows: IntArray) -> IntArray:
        """Return `rows` in the order that `run_product` needs."""
        is_cached = self.product.slots[rows] >= 0
        return np.concatenate([rows[is_cached], rows[~is_cached]])

    def evaluate_plane(self, rows: IntArray, u: FloatArray) -> FloatArray:
        """Return K[rows] @ u[:-1] + u[-1]."""
        product = self.product
        product.rows[: len(rows)], product.vector[:] = self.sort_cached_first(rows), u
        self.run_product(MULTIPLY, len(rows), count_tasks(product, len(rows)))
        return product.out[rows]

    def run_product(self, mode: int, row_count: int, task_count: int) -> None:
        """Run every task of `run_product_task` on `product`, whose rows need not be cached."""
        product, rows = self.product, self.product.rows[:row_count]
        if row_count and product.slots[rows[-1]] < 0:
            row_count = int(np.count_nonzero(product.slots[rows] >= 0))
        run_task = partial(run_product_task, product, mode, row_count, task_count)
        self.resources.map(run_task, range(task_count))
        if not len(rows := rows[row_count:]):
            return
        coef = product.coef[rows]
        if mode != SUM:
            values = self._multiply_uncached(rows, product.vector[:-1])[rows]
            product.out[rows] = values + product.vector[-1]
            coef *= product.out[rows]
        if mode != MULTIPLY and coef.any():
            vector = scatter_values(coef, rows, len(self))
            product.subtotals[0, :-1] += self._multiply_uncached(rows[coef != 0], vector)
            product.subtotals[0, -1] += coef.sum()

    def compute_block(self, rows: IntArray, columns: IntArray | slice) -> RealArray:
        """Return K[rows][:, columns], for a few rows."""
        tile = self.evaluator.compute_tile(self._take_points(rows), self._take_points(columns))
        return np.asarray(to_host(tile))

    def compute_diagonal(self) -> FloatArray:
        """Return each point's k(x, x)."""
        if self.evaluator.kernel.kind in RADIAL_KERNELS:
            return np.ones(len(self))
        blocks = (self.compute_block(np.r_[span], span) for span in split_range(len(self), 128))
        return np.concatenate([block.diagonal().astype(float) for block in blocks])

    def _take_points(self, index: IntArray | slice) -> Points:
        xp = get_namespace(self.points.norms)
        return self.points[index if isinstance(index, slice) else xp.asarray(index)]

    def _multiply_uncached(self, rows: IntArray, vector: RealArray) -> FloatArray:
        """Return the part of K @ vector from the values whose row or column is one of `rows`.

        With `rows` ordered first, a strip needs only the columns from its first row onwards, and by
        symmetry each value contributes to both its row and its column.
        """
        evaluator, resources = self.evaluator, self.resources
        order = np.append(rows, np.delete(np.arange(len(self)), rows))
        points = self._take_points(order)
        coef = get_namespace(points.norms).asarray(vector[order].astype(evaluator.dtype))

        def compute_strip_sums(strip: slice) -> FloatArray:
            """Return the strip's terms of the product, from its first row onwards."""
            columns = slice(strip.start, len(points))
            row_sums, sums = evaluator.compute_both_products(
                points[strip], points[columns], coef[strip], coef[columns], resources
            )
            sums[: len(row_sums)] = row_sums
            return np.asarray(to_host(sums))

        height = max(evaluator.tile_shape[0], _MIN_STRIP_ROWS, len(rows) // _STRIP_COUNT)
        strips, total = split_range(len(rows), min(height, _MAX_STRIP_ROWS)), np.zeros(len(order))
        for batch in split_range(len(strips), 2 * _STRIP_COUNT):
            for sums in resources.map(compute_strip_sums, strips[batch]):
                total[-len(sums) :] += sums
        return scatter_values(total, order, len(self))


def scatter_values(values: FloatArray, index: IntArray, size: int) -> FloatArray:
    """Return a vector that has `values` at `index`, and zero elsewhere."""
    vector = np.zeros(size)
    vector[index] = values
    return vector
