"""Which model resists wrong labels: python benchmarks/noise.py DATA_DIRECTORY [SPLITS].

Each model is tuned on one grid by 3-fold accuracy on 300 corrupted rows, and scored on clean rows.
"""

import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from data import load_split, read_data_set
from joblib import Parallel, delayed
from sklearn.model_selection import GridSearchCV
from sklearn.svm import SVC

from twinsvm import RSSVM, SSVM, AutoSVM, PathSearchCV
from twinsvm.datasets import flip_labels

SETS = ("australian", "breast_cancer", "spambase", "phoneme", "magic")
CORRUPTIONS = ("0%", "20%", "40%", "30% of one class", "5% far", "5% far, linear")


def corrupt_data(X, y, fault, seed):
    """Flip labels, or move a twentieth of the rows far into class 1 and call them class 0."""
    if "far" not in fault:
        rate = int(fault.split("%")[0]) / 100
        return X, flip_labels(y, {1: rate} if "one" in fault else rate, seed)
    X, y, count = X.copy(), y.copy(), len(y) // 20
    X[:count] += 6 * (X[y == 1].mean(axis=0) - X[y == 0].mean(axis=0))
    y[:count] = 0
    return X, y


def score_models(directory, name, fault, seed):
    """Return each model's test accuracy."""
    warnings.simplefilter("ignore")
    X, y, X_test, y_test = load_split(
        directory, name, min(300, len(read_data_set(directory, name)[1]) // 2), seed
    )
    X, y = corrupt_data(X, y, fault, seed)
    grid = {"C": [1 / 8, 1, 8], "gamma": np.array([1 / 16, 1 / 4, 1]) / X.shape[1]}
    if "linear" in fault:
        grid = {"C": [1 / 64, 1 / 8, 1], "kernel": ["linear"]}
    models = {
        "SVC": GridSearchCV(SVC(), grid, cv=3),
        "SSVM": PathSearchCV(SSVM(), grid, cv=3),
        "RSSVM": PathSearchCV(RSSVM(), grid, cv=3),
        "implicit": PathSearchCV(SSVM(kernel_map="implicit"), grid, cv=3),
        "bounded": PathSearchCV(SSVM(kernel_map="implicit", outlier_scale=1.5), grid, cv=3),
        "AutoSVM": AutoSVM(),
    }
    accuracy = {k: 100 * m.fit(X, y).score(X_test[:2000], y_test[:2000]) for k, m in models.items()}
    return {"fault": fault} | accuracy


if __name__ == "__main__":
    seeds = range(int(sys.argv[2]) if len(sys.argv) > 2 else 1)
    cases = [
        (Path(sys.argv[1]), name, fault, seed)
        for fault in CORRUPTIONS
        for name in SETS
        for seed in seeds
    ]
    results = pd.DataFrame(Parallel(-1)(delayed(score_models)(*case) for case in cases))
    means = results.groupby("fault", sort=False).mean()
    print(f"| fault | {' | '.join(means)} |")
    print("| --- " * (1 + means.shape[1]) + "|")
    for fault, accuracies in means.iterrows():
        print(f"| {fault} | {' | '.join(f'{accuracy:.1f}' for accuracy in accuracies)} |")
