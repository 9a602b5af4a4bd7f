"""What a new process has to load, or to compile."""

import json
import os
import subprocess
import sys

import numpy as np
import pandas as pd
from samples import generate_blobs

import twinsvm
from twinsvm import IPTSVM, AutoSVM, AutoSVR, Prepared

PREDICT_EACH = """
import contextlib, json, shlex, sys
from twinsvm.cli import main
for arguments in sys.argv[1:]:
    with contextlib.suppress(SystemExit):
        main(["predict", *shlex.split(arguments), "-o", arguments.split()[0] + ".csv"])
    print(json.dumps(list(sys.modules)))
"""


def test_small_prediction_imports_no_compiler_or_training_code(tmp_path):
    X, y = generate_blobs(60, n_classes=3, n_columns=3)
    table = pd.DataFrame(X, columns=[*"abc"])
    table[:5].to_csv(tmp_path / "five.csv", index=False, sep=";")
    table[:1].to_csv(tmp_path / "one.csv", index=False, sep=";")
    models = {
        "svm five.csv": AutoSVM(cv=2).fit(table, y),
        "svr five.csv --interval 0.9": AutoSVR(cv=2).fit(table, X.sum(axis=1) + y),
        "rbf five.csv": Prepared(IPTSVM()).fit(table, y),
        "laplacian one.csv": Prepared(IPTSVM(kernel="laplacian")).fit(table, y),
    }
    for arguments, model in models.items():
        twinsvm.save(model, tmp_path / arguments.split()[0])
    command = [sys.executable, "-c", PREDICT_EACH, *models]
    run = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, check=True)
    _, after_automatic, _, after_all = (set(json.loads(line)) for line in run.stdout.splitlines())
    assert "twinsvm.auto.estimators.regressor" in after_automatic
    assert not after_automatic & {"twinsvm.search", "twinsvm.training", "twinsvm.models.base"}
    assert not after_all & {"numba", "clevercsv", "matplotlib", "onnx", "twinsvm.auto.assessment"}
    for arguments, model in models.items():
        expected = model.predict(table[: 5 if "five" in arguments else 1])
        predicted = pd.read_csv(tmp_path / f"{arguments.split()[0]}.csv")["prediction"]
        np.testing.assert_allclose(predicted, expected, rtol=1e-6)


def test_compile_requires_writable_cache():
    environment = os.environ | {"NUMBA_CACHE_LOCATOR_CLASSES": "IPythonCacheLocator"}
    command = [sys.executable, "-m", "twinsvm", "compile"]
    run = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert run.returncode == 2
    assert "NUMBA_CACHE_DIR" in run.stderr
