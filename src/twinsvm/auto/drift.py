"""Compare new rows with the rows on which a model was fitted."""

import pandas as pd
from sklearn.base import BaseEstimator

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.columns.frames import TableLike
from twinsvm.runtime.messages import InputError


def check_drift(model: BaseEstimator, X: TableLike) -> pd.DataFrame:
    """Compare each column of new rows with the summary of it that `fit` stored.

    It needs neither labels nor the training table. The prediction methods run the same tests, and
    give a `DriftWarning`. docs/drift.md describes the tests and their limits.

    Parameters
    ----------
    model : AutoSVM, AutoSVR or Prepared
        A fitted model, or a fitted search whose best estimator is one.
    X : DataFrame, array, sparse matrix or list of dict
        Raw rows, as `predict` takes them.

    Returns
    -------
    DataFrame
        A row for each column that the model uses, indexed by its name. `missing_rate`, `location`
        (the mean), `spread` (the standard deviation) and `unseen_rate` are those of X, and each is
        followed by the same for training, as `training_location`. `distance` is the largest
        difference between the two distributions, from 0 to 1. `drifted` says whether a difference
        is both significant and large, and `reason` names it.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from twinsvm import SSVM, Prepared, check_drift
    >>> X, y = load_wine(return_X_y=True, as_frame=True)
    >>> model = Prepared(SSVM()).fit(X[::2], y[::2])
    >>> report = check_drift(model, X[1::2].assign(proline=X["proline"] / 1000))
    >>> report.index[report["drifted"]].tolist()
    ['proline']
    """
    model = getattr(model, "best_estimator_", model)
    if not isinstance(model, TableEstimator):
        name = type(model).__name__
        raise InputError(
            f"{name} stores no summary of its columns. Fit Prepared({name}()) instead."
        )
    table = model.read_rows(X)
    if (monitor := model.create_drift_monitor()) is None:
        raise InputError(
            "The model has no summary of its training columns, because it was saved by a release "
            "before 0.3.0. Fit it again to check for drift."
        )
    monitor.update(table)
    return monitor.build_report()
