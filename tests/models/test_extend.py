"""Models written outside the package: named losses, and a weight or a loss for each row."""

from itertools import combinations

import cvxpy as cp
import dask.array as da
import numpy as np
import oracle
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from problems import (
    SPACES,
    assert_fast_path_matches_grid_search,
    compute_fingerprint,
    compute_oracle_features,
    make_weighted_problem,
)
from samples import generate_blobs
from scipy import sparse

from twinsvm import IPTSVM, SSVM, TBSVM, extend
from twinsvm.extend import Loss, Twin, hinge, huber, parameters, squared
from twinsvm.runtime.memory import MemoryLimitError


def compute_memberships(X, own, weight):
    """Return weights that depend on both sides' means, and are 0 for some rows."""
    own_mean, other_mean = (np.average(X[rows], 0, weight[rows]) for rows in (own, ~own))
    return np.maximum(np.sin((X - own_mean) @ (other_mean - own_mean)) + 0.7, 0)


@parameters
class FuzzyIPTSVM(IPTSVM):
    def _row_weights(self, rows):
        return compute_memberships(rows.X, rows.own, rows.sample_weight)


@parameters
class FuzzyTBSVM(TBSVM):
    def _row_weights(self, rows):
        return compute_memberships(rows.X, rows.own, rows.sample_weight)


@parameters
class GrowingMarginTWSVM(Twin):
    """Its margin grows along the rows, so identical rows get different losses."""

    def _row_loss(self, rows):
        margins = np.linspace(0.5, 2, len(rows.own))
        return Loss.where(rows.own, huber(1, delta=0.3), hinge(self.C, target=margins))


def subclass_with_hook(name, hook, base=TBSVM):
    return type("Mine", (base,), {name: lambda self, *arguments: hook(*arguments)})


@pytest.mark.parametrize(
    ("loss", "formula"),
    [
        (extend.hinge(C=2, target=0.5), lambda f: 2 * max(0.5 - f, 0)),
        (extend.pinball(C=2, tau=0.3), lambda f: 2 * max(1 - f, 0.3 * (f - 1))),
        (extend.tube(C=2, epsilon=0.4, target=1), lambda f: 2 * max(abs(f - 1) - 0.4, 0)),
        (extend.squared(C=3, target=1), lambda f: 1.5 * (f - 1) ** 2),
        (extend.squared_hinge(C=3, target=2), lambda f: 1.5 * max(2 - f, 0) ** 2),
        (extend.squared_tube(C=3, epsilon=0.4), lambda f: 1.5 * max(abs(f) - 0.4, 0) ** 2),
        (extend.huber(C=3, delta=0.8), lambda f: 1.5 * cp.huber(f, 0.8).value),
        (extend.linear(slope=-2), lambda f: -2 * f),
        (Loss.of(target=1, lower=-1, upper=3), lambda f: max(3 * (1 - f), f - 1)),
        (extend.squared(C=0).validate(), lambda f: 0),
    ],
)
def test_loss_matches_formula(loss, formula):
    for f in np.linspace(-2, 3, 11):
        assert loss.total(np.array([f])) == pytest.approx(formula(f))


@pytest.mark.parametrize(
    ("numbers", "message"),
    [
        ({"target": np.nan, "rho": 1}, "a finite target"),
        ({"target": 0, "lower": 1, "upper": 0}, "lower ≤ upper"),
        ({"target": 0, "lower": 0}, "finite lower and upper"),
        ({"target": 0, "rho": np.array([1, -1])}, "rho ≥ 0.*rho=-1"),
        ({"target": 0, "rho": 1, "epsilon": -1}, "epsilon ≥ 0"),
        ({"target": 0, "lower": 1, "upper": 2, "epsilon": 1}, "or epsilon = 0"),
    ],
)
def test_loss_of_rejects_invalid_values(numbers, message):
    with pytest.raises(ValueError, match=message):
        Loss.of(**numbers)


def test_loss_accepts_raw_table():
    def build_table_loss(own, side):
        return Loss.where(own, squared(1, 0), Loss(np.array([[1], [0], [1], [0], [0]], float)))

    X, y = generate_blobs(n_classes=3)
    assert_array_equal(
        subclass_with_hook("_loss", build_table_loss)().fit(X, y).objective_,
        TBSVM().fit(X, y).objective_,
    )


@pytest.mark.parametrize("space", [*SPACES[:5], {"solver": "sor"}], ids=str)
def test_row_weights_scale_losses_but_not_class_means(space):
    X, y, weight = make_weighted_problem()
    model = FuzzyIPTSVM(gamma=0.2, tol=1e-8, class_weight={0: 2}, **space).fit(X, y, weight)
    F, _ = compute_oracle_features(model, X)
    for side in (0, 1):
        own = y == side
        centred = F - np.average(F[own], axis=0, weights=weight[own])
        factors = weight * (2 - y) * compute_memberships(X, own, weight)
        _, minimum = oracle.solve_twin_plane(
            "IPTSVM", model.get_params(), side, centred, own, factors
        )
        assert model.objective_[side] == pytest.approx(minimum)


@pytest.mark.parametrize("space", SPACES[:4], ids=str)
def test_row_loss_distinguishes_identical_rows(space):
    X, y, weight = make_weighted_problem(1)
    X[-1], y[-1] = X[0], y[0]
    model = GrowingMarginTWSVM(gamma=0.2, tol=1e-8, **space).fit(X, y, weight)
    F, margins = (
        oracle.append_ones(compute_oracle_features(model, X)[0]),
        np.linspace(0.5, 2, len(y)),
    )
    for side in (0, 1):
        own, u = y == side, cp.Variable(F.shape[1])
        near = weight[own] @ cp.huber(F[own] @ u, 0.3) / 2
        far = weight[~own] @ cp.pos(margins[~own] - F[~own] @ u)
        minimum = oracle.minimise_objective(cp.sum_squares(u) / 2 + near + far)
        assert model.objective_[side] == pytest.approx(minimum)


@pytest.mark.parametrize("space", SPACES[:4], ids=str)
def test_row_hooks_match_separate_binary_fits(space):
    X, y, weight = make_weighted_problem(classes=4)
    model = FuzzyTBSVM(gamma=0.2, tol=1e-9, **space)
    pairs = [np.isin(y, pair) for pair in combinations(range(4), 2)]
    binary_objectives = [model.fit(X[rows], y[rows], weight[rows]).objective_ for rows in pairs]
    assert_allclose(model.fit(X, y, weight).objective_, np.ravel(binary_objectives), rtol=1e-7)
    if not model.n_landmarks:  # They are drawn class by class.
        binary_objectives = [model.fit(X, y == code, weight).objective_[1] for code in range(4)]
        model.set_params(multi_class="ovr").fit(X, y, weight)
        assert_allclose(model.objective_, binary_objectives, rtol=1e-7)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_row_hooks_treat_sample_weight_as_repetition(kernel):
    X, y = generate_blobs(n_classes=4)
    weight, model = np.arange(len(y)) % 4 * (y != 1), FuzzyTBSVM(kernel=kernel, tol=1e-10)
    weighted = model.fit(X, y, weight).distances(X)
    repeated = model.fit(X.repeat(weight, axis=0), y.repeat(weight)).distances(X)
    assert_allclose(weighted, repeated, atol=1e-4)


@pytest.mark.parametrize("given", ["dense", "sparse", "precomputed", "gpu"])
def test_row_hook_receives_rows_in_input_order(fake_gpu, given):
    X, y = generate_blobs(30, n_classes=3)
    X[1], y[1], weight, received = X[0], y[0], 1.0 * (np.arange(30) != 5), []

    def record(rows):
        received.append(rows)
        return np.ones(len(rows.own))

    settings = {"precomputed": {"kernel": "precomputed"}, "gpu": {"device": "cuda"}}.get(given, {})
    X = X @ X.T if given == "precomputed" else X
    arguments = sparse.csr_array(X) if given == "sparse" else X, np.array(list("abc"))[y], weight
    model = subclass_with_hook("_row_weights", record)(tol=1e-9, **settings).fit(*arguments)
    assert_allclose(model.objective_, TBSVM(tol=1e-9, **settings).fit(*arguments).objective_)

    last, kept = received[-1], (y > 0) & (weight > 0)
    expected = X[kept][:, kept] if given == "precomputed" else X[kept]
    assert_allclose(last.X.toarray() if given == "sparse" else last.X, expected)
    assert_array_equal(last.own, y[kept] == 2)
    assert_array_equal(last.classes[last.codes], arguments[1][kept])
    assert last.classes[last.side] == "c"


@pytest.mark.parametrize("space", SPACES[:3], ids=str)
def test_row_weights_may_be_zero_for_own_class(space):
    model = subclass_with_hook("_row_weights", lambda rows: ~rows.own | (rows.side == 0))(**space)
    X, y = generate_blobs()
    assert model.fit(X, y).objective_[1] < TBSVM(**space).fit(X, y).objective_[1]


@pytest.mark.parametrize("model", [FuzzyIPTSVM, GrowingMarginTWSVM])
def test_path_search_calls_row_hooks_per_fold(model):
    X, y, weight = make_weighted_problem(classes=3)
    grid = {"C": [0.2, 2], "gamma": [0.1, 0.5]}
    assert_fast_path_matches_grid_search(
        model(tol=1e-9), grid, X, y, {"sample_weight": weight}, scoring=compute_fingerprint
    )


@pytest.mark.parametrize(
    ("name", "hook", "message"),
    [
        ("_row_weights", lambda rows: [1, 2], r"Mine._row_weights must return shape \(90,\)"),
        ("_row_weights", lambda rows: rows.X[:, 0], "finite, non-negative numbers"),
        ("_row_weights", lambda rows: rows.X.sort(), "read-only"),
        ("_row_loss", lambda rows: hinge(np.ones(7)), "one for each row: 90"),
        ("_row_loss", lambda rows: rows.own, "must return a Loss, not ndarray"),
        ("_loss", lambda own, side: hinge(-1), "Mine._loss returned.*cannot be negative"),
    ],
)
def test_fit_rejects_invalid_hook_results(name, hook, message):
    with pytest.raises((TypeError, ValueError), match=message):
        subclass_with_hook(name, hook)().fit(*generate_blobs())


def test_fit_rejects_unsupported_hooks():
    X, y = generate_blobs()
    with pytest.raises(TypeError, match="only subclasses of Twin"):
        subclass_with_hook("_row_weights", None, SSVM)().fit(X, y)
    with pytest.raises(ValueError, match="needs them in memory"):
        FuzzyIPTSVM(kernel="linear").fit(da.from_array(X), y)


def test_row_losses_respect_memory_limit():
    X, y = np.random.default_rng(0).normal(size=(6000, 2)), np.arange(6000) % 300
    with pytest.raises(MemoryLimitError, match=r"a loss for each row of 89,700 planes"):
        FuzzyIPTSVM(memory="100MB").fit(X, y)
