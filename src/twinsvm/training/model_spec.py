"""The description of a model that training receives in place of an estimator."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Literal

from twinsvm.objectives.plane_problem import PlaneProblem
from twinsvm.runtime.arrays import FloatArray, IntArray
from twinsvm.training.planning.plan import Planner, TrainingSettings
from twinsvm.training.planning.planner import make_plan

type Layout = Literal["twin", "margin", "regression"]


@dataclass(frozen=True, kw_only=True)
class ModelSpec:
    """One model's planes, objectives and settings, resolved for one dataset.

    The specs of a path may differ only in `class_weights` (but not in which are zero), `rule_kind`
    and the problems' losses and penalties. Training reads the other fields from the first.
    """

    name: str
    """The label of the progress bar."""
    settings: TrainingSettings
    class_weights: FloatArray
    """Each class's factor on its losses. A class of weight 0 has no planes."""
    layout: Layout
    """Two planes per pair of classes, one plane per pair, or a single plane for all rows."""
    multi_class: str = "ovo"
    """With "ovr" and more than two classes, each class has one plane against the rest."""
    rule_kind: str
    """The `DecisionRule.kind` of the result."""
    build_problem: Callable[[int, FloatArray], PlaneProblem]
    """(own class, each class's loss factor) -> the problem of that class's planes"""
    build_row_problem: Callable[[int, IntArray, FloatArray], PlaneProblem] | None = None
    """(own class, the plane's classes, each class's loss factor) -> a problem with `RowLosses`

    If it is set, it is called for each plane in place of `build_problem`.
    """
    needs_weight_norms: bool = False
    """Whether the rule divides f by ‖w‖."""
    averages_losses: bool = False
    """Whether a plane takes the mean loss of its own rows and of the others, not the sums."""
    outlier_scale: float | None = None
    """The σ of `reweighting`. A model that sets it must be the only one on its path."""
    memory: int | str | None = None
    verbose: bool = False
    planner: Planner = make_plan
    """Tests replace it to reach a large problem's solvers with few rows."""
