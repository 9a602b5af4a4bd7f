"""Run a saved model over a table, a block at a time."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.cli.output import NEW_ROWS_CODE
from twinsvm.columns.findings import FindingLog, NewRowsWarning
from twinsvm.columns.preprocessor import PassthroughPreprocessor
from twinsvm.columns.schema import Schema
from twinsvm.io.prediction_input import PredictionInput, read_prediction_input
from twinsvm.io.readers.cells import ReadOptions
from twinsvm.runtime.arrays import FloatArray, IntArray, split_range
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError

_MAX_BATCH_CELLS = 2**22  # One-hot encoding can expand a few columns to thousands of features.


@dataclass(frozen=True)
class ScoredBlock:
    """A block of rows, with the model's predictions."""

    inputs: PredictionInput
    class_indices: IntArray
    """Indices into the model's classes."""
    scores: FloatArray
    """Shape (n_rows, n_classes): probabilities if the model has them, or else decision values. A
    regressor's predictions are the only column."""
    bounds: FloatArray | None = None
    """Shape (n_rows, 2): a regressor's prediction intervals."""
    effects: sparse.csr_array | None = None
    """Shape (n_rows, n_used_columns): the largest Shapley values for each row's prediction."""


class FileScorer:
    """Runs a model over one file. It collects the findings, and the counts for testing drift."""

    def __init__(self, model: TableEstimator, source: str, options: ReadOptions) -> None:
        self.model, self._source, self._options = model, source, options
        self.log, self.drift_monitor = FindingLog(), model.create_drift_monitor()
        self._warnings: dict[tuple[str, type], NewRowsWarning] = {}

    def score_blocks(
        self,
        requested_columns: tuple[str, ...] = (),
        *,
        reason_count: int = 0,
        coverage: float | None = None,
    ) -> Iterator[ScoredBlock]:
        """Yield the predictions in order, with `reason_count` effects and an interval for each.

        At the end, `log` gets one finding for each way in which a column differs from training's.
        """
        model, schema, monitor = self.model, self.model.schema_, self.drift_monitor
        preprocessor = model.preparation_
        is_passthrough = isinstance(preprocessor, PassthroughPreprocessor)
        width = 1 if is_passthrough or preprocessor.sparse else preprocessor.width
        batch_size = max(_MAX_BATCH_CELLS // max(len(model.class_names), width), 1)
        explainer = None
        if reason_count:
            from twinsvm.auto.explanation.explain import Explainer  # Imports Numba.

            explainer = Explainer(model)
            batch_size = min(batch_size, max(_MAX_BATCH_CELLS // len(schema), 16))
        for inputs in read_prediction_input(
            self._source, schema, self._options, self.log, requested_columns
        ):
            if is_passthrough:
                _check_no_missing_values(inputs, schema)
            if monitor is not None:
                monitor.update(inputs.table)
            batches, bounds, effects = [], [], []
            with self._merge_warnings():
                for rows in split_range(len(inputs.table), batch_size):
                    features = preprocessor.encode(inputs.table[rows])
                    batches.append(model.predict_features(features))
                    if coverage is not None:
                        values = batches[-1].scores[:, 0]
                        bounds.append(model.predict_feature_intervals(features, coverage, values))
                    if explainer is not None:
                        all_effects = explainer.explain(features).effects
                        effects.append(_keep_largest(all_effects, reason_count))
            class_indices, scores = map(np.concatenate, zip(*batches, strict=True))
            stacked_bounds = np.concatenate(bounds) if bounds else None
            stacked_effects = sparse.vstack(effects, "csr") if effects else None
            yield ScoredBlock(inputs, class_indices, scores, stacked_bounds, stacked_effects)
        for warning in (*self._warnings.values(), *(monitor.build_warnings() if monitor else ())):
            self.log.add(NEW_ROWS_CODE, str(warning), "caution", column=warning.column)

    @contextmanager
    def _merge_warnings(self) -> Iterator[None]:
        """Keep one `NewRowsWarning` of each type for each column, and reissue other warnings."""
        with warnings.catch_warnings(record=True) as records:
            warnings.simplefilter("always", NewRowsWarning)
            yield
        for warning in (record.message for record in records):
            if isinstance(warning, NewRowsWarning):
                earlier = self._warnings.get(key := (warning.column, type(warning)))
                self._warnings[key] = earlier.merge(warning) if earlier else warning
            else:
                warnings.warn(warning, stacklevel=1)


def _keep_largest(effects: sparse.csr_array, count: int) -> sparse.csr_array:
    """Keep the `count` entries of greatest magnitude in each row."""
    rows = effects.tocoo().row
    order = np.lexsort((-abs(effects.data), rows))
    kept = order[np.arange(len(order)) - effects.indptr[rows] < count]
    return sparse.csr_array(
        (effects.data[kept], (rows[kept], effects.indices[kept])), effects.shape
    )


def _check_no_missing_values(inputs: PredictionInput, schema: Schema) -> None:
    numbers = inputs.table.numbers
    if sparse.issparse(numbers):
        entries = numbers.tocoo()
        missing = np.column_stack(entries.coords)[np.isnan(entries.data)]
    else:
        missing = np.argwhere(np.isnan(numbers))
    if len(missing):
        row, index = missing[0]
        column = quote_value(schema.get_name(index)) if schema.names else index + 1
        raise InputError(
            f"row {inputs.cells.row_numbers[row]}, column {column} is a missing value, which this "
            "model cannot impute. Fill it in, or make the model with `twinsvm train`."
        )
