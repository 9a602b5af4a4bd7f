"""The projection twin SVMs. For each class, f(x) = w·(φ(x) − the class's mean)."""

from collections.abc import Sequence

from twinsvm.models.parameters import get_class_value, parameters
from twinsvm.models.twin import ProjectionTwin
from twinsvm.objectives.losses import Loss, hinge, squared, tube
from twinsvm.runtime.arrays import BoolArray


@parameters
class IPTSVM(ProjectionTwin, builtin=True):
    """The improved projection twin support vector machine, a fast kernel classifier.

    `SVC` fits one plane between two classes. A twin model fits one for each class, which stays
    close to that class's rows and away from the others. Here a class's plane is
    f(x) = w·(φ(x) − m), where φ is the kernel's feature map and m is the class's mean of φ. With
    z₊ for max(z, 0), it minimises::

        ½‖w‖² + C_own·Σ_own (|f| − ε)₊ + C·Σ_other (1 − f)₊

    The first sum is over the class's own training rows, and the second over the other class's. The
    paper's rule selects the class with the smallest `|f|`; on imbalanced classes the default
    `decision="auto"` corrects its threshold. Standardise the columns first, as for `SVC`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    See Also
    --------
    AutoSVM : Prepares a raw table, tunes itself and gives probabilities.
    SSVM : One plane between two classes, as in `SVC`.
    PathSearchCV : Tunes `C` and `gamma` faster than `GridSearchCV`.

    Notes
    -----
    The fitted model keeps every distinct training row, unless the kernel is linear or
    `n_landmarks` is set. `NPSVM` is a similar model that keeps only some.

    References
    ----------
    Chen Sugen and Wu Xiaojun. "Improved projection twin support vector machine" (in Chinese). Its
    results are examined in docs/paper-iptsvm.md.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from twinsvm import IPTSVM
    >>> X, y = load_iris(return_X_y=True)
    >>> model = make_pipeline(StandardScaler(), IPTSVM(C=10, epsilon=0.1)).fit(X, y)
    >>> model.predict(X[[0, 50, 100]])
    array([0, 1, 2])
    """

    C_own: float | Sequence[float] | None = None
    epsilon: float = 0.2
    kernel_map: str = "implicit"

    _per_class_parameters = ("C", "C_own")

    def _loss(self, own: BoolArray, side: int) -> Loss:
        C_own = get_class_value(self.C if self.C_own is None else self.C_own, side)
        return Loss.where(own, tube(C_own, self.epsilon), hinge(self._C(side)))


@parameters
class RPTSVM(ProjectionTwin, builtin=True):
    """The regularised projection twin support vector machine.

    Each class has a plane f(x) = w·(φ(x) − m), as in `IPTSVM`, but its own rows are held near the
    plane by a squared loss. With z₊ for max(z, 0), it minimises::

        α/2·‖w‖² + ½Σ_own f² + C·Σ_other (1 − f)₊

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
    "A regularization for the projection twin support vector machine", as cited by the paper of
    `IPTSVM`, which uses this model as a baseline.

    Examples
    --------
    >>> from twinsvm import RPTSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = RPTSVM().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    alpha: float = 1.0

    def _loss(self, own: BoolArray, side: int) -> Loss:
        return Loss.where(own, squared(1, 0), hinge(self._C(side)))


@parameters
class PTSVM(RPTSVM, builtin=True):
    """The projection twin support vector machine.

    This is `RPTSVM` with a small α, which is there only to make the problem well posed. The twin
    models are compared in docs/twin-models.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    References
    ----------
    Chen, X., Yang, J., Ye, Q. and Liang, J. (2011). "Recursive projection twin support vector
    machine via within-class variance minimization". Pattern Recognition 44, 2643–2655. That paper
    has the linear model only.

    Examples
    --------
    >>> from twinsvm import PTSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = PTSVM().fit(X, y)
    >>> model.score(X, y) > 0.9
    True
    """

    alpha: float = 1e-3


@parameters
class LSPTSVM(ProjectionTwin, builtin=True):
    """The least-squares projection twin support vector machine.

    Each class has a plane f(x) = w·(φ(x) − m), as in `IPTSVM`. Both losses are squared, so a fit
    solves linear equations. A plane minimises::

        α/2·‖w‖² + ½Σ_own f² + C/2·Σ_other (1 − f)²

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
    Shao, Y., Deng, N. and Yang, Z. (2012). "Least squares recursive projection twin support vector
    machine for classification". Pattern Recognition 45(6), 2299–2307.

    Examples
    --------
    >>> from twinsvm import LSPTSVM, datasets
    >>> X, y = datasets.make_two_moons(60, random_state=0)
    >>> model = LSPTSVM().fit(X, y)
    >>> model.transform(X).shape
    (60, 2)
    """

    alpha: float = 1.0

    def _loss(self, own: BoolArray, side: int) -> Loss:
        return Loss.where(own, squared(1, 0), squared(self._C(side), 1))
