"""The report's section on the hyperparameter search."""

from typing import NamedTuple

import pandas as pd
from markupsafe import Markup

from twinsvm import plot
from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.report.figures import create_axes, render_axes

_MAX_CANDIDATES = 8


class Search(NamedTuple):
    """The candidates of a search."""

    svg: Markup
    shown: pd.DataFrame
    """The rows of the leaderboard that were selected, then the best of the others."""
    trial_count: int
    selected_count: int
    is_subsampled: bool
    """Whether some trials ran on fewer rows than others."""
    ranked_by: str
    """The leaderboard's column that ranks them: "brier" in a model file of version 1."""


def summarise_search(model: TableEstimator) -> Search | None:
    """Draw every candidate's score, and list the selected ones and the best of the others."""
    if (leaderboard := model.leaderboard) is None:
        return None
    is_selected = leaderboard["weight"] > 0
    selected_count = int(is_selected.sum())
    ordered = pd.concat([leaderboard[is_selected], leaderboard[~is_selected]])
    ranked_by = next(name for name in ("rmse", "log_loss", "brier") if name in leaderboard)
    return Search(
        svg=render_axes(plot.search(model, create_axes(left=0.21), x=ranked_by)),
        shown=ordered.head(max(_MAX_CANDIDATES, selected_count)),
        trial_count=len(leaderboard),
        selected_count=selected_count,
        is_subsampled=leaderboard["rows"].nunique() > 1,
        ranked_by=ranked_by,
    )
