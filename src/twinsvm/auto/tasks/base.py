"""The interface between the search and a learning task, such as classification."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.data.training_table import TrainingTable
from twinsvm.columns.findings import Finding
from twinsvm.fitted.heads import OutputHead
from twinsvm.fitted.rule import DecisionRule
from twinsvm.models.base import KernelModel
from twinsvm.runtime.arrays import Array, FloatArray


class ValidationTargets(NamedTuple):
    """The targets and the weights of held-out rows."""

    values: Array
    weights: FloatArray


class Link(NamedTuple):
    """An affine map, slope × margin + shift, from a member's margins to the task's own scale."""

    slope: float
    shift: float | FloatArray


class LearningTask[Head: OutputHead](Protocol):
    """Everything that the search needs to know about the kind of target.

    Predictions have shape (n_rows, output_count), and an ensemble predicts its members' weighted
    mean. A task holds no rows, since it is sent to Dask workers with each local fit.
    """

    # Target encoding.

    @property
    def classes(self) -> Array | None:
        """The labels that targets index, or None if targets are numbers to predict."""

    @property
    def output_count(self) -> int:
        """The number of columns of a prediction."""

    def get_targets(self, table: TrainingTable) -> Array:
        """Return each row's target, as the estimators are fitted to it."""

    def encode_targets(self, targets: Array, max_columns: int | None = None) -> Array:
        """Return numeric columns of the targets, for learning feature weights and tree splits."""

    def check_coverage(self, targets: Array, folds: Sequence[Split]) -> list[Finding]:
        """Return cautions about targets that `folds` never hold out."""

    # Model families.

    @property
    def models(self) -> Mapping[str, Sequence[str]]:
        """The names of the models, each with its decision rules. The first is the cheapest."""

    def build_estimator(self, model: str, decision: str, params: dict[str, Any]) -> KernelModel:
        """Return an unfitted estimator of one of `models`."""

    def select_params(self, row_count: int, *, is_local: bool = False) -> dict[str, Any]:
        """Return the task's own estimator parameters for a fit to `row_count` rows."""

    @property
    def leaf_rule(self) -> DecisionRule | None:
        """The rule that all the leaves of local models share, or None to try no local models."""

    def compute_constant_margins(self, target: Any) -> FloatArray:
        """Return the margins of a leaf in which every row has the same `target`."""

    def map_leaf_planes(self, rule: DecisionRule) -> tuple[FloatArray, FloatArray]:
        """Return the matrix and offsets that map a leaf's planes to the margins of `leaf_rule`."""

    # Row loss and metrics.

    def reduce_predictions(self, predictions: FloatArray, targets: Array) -> FloatArray:
        """Return the value per row that determines its loss. It is affine in the predictions."""

    def compute_row_losses(self, reduced: FloatArray) -> FloatArray:
        """Return the loss of each value of `reduce_predictions`."""

    def compute_metrics(
        self, predictions: FloatArray, validation: ValidationTargets
    ) -> dict[str, float]:
        """Return the metric columns of the leaderboard."""

    # Output head.

    def fit_link(
        self, margins: FloatArray, rule: DecisionRule, validation: ValidationTargets
    ) -> tuple[Link, FloatArray]:
        """Fit one member's link to held-out `margins`, and return it with its predictions."""

    def fit_head(
        self,
        links: Sequence[Link],
        weights: FloatArray,
        member_predictions: Sequence[FloatArray],
        validation: ValidationTargets,
    ) -> Head:
        """Fit the head of an ensemble to the held-out predictions of its members."""


type AnyTask = LearningTask[Any]


def compute_mean_loss(
    task: AnyTask, predictions: FloatArray, validation: ValidationTargets
) -> float:
    """Return the loss by which candidates are ranked, given weights that average 1."""
    losses = task.compute_row_losses(task.reduce_predictions(predictions, validation.values))
    return float(losses @ validation.weights) / len(losses)
