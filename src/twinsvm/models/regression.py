"""Regression: one plane f(x) = w·φ(x) + b, whose value is the prediction."""

from collections.abc import Sequence
from dataclasses import replace
from typing import ClassVar, Self

import numpy as np
from sklearn.base import RegressorMixin

from twinsvm.data.dataset import Dataset
from twinsvm.data.row_blocks import Rows
from twinsvm.models.base import KernelModel, SolverParameters
from twinsvm.models.parameters import POSITIVE, Constraint, parameters
from twinsvm.models.scoring import ScoreMixin
from twinsvm.models.validation import Matrix
from twinsvm.objectives.losses import squared_tube
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.resources import Resources
from twinsvm.training.problem_set import ProblemCache
from twinsvm.training.results import FitResult


@parameters
class SSVR(ScoreMixin, RegressorMixin, KernelModel, builtin=True):
    """The smooth ε-insensitive support vector regressor.

    It predicts f(x) = w·φ(x) + b, where φ is the kernel's feature map. It is like `SVR`, with the
    loss squared and b penalised too. With z₊ for max(z, 0) and ȳ for the weighted mean of y, it
    minimises::

        ½(‖w‖² + (b − ȳ)²) + C/2·Σ (|y − f| − ε)₊²

    It is matched with scikit-learn's regressors in docs/smooth-models.md.

    Parameters
    ----------
    C : float, default=1.0
        The cost of the squared errors. On a centred y, a linear model is
        `LinearSVR(loss="squared_epsilon_insensitive")` at half this C.
    epsilon : float, default=0.1
        Errors up to this size, in the units of y, cost nothing. With 0, the model is kernel ridge
        regression.
    smoothing : float, default=None
        With a value λ, the loss of a residual r is p(r − ε)² + p(−r − ε)², where p(z) is
        log(1 + exp(λz))/λ. None is its limit as λ grows. With any other value, the implicit
        map takes n² memory and n³ time for n rows, unless `n_landmarks` is set.
    $parameters

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights w. It exists only for a linear kernel.
    intercept_ : ndarray of shape (1,)
        The constant b. It exists only for a linear kernel.
    $model_attributes

    Notes
    -----
    Adding a constant to y adds it to the predictions. X is used as given, and `epsilon` is in the
    units of y; `Prepared(SSVR())` standardises both.

    References
    ----------
    Lee, Y.-J., Hsieh, W.-F. and Huang, C.-M. (2005). "ε-SSVR: a smooth support vector machine for
    ε-insensitive regression". IEEE Transactions on Knowledge and Data Engineering 17, 678–685.

    Examples
    --------
    >>> from twinsvm import SSVR
    >>> model = SSVR(kernel="linear", C=1000, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(1).tolist()
    [7.0]
    """

    C: float = 1.0
    epsilon: float = 0.1
    smoothing: float | None = None
    kernel_map: str = "implicit"
    tol: float = 1e-4
    max_iter: int | None = None

    _layout = "regression"
    _constraints: ClassVar[dict[str, Constraint]] = {"C": POSITIVE}

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        loss = squared_tube(self.C, self.epsilon)
        return PlaneProblem(own_class=own, form="smooth", loss=loss, smoothing=self.smoothing)

    def _get_rule_kind(self) -> str:
        return "value"

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters(self.tol, self.max_iter)

    def _compute_class_weights(self, data: Dataset) -> FloatArray:
        return np.ones(1)

    def _scale_target_params(self, scale: float) -> Self:
        """Set the parameters so that a fit to `scale` times y gives `scale` times the planes."""
        self.epsilon = self.epsilon * scale
        self.smoothing = self.smoothing and self.smoothing / scale
        return self

    @classmethod
    def _fit_path(
        cls,
        models: Sequence[Self],
        data: Dataset,
        resources: Resources,
        scoring_only: bool,
        problem_cache: ProblemCache | None,
    ) -> list[FitResult]:
        """Fit the centred target, and add its mean to the intercepts."""
        mean = sum(data.blocks.gather(_sum_targets)) / data.class_weight_sums.sum()
        centred = replace(
            data,
            rows=None if data.rows is None else _subtract_from_targets(data.rows, mean),
            blocks=data.blocks.map(_subtract_from_targets, mean),
        )
        fits = super()._fit_path(models, centred, resources, scoring_only, problem_cache)
        expansion = fits[0].path_expansion
        expansion = replace(expansion, offsets=expansion.offsets + mean)
        return [replace(fit, path_expansion=expansion) for fit in fits]

    @property
    def coef_(self) -> FloatArray:
        """The plane's w, for a linear kernel."""
        return self._linear_expansion.coef[:, 0]

    @property
    def intercept_(self) -> FloatArray:
        """The plane's b, for a linear kernel."""
        return self._linear_expansion.offsets

    def predict(self, X: Matrix) -> Array:
        """Predict y for each row.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were.

        Returns
        -------
        array of shape (n_samples,)
            The values of f.
        """
        return self._evaluate(X, self._member.rule.compute_scores)


def _sum_targets(rows: Rows) -> float:
    return float(rows.weight @ rows.target)


def _subtract_from_targets(rows: Rows, value: float) -> Rows:
    return replace(rows, target=rows.target - value)
