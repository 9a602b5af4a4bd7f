"""The nonparallel hyperplane SVM, whose two planes share one objective."""

from typing import ClassVar

import numpy as np

from twinsvm.models.base import SolverParameters
from twinsvm.models.parameters import NONE, POSITIVE, Constraint, allow_strings, parameters
from twinsvm.models.twin import NearestPlane
from twinsvm.models.validation import ClassWeight
from twinsvm.objectives.losses import Loss, hinge, squared
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import FloatArray


@parameters
class NHSVM(NearestPlane, builtin=True):
    """The nonparallel hyperplane support vector machine.

    Two classes find their planes fₖ(x) = wₖ·φ(x) + bₖ together, where φ is the kernel's feature
    map. With z₊ for max(z, 0), they minimise::

        ½Σₖ(‖wₖ‖² + bₖ²) + C_own/2·Σₖ Σ_class k fₖ² + C·Σᵢ (1 − f_own(xᵢ) + f_other(xᵢ))₊

    The paper's rule selects the class with the smallest `|f| / ‖w‖`, and `decision="signed"` the
    class with the largest f / ‖w‖. The twin models are compared in docs/twin-models.md.

    Parameters
    ----------
    C : float, default=1.0
        The cost of a row at which its own class's f exceeds the other's by less than 1.
    C_own : float, default=None
        The cost of a row's squared f on its own class's plane. None means the same as `C`.
    solver : {"auto"}, default="auto"
        The method is chosen from the shape of the data, and `solver_` names it.
    $parameters

    Attributes
    ----------
    $twin_attributes

    Notes
    -----
    Both planes of a pair carry their joint minimum in `objective_`.

    Either `kernel_map` takes n² memory and n³ time for n rows, unless `n_landmarks` is set.

    With `multi_class="ovr"`, each class is solved together with a plane for all the rest, and only
    the class's own plane is kept.

    References
    ----------
    Shao, Y.-H., Chen, W.-J. and Deng, N.-Y. (2014). "Nonparallel hyperplane support vector machine
    for binary classification problems". Information Sciences 263, 22–35.

    Examples
    --------
    >>> from twinsvm import NHSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = NHSVM().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    C: float = 1.0
    C_own: float | None = None
    class_weight: ClassWeight = None
    solver: str = "auto"
    tol: float = 1e-3
    max_iter: int | None = None

    _normalises_distances = True
    _signed_rule_kind = "largest"
    _constraints: ClassVar[dict[str, Constraint]] = {
        "C": POSITIVE,
        "C_own": NONE | POSITIVE,
        "solver": allow_strings("auto"),
    }

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters(self.tol, self.max_iter, self.solver)

    def _get_class_weight(self) -> ClassWeight:
        return self.class_weight

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        is_own = np.arange(len(class_weight)) == own
        margin = Loss.where(is_own, hinge(self.C), hinge(self.C).mirrored())
        proximity = squared((self.C if self.C_own is None else self.C_own) * class_weight)
        return PlaneProblem(
            own_class=own, loss=margin.apply_weight(class_weight), proximity_loss=proximity
        )
