"""Each model against the minimum of its objective from a general-purpose optimiser."""

import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose
from plans import override_plan
from samples import create_exact_model, generate_blobs, generate_clusters
from scipy import sparse
from sklearn.metrics.pairwise import rbf_kernel

import twinsvm
from twinsvm import GEPSVM, IPTSVM, RSSVM, SSVM
from twinsvm.solvers.interface import Algorithm

TWINS = ["IPTSVM", "PTSVM", "RPTSVM", "LSPTSVM", "TWSVM", "TBSVM", "LSTSVM", "NPSVM", "GEPSVM"]
SPACES = [("linear", "implicit")] + [
    (kernel, kernel_map)
    for kernel in ("rbf", "poly", "laplacian", "exponential")
    for kernel_map in ("implicit", "empirical")
]


def make_problem(seed, model, **settings):
    """Return an estimator with random parameters, and weighted rows of a random shape."""
    rng = np.random.default_rng(seed)
    row_count, column_count = rng.integers(15, 70), rng.integers(2, 9)
    X, y = generate_blobs(row_count + 20, n_columns=column_count, seed=seed)
    X[1] = X[0]
    sampled_parameters = {
        "C": 2 ** rng.uniform(-3, 4, size=None if issubclass(model, SSVM) else 2),
        "C_own": 2 ** rng.uniform(-3, 4, size=2),
        "epsilon": rng.uniform(0, 0.5),
        "gamma": 2 ** rng.uniform(-2, 1) / column_count,
        "degree": 2,
        "coef0": 1.0,
        "theta": 2 ** rng.uniform(-1, 1),
        "tol": 1e-8,
    }
    if not issubclass(model, SSVM):
        sampled_parameters["class_weight"] = {0: 1, 1: rng.uniform(0.5, 2)}
    parameter_names = model().get_params()
    estimator = model(
        **{k: v for k, v in sampled_parameters.items() if k in parameter_names} | settings
    )
    return estimator, X[:row_count], y[:row_count], rng.uniform(0.2, 3, row_count), X[row_count:]


def assert_twin_is_optimal(estimator, X, y, weight, X_new, convert=np.asarray):
    estimator.set_params(decision="distance").fit(convert(X), y, weight)
    name, p = type(estimator).__name__, estimator.get_params()
    basis = estimator.predictor_.members[0].expansion.basis if p["n_landmarks"] else None
    objectives, distances = oracle.solve_twin(name, p, X, y, weight, X_new, basis)
    assert_allclose(estimator.objective_, objectives, rtol=1e-5)
    assert_allclose(estimator.distances(convert(X_new)), distances, atol=1e-3)
    assert_allclose(estimator.decision_function(convert(X_new)), distances @ [1, -1], atol=1e-3)


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize(("kernel", "kernel_map"), SPACES)
def test_twin_model_matches_oracle(name, kernel, kernel_map):
    seed = 10 * TWINS.index(name) + SPACES.index((kernel, kernel_map))
    assert_twin_is_optimal(
        *make_problem(seed, getattr(twinsvm, name), kernel=kernel, kernel_map=kernel_map)
    )


@pytest.mark.parametrize("seed", range(12))
@pytest.mark.parametrize("solver", ["auto", "sor"])
def test_iptsvm_matches_oracle_with_each_solver(seed, solver):
    kernel = ("linear", "rbf", "laplacian")[seed % 3]
    assert_twin_is_optimal(*make_problem(seed + 100, IPTSVM, kernel=kernel, solver=solver))


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("kernel_map", ["implicit", "empirical"])
def test_landmark_model_matches_oracle(name, kernel_map):
    settings = {"n_landmarks": 10, "kernel_map": kernel_map}
    assert_twin_is_optimal(*make_problem(7, getattr(twinsvm, name), **settings))


@pytest.mark.parametrize("name", sorted(oracle.CENTRED_MODELS))
@pytest.mark.parametrize(("kernel", "kernel_map"), SPACES[:3])
def test_multiple_directions_match_oracle(name, kernel, kernel_map):
    # With almost no ridge, a third direction magnifies the oracle's own error in the second.
    count = 2 if name == "PTSVM" else 3
    settings = {"kernel": kernel, "kernel_map": kernel_map, "n_directions": count, "tol": 1e-11}
    estimator, X, *rest = make_problem(4, getattr(twinsvm, name), **settings)
    assert X.shape[1] > 3
    assert_twin_is_optimal(estimator, X, *rest)


@pytest.mark.parametrize("name", TWINS)
@pytest.mark.parametrize("few_rows", [True, False])
def test_wide_sparse_fit_matches_oracle(name, few_rows):
    X = sparse.random_array((60, 300), density=0.03, random_state=0).toarray()
    y = np.arange(50) % 2
    X[:50, 0] = y
    estimator = getattr(twinsvm, name)(kernel="linear")
    vars(estimator).update({} if name == "GEPSVM" else {"tol": 1e-8})
    if not few_rows and name != "GEPSVM":  # Force the solvers of large problems.
        small_ridge = estimator.get_params().get("alpha", 1) < 1
        solver = Algorithm.PROXIMAL_NEWTON if small_ridge else Algorithm.SPARSE_DUAL
        unstored = {"stores_matrix": False, "eliminates": False}
        override_plan(estimator, solver=solver, conjugate_gradients=small_ridge, **unstored)
    assert_twin_is_optimal(estimator, X[:50], y, np.ones(50), X[50:], sparse.csr_array)


def assert_smooth_is_optimal(estimator, X, y, weight, X_new):
    objective, f = oracle.solve_smooth(estimator.get_params(), X, y, weight, X_new)
    assert_allclose(estimator.fit(X, y, weight).objective_, [objective], rtol=1e-5)
    assert_allclose(estimator.decision_function(X_new), f, atol=1e-3)


@pytest.mark.parametrize("smoothing", [None, 5.0])
@pytest.mark.parametrize(("kernel", "kernel_map"), SPACES)
def test_ssvm_matches_oracle(kernel, kernel_map, smoothing):
    settings = {"kernel": kernel, "kernel_map": kernel_map, "smoothing": smoothing}
    assert_smooth_is_optimal(*make_problem(SPACES.index((kernel, kernel_map)), SSVM, **settings))


@pytest.mark.parametrize("potential", ["l1-l2", "fair", "log-cosh"])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    "settings", [{}, {"smoothing": 3}, {"solver": "half-quadratic", "C": 0.7}], ids=str
)
def test_rssvm_matches_oracle(potential, kernel, settings):
    seed = len(potential) + len(settings)
    assert_smooth_is_optimal(
        *make_problem(seed, RSSVM, potential=potential, kernel=kernel, **settings)
    )


@pytest.mark.parametrize("solver", ["auto", "half-quadratic"])
def test_welsch_is_stationary_and_improves_on_ssvm(solver):
    settings = {"kernel": "linear", "C": 0.8}
    estimator, X, y, weight, _ = make_problem(
        3, RSSVM, potential="welsch", solver=solver, **settings
    )
    y[:5] = 1 - y[:5]  # On separable classes, a bounded penalty has no minimum.
    objective = oracle.build_smooth_objective(estimator.get_params(), X, y, weight)
    (value, gradient), (start, _) = (
        objective(np.append(fitted.coef_, fitted.intercept_))
        for fitted in (estimator.fit(X, y, weight), SSVM(**settings).fit(X, y, weight))
    )
    assert value == pytest.approx(estimator.objective_[0])
    assert value < start
    assert abs(gradient).max() < 2e-3


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize("solver", ["auto", "half-quadratic"])
def test_rssvm_objective_decreases_monotonically(solver):
    X, y = generate_blobs()
    path = [
        RSSVM(C=30, solver=solver, max_iter=n, tol=1e-12).fit(X, y).objective_[0]
        for n in range(1, 8)
    ]
    assert (np.diff(path) <= 0).all()
    assert path[-1] < path[0]


@pytest.mark.parametrize("smooth_model", [SSVM, RSSVM])
@pytest.mark.parametrize("C", [0.5, 200])
def test_conjugate_gradients_agree_with_factorisation(smooth_model, C):
    """A sigmoid kernel is indefinite, so it takes Newton's method."""
    X, y = generate_clusters(420)
    settings = {"C": C, "tol": 1e-8, "kernel": lambda A, B: np.tanh(A @ B.T / 20)}
    iterative = smooth_model(**settings).fit(X, y)
    direct = override_plan(smooth_model(**settings), conjugate_gradients=False).fit(X, y)
    assert iterative.solver_ == f"{direct.solver_} with conjugate gradients"
    assert_allclose(iterative.objective_, direct.objective_, rtol=1e-6)
    assert_allclose(iterative.decision_function(X), direct.decision_function(X), atol=1e-3)


def test_dual_and_primal_solvers_agree(model):
    """A linear kernel given as a function takes the kernel solvers; by name, the primal ones."""
    if model is RSSVM:
        pytest.skip("RSSVM has no implicit map")
    X, y = generate_blobs(150, n_classes=3)
    primal = create_exact_model(model, kernel="linear").fit(X, y)
    dual = create_exact_model(model, kernel=lambda A, B: A @ B.T, kernel_map="implicit").fit(X, y)
    assert_allclose(dual.objective_, primal.objective_, rtol=1e-6)
    assert_allclose(dual.decision_function(X), primal.decision_function(X), atol=1e-3)


@pytest.mark.parametrize("memory", [None, "8MB"])
@pytest.mark.parametrize("columns", [8, 220])
def test_working_sets_agree_with_the_primal_solver(columns, memory):
    """Several working sets, with and without a row cache. Degree 1 is the linear kernel."""
    X, y = generate_clusters(2600, columns)
    X /= np.sqrt(columns)
    primal = twinsvm.NPSVM(kernel="linear", tol=1e-8).fit(X, y)
    dual = twinsvm.NPSVM(kernel="poly", degree=1, gamma=1, tol=1e-4, memory=memory).fit(X, y)
    assert (dual.objective_ >= primal.objective_ * (1 - 1e-6)).all()
    assert_allclose(dual.objective_, primal.objective_, rtol=1e-4)


def test_default_tol_predictions_match_exact_solution():
    agreements = []
    for seed, estimator in enumerate([IPTSVM(), IPTSVM(kernel="linear"), SSVM(), RSSVM()]):
        X, y = generate_clusters(4000, seed=seed)
        approximate = estimator.fit(X[:1700], y[:1700]).predict(X[1700:])
        exact = estimator.set_params(tol=1e-8).fit(X[:1700], y[:1700]).predict(X[1700:])
        agreements.append(np.mean(approximate == exact))
    assert np.mean(agreements) >= 0.995


def test_float32_objective_matches_float64_evaluation():
    X, y = generate_clusters(2500)
    fitted = IPTSVM(gamma=0.05, C=2).fit(X, y)
    expansion, f = fitted.predictor_.members[0].expansion, fitted.transform(X)
    assert expansion.precision == "float32"
    K = rbf_kernel(expansion.basis, gamma=0.05)
    for side, coef in enumerate(expansion.coef.T):
        own, other = f[y == side, side], f[y != side, side]
        loss = np.maximum(abs(own) - 0.2, 0).sum() + np.maximum(1 - other, 0).sum()
        assert fitted.objective_[side] == pytest.approx(coef @ K @ coef / 2 + 2 * loss, rel=1e-4)
        assert own.mean() == pytest.approx(0, abs=1e-4)


def test_sampled_hessian_reaches_same_optimum():
    X, y = generate_clusters(9000)
    sampled = IPTSVM(n_landmarks=210, tol=1e-6).fit(X, y)
    unsampled = override_plan(IPTSVM(n_landmarks=210, tol=1e-6), samples_hessian=False).fit(X, y)
    assert_allclose(sampled.objective_, unsampled.objective_, rtol=2e-6)


def test_gepsvm_plane_is_positive_on_other_class():
    X, y = generate_blobs()
    fitted = GEPSVM(kernel="linear").fit(X, y)
    f = X @ fitted.coef_.T + fitted.intercept_
    assert f[y == 1, 0].mean() > 0
    assert f[y == 0, 1].mean() > 0


def test_outlier_scale_makes_bounded_loss_stationary():
    X, y = generate_blobs(200)
    X[:6], y[:6] = X[y == 1].mean(axis=0) * 6, 0
    fitted = SSVM(kernel="linear", outlier_scale=1.5, tol=1e-10).fit(X, y)
    u, signed = (
        np.append(fitted.coef_, fitted.intercept_),
        oracle.append_ones(X) * (2 * y - 1)[:, None],
    )
    z = np.maximum(1 - signed @ u, 0)
    assert abs(u - (z * np.exp(-((z / 1.5) ** 2))) @ signed).max() < 0.01 * abs(z @ signed).max()


@pytest.mark.parametrize("robust_model", [SSVM, RSSVM, IPTSVM, twinsvm.TBSVM])
def test_outlier_scale_limits_effect_of_mislabelled_outliers(robust_model):
    X, y = generate_blobs(1300, standard_deviation=0.7)
    X_train, noisy_labels = X[:300].copy(), y[:300].copy()
    X_train[:12], noisy_labels[:12] = 8 * (X[y == 1].mean(axis=0) - X.mean(axis=0)) + X[:12], 0
    plain, robust = (
        robust_model(kernel="linear", outlier_scale=scale)
        .fit(X_train, noisy_labels)
        .score(X[300:], y[300:])
        for scale in (None, 1.0)
    )
    assert robust > max(plain + 0.01, 0.95)


def test_kmeans_landmarks_give_lower_objective_than_sampled():
    X, y = generate_clusters(4000, 20)
    centres = SSVM(kernel_map="implicit", n_landmarks=40).fit(X, y)
    # Sparse rows are never replaced by centres.
    sampled = SSVM(kernel_map="implicit", n_landmarks=40).fit(sparse.csr_array(X), y)
    assert centres.objective_[0] < 0.95 * sampled.objective_[0]
