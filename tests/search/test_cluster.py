"""`PathSearchCV` on a local Dask cluster."""

import os
import signal

import dask
import pytest
from distributed import Client, get_worker
from numpy.testing import assert_array_equal
from samples import generate_blobs

from twinsvm import SSVM, PathSearchCV
from twinsvm.search import evaluator

X, y = generate_blobs(90)


def build_search(**options):
    return PathSearchCV(SSVM(kernel="linear"), {"C": [0.1, 1]}, refit=False, **options)


def test_search_survives_loss_of_worker_that_holds_data(tmp_path):
    """The only worker holds the only copy of the data when it is killed. Its nanny restarts it."""
    marker, client_pid = tmp_path / "killed", os.getpid()

    def kill_worker_once(estimator, X, y):
        if os.getpid() != client_pid and not marker.exists():
            marker.touch()
            os.kill(os.getpid(), signal.SIGKILL)
        return estimator.score(X, y)

    expected = build_search(scoring=kill_worker_once).fit(X, y).cv_results_
    with Client(n_workers=1, threads_per_worker=1, dashboard_address=None):
        actual = build_search(scoring=kill_worker_once).fit(X, y).cv_results_
    assert marker.exists()
    assert_array_equal(actual["mean_test_score"], expected["mean_test_score"])


@pytest.mark.parametrize("thread_count", [1, 2])
def test_search_budget_follows_worker_memory_limit(thread_count, monkeypatch):
    """The worker runs in this process, whose other allocations must not pause it."""
    budgets, fit_path = set(), evaluator.fit_path

    def record_budget(models, data, resources, **options):
        budgets.add((get_worker().memory_manager.memory_limit, resources.memory))
        return fit_path(models, data, resources, **options)

    monkeypatch.setattr(evaluator, "fit_path", record_budget)
    options = {"processes": False, "n_workers": 1, "dashboard_address": None}
    with (
        dask.config.set({"distributed.worker.memory.pause": False}),
        Client(threads_per_worker=thread_count, memory_limit="1GB", **options),
    ):
        build_search(cv=2).fit(X, y)
    assert budgets == {(1e9, 5e8 / thread_count)}
