"""Convert the piecewise linear functions that are tabulated on a `KnotGrid`."""

from typing import NamedTuple

import numpy as np

from twinsvm.fitted.learned import KnotGrid
from twinsvm.io.onnx.graph import Tensor
from twinsvm.runtime.arrays import FloatArray


class GridLocation(NamedTuple):
    """The index of each value's lower knot, and the fraction of the way to the next knot."""

    indices: Tensor
    fractions: Tensor

    def interpolate(self, table: FloatArray) -> Tensor:
        """Return each feature's function, from a `table` that has the knots on its first axis."""
        fractions = self.fractions if table.ndim == 1 else self.fractions.reshape(0, 0, 1)
        increments = np.diff(table, axis=0)
        return self.indices.look_up(table) + fractions * self.indices.look_up(increments)


def locate_rows(grid: KnotGrid, X: Tensor) -> GridLocation:
    """Find every value's interval by binary search, in float64, since knots may be very close."""
    knots, first, last = grid.knots, grid.bounds[:-1], grid.bounds[1:] - 1
    X, indices = X.clip(knots[first], knots[last]), X.graph.add_constant(first[None])
    for power in reversed(range(max(1, int((last - 1 - first).max()).bit_length()))):
        candidates = (indices + 2**power).apply("Min", last - 1)
        is_above = X.compare("GreaterOrEqual", candidates.look_up(knots))
        indices = candidates.keep_where(is_above, indices)
    return GridLocation(indices, (X - indices.look_up(knots)) / indices.look_up(np.diff(knots)))
