"""Everything needed to write a twin model outside the package. See docs/new-model.md.

A model is a subclass of `Twin` or `ProjectionTwin`, decorated with `parameters`, that returns a
`Loss`. Each argument of a loss function is a number, or an array with one for each class or row.
"""

from twinsvm.models.parameters import parameters
from twinsvm.models.plane_rows import PlaneRows
from twinsvm.models.twin import ProjectionTwin, Twin
from twinsvm.objectives.losses import (
    Loss,
    hinge,
    huber,
    linear,
    no_loss,
    pinball,
    squared,
    squared_hinge,
    squared_tube,
    tube,
)

__all__ = [
    "Loss",
    "PlaneRows",
    "ProjectionTwin",
    "Twin",
    "hinge",
    "huber",
    "linear",
    "no_loss",
    "parameters",
    "pinball",
    "squared",
    "squared_hinge",
    "squared_tube",
    "tube",
]
