"""The functions of a learned kernel: additive effects, plus a Laplacian kernel on warped rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType

import numpy as np

from twinsvm.fitted.cached_record import CachedRecord
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.member import Expansion, identity
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, split_range, stack_rows, to_host
from twinsvm.runtime.resources import Resources

LAPLACIAN = Kernel("laplacian", 1.0)
"""The kernel between warped rows. The warp includes each feature's γ."""

_STRIP_VALUES = 2**18
_INTERPOLATION_NS = 60


@dataclass(frozen=True)
class KnotGrid(CachedRecord):
    """Knots for each feature, on which functions of one feature are tabulated.

    A function is linear between two knots, and constant beyond the first and the last.
    """

    knots: FloatArray
    bounds: IntArray
    """Feature j has the two or more ascending knots `bounds[j]:bounds[j + 1]`."""

    def check(self, width: int) -> None:
        """Raise ValueError unless there are valid knots for `width` features."""
        bounds = self.bounds
        check_array(self.knots, "KnotGrid.knots", "f", (None,))
        check_array(bounds, "KnotGrid.bounds", "i", (width + 1,))
        is_partition = bounds[0] == 0 and bounds[-1] == len(self.knots)
        is_partition = is_partition and np.diff(bounds).min() >= 2
        check_field(is_partition, "KnotGrid.bounds", "at least two knots for each feature")
        is_ascending = np.delete(np.diff(self.knots), bounds[1:-1] - 1).min() > 0
        check_field(is_ascending, "KnotGrid.knots", "ascending values for each feature")

    @cached_property
    def _axis(self) -> tuple[FloatArray, FloatArray, FloatArray, FloatArray]:
        """Each feature's range, and its shift onto one ascending axis, with the knots on it."""
        lows, highs = self.knots[self.bounds[:-1]], self.knots[self.bounds[1:] - 1]
        shifts = np.cumsum(highs - lows + 1) - highs
        return lows, highs, shifts, self.knots + shifts.repeat(np.diff(self.bounds))

    def locate_rows(self, X: FloatArray) -> tuple[IntArray, FloatArray]:
        """Return each value's lower knot, and the fraction of the way to the next knot."""
        lows, highs, shifts, axis = self._axis
        X = np.minimum(np.maximum(X, lows), highs)
        indices = np.minimum(axis.searchsorted(X + shifts, "right"), self.bounds[1:] - 1) - 1
        lower = self.knots[indices]
        return indices, (X - lower) / (self.knots[indices + 1] - lower)

    def interpolate(self, table: FloatArray, X: FloatArray) -> FloatArray:
        """Return the value of each feature's function, given one value per knot in `table`."""
        strips = split_range(len(X), max(1, _STRIP_VALUES // X.shape[1])) or [slice(0)]
        return stack_rows([interpolate_table(table, *self.locate_rows(X[s])) for s in strips])


def interpolate_table(table: FloatArray, indices: IntArray, fractions: FloatArray) -> FloatArray:
    """Return the values between the entries `indices` and `indices + 1` of `table`'s last axis."""
    lower = table.take(indices, axis=-1)
    return lower + fractions * (table.take(indices + 1, axis=-1) - lower)


@dataclass(frozen=True)
class LearnedExpansion(CachedRecord):
    """Functions f(x) = offset + Σⱼ gⱼ(xⱼ) + Σᵢ coefᵢ·exp(−Σⱼ |uⱼ(xⱼ) − uⱼ(basisᵢⱼ)|).

    The effects g and the warp u are tabulated on `grid`. It has the interface of `Expansion`.
    """

    grid: KnotGrid
    warp: FloatArray
    """Shape (n_knots,)."""
    effects: FloatArray
    """Shape (n_outputs, n_knots)."""
    basis: FloatArray
    """Rows of features, before the warp."""
    coef: FloatArray
    """Shape (n_basis_rows, n_outputs)."""
    offsets: FloatArray
    precision: str
    has_centres: bool = False
    """Whether the basis is cluster centres, and not training rows."""

    @property
    def n_outputs(self) -> int:
        """The number of functions."""
        return len(self.offsets)

    @cached_property
    def laplacian(self) -> Expansion:
        """The offsets and the Laplacian term, as functions of warped rows."""
        return Expansion(
            kernel=LAPLACIAN,
            basis=self.grid.interpolate(self.warp, self.basis),
            coef=self.coef,
            segments=np.array([0, len(self.coef)]),
            columns=np.arange(self.n_outputs)[None],
            offsets=self.offsets,
            precision=self.precision,
        )

    def check(self, width: int) -> None:
        """Raise ValueError unless the fields are consistent and accept rows of `width` columns."""
        self.grid.check(width)
        knot_count = len(self.grid.knots)
        check_array(self.offsets, "LearnedExpansion.offsets", "f", (None,))
        check_array(self.warp, "LearnedExpansion.warp", "f", (knot_count,))
        check_array(self.effects, "LearnedExpansion.effects", "f", (self.n_outputs, knot_count))
        check_array(self.basis, "LearnedExpansion.basis", "f", (None, width))
        check_array(self.coef, "LearnedExpansion.coef", "f", (len(self.basis), self.n_outputs))
        self.laplacian.check(width)

    def select_outputs(self, outputs: slice) -> LearnedExpansion:
        """Return a range of outputs."""
        effects, coef = self.effects[outputs].copy(), self.coef[:, outputs].copy()
        return replace(self, effects=effects, coef=coef, offsets=self.offsets[outputs].copy())

    def select_precision(self, max_relative_error: float) -> LearnedExpansion:
        """Return the expansion in float32 if its rounding error is negligible, else in float64."""
        laplacian = self.laplacian.select_precision(max_relative_error)
        return replace(self, precision=laplacian.precision)

    def estimate_cost_ns(self, rows: int) -> float:
        """Return the approximate nanoseconds that evaluating `rows` rows takes on one core."""
        interpolation_ns = rows * self.basis.shape[1] * (_INTERPOLATION_NS + 4 * self.n_outputs)
        return interpolation_ns + self.laplacian.estimate_cost_ns(rows)

    def evaluate(
        self,
        X: Array,
        resources: Resources,
        xp: ModuleType = np,
        finish: Callable[[Array], Array] = identity,
    ) -> Array:
        """Return finish(f(X)), a strip of rows at a time. Only the Laplacian term uses `xp`."""
        X, laplacian = to_host(X), self.laplacian

        def evaluate_strip(rows: slice) -> Array:
            location = self.grid.locate_rows(X[rows])
            effects = interpolate_table(self.effects, *location).sum(axis=2).T
            values = laplacian.evaluate(interpolate_table(self.warp, *location), resources, xp)
            return finish(values + xp.asarray(effects))

        height = max(1, min(2048, _STRIP_VALUES // (X.shape[1] * self.n_outputs)))
        return stack_rows(resources.map(evaluate_strip, split_range(len(X), height) or [slice(0)]))
