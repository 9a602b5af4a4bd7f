"""Calls from compiled code to LAPACK, and back to Python."""

import numpy as np
import pytest
from numba import njit
from numpy.testing import assert_allclose

from twinsvm.solvers.cholesky import factorise_block, solve_block
from twinsvm.solvers.foreign_calls import call_python, open_callback


@njit
def solve_shifted_system(matrix, size, shift, vector):
    factor = np.empty((size, size + 3))
    jitter = factorise_block(matrix, size, shift, factor)
    solve_block(factor, size, vector)
    return jitter


@njit(nogil=True)
def call_repeatedly(callback, count):
    for index in range(count):
        call_python(callback, (index, index + 1, count, -index))


def test_cholesky_reads_lower_triangle_of_leading_block():
    features = np.random.default_rng(0).normal(size=(9, 3))
    matrix, solution = features @ features.T, np.ones(7)
    assert solve_shifted_system(np.tril(matrix), 7, 2.0, solution) == 0
    assert_allclose((matrix[:7, :7] + 2 * np.eye(7)) @ solution, 1)


@pytest.mark.parametrize(("matrix", "jitter"), [(np.ones((2, 2)), 1e-15), (-np.eye(2), -1)])
def test_cholesky_reports_jitter_or_failure(matrix, jitter):
    assert solve_shifted_system(matrix, 2, 0.0, np.ones(2)) == jitter


def test_callback_receives_arguments():
    calls = []
    with open_callback(lambda *arguments: calls.append(arguments)) as callback:
        call_repeatedly(callback, 2)
    assert calls == [(0, 1, 2, 0), (1, 2, 2, -1)]


@pytest.mark.parametrize("error_type", [KeyboardInterrupt, TimeoutError])
def test_callback_error_stops_compiled_caller(error_type):
    calls = []

    def raise_error(*arguments):
        calls.append(arguments)
        raise error_type

    with pytest.raises(error_type), open_callback(raise_error) as callback:
        call_repeatedly(callback, 3)
    assert len(calls) == 1
