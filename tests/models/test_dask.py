"""Fits and searches on a cluster of two worker processes, which the tests start."""

import os
import signal

import dask
import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import pytest
from distributed import Client, LocalCluster
from numpy.testing import assert_allclose, assert_array_equal
from samples import generate_clusters

from twinsvm import GEPSVM, IPTSVM, RSSVM, SSVM, TBSVM, PathSearchCV
from twinsvm.data.dask_blocks import DaskBlocks

X, y = generate_clusters(3000, n_classes=3)
WEIGHT = np.arange(3000) % 3


@pytest.fixture(scope="module")
def client():
    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with LocalCluster(n_workers=2, **options) as cluster, Client(cluster) as client:
        yield client


@pytest.fixture
def local_scheduler():
    with dask.config.set(scheduler="synchronous"):
        yield


def to_dask(array):
    return da.from_array(array, chunks=(1000, *array.shape[1:]))


@pytest.mark.parametrize(
    ("estimator", "class_count"),
    [
        (IPTSVM(n_landmarks=40, max_iter=3), 2),
        # In float32 the local fit is not compiled, so it takes the same steps.
        (TBSVM(kernel="linear", multi_class="ovr", max_iter=1, precision="float32"), 3),
        (RSSVM(n_landmarks=30, max_iter=1), 3),
        (GEPSVM(kernel="linear"), 2),
    ],
    ids=str,
)
@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_cluster_fit_matches_local_fit(client, estimator, class_count):
    """Each iteration is several round trips, so it compares the first iterates."""
    labels = np.array(["a", "b", "c"])[y % class_count]
    expected = estimator.fit(X, labels, WEIGHT).objective_, estimator.predict(X)
    estimator.fit(to_dask(X), to_dask(labels), to_dask(WEIGHT))
    assert_allclose(estimator.objective_, expected[0], rtol=getattr(estimator, "tol", 1e-6))
    predicted = estimator.predict(to_dask(X))
    assert isinstance(predicted, da.Array)
    assert np.mean(predicted.compute() == expected[1]) > 0.995
    assert_allclose(
        estimator.decision_function(to_dask(X)), estimator.decision_function(X), atol=1e-4
    )


@pytest.mark.usefixtures("local_scheduler")
def test_dask_dataframe_keeps_column_names():
    frame = pd.DataFrame(X[:300]).add_prefix("x")
    fitted = SSVM().fit(dd.from_pandas(frame, 2), dd.from_pandas(pd.Series(y[:300]), 2))
    assert fitted.feature_names_in_.tolist() == frame.columns.tolist()
    expected = SSVM().fit(frame, y[:300]).predict(frame)
    assert_array_equal(fitted.predict(dd.from_pandas(frame, 2)), expected)
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(dd.from_pandas(frame.iloc[:, ::-1], 2))


@pytest.mark.parametrize("dtype", ["str", "category"])
@pytest.mark.usefixtures("local_scheduler")
def test_dask_array_accepts_pandas_labels(dtype):
    labels = pd.Series(np.array(["a", "b", "c"])[y], dtype=dtype)
    expected = SSVM(kernel="linear").fit(X, labels, pd.Series(WEIGHT))
    fitted = SSVM(kernel="linear").fit(to_dask(X), labels, pd.Series(WEIGHT))
    assert fitted.classes_.tolist() == ["a", "b", "c"]
    assert_allclose(fitted.objective_, expected.objective_, rtol=1e-4)
    assert fitted.score(to_dask(X), labels) == pytest.approx(expected.score(X, labels), abs=0.002)


def test_cluster_fit_rejects_invalid_input(client):
    with pytest.raises(ValueError, match="n_landmarks"):
        IPTSVM().fit(to_dask(X), y)
    with pytest.raises(ValueError, match="NaN"):
        IPTSVM(kernel="linear").fit(to_dask(np.where(X > 4, np.nan, X)), y)


def test_path_search_runs_on_workers(client):
    def get_process_id(estimator, X, y):
        return os.getpid()

    scoring = {"accuracy": "accuracy", "process": get_process_id}
    search = PathSearchCV(IPTSVM(), {"C": [0.1, 1]}, cv=3, scoring=scoring, refit=False)
    distributed_results = search.fit(X[:300], y[:300]).cv_results_
    assert distributed_results["split0_test_process"][0] in client.run(os.getpid).values()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("twinsvm.search.fast_path.get_cluster_client", lambda: None)
        local = search.fit(X[:300], y[:300]).cv_results_
    assert_array_equal(distributed_results["mean_test_accuracy"], local["mean_test_accuracy"])


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_cluster_fit_survives_killed_worker(client, monkeypatch):
    def fit():
        return IPTSVM(n_landmarks=30, max_iter=3).fit(to_dask(X), to_dask(y > 0))

    expected, step, calls = fit(), DaskBlocks.step, []

    def step_and_kill(*arguments):
        calls.append(None)
        if len(calls) == 8:
            busiest = max(client.has_what().items(), key=lambda item: len(item[1]))[0]
            os.kill(client.run(os.getpid)[busiest], signal.SIGKILL)
        return step(*arguments)

    monkeypatch.setattr(DaskBlocks, "step", step_and_kill)
    survived = fit()
    assert len(calls) > 8
    assert_array_equal(survived.objective_, expected.objective_)
    assert_array_equal(survived.decision_function(X), expected.decision_function(X))
