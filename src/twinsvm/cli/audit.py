"""twinsvm audit."""

from functools import partial
from typing import TYPE_CHECKING, Any

from twinsvm.cli import options
from twinsvm.cli.models import ModelOptions, prefix_errors_with_table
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
from twinsvm.cli.reading import read_table
from twinsvm.runtime.formatting import format_count, join_phrases, quote_value

if TYPE_CHECKING:
    import pandas as pd

    from twinsvm.io.readers.cells import ReadOptions
    from twinsvm.io.tables import ColumnRoles, LabelledTable

_MAX_PRINTED_CLASSES = 20  # To print a line for.


@options.add_read_options
@options.add_role_options
def audit(
    data: options.Data,
    *,
    roles: ColumnRoles,
    output: TableOutput = None,
    no_escape: NoEscape = False,
    settings: options.Settings = None,
    time_limit: options.TimeLimit = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    reading: ReadOptions,
) -> None:
    """List the rows, the most doubtful label or target first.

    The columns are any that --id names, then row, given_label, suggested_label, suspicion (the
    chance that the label is wrong), flagged, source_row (as an editor or a spreadsheet numbers it),
    and the row's other cells. Every row is judged alike, so --weight only keeps that column out of
    the features.

    In a regression, given_target, predicted_target, lower, upper (a 90% prediction interval) and
    distance (the error, in half-widths of that interval) replace the labels and the suspicion.

    Check the flagged rows and correct the wrong ones. Dropping them only inflates the next score.

    \b
    Example:
      twinsvm audit customers.xlsx --target churn --id customer -o doubtful.csv
    """  # noqa: D301
    from twinsvm.auto.label_quality.audit import audit_labels

    check_output_paths([output], [data])
    model_options = ModelOptions("auto", settings, device, time_limit=time_limit)
    roles = model_options.resolve_roles(roles)
    with open_output(output, escape=not no_escape) as writer:
        table = read_table(data, roles, reading)
        model = model_options.build_model(table)
        with (
            options.connect_to_cluster(scheduler),
            prefix_errors_with_table(data),
            show_spinner("Checking the labels"),
        ):
            check = partial(audit_labels, table.X, table.y, table.groups, table.times, model)
            runs_on_worker = scheduler and not options.distributes_own_tasks(model)
            suspects, findings = options.run_on_cluster(check)[0] if runs_on_worker else check()
        if table.task == "regression":
            for name in ("predicted_target", "lower", "upper", "distance"):
                suspects[name] = round_quantities_for_terminal(writer, suspects[name].to_numpy())
        else:
            suspects = _restore_label_spellings(suspects, table)
            suspects["suspicion"] = round_for_terminal(writer, suspects["suspicion"].to_numpy())
        writer.write(_build_output_columns(suspects, table))
    print_findings(findings)
    n_flagged = int(suspects["flagged"].sum())
    destination = f" Wrote {output}." if output else ""
    print_note(
        f"Flagged {n_flagged:,} of {format_count(len(suspects), 'row')} for review.{destination}"
    )
    if n_flagged:
        if table.task == "classification":
            _print_flags_by_class(suspects)
        print_note(
            "Check the flagged rows and correct the wrong labels; do not drop the rows. Some are "
            "right but hard to predict. Without them the next score rises, since its test rows are "
            "easier, while the model does no better on new rows and grows overconfident."
        )


def _restore_label_spellings(suspects: pd.DataFrame, table: LabelledTable) -> pd.DataFrame:
    """Spell the labels as the file does."""
    written = dict(zip(table.classes, table.origin.spellings, strict=True))
    names = ("given_label", "suggested_label")
    return suspects.assign(**{name: suspects[name].map(written) for name in names})


def _print_flags_by_class(suspects: pd.DataFrame) -> None:
    """Print each class's fraction of flagged rows and what they look like, the most flags first."""
    sizes, flagged = suspects["given_label"].value_counts(), suspects[suspects["flagged"]]
    counts = flagged["given_label"].value_counts().reindex(sizes.index, fill_value=0)
    counts = counts.sort_values(ascending=False, kind="stable")
    for label, count in counts.head(_MAX_PRINTED_CLASSES).items():
        suggested = flagged.loc[flagged["given_label"] == label, "suggested_label"].value_counts()
        others = join_phrases(
            (f"{quote_value(other)} for {n:,}" for other, n in suggested.items()), max_items=3
        )
        summary = (
            f"{count:,} of {format_count(sizes[label], 'row')} flagged ({count / sizes[label]:.1%})"
        )
        print_note(
            f"Labelled {quote_value(label)}: {summary}"
            + (f"; suggested {others}." if count else ".")
        )
    if len(rest := counts.iloc[_MAX_PRINTED_CLASSES:]):
        classes = format_count(len(rest), "other class", "other classes")
        print_note(f"In {classes}: {format_count(int(rest.sum()), 'row')} flagged.")


def _build_output_columns(suspects: pd.DataFrame, table: LabelledTable) -> dict[str, Any]:
    """Return the id columns, then the audit's columns, then the other input columns."""
    from twinsvm.io.tables import get_used_column_names

    order, cells = suspects["row"].to_numpy(), table.cells
    added = {str(name): column.to_numpy() for name, column in suspects.items()}
    added |= {"row": table.row_indices[order], "source_row": cells.row_numbers[order]}
    inputs = {name: cells[name].take(order) for name in get_used_column_names(cells)}
    ids = {name: inputs[name] for name in table.id_columns}
    return ids | dict(zip(make_unique_names(added, inputs), added.values(), strict=True)) | inputs
