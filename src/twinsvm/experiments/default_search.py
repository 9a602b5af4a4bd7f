"""The search that `compare` gives a model that comes without one."""

from collections.abc import Mapping, Sequence
from inspect import signature

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.svm import SVC

from twinsvm.experiments.journal import is_library_code
from twinsvm.experiments.tuning import Axis, GammaMultiples, Tuned, get_powers_of_two
from twinsvm.models.base import KernelClassifier
from twinsvm.runtime.messages import InputError

_C_VALUES = get_powers_of_two(-4, 6, 2)
_GAMMA_VALUES = GammaMultiples(get_powers_of_two(-4, 4, 2))
_KERNELS_WITH_GAMMA = ("rbf", "poly", "laplacian", "exponential", "sigmoid")
_SECONDARY_GRIDS = {
    "C_own": _C_VALUES,
    "epsilon": (0.05, 0.2, 0.35, 0.5),
    "alpha": get_powers_of_two(-8, 4, 2),
    "theta": get_powers_of_two(-4, 4, 2),
}
"""For the parameters of our models, where these names have one meaning."""
_NEVER_TUNED = ("random_state", "n_jobs", "verbose", "tol", "max_iter")


def add_default_search(
    model: BaseEstimator, grid: Mapping[str, Sequence[object]] | None = None
) -> Tuned:
    """Search C and γ together, then each further parameter in turn.

    A parameter that the user has set on the model keeps its value. The parameters in `grid` take
    their values from there, and are searched together with C and γ.
    """
    current, declared = model.get_params(deep=False), signature(type(model)).parameters
    untouched_axes = {
        name: values
        for name, values in _get_default_grid(model).items()
        if values != () and name in declared and repr(current[name]) == repr(declared[name].default)
    }
    first = {
        name: untouched_axes[name] for name in ("C", "gamma") if name in untouched_axes
    } | dict(grid or {})
    secondary_grids = [
        {name: values} for name, values in untouched_axes.items() if name not in first
    ]
    return Tuned(model, [stage for stage in (first, *secondary_grids) if stage])


def find_untuned_parameters(tuned: Tuned) -> dict[str, object]:
    """Return the parameters that could change a model's score and that no grid names.

    They are those that the default search knows, and those that a class written outside twinsvm
    and scikit-learn adds. One that `tuning_grid` gives no values is meant to stay as it is.
    """
    model, defaults = tuned.estimator, _get_default_grid(tuned.estimator)
    current = model.get_params(deep=False)
    library_class = next(filter(is_library_code, type(model).__mro__))
    added = current.keys() - signature(library_class).parameters.keys() - set(_NEVER_TUNED)
    searched = tuned.get_searched_parameters()
    return {
        name: value
        for name, value in current.items()
        if (name in defaults or name in added) and defaults.get(name) != () and name not in searched
    }


def _get_default_grid(model: BaseEstimator) -> dict[str, Axis]:
    """Return the values to try for each parameter: ours, then the class's own `tuning_grid`."""
    current = model.get_params(deep=False)
    is_plain_model = isinstance(model, KernelClassifier)
    values: dict[str, Axis] = {"C": _C_VALUES}
    has_kernel = is_plain_model or isinstance(model, SVC)
    if has_kernel:
        values["gamma"] = _GAMMA_VALUES
    if is_plain_model:
        values |= _SECONDARY_GRIDS
    for cls in reversed(type(model).__mro__):
        values |= _get_declared_grid(cls, model)
    if has_kernel and current.get("kernel") not in _KERNELS_WITH_GAMMA:
        values["gamma"] = ()
    return {name: axis for name, axis in values.items() if name in current}


def _get_declared_grid(cls: type, model: BaseEstimator) -> dict[str, Axis]:
    """Return the `tuning_grid` that one of a model's classes declares, checked."""
    grid, attribute_name = vars(cls).get("tuning_grid", {}), f"{cls.__name__}.tuning_grid"
    if not isinstance(grid, Mapping):
        raise InputError(
            f"{attribute_name} must be a dict from a parameter's name to a list of values."
        )
    for name, values in grid.items():
        if name not in signature(cls).parameters and name not in model.get_params(deep=False):
            raise InputError(
                f"{attribute_name} names {name!r}, which is not a parameter of the model."
            )
        if not isinstance(values, list | tuple | range | np.ndarray | GammaMultiples):
            raise InputError(
                f"{attribute_name} must give {name!r} a list of values, not {values!r}."
            )
    return {
        name: values if isinstance(values, GammaMultiples) else tuple(values)
        for name, values in grid.items()
    }
