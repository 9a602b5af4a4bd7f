"""`decision="auto"`: the paper's rule, unless a fitted offset is more accurate."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.stats import norm
from sklearn.metrics import balanced_accuracy_score
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

import twinsvm
from twinsvm import IPTSVM, SSVM, TPMSVM, AutoSVM, PathSearchCV, datasets
from twinsvm.models import base

TWIN_MODELS = [
    model
    for model in (getattr(twinsvm, name) for name in twinsvm.PLAIN_CLASSIFIERS)
    if not issubclass(model, SSVM)
]


def make_overlapping(row_count, priors=(0.8, 0.2), distance=1.0, seed=1):
    """Return normal classes whose means are `distance` standard deviations from the first's."""
    random = np.random.default_rng(seed)
    y = np.cumsum(priors).searchsorted((random.permutation(row_count) + 0.5) / row_count)
    return random.normal(size=(row_count, 5)) + distance * np.eye(len(priors), 5, k=-1)[y], y


TRAIN = make_overlapping(1000)
TEST = make_overlapping(10_000, seed=2)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize(("minority", "row_count"), [(0.05, 1000), (0.2, 1000), (0.05, 4000)])
def test_iptsvm_default_is_within_a_point_of_svc(kernel, minority, row_count):
    priors = 1 - minority, minority
    train, test = make_overlapping(row_count, priors), make_overlapping(5000, priors, seed=2)
    model, paper = (IPTSVM(kernel=kernel, decision=d).fit(*train) for d in ("auto", "distance"))
    assert (model.decision_, paper.decision_) == ("offset", "distance")
    assert model.score(*test) > SVC().fit(*train).score(*test) - 0.01
    assert model.score(*test) > paper.score(*test)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("twin", TWIN_MODELS)
@pytest.mark.filterwarnings("ignore:TPMSVM cannot")
def test_twin_default_is_within_a_point_of_majority_class(twin, kernel):
    assert twin(kernel=kernel).fit(*make_overlapping(600)).score(*TEST) > 0.8 - 0.01


def test_distance_rule_is_nearest_plane():
    model = IPTSVM(decision="distance").fit(*TRAIN)
    assert_array_equal(model.predict(TEST[0]), abs(model.transform(TEST[0])).argmin(axis=1))
    assert np.isnan(model.decision_offsets_).all()
    assert model.score(*TEST) < 0.8 - 0.01


def test_offset_rule_shifts_signed_margin_of_same_planes():
    model, signed = IPTSVM().fit(*TRAIN), IPTSVM(decision="signed").fit(*TRAIN)
    assert signed.decision_ == "signed"
    assert_array_equal(model.objective_, signed.objective_)
    expected = signed.decision_function(TRAIN[0]) + model.decision_offsets_
    assert_allclose(model.decision_function(TRAIN[0]), expected, atol=1e-12)


def test_linear_offset_approaches_bayes_accuracy():
    threshold = 0.5 + np.log(4)
    bayes_accuracy = 0.8 * norm.cdf(threshold) + 0.2 * norm.sf(threshold - 1)
    model = IPTSVM(kernel="linear").fit(*make_overlapping(20_000))
    accuracy = model.score(*make_overlapping(200_000, seed=2))
    assert accuracy == pytest.approx(bayes_accuracy, abs=0.004)


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
@pytest.mark.parametrize("stride", [1, 4])
def test_auto_keeps_accuracy_on_crossing_planes(kernel, stride):
    X, y = datasets.make_cross_planes(6000, random_state=0)
    is_kept = (y == 0) | (np.arange(6000) % stride == 0)
    X, y = X[is_kept], y[is_kept]
    auto, paper = (
        IPTSVM(kernel=kernel, decision=decision).fit(X[:600], y[:600]).score(X[600:], y[600:])
        for decision in ("auto", "distance")
    )
    assert auto >= paper > 0.9


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_auto_matches_svc_on_imbalanced_multiclass(multi_class, kernel):
    priors = 0.7, 0.1, 0.1, 0.1
    train, test = make_overlapping(1500, priors), make_overlapping(5000, priors, seed=2)
    model = IPTSVM(kernel=kernel, multi_class=multi_class).fit(*train)
    assert model.score(*test) > SVC().fit(*train).score(*test) - 0.01
    if multi_class == "ovo":  # The last three pairs are balanced.
        assert np.isnan(model.decision_offsets_[3:]).all()


@pytest.mark.parametrize(
    ("model", "data", "expected_row_counts"),
    [
        (IPTSVM(), make_overlapping(300, (0.55, 0.45)), [300]),
        (IPTSVM(class_weight="balanced"), make_overlapping(300), [300]),
        (IPTSVM(kernel="linear"), make_overlapping(300), [300]),
        (IPTSVM(), make_overlapping(300), [300]),
        (TPMSVM(), make_overlapping(300), [300, 200, 200, 200]),
        (IPTSVM(), make_overlapping(8000), [8000, 1000]),
    ],
    ids=["balanced", "weighted", "linear", "shared", "small", "large"],
)
def test_auto_refits_only_where_needed(monkeypatch, model, data, expected_row_counts):
    row_counts, train_path = [], base.train_path

    def record_and_train(specs, data, *args, **kwargs):
        row_counts.append(len(data.rows))
        return train_path(specs, data, *args, **kwargs)

    monkeypatch.setattr(base, "train_path", record_and_train)
    model.fit(*data)
    assert row_counts == expected_row_counts


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}], ids=str)
def test_offset_is_invariant_to_input_representation(settings):
    X, y = make_overlapping(500)
    weight, model = np.arange(500) % 3, IPTSVM(tol=1e-8, **settings)
    expected = model.fit(X, y, weight).decision_offsets_
    assert model.decision_ == "offset"
    repeated = X.repeat(weight, axis=0)[::-1], y.repeat(weight)[::-1]
    for arguments in (repeated, (sparse.csr_array(X), y, weight)):
        assert_allclose(model.fit(*arguments).decision_offsets_, expected, atol=0.01)
    assert_allclose(-model.fit(X, 1 - y, weight).decision_offsets_, expected, atol=0.01)


class UnitWeightIPTSVM(IPTSVM):
    def _row_weights(self, rows):
        return np.ones(len(rows.own))


@pytest.mark.parametrize(
    "case", ["precomputed", "gpu", "dask", "row hook", "directions", "outliers", "landmarks"]
)
def test_auto_supports_every_training_mode(fake_gpu, case):
    (X, y), (X_test, y_test) = make_overlapping(600), make_overlapping(3000, seed=2)
    model = {
        "precomputed": IPTSVM(kernel="precomputed"),
        "gpu": IPTSVM(device="cuda"),
        "dask": IPTSVM(kernel="linear"),
        "row hook": UnitWeightIPTSVM(),
        "directions": IPTSVM(kernel="linear", n_directions=2),
        "outliers": IPTSVM(outlier_scale=1.5),
        "landmarks": IPTSVM(n_landmarks=100),
    }[case]
    if case == "precomputed":
        X, X_test = rbf_kernel(X), rbf_kernel(X_test, X)
    model.fit(da.from_array(X, chunks=(200, 5)) if case == "dask" else X, y)
    assert model.decision_ == "offset"
    assert model.score(X_test, y_test) > 0.8 - 0.01


def test_path_search_matches_grid_search_with_offsets():
    grid = {"C": [0.3, 1], "decision": ["auto", "distance"], "class_weight": [None, {1: 1.5}]}
    X, y = make_overlapping(450)
    path_search, grid_search = (
        search(IPTSVM(tol=1e-9), grid, cv=2).fit(X, y) for search in (PathSearchCV, GridSearchCV)
    )
    assert path_search.fallback_reason_ is None
    scores = grid_search.cv_results_["mean_test_score"]
    assert (scores[::2] != scores[1::2]).any()
    assert_allclose(path_search.cv_results_["mean_test_score"], scores)


@pytest.mark.parametrize("twin", [IPTSVM, TPMSVM])
def test_saved_model_keeps_offsets(twin, tmp_path):
    model = twin().fit(*TRAIN)
    twinsvm.save(model, tmp_path / "model")
    loaded = twinsvm.load(tmp_path / "model")
    assert loaded.decision_ == "offset"
    assert_array_equal(loaded.decision_function(TRAIN[0]), model.decision_function(TRAIN[0]))


@pytest.mark.parametrize("model", [SSVM(kernel_map="implicit"), AutoSVM()], ids=["SSVM", "AutoSVM"])
def test_other_models_are_within_a_point_of_svc(model):
    assert model.fit(*TRAIN).score(*TEST) > max(0.8, SVC().fit(*TRAIN).score(*TEST) - 0.01)


@pytest.mark.parametrize(
    "model",
    [SSVM(kernel_map="implicit", class_weight="balanced"), AutoSVM(class_weight="balanced")],
    ids=["SSVM", "AutoSVM"],
)
def test_balanced_class_weight_raises_balanced_accuracy(model):
    weighted, paper = (
        balanced_accuracy_score(TEST[1], estimator.fit(*TRAIN).predict(TEST[0]))
        for estimator in (model, IPTSVM(decision="distance"))
    )
    assert weighted > paper + 0.05
