"""Declare an estimator's parameters, and validate them against their constraints."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from numbers import Integral, Real
from typing import Any, NamedTuple, dataclass_transform

import numpy as np

from twinsvm.kernels.kernel import KERNEL_NAMES
from twinsvm.models.docstrings import fill_docstring
from twinsvm.objectives.penalties import POTENTIAL_FORMS
from twinsvm.runtime.memory import parse_size
from twinsvm.runtime.messages import InputError


class Constraint(NamedTuple):
    """A predicate on a parameter's value, and its description for error messages."""

    description: str
    is_satisfied_by: Callable[[Any], object]
    """Accepts a value of any type."""

    def __or__(self, other: Constraint) -> Constraint:
        return Constraint(
            f"{self.description} or {other.description}",
            lambda v: self.is_satisfied_by(v) or other.is_satisfied_by(v),
        )


def _is_finite_real(value: object) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and math.isfinite(value)


def _is_integer(value: object) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def allow_strings(*names: str) -> Constraint:
    """Return the constraint that a value is one of `names`."""
    text = repr(names[0]) if len(names) == 1 else "one of " + ", ".join(map(repr, names))
    return Constraint(text, lambda value: isinstance(value, str) and value in names)


def allow_integers_from(minimum: int) -> Constraint:
    """Return the constraint that a value is an integer of at least `minimum`."""
    return Constraint(
        f"an integer of at least {minimum}", lambda value: _is_integer(value) and value >= minimum
    )


NONE = Constraint("None", lambda value: value is None)
CALLABLE = Constraint("a callable", callable)
POSITIVE = Constraint("a positive number", lambda value: _is_finite_real(value) and value > 0)
_NON_NEGATIVE = Constraint(
    "a non-negative number", lambda value: _is_finite_real(value) and value >= 0
)
POSITIVE_PER_CLASS = POSITIVE | Constraint(
    "a list of one for each class",
    lambda v: (
        isinstance(v, list | tuple | np.ndarray)
        and np.ndim(v)
        and all(map(POSITIVE.is_satisfied_by, v))
    ),
)
_WEIGHTS = Constraint(
    "a dict from class to a non-negative weight",
    lambda value: (
        isinstance(value, Mapping) and all(map(_NON_NEGATIVE.is_satisfied_by, value.values()))
    ),
)
_SIZE = Constraint(
    "a size in bytes or such as '2GB'",
    lambda value: (isinstance(value, str) or _is_finite_real(value)) and parse_size(value) > 0,
)
_GENERATOR = Constraint("a RandomState", lambda value: isinstance(value, np.random.RandomState))

CONSTRAINTS = {
    "C": POSITIVE_PER_CLASS,
    "C_own": NONE | POSITIVE_PER_CLASS,
    "alpha": POSITIVE,
    "class_weight": NONE | allow_strings("balanced") | _WEIGHTS,
    "coef0": Constraint("a number", _is_finite_real),
    "decision": allow_strings("auto", "distance", "signed"),
    "degree": allow_integers_from(0),
    "device": allow_strings("cpu", "cuda"),
    "epsilon": _NON_NEGATIVE,
    "gamma": allow_strings("scale", "auto") | POSITIVE,
    "kernel": allow_strings(*KERNEL_NAMES) | CALLABLE,
    "kernel_map": allow_strings("implicit", "empirical"),
    "max_iter": NONE | allow_integers_from(1),
    "memory": NONE | _SIZE,
    "multi_class": allow_strings("ovo", "ovr"),
    "n_directions": allow_integers_from(1),
    "n_jobs": NONE | Constraint("a non-zero integer", lambda v: _is_integer(v) and v != 0),
    "n_landmarks": NONE | allow_integers_from(1),
    "outlier_scale": NONE | POSITIVE,
    "potential": allow_strings(*POTENTIAL_FORMS),
    "precision": allow_strings("auto", "float32", "float64"),
    "random_state": NONE | allow_integers_from(0) | _GENERATOR,
    "smoothing": NONE | POSITIVE,
    "solver": allow_strings("auto", "sor"),
    "theta": NONE | POSITIVE,
    "tol": POSITIVE,
    "verbose": Constraint("True or False", lambda value: isinstance(value, Integral | np.bool_)),
}


@lru_cache
def _get_valid_defaults(cls: type, overrides: tuple[tuple[str, Constraint], ...]) -> dict[str, Any]:
    """Return the class's default values that satisfy their constraints, by name."""
    return {
        name: getattr(cls, name)
        for name, constraint in (CONSTRAINTS | dict(overrides)).items()
        if hasattr(cls, name) and constraint.is_satisfied_by(getattr(cls, name))
    }


def check_parameters(estimator: object, overrides: Mapping[str, Constraint]) -> None:
    """Raise `InputError` for the first parameter that violates `overrides` or `CONSTRAINTS`."""
    cls: type = type(estimator)
    defaults = _get_valid_defaults(cls, tuple(overrides.items()))
    for name, value in vars(estimator).items():
        if name in defaults and defaults[name] is value:
            continue
        constraint = overrides.get(name) or CONSTRAINTS.get(name)
        if constraint is not None and not constraint.is_satisfied_by(value):
            raise InputError(
                f"The {name!r} parameter of {type(estimator).__name__} must be "
                f"{constraint.description}; got {value!r}."
            )


def check_per_class_lengths(estimator: object, names: Iterable[str], n_classes: int) -> None:
    """Raise `InputError` if a parameter in `names` is a list whose length is not `n_classes`."""
    for name in names:
        value = getattr(estimator, name)
        if isinstance(value, list | tuple | np.ndarray) and len(value) != n_classes:
            raise InputError(
                f"{name!r} has {len(value)} values and y has {n_classes} classes. Pass one "
                "number, or one for each class in the order of classes_."
            )


def get_class_value(value: float | Sequence[float], class_index: int) -> float:
    """Return one class's value of a parameter that is a number, or a list of one for each class."""
    return float(value[class_index] if isinstance(value, Sequence | np.ndarray) else value)


@dataclass_transform(kw_only_default=True, eq_default=False)
def parameters[Class: type](cls: Class) -> Class:
    """Make a class's annotated attributes, and its parents', its keyword-only parameters.

    This generates the constructor that scikit-learn expects.

    Parameters
    ----------
    cls : class
        A subclass of `Twin`, `ProjectionTwin` or one of the models.

    Returns
    -------
    class
        The same class.

    Examples
    --------
    >>> from twinsvm import TBSVM
    >>> from twinsvm.extend import parameters
    >>> @parameters
    ... class FuzzyTBSVM(TBSVM):
    ...     n_neighbors: int = 10
    >>> FuzzyTBSVM(C=2, n_neighbors=5)
    FuzzyTBSVM(C=2, n_neighbors=5)
    """
    template = cls.__doc__  # `dataclass` generates a docstring for a class that has none.
    dataclass(cls, kw_only=True, repr=False, eq=False)
    cls.__doc__ = template and fill_docstring(cls, template)
    return cls
