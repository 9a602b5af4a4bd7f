"""RBF IPTSVM's fit beside SVC's on real tables: python benchmarks/sweep.py DATA_DIRECTORY.

Both use their defaults, and SVC a cache that holds its whole matrix. The tables marked * were used
to tune the solver. `--generated` instead sweeps rows, classes and columns, to look for slow cases.
It needs Linux.
"""

import argparse
import cProfile
import ctypes
import pstats
import time
import warnings
from collections import defaultdict
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import NamedTuple

import numpy as np
from data import Split, read_data_set
from measure import compute_geometric_mean, read_memory_megabytes
from sklearn.base import BaseEstimator
from sklearn.datasets import make_classification
from sklearn.svm import SVC
from unbalanced import read_tables, split_table

from twinsvm import IPTSVM

CASES = {
    "2 classes": [
        ("letter, halves*", 6000),
        ("spambase*", 4000),
        ("churn*", 4000),
        ("letter, parity", 10_000),
        ("letter, vowels", 8000),
        ("letter, A to C", 8000),
        ("telco", 6000),
        ("credit", 4000),
        ("email", 3500),
    ],
    "5 to 26 classes": [
        ("letter, first 10*", 4000),
        ("letter*", 8000),
        ("diamonds*", 6000),
        ("letter, first 6", 4000),
        ("letter, last 13", 8000),
        ("letter, modulo 8", 10_000),
        ("mnist_5k, 49 columns", 4000),
        ("fashion_mnist_20k, 49 columns", 8000),
    ],
    "300 rows": [
        ("letter, halves*", 300),
        ("australian", 300),
        ("spambase", 300),
        ("digits", 300),
        ("letter, first 6", 300),
        ("breast_cancer", 300),
        ("telco", 300),
    ],
    "fixed cost": [("australian", 20), ("wine", 20)],
}
MIXED_TABLES = "churn", "telco", "credit", "email", "diamonds"
LABEL_MAPS = {
    "halves": lambda y: (y < 13) * 1,
    "parity": lambda y: y % 2,
    "vowels": lambda y: np.isin(y, [0, 4, 8, 14, 20]) * 1,
    "A to C": lambda y: (y < 3) * 1,
    "modulo 8": lambda y: y % 8,
    "first 6": lambda y: np.where(y < 6, y, -1),
    "first 10": lambda y: np.where(y < 10, y, -1),
    "last 13": lambda y: np.where(y >= 13, y, -1),
}
"""The tasks that are derived from the 26 letters. A row whose label becomes −1 is dropped."""


class Result(NamedTuple):
    """The median seconds of a fit, the peak MB above the input, and the accuracy in percent."""

    seconds: float
    megabytes: float
    accuracy: float


def load_case(directory: Path, title: str, row_count: int) -> Split:
    """Return standardised training rows, and up to 1,000 test rows."""
    name, _, variant = title.rstrip("*").partition(", ")
    if name in MIXED_TABLES:
        X, y = read_tables(directory, (name,))[name]
    else:
        X, y = read_data_set(directory, name)
    if variant == "49 columns":  # The means of 4 × 4 pixels.
        X = X.reshape(-1, 7, 4, 7, 4).mean(axis=(2, 4)).reshape(-1, 49)
    elif variant:
        y = LABEL_MAPS[variant](y)
        X, y = X[y >= 0], y[y >= 0]
    X, y, X_test, y_test = split_table((X, y), row_count, seed=0, max_fraction=0.9)
    return Split(X, y, X_test[:1000], y_test[:1000])


def generate_cases() -> Iterator[tuple[str, str, Split]]:
    """Yield overlapping clusters, two for each class, with 2% of the labels random."""
    for classes, columns, rows in product((2, 3, 10, 26), (16, 64), (1000, 2000, 4000, 8000)):
        table = make_classification(
            rows + 1000,
            columns,
            n_informative=12,
            n_classes=classes,
            class_sep=1.5,
            flip_y=0.02,
            random_state=1,
        )
        yield f"{classes} classes", "generated", Split(*split_table(table, rows, 0, 0.9))


def measure_fit(model: BaseEstimator, split: Split) -> Result:
    """Time up to 25 fits within half a second, the first in newly allocated memory."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")
    before, times = read_memory_megabytes("VmRSS"), []
    while len(times) < 25 and sum(times) < 0.5:
        start = time.perf_counter()
        model.fit(split.X, split.y)
        times.append(time.perf_counter() - start)
    megabytes = read_memory_megabytes("VmHWM") - before
    return Result(np.median(times), megabytes, 100 * model.score(split.X_test, split.y_test))


def count_calls(model: BaseEstimator, split: Split) -> int:
    """Count the Python and C functions that one fit calls."""
    profile = cProfile.Profile()
    profile.runcall(model.fit, split.X, split.y)
    return pstats.Stats(profile).total_calls


def print_results(cases: Iterator[tuple[str, str, Split]]) -> None:
    """Print a line for each case, and the geometric mean of each group's ratios."""
    print(
        "| table | rows × columns | classes | SVC keeps | fit, ms | speed | accuracy | MB | calls |"
    )
    print("| --- " * 9 + "|")
    ratios = defaultdict(list)
    for group, title, split in cases:
        calls = min(count_calls(IPTSVM(n_jobs=1), split) for _ in range(2))  # The first loads code.
        svc = SVC(cache_size=4000)
        ours, peer = measure_fit(IPTSVM(), split), measure_fit(svc, split)
        ratios[group].append(peer.seconds / ours.seconds)
        cells = (
            title.replace("*", r"\*"),
            "{:,} × {}".format(*split.X.shape),
            len(svc.classes_),
            f"{len(svc.support_) / len(split.y):.0%}",
            f"{1e3 * ours.seconds:,.1f} / {1e3 * peer.seconds:,.1f}",
            f"{ratios[group][-1]:.1f}×",
            f"{ours.accuracy:.1f} / {peer.accuracy:.1f}",
            f"{ours.megabytes:.0f} / {peer.megabytes:.0f}",
            f"{calls:,}",
        )
        print("|", " | ".join(map(str, cells)), "|", flush=True)
    print("\nEach pair is IPTSVM / SVC. Geometric means of the speed:")
    for group, values in ratios.items():
        print(f"- {group}: {compute_geometric_mean(values):.1f}× (at least {min(values):.1f}×)")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--groups", nargs="+", choices=CASES, default=list(CASES))
    parser.add_argument("--generated", action="store_true")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    real_cases = (
        (group, title, load_case(arguments.directory, title, row_count))
        for group in arguments.groups
        for title, row_count in CASES[group]
    )
    print_results(generate_cases() if arguments.generated else real_cases)
