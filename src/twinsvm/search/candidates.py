"""Build a grid's candidate models, if the fast path is known to fit all of them exactly."""

import copy
from collections.abc import Collection, Hashable
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy import sparse
from sklearn import get_config
from sklearn.base import BaseEstimator, clone
from sklearn.pipeline import Pipeline

from twinsvm.models.base import KernelModel
from twinsvm.runtime.arrays import is_on_gpu
from twinsvm.search.paths import get_value_key
from twinsvm.search.sklearn_private import Candidate, has_callbacks

_BYPASSED_METHODS = ("fit", "set_params", "predict", "decision_function", "score")
"""The fast path does the work of these without calling them, so they must not be overridden."""


class UnsupportedSearchError(Exception):
    """The fast path is not known to run the search exactly. The message is `fallback_reason_`."""


@dataclass
class CandidateGroup:
    """Candidates whose models receive the same rows, because their earlier steps are equal."""

    pipeline: Pipeline | None
    """The unfitted pipeline, if any, whose last step each model replaces."""
    models: list[KernelModel] = field(default_factory=list)
    candidate_indices: list[int] = field(default_factory=list)
    """Each model's index among the grid's candidates."""


def check_input_type(X: object) -> None:
    """Raise UnsupportedSearchError unless X is an in-memory table of a known type."""
    is_in_memory = isinstance(X, np.ndarray | pd.DataFrame | pd.Series | list) or sparse.issparse(X)
    if not (is_in_memory or is_on_gpu(X)):
        raise UnsupportedSearchError(f"X is a {type(X).__module__}.{type(X).__name__}.")


def check_fit_arguments(groups: list[CandidateGroup], names: Collection[str]) -> None:
    """Raise UnsupportedSearchError unless each `fit` argument is a weight or an earlier step's."""
    for pipeline in (group.pipeline for group in groups):
        if pipeline is None:
            supported = {"sample_weight"}
        elif get_config()["enable_metadata_routing"]:
            supported = set()
        else:
            *earlier_prefixes, model_prefix = (f"{name}__" for name, _ in pipeline.steps)
            supported = {name for name in names if name.startswith(tuple(earlier_prefixes))}
            supported.add(f"{model_prefix}sample_weight")
        if unsupported := sorted(set(names) - supported):
            raise UnsupportedSearchError(f"The estimator's fit is given {', '.join(unsupported)}.")


def group_candidates(estimator: BaseEstimator, candidates: list[Candidate]) -> list[CandidateGroup]:
    """Return the candidates' models in groups, or raise UnsupportedSearchError.

    A candidate with invalid parameters is in no group, so that scikit-learn reports its error.
    """
    is_pipeline = type(estimator) is Pipeline and bool(estimator.steps)
    prefix = f"{estimator.steps[-1][0]}__" if is_pipeline else ""
    templates: dict[Hashable, _CandidateTemplate] = {}
    groups: dict[Hashable, CandidateGroup] = {}
    for index, candidate in enumerate(candidates):
        outer = {name: value for name, value in candidate.items() if not name.startswith(prefix)}
        inner = {name[len(prefix) :]: candidate[name] for name in candidate if name not in outer}
        outer_key = tuple((name, get_value_key(value)) for name, value in outer.items())
        if outer_key not in templates:
            templates[outer_key] = _CandidateTemplate(estimator, outer, is_pipeline=is_pipeline)
        template = templates[outer_key]
        model = template.build_model(inner)
        if _has_valid_parameters(model):
            key = outer_key, model.kernel == "precomputed"  # Its splits select columns too.
            group = groups.setdefault(key, CandidateGroup(template.pipeline))
            group.models.append(model)
            group.candidate_indices.append(index)
    return list(groups.values())


class _CandidateTemplate:
    """The estimator with a candidate's parameters set, except those of the final model."""

    def __init__(self, estimator: BaseEstimator, parameters: Candidate, *, is_pipeline: bool):
        try:
            estimator = clone(estimator).set_params(**clone(parameters, safe=False))
        except Exception as error:
            raise UnsupportedSearchError(f"A candidate cannot be built: {error}") from error
        if is_pipeline:
            _check_pipeline(estimator, parameters)
        self.pipeline = estimator if is_pipeline else None
        self._model = _validate_model_class(estimator[-1] if is_pipeline else estimator)
        self._parameter_names = self._model.get_params(deep=False).keys()

    def build_model(self, parameters: Candidate) -> KernelModel:
        """Return the final model with `parameters` set, faster than `clone` and `set_params`."""
        model = copy.copy(self._model)
        for name, value in parameters.items():
            if name not in self._parameter_names:
                raise UnsupportedSearchError(f"{name!r} is not one of the model's own parameters.")
            setattr(model, name, value)
        if vars(model).get("max_iter") is not None:
            raise UnsupportedSearchError("With max_iter, a fit depends on its warm start.")
        if isinstance(model.random_state, np.random.RandomState):
            raise UnsupportedSearchError("random_state is a generator, which each fit must copy.")
        if model.verbose is True:
            model.verbose = False  # The search has one progress bar for all its fits.
        return model


def _check_pipeline(pipeline: Pipeline, parameters: Candidate) -> None:
    """Raise UnsupportedSearchError if fitting the steps separately would be observable."""
    if "steps" in parameters:
        raise UnsupportedSearchError("The grid sets the pipeline's steps.")
    if pipeline.transform_input and pipeline.transform_input != Pipeline([]).transform_input:
        raise UnsupportedSearchError("The pipeline's transform_input is set.")
    if any(map(has_callbacks, [pipeline, *pipeline.get_params().values()])):
        raise UnsupportedSearchError("The pipeline has callbacks.")


def _validate_model_class(model: object) -> KernelModel:
    name = type(model).__name__
    if not isinstance(model, KernelModel):
        raise UnsupportedSearchError(f"{name} is not one of twinsvm's kernel models.")
    builtin_classes = (cls for cls in type(model).__mro__ if getattr(cls, "_is_builtin", False))
    builtin_class = next(builtin_classes, KernelModel)
    for method in _BYPASSED_METHODS:
        if getattr(type(model), method, None) is not getattr(builtin_class, method, None):
            raise UnsupportedSearchError(f"{name} has its own {method}.")
    return model


def _has_valid_parameters(model: KernelModel) -> bool:
    try:
        model._check_parameters()
    except Exception:
        return False
    return True
