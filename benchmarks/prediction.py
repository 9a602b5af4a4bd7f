"""Time prediction against SVC and scikit-learn-intelex.

python benchmarks/prediction.py DATA_DIRECTORY

A ratio is the peer's time divided by ours. Every model is an RBF model with γ = 1/d, and intelex
gets float32 rows, from which it is twice as fast.
"""

import argparse
import timeit
import tracemalloc
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from data import load_split
from measure import compute_geometric_mean
from peers import create_intelex_svc
from sklearn.svm import SVC

from twinsvm import IPTSVM, AutoSVM

BATCH_TABLES = ("spambase", "magic", "letter_parity", "ijcnn1_continuous", "a9a", "generated_8000")
BATCH_ROWS, FEW_ROWS = 5000, (1, 5, 30)


def time_call(function, *arguments, repeat: int) -> float:
    """Return the median seconds of a call, after one that loads its code."""
    call = partial(function, *arguments)
    call()
    return float(np.median(timeit.repeat(call, number=1, repeat=repeat)))


def measure_peak_megabytes(function, *arguments) -> float:
    """Return the most memory that a call's NumPy arrays take."""
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def print_header(*titles: str) -> None:
    """Print the head of a Markdown table."""
    print("\n|", " | ".join(titles), "|\n|" + " --- |" * len(titles))


def compare_batches(directory: Path, row_count: int) -> None:
    """Print the speed of predicting a batch of two classes, beside intelex's."""
    titles = "table", "columns", "C", "rows intelex keeps", "ms", "speed", "accuracy, points", "MB"
    print_header(*titles)
    ratios = []
    for name in BATCH_TABLES:
        X, y, X_test, y_test = load_split(directory, name)
        X, y, gamma = X[:row_count], y[:row_count], 1 / X.shape[1]
        batch = np.resize(X_test, (BATCH_ROWS, X.shape[1]))
        for C in (1, 10, 100):
            ours = IPTSVM(C=C, gamma=gamma).fit(X, y)
            peer = create_intelex_svc(C=C, gamma=gamma).fit(X.astype(np.float32), y)
            seconds = time_call(ours.predict, batch, repeat=9)
            ratios.append(time_call(peer.predict, batch.astype(np.float32), repeat=9) / seconds)
            gain = ours.score(X_test, y_test) - peer.score(X_test.astype(np.float32), y_test)
            print(
                f"| {name} | {X.shape[1]} | {C} | {len(peer.support_) / len(y):.0%} | "
                f"{1e3 * seconds:.0f} | {ratios[-1]:.2f}× | {100 * gain:+.1f} | "
                f"{measure_peak_megabytes(ours.predict, batch):.1f} |"
            )
    print(f"| geometric mean | | | | | {compute_geometric_mean(ratios):.2f}× | | |")


def compare_few_rows(directory: Path, row_count: int) -> None:
    """Print the time of predicting a few rows, beside SVC's."""
    print_header("table", "training rows", *(f"{count}-row µs (speed)" for count in FEW_ROWS))
    for name in ("spambase", "magic", "letter"):
        for size in (300, row_count):
            X, y, X_test, _ = load_split(directory, name, size)
            models = [model(gamma=1 / X.shape[1]).fit(X, y) for model in (IPTSVM, SVC)]
            cells = []
            for count in FEW_ROWS:
                ours, peer = (time_call(m.predict, X_test[:count], repeat=100) for m in models)
                cells.append(f"{1e6 * ours:.0f} ({peer / ours:.1f}×)")
            print(f"| {name} | {size:,} |", " | ".join(cells), "|")


def time_ensembles(directory: Path, row_count: int) -> None:
    """Print the time of one row of features through the members of an AutoSVM."""
    print_header("table", "members", "features", "µs in `predict_scores`")
    for name in ("spambase", "magic"):
        predictor = AutoSVM().fit(*load_split(directory, name, row_count)[:2]).predictor_
        row = np.random.default_rng(0).normal(size=(1, predictor.feature_count))
        seconds = time_call(predictor.predict_scores, row, repeat=200)
        print(f"| {name} | {len(predictor.members)} | {row.size} | {1e6 * seconds:.0f} |")


def main() -> None:
    """Print the three tables."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--batch-training-rows", type=int, default=6000)
    parser.add_argument("--training-rows", type=int, default=2000, help="for the other tables")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    compare_batches(options.directory, options.batch_training_rows)
    compare_few_rows(options.directory, options.training_rows)
    time_ensembles(options.directory, options.training_rows)


if __name__ == "__main__":
    main()
