"""The wrong labels that suspect_labels flags when one class of two is rare.

python benchmarks/rare_labels.py DATA_DIRECTORY [--draws 2] [--rows 2500] [--cleanlab]

The generated tables have four normal columns and 5% positives, with class means five standard
deviations apart. One label in 100 is wrong, all in one direction. In the unpredictable table none
is wrong. The real tables get 20% of their labels flipped. cleanlab is given the held-out
probabilities of logistic regression.
"""

import argparse
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from twinsvm import Prepared, suspect_labels
from twinsvm.datasets import flip_labels


def generate_cases(directory, row_count, seed):
    """Yield a name, X, the given labels and the true labels."""
    rng = np.random.default_rng(seed)
    truth = (np.arange(row_count) < row_count // 20).astype(int)
    noise = rng.normal(size=(row_count, 4))
    for name, corrupted_class in (("missed positives", 1), ("false positives", 0)):
        given = truth.copy()
        given[rng.permutation(np.flatnonzero(truth == corrupted_class))[: row_count // 100]] ^= 1
        yield name, noise + 2.5 * truth[:, None], given, truth
    truth = (noise[:, 0] + rng.logistic(size=row_count) > 3.3).astype(int)
    yield "unpredictable", noise, truth, truth
    for name in ("attrition", "default"):
        table = pd.read_csv(next(directory.rglob(f"{name}.csv.gz")))
        table = table.sample(min(row_count, len(table)), random_state=seed)
        truth = pd.factorize(table.iloc[:, -1])[0]
        yield name, table.iloc[:, :-1], flip_labels(truth, 0.2, seed), truth


def flag_with_cleanlab(X, given):
    """Return the rows that cleanlab flags."""
    from cleanlab.filter import find_label_issues

    model = Prepared(LogisticRegression())
    probabilities = cross_val_predict(model, X, given, method="predict_proba")
    return find_label_issues(given, probabilities, n_jobs=1)


def main() -> None:
    """Print a Markdown table of the means over the draws."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--draws", type=int, default=2)
    parser.add_argument("--rows", type=int, default=2500)
    parser.add_argument("--cleanlab", action="store_true", help="compare with cleanlab")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    counts = {}
    for seed in range(100, 100 + arguments.draws):
        for name, X, given, truth in generate_cases(arguments.directory, arguments.rows, seed):
            flags = {"ours": suspect_labels(X, given).sort_values("row")["flagged"].to_numpy()}
            if arguments.cleanlab:
                flags["cleanlab"] = flag_with_cleanlab(X, given)
            for method, is_flagged in flags.items():
                masks = given != truth, is_flagged, is_flagged & (given != truth)
                counts.setdefault((name, method), []).append(np.sum(masks, axis=1))
    print("| table | method | wrong labels | flagged | wrong and flagged |")
    print("| --- " * 5 + "|")
    for key, draws in counts.items():
        print(f"| {' | '.join([*key, *(f'{mean:.1f}' for mean in np.mean(draws, axis=0))])} |")


if __name__ == "__main__":
    main()
