import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy import sparse
from scipy.spatial.distance import cdist

from twinsvm.kernels.backends.cpu import convert_products_to_rbf
from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel

REFERENCE_KERNELS = {
    "rbf": lambda A, B: np.exp(-0.1 * cdist(A, B, "sqeuclidean")),
    "laplacian": lambda A, B: np.exp(-0.1 * cdist(A, B, "cityblock")),
    "exponential": lambda A, B: np.exp(-0.1 * cdist(A, B)),
    "poly": lambda A, B: (0.1 * A @ B.T + 0.5) ** 3,
    "linear": lambda A, B: A @ B.T,
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_exp2_polynomial_matches_power_of_two(dtype):
    exponents = np.linspace(-50, 0, 20_001, dtype=dtype)[None]
    tile = exponents.copy()
    convert_products_to_rbf(tile, np.zeros(1, dtype), np.zeros(tile.size, dtype))
    assert_allclose(tile, 2.0 ** exponents.astype(float), rtol=6 * np.finfo(dtype).eps)
    assert tile[0, -1] == 1


@given(
    st.sampled_from(list(REFERENCE_KERNELS)),
    st.tuples(st.integers(1, 700), st.integers(1, 700), st.integers(1, 20)),
    st.sampled_from([(np.float32, 2e-5), (np.float64, 1e-11)]),
)
def test_matrix_and_product_match_reference(kind, shape, precision):
    random = np.random.default_rng(shape)
    A, B = random.normal(size=(shape[0], shape[2])), random.normal(size=shape[1:])
    expected, coef = REFERENCE_KERNELS[kind](A, B), random.normal(size=len(B))
    evaluator = KernelEvaluator(Kernel(kind, gamma=0.1, degree=3, coef0=0.5), B, precision[0])
    a, b = evaluator.prepare_points(A), evaluator.basis
    tolerance = precision[1] * abs(expected).max()
    assert_allclose(evaluator.compute_matrix(a, b), expected, atol=tolerance)
    assert_allclose(evaluator.compute_product(a, b, coef), expected @ coef, atol=30 * tolerance)


@pytest.mark.parametrize("degree", range(8))
def test_polynomial_kernel_supports_every_degree(degree):
    X = np.random.default_rng(0).normal(size=(5, 3))
    evaluator = KernelEvaluator(Kernel("poly", 1.0, degree, 0.5), X, np.float64)
    K = evaluator.compute_matrix(evaluator.basis, evaluator.basis)
    assert_allclose(K, (X @ X.T + 0.5) ** degree)


def test_rbf_is_accurate_for_neighbours_far_from_mean():
    X = np.array([[1e9, 0.0], [1e9 + 0.5, 0.0], [-1e9, 1.0]])
    evaluator = KernelEvaluator(Kernel("rbf", 1.0), X, np.float64)
    expected = np.exp(-cdist(X, X, "sqeuclidean"))
    assert_allclose(evaluator.compute_matrix(evaluator.basis, evaluator.basis), expected, atol=1e-6)


def generate_indicators(row_count, column_count):
    """Return standardised columns that are mostly constant, except for two normal ones."""
    random, shape = np.random.default_rng(0), (row_count, column_count)
    X = (random.random(shape) < 0.1) * random.integers(1, 4, shape) + 0.0
    X[:, :2] = random.normal(size=(row_count, 2))
    return (X - X.mean(axis=0)) / X.std(axis=0)


@pytest.mark.parametrize("column_count", [30, 70, 300])
@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 2e-5), (np.float64, 1e-12)])
def test_rbf_skipping_zeros_matches_reference(column_count, dtype, tolerance):
    random = np.random.default_rng(1)
    B, A = np.split(generate_indicators(1104, column_count), [601])
    A[:3], coef = random.normal(size=(3, column_count)), random.normal(size=(601, 3))
    evaluator = KernelEvaluator(Kernel("rbf", 1 / column_count), B, dtype)
    a, b = evaluator.prepare_points(A), evaluator.basis
    K = np.exp(-cdist(A, B, "sqeuclidean") / column_count)
    assert np.mean(b.data == 0) > 0.8
    assert_allclose(evaluator.compute_matrix(a, b), K, atol=tolerance)
    assert_allclose(evaluator.compute_product(a, b, coef), K @ coef, atol=30 * tolerance)


@pytest.mark.parametrize("column_count", [50, 900])
def test_rbf_of_sparse_rows_matches_reference(column_count):
    X = sparse.csr_array(sparse.random(700, column_count, 0.03, random_state=0))
    evaluator = KernelEvaluator(Kernel("rbf", 0.2), X, np.float64)
    K = np.exp(-0.2 * cdist(X.toarray(), X.toarray(), "sqeuclidean"))
    dense_row = evaluator.prepare_points(X[:1].toarray())
    assert_allclose(evaluator.compute_matrix(evaluator.basis, evaluator.basis), K, atol=1e-12)
    assert_allclose(evaluator.compute_matrix(dense_row, evaluator.basis), K[:1], atol=1e-12)


@pytest.mark.parametrize(
    ("row_count", "output_count"), [(1, 1), (7, 2), (20, 2), (200, 1), (1, 20), (100, 20)]
)
def test_float32_product_is_accurate_for_long_sums_of_one_sign(row_count, output_count):
    X = np.random.default_rng(0).normal(size=(6000, 4))
    evaluator = KernelEvaluator(Kernel("rbf", 0.1), X, np.float32)
    coef = np.repeat([1.0, -1.0], 3000)[:, None].repeat(output_count, axis=1)
    product = evaluator.compute_product(evaluator.basis[:row_count], evaluator.basis, coef)
    assert_allclose(product, REFERENCE_KERNELS["rbf"](X[:row_count], X) @ coef, atol=1e-4)


@pytest.mark.parametrize("kind", ["rbf", "laplacian"])
@pytest.mark.parametrize(("dtype", "outlier"), [(np.float32, 1e7), (np.float64, 1e18)])
def test_compiled_tile_is_finite_and_accurate_between_outliers(kind, dtype, outlier):
    X = np.random.default_rng(0).normal(size=(300, 3))
    X[:10, 0], X[10:20, 0], X[20:, 0] = outlier, -outlier, 0
    evaluator = KernelEvaluator(Kernel(kind, 0.1), X, dtype)
    K = evaluator.compute_matrix(evaluator.basis, evaluator.basis)
    assert_allclose(K, REFERENCE_KERNELS[kind](X, X), atol=1e-6)
