"""The twin parametric-margin SVM."""

import warnings
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.fitted.member import Expansion
from twinsvm.models.base import SolverParameters
from twinsvm.models.parameters import (
    POSITIVE_PER_CLASS,
    Constraint,
    get_class_value,
    parameters,
)
from twinsvm.models.twin import NearestPlane
from twinsvm.models.validation import Matrix
from twinsvm.objectives.losses import Loss, hinge, linear
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray, get_namespace, to_host
from twinsvm.runtime.messages import InputError
from twinsvm.runtime.resources import SERIAL, Resources
from twinsvm.training.results import FitResult

_RELATIVE_ROUNDING_ERROR = 1e-12
"""Of an objective divided by ν². The objective is −½ν² times a squared distance."""


@parameters
class TPMSVM(NearestPlane, builtin=True):
    """The twin parametric-margin support vector machine.

    Each class has a plane f(x) = w·φ(x) + b, where φ is the kernel's feature map. Most of the
    class's rows lie on its positive side, and the mean of the other class lies as far as possible
    on its negative side. With z₊ for max(z, 0), it minimises::

        ½‖w‖² + ν·mean_other f + C·mean_own (−f)₊

    The paper's rule selects the class with the largest f / ‖w‖. The twin models are compared in
    docs/twin-models.md.

    Parameters
    ----------
    C : float or list of float, default=1.0
        The cost of the plane's own rows on its negative side. A list gives a value for each class's
        plane, in the order of `classes_`.
    nu : float or list of float, default=0.1
        The reward ν for pushing the other class away. It must be at most `C`. Predictions depend
        only on ν / C, which is the largest fraction of a class on the negative side of its plane,
        so tune `nu` and not `C`. A list gives a value for each class's plane.
    decision : {"auto", "distance", "signed"}, default="auto"
        How the planes select a class. "distance" is the paper's rule, and "signed" is the same,
        since this model's distances have a sign. "auto" is the paper's rule unless the classes are
        imbalanced and a fitted offset is more accurate. See docs/twin-models.md.
    $parameters

    Attributes
    ----------
    $twin_attributes

    Notes
    -----
    The means are weighted by `sample_weight`. A weight on a whole class would cancel in them, so
    there is no `class_weight`; to favour a class, give it a smaller `nu`.

    Each plane's minimum, in `objective_`, is −½‖w‖². With ν = C, many biases are optimal, and the
    largest is taken.

    If the other class's mean lies well inside a class, as it can with a linear kernel, the optimum
    is w = 0. That plane is constant, and its `objective_` is 0. A larger `nu` prevents that. `fit`
    warns if the planes of two classes are both constant.

    References
    ----------
    Peng, X. (2011). "TPMSVM: a novel twin parametric-margin support vector machine for pattern
    recognition". Pattern Recognition 44, 2678–2692.

    Examples
    --------
    >>> from twinsvm import TPMSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = TPMSVM(gamma=4).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    C: float | Sequence[float] = 1.0
    nu: float | Sequence[float] = 0.1
    kernel_map: str = "implicit"
    solver: str = "auto"
    tol: float = 1e-3
    max_iter: int | None = None

    tuning_grid: ClassVar[dict[str, Sequence[float]]] = {
        "C": (),
        "nu": (0.01, 0.03, 0.1, 0.2, 0.4, 0.6, 0.8),
    }

    _normalises_distances = True
    _paper_rule_kind = _signed_rule_kind = "largest"
    _per_class_parameters = ("C", "nu")
    _constraints: ClassVar[dict[str, Constraint]] = {"nu": POSITIVE_PER_CLASS}

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        C, nu = get_class_value(self.C, own), get_class_value(self.nu, own)
        loss = Loss.where(np.arange(len(class_weight)) == own, hinge(C, target=0), linear(nu))
        return PlaneProblem(
            own_class=own,
            loss=loss.apply_weight(class_weight),
            bias="free",
            absolute_tolerance=_RELATIVE_ROUNDING_ERROR * nu**2,
        )

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters(self.tol, self.max_iter, self.solver)

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        return super()._get_spec_fields(data) | {"averages_losses": True}

    def _check_parameters(self) -> None:
        super()._check_parameters()
        comparable = np.size(self.nu) == np.size(self.C) or 1 in (np.size(self.nu), np.size(self.C))
        if comparable and np.greater(self.nu, self.C).any():
            raise InputError(
                f"{type(self).__name__} needs nu ≤ C, or its objective has no minimum; got "
                f"nu={self.nu!r} and C={self.C!r}."
            )

    def _break_ties(self, fit: FitResult, data: Dataset, resources: Resources) -> None:
        """With ν = C, any b is optimal that leaves no own row with f > 0. Take the largest."""
        owners = fit.rule.planes[:, 0]
        for own in set(owners.tolist()):
            if get_class_value(self.nu, own) == get_class_value(self.C, own):
                blocks = data.select_class_blocks((own,), data.column_count, resources)
                maxima = blocks.gather(_compute_max_values, fit.expansion, data.precomputed_kernel)
                is_own = owners == own
                fit.path_expansion.offsets[fit.output_slice][is_own] -= np.max(maxima, 0)[is_own]

    def _set_fitted_attributes(self, fit: FitResult) -> None:
        super()._set_fitted_attributes(fit)
        is_zero = fit.objectives == 0
        if (is_zero[::2] & is_zero[1::2]).any() if fit.rule.is_pairwise else is_zero.sum() > 1:
            warnings.warn(
                f"{type(self).__name__} cannot tell two classes apart: they overlap so much that "
                f"w = 0 is optimal for both at nu={self.nu!r}. Raise nu, or use a narrower kernel.",
                stacklevel=3,
            )

    def distances(self, X: Matrix) -> Array:
        """Return each row's signed distance to each plane, −f / ‖w‖.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were.

        Returns
        -------
        array of shape (n_samples, n_planes)
            In the order of `planes_`. A distance is negative on the side of the plane's own class.
        """
        return self._evaluate(X, partial(self._member.rule.compute_distances, kind="largest"))


def _compute_max_values(rows: Rows, expansion: Expansion, kernel: Array) -> Array:
    """Return each plane's largest f on a block of rows."""
    if not len(rows):
        return np.full(len(expansion.offsets), -np.inf)
    X = rows.X if kernel is None else kernel[rows.X[:, 0]]
    strip_maxima = expansion.evaluate(
        X, SERIAL, get_namespace(rows.codes), lambda f: f.max(axis=0)[None]
    )
    return to_host(strip_maxima.max(axis=0))
