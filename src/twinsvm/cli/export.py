"""twinsvm export."""

from pathlib import Path
from typing import Annotated

import typer

import twinsvm
from twinsvm.cli import options
from twinsvm.cli.models import open_model
from twinsvm.cli.output import check_output_paths


def export(
    model_file: options.ModelFile,
    *,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="The ONNX file to write.")
    ],
    threshold: options.Threshold = None,
    positive: options.Positive = None,
) -> None:
    """Write a saved model as ONNX, to predict without Python. It needs twinsvm[onnx].

    The graph has one input for each column that the model uses. Its outputs are prediction, and
    probabilities where the model has them.

    \b
    Example:
      twinsvm export churn.twinsvm -o churn.onnx
    """  # noqa: D301
    check_output_paths([output], [model_file])
    twinsvm.export_onnx(open_model(model_file, threshold=threshold, positive=positive), output)
