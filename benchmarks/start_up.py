"""Fixed costs: the first compilation, a new process, and files: python benchmarks/start_up.py.

It generates its tables, so it ignores a data directory.
"""

import os
import subprocess
import sys
import tempfile
import time
import timeit
from functools import partial
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
from sklearn.datasets import make_classification
from sklearn.svm import SVC

from twinsvm import IPTSVM, load, save

FIT = "import numpy as np; X = np.random.rand(200, 5); Model().fit(X, X[:, 0] > 0.5).predict(X)"
IMPORTS = "from twinsvm import IPTSVM as Model", "from sklearn.svm import SVC as Model"


def time_process(*arguments: object, cache: Path) -> float:
    """Return the seconds of a new Python process that has its compiled code in `cache`."""
    command, start = [sys.executable, *map(str, arguments)], time.perf_counter()
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache)}
    subprocess.run(command, env=environment, check=True, capture_output=True)
    return time.perf_counter() - start


def print_result(title: str, seconds: float, peer: str, peer_seconds: float) -> None:
    """Print one line of the table."""
    ratio = seconds / peer_seconds
    print(f"| {title} | {seconds:.3g} | {peer} | {peer_seconds:.3g} | {ratio:.1f} |", flush=True)


def measure_processes(directory: Path) -> None:
    """Time the compilation for `train`, a short `predict`, and a fit in a new process."""
    run = partial(time_process, cache=directory / "cache")
    model, table_path, new_path = (directory / name for name in ("model", "table.csv", "new.csv"))
    compilation_seconds = []
    for row_count in (300, 5000):
        X, y = make_classification(row_count, 12, random_state=0)
        table = pd.DataFrame(X).add_prefix("x")
        table[:5].to_csv(new_path, index=False)
        table.assign(y=y).to_csv(table_path, index=False)
        train = "-m", "twinsvm", "train", table_path, "-o", model
        compilation_seconds.append(run(*train) - run(*train))

    plain_import = "import pandas, sklearn.svm"
    commands = [("-c", plain_import), ("-m", "twinsvm", "predict", model, new_path)]
    commands += [("-c", f"{imports}; {FIT}") for imports in IMPORTS]
    times = [[run(*command) for command in commands] for _ in range(3)]
    plain, predict, ours, theirs = np.median(times, axis=0)
    title = "compiling for `train` on 300 rows ({:.1f} s), then on 5,000 ({:.1f} s)"
    print_result(
        title.format(*compilation_seconds), sum(compilation_seconds), f"`{plain_import}`", plain
    )
    print_result("`predict` on five rows", predict, f"`{plain_import}`", plain)
    print_result("a new process that fits 200 rows", ours, "`SVC`", theirs)


def measure_files(path: Path) -> None:
    """Time saving and loading a model of 5,000 rows."""
    X, y = make_classification(5000, 20, random_state=0)
    times = []
    for model, write, read in ((IPTSVM(), save, load), (SVC(), joblib.dump, joblib.load)):
        calls = partial(write, model.fit(X, y), path), partial(read, path)
        times.append([min(timeit.repeat(call, number=1, repeat=4)) for call in calls])
    for title, ours, theirs in zip(("`save`", "`load`"), *times, strict=True):
        print_result(title, ours, "`SVC` with joblib", theirs)


if __name__ == "__main__":
    print("| task | seconds | peer | its seconds | ratio |\n| --- | --- | --- | --- | --- |")
    with tempfile.TemporaryDirectory() as directory:
        measure_processes(Path(directory))
        measure_files(Path(directory) / "model")
