"""Labels, weights and numbers that have broken other SVM libraries, for every estimator."""

import tracemalloc
import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import one_model_per_plan
from samples import create_exact_model, generate_blobs, generate_clusters
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import ConvergenceWarning

from twinsvm import IPTSVM, SSVM, load, save

both_kernels = pytest.mark.parametrize("kernel", ["rbf", "linear"])


@pytest.mark.parametrize(
    "labels",
    [
        [1, 2],
        [-1, 1],
        [False, True],
        ["no", "yes"],
        [0.0, 3.0],
        pd.Categorical(["a", "b"]),
        pd.cut([0, 1], 2),
    ],
    ids=str,
)
@pytest.mark.parametrize("model", [IPTSVM, SSVM])
def test_predict_preserves_label_dtype(model, labels):
    X, y = generate_blobs()
    given = pd.Series(labels).iloc[y]
    predicted = model().fit(X, given).predict(X)
    assert predicted.dtype == np.asarray(given).dtype
    assert_array_equal(predicted, np.asarray(labels)[model().fit(X, y).predict(X)])


@pytest.mark.parametrize(
    "labels",
    [np.array(["no", "yes"], np.dtypes.StringDType()), pd.cut([0.5, 1.5], [0, 1, 2])],
    ids=["StringDType", "pd.cut"],
)
def test_extension_labels_fit_score_and_save(labels, tmp_path):
    X, y = generate_blobs()
    fitted, reference = IPTSVM().fit(X, labels[y]), IPTSVM().fit(X, y)
    save(fitted, tmp_path / "model")
    loaded = load(tmp_path / "model")
    assert loaded.predict(X).tolist() == list(labels[reference.predict(X)])
    assert loaded.score(X, labels[y]) == reference.score(X, y)


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (np.ones(90), "one class"),
        (np.linspace(0, 1, 90), "continuous"),
        (np.r_[np.nan, np.arange(89) % 2], "NaN"),
        (np.array(["a", "b", None] * 30), "missing labels"),
    ],
)
@pytest.mark.parametrize("model", [IPTSVM, SSVM])
def test_fit_rejects_invalid_labels(model, labels, message):
    with pytest.raises(ValueError, match=message):
        model().fit(generate_blobs()[0], labels)


@both_kernels
def test_fit_accepts_single_row_class(model, kernel):
    X, y = generate_blobs()
    X[0], y[0] = 9, 2
    fitted = model(kernel=kernel).fit(X, y)
    assert np.isfinite(fitted.decision_function(X)).all()
    assert fitted.score(X, y) > 0.6


@both_kernels
def test_sample_weight_equals_repetition(model, kernel):
    X, y = generate_blobs(n_classes=3)
    weight = np.arange(len(y)) % 4
    weighted = model(kernel=kernel).fit(X, y, weight)
    repeated = model(kernel=kernel).fit(X.repeat(weight, axis=0)[::-1], y.repeat(weight)[::-1])
    assert_allclose(weighted.decision_function(X), repeated.decision_function(X), atol=1e-9)


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("classes", [3, 4])
def test_zero_weight_class_is_never_predicted(model, multi_class, classes):
    X, y = generate_blobs(n_classes=classes)
    weighted = model(multi_class=multi_class).fit(X, y, y != 1)
    without = model(multi_class=multi_class).fit(X[y != 1], y[y != 1])
    assert weighted.classes_.tolist() == list(range(classes))
    assert_array_equal(weighted.predict(X), without.predict(X))
    if hasattr(model, "class_weight"):
        assert 1 not in model(multi_class=multi_class, class_weight={1: 0}).fit(X, y).predict(X)


def test_class_weight_applies_to_every_pair(model):
    if not hasattr(model, "class_weight"):
        pytest.skip("A weight on a whole class would cancel in this model's objective.")
    X, y = generate_blobs(n_classes=3)
    by_class = create_exact_model(model, gamma=0.2, class_weight={1: 3, 2: 0.5}).fit(X, y)
    by_row = create_exact_model(model, gamma=0.2).fit(X, y, np.array([1, 3, 0.5])[y])
    assert_allclose(by_class.objective_, by_row.objective_, rtol=1e-7)


def test_balanced_weights_and_gamma_scale_match_formulas():
    X, y = generate_blobs()
    y = (y == 1) & (np.arange(90) < 40)
    weights = {label: len(y) / 2 / np.sum(y == label) for label in (False, True)}
    by_name = create_exact_model(IPTSVM, class_weight="balanced").fit(X, y)
    explicit = create_exact_model(IPTSVM, class_weight=weights, gamma=1 / (4 * X.var())).fit(X, y)
    assert_allclose(by_name.objective_, explicit.objective_, rtol=1e-8)


def test_fit_is_independent_of_row_order(model):
    X, y = generate_blobs(200, n_classes=3)
    order = np.argsort(y)
    shuffled = create_exact_model(model, n_landmarks=15).fit(X, y)
    by_class = create_exact_model(model, n_landmarks=15).fit(X[order], y[order])
    assert_allclose(by_class.objective_, shuffled.objective_, rtol=1e-7)


def test_landmarks_are_stratified_and_weighted():
    X, y = generate_blobs(400)
    X[:, 0], weight = np.arange(400), np.where(np.arange(400) < 200, 1e-6, 1.0 + 2 * y)
    basis = IPTSVM(n_landmarks=40).fit(X, y, weight).predictor_.members[0].expansion.basis
    rows = basis[:, 0].astype(int)
    assert len(set(rows)) == 40
    assert rows.min() >= 200
    assert y[rows].mean() == pytest.approx(0.75, abs=0.06)


@pytest.mark.parametrize("rows", [90, 1100])
@one_model_per_plan
def test_predictions_are_invariant_to_affine_features(model, rows):
    X, y = generate_blobs(rows)
    expected = model().fit(X, y).predict(X)
    for changed in (X * 1e6, X + 1e6):
        assert np.mean(model().fit(changed, y).predict(changed) == expected) > 0.997


@pytest.mark.parametrize(
    "settings",
    [{}, {"kernel": "linear"}, {"gamma": 1.0}, {"kernel": "poly", "degree": 7, "gamma": 4000}],
    ids=str,
)
def test_badly_scaled_features_give_finite_model_or_error(model, settings):
    X, y = (array[::5] for array in load_iris(return_X_y=True))
    X[:, 0] *= 1 if "degree" in settings else 1e6
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        try:
            outcome = np.isfinite(model(**settings).fit(X, y).decision_function(X)).all()
        except ValueError as error:
            outcome = "Standardise" in str(error)
    assert outcome


def make_degenerate_data(kind):
    X, y = generate_blobs(40)
    return {
        "constant columns": (np.column_stack([X, np.ones(40), np.zeros(40)]), y),
        "all constant": (np.ones_like(X), y),
        "all zero": (np.zeros_like(X), y),
        "opposite labels": (np.vstack([X, X]), np.r_[y, 1 - y]),
        "wide": (np.random.default_rng(0).normal(size=(40, 400)), y),
        "same mean": (np.vstack([X, -X]), np.r_[y, y]),
    }[kind]


@both_kernels
@pytest.mark.parametrize(
    "kind", ["constant columns", "all constant", "all zero", "opposite labels", "wide", "same mean"]
)
def test_degenerate_data_gives_finite_model(model, kernel, kind):
    X, y = make_degenerate_data(kind)
    assert np.isfinite(model(kernel=kernel).fit(X, y).decision_function(X)).all()


@both_kernels
@one_model_per_plan
def test_fit_accepts_any_layout_without_mutation(model, kernel, tmp_path):
    X, y = generate_blobs()
    X = (4 * X).round()
    np.save(tmp_path / "X.npy", X)
    mapped = np.load(tmp_path / "X.npy", mmap_mode="r")
    expected = model(kernel=kernel).fit(X, y).predict(X)
    for other in (X.astype(np.float32), X.astype(int), np.asfortranarray(X), mapped, X.tolist()):
        assert_array_equal(model(kernel=kernel).fit(other, y).predict(other), expected)
        assert_array_equal(other, mapped)


@pytest.mark.parametrize("kernel", ["rbf", "linear", "poly", "laplacian", "exponential"])
@one_model_per_plan
def test_sparse_input_matches_dense(model, kernel):
    X, y = generate_blobs(60, n_classes=3)
    X[abs(X) < 0.7], X[5] = 0, 0
    expected = create_exact_model(model, kernel=kernel).fit(X, y)
    canonical = sparse.csr_array(X)
    reversed_columns = sparse.csr_array(X[:, ::-1])
    unsorted = sparse.csr_matrix(
        (reversed_columns.data, 3 - reversed_columns.indices, reversed_columns.indptr), X.shape
    )
    wide = sparse.csr_array(
        (canonical.data, canonical.indices.astype("i8"), canonical.indptr.astype("i8"))
    )
    for matrix in (canonical.tocsc(), unsorted, wide):
        fitted = create_exact_model(model, kernel=kernel).fit(matrix, y)
        assert_allclose(fitted.objective_, expected.objective_, rtol=1e-6)
        assert_array_equal(fitted.predict(matrix), expected.predict(X))
    assert_allclose(fitted.decision_function(X), expected.decision_function(canonical), atol=1e-3)
    assert not unsorted.has_sorted_indices


@both_kernels
@one_model_per_plan
def test_sparse_input_is_not_densified(model, kernel):
    """Dense, this would take 960 MB."""
    random, y = np.random.default_rng(0), np.arange(600) % 2
    columns = np.column_stack([y, random.integers(2, 200_000, (600, 4))]).ravel()
    X = sparse.csr_array((np.ones(3000), columns, np.arange(0, 3001, 5)), (600, 200_000))

    model(kernel=kernel).fit(X[:20], y[:20])
    tracemalloc.start()
    score = model(kernel=kernel).fit(X, y).score(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 150e6
    assert score > 0.9


@pytest.mark.parametrize(("value", "message"), [(np.nan, "NaN"), (np.inf, "infinity")])
def test_non_finite_features_are_rejected(model, value, message):
    X, y = generate_blobs()
    fitted = model().fit(X, y)
    X[3, 1] = value
    for call in (fitted.predict, lambda X: model().fit(X, y)):
        with pytest.raises(ValueError, match=message):
            call(X)


@one_model_per_plan
def test_single_row_scores_match_batch(model):
    X, y = generate_clusters(1200)
    fitted = model(n_landmarks=None if model is IPTSVM else 60).fit(X, y)
    single_row_scores = [fitted.decision_function(X[[row]])[0] for row in range(5)]
    assert_allclose(single_row_scores, fitted.decision_function(X)[:5], atol=1e-4)
    assert np.isfinite(fitted.decision_function(X[:2] * 1e200)).all()


def test_huge_duplicate_column_does_not_stall_solver():
    X, y = generate_clusters(300)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        large, huge = (
            SSVM(kernel="linear").fit(np.c_[X, size * X[:, [0, 0]]], y) for size in (1e4, 1e10)
        )
    assert_allclose(huge.objective_, large.objective_, rtol=1e-4)


@pytest.mark.parametrize(("n_rows", "size"), [(200, 10), (200, 100), (450, 10), (450, 1000)])
def test_huge_polynomial_kernel_converges_or_warns(n_rows, size):
    """Larger features cost smaller weights, so their least objective is no higher."""
    X, y = generate_clusters(n_rows)
    X /= X.std()
    model = SSVM(kernel="poly", degree=2, gamma=1, coef0=0)
    bound = model.fit(X, y).objective_[0]
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        reached = model.fit(size * X, y).objective_[0]
    assert reached < 1.001 * bound or (caught and size > 10)


def test_huge_wide_features_give_convergence_warning():
    random = np.random.default_rng(0)
    with pytest.warns(ConvergenceWarning, match="Standardise"):
        SSVM(kernel="linear").fit(1e7 * random.lognormal(size=(40, 1500)), np.arange(40) % 2)
