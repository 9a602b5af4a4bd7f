"""The tables behind `example:NAME`. None needs a download."""

from collections.abc import Callable
from functools import partial

import pandas as pd

from twinsvm.datasets import generators
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError


def _load_bundled_table(name: str, label: str) -> pd.DataFrame:
    from sklearn import datasets  # Slow to import, and the generators do not need it.

    bunch = getattr(datasets, f"load_{name}")(as_frame=True)
    return bunch.data.assign(**{label: bunch.target_names[bunch.target]})


def _generate_table(generate: Callable[[], tuple[Array, Array]], prefix: str = "x") -> pd.DataFrame:
    X, y = generate()
    return pd.DataFrame(X, columns=[f"{prefix}{i + 1}" for i in range(X.shape[1])]).assign(label=y)


_LOADERS: dict[str, Callable[[], pd.DataFrame]] = {
    "breast_cancer": partial(_load_bundled_table, "breast_cancer", "diagnosis"),
    "iris": partial(_load_bundled_table, "iris", "species"),
    "wine": partial(_load_bundled_table, "wine", "cultivar"),
    "digits": partial(_load_bundled_table, "digits", "digit"),
    "two_moons": partial(
        _generate_table, partial(generators.make_two_moons, 400, noise=0.2, random_state=0)
    ),
    "ripley": partial(_generate_table, partial(generators.make_ripley, 1000, random_state=0)),
    "cross_planes": partial(
        _generate_table, partial(generators.make_cross_planes, 400, random_state=0)
    ),
    "monk3": partial(_generate_table, generators.make_monk3, "a"),
}
EXAMPLES = tuple(_LOADERS)


def load_example(name: str) -> pd.DataFrame:
    """Return one of the built-in tables, which the command line calls `example:NAME`.

    Parameters
    ----------
    name : str
        One of `twinsvm.datasets.EXAMPLES`. "breast_cancer", "iris", "wine" and "digits" are
        scikit-learn's own sets. "two_moons", "ripley", "cross_planes" and "monk3" are generated.

    Returns
    -------
    DataFrame
        The table with its label last, the same at every call.

    Examples
    --------
    >>> from twinsvm.datasets import load_example
    >>> table = load_example("iris")
    >>> table.shape, table.columns[-1]
    ((150, 5), 'species')
    """
    if name not in _LOADERS:
        raise InputError(f"There is no example {name!r}. Choose from: {', '.join(EXAMPLES)}.")
    return _LOADERS[name]()
