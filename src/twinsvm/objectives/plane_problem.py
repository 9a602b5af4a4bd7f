"""The optimisation problem of one plane, as plain data."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from twinsvm.objectives.losses import Loss, RowLosses
from twinsvm.objectives.penalties import Potential
from twinsvm.objectives.smoothed_loss import SmoothedLoss
from twinsvm.runtime.messages import InputError

type Bias = Literal["penalised", "free", "centred"]
REST = -1
"""The opposed class of a one-vs-rest plane."""


@dataclass(frozen=True, kw_only=True)
class PlaneProblem:
    """The objective of one class's plane f, against whichever classes it is solved with."""

    own_class: int
    loss: Loss
    """One column per class, or as `RowLosses` one per row of the plane.

    The solver multiplies it by the row's weight, and shifts it by the row's target, if any.
    """
    ridge: float = 1.0
    form: Literal["general", "smooth", "ratio"] = "general"
    """The form of the objective.

    - "general": ridge/2·‖w‖² + Σ ℓᵢ(fᵢ), for any `Loss`.
    - "smooth": the same for a differentiable loss, optionally with `smoothing`. A `potential` may
      replace the ridge.
    - "ratio": (Σ_own f² + ridge·‖w‖²) / Σ_other f², where `loss` is ½f² on the own class only.
    """
    bias: Bias = "penalised"
    """The constant term of f.

    - "penalised": f = w·φ(x) + b, and the penalty counts b as one more weight.
    - "free": the same f, with no penalty on b. It needs the general form and one direction.
    - "centred": f = w·(φ(x) − the own class's mean of φ).
    """
    direction_count: int = 1
    """The number of functions f, each solved with the earlier ones' w projected out of the rows."""
    smoothing: float | None = None
    potential: Potential | None = None
    absolute_tolerance: float = 0.0
    """For a free bias, the duality gap that counts as converged whatever the objective.

    The minimum may be 0, at f = 0, where no relative tolerance is attainable. A plane whose
    objective is not below minus this value is set to f = 0.
    """
    proximity_loss: Loss | None = None
    """If given, the plane is solved jointly with a partner plane for the opposed rows.

    `loss` then applies to the plane's f minus the partner's. This loss, squared for each class,
    applies to the f of the plane that a row belongs to.
    """

    def __post_init__(self) -> None:
        if self.bias == "free" and (self.form != "general" or self.direction_count > 1):
            raise InputError('A free bias needs form="general" and one direction.')

    @property
    def has_row_losses(self) -> bool:
        """Whether each row has its own loss."""
        return isinstance(self.loss, RowLosses)

    @cached_property
    def uses_class_means(self) -> bool:
        """Whether it needs a class's mean of φ, for centring or for a linear loss."""
        is_centred = self.bias == "centred"
        return is_centred or (not self.has_row_losses and bool(self.loss.is_linear.any()))

    @property
    def is_joint(self) -> bool:
        """Whether it is solved together with a partner plane."""
        return self.proximity_loss is not None

    @property
    def key(self) -> tuple[object, ...]:
        """A hashable value that is equal for identical problems of one model class."""
        losses = self.loss, self.proximity_loss
        tables = [loss.table.tobytes() for loss in losses if loss is not None]
        return *tables, self.ridge, self.bias, self.smoothing, self.potential

    @cached_property
    def scaled_loss(self) -> Loss:
        """The loss divided by the ridge and smoothed, as the solvers take it."""
        loss = self.loss if self.ridge == 1 else self.loss.apply_weight(1 / self.ridge)
        return SmoothedLoss.from_limit(loss, self.smoothing) if self.smoothing else loss

    @cached_property
    def max_C(self) -> float:
        """The maximum C, scaled to a ridge of 1. It multiplies rounding errors in the kernel.

        A potential with less curvature than the default one counts as a smaller ridge.
        """
        strength = min(2 * self.potential.max_curvature, 1) if self.potential else 1
        return 1.0 if self.form == "ratio" else float(self.loss.C.max()) / (self.ridge * strength)

    @property
    def is_convex(self) -> bool:
        """Whether its penalty is convex. Every loss is."""
        return self.potential is None or self.potential.form.is_convex

    @property
    def has_dual(self) -> bool:
        """Whether it has a box-constrained dual, which needs only inner products."""
        return self.form != "ratio" and self.smoothing is None and self.potential is None

    @cached_property
    def has_squared_rows(self) -> bool:
        """Whether some rows have a plain squared loss, which a dual solver can eliminate."""
        return self.form == "general" and (self.is_joint or bool(self.loss.is_squared.any()))
