"""What the figures share: colours, markers, legends, and the escaping of users' text."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from twinsvm.runtime.arrays import Array, IntArray
from twinsvm.runtime.messages import InputError

type LegendEntry = tuple[Artist, str]

FOREGROUND = "#1f2933"
GREY = "#8793a0"
# Okabe and Ito's colours, which colour-blind readers can distinguish. Markers differ too.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555")
_MARKERS = "o^sDvPX<>"
GLYPHS = "●▲■◆▼"
"""The first few markers as characters, for a key outside a figure."""
_MAX_LEGEND_ENTRIES = 12


def get_colour(index: int, count: int = 2) -> str:
    """Return the colour of one of `count` classes."""
    if count <= len(_COLOURS):
        return _COLOURS[index]
    return to_hex(colormaps["tab20"]((2 * index + index // 10 % 2) % 20))


def get_marker(index: int) -> str:
    """Return the marker of one of the classes."""
    return _MARKERS[index % len(_MARKERS)]


def escape_label(value: object, max_length: int = 28) -> str:
    """Return a short one-line label that matplotlib does not parse as mathtext."""
    text = "".join(c if c.isprintable() else " " for c in str(value))
    return (text if len(text) <= max_length else text[: max_length - 1] + "…").replace("$", r"\$")


def set_quantity_ticks(axis: Axis, max_intervals: int = 4) -> int:
    """Set short, round tick labels within the axis's limits, and return the longest's length."""
    low, high = axis.get_view_interval()
    ticks = MaxNLocator(max_intervals, steps=[1, 2, 5, 10], min_n_ticks=3).tick_values(low, high)
    step = ticks[1] - ticks[0]
    unit, suffix = (1e6, "M") if step >= 5e5 else (1e3, "k") if step >= 5e3 else (1, "")
    ticks = [tick for tick in ticks if low <= tick <= high]
    spec = ",.10g" if max(-low, high) >= 1e4 * unit else ".10g"  # A year gets no separator.
    labels = [f"{tick / unit:{spec}}{suffix}" if abs(tick) > step / 2 else "0" for tick in ticks]
    axis.set_ticks(ticks, labels)
    return max(map(len, labels), default=0)


def get_axes(ax: Axes | None) -> Axes:
    """Return the given axes, or those of a new pyplot figure."""
    if ax is not None:
        return ax
    from matplotlib import pyplot

    return pyplot.subplots(layout="constrained")[1]


def add_legend(ax: Axes, entries: Sequence[LegendEntry], **options: Any) -> None:
    """Add a legend of (artist, label), unless it would cover the figure."""
    if 0 < len(entries) <= _MAX_LEGEND_ENTRIES:
        handles, labels = zip(*entries, strict=True)
        # Labels are set afterwards, since matplotlib drops those that start with an underscore.
        legend = ax.legend(handles, ["-"] * len(labels), fontsize="small", **options)
        for text, label in zip(legend.get_texts(), labels, strict=True):
            text.set_text(label)


def encode_classes(y: ArrayLike, classes: Array, n_rows: int) -> IntArray:
    """Return each label's index among a model's classes."""
    labels = np.asarray(y)
    if labels.shape != (n_rows,):
        raise InputError(f"X has {n_rows} rows, but y has shape {labels.shape}.")
    codes: IntArray = pd.Index(classes).get_indexer(labels)
    if (codes < 0).any():
        unknown = labels[codes < 0].tolist()[0]
        raise InputError(f"y has the label {unknown!r}, which the model was not fitted on.")
    return codes


def sample_stratified(codes: IntArray, max_rows: int) -> IntArray:
    """Return about `max_rows` row indices, by class in proportion but at least ten a class."""
    random, fraction = np.random.default_rng(0), max_rows / max(1, len(codes))
    groups = [np.flatnonzero(codes == code) for code in np.unique(codes)]
    samples = [random.permutation(rows)[: max(10, round(fraction * len(rows)))] for rows in groups]
    return np.sort(np.concatenate(samples))


def draw_points(
    ax: Axes, points: Array, codes: IntArray, classes: Array, class_indices: Sequence[int]
) -> list[LegendEntry]:
    """Draw the rows of the classes `class_indices`, and return their legend entries."""
    entries: list[LegendEntry] = []
    for index, code in enumerate(class_indices):
        (artist,) = ax.plot(
            *points[codes == code].T,
            linestyle="none",
            marker=get_marker(index),
            markersize=4.5 if len(points) < 1000 else 3,
            markeredgewidth=0,
            color=get_colour(index, len(class_indices)),
            alpha=0.7,
        )
        entries.append((artist, escape_label(classes[code])))
    return entries
