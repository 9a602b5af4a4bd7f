"""How a command ends when it does not succeed."""

import os
import pickle
import signal
import sys

import joblib
import numpy as np
import pandas as pd
import pytest

from twinsvm import IPTSVM
from twinsvm.cli.failures import report_error
from twinsvm.cli.models import check_device
from twinsvm.io import writers
from twinsvm.io.readers import delimited
from twinsvm.runtime.messages import InputError, Option


@pytest.mark.parametrize(
    "bug",
    [
        lambda *_: np.ones(2) + np.ones(3),
        lambda *_: pd.DataFrame({"a": [1], "b": [1, 2]}),
        lambda *_: {}["absent"],
    ],
)
@pytest.mark.parametrize(
    ("module", "name"), [(delimited, "detect_layout"), (writers, "escape_formulas")]
)
def test_bug_exits_with_status_1_and_traceback(
    command, customer_model, monkeypatch, module, name, bug
):
    monkeypatch.setattr(module, name, bug)
    outcome = command("predict", customer_model, customer_model.with_name("t.csv"))
    assert outcome.status == 1
    assert "Traceback" in outcome.err
    assert "bug in twinsvm" in outcome.err
    assert "damaged" not in outcome.err


@pytest.mark.parametrize(
    ("action", "expected_status"),
    [
        (lambda: check_device("abacus"), 2),
        (lambda: IPTSVM().fit([[np.nan], [1]], [0, 1]), 2),
        (lambda: joblib.Parallel(2)([joblib.delayed(check_device)("abacus")]), 2),
        (lambda: joblib.Parallel(2)([joblib.delayed(int)("abacus")]), 1),
        (lambda: writers.write_csv(pd.DataFrame(), "a\0b"), 1),
    ],
)
def test_input_error_is_distinguished_from_bug(action, expected_status):
    with pytest.raises(ValueError, match=r".") as caught:
        action()
    assert report_error(caught.value) == expected_status


def test_input_error_spells_options_as_flags_after_pickling(capsys):
    column = "{x}"
    error = InputError(t"Column {column!r} repeats. Set {Option('groups')}.")
    assert str(error) == "Column '{x}' repeats. Set `groups`."
    report_error(pickle.loads(pickle.dumps(error)))
    assert capsys.readouterr().err == "Error: Column '{x}' repeats. Set --group.\n"


@pytest.mark.skipif(sys.platform == "win32", reason="Windows ends a process without a signal.")
def test_sigterm_leaves_no_partial_file(command, customer_model, tmp_path, monkeypatch):
    def terminate(value):
        assert len(list(tmp_path.iterdir())) == 1
        assert signal.getsignal(signal.SIGTERM) != signal.SIG_DFL
        os.kill(os.getpid(), signal.SIGTERM)

    monkeypatch.setattr(writers, "escape_formulas", terminate)
    table = customer_model.with_name("t.csv")
    outcome = command("predict", customer_model, table, "-o", tmp_path / "out.csv")
    assert outcome.status == 128 + signal.SIGTERM
    assert not list(tmp_path.iterdir())
    assert signal.getsignal(signal.SIGTERM) == signal.SIG_DFL


def test_predict_outputs_row_for_empty_row(command, customer_model):
    rows = b"id,spend,age,city\n1,-4,30,New York\n,,,\n\n3,4,30,New York\n"
    table = command("predict", customer_model, "-", "--id", "id", stdin=rows).table
    assert table["id"].tolist() == ["1", "", "3"]
    assert table["prediction"].tolist()[::2] == ["no", "yes"]
