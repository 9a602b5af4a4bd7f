"""A classification report's figures, each with the facts that its caption states."""

from typing import NamedTuple

import numpy as np
import pandas as pd
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter
from scipy import stats
from sklearn import metrics

from twinsvm import plot
from twinsvm.auto.assessment.result import ClassificationAssessment
from twinsvm.auto.metrics.predictions import Predictions, has_rare_class
from twinsvm.columns.frames import take_rows
from twinsvm.plot import style
from twinsvm.report.figures import MAX_POINTS, create_axes, render_axes
from twinsvm.report.perturbation import HeldOutData
from twinsvm.runtime.arrays import FloatArray, to_dense

_MAX_CURVES = 5
_MAX_CURVE_POINTS = 2000
_GRID_RESOLUTION = 100


def _create_unit_axes(xlabel: str, ylabel: str) -> Axes:
    ax = create_axes()
    for axis, label in ((ax.xaxis, xlabel), (ax.yaxis, ylabel)):
        axis.set(ticks=np.linspace(0, 1, 5), major_formatter=PercentFormatter(1), label_text=label)
    ax.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.02))
    return ax


class Curves(NamedTuple):
    """ROC curves, or precision-recall curves where a class is rare and ROC would be optimistic."""

    svg: Markup
    is_roc: bool
    curve_count: int


def draw_curves(
    rows: Predictions, names: list[str], class_aucs: FloatArray, threshold: float | None
) -> Curves | None:
    """Draw each class against the rest: the positive one of two, or those with the lowest AUC.

    With two classes a dot marks the threshold, or for a model without one its own predictions.
    """
    totals = rows.class_totals
    if np.count_nonzero(totals) < 2:
        return None
    is_roc = not has_rare_class(totals)
    lowest_auc_classes = np.argsort(class_aucs)[
        : min(_MAX_CURVES, np.count_nonzero(totals))
    ].tolist()
    drawn = sorted(lowest_auc_classes) if rows.positive_index is None else [rows.positive_index]
    if is_roc:
        ax = _create_unit_axes("false positive rate", "recall")
        ax.plot([0, 1], [0, 1], ":", color=style.GREY)
    else:
        ax = _create_unit_axes("recall", "precision")

    entries: list[style.LegendEntry] = []
    for index, code in enumerate(drawn):
        is_member, scores = rows.codes == code, rows.scores[:, code]
        if is_roc:
            x, y, _ = metrics.roc_curve(is_member, scores, sample_weight=rows.weights)
        else:
            y, x, _ = metrics.precision_recall_curve(is_member, scores, sample_weight=rows.weights)
        sample = np.unique(np.linspace(0, len(x) - 1, _MAX_CURVE_POINTS).astype(int))
        (line,) = ax.plot(
            x[sample],
            y[sample],
            linestyle=("-", "--", "-.")[index % 3],
            color=style.get_colour(index),
            drawstyle="default" if is_roc else "steps-post",
        )
        entries.append((line, style.escape_label(names[code])))

    if (positive := rows.positive_index) is not None:
        if not is_roc:
            ax.axhline(totals[positive] / totals.sum(), linestyle=":", color=style.GREY)
        class_scores = (rows if threshold is None else rows.at_threshold(threshold)).per_class
        recall, precision = class_scores.recall[positive], class_scores.precision[positive]
        # With no positive prediction, precision is undefined, and the curve ends at 1.
        x, y = (1 - class_scores.recall[1 - positive], recall) if is_roc else (recall, precision)
        (dot,) = ax.plot(x, np.nan_to_num(y, nan=1), "o", color=style.get_colour(1), clip_on=False)
        entries.append(
            (dot, "its predictions" if threshold is None else f"threshold {threshold:.3g}")
        )
    style.add_legend(ax, entries, loc="lower right" if is_roc else "best", frameon=False)
    return Curves(render_axes(ax), is_roc, len(drawn))


class Reliability(NamedTuple):
    """A calibration curve: of the positive class's probability, or else of the largest."""

    svg: Markup
    error: float
    """The mean distance between a bin's probability and its observed frequency."""


def draw_calibration(rows: Predictions) -> Reliability | None:
    """Draw observed frequencies against predicted probabilities."""
    if rows.probabilities is None:
        return None
    codes = (
        rows.probabilities.argmax(axis=1) if rows.positive_index is None else rows.positive_index
    )
    probabilities = rows.probabilities[np.arange(len(rows.truth)), codes]
    count = 5 if len(probabilities) < 1000 else 10
    bins = np.unique(np.minimum(probabilities * count, count - 1).astype(int), return_inverse=True)[
        1
    ]
    weight = np.bincount(bins, rows.weights)
    predicted = np.bincount(bins, rows.weights * probabilities) / weight
    observed = np.bincount(bins, rows.weights * (rows.codes == codes)) / weight

    ax = _create_unit_axes("predicted probability", "observed frequency")
    ax.plot([0, 1], [0, 1], ":", color=style.GREY)
    ax.plot(predicted, observed, color=style.get_colour(0), linewidth=1)
    # Jeffreys' interval shows the sampling error of each bin.
    sizes = np.bincount(bins)
    low, high = stats.beta.interval(0.95, observed * sizes + 0.5, (1 - observed) * sizes + 0.5)
    ax.vlines(predicted, low, high, color=style.get_colour(0), alpha=0.25, linewidth=3)
    areas = 10 + 250 * weight / weight.sum()
    ax.scatter(predicted, observed, areas, color=style.get_colour(0), clip_on=False, zorder=3)
    return Reliability(
        render_axes(ax), float(np.average(abs(predicted - observed), weights=weight))
    )


class View(NamedTuple):
    """One fold's held-out rows, under the model of the other folds."""

    svg: Markup
    pair: tuple[int, int] | None
    """The two classes whose projections are drawn, or None for a boundary."""
    plane_count: int
    is_ensemble: bool
    feature_count: int


def draw_view(data: HeldOutData, result: ClassificationAssessment) -> View | None:
    """Draw the boundary for two number columns, or else the most confused pair's projections."""
    firsts, seconds = np.triu_indices(len(result.classes), 1)
    both_scored = (result.class_totals[firsts] > 0) & (result.class_totals[seconds] > 0)
    errors = (result.confusion + result.confusion.T)[firsts, seconds]
    worst = np.where(both_scored, errors, -1).argmax()
    pair = int(firsts[worst]), int(seconds[worst])

    def count_pair_rows(codes: np.ndarray) -> list[int]:
        return sorted(int(np.count_nonzero(codes == code)) for code in pair)

    fold = max(data.folds, key=lambda fold: count_pair_rows(result.codes[fold.indices]))
    model, schema, ax = fold.model, fold.model.schema_, create_axes()
    X, y = take_rows(data.X, fold.rows), result.truth[fold.indices]
    is_ensemble = model.predictor is not None and len(model.predictor.members) > 1
    has_names = schema.names is not None
    if (
        len(schema.used_indices) == len(schema.get_indices("number")) == 2
        and (has_names or len(schema) == 2)
        and data.max_prediction_count >= _GRID_RESOLUTION**2
    ):
        points = schema.select_columns(X)
        points = points if isinstance(points, pd.DataFrame) else to_dense(points)
        if pd.DataFrame(points).notna().any().all():
            plot.boundary(model, points, y, ax, resolution=_GRID_RESOLUTION, max_points=MAX_POINTS)
            ax.locator_params(nbins=5)
            return View(render_axes(ax), None, 0, is_ensemble, model.preparation_.width)
    if model.predictor is None or not both_scored.any():
        return None
    labels = result.classes[pair[0]], result.classes[pair[1]]
    max_points = int(min(MAX_POINTS, data.max_prediction_count))
    plot.projections(model, X, y, ax, classes=labels, max_points=max_points)
    ax.locator_params(nbins=5)
    return View(
        render_axes(ax), pair, 2 if ax.get_ylabel() else 1, is_ensemble, model.preparation_.width
    )
