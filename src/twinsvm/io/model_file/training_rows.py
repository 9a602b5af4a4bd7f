"""Find the training rows that a model holds, and merge the copies that its members have."""

from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from twinsvm.auto.estimators.prepared import to_table_estimator
from twinsvm.data.deduplication import find_first_identical
from twinsvm.fitted.learned import LearnedExpansion
from twinsvm.fitted.local import LocalExpansion
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, stack_rows


class RowMatrix(NamedTuple):
    """A basis or a background: rows of features, multiplied by any `scale`."""

    rows: Array
    scale: FloatArray | None = None
    has_means: bool = False
    """Whether each row is known to be a mean of several training rows."""

    @property
    def rounding_rank(self) -> int:
        """0 if `rows` are the features exactly, 1 if they were scaled, and 2 if in float32."""
        return 2 if self.rows.dtype != np.float64 else int(self.scale is not None)

    def remove_scale(self) -> Array:
        """Return the rows of features, up to rounding. A column with a scale of 0 is lost."""
        return self.rows if self.scale is None else self.rows / np.where(self.scale, self.scale, 1)


def find_row_matrices(model: BaseEstimator) -> list[RowMatrix]:
    """Return the matrices that may hold a fitted model's training rows, the most exact first."""
    table_model, matrices = to_table_estimator(model), []
    for member in table_model.predictor.members if table_model.predictor else ():
        match expansion := member.expansion:
            case LearnedExpansion():
                matrices.append(RowMatrix(expansion.basis, has_means=expansion.has_centres))
            case LocalExpansion():
                matrices.append(RowMatrix(expansion.basis))
            case _ if expansion.kernel.kind not in ("linear", "precomputed"):
                matrices.append(RowMatrix(expansion.basis, expansion.scale))
    if matrices and table_model is model:  # Without a basis, the background has only means.
        has_means = table_model.model_params.get("n_landmarks") is not None
        matrices.append(RowMatrix(table_model.background_, has_means=has_means))
    return sorted(matrices, key=lambda matrix: matrix.rounding_rank)


def merge_rows(matrices: list[RowMatrix]) -> tuple[Array, list[IntArray]]:
    """Return the distinct rows of features, and the indices of each matrix's rows among them.

    If any matrix is rounded, rows are compared in float32, and the first copy is returned.
    """
    parts = [matrix.remove_scale() for matrix in matrices]
    if any(map(sparse.issparse, parts)):
        parts = [sparse.csr_array(part) for part in parts]
    keys = parts
    if scales := [matrix.scale for matrix in matrices if matrix.scale is not None]:
        keys = [key * np.all(scales, axis=0) for key in keys]  # Ignores the lost columns.
    if any(matrix.rounding_rank for matrix in matrices):
        with np.errstate(over="ignore"):
            keys = [key.astype(np.float32) for key in keys]
    first_indices = find_first_identical(stack_rows(keys))
    is_first = first_indices == np.arange(len(first_indices))
    bounds = np.cumsum([part.shape[0] for part in parts[:-1]], dtype=np.intp)
    masks = np.split(is_first, bounds)
    distinct = stack_rows([part[mask] for part, mask in zip(parts, masks, strict=True)])
    return distinct.astype(np.float64), np.split((is_first.cumsum() - 1)[first_indices], bounds)


def count_training_rows(model: BaseEstimator) -> int:
    """Return the number of distinct training rows whose features a fitted model's file holds.

    A plain model's landmarks are counted, because they may be training rows.
    """
    matrices = [matrix for matrix in find_row_matrices(model) if not matrix.has_means]
    return int(merge_rows(matrices)[0].shape[0]) if matrices else 0
