"""Attribute each prediction to the columns of the table."""

from collections.abc import Hashable
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from twinsvm.auto.data.background import build_background_from_basis
from twinsvm.auto.estimators.base import PredictionBatch, TableEstimator
from twinsvm.auto.estimators.prepared import to_table_estimator
from twinsvm.auto.explanation.coalition_evaluators import (
    build_model_evaluator,
    build_plane_evaluator,
)
from twinsvm.auto.explanation.shapley import CoalitionEvaluator, ShapleyEstimator
from twinsvm.columns.frames import TableLike
from twinsvm.columns.preprocessor import PassthroughPreprocessor
from twinsvm.fitted.predictor import Predictor
from twinsvm.runtime.arrays import Array, FloatArray, split_range, to_dense
from twinsvm.runtime.formatting import format_values, quote_value
from twinsvm.runtime.memory import get_memory_budget, require_memory
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import open_resources

_TASK_CELLS = 2**16  # The number of feature values in all walks of one thread's task.
_MAX_BACKGROUND_CELLS, _MIN_BACKGROUND_ROWS = 2400, 6


def explain(
    model: BaseEstimator,
    X: TableLike,
    label: Hashable | None = None,
    *,
    background: TableLike | None = None,
) -> pd.DataFrame:
    """Attribute each row's prediction to its columns, as Shapley values.

    A value is the effect of the row's cell on the prediction, relative to that column's cells in
    the background: typical training rows, which the model stores. With up to six columns the values
    are exact for that background; with more, permutations of the columns are sampled. A row's
    values are deterministic and independent of its batch. See docs/explanations.md.

    Parameters
    ----------
    model : AutoSVM, AutoSVR, Prepared, or a plain estimator
        It must be fitted. What is explained is a probability if the model gives them, and
        otherwise the value of `decision_function`. For a regressor it is the prediction, so the
        values are in the target's unit.
    X : DataFrame, array or sparse matrix of shape (n_rows, n_columns)
        Rows as `predict` takes them.
    label : class label, default=None
        The class whose probability is explained. With two classes it is by default `positive_`, or
        `classes_[1]` for a model without probabilities. With more it is each row's predicted class.
    background : DataFrame, array or sparse matrix, default=None
        Rows to compare with, in place of the model's own. The time grows with their number.

    Returns
    -------
    DataFrame
        On X's index: `baseline`, which is the background's mean prediction, then one column for
        each table column that the model uses. A row sums to its prediction. If the table has a
        column named `baseline`, the first column is named `twinsvm_baseline`.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn.datasets import load_iris
    >>> from twinsvm import AutoSVM, explain
    >>> X, y = load_iris(return_X_y=True, as_frame=True)
    >>> model = AutoSVM().fit(X, y)
    >>> values = explain(model, X[:3], label=0)
    >>> values.shape
    (3, 5)
    >>> np.allclose(values.sum(axis=1), model.predict_proba(X[:3])[:, 0])
    True
    """
    check_is_fitted(model)
    table_model = to_table_estimator(model)
    target, schema = _select_target(table_model, label), table_model.schema_
    features = table_model.prepare_features(X)
    names = [schema.get_name(column) for column in schema.used_indices.tolist()]
    require_memory(
        8 * features.shape[0] * len(names),
        get_memory_budget(),
        f"A table of {features.shape[0]:,} explanations by {len(names):,} columns",
        "Explain fewer rows at a time.",
    )
    background = None if background is None else table_model.prepare_features(background)
    baselines, effects = Explainer(table_model, background).explain(features, target)
    baseline_name = "baseline"
    while baseline_name in names:
        baseline_name = f"twinsvm_{baseline_name}"
    values = sparse.hstack([sparse.csr_array(baselines[:, None]), effects]).toarray()
    index = X.index if isinstance(X, pd.DataFrame) else None
    return pd.DataFrame(values, index, [baseline_name, *names], copy=False)


def _select_target(model: TableEstimator, label: Hashable | None) -> int | None:
    """Return the index of the score to explain, or None for each row's predicted class."""
    if model.task == "regression":
        if label is not None:
            raise InputError("A regressor has no classes. Omit `label`.")
        return 0
    classes = model.classes_.tolist()
    if label is None:
        if len(classes) > 2:
            return None
        return 1 if model.positive_index is None else model.positive_index
    if label in classes:
        return int(classes.index(label))
    if isinstance(label, str) and label in model.class_names:
        return model.class_names.index(label)
    raise InputError(
        f"The model has no class {quote_value(label)}. Its classes are {format_values(classes)}."
    )


class Explanations(NamedTuple):
    """For each row, a baseline and the effects of the columns, which sum to its score."""

    baselines: FloatArray
    effects: sparse.csr_array
    """Shape (n_rows, n_used_columns)."""


class Explainer:
    """Explains batches of prepared rows, which share the evaluation of the background."""

    def __init__(self, model: TableEstimator, background: Array = None) -> None:
        self._model, predictor = model, model.predictor
        self._is_passthrough = isinstance(model.preparation_, PassthroughPreprocessor)
        if background is None:
            background = model.background_
            if self._is_passthrough and predictor is not None:
                background = build_background_from_basis(predictor)
            background = self._compress_background(_convert_to_matrix(background))
        self._background = _convert_to_matrix(background)
        self._background_scores = self._predict_rows(self._background).scores
        self._evaluate_members = predictor and self._build_member_evaluator(predictor)

    def explain(self, features: Array, target: int | None = None) -> Explanations:
        """Explain column `target` of the scores, or by default each row's predicted class."""
        rows, model = _convert_to_matrix(features), self._model
        predicted_codes, scores = self._predict_rows(rows)
        targets = predicted_codes if target is None else np.full(len(scores), target)
        target_scores = scores[np.arange(len(scores)), targets]
        background_size, cells_per_walk = self._background.shape
        if sparse.issparse(rows):
            background = sparse.csr_array(self._background)
            cells_per_walk = rows.nnz // len(scores) + background.nnz // background_size + 1
        else:
            background = to_dense(self._background)
        members = model.predictor.members if model.predictor and self._evaluate_members else ()
        estimator = ShapleyEstimator(
            background,
            self._background_scores,
            model.schema_.used_indices.searchsorted(model.preparation_.feature_columns),
            column_count=len(model.schema_.used_indices),
            evaluate=self._evaluate_members
            or build_model_evaluator(lambda batch: self._predict_rows(batch).scores, background),
            values_per_step=scores.shape[1] + sum(m.expansion.n_outputs for m in members),
        )

        def explain_span(span: slice) -> sparse.csr_array:
            return estimator.compute_values(rows[span], target_scores[span], targets[span])

        rows_per_task = 1 + _TASK_CELLS // (estimator.walks_per_row * cells_per_walk)
        spans = split_range(len(scores), rows_per_task)
        if self._evaluate_members is None:  # The model's own prediction is multithreaded.
            parts = [explain_span(span) for span in spans]
        else:
            with open_resources(model.model_params.get("n_jobs")) as resources:
                parts = resources.map(explain_span, spans)
        baselines = self._background_scores.mean(axis=0)[targets]
        return Explanations(baselines, sparse.vstack(parts, format="csr"))

    def _predict_rows(self, rows: Array) -> PredictionBatch:
        if self._is_passthrough and (names := self._model.schema_.names) is not None:
            rows = pd.DataFrame(to_dense(rows), columns=names)
        return self._model.predict_features(rows)

    def _compress_background(self, rows: Array) -> Array:
        """Return fewer rows for a wide dense table, where each row costs a walk over all columns.

        Rows are selected at quantiles of the score. In each feature, their values are replaced by
        the means of the feature's quantile bins, in the same rank order. That preserves the mean
        exactly, and the rest of the marginal distribution approximately.
        """
        size = rows.shape[0]
        count = _MAX_BACKGROUND_CELLS // len(self._model.schema_.used_indices)
        count = max(count, _MIN_BACKGROUND_ROWS)
        if sparse.issparse(rows) or size <= count:
            return rows
        codes, scores = self._predict_rows(rows)
        order = np.lexsort((scores[np.arange(size), codes], codes))
        selected = rows[order[((np.arange(count) + 0.5) * size / count).astype(np.intp)]]
        overlaps = np.eye(size).repeat(count, axis=0).reshape(count, size, size).mean(axis=1)
        # Ties are broken at random, or one row would get a share of every rare category.
        tie_breakers = np.random.default_rng(0).random(selected.shape)
        ranks = np.lexsort((tie_breakers, selected), axis=0).argsort(axis=0)
        return np.take_along_axis(overlaps @ np.sort(rows, axis=0), ranks, axis=0)

    def _build_member_evaluator(self, predictor: Predictor) -> CoalitionEvaluator | None:
        """Return an evaluator of the members' planes, or None if they do not give the scores."""
        # A user's subclass may override `decision_function`.
        if not np.allclose(
            predictor.predict_scores(self._background, None, "cpu"),
            self._background_scores,
            atol=1e-3 * abs(self._background_scores).max(),
        ):
            return None
        evaluators = [
            build_plane_evaluator(member.expansion, self._background)
            for member in predictor.members
        ]
        return lambda walks: predictor.combine_values(evaluate(walks) for evaluate in evaluators)


def _convert_to_matrix(features: Array) -> Array:
    if sparse.issparse(features):
        # With unsorted indices, SciPy scans a whole row for each value that is gathered.
        return sparse.csr_array(features, dtype=np.float64).sorted_indices()
    return np.asarray(features, np.float64)
