"""The rows that candidates are trained and tested on."""

import threading
from collections.abc import Callable, Hashable
from dataclasses import dataclass, replace

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.models.base import KernelModel
from twinsvm.models.loading import build_local_dataset
from twinsvm.models.validation import validate_sample_weight
from twinsvm.runtime.arrays import Array, IntArray, compute_squared_norms
from twinsvm.runtime.resources import Resources
from twinsvm.training.planning import thresholds

type Split = tuple[IntArray, IntArray]
"""The indices of a fold's training rows and of its test rows."""


class Fold:
    """One fold's rows. It caches its loaded training data for every later model and call.

    Parameters
    ----------
    X_train, X_test : arrays or sparse matrices
        As `validate_features` returns them.
    y_train : array-like of shape (n_train,)
    sample_weight : array-like of shape (n_train,), or None
    classes : array, optional
        If given, `y_train` holds indices into these labels. Every fit then has all of them as its
        classes, even those that this fold lacks.
    """

    def __init__(
        self,
        X_train: Array,
        y_train: Array,
        sample_weight: Array | None,
        X_test: Array,
        classes: Array | None = None,
    ) -> None:
        self.X_train, self.y_train, self.sample_weight = X_train, y_train, sample_weight
        self.X_test, self.classes = X_test, classes
        self.n_train: int = X_train.shape[0]
        self._datasets: dict[Hashable, Dataset] = {}
        self._lock = threading.Lock()

    def get_training_data(
        self, model: KernelModel, resources: Resources, *, share_products: bool
    ) -> Dataset:
        """Return the training rows in the form that `model` needs, loading them only once.

        With `share_products` the dataset may carry the rows' inner products, from which the RBF
        kernel of any γ follows cheaply.
        """
        options = model._get_loading_options()
        with self._lock:
            if (options, False) not in self._datasets:
                self._datasets[options, False] = self._load_dataset(model, resources)
            if (options, share_products) not in self._datasets:
                self._datasets[options, True] = _add_inner_products(self._datasets[options, False])
            return self._datasets[options, share_products]

    def _load_dataset(self, model: KernelModel, resources: Resources) -> Dataset:
        if self.classes is None:
            return model._load_dataset(self.X_train, self.y_train, self.sample_weight, resources)
        weight = validate_sample_weight(self.sample_weight, self.n_train)
        rows = Rows(self.X_train, self.y_train, weight)
        return build_local_dataset(rows, self.classes, resources, model._get_loading_options())


@dataclass(frozen=True)
class LazyFold[F: Fold]:
    """A fold that is built when its first model is fitted, and released after its last.

    A search over many folds then holds only those in progress.
    """

    build: Callable[[], F]
    n_train: int


def _add_inner_products(data: Dataset) -> Dataset:
    """Add the centred rows' inner products, if they dominate a kernel's cost and are few enough."""
    rows = data.rows
    if rows is None or data.is_sparse or data.xp is not np or data.precomputed_kernel is not None:
        return data
    if data.column_count < thresholds.PRODUCTS_COLUMNS or len(rows) > thresholds.PRODUCTS_ROWS:
        return data
    centred = rows.X - rows.X.mean(axis=0, dtype=np.float64)
    if not 1e-20 < compute_squared_norms(centred).max() < 1e20:  # Outside float32's safe range.
        return data
    centred = centred.astype(np.float32)
    return replace(data, inner_products=centred.dot(centred.T))
