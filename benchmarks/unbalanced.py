"""The twin models' decision rules on imbalanced classes: their accuracy, and their CPU time.

python benchmarks/unbalanced.py [DATA_DIRECTORY] [--suite NAME ...] [--draws N]

DATA_DIRECTORY holds default, email, attrition, telco, credit, hpc and diamonds as NAME.csv.gz,
with the label last. Without it, only generated tables are used. The defaults are svc and time.

svc     IPTSVM, RBF and linear, beside SVC, on 2,000 and on 7,000 training rows.
family  Every twin model beside the majority class, on 1,000 training rows.
other   Crossing planes, and many classes.
time    The CPU time of decision="auto" divided by that of decision="distance", on one thread.
"""

import argparse
import time
import warnings
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, clone
from sklearn.dummy import DummyClassifier
from sklearn.model_selection import train_test_split
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

import twinsvm
from twinsvm import IPTSVM, datasets

type Table = tuple[np.ndarray, np.ndarray]

TWO_CLASS_TABLES = ("default", "email", "attrition", "telco", "credit")
MULTI_CLASS_TABLES = ("hpc", "diamonds")
GENERATED_ROWS, MAX_TEST_ROWS, MAX_CATEGORIES = 30_000, 5000, 60
TWIN_MODELS = [
    model
    for model in (getattr(twinsvm, name)() for name in twinsvm.PLAIN_CLASSIFIERS)
    if "decision" in model.get_params()
]
BASELINES = {"majority class": DummyClassifier(), "SVC": SVC()}


def read_tables(directory: Path | None, names: tuple[str, ...]) -> dict[str, Table]:
    """Read tables with categories one-hot encoded, and missing numbers set to the median."""
    tables = {}
    for name in names if directory else ():
        frame = pd.read_csv(next(directory.rglob(f"{name}.csv.gz")))
        y, X = pd.factorize(frame.iloc[:, -1])[0], frame.iloc[:, :-1]
        text = X.select_dtypes(exclude="number")
        X = X.drop(columns=text.columns[text.nunique() > MAX_CATEGORIES])
        X = pd.get_dummies(X, drop_first=True).astype(float)
        tables[name] = X.fillna(X.median()).to_numpy(), y
    return tables


def generate_overlapping(priors: list[float], distance: float, seed: int) -> Table:
    """Return normal classes whose means are `distance` standard deviations from the first's."""
    random, class_count = np.random.default_rng(seed), len(priors)
    y = random.choice(class_count, GENERATED_ROWS, p=np.divide(priors, sum(priors)))
    means = distance * np.eye(class_count, max(5, class_count), k=-1)
    return means[y] + random.normal(size=(len(y), means.shape[1])), y


def generate_two_class_tables(seed: int) -> dict[str, Table]:
    """Return tables with a minority of 5% or 20%, at two degrees of overlap."""
    return {
        f"{percent}%, {distance} sd": generate_overlapping([100 - percent, percent], distance, seed)
        for percent in (5, 20)
        for distance in (1, 2)
    }


def generate_other_tables(seed: int) -> dict[str, Table]:
    """Return crossing planes, balanced and 4:1, and ten classes with Zipf's frequencies."""
    X, y = datasets.make_cross_planes(GENERATED_ROWS, random_state=seed)
    is_kept = (y == 0) | (np.arange(len(y)) % 4 == 0)
    return {
        "crossing": (X, y),
        "crossing, 4:1": (X[is_kept], y[is_kept]),
        "10 classes": generate_overlapping([1 / rank for rank in range(1, 11)], 2, seed),
    }


def split_table(
    table: Table, row_count: int, seed: int, max_fraction: float = 0.7
) -> list[np.ndarray]:
    """Return stratified, standardised training and test rows, with at most `max_fraction` first."""
    X, y = table
    row_count = min(row_count, int(max_fraction * len(y)))
    test_count = min(MAX_TEST_ROWS, len(y) - row_count)
    X, X_test, y, y_test = train_test_split(
        X, y, train_size=row_count, test_size=test_count, stratify=y, random_state=seed
    )
    scaler = StandardScaler().fit(X)
    return [scaler.transform(X), y, scaler.transform(X_test), y_test]


def pair_rules(models: list[BaseEstimator]) -> dict[str, BaseEstimator]:
    """Return each model with the default rule, and with the paper's."""
    paired = [clone(m).set_params(decision=rule) for m in models for rule in ("auto", "distance")]
    return {repr(model): model for model in paired}


def score_models(
    models: dict[str, BaseEstimator], tables: dict[str, Table], row_count: int, seed: int
) -> Iterator[tuple[str, str, float]]:
    """Yield each model's test accuracy on each table, in percent."""
    for table_name, table in tables.items():
        X, y, X_test, y_test = split_table(table, row_count, seed)
        for name, model in (BASELINES | models).items():
            yield name, table_name, 100 * model.fit(X, y).score(X_test, y_test)


def time_rules(
    tables: dict[str, Table], row_count: int, seed: int
) -> Iterator[tuple[str, str, float]]:
    """Yield the ratio of the two rules' CPU times, from the fastest of three fits each."""
    for table_name, table in tables.items():
        X, y, _, _ = split_table(table, row_count, seed)
        for model in (IPTSVM(), IPTSVM(kernel="linear")):
            name, seconds = repr(model), {"auto": [], "distance": []}
            for rule in 3 * list(seconds):
                start = time.process_time()
                clone(model).set_params(decision=rule, n_jobs=1).fit(X, y)
                seconds[rule].append(time.process_time() - start)
            yield name, table_name, min(seconds["auto"]) / min(seconds["distance"])


def run_suite(suite: str, directory: Path | None, seed: int) -> Iterator[tuple[object, ...]]:
    """Yield (training rows, model, table, value) for one draw of a suite."""
    tables = read_tables(directory, TWO_CLASS_TABLES) | generate_two_class_tables(seed)
    others = generate_other_tables(seed) | read_tables(directory, MULTI_CLASS_TABLES)
    iptsvm = [IPTSVM(), IPTSVM(kernel="linear")]
    if suite == "time":
        tables |= {name: others[name] for name in others if "crossing" not in name}
        large = {name: table for name, table in tables.items() if len(table[1]) >= 7000}
        runs = {size: time_rules(large, size, seed) for size in (1000, 7000)}
    elif suite == "svc":
        runs = {size: score_models(pair_rules(iptsvm), tables, size, seed) for size in (2000, 7000)}
    elif suite == "family":
        linear = [clone(model).set_params(kernel="linear") for model in TWIN_MODELS]
        runs = {1000: score_models(pair_rules(TWIN_MODELS + linear), tables, 1000, seed)}
    else:
        models = [*iptsvm, IPTSVM(multi_class="ovr"), twinsvm.GEPSVM(kernel="linear")]
        runs = {size: score_models(pair_rules(models), others, size, seed) for size in (1000, 5000)}
    return ((size, *result) for size, results in runs.items() for result in results)


def main() -> None:
    """Print the mean of each suite's values over the draws."""
    suites = ["svc", "family", "other", "time"]
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("directory", type=Path, nargs="?")
    parser.add_argument("--suite", nargs="+", choices=suites, default=["svc", "time"])
    parser.add_argument("--draws", type=int, default=1)
    arguments = parser.parse_args()
    warnings.filterwarnings("ignore", "TPMSVM cannot")  # Expected of a linear kernel here.
    for suite in arguments.suite:
        seeds = range(100, 100 + arguments.draws)
        results = [row for seed in seeds for row in run_suite(suite, arguments.directory, seed)]
        means = pd.DataFrame(results, columns=["rows", "model", "table", "value"]).pivot_table(
            "value", ["rows", "model"], "table", sort=False
        )
        means["mean"] = means.mean(axis=1)
        table = means.round(2 if suite == "time" else 1).reset_index()
        print(f"\n{suite}\n")
        for cells in (table.columns, ["---"] * table.shape[1], *table.to_numpy()):
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
