"""The decision boundary of a model of two features, with its planes and their tubes."""

import warnings

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from matplotlib.patches import Patch
from numpy.typing import ArrayLike
from scipy import sparse
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from twinsvm.columns.findings import NewRowsWarning
from twinsvm.columns.frames import TableLike
from twinsvm.plot import style
from twinsvm.plot.plane_values import PlaneValues, evaluate_planes
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.messages import InputError

_Grid = tuple[FloatArray, ...]


def boundary(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    planes: bool = True,
    resolution: int = 200,
    max_points: int = 2000,
) -> Axes:
    """Draw the regions that a fitted classifier gives to each class, under the rows of X.

    Parameters
    ----------
    model : classifier
        Any fitted classifier of two numeric features.
    X : array-like of shape (n_samples, 2)
        The rows to draw, which also set the range of the axes.
    y : array-like of shape (n_samples,)
        Their labels.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.
    planes : bool, default=True
        Whether to add dashed lines for a two-class model of this package, which may be inside a
        `Pipeline`, a `Prepared` or a search. A twin model gets each plane f = 0, of its first
        direction, and any tube `|f| ≤ ε` is shaded. A smooth model gets its margins f = ±1. An
        `AutoSVM` that averages several models gets none.
    resolution : int, default=200
        The number of grid points along each axis.
    max_points : int, default=2000
        If X has more rows than this, a sample of about this size is drawn, class by class.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from twinsvm import IPTSVM, datasets, plot
    >>> X, y = datasets.make_cross_planes(random_state=0)
    >>> ax = plot.boundary(IPTSVM(kernel="linear").fit(X, y), X, y, Figure().subplots())
    >>> [text.get_text() for text in ax.get_legend().get_texts()]
    ['0', '1', 'boundary', 'planes', 'tubes, ε = 0.2']
    """
    check_is_fitted(model)
    if np.shape(X)[1:] != (2,):
        raise InputError(
            f"A boundary needs two columns, and X has shape {np.shape(X)}. "
            "twinsvm.plot.projections works for any number."
        )
    table = pd.DataFrame(X.toarray() if sparse.issparse(X) else X)
    points, classes = table.to_numpy(float, na_value=np.nan), model.classes_
    codes = style.encode_classes(y, classes, len(points))
    grid = tuple(np.meshgrid(*(_build_axis_grid(column, resolution) for column in points.T)))
    rows: TableLike = np.column_stack([axis.ravel() for axis in grid])
    if isinstance(X, pd.DataFrame):
        rows = pd.DataFrame(rows, columns=X.columns)

    ax = style.get_axes(ax)
    with warnings.catch_warnings(action="ignore", category=NewRowsWarning):  # A grid always drifts.
        _draw_regions(ax, grid, model, rows)
    sample = style.sample_stratified(codes, max_points)
    entries = style.draw_points(ax, points[sample], codes[sample], classes, range(len(classes)))
    if len(classes) == 2:
        entries.append((Line2D([], [], color=style.FOREGROUND), "boundary"))
        plane_values = evaluate_planes(model, rows) if planes else None
        if plane_values and plane_values.is_only_member:
            entries += _draw_planes(ax, grid, plane_values)
    names = X.columns if isinstance(X, pd.DataFrame) else ("x₁", "x₂")
    ax.set(xlabel=style.escape_label(names[0], 44), ylabel=style.escape_label(names[1], 44))
    ax.set(xlim=grid[0][0, [0, -1]], ylim=grid[1][[0, -1], 0])
    style.add_legend(ax, entries, loc="best")
    return ax


def _build_axis_grid(column: FloatArray, resolution: int) -> FloatArray:
    low, high = np.nanmin(column), np.nanmax(column)
    margin = 0.08 * (high - low) or 1.0
    return np.linspace(low - margin, high + margin, resolution)


def _draw_regions(ax: Axes, grid: _Grid, model: BaseEstimator, rows: TableLike) -> None:
    classes = model.classes_
    predicted = style.encode_classes(model.predict(rows), classes, len(rows))
    scores = None
    if len(classes) == 2 and hasattr(model, "decision_function"):
        scores = model.decision_function(rows)
    # Scores interpolate the boundary between grid points, if they agree with the predictions.
    uses_scores = scores is not None and np.array_equal(scores > 0, predicted)
    for code in np.unique(predicted):
        membership = scores * (2 * code - 1) if uses_scores else (predicted == code) - 0.5
        _fill_band(ax, grid, membership, (0, np.inf), style.get_colour(code, len(classes)), 0.1)
        if len(classes) > 2:
            _draw_contour(ax, grid, membership, 0, style.GREY, width=0.6)
        elif code:
            _draw_contour(ax, grid, membership, 0, style.FOREGROUND, width=1.6)


def _draw_planes(ax: Axes, grid: _Grid, plane_values: PlaneValues) -> list[style.LegendEntry]:
    legend_handle = Line2D([], [], color=style.GREY, linestyle="--")
    if plane_values.rule.kind == "margin":
        for code, level in enumerate((-1, 1)):
            _draw_contour(
                ax, grid, plane_values.values[:, 0], level, style.get_colour(code), linestyle="--"
            )
        return [(legend_handle, "margins")]
    entries: list[style.LegendEntry] = [(legend_handle, "planes")]
    for values, (own, _) in zip(plane_values.values.T, plane_values.rule.planes, strict=True):
        _draw_contour(ax, grid, values, 0, style.get_colour(own), linestyle="--")
        if plane_values.epsilon:
            _fill_band(
                ax,
                grid,
                values,
                (-plane_values.epsilon, plane_values.epsilon),
                style.get_colour(own),
                0.2,
            )
    if plane_values.epsilon:
        entries.append((Patch(color=style.GREY, alpha=0.4), f"tubes, ε = {plane_values.epsilon:g}"))
    return entries


def _draw_contour(
    ax: Axes,
    grid: _Grid,
    values: Array,
    level: float,
    colour: str,
    *,
    width: float = 1.2,
    linestyle: str = "-",
) -> None:
    if values.min() < level < values.max():
        ax.contour(
            *grid,
            values.reshape(grid[0].shape),
            [level],
            zorder=3,
            colors=colour,
            linewidths=width,
            linestyles=linestyle,
        )


def _fill_band(
    ax: Axes, grid: _Grid, values: Array, band: tuple[float, float], colour: str, alpha: float
) -> None:
    ax.contourf(*grid, values.reshape(grid[0].shape), band, colors=[colour], alpha=alpha)
