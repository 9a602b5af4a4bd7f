"""Findings about single classes, which an overall accuracy conceals."""

import numpy as np

from twinsvm.columns.findings import Finding, create_finding
from twinsvm.runtime.arrays import Array, FloatArray
from twinsvm.runtime.formatting import format_values
from twinsvm.runtime.messages import Option


def find_underpredicted_classes(
    classes: Array,
    true_totals: FloatArray,
    predicted_totals: FloatArray,
    has_scoring: bool = True,
) -> list[Finding]:
    """Return a caution if a rare class is seldom predicted.

    The totals are, for each class, the weight of the rows with that label and with that prediction.
    `has_scoring` is whether the model is tuned for a metric, which decides the advice.
    """
    mask = (true_totals < true_totals.max() / 2) & (predicted_totals < true_totals / 3)
    if not mask.any():
        return []
    metric = Option("scoring", "balanced_accuracy")
    if has_scoring:
        hint = t"set {metric}, or give costs in {Option('class_weight')}"
    else:
        hint = t"set {Option('class_weight', 'balanced')}, or use AutoSVM with {metric}"
    message = (
        t"The model rarely predicts {format_classes(classes[mask], 'rare ')}: "
        t"{true_totals[mask].sum() / true_totals.sum():.2%} of the rows, but "
        t"{predicted_totals[mask].sum() / true_totals.sum():.2%} of the predictions. If its recall "
        t"matters more than accuracy, {hint}."
    )
    return [create_finding("neglected class", message, "caution")]


def format_classes(classes: Array, adjective: str = "") -> str:
    """Return "the class 'a'" or "the classes 'a', 'b'"."""
    return f"the {adjective}class{'es' * (np.size(classes) > 1)} {format_values(classes, 5)}"
