"""A member of a fitted model, and the routine that evaluates its planes."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property
from types import ModuleType
from typing import NamedTuple, Protocol

import numpy as np
from scipy import sparse

from twinsvm.fitted.cached_record import CachedRecord
from twinsvm.fitted.checks import check_array, check_field
from twinsvm.fitted.rule import DecisionRule
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.few_rows import SegmentedCoef, are_few_rows, build_few_rows_evaluator
from twinsvm.kernels.kernel import KERNEL_NAMES, Kernel
from twinsvm.kernels.points import Points, estimate_value_cost, list_spans
from twinsvm.kernels.precision import is_float32_sufficient, randomise_terms
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    move_to_device,
    split_range,
    stack_rows,
)
from twinsvm.runtime.resources import Resources

_STRIP_VALUES = 2**21  # The maximum number of values of f in one strip of rows.
_STRIP_BYTES_PER_VALUE = 40  # Includes the temporary arrays of a decision rule.


def identity(values: Array) -> Array:
    """Return the values of f unchanged."""
    return values


class _Segment(NamedTuple):
    """A range of basis rows, with their coefficients and the outputs that they contribute to."""

    points: Points
    coef: Array
    columns: Array


class _PreparedBasis(NamedTuple):
    """An expansion's basis and coefficients on one device. In float32 their rows are shuffled."""

    evaluator: KernelEvaluator
    coef: Array
    segments: list[_Segment]


@dataclass(frozen=True)
class Expansion(CachedRecord):
    """Functions f(x) = offset + Σⱼ coefⱼ·k(x, basisⱼ), or for a linear kernel offset + coef·x.

    Basis rows `segments[s]:segments[s + 1]` contribute only to the outputs `columns[s]`. With pairs
    of classes a segment is a class, so a kernel value is computed once for all pairs that use it.
    """

    kernel: Kernel
    basis: Array
    coef: FloatArray
    segments: IntArray
    columns: IntArray
    offsets: FloatArray
    precision: str
    scale: FloatArray | None = None
    """A factor for each column of x, applied first."""

    @property
    def n_outputs(self) -> int:
        """The number of functions."""
        return len(self.offsets)

    def check(self, width: int) -> None:
        """Raise ValueError unless the fields are consistent and accept rows of `width` columns."""
        kernel, basis, columns, segments = self.kernel, self.basis, self.columns, self.segments
        check_field(kernel.kind in KERNEL_NAMES, "Kernel.kind", f"one of {KERNEL_NAMES}")
        check_field(0 <= kernel.gamma < np.inf, "Kernel.gamma", "a finite number >= 0")
        is_degree = type(kernel.degree) is int and kernel.degree >= 0
        check_field(is_degree, "Kernel.degree", "an integer >= 0")
        check_field(np.isfinite(kernel.coef0), "Kernel.coef0", "a finite number")
        is_precision = self.precision in ("float32", "float64")
        check_field(is_precision, "Expansion.precision", "float32 or float64")
        if self.scale is not None:
            check_array(self.scale, "Expansion.scale", "f", (width,))
        check_array(self.offsets, "Expansion.offsets", "f", (None,))
        check_array(columns, "Expansion.columns", "i", (None, None))
        is_in_range = columns.size and 0 <= columns.min() <= columns.max() < self.n_outputs
        check_field(is_in_range, "Expansion.columns", f"indices below {self.n_outputs}")
        check_array(self.coef, "Expansion.coef", "f", (None, columns.shape[1]))
        check_array(segments, "Expansion.segments", "i", (len(columns) + 1,))
        row_count = len(self.coef)
        is_partition = segments[0] == 0 < row_count == segments[-1] and np.diff(segments).min() >= 0
        check_field(is_partition, "Expansion.segments", f"ascending bounds from 0 to {row_count}")
        if kernel.kind == "linear":
            check_array(self.coef, "Expansion.coef", "f", (width, self.n_outputs))
        elif kernel.kind == "precomputed":
            check_array(basis, "Expansion.basis", "if", (row_count, 1))
            is_in_range = 0 <= basis.min() <= basis.max() < width
            check_field(is_in_range, "Expansion.basis", f"indices below {width}")
        elif sparse.issparse(basis):
            basis.check_format()
            shape = (row_count, width)
            check_field(basis.shape == shape, "Expansion.basis", f"shape {shape}")
            check_array(basis.data, "Expansion.basis", "f", (None,))
        else:
            check_array(basis, "Expansion.basis", "f", (row_count, width))

    def select_outputs(self, outputs: slice) -> Expansion:
        """Return a range of outputs, which must be at the same positions in every segment."""
        if outputs == slice(0, self.n_outputs):
            return self
        mask = (self.columns[0] >= outputs.start) & (self.columns[0] < outputs.stop)
        columns, offsets = self.columns[:, mask] - outputs.start, self.offsets[outputs]
        return replace(self, coef=self.coef[:, mask], columns=columns, offsets=offsets)

    def select_precision(self, max_relative_error: float = 5e-3) -> Expansion:
        """Return the expansion in float32 if its rounding error is negligible, else in float64.

        `max_relative_error` is a fraction of each output's standard deviation.
        """
        is_float32 = self.basis is not None and is_float32_sufficient(
            self.kernel, self.basis, self.coef, *self._merge_segments(), max_relative_error
        )
        return replace(self, precision="float32" if is_float32 else "float64")

    def _merge_segments(self) -> tuple[IntArray, IntArray]:
        """Return `segments` and `columns`, less empty segments, and as one if all columns agree."""
        if (self.columns == self.columns[0]).all():
            return np.array([0, len(self.coef)]), self.columns[:1]
        return np.unique(self.segments), self.columns[np.diff(self.segments) > 0]

    @cached_property
    def _prepared_bases(self) -> dict[int | None, _PreparedBasis]:
        """Keyed by the GPU's index, or None for the CPU."""
        return {}

    def _prepare_basis(self, xp: ModuleType) -> _PreparedBasis:
        """Return the basis and coefficients on the current device of `xp`."""
        device = None if xp is np else xp.cuda.Device().id
        if device not in self._prepared_bases:
            evaluator = KernelEvaluator(self.kernel, move_to_device(self.basis, xp), self.precision)
            (bounds, columns), coef = self._merge_segments(), self.coef
            if self.precision == "float32":
                order, coef = randomise_terms(coef, bounds)
                evaluator.basis = evaluator.basis[xp.asarray(order)]
            coef = xp.asarray(coef, np.float64)
            segments = [
                _Segment(evaluator.basis[rows], coef[rows], xp.asarray(outputs))
                for rows, outputs in zip(list_spans(bounds), columns, strict=True)
            ]
            self._prepared_bases[device] = _PreparedBasis(evaluator, coef, segments)
        return self._prepared_bases[device]

    @cached_property
    def _few_rows_routines(self) -> tuple[Callable[[Array], Array], SegmentedCoef]:
        """A function from rows to their kernel values, and the coefficients in the same order."""
        evaluator = build_few_rows_evaluator(self.kernel, self.basis, np.dtype(self.precision))
        if evaluator is None:
            prepared = self._prepare_basis(np)
            compute_values, coef = prepared.evaluator.compute_basis_tile, prepared.coef
        else:
            compute_values, coef = evaluator.compute_matrix, self.coef
        return compute_values, SegmentedCoef(coef, *self._merge_segments(), self.n_outputs)

    @cached_property
    def _row_cost_ns(self) -> float:
        value_ns = 0 if self.basis is None else estimate_value_cost(self.kernel, self.basis)
        return len(self.coef) * (value_ns + 0.1 * self.coef.shape[1])

    def estimate_cost_ns(self, rows: int) -> float:
        """Return the approximate nanoseconds that evaluating `rows` rows takes on one core."""
        return rows * self._row_cost_ns

    def evaluate(
        self,
        X: Array,
        resources: Resources,
        xp: ModuleType = np,
        finish: Callable[[Array], Array] = identity,
    ) -> Array:
        """Return finish(f(X)), a strip of rows at a time, so that f is never stored in full."""
        max_values, n_outputs = _STRIP_VALUES if xp is np else 32 * _STRIP_VALUES, self.n_outputs
        max_values = int(min(max_values, resources.memory / (2 * _STRIP_BYTES_PER_VALUE)))
        max_height = max(1, max_values // n_outputs)
        if xp is np and X.shape[0] <= max_height and are_few_rows(X.shape[0], len(self.coef)):
            return finish(self._evaluate_few_rows(move_to_device(X, np)))
        offsets = xp.asarray(self.offsets)
        if self.basis is None:
            coef = xp.asarray(self.coef)
            depth = 16 if sparse.issparse(X) else X.shape[1]
            height = max(256, (2**18 if xp is np else 2**27) // (depth + n_outputs))
        else:
            prepared = self._prepare_basis(xp)
            height = max(prepared.evaluator.tile_shape[0], min(4096, 2**22 // len(self.coef)))
        height = min(height, max_height)

        def evaluate_strip(rows: slice) -> Array:
            strip = move_to_device(X[rows], xp)
            strip = strip if self.scale is None else strip * xp.asarray(self.scale)
            if self.basis is None:
                return finish(strip @ coef + offsets)
            return finish(self._sum_kernel_terms(prepared, strip, offsets, resources))

        strips = split_range(X.shape[0], height) or [slice(0)]
        strip_bytes = _STRIP_BYTES_PER_VALUE * height * n_outputs
        max_concurrent = max(1, int(min(resources.memory / strip_bytes, len(strips))))
        return stack_rows(resources.map(evaluate_strip, strips, max_concurrent))

    def _evaluate_few_rows(self, X: Array) -> Array:
        """Return f with the least fixed cost, from one tile for all segments."""
        X = X if self.scale is None else X * self.scale
        if self.basis is None:
            return X @ self.coef + self.offsets
        compute_values, coef = self._few_rows_routines
        return coef.multiply_values(compute_values(X)) + self.offsets

    def _sum_kernel_terms(
        self, prepared: _PreparedBasis, X: Array, offsets: Array, resources: Resources
    ) -> Array:
        """Return f for a strip of rows, with shape (n_rows, n_outputs)."""
        (evaluator, _, segments), points = prepared, prepared.evaluator.prepare_points(X)
        values = offsets[:, None].repeat(len(points), axis=1)
        for basis, coef, columns in segments:
            values[columns] += evaluator.compute_product(points, basis, coef, resources).T
        return values.T


class Functions(Protocol):
    """What a member needs of its planes. `Expansion` documents the methods."""

    @property
    def n_outputs(self) -> int:
        """The number of functions."""

    def check(self, width: int, /) -> None:
        """Raise ValueError unless the fields are consistent."""

    def estimate_cost_ns(self, rows: int, /) -> float:
        """Return the approximate nanoseconds that evaluating `rows` rows takes."""

    def evaluate(
        self, X: Array, resources: Resources, xp: ModuleType, finish: Callable[[Array], Array], /
    ) -> Array:
        """Return finish(f(X))."""


@dataclass(frozen=True)
class Member[Planes: Functions = Expansion]:
    """Planes, and the decision rule that is applied to their values."""

    expansion: Planes
    rule: DecisionRule

    def check(self, width: int, n_classes: int) -> None:
        """Raise ValueError unless the fields are consistent."""
        self.expansion.check(width)
        self.rule.validate(self.expansion.n_outputs)
        check_field(self.rule.n_classes == n_classes, "DecisionRule.n_classes", str(n_classes))
