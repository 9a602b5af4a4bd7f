import io
import json
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple

import numpy as np
import pandas as pd
import pytest

from twinsvm.cli import main


class Terminal(io.BytesIO):
    def isatty(self):
        return True


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    @property
    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out)

    @property
    def table(self):
        assert self.status == 0, self.err
        return pd.read_csv(io.StringIO(self.out), dtype=str, keep_default_na=False)

    @property
    def error(self):
        """The single message of an input error."""
        errors = [line for line in self.err.splitlines() if line.startswith("Error: ")]
        assert (self.status, len(errors)) == (2, 1), self.err
        return errors[0]


@pytest.fixture(scope="session")
def command():
    """Run the command line in this process."""

    def command(*arguments, stdin=b"", terminal=False):
        out = io.TextIOWrapper(Terminal() if terminal else io.BytesIO(), "utf-8")
        err = io.StringIO()
        with pytest.MonkeyPatch.context() as patch, redirect_stdout(out), redirect_stderr(err):
            patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(stdin)))
            with pytest.raises(SystemExit) as stop:
                main([str(argument) for argument in arguments])
        out.flush()
        return Outcome(stop.value.code, out.buffer.getvalue().decode(), err.getvalue())

    return command


@pytest.fixture(scope="session")
def customers():
    """A table, sorted by class, whose label follows from `spend`."""
    random, count = np.random.default_rng(0), 80
    spend = np.sort(np.r_[random.normal(-3, 1, count // 2), random.normal(3, 1, count // 2)])
    return pd.DataFrame(
        {
            "id": np.arange(count) + 1,
            "spend": spend.round(2),
            "age": random.integers(18, 80, count),
            "city": random.choice(["Zürich", "New York"], count),
            "churn": np.where(spend > 0, "yes", "no"),
        }
    )


@pytest.fixture(scope="session")
def customer_model(command, customers, tmp_path_factory):
    directory = tmp_path_factory.mktemp("customers")
    customers.to_csv(directory / "t.csv", index=False)
    outcome = command(
        "train", directory / "t.csv", "--model", "iptsvm", "-o", directory / "m.twinsvm"
    )
    assert outcome.status == 0, outcome.err
    return directory / "m.twinsvm"


@pytest.fixture
def saved(tmp_path):
    """Write a DataFrame as CSV, and return its path."""

    def saved(frame, name="t.csv", **options):
        frame.to_csv(tmp_path / name, index=False, **options)
        return tmp_path / name

    return saved
