import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.matrices.kernel_matrix import CachedMatrix
from twinsvm.kernels.matrices.symmetric import compute_class_means
from twinsvm.runtime.resources import SERIAL


def test_class_means_match_full_matrix():
    random = np.random.default_rng(0)
    X, weights = random.normal(size=(900, 3)), random.random(900)
    evaluator = KernelEvaluator(Kernel("rbf", 0.3), X, np.float64)
    classes = [slice(0, 5), slice(5, 5), slice(5, 900)]
    K = np.exp(-0.3 * cdist(X, X, "sqeuclidean"))
    means = compute_class_means(evaluator, evaluator.basis, classes, weights, SERIAL)
    assert_allclose(means, [K[:, rows] @ weights[rows] for rows in classes])


@pytest.mark.parametrize("cached_rows", [0, 25, 100])
def test_cached_matrix_is_independent_of_capacity(cached_rows):
    random = np.random.default_rng(0)
    X = random.normal(size=(100, 300))
    evaluator = KernelEvaluator(Kernel("rbf", 0.002), X, np.float64)
    K = np.exp(-0.002 * cdist(X, X, "sqeuclidean"))
    matrix = CachedMatrix(evaluator, evaluator.basis, cached_rows * 800, SERIAL)
    assert matrix.caches_all_rows == (cached_rows == 100)
    for _ in range(6):
        index, coef = np.sort(random.choice(100, 20, replace=False)), random.normal(size=20)
        assert_allclose(matrix.multiply_columns(index, coef), K[:, index] @ coef)
        assert_allclose(matrix.get_submatrix(index), K[np.ix_(index, index)])
    product = matrix.restrict_rows(index).multiply_columns(np.arange(20), coef)
    assert_allclose(product, K[np.ix_(index, index)] @ coef)
