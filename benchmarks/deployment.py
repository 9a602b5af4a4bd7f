"""Deployed models: agreement with ONNX, batch memory, one record's latency, and file size.

python benchmarks/deployment.py DATA_DIRECTORY [--tables ...] [--rows 2000] [--cache DIRECTORY]

Every prediction has one thread. The peer is a scikit-learn pipeline of an ordinal encoder and
LightGBM, which is given a one-row DataFrame that is already built.
"""

import argparse
import multiprocessing
import pickle
import tempfile
import timeit
import warnings
from pathlib import Path

import numpy as np
import onnxruntime
import pandas as pd
from lightgbm import LGBMClassifier, LGBMRegressor
from measure import read_memory_megabytes
from sklearn.compose import make_column_selector, make_column_transformer
from sklearn.metrics import log_loss, root_mean_squared_error
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder

from twinsvm import AutoSVM, AutoSVR, export_onnx, load, save

CLASSIFICATION = (
    *("attrition", "churn", "credit", "default", "diamonds", "email", "flights", "hpc"),
    *("ratings", "telco"),
)
REGRESSION = ("ames", "computers", "concrete", "deliveries", "wages")
BATCH_ROWS = 10_000
LANDMARKS = 500


def read_split(directory, name, row_count):
    """Return at most four fifths of a table's rows and their targets, then the held-out ones."""
    X = pd.read_csv(next(directory.rglob(f"{name}.csv.gz"))).sample(frac=1, random_state=0)
    y = X.pop(X.columns[-1])
    row_count = min(row_count, len(y) * 4 // 5)
    return X[:row_count], y[:row_count], X[row_count:][:BATCH_ROWS], y[row_count:][:BATCH_ROWS]


def fit_cached_model(estimator, X, y, path):
    """Return the model in the file `path`, which is fitted first if the file does not exist."""
    if not path.exists():
        save(estimator.fit(X, y), path)
    return load(path).set_params(n_jobs=1)


def fit_peer(X, y, is_regression):
    """Return the fitted pipeline."""
    encoder = OrdinalEncoder(handle_unknown="use_encoded_value", unknown_value=np.nan)
    strings = make_column_selector(dtype_exclude=["number", "bool"])
    columns = make_column_transformer((encoder, strings), remainder="passthrough")
    booster = (LGBMRegressor if is_regression else LGBMClassifier)(n_jobs=1, verbose=-1)
    return make_pipeline(columns, booster).fit(X, y)


def build_perturbed_batch(model, X):
    """Return a batch in which 3% of the cells are missing, and 3% unseen or out of range."""
    rng, X = np.random.default_rng(0), X.sample(BATCH_ROWS, replace=True, random_state=0)
    columns = {}
    for name, kind, _ in model.schema_.columns:
        draws, values = rng.random(len(X)), X[name].reset_index(drop=True)
        if kind == "number":
            values = values.astype(float)
            distant = values + rng.choice([-3, 3], len(X)) * (values.max() - values.min())
        elif kind == "date":
            values = pd.to_datetime(values, utc=True)
            distant = values + pd.Timedelta(days=2000)
        else:
            values, distant = values.astype(str), "unseen"
        columns[name] = values.where(draws > 0.03, distant).where(draws < 0.97)
    return pd.DataFrame(columns)


def build_feed(model, X):
    """Return the ONNX inputs for a batch that `build_perturbed_batch` typed."""
    feed = {}
    for name, kind, _ in model.schema_.columns:
        if kind == "date":
            feed[name] = (X[name] - pd.Timestamp(0, tz="UTC")).dt.total_seconds().to_numpy()
        elif kind == "number":
            feed[name] = X[name].to_numpy()
        elif kind != "unused":
            feed[name] = X[name].fillna("").to_numpy(object)
    return {name: values[:, None] for name, values in feed.items()}


def create_session(path):
    """Return a session with one thread."""
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    return onnxruntime.InferenceSession(path, options)


def run_batch(path, feed):
    """Return the last output, and the peak MB that loading the file and running it added."""
    Path("/proc/self/clear_refs").write_text("5")
    before = read_memory_megabytes("VmRSS")
    output = create_session(path).run(None, feed)[-1]
    return output, read_memory_megabytes("VmHWM") - before


def time_records(predict, records):
    """Return the median over `records` of the best of five times, in milliseconds."""
    times = [min(timeit.repeat(lambda r=r: predict(r), number=1, repeat=5)) for r in records]
    return 1e3 * float(np.median(times))


def measure_table(directory, name, row_count, cache):
    """Return one row of each of the two printed tables."""
    X, y, X_test, y_test = read_split(directory, name, row_count)
    is_regression = name in REGRESSION
    estimator = AutoSVR if is_regression else AutoSVM
    path, small_path = (cache / f"{name}-{len(y)}{end}.twinsvm" for end in ("", "-landmarks"))
    model = fit_cached_model(estimator(), X, y, path)
    small = fit_cached_model(estimator(n_landmarks=LANDMARKS), X, y, small_path)
    peer = fit_peer(X, y, is_regression)
    method = "predict" if is_regression else "predict_proba"

    onnx_path, batch = path.with_suffix(".onnx"), build_perturbed_batch(model, X_test)
    export_onnx(model, onnx_path)
    feed = build_feed(model, batch)
    with multiprocessing.get_context("forkserver").Pool(1) as pool:
        output, megabytes = pool.apply(run_batch, (onnx_path, feed))
    difference = abs(output - getattr(model, method)(batch)).max()

    session, indices = create_session(onnx_path), range(10)
    feeds = [{key: values[[index]] for key, values in feed.items()} for index in indices]
    peer_ms = time_records(getattr(peer, method), [X_test.iloc[[index]] for index in indices])
    python_ms = time_records(getattr(model, method), X_test[: len(indices)].to_dict("records"))
    onnx_ms = time_records(lambda record: session.run(None, record), feeds)

    def compute_loss(fitted):
        predictions = getattr(fitted, method)(X_test)
        if is_regression:
            return root_mean_squared_error(y_test, predictions)
        return log_loss(y_test, predictions, labels=fitted.classes_)

    serving = {
        "largest difference": f"{difference / (y.std() if is_regression else 1):.0e}",
        "batch MB": f"{megabytes:.0f}",
        "pipeline ms": f"{peer_ms:.2f}",
        "Python ms (speed-up)": f"{python_ms:.2f} ({peer_ms / python_ms:.1f}×)",
        "onnxruntime ms (speed-up)": f"{onnx_ms:.2f} ({peer_ms / onnx_ms:.1f}×)",
    }
    sizes = {
        "default kB": f"{path.stat().st_size / 1e3:.0f}",
        f"{LANDMARKS} landmarks kB": f"{small_path.stat().st_size / 1e3:.0f}",
        "ONNX kB": f"{onnx_path.stat().st_size / 1e3:.0f}",
        "pipeline kB": f"{len(pickle.dumps(peer)) / 1e3:.0f}",
        "default loss": f"{compute_loss(model):.4g}",
        f"{LANDMARKS} landmarks loss": f"{compute_loss(small):.4g}",
        "pipeline loss": f"{compute_loss(peer):.4g}",
    }
    return {"table": name} | serving, {"table": name} | sizes


def print_table(caption, rows):
    """Print dictionaries as a Markdown table."""
    print(f"{caption}\n")
    for cells in (rows[0], ["---"] * len(rows[0]), *(row.values() for row in rows)):
        print(f"| {' | '.join(cells)} |")
    print()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--tables", nargs="+", default=CLASSIFICATION + REGRESSION)
    parser.add_argument("--rows", type=int, default=2000)
    parser.add_argument("--cache", type=Path, help="a directory that keeps the fitted models")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore")
    with tempfile.TemporaryDirectory() as temporary_directory:
        cache = arguments.cache or Path(temporary_directory)
        results = [
            measure_table(arguments.directory, name, arguments.rows, cache)
            for name in arguments.tables
        ]
    serving_rows, size_rows = zip(*results, strict=True)
    print_table("The difference is in probability, or in standard deviations of y.", serving_rows)
    print_table("The loss is held-out log loss, or RMSE for a regression.", size_rows)
