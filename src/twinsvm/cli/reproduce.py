"""`twinsvm reproduce`."""

from enum import StrEnum
from importlib import import_module
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from twinsvm.cli import options
from twinsvm.cli.compare import (
    Jobs,
    OutputDirectory,
    Seed,
    open_trial_runner,
    split_commas,
    write_document,
)
from twinsvm.runtime.messages import InputError


class Paper(StrEnum):
    """The papers whose experiments can be run."""

    iptsvm = "iptsvm"
    rssvm = "rssvm"


def reproduce(
    paper: Annotated[Paper, Argument(metavar="iptsvm|rssvm", help="Which paper.")],
    data: Annotated[
        Path | None, Option(metavar="DIR", help="A directory of the public sets as CSV files.")
    ] = None,
    download: Annotated[bool, Option("--download", help="Fetch the sets from OpenML.")] = False,
    quick: Annotated[bool, Option("--quick", help="A coarse grid and few repeats.")] = False,
    full: Annotated[bool, Option("--full", help="Every point of the grid; takes hours.")] = False,
    output: OutputDirectory = None,
    parts: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Only these. iptsvm: ripley, linear, rbf, nested, gaps. rssvm: synthetic, public.",
        ),
    ] = "",
    models: Annotated[str, Option(metavar="A,B", help="Only these columns of the tables.")] = "",
    repeats: Annotated[
        int | None, Option(metavar="N", min=1, help="How many shuffles, draws or splits.")
    ] = None,
    seed: Seed = 0,
    jobs: Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
) -> None:
    """Run a paper's experiments, beside its own figures.

    With neither --data nor --download, only the generated and bundled sets run.
    """
    from twinsvm.experiments.papers.reproduction import Reproduction

    if quick and full:
        raise InputError("Give --quick or --full, not both.")
    with open_trial_runner(output, jobs, device, scheduler) as shared:
        run = Reproduction(
            data=data,
            download=download,
            effort="quick" if quick else "full" if full else "staged",
            parts=split_commas(parts),
            models=split_commas(models),
            repeats=repeats,
            seed=seed,
            device=device,
            **shared,
        )
        document = import_module(f"twinsvm.experiments.papers.{paper}").run_experiments(run)
    write_document(document, output)
