"""Time each shortcut with and without it: python benchmarks/shortcuts.py DATA_DIRECTORY.

Each is timed on the ordinary case that suits it best. One that saves under a quarter there is not
worth its code.
"""

import sys
import time
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy as np
from data import load_split
from sklearn.base import BaseEstimator

from twinsvm import IPTSVM, SSVM, PathSearchCV


class Shortcut(NamedTuple):
    """A shortcut, its case, and the name to replace in order to do without it."""

    title: str
    data: str
    rows: int | None
    estimator: BaseEstimator
    patched_name: str
    disabling_value: object


def create_search(model, **grid):
    """Return a search without the final fit."""
    return PathSearchCV(model, grid, cv=3, refit=False)


SHORTCUTS = [
    Shortcut(
        "linear models as kernels",
        "letter",
        4000,
        SSVM(kernel="linear"),
        "training.planning.thresholds.LINEAR_KERNEL_PROBLEMS",
        np.inf,
    ),
    Shortcut(
        "compiled Newton steps",
        "letter",
        16_000,
        IPTSVM(kernel="linear"),
        "training.planning.thresholds.COMPILED_VALUES",
        0,
    ),
    Shortcut(
        "class squares",
        "mnist_5k",
        None,
        IPTSVM(),
        "training.planning.thresholds.CLASS_SQUARES_NS",
        np.inf,
    ),
    Shortcut(
        "inner products shared over γ",
        "mnist_5k_parity",
        3000,
        create_search(IPTSVM(), C=[0.25, 1, 4, 16], gamma=list(2.0 ** np.arange(-2, 3) / 784)),
        "training.planning.thresholds.PRODUCTS_ROWS",
        0,
    ),
    Shortcut(
        "active-set Newton",
        "letter",
        4000,
        SSVM(),
        "training.planning.thresholds.ACTIVE_SET_PLANES",
        np.inf,
    ),
    Shortcut(
        "values held in 16 bits",
        "magic",
        None,
        SSVM(C=10),
        "training.planning.thresholds.MAX_ROUNDING_FRACTION",
        0,
    ),
    Shortcut(
        "shared class blocks",
        "letter",
        8000,
        IPTSVM(),
        "training.planning.thresholds.CLASS_BLOCK_BYTES",
        0,
    ),
    Shortcut("skipping zeros", "a9a", 10_000, IPTSVM(), "kernels.points._SKIP_MAX_DENSITY", -1),
    Shortcut(
        "serialised small fits",
        "spambase",
        1000,
        create_search(SSVM(kernel="linear"), C=[0.1, 1, 10]),
        "training.planning.thresholds.SERIALISED_ROWS",
        0,
    ),
    Shortcut(
        "blocks of classes",
        "200 classes",
        10_000,
        IPTSVM(kernel="poly"),
        "training.planning.thresholds.SMALL_PAIR_ROWS",
        0,
    ),
]


def load_training_rows(directory: Path, shortcut: Shortcut) -> tuple[np.ndarray, np.ndarray]:
    """Return a shortcut's training rows."""
    if shortcut.data != "200 classes":
        return load_split(directory, shortcut.data, shortcut.rows)[:2]
    random, y = np.random.default_rng(0), np.arange(shortcut.rows) % 200
    return 2 * random.normal(size=(200, 10))[y] + random.normal(size=(len(y), 10)), y


def main(directory: Path) -> None:
    """Print the best of up to seven alternating fits, after one that loads the compiled code."""
    print("| shortcut | data | s with | s without | saves |\n| --- | --- | --- | --- | --- |")
    for shortcut in SHORTCUTS:
        X, y = load_training_rows(directory, shortcut)
        shortcut.estimator.fit(X, y)
        times = {True: [], False: []}
        while len(times[False]) < 7 and sum(times[False]) < 5:
            for used, seconds in times.items():
                with (
                    nullcontext()
                    if used
                    else patch(f"twinsvm.{shortcut.patched_name}", shortcut.disabling_value)
                ):
                    start = time.perf_counter()
                    shortcut.estimator.fit(X, y)
                    seconds.append(time.perf_counter() - start)
        fast, slow = min(times[True]), min(times[False])
        cells = (
            shortcut.title,
            shortcut.data,
            f"{fast:.3f}",
            f"{slow:.3f}",
            f"{1 - fast / slow:.0%}",
        )
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main(Path(sys.argv[1]))
