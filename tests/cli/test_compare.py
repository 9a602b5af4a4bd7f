import ast
import subprocess
import sys

import pandas as pd
import pytest

from twinsvm.cli import main
from twinsvm.datasets import load_example

FAST = ["--folds", "2", "--inner-folds", "2", "--jobs", "1"]


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", sys.path.copy())

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["compare", *FAST, *arguments])
        return stop.value.code, *capsys.readouterr()

    return run


def test_compare_reads_files_and_resumes(run, tmp_path):
    load_example("iris").iloc[:, ::-1].to_csv("flowers.csv", sep=";", index=False)
    arguments = ["flowers.csv", "--target", "species", "--models", "lstsvm,svc,gaussiannb"]
    arguments += ["--kernel", "linear", "--noise", "0.1", "-o", "out"]
    status, out, _ = run(*arguments)
    assert status == 0
    assert "10% of each class" in " ".join(out.split())
    scores = pd.read_csv("out/scores.csv")
    assert scores.model.tolist() == ["LSTSVM", "SVC", "GaussianNB"] * 2
    assert scores.score.min() > 0.7
    assert not scores.parameters.str.contains("gamma").any()
    assert {path.suffix for path in tmp_path.glob("out/results.*")} == {".md", ".tex", ".html"}
    assert run(*arguments)[1] == out
    assert pd.read_csv("out/scores.csv").fit_seconds.equals(scores.fit_seconds)


def test_compare_reports_failed_model_and_keeps_others(run):
    status, out, _ = run("example:wine", "--models", "multinomialnb,gaussiannb", "-o", "out")
    assert status == 1
    assert "Failed: MultinomialNB on wine" in out
    assert pd.read_csv("out/summary.csv").set_index("model")["mean"]["GaussianNB"] > 0.9


def test_compare_never_overwrites_input(run):
    load_example("iris").to_csv("scores.csv", index=False)
    status, _, err = run("scores.csv", "-o", ".")
    assert (status, len(pd.read_csv("scores.csv"))) == (2, 150)
    assert "is an input" in err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["absent.csv"], "absent.csv"),
        (["example:iris", "--models", "svm"], "no model 'svm'"),
        (["example:iris", "--models", "absent:Model"], "cannot be imported"),
        (["example:iris", "--metric", "acc"], "'acc'"),
        (["example:iris", "--device", "gpu"], "cpu or cuda"),
        (["example:iris", "--kernel", "gauss"], "'kernel'"),
        (["example:iris", "--noise", "10,20"], "between 0 and 1"),
        (["example:iris", "--noise", "some"], "--noise takes"),
        (["example:iris", "--grid", "C"], "NAME=A,B"),
        (["example:iris", "--grid", "tau=1"], "'tau' is not a parameter"),
        (["example:iris", "--grid", "forest.C=1"], "no model 'forest'"),
        (["example:iris", "--grid", "C=1,-1"], "'C' parameter"),
    ],
)
def test_compare_rejects_invalid_options(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert message in err


def test_compare_reports_missing_gpu(command, monkeypatch):
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "needs CuPy" in command("compare", "example:iris", "--device", "cuda").error


def test_compare_tabulates_and_plots_noise_levels(run, tmp_path):
    models = ["--models", "gaussiannb,kneighborsclassifier"]
    status, out, _ = run("example:iris", *models, "--noise", "0.4,0", "--noise", "0.2", "-o", "out")
    assert status == 0
    summary = pd.read_csv("out/summary.csv").set_index(["model", "noise"])["mean"]
    assert summary["GaussianNB"].index.tolist() == [0, 0.2, 0.4]
    assert summary["KNeighborsClassifier", 0.4] < summary["KNeighborsClassifier", 0] - 0.1
    line = next(line for line in out.splitlines() if line.startswith("40% "))
    assert f"{100 * summary['GaussianNB', 0.4]:.2f}" in line
    assert (tmp_path / "out/noise.png").read_bytes().startswith(b"\x89PNG")


def read_selected_parameters(model):
    scores = pd.read_csv("out/scores.csv")
    return [ast.literal_eval(text) for text in scores.parameters[scores.model == model]]


def test_grid_option_replaces_named_parameters(run):
    grid = ["svc.C=7", "C=3,5", "n_neighbors=2,4", "weights=distance", "alpha=0.3", "svc.gamma=1"]
    options = [part for text in grid for part in ("--grid", text)]
    models = "lstsvm,svc,kneighborsclassifier"
    assert run("example:iris", "--models", models, *options, "-o", "out")[0] == 0
    for chosen in read_selected_parameters("LSTSVM"):
        assert chosen["C"] in (3, 5)
        assert chosen.keys() == {"C", "gamma", "alpha"}
    assert [chosen["C"] for chosen in read_selected_parameters("SVC")] == [7, 7]
    assert read_selected_parameters("KNeighborsClassifier")[0]["weights"] == "distance"


OWN_MODEL = """
from twinsvm import LSTSVM
from twinsvm.models.parameters import parameters

@parameters
class Model(LSTSVM):
    tau: float = 0.5
    rho: float = 2.0
    tuning_grid = {"C": [3], "gamma": [0.2], "alpha": ()}
"""


def test_compare_workers_import_model_from_working_directory(tmp_path):
    (tmp_path / "mine.py").write_text(OWN_MODEL)
    (tmp_path / "rich.py").write_text("raise SystemExit('a local file hid a library')")
    arguments = ["compare", "example:iris", *FAST, "--jobs", "2", "--models", "mine:Model"]
    # Like the installed command, -P keeps the current directory off the path.
    command = [sys.executable, "-P", "-m", "twinsvm", *arguments, "--grid", "Model.tau=1,2"]
    done = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "Model: these parameters were not tuned: rho=2.0." in " ".join(done.stdout.split())


def test_compare_reports_error_in_user_module(run, tmp_path):
    (tmp_path / "unfinished.py").write_text("class Model(")
    status, _, err = run("example:iris", "--models", "unfinished.py:Model")
    assert status == 2
    assert "SyntaxError" in err
