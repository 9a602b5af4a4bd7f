"""Read a labelled table as the options of train and audit describe it."""

from typing import TYPE_CHECKING

from twinsvm.cli.output import print_findings, print_note, show_spinner
from twinsvm.runtime.formatting import quote_value

if TYPE_CHECKING:
    from twinsvm.io.readers.cells import ReadOptions
    from twinsvm.io.tables import ColumnRoles, LabelledTable


def read_table(data: str, roles: ColumnRoles, options: ReadOptions) -> LabelledTable:
    """Read the table, and print the reader's findings and any inferred regression."""
    from twinsvm.io.tables import read_labelled_table

    with show_spinner("Reading"):
        table = read_labelled_table(data, roles, options)
    print_findings(table.findings)
    if table.task == "regression" and roles.task is None:
        print_note(
            f"Column {quote_value(table.target)} is a measurement, so the task is regression; "
            "--task classification reads its values as classes."
        )
    return table
