"""The argument of the row hooks, and validation of the losses and weights that hooks return."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.objectives.losses import Loss, RowLosses, no_loss
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, get_namespace, to_host
from twinsvm.runtime.messages import InputError

ROW_HOOKS = ("_row_weights", "_row_loss")
"""The methods through which a twin model may treat each row differently."""


@dataclass(frozen=True)
class PlaneRows:
    """The training rows of one plane, in the order in which `fit` was given them.

    They are the rows of the plane's pair of classes, or with `multi_class="ovr"` of all classes.
    Identical rows have not been merged, and rows of weight 0 are excluded. The arrays are
    read-only.

    Attributes
    ----------
    X : ndarray or sparse array of shape (n_rows, n_features)
        In main memory, whatever the device. For a precomputed kernel, it is the matrix of these
        rows with each other.
    own : ndarray of bool, of shape (n_rows,)
        Marks the rows of the plane's own class.
    sample_weight : ndarray of shape (n_rows,)
        Use it in any mean or count, so that a row of weight 2 still counts as two copies.
    side : int
        The index of the plane's own class in `classes`.
    codes : ndarray of int, of shape (n_rows,)
        The index of each row's class in `classes`.
    classes : ndarray
        All the model's labels, sorted.

    Examples
    --------
    >>> import numpy as np
    >>> from twinsvm import TBSVM
    >>> class HalfWeightForOthers(TBSVM):
    ...     def _row_weights(self, rows):
    ...         return np.where(rows.own, 1.0, 0.5)
    >>> HalfWeightForOthers().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[4.5]])
    array([1])
    """

    X: Array
    own: BoolArray
    sample_weight: FloatArray
    side: int
    codes: IntArray
    classes: np.ndarray

    def __post_init__(self) -> None:
        # Every model of a path reads the same arrays.
        for values in (self.X, self.own, self.sample_weight, self.codes):
            (values if isinstance(values, np.ndarray) else values.data).flags.writeable = False


def sort_by_class(rows: Rows) -> tuple[Rows, IntArray]:
    """Return the rows of nonzero weight, sorted and indexed by class, and their old indices."""
    xp, labelled = get_namespace(rows.codes), rows.without_X()
    order = np.flatnonzero(labelled.weight > 0)
    order = order[labelled.codes[order].argsort(kind="stable")]
    codes = labelled.codes[order]
    index_in_class = np.arange(len(order)) - np.searchsorted(codes, codes)
    return replace(rows[xp.asarray(order)], index_in_class=xp.asarray(index_in_class)), order


def select_plane_rows(data: Dataset, own: int, classes: IntArray) -> PlaneRows:
    """Return the rows of `classes`, from a dataset that `sort_by_class` has ordered."""
    assert data.original_indices is not None
    slices, kernel = [data.class_slices[code] for code in classes], data.precomputed_kernel
    indices = np.concatenate([np.arange(part.start, part.stop) for part in slices])
    rows = data.local_rows[data.xp.asarray(indices[data.original_indices[indices].argsort()])]
    X = rows.X if kernel is None else kernel[rows.X[:, 0]][:, rows.X[:, 0]]
    codes = to_host(rows.codes)
    return PlaneRows(to_host(X), codes == own, to_host(rows.weight), own, codes, data.labels)


def validate_loss(loss: object, count: int, source: str, unit: str) -> Loss:
    """Return the loss that the method `source` returned, validated and with `count` columns."""
    if not isinstance(loss, Loss):
        raise TypeError(f"{source} must return a Loss, not {type(loss).__name__}.")
    if loss.table.shape not in ((5, 1), (5, count)):
        raise InputError(
            f"{source} must return one loss, or one for each {unit}: {count:,}. Its table has the "
            f"shape {loss.table.shape}."
        )
    try:
        return Loss(np.broadcast_to(loss.table.astype(np.float64), (5, count))).validate()
    except ValueError as error:
        raise InputError(f"{source} returned a loss that cannot be minimised. {error}") from None


def validate_row_weights(weights: ArrayLike, count: int, source: str) -> FloatArray:
    """Return the `count` finite, non-negative weights that the method `source` returned."""
    values = np.asarray(weights, np.float64)
    if values.shape != (count,):
        raise InputError(f"{source} must return shape ({count},), one a row; got {values.shape}.")
    is_valid = np.isfinite(values) & (values >= 0)
    if not is_valid.all():
        raise InputError(
            f"{source} must return finite, non-negative numbers; got {values[~is_valid][0]:g}."
        )
    return values


def build_row_losses(rows: PlaneRows, loss: Loss, weights: FloatArray) -> RowLosses:
    """Multiply each row's loss by its weight, and order the losses as `sort_by_class` does."""
    is_used = weights > 1e-100 * weights.max()  # Dividing ρ by a smaller weight could overflow.
    weighted = Loss.where(is_used, loss.apply_weight(np.where(is_used, weights, 1)), no_loss())
    sizes = np.bincount(rows.codes)
    return RowLosses(weighted[rows.codes.argsort(kind="stable")].table, sizes.cumsum() - sizes)
