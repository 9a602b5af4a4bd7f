"""Fits under threads, new processes, Ctrl-C and memory limits."""

import gc
import multiprocessing
import os
import signal
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import one_model_per_plan
from samples import generate_blobs, generate_clusters
from threadpoolctl import threadpool_info, threadpool_limits

from twinsvm import IPTSVM, RSSVM, SSVM, TBSVM, AutoSVM, PathSearchCV
from twinsvm.auto.precompile import precompile_functions
from twinsvm.runtime.machine import count_cores
from twinsvm.runtime.memory import MemoryLimitError


def fit_and_score(estimator, row_count=500):
    X, y = generate_clusters(row_count, n_classes=3)
    return estimator.fit(X, y).decision_function(X)


@one_model_per_plan
def test_fit_is_independent_of_thread_count(model):
    assert_array_equal(fit_and_score(model(n_jobs=1), 700), fit_and_score(model(n_jobs=3), 700))


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"n_landmarks": 30}], ids=str)
def test_large_fit_is_independent_of_thread_count(settings):
    X, y = generate_clusters(40_000 if settings else 7000)
    fits = (IPTSVM(n_jobs=n_jobs, **settings).fit(X, y) for n_jobs in (1, 3))
    assert_array_equal(*(fit.decision_function(X[:1000]) for fit in fits))


@pytest.mark.parametrize("model", [IPTSVM, SSVM, TBSVM])
def test_concurrent_fits_restore_blas_limits(model):
    with threadpool_limits(2, "blas"):
        original_limits = threadpool_info()
        with ThreadPoolExecutor(2) as executor:
            results = list(executor.map(fit_and_score, [model() for _ in range(4)]))
        assert threadpool_info() == original_limits
    assert_array_equal(results, [fit_and_score(model())] * 4)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
@pytest.mark.parametrize(
    "method", sorted({"fork", "spawn"} & {*multiprocessing.get_all_start_methods()})
)
def test_fit_in_child_process_matches_parent(method):
    X, y = generate_clusters(500)
    fitted = [model().fit(X, y) for model in (IPTSVM, SSVM, TBSVM)]
    with multiprocessing.get_context(method).Pool(1) as pool:
        refitted = [pool.apply_async(model.fit, (X, y)).get(timeout=120) for model in fitted]
    for first, second in zip(fitted, refitted, strict=True):
        assert_allclose(first.decision_function(X), second.decision_function(X), atol=1e-10)


@pytest.fixture(scope="module")
def precompiled_functions():
    """Numba's compiler cannot be interrupted promptly."""
    precompile_functions()


@pytest.mark.parametrize(
    ("estimator", "row_count", "class_count"),
    [
        (IPTSVM(C=1000), 30_000, 2),
        (IPTSVM(C=1000, n_jobs=1), 30_000, 2),
        (IPTSVM(C=30), 20_000, 16),
        (IPTSVM(n_landmarks=800), 100_000, 2),
        (TBSVM(), 7000, 2),
        (PathSearchCV(IPTSVM(), {"C": [100, 1000]}), 6000, 2),
        (AutoSVM(), 30_000, 2),
    ],
    ids=str,
)
@pytest.mark.usefixtures("precompiled_functions")
def test_sigint_stops_every_thread(estimator, row_count, class_count, request):
    # A shell starts a background job with SIGINT ignored.
    previous_handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    request.addfinalizer(lambda: signal.signal(signal.SIGINT, previous_handler))
    X, y = generate_clusters(row_count, n_classes=class_count)
    thread_count, signal_times = threading.active_count(), []

    def send_sigint():
        signal_times.append(time.process_time())
        os.kill(os.getpid(), signal.SIGINT)

    timer = threading.Timer(0.3, send_sigint)
    timer.start()
    with pytest.raises(KeyboardInterrupt):
        estimator.fit(X, y)
    # A second on each core, in processor time, so that a busy machine does not count.
    assert time.process_time() - signal_times[0] < count_cores()
    timer.join()
    assert threading.active_count() == thread_count


@pytest.mark.parametrize("model", [IPTSVM, RSSVM, TBSVM])
def test_repeated_fits_do_not_leak_memory(model):
    X, y = generate_blobs(60)
    model().fit(X, y).predict(X)
    tracemalloc.start()
    for _ in range(100 if model is IPTSVM else 40):
        model().fit(X, y).predict(X)
    gc.collect()
    sys._clear_internal_caches()  # Python keeps a few thousand names that Numba has looked up.
    retained_bytes, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert retained_bytes < 100_000


def test_oversized_fit_is_rejected_before_allocation(model):
    X, y = generate_blobs(60_000)
    if issubclass(model, SSVM):  # Their default solver needs no matrix, but the paper's does.
        model = partial(RSSVM, solver="half-quadratic")
    with pytest.raises(MemoryLimitError, match=r"needs [\d,.]+ GB .* 1.0 GB.*n_landmarks"):
        model(kernel_map="empirical", memory="1GB").fit(X, y)


@pytest.mark.parametrize(
    ("settings", "shape"), [({}, (3000, 220)), ({"n_landmarks": 100}, (80_000, 8))], ids=str
)
def test_small_budget_is_respected_and_gives_same_model(settings, shape):
    X, y = generate_clusters(*shape)
    unconstrained = IPTSVM(**settings).fit(X, y)
    tracemalloc.start()
    constrained = IPTSVM(memory="35MB", n_jobs=2, **settings).fit(X, y)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 35e6 + 2 * X.nbytes
    assert_allclose(constrained.objective_, unconstrained.objective_, rtol=1e-3)
    assert np.mean(constrained.predict(X[:3000]) == unconstrained.predict(X[:3000])) > 0.997
