"""The smooth SVMs: one plane f(x) = w·φ(x) + b between two classes, with u = (w, b)."""

from dataclasses import replace
from typing import Any, ClassVar

import numpy as np

from twinsvm.data.dataset import Dataset
from twinsvm.models.base import KernelClassifier, SolverParameters
from twinsvm.models.parameters import POSITIVE, Constraint, allow_strings, parameters
from twinsvm.models.validation import ClassWeight
from twinsvm.objectives.losses import Loss, squared_hinge
from twinsvm.objectives.penalties import POTENTIAL_FORMS, Potential
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import FloatArray


@parameters
class SSVM(KernelClassifier, builtin=True):
    """The smooth support vector machine.

    Like `SVC`, it fits one plane f(x) = w·φ(x) + b between two classes y = ±1, where φ is the
    kernel's feature map. The hinge loss is squared, and b is penalised too. It minimises::

        ½(‖w‖² + b²) + C/2·Σ p(1 − yf)²

    where p(z) is max(z, 0), or a smooth curve close to it. With `kernel_map="implicit"` this is the
    ordinary squared-hinge SVM, the nearest model here to `SVC`. **That is not the default**, which
    is the paper's empirical map, and predicts from every training row. See docs/smooth-models.md.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row that is inside the margin or misclassified. A larger C fits the training
        rows more closely.
    smoothing : float, default=None
        With a value λ, p(z) is log(1 + exp(λz))/λ. None is its limit as λ grows, max(z, 0).
    solver : {"auto"}, default="auto"
        The method is chosen from the model and the shape of the data, and `solver_` names it.
    $parameters

    Attributes
    ----------
    $classifier_attributes

    References
    ----------
    Lee, Y.-J. and Mangasarian, O. L. (2001). "SSVM: a smooth support vector machine for
    classification". Computational Optimization and Applications 20(1), 5–22.

    Examples
    --------
    >>> from twinsvm import SSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = SSVM(kernel_map="implicit", C=10).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    C: float = 1.0
    smoothing: float | None = None
    class_weight: ClassWeight = None
    outlier_scale: float | None = None
    solver: str = "auto"
    tol: float = 1e-4
    max_iter: int | None = None

    _layout = "margin"
    _constraints: ClassVar[dict[str, Constraint]] = {"C": POSITIVE, "solver": allow_strings("auto")}

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters(self.tol, self.max_iter, self.solver)

    def _get_class_weight(self) -> ClassWeight:
        return self.class_weight

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        return super()._get_spec_fields(data) | {"outlier_scale": self.outlier_scale}

    def _get_rule_kind(self) -> str:
        return "margin"

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        positive = squared_hinge(self.C)
        loss = Loss.where(np.arange(len(class_weight)) == own, positive, positive.mirrored())
        loss = loss.apply_weight(class_weight)
        return PlaneProblem(own_class=own, form="smooth", loss=loss, smoothing=self.smoothing)


@parameters
class RSSVM(SSVM, builtin=True):
    """The robust smooth support vector machine.

    This is `SSVM` with the square of each coefficient replaced by a potential Φ that grows more
    slowly. With u = (w, b), it minimises::

        ½Σⱼ Φ(uⱼ) + C/2·Σ p(1 − yf)²

    The potential limits the cost of large coefficients, not the influence of mislabelled rows. For
    those, set `outlier_scale`. See docs/smooth-models.md.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row that is inside the margin or misclassified. A larger C fits the training
        rows more closely.
    smoothing : float, default=None
        With a value λ, p(z) is log(1 + exp(λz))/λ. None is its limit as λ grows, max(z, 0).
    potential : {"l1-l2", "fair", "log-cosh", "welsch"}, default="l1-l2"
        The function Φ(u). In that order, they are `√(θ + u²)`, `|u|/θ − log(1 + |u|/θ)`,
        `log cosh(θu)` and `1 − exp(−u²/θ)`. The last is not convex, so its fit ends at a stationary
        point that may not be the minimum, though it is no worse than `SSVM`'s solution, from which
        it starts. It is also bounded, so on separable classes the weights can diverge.
    theta : float, default=None
        The constant θ of the potential. None is 0.5 for "welsch", and 1 for the others.
    kernel_map : {"empirical"}, default="empirical"
        A row's features are its kernel values with the training rows, or with the landmarks. Φ acts
        on their coefficients, so this model has no implicit map.
    solver : {"auto", "half-quadratic"}, default="auto"
        "auto" is a form of Newton's method, or on many rows a preconditioned L-BFGS; `solver_`
        names it. "half-quadratic" is the paper's method, which reaches the same optimum, but
        slowly if C is above about 1.
    $parameters

    Attributes
    ----------
    $classifier_attributes

    References
    ----------
    "Robust smooth support vector machine" (in Chinese). Its results are examined in
    docs/paper-rssvm.md.

    Examples
    --------
    >>> from twinsvm import RSSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = RSSVM(potential="fair", C=10).fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    potential: str = "l1-l2"
    theta: float | None = None

    _constraints: ClassVar[dict[str, Constraint]] = {
        "C": POSITIVE,
        "solver": allow_strings("auto", "half-quadratic"),
        "kernel_map": allow_strings("empirical")._replace(
            description="'empirical', since Φ acts on coefficients and so has no implicit map"
        ),
    }

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        form = POTENTIAL_FORMS[self.potential]
        return replace(
            super()._build_problem(own, class_weight),
            potential=Potential(form, form.theta if self.theta is None else self.theta),
        )
