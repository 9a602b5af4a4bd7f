"""`NHSVM` against cvxpy, in each of its three formulations."""

import dask
import dask.array as da
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from problems import (
    SPACES,
    assert_fast_path_matches_grid_search,
    compute_fingerprint,
    compute_oracle_features,
    evaluate_planes,
    make_weighted_problem,
)
from scipy import sparse

from twinsvm import NHSVM


@pytest.mark.parametrize(("seed", "space"), list(enumerate(SPACES)), ids=str)
def test_nhsvm_reaches_optimum(seed, space):
    X, y, weight = make_weighted_problem(seed)
    C, C_own = 2 ** np.random.default_rng(seed).uniform(-3, 4, 2)
    settings = {"C": C, "C_own": C_own if seed % 2 else None, "class_weight": {1: 1.7}}
    model = NHSVM(gamma=0.2, tol=1e-9, **settings, **space).fit(X, y, weight)
    F, metric = compute_oracle_features(model, X)
    U, optimum = oracle.solve_nhsvm(model.get_params(), F, y, weight * np.where(y, 1.7, 1))
    f, norms = oracle.append_ones(F) @ U, np.sqrt(np.diag(U[:-1].T @ metric @ U[:-1]))
    assert_allclose(model.objective_, [optimum, optimum], rtol=1e-6)
    assert_allclose(evaluate_planes(model, X), f, atol=1e-3)
    assert_allclose(model.decision_function(X), abs(f / norms) @ [1, -1], atol=1e-3)
    signed = model.set_params(decision="signed").fit(X, y, weight)
    assert_allclose(signed.decision_function(X), f / norms @ [-1, 1], atol=1e-3)


@pytest.mark.parametrize(
    ("rows", "solver"),
    [(200, "Cholesky elimination, then pairs of dual"), (1600, "dual coordinate descent")],
)
def test_sparse_dual_matches_newton(rows, solver):
    X = sparse.random_array((rows, 260), density=0.03, random_state=0).toarray()
    y = (X[:, :100].sum(axis=1) > 1.5).astype(int)
    model = NHSVM(kernel="linear", C_own=0.5, tol=1e-8).fit(sparse.csr_array(X), y)
    streamed = NHSVM(kernel="linear", C_own=0.5, tol=1e-8)
    with dask.config.set(scheduler="synchronous"):
        streamed.fit(da.from_array(X, (rows // 2, 260)), y)
    assert model.solver_.startswith(solver)
    assert streamed.solver_ == "proximal Newton"
    assert_allclose(model.objective_, streamed.objective_, rtol=1e-7)
    assert_allclose(evaluate_planes(model, X), evaluate_planes(streamed, X), atol=1e-3)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_nhsvm_search_takes_fast_path(kernel):
    X, y, _ = make_weighted_problem()
    grid = {"C": [0.1, 2], "C_own": [None, 0.5], "decision": ["distance", "signed"]}
    model = NHSVM(kernel=kernel, tol=1e-9)
    assert_fast_path_matches_grid_search(model, grid, X, y, scoring=compute_fingerprint)
