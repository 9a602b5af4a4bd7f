"""Label noise, for testing the robustness of a model or an audit."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import check_random_state, column_or_1d

from twinsvm.datasets.generators import Seed
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.messages import InputError


def flip_labels(y: Any, rate: float | Mapping[Any, float], random_state: Seed = None) -> Array:
    """Return a copy of y in which a fraction of each class has been given another class.

    Parameters
    ----------
    y : array-like of shape (n_samples,)
        The labels, of at least two classes.
    rate : float or dict
        The fraction of each class to change, rounded to whole rows. A dict, `{label: fraction}`,
        changes only the classes that it names. The new label is drawn uniformly from the others.
    random_state : int, RandomState or None, default=None
        An int changes the same labels at every call.

    Returns
    -------
    ndarray of shape (n_samples,)
        The labels, some of them now wrong.

    Examples
    --------
    >>> from twinsvm.datasets import flip_labels
    >>> y = ["ham"] * 10 + ["spam"] * 10
    >>> flip_labels(y, {"spam": 0.3}, random_state=0).tolist().count("ham")
    13
    """
    classes, codes = np.unique(column_or_1d(y), return_inverse=True)
    labels = classes.tolist()
    if len(labels) < 2:
        raise InputError("Flipping labels needs at least two classes.")
    rates = rate if isinstance(rate, Mapping) else dict.fromkeys(labels, rate)
    for label, fraction in rates.items():
        if label not in labels:
            raise InputError(f"rate names the class {label!r}, but the classes are {labels}.")
        if not 0 <= fraction <= 1:
            raise InputError(f"rate must be a fraction between 0 and 1; got {fraction!r}.")
    random, flipped = check_random_state(random_state), codes.copy()
    for code, label in enumerate(labels):
        rows = np.flatnonzero(codes == code)
        rows = random.permutation(rows)[: round(rates.get(label, 0) * len(rows))]
        flipped[rows] = (code + random.randint(1, len(labels), len(rows))) % len(labels)
    return classes[flipped]
