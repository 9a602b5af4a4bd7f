"""`NPSVM(bias="free")`, `TPMSVM` and other planes with a free bias, against cvxpy and `SVC`."""

import cvxpy as cp
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import override_plan, override_statistics
from problems import (
    SPACES,
    assert_fast_path_matches_grid_search,
    compute_fingerprint,
    compute_oracle_features,
    evaluate_planes,
    make_weighted_problem,
)
from samples import generate_blobs, generate_clusters
from scipy import sparse
from sklearn import datasets
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator

import twinsvm
from twinsvm import NPSVM, TPMSVM
from twinsvm.extend import Loss, Twin, hinge, linear, parameters, squared
from twinsvm.solvers.dual import pair_descent_batch as paths

WITH_SOR = [*SPACES, {"kernel_map": "implicit", "solver": "sor"}]


@parameters
class FreeBias(Twin):
    def _bias(self):
        return "free"


@parameters
class FreeTBSVM(FreeBias):
    alpha: float = 0.3

    def _loss(self, own, side):
        return Loss.where(own, squared(1), hinge(self.C))


@parameters
class HingeSVM(FreeBias):
    def _loss(self, own, side):
        return Loss.where(own, hinge(self.C), hinge(self.C).mirrored())


@parameters
class Unbounded(FreeBias):
    def _loss(self, own, side):
        return Loss.where(own, hinge(1), linear(5))


@pytest.mark.parametrize(("seed", "space"), list(enumerate(WITH_SOR)), ids=str)
def test_free_bias_npsvm_reaches_optimum(seed, space):
    X, y, weight = make_weighted_problem(seed)
    C, C_own = 2 ** np.random.default_rng(seed).uniform(-2, 4, 2)
    model = NPSVM(bias="free", C=C, C_own=C_own, gamma=0.2, tol=1e-7, **space).fit(X, y, weight)
    F, _ = compute_oracle_features(model, X)
    for side in (0, 1):
        w, b, optimum = oracle.solve_free_bias_npsvm(model.get_params(), F, y == side, weight)
        assert model.objective_[side] == pytest.approx(optimum, rel=1e-6)
        assert_allclose(evaluate_planes(model, X)[:, side], F @ w + b, atol=5e-3)


@pytest.mark.parametrize(("seed", "space"), list(enumerate(WITH_SOR)), ids=str)
def test_tpmsvm_reaches_optimum(seed, space):
    X, y, weight = make_weighted_problem(seed)
    rng = np.random.default_rng(seed)
    C = 2 ** rng.uniform(-2, 4)
    model = TPMSVM(C=C, nu=C * rng.uniform(0.1, 0.9), gamma=0.2, tol=1e-8, **space)
    model.fit(X, y, weight)
    (F, metric), signed_distances = compute_oracle_features(model, X), []
    for side in (0, 1):
        w, b, optimum = oracle.solve_tpmsvm(model.get_params(), F, y == side, weight)
        assert model.objective_[side] == pytest.approx(optimum, rel=1e-6)
        signed_distances.append((F @ w + b) / np.sqrt(w @ metric @ w))
    assert_allclose(model.distances(X), -np.column_stack(signed_distances), atol=2e-3)
    assert_allclose(
        model.decision_function(X), signed_distances[1] - signed_distances[0], atol=2e-3
    )


@pytest.mark.parametrize("bias", ["free", "penalised"])
def test_small_sparse_rows_use_compiled_dense_solver(bias, monkeypatch):
    X, y, weight = make_weighted_problem()
    dense = NPSVM(bias=bias, kernel="linear", tol=1e-7).fit(X, y, weight)
    monkeypatch.delattr("twinsvm.solvers.primal.solver.PrimalSolver.solve")
    monkeypatch.delattr("twinsvm.solvers.interface.Solver.solve")
    assert_allclose(clone(dense).fit(sparse.csr_array(X), y, weight).coef_, dense.coef_, atol=1e-6)


def test_linear_newton_matches_compiled_dual():
    X, y, weight = make_weighted_problem()
    dual = NPSVM(bias="free", kernel="linear", tol=1e-7).fit(X, y, weight)
    newton = override_statistics(clone(dual), is_merged=False).fit(X, y, weight)
    assert (dual.solver_, newton.solver_) == ("pairs of dual coordinates", "proximal Newton")
    assert_allclose(newton.objective_, dual.objective_, rtol=1e-6)
    assert_allclose(evaluate_planes(newton, X), evaluate_planes(dual, X), atol=2e-3)


@pytest.mark.parametrize("space", SPACES[:4], ids=str)
def test_free_bias_supports_squared_loss(space):
    X, y, weight = make_weighted_problem()
    model = FreeTBSVM(C=4, gamma=0.2, tol=1e-7, **space).fit(X, y, weight)
    (F, _), own = compute_oracle_features(model, X), y == 0
    w, b = cp.Variable(F.shape[1]), cp.Variable()
    f = F @ w + b
    loss = weight[own] @ cp.square(f[own]) / 2 + 4 * weight[~own] @ cp.pos(1 - f[~own])
    assert model.objective_[0] == pytest.approx(
        oracle.minimise_objective(0.15 * cp.sum_squares(w) + loss)
    )


@pytest.mark.parametrize(("rows", "C"), [(300, 0.01), (300, 100), (1700, 1)])
def test_free_bias_hinge_matches_svc_at_default_tol(rows, C):
    X, y = generate_clusters(rows)
    y = y * (np.arange(rows) % 3 > 0)
    reference = SVC(C=C, gamma=0.1, tol=1e-6).fit(X, y)
    f = reference.decision_function(X)
    w_squared = reference.dual_coef_[0] @ (f[reference.support_] - reference.intercept_)
    optimum = w_squared / 2 + C * np.maximum(1 - (2 * y - 1) * f, 0).sum()
    fitted = HingeSVM(C=C, gamma=0.1, kernel_map="implicit").fit(X, y)
    assert_allclose(fitted.objective_, optimum, rtol=1e-3)
    assert np.mean((evaluate_planes(fitted, X)[:, 1] > 0) == (f > 0)) > 0.99


def test_free_bias_is_shift_invariant_on_sparse_rows():
    X = sparse.random_array((1600, 300), density=0.03, random_state=0).toarray()
    y = (X[:, :100].sum(axis=1) > 1.5).astype(int)
    as_sparse = NPSVM(bias="free", kernel="linear", tol=1e-5).fit(sparse.csr_array(X), y)
    shifted = NPSVM(bias="free", kernel="linear", tol=1e-5).fit(X + 0.5, y)
    assert (as_sparse.solver_, shifted.solver_) == ("dual coordinate descent", "proximal Newton")
    assert_allclose(as_sparse.objective_, shifted.objective_, rtol=2e-5)


@pytest.mark.parametrize("model", [NPSVM(bias="free", tol=1e-7), TPMSVM(tol=1e-7)], ids=str)
def test_working_sets_match_stored_matrix(model):
    X, y = generate_clusters(1700)
    override_plan(model, stores_matrix=False, row_cache_bytes=10**7)
    cached = model.fit(X, y).decision_function(X)
    assert model.solver_ == "working sets"
    reference = type(model)(**model.get_params() | {"kernel": "precomputed"})
    K = oracle.compute_kernel(model.get_params() | {"gamma": 1 / (10 * X.var())}, X, X)
    override_plan(reference, stores_matrix=True, batch_size=1).fit(K, y)
    assert_allclose(cached, reference.decision_function(K), atol=2e-3)


@pytest.mark.parametrize("model", [NPSVM(bias="free", C=30, tol=1e-8), TPMSVM(tol=1e-8)], ids=str)
def test_unconverged_batch_planes_are_retried(model, monkeypatch):
    X, y, weight = make_weighted_problem(classes=3)
    expected = model.fit(X, y, weight).distances(X)
    monkeypatch.setattr(paths.solve_dual_batch, "__defaults__", (0, 1))
    assert_allclose(model.fit(X, y, weight).distances(X), expected, atol=1e-3)


def test_free_bias_npsvm_passes_estimator_checks():
    check_estimator(NPSVM(bias="free"), on_skip=None)


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_free_bias_npsvm_is_accurate_with_defaults(name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    pipeline = make_pipeline(StandardScaler(), NPSVM(bias="free"))
    assert cross_val_score(pipeline, X, y, cv=3).mean() > 0.92


def test_bias_parameter_is_validated_and_saved(tmp_path):
    with pytest.raises(ValueError, match=r"'bias' parameter.*'free'"):
        NPSVM(bias="none").fit(*generate_blobs())
    twinsvm.save(NPSVM(bias="free").fit(*generate_blobs()), tmp_path / "model")
    assert twinsvm.load(tmp_path / "model").bias == "free"


def test_unbounded_problem_warns():
    with pytest.warns(ConvergenceWarning):
        Unbounded(kernel_map="implicit").fit(*generate_blobs(40))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (TPMSVM(nu=2), "needs nu ≤ C"),
        (TPMSVM(nu=0.5, C=[1, 0.2]), "needs nu ≤ C"),
        (TPMSVM(nu=0), "'nu' parameter"),
        (TPMSVM(nu=[0.1, 0.2, 0.3], C=[1, 2]), "3 values and y has 2 classes"),
    ],
)
def test_tpmsvm_rejects_invalid_parameters(model, message):
    with pytest.raises(ValueError, match=message):
        model.fit(*generate_blobs())


def test_tpmsvm_depends_only_on_nu_over_C():
    X, y = generate_blobs(200)
    model = TPMSVM(nu=[0.1, 2], C=[1, 4], tol=1e-8).fit(X, y)
    violation_fractions = [np.mean(model.distances(X)[y == side, side] > 1e-4) for side in (0, 1)]
    assert 0.03 < violation_fractions[0] <= 0.1
    assert 0.4 < violation_fractions[1] <= 0.5
    scaled = TPMSVM(nu=[10, 0.005], C=[100, 0.01], tol=1e-8).fit(X, y)
    assert_allclose(scaled.distances(X), model.distances(X), atol=1e-3)


@pytest.mark.parametrize("space", SPACES[:4], ids=str)
def test_tpmsvm_selects_max_bias_if_nu_equals_C(space):
    X, y, weight = make_weighted_problem(classes=3)
    model = TPMSVM(nu=0.3, C=0.3, **space).fit(X, y, weight)
    for column, (own, _) in enumerate(model.planes_):
        assert evaluate_planes(model, X[y == own])[:, column].max() == pytest.approx(0, abs=1e-9)


@pytest.mark.parametrize("shape", [(20, 3), (100, 2), (200, 5)], ids=str)
def test_compiled_dual_detects_vanishing_plane(shape, monkeypatch):
    monkeypatch.delattr("twinsvm.training.solve_paths._solve_steps")
    X = 3 * np.random.default_rng(0).random(shape)
    X, y = np.r_[X, 2 * X.mean(axis=0) - X], np.arange(2).repeat(len(X))  # The means are equal.
    with pytest.warns(UserWarning, match="cannot tell two classes apart"):
        assert not TPMSVM(kernel="linear").fit(X, y).coef_.any()


def test_vanishing_plane_is_exactly_zero():
    """The narrow class excludes the wide class's mean, and its own mean is inside the wide one."""
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    X = rng.normal(size=(400, 3)) * np.where(y, 0.1, 5)[:, None] + y[:, None]
    model = TPMSVM(kernel="linear").fit(X, y)
    assert_array_equal([*model.coef_[0], model.intercept_[0], model.objective_[0]], 0)
    assert model.objective_[1] < 0
    with pytest.warns(UserWarning, match="cannot tell two classes apart.*Raise nu"):
        model.fit(rng.normal(size=(400, 3)), y)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_free_bias_search_takes_fast_path(kernel):
    X, y, weight = make_weighted_problem(classes=3)
    fit = {"sample_weight": weight}
    free = NPSVM(kernel=kernel, tol=1e-8)
    assert_fast_path_matches_grid_search(
        free, {"C": [0.1, 1, 5], "bias": ["free", "penalised"]}, X, y
    )
    grid = {"C": [0.4, 1], "nu": [0.15, 0.4], "multi_class": ["ovo", "ovr"]}
    assert_fast_path_matches_grid_search(
        TPMSVM(kernel=kernel, tol=1e-8), grid, X, y, fit, scoring=compute_fingerprint
    )


@pytest.mark.parametrize("space", [SPACES[0], SPACES[1], SPACES[3]], ids=str)
@pytest.mark.parametrize("model", [NPSVM(bias="free"), TPMSVM(nu=1)], ids=str)
def test_free_bias_matches_cpu_on_gpu(fake_gpu, model, space):
    X, y, weight = make_weighted_problem()
    settings = model.get_params() | space | {"tol": 1e-8}
    cpu, gpu = (type(model)(**settings | {"device": d}).fit(X, y, weight) for d in ("cpu", "cuda"))
    assert_allclose(gpu.distances(X), cpu.distances(X), atol=1e-3)
