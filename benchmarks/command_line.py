"""Time the command line and the CSV reader beside pandas and scikit-learn.

    python benchmarks/command_line.py DATA_DIRECTORY [--rows 1000000] [--only PART]

DATA_DIRECTORY holds australian.csv, at any depth. The long tables are generated. It needs Linux or
macOS.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

TWINSVM = [sys.executable, "-m", "twinsvm"]
GRID_SEARCH = """
import sys
import pandas as pd
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale
from sklearn.svm import SVC
table = pd.read_csv(sys.argv[1])
grid = {"C": [0.1, 0.3, 1, 3, 10, 100], "gamma": [0.001, 0.01, 0.03, 0.1, 1]}
X, y = scale(table.iloc[:, :-1]), table.iloc[:, -1]
search = GridSearchCV(SVC(), grid, cv=5, n_jobs=1 + (len(y) > 2000)).fit(X, y)
"""
PREDICT = """
import sys
import joblib
import pandas as pd
labels = joblib.load(sys.argv[1]).predict(pd.read_csv(sys.argv[2]).iloc[:, :-1].to_numpy())
pd.DataFrame({"prediction": labels}).to_csv(sys.argv[3], index=False)
"""
DISTINCT_ROWS = 20_000


def run_command(*command: object) -> float:
    """Run a command, and return its peak memory in MB."""
    with tempfile.TemporaryFile() as output:
        process = subprocess.Popen([str(part) for part in command], stdout=output, stderr=output)
        _, status, usage = os.wait4(process.pid, 0)
        process.returncode = os.waitstatus_to_exitcode(status)
        if process.returncode:
            output.seek(0)
            sys.exit(output.read().decode())
    return usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure_best_times(repeats: int, *actions: Callable[[], object]) -> list[float]:
    """Return each action's shortest time, taking them in turn so that they share any noise."""
    times = [float("inf")] * len(actions)
    for _ in range(repeats):
        for index, action in enumerate(actions):
            start = time.perf_counter()
            action()
            times[index] = min(times[index], time.perf_counter() - start)
    return times


def write_table(path: Path, rows: int, *, mixed: bool, decimals: int = 4) -> Path:
    """Write ten features and a label. A mixed table has categories, integers and empty cells."""
    random_generator, lines = random.Random(0), []
    for _ in range(min(rows, DISTINCT_ROWS)):
        x = [random_generator.gauss(0, 1) for _ in range(10)]
        cells = [f"{value:.{decimals}f}" for value in x]
        if mixed:
            cells[5:8] = [
                str(random_generator.randrange(1000)),
                cells[6] * (x[6] > -1),
                str(random_generator.randrange(9)),
            ]
            cells[8:] = [
                random_generator.choice(["north", "south", "east"]),
                f"shop {random_generator.randrange(30)}",
            ]
        lines.append(",".join([*cells, "yes" if x[0] * x[1] + x[2] > 0 else "no"]) + "\n")
    with path.open("w") as file:
        file.write(",".join([*(f"x{number}" for number in range(10)), "label"]) + "\n")
        for start in range(0, rows, len(lines)):
            file.writelines(lines[: rows - start])
    return path


def print_comparison(
    title: str, ours: float, peer: float, unit: str, against: str, target: str
) -> None:
    """Print one comparison."""
    cells = title, f"{ours:.2f} {unit}", f"{peer:.2f} {unit}", against, f"{ours / peer:.2f}", target
    print(f"| {' | '.join(cells)} |", flush=True)


def compare_commands(australian: Path, directory: Path) -> None:
    """Time whole commands beside the scripts that would do their work."""
    times = measure_best_times(
        5, partial(run_command, *TWINSVM, "--help"), partial(run_command, sys.executable, "-c", "")
    )
    print_comparison("--help", *times, "s", "bare Python", "under 0.3 s")

    ours = partial(
        run_command, *TWINSVM, "train", australian, "--report", directory / "report.html"
    )
    times = measure_best_times(
        1, ours, partial(run_command, sys.executable, "-c", GRID_SEARCH, australian)
    )
    print_comparison("train --report, australian", *times, "s", "GridSearchCV(SVC)", "under 3x")

    medium = write_table(directory / "medium.csv", 3000, mixed=False)
    peer_model = directory / "svc.joblib"
    keep = f"import joblib; joblib.dump(search.best_estimator_, {str(peer_model)!r})"
    commands = (
        ("train", "-o", directory / "medium.twinsvm"),
        ("audit", "-o", directory / "audit.csv"),
    )
    *our_times, peer = measure_best_times(
        1,
        *(partial(run_command, *TWINSVM, *command, medium) for command in commands),
        partial(run_command, sys.executable, "-c", GRID_SEARCH + keep, medium),
    )
    for command, seconds in zip(commands, our_times, strict=True):
        print_comparison(f"{command[0]}, 3,000 rows", seconds, peer, "s", "GridSearchCV(SVC)", "")
    for rows, repeats in ((5, 3), (100_000, 1)):
        new, predictions = (
            write_table(directory / "new.csv", rows, mixed=False),
            directory / "out.csv",
        )
        times = measure_best_times(
            repeats,
            partial(
                run_command,
                *TWINSVM,
                "predict",
                directory / "medium.twinsvm",
                new,
                "-o",
                predictions,
            ),
            partial(run_command, sys.executable, "-c", PREDICT, peer_model, new, predictions),
        )
        print_comparison(f"predict, {rows:,} rows", *times, "s", "pandas and SVC", "")


def compare_memory(rows: int, directory: Path) -> None:
    """Measure the peak memory of predict on a long table, and on a tenth of it."""
    model, output = directory / "model.twinsvm", directory / "predictions.csv"
    sizes = (300, rows // 10, rows)
    small, short, long = (write_table(directory / f"{n}.csv", n, mixed=True) for n in sizes)
    run_command(*TWINSVM, "train", small, "-o", model)
    peaks = [
        run_command(*TWINSVM, "predict", model, table, "-o", output) for table in (long, short)
    ]
    print_comparison(f"predict, {rows:,} rows", *peaks, "MB", f"{rows // 10:,} rows", "level")


def compare_reading(rows: int, directory: Path) -> None:
    """Time `load_labelled` beside `pandas.read_csv`."""
    import pandas as pd

    from twinsvm.io.tables import load_labelled

    for kind, mixed, decimals in (
        ("numeric", False, 4),
        ("mixed", True, 4),
        ("16-digit", False, 16),
    ):
        path = write_table(directory / "long.csv", rows, mixed=mixed, decimals=decimals)
        times = measure_best_times(2, partial(load_labelled, path), partial(pd.read_csv, path))
        print_comparison(
            f"read {rows:,} {kind} rows", *times, "s", "pandas.read_csv", "within 1.3x"
        )


def main() -> None:
    """Print every comparison."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--only", choices=["commands", "memory", "reading"])
    arguments = parser.parse_args()
    australian = next(arguments.data.rglob("australian.csv"), None)
    if australian is None:
        parser.error(f"there is no australian.csv under {arguments.data}")
    comparisons = {
        "commands": partial(compare_commands, australian),
        "memory": partial(compare_memory, arguments.rows),
        # Last, since it imports pandas, and a child's peak memory starts from its parent's.
        "reading": partial(compare_reading, arguments.rows),
    }
    print("| task | twinsvm | peer | the peer is | ratio | target |\n" + "| --- " * 6 + "|")
    with tempfile.TemporaryDirectory() as directory:
        for name, compare in comparisons.items():
            if arguments.only in (None, name):
                compare(Path(directory))


if __name__ == "__main__":
    main()
