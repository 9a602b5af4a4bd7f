"""Decision rules: from the planes' values to margins, scores and class labels."""

from dataclasses import dataclass
from functools import cached_property, partial

import numpy as np

from twinsvm.fitted.checks import check_array, check_field
from twinsvm.runtime.arrays import (
    Array,
    FloatArray,
    IntArray,
    get_namespace,
    is_dask,
    move_to_device,
)

_TWIN_KINDS = ("distance", "signed", "largest")
_REGRESSION_KINDS = ("value", "square")


@dataclass(frozen=True)
class MarginOffsets:
    """The margins that `decision="auto"` replaced: each is that of `kind`, plus an offset."""

    kind: str
    margin_indices: IntArray
    values: FloatArray


@dataclass(frozen=True)
class DecisionRule:
    """How the values f of a model's planes give a prediction.

    Among twin planes, a row goes to the class with the smallest |f| if `kind` is "distance", the
    smallest f if it is "signed", and the largest f if it is "largest". A "margin" plane lies
    between two classes and is positive on its own class. A "value" plane's f is a regression's
    prediction. A "square" plane was fitted to a square root of the target, and predicts f·|f|.
    """

    kind: str
    n_classes: int
    planes: IntArray
    """Each plane's own and opposed class; −1 opposes the rest. Twins of a pair are adjacent."""
    weight_norms: FloatArray
    """The divisor that converts each plane's f to a distance: ‖w‖, or 1."""
    offsets: MarginOffsets | None = None

    def validate(self, n_outputs: int) -> None:
        """Raise ValueError unless the fields are consistent with `n_outputs` values of f a row."""
        check_field(self.kind in (*_TWIN_KINDS, "margin", *_REGRESSION_KINDS), "DecisionRule.kind")
        check_array(self.planes, "DecisionRule.planes", "i", (None, 2))
        own, opposed = self.planes.T
        check_field(
            len(own)
            and own.min() >= 0
            and self.planes.max() < self.n_classes
            and (opposed.min() >= 0 or (opposed == -1).all())
            and (self.kind == "margin" or not self.is_pairwise or len(own) % 2 == 0),
            "DecisionRule.planes",
            f"pairs of class indices below {self.n_classes}",
        )
        check_array(self.weight_norms, "DecisionRule.weight_norms", "f", (len(own),))
        check_field(self.weight_norms.min() > 0, "DecisionRule.weight_norms", "positive numbers")
        direction_count, remainder = divmod(n_outputs, len(own))
        check_field(
            not remainder and (self.kind == "distance" or direction_count == 1),
            "DecisionRule.planes",
            f"a number of planes that matches {n_outputs} outputs",
        )
        if self.offsets is not None:
            kinds = _TWIN_KINDS if direction_count == 1 else ("distance",)
            check_field(self.kind in kinds and self.offsets.kind in kinds, "MarginOffsets.kind")
            indices = self.offsets.margin_indices
            check_array(indices, "MarginOffsets.margin_indices", "i", (None,))
            check_array(self.offsets.values, "MarginOffsets.values", "f", indices.shape)
            in_range = (indices >= 0) & (indices < len(self.class_pairs))
            check_field(in_range.all(), "MarginOffsets.margin_indices")

    @property
    def is_regression(self) -> bool:
        """Whether the one margin is a predicted number."""
        return self.kind in _REGRESSION_KINDS

    @property
    def is_pairwise(self) -> bool:
        """Whether classes are compared in pairs, as two classes always are."""
        return bool(self.planes[0, 1] >= 0)

    @property
    def class_pairs(self) -> IntArray:
        """For each margin, the class that a positive value predicts, and the opposed class."""
        return self.planes[1::2] if self.is_pairwise and self.kind != "margin" else self.planes

    @cached_property
    def _absent_classes(self) -> IntArray:
        """The classes that have no plane, because their total weight was zero."""
        plane_counts = np.bincount(self.planes[self.planes >= 0], minlength=self.n_classes)
        return np.flatnonzero(plane_counts == 0)

    def compute_distances(self, values: Array, kind: str = "distance") -> Array:
        """Return each row's distance to each plane, from f of shape (n, planes × directions).

        For "signed" and "largest", a distance is positive on the side of the opposed class.
        """
        direction_count = values.shape[1] // len(self.planes)
        if direction_count > 1:
            return np.sqrt((values.reshape(-1, len(self.planes), direction_count) ** 2).sum(axis=2))
        norms = get_namespace(values).asarray(self.weight_norms)
        if kind == "distance":
            return abs(values) / norms
        return values / (-norms if kind == "largest" else norms)

    def compute_margins(self, values: Array) -> Array:
        """Return one margin for each row and each of `class_pairs`."""
        if self.kind in ("margin", "value"):
            return values
        if self.kind == "square":
            return values * abs(values)
        margins = self.compute_twin_margins(values, self.kind)
        if self.offsets is not None:
            xp = get_namespace(values)
            indices = xp.asarray(self.offsets.margin_indices)
            replacements = self.compute_twin_margins(values, self.offsets.kind)[:, indices]
            margins[:, indices] = replacements + xp.asarray(self.offsets.values)
        return margins

    def compute_twin_margins(self, values: Array, kind: str) -> Array:
        """Return the margins of twin planes under `kind`, without offsets."""
        distances = self.compute_distances(values, kind)
        return distances[:, ::2] - distances[:, 1::2] if self.is_pairwise else -distances

    def compute_scores(self, values: Array) -> Array:
        """Return one score a row for a regression or two classes, and otherwise one a class."""
        xp, margins = get_namespace(values), self.compute_margins(values)
        if self.n_classes == 2 or self.is_regression:
            return margins[:, 0]
        own, opposed = (xp.asarray(classes) for classes in self.class_pairs.T)
        if self.is_pairwise:
            table = xp.zeros((self.n_classes, self.n_classes, len(values)))
            table[own, opposed], table[opposed, own] = margins.T, -margins.T
            # The summed margins, mapped into (−⅓, ⅓), break ties between votes.
            summed, votes = table.sum(axis=1), (table > 0).sum(axis=1, dtype=np.int16)
            scores = (votes + summed / (3 * (abs(summed) + 1))).T.copy()
        else:
            scores = xp.zeros((len(values), self.n_classes))
            scores[:, own] = margins
        if len(self._absent_classes):
            scores[:, xp.asarray(self._absent_classes)] = scores.min(axis=1, keepdims=True) - 1
        return scores

    def select_classes(self, values: Array) -> Array:
        """Return the index of each row's predicted class."""
        return select_class_indices(self.compute_scores(values))


def select_class_indices(scores: Array) -> Array:
    """Return the index of each row's predicted class, from `DecisionRule.compute_scores`."""
    return (scores > 0).astype(np.intp) if scores.ndim == 1 else scores.argmax(axis=1)


def take_labels(classes: Array, class_indices: Array) -> Array:
    """Return the labels at `class_indices`: on the same device, unless they are not numbers."""
    if is_dask(class_indices):
        return class_indices.map_blocks(partial(take_labels, classes), meta=classes[:0])
    xp = get_namespace(class_indices) if classes.dtype.kind in "biuf" else np
    return xp.asarray(classes)[move_to_device(class_indices, xp)]
