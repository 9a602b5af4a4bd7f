import gzip
import html
import re
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

import twinsvm
from twinsvm.cli.flags import format_findings
from twinsvm.datasets import load_example

QUICK = ("--model", "iptsvm", "--json")


def test_help_imports_no_numerical_library():
    shown = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "twinsvm", "--help"],
        capture_output=True,
        text=True,
        check=True,
        timeout=60,
    )
    imported = {line.rpartition("|")[2].strip() for line in shown.stderr.splitlines()}
    assert "typer" in imported
    assert not imported & {"numpy", "pandas", "pyarrow", "rich", "sklearn"}
    for name in (
        "train",
        "predict",
        "evaluate",
        "audit",
        "compare",
        "reproduce",
        "inspect",
        "export",
    ):
        assert f"\n  {name} " in shown.stdout


def test_train_writes_report_and_probabilistic_model(command, customers, saved, tmp_path):
    data, model, report = saved(customers), tmp_path / "m.twinsvm", tmp_path / "r.html"
    trained = command("train", data, "--set=cv=2", "-o", model, "--report", report)
    assert trained.status == 0, trained.err
    for fact in ("80 rows", "no (40), yes (40)", "2 numbers", "1 category", "nested"):
        assert fact in trained.out
    assert "The label is the last column, 'churn'" in trained.err
    assert f"twinsvm train {data}" in report.read_text()
    predicted = command("predict", model, data).table
    assert list(predicted) == ["prediction", "probability_no", "probability_yes"]
    expected = twinsvm.load(model).predict_proba(customers)
    np.testing.assert_allclose(predicted.iloc[:, 1:].astype(float), expected, rtol=1e-12)
    assert predicted["prediction"].tolist() == customers["churn"].tolist()
    described = command("inspect", model, "--json").json
    assert (described["rows"], described["features"], described["classes"]) == (80, 3, 2)
    assert described["columns"] == {
        "id": "unused",
        "spend": "number",
        "age": "number",
        "city": "category",
    }
    assert "brier" in command("inspect", model).out


@pytest.mark.parametrize("model", [name.lower() for name in twinsvm.PLAIN_CLASSIFIERS])
def test_train_accepts_each_plain_model(command, saved, model):
    result = command("train", saved(load_example("iris")[::3]), "--model", model, "--json").json
    assert (result["rows"], result["features"], result["classes"]) == (50, 4, 3)
    assert result["model"].lower() == f"{model}()"
    assert result["balanced_accuracy"] > 0.6


@pytest.mark.parametrize("target", ["churn", "spend"])
def test_train_with_landmarks_stores_no_training_rows(command, customers, saved, tmp_path, target):
    options = "--target", target, "--set=n_landmarks=10", "--set=cv=2", "-o", tmp_path / "m"
    assert "which holds no training rows" in command("train", saved(customers), *options).out
    result = command("inspect", tmp_path / "m", "--json").json
    assert (result["parameters"]["n_landmarks"], result["stored_training_rows"]) == (10, 0)


def test_train_scores_held_out_rows(command, saved):
    random = np.random.default_rng(0)
    noise = pd.DataFrame(random.normal(size=(200, 5)), columns=[*"abcde"])
    data = saved(noise.assign(y=random.integers(0, 2, 200)))
    assert (
        command("train", data, *QUICK, "--set", "gamma=20", "--set", "C=100").json["accuracy"]
        < 0.62
    )


def test_train_keeps_groups_in_one_fold(command, saved):
    random, person = np.random.default_rng(0), np.repeat(np.arange(60), 20)
    # One column tells the people apart, and rows of one person are not near copies.
    frame = pd.DataFrame({"height": person + random.random(1200), "who": person, "y": person % 2})
    data, options = saved(frame), (*QUICK, "--set", "gamma=2000")
    assert command("train", data, *options, "--ignore", "who").json["accuracy"] > 0.85
    assert command("train", data, *options, "--group", "who").json["accuracy"] < 0.6


def test_train_passes_settings_and_weights_to_model(command, customers, saved, tmp_path):
    weight, path = np.arange(80) % 3 + 0.5, tmp_path / "m"
    settings = ["--set=C=10", "--set=kernel=linear", "--set=max_iter=None", "--weight=w"]
    result = command("train", saved(customers.assign(w=weight)), *QUICK, *settings, "-o", path).json
    assert (result["target"], result["features"]) == ("churn", 3)
    X, y = customers.drop(columns="churn"), customers["churn"]
    direct = twinsvm.Prepared(twinsvm.IPTSVM(C=10, kernel="linear")).fit(X, y, weight)
    np.testing.assert_allclose(twinsvm.load(path).decision_function(X), direct.decision_function(X))


def test_train_divides_time_limit_among_fits(command, customers, saved, monkeypatch):
    clock, fit = [0.0], twinsvm.AutoSVM.fit

    def use_all_the_time(self, X, y, **others):
        fit(self, X, y, **others)
        clock[0] += self.time_limit
        return self

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(twinsvm.AutoSVM, "fit", use_all_the_time)
    assert command("train", saved(customers[::4]), "--set=cv=2", "--time-limit=100").status == 0
    assert clock[0] == pytest.approx(100)


def test_train_reads_compressed_headerless_stdin(command, customers):
    data = gzip.compress(customers.iloc[:, 1:].to_csv(index=False, header=False).encode())
    assert command("train", "-", *QUICK, stdin=data).json["rows"] == 80


def test_train_drops_id_in_rows_sorted_by_class(command, customers, saved):
    outcome = command("train", saved(customers), "--model", "iptsvm")
    assert "Left out    'id': it looks like an id" in outcome.out


def test_train_drops_and_counts_unlabelled_rows(command, customers, saved):
    labels = customers["churn"].mask(customers.index.isin([4, 50, 70]))
    outcome = command("train", saved(customers.assign(churn=labels)), *QUICK)
    assert outcome.json["rows"] == 77
    assert "no label (3 rows, the first being row 6)" in outcome.err


def test_train_escapes_terminal_control_characters(command, customers, saved):
    outcome = command("train", saved(customers.replace("yes", "\x1b[2J[red]yes")), "--model=iptsvm")
    assert "\\x1b[2J[red]yes (40)" in outcome.out
    assert "\x1b" not in outcome.out + outcome.err


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--target chrun", "t.csv: it has no column 'chrun'"),
        ("--target id --task classification", "t.csv: column 'id' has 80 different values"),
        ("--target spend --model iptsvm", "--task regression"),
        ("--task regression --model iptsvm", "--model auto or ssvr"),
        ("--task classification --model ssvr", "is a regressor"),
        ("--task regression", "column 'churn' has text such as 'no'"),
        ("--target spend --task regression --categorical spend", "Give one of them"),
        ("--target spend --metric f1", "--metric is for classification"),
        ("--target spend --cost 1=2", "--cost is for classification"),
        ("--target spend --positive 1", "--positive is for classification"),
        ("--target spend --threshold 0", "--threshold is for classification"),
        ("--target spend --set class_weight=balanced", "It is for classification"),
        ("--target churn --ignore churn", "cannot be the label"),
        ("--model forest", "one of: auto, gepsvm, iptsvm"),
        ("--set C=1", "another --model"),
        ("--model iptsvm --set c=1", "Did you mean C?"),
        ("--model iptsvm --set C", "NAME=VALUE"),
        ("--model iptsvm --set C=-1", "must be a positive number"),
        ("--model iptsvm --set memory=1", "Raise `memory`"),
        ("--model iptsvm --time-limit 5", "--model auto"),
        ("--time-limit 0", "above 0"),
        ("--metric best", "balanced_accuracy"),
        ("--device tpu", "cpu or cuda"),
        ("--separator ab", "one character"),
        ("--encoding klingon", "--encoding"),
        ("-o nowhere/m.twinsvm", "directory is missing"),
        ("-o .", "is a directory"),
        ("-o same --report same", "two outputs"),
        ("-o ./t.csv", "is an input"),
        ("--report link", "is an input"),
        ("--colour", "No such option"),
    ],
)
def test_train_rejects_invalid_options(
    command, customers, saved, tmp_path, monkeypatch, options, cause
):
    monkeypatch.chdir(tmp_path)
    before = saved(customers).read_bytes()
    (tmp_path / "link").symlink_to("t.csv")
    assert cause in command("train", "t.csv", *options.split()).error
    assert (tmp_path / "t.csv").read_bytes() == before


def generate_loans(size, intercept, slope):
    random = np.random.default_rng(0)
    debt, other = random.normal(size=(2, size))
    bad = random.random(size) < expit(intercept + slope * debt)
    return pd.DataFrame({"debt": debt, "other": other, "status": np.where(bad, "bad", "good")})


def test_train_replaces_accuracy_for_rare_class(command, saved, tmp_path):
    path = tmp_path / "m"
    result = command(
        "train", saved(generate_loans(800, -5, 2.2)), "--set=cv=2", "--json", "-o", path
    ).json
    assert result["accuracy_interval"][0] < result["baseline"]
    metric = result["metric"]
    assert (metric["name"], metric["baseline"], metric["beats_baseline"]) == ("roc_auc", 0.5, True)
    assert metric["value"] == result["roc_auc"] > 0.85
    assert (result["positive"], result["threshold"]) == ("bad", 0.5)
    assert command("inspect", path, "--json").json["metric"] == metric
    assert f"ROC AUC {metric['value']:.3f} (95% interval" in command("inspect", path).out


def test_train_uses_cost_as_primary_metric(command, saved):
    data = generate_loans(300, -1.3, 1.8)
    out = command("train", saved(data), "--set=cv=2", "--cost", "bad=5").out
    assert float(re.search(r"Accuracy +([\d.]+)%", out)[1]) < 100 * np.mean(data.status == "good")
    baseline = f"always predicting 'bad' gets {np.mean(data.status == 'good'):.3f}"
    assert f"{baseline}, so the model is clearly better than the baseline" in out
    assert "majority class" not in out
    assert "'bad' is predicted from a probability of 0.167" in out


def test_train_suggests_alternative_to_unsupported_metric(command, customers, saved):
    assert "Use f1 or" in command("train", saved(customers), "--metric", "recall").error
    assert "Use f1_macro" in command("train", "example:iris", "--metric", "f1").error


def test_findings_match_across_outputs(command, customers, saved, tmp_path):
    model, report = tmp_path / "m", tmp_path / "r.html"
    leaky = customers.assign(ref=[f"c-{i}" for i in range(80)], code=customers["churn"] == "yes")
    leaky.loc[5, ["churn", "code"]] = "yes", True
    leaky = leaky[["ref", "id", "spend", "age", "code", "churn"]]
    outcome = command("train", saved(leaky), *QUICK, "--id=ref", "-o", model, "--report", report)
    notes, page = outcome.json["notes"], report.read_text("utf-8")
    shown = re.findall(r'<(?:p class="caution"|li)>(.*?)</', page)
    printed = [line.partition(": ")[2] for line in outcome.err.splitlines()]
    assert sorted(notes) == sorted(map(html.unescape, shown)) == sorted(printed)
    assert notes == format_findings(twinsvm.load(model).findings_)
    for start in ("Column 'code' shows target leakage", "Column 'id' is left out", "The label is"):
        assert any(note.startswith(start) for note in notes)
    assert (outcome.json["log_loss"], outcome.json["threshold"]) == (None, None)


def test_report_shows_ids_of_suspect_labels(command, customers, saved, tmp_path):
    table = customers.assign(id=[f"{i:04}" for i in range(80)])
    table.loc[5, "churn"] = "yes"
    command("train", saved(table), *QUICK, "--id=id", "--report", tmp_path / "r.html")
    assert '>7</td><td class="text">0005<' in (tmp_path / "r.html").read_text("utf-8")


def test_train_rejects_missing_file_or_example(command):
    assert "nothing.csv: No such file" in command("train", "nothing.csv").error
    assert "iris" in command("train", "example:nothing").error


def test_train_failure_preserves_both_outputs(command, customers, saved, tmp_path, monkeypatch):
    def full_disk(model, path):
        raise OSError(28, "No space left on device", str(path))

    outputs = [tmp_path / "m", tmp_path / "r.html"]
    for path in outputs:
        path.write_text("earlier")
    monkeypatch.setattr(twinsvm, "save", full_disk, raising=False)
    outcome = command("train", saved(customers), *QUICK, "-o", outputs[0], "--report", outputs[1])
    assert "No space" in outcome.error
    assert [path.read_text() for path in outputs] == ["earlier"] * 2
    assert len(list(tmp_path.iterdir())) == 3


def test_train_on_cluster_matches_local_result(command, customers, saved):
    distributed = pytest.importorskip("distributed")
    data = saved(customers.assign(spend=customers["spend"] + customers["age"] / 5))
    with distributed.LocalCluster(n_workers=1, processes=False, dashboard_address=None) as cluster:
        remote = ("--scheduler", cluster.scheduler_address)
        assert command("train", data, *QUICK, *remote).json == command("train", data, *QUICK).json
        assert cluster.workers[0].state.executed_count == 3  # The shared data, and two fits.
        assert len(command("audit", data, "--set=cv=2", *remote).table) == 80
        assert cluster.workers[0].state.executed_count == 3  # AutoSVM sends only local fits.


def test_categorical_option_accepts_many_numeric_codes(command, saved, tmp_path):
    frame = pd.DataFrame({"zip": np.arange(200) % 25 + 100, "x": np.arange(200) / 7})
    data, path = saved(frame.assign(y=frame["zip"] % 2)), tmp_path / "m"
    assert command("train", data, *QUICK, "--categorical=zip", "-o", path).json["accuracy"] > 0.95
    assert command("inspect", path, "--json").json["columns"]["zip"] == "category"
    assert command("evaluate", path, data, "--json").json["accuracy"] == 1
