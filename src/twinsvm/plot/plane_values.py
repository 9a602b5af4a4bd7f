"""Evaluate the planes of a fitted model, which may be inside a meta-estimator."""

from dataclasses import dataclass

from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline

from twinsvm.auto.estimators.base import TableEstimator
from twinsvm.columns.frames import TableLike
from twinsvm.fitted.member import identity
from twinsvm.fitted.rule import DecisionRule
from twinsvm.models.base import KernelClassifier
from twinsvm.models.validation import validate_features
from twinsvm.runtime.arrays import FloatArray


@dataclass(frozen=True)
class PlaneValues:
    """One member's planes at some rows."""

    values: FloatArray
    """f, of shape (rows, planes); of the first direction where there are several."""
    rule: DecisionRule
    epsilon: float | None
    """The ε within which a plane's own rows have no loss, if the model has one."""
    is_only_member: bool
    """Whether these planes are the whole model, rather than one member of an ensemble."""


def evaluate_planes(model: BaseEstimator, X: TableLike) -> PlaneValues | None:
    """Return the planes' values, or None if there are none. An ensemble gives its first twin."""
    if hasattr(model, "best_estimator_"):  # Searches share no public base class.
        return evaluate_planes(model.best_estimator_, X)
    if isinstance(model, Pipeline):
        return evaluate_planes(model[-1], model[:-1].transform(X) if len(model) > 1 else X)
    if isinstance(model, TableEstimator):
        X = model.preparation_.transform(X)
        if not model.runs_search:
            return evaluate_planes(model.estimator_, X)
    elif isinstance(model, KernelClassifier):
        X = validate_features(model, X, reset=False)
    else:
        return None
    members = model.predictor_.members
    index = next((i for i, member in enumerate(members) if member.rule.kind != "margin"), 0)
    rule = members[index].rule
    values = model.predictor_.evaluate_member(X, identity, index)
    first_direction = values.reshape(len(values), len(rule.planes), -1)[:, :, 0]
    return PlaneValues(first_direction, rule, model.get_params().get("epsilon"), len(members) == 1)
