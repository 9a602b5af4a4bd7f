"""What every plain estimator shares: its common parameters, `fit`, and prediction."""

import warnings
from collections.abc import Callable, Hashable, Sequence
from contextlib import AbstractContextManager
from typing import Any, ClassVar, Literal, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.utils import Tags, check_random_state

from twinsvm.data.dataset import Dataset
from twinsvm.fitted.checks import check_field
from twinsvm.fitted.member import Expansion, Member
from twinsvm.fitted.predictor import Predictor
from twinsvm.fitted.rule import take_labels
from twinsvm.kernels.kernel import RADIAL_KERNELS, Kernel
from twinsvm.models.loading import LoadingOptions, MergePolicy, build_local_dataset
from twinsvm.models.parameters import (
    Constraint,
    check_parameters,
    check_per_class_lengths,
    parameters,
)
from twinsvm.models.plane_rows import ROW_HOOKS
from twinsvm.models.scoring import ScoreMixin
from twinsvm.models.validation import (
    ClassWeight,
    Matrix,
    build_labelled_rows,
    compute_class_weights,
    validate_features,
)
from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import Array, FloatArray, is_dask
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.resources import Resources, open_resources
from twinsvm.training.held_out import Folds
from twinsvm.training.model_spec import ModelSpec
from twinsvm.training.planning.plan import TrainingSettings
from twinsvm.training.planning.thresholds import THREADED_ROWS
from twinsvm.training.problem_set import ProblemCache
from twinsvm.training.results import FitResult
from twinsvm.training.train import train_path


class SolverParameters(NamedTuple):
    """The estimator's parameters for its solver. The defaults are for a model that has none."""

    tol: float = 1.0
    max_iter: int | None = None
    solver: str = "auto"


@parameters
class KernelModel(BaseEstimator):
    """The base of every plain classifier and regressor: the kernel, the resources, and `fit`."""

    kernel: str | Callable[[Array, Array], Array] = "rbf"
    gamma: float | str = "scale"
    degree: int = 3
    coef0: float = 0.0
    kernel_map: str = "empirical"
    n_landmarks: int | None = None
    precision: str = "auto"
    memory: int | str | None = None
    n_jobs: int | None = None
    device: str = "cpu"
    random_state: int | np.random.RandomState | None = 0
    verbose: bool = False

    _constraints: ClassVar[dict[str, Constraint]] = {}
    """The parameter constraints that differ from `parameters.CONSTRAINTS`."""
    _layout: ClassVar[Literal["twin", "margin", "regression"]]
    _supports_row_hooks: ClassVar[bool] = False
    _is_builtin: ClassVar[bool] = False
    """Whether the class is defined in this package. Subclasses do not inherit it."""

    def __init_subclass__(cls, *, builtin: bool = False, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        cls._is_builtin = builtin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = True
        return tags

    def _check_parameters(self) -> None:
        check_parameters(self, self._constraints)
        for hook in () if self._supports_row_hooks else ROW_HOOKS:
            if hasattr(self, hook):
                raise TypeError(
                    f"{type(self).__name__} defines {hook}, which only subclasses of Twin use."
                )

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters()

    def _get_rule_kind(self) -> str:
        """Return the `DecisionRule.kind` that converts the planes' values to a prediction."""
        raise NotImplementedError

    def _compute_class_weights(self, data: Dataset) -> FloatArray:
        """Return the factor on each class's losses, which is 0 for a class that is excluded."""
        raise NotImplementedError

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        """Return the problem of the planes of class `own`, which does not depend on the rows."""
        raise NotImplementedError

    def _uses_row_hooks(self) -> bool:
        """Return whether the losses depend on the training rows."""
        return False

    def _break_ties(self, fit: FitResult, data: Dataset, resources: Resources) -> None:
        """Where the optimum is not unique, move the planes of `fit` to the documented one."""

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        """Return the optional fields of `ModelSpec` that this class sets."""
        return {}

    def _build_spec(self, data: Dataset, resources: Resources) -> ModelSpec:
        """Return everything that training needs to know about this model."""
        return ModelSpec(
            name=type(self).__name__,
            settings=self._build_settings(data, resources),
            class_weights=self._compute_class_weights(data),
            layout=self._layout,
            rule_kind=self._get_rule_kind(),
            build_problem=self._build_problem,
            memory=self.memory,
            verbose=bool(self.verbose),
            **self._get_spec_fields(data),
        )

    def _build_settings(self, data: Dataset, resources: Resources) -> TrainingSettings:
        """Return the parameters as plain values, with `gamma` and `random_state` resolved."""
        seed = self.random_state
        if not isinstance(seed, int | np.integer):
            seed = check_random_state(seed).randint(2**31)
        tol, max_iter, solver = self._get_solver_parameters()
        gamma = self._resolve_gamma(data, resources)
        return TrainingSettings(
            kernel=Kernel(self.kernel, gamma, int(self.degree), float(self.coef0)),
            kernel_map=self.kernel_map,
            n_landmarks=self.n_landmarks,
            precision=self.precision,
            solver=solver,
            tol=float(tol),
            max_iter=max_iter,
            seed=int(seed),
        )

    def _resolve_gamma(self, data: Dataset, resources: Resources) -> float:
        if self.kernel not in (*RADIAL_KERNELS, "poly"):
            return 1.0
        if not isinstance(self.gamma, str):
            return float(self.gamma)
        variance = data.compute_variance(resources) if self.gamma == "scale" else 1.0
        gamma = 1 / (data.column_count * (variance or 1))
        if not 0 < gamma < np.inf:
            raise InputError(
                t"{Option('gamma', 'scale')} gave gamma={gamma}, because X.var() overflowed or "
                t"underflowed. Standardise X."
            )
        return gamma

    @classmethod
    def _fit_path(
        cls,
        models: Sequence[Self],
        data: Dataset,
        resources: Resources,
        scoring_only: bool,
        problem_cache: ProblemCache | None,
    ) -> list[FitResult]:
        """Implement `fit_path`. A subclass may add steps before and after training."""
        return cls._fit_planes(models, data, resources, scoring_only, problem_cache)

    @staticmethod
    def _fit_planes(
        models: Sequence[KernelModel],
        data: Dataset,
        resources: Resources,
        scoring_only: bool,
        problem_cache: ProblemCache | None,
        folds: Folds | None = None,
    ) -> list[FitResult]:
        specs = [model._build_spec(data, resources) for model in models]
        fits = train_path(
            specs,
            data,
            resources,
            scoring_only=scoring_only,
            problem_cache=problem_cache,
            folds=folds,
        )
        for model, fit in zip(models, fits, strict=True):
            model._break_ties(fit, data, resources)
        return fits

    def fit(self, X: Matrix, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Fit the model to training rows.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, which are used as given: standardise the columns first. For a precomputed
            kernel, the shape is (n_samples, n_samples).
        y : array-like of shape (n_samples,)
            The class labels, or for a regressor the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            A row of weight 2 counts as two copies of it, and a row of weight 0 is excluded.

        Returns
        -------
        self
            The fitted model.
        """
        self._check_parameters()
        self.__dict__.pop("predictor_", None)
        features = validate_features(self, X, reset=True)
        with self._open_resources(features.shape[0]) as resources, np.errstate(all="ignore"):
            data = self._load_dataset(features, y, sample_weight, resources)
            (fit,) = fit_path([self], data, resources)
        self._set_fitted_attributes(fit)
        if not fit.converged:
            warnings.warn(
                f"{type(self).__name__} stopped after {fit.n_iter} iterations without reaching "
                f"tol={self._get_solver_parameters().tol:g}. Standardise the columns of X, lower "
                "C, or raise tol or max_iter.",
                ConvergenceWarning,
                stacklevel=2,
            )
        return self

    def _open_resources(self, row_count: int) -> AbstractContextManager[Resources]:
        """Start the threads for a fit on `row_count` rows."""
        thread_count = self.n_jobs if row_count > THREADED_ROWS else 1
        if self.device == "cuda" and thread_count != 1:  # Only an exact kernel leaves the GPU idle.
            thread_count = 2 if self._get_loading_options().merge_policy == "always" else 1
        return open_resources(thread_count, self.memory, self.device)

    def _get_loading_options(self) -> LoadingOptions:
        kernel_policy: MergePolicy = "never" if self.n_landmarks else "always"
        return LoadingOptions(
            device=self.device,
            precomputed=self.kernel == "precomputed",
            merge_policy="if small" if self.kernel == "linear" else kernel_policy,
            uses_sor=self._get_solver_parameters().solver == "sor",
            regression=self._layout == "regression",
            uses_row_hooks=self._uses_row_hooks(),
        )

    def _load_dataset(
        self, X: Array, y: ArrayLike, weight: ArrayLike | None, resources: Resources
    ) -> Dataset:
        """Return the training rows, given the result X of `validate_features`."""
        options = self._get_loading_options()
        if options.uses_sor and (self.device != "cpu" or is_dask(X)):
            raise InputError(
                t"{Option('solver', 'sor')} is sequential, so it takes no GPU and no Dask array."
            )
        if not is_dask(X):
            classes, rows = build_labelled_rows(X, y, weight, regression=options.regression)
            return build_local_dataset(rows, classes, resources, options)
        if options.uses_row_hooks:
            raise InputError(
                f"{type(self).__name__} computes its losses from the training rows, so it needs "
                "them in memory. Pass X.compute()."
            )
        if options.merge_policy == "always" or options.precomputed or self.device != "cpu":
            raise InputError(
                'A Dask array needs kernel="linear" or n_landmarks, and device="cpu". For an '
                "exact kernel, pass X.compute()."
            )
        from twinsvm.models.dask_inputs import build_dask_dataset

        feature_count = max(X.shape[1], self.n_landmarks or 0)
        return build_dask_dataset(
            X, y, weight, resources, feature_count, regression=options.regression
        )

    def _set_fitted_attributes(self, fit: FitResult) -> None:
        """Store `fit`. `validate_features` must have set `n_features_in_`."""
        self.objective_, self.n_iter_, self.solver_ = fit.objectives, fit.n_iter, fit.solver_name
        self.predictor_ = Predictor(fit.classes, self.n_features_in_, (fit.member,))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "predictor_")

    def _check_fitted_state(self) -> None:
        """Raise ValueError unless the state is valid. Only a class with this can be saved."""
        self._check_parameters()
        self.predictor_.check()
        rule = self._member.rule
        check_field(self.n_features_in_ == self.predictor_.feature_count, "n_features_in_")
        check_field(len(self.objective_) == len(rule.planes), "objective_", "one value a plane")
        check_field(self.n_iter_, "n_iter_", "a positive integer")
        check_field((rule.kind == "value") == (self._layout == "regression"), "DecisionRule.kind")

    @property
    def _predictor(self) -> Predictor:
        if not self.__sklearn_is_fitted__():
            raise NotFittedError(f"This {type(self).__name__} is not fitted yet. Call fit first.")
        return self.predictor_

    @property
    def _member(self) -> Member:
        member = self._predictor.members[0]
        assert isinstance(member, Member)
        return member

    @property
    def _linear_expansion(self) -> Expansion:
        if self._member.expansion.basis is not None:
            raise AttributeError('coef_ and intercept_ exist only for kernel="linear".')
        return self._member.expansion

    def _evaluate(self, X: Matrix, postprocess: Callable[[Array], Array]) -> Array:
        """Return postprocess(f), where f holds the planes' values at the rows of X."""
        predictor = self._predictor
        features = validate_features(self, X, reset=False)
        return predictor.evaluate_member(
            features, postprocess, 0, self.n_jobs, self.device, self.memory
        )


def fit_path(
    models: Sequence[KernelModel],
    data: Dataset,
    resources: Resources,
    *,
    scoring_only: bool = False,
    problem_cache: ProblemCache | None = None,
) -> list[FitResult]:
    """Fit models of one class that differ only in their losses and decision rules.

    `scoring_only` and `problem_cache` are passed to `train_path`. The models are not modified.
    """
    return type(models[0])._fit_path(models, data, resources, scoring_only, problem_cache)


@parameters
class KernelClassifier(ScoreMixin, ClassifierMixin, KernelModel, builtin=True):
    """The base of every plain classifier."""

    multi_class: str = "ovo"

    _per_class_parameters: ClassVar[tuple[str, ...]] = ()
    """The parameters that may be a list with one value for each class."""

    def _get_class_weight(self) -> ClassWeight:
        return None

    def _compute_class_weights(self, data: Dataset) -> FloatArray:
        check_per_class_lengths(self, self._per_class_parameters, len(data.labels))
        return compute_class_weights(self._get_class_weight(), data.labels, data.class_weight_sums)

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        return {"multi_class": self.multi_class}

    @property
    def classes_(self) -> Array:
        """The sorted labels."""
        return self._predictor.classes

    @property
    def planes_(self) -> list[tuple[Hashable, Hashable]]:
        """Each plane's own class and opposed class; None opposes the rest."""
        labels = [*self.classes_.tolist(), None]
        return [(labels[own], labels[opposed]) for own, opposed in self._member.rule.planes]

    def _reshape_by_plane(self, values: Array) -> Array:
        count = len(self._member.rule.planes)
        return values if len(values) == count else values.reshape(count, -1, *values.shape[1:])

    @property
    def coef_(self) -> Array:
        """Each plane's w, for a linear kernel; with several directions, (planes, directions, d)."""
        return self._reshape_by_plane(self._linear_expansion.coef.T)

    @property
    def intercept_(self) -> Array:
        """Each plane's f(0), for a linear kernel."""
        return self._reshape_by_plane(self._linear_expansion.offsets)

    def decision_function(self, X: Matrix) -> Array:
        """Return the scores from which the classes are predicted. They are not probabilities.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were.

        Returns
        -------
        array of shape (n_samples,) or (n_samples, n_classes)
            With two classes, one score that is positive for `classes_[1]`. With more, a score for
            each class, of which the largest is predicted.
        """
        return self._evaluate(X, self._member.rule.compute_scores)

    def predict(self, X: Matrix) -> Array:
        """Predict the class of each row.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were. For a precomputed kernel, their kernel
            values with the training rows.

        Returns
        -------
        array of shape (n_samples,)
            Labels from `classes_`.
        """
        # Classes are selected strip by strip, since all the scores may not fit in memory.
        return take_labels(self.classes_, self._evaluate(X, self._member.rule.select_classes))
