"""Newton's method on an active set, checked against cvxpy and against plain Newton steps."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import override_statistics
from samples import generate_blobs, generate_clusters
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from smooth_problems import clone_with_newton_solver, make_smooth_problem, solve_with_cvxpy

from twinsvm import RSSVM, SSVM
from twinsvm.models.base import fit_path
from twinsvm.objectives.penalties import POTENTIAL_FORMS, RIDGE_AS_POTENTIAL, Potential
from twinsvm.runtime.resources import SERIAL
from twinsvm.solvers.empirical.preconditioned_lbfgs import PreconditionedLbfgs

SOLVER_NAME = "active-set Newton"


@pytest.fixture
def forbid_lbfgs(monkeypatch):
    """Fail on a fallback to L-BFGS, so that a test covers the active-set method alone."""
    monkeypatch.delattr(PreconditionedLbfgs, "solve")


@pytest.mark.usefixtures("forbid_lbfgs")
@pytest.mark.parametrize(
    "model",
    [
        SSVM(C=5, gamma=0.3),
        SSVM(C=5000, gamma=0.3),
        SSVM(kernel="poly", gamma=0.3, degree=2, coef0=1),
        *(RSSVM(C=4, potential=p, theta=0.7, gamma=0.3) for p in ("l1-l2", "fair", "log-cosh")),
    ],
    ids=str,
)
def test_active_set_matches_cvxpy(model):
    X, y, weight, X_new = make_smooth_problem(0)
    objective, f = solve_with_cvxpy(model, X, y, weight, X_new)
    override_statistics(model.set_params(tol=1e-10), model_count=10).fit(X, y, weight)
    assert model.solver_ == SOLVER_NAME
    assert_allclose(model.objective_, [objective], rtol=1e-6)
    assert_allclose(model.decision_function(X_new), f, atol=3e-3)


@pytest.mark.usefixtures("forbid_lbfgs")
def test_active_set_path_reaches_each_optimum():
    X, y, weight, X_new = make_smooth_problem(6)
    models = [RSSVM(C=C, theta=1, gamma=0.3, tol=1e-9) for C in (0.01, 1, 100)]
    fits = fit_path(models, models[0]._load_dataset(X, y, weight, SERIAL), SERIAL)
    for model, fit in zip(models, fits, strict=True):
        assert fit.solver_name == SOLVER_NAME
        assert_allclose(fit.objectives, solve_with_cvxpy(model, X, y, weight, X_new)[0], rtol=1e-6)


@pytest.mark.usefixtures("forbid_lbfgs")
@pytest.mark.parametrize("model", [SSVM(), SSVM(C=100), RSSVM(), RSSVM(C=100)], ids=str)
def test_active_set_reaches_tol_in_float32_for_any_thread_count(model):
    X, y = generate_blobs(1010, n_classes=8)
    assert model.set_params(n_jobs=2).fit(X, y).solver_ == SOLVER_NAME
    objectives = model.objective_
    exact = clone(model).set_params(tol=1e-9).fit(X, y)  # In float64, as is checked against cvxpy.
    assert_allclose(objectives, exact.objective_, rtol=model.tol)
    assert_array_equal(model.set_params(n_jobs=1).fit(X, y).objective_, objectives)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("max_iterations", [100, 4])
def test_active_set_batch_matches_newton(monkeypatch, multi_class, max_iterations):
    """Two classes share a row. With few iterations, some planes of a batch fall back."""
    monkeypatch.setattr("twinsvm.solvers.empirical.active_set._MAX_ITERATIONS", max_iterations)
    X, y, weight, X_new = make_smooth_problem(5, classes=5)
    model = RSSVM(C=3, multi_class=multi_class, class_weight={1: 3}, tol=1e-9)
    exact = clone_with_newton_solver(model).fit(X, y, weight)
    assert model.fit(X, y, weight).solver_.startswith(SOLVER_NAME)
    assert exact.solver_ == "Newton-Armijo"
    assert_allclose(model.objective_, exact.objective_, rtol=1e-7)
    assert_allclose(model.decision_function(X_new), exact.decision_function(X_new), atol=2e-3)


def test_active_set_falls_back_to_lbfgs_when_many_rows_have_loss(monkeypatch):
    X, y = generate_clusters(560)
    solve, calls = PreconditionedLbfgs.solve, []
    monkeypatch.setattr(
        PreconditionedLbfgs, "solve", lambda *arguments: calls.append(1) or solve(*arguments)
    )
    model = override_statistics(SSVM(C=0.1), model_count=10).fit(X, y)
    assert (model.solver_, len(calls)) == (f"{SOLVER_NAME}, then preconditioned L-BFGS", 1)
    assert_allclose(
        model.objective_, clone_with_newton_solver(model).fit(X, y).objective_, rtol=model.tol
    )


@pytest.mark.usefixtures("forbid_lbfgs")
def test_active_set_at_max_iter_warns_and_includes_inactive_rows():
    X, y = generate_blobs(200)
    model = override_statistics(SSVM(gamma=0.3, max_iter=1), model_count=10)
    with pytest.warns(ConvergenceWarning):
        model.fit(X, y)
    expansion = model.predictor_.members[0].expansion
    slack = np.maximum(1 - (2 * y - 1) * model.decision_function(X), 0)
    squares = (expansion.coef**2).sum() + (expansion.offsets**2).sum() + slack @ slack
    assert_allclose(model.objective_, [squares / 2])


@pytest.mark.parametrize("model", [SSVM(smoothing=5), RSSVM(potential="welsch")], ids=str)
def test_active_set_is_not_used_with_smoothing_or_welsch(model):
    assert model.fit(*generate_blobs(n_classes=3)).solver_ == "Newton-Armijo"


def test_welsch_step_of_path_starts_from_ridge_solution(monkeypatch):
    solve, penalties = PreconditionedLbfgs.solve, []

    def record_penalty(self, loss, potential, options):
        penalties.append(potential)
        return solve(self, loss, potential, options)

    monkeypatch.setattr(PreconditionedLbfgs, "solve", record_penalty)
    models = [RSSVM(C=1, potential=potential) for potential in ("l1-l2", "fair", "welsch")]
    fit_path(models, models[0]._load_dataset(*generate_blobs(), None, SERIAL), SERIAL)
    assert penalties[-2:] == [RIDGE_AS_POTENTIAL, Potential(POTENTIAL_FORMS["welsch"], 0.5)]
