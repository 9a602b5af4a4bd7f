"""Classification as a learning task.

Candidates are ranked by the log loss of their calibrated held-out margins. It is far less noisy
than accuracy, and unlike the Brier score it is sensitive to the rows of a rare class.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from twinsvm.auto.data.splitters import Split
from twinsvm.auto.data.training_table import TrainingTable
from twinsvm.auto.metrics.class_diagnostics import format_classes
from twinsvm.auto.tasks.base import Link, ValidationTargets, compute_mean_loss
from twinsvm.auto.tasks.calibration import fit_adjustment, fit_sigmoid
from twinsvm.columns.findings import Finding, create_finding
from twinsvm.fitted.calibration import Calibration, couple_pairwise_odds
from twinsvm.fitted.heads import ProbabilityHead
from twinsvm.fitted.rule import DecisionRule
from twinsvm.models.base import KernelModel
from twinsvm.models.projection import IPTSVM
from twinsvm.models.smooth import SSVM
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.search.evaluator import MAX_ROWS_FOR_CONCURRENT_PATHS

_LABEL_NOISE = 0.01  # The assumed fraction of random labels, which bounds the loss of one row.
_MAX_PAIRWISE_CLASSES = 30  # With more, a margin for each pair and row takes too much memory.
_MAX_LOCAL_CLASSES = 30


@dataclass(frozen=True)
class ClassificationTask:
    """A `LearningTask` whose targets are class indices and whose predictions are probabilities."""

    classes: Array
    present_codes: IntArray
    """The indices of the classes that have rows of positive weight."""

    @property
    def output_count(self) -> int:
        """The number of classes."""
        return len(self.classes)

    def get_targets(self, table: TrainingTable) -> IntArray:
        """Return each row's class index."""
        return table.codes

    def encode_targets(self, targets: IntArray, max_columns: int | None = None) -> Array:
        """Return indicators of all classes (one for two classes), or of the most frequent."""
        counts = np.bincount(targets)
        codes = np.flatnonzero(counts)
        if max_columns is not None:
            codes = np.argsort(-counts, kind="stable")[: np.clip(len(codes) - 1, 1, max_columns)]
        elif len(codes) == 2:
            codes = codes[:1]
        return targets[:, None] == codes

    def check_coverage(self, targets: IntArray, folds: Sequence[Split]) -> list[Finding]:
        """Return a caution if `folds` hold out no row of some class."""
        tested = np.concatenate([targets[:0], *(targets[test] for _, test in folds)])
        if not len(untested := self.classes[np.setdiff1d(targets, tested)]):
            return []
        message = (
            f"Nothing could be validated for {format_classes(untested)}: validation needs rows of "
            "a class both inside and outside a fold."
        )
        return [create_finding("untested class", message, "caution")]

    @property
    def models(self) -> Mapping[str, Sequence[str]]:
        """IPTSVM's rules are explicit: the link already fits the offset of decision="auto"."""
        return {"SSVM": ("",), "IPTSVM": ("signed", "distance")}

    def build_estimator(self, model: str, decision: str, params: dict[str, Any]) -> KernelModel:
        """Return an unfitted classifier."""
        if model == "IPTSVM":
            return IPTSVM(decision=decision, **params)
        return SSVM(kernel_map="implicit", **params)

    def select_params(self, row_count: int, *, is_local: bool = False) -> dict[str, Any]:
        """Select one-versus-rest where it is as accurate as pairs and no slower."""
        n_classes = len(self.classes)
        max_rows = min(300 * n_classes, MAX_ROWS_FOR_CONCURRENT_PATHS)
        has_small_classes = n_classes > 3 and row_count <= max_rows
        uses_ovr = is_local or has_small_classes or n_classes > _MAX_PAIRWISE_CLASSES
        return {"multi_class": "ovr" if uses_ovr else "ovo"}

    @property
    def _leaf_planes(self) -> IntArray:
        """One plane for two classes, and otherwise one per class against the rest."""
        codes = self.present_codes
        if len(codes) == 2:
            return codes[None, ::-1].copy()
        return np.column_stack([codes, np.full(len(codes), -1)])

    @property
    def leaf_rule(self) -> DecisionRule | None:
        """The rule that all the leaves of local models share."""
        if len(self.classes) > _MAX_LOCAL_CLASSES:
            return None
        planes = self._leaf_planes
        return DecisionRule("margin", len(self.classes), planes, np.ones(len(planes)))

    def compute_constant_margins(self, target: int) -> FloatArray:
        """Return +1 for the margin of class `target`, and −1 for the others."""
        return 2.0 * (self._leaf_planes[:, 0] == target) - 1

    def map_leaf_planes(self, rule: DecisionRule) -> tuple[FloatArray, FloatArray]:
        """Return the matrix and offsets that map a leaf's planes to the margins of `leaf_rule`.

        A leaf of two classes has one plane, which serves both with opposite signs. A class that
        the leaf lacks gets the margin −1, as a plane fitted only to opposing rows would give it.
        """
        (own, opposed), codes = rule.planes.T, self._leaf_planes[:, 0]
        signs = (own[:, None] == codes).astype(np.float64) - (opposed[:, None] == codes)
        return signs, np.where(signs.any(axis=0), 0.0, -1.0)

    def reduce_predictions(self, predictions: FloatArray, targets: IntArray) -> FloatArray:
        """Return the likelihood of each row's label, allowing for label noise."""
        likelihoods = predictions[np.arange(len(targets)), targets]
        return (1 - _LABEL_NOISE) * likelihoods + _LABEL_NOISE / predictions.shape[1]

    def compute_row_losses(self, reduced: FloatArray) -> FloatArray:
        """Return the negative log-likelihoods."""
        return -np.log(reduced)

    def compute_metrics(
        self, predictions: FloatArray, validation: ValidationTargets
    ) -> dict[str, float]:
        """Return the log loss, scikit-learn's Brier score (halved for two classes) and accuracy."""
        codes, weights = validation
        likelihoods = predictions[np.arange(len(codes)), codes]
        squared_errors = np.einsum("ij,ij->i", predictions, predictions) - 2 * likelihoods + 1
        brier_divisor = 2 if len(self.classes) == 2 else 1
        return {
            "log_loss": compute_mean_loss(self, predictions, validation),
            "brier": float(weights @ squared_errors) / len(codes) / brier_divisor,
            "accuracy": float(weights @ (predictions.argmax(axis=1) == codes)) / len(codes),
        }

    def fit_link(
        self, margins: FloatArray, rule: DecisionRule, validation: ValidationTargets
    ) -> tuple[Link, FloatArray]:
        """Fit Platt's sigmoid, and return it with the probabilities that it gives."""
        link = fit_sigmoid(margins, rule.class_pairs, validation)
        log_odds = link.slope * margins + link.shift
        return link, couple_pairwise_odds(log_odds, rule.class_pairs, len(self.classes))

    def fit_head(
        self,
        links: Sequence[Link],
        weights: FloatArray,
        member_predictions: Sequence[FloatArray],
        validation: ValidationTargets,
    ) -> ProbabilityHead:
        """Calibrate the mean probabilities. The head predicts the most probable class."""
        mean = np.tensordot(weights, member_predictions, axes=1)
        slopes = np.array([link.slope for link in links])
        shifts = tuple(np.asarray(link.shift) for link in links)
        adjustment = fit_adjustment(mean, validation, self.present_codes)
        calibration = Calibration(slopes, shifts, weights, *adjustment)
        return ProbabilityHead(calibration, np.ones(len(self.classes)))
