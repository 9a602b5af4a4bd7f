"""The twin SVMs with a bias. For each class, f(x) = w·φ(x) + b."""

from collections.abc import Sequence
from typing import ClassVar, Literal

import numpy as np

from twinsvm.models.parameters import Constraint, allow_strings, get_class_value, parameters
from twinsvm.models.twin import NearestPlane, Twin
from twinsvm.objectives.losses import Loss, hinge, no_loss, squared, tube
from twinsvm.objectives.plane_problem import Bias, PlaneProblem
from twinsvm.runtime.arrays import BoolArray, FloatArray


@parameters
class TWSVM(Twin, builtin=True):
    """The original twin support vector machine.

    Each class has a plane f(x) = w·φ(x) + b that stays close to that class's rows and away from the
    others, where φ is the kernel's feature map. With z₊ for max(z, 0) and a small α, it minimises::

        α/2·(‖w‖² + b²) + ½Σ_own f² + C·Σ_other (1 − f)₊

    The paper's rule selects the class with the smallest `|f|`. The twin models are compared in
    docs/twin-models.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Jayadeva, Khemchandani, R. and Chandra, S. (2007). "Twin support vector machines for pattern
    classification". IEEE Transactions on Pattern Analysis and Machine Intelligence 29(5), 905–910.

    Examples
    --------
    >>> from twinsvm import TWSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = TWSVM().fit(X, y)
    >>> model.planes_
    [(0, 1), (1, 0)]
    """

    alpha: float = 1e-3

    def _loss(self, own: BoolArray, side: int) -> Loss:
        return Loss.where(own, squared(1, 0), hinge(self._C(side)))


@parameters
class TBSVM(TWSVM, builtin=True):
    """The twin bounded support vector machine.

    It has the objective of `TWSVM`, with an α that is large enough to regularise the model. The
    paper's rule selects the class with the smallest `|f| / ‖w‖`. The twin models are compared in
    docs/twin-models.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Shao, Y.-H., Zhang, C., Wang, X. and Deng, N.-Y. (2011). "Improvements on twin support vector
    machines". IEEE Transactions on Neural Networks 22(6), 962–968.

    Examples
    --------
    >>> from twinsvm import TBSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = TBSVM().fit(X, y)
    >>> model.distances(X).shape
    (60, 2)
    """

    alpha: float = 1.0

    _normalises_distances = True


@parameters
class LSTSVM(Twin, builtin=True):
    """The least-squares twin support vector machine.

    Each class has a plane f(x) = w·φ(x) + b, as in `TWSVM`. Both losses are squared, so a fit
    solves linear equations. A plane minimises::

        α/2·(‖w‖² + b²) + ½Σ_own f² + C/2·Σ_other (1 − f)²

    The paper's rule selects the class with the smallest `|f|`. The twin models are compared in
    docs/twin-models.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Kumar, M. A. and Gopal, M. (2009). "Least squares twin support vector machines for pattern
    classification". Expert Systems with Applications 36(4), 7535–7543.

    Examples
    --------
    >>> from twinsvm import LSTSVM
    >>> model = LSTSVM(kernel="linear").fit([[0], [1], [4], [5]], [0, 0, 1, 1])
    >>> model.coef_.round(2).tolist()
    [[0.24], [-0.24]]
    """

    alpha: float = 1e-3

    def _loss(self, own: BoolArray, side: int) -> Loss:
        return Loss.where(own, squared(1, 0), squared(self._C(side), 1))


@parameters
class NPSVM(Twin, builtin=True):
    """The nonparallel support vector machine.

    Each class has a plane f(x) = w·φ(x) + b, where φ is the kernel's feature map. The plane keeps
    its own class inside a tube and pushes the others away. With z₊ for max(z, 0), it minimises::

        ½(‖w‖² + b²) + C_own·Σ_own (|f| − ε)₊ + C·Σ_other (1 − f)₊

    The paper's rule selects the class with the smallest `|f|`. Like `SVC`, the fitted model keeps
    only its support vectors. The twin models are compared in docs/twin-models.md.

    Parameters
    ----------
    bias : {"penalised", "free"}, default="penalised"
        With "free", the objective has no ½b². That is the original NPSVM, in which a shift of the
        features moves the planes with it. The default is the variant known as L1-NPSVM.
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Tian, Y., Qi, Z., Ju, X., Shi, Y. and Liu, X. (2014). "Nonparallel support vector machines for
    pattern classification". IEEE Transactions on Cybernetics 44(7), 1067–1079.

    Examples
    --------
    >>> from twinsvm import NPSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = NPSVM().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    C_own: float | Sequence[float] | None = None
    epsilon: float = 0.2
    bias: Literal["penalised", "free"] = "penalised"
    kernel_map: str = "implicit"

    _per_class_parameters = ("C", "C_own")
    _constraints: ClassVar[dict[str, Constraint]] = {"bias": allow_strings("penalised", "free")}

    def _bias(self) -> Bias:
        return self.bias

    def _loss(self, own: BoolArray, side: int) -> Loss:
        C_own = get_class_value(self.C if self.C_own is None else self.C_own, side)
        return Loss.where(own, tube(C_own, self.epsilon), hinge(self._C(side)))


@parameters
class GEPSVM(NearestPlane, builtin=True):
    """The proximal support vector machine by generalised eigenvalues.

    Each class has a plane f(x) = w·φ(x) + b, where φ is the kernel's feature map. It minimises::

        (Σ_own f² + α(‖w‖² + b²)) / Σ_other f²

    The paper's rule selects the class with the smallest `|f| / ‖w‖`. The other class need only be
    far from the plane on average, on either side, so this suits classes that lie along crossing
    planes, and little else. The twin models are compared in docs/twin-models.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Mangasarian, O. L. and Wild, E. W. (2006). "Multisurface proximal support vector machine
    classification via generalized eigenvalues". IEEE Transactions on Pattern Analysis and Machine
    Intelligence 28(1), 69–74.

    Examples
    --------
    >>> from twinsvm import GEPSVM
    >>> X = [[1, 1], [2, 2], [-1, -1], [1, -1], [2, -2], [-1, 1]]
    >>> GEPSVM(kernel="linear").fit(X, [0, 0, 0, 1, 1, 1]).predict([[-3, -3], [-3, 3]])
    array([0, 1])
    """

    alpha: float = 1.0

    _normalises_distances = True

    def _get_offset_rule_kind(self) -> str:
        return self._paper_rule_kind  # The sign of an eigenvector is arbitrary.

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        own_loss = Loss.where(np.arange(len(class_weight)) == own, squared(1, 0), no_loss())
        return PlaneProblem(own_class=own, form="ratio", loss=own_loss, ridge=self.alpha)
