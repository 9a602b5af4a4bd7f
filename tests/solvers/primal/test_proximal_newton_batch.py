"""The compiled solvers of linear planes, against Newton's method on blocks of rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from plans import override_statistics
from samples import generate_blobs
from sklearn.base import clone

from twinsvm import IPTSVM, NPSVM, SSVM, TBSVM


@pytest.mark.parametrize(
    ("model", "solver"),
    [
        (IPTSVM(), "proximal Newton"),
        (NPSVM(), "proximal Newton"),
        (TBSVM(multi_class="ovr"), "proximal Newton"),
        (SSVM(), "pairs of dual coordinates"),
    ],
    ids=str,
)
def test_batch_solvers_match_block_newton(model, solver):
    X, y = generate_blobs(210, n_classes=7, n_columns=7)
    weight = 1.0 + np.arange(210) % 3
    batch_fit = clone(model).set_params(kernel="linear", tol=1e-10).fit(X, y, weight)
    block_fit = override_statistics(clone(batch_fit), is_merged=False).fit(X, y, weight)
    assert batch_fit.solver_ == solver
    assert "Newton" in block_fit.solver_
    assert_allclose(batch_fit.objective_, block_fit.objective_, rtol=1e-8)
    assert_allclose(batch_fit.coef_, block_fit.coef_, atol=1e-4)
    assert_allclose(batch_fit.intercept_, block_fit.intercept_, atol=1e-4)


def test_primal_batch_falls_back_when_unconverged(monkeypatch):
    X, y = generate_blobs(210, n_classes=4, n_columns=7)
    reference = IPTSVM(kernel="linear", tol=1e-10).fit(X, y)
    monkeypatch.setattr("twinsvm.solvers.primal.proximal_newton_batch._MAX_ITERATIONS", 2)
    assert_allclose(clone(reference).fit(X, y).coef_, reference.coef_, atol=1e-4)
