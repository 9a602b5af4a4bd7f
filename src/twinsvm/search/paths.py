"""Group models into regularisation paths.

A path is a list of models of one class that differ only in their losses or decision rules, as when
only C changes. They share one kernel matrix, and each is warm-started from the previous solution.
"""

from collections import defaultdict
from collections.abc import Collection, Hashable, Mapping, Sequence
from dataclasses import dataclass
from numbers import Real

from twinsvm.models.base import KernelModel

_NUMERIC_PATH_PARAMETERS = ("epsilon", "theta", "alpha", "nu", "C_own", "C")
"""A path is sorted by these. The last changes fastest, since an increasing C warm-starts best."""
_CATEGORICAL_PATH_PARAMETERS = ("class_weight", "potential")
_PATH_PARAMETERS = frozenset({*_NUMERIC_PATH_PARAMETERS, *_CATEGORICAL_PATH_PARAMETERS, "decision"})


def get_value_key(value: object) -> Hashable:
    """Return a key that two parameter values share only if they are interchangeable.

    Numbers and strings are compared by value. Anything else, such as a kernel function, is compared
    by identity, so the key is valid only for the lifetime of that object.
    """
    return (type(value).__name__, value) if isinstance(value, str | int | float) else id(value)


@dataclass(frozen=True)
class ModelPath:
    """Models that can be fitted together, in the order in which to solve them."""

    indices: list[int]
    """Their indices in the list that was grouped."""
    models: list[KernelModel]
    problem_key: Hashable
    """Paths with equal keys have the same plane problems, and differ at most in γ."""


def group_into_paths(models: Sequence[KernelModel]) -> list[ModelPath]:
    """Group models into the minimum number of paths.

    Examples
    --------
    >>> from twinsvm import SSVM
    >>> paths = group_into_paths([SSVM(C=8, gamma=1), SSVM(C=1, gamma=2), SSVM(C=1, gamma=1)])
    >>> [path.indices for path in paths]
    [[2, 0], [1]]
    """
    groups: dict[Hashable, list[int]] = defaultdict(list)
    for index, model in enumerate(models):
        # With outlier_scale a model refits with its own row weights, so it shares no path.
        unique_key = index if vars(model).get("outlier_scale") else None
        parameter_key = _get_parameter_key(model, _PATH_PARAMETERS)
        groups[parameter_key, _get_excluded_classes(model), unique_key].append(index)
    paths = []
    for indices in groups.values():
        indices.sort(key=lambda index: _get_sort_key(models[index]))
        path_models = [models[index] for index in indices]
        paths.append(ModelPath(indices, path_models, _get_problem_key(path_models)))
    return paths


def _get_parameter_key(model: KernelModel, ignored: Collection[str]) -> Hashable:
    """Return a key that models share if their class and parameters, but `ignored`, are equal."""
    parameters = vars(model).items()
    return type(model), *[(name, get_value_key(v)) for name, v in parameters if name not in ignored]


def _get_problem_key(models: list[KernelModel]) -> Hashable:
    # No built-in loss depends on γ, but the loss of a user's subclass might.
    ignored = ["gamma"] if models[0]._is_builtin else []
    steps = [get_value_key(vars(model).get(name)) for model in models for name in _PATH_PARAMETERS]
    return _get_parameter_key(models[0], ignored), *steps


def _get_excluded_classes(model: KernelModel) -> frozenset[Hashable]:
    """Return the classes of weight zero. They have no planes, so a path's models must agree."""
    weights = vars(model).get("class_weight")
    if not isinstance(weights, Mapping):
        return frozenset()
    return frozenset(label for label, weight in weights.items() if not weight)


def _get_sort_key(model: KernelModel) -> tuple[list[str], list[float]]:
    parameters = vars(model)
    categories = [repr(parameters.get(name)) for name in _CATEGORICAL_PATH_PARAMETERS]
    return categories, [_sum_numbers(parameters.get(name)) for name in _NUMERIC_PATH_PARAMETERS]


def _sum_numbers(value: object) -> float:
    """Return a number itself, the sum of a per-class list, and otherwise 0."""
    if value is None:
        return 0.0
    if isinstance(value, float | Real):
        return float(value)
    if isinstance(value, Collection) and not isinstance(value, str):
        return sum(map(_sum_numbers, value))
    return 0.0
