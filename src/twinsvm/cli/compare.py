"""`twinsvm compare`, and what it shares with `twinsvm reproduce`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Exit, Option

from twinsvm.cli import options
from twinsvm.cli.flags import format_findings
from twinsvm.cli.models import check_device
from twinsvm.cli.output import check_output_paths, is_terminal, print_note
from twinsvm.runtime.messages import InputError

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from twinsvm.experiments.document import Document
    from twinsvm.io.readers.cells import ReadOptions

OutputDirectory = Annotated[
    Path | None,
    Option(
        "--output",
        "-o",
        metavar="DIR",
        help="Write CSV, Markdown, LaTeX, HTML and figures here, and resume from here.",
    ),
]
Jobs = Annotated[
    int | None,
    Option(metavar="N", min=1, help="Processes. By default one a core, or one with --device cuda."),
]
Seed = Annotated[int, Option(metavar="N", min=0, max=10**9, help="Seeds the folds and the flips.")]
_SHEETS = ("scores", "summary", "t-tests", "wilcoxon")


@options.add_read_options
def compare(
    data: Annotated[
        list[str],
        Argument(metavar="DATA...", help="Files of any kind that train reads, or example:NAME."),
    ],
    *,
    models: Annotated[
        str,
        Option(
            metavar="A,B",
            help="Our models, auto, scikit-learn classifiers by class name, or module:Class "
            "for your own, which may be in the current directory. The first is tested against "
            "the others.",
        ),
    ] = "iptsvm,tbsvm,ssvm,svc",
    output: OutputDirectory = None,
    target: options.Target = None,
    ignore: options.Ignore = None,
    categorical: options.Categorical = None,
    group: options.Group = None,
    kernel: Annotated[
        str | None, Option(metavar="NAME", help="The kernel of every model that has one; else rbf.")
    ] = None,
    grid: Annotated[
        list[str] | None,
        Option(
            metavar="NAME=A,B",
            help="The values to try for a parameter, such as C=0.1,1,10, in every model that has "
            "it; MODEL.NAME=A,B for one model. Repeat it for more parameters.",
        ),
    ] = None,
    metric: Annotated[str, Option(metavar="NAME", help="A scikit-learn scorer.")] = "accuracy",
    folds: Annotated[
        int, Option(metavar="N", min=2, help="The number of folds for the score.")
    ] = 10,
    inner_folds: Annotated[
        int, Option(metavar="N", min=2, help="The number of folds for tuning.")
    ] = 5,
    repeats: Annotated[int, Option(metavar="N", min=1, help="Shuffles of the folds.")] = 1,
    noise: Annotated[
        list[str] | None,
        Option(
            metavar="FRACTION,...",
            help="Flip this fraction of the training labels. Several, such as 0,0.1,0.2, give the "
            "score against noise.",
        ),
    ] = None,
    nested: Annotated[
        bool, Option(help="With --no-nested, tune on the folds that score, which is optimistic.")
    ] = True,
    seed: Seed = 0,
    jobs: Jobs = None,
    device: options.Device = "cpu",
    scheduler: options.Scheduler = None,
    reading: ReadOptions,
) -> None:
    """Compare models on the same folds.

    Each is tuned inside its training rows, and the differences get significance tests.

    \b
    Examples:
      twinsvm compare example:wine example:iris --models iptsvm,svc
      twinsvm compare heart.csv sonar.csv --noise 0,0.1,0.2 -o results
    """  # noqa: D301
    from twinsvm.cli.grids import add_searches
    from twinsvm.experiments import comparison
    from twinsvm.experiments.trials import Data
    from twinsvm.io.tables import ColumnRoles, read_labelled_table

    levels = _parse_noise_levels(noise or ["0"])
    tuned_models = add_searches(
        [_create_model(name, kernel, device) for name in split_commas(models)], grid or []
    )
    if output is not None and output.is_dir():
        check_output_paths([output / f"{sheet}.csv" for sheet in _SHEETS], data)
    roles = ColumnRoles(
        target=target, ignore=ignore or (), categorical=categorical or (), group=group
    )
    datasets = {}
    for name, source in zip(comparison.get_dataset_names(data), data, strict=True):
        table = read_labelled_table(source, roles, reading)
        for line in format_findings(table.findings):
            print_note(f"{name}: {line}")
        datasets[name] = Data(table.X, table.y, table.groups)
    with open_trial_runner(output, jobs, device, scheduler) as shared:
        result = comparison.compare(
            tuned_models,
            datasets,
            cv=folds,
            repeats=repeats,
            inner_cv=inner_folds,
            nested=nested,
            noise=levels if len(levels) > 1 else levels[0],
            scoring=metric,
            random_state=seed,
            **shared,
        )
    write_document(result.build_document(), output)


def _parse_noise_levels(texts: list[str]) -> list[float]:
    error_message = (
        f"--noise takes fractions between 0 and 1, such as 0,0.1,0.2, not {' '.join(texts)!r}."
    )
    try:
        levels = sorted({float(level) for text in texts for level in split_commas(text)})
    except ValueError:
        raise InputError(error_message) from None
    if not levels or not all(0 <= level <= 1 for level in levels):
        raise InputError(error_message)
    return levels


def _create_model(name: str, kernel: str | None, device: str) -> BaseEstimator:
    from twinsvm.experiments.catalogue import create_classifier

    if ":" in name and str(Path.cwd()) not in sys.path:
        # Last on the path, so that no file here shadows a library. The worker processes
        # start with the same path.
        sys.path.append(str(Path.cwd()))
    model = create_classifier(name.replace(".py:", ":"))
    overrides = {"kernel": kernel, "device": None if device == "cpu" else device}
    return model.set_params(**{k: v for k, v in overrides.items() if v and k in model.get_params()})


def split_commas(text: str) -> list[str]:
    """Split an option's value at its commas."""
    return [name.strip() for name in text.split(",") if name.strip()]


@contextmanager
def open_trial_runner(
    output: Path | None, jobs: int | None, device: str, scheduler: str | None
) -> Iterator[dict[str, Any]]:
    """Connect to any cluster, and yield the execution arguments of `compare`."""
    check_device(device, here=scheduler is None)
    if output is None:
        print_note("Add -o DIR to keep the results, and to be able to resume.")
    elif output.exists() and not output.is_dir():
        raise InputError(f"{output} is a file. Give -o the name of a directory.")
    n_jobs = jobs or (-1 if device == "cpu" else 1)
    with options.connect_to_cluster(scheduler):
        yield {"n_jobs": n_jobs, "resume": output, "verbose": is_terminal()}


def write_document(document: Document, output: Path | None) -> None:
    """Save and print the results; exit with status 1 if any cell failed."""
    from rich.console import Console

    if output is not None:
        document.save(output)  # First, since a reader such as `head` may close the pipe.
    document.print_text(Console())
    if output is not None:
        print_note(f"Wrote {output / 'results.html'}, and the other formats beside it.")
    if document.failures:
        print_note("Some cells failed; the lines that start with 'Failed' say why.", "Error")
        raise Exit(1)
