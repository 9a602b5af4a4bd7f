"""Time one model on one case, in a process of its own. Peak memory needs Linux."""

import multiprocessing
import re
import time
import timeit
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import cloudpickle
import numpy as np
from data import load_split
from sklearn.base import clone


class Measurement(NamedTuple):
    """Seconds; accuracy and `SVC`'s fraction of rows kept in percent; peak MB above the input."""

    first: float
    fit: float
    predict: float
    one_row: float
    accuracy: float
    memory: float
    support_percent: float


def read_memory_megabytes(field: str) -> float:
    """Return one of the figures of memory that Linux keeps for this process."""
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1e3


def _time_repeatedly(call: Callable[[], object]) -> list[float]:
    """Time up to five calls, stopping once they have taken a second and a half."""
    times: list[float] = []
    while len(times) < 5 and sum(times) < 1.5:
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return times


def _measure_in_process(
    directory: Path, name: str, rows: int | None, pickled: bytes
) -> Measurement:
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = load_split(directory, name, rows)
    model = cloudpickle.loads(pickled)(X.shape[1])
    if type(model).__module__.startswith("sklearnex"):  # Twice as fast from float32.
        X, X_test = X.astype(np.float32), X_test.astype(np.float32)
    # Small fits first, so that loading code is not counted. `start_up.py` measures that.
    if getattr(model, "kernel_map", "") == "implicit" and model.kernel != "linear":
        noise = np.random.default_rng(0).normal(size=(2000, 2))
        clone(model).set_params(C=0.1).fit(noise, noise[:, 0] > 0).predict(noise)
    small = np.concatenate([np.flatnonzero(y == label)[:600] for label in np.unique(y)[:2]])
    model.fit(X[small], y[small]).predict(X_test[:200])
    time.sleep(0.3)  # OpenBLAS's threads start again after a fork, and spin on every core a while.
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_megabytes("VmRSS")
    fits = _time_repeatedly(lambda: model.fit(X, y))
    memory = read_memory_megabytes("VmHWM") - before
    predictions = _time_repeatedly(lambda: model.predict(X_test[:5000]))
    one_row = min(timeit.repeat(lambda: model.predict(X_test[:1]), number=1, repeat=30))
    kept = 100 * len(getattr(model, "support_", ())) / len(y)
    accuracy = 100 * np.mean(model.predict(X_test) == y_test)
    times = fits[0], np.median(fits), np.median(predictions), one_row
    return Measurement(*times, accuracy, memory, kept)


def measure_model(
    directory: Path, name: str, rows: int | None, build: Callable[[int], object]
) -> Measurement:
    """Fit and predict with the model that `build` makes for a number of columns."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["data", "sklearn.svm", "numba", "twinsvm.models.projection"])
    with context.Pool(1) as pool:
        return pool.apply(_measure_in_process, (directory, name, rows, cloudpickle.dumps(build)))


def compute_geometric_mean(values) -> float:
    """Return the geometric mean."""
    return float(np.exp(np.mean(np.log(list(values)))))
