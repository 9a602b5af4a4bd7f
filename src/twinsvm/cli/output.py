"""Results to standard output, notes and progress to standard error, and output files."""

import io
import json
import os
import re
import sys
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from twinsvm.cli.flags import format_flag
from twinsvm.io.atomic import find_open_descriptor
from twinsvm.runtime.formatting import format_count
from twinsvm.runtime.messages import InputError

if TYPE_CHECKING:
    from twinsvm.columns.findings import Finding
    from twinsvm.io.writers import TableWriter
    from twinsvm.runtime.arrays import FloatArray

TableOutput = Annotated[
    Path | None,
    typer.Option(
        "--output",
        "-o",
        metavar="FILE",
        help="Write a .csv, .tsv, .parquet or .xlsx file, rather than CSV to standard output.",
    ),
]
NoEscape = Annotated[
    bool,
    typer.Option(
        "--no-escape", help="In CSV, put no apostrophe before text that looks like a formula."
    ),
]

NEW_ROWS_CODE = "new_rows"
"""The code of a finding that stands for a `NewRowsWarning`, and is printed as a warning."""

# A cell must not move the cursor, recolour the terminal, or reverse the text direction.
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")


def _escape_control_characters(text: str) -> str:
    return _CONTROL_CHARACTER.sub(lambda match: ascii(match[0])[1:-1], text)


def print_line(line: str = "") -> None:
    """Print one line of results."""
    print(_escape_control_characters(line))


def print_fields(fields: Iterable[tuple[str, str]]) -> None:
    """Print headings and their text in two columns."""
    for heading, text in fields:
        print_line(f"{heading:<11} {text}")


def print_rows(rows: Sequence[Sequence[object]]) -> None:
    """Print a header and the rows under it, as `compare` prints its tables."""
    from rich.console import Console

    from twinsvm.experiments.formats import Table, print_table

    header, *body = ([_escape_control_characters(str(cell)) for cell in row] for row in rows)
    print_table(Console(), Table("", header, body))


def print_json(result: Mapping[str, object]) -> None:
    """Print one JSON object."""
    print(json.dumps(result, indent=2, default=lambda value: value.tolist()))


def print_note(text: str, prefix: str = "Note") -> None:
    """Print one line to standard error."""
    print(f"{prefix}: {_escape_control_characters(' '.join(text.splitlines()))}", file=sys.stderr)


def print_findings(findings: Iterable[Finding]) -> None:
    """Print findings to standard error, the cautions last, with options spelt as flags."""
    for finding in sorted(findings, key=lambda finding: finding.severity == "caution"):
        prefix = "Warning" if finding.topic == NEW_ROWS_CODE else finding.severity.capitalize()
        print_note(finding.message.format(format_flag), prefix)


def is_terminal() -> bool:
    """Return whether standard error is a terminal, on which progress is drawn."""
    return sys.stderr.isatty()


@contextmanager
def print_warnings_once() -> Iterator[None]:
    """Print each distinct warning once, without its source line."""
    printed: set[str] = set()

    def print_warning(message: Warning | str, *args: object, **kwargs: object) -> None:
        from twinsvm.columns.findings import TableWarning  # Imports NumPy, which --help avoids.

        # Commands print a TableWarning as a finding.
        if not isinstance(message, TableWarning) and str(message) not in printed:
            printed.add(str(message))
            print_note(str(message), "Warning")

    with warnings.catch_warnings():
        warnings.showwarning = print_warning
        yield


@contextmanager
def show_spinner(text: str, *, visible: bool = True) -> Iterator[Callable[[str], None]]:
    """Show a spinner on a terminal. Yields a function that changes its text."""
    if not (visible and is_terminal()):
        yield lambda text: None
        return
    from rich.console import Console
    from rich.live import Live
    from rich.spinner import Spinner

    spinner = Spinner("dots", text)
    with Live(spinner, console=Console(stderr=True), transient=True, redirect_stdout=False):
        yield lambda text: spinner.update(text=text)


def check_output_paths(outputs: Iterable[Path | None], inputs: Iterable[str | Path]) -> None:
    """Refuse, before any work, an output that cannot be written or that would replace an input."""
    input_stats = []
    for source in inputs:
        with suppress(OSError, ValueError):  # The reader reports a missing input.
            is_stdin = source == "-"
            input_stats.append(os.fstat(sys.stdin.fileno()) if is_stdin else Path(source).stat())
    resolved_paths = set()
    for path in filter(None, outputs):
        if path.is_dir():
            raise InputError(f"{path} is a directory. Give the name of a file.")
        if path.is_file() and any(os.path.samestat(path.stat(), stat) for stat in input_stats):
            raise InputError(f"{path} is an input, and would be overwritten. Choose another name.")
        if find_open_descriptor(path) is not None or (path.exists() and not path.is_file()):
            continue
        resolved = path.resolve()
        if resolved in resolved_paths:
            raise InputError(f"{path} is named for two outputs. Give each its own name.")
        if not resolved.parent.is_dir() or not os.access(resolved.parent, os.W_OK):
            raise InputError(f"Cannot write {path}: its directory is missing or read-only.")
        resolved_paths.add(resolved)


class _DecodingStdout(io.RawIOBase):
    """Takes whole lines of UTF-8 for a `sys.stdout` that has no buffer, as in a notebook."""

    def write(self, data: Any) -> int:
        sys.stdout.write(data.decode())
        return len(data)


@contextmanager
def open_output(path: Path | None, *, escape: bool) -> Iterator[TableWriter]:
    """Yield a writer to `path`, or to standard output. Report the escaped cells at the end."""
    from twinsvm.io.writers import CsvWriter, open_table_writer

    with ExitStack() as stack:
        writer: TableWriter
        if path is None or str(path) == "-":
            stream: Any = getattr(sys.stdout, "buffer", None) or _DecodingStdout()
            writer = stack.enter_context(closing(CsvWriter(stream, escape=escape)))
        else:
            writer = stack.enter_context(open_table_writer(path, escape=escape))
        yield writer
    if writer.escaped_count:
        print_note(
            f"Escaped {format_count(writer.escaped_count, 'cell')} with a leading apostrophe, so "
            "that a spreadsheet runs no formula. For exact text, write .parquet or .xlsx, or pass "
            "--no-escape."
        )


def round_for_terminal(writer: TableWriter, probabilities: FloatArray) -> FloatArray:
    """Round probabilities if `writer` writes to a terminal. A file or a pipe gets them exactly.

    Four significant digits of p or of 1 − p are kept, so that rows near 0 or 1 stay distinct.
    """
    import numpy as np

    if not writer.file.isatty():
        return probabilities
    margin = np.minimum(probabilities, 1 - probabilities).clip(min=1e-16)
    scale = 10 ** (4 - np.ceil(np.log10(margin)))
    return np.rint(probabilities * scale) / scale


def round_quantities_for_terminal(writer: TableWriter, values: FloatArray) -> FloatArray:
    """Round a regressor's outputs to six significant digits if `writer` writes to a terminal."""
    import numpy as np

    return np.strings.mod("%.6g", values).astype(np.float64) if writer.file.isatty() else values


def make_unique_names(added_names: Iterable[str], input_names: Iterable[str]) -> list[str]:
    """Prefix each of `added_names` that collides with one of `input_names`."""
    reserved, names = {name.casefold() for name in input_names}, []
    for name in added_names:
        while name.casefold() in reserved:
            name = f"twinsvm_{name}"
        names.append(name)
    return names
