"""The bases of the twin family: a plane for each class, near its own rows and far from the rest."""

import copy
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from math import inf
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils import Tags

from twinsvm.data.dataset import Dataset
from twinsvm.fitted.member import identity
from twinsvm.models.base import KernelClassifier, SolverParameters
from twinsvm.models.decision_offsets import OffsetCandidate, RuleSelector, is_imbalanced
from twinsvm.models.parameters import get_class_value, parameters
from twinsvm.models.plane_rows import (
    ROW_HOOKS,
    PlaneRows,
    build_row_losses,
    select_plane_rows,
    validate_loss,
    validate_row_weights,
)
from twinsvm.models.validation import ClassWeight, Matrix
from twinsvm.objectives.losses import Loss
from twinsvm.objectives.plane_problem import Bias, PlaneProblem
from twinsvm.runtime.arrays import Array, BoolArray, FloatArray, IntArray
from twinsvm.runtime.messages import InputError, Option
from twinsvm.runtime.resources import Resources
from twinsvm.training.problem_set import ProblemCache
from twinsvm.training.results import FitResult


@parameters
class NearestPlane(KernelClassifier):
    """The base of the twin classifiers, which predict the class whose plane is nearest."""

    decision: str = "auto"

    _layout = "twin"
    _normalises_distances: ClassVar[bool] = False
    """Whether a distance is |f| / ‖w‖, rather than |f|."""
    _paper_rule_kind: ClassVar[str] = "distance"
    _signed_rule_kind: ClassVar[str] = "signed"

    def _get_rule_kind(self) -> str:
        return self._signed_rule_kind if self.decision == "signed" else self._paper_rule_kind

    def _get_offset_rule_kind(self) -> str:
        """Return the kind of the margins to which `decision="auto"` adds an offset."""
        return self._signed_rule_kind

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        return super()._get_spec_fields(data) | {"needs_weight_norms": self._normalises_distances}

    @classmethod
    def _fit_path(
        cls,
        models: Sequence[Self],
        data: Dataset,
        resources: Resources,
        scoring_only: bool,
        problem_cache: ProblemCache | None,
    ) -> list[FitResult]:
        candidates = {}
        for index, model in enumerate(models):
            if model.decision == "auto":
                weights = model._compute_class_weights(data)
                if is_imbalanced(weights * data.class_weight_sums):
                    candidates[index] = OffsetCandidate(model._get_offset_rule_kind(), weights)
        if not candidates:
            return cls._fit_planes(models, data, resources, scoring_only, problem_cache)

        def refit_candidates(subset: Dataset) -> list[FitResult]:
            silent_models = [copy.copy(models[index]) for index in candidates]
            for model in silent_models:
                model.verbose = False
            return cls._fit_planes(silent_models, subset, resources, True, None)

        first = models[0]
        feature_count = data.column_count if first.kernel == "linear" else first.n_landmarks or inf
        selector = RuleSelector(list(candidates.values()), data, feature_count, resources)
        fits = cls._fit_planes(models, data, resources, scoring_only, problem_cache, selector.folds)
        rules = selector.select_rules([fits[index] for index in candidates], refit_candidates)
        for index, rule in zip(candidates, rules, strict=True):
            fits[index] = replace(fits[index], rule=rule)
        return fits

    @property
    def decision_(self) -> str:
        """The decision rule in use: "distance", "signed" or "offset"."""
        rule = self._member.rule
        if rule.offsets is not None:
            return "offset"
        return "distance" if rule.kind == self._paper_rule_kind else "signed"

    @property
    def decision_offsets_(self) -> FloatArray:
        """The offset added to each margin, or NaN where the rule has none."""
        rule = self._member.rule
        offsets = np.full(len(rule.class_pairs), np.nan)
        if rule.offsets is not None:
            offsets[rule.offsets.margin_indices] = rule.offsets.values
        return offsets

    def distances(self, X: Matrix) -> Array:
        """Return each row's distance to each plane, as the paper's rule measures it.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were.

        Returns
        -------
        array of shape (n_samples, n_planes)
            The distances, which have no sign, in the order of `planes_`.
        """
        return self._evaluate(X, self._member.rule.compute_distances)


@parameters
class Twin(NearestPlane):
    """The base class for a twin model whose planes are f(x) = w·φ(x) + b.

    Each plane minimises α/2·(‖w‖² + b²) plus a loss on the training rows. α is the subclass's
    parameter `alpha`, or 1 if it has none. A subclass defines `_loss`, and may define
    `_row_weights` or `_row_loss` to treat each row differently. See docs/new-model.md.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    Examples
    --------
    >>> from twinsvm.extend import Loss, Twin, parameters, pinball, squared
    >>> @parameters
    ... class PinballTWSVM(Twin):
    ...     tau: float = 0.1
    ...
    ...     def _loss(self, own, side):
    ...         return Loss.where(own, squared(C=1), pinball(self._C(side), self.tau))
    >>> PinballTWSVM().fit([[0], [1], [4], [5]], [0, 0, 1, 1]).predict([[4.5]])
    array([1])
    """

    C: float | Sequence[float] = 1.0
    class_weight: ClassWeight = None
    outlier_scale: float | None = None
    solver: str = "auto"
    tol: float = 1e-3
    max_iter: int | None = None

    _supports_row_hooks = True
    _per_class_parameters: ClassVar[tuple[str, ...]] = ("C",)

    def _bias(self) -> Bias:
        """Return the form of the constant term of f.

        Returns
        -------
        str
            "penalised" puts b² in the penalty, and "free" leaves it out. "centred" has no b, and
            measures f from the mean of the plane's own class.
        """
        return "penalised"

    def _loss(self, own: BoolArray, side: int) -> Loss:
        """Return the loss of each class's rows on one class's planes.

        Parameters
        ----------
        own : ndarray of bool, of shape (n_classes,)
            Marks the plane's own class.
        side : int
            That class's index in `classes_`. `self._C(side)` gives its value of `C`.

        Returns
        -------
        Loss
            One loss for each class, or one for all of them.
        """
        raise NotImplementedError(f"{type(self).__name__} must define _loss or _row_loss.")

    def _row_loss(self, rows: PlaneRows) -> Loss:
        """Return each row's loss on one plane. By default, it is that of the row's class.

        Parameters
        ----------
        rows : PlaneRows
            The plane's training rows.

        Returns
        -------
        Loss
            One loss for each row, or one for all of them.
        """
        by_class = self._loss(np.arange(len(rows.classes)) == rows.side, rows.side)
        return Loss(np.broadcast_to(by_class.table, (5, len(rows.classes))))[rows.codes]

    def _row_weights(self, rows: PlaneRows) -> ArrayLike:
        """Return a factor on each row's loss on one plane. By default, it is 1.

        Parameters
        ----------
        rows : PlaneRows
            The plane's training rows.

        Returns
        -------
        array-like of shape (n_rows,)
            Factors of 0 or more. The row's sample weight and class weight multiply the loss too,
            so do not include them.
        """
        return np.ones(len(rows.own))

    def _C(self, side: int) -> float:
        """Return `C` for the plane of class `side`."""
        return get_class_value(self.C, side)

    def _get_solver_parameters(self) -> SolverParameters:
        return SolverParameters(self.tol, self.max_iter, self.solver)

    def _get_class_weight(self) -> ClassWeight:
        return self.class_weight

    def _uses_row_hooks(self) -> bool:
        return any(getattr(type(self), hook) is not getattr(Twin, hook) for hook in ROW_HOOKS)

    def _get_spec_fields(self, data: Dataset) -> dict[str, Any]:
        build_row_problem = partial(self._build_row_problem, data)
        return super()._get_spec_fields(data) | {
            "outlier_scale": self.outlier_scale,
            "build_row_problem": build_row_problem if self._uses_row_hooks() else None,
        }

    def _build_problem(self, own: int, class_weight: FloatArray) -> PlaneProblem:
        loss = self._loss(np.arange(len(class_weight)) == own, own)
        if not self._is_builtin:  # A built-in loss is valid if the parameters are.
            loss = validate_loss(loss, len(class_weight), f"{type(self).__name__}._loss", "class")
        return self._build_problem_from_loss(own, loss.apply_weight(class_weight))

    def _build_row_problem(
        self, data: Dataset, own: int, classes: IntArray, class_weight: FloatArray
    ) -> PlaneProblem:
        rows = select_plane_rows(data, own, classes)
        name, row_count = type(self).__name__, len(rows.own)
        loss = validate_loss(self._row_loss(rows), row_count, f"{name}._row_loss", "row")
        weights = validate_row_weights(self._row_weights(rows), row_count, f"{name}._row_weights")
        losses = build_row_losses(rows, loss, weights * class_weight[rows.codes])
        return self._build_problem_from_loss(own, losses)

    def _build_problem_from_loss(self, own: int, loss: Loss) -> PlaneProblem:
        return PlaneProblem(
            own_class=own,
            loss=loss,
            bias=self._bias(),
            direction_count=self._get_direction_count(),
            # The documented way for a user's subclass to set the ridge is to declare `alpha`.
            ridge=getattr(self, "alpha", 1.0),
        )

    def _get_direction_count(self) -> int:
        return 1


@parameters
class ProjectionTwin(ClassNamePrefixFeaturesOutMixin, TransformerMixin, Twin):
    """The base class for a twin model that projects rows on a direction for each class.

    Here f(x) = w·(φ(x) − m), where m is the mean of φ over the plane's own class, and the penalty
    is α/2·‖w‖². A subclass is written as one of `Twin` is, and also gets `transform`.

    Parameters
    ----------
    $parameters

    Attributes
    ----------
    $twin_attributes

    Examples
    --------
    >>> from twinsvm.extend import Loss, ProjectionTwin, hinge, huber, parameters
    >>> @parameters
    ... class HuberPTSVM(ProjectionTwin):
    ...     def _loss(self, own, side):
    ...         return Loss.where(own, huber(C=1, delta=0.5), hinge(self._C(side)))
    >>> HuberPTSVM().fit_transform([[0], [1], [4], [5]], [0, 0, 1, 1]).shape
    (4, 2)
    """

    n_directions: int = 1

    def _bias(self) -> Bias:
        return "centred"

    def _get_direction_count(self) -> int:
        return self.n_directions

    def _get_offset_rule_kind(self) -> str:
        return self._signed_rule_kind if self.n_directions == 1 else self._paper_rule_kind

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self.decision == "signed" and self.n_directions > 1:
            raise InputError(t"{Option('decision', 'signed')} needs {Option('n_directions', 1)}.")

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.transformer_tags.preserves_dtype = ["float64"]
        return tags

    @property
    def _n_features_out(self) -> int:
        return self._member.expansion.n_outputs

    def transform(self, X: Matrix) -> Array:
        """Project each row on each plane's directions, to plot them or to use them as features.

        Parameters
        ----------
        X : array-like, sparse matrix, CuPy or Dask array of shape (n_samples, n_features)
            The rows, scaled as the training rows were.

        Returns
        -------
        array of shape (n_samples, n_planes * n_directions)
            The signed projections f, plane by plane in the order of `planes_`.
        """
        return self._evaluate(X, identity)
