import numpy as np
import pytest
from numpy.testing import assert_allclose

from twinsvm.runtime.arrays import get_device_namespace, to_host
from twinsvm.runtime.resources import SERIAL
from twinsvm.solvers.linalg import (
    compute_factor_and_jitter,
    factorise_in_place,
    factorise_semidefinite,
    solve_cholesky,
)
from twinsvm.solvers.stopping import NumericalError


@pytest.fixture(params=["cpu", "gpu"])
def xp(request):
    """NumPy, then CuPy if there is a GPU and its strict mock if not."""
    try:
        return get_device_namespace("cuda" if request.param == "gpu" else "cpu")
    except ImportError, RuntimeError, ValueError:
        return request.getfixturevalue("fake_gpu")


def make_gram_matrix(size, rank):
    features = np.random.default_rng(size).normal(size=(size, rank))
    return features @ features.T


@pytest.mark.parametrize(("size", "index"), [(2, 1), (300, 0), (300, 299)])
def test_factorisation_raises_for_indefinite_matrix(xp, size, index):
    """By default CuPy ignores the failure, and its factor may be finite."""
    matrix = make_gram_matrix(size, 2 * size)
    matrix[index, index] = -1
    with pytest.raises(NumericalError, match="not positive definite"):
        factorise_in_place(xp.asarray(matrix), size, SERIAL)


def test_partial_factorisation_leaves_schur_complement(xp):
    matrix = make_gram_matrix(320, 640)
    result = xp.array(matrix)
    factorise_in_place(result, 300, SERIAL)
    A, B, C = matrix[:300, :300], matrix[300:, :300], matrix[300:, 300:]
    result = np.tril(to_host(result))
    assert_allclose(result[:300, :300], np.linalg.cholesky(A), atol=1e-10)
    assert_allclose(result[300:, 300:], np.tril(C - B @ np.linalg.solve(A, B.T)), atol=1e-9)


@pytest.mark.parametrize("rank", [3, 80])
def test_jitter_is_added_only_to_singular_matrix(xp, rank):
    matrix = make_gram_matrix(40, rank)
    factor, jitter = compute_factor_and_jitter(xp.asarray(matrix), 0.0, SERIAL)
    factor = np.tril(to_host(factor))
    assert (jitter > 0) == (rank < 40)
    assert_allclose(factor @ factor.T, matrix, atol=1e-9)


def test_semidefinite_factorisation_reads_lower_triangle_of_addend():
    matrix, addend = make_gram_matrix(40, 3), make_gram_matrix(40, 5)
    factor = np.tril(factorise_semidefinite(matrix, 1e-15, np.tril(addend)))
    assert_allclose(factor @ factor.T, matrix + addend, atol=1e-9)
    with pytest.raises(NumericalError):
        factorise_semidefinite(-matrix, 1e-15)


@pytest.mark.parametrize("order", "CF")
@pytest.mark.parametrize("shape", [(1,), (30,), (30, 2)])
def test_solve_cholesky_ignores_upper_triangle_in_either_order(order, shape):
    matrix = make_gram_matrix(shape[0], 60)
    factor = np.array(np.linalg.cholesky(matrix) + np.triu(matrix, 1), order=order)
    rhs = np.random.default_rng(0).normal(size=shape)
    assert_allclose(matrix @ solve_cholesky(factor, rhs), rhs, atol=1e-12)
