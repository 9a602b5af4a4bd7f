"""The figures of a comparison: the critical-difference diagram, and the score against noise."""

import math
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from twinsvm.experiments.fold_scores import NoiseScores
from twinsvm.experiments.statistics import find_cliques
from twinsvm.plot import style
from twinsvm.runtime.messages import InputError

_MARKERS = "o^sDvPX<>"
_MAX_PANEL_COLUMNS = 3


def plot_critical_difference(ranks: pd.Series, pairs: pd.DataFrame, ax: Axes | None = None) -> Axes:
    """Plot the mean ranks, with a bar across models that do not differ significantly."""
    if len(ranks) < 2 or ranks.isna().any():
        raise InputError("The diagram needs two models that both finished on some data set.")
    ax, count, cliques = style.get_axes(ax), len(ranks), find_cliques(list(ranks.index), pairs)
    margin, left = 0.08 * (count - 1), (count + 1) // 2
    for depth, (first, last) in enumerate(cliques):
        ends = [ranks.iloc[first] - margin / 6, ranks.iloc[last] + margin / 6]
        ax.plot(ends, [-0.5 * (depth + 1)] * 2, color=style.get_colour(0), linewidth=4, zorder=3)
    for index, (name, rank) in enumerate(ranks.items()):
        on_left = index < left
        height = -0.5 * len(cliques) - 0.8 - (index if on_left else count - 1 - index)
        end = 1 - margin if on_left else count + margin
        ax.plot([rank, rank, end], [0, height, height], color=style.FOREGROUND, linewidth=1)
        label = f"{style.escape_label(name)} ({rank:.2f})"
        side, gap = ("right", -4) if on_left else ("left", 4)
        ax.annotate(
            label,
            (end, height),
            (gap, 0),
            textcoords="offset points",
            ha=side,
            va="center",
            annotation_clip=False,
        )
    ax.set(xlim=(1 - margin, count + margin), ylim=(-0.5 * len(cliques) - left - 0.3, 0))
    ax.set(xticks=range(1, count + 1), yticks=[], xlabel="mean rank (1 is best)")
    ax.xaxis.tick_top()
    ax.xaxis.set_label_position("top")
    ax.spines[["left", "right", "bottom"]].set_visible(False)
    ax.spines["top"].set_bounds(1, count)
    return ax


def build_rank_figure(ranks: pd.Series, pairs: pd.DataFrame) -> Figure:
    """Return the diagram on a figure of its own."""
    figure = Figure((7.5, 1.2 + 0.22 * len(ranks)), layout="constrained")
    plot_critical_difference(ranks, pairs, figure.subplots())
    return figure


def plot_noise_curves(
    result: NoiseScores[Any], ax: Axes | None = None, dataset: str | None = None
) -> Axes:
    """Draw each model's score on one data set, with error bars, or its mean over all."""
    datasets = list(result.lowest.means.index)
    if dataset is not None and dataset not in datasets:
        raise InputError(f"There is no data set {dataset!r} among {', '.join(datasets)}.")
    ax = style.get_axes(ax)
    entries = _draw_noise_curves(result, ax, datasets if dataset is None else [dataset])
    style.add_legend(ax, entries, loc="best")
    return ax


def _draw_noise_curves(
    result: NoiseScores[Any], ax: Axes, datasets: list[str]
) -> list[tuple[Artist, str]]:
    """Draw the mean over some data sets, and return the legend's entries."""
    protocol, count = result.lowest.protocol, len(result.models)
    unit, levels = 100 if protocol.in_percent else 1, 100 * np.array(list(result.levels))
    # A model that failed on one of the data sets has no mean at that level.
    means = unit * result.means.loc[datasets].groupby("noise").agg(pd.Series.mean, skipna=False)
    deviations = unit * result.table("score", "std").loc[datasets[0]]
    # Each model is offset along the axis, so that the error bars do not overlap.
    shifts = (np.arange(count) - (count - 1) / 2) * np.ptp(levels) * min(0.012, 0.08 / count)
    entries: list[tuple[Artist, str]] = []
    for index, model in enumerate(result.models):
        x, colour = levels + shifts[index], style.get_colour(index, count)
        marker = _MARKERS[index % len(_MARKERS)]
        (line,) = ax.plot(x, means[model], marker=marker, markersize=5, color=colour)
        if len(datasets) == 1:
            low, high = means[model] - deviations[model], means[model] + deviations[model]
            ax.vlines(x, low, high, color=colour, linewidth=1, alpha=0.5)
        entries.append((line, style.escape_label(model)))
    title = (
        style.escape_label(datasets[0]) if len(datasets) == 1 else f"mean of {len(datasets)} sets"
    )
    ax.set(title=title, xlabel="Training labels flipped, %", ylabel=protocol.score_title)
    if len(levels) <= 8:
        ax.set_xticks(levels, [f"{level:g}" for level in levels])
    ax.spines[["top", "right"]].set_visible(False)
    return entries


def build_noise_figure(result: NoiseScores[Any]) -> Figure:
    """Return a panel for each data set, and one for their mean, under one legend."""
    datasets = list(result.lowest.means.index)
    panels = [[name] for name in datasets] + [datasets] * (len(datasets) > 1)
    n_rows = math.ceil(len(panels) / _MAX_PANEL_COLUMNS)
    n_columns = math.ceil(len(panels) / n_rows)
    figure = Figure((max(3.4 * n_columns, 6), 3.1 * n_rows + 0.7), layout="constrained")
    for panel_index, names in enumerate(panels, start=1):
        entries = _draw_noise_curves(
            result, figure.add_subplot(n_rows, n_columns, panel_index), names
        )
    lines, labels = zip(*entries, strict=True)
    figure.legend(lines, labels, loc="outside upper center", ncols=4, frameon=False)
    return figure
