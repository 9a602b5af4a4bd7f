"""`SSVR` against cvxpy and scikit-learn's regressors, and with the rest of the package."""

import dask.array as da
import numpy as np
import oracle
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import (
    SPACES,
    assert_fast_path_matches_grid_search,
    compute_fingerprint,
    compute_oracle_features,
    make_weighted_problem,
)
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.kernel_ridge import KernelRidge
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVR, LinearSVR
from sklearn.utils.estimator_checks import check_estimator

import twinsvm
from twinsvm import IPTSVM, SSVR, AutoSVM, PathSearchCV, Prepared, compare


def make_regression_problem(seed=0):
    X, _, weight = make_weighted_problem(seed)
    X[3] = X[2]
    y = np.sin(X[:, 0]) + X[:, 1] + np.random.default_rng(seed).normal(0, 0.3, len(X))
    y[1] = y[0]  # Rows 0 and 1 can be merged. Rows 2 and 3 differ in their targets alone.
    return X, y, weight


@pytest.mark.parametrize(("seed", "space"), list(enumerate(SPACES)), ids=str)
@pytest.mark.parametrize("smoothing", [None, 5.0])
def test_ssvr_matches_oracle(seed, space, smoothing):
    X, y, weight = make_regression_problem(seed)
    random = np.random.default_rng(seed)
    drawn = {"C": 2 ** random.uniform(-2, 4), "epsilon": random.uniform(0, 0.5)}
    model = SSVR(gamma=0.2, smoothing=smoothing, tol=1e-10, **drawn, **space).fit(X, y, weight)
    F, _ = compute_oracle_features(model, X)
    mean = np.average(y, weights=weight)
    u, minimum = oracle.solve_ssvr(model.get_params(), F, y - mean, weight)
    assert_allclose(model.objective_, [minimum], rtol=1e-6)
    assert_allclose(model.predict(X), oracle.append_ones(F) @ u + mean, atol=1e-3)


@pytest.mark.parametrize("convert", [np.asarray, sparse.csr_array, da.from_array])
def test_linear_ssvr_matches_linear_svr_on_centred_target(convert):
    X, y, weight = make_regression_problem()
    y -= np.average(y, weights=weight)
    model = SSVR(kernel="linear", C=3, tol=1e-10).fit(convert(X), y, weight)
    peer = LinearSVR(loss="squared_epsilon_insensitive", C=1.5, epsilon=0.1, dual=False, tol=1e-10)
    peer.fit(X, y, weight)
    assert_allclose(model.coef_, peer.coef_, atol=1e-5, strict=True)
    assert_allclose(model.intercept_, peer.intercept_, atol=1e-5, strict=True)
    assert_allclose(model.predict(convert(X)), peer.predict(X), atol=1e-5)


def test_ssvr_without_epsilon_matches_kernel_ridge():
    X, y = make_friedman1(2000, noise=1, random_state=0)
    K = rbf_kernel(X, gamma=0.5)
    peer = KernelRidge(alpha=0.25, kernel="precomputed").fit(K + 1, y - y.mean())
    expected = peer.predict(K + 1) + y.mean()
    model = SSVR(C=4, epsilon=0, gamma=0.5).fit(X, y)
    assert not hasattr(model, "coef_")
    assert np.std(model.predict(X) - expected) < 0.005 * y.std()
    precomputed = SSVR(C=4, epsilon=0, kernel="precomputed").fit(K, y)
    assert np.std(precomputed.predict(K) - expected) < 0.005 * y.std()


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"smoothing": 5.0}], ids=str)
def test_ssvr_passes_estimator_checks(settings):
    check_estimator(SSVR(**settings), on_skip=None)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_ssvr_predicts_mean_when_targets_are_within_epsilon(kernel):
    X, y, _ = make_regression_problem()
    y = 0.01 * np.tanh(y)
    assert_allclose(SSVR(kernel=kernel).fit(X, y).predict(X), y.mean(), rtol=1e-12)


@pytest.mark.parametrize("space", SPACES[:5], ids=str)
@pytest.mark.parametrize("offset", [2000, -1e9])
def test_ssvr_is_equivariant_to_target_offset(space, offset):
    X, y, weight = make_regression_problem()
    model = SSVR(tol=1e-10, **space)
    expected = model.fit(X, y, weight).predict(X)
    assert_allclose(model.fit(X, y + offset, weight).predict(X) - offset, expected, atol=1e-4)


def test_ssvr_matches_svr_on_target_far_from_zero():
    X, y = make_friedman1(1200, noise=1, random_state=0)
    X, y = (X - 0.5) / X.std(), y + 2000
    score, peer_score = (m.fit(X[:800], y[:800]).score(X[800:], y[800:]) for m in (SSVR(), SVR()))
    assert score > peer_score - 0.02 > 0.7


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"smoothing": 5.0}], ids=str)
@pytest.mark.parametrize("scale", [1e-6, 1e9])
def test_scale_target_params_scales_predictions(settings, scale):
    X, y, weight = make_regression_problem()
    expected = SSVR(**settings).fit(X, y, weight).predict(X)
    scaled = SSVR(**settings)._scale_target_params(scale).fit(X, scale * y, weight)
    assert_allclose(scaled.predict(X) / scale, expected, atol=0.01)


@pytest.mark.parametrize(
    ("y", "weight", "message"),
    [
        (["a", "b", "c"], None, "y of numbers"),
        ([1, None, 3], None, "NaN"),
        ([1, np.inf, 3], None, "infinity"),
        ([1, 2], None, "inconsistent numbers of samples"),
        ([1, 2, 3], [0, 0, 0], "weights are zero"),
    ],
)
def test_ssvr_rejects_invalid_targets(y, weight, message):
    with pytest.raises(ValueError, match=message):
        SSVR().fit([[0], [1], [2]], y, weight)


@pytest.mark.parametrize("scoring", [None, "neg_mean_absolute_error", compute_fingerprint])
def test_path_search_matches_grid_search_for_ssvr(scoring):
    X, y, weight = make_regression_problem()
    grid = [{"C": [0.3, 3], "epsilon": [0, 0.3], "smoothing": [None, 4]}, {"n_landmarks": [9]}]
    options = {"scoring": scoring, "return_train_score": True}
    assert_fast_path_matches_grid_search(
        SSVR(tol=1e-10), grid, X, y, {"sample_weight": weight}, **options
    )


def test_path_search_accepts_pipeline_and_integer_target():
    X, y, _ = make_regression_problem()
    pipeline, grid = make_pipeline(StandardScaler(), SSVR(tol=1e-10)), {"ssvr__C": [0.3, 3]}
    assert_fast_path_matches_grid_search(pipeline, grid, X, y.round().astype(int))


def test_path_search_falls_back_for_overridden_predict():
    class Clipped(SSVR):
        def predict(self, X):
            return super().predict(X).clip(0)

    search = PathSearchCV(Clipped(), {"C": [1]}, cv=2).fit(*make_regression_problem()[:2])
    assert search.fallback_reason_ == "Clipped has its own predict."


@pytest.mark.parametrize("space", SPACES[:4], ids=str)
def test_ssvr_supports_save_and_gpu(fake_gpu, space, tmp_path):
    X, y, weight = make_regression_problem()
    model = SSVR(tol=1e-10, **space).fit(X, y, weight)
    twinsvm.save(model, tmp_path / "model")
    assert_array_equal(twinsvm.load(tmp_path / "model").predict(X), model.predict(X))
    on_gpu = fake_gpu.asarray(X), fake_gpu.asarray(y)
    gpu = SSVR(tol=1e-10, device="cuda", **space).fit(*on_gpu, weight)
    assert gpu.score(*on_gpu) == pytest.approx(model.score(X, y), abs=1e-4)


def test_prepared_ssvr_learns_text_and_high_cardinality_category(tmp_path):
    random, n_rows = np.random.default_rng(0), 2400
    shop, mood = random.integers(150, size=n_rows), random.integers(2, size=n_rows)
    noise_words = [f"word{i}" for i in range(200)]
    reviews = [" ".join([*random.choice(noise_words, 8), ("awful", "lovely")[m]]) for m in mood]
    size = random.normal(size=n_rows)
    table = pd.DataFrame({"size": size, "shop": [f"shop {s}" for s in shop], "review": reviews})
    table.loc[::50, "size"] = np.nan
    y = size + random.normal(size=150)[shop] + 2 * mood + random.normal(0, 0.1, n_rows)

    model = Prepared(SSVR()).fit(table[:2000], y[:2000])
    assert [column.kind for column in model.preparation_.columns] == ["number", "category", "text"]
    assert model.score(table[2000:], y[2000:]) > 0.9  # Each column is a third of the variance.
    twinsvm.save(model, tmp_path / "model")
    assert_array_equal(twinsvm.load(tmp_path / "model").predict(table), model.predict(table))


@pytest.mark.parametrize("classifier", [IPTSVM(), Prepared(IPTSVM()), AutoSVM()], ids=str)
@pytest.mark.parametrize("y", [np.linspace(0, 1, 3000), 7 * np.arange(3000)], ids=["real", "whole"])
def test_classifier_error_suggests_ssvr_for_numeric_target(classifier, y):
    with pytest.raises(ValueError, match=r"twinsvm\.SSVR"):
        classifier.fit(np.random.default_rng(0).normal(size=(3000, 2)), y)


def test_ssvr_is_not_listed_as_classifier():
    with pytest.raises(ValueError, match=r"no model 'ssvr'.*tpmsvm"):
        compare(["ssvr"], ["example:iris"])


@pytest.mark.parametrize("records", [{"a": 1}, [{"a": 1}]])
def test_plain_model_refuses_records(records):
    with pytest.raises(ValueError, match="Wrap this one in Prepared"):
        SSVR().fit([[0], [1]], [0, 1]).predict(records)
