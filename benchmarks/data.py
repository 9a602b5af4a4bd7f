"""Public sets from a directory, scikit-learn's bundled ones, and generated rows."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn import datasets

BUNDLED = ("breast_cancer", "digits", "wine")


class Split(NamedTuple):
    """Training and test rows."""

    X: np.ndarray
    y: np.ndarray
    X_test: np.ndarray
    y_test: np.ndarray


def generate_clusters(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Return 32 columns in which each of two classes is eight clusters; 2% of labels are random."""
    return datasets.make_classification(
        rows,
        32,
        n_informative=12,
        n_redundant=8,
        n_clusters_per_class=8,
        flip_y=0.02,
        random_state=seed,
    )


def read_data_set(directory: Path, name: str) -> tuple[np.ndarray, np.ndarray]:
    """Read NAME.npz, NAME.libsvm.gz or NAME.csv (label last) from anywhere under a directory.

    NAME_parity is odd classes against even, and NAME@N a sample that leaves N rows to train on.
    """
    if name in BUNDLED:
        return getattr(datasets, f"load_{name}")(return_X_y=True)
    if name.startswith("generated_"):
        return generate_clusters(int(name.removeprefix("generated_")) * 5 // 4)
    if "@" in name:
        X, y = read_data_set(directory, name.split("@")[0])
        kept = np.random.default_rng(1).permutation(len(y))[: int(name.split("@")[1]) * 5 // 4]
        return X[kept], y[kept]
    if name == "moons":
        return datasets.make_moons(25_000, noise=0.35, random_state=0)
    if name.endswith("_parity"):
        X, y = read_data_set(directory, name.removesuffix("_parity"))
        return X, y % 2
    path = next(directory.rglob(f"{name}.*"), None)
    if path is None:
        raise SystemExit(f"There is no data set named {name} under {directory}.")
    if path.suffix == ".npz":
        with np.load(path) as arrays:
            return arrays["X"].astype(float), arrays["y"].astype(int)
    if path.suffix == ".csv":
        separator = ";" if ";" in path.read_text()[:200] else ","
        table = np.loadtxt(path, delimiter=separator, skiprows=1)
        return table[:, :-1], table[:, -1].astype(int)
    X, y = datasets.load_svmlight_file(path)
    indices = X.indices.astype(np.int32), X.indptr.astype(np.int32)
    return sparse.csr_matrix((X.data, *indices), X.shape), y.astype(int)


def load_split(directory: Path, name: str, rows: int | None = None, seed: int = 0) -> Split:
    """Shuffle, keep `rows` or 80% for training, and standardise dense columns by those."""
    X, y = read_data_set(directory, name)
    order = np.random.default_rng(seed).permutation(len(y))
    train, test = np.split(order, [rows or int(0.8 * len(y))])
    test = test if len(test) else train  # With every row in training, accuracy is on those.
    X_train, X_test = X[train], X[test[:20_000]]
    if not sparse.issparse(X):
        mean, deviation = X_train.mean(axis=0), X_train.std(axis=0)
        for part in (X_train, X_test):
            part -= mean
            part /= np.where(deviation > 0, deviation, 1)
    return Split(X_train, y[train], X_test, y[test[:20_000]])
