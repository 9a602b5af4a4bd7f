"""Arguments and options that several commands share."""

import codecs
import functools
import inspect
import operator
from annotationlib import Format
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from twinsvm.runtime.messages import InputError

if TYPE_CHECKING:
    from twinsvm.auto.estimators.base import TableEstimator
    from twinsvm.io.readers.cells import ReadOptions
    from twinsvm.io.tables import ColumnRoles

Command = Callable[..., None]


def _create_column_option(flag: str, text: str) -> object:
    return Option(flag, metavar="COL", help=text)


Data = Annotated[
    str,
    Argument(
        metavar="DATA",
        help="A CSV, TSV, Excel, Parquet, ARFF, KEEL, LIBSVM, MATLAB or NumPy file, perhaps "
        "compressed; - for standard input; or example:NAME, such as example:iris.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file that `train -o` wrote.")]
Json = Annotated[bool, Option("--json", help="Print one JSON object.")]
Target = Annotated[
    str | None,
    _create_column_option(
        "--target", "The column to predict: a name, or a position from 1. By default, the last."
    ),
]
Ignore = Annotated[
    list[str] | None, _create_column_option("--ignore", "Leave a column out. Repeatable.")
]
Categorical = Annotated[
    list[str] | None,
    _create_column_option("--categorical", "Read a column of codes as categories. Repeatable."),
]
Group = Annotated[
    str | None,
    _create_column_option("--group", "Keep rows that share this column's value in one fold."),
]
Settings = Annotated[
    list[str] | None,
    Option("--set", metavar="NAME=VALUE", help="Set a parameter, as in C=10. Repeatable."),
]
TimeLimit = Annotated[
    float | None, Option(metavar="SECONDS", help="The time for all the fitting, scoring included.")
]
Threshold = Annotated[
    float | None,
    Option(metavar="P", min=0, max=1, help="Predict the positive class from this probability up."),
]
Positive = Annotated[
    str | None,
    Option(
        metavar="LABEL",
        help="Of two classes, the one of interest. By default 1, true or yes, or else the rarer.",
    ),
]
Device = Annotated[
    str, Option("--device", metavar="cpu|cuda", help="Where to compute; cuda needs twinsvm[gpu].")
]
Scheduler = Annotated[
    str | None,
    Option("--scheduler", metavar="ADDRESS", help="Do the fitting on this Dask cluster."),
]


class _Decimal(StrEnum):
    point = "point"
    comma = "comma"


class _Task(StrEnum):
    classification = "classification"
    regression = "regression"


class _Dates(StrEnum):
    dmy = "dmy"
    mdy = "mdy"


_READ_OPTIONS: dict[str, Any] = {
    "sheet": Annotated[
        str | None, Option(metavar="NAME", help="The workbook's sheet, or the MATLAB variable.")
    ],
    "header_row": Annotated[
        int | None,
        Option(metavar="ROW", min=0, max=10**6, help="The row of column names; 0 if none."),
    ],
    "separator": Annotated[
        str | None, Option(metavar="CHAR", help="What divides cells: a character, tab or space.")
    ],
    "encoding": Annotated[
        str | None,
        Option(metavar="NAME", help="The text's encoding, such as cp1252. By default UTF-8."),
    ],
    "decimal": Annotated[_Decimal | None, Option(help="The decimal mark.")],
    "dates": Annotated[_Dates | None, Option(help="The order of 01/02/2024.")],
    "missing": Annotated[
        list[str] | None,
        Option(metavar="TEXT", help="A cell that means a missing value. Repeatable."),
    ],
}


_ROLE_OPTIONS: dict[str, Any] = {
    "target": Target,
    "task": Annotated[
        _Task | None,
        Option(help="Predict a class or a number. By default, a measurement is a regression."),
    ],
    "ignore": Ignore,
    "ids": Annotated[
        list[str] | None,
        _create_column_option(
            "--id", "A column that names the rows. It is not a feature. Repeatable."
        ),
    ],
    "categorical": Categorical,
    "text": Annotated[
        list[str] | None, _create_column_option("--text", "Read a column as free text. Repeatable.")
    ],
    "numeric": Annotated[
        list[str] | None,
        _create_column_option("--numeric", "Use numbers that look like an id. Repeatable."),
    ],
    "group": Group,
    "time": Annotated[
        str | None, _create_column_option("--time", "Validate on later rows, going by this column.")
    ],
    "weight": Annotated[
        str | None, _create_column_option("--weight", "The column of row weights.")
    ],
}


def add_read_options(command: Command) -> Command:
    """Give a command the options that settle an ambiguous file, as its `reading` argument."""
    return _expand_argument(command, "reading", _READ_OPTIONS, _build_read_options)


def add_role_options(command: Command) -> Command:
    """Give a command the options that say what columns are for, as its `roles` argument."""
    return _expand_argument(command, "roles", _ROLE_OPTIONS, _build_roles)


def _expand_argument(
    command: Command, argument: str, options: dict[str, Any], build_argument: Callable[..., object]
) -> Command:
    """Replace one argument of a command by the options from which `build_argument` builds it."""

    @functools.wraps(command)
    def run_command(**arguments: object) -> None:
        given = {name: arguments.pop(name) for name in options}
        command(**{argument: build_argument(**given)}, **arguments)

    parameters = []
    for parameter in inspect.signature(
        command, annotation_format=Format.FORWARDREF
    ).parameters.values():
        if parameter.name != argument:
            parameters.append(parameter.replace(kind=inspect.Parameter.KEYWORD_ONLY))
            continue
        parameters += [
            inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=kind)
            for name, kind in options.items()
        ]
    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def _build_roles(task: _Task | None, **given: Any) -> ColumnRoles:
    from twinsvm.io.tables import ColumnRoles

    given["task"] = task and task.value
    return ColumnRoles(**{name: value for name, value in given.items() if value is not None})


def _build_read_options(
    separator: str | None, decimal: str | None, missing: list[str] | None, **others: Any
) -> ReadOptions:
    from twinsvm.io.readers.cells import ReadOptions

    separator = {"tab": "\t", "\\t": "\t", "space": " "}.get(separator or "", separator)
    if separator is not None and (len(separator) != 1 or separator in '"\r\n'):
        raise InputError(f"--separator takes one character, tab or space, not {separator!r}.")
    try:
        codecs.lookup(others["encoding"] or "utf-8")
    except LookupError as error:
        raise InputError(f"--encoding: {error}. Try utf-8, utf-16, cp1252 or cp1250.") from None
    mark = {"point": ".", "comma": ","}.get(decimal or "")
    others["dates"] = others["dates"] and str(others["dates"])
    return ReadOptions(separator=separator, decimal=mark, missing=tuple(missing or ()), **others)


@contextmanager
def connect_to_cluster(address: str | None) -> Iterator[None]:
    """Make the Dask cluster at an address the default one. With None, do nothing."""
    if address is None:
        yield
        return
    try:
        from distributed import Client
    except ImportError:
        raise InputError("--scheduler needs Dask: pip install 'twinsvm[dask]'.") from None
    try:
        client = Client(address, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(
            f"No Dask scheduler answers at {address} ({error}). Start one with `dask scheduler`, "
            "or leave --scheduler out."
        ) from None
    with client:
        if not client.nthreads():
            raise InputError(
                f"The Dask scheduler at {address} has no workers. Start one with "
                f"`dask worker {address}`."
            )
        yield


def distributes_own_tasks(model: TableEstimator) -> bool:
    """Return whether a model is fitted in this process, and sends its own tasks to the cluster.

    Any other model is fitted on one worker. So is one for a GPU, which only the workers may have.
    """
    return model.runs_search and model.model_params["device"] == "cpu"


def run_on_cluster(*tasks: Callable[[], Any]) -> list[Any]:
    """Run tasks side by side on the workers of `cluster`, and return their results in order."""
    from twinsvm.runtime.task_dispatch import dispatch_tasks

    results = dict(dispatch_tasks(operator.call, tasks))
    return [results[index] for index in range(len(tasks))]
