"""Kernel matrices and their products with coefficients, computed tile by tile."""

import math
from collections.abc import Callable
from types import ModuleType

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from twinsvm.kernels.backends import small_tiles
from twinsvm.kernels.kernel import (
    EXPANDED,
    EXPONENTIAL,
    FUSED_SUM_LENGTH,
    LAPLACIAN,
    MAX_COORDINATE,
    MAX_EXPANDED_NORM,
    MINIMA,
    RADIAL_KERNELS,
    SKIP_ZEROS,
    SQUARED,
    Kernel,
)
from twinsvm.kernels.points import (
    Points,
    RadialRows,
    choose_origin,
    estimate_value_cost,
    stays_sparse,
)
from twinsvm.runtime.arrays import (
    Array,
    compute_squared_norms,
    get_namespace,
    is_on_gpu,
    multiply_matrices,
    split_range,
    to_dense,
)
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, Resources

MIN_COMPILED_ROWS, MIN_COMPILED_VALUES = 8, 2**16
"""A smaller tile uses no compiled code, which would take longer to load than it saves."""

# With more columns of X, or of coefficients, BLAS is faster than the fused loop.
_MAX_FUSED_DEPTH, _MAX_FUSED_OUTPUTS = 200, 12
_FUSED_WIDTH = 32768  # Rows of b in one call of the fused loop, between checks for an interrupt.


def get_backend(array: Array) -> ModuleType:
    """Return the module of compiled loops for an array's device."""
    if is_on_gpu(array):
        from twinsvm.kernels.backends import cuda

        return cuda
    from twinsvm.kernels.backends import cpu

    return cpu


class KernelEvaluator:
    """Evaluates one kernel in one precision, with rows centred on those of `reference`.

    With a precomputed kernel, a training row is one column that holds its index in `lookup`, and a
    new row holds its kernel values with all training rows.
    """

    def __init__(
        self, kernel: Kernel, reference: Array, dtype: DTypeLike, lookup: Array = None
    ) -> None:
        self.kernel, self._lookup = kernel, lookup
        self.dtype: np.dtype = np.dtype(dtype)
        self._max_expanded_norm = MAX_EXPANDED_NORM[self.dtype]
        kind, self._scale = kernel.kind, kernel.scale
        self._is_sparse = stays_sparse(kernel, reference)
        is_centred = kind in RADIAL_KERNELS and not self._is_sparse
        self._origin: Array
        self._origin, density = choose_origin(kernel, reference) if is_centred else (None, 1.0)
        self._skips_zeros = density < 1
        self.value_ns = estimate_value_cost(kernel, reference, density)
        """The approximate nanoseconds that one kernel value takes."""
        # 256 × 512 float32 values fill the L2 cache; rows of many columns need more reuse.
        is_wide = reference.shape[1] > _MAX_FUSED_DEPTH or self._is_sparse or self._skips_zeros
        self.tile_shape = (512, 1024) if is_wide else (256, 512)
        if is_on_gpu(reference):
            self.tile_shape = (32768, 1024)
        self.basis = self.prepare_points(reference)

    def prepare_points(self, X: Array) -> Points:
        """Shift, scale and cast rows."""
        xp, kind = get_namespace(X), self.kernel.kind
        if kind == "precomputed" or callable(kind):
            return Points(X, xp.zeros(X.shape[0]))
        if self._is_sparse:
            X = sparse.csr_array(X, dtype=np.float64)
            # csr_matrix narrows the indices to 32 bits, which scikit-learn's distances need.
            data = sparse.csr_matrix((X.data * self._scale, X.indices, X.indptr), X.shape)
            data = sparse.csr_array(data)
            return Points(data, compute_squared_norms(data) / 2)
        data, limit = xp.empty(X.shape, self.dtype), MAX_COORDINATE[self.dtype]
        block_rows = max(1, (2**26 if is_on_gpu(X) else 2**16) // X.shape[1])
        for span in split_range(X.shape[0], block_rows):
            if self._origin is None:
                data[span] = xp.multiply(to_dense(X[span]), self._scale, dtype=np.float64)
            else:
                block = to_dense(X[span]) - self._origin
                block *= self._scale
                data[span] = block.clip(-limit, limit, out=block)
        return Points(data, compute_squared_norms(data) / 2)

    def compute_tile(self, a: Points, b: Points) -> Array:
        """Return the matrix k(aᵢ, bⱼ), computed in one step."""
        kind = self.kernel.kind
        if callable(kind):
            return self._call_kernel(kind, a, b)
        if kind == "precomputed":
            columns = b.data[:, 0].astype(np.intp)
            if self._lookup is None:
                return a.data.take(columns, axis=1).astype(self.dtype, copy=False)
            return self._lookup[a.data.astype(np.intp), columns].astype(self.dtype, copy=False)
        if kind in RADIAL_KERNELS:
            if self._is_sparse:
                return self._compute_sparse_radial_tile(a, b)
            return self._compute_dense_radial_tile(a, b)
        products = to_dense(a.data @ b.data.T).astype(self.dtype, copy=False)
        if kind == "linear":
            return products
        products += self.kernel.coef0
        return _compute_power(products, self.kernel.degree)

    def compute_basis_tile(self, X: Array) -> Array:
        """Return the matrix k(xᵢ, basisⱼ) for unprepared rows, computed in one step."""
        return self.compute_tile(self.prepare_points(X), self.basis)

    def compute_rbf_from_products(
        self, products: Array, a_squares: Array, b_squares: Array
    ) -> Array:
        """Return the RBF matrix, given the inner products and squared norms of unscaled rows."""
        factor = self.dtype.type(self._scale**2)
        tile, a_norms, b_norms = products * factor, a_squares * factor / 2, b_squares * factor / 2
        get_backend(tile).convert_products_to_rbf(tile, a_norms, b_norms)
        return tile

    def _call_kernel(
        self, function: Callable[[Array, Array], Array], a: Points, b: Points
    ) -> Array:
        xp = get_namespace(a.data)
        tile = xp.array(to_dense(function(a.data, b.data)), self.dtype, order="C")
        if tile.shape != (len(a), len(b)) or not xp.isfinite(tile).all():
            defect = "NaN or infinity" if tile.shape == (len(a), len(b)) else f"shape {tile.shape}"
            raise InputError(
                f"A callable kernel must return a finite matrix of shape ({len(a)}, {len(b)}) for "
                f"arguments of {len(a)} and {len(b)} rows; it returned {defect}."
            )
        return tile

    def _select_form(self, b: Points) -> int | None:
        """Return the exponent's form for a dense radial kernel; None if BLAS computes the tile."""
        kind = self.kernel.kind
        if kind not in RADIAL_KERNELS or self._is_sparse:
            return None
        if kind == "exponential":
            return EXPONENTIAL
        if is_on_gpu(b.norms) and kind == "laplacian":
            return LAPLACIAN
        if is_on_gpu(b.norms) and self.dtype == np.float32:  # `max_norm` would wait for the GPU.
            return EXPANDED if b.data.shape[1] <= _MAX_FUSED_DEPTH else None
        if not b.max_norm < self._max_expanded_norm:
            return SQUARED if kind == "rbf" else LAPLACIAN
        if kind == "laplacian":
            return MINIMA
        if self._skips_zeros:
            return SKIP_ZEROS
        return EXPANDED if b.data.shape[1] <= _MAX_FUSED_DEPTH else None

    def _is_small_tile(self, a: Points, b: Points) -> bool:
        """Return whether a tile is in main memory, and too small for a compiled loop."""
        # Only the RBF kernel has BLAS. SciPy takes as long for 16 columns as for an exponential.
        cost = len(a) * len(b) * (1 if self.kernel.kind == "rbf" else 1 + a.data.shape[1] // 16)
        is_small = min(len(a), len(b)) < MIN_COMPILED_ROWS or cost < MIN_COMPILED_VALUES
        return is_small and not is_on_gpu(a.norms)

    def _select_fused_form(self, a: Points, b: Points) -> int | None:
        """Return the form in which the backend's fused loop computes k(a, b), or None."""
        return None if self._is_small_tile(a, b) else self._select_form(b)

    def _compute_dense_radial_tile(self, a: Points, b: Points) -> Array:
        form = self._select_form(b)
        if self._is_small_tile(a, b):
            return small_tiles.compute_radial_tile(form, a, b)
        if form is None:
            tile = a.data @ b.data.T
            get_backend(tile).convert_products_to_rbf(tile, a.norms, b.norms)
        else:
            tile = get_namespace(a.data).empty((len(a), len(b)), self.dtype)
            _fill_radial_tile(form, a, b, tile)
        return tile

    def _compute_sparse_radial_tile(self, a: Points, b: Points) -> Array:
        if self.kernel.kind == "rbf":
            from twinsvm.kernels.backends import cpu  # Imports Numba.

            tile = np.zeros((len(a), len(b)))
            operands = a.data, b.get_transposed()
            left, right = (cpu.Csr(X.indptr, X.indices, X.data) for X in operands)
            cpu.add_sparse_product(left, right, tile)
            cpu.convert_products_to_rbf(tile, a.norms, b.norms)
        else:
            from sklearn.metrics import pairwise_distances

            metric = "l1" if self.kernel.kind == "laplacian" else "l2"
            tile = np.exp2(-pairwise_distances(a.data, b.data, metric=metric))
        return tile.astype(self.dtype, copy=False)

    def get_radial_rows(self, points: Points) -> RadialRows | None:
        """Return `points` for a compiled solver, if the fused float32 CPU loop applies to them."""
        is_cpu_float32 = self.dtype == np.float32 and not is_on_gpu(points.norms)
        form = self._select_form(points) if is_cpu_float32 else None
        return None if form is None else RadialRows(form, points.data, points.norms)

    def compute_matrix(
        self,
        a: Points,
        b: Points,
        resources: Resources = SERIAL,
        out: Array = None,
        transposed_out: Array = None,
    ) -> Array:
        """Return the matrix k(aᵢ, bⱼ). `transposed_out`, if given, receives its transpose."""
        if out is None:
            if 0 < len(a) * len(b) <= math.prod(self.tile_shape):
                return self.compute_tile(a, b)
            out = get_namespace(a.data).empty((len(a), len(b)), self.dtype)
        form = self._select_fused_form(a, b)
        if form is not None and transposed_out is None and out.flags.c_contiguous:
            strips = split_range(len(a), max(self.tile_shape[0], 2**20 // max(len(b), 1)))
            resources.map(lambda rows: _fill_radial_tile(form, a[rows], b, out[rows]), strips)
            return out
        blocks = [(columns, b[columns]) for columns in split_range(len(b), self.tile_shape[1])]

        def fill_strip(rows: slice) -> None:
            strip = a[rows]
            for columns, block in blocks:
                resources.check_interrupt()
                out[rows, columns] = tile = self.compute_tile(strip, block)
                if transposed_out is not None:
                    transposed_out[columns, rows] = tile.T

        resources.map(fill_strip, split_range(len(a), self.tile_shape[0]))
        return out

    def get_max_sum_length(self, output_count: int) -> int:
        """Return the most terms that `compute_product` adds in the working precision.

        It adds those partial sums in float64. The coefficients of a class share a sign and cancel
        against another class's, so a long float32 sum would lose the result's leading digits.
        """
        return FUSED_SUM_LENGTH if output_count <= _MAX_FUSED_OUTPUTS else self.tile_shape[1]

    def compute_product(
        self, a: Points, b: Points, coef: Array, resources: Resources = SERIAL
    ) -> Array:
        """Return k(a, b) @ coef in float64, without storing k(a, b)."""
        (height, width), dtype = self.tile_shape, self.dtype
        area, has_few_outputs = height * width, coef[:1].size <= _MAX_FUSED_OUTPUTS
        form = self._select_fused_form(a, b) if has_few_outputs else None
        if form is not None:
            height, width = height * (1 + 8192 // max(len(b), 32)), _FUSED_WIDTH
        else:  # A tile keeps its area when one side is short.
            if has_few_outputs or len(a) < height // 2:
                width, dtype = max(width, area // max(len(a), 1)), np.dtype(np.float64)
            height = max(height, area // max(len(b), 32))
        coef = coef.astype(dtype, order="C", copy=False)
        blocks = [(b[columns], coef[columns]) for columns in split_range(len(b), width)]
        total = get_namespace(a.data).zeros((len(a), *coef.shape[1:]))

        def add_strip(rows: slice) -> None:
            strip, subtotal = a[rows], total[rows]
            for block, block_coef in blocks:
                resources.check_interrupt()
                if form is None:
                    subtotal += multiply_matrices(self.compute_tile(strip, block), block_coef)
                else:
                    _add_radial_product(form, strip, block, block_coef, subtotal)

        resources.map(add_strip, split_range(len(a), height))
        return total

    def compute_both_products(
        self, a: Points, b: Points, a_coef: Array, b_coef: Array, resources: Resources
    ) -> tuple[Array, Array]:
        """Return k(a, b) @ b_coef and a_coef @ k(a, b), for vectors in the working precision."""
        xp, form = get_namespace(a.norms), self._select_fused_form(a, b)
        a_total, b_total = xp.zeros(len(a)), xp.zeros(len(b))
        for span in split_range(len(b), self.tile_shape[1] if form is None else _FUSED_WIDTH):
            resources.check_interrupt()
            if form is None:
                tile = self.compute_tile(a, b[span])
                a_total += tile.dot(b_coef[span])
                b_total[span] = a_coef.dot(tile)
            else:
                b_total[span] = _add_radial_product(form, a, b[span], b_coef[span], a_total, a_coef)
        return a_total, b_total


def _compute_power(base: Array, exponent: int) -> Array:
    """Return base**exponent by repeated squaring, since `**` calls pow for each value."""
    if exponent <= 1:
        return base if exponent else get_namespace(base).ones_like(base)
    root = _compute_power(base, exponent // 2)
    power = root * root
    if exponent % 2:
        power *= base
    return power


def _fill_radial_tile(form: int, a: Points, b: Points, out: Array) -> None:
    get_backend(out).fill_radial_tile(form, a.data, a.norms, b.data, b.norms, out)


def _add_radial_product(
    form: int, a: Points, b: Points, b_coef: Array, a_total: Array, a_coef: Array = None
) -> Array:
    """Add k(a, b) @ b_coef to `a_total`, and return a_coef @ k(a, b) if `a_coef` is given."""
    xp, b_coef = get_namespace(a_total), b_coef.reshape(len(b), -1)
    a_sums, b_total = xp.zeros((b_coef.shape[1], len(a))), xp.zeros(0 if a_coef is None else len(b))
    a_coef = xp.zeros(0, b_coef.dtype) if a_coef is None else a_coef
    get_backend(a_total).add_radial_product(
        form, b.data, b.norms, a.data, a.norms, b_coef, a_sums, a_coef, b_total
    )
    a_total += a_sums.T.reshape(a_total.shape)
    return b_total
