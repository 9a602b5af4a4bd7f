"""L-BFGS on the empirical map, forced onto small problems and checked against cvxpy."""

import tracemalloc
from dataclasses import replace

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import override_plan
from samples import generate_blobs, generate_clusters
from scipy import sparse
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import rbf_kernel, sigmoid_kernel
from sklearn.model_selection import GridSearchCV
from smooth_problems import (
    ROW_COUNT,
    clone_with_newton_solver,
    make_smooth_problem,
    solve_with_cvxpy,
)

from twinsvm import RSSVM, SSVM, SSVR, PathSearchCV
from twinsvm.models.base import fit_path
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.runtime.resources import SERIAL
from twinsvm.solvers.empirical.preconditioned_lbfgs import PreconditionedLbfgs
from twinsvm.training.planning import thresholds

CACHE_BYTES = {"none": 0, "some": 8 * ROW_COUNT * 30, "all": 1e6}


@pytest.fixture
def force_lbfgs(monkeypatch):
    monkeypatch.setattr(thresholds, "LBFGS_ROWS", 0)
    monkeypatch.setattr(thresholds, "ACTIVE_SET_PLANES", np.inf)


def assert_optimal(estimator, X, y, weight, X_new):
    objective, f = solve_with_cvxpy(estimator, X, y, weight, X_new)
    estimator.fit(X, y, weight)
    assert estimator.solver_ == "preconditioned L-BFGS"
    assert_allclose(estimator.objective_, [objective], rtol=1e-6)
    values = getattr(estimator, "decision_function", estimator.predict)(X_new)
    assert_allclose(values, f, atol=2e-3)


@pytest.mark.usefixtures("force_lbfgs")
class TestSmallProblems:
    @pytest.mark.parametrize("cached", CACHE_BYTES)
    @pytest.mark.parametrize("kernel", ["rbf", "poly", "laplacian", "exponential"])
    def test_lbfgs_matches_cvxpy_for_any_kernel_and_cache_size(self, kernel, cached):
        model = SSVM(C=5, kernel=kernel, gamma=0.3, degree=2, coef0=1, tol=1e-9)
        assert_optimal(
            override_plan(model, cache_bytes=CACHE_BYTES[cached], max_rank=10),
            *make_smooth_problem(0),
        )

    @pytest.mark.parametrize("smoothing", [None, 4])
    @pytest.mark.parametrize("potential", ["l1-l2", "fair", "log-cosh"])
    def test_lbfgs_matches_cvxpy_for_convex_potentials(self, potential, smoothing):
        model = RSSVM(C=4, potential=potential, theta=0.7, smoothing=smoothing, gamma=0.3, tol=1e-9)
        assert_optimal(override_plan(model, max_rank=20), *make_smooth_problem(1))

    @pytest.mark.parametrize("max_rank", [1, ROW_COUNT])
    def test_lbfgs_optimum_is_independent_of_rank(self, max_rank):
        model = SSVM(C=50, gamma=0.5, tol=1e-10)
        assert_optimal(override_plan(model, max_rank=max_rank), *make_smooth_problem(2))

    def test_lbfgs_reactivates_shrunk_rows(self):
        """Few of these rows have a loss, and an approximation of rank 3 selects the wrong ones."""
        X, y = generate_blobs(200, standard_deviation=0.5)
        model = override_plan(SSVM(C=30, gamma=1.0, tol=1e-9), max_rank=3)
        assert_optimal(model, X[:180], y[:180], np.ones(180), X[180:])

    @pytest.mark.parametrize("epsilon", [0, 0.3])
    def test_lbfgs_matches_cvxpy_for_regression(self, epsilon):
        X, _, weight, X_new = make_smooth_problem(3)
        model = SSVR(C=3, epsilon=epsilon, gamma=0.3, kernel_map="empirical", tol=1e-9)
        assert_optimal(model, X, np.sin(X[:, 0]) + np.arange(ROW_COUNT) % 2 / 4, weight, X_new)

    def test_lbfgs_predicts_mean_when_all_rows_are_within_epsilon(self):
        X, y = generate_blobs()
        assert (SSVR(epsilon=5, kernel_map="empirical").fit(X, y).predict(X) == y.mean()).all()

    def test_lbfgs_welsch_is_stationary_and_improves_on_ssvm(self):
        X, y, weight, _ = make_smooth_problem(4)
        model = RSSVM(C=0.05, potential="welsch", theta=0.5, gamma=0.1, tol=1e-12)
        evaluations = []
        for fitted in (model.fit(X, y, weight), SSVM(C=0.05, gamma=0.1).fit(X, y, weight)):
            expansion = fitted.predictor_.members[0].expansion
            F = rbf_kernel(X, expansion.basis, gamma=0.1)
            objective = oracle.build_smooth_objective(model.get_params(), F, y, weight)
            evaluations.append(objective(np.append(expansion.coef, expansion.offsets)))
        (value, gradient), (start, _) = evaluations
        assert value == pytest.approx(model.objective_[0])
        assert value < start
        assert abs(gradient).max() < 1e-4

    @pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
    def test_lbfgs_matches_newton_for_multiclass(self, multi_class):
        X, y, weight, X_new = make_smooth_problem(5, classes=4)
        model = RSSVM(C=3, multi_class=multi_class, class_weight={1: 3}, tol=1e-9).fit(X, y, weight)
        exact = clone_with_newton_solver(model).fit(X, y, weight)
        assert (model.solver_, exact.solver_) == ("preconditioned L-BFGS", "Newton-Armijo")
        assert_allclose(model.objective_, exact.objective_, rtol=1e-7)
        assert_allclose(model.decision_function(X_new), exact.decision_function(X_new), atol=2e-3)

    @pytest.mark.parametrize("cached", CACHE_BYTES)
    @pytest.mark.parametrize("form", ["precomputed", "callable", "sparse"])
    def test_lbfgs_accepts_precomputed_callable_and_sparse_input(self, form, cached):
        X, y = generate_blobs(ROW_COUNT)
        kernel, X_input = {
            "precomputed": ("precomputed", rbf_kernel(X, gamma=0.25)),
            "callable": (rbf_kernel, X),
            "sparse": ("rbf", sparse.csr_array(np.pad(X, [(0, 0), (0, 500)]))),
        }[form]
        model = override_plan(
            SSVM(kernel=kernel, gamma=0.25, tol=1e-9), cache_bytes=CACHE_BYTES[cached]
        )
        assert model.fit(X_input, y).solver_ == "preconditioned L-BFGS"
        exact = clone_with_newton_solver(SSVM(gamma=0.25)).fit(X, y)
        assert_allclose(model.objective_, exact.objective_, rtol=1e-7)

    @pytest.mark.parametrize("kernel", [sigmoid_kernel, lambda A, B: rbf_kernel(A, B + 1)])
    def test_lbfgs_is_not_used_for_indefinite_or_asymmetric_kernel(self, kernel):
        assert SSVM(kernel=kernel).fit(*generate_blobs()).solver_ == "Newton-Armijo"

    def test_lbfgs_path_reaches_each_optimum(self):
        X, y, weight, X_new = make_smooth_problem(6)
        models = [RSSVM(C=C, theta=1, gamma=0.3, tol=1e-9) for C in (0.01, 1, 100)]
        fits = fit_path(models, models[0]._load_dataset(X, y, weight, SERIAL), SERIAL)
        for model, fit in zip(models, fits, strict=True):
            assert fit.solver_name == "preconditioned L-BFGS"
            assert_allclose(
                fit.objectives, solve_with_cvxpy(model, X, y, weight, X_new)[0], rtol=1e-6
            )

    def test_lbfgs_path_search_matches_grid_search(self):
        actual, expected = (
            search(RSSVM(tol=1e-10), {"C": [0.1, 1, 10]}, cv=2)
            .fit(*generate_blobs(n_classes=3))
            .cv_results_
            for search in (PathSearchCV, GridSearchCV)
        )
        assert_allclose(actual["mean_test_score"], expected["mean_test_score"])

    def test_lbfgs_at_max_iter_warns_and_includes_inactive_rows(self):
        X, y = generate_blobs(200, standard_deviation=0.5)
        model = override_plan(SSVM(C=30, gamma=1.0, max_iter=2), max_rank=3)
        with pytest.warns(ConvergenceWarning):
            model.fit(X, y)
        expansion = model.predictor_.members[0].expansion
        F = rbf_kernel(X, expansion.basis, gamma=1.0)
        objective = oracle.build_smooth_objective(model.get_params(), F, y, np.ones(len(y)))
        assert_allclose(
            model.objective_, objective(np.append(expansion.coef, expansion.offsets))[0]
        )


@pytest.mark.parametrize("model", [SSVM(C=10), RSSVM(C=10), RSSVM(potential="fair")], ids=str)
def test_lbfgs_reaches_tol_in_float32(model):
    X, y = generate_clusters(500)
    assert model.set_params(precision="float32").fit(X, y).solver_ == "preconditioned L-BFGS"
    assert_allclose(
        model.objective_, clone_with_newton_solver(model).fit(X, y).objective_, rtol=model.tol
    )


def test_lbfgs_is_not_default_at_large_C_but_converges(monkeypatch):
    X, y = generate_clusters(410)
    exact = RSSVM(C=500, tol=1e-7).fit(X, y)
    assert exact.solver_.startswith("Newton-Armijo")
    monkeypatch.setitem(thresholds.LBFGS_MAX_C, "potential", np.inf)
    assert_allclose(RSSVM(C=500).fit(X, y).objective_, exact.objective_, rtol=1e-3)


def test_lbfgs_recomputes_matrix_that_exceeds_memory():
    X, y = generate_clusters(4000)  # Its matrix would take 64 MB.
    unlimited = RSSVM(n_jobs=2).fit(X, y)
    assert_array_equal(RSSVM(n_jobs=1).fit(X, y).objective_, unlimited.objective_)
    tracemalloc.start()
    try:
        limited = RSSVM(memory="30MB", n_jobs=2).fit(X, y)
        assert tracemalloc.get_traced_memory()[1] < 30e6
    finally:
        tracemalloc.stop()
    assert_allclose(limited.objective_, unlimited.objective_, rtol=2 * unlimited.tol)
    with pytest.raises(MemoryLimitError, match="n_landmarks"):
        RSSVM(memory="3MB").fit(X, y)


def test_lbfgs_stops_at_deadline_inside_compiled_steps(monkeypatch):
    run_tasks, calls = PreconditionedLbfgs._run_tasks, []

    def run_tasks_after_deadline(self, *arguments):
        calls.append(arguments)
        self._resources = self._K.resources = replace(self._resources, deadline=0.0)
        run_tasks(self, *arguments)

    monkeypatch.setattr(PreconditionedLbfgs, "_run_tasks", run_tasks_after_deadline)
    with pytest.raises(TimeoutError):
        override_plan(SSVM(), cache_bytes=0).fit(*generate_clusters(420))
    assert len(calls) == 1


def test_lbfgs_runs_on_gpu_when_matrix_exceeds_memory(fake_gpu):
    X, y = generate_clusters(700)
    gpu = RSSVM(device="cuda", memory="6MB").fit(X, y)
    assert gpu.solver_ == "preconditioned L-BFGS"
    assert_allclose(
        gpu.objective_, clone_with_newton_solver(RSSVM()).fit(X, y).objective_, rtol=gpu.tol
    )


def test_flat_potential_is_planned_as_large_C():
    X, y = generate_clusters(420)
    model = RSSVM(C=10, potential="log-cosh", theta=0.01).fit(X, y)
    assert model.solver_.startswith("Newton-Armijo")
    assert_allclose(
        model.objective_, clone_with_newton_solver(model).fit(X, y).objective_, rtol=1e-3
    )
