"""Resolve a model name or specification to a classifier with its search."""

import pkgutil
from collections.abc import Iterable, Mapping
from typing import Any

from sklearn.base import BaseEstimator, is_classifier
from sklearn.utils import all_estimators

import twinsvm
from twinsvm.experiments.default_search import add_default_search
from twinsvm.experiments.tuning import Tuned
from twinsvm.models.base import KernelClassifier
from twinsvm.runtime.messages import InputError

_OWN_CLASSIFIERS = [*twinsvm.PLAIN_CLASSIFIERS, "AutoSVM"]


def create_classifier(name: str) -> BaseEstimator:
    """Return a new classifier: one of ours, one of scikit-learn's, or `module:Class`.

    Examples
    --------
    >>> create_classifier("iptsvm"), create_classifier("KNeighborsClassifier")
    (IPTSVM(), KNeighborsClassifier())
    """
    own_names = {known.lower(): known for known in _OWN_CLASSIFIERS} | {"auto": "AutoSVM"}
    if name.lower() in own_names:
        return getattr(twinsvm, own_names[name.lower()])()
    if ":" in name:
        try:
            factory = pkgutil.resolve_name(name)
        except Exception as error:  # Importing runs the user's code, which may raise anything.
            cause = f"{type(error).__name__}: {error}"
            raise InputError(f"The model {name!r} cannot be imported. {cause}") from error
    else:
        sklearn_classes = {known.lower(): cls for known, cls in all_estimators("classifier")}
        if name.lower() not in sklearn_classes:
            raise InputError(
                f"There is no model {name!r}. Choose from {', '.join(own_names)}, a scikit-learn "
                "classifier such as svc or RandomForestClassifier, or your own as module:Class."
            )
        factory = sklearn_classes[name.lower()]
    try:
        model = factory()
    except TypeError as error:
        raise InputError(f"The model {name!r} cannot be built without arguments: {error}") from None
    return check_classifier(model)


def check_classifier(model: object) -> BaseEstimator:
    """Return `model` if it is a classifier. A plain model's parameters are validated too."""
    if not (isinstance(model, BaseEstimator) and is_classifier(model)):
        raise InputError(f"{model!r} is not an instance of a scikit-learn classifier.")
    if isinstance(model, KernelClassifier):
        model._check_parameters()
    return model


def _build_tuned_model(entry: Any) -> Tuned:
    if isinstance(entry, Tuned):
        return Tuned(check_classifier(entry.estimator), list(entry.grids))
    if isinstance(entry, tuple) and len(entry) == 2:
        model, grid = entry
        return Tuned(
            create_classifier(model) if isinstance(model, str) else check_classifier(model),
            [grid] if grid else [],
        )
    return add_default_search(
        create_classifier(entry) if isinstance(entry, str) else check_classifier(entry)
    )


def resolve_models(models: Mapping[str, Any] | Iterable[Any]) -> dict[str, Tuned]:
    """Return the models of a comparison by name, each with its search."""
    if isinstance(models, Mapping):
        resolved = {str(name): _build_tuned_model(entry) for name, entry in models.items()}
    else:
        resolved = {}
        for model in map(_build_tuned_model, [models] if isinstance(models, str) else models):
            name = type(model.estimator).__name__
            if name in resolved:
                raise InputError(f"Two models are called {name}. Name each, in a dict of models.")
            resolved[name] = model
    if not resolved:
        raise InputError("There are no models to compare.")
    return resolved
