"""The synthetic problems of the twin-SVM literature. Each returns X and labels 0 and 1."""

from itertools import product

import numpy as np
from sklearn.utils import check_random_state

from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.runtime.messages import InputError

type Seed = int | np.random.RandomState | None

_RIPLEY_CENTRES = np.array([[(-0.7, 0.3), (0.3, 0.3)], [(-0.3, 0.7), (0.4, 0.7)]])
_RIPLEY_VARIANCE = 0.03


def make_two_moons(
    n_samples: int = 200, *, noise: float = 0.0, random_state: Seed = None
) -> tuple[FloatArray, IntArray]:
    """Draw two interlocking half circles.

    With z uniform on (0, π), class 0 is (cos z, sin z) and class 1 is (1 + cos z, ½ − sin z).

    Parameters
    ----------
    n_samples : int, default=200
        The number of rows: half in each class, in random order.
    noise : float, default=0.0
        The standard deviation of Gaussian noise added to both columns.
    random_state : int, RandomState or None, default=None
        An int gives the same rows at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The rows.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Examples
    --------
    >>> from twinsvm.datasets import make_two_moons
    >>> X, y = make_two_moons(random_state=0)
    >>> X.shape, int(y.sum())
    ((200, 2), 100)
    """
    random = check_random_state(random_state)
    y = _draw_labels(n_samples, random)
    z = random.uniform(0, np.pi, n_samples)
    X = np.column_stack([y + np.cos(z), np.where(y, 0.5 - np.sin(z), np.sin(z))])
    return _add_noise(X, noise, random), y


def make_ripley(n_samples: int = 250, *, random_state: Seed = None) -> tuple[FloatArray, IntArray]:
    """Draw from the mixture of B. D. Ripley, *Pattern Recognition and Neural Networks* (1996).

    Each class is two equally likely Gaussians of variance 0.03: class 0 at (−0.7, 0.3) and
    (0.3, 0.3), class 1 at (−0.3, 0.7) and (0.4, 0.7). The rows are new draws, not the book's.

    Parameters
    ----------
    n_samples : int, default=250
        The number of rows: half in each class, in random order.
    random_state : int, RandomState or None, default=None
        An int gives the same rows at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The rows.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Examples
    --------
    >>> from twinsvm.datasets import make_ripley
    >>> make_ripley(1000, random_state=0)[0].shape
    (1000, 2)
    """
    random = check_random_state(random_state)
    y = _draw_labels(n_samples, random)
    centres = _RIPLEY_CENTRES[y, random.randint(2, size=n_samples)]
    return _add_noise(centres, _RIPLEY_VARIANCE**0.5, random), y


def make_cross_planes(
    n_samples: int = 200, *, noise: float = 0.02, random_state: Seed = None
) -> tuple[FloatArray, IntArray]:
    """Draw two crossing lines, which two planes fit and no single plane separates.

    With t uniform on (−1, 1), class 0 is (t, t) and class 1 is (t, −t).

    Parameters
    ----------
    n_samples : int, default=200
        The number of rows: half in each class, in random order.
    noise : float, default=0.02
        The standard deviation of Gaussian noise added to both columns.
    random_state : int, RandomState or None, default=None
        An int gives the same rows at every call.

    Returns
    -------
    X : ndarray of shape (n_samples, 2)
        The rows.
    y : ndarray of shape (n_samples,)
        Their classes, 0 or 1.

    Examples
    --------
    >>> from twinsvm.datasets import make_cross_planes
    >>> X, y = make_cross_planes(noise=0, random_state=0)
    >>> bool(((X[:, 0] == -X[:, 1]) == y).all())
    True
    """
    random = check_random_state(random_state)
    y = _draw_labels(n_samples, random)
    t = random.uniform(-1, 1, n_samples)
    return _add_noise(np.column_stack([t, np.where(y, -t, t)]), noise, random), y


def make_monk3() -> tuple[FloatArray, IntArray]:
    """List all 432 rows of the third MONK's problem (Thrun et al., 1991), without label noise.

    The label is (a5 = 3 and a4 = 1) or (a5 ≠ 4 and a2 ≠ 3). The rows are sorted by their values.

    Returns
    -------
    X : ndarray of shape (432, 6)
        The attributes a1 to a6, each counted from 1.
    y : ndarray of shape (432,)
        The classes, 0 or 1.

    Examples
    --------
    >>> from twinsvm.datasets import make_monk3
    >>> X, y = make_monk3()
    >>> X.shape, int(y.sum())
    ((432, 6), 228)
    """
    X = np.array(list(product(*map(range, (3, 3, 2, 3, 4, 2))))) + 1.0
    _, a2, _, a4, a5, _ = X.T
    return X, (((a5 == 3) & (a4 == 1)) | ((a5 != 4) & (a2 != 3))).astype(np.intp)


def _draw_labels(n_samples: int, random: np.random.RandomState) -> IntArray:
    if not isinstance(n_samples, int | np.integer) or n_samples < 2:
        raise InputError(f"n_samples must be an integer of at least 2; got {n_samples!r}.")
    return random.permutation(np.arange(n_samples) % 2)


def _add_noise(X: FloatArray, noise: float, random: np.random.RandomState) -> FloatArray:
    if not 0 <= noise < np.inf:
        raise InputError(f"noise must be a finite, non-negative standard deviation; got {noise!r}.")
    return X + random.normal(0, noise, X.shape)
