"""The cross-validated scores of a search's candidates."""

from numbers import Real

import numpy as np
import pandas as pd
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.ticker import NullLocator, StrMethodFormatter
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator

from twinsvm.plot import style
from twinsvm.runtime.messages import InputError

_TRIAL_SCORES = {
    "accuracy": "accuracy",
    "log_loss": "log loss",
    "brier": "Brier score",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
}
"""The titles of a leaderboard's scores. The first that it has is the default."""


def search(
    model: BaseEstimator, ax: Axes | None = None, *, x: str | None = None, lines: str | None = None
) -> Axes:
    """Draw the cross-validated score of each candidate of a search, and mark the selected ones.

    Parameters
    ----------
    model : PathSearchCV, GridSearchCV, AutoSVM or AutoSVR
        The fitted search. An automatic model gets one strip for each model and kernel.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.
    x, lines : str, default=None
        For a grid, `x` names the parameter on the horizontal axis, and `lines` the one that gets a
        line for each of its values. By default they are `C`, and the other parameter with the most
        values. Each point is the best score over the remaining parameters. For an `AutoSVM`, `x`
        is the score to draw: "accuracy" by default, "log_loss", which ranked the candidates, or
        "brier". For an `AutoSVR` it is "rmse" by default, "mae" or "r2".

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.model_selection import GridSearchCV
    >>> from twinsvm import IPTSVM, datasets, plot
    >>> grid = GridSearchCV(IPTSVM(), {"C": [0.1, 1, 10], "gamma": [1, 4]}, cv=3)
    >>> X, y = datasets.make_ripley(60, random_state=0)
    >>> ax = plot.search(grid.fit(X, y), Figure().subplots())
    >>> ax.get_xlabel(), ax.get_xscale()
    ('C', 'log')
    """
    if hasattr(model, "leaderboard_"):
        return _draw_leaderboard(model.leaderboard_, x, ax)
    if not hasattr(model, "cv_results_"):
        raise InputError("search needs a fitted PathSearchCV, GridSearchCV, AutoSVM or AutoSVR.")
    results = model.cv_results_
    candidates = pd.DataFrame(
        [{k: v if isinstance(v, Real) else str(v) for k, v in p.items()} for p in results["params"]]
    )
    parameter_names = sorted(
        candidates, key=lambda name: (name.split("__")[-1] != "C", -candidates[name].nunique())
    )
    if not parameter_names or {x, lines} - {None, *parameter_names}:
        raise InputError(f"x and lines must be among the parameters searched: {parameter_names}.")
    varied = [name for name in parameter_names if candidates[name].nunique(dropna=False) > 1]
    x = x or next(
        name
        for name in [*varied, *parameter_names, lines]
        if name != lines or len(parameter_names) == 1
    )
    lines = lines or next((name for name in varied if name != x), None)
    score_keys = [key for key in results if key.startswith("mean_test_")]
    key = f"mean_test_{model.refit}" if f"mean_test_{model.refit}" in score_keys else score_keys[0]
    scores = pd.Series(results[key])
    best_index = getattr(model, "best_index_", None)

    ax = style.get_axes(ax)
    _draw_grid_scores(
        ax, candidates[x], None if lines is None else candidates[lines], scores, best_index
    )
    ax.set(xlabel=style.escape_label(x), ylabel=f"cross-validated {key.removeprefix('mean_test_')}")
    return ax


def _draw_grid_scores(
    ax: Axes, x: pd.Series, lines: pd.Series | None, scores: pd.Series, best_index: int | None
) -> None:
    if not pd.api.types.is_numeric_dtype(x) or x.isna().any():
        x = x.map(_format_value)
    elif x.min() > 0 and x.max() >= 20 * x.min():
        ax.set_xscale("log")
        ax.xaxis.set(major_formatter=StrMethodFormatter("{x:g}"), minor_locator=NullLocator())
    if lines is not None and lines.isna().any():
        lines = lines.map(_format_value)
    groups = [*scores.groupby(np.zeros(len(x)) if lines is None else lines)]
    entries = []
    for colour_position, (value, group) in zip(
        np.linspace(0, 0.85, len(groups)), groups, strict=True
    ):
        curve = group.groupby(x).max()
        (line,) = ax.plot(
            curve.index, curve.to_numpy(), ".-", color=colormaps["viridis"](colour_position)
        )
        if lines is not None:
            entries.append((line, f"{style.escape_label(lines.name)} = {_format_value(value)}"))
    if best_index is not None:
        entries.append((_draw_stars(ax, [x[best_index]], [scores[best_index]]), "chosen"))
    style.add_legend(ax, entries, loc="best")


def _draw_stars(ax: Axes, x: ArrayLike, y: ArrayLike) -> Line2D:
    return ax.plot(x, y, "*", color=style.get_colour(1), markersize=12, zorder=3)[0]


def _format_value(value: object) -> str:
    if pd.isna(value):
        return "default"
    return f"{value:.3g}" if isinstance(value, float) else style.escape_label(value)


def _draw_leaderboard(leaderboard: pd.DataFrame, score: str | None, ax: Axes | None) -> Axes:
    score_names = [name for name in _TRIAL_SCORES if name in leaderboard]
    if (score := score or score_names[0]) not in score_names:
        raise InputError(f"x must be one of the scores of the model's trials: {score_names}.")
    ax = style.get_axes(ax)
    family_indices, names = pd.factorize(
        leaderboard["model"].astype(str) + "\n" + leaderboard["kernel"].astype(str)
    )
    heights = family_indices + np.random.default_rng(0).uniform(-0.25, 0.25, len(leaderboard))
    scores, is_selected = leaderboard[score].to_numpy(), leaderboard["weight"].to_numpy() > 0
    (points,) = ax.plot(
        scores, heights, ".", color=style.get_colour(0), alpha=0.45, markeredgewidth=0
    )
    stars = _draw_stars(ax, scores[is_selected], heights[is_selected])
    ax.set_yticks(range(len(names)), names)
    ax.set(ylim=(len(names) - 0.5, -1.1), xlabel=f"{_TRIAL_SCORES[score]} in the search")
    ax.locator_params(axis="x", nbins=5)
    if score == "accuracy":
        ax.xaxis.set_major_formatter(lambda fraction, _: f"{100 * fraction:g}%")
    elif score in ("rmse", "mae"):
        style.set_quantity_ticks(ax.xaxis, 5)
    style.add_legend(ax, [(points, "tried"), (stars, "chosen")], loc="upper left", ncols=2)
    return ax
