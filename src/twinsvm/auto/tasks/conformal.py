"""Calibrate prediction intervals on held-out rows.

A row's nonconformity score is its absolute residual, divided by the error that an `ErrorModel`
expects. That model is cross-fitted, so a held-out row's score is distributed as a new row's is.
"""

from typing import NamedTuple, Self

import numpy as np
from scipy import linalg

from twinsvm.auto.data.splitters import assign_time_blocks
from twinsvm.auto.data.training_table import TrainingTable
from twinsvm.columns.fitting import TrainingFeatures
from twinsvm.fitted.intervals import ConformalIntervals, ErrorModel
from twinsvm.fitted.learned import KnotGrid
from twinsvm.runtime.arrays import Array, FloatArray, IntArray, to_dense
from twinsvm.runtime.resources import open_resources

_FOLD_COUNT = 5
_PERIOD_COUNT = 10
_PERIOD_DEVIATIONS = 0.7  # On simulated drifts, this makes the mean coverage about nominal.
_MIN_FIT_ROWS, _MAX_FIT_ROWS, _MAX_FIT_CELLS = 500, 20_000, 2**22
_KNOT_QUANTILES = (0.005, 0.1, 0.3, 0.5, 0.7, 0.9, 0.995)
_KNOT_DECIMALS = 6  # Values that differ only by rounding error share a knot.
_MAX_COLUMNS = 12
# Precisions of the prior on the change of the log error from one knot to the next.
_PREDICTION_PENALTY, _FEATURE_PENALTY = 8.0, 30.0
# An error counts as at least this fraction of the mean error, and at most this multiple of its
# expected value, so that neither exact predictions nor outliers dominate the fit.
_MIN_ERROR_FRACTION, _MAX_ERROR_RATIO = 0.02, 4.0
_EPSILON = 1e-12
_SCORING_STEPS = 12
_MAX_STORED_QUANTILES = 1000


class HeldOutRows(NamedTuple):
    """Rows with standardised predictions from models that were not trained on them."""

    features: Array
    predictions: FloatArray
    errors: FloatArray
    """The absolute residuals, in the same unit."""
    weights: FloatArray
    groups: IntArray
    """Consecutive codes, equal for the rows of one entity, given group or set of duplicates."""
    periods: IntArray
    """Each row's period if the rows are in time order, and otherwise 0."""

    @classmethod
    def from_table(
        cls,
        table: TrainingTable,
        columns: TrainingFeatures,
        rows: IntArray,
        predictions: FloatArray,
    ) -> Self:
        """Return the `rows` of a table, given their `predictions` in the target's unit."""
        assert table.regression_target is not None
        (_, mean, deviation), dependence = table.standardised_target, table.dependence
        errors = abs(table.regression_target[rows] - predictions) / deviation
        predictions = (predictions - mean) / deviation
        groups = rows if dependence.groups is None else dependence.groups[rows]
        groups, periods = np.unique_inverse(groups).inverse_indices, np.zeros_like(rows)
        if dependence.times is not None:
            periods = assign_time_blocks(dependence.times[rows], _PERIOD_COUNT)
        features = columns.features[rows]
        if entity_indices := table.schema.entity_indices:
            # Their encodings reveal a held-out row's residual, and are constant for a new entity.
            features[:, np.isin(columns.preprocessor.feature_columns, entity_indices)] = 0
        return cls(features, predictions, errors, table.weights[rows], groups, periods)

    def select_rows(self, rows: IntArray) -> HeldOutRows:
        """Return the rows at these indices."""
        return HeldOutRows._make(field[rows] for field in self)


@open_resources(1, None)  # One BLAS thread, so that the result does not depend on their number.
def calibrate_intervals(rows: HeldOutRows) -> tuple[ConformalIntervals, FloatArray]:
    """Return the intervals for new rows, and the cross-fitted expected error of each of `rows`."""
    rng, units = np.random.default_rng(0), rows.periods if rows.periods.any() else rows.groups
    folds = rng.permutation(units.max() + 1)[units] % _FOLD_COUNT
    values_per_row = 1 + rows.features.size // len(units)
    sample_size = min(_MAX_FIT_ROWS, max(_MIN_FIT_ROWS, _MAX_FIT_CELLS // values_per_row))
    sample = rng.permutation(len(units))[:sample_size]
    error_model = _fit_error_model(rows.select_rows(sample))
    expected = error_model.predict_errors(rows.features, rows.predictions)
    for fold in range(folds.max() + 1):
        if len(train := sample[folds[sample] != fold]):
            test = rows.select_rows(np.flatnonzero(folds == fold))
            fold_model = _fit_error_model(rows.select_rows(train))
            expected[folds == fold] = fold_model.predict_errors(test.features, test.predictions)
    return ConformalIntervals(error_model, *_tabulate_coverages(rows, expected)), expected


def _tabulate_coverages(rows: HeldOutRows, expected: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return probabilities, and for each a score that a new row stays within that often.

    The new row counts as one more group, with an infinite score. The number of groups is Kish's
    effective number, which for n independent rows of equal weight gives the usual k / (n + 1).
    """
    scores, fractions = rows.errors / expected, rows.weights / rows.weights.sum()
    # The stored ranks are geometric from the largest score, so the upper tail is exact.
    ranks = np.geomspace(1, len(scores), _MAX_STORED_QUANTILES).round().astype(np.intp)
    multiples = np.unique(np.sort(scores)[-ranks])
    covered = np.zeros((rows.periods.max() + 1, len(multiples)))
    np.add.at(covered, (rows.periods, multiples.searchsorted(scores)), fractions)
    covered = covered.cumsum(axis=1)
    coverages = covered.sum(axis=0)
    if len(covered) > 1:
        # New rows come from one period, whose errors may be larger than those of the average one.
        deviations = _estimate_period_deviation(covered, np.bincount(rows.periods, fractions**2))
        coverages -= _PERIOD_DEVIATIONS * deviations
        coverages = np.minimum.accumulate(coverages[::-1])[::-1].clip(min=0)
    group_count = 1 / np.sum(np.bincount(rows.groups, fractions) ** 2)
    return coverages * group_count / (group_count + 1), multiples


def _estimate_period_deviation(covered: FloatArray, square_sums: FloatArray) -> FloatArray:
    """Return the standard deviation of each multiple's coverage over periods, net of sampling.

    `covered` has the fraction of all the weight that each multiple covers in each period, and
    `square_sums` has each period's sum of its rows' squared fractions.
    """
    totals, mean = covered[:, -1], covered.sum(axis=0)
    variance = totals @ (covered / totals[:, None] - mean) ** 2 * len(totals) / (len(totals) - 1)
    sampling_variance = mean * (1 - mean) * np.sum(square_sums / totals)
    return np.sqrt((variance - sampling_variance).clip(min=0)) * (mean < 1 - _EPSILON)


def _fit_error_model(rows: HeldOutRows) -> ErrorModel:
    """Fit to the prediction alone, then add the features that explain the remaining variation."""
    mean_error = float(np.average(rows.errors, weights=rows.weights))
    errors = rows.errors + _MIN_ERROR_FRACTION * mean_error + _EPSILON
    weights = rows.weights / rows.weights.max()
    rows = rows._replace(errors=errors, weights=weights * weights.sum() / (weights @ weights))
    model = _fit_log_linear_model(rows, np.zeros(0, np.intp))
    ratios = errors / model.predict_errors(rows.features, rows.predictions)
    columns = _select_columns(rows.features, ratios.clip(max=_MAX_ERROR_RATIO), rows.weights)
    return _fit_log_linear_model(rows, columns) if len(columns) else model


def _select_columns(features: Array, ratios: FloatArray, weights: FloatArray) -> IntArray:
    """Return the features whose value or magnitude is correlated with `ratios` beyond chance."""
    fractions = weights / weights.sum()
    centred = ratios - fractions @ ratios
    variances, mean_squares = fractions @ centred**2, fractions @ (features * features)
    squared_correlations = [
        ((fractions * centred) @ values) ** 2
        / (variances * abs(mean_squares - (fractions @ values) ** 2) + 1e-9)
        for values in (features, abs(features))
    ]
    chi_squares = weights.sum() * np.max(squared_correlations, axis=0)
    best = np.argsort(-chi_squares, kind="stable")[:_MAX_COLUMNS]
    # This threshold is about the largest statistic among as many unrelated features.
    return np.sort(best[chi_squares[best] > 2 * np.log(2 * features.shape[1])])


def _fit_log_linear_model(rows: HeldOutRows, columns: IntArray) -> ErrorModel:
    """Fit a gamma regression with a log link by Fisher scoring, with a penalty on each step.

    The Fisher information does not depend on the coefficients, so it is factorised once.
    """
    inputs = np.column_stack([rows.predictions, to_dense(rows.features[:, columns])])
    knots = [_select_knots(values) for values in inputs.T]
    grid = KnotGrid(np.concatenate(knots), np.cumsum([0, *map(len, knots)]))
    indices, fractions = grid.locate_rows(inputs)
    design = np.zeros((len(inputs), len(grid.knots)))
    np.put_along_axis(design, indices, 1 - fractions, axis=1)
    np.put_along_axis(design, indices + 1, fractions, axis=1)
    steps = [np.diff(np.eye(len(each))) for each in knots]
    penalty = linalg.block_diag(
        _PREDICTION_PENALTY * steps[0] @ steps[0].T,
        # The ridge assigns the constant term to the function of the prediction.
        *(_FEATURE_PENALTY * step @ step.T + 1e-3 * np.eye(len(step)) for step in steps[1:]),
    )
    weighted = design.T * rows.weights
    factor, coef = linalg.cho_factor(weighted @ design + penalty), np.zeros(len(grid.knots))
    coef[: len(knots[0])] = np.log(np.average(rows.errors, weights=rows.weights))
    for _ in range(_SCORING_STEPS):
        ratios = (rows.errors / np.exp(design @ coef)).clip(max=_MAX_ERROR_RATIO)
        coef += linalg.cho_solve(factor, weighted @ (ratios - 1) - penalty @ coef)
    return ErrorModel(columns, grid, coef)


def _select_knots(values: FloatArray) -> FloatArray:
    """Return two or more knots, at quantiles of standardised `values` if those differ."""
    knots = np.unique(np.quantile(values, _KNOT_QUANTILES).round(_KNOT_DECIMALS))
    return knots if len(knots) > 1 else knots + np.array([0, 1])
