"""A model with the search that tunes it: one grid, or several in turn."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator, clone

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.models.base import KernelClassifier
from twinsvm.runtime.messages import InputError
from twinsvm.search.path_search import PathSearchCV


@dataclass(frozen=True)
class Neighbourhood:
    """In a later grid: the member of `values` nearest the best so far, and its two neighbours.

    A parameter that is still None is taken to equal the parameter `tied_to`.
    """

    values: tuple[float, ...]
    tied_to: str = "C"


@dataclass(frozen=True)
class GammaMultiples:
    """In a grid: multiples of what `gamma="scale"` equals on the rows being searched."""

    factors: tuple[float, ...]


Axis = Sequence[object] | Neighbourhood | GammaMultiples
"""The values of one parameter in a grid."""
Grid = Mapping[str, Axis] | Sequence[Mapping[str, Axis]]


@dataclass(frozen=True)
class Tuned:
    """A classifier and the grids that tune it one after another, for `compare`.

    Each grid is searched with the parameters that it does not name held at the best point so far,
    and moves that point only if it scores higher.

    Parameters
    ----------
    estimator : classifier
        The model to tune.
    grids : list
        Each is a grid in `GridSearchCV`'s form. With none, the classifier is used as given.

    Examples
    --------
    >>> from twinsvm import IPTSVM
    >>> from twinsvm.experiments.tuning import Tuned
    >>> len(Tuned(IPTSVM(), [{"C": [0.1, 1, 10]}, {"epsilon": [0.1, 0.3]}]).grids)
    2
    """

    estimator: BaseEstimator
    grids: Sequence[Grid] = ()

    def get_searched_parameters(self) -> set[str]:
        """Return the name of every parameter that some grid gives values."""
        return {name for grid in self.grids for part in _list_subgrids(grid) for name in part}

    def get_searched_values(self, name: str) -> list[Any]:
        """Return the values that the grids list for one parameter."""
        axes = (part.get(name, ()) for grid in self.grids for part in _list_subgrids(grid))
        return [value for axis in axes if isinstance(axis, Iterable) for value in axis]

    def search_grids(
        self, X: Any, y: Any, folds: Sequence[Split], scoring: Any
    ) -> tuple[dict[str, Any], float]:
        """Return the best parameters, and their mean score on the folds."""
        options = {"cv": folds, "scoring": scoring, "refit": False, "n_jobs": 1}
        best: dict[str, Any] = {}
        score = -np.inf
        for grid in self.grids:
            model = self.build_estimator(best)
            values = [
                {name: _resolve_axis(axis, X, model, name) for name, axis in part.items()}
                for part in _list_subgrids(grid)
            ]
            search = PathSearchCV(model, values, **options).fit(X, y)
            if search.best_score_ > score + 1e-12:
                best, score = best | search.best_params_, float(search.best_score_)
        if not np.isfinite(score):
            raise InputError("No point of the grid could be scored on every tuning fold.")
        return best, score

    def build_estimator(self, parameters: Mapping[str, Any]) -> BaseEstimator:
        """Return an unfitted copy with these parameters, on one thread unless it names more."""
        model = clone(clone(self.estimator).set_params(**parameters))
        is_own_model = isinstance(model, KernelClassifier | TableEstimator)
        return (
            model.set_params(n_jobs=1)
            if is_own_model and getattr(model, "n_jobs", 1) is None
            else model
        )


def _list_subgrids(grid: Grid) -> Sequence[Mapping[str, Axis]]:
    return [grid] if isinstance(grid, Mapping) else grid


def _resolve_axis(axis: Axis, X: Any, model: BaseEstimator, name: str) -> Sequence[object]:
    if isinstance(axis, GammaMultiples):
        if sparse.issparse(X):
            variance = X.multiply(X).mean() - X.mean() ** 2
        else:
            variance = np.var(np.asarray(X, dtype=float))
        return [float(factor / (X.shape[1] * (variance or 1))) for factor in axis.factors]
    if isinstance(axis, Neighbourhood):
        current = model.get_params()
        best = current[axis.tied_to] if current[name] is None else current[name]
        nearest = int(np.argmin(np.abs(np.subtract(axis.values, best))))
        return axis.values[max(nearest - 1, 0) : nearest + 2]
    return axis


def get_powers_of_two(low: int, high: int, step: int = 1) -> tuple[float, ...]:
    """Return powers of two from 2^low to 2^high.

    Examples
    --------
    >>> get_powers_of_two(-2, 2, 2)
    (0.25, 1.0, 4.0)
    """
    return tuple(2.0**exponent for exponent in range(low, high + 1, step))
