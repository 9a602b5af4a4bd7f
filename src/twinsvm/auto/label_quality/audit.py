"""Rank rows by the evidence that their labels or targets are wrong."""

import time
import warnings

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor

from twinsvm.auto.data.training_table import TrainingTable, read_training_table
from twinsvm.auto.estimators.base import TableEstimator, emit_table_warnings
from twinsvm.auto.estimators.classifier import AutoSVM
from twinsvm.auto.estimators.regressor import AutoSVR
from twinsvm.auto.label_quality.label_noise import estimate_true_class_probabilities
from twinsvm.auto.label_quality.target_outliers import compute_constant_bounds, rank_outliers
from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE
from twinsvm.columns.findings import Finding, NewRowsWarning, TableWarning
from twinsvm.columns.frames import TableLike, take_rows
from twinsvm.runtime.arrays import Array, FloatArray, to_host
from twinsvm.runtime.messages import InputError

# The threshold that maximises F1 is half of that maximum, which is about 0.7 on real tables.
_FLAG_THRESHOLD = 0.35
_FOLD_COUNT = 5


def suspect_labels(
    X: TableLike,
    y: ArrayLike,
    groups: ArrayLike | None = None,
    *,
    times: ArrayLike | None = None,
    model: BaseEstimator | None = None,
) -> pd.DataFrame:
    """Rank every row by the probability that its label is wrong, from out-of-fold predictions.

    The noise rate is estimated for each class, so the missed members of a rare class
    are found. Check the flagged rows and correct them. Do not drop them: some are right but hard,
    and without those a model scores higher on its table while doing no better on new rows. With a
    regressor as `model`, rows are ranked by how far their targets are outside their intervals. See
    docs/wrong-labels.md.

    Parameters
    ----------
    X, y, groups, times
        As for `AutoSVM.fit`.
    model : AutoSVM, AutoSVR or another regressor, default=None
        It is cloned, and makes the out-of-fold predictions. None is `AutoSVM()`. A regressor other
        than `AutoSVR` is cross-validated, and its intervals all have the same width.

    Returns
    -------
    DataFrame
        On X's index, most suspect first: `row` (the index, from 0), `given_label`,
        `suggested_label`, `suspicion` (the estimated probability that the given label is wrong)
        and `flagged` (whether that is above 0.35). `attrs["notes"]` has the findings about the
        table, as `AutoSVM.notes_` does. A regression has `row`, `given_target`, `predicted_target`,
        `lower` and `upper` (a 90% interval), `distance` (the error in half-widths of that interval)
        and `flagged` (whether that is above 3).

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from twinsvm import suspect_labels
    >>> X, y = load_iris(return_X_y=True)
    >>> y[7] = 2
    >>> suspect_labels(X, y)[["row", "given_label", "suggested_label"]].head(1)
       row  given_label  suggested_label
    7    7            2                0
    """
    suspects, findings = audit_labels(X, y, groups, times, model)
    suspects.attrs["notes"] = [finding.text for finding in findings]
    return suspects


def audit_labels(
    X: TableLike,
    y: ArrayLike,
    groups: ArrayLike | None,
    times: ArrayLike | None,
    model: BaseEstimator | None,
) -> tuple[pd.DataFrame, list[Finding]]:
    """Return the table of `suspect_labels`, and the findings as records."""
    model = AutoSVM() if model is None else clone(model)
    start_time, kinds, is_regression = time.monotonic(), None, is_regressor(model)
    if not (is_regression or isinstance(model, AutoSVM)):
        raise InputError(f"model must be an AutoSVM or a regressor; got {type(model).__name__}.")
    if isinstance(model, TableEstimator):
        model.check_params()
        kinds = model.column_kinds
    table = read_training_table(
        X, y, None, groups, times, column_kinds=kinds, regression=is_regression
    )
    if (targets := table.regression_target) is None:
        probabilities, findings = model.predict_out_of_fold(table, start_time)
        suspects = rank_suspects(table.classes[table.codes], probabilities, table.classes)
    elif isinstance(model, AutoSVR):
        predictions, bounds, findings = model.predict_out_of_fold_intervals(
            table, start_time, NOMINAL_COVERAGE
        )
        suspects = rank_outliers(targets, predictions, bounds)
    else:
        rows = table.parsed if isinstance(model, TableEstimator) else X
        predictions, findings = _cross_validate_regressor(model, rows, targets, table)
        bounds = compute_constant_bounds(targets, predictions)
        suspects = rank_outliers(targets, predictions, bounds)
    if isinstance(X, pd.DataFrame):
        suspects = suspects.set_index(X.index[suspects["row"]])
    emit_table_warnings(findings, table)
    return suspects, findings


def _cross_validate_regressor(
    model: BaseEstimator, X: TableLike, targets: FloatArray, table: TrainingTable
) -> tuple[FloatArray, list[Finding]]:
    """Return every row's held-out prediction (NaN if none), and the findings about `table`."""
    folds = table.dependence.build_folds(table.codes, _FOLD_COUNT, 0, test_every_row=True)
    if not folds.splits:
        raise InputError("No row can be held out: the table needs more independent rows.")
    predictions = np.full(len(targets), np.nan)
    with warnings.catch_warnings(action="ignore", category=NewRowsWarning):
        warnings.simplefilter("ignore", TableWarning)
        for train, test in folds.splits:
            fitted = clone(model).fit(take_rows(X, train), targets[train])
            predictions[test] = to_host(fitted.predict(take_rows(X, test)))
    return predictions, table.collect_findings() + folds.findings


def rank_suspects(y: ArrayLike, probabilities: FloatArray, classes: Array) -> pd.DataFrame:
    """Return the table of `suspect_labels`. A row whose probabilities are NaN has suspicion 0."""
    codes = np.searchsorted(classes, np.ravel(y))
    is_tested = ~np.isnan(probabilities[:, 0])
    posteriors = np.zeros(probabilities.shape)
    posteriors[is_tested] = estimate_true_class_probabilities(
        codes[is_tested], probabilities[is_tested]
    )
    posteriors[np.arange(len(codes)), codes] = 0
    suspicion = posteriors.sum(axis=1).clip(max=1)
    is_flagged = suspicion > _FLAG_THRESHOLD
    is_misclassified = is_tested & (probabilities.argmax(axis=1) != codes)
    suggested = np.where(is_flagged | is_misclassified, posteriors.argmax(axis=1), codes)
    order = np.argsort(-suspicion, kind="stable")
    columns = {
        "row": order,
        "given_label": classes[codes[order]],
        "suggested_label": classes[suggested[order]],
        "suspicion": suspicion[order],
        "flagged": is_flagged[order],
    }
    return pd.DataFrame(columns, index=order)
