"""Time each public function and command at one size, and at 10× its rows, columns and classes.

python benchmarks/growth.py [DATA_DIRECTORY] [--rows N] [--columns N] [--classes N] [--only NAME]

The tables are generated, so the directory is not read. Times are CPU seconds without compilation.
Linear growth is a factor of 10. An exact kernel is expected to grow up to 100-fold with the rows,
and a model of class pairs as much with the classes.
"""

import argparse
import io
import signal
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from functools import cache, partial
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from numba.core import event

import twinsvm
from twinsvm.cli import main as run_main


class Size(NamedTuple):
    """The shape of a table."""

    rows: int
    columns: int
    classes: int


class CpuLimitExceeded(BaseException):
    """An operation took too long. It is not an `Exception`, so that no library catches it."""


class CompilationTimer(event.Listener):
    """Sums the CPU seconds that Numba takes to compile or load code."""

    def __init__(self) -> None:
        self.seconds, self.depth = 0.0, 0

    def on_start(self, _) -> None:
        """Start timing, unless the event is nested."""
        self.seconds -= 0 if self.depth else time.process_time()
        self.depth += 1

    def on_end(self, _) -> None:
        """Stop timing, unless the event is nested."""
        self.depth -= 1
        self.seconds += 0 if self.depth else time.process_time()


def generate_table(size: Size) -> tuple[pd.DataFrame, np.ndarray, np.ndarray]:
    """Return a table with one categorical column in four, its labels, and a numeric target."""
    random, labels = np.random.default_rng(0), np.arange(size.rows) % size.classes
    labels = random.permutation(labels)
    X = random.normal(size=(size.rows, size.columns))
    X[:, :6] += random.normal(size=(size.classes, size.columns))[labels, :6]
    target = X[:, 0] * X[:, 1] + X[:, 2] + random.normal(size=size.rows)
    table = pd.DataFrame(X.round(3)).add_prefix("x")
    for name in table.columns[3::4]:
        table[name] = pd.qcut(table[name], 4, labels=[*"abcd"]).astype(str)
    return table, labels, target


def run_command(*arguments: object) -> None:
    """Run a command in this process, and raise if it fails."""
    output = io.StringIO()
    try:
        with redirect_stdout(output), redirect_stderr(output):
            run_main([str(argument) for argument in arguments])
    except SystemExit as status:
        if status.code:
            raise RuntimeError(output.getvalue()) from None


def list_operations(size: Size, directory: Path) -> dict[str, Callable[[], object]]:
    """Return the operations in order. One that needs an earlier one's result runs it if need be."""
    table, y, target = generate_table(size)
    X, csv, saved = table.select_dtypes("number").to_numpy(), directory / "t.csv", directory / "m"
    table.assign(label=y).to_csv(csv, index=False)
    get_plain = cache(lambda: twinsvm.IPTSVM().fit(X, y))
    get_auto = cache(lambda: twinsvm.AutoSVM().fit(table, y))
    get_regressor = cache(lambda: twinsvm.AutoSVR().fit(table, target))
    get_prepared = cache(lambda: twinsvm.Prepared(twinsvm.IPTSVM()).fit(table, y))
    get_assessment = cache(lambda: twinsvm.assess(get_prepared(), table, y))
    get_saved = cache(lambda: twinsvm.save(get_auto(), saved) or saved)
    models = {"twin": (twinsvm.IPTSVM(), {}), "smooth": (twinsvm.SSVM(), {})}
    return {
        "IPTSVM.fit": get_plain,
        "IPTSVM.predict": lambda: get_plain().predict(X),
        "linear IPTSVM.fit": lambda: twinsvm.IPTSVM(kernel="linear").fit(X, y),
        "RSSVM.fit": lambda: twinsvm.RSSVM().fit(X, y),
        "SSVR.fit": lambda: twinsvm.SSVR().fit(X, target),
        "PathSearchCV.fit": lambda: twinsvm.PathSearchCV(twinsvm.IPTSVM(), {"C": [1, 4]}).fit(X, y),
        "plot.projections": lambda: twinsvm.plot.projections(
            get_plain(), X, y, Figure().subplots()
        ),
        "compare": lambda: twinsvm.compare(models, {"table": (table, y)}, cv=2),
        "AutoSVM.fit": get_auto,
        "AutoSVM.predict_proba": lambda: get_auto().predict_proba(table),
        "AutoSVR.fit": get_regressor,
        "AutoSVR.predict_interval": lambda: get_regressor().predict_interval(table),
        "explain, 10 rows": lambda: twinsvm.explain(get_auto(), table[:10]),
        "check_drift": lambda: twinsvm.check_drift(get_auto(), table),
        "Prepared.fit": get_prepared,
        "assess": get_assessment,
        "suspect_labels": lambda: twinsvm.suspect_labels(table, y),
        "write_report": lambda: twinsvm.write_report(
            directory / "r.html", model=get_prepared(), X=table, y=y, assessment=get_assessment()
        ),
        "save": get_saved,
        "load": lambda: twinsvm.load(get_saved()),
        "export_onnx": lambda: twinsvm.export_onnx(get_auto(), directory / "m.onnx"),
        "train --model iptsvm": partial(
            run_command, "train", csv, "--model", "iptsvm", "--task", "classification"
        ),
        "predict": lambda: run_command("predict", get_saved(), csv),
        "evaluate": lambda: run_command("evaluate", get_saved(), csv),
        "inspect": lambda: run_command("inspect", get_saved()),
    }


@contextmanager
def limit_cpu_time(seconds: float, timer: CompilationTimer) -> Iterator[Callable[[], float]]:
    """Yield a clock of CPU seconds without compilation, and raise once it passes `seconds`."""
    start = time.process_time() - timer.seconds

    def read_clock() -> float:
        return time.process_time() - timer.seconds - start

    def check_clock(*_: object) -> None:
        if not timer.depth and read_clock() > seconds:
            raise CpuLimitExceeded

    signal.signal(signal.SIGPROF, check_clock)
    signal.setitimer(signal.ITIMER_PROF, seconds, 1)
    try:
        yield read_clock
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)


def measure_size(size: Size, only: str, limit: float) -> dict[str, float]:
    """Return each operation's CPU seconds, which are infinite if it exceeded `limit`."""
    seconds, timer = {}, CompilationTimer()
    with (
        tempfile.TemporaryDirectory() as path,
        event.install_listener("numba:compiler_lock", timer),
    ):
        for name, operation in list_operations(size, Path(path)).items():
            if only in name:
                try:
                    with limit_cpu_time(limit, timer) as read_clock:
                        operation()
                        seconds[name] = read_clock()
                except CpuLimitExceeded:
                    seconds[name] = np.inf
    return seconds


def main() -> None:
    """Print each operation's time, and its growth factors."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", nargs="?")
    for name, default in Size(400, 16, 4)._asdict().items():
        parser.add_argument(f"--{name}", type=int, default=default)
    parser.add_argument("--only", default="", help="run the operations whose names contain this")
    parser.add_argument("--limit", type=float, default=30, help="CPU seconds for one operation")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    base = Size(options.rows, options.columns, options.classes)
    measure = partial(measure_size, only=options.only, limit=options.limit)
    measure(Size(60, 4, 2))  # Imports the modules.
    base_seconds = measure(base)
    larger = [measure(base._replace(**{name: 10 * getattr(base, name)})) for name in Size._fields]
    print(f"| {base.rows} rows, {base.columns} columns, {base.classes} classes | CPU s |", end="")
    print(*(f" 10× {name} |" for name in Size._fields), "\n| --- | --- | --- | --- | --- |", sep="")
    for name, seconds in base_seconds.items():
        factors = (
            f"{each[name] / seconds:.1f}×" if each[name] < np.inf else f"over {options.limit:g} s"
            for each in larger
        )
        print(f"| `{name}` | {seconds:.3f} |", " | ".join(factors), "|")


if __name__ == "__main__":
    main()
