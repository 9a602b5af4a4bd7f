"""Pass weights and groups to the `fit` method of any scikit-learn estimator."""

import inspect

from sklearn import get_config
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import has_fit_parameter

from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError, Option


def build_fit_params(
    estimator: BaseEstimator, sample_weight: Array | None, groups: Array | None
) -> dict[str, Array]:
    """Return keywords for `estimator.fit`. `groups` is omitted if it has no use for them."""
    uses_routing = get_config()["enable_metadata_routing"]
    if isinstance(estimator, Pipeline) and not uses_routing:
        name, last_step = estimator.steps[-1]
        params = build_fit_params(last_step, sample_weight, groups)
        return {f"{name}__{key}": values for key, values in params.items()}
    params = {} if sample_weight is None else {"sample_weight": sample_weight}
    if params and not has_fit_parameter(estimator, "sample_weight"):
        if inspect.getfullargspec(inspect.unwrap(estimator.fit)).varkw is None:
            name = type(estimator).__name__
            raise InputError(t"{name} does not support {Option('sample_weight')}.")
        inner = estimator.get_params(deep=False).get("estimator")
        if inner is not None and not uses_routing:  # A search forwards its keywords unchanged.
            params = build_fit_params(inner, sample_weight, None)
    if groups is not None:
        splitter = estimator.get_params(deep=False).get("cv")
        splits_by_group = hasattr(splitter, "get_metadata_routing") and (
            splitter.get_metadata_routing().consumes("split", ["groups"])
        )
        if splits_by_group or has_fit_parameter(estimator, "groups"):
            params["groups"] = groups
    return params
