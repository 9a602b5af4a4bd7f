"""twinsvm train."""

import shlex
import sys
import tempfile
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Context, Option

import twinsvm
from twinsvm.cli import options
from twinsvm.cli.flags import format_flag
from twinsvm.cli.models import (
    MODELS,
    ModelOptions,
    describe_stored_rows,
    prefix_errors_with_table,
    set_decision_options,
)
from twinsvm.cli.output import (
    check_output_paths,
    is_terminal,
    print_fields,
    print_findings,
    print_json,
    print_note,
    show_spinner,
)
from twinsvm.cli.reading import read_table

if TYPE_CHECKING:
    from twinsvm.auto.assessment.result import Assessment
    from twinsvm.auto.estimators.base import TableEstimator
    from twinsvm.io.readers.cells import ReadOptions
    from twinsvm.io.tables import ColumnRoles, LabelledTable


@options.add_read_options
@options.add_role_options
def train(
    context: Context,
    data: options.Data,
    *,
    roles: ColumnRoles,
    output: Annotated[
        Path | None, Option("--output", "-o", metavar="MODEL", help="Save the model here.")
    ] = None,
    report: Annotated[
        Path | None, Option(metavar="HTML", help="Write a one-page report here.")
    ] = None,
    model: Annotated[str, Option(metavar="NAME", help=f"One of: {', '.join(MODELS)}.")] = "auto",
    settings: options.Settings = None,
    metric: Annotated[
        str | None,
        Option(
            metavar="NAME", help="A classifier's primary metric, such as balanced_accuracy or f1."
        ),
    ] = None,
    positive: options.Positive = None,
    cost: Annotated[
        list[str] | None,
        Option(metavar="LABEL=NUMBER", help="The cost of missing a class; 1 if not given."),
    ] = None,
    threshold: options.Threshold = None,
    time_limit: options.TimeLimit = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    as_json: options.Json = False,
    reading: ReadOptions,
) -> None:
    """Tune a model, score it on held-out rows, and save it.

    The score comes from rows that neither the fit nor the search saw. The saved model is then
    fitted on every row. A target of measurements, such as prices, makes it a regression.

    \b
    Examples:
      twinsvm train customers.xlsx --target churn -o churn.twinsvm --report report.html
      twinsvm train houses.csv --target price -o houses.twinsvm
      twinsvm train visits.csv --group patient --metric balanced_accuracy --time-limit 60
      twinsvm train loans.csv --time issued --positive bad --cost bad=5
      twinsvm train heart_scale --model iptsvm --set C=10 --set kernel=linear
    """  # noqa: D301
    from twinsvm.cli.training_summary import SUMMARY_TYPES
    from twinsvm.io.model_file.training_rows import count_training_rows
    from twinsvm.io.readers.sources import get_source_name

    check_output_paths([output, report], [data])
    model_options = ModelOptions(model.lower(), settings, device, metric, time_limit)
    table = read_table(data, model_options.resolve_roles(roles), reading)
    estimator = model_options.build_model(table)
    set_decision_options(estimator, table, positive, cost, threshold)
    with options.connect_to_cluster(scheduler), prefix_errors_with_table(data):
        assessment, estimator = _assess_and_fit(estimator, table)
    summary = SUMMARY_TYPES[table.task](table, estimator, assessment)
    estimator.record_score(summary.build_recorded_score(), [*assessment.findings, *table.findings])
    page = None
    if report:
        with show_spinner("Drawing the report"):
            page = _render_report(
                get_source_name(data), table, estimator, assessment, context.obj or []
            )
    _write_outputs(estimator, output, page, report)
    stored_row_count = count_training_rows(estimator)
    if as_json:
        print_json(summary.serialise() | {"stored_training_rows": stored_row_count})
    else:
        print_fields(summary.describe(get_source_name(data)))
        if output:
            contents = describe_stored_rows(estimator, stored_row_count)
            print_fields([("Saved", f"{output}, which {contents}")])
        if report:
            print_fields([("Report", str(report))])
    sys.stdout.flush()
    # The findings of the reader were printed before the fit.
    print_findings(finding for finding in estimator.findings_ if finding not in table.findings)
    if output is None:
        print_note("The model was not saved; -o FILE saves it.")


def _assess_and_fit(
    model: TableEstimator, table: LabelledTable
) -> tuple[Assessment, TableEstimator]:
    """Return the model's assessment and its fit to every row, both within its time limit."""
    from sklearn.base import clone

    from twinsvm.auto.assessment.assess import assess, estimate_fit_count
    from twinsvm.runtime.task_dispatch import get_cluster_client

    params, start_time = model.model_params, time.monotonic()
    final, time_limit = clone(model), params.get("time_limit")
    if time_limit:
        fit_time_limit = time_limit / (1 + estimate_fit_count(len(table.y)))
        model = clone(model).set_model_params(time_limit=fit_time_limit)
        final.set_model_params(time_limit=fit_time_limit)
    rows = {"X": table.X, "y": table.y, "sample_weight": table.weights}
    rows |= {"groups": table.groups, "times": table.times}
    score = partial(assess, model, **rows, random_state=params["random_state"] or 0)
    fit = partial(final.fit, **rows, origin=table.origin)
    if get_cluster_client() and not options.distributes_own_tasks(model):
        assessment, final = options.run_on_cluster(score, fit)
    else:
        assessment = score(verbose=is_terminal())
        if time_limit:
            # The final fit gets some search time even if the assessment overran.
            remaining = time_limit - (time.monotonic() - start_time)
            final.set_model_params(time_limit=max(remaining, fit_time_limit / 4))
        final.set_model_params(verbose=params["verbose"] or is_terminal())
        fit()
    # The saved model has the user's parameters.
    return assessment, final.set_model_params(**params)


def _render_report(
    source: str,
    table: LabelledTable,
    model: TableEstimator,
    assessment: Assessment,
    arguments: list[str],
) -> bytes:
    from twinsvm.io.tables import get_cell_text
    from twinsvm.report import write_report

    with tempfile.TemporaryDirectory() as directory:
        temporary_path = Path(directory) / "report.html"
        write_report(
            temporary_path,
            model=model,
            X=table.X,
            y=table.y,
            assessment=assessment,
            source=source,
            target=table.target,
            source_rows=table.cells.row_numbers,
            ids=get_cell_text(table.cells, table.id_columns),
            format_option=format_flag,
            command=shlex.join(["twinsvm", *arguments]),
        )
        return temporary_path.read_bytes()


def _write_outputs(
    model: TableEstimator, output: Path | None, page: bytes | None, report: Path | None
) -> None:
    """Write the model and the report, so that a failure of either leaves both as they were."""
    from twinsvm.io.atomic import open_atomic_file

    with ExitStack() as stack:
        if report and page:
            file = stack.enter_context(open_atomic_file(report))
            file.write(page)
            file.flush()
        if output:
            twinsvm.save(model, output)
