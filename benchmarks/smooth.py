"""RBF RSSVM beside `SVC`, at C = 1 and 10: python benchmarks/smooth.py DATA_DIRECTORY [SET...].

Each figure is of a first fit, in a process of its own whose code has been loaded by smaller fits.
`--ssvm` measures SSVM instead. `--check` adds how far each objective lies above that of a fit in
float64 with tol=1e-7. `adult --memory 2GB` instead fits RSSVM alone to all the rows of a set.
"""

import argparse
import multiprocessing
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from data import Split, load_split, read_data_set
from measure import compute_geometric_mean, read_memory_megabytes
from sklearn.base import clone
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from twinsvm import RSSVM, SSVM

# NAME.csv.gz is a mixed table, and NAME%K keeps the first K classes. The solvers' constants were
# chosen on spambase, churn, telco and letter.
GROUPS = {
    "two classes": [
        "spambase",
        "churn.csv.gz",
        "letter_parity@6000",
        "telco.csv.gz",
        "credit.csv.gz",
        "email.csv.gz",
    ],
    "more classes": ["letter%7", "letter%13", "letter@8000", "hpc.csv.gz", "diamonds.csv.gz"],
}
COSTS = (1, 10)
MAX_TABLE_ROWS, MAX_CATEGORIES = 7000, 20


class Measurement(NamedTuple):
    """Seconds, test accuracy in percent, peak MB above the input, and the objective."""

    seconds: float
    accuracy: float
    memory: float
    objective: float


def load_set(directory: Path, name: str, rows: int | None = None) -> Split:
    """Return standardised rows. A mixed table's categories become indicators."""
    if name.endswith(".csv.gz"):
        table = pd.read_csv(next(directory.rglob(name))).sample(frac=1, random_state=0)
        y = pd.factorize(table.pop(table.columns[-1]))[0][:MAX_TABLE_ROWS]
        is_usable = table.dtypes.map(pd.api.types.is_numeric_dtype) | (
            table.nunique() < MAX_CATEGORIES
        )
        features = pd.get_dummies(table.loc[:, is_usable], drop_first=True).astype(float)
        X = features.fillna(features.median()).to_numpy()[:MAX_TABLE_ROWS]
    elif "%" in name:
        X, y = read_data_set(directory, name.split("%")[0])
        X, y = (values[y < int(name.split("%")[1])] for values in (X, y))
    else:
        return load_split(directory, name, rows)
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.1, random_state=0)
    scaler = StandardScaler().fit(X)
    return Split(scaler.transform(X), y, scaler.transform(X_test), y_test)


def _measure_in_process(split: Split, model) -> Measurement:
    X, y, X_test, y_test = split
    model.set_params(gamma=1 / X.shape[1])
    if not isinstance(model, SVC):
        for class_count in (2, 6):  # Each solver.
            model.fit(X[:1100], np.arange(1100) % class_count)
    time.sleep(0.15)  # OpenBLAS's threads start again after a fork, and spin on every core a while.
    Path("/proc/self/clear_refs").write_text("5")
    before, start = read_memory_megabytes("VmRSS"), time.perf_counter()
    model.fit(X, y)
    seconds, memory = time.perf_counter() - start, read_memory_megabytes("VmHWM") - before
    accuracy = 100 * np.mean(model.predict(X_test[:1000]) == y_test[:1000])
    objective = float(np.sum(getattr(model, "objective_", np.nan)))
    return Measurement(seconds, accuracy, memory, objective)


def measure_first_fit(split: Split, model) -> Measurement:
    """Fit a model in a new process."""
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["__main__", "twinsvm.solvers.empirical.preconditioned_lbfgs"])
    with context.Pool(1) as pool:
        return pool.apply(_measure_in_process, (split, model))


def compare_with_svc(directory: Path, groups: dict[str, list[str]], model, check: bool) -> None:
    """Print each fit beside `SVC`'s, and the geometric means of the ratios."""
    print("| set | shape | C | seconds, `SVC`'s | speed | accuracy | peak MB | objective |")
    print("| --- " * 8 + "|")
    for title, names in groups.items():
        ratios = {C: [] for C in COSTS}
        for name in names:
            split = load_set(directory, name)
            shape = "{:,} × {}, {} classes".format(*split.X.shape, len(set(split.y)))
            for C in COSTS:
                ours = measure_first_fit(split, model.set_params(C=C))
                peer = measure_first_fit(split, SVC(C=C, cache_size=4000))
                ratios[C].append(peer.seconds / ours.seconds)
                objective = f"{ours.objective:.7g}"
                if check:
                    exact = measure_first_fit(split, clone(model).set_params(tol=1e-7))
                    objective += f" ({ours.objective / exact.objective - 1:+.0e})"
                print(
                    f"| {name} | {shape} | {C} | {ours.seconds:.2f}, {peer.seconds:.2f} "
                    f"| {ratios[C][-1]:.2f}× | {ours.accuracy:.1f}, {peer.accuracy:.1f} "
                    f"| {ours.memory:.0f}, {peer.memory:.0f} | {objective} |",
                    flush=True,
                )
        for label, values in (ratios | {"both": np.ravel(list(ratios.values()))}).items():
            mean = compute_geometric_mean(values)
            print(f"| **{title}** | | {label} | | **{mean:.2f}×** | | | |")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("sets", nargs="*")
    parser.add_argument("--ssvm", action="store_true")
    parser.add_argument("--check", action="store_true")
    parser.add_argument("--memory")
    arguments = parser.parse_args()
    estimator = (SSVM if arguments.ssvm else RSSVM)(memory=arguments.memory)
    if arguments.memory is None:
        selected = {"all": arguments.sets} if arguments.sets else GROUPS
        compare_with_svc(arguments.directory, selected, estimator, arguments.check)
    else:
        for set_name in arguments.sets:
            row_count = len(read_data_set(arguments.directory, set_name)[1])
            all_rows = load_set(arguments.directory, set_name, row_count)
            print(set_name, row_count, measure_first_fit(all_rows, estimator))
