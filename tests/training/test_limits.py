"""Many classes within a memory budget and a deadline, and degenerate kernels and inputs."""

import time
import tracemalloc
from contextlib import contextmanager
from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import override_plan, override_planner
from samples import generate_blobs
from scipy import sparse
from sklearn.neighbors import NearestCentroid
from sklearn.svm import SVC

from twinsvm import IPTSVM, NPSVM, RSSVM, SSVM, TBSVM, PathSearchCV
from twinsvm.models.base import fit_path
from twinsvm.runtime.memory import MemoryLimitError
from twinsvm.runtime.resources import SERIAL, open_resources
from twinsvm.training.planning.planner import make_plan


def make_many_classes(row_count, class_count):
    rng, y = np.random.default_rng(0), np.arange(row_count) % class_count
    return 2 * rng.normal(size=(class_count, 10))[y] + rng.normal(size=(row_count, 10)), y


@contextmanager
def assert_peak_memory_below(max_bytes):
    # Compile first, so that the compiler's allocations are not traced.
    IPTSVM(precision="float32").fit(*make_many_classes(1200, 4)).predict(np.zeros((300, 10)))
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < max_bytes
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 10}, {"kernel": "linear"}], ids=str)
def test_fit_rejects_too_many_pairs_before_allocating(settings):
    X, y = make_many_classes(10_000, 1000)
    memory = 500e6 if "kernel" not in settings else 300e6
    with (
        assert_peak_memory_below(memory / 2),
        pytest.raises(MemoryLimitError, match="multi_class='ovr'"),
    ):
        IPTSVM(memory=memory, **settings).fit(X, y)


def test_fit_respects_budget_with_many_classes():
    X, y = make_many_classes(2000, 100)
    with assert_peak_memory_below(50e6):
        model = IPTSVM(memory="50MB", n_jobs=2).fit(X, y)
        predicted = model.predict(X[:1000])  # All its planes' values would take 80 MB.
    assert np.mean(predicted == y[:1000]) > 0.95


def test_prediction_respects_small_budget():
    X, y = make_many_classes(600, 60)
    model = IPTSVM().fit(X, y)
    expected = model.decision_function(X)
    with assert_peak_memory_below(5e6):  # All the planes' values would take 17 MB.
        scores = model.set_params(memory="5MB", n_jobs=4).decision_function(X)
    assert_allclose(scores, expected, atol=1e-9)
    assert_array_equal(model.predict(X), expected.argmax(axis=1))


@pytest.mark.parametrize("model", [IPTSVM, SSVM])
def test_class_blocks_do_not_change_planes(model):
    X, y = make_many_classes(210, 7)
    settings = {"kernel_map": "implicit", "tol": 1e-9, "class_weight": {2: 0}}
    unblocked = model(**settings).fit(X, y)

    def make_blocked_plan(*arguments):
        plan = make_plan(*arguments)
        configs = dict.fromkeys(range(30, 181, 30), *plan.configs.values())
        return replace(plan, class_blocks=[(0, 1, 3), (4,), (5, 6)], configs=configs)

    blocked = override_planner(model(**settings), make_blocked_plan)
    assert_allclose(blocked.fit(X, y).objective_, unblocked.objective_, rtol=1e-8)
    assert_allclose(blocked.decision_function(X), unblocked.decision_function(X), atol=1e-4)


@pytest.mark.parametrize("model", [IPTSVM, TBSVM, SSVM])
def test_class_squares_do_not_change_objectives(model, monkeypatch):
    monkeypatch.setattr("twinsvm.training.planning.thresholds.SMALL_PAIR_ROWS", 0)
    X, y = make_many_classes(90, 3)
    settings = {"kernel_map": "empirical", "tol": 1e-9}
    expected = model(**settings).fit(X, y)
    shared = override_plan(model(**settings), matrix_source="class squares").fit(X, y)
    assert_allclose(shared.objective_, expected.objective_, rtol=1e-8)


@pytest.mark.parametrize(
    "model", [IPTSVM(), TBSVM(), IPTSVM(kernel="linear"), IPTSVM(n_landmarks=10)], ids=str
)
def test_fit_respects_deadline_with_many_classes(model):
    """Each of these fits would take many seconds."""
    X, y = make_many_classes(10_000, 500)
    model.fit(X[y < 8], y[y < 8])  # Compiles.
    data, start = model._load_dataset(X, y, None, SERIAL), time.process_time()
    with (
        open_resources(2, deadline=time.monotonic() + 0.3) as resources,
        pytest.raises(TimeoutError),
    ):
        fit_path([model], data, resources)
    assert time.process_time() - start < 2


def test_search_divides_budget_by_fits_not_threads():
    X, y = generate_blobs(1200)
    model = TBSVM(memory="60MB")  # A fit on half of the rows needs 18 MB.
    search = PathSearchCV(model, {"C": [1]}, cv=2, n_jobs=64, refit=False, error_score="raise")
    assert search.fit(X, y).best_score_ > 0.85


def test_prediction_respects_deadline():
    X, y = generate_blobs()
    expansion = IPTSVM().fit(X, y).predictor_.members[0].expansion
    with pytest.raises(TimeoutError):
        expansion.evaluate(X, replace(SERIAL, deadline=time.monotonic() - 1))


@pytest.mark.parametrize("rows", [200, 1700])
@pytest.mark.parametrize("gamma", [1e-6, 1e-8])
def test_nearly_constant_kernel_matches_svc(rows, gamma):
    X, y = generate_blobs(2 * rows + 1000)
    train = np.concatenate([np.flatnonzero(y == code)[: rows // 2] for code in (0, 1)])
    actual, svc, centroids = (
        model.fit(X[train], y[train]).predict(X)
        for model in (SSVM(kernel_map="implicit", gamma=gamma), SVC(gamma=gamma), NearestCentroid())
    )
    assert np.mean(actual == y) >= np.mean(svc == y) - 0.01
    assert np.mean(actual == centroids) > 0.995  # That is the optimum's limit as γ approaches 0.


@pytest.mark.parametrize("n_landmarks", [None, 5])
def test_zero_kernel_gives_finite_scores(model, n_landmarks):
    X, y = np.zeros((30, 3)), np.arange(30) % 2
    kernel_map = "empirical" if model is RSSVM else "implicit"
    fitted = model(kernel="poly", kernel_map=kernel_map, n_landmarks=n_landmarks).fit(X, y)
    assert np.isfinite(fitted.decision_function(X)).all()


@pytest.mark.parametrize("settings", [{"kernel": "linear"}, {"n_landmarks": 10}], ids=str)
def test_empty_dask_chunks_are_ignored(settings):
    X, y = generate_blobs(60)
    chunked = da.from_array(X, chunks=((0, 20, 0, 40, 0), (4,)))
    local, distributed = (NPSVM(tol=1e-6, **settings).fit(rows, y) for rows in (X, chunked))
    assert_allclose(distributed.objective_, local.objective_, rtol=1e-6)
    assert_array_equal(distributed.predict(chunked).compute(), local.predict(X))


def test_sparse_dask_chunks_are_rejected():
    X, y = generate_blobs(60)
    chunked = da.from_array(X, chunks=(30, 4)).map_blocks(sparse.csr_matrix)
    with pytest.raises(ValueError, match="sparse chunks"):
        NPSVM(kernel="linear").fit(chunked, y)
    with pytest.raises(ValueError, match="sparse chunks"):
        NPSVM(kernel="linear").fit(X, y).predict(chunked).compute()


def test_uncached_integer_features_match_floats(tmp_path):
    X, y = generate_blobs(60)
    X = (4 * X).astype(np.int16)
    np.save(tmp_path / "X.npy", X)
    expected = SSVM(kernel="linear").fit(X, y)
    streamed = override_plan(SSVM(kernel="linear"), cached_fraction=0.0)
    streamed.fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y)
    assert_allclose(streamed.coef_, expected.coef_)
    assert_allclose(SSVM(kernel="linear").fit(da.from_array(X), y).coef_, expected.coef_)


def test_score_accepts_cupy_arrays(fake_gpu):
    X, y = generate_blobs(n_classes=3)
    weight = 1.0 + np.arange(len(y)) % 3
    model = IPTSVM(device="cuda").fit(*map(fake_gpu.asarray, (X, y, weight)))
    expected = np.average(model.predict(X) == y, weights=weight)
    assert model.score(*map(fake_gpu.asarray, (X, y, weight))) == pytest.approx(expected)
