"""Convert a kernel on a fixed basis: from a block of rows to its kernel values."""

import numpy as np
from scipy import sparse

from twinsvm.io.onnx.graph import Tensor, add_tensors
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.arrays import Array, FloatArray

_MAX_EXPONENT = 60  # Smaller kernel values make denormal products, which are slow.
_MAX_FEATURE = 1e15  # The square of a larger value could overflow in float32.


def convert_kernel(kernel: Kernel, basis: Array, precision: str, X: Tensor) -> Tensor:
    """Return the kernel values of the float64 rows X, with shape (n_rows, n_basis_rows)."""
    if kernel.kind == "precomputed":
        return X.take(basis[:, 0].astype(np.int64))
    if kernel.kind == "poly":
        products = _multiply_by_basis(X, basis.astype(np.float64) * kernel.gamma)
        return (products + kernel.coef0).apply("Pow", kernel.degree)
    basis = basis.astype(np.float64)
    if not sparse.issparse(basis):
        # A radial kernel is shift-invariant, and small norms lose less to rounding.
        origin = basis.mean(axis=0)
        X, basis = (X - origin).clip(-_MAX_FEATURE, _MAX_FEATURE), basis - origin
    if kernel.kind == "exponential":  # The square root would amplify the rounding of float32.
        squares = _compute_squared_distances(X * kernel.gamma, basis * kernel.gamma)
        return convert_decay(squares.apply("Max", 0).apply("Sqrt"))
    factor = kernel.gamma if kernel.kind == "laplacian" else np.sqrt(kernel.gamma)
    X, basis = (
        (X * factor).cast(np.float64 if sparse.issparse(basis) else precision),
        basis * factor,
    )
    if kernel.kind == "laplacian":
        return convert_decay(_compute_manhattan_distances(X, basis))
    return convert_decay(_compute_squared_distances(X, basis))


def convert_decay(distances: Tensor) -> Tensor:
    """Return exp(−distances) in float64, in which the terms are then summed."""
    return (-distances.clip(0, _MAX_EXPONENT)).apply("Exp").cast(np.float64)


def count_kernel_values(kernel: Kernel, basis: Array) -> int:
    """Return the size, for one row, of the largest tensor that `convert_kernel` computes."""
    if sparse.issparse(basis):
        return max(basis.nnz, *basis.shape)
    return int(basis.size if kernel.kind == "laplacian" else max(basis.shape))


def _multiply_by_basis(X: Tensor, basis: Array) -> Tensor:
    if sparse.issparse(basis):
        return _sum_sparse_rows(X.take(basis.indices) * basis.data, basis)
    return X @ basis.T


def _sum_sparse_rows(terms: Tensor, basis: sparse.csr_array) -> Tensor:
    """Return the sum over each basis row, given a term for each stored entry."""
    graph = terms.graph
    sums = graph.add_node("CumSum", [graph.add_node("Pad", [terms, [0, 1, 0, 0]]), 1])
    return sums.take(basis.indptr[1:]) - sums.take(basis.indptr[:-1])


def _compute_squared_distances(X: Tensor, basis: Array) -> Tensor:
    basis_norms = (basis.power(2) if sparse.issparse(basis) else basis**2).sum(axis=1)
    norms = X.reduce("ReduceSumSquare", 1, keepdims=True)
    return _multiply_by_basis(X, -2 * basis) + np.ravel(basis_norms) + norms


def _compute_manhattan_distances(X: Tensor, basis: Array) -> Tensor:
    if sparse.issparse(basis):
        entries = X.take(basis.indices)
        changes = _sum_sparse_rows(abs(entries - basis.data) - abs(entries), basis)
        return changes + X.reduce("ReduceL1", 1, keepdims=True)
    lows, highs = basis.min(axis=0), basis.max(axis=0)
    is_binary = ((basis == lows) | (basis == highs)).all(axis=0)
    terms = []
    if len(binary := np.flatnonzero(is_binary)):
        terms.append(_sum_binary_distances(X.take(binary), basis[:, binary]))
    if len(others := np.flatnonzero(~is_binary)):
        differences = abs(X.take(others).reshape(0, -1, 1) - basis[:, others].T)
        terms.append(np.ones(len(others)) @ differences)
    return add_tensors(terms)


def _sum_binary_distances(X: Tensor, basis: FloatArray) -> Tensor:
    """Return the distances in columns of two values, such as indicators, by a matrix product."""
    lows, highs = basis.min(axis=0), basis.max(axis=0)
    to_lows = abs(X - lows)
    changes = (abs(X - highs) - to_lows) @ (basis != lows).T
    return changes + to_lows.reduce("ReduceSum", 1, keepdims=True)
