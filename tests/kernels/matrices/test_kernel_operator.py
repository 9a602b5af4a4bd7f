"""Products with a partly cached kernel matrix, against the full matrix."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel

from twinsvm.kernels.evaluator import KernelEvaluator
from twinsvm.kernels.kernel import Kernel
from twinsvm.kernels.matrices.kernel_operator import KernelOperator
from twinsvm.kernels.matrices.row_products import MULTIPLY_AND_SUM, SUM
from twinsvm.runtime.resources import SERIAL

ROW_COUNT = 701


@pytest.mark.parametrize("buffer_size", [0, 500, 100_000, ROW_COUNT**2])
@pytest.mark.parametrize(
    ("dtype", "cache_dtype", "tolerance"),
    [("float64", "float64", 1e-11), ("float32", "float32", 1e-4), ("float32", "uint16", 1e-3)],
)
def test_products_are_independent_of_cached_rows(dtype, cache_dtype, tolerance, buffer_size):
    random = np.random.default_rng(0)
    X, vector = random.normal(size=(ROW_COUNT, 3)), random.normal(size=ROW_COUNT)
    evaluator, expected = KernelEvaluator(Kernel("rbf", 0.3), X, dtype), rbf_kernel(X, gamma=0.3)
    K = KernelOperator(evaluator, evaluator.basis, np.empty(buffer_size, cache_dtype), SERIAL)
    for fraction in (0, 0.002, 0.5, 0.3, 1):
        K.cache_rows(np.flatnonzero(random.random(ROW_COUNT) < fraction))
        rows = np.flatnonzero(random.random(ROW_COUNT) < 0.6)
        f = expected[rows] @ vector + 0.5
        assert_allclose(K.evaluate_plane(rows, np.append(vector, 0.5)), f, atol=tolerance)
        K.product.coef[:-1] = coef = vector * (random.random(ROW_COUNT) < 0.7)
        for mode, factors in ((SUM, coef[rows]), (MULTIPLY_AND_SUM, coef[rows] * f)):
            K.run_product(mode, len(rows), 4)
            sums, scale = np.append(factors @ expected[rows], factors.sum()), abs(factors).max()
            assert_allclose(K.product.subtotals[:4].sum(axis=0), sums, atol=3 * scale * tolerance)


def test_cached_rows_are_not_computed_again(monkeypatch):
    X = np.random.default_rng(0).normal(size=(300, 3))
    evaluator, rows = KernelEvaluator(Kernel("rbf", 0.3), X, "float32"), np.arange(0, len(X), 3)
    K = KernelOperator(evaluator, evaluator.basis, np.empty(100 * len(X), np.uint16), SERIAL)
    K.cache_rows(rows)
    monkeypatch.delattr(KernelEvaluator, "compute_both_products")
    expected = rbf_kernel(X[rows], X, gamma=0.3).sum(axis=1) + 1
    assert_allclose(K.evaluate_plane(rows, np.ones(len(X) + 1)), expected, atol=1e-3)
