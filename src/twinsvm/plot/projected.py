"""A scatter plot of rows, with any number of columns, at the values of two classes' planes."""

from collections.abc import Hashable

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import indexable
from sklearn.utils.validation import check_is_fitted

from twinsvm.columns.frames import TableLike, take_rows
from twinsvm.plot import style
from twinsvm.plot.plane_values import evaluate_planes
from twinsvm.runtime.messages import InputError


def projections(
    model: BaseEstimator,
    X: TableLike,
    y: ArrayLike,
    ax: Axes | None = None,
    *,
    classes: tuple[Hashable, Hashable] | None = None,
    max_points: int = 2000,
) -> Axes:
    """Draw the rows of two classes against the values f of those classes' planes.

    A twin model keeps each class near the zero line of its own axis and pushes the other to 1 or
    beyond. With several directions, the first is drawn. A smooth model has one plane for the pair,
    so its rows are drawn in two strips.

    Parameters
    ----------
    model : classifier
        A fitted classifier of this package, which may be inside a `Pipeline`, a `Prepared` or a
        search. Of the models that an `AutoSVM` averages, the first twin model is drawn, or else
        the first.
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows to draw, as the model takes them.
    y : array-like of shape (n_samples,)
        Their labels.
    ax : matplotlib Axes, default=None
        Where to draw. None makes a new figure.
    classes : pair of labels, default=None
        The two classes to draw. None takes the first two.
    max_points : int, default=2000
        If X has more rows than this, a sample of about this size is drawn, class by class.

    Returns
    -------
    matplotlib Axes
        The axes that were drawn on.

    Examples
    --------
    >>> from matplotlib.figure import Figure
    >>> from sklearn.datasets import load_iris
    >>> from twinsvm import IPTSVM, plot
    >>> X, y = load_iris(return_X_y=True)
    >>> ax = plot.projections(IPTSVM().fit(X, y), X, y, Figure().subplots(), classes=(1, 2))
    >>> ax.get_xlabel()
    'projection for 1'
    """
    check_is_fitted(model)
    labels = model.classes_
    codes = style.encode_classes(y, labels, np.shape(X)[0])
    pair = (
        [0, 1]
        if classes is None
        else [*style.encode_classes(np.array(classes, object), labels, len(classes))]
    )
    rows = np.flatnonzero(np.isin(codes, pair))
    if len(pair) != 2 or pair[0] == pair[1] or not len(rows):
        raise InputError("classes must be two different labels, with some rows of them in y.")
    rows = rows[style.sample_stratified(codes[rows], max_points)]
    plane_values = evaluate_planes(model, take_rows(indexable(X)[0], rows))
    if plane_values is None:
        raise InputError(f"{type(model).__name__} has no planes to project on.")
    columns = [
        column
        for own, other in (pair, pair[::-1])
        for column, plane in enumerate(plane_values.rule.planes.tolist())
        if plane in ([own, other], [own, -1])
    ]
    if len(columns) < (
        1 if plane_values.rule.kind == "margin" and plane_values.rule.is_pairwise else 2
    ):
        raise InputError("One of these classes had no weight in training, so it has no plane.")

    ax, points, codes = style.get_axes(ax), plane_values.values[:, columns], codes[rows]
    names = [style.escape_label(labels[code]) for code in plane_values.rule.planes[columns, 0]]
    ax.set_xlabel(f"projection for {names[0]}")
    if len(columns) == 1:
        jitter = np.random.default_rng(0).uniform(-0.3, 0.3, len(codes))
        points = np.column_stack([points, (codes == pair[1]) + jitter])
        ax.axvline(0, color=style.FOREGROUND, linewidth=1)
        ax.set(yticks=[], ylim=(-0.5, 1.9))
    else:
        ax.set_ylabel(f"projection for {names[1]}")
        ax.axvline(0, color=style.get_colour(0), linestyle="--", linewidth=1)
        ax.axhline(0, color=style.get_colour(1), linestyle="--", linewidth=1)
        if epsilon := plane_values.epsilon:
            ax.axvspan(-epsilon, epsilon, color=style.get_colour(0), alpha=0.12, linewidth=0)
            ax.axhspan(-epsilon, epsilon, color=style.get_colour(1), alpha=0.12, linewidth=0)
    style.add_legend(ax, style.draw_points(ax, points, codes, labels, pair), loc="upper right")
    return ax
