"""AutoSVM, PathSearchCV and suspect_labels against a grid search over SVC.

python benchmarks/tuning.py DATA_DIRECTORY auto|path|kinds|audit [--rows N] [--splits N]
    [--sets ...]

`kinds` times PathSearchCV alone, so that two versions of twinsvm can be run one after the other.
"""

import argparse
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from data import load_split, read_data_set
from measure import compute_geometric_mean
from sklearn.calibration import CalibratedClassifierCV
from sklearn.metrics import average_precision_score, f1_score, log_loss
from sklearn.model_selection import GridSearchCV, cross_val_predict
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from twinsvm import IPTSVM, AutoSVM, PathSearchCV, suspect_labels
from twinsvm.datasets import flip_labels

# AutoSVM's design was chosen on the first list. The second was only ever used for reporting.
DEVELOPMENT = (
    "australian housevotes heart_statlog sonar spambase phoneme magic letter digits adult wine "
    "winequality-red"
)
HELD_OUT = "heart_c spectf breast_cancer ijcnn1_continuous shuttle mnist_5k"


def time_call(call):
    """Return a call's seconds and its result."""
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def build_grid(X):
    """Return the baseline's 6 × 5 grid."""
    return {"C": 2.0 ** np.arange(-3, 8, 2), "gamma": 2.0 ** np.arange(-6, 3, 2) / X.shape[1]}


def fit_baseline(X, y):
    """Return the baseline search, fitted."""
    return GridSearchCV(SVC(cache_size=2000), build_grid(X), cv=5, n_jobs=2).fit(X, y)


def wrap_in_calibration(search, y):
    """Return the search's winner under calibration, in no more folds than the rarest class has."""
    return CalibratedClassifierCV(
        search.best_estimator_,
        cv=int(np.clip(np.unique(y, return_counts=True)[1].min(), 2, 5)),
        ensemble=False,
    )


def compare_auto_svm(X, y, X_test, y_test, noise, seed):
    """Return the speed ratio, both accuracies and both log losses."""
    y = flip_labels(y, noise, seed)
    peer_seconds, search = time_call(lambda: fit_baseline(X, y))
    ours, model = time_call(lambda: AutoSVM().fit(X, y))
    known = np.isin(y_test, y)
    measurements = {"ratio": peer_seconds / ours, "seconds": ours}
    for label, predictor, probability_model in (
        ("ours", model, model),
        ("SVC", search, wrap_in_calibration(search, y).fit(X, y)),
    ):
        measurements[f"accuracy {label}"] = 100 * predictor.score(X_test, y_test)
        probabilities = probability_model.predict_proba(X_test[known])
        measurements[f"log loss {label}"] = log_loss(
            y_test[known], probabilities, labels=probability_model.classes_
        )
    return measurements


def compare_path_search(X, y, X_test, y_test, noise, seed):
    """Return the speed ratio, and how far the mean fold scores are from a plain search's."""
    peer_seconds, _ = time_call(lambda: fit_baseline(X, y))
    ours, search = time_call(lambda: PathSearchCV(IPTSVM(), build_grid(X), cv=5).fit(X, y))
    measurements = {"ratio": peer_seconds / ours, "seconds": ours}
    if len(y) <= 4000:
        plain = GridSearchCV(IPTSVM(), build_grid(X), cv=5, n_jobs=2).fit(X, y)
        gaps = 100 * abs(
            search.cv_results_["mean_test_score"] - plain.cv_results_["mean_test_score"]
        )
        measurements |= {"mean gap": gaps.mean(), "largest gap": gaps.max()}
    return measurements


def time_search_kinds(X, y, X_test, y_test, noise, seed):
    """Return the seconds of each kind of search, on few rows the best of three, and a score."""

    def score_accuracy(model, X, y):
        return np.mean(model.predict(X) == y)

    in_pipeline = {f"iptsvm__{name}": values for name, values in build_grid(X).items()}
    searches = {
        "plain": PathSearchCV(IPTSVM(), build_grid(X)),
        "f1": PathSearchCV(IPTSVM(), build_grid(X), scoring="f1_macro"),
        "function": PathSearchCV(IPTSVM(), build_grid(X), scoring=score_accuracy),
        "pipeline": PathSearchCV(make_pipeline(StandardScaler(), IPTSVM()), in_pipeline),
    }
    repeats = 3 if len(y) <= 1000 else 1
    measurements = {
        name: min(time_call(partial(search.fit, X, y))[0] for _ in range(repeats))
        for name, search in searches.items()
    }
    return measurements | {"accuracy": 100 * searches["plain"].best_score_}


def compare_audit(X, y, X_test, y_test, noise, seed):
    """Return the average precision of both rankings and the F1 of both sets of flags."""
    from cleanlab.filter import find_label_issues
    from cleanlab.rank import get_label_quality_scores

    given = flip_labels(y, noise, seed)
    wrong, given = given != y, np.unique(given, return_inverse=True)[1]
    table = suspect_labels(X, given).sort_values("row")
    model = wrap_in_calibration(fit_baseline(X, given), given)
    probabilities = cross_val_predict(model, X, given, cv=5, method="predict_proba", n_jobs=2)
    return {
        "AP ours": average_precision_score(wrong, table["suspicion"]),
        "AP cleanlab": average_precision_score(
            wrong, -get_label_quality_scores(given, probabilities)
        ),
        "F1 ours": f1_score(wrong, table["flagged"]),
        "F1 cleanlab": f1_score(wrong, find_label_issues(given, probabilities, n_jobs=1)),
    }


def generate_cases(directory, names, rows, splits):
    """Yield each split of each set, without the classes that have under five training rows."""
    for name in names:
        size = min(rows, int(0.7 * len(read_data_set(directory, name)[1])))
        for seed in range(splits):
            X, y, X_test, y_test = load_split(directory, name, size, seed)
            kept = np.bincount(y)[y] >= 5
            yield name, seed, (X[kept], y[kept], X_test[:4000], y_test[:4000])


def main() -> None:
    """Print the mean over the splits for each set, then over the sets."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("task", choices=["auto", "path", "kinds", "audit"])
    parser.add_argument("--rows", type=int, default=500, help="at most this many training rows")
    parser.add_argument("--splits", type=int, default=1)
    parser.add_argument("--noise", type=float, nargs="+", default=[0.0])
    parser.add_argument("--sets", nargs="+", default=f"{DEVELOPMENT} {HELD_OUT}".split())
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    task = {
        "auto": compare_auto_svm,
        "path": compare_path_search,
        "kinds": time_search_kinds,
        "audit": compare_audit,
    }[arguments.task]
    task(
        *load_split(arguments.directory, "wine"), arguments.noise[0], 0
    )  # Starts the workers and loads the code.
    results = pd.DataFrame(
        {"noise": noise, "set": name} | task(*split, noise, seed)
        for name, seed, split in generate_cases(
            arguments.directory, arguments.sets, arguments.rows, arguments.splits
        )
        for noise in arguments.noise
    )
    for noise, part in results.groupby("noise"):
        table = part.drop(columns="noise").groupby("set", sort=False).mean()
        summary = {"all": table, "held out": table[table.index.isin(HELD_OUT.split())]}
        for label, rows in summary.copy().items():
            summary[label] = rows.mean()
            if "ratio" in rows and len(rows):
                summary[label]["ratio"] = compute_geometric_mean(rows["ratio"])
        print(f"\n{arguments.task}, {arguments.rows} rows, {noise:.0%} flipped")
        print(pd.concat([table, pd.DataFrame(summary).T.dropna(how="all")]).round(3).to_string())


if __name__ == "__main__":
    main()
