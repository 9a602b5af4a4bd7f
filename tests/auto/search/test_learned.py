import numpy as np
import pytest
from scipy import sparse, stats
from scipy.spatial.distance import cdist
from sklearn.ensemble import HistGradientBoostingRegressor
from sklearn.metrics import root_mean_squared_error

from twinsvm import AutoSVM, AutoSVR
from twinsvm.auto.search.learned.basis import AdditiveBasis, BlockKind
from twinsvm.auto.search.learned.landmarks import compute_centres
from twinsvm.auto.search.learned.likelihood import build_kernel, compute_likelihood_gradient
from twinsvm.auto.search.learned.solve import (
    LandmarkFeatures,
    solve_exact_ridge,
    solve_landmark_ridge,
)
from twinsvm.runtime.resources import SERIAL

FEATURE_COLUMNS = np.array([0, 1, 2, 2, 2, 3])


def generate_table(row_count, seed=0):
    """A number, a count with a point mass, three indicators of one category, and noise."""
    rng = np.random.default_rng(seed)
    number, count = rng.normal(size=row_count), rng.integers(30, size=row_count)
    indicators = rng.integers(3, size=(row_count, 1)) == np.arange(3)
    X = np.column_stack([number, count / 10, indicators, rng.normal(size=row_count)])
    y = np.sin(2 * number) + 2 * (count == 12) + number * indicators[:, 0]
    return X, y + 0.2 * rng.normal(size=row_count)


def compute_kernel_matrix(kernel, A, B):
    """Return the kernel in float64, with SciPy's distances."""
    (a_features, a_warped), (b_features, b_warped) = map(kernel.transform_rows, (A, B))
    laplacian = kernel.laplacian_amplitude * np.exp(-cdist(a_warped, b_warped, "cityblock"))
    return a_features.astype(float) @ b_features.T + laplacian


@pytest.fixture(scope="module")
def problem():
    X, y = generate_table(120)
    basis = AdditiveBasis.from_rows(X, FEATURE_COLUMNS, ramp_count=18, max_width=1000)
    rng = np.random.default_rng(1)
    logarithms = rng.normal(size=len(basis.block_kinds) + 4 + len(BlockKind) + 3) / 2
    return basis, logarithms, X, np.column_stack([y, y**2]), rng.uniform(0.5, 2, len(y))


def test_additive_blocks_are_centred_with_unit_variance(problem):
    basis, _, X, _, _ = problem
    features = basis.compute_additive_features(X)
    assert sorted(basis.block_kinds) == [0, 0, 0, 1, 1, 1, 2, 3]
    np.testing.assert_allclose(features.mean(axis=0), 0, atol=1e-5)
    np.testing.assert_allclose(np.bincount(basis.block_indices, features.var(axis=0)), 1, atol=0.03)


def test_additive_basis_respects_max_width():
    X = np.random.default_rng(0).normal(size=(200, 40))
    basis = AdditiveBasis.from_rows(X, np.arange(40), ramp_count=64, max_width=200)
    assert 80 < basis.tables.shape[1] <= 200


def test_likelihood_gradient_matches_finite_differences(problem):
    basis, logarithms, X, targets, weights = problem

    def compute_likelihood(logarithms):
        kernel = build_kernel(basis, logarithms)
        covariance = compute_kernel_matrix(kernel, X, X) + np.diag(kernel.noise_variance / weights)
        return stats.multivariate_normal(cov=covariance).logpdf(targets.T).sum()

    steps = 0.01 * np.eye(len(logarithms))
    expected = [
        compute_likelihood(logarithms + h) - compute_likelihood(logarithms - h) for h in steps
    ]
    batch = basis.compute_additive_features(X), basis.grid.interpolate(basis.warp, X)
    gradient = compute_likelihood_gradient(
        build_kernel(basis, logarithms), *batch, targets, weights
    )
    np.testing.assert_allclose(gradient, np.array(expected) / 0.02, rtol=0.01, atol=0.01)


@pytest.mark.parametrize("uses_landmarks", [False, True])
def test_ridge_matches_closed_form(problem, uses_landmarks):
    basis, logarithms, X, targets, weights = problem
    kernel, X_test = build_kernel(basis, logarithms), generate_table(50, seed=2)[0]
    constant = 1e6 * uses_landmarks
    if uses_landmarks:  # With every row as a landmark, and an unpenalised intercept.
        features = LandmarkFeatures(kernel, X)
        expansion = solve_landmark_ridge(features, X, targets, weights, [1, 4], SERIAL)
    else:
        expansion = solve_exact_ridge(kernel, X, targets, weights, [1, 4], SERIAL)
    K, K_test = (compute_kernel_matrix(kernel, rows, X) + constant for rows in (X, X_test))
    means, noise = np.average(targets, 0, weights), np.diag(kernel.noise_variance / weights)
    expected = [K_test @ np.linalg.solve(K + r * noise, targets - means) + means for r in (1, 4)]
    np.testing.assert_allclose(expansion.evaluate(X_test, SERIAL), np.hstack(expected), atol=2e-3)


@pytest.mark.parametrize(("count", "expected_count"), [(7, 7), (500, 60)])
def test_centres_are_never_training_rows(problem, count, expected_count):
    basis, _, X, _, _ = problem
    centres = compute_centres(np.tile(X, (3, 1)), basis.grid, basis.warp, count)
    assert len(centres) == expected_count
    assert cdist(centres, X).min() > 0.02


def test_regression_beats_boosting_on_irregular_additive_effects():
    (X, y), (X_test, y_test) = generate_table(500), generate_table(1000, seed=1)
    model = AutoSVR().fit(X, y)
    peer = HistGradientBoostingRegressor().fit(X, y)
    error, peer_error = (root_mean_squared_error(y_test, m.predict(X_test)) for m in (model, peer))
    assert model.leaderboard_["kernel"][0] == "learned"
    assert error < min(0.3, 0.8 * peer_error)


@pytest.mark.parametrize("sign", [1, -1])
def test_regression_fits_square_root_of_either_long_tail(sign):
    X = np.random.default_rng(0).random((500, 4))
    y = sign * (X**3).sum(axis=1) ** 2
    model = AutoSVR().fit(X[:300], y[:300])
    assert model.leaderboard_["model"][0] == "SSVR on √y"
    assert model.score(X[300:], y[300:]) > 0.98


def test_regression_recovers_linear_law_with_little_noise():
    rng = np.random.default_rng(0)
    X = rng.uniform(-1.7, 1.7, size=(600, 12)).round(1)
    y = X @ rng.normal(size=12) + 0.05 * rng.normal(size=600)
    model = AutoSVR(cv=2).fit(X[:300], y[:300])
    assert (model.predict(X[300:]) - y[300:]).std() < 0.06


def test_classification_uses_learned_kernel_where_it_is_best(monkeypatch):
    monkeypatch.setattr("twinsvm.auto.search.successive_halving._MIN_LEARNED_CLASS_ROWS", 0)
    X, y = generate_table(1500)
    labels = y > 0.3
    model = AutoSVM(cv=2).fit(X[:800], labels[:800])
    assert model.leaderboard_["kernel"][0] == "learned"
    assert model.score(X[800:], labels[800:]) > 0.8


def test_landmarks_classify_three_classes():
    X, y = generate_table(1000)
    labels = np.digitize(y, [-0.5, 0.7])
    model = AutoSVM(cv=2, n_landmarks=40).fit(X[:500], labels[:500])
    assert model.score(X[500:], labels[500:]) > 0.75


def test_landmarks_on_sparse_table_give_linear_model():
    X = sparse.random_array((200, 3000), density=0.005, rng=0, format="csr")
    model = AutoSVM(n_landmarks=20).fit(X, np.arange(200) % 2)
    assert set(model.leaderboard_["kernel"]) == {"linear"}
