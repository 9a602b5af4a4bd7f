"""Test whether labels are autocorrelated in time, along a date column or along the row order."""

import re
from itertools import product

import numpy as np

from twinsvm.auto.data.targets import compute_normal_scores
from twinsvm.columns.association import are_labels_sorted, encode_frequent_labels, is_numeric_target
from twinsvm.columns.schema import Schema, Table
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import quote_value

_MIN_CORRELATION, _MIN_Z_SCORE = 0.1, 3.5  # Of the autocorrelation at lag 1.
# A weak, slow drift shows only in the mean autocorrelation over several lags.
_DRIFT_LAGS, _MIN_DRIFT_CORRELATION, _MIN_DRIFT_Z_SCORE = 10, 0.05, 4
_MAX_TREND_STEPS, _MIN_TIMES_PER_STEP = 6, 20
_MIN_UNDATED_CORRELATION = 0.3  # With less, a neighbour explains under a tenth of a row's residual.
# Detrended numbers are compared with their own variance plus this fraction of the original one, so
# that the small misfit of a smooth trend is no autocorrelation.
_MISFIT_FRACTION = 0.1
_MAX_FIT_ROWS, _MAX_FIT_COLUMNS = 5000, 100
_BIRTH_DATE_NAME = re.compile(r"(?i)birth|born|(^|[\W_])dob($|[\W_])")


def find_time_order(
    schema: Schema, table: Table, labels: Array, groups: IntArray | None
) -> tuple[FloatArray, str] | None:
    """Return the times along which labels are autocorrelated, and a phrase that names them.

    A date may be an attribute of a row, as a date of birth is, and not the time of its observation.
    The label is then a simple function of the date, which holds for new rows. So autocorrelation
    counts only if it remains after detrending, or if other columns drift too, or if the table is a
    log in the order of that date.

    A numeric target is also tested after a linear fit to the other columns. A drift that is a small
    part of its variance can be most of a model's error.
    """
    if schema.is_sparse:
        return None
    rows = np.random.default_rng(0).permutation(len(labels))
    if groups is not None:  # The rows of a group are correlated regardless, so one represents it.
        rows = rows[np.sort(np.unique(groups[rows], return_index=True)[1])]
    date_columns, max_correlation, result = schema.get_indices("date", "time").tolist(), 0.0, None
    has_drift, series = _has_drifting_columns(table, np.sort(rows)), [labels]
    if is_numeric_target(labels) and (date_columns or has_drift):
        series.append(compute_normal_scores(_compute_residuals(schema, table, labels)))
    for column, labels in product(date_columns, series):
        times, name = schema.get_values(table, column), schema.get_name(column)
        steps, ordered = np.diff(times[~np.isnan(times)]), rows[~np.isnan(times[rows])]
        is_log = ((steps >= 0).all() or (steps <= 0).all()) and not _BIRTH_DATE_NAME.search(name)
        if 2 * len(ordered) <= len(rows) or (schema.get_kind(column) == "time" and not is_log):
            continue  # A time of day recurs, so its effect holds for new rows.
        ordered = ordered[np.argsort(times[ordered], kind="stable")]
        correlation = _compute_autocorrelation(labels[ordered])
        if correlation > max_correlation and (
            is_log
            or _has_drifting_columns(table, ordered)
            or _compute_autocorrelation(labels[ordered], detrend_by=times[ordered])
        ):
            max_correlation, result = correlation, (times, f"over column {quote_value(name)}")
    if result is None and has_drift and _is_time_series(series, np.sort(rows)):
        return np.arange(len(labels), dtype=np.float64), "in row order, and the columns drift"
    return result


def _is_time_series(series: list[Array], rows: IntArray) -> bool:
    """Return whether `rows` are consecutive observations, and not merely sorted.

    Rows that are sorted by address have drifting coordinates and similar numeric targets too, but
    the columns explain most of that similarity. So a numeric target is judged by its residuals.
    """
    labels = series[-1][rows]
    min_correlation = _MIN_UNDATED_CORRELATION if is_numeric_target(labels) else 0
    return bool(
        not are_labels_sorted(series[0][rows])
        and _compute_autocorrelation(labels) > min_correlation
        and _compute_autocorrelation(labels, detrend_by=rows.astype(np.float64))
    )


def _compute_residuals(schema: Schema, table: Table, scores: FloatArray) -> FloatArray:
    """Return `scores` less the mean of each category and a linear fit to the numbers."""
    for column in schema.get_indices("category").tolist():
        codes = np.nan_to_num(schema.get_values(table, column) + 1).astype(np.intp)
        # A row's own score is left out of its category's mean.
        others = np.bincount(codes, scores)[codes] - scores
        scores = scores - others / np.bincount(codes)[codes]
    columns = schema.numeric_indices.searchsorted(schema.get_indices("number"))
    sample = slice(None, None, 1 + len(scores) // _MAX_FIT_ROWS)
    if not 0 < len(columns) <= min(_MAX_FIT_COLUMNS, len(scores) / 5):
        return scores
    design = np.ones((len(scores), 1 + len(columns)), np.float32)
    for index, column in enumerate(columns.tolist()):
        values = table.numbers[:, column]
        design[:, index] = np.where(np.isnan(values), 0, compute_normal_scores(values))
    return scores - design @ np.linalg.lstsq(design[sample], scores[sample].astype(np.float32))[0]


def _subtract_slopes(residuals: FloatArray, x: IntArray, segments: IntArray) -> FloatArray:
    """Return a column of `residuals` less its least-squares slope on `x` in each segment."""
    centred = x - np.bincount(segments, x)[segments] / np.bincount(segments)[segments]
    products, squares = (
        np.bincount(segments, centred * each) for each in (residuals[:, 0], centred)
    )
    return residuals - (centred * (products / (squares + 1e-12))[segments])[:, None]


def _compute_autocorrelation(labels: Array, detrend_by: FloatArray | None = None) -> float:
    """Return the autocorrelation of a label sequence, or 0 if it is weak or not significant.

    With `detrend_by`, a step function of those values with a few steps is subtracted first.
    """
    if len(labels) < 30:
        return 0.0
    targets = encode_frequent_labels(labels)
    residuals = targets - targets.mean(axis=0)
    total_squares = np.vdot(residuals, residuals) or 1
    if detrend_by is not None:
        from sklearn.tree import DecisionTreeRegressor  # Slow to import, and seldom needed.

        ranks = np.unique_inverse(detrend_by).inverse_indices[:, None]
        if (step_count := min(_MAX_TREND_STEPS, int(ranks.max()) // _MIN_TIMES_PER_STEP)) > 1:
            trend = DecisionTreeRegressor(max_leaf_nodes=step_count).fit(ranks, residuals)
            residuals -= trend.predict(ranks).reshape(residuals.shape)
            if is_numeric_target(labels):  # A precise number shows the slope within each step.
                residuals = _subtract_slopes(residuals, ranks[:, 0], trend.apply(ranks))
                total_squares = np.vdot(residuals, residuals) + _MISFIT_FRACTION * total_squares
    products = [np.vdot(residuals[lag:], residuals[:-lag]) for lag in range(1, _DRIFT_LAGS + 1)]
    correlations, standard_error = np.array(products) / total_squares, len(labels) ** -0.5
    if correlations[0] > max(_MIN_CORRELATION, _MIN_Z_SCORE * standard_error):
        return float(correlations[0])
    min_drift = max(_MIN_DRIFT_CORRELATION, _MIN_DRIFT_Z_SCORE * standard_error / _DRIFT_LAGS**0.5)
    has_drift = detrend_by is None and correlations.mean() > min_drift
    return float(correlations.mean()) if has_drift else 0.0


def _has_drifting_columns(table: Table, rows: IntArray) -> bool:
    """Return whether two or more numeric columns behave as random walks along `rows`.

    Such a column moves both ways, and in one step much less than in ten steps or than its spread.
    In a sorted table, a column that is correlated with the sort key moves as far in one as in ten.
    """
    values = table.numbers[rows[:5000], :1000]
    with np.errstate(all="ignore"):
        steps = np.diff(values, axis=0)
        centred = values - np.nansum(values, axis=0) / np.isfinite(values).sum(axis=0)
        short, long, total = (
            np.nansum(part**2, axis=0) for part in (steps, values[10:] - values[:-10], centred)
        )
    is_smooth = short < np.minimum(0.6 * long, 0.4 * total)
    rarer_steps = np.minimum((steps > 0).sum(axis=0), (steps < 0).sum(axis=0))
    moves_both_ways = rarer_steps > 0.2 * len(steps)
    return bool(np.count_nonzero(is_smooth & moves_both_ways) >= 2)
