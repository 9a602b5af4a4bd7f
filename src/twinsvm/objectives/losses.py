"""Losses as data.

Nearly every model's loss on a row is, for five numbers t, lo, hi, ε and ρ,

    ℓ(f) = max over lo ≤ θ ≤ hi of  θ(t − f) − ε|θ| − ½ρθ²

The θ that attains the maximum is −ℓ′(f), and is the row's variable in the dual problem.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np

from twinsvm.data.row_blocks import Rows
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray, get_namespace
from twinsvm.runtime.messages import InputError

type ScalarOrArray = float | FloatArray
"""One number, or one for each class or row."""

TARGET, LOWER, UPPER, EPSILON, RHO = range(5)
"""The rows of a loss's table, for the compiled loops that index it."""


@dataclass(frozen=True)
class Loss:
    """A convex loss on a plane's value f, for each class or for each row.

    Make one with a function such as `hinge`, or with `Loss.of`, and combine two with `Loss.where`.
    See docs/new-model.md.

    Parameters
    ----------
    table : array of shape (5, n)
        The numbers `target`, `lower`, `upper`, `epsilon` and `rho` of `Loss.of`, with a column for
        each of n classes or rows, or one column for all.

    Examples
    --------
    >>> import numpy as np
    >>> from twinsvm.extend import Loss, hinge, squared
    >>> loss = Loss.where(np.array([True, False]), squared(C=1), hinge(C=10))
    >>> float(loss.total(np.array([2.0, 0.5])))
    7.0
    """

    table: Array

    @staticmethod
    def of(
        *,
        target: ScalarOrArray,
        lower: ScalarOrArray = -np.inf,
        upper: ScalarOrArray = np.inf,
        epsilon: ScalarOrArray = 0.0,
        rho: ScalarOrArray = 0.0,
    ) -> Loss:
        """Return the loss `ℓ(f) = max over lower ≤ θ ≤ upper of θ·(target − f) − ε|θ| − ½ρθ²`.

        Each argument is a number, or an array with one for each class or row.

        Parameters
        ----------
        target : float or array
            The f at which the loss is zero.
        lower : float or array, default=-inf
            Minus the steepest slope above the target. With 0, a larger f has no loss.
        upper : float or array, default=inf
            The steepest slope below the target. With 0, a smaller f has no loss.
        epsilon : float or array, default=0
            The distance from the target within which the loss is zero.
        rho : float or array, default=0
            The loss starts as distance²/(2ρ), until it reaches its steepest slope. With 0 it has
            that slope from the start, so `lower` and `upper` must then be finite.

        Examples
        --------
        >>> from twinsvm.extend import Loss
        >>> float(Loss.of(target=1, lower=-0.5, upper=2).total([-1.0]))
        4.0
        """
        return _build_loss(target, lower, upper, epsilon, rho).validate()

    def validate(self) -> Self:
        """Return the loss with its zero columns in canonical form, or raise InputError."""
        target, lower, upper, epsilon, rho = self.table
        is_bounded, spans_zero = np.isfinite([lower, upper]).all(0), (lower <= 0) & (upper >= 0)
        requirements = {
            "a finite target": np.isfinite(target),
            "lower ≤ upper, so its C cannot be negative": lower <= upper,
            "a finite epsilon ≥ 0": np.isfinite(epsilon) & (epsilon >= 0),
            "rho ≥ 0, so its C cannot be negative": rho >= 0,
            "finite lower and upper, or rho > 0": is_bounded | (rho > 0),
            "lower ≤ 0 ≤ upper, or epsilon = 0": spans_zero | (epsilon == 0),
        }
        for requirement, is_met in requirements.items():
            if not is_met.all():
                values = (f"{value:g}" for value in self.table[:, is_met.argmin()])
                raise InputError(
                    "A loss needs {}; got target={}, lower={}, upper={}, epsilon={}, "
                    "rho={}.".format(requirement, *values)
                )
        is_zero = ((lower == 0) & (upper == 0)) | (rho == np.inf)
        return self._replace_table(np.where(is_zero, no_loss().table, self.table))

    @staticmethod
    def where(condition: BoolArray, chosen: Loss, other: Loss) -> Loss:
        """Take one loss where a condition holds, and another elsewhere.

        Parameters
        ----------
        condition : ndarray of bool
            A value for each class or row, such as the mask of a plane's own class.
        chosen, other : Loss
            The losses where it is true, and where it is false.

        Returns
        -------
        Loss
            A loss for each class or row.
        """
        return Loss(np.where(condition, chosen.table, other.table))

    def _replace_table(self, table: Array) -> Self:
        return type(self)(table)

    @property
    def target(self) -> Array:
        """Return t, the value of f from which the loss is measured."""
        return self.table[TARGET]

    @property
    def lower(self) -> Array:
        """Return lo. The loss rises with a slope of at most −lo where f is above the target."""
        return self.table[LOWER]

    @property
    def upper(self) -> Array:
        """Return hi. The loss rises with a slope of at most hi where f is below the target."""
        return self.table[UPPER]

    @property
    def epsilon(self) -> Array:
        """Return ε, the distance from the target within which the loss is zero."""
        return self.table[EPSILON]

    @property
    def rho(self) -> Array:
        """Return ρ, the inverse of the loss's curvature; 0 where it has a kink instead."""
        return self.table[RHO]

    @property
    def is_squared(self) -> Array:
        """Return a mask of the columns whose loss is quadratic everywhere."""
        return np.isinf(self.lower) & np.isinf(self.upper) & (self.epsilon == 0)

    @property
    def is_linear(self) -> Array:
        """Return a mask of the columns whose loss is linear, so that θ is fixed and non-zero."""
        return (self.lower == self.upper) & (self.lower != 0)

    @property
    def C(self) -> Array:
        """Return each column's C, the scale of its θ."""
        return np.minimum(np.maximum(self.upper, -self.lower), 1 / np.maximum(self.rho, 1e-300))

    def __getitem__(self, index: Array) -> Self:
        return self._replace_table(get_namespace(index).asarray(self.table).take(index, axis=1))

    def expand_to_rows(self, rows: Rows) -> Self:
        """Return a column for each row: its class's loss, weighted and shifted by its y."""
        weighted = self[self._get_column_indices(rows)].apply_weight(rows.weight)
        return weighted if rows.target is None else weighted.shift_target(rows.target)

    def _get_column_indices(self, rows: Rows) -> Array:
        return rows.codes

    def mirrored(self) -> Self:
        """Return ℓ(−f), the loss for a target of the opposite sign."""
        target, lower, upper, epsilon, rho = self.table
        return self._replace_table(np.stack([-target, -upper, -lower, epsilon, rho]))

    def shift_target(self, shift: Array | float) -> Self:
        """Return ℓ(f − shift), for one shift or one for each column."""
        table = self.table.copy()
        table[TARGET] += shift
        return self._replace_table(table)

    def apply_weight(self, weight: Array | float) -> Self:
        """Multiply by a positive weight, or by one for each column."""
        table = self.table.copy()
        table[LOWER : UPPER + 1] *= weight
        table[RHO] /= weight
        return self._replace_table(table)

    def compute_maximiser(self, residual: Array, curvature: Array) -> tuple[Array, Array]:
        """Return the maximiser of θ·residual − ε|θ| − θ²/(2·curvature), clipped and unclipped."""
        _, lower, upper, epsilon, _ = self.table
        unclipped = np.maximum(residual, -epsilon)
        np.minimum(unclipped, epsilon, out=unclipped)
        np.subtract(residual, unclipped, out=unclipped)
        unclipped *= curvature
        theta = np.maximum(unclipped, lower)
        return np.minimum(theta, upper, out=theta), unclipped

    def compute_lower_bound(self, theta: Array, f: Array) -> Array:
        """Return Σ θ(t − f) − ε|θ| − ½ρθ², which is at most Σ ℓ(f)."""
        target, _, _, epsilon, rho = self.table
        return theta @ (target - f - 0.5 * rho * theta) - epsilon @ abs(theta)

    def total(self, f: Array) -> Array:
        """Return the sum of the losses at some values of f.

        Parameters
        ----------
        f : array-like of shape (n,)
            One value for each column of the table.

        Returns
        -------
        float
            Σ ℓ(f).
        """
        theta, _ = self.compute_maximiser(self.target - f, 1 / np.maximum(self.rho, 1e-100))
        return self.compute_lower_bound(theta, f)

    def compute_derivatives(self, f: Array) -> tuple[Array, Array]:
        """Return −ℓ′(f) and ℓ″(f) of a smooth loss."""
        return self.compute_proximal_derivatives(self.target - f, 1 / self.rho)

    def compute_proximal_derivatives(
        self, residual: Array, curvature: Array
    ) -> tuple[Array, Array]:
        """Return `compute_maximiser`'s θ, and its derivative with respect to `residual`."""
        theta, unclipped = self.compute_maximiser(residual, curvature)
        is_free = (theta == unclipped) & (abs(residual) >= self.epsilon)
        return theta, is_free * curvature


@dataclass(frozen=True)
class RowLosses(Loss):
    """A column for each row of some classes, class by class. The rows need `index_in_class`."""

    first_column: IntArray
    """For each class, the column of its first row."""

    def _replace_table(self, table: Array) -> Self:
        return type(self)(table, self.first_column)

    def _get_column_indices(self, rows: Rows) -> Array:
        first_column = get_namespace(rows.codes).asarray(self.first_column)
        return first_column[rows.codes] + rows.index_in_class


def _build_loss(
    target: ScalarOrArray,
    lower: ScalarOrArray,
    upper: ScalarOrArray,
    epsilon: ScalarOrArray,
    rho: ScalarOrArray,
) -> Loss:
    parameters = target, lower, upper, epsilon, rho
    table = np.empty((5, np.broadcast(*parameters).size))
    table[TARGET], table[LOWER], table[UPPER], table[EPSILON], table[RHO] = parameters
    return Loss(table)


def _compute_reciprocal(C: ScalarOrArray) -> ScalarOrArray:
    """Return 1/C. Where C is 0 that is infinite, and `Loss.validate` makes the loss zero."""
    with np.errstate(divide="ignore"):
        return np.divide(1.0, C)


def hinge(C: ScalarOrArray, target: ScalarOrArray = 1.0) -> Loss:
    """Return the hinge loss, which is zero above the target.

    It is `C·max(target − f, 0)`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import hinge
    >>> float(hinge(C=2).total([-1.0]))
    4.0
    """
    return _build_loss(target, 0, C, 0, 0)


def pinball(C: ScalarOrArray, tau: ScalarOrArray, target: ScalarOrArray = 1.0) -> Loss:
    """Return the pinball loss: a hinge that also has a slope above the target.

    It is `C·max(target − f, τ·(f − target))`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    tau : float or array
        The slope above the target, as a fraction τ of the slope below it.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import pinball
    >>> float(pinball(C=2, tau=0.25).total([3.0]))
    1.0
    """
    return _build_loss(target, -tau * C, C, 0, 0)


def tube(C: ScalarOrArray, epsilon: ScalarOrArray, target: ScalarOrArray = 0.0) -> Loss:
    """Return the ε-insensitive loss, which is zero near the target.

    It is `C·max(|f − target| − ε, 0)`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    epsilon : float or array
        The distance ε from the target within which the loss is zero.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import tube
    >>> float(tube(C=2, epsilon=0.5).total([-2.0]))
    3.0
    """
    return _build_loss(target, -C, C, epsilon, 0)


def squared(C: ScalarOrArray, target: ScalarOrArray = 0.0) -> Loss:
    """Return the squared loss.

    It is `C/2·(f − target)²`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import squared
    >>> float(squared(C=2).total([3.0]))
    9.0
    """
    return _build_loss(target, -np.inf, np.inf, 0, _compute_reciprocal(C))


def squared_hinge(C: ScalarOrArray, target: ScalarOrArray = 1.0) -> Loss:
    """Return the squared hinge loss, which is zero above the target.

    It is `C/2·max(target − f, 0)²`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import squared_hinge
    >>> float(squared_hinge(C=2).total([-2.0]))
    9.0
    """
    return _build_loss(target, 0, np.inf, 0, _compute_reciprocal(C))


def squared_tube(C: ScalarOrArray, epsilon: ScalarOrArray, target: ScalarOrArray = 0.0) -> Loss:
    """Return the squared ε-insensitive loss, which is zero near the target.

    It is `C/2·max(|f − target| − ε, 0)²`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    epsilon : float or array
        The distance ε from the target within which the loss is zero.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import squared_tube
    >>> float(squared_tube(C=2, epsilon=1).total([3.0]))
    4.0
    """
    return _build_loss(target, -np.inf, np.inf, epsilon, _compute_reciprocal(C))


def huber(C: ScalarOrArray, delta: ScalarOrArray, target: ScalarOrArray = 0.0) -> Loss:
    """Return Huber's loss, which is quadratic near the target and linear beyond δ.

    It is `C/2·(f − target)²` within δ of the target, and beyond that `Cδ·(|f − target| − δ/2)`.

    Parameters
    ----------
    C : float or array
        The weight of the loss.
    delta : float or array
        The distance δ from the target at which the loss becomes linear.
    target : float or array
        The value of f from which the loss is measured.

    Examples
    --------
    >>> from twinsvm.extend import huber
    >>> float(huber(C=2, delta=1).total([3.0]))
    5.0
    """
    return _build_loss(target, -C * delta, C * delta, 0, _compute_reciprocal(C))


def linear(slope: ScalarOrArray) -> Loss:
    """Return the loss `slope·f`, which is unbounded below.

    Parameters
    ----------
    slope : float or array
        A positive slope favours a smaller f.

    Examples
    --------
    >>> from twinsvm.extend import linear
    >>> float(linear(slope=2).total([3.0]))
    6.0
    """
    return _build_loss(0, -slope, -slope, 0, 0)


def no_loss() -> Loss:
    """Return the loss that is always 0, which excludes a class or a row.

    Examples
    --------
    >>> from twinsvm.extend import no_loss
    >>> float(no_loss().total([-3.0]))
    0.0
    """
    return _build_loss(1, 0, 0, 0, 1)
