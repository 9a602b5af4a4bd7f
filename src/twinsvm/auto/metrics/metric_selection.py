"""Select a model's primary metric from its `scoring` or `class_weight`, and compute it."""

import re
import warnings
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from sklearn.metrics import get_scorer_names

from twinsvm.auto.metrics.intervals import Interval, compute_jackknife_interval
from twinsvm.auto.metrics.positive_class import select_positive_index
from twinsvm.auto.metrics.predictions import Predictions, has_rare_class
from twinsvm.auto.metrics.primary_metric import COST, PrimaryMetric
from twinsvm.auto.metrics.scorers import (
    Scoring,
    apply_scorer,
    is_threshold_free,
    select_scorer_labels,
)
from twinsvm.runtime.arrays import Array, FloatArray, IntArray
from twinsvm.runtime.formatting import join_phrases, quote_value

_CALLABLE_NAME = "the given scorer"
_UNIT_INTERVAL_METRICS = re.compile("accuracy|f1|jaccard|precision|recall|roc_auc")
_RARE_CLASS_REASON = "a class is rare, which accuracy would overlook"
_MIN_CLASS_ROWS = 10  # The ROC AUC of a smaller class is so noisy that it would distort the mean.
# These metrics are attributes of `Predictions`, which accepts decision values and absent classes.
_ATTRIBUTES = {
    "accuracy": "accuracy",
    "balanced_accuracy": "balanced_accuracy",
    "roc_auc": "roc_auc",
    "roc_auc_ovr": "roc_auc",
    "average_precision": "average_precision",
}


@dataclass(frozen=True)
class MetricSpec:
    """The definition of a model's primary metric."""

    name: str
    """As in `PrimaryMetric`."""
    reason: str
    positive_index: int | None
    """With two classes, the index of the positive class."""
    costs: FloatArray
    """The cost of misclassifying a row of each class, which is 1 by default."""
    scoring: Scoring = None
    """The scorer that the user gave."""

    @classmethod
    def from_params(
        cls,
        params: Mapping[str, Any],
        classes: Array,
        class_totals: FloatArray,
        *,
        positive_index: int | None = None,
        accepts_callable: bool = False,
    ) -> Self:
        """Read `scoring` or `class_weight` from an estimator's `params`.

        Without either, the metric is accuracy, or ROC AUC if a class is rare, since a model that
        never predicts that class is already accurate. A callable `scoring` is ignored without
        `accepts_callable`, since it may need more of the estimator than its predictions.
        """
        scoring, class_weight = params.get("scoring"), params.get("class_weight")
        if positive_index is None:
            positive_index = select_positive_index(classes, class_totals)
        costs = np.ones(len(classes))
        if isinstance(class_weight, Mapping):
            costs = np.array([class_weight.get(label, 1) for label in classes.tolist()], float)

        if scoring in get_scorer_names() or (callable(scoring) and accepts_callable):
            name = scoring if isinstance(scoring, str) else _CALLABLE_NAME
            return cls(name, "it is the metric that was asked for", positive_index, costs, scoring)
        if isinstance(class_weight, Mapping):
            name, reason = COST, "costs were given; lower is better"
        elif class_weight == "balanced":
            name, reason = "balanced_accuracy", "the classes are weighted equally"
        elif has_rare_class(class_totals):
            name, reason = "roc_auc", _RARE_CLASS_REASON
        else:
            name, reason = "accuracy", ""
        return cls(name, reason, positive_index, costs)

    @property
    def is_default(self) -> bool:
        """Whether the user gave neither a metric nor costs."""
        return self.reason in ("", _RARE_CLASS_REASON)

    def resolve_default(self, rows: Predictions) -> Self:
        """If this is a default, return the default that suits the classes of `rows`."""
        if not self.is_default:
            return self
        counts = np.unique_counts(rows.codes).counts
        # A few rows of a third class do not make accuracy uninformative.
        has_tiny_class = len(counts) > 2 and counts.min() < _MIN_CLASS_ROWS
        if len(counts) < 2 or (has_tiny_class and rows.baseline <= 0.8):
            return replace(self, name="accuracy", reason="")
        if has_rare_class(rows.class_totals):
            return replace(self, name="roc_auc", reason=_RARE_CLASS_REASON)
        return self

    def format_costs(self, names: list[str]) -> str:
        """Format the cost of each class, the highest first. Return "" if every cost is 1."""
        if (self.costs == 1).all():
            return ""
        order = np.argsort(-self.costs, kind="stable")
        phrases = (f"{self.costs[i]:g} for missing {quote_value(names[i])}" for i in order)
        return join_phrases(phrases, 5)

    def compute_value(self, rows: Predictions) -> float | None:
        """Return the metric's value, or None if it is undefined on `rows`."""
        if self.name == COST:
            return rows.cost(self.costs)
        if self.name in _ATTRIBUTES:
            return getattr(rows, _ATTRIBUTES[self.name])
        if self.name == "neg_log_loss":
            return None if rows.log_loss is None else -rows.log_loss
        try:
            with warnings.catch_warnings(action="ignore"):  # About classes that are not predicted.
                value = apply_scorer(
                    self.scoring,
                    select_scorer_labels(self.scoring, rows.classes, self.positive_index),
                    codes=rows.codes,
                    predicted_codes=rows.predicted_codes,
                    scores=rows.scores,
                    weights=rows.weights,
                )
        except ValueError:
            if rows.class_totals.all() and rows.probabilities is not None:
                raise
            return None
        return value if np.isfinite(value) else None

    def compute_primary_metric(self, rows: Predictions) -> PrimaryMetric:
        """Return the metric's value on `rows`, with that of the best constant baseline."""
        # Another scorer may not support weights, so it needs every row to score the baseline.
        sample = rows.aggregate_by_class() if self.name in (COST, *_ATTRIBUTES) else rows
        totals, row_count = rows.class_totals, len(sample.truth)
        frequencies = np.broadcast_to(totals / totals.sum(), (row_count, len(totals)))
        codes = [int(totals.argmax())]
        if not is_threshold_free(self.name):
            # The best constant is the majority class, the costliest class or the positive class.
            codes += [int((totals * self.costs).argmax()), *([0, 1] if len(totals) == 2 else [])]
        baselines = {}
        for code in dict.fromkeys(codes):
            constant = sample.replace_predictions(np.full(row_count, code), frequencies)
            if (value := self.compute_value(constant)) is not None:
                baselines[code] = value
        select_best = min if self.name == COST else max
        best = select_best(baselines, key=baselines.__getitem__) if baselines else None
        return PrimaryMetric(
            name=self.name,
            value=self.compute_value(rows),
            baseline=None if best is None else baselines[best],
            baseline_code=None if is_threshold_free(self.name) else best,
            reason=self.reason,
        )

    def compute_interval(
        self, rows: Predictions, groups: IntArray | None, inflation: float
    ) -> Interval | None:
        """Return a 95% interval for the metric. The `intervals` module defines the arguments."""
        if (value := self.compute_value(rows)) is None:
            return None
        # Most metrics weight the classes equally, so the smallest class limits their precision.
        influence = rows.weights / rows.class_totals[rows.codes]
        bounds = (-np.inf, 0.0 if self.name.startswith("neg_") else np.inf)
        if self.name == COST:
            influence = rows.weights * self.costs[rows.codes]
            if not influence.any():
                return None
            bounds = (0.0, float(influence.sum() / rows.weights.sum()))
        elif self.name == "matthews_corrcoef":
            bounds = (-1.0, 1.0)
        elif _UNIT_INTERVAL_METRICS.search(self.name):
            bounds = (0.0, 1.0)
        return compute_jackknife_interval(
            lambda subset: self.compute_value(rows.select_rows(subset)),
            value,
            bounds,
            influence,
            groups,
            inflation,
        )
