"""The figures and tables of a regression report, from the held-out predictions."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes

from twinsvm.auto.assessment.result import RegressionAssessment
from twinsvm.auto.label_quality.target_outliers import (
    FLAG_DISTANCE,
    compute_constant_bounds,
    rank_outliers,
)
from twinsvm.auto.metrics.regression import NOMINAL_COVERAGE, RegressionPredictions
from twinsvm.plot import style
from twinsvm.report.figures import MAX_POINTS, create_axes, render_axes, set_target_ticks
from twinsvm.runtime.arrays import FloatArray, IntArray

_MAX_BINS, _MIN_BIN_ROWS = 5, 20
_MAX_INTERVALS = 80
_MAX_OUTLIERS = 15


class PredictionBin(NamedTuple):
    """The rows whose predictions lie between two quantiles."""

    rows: RegressionPredictions
    mean_prediction: float
    mean_residual: float


def build_regression_context(result: RegressionAssessment) -> dict[str, object]:
    """Return the variables of the template regression.html."""
    rows = result.select_rows(slice(None))
    has_intervals = rows.bounds is not None and bool(np.isfinite(rows.bounds).all())
    if rows.bounds is None or not has_intervals:
        rows = replace(rows, bounds=compute_constant_bounds(rows.truth, rows.predicted))
    assert rows.bounds is not None
    ranking, bins = rank_outliers(rows.truth, rows.predicted, rows.bounds), _split_into_bins(rows)
    shuffled = np.random.default_rng(0).permutation(len(rows.truth))
    largest_errors = np.argsort(-abs(rows.residuals), kind="stable")[:_MAX_OUTLIERS]
    points = rows.select_rows(pd.unique(np.append(largest_errors, shuffled))[:MAX_POINTS])
    return {
        "quantity": _create_quantity_formatter(rows),
        "scored": rows,
        "has_intervals": has_intervals,
        "nominal_coverage": f"{NOMINAL_COVERAGE:.0%}",
        "bins": bins,
        "point_count": len(points.truth),
        "prediction_svg": _draw_predictions(points),
        "residual_svg": _draw_residuals(points, bins),
        "interval_svg": _draw_intervals(rows, shuffled),
        "outliers": ranking[ranking["distance"] > 1].head(_MAX_OUTLIERS),
        "flag_count": ranking["flagged"].sum(),
        "flag_distance": FLAG_DISTANCE,
    }


def _create_quantity_formatter(rows: RegressionPredictions) -> Callable[[float], str]:
    """Return a formatter for the target's unit. It resolves a thousandth of the RMSE."""
    resolution = max(rows.rmse, 1e-4 * rows.baseline_rmse) or 1.0
    decimals = 3 - math.floor(math.log10(resolution))
    return f"{{:z,.{max(decimals, 0)}f}}".format if -8 <= decimals <= 8 else "{:z.4g}".format


def _split_into_bins(rows: RegressionPredictions) -> list[PredictionBin]:
    """Split the rows into bins of equal size, by increasing prediction."""
    count = int(np.clip(len(rows.truth) // _MIN_BIN_ROWS, 1, _MAX_BINS))
    bins = []
    for indices in np.array_split(np.argsort(rows.predicted, kind="stable"), count):
        part = rows.select_rows(indices)
        means = np.average([part.predicted, part.residuals], axis=1, weights=part.weights)
        bins.append(PredictionBin(part, *means.tolist()))
    return bins


def _draw_points(ax: Axes, x: FloatArray, y: FloatArray) -> None:
    """Draw the points. Extreme values of `y` are clipped, or they would compress all others."""
    low, high = np.quantile(y, [0.01, 0.99])
    margin = 0.75 * (high - low) or np.inf
    clipped, size = y.clip(low - margin, high + margin), 4.5 if len(x) < 400 else 3.5
    options: dict[str, Any] = {"markeredgewidth": 0, "color": style.get_colour(0)}
    ax.plot(x[y == clipped], y[y == clipped], "o", markersize=size, alpha=0.45, **options)
    for marker, is_clipped in ("^", y > clipped), ("v", y < clipped):
        ax.plot(x[is_clipped], clipped[is_clipped], marker, markersize=7, **options)


def _render_scatter(ax: Axes, xlabel: str, ylabel: str) -> Markup:
    ax.set(xlabel=xlabel, ylabel=ylabel)
    style.set_quantity_ticks(ax.xaxis, 5)
    set_target_ticks(ax)
    return render_axes(ax)


def _draw_predictions(rows: RegressionPredictions) -> Markup:
    ax, diagonal = create_axes(), [rows.predicted.min(), rows.predicted.max()]
    ax.plot(diagonal, diagonal, ":", color=style.FOREGROUND, linewidth=1, zorder=3)
    _draw_points(ax, rows.predicted, rows.truth)
    return _render_scatter(ax, "predicted", "actual")


def _draw_residuals(rows: RegressionPredictions, bins: list[PredictionBin]) -> Markup:
    ax = create_axes()
    ax.axhline(0, linestyle=":", color=style.FOREGROUND, linewidth=1, zorder=3)
    _draw_points(ax, rows.predicted, rows.residuals)
    _, predictions, residuals = zip(*bins, strict=True)
    ax.plot(predictions, residuals, "s-", color=style.get_colour(1), markersize=4, zorder=4)
    return _render_scatter(ax, "predicted", "actual − predicted")


def _draw_intervals(rows: RegressionPredictions, shuffled: IntArray) -> Markup:
    """Draw the intervals and targets of a random sample of the rows, by increasing prediction."""
    sample = shuffled[:_MAX_INTERVALS]
    rows = rows.select_rows(sample[np.argsort(rows.predicted[sample], kind="stable")])
    assert rows.bounds is not None
    ax, ranks, (lower, upper) = create_axes(), np.arange(len(sample)), rows.bounds.T
    bars = ax.vlines(ranks, lower, upper, color=style.get_colour(0), alpha=0.3, linewidth=2)
    entries: list[style.LegendEntry] = [(bars, "interval")]
    is_covered = (lower <= rows.truth) & (rows.truth <= upper)
    for index, (mask, label) in enumerate([(is_covered, "inside"), (~is_covered, "outside")]):
        marker, colour = style.get_marker(index), style.get_colour(index)
        (line,) = ax.plot(ranks[mask], rows.truth[mask], marker, color=colour, markersize=3 + index)
        entries.append((line, f"target {label}"))
    style.add_legend(ax, entries, loc="upper left", frameon=False)
    ax.set(xticks=[], xlabel="rows, by increasing prediction")
    set_target_ticks(ax, has_label=False)
    return render_axes(ax)
