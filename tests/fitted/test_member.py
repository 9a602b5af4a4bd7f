"""A row's decision value is the same alone, in a batch, and in an independent float64 sum."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.spatial.distance import cdist

import twinsvm
from twinsvm import IPTSVM, AutoSVM
from twinsvm.fitted.member import Expansion
from twinsvm.kernels.kernel import Kernel
from twinsvm.runtime.resources import SERIAL

MAX_ERROR = 0.01  # As a fraction of the standard deviation of the decision values.
METRICS = {"rbf": "sqeuclidean", "laplacian": "cityblock", "exponential": "euclidean"}


def generate_noisy_rows(row_count, column_count=4, class_count=2, seed=0):
    """Return heavily overlapping classes, whose coefficients are large and cancel."""
    random = np.random.default_rng(seed)
    X = random.normal(size=(row_count, column_count))
    latent = X[:, 0] + 2 * random.normal(size=row_count)
    return X, np.digitize(latent, np.quantile(latent, np.arange(1, class_count) / class_count))


def evaluate_in_float64(expansion, X):
    kernel = expansion.kernel
    if kernel.kind == "linear":
        return X @ expansion.coef + expansion.offsets
    if kernel.kind == "poly":
        K = (kernel.gamma * X @ expansion.basis.T + kernel.coef0) ** kernel.degree
    else:
        K = np.exp(-kernel.gamma * cdist(X, expansion.basis, METRICS[kernel.kind]))
    values, bounds = np.tile(expansion.offsets, (len(X), 1)), expansion.segments
    for start, stop, columns in zip(bounds[:-1], bounds[1:], expansion.columns, strict=True):
        values[:, columns] += K[:, start:stop] @ expansion.coef[start:stop]
    return values


def assert_independent_of_batch(evaluate, X, expected):
    """Compare single rows, small batches and the full batch with `expected`."""
    tolerance = MAX_ERROR * expected.std(axis=0) + 1e-12
    for batch_size, row_count in ((1, 20), (5, 20), (20, 100), (len(X), len(X))):
        batches = np.split(X[:row_count], row_count // batch_size)
        errors = abs(np.concatenate([evaluate(batch) for batch in batches]) - expected[:row_count])
        assert (errors.max(axis=0) <= tolerance).all(), f"{batch_size=}"


def test_decision_function_is_independent_of_batch_with_large_coefficients():
    model = IPTSVM(C=100).fit(*generate_noisy_rows(5000))
    (member,), (X, _) = model.predictor_.members, generate_noisy_rows(500, seed=1)
    expected = member.rule.compute_scores(evaluate_in_float64(member.expansion, X))
    assert_independent_of_batch(model.decision_function, X, expected)
    assert [model.predict(row[None])[0] for row in X[:100]] == model.predict(X)[:100].tolist()


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.filterwarnings("ignore:TPMSVM cannot")
@settings(max_examples=4)
@given(
    name=st.sampled_from(twinsvm.PLAIN_CLASSIFIERS),
    kernel=st.sampled_from([*METRICS, "poly", "linear"]),
    C=st.sampled_from([1, 10, 100, 1000]),
    class_count=st.sampled_from([2, 3]),
    n_landmarks=st.sampled_from([None, None, 200]),
)
@example(name="IPTSVM", kernel="rbf", C=1000, class_count=2, n_landmarks=None)
@example(name="IPTSVM", kernel="poly", C=10, class_count=2, n_landmarks=None)
@example(name="IPTSVM", kernel="rbf", C=100, class_count=8, n_landmarks=None)
@example(name="NPSVM", kernel="laplacian", C=100, class_count=2, n_landmarks=None)
def test_planes_are_independent_of_batch(name, kernel, C, class_count, n_landmarks):
    model = getattr(twinsvm, name)(kernel=kernel)
    parameters = {"C": C, "n_landmarks": None if kernel == "linear" else n_landmarks}
    model.set_params(**{key: parameters[key] for key in parameters.keys() & model.get_params()})
    model.fit(*generate_noisy_rows(1100, 4, class_count))  # Smaller tables always use float64.
    (member,), (X, _) = model.predictor_.members, generate_noisy_rows(600, seed=1)
    expected = evaluate_in_float64(member.expansion, X)
    assert_independent_of_batch(lambda rows: member.expansion.evaluate(rows, SERIAL), X, expected)
    if class_count == 2:  # With more classes a score counts votes, so it is discontinuous.
        expected = member.rule.compute_scores(expected)
        assert_independent_of_batch(model.decision_function, X, expected)


def test_auto_svm_probabilities_are_independent_of_batch():
    model, (X, _) = AutoSVM(cv=2).fit(*generate_noisy_rows(300)), generate_noisy_rows(600, seed=1)
    assert_independent_of_batch(model.predict_proba, X, model.predict_proba(X))


def build_expansion(basis, coef, kind="rbf", gamma=0.25):
    return Expansion(
        kernel=Kernel(kind, gamma),
        basis=basis,
        coef=coef[:, None],
        segments=np.array([0, len(basis)]),
        columns=np.zeros((1, 1), np.intp),
        offsets=np.zeros(1),
        precision="float64",
    )


def test_select_precision_depends_on_cancellation_and_not_on_scale():
    X, y = generate_noisy_rows(4000)
    expansion = build_expansion(X, 2.0 * y - 1)
    assert expansion.select_precision().precision == "float32"
    assert replace(expansion, coef=1e6 * expansion.coef).select_precision().precision == "float32"
    nearly_cancelling = build_expansion(np.vstack([X, X + 1e-6]), np.repeat([1.0, -1.0], len(X)))
    assert nearly_cancelling.select_precision().precision == "float64"


def test_select_precision_keeps_outlier_accurate():
    """An RBF value's float32 error grows with the squared norms in its exponent."""
    X, y = generate_noisy_rows(2000)
    X[1] = 3000.3
    expansion, neighbours = build_expansion(X, 2.0 * y - 1), X[1] + X[2:50] / 4
    values = expansion.select_precision().evaluate(neighbours, SERIAL)
    assert_allclose(values, evaluate_in_float64(expansion, neighbours), atol=1e-3)


@pytest.mark.parametrize(
    ("kind", "gamma", "depth"),
    [
        ("rbf", 0.25, 4),
        ("rbf", 1e-4, 4),
        ("rbf", 0.01, 100),
        ("laplacian", 1e-4, 40),
        ("laplacian", 0.01, 100),
        ("exponential", 0.3, 10),
    ],
)
@pytest.mark.parametrize("weights", [(1.0, -1.0), (1 / 3, -1 / 3), (0.1, 0.1)], ids=str)
def test_select_precision_estimates_float32_error(kind, gamma, depth, weights):
    """The estimate is neither below the error, nor far above it, for runs of equal coefficients."""
    X, new_rows = (generate_noisy_rows(n, depth, seed=n)[0] for n in (2000, 100))
    expansion = build_expansion(X, np.repeat(weights, 1000), kind, gamma)
    expected = evaluate_in_float64(expansion, new_rows)
    values = replace(expansion, precision="float32").evaluate(new_rows, SERIAL)
    error = abs(values - expected).max() / expected.std()
    assert expansion.select_precision(error / 2).precision == "float64"
    assert expansion.select_precision(error * 30).precision == "float32"


@pytest.mark.parametrize("kind", ["rbf", "laplacian"])
@pytest.mark.parametrize(("precision", "tolerance"), [("float32", 1e-4), ("float64", 1e-11)])
@pytest.mark.parametrize(("basis_size", "class_count"), [(30, 3), (1500, 40)])
def test_few_rows_match_reference(kind, precision, tolerance, basis_size, class_count):
    """Half of the columns are indicators, some segments are empty, and one new row is extreme."""
    random = np.random.default_rng(0)
    X, scale = random.normal(size=(basis_size + 40, 200)), random.random(200)
    X[:, ::2] = np.where(X[:, ::2] > 1, 2.5, -0.4)
    X[-2, :2] = 1e100, -1e100
    bounds = np.sort(random.integers(basis_size, size=class_count - 2))
    expansion = Expansion(
        kernel=Kernel(kind, 0.01),
        basis=X[:basis_size] * scale,
        coef=random.normal(size=(basis_size, 3)),
        segments=np.array([0, 0, *bounds, basis_size]),
        columns=np.array([random.permutation(20)[:3] for _ in range(class_count)]),
        offsets=random.normal(size=20),
        precision=precision,
        scale=scale,
    )
    for rows in (X[:1], X[-1:], X[-7:], X[-40:]):
        expected = evaluate_in_float64(expansion, rows * scale)
        assert_allclose(expansion.evaluate(rows, SERIAL), expected, rtol=0, atol=tolerance)
