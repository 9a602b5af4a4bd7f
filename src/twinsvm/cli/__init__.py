"""The command line. Its modules import the numerics late, so that help is instant."""

import io
import sys
from collections.abc import Sequence
from typing import Annotated

import typer

import twinsvm
from twinsvm.cli import collector
from twinsvm.cli.audit import audit
from twinsvm.cli.compare import compare
from twinsvm.cli.compile import compile_code
from twinsvm.cli.evaluate import evaluate
from twinsvm.cli.export import export
from twinsvm.cli.failures import exit_on_signals, report_error
from twinsvm.cli.inspect import inspect
from twinsvm.cli.output import print_line, print_warnings_once
from twinsvm.cli.predict import predict
from twinsvm.cli.reproduce import reproduce
from twinsvm.cli.train import train
from twinsvm.runtime.background_compilation import request_background_compilation

# Plain help: loading Rich to draw it would double the time that it takes.
app = typer.Typer(
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 100},
)
for _command in (train, predict, evaluate, audit, compare, reproduce, inspect, export):
    app.command()(_command)
app.command("compile")(compile_code)


def _show_version(requested: bool) -> None:
    if requested:
        print_line(f"twinsvm {twinsvm.__version__}")
        raise typer.Exit


@app.callback()
def _run_root_command(
    version: Annotated[
        bool, typer.Option("--version", callback=_show_version, help="Show the version and exit.")
    ] = False,
) -> None:
    """Tune a classifier or a regressor on a table, score it on held-out rows, and audit labels.

    \b
    Examples:
      twinsvm train example:iris --report report.html
      twinsvm train customers.xlsx --target churn -o churn.twinsvm
      twinsvm predict churn.twinsvm new.csv -o predictions.csv
    """  # noqa: D301


def main(arguments: Sequence[str] | None = None) -> None:
    """Run a command and exit.

    Invalid input gives one message and status 2. A bug gives a traceback and status 1.
    """
    if arguments is None:  # The process is ours, and not that of a program which calls this.
        collector.raise_collection_threshold()
        if sys.argv[1:2] == ["train"]:
            request_background_compilation("twinsvm.solvers.dual.precompile")
    arguments = list(sys.argv[1:] if arguments is None else arguments)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        with exit_on_signals(), print_warnings_once():
            app(arguments.copy(), prog_name="twinsvm", obj=arguments)
    except Exception as error:
        sys.exit(report_error(error))
