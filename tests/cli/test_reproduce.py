import pandas as pd
import pytest

from twinsvm.cli import main
from twinsvm.datasets import make_ripley


@pytest.fixture
def run(capsys, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main(["reproduce", *arguments, "--quick", "--jobs", "1"])
        out, err = capsys.readouterr()
        return stop.value.code, " ".join(out.split()), err

    return run


def test_reproduce_iptsvm_lists_skipped_datasets(run, tmp_path):
    status, out, _ = run("iptsvm", "--models", "iptsvm,svc", "-o", "out")
    assert status == 0
    assert "Skipped: Australian (australian.csv)" in out
    assert "[98.23]" in out
    assert "[85.50]" not in out
    means = pd.read_csv("out/summary.csv").set_index(["experiment", "model"])["mean"]
    assert means["Table 3", "IPTSVM"] > 0.95 > means["Table 2", "IPTSVM"]
    assert means["Nested, RBF kernel", "SVC"] > 0.95
    assert (tmp_path / "out/iptsvm-epsilon.png").exists()


def test_reproduce_reads_data_directory(run):
    for name, rows in (("train", 250), ("test", 1000)):
        X, y = make_ripley(rows, random_state=rows)
        swapped = y if name == "train" else 1 - y
        pd.DataFrame(X).assign(label=swapped).to_csv(f"ripley_{name}.csv", index=False)
    status, out, _ = run(
        "iptsvm", "--data", ".", "--parts", "ripley", "--models", "tbsvm", "-o", "o"
    )
    assert status == 0
    assert "[85.10]" in out
    assert pd.read_csv("o/scores.csv").score.item() < 0.2


def test_reproduce_rssvm_runs_all_potentials_and_protocols(run, tmp_path):
    status, out, _ = run("rssvm", "--repeats", "1", "-o", "out")
    assert status == 0
    assert "[99.00]" in out
    scores = pd.read_csv("out/scores.csv")
    assert set(scores.model) == {"SSVM", "RSSVM", "Fair", "Log-cosh", "Welsch"}
    moons = scores.query("dataset == 'Two-Moon'")
    assert moons.train_score.mean() < 0.85 < 0.95 < moons.score.mean()
    assert scores.query("dataset == 'Iris'").train_rows.tolist() == [75] * 4
    assert (tmp_path / "out/rssvm-boundaries.png").exists()


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["iptsvm", "--data", "absent"], "absent is not a directory"),
        (["iptsvm", "--data", ".", "--download"], "not both"),
        (["iptsvm", "--full"], "not both"),
        (["rssvm", "--parts", "rbf"], "Choose from synthetic, public"),
        (["rssvm", "--parts", "public", "--models", "fair"], "none of the chosen models"),
        (["twsvm"], "'twsvm' is not one of"),
    ],
)
def test_reproduce_rejects_invalid_options(run, arguments, message):
    status, out, err = run(*arguments)
    assert (status, out) == (2, "")
    assert message in err
