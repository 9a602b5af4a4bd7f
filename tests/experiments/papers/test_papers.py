from urllib.error import URLError

import numpy as np
import pandas as pd
import pytest
from sklearn.model_selection import ParameterGrid
from sklearn.utils import Bunch

from twinsvm.experiments.papers import iptsvm as paper_iptsvm
from twinsvm.experiments.papers import rssvm as paper_rssvm
from twinsvm.experiments.papers.datasets import DatasetSource, concatenate_holdouts
from twinsvm.experiments.papers.reproduction import Reproduction, split_datasets
from twinsvm.experiments.tuning import Neighbourhood


@pytest.fixture
def openml(monkeypatch):
    """Serve tables by id in place of the network."""
    served = {}

    def fetch(*, data_id, as_frame):
        if data_id not in served:
            raise URLError("no route")
        name, frame = served[data_id]
        target = pd.Series(["b", "a", "a"] * (len(frame) // 3), dtype="category")
        return Bunch(data=frame, target=target, details={"name": name})

    monkeypatch.setattr("sklearn.datasets.fetch_openml", fetch)
    return served


def test_download_encodes_columns_as_numbers(openml):
    openml[56] = "vote", pd.DataFrame([["y"] * 16, ["n"] * 16, [None] * 16] * 145, dtype="category")
    heart = pd.DataFrame(np.tile([[5.0], [5.0], [7.0]], (101, 13)))
    heart.loc[2, 0] = np.nan
    heart[1] = pd.Categorical(["male", None, "female"] + ["male"] * 300, ["female", "male"])
    heart[2] = pd.Categorical(["10", "2", "3"] * 101)
    openml[49] = "heart-c", heart
    found = DatasetSource(None, True, []).load_public_datasets(["House votes", "Heart-c", "Monk3"])
    assert found["House votes"][0][:3, 0].tolist() == [1, -1, 0]
    assert found["Heart-c"][0][:3, :3].T.tolist() == [[5, 5, 5], [1, 1, 0], [10, 2, 3]]
    assert found["Heart-c"][1][:3].tolist() == [1, 0, 0]


@pytest.mark.parametrize(("name", "shape"), [("iris", (270, 13)), ("heart-statlog", (270, 12))])
def test_download_rejects_mismatched_dataset(openml, name, shape):
    openml[53] = name, pd.DataFrame(np.ones(shape))
    with pytest.raises(ValueError, match="not Heart-Statlog"):
        DatasetSource(None, True, []).load_public_datasets(["Heart-Statlog"])


def test_download_is_opt_in_and_reports_failure(openml):
    notes = []
    assert list(DatasetSource(None, False, notes).load_public_datasets(["Sonar", "Monk3"])) == [
        "Monk3"
    ]
    assert "Skipped: Sonar (sonar.csv)" in notes[0]
    with pytest.raises(OSError, match=r"Sonar could not be downloaded.*data directory"):
        DatasetSource(None, True, notes).load_public_datasets(["Sonar"])


def test_dataset_file_with_wrong_shape_is_rejected(tmp_path):
    pd.DataFrame(np.ones((208, 61))).to_csv(tmp_path / "sonar.csv", header=False, index=False)
    with pytest.raises(ValueError, match=r"sonar.csv must have a header.*has 207 rows"):
        DatasetSource(tmp_path, False, []).load_public_datasets(["Sonar"])


def test_holdouts_keep_draws_separate():
    draws = [[(np.full((n, 1), n), np.zeros(n)) for n in sizes] for sizes in ((2, 3), (4, 5))]
    X, _, _, splits = concatenate_holdouts(draws)
    seen = [[X[rows, 0].tolist() for rows in repeat[0]] for repeat in splits]
    assert seen == [[[2] * 2, [3] * 3], [[4] * 4, [5] * 5]]


@pytest.mark.parametrize("effort", ["quick", "coarse", "staged", "full"])
@pytest.mark.parametrize("model", paper_iptsvm.MODELS)
def test_searches_use_only_published_grid(model, effort):
    for grid in paper_iptsvm.build_grids(model, "rbf", effort):
        for name, axis in grid.items():
            values = np.array(axis.values if isinstance(axis, Neighbourhood) else axis)
            steps = values * 20 if name == "epsilon" else np.log2(values)
            assert set(steps.round(9)) <= set(range(1, 11) if name == "epsilon" else range(-8, 9))


def test_full_search_covers_published_grid():
    assert len(ParameterGrid(paper_iptsvm.build_grids("IPTSVM", "rbf", "full"))) == 17**3 * 10


def test_published_columns_match_published_means():
    means = [np.mean(list(table.values()), axis=0) for table in paper_iptsvm._PUBLISHED.values()]
    published = [[85.25, 84.80, 85.37, 85.46], [88.90, 88.67, 89.19, 89.23]]
    np.testing.assert_allclose(means, published, atol=0.011)


def test_staged_search_reports_selection_score():
    run = Reproduction(parts=["rbf"], models=["ptsvm"], repeats=1)
    with pytest.MonkeyPatch.context() as patch:
        X = np.random.default_rng(0).normal(size=(40, 2))
        patch.setattr(
            DatasetSource,
            "load_public_datasets",
            lambda self, names: {"Sonar": (X, np.arange(40) % 2)},
        )
        patch.setattr(paper_iptsvm, "get_powers_of_two", lambda *_: (1.0, 2.0))
        paper_iptsvm.run_experiments(run)
    scores = run.results["Table 3"].scores
    assert len(scores) == 10
    assert scores.score.mean() == pytest.approx(scores.tuning_score.iloc[0])


@pytest.mark.parametrize("effort", ["quick", "staged", "full"])
def test_ssvm_and_rssvm_share_search(effort):
    models = paper_rssvm._build_models(Reproduction(effort=effort), paper_rssvm.MODELS)
    for model in models.values():
        grids = [{k: v for k, v in grid.items() if k != "theta"} for grid in model.grids]
        assert grids == models["SSVM"].grids


def test_sensitivity_analysis_scales_ripley_both_ways(monkeypatch):
    X = np.random.default_rng(0).normal(size=(400, 2))
    y = (X[:, 0] > 0).astype(int)
    X[-1, 0], y[-1] = 100, 1  # Squeezes the other test rows if they are scaled by their own range.
    ripley = concatenate_holdouts([((X[:60], y[:60]), (X[60:], y[60:]))])
    monkeypatch.setattr(DatasetSource, "load_ripley", lambda self: (ripley, False))
    monkeypatch.setattr(
        DatasetSource, "load_public_datasets", lambda self, names: {"Sonar": (X[:30], y[:30])}
    )
    monkeypatch.setattr(
        "twinsvm.experiments.papers.iptsvm_sensitivity.get_powers_of_two", lambda *_: (1.0,)
    )
    monkeypatch.setattr(
        "twinsvm.experiments.papers.iptsvm_sensitivity.split_datasets",
        lambda sets, _, seeds: split_datasets(sets, 2, seeds),
    )
    monkeypatch.setattr(paper_iptsvm, "build_grids", lambda *_: [{"C": (1.0,)}])
    run = Reproduction(parts=["gaps"], effort="quick")
    document = paper_iptsvm.run_experiments(run)
    assert (len(document.tables), document.failures) == (4, [])
    together, apart = run.results["Ripley, test rows scaled to [0, 1]"].means.IPTSVM
    assert apart < 0.6 < 0.85 < together
