"""The time, memory and error of `explain`, beside shap's PermutationExplainer.

python benchmarks/explanations.py DATA_DIRECTORY [--rows 1000] [--sets credit wages ...]

An error is the RMS difference from `explain` with all training rows as the background, relative to
the RMS of those values. shap gets 100 training rows, and like `explain` one antithetic permutation
for each. It is not run on the generated tables. The explained rows are held out.
"""

import argparse
import time
import tracemalloc
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
import shap
from scipy import sparse
from sklearn.datasets import make_classification

import twinsvm

TARGETS = {"credit": "Status", "wages": "wage", "ames": "Sale_Price"}
GENERATED = ("1000_columns", "26_classes", "sparse")
TIMED_ROWS, COMPARED_ROWS = 20, 3


def load_case(directory, name, row_count):
    """Return an unfitted model, X and y."""
    if name in TARGETS:
        table = pd.read_csv(next(directory.rglob(f"{name}.csv.gz")))
        X = table.sample(row_count, random_state=0)
        y = X.pop(TARGETS[name]).to_numpy()
        return twinsvm.AutoSVM() if name == "credit" else twinsvm.AutoSVR(), X, y
    if name == "sparse":
        X = sparse.random_array((row_count, 50_000), density=30 / 50_000, rng=0, format="csr")
        return twinsvm.Prepared(twinsvm.SSVM()), X, np.arange(row_count) % 2
    width, class_count = (1000, 2) if name == "1000_columns" else (16, 26)
    X, y = make_classification(
        row_count, width, n_informative=10, n_classes=class_count, random_state=0
    )
    return twinsvm.Prepared(twinsvm.SSVM()), X, y


def explain_with_shap(model, rows, background):
    """Return shap's values for the first class or the prediction, and its seconds for each row."""
    cells = background.to_numpy(object)
    explainer = shap.PermutationExplainer(
        model.predict if model.task == "regression" else lambda X: model.predict_proba(X)[:, 0],
        lambda mask, row: np.where(mask, row, cells),
        seed=0,
    )
    start = time.perf_counter()
    values = explainer(rows, max_evals=2 * rows.shape[1] + 1, silent=True).values
    return values[:, model.schema_.used_indices], (time.perf_counter() - start) / len(rows)


def measure_case(directory, name, row_count):
    """Return the cells of one line of the table."""
    model, X, y = load_case(directory, name, row_count + TIMED_ROWS)
    rows, compared, X = X[:TIMED_ROWS], X[:COMPARED_ROWS], X[TIMED_ROWS:]
    model.fit(X, y[TIMED_ROWS:])
    label = None if model.task == "regression" else model.classes_[0]
    reference = twinsvm.explain(model, compared, label, background=X).to_numpy()[:, 1:]

    def format_error(values):
        return f"{np.linalg.norm(values - reference) / np.linalg.norm(reference):.1%}"

    tracemalloc.start()
    values = twinsvm.explain(model, compared, label).to_numpy()[:, 1:]
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    start = time.perf_counter()
    twinsvm.explain(model, rows, label)
    seconds = (time.perf_counter() - start) / TIMED_ROWS
    cells = [name, f"{1000 * seconds:.1f}", f"{peak / 1e6:.1f}", format_error(values)]
    if name not in TARGETS:
        return [*cells, "–", "–"]
    shap_values, shap_seconds = explain_with_shap(model, compared, X[-100:])
    return [*cells, f"{shap_seconds / seconds:.1f}", format_error(shap_values)]


def main() -> None:
    """Print a Markdown table."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--rows", type=int, default=1000)
    parser.add_argument("--sets", nargs="+", default=[*TARGETS, *GENERATED])
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    print("| table | ms per row | peak MB | error | shap's time / ours | shap's error |")
    print("| --- " * 6 + "|")
    for name in arguments.sets:
        cells = measure_case(arguments.directory, name, arguments.rows)
        print(f"| {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
