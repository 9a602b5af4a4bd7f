"""AutoSVM and AutoSVR against bagged LightGBM, each on one thread: loss, CPU time and memory.

python benchmarks/boosting.py DATA_DIRECTORY RESULTS_FILE [--tables ...] [--rows ...] [--splits N]

The loss is the RMSE of a regression, and otherwise the log loss. Each result is appended to the
file, and one that is there already is not run again.
"""

import argparse
import json
import time
import warnings
from itertools import product
from pathlib import Path

import numpy as np
import pandas as pd
from data import read_data_set
from lightgbm import LGBMClassifier, LGBMRegressor, early_stopping
from measure import read_memory_megabytes
from scipy import sparse, stats
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.model_selection import KFold, StratifiedKFold
from threadpoolctl import threadpool_limits

import twinsvm

REGRESSIONS = ("ames", "computers", "concrete", "deliveries", "diamonds:price", "wages")
ALL_ROWS = 10**9
TEST_ROWS = 10_000


def read_table(directory, name):
    """Return a table's columns and its target. NAME:COLUMN names a target other than the last."""
    source, _, target = name.partition(":")
    if path := next(directory.rglob(f"{source}.csv.gz"), None):
        X = pd.read_csv(path)
        y = X.pop(target or X.columns[-1])
    else:
        X, y = read_data_set(directory, source)
        X = X.astype(float) if sparse.issparse(X) else pd.DataFrame(X).add_prefix("x")
    return X, y.to_numpy(float) if name in REGRESSIONS else pd.factorize(y, sort=True)[0]


def take_rows(X, rows):
    """Return some rows of either kind of table."""
    return X[rows] if sparse.issparse(X) else X.iloc[rows]


def convert_to_categories(X, X_test):
    """Declare every column of strings a category, with the values that training has."""
    if sparse.issparse(X):
        return X, X_test
    string_columns = X.select_dtypes(exclude=["number", "bool"])
    types = {
        name: pd.CategoricalDtype(string_columns[name].dropna().unique()) for name in string_columns
    }
    known = {name: X_test[name].where(X_test[name].isin(X[name])) for name in string_columns}
    return X.astype(types), X_test.assign(**known).astype(types)


def run_twinsvm(X, y, X_test):
    """Return the predictions or probabilities for the test rows, and a regression's intervals."""
    if y.dtype.kind != "f":
        return twinsvm.AutoSVM(n_jobs=1, memory="4GB").fit(X, y).predict_proba(X_test), None
    model = twinsvm.AutoSVR(n_jobs=1, memory="4GB").fit(X, y)
    return model.predict(X_test), lambda: model.predict_interval(X_test, 0.9)


def run_bagged_lightgbm(X, y, X_test):
    """Average five models, each stopped early on the fifth of the rows that it leaves out."""
    X, X_test = convert_to_categories(X, X_test)
    is_regression, predictions = y.dtype.kind == "f", []
    splitter, booster = (
        (KFold, LGBMRegressor) if is_regression else (StratifiedKFold, LGBMClassifier)
    )
    for train, held_out in splitter(5, shuffle=True, random_state=0).split(X, y):
        if not is_regression:  # A class of one row is trained on in every fold.
            train = np.union1d(train, np.flatnonzero(np.bincount(y)[y] == 1))
        model = booster(n_estimators=2000, learning_rate=0.05, n_jobs=1, verbose=-1)
        model.fit(
            take_rows(X, train),
            y[train],
            eval_set=[(take_rows(X, held_out), y[held_out])],
            callbacks=[early_stopping(30, verbose=False)],
        )
        predictions.append(model.predict(X_test) if is_regression else model.predict_proba(X_test))
    return np.mean(predictions, axis=0), None


MODELS = {"twinsvm": run_twinsvm, "LightGBM": run_bagged_lightgbm}


def score_model(run_model, X, y, row_count, seed):
    """Fit on the first of the shuffled rows and test on the last. The time covers both."""
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = order[:row_count], order[row_count:][::-1][:TEST_ROWS]
    if y.dtype.kind != "f":
        classes = np.unique(y[train])
        test, y = test[np.isin(y[test], classes)], classes.searchsorted(y)
    X_train, X_test, expected = take_rows(X, train), take_rows(X, test), y[test]
    Path("/proc/self/clear_refs").write_text("5")
    start, megabytes = time.process_time(), read_memory_megabytes("VmRSS")
    predictions, predict_bounds = run_model(X_train, y[train], X_test)
    result = {"seconds": time.process_time() - start}
    result["MB"] = read_memory_megabytes("VmHWM") - megabytes
    if predict_bounds:
        lower, upper = predict_bounds().T
        is_covered = (lower <= expected) & (expected <= upper)
        is_high = predictions >= np.quantile(predictions, 0.8)
        result |= {"coverage": is_covered.mean(), "top coverage": is_covered[is_high].mean()}
    if y.dtype.kind == "f":
        return result | {"loss": root_mean_squared_error(expected, predictions)}
    return result | {"loss": log_loss(expected, predictions, labels=range(len(classes)))}


def run_missing_cases(directory, results_path, tables, sizes, split_count):
    """Append the results that the file lacks. No size takes more than four fifths of a table."""
    results = [json.loads(line) for line in results_path.read_text().splitlines()]
    completed = {(each["table"], each["rows"], each["split"], each["model"]) for each in results}
    for table in tables:
        X, y = read_table(directory, table)
        if table == tables[0]:  # So that no timed fit loads the compiled loops.
            sample = np.random.default_rng(0).permutation(len(y))[:400]
            run_twinsvm(take_rows(X, sample), y[sample], take_rows(X, sample))
        row_counts = dict.fromkeys(min(size, len(y) * 4 // 5) for size in sizes)
        for row_count, seed, model in product(row_counts, range(split_count), MODELS):
            if (table, row_count, seed, model) not in completed:
                result = {"table": table, "rows": row_count, "split": seed, "model": model}
                result |= score_model(MODELS[model], X, y, row_count, seed)
                with results_path.open("a") as file:
                    print(json.dumps(result), file=file)


def print_summary(results_path):
    """Print the means over the splits, and the geometric means of the ratios to LightGBM."""
    results = pd.read_json(results_path, lines=True).set_index(["table", "rows", "split"])
    ours, peer = (results[results.model == name].drop(columns="model") for name in MODELS)
    table = ours.join(peer[["loss", "seconds", "MB"]], how="inner", rsuffix=" of peer")
    table = table.groupby(["table", "rows"]).mean()
    for name in ("loss", "seconds"):
        table[f"{name} ratio"] = table[name] / table[f"{name} of peer"]
    print(table.to_string(float_format="{:.4g}".format, na_rep=""))
    for name in ("loss ratio", "seconds ratio"):
        print(f"Geometric mean of the {name}: {stats.gmean(table[name]):.3f}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("results", type=Path, nargs="?", default=Path("boosting.jsonl"))
    parser.add_argument("--tables", nargs="*", default=REGRESSIONS)
    parser.add_argument("--rows", nargs="+", type=int, default=[2000, ALL_ROWS])
    parser.add_argument("--splits", type=int, default=3)
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    arguments.results.touch()
    with threadpool_limits(1):
        run_missing_cases(
            arguments.directory,
            arguments.results,
            arguments.tables,
            arguments.rows,
            arguments.splits,
        )
    print_summary(arguments.results)
