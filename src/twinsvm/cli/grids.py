"""The `--grid` option of `twinsvm compare`."""

import ast
from collections.abc import Sequence
from contextlib import suppress

from sklearn.base import BaseEstimator, clone

from twinsvm.cli.models import parse_value
from twinsvm.experiments.catalogue import check_classifier
from twinsvm.experiments.default_search import add_default_search
from twinsvm.experiments.tuning import Tuned
from twinsvm.runtime.messages import InputError


def add_searches(models: Sequence[BaseEstimator], options: Sequence[str]) -> list[Tuned]:
    """Give each model its default search, with the values that the options name for it."""
    grids: list[dict[str, Sequence[object]]] = [{} for _ in models]
    # An option for one model is read last, so that it overrides an option for all.
    for option in sorted(options, key=lambda option: "." in option.partition("=")[0]):
        target, _, text = option.partition("=")
        model_name, _, name = target.strip().rpartition(".")
        values = _parse_values(text)
        if not name or not values:
            raise InputError(f"--grid takes NAME=A,B, such as C=0.1,1,10, not {option!r}.")
        for index in _find_models_with_parameter(name, model_name, models):
            _check_values(models[index], name, values)
            grids[index][name] = values
    return [add_default_search(model, grid) for model, grid in zip(models, grids, strict=True)]


def _find_models_with_parameter(
    parameter: str, model_name: str, models: Sequence[BaseEstimator]
) -> list[int]:
    """Return the indices of the models that have a parameter, among those of a name if given."""
    names = [type(model).__name__ for model in models]
    class_name = model_name.rpartition(":")[2].lower()
    matching = [index for index, name in enumerate(names) if class_name in ("", name.lower())]
    if not matching:
        raise InputError(f"--grid: there is no model {model_name!r} among {', '.join(names)}.")
    indices = [index for index in matching if parameter in models[index].get_params()]
    if not indices:
        model_names = ", ".join(names[index] for index in matching)
        raise InputError(f"--grid: {parameter!r} is not a parameter of {model_names}.")
    return indices


def _parse_values(text: str) -> list[object]:
    """Read values between commas. Python literals, such as (1, 2), may hold commas themselves."""
    with suppress(ValueError, SyntaxError, TypeError):
        return list(ast.literal_eval(f"[{text}]"))
    return [parse_value(word.strip()) for word in text.split(",") if word.strip()]


def _check_values(model: BaseEstimator, name: str, values: Sequence[object]) -> None:
    """Refuse, before any work, a value that one of our models does not allow."""
    for value in values:
        check_classifier(clone(model).set_params(**{name: value}))
