"""twinsvm predict."""

import sys
from typing import TYPE_CHECKING, Annotated

import typer

from twinsvm.cli import collector, options
from twinsvm.cli.models import open_model, prefix_errors_with_table
from twinsvm.cli.output import (
    NoEscape,
    TableOutput,
    check_output_paths,
    make_unique_names,
    open_output,
    print_findings,
    print_note,
    round_for_terminal,
    round_quantities_for_terminal,
    show_spinner,
)
from twinsvm.runtime.formatting import format_count
from twinsvm.runtime.messages import InputError, Option

if TYPE_CHECKING:
    from twinsvm.auto.estimators.base import TableEstimator
    from twinsvm.cli.scoring import ScoredBlock
    from twinsvm.io.readers.cells import ReadOptions
    from twinsvm.io.writers import OutputColumns, TableWriter
    from twinsvm.runtime.arrays import Array


@options.add_read_options
def predict(
    model_file: options.ModelFile,
    data: options.Data,
    *,
    output: TableOutput = None,
    no_escape: NoEscape = False,
    id_columns: Annotated[
        list[str] | None,
        typer.Option(
            "--id", "--keep", metavar="COL", help="Copy a column to the output. Repeatable."
        ),
    ] = None,
    threshold: options.Threshold = None,
    positive: options.Positive = None,
    coverage: Annotated[
        float | None,
        typer.Option(
            "--interval",
            metavar="COVERAGE",
            help="Add a regression's lower and upper bounds, for a coverage such as 0.9.",
        ),
    ] = None,
    reason_count: Annotated[
        int,
        typer.Option(
            "--reasons",
            metavar="N",
            min=0,
            max=1000,
            show_default=False,
            help="Add the N columns that had the largest effect on each prediction.",
        ),
    ] = 0,
    device: options.Device = "cpu",
    reading: ReadOptions,
) -> None:
    """Predict each row of a table, as CSV, Parquet or xlsx.

    The columns are prediction, then probability_CLASS where the model has probabilities, or lower
    and upper with --interval. Rows keep their order, and a text or Parquet file of any length takes
    the same memory.

    A reason such as "income = 129 (+0.120)" gives the row's cell, and how far it raised or lowered
    the probability of the predicted class, or the predicted number, compared with typical training
    rows.

    \b
    Examples:
      twinsvm predict churn.twinsvm new.xlsx --id customer -o predictions.xlsx
      twinsvm predict churn.twinsvm new.xlsx --reasons 3
      twinsvm predict houses.twinsvm new.csv --interval 0.9
      zcat big.csv.gz | twinsvm predict churn.twinsvm - > predictions.csv
    """  # noqa: D301
    check_output_paths([output], [model_file, data])
    with collector.pause_collection():
        from twinsvm.cli.scoring import FileScorer

        model = open_model(model_file, device, threshold, positive)
    if coverage is not None:
        _check_coverage(model, coverage)
    scorer, row_count, ids = FileScorer(model, data, reading), 0, tuple(id_columns or ())
    writes_to_terminal = output is None and sys.stdout.isatty()
    with (
        open_output(output, escape=not no_escape) as writer,
        show_spinner("Predicting", visible=not writes_to_terminal) as update_spinner,
        prefix_errors_with_table(data),
    ):
        for block in scorer.score_blocks(ids, reason_count=reason_count, coverage=coverage):
            writer.write(_build_output_columns(block, model, writer, ids, reason_count))
            row_count += len(block.class_indices)
            update_spinner(f"Predicted {format_count(row_count, 'row')}")
    print_findings(scorer.log.findings)
    if output:
        print_note(f"Wrote {format_count(row_count, 'prediction')} to {output}.")


def _check_coverage(model: TableEstimator, coverage: float) -> None:
    if model.task != "regression":
        raise InputError("--interval is for regression, and this model is a classifier.")
    if not model.has_intervals:
        raise InputError("--interval needs a model from --model auto, which calibrates intervals.")
    if not 0 < coverage < 1:
        raise InputError(f"--interval is {coverage:g}; give a number between 0 and 1, such as 0.9.")


def _get_output_labels(model: TableEstimator, *, is_typed: bool) -> Array:
    """Return the classes as the training file spelt them, or as the values that they spell."""
    import numpy as np

    names = model.class_names
    if is_typed and [name.lower() for name in names] == ["false", "true"]:
        return np.array([False, True])
    is_numeric = model.classes_.dtype.kind in "iuf" and list(map(str, model.classes_)) == names
    return model.classes_ if is_numeric else np.array(names, object)  # "+1" stays text.


def _build_output_columns(
    block: ScoredBlock,
    model: TableEstimator,
    writer: TableWriter,
    id_columns: tuple[str, ...],
    reason_count: int,
) -> OutputColumns:
    """Return the id columns, then the prediction, its probabilities or bounds, and its reasons."""
    from twinsvm.cli.reasons import build_reason_columns
    from twinsvm.io.tables import find_column

    cells = block.inputs.cells
    copied = cells.get_columns([find_column(cells.names, n, Option("id")) for n in id_columns])
    if model.task == "regression":
        added = {"prediction": block.scores[:, 0]}
        if block.bounds is not None:
            added |= {"lower": block.bounds[:, 0], "upper": block.bounds[:, 1]}
        added = {name: round_quantities_for_terminal(writer, v) for name, v in added.items()}
    else:
        labels = _get_output_labels(model, is_typed=writer.stores_types)
        added = {"prediction": labels[block.class_indices]}
        if model.has_probabilities:
            names = (f"probability_{name}" for name in model.class_names)
            added |= dict(zip(names, round_for_terminal(writer, block.scores).T, strict=True))
    if reason_count:
        added |= build_reason_columns(block, model, reason_count)
    return copied | dict(zip(make_unique_names(added, copied), added.values(), strict=True))
