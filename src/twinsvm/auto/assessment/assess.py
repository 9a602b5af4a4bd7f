"""Cross-validate a model on rows that neither its fit nor its search saw."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, clone, is_regressor
from sklearn.model_selection import BaseCrossValidator, check_cv

from twinsvm.auto.assessment.result import (
    Assessment,
    ClassificationAssessment,
    RegressionAssessment,
)
from twinsvm.auto.data.dependence import Dependence, Folds
from twinsvm.auto.data.training_table import TrainingTable, read_training_table
from twinsvm.auto.estimators.base import PredictionBatch, TableEstimator, emit_table_warnings
from twinsvm.auto.estimators.fit_params import build_fit_params
from twinsvm.auto.metrics.class_diagnostics import find_underpredicted_classes, format_classes
from twinsvm.auto.metrics.metric_selection import MetricSpec
from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE
from twinsvm.columns.findings import Finding, NewRowsWarning, TableWarning, create_finding
from twinsvm.columns.frames import TableLike, check_table, take_rows
from twinsvm.fitted.heads import expand_binary_scores
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_host
from twinsvm.runtime.formatting import format_count, format_values
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.progress import show_progress_bar

_FOLD_COUNT = 5
_MAX_CROSS_VALIDATED_ROWS = 5000  # One fold of 1,000 rows estimates an accuracy within 3 points.
_MIN_COVERAGE = NOMINAL_COVERAGE - 0.03


def estimate_fit_count(row_count: int) -> float:
    """Return the cost of `assess`, in units of one fit on all the rows.

    Examples
    --------
    >>> estimate_fit_count(700), estimate_fit_count(70_000)
    (4.0, 0.8)
    """
    return (_FOLD_COUNT if row_count <= _MAX_CROSS_VALIDATED_ROWS else 1) * (1 - 1 / _FOLD_COUNT)


def assess(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    *,
    sample_weight: ArrayLike | None = None,
    groups: ArrayLike | None = None,
    times: ArrayLike | None = None,
    cv: BaseCrossValidator | None = None,
    random_state: int = 0,
    verbose: bool = False,
) -> Assessment:
    """Score a model on rows that it did not see, repeating its preparation and search each time.

    A table of up to 5,000 rows gets five-fold cross-validation. In a larger one, a fifth of the
    rows is held out. Duplicates stay in one fold. If rows share an id, the model is scored on both
    new and known values of it, and the lower score is returned. If y is autocorrelated in time,
    each fold is tested on rows later than it was trained on. See docs/scores.md.

    Parameters
    ----------
    model : classifier or regressor
        Any scikit-learn regressor, or classifier with `predict_proba` or `decision_function`. It is
        cloned. A `time_limit` is divided among the folds, which together take four times that
        limit, or 0.8 times for a holdout.
    X, y, sample_weight
        As `model.fit` takes them. Weights count in the score too. In a `Pipeline`, they go to the
        last step.
    groups : array-like of shape (n_samples,), default=None
        Rows of one group stay in one fold. This replaces any repeated id that X has.
    times : array-like of shape (n_samples,), default=None
        Dates or numbers, by which the model is tested on later rows.
    cv : scikit-learn splitter, default=None
        Defines the folds instead. By default, an automatic model's own splitter is used, if any.
    random_state : int, default=0
        Seeds the folds.
    verbose : bool, default=False
        Whether to show a progress bar.

    Returns
    -------
    Assessment
        The held-out predictions, their scores, and `notes` on how the rows were split. Its
        `headline` is a regressor's RMSE, or a classifier's own `scoring` or `class_weight`.

    Examples
    --------
    >>> from twinsvm import IPTSVM, assess, datasets
    >>> result = assess(IPTSVM(), *datasets.make_ripley(300, random_state=0))
    >>> result.method, result.baseline, result.interval[0] > 0.8
    ('5-fold cross-validation', 0.5, True)
    """
    is_table_model = isinstance(model, TableEstimator)
    kinds = model.column_kinds if is_table_model else None
    table = read_training_table(
        X, y, sample_weight, groups, times, column_kinds=kinds, regression=is_regressor(model)
    )
    task = _RegressionScorer(table) if is_regressor(model) else _ClassScorer(table, model)
    dependence, targets = table.dependence, task.targets
    weights = None if sample_weight is None else table.weights
    if is_table_model:
        cv = model.splitter if cv is None else cv
        model = model.clone_for_folds(table.classes, table.class_totals)
        # With the parsed table, every fold reads a column in the same way.
        X = table.parsed
        # The table has decided that these are classes. A Boolean Categorical would become floats.
        if model.task == "classification" and targets.dtype.kind != "b":
            targets = pd.Categorical(targets)
        fit_params = {
            "sample_weight": weights,
            "groups": dependence.groups if dependence.entities is None else None,
            "times": dependence.times if model.splitter is None else None,
        }
    else:
        groups = dependence.groups if groups is None else take_rows(groups, table.rows)
        X, fit_params = check_table(X), build_fit_params(model, weights, groups)

    plans = _plan_folds(table, task.strata, cv, random_state)
    splits = [split for plan in plans for split in plan.splits]
    if time_limit := model.get_params(deep=False).get("time_limit"):
        time_limit = time_limit * estimate_fit_count(X.shape[0]) / len(splits)
        model = clone(model).set_params(time_limit=time_limit)
    fits = []
    with (
        show_progress_bar("Scoring", len(splits), visible=verbose) as advance,
        suppress_fold_warnings(),
    ):
        for index, (train, test) in enumerate(splits):
            params = {key: take_rows(v, train) for key, v in fit_params.items() if v is not None}
            fitted = clone(model).fit(take_rows(X, table.rows[train]), targets[train], **params)
            fits.append((fitted, table.rows[test]))
            advance(index, 1)

    results = []
    for plan in plans:
        plan_fits, fits = fits[: len(plan.splits)], fits[len(plan.splits) :]
        results.append(_pool_predictions(X, table, plan, plan_fits, task, has_cv=cv is not None))
    result = results[0] if len(results) == 1 else _select_lower_score(dependence, *results)
    cautions = [
        finding
        for finding in table.collect_findings()
        if finding.severity == "caution" and finding.topic != "target leakage"
    ]
    emit_table_warnings(cautions, table)
    return replace(result, findings=result.findings + cautions + task.diagnose_result(result))


class _ClassScorer:
    """The steps of `assess` that are specific to a classifier."""

    def __init__(self, table: TrainingTable, model: BaseEstimator) -> None:
        self._table, classes, totals = table, table.classes, table.class_totals
        self.targets, self.strata = classes[table.codes], table.codes
        if isinstance(model, TableEstimator):
            self._metric, self._has_scoring = (
                model.select_metric(classes, totals),
                model.runs_search,
            )
        else:
            self._metric = MetricSpec.from_params(model.get_params(deep=False), classes, totals)
            self._has_scoring = False

    def predict_rows(self, model: BaseEstimator, X: TableLike) -> dict[str, Array]:
        """Return the fields of the assessment that a fold's model gives for each row."""
        codes, scores = predict_fold(model, X, self._table.classes)
        return {"predicted": self._table.classes[codes], "scores": scores}

    def build_assessment(self, **fields: Any) -> ClassificationAssessment:
        """Return the assessment that has these fields, and those of the classes."""
        has_probabilities = hasattr(fields["fits"][0][0], "predict_proba")
        return ClassificationAssessment(
            classes=self._table.classes,
            probabilities=fields["scores"] if has_probabilities else None,
            positive_index=self._metric.positive_index,
            metric_spec=self._metric,
            period_class_fractions=_compute_period_class_fractions(self._table),
            **fields,
        )

    def diagnose_result(self, result: Assessment) -> list[Finding]:
        """Return cautions about classes that are never tested or seldom predicted."""
        assert isinstance(result, ClassificationAssessment)
        classes, confusion, findings = result.classes, result.confusion, []
        if (is_untested := (result.class_totals == 0) & (self._table.class_totals > 0)).any():
            text = f"The score says nothing about {format_classes(classes[is_untested])}."
            findings.append(create_finding("untested class", text, "caution"))
        return findings + find_underpredicted_classes(
            classes, confusion.sum(axis=1), confusion.sum(axis=0), has_scoring=self._has_scoring
        )


class _RegressionScorer:
    """The steps of `assess` that are specific to a regressor."""

    def __init__(self, table: TrainingTable) -> None:
        assert table.regression_target is not None
        self.targets = table.regression_target
        # With one stratum, later rows are tested even if their targets exceed all earlier ones.
        self.strata = np.zeros(len(self.targets), np.intp)

    def predict_rows(self, model: BaseEstimator, X: TableLike) -> dict[str, Array]:
        """Return the fields of the assessment that a fold's model gives for each row."""
        with suppress_fold_warnings():
            fields = {"predicted": np.asarray(to_host(model.predict(X)), np.float64).ravel()}
            if hasattr(model, "predict_interval"):
                fields["bounds"] = model.predict_interval(X, coverage=NOMINAL_COVERAGE)
        return fields

    def build_assessment(self, **fields: Any) -> RegressionAssessment:
        """Return the assessment that has these fields."""
        return RegressionAssessment(**fields)

    def diagnose_result(self, result: Assessment) -> list[Finding]:
        """Return a caution if the prediction intervals clearly cover too few held-out targets."""
        coverage = result.metrics.get("coverage")
        if not (coverage and coverage.interval and coverage.interval[1] < _MIN_COVERAGE):
            return []
        text = (
            f"The {NOMINAL_COVERAGE:.0%} prediction intervals contain only "
            f"{coverage.format_value(coverage.value)} of the held-out targets, so they are too "
            "narrow for new rows."
        )
        return [create_finding("low coverage", text, "caution", coverage=coverage.value)]


def predict_fold(model: BaseEstimator, X: TableLike, classes: Array) -> PredictionBatch:
    """Return the predictions and scores of a fold's model, indexed by the table's `classes`."""
    with suppress_fold_warnings():
        if isinstance(model, TableEstimator):
            codes, scores = model.predict_features(model.prepare_features(X))
            predicted = model.classes_[codes]
        else:
            predicted = to_host(model.predict(X))
            scores = to_host((getattr(model, "predict_proba", None) or model.decision_function)(X))
    scores = expand_binary_scores(scores)
    absent_class_score = 0.0 if hasattr(model, "predict_proba") else scores.min() - 1
    all_scores = np.full((len(scores), len(classes)), absent_class_score)
    all_scores[:, classes.searchsorted(model.classes_)] = scores
    return PredictionBatch(classes.searchsorted(predicted), all_scores)


@contextmanager
def suppress_fold_warnings() -> Iterator[None]:
    """Suppress the warnings of each fold. Any rare value is new to some fold."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", NewRowsWarning)
        warnings.simplefilter("ignore", TableWarning)
        yield


def _plan_folds(
    table: TrainingTable, strata: IntArray, cv: BaseCrossValidator | None, seed: int
) -> list[Folds]:
    """Return one set of folds; with a repeated id, one for its new values and one for known."""
    if cv is not None:
        return [Folds(table.apply_splitter(check_cv(cv)), False, [])]
    n_splits = _FOLD_COUNT if table.parsed.shape[0] <= _MAX_CROSS_VALIDATED_ROWS else 1
    dependence = table.dependence
    plans = [dependence.split_entities(0, seed).build_folds(strata, n_splits, seed)]
    if dependence.entities is not None:
        known = dependence.split_entities(1, seed).build_folds(strata, n_splits, seed)
        ids = dependence.entities.codes
        splits = [(train, test[np.isin(ids[test], ids[train])]) for train, test in known.splits]
        plans.append(known._replace(splits=[split for split in splits if len(split[1])]))
    if not plans[0].splits:
        raise InputError(
            "No row can be held out to score the model: the table, and each of its classes, needs "
            "at least two different rows, in different groups."
        )
    return [plan for plan in plans if plan.splits]


def _pool_predictions(
    X: TableLike,
    table: TrainingTable,
    plan: Folds,
    fits: list[tuple[BaseEstimator, Array]],
    task: _ClassScorer | _RegressionScorer,
    *,
    has_cv: bool,
) -> Assessment:
    """Predict each fold's test rows, and return the assessment of all of them together."""
    batches = [task.predict_rows(model, take_rows(X, rows)) for model, rows in fits]
    tested = np.concatenate([test for _, test in plan.splits])
    scored, order = np.unique(tested, return_index=True)
    outputs = {key: np.concatenate([batch[key] for batch in batches])[order] for key in batches[0]}

    model, fold_count = fits[0][0], len(fits)
    if has_cv:
        method = f"cross-validation on the {format_count(fold_count, 'fold')} given"
    elif plan.is_time_ordered:
        steps = f", in {fold_count} steps" if fold_count > 1 else ""
        method = f"validation on later rows (the last {len(tested):,}{steps})"
    elif fold_count == 1:
        method = f"a holdout of {len(tested):,} rows"
    else:
        method = f"{fold_count}-fold cross-validation"
    is_search = getattr(model, "runs_search", False) or hasattr(model, "cv_results_")
    return task.build_assessment(
        rows=table.rows[scored],
        truth=task.targets[scored],
        weights=table.weights[scored],
        groups=take_rows(table.dependence.independent_units, scored),
        fits=tuple(fits),
        method=f"nested {method}" if is_search and fold_count > 1 else method,
        findings=plan.findings,
        **outputs,
    )


def _select_lower_score(dependence: Dependence, new: Assessment, known: Assessment) -> Assessment:
    """Return the worse of the assessments on new and on known ids, with both scores."""
    assert dependence.entities is not None
    new_score = new.headline
    known_score = known.compute_headline(like=new)
    result, kind = new, "new"
    if new_score.value is not None and known_score.value is not None:
        gain = known_score.value - new_score.value
        if (gain if new_score.greater_is_better else -gain) < 0:
            result, kind = known, "known"
    names, format_value = dependence.entities.column_names, new_score.format_value
    finding = create_finding(
        "repeated values",
        t"Rows share values of {format_values(names)}. The model uses a value that occurred in "
        t"training, and otherwise predicts from the other columns. Its {new_score.title} is "
        t"{format_value(new_score.value)} for new values and {format_value(known_score.value)} for "
        t"known ones, and the worse is reported. If new rows will have only new values, give the "
        t"column as {Option('groups')}; if only known ones, use "
        t"{Option('column_kinds', 'category')}.",
        columns=names,
        new_value_score=new_score.value,
        known_value_score=known_score.value,
    )
    return replace(
        result,
        method=f"{result.method}, for {kind} values of {format_values(names)}",
        findings=[finding, *result.findings],
        new_value_score=new_score,
        known_value_score=known_score,
    )


def _compute_period_class_fractions(table: TrainingTable) -> FloatArray | None:
    periods = table.dependence.independent_units
    if table.dependence.times is None or periods is None:
        return None
    totals = np.zeros((periods.max() + 1, len(table.classes)))
    np.add.at(totals, (periods, table.codes), table.weights)
    return totals / totals.sum(axis=1, keepdims=True)
