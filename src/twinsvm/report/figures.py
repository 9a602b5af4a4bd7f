"""The report's axes, and the figure of a column's effect."""

import numpy as np
from markupsafe import Markup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from twinsvm.columns.parsing.times import format_clock_time
from twinsvm.columns.schema import NUMERIC_KINDS
from twinsvm.plot import style
from twinsvm.report.effects import Effect
from twinsvm.report.svg import render_inline_svg

MAX_POINTS = 800
"""The number of rows in a scatter plot."""


def create_axes(
    left: float = 0.17, size: tuple[float, float] = (4.4, 3.6), bottom: float = 0.14
) -> Axes:
    """Return the axes of a new figure. `left` and `bottom` are margins, as fractions of `size`."""
    # Fixed margins, because a layout engine draws the whole figure a second time.
    ax = Figure(figsize=size).add_axes((left, bottom, 0.95 - left, 0.95 - bottom))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(style.GREY)
    ax.tick_params(color=style.GREY, labelsize="small")
    return ax


def render_axes(ax: Axes) -> Markup:
    """Return the figure of `ax` as inline SVG."""
    assert isinstance(ax.figure, Figure)
    return render_inline_svg(ax.figure)


def set_target_ticks(ax: Axes, *, has_label: bool = True) -> None:
    """Set the ticks of a vertical axis in the target's unit, and fit the left margin to them."""
    inches = 0.2 + 0.075 * style.set_quantity_ticks(ax.yaxis, 5) + (0.25 if has_label else 0)
    box, left = ax.get_position(), inches / ax.figure.bbox.width * ax.figure.dpi
    ax.set_position((left, box.y0, box.x1 - left, box.height))


def draw_effects(effects: list[Effect], *, is_probability: bool) -> list[Markup]:
    """Draw the effect of each column, all on one scale."""
    low = min((effect.means.min() for effect in effects), default=0)
    high = max((effect.means.max() for effect in effects), default=0)
    margin = 0.06 * (high - low) or 1
    limits = (0, np.clip(1.1 * high, 0.011, 1)) if is_probability else (low - margin, high + margin)
    return [_draw_effect(effect, limits, is_probability=is_probability) for effect in effects]


def _draw_effect(effect: Effect, limits: tuple[float, float], *, is_probability: bool) -> Markup:
    is_numeric = effect.kind in NUMERIC_KINDS
    ax = create_axes(left=0.17 if is_numeric else 0.38, size=(3.0, 2.3), bottom=0.12)
    for index, means in enumerate(effect.means.T):
        x, y = (effect.values, means) if is_numeric else (means, np.arange(len(means)))
        ax.plot(
            x,
            y,
            linestyle="-" if is_numeric else "none",
            marker=style.get_marker(index),
            markersize=3.5 if is_numeric else 5,
            color=style.get_colour(index),
            clip_on=False,
        )
    scale = ax.yaxis if is_numeric else ax.xaxis
    (ax.set_ylim if is_numeric else ax.set_xlim)(limits)
    if is_probability:
        scale.set(major_locator=MaxNLocator(4), major_formatter=lambda p, _: f"{100 * p:g}%")
    elif is_numeric:
        set_target_ticks(ax, has_label=False)
    else:
        style.set_quantity_ticks(scale)
    if not is_numeric:
        ax.set_yticks(range(len(effect.values)), [_shorten_label(text) for text in effect.values])
        ax.set_ylim(len(effect.values) - 0.5, -0.5)
        ax.grid(axis="y", color="#e6ebf0")
        return render_axes(ax)
    if effect.kind == "date":
        ticks = np.linspace(effect.values[0], effect.values[-1], 7)[[1, 5]]
        unit = "D" if effect.values[-1] - effect.values[0] > 3 else "m"
        times = (ticks * 86_400).astype("datetime64[s]").astype(f"datetime64[{unit}]")
        ax.set_xticks(ticks, [str(time)[-11:].replace("T", " ") for time in times])
    elif effect.kind == "time":
        ticks = np.linspace(effect.values[0], effect.values[-1], 7)[[1, 3, 5]]
        if effect.values[-1] - effect.values[0] > 1 / 24:
            ticks = np.rint(ticks * 144) / 144  # To ten minutes.
        ax.set_xticks(ticks, [format_clock_time(days) for days in ticks])
    elif effect.values[0] > 0 and effect.values[-1] > 10 * np.median(effect.values):
        ax.set_xscale("log")
        ax.minorticks_off()
        ax.xaxis.set_major_formatter(lambda value, _: f"{value:,.7g}")
    else:
        style.set_quantity_ticks(ax.xaxis)
    return render_axes(ax)


def _shorten_label(text: str) -> str:
    """Elide the middle of a long category, since such names often differ only at their ends."""
    return style.escape_label(text if len(text) <= 15 else f"{text[:8]}…{text[-6:]}")
