"""AutoSVM under a time limit, AutoSVR on many rows, and a fit on a small cluster.

python benchmarks/scale.py DATA_DIRECTORY [limit|regression|cluster]
"""

import sys
import tempfile
import time
from pathlib import Path

import dask.array as da
import numpy as np
from dask import delayed
from data import generate_clusters, load_split
from distributed import Client, LocalCluster
from measure import read_memory_megabytes
from sklearn.datasets import make_friedman1
from sklearn.svm import SVC

from twinsvm import SSVM, AutoSVM, AutoSVR

TIME_LIMIT = 60


def fit_largest_svc(X, y):
    """Return SVC fitted on about the most rows that it manages in the limit, and its seconds."""
    rows, power, before = 10_000, 2.0, None
    while True:
        start = time.perf_counter()
        model = SVC(cache_size=4000).fit(X[:rows], y[:rows])
        seconds = time.perf_counter() - start
        if seconds > 0.6 * TIME_LIMIT or rows == len(y):
            return model, rows, seconds
        if before:
            power = max(np.log(seconds / before[1]) / np.log(rows / before[0]), 2)
        growth = (TIME_LIMIT / seconds) ** (1 / power)
        before, rows = (rows, seconds), min(len(y), int(rows * (growth if growth < 4 else 2.5)))


def measure_time_limit(directory):
    """Print AutoSVM's time and accuracy beside SVC's."""
    for name in ("skin", "generated_1000000"):
        X, y, X_test, y_test = load_split(directory, name)
        start = time.perf_counter()
        model = AutoSVM(time_limit=TIME_LIMIT).fit(X, y)
        seconds = time.perf_counter() - start
        print(f"{name}: AutoSVM {seconds:.0f} s, {model.score(X_test, y_test):.2%}", model.notes_)
        peer, rows, seconds = fit_largest_svc(X, y)
        print(
            f"  SVC on {rows:,} rows: {seconds:.0f} s, {peer.score(X_test, y_test):.2%}", flush=True
        )


def measure_regression_growth():
    """Print AutoSVR's time, memory, error and coverage on Friedman's function, whose noise is 1."""
    X_test, y_test = make_friedman1(20_000, noise=1, random_state=1)
    AutoSVR().fit(X_test[:500], y_test[:500])
    for row_count in (100_000, 1_000_000):
        X, y = make_friedman1(row_count, noise=1, random_state=0)
        Path("/proc/self/clear_refs").write_text("5")
        start, megabytes = time.perf_counter(), read_memory_megabytes("VmRSS")
        model = AutoSVR().fit(X, y)
        seconds, peak = time.perf_counter() - start, read_memory_megabytes("VmHWM") - megabytes
        lower, upper = model.predict_interval(X_test).T
        print(
            f"{row_count:,} rows: {seconds:.0f} s, {peak:.0f} MB, "
            f"RMSE {np.mean((model.predict(X_test) - y_test) ** 2) ** 0.5:.3f}, "
            f"coverage {np.mean((lower <= y_test) & (y_test <= upper)):.1%}",
            model.notes_,
            flush=True,
        )


def read_block(path, start, stop):
    """Read some rows of an array on disk."""
    return np.array(np.load(path, mmap_mode="r")[start:stop])


def measure_cluster_fit():
    """Fit on two workers, either of whose memory limits is below the size of the data."""
    X, y = generate_clusters(3_000_000)
    model = SSVM(kernel="linear")
    start = time.perf_counter()
    local, seconds = model.fit(X, y).objective_[0], time.perf_counter() - start
    options = {"threads_per_worker": 1, "memory_limit": "700MB", "dashboard_address": None}
    with (
        tempfile.TemporaryDirectory() as directory,
        LocalCluster(n_workers=2, **options) as workers,
        Client(workers),
    ):
        np.save(path := Path(directory, "X.npy"), X)
        blocks = [
            da.from_delayed(delayed(read_block)(path, row, row + 50_000), (50_000, 32), float)
            for row in range(0, len(y), 50_000)
        ]
        start = time.perf_counter()
        distributed_objective = model.fit(da.concatenate(blocks), y).objective_[0]
        cluster_seconds = time.perf_counter() - start
        print(
            f"{X.nbytes / 1e6:.0f} MB on two workers of 700 MB: {cluster_seconds:.0f} s "
            f"(local {seconds:.1f} s); "
            f"objectives differ by {abs(distributed_objective / local - 1):.1e}"
        )


if __name__ == "__main__":
    parts = sys.argv[2:] or ["limit", "regression", "cluster"]
    if "limit" in parts:
        measure_time_limit(Path(sys.argv[1]))
    if "regression" in parts:
        measure_regression_growth()
    if "cluster" in parts:
        measure_cluster_fit()
