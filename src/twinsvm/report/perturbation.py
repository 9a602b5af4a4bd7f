"""Predict each fold's held-out rows with the values of one column replaced."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse

from twinsvm.auto.assessment.assess import predict_fold
from twinsvm.auto.assessment.result import Assessment, ClassificationAssessment
from twinsvm.auto.estimators.base import PredictionBatch, TableEstimator
from twinsvm.auto.estimators.prepared import to_table_estimator
from twinsvm.columns.frames import TableLike, take_rows
from twinsvm.fitted.predictor import Predictor
from twinsvm.runtime.arrays import IntArray, split_range

_MIN_ROWS, _PREFERRED_MIN_ROWS, _MAX_ROWS = 20, 200, 1000
# A section's time, and its maximum for a model that is too slow for `_PREFERRED_MIN_ROWS`. They are
# compared with an estimate and not a clock, so that the page is deterministic.
_BUDGET_NS, _MAX_BUDGET_NS = 3e8, 3e9
_BATCH_CELLS = 2**22
_CELL_COST_NS = 100  # To copy and encode one value.
_PLANE_COST_NS = 100  # To apply a decision rule. There may be a plane for each pair of classes.


class Fold(NamedTuple):
    """A fitted model, and some rows that it was not trained on."""

    model: TableEstimator
    rows: IntArray
    """Indices in the table."""
    indices: IntArray
    """The same rows' indices in the arrays of the assessment."""


class Perturbation(NamedTuple):
    """A replacement of one column's values by those of other rows."""

    column: int
    source_rows: IntArray
    """For each perturbed row, the index in the table of the row that supplies its value."""


@dataclass(frozen=True)
class HeldOutData:
    """A parsed table, and the assessment of a `TableEstimator` on it."""

    X: TableLike
    assessment: Assessment

    @cached_property
    def folds(self) -> list[Fold]:
        """Every fold, with its held-out rows in a random order."""
        result, rng, folds = self.assessment, np.random.default_rng(0), []
        for model, test_rows in result.fits:
            rows = rng.permutation(test_rows)
            folds.append(Fold(to_table_estimator(model), rows, result.rows.searchsorted(rows)))
        return folds

    @property
    def max_prediction_count(self) -> float:
        """The number of rows that one section may predict; infinite if their cost is unknown."""
        return np.inf if self._row_cost_ns is None else _MAX_BUDGET_NS / self._row_cost_ns

    def sample_folds(self, prediction_count: int) -> list[Fold]:
        """Return the folds, with as many rows as the budget can predict that many times.

        The list is empty if that is too few rows for an estimate.
        """
        row_count = _BUDGET_NS / ((self._row_cost_ns or np.inf) * prediction_count)
        row_count = np.clip(row_count, _PREFERRED_MIN_ROWS, _MAX_ROWS)
        row_count = min(row_count, self.max_prediction_count / prediction_count)
        if row_count < _MIN_ROWS:
            return []
        fraction, folds = row_count / len(self.assessment.rows), []
        for model, rows, indices in self.folds:
            sample = slice(int(np.ceil(fraction * len(rows))))
            folds.append(Fold(model, rows[sample], indices[sample]))
        return folds

    def predict_perturbed(
        self, fold: Fold, perturbations: Sequence[Perturbation]
    ) -> PredictionBatch:
        """Return predictions with a leading axis: the original rows, then each perturbation."""
        model, result, batches = fold.model, self.assessment, []
        # The copy joins the blocks of a DataFrame, which makes each later selection one call.
        original = take_rows(self._table, fold.rows).copy()
        perturbations = [Perturbation(0, fold.rows), *perturbations]
        batch_size = 1 + int(_BATCH_CELLS / (len(fold.rows) * self._cells_per_row))
        for span in split_range(len(perturbations), batch_size):
            X = self._stack_perturbed(original, fold.rows, perturbations[span])
            if isinstance(result, ClassificationAssessment):
                batches.append(predict_fold(model, X, result.classes))
            else:
                batches.append(model.predict_features(model.prepare_features(X)))
        codes, scores = map(np.concatenate, zip(*batches, strict=True))
        shape = len(perturbations), len(fold.rows)
        return PredictionBatch(codes.reshape(shape), scores.reshape(*shape, -1))

    @cached_property
    def _table(self) -> TableLike:
        return sparse.csr_array(self.X, dtype=float) if sparse.issparse(self.X) else self.X

    @property
    def _cells_per_row(self) -> float:
        X = self.X
        return float(1 + X.nnz / X.shape[0] if sparse.issparse(X) else X.shape[1])

    @cached_property
    def _row_cost_ns(self) -> float | None:
        """The estimated time to predict one row, or None for another library's estimator."""
        if (predictor := self.folds[0].model.predictor) is None:
            return None
        return _CELL_COST_NS * self._cells_per_row + _estimate_row_cost_ns(predictor)

    def _stack_perturbed(
        self, original: TableLike, rows: IntArray, perturbations: Sequence[Perturbation]
    ) -> TableLike:
        """Return a copy of `original`, which holds the table's `rows`, for each perturbation."""
        X = self._table
        if sparse.issparse(X):
            blocks = []
            for column, source_rows in perturbations:
                mask = sparse.csr_array(([1.0], ([column], [column])), shape=X.shape[1:] * 2)
                blocks.append(original - original @ mask + X[source_rows] @ mask)
            return sparse.vstack(blocks, format="csr")
        stacked = take_rows(original, np.tile(np.arange(len(rows)), len(perturbations)))
        for column in {perturbation.column for perturbation in perturbations}:
            sources = np.concatenate(
                [p.source_rows if p.column == column else rows for p in perturbations]
            )
            if isinstance(X, pd.DataFrame):
                stacked.isetitem(column, X.iloc[:, column].array.take(sources))
            else:
                stacked[:, column] = X[sources, column]
        return stacked


def _estimate_row_cost_ns(predictor: Predictor) -> float:
    cost = 0.0
    for expansion in (member.expansion for member in predictor.members):
        is_sparse = sparse.issparse(expansion.basis)
        cost += 3.0 * expansion.basis.shape[0] if is_sparse else expansion.estimate_cost_ns(1)
        cost += _PLANE_COST_NS * expansion.n_outputs
    return cost
