import importlib
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from scipy import sparse, stats
from sklearn.datasets import load_iris, load_wine
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression
from sklearn.model_selection import GridSearchCV, StratifiedKFold, cross_val_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from twinsvm import IPTSVM, LSTSVM, compare
from twinsvm.auto.data.splitters import build_stratified_folds
from twinsvm.datasets import make_ripley
from twinsvm.experiments.catalogue import resolve_models
from twinsvm.experiments.comparison import get_dataset_names
from twinsvm.experiments.trials import Data
from twinsvm.experiments.tuning import GammaMultiples, Neighbourhood, Tuned
from twinsvm.models.parameters import parameters

RIPLEY = {"ripley": make_ripley(60, random_state=0)}
NUMBERED = {"numbered": (np.arange(60.0)[:, None], np.arange(60) % 2)}


class Spy(DummyClassifier):
    fits: ClassVar[list] = []
    stop: ClassVar[tuple] = (None, None)

    def fit(self, X, y):
        if len(Spy.fits) == Spy.stop[0]:
            Spy.stop, error = (None, None), Spy.stop[1]
            raise error
        Spy.fits.append((X[:, 0].astype(int), y))
        return super().fit(X, y)


@pytest.fixture(autouse=True)
def _reset_call_log():
    Spy.fits, Spy.stop = [], (None, None)


@pytest.mark.parametrize("model", [SVC(), LSTSVM()])
def test_nested_scores_match_explicit_loop(model):
    (X, y), grid = make_ripley(90, random_state=1), {"C": [0.1, 10], "gamma": [0.01, 1, 100]}
    splits, expected = list(StratifiedKFold(3).split(X, y)), []
    for train, test in splits:
        scale = StandardScaler().fit(X[train]).transform
        search = GridSearchCV(model, grid, cv=build_stratified_folds(y[train], 4))
        expected.append(search.fit(scale(X[train]), y[train]).score(scale(X[test]), y[test]))
    data = {"d": Data(X, y, splits=[splits])}
    result = compare([(model, grid)], data, inner_cv=4, prepare="standardise")
    assert result.scores.score.tolist() == pytest.approx(expected)


def test_flat_score_equals_search_score():
    (X, y), grid = RIPLEY["ripley"], {"C": [0.1, 10], "gamma": [0.01, 1, 100]}
    splits = list(StratifiedKFold(3).split(X, y))
    result = compare(
        [(SVC(), grid)], {"d": Data(X, y, splits=[splits])}, nested=False, prepare=None
    )
    best = GridSearchCV(SVC(), grid, cv=splits).fit(X, y).best_score_
    assert result.means.iloc[0, 0] == pytest.approx(best)
    assert "optimistic" in str(result)


def test_tuning_excludes_test_rows():
    compare([(Spy(), {"strategy": ["prior"]})], NUMBERED, cv=3, inner_cv=2, prepare=None)
    rows = [set(seen) for seen, _ in Spy.fits]
    assert [len(seen) for seen in rows] == [20, 20, 40] * 3
    for first in (0, 3, 6):
        assert rows[first] | rows[first + 1] == rows[first + 2]


def test_models_share_folds_and_label_noise():
    def zeros_agree(model, X, y):
        return float(np.mean(y == X[:, 0] % 2))

    models = {"a": Spy(), "b": Spy()}
    result = compare(models, NUMBERED, cv=3, noise=0.25, prepare=None, scoring=zeros_agree)
    assert set(result.scores.score) == {1.0}
    assert set(result.scores.train_score) == {0.75}
    np.testing.assert_array_equal(Spy.fits[::2], Spy.fits[1::2])


def test_folds_keep_groups_and_duplicates_together():
    random = np.random.default_rng(0)
    X, y = np.tile(random.random((60, 5)), (2, 1)), np.tile(random.integers(2, size=60), 2)
    nearest = [KNeighborsClassifier(1)]
    result = compare(nearest, {"twice": (X, y)}, cv=5)
    assert result.means.iloc[0, 0] < 0.7
    assert "repeat an earlier row: 60. Identical rows were kept in one fold" in result.notes[0]
    # A group's rows lie along a line, so that they are neighbours and yet not near copies.
    groups = np.repeat(np.arange(20), 40)
    X, y = (groups + random.random(800))[:, None], groups % 2
    means = compare(nearest, {"loose": (X, y), "held": (X, y, groups)}, cv=5).means
    assert means.iloc[1, 0] < 0.7 < means.iloc[0, 0]


def test_t_tests_pair_folds():
    X, y = load_wine(return_X_y=True)
    splits = list(StratifiedKFold(5).split(X, y))
    models = {"bayes": GaussianNB(), "near": KNeighborsClassifier(), "same": GaussianNB()}
    result = compare(models, {"wine": Data(X, y, splits=[splits])}, prepare=None)
    a, b = (cross_val_score(models[name], X, y, cv=splits) for name in ("bayes", "near"))
    plain, test = stats.ttest_rel(a, b), result.t_tests().iloc[0]
    shrunk = plain.statistic / np.sqrt(1 + 5 / 4)
    assert (test.difference, test.p) == pytest.approx((a.mean() - b.mean(), plain.pvalue))
    assert test.p_corrected == pytest.approx(2 * stats.t.sf(shrunk, 4))
    assert result.table("score", "std").loc["wine", "near"] == pytest.approx(b.std(ddof=1))
    assert result.win_tie_loss().to_numpy().tolist() == [[1, 0, 0], [0, 1, 0]]
    assert result.win_tie_loss("near", significant=True).loc["bayes"].tolist() == [0, 0, 1]


def test_resume_continues_interrupted_run(tmp_path):
    Spy.stop = (3, KeyboardInterrupt())
    with pytest.raises(KeyboardInterrupt):
        compare([Spy()], NUMBERED, cv=5, resume=tmp_path)
    assert len(compare([Spy()], NUMBERED, cv=5, resume=tmp_path).scores.score.dropna()) == 5
    assert len(Spy.fits) == 5


@pytest.mark.parametrize(
    "change",
    [
        {"noise": 0.1},
        {"random_state": 1},
        {"scoring": "f1"},
        {"models": [Spy(strategy="most_frequent")]},
        {"datasets": {"numbered": (NUMBERED["numbered"][0] ** 2, NUMBERED["numbered"][1])}},
    ],
)
def test_resume_discards_changed_trials(tmp_path, change):
    settings = {"models": [Spy()], "datasets": NUMBERED, "cv": 2, "resume": tmp_path}
    compare(**settings | {"prepare": None})
    compare(**settings | {"prepare": None} | change)
    assert len(Spy.fits) == 4


def test_resume_detects_edited_user_model(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    source = (
        "from sklearn.naive_bayes import GaussianNB\n"
        "class Mine(GaussianNB):\n"
        "    def predict(self, X): return {}super().predict(X)\n"
    )
    means = []
    for edit in ("", "1 - "):
        (tmp_path / "edited_model.py").write_text(source.format(edit))
        importlib.reload(importlib.import_module("edited_model"))
        means.append(compare(["edited_model:Mine"], RIPLEY, cv=2, resume=tmp_path).means.iloc[0, 0])
    assert means[0] == pytest.approx(1 - means[1])
    assert means[0] > 0.7


def test_failed_fold_is_isolated_and_retried(tmp_path):
    Spy.stop = (1, RuntimeError("boom"))
    arguments = [Spy(), GaussianNB()], RIPLEY | NUMBERED
    result = compare(*arguments, cv=3, resume=tmp_path)
    assert result.means.isna().to_numpy().tolist() == [[True, False], [False, False]]
    assert result.t_tests().dataset.tolist() == ["numbered"]
    assert "Failed: Spy on ripley (folds: 1). RuntimeError: boom" in str(result)
    assert compare(*arguments, cv=3, resume=tmp_path).failures.empty
    assert len(Spy.fits) == 6


def test_parallel_scores_equal_serial_scores():
    distributed = pytest.importorskip("distributed")
    arguments = [("lstsvm", {"C": [0.1, 10]}), "GaussianNB"], RIPLEY
    serial = compare(*arguments, cv=3, noise=0.1).scores.score.tolist()
    assert compare(*arguments, cv=3, noise=0.1, n_jobs=2).scores.score.tolist() == serial
    options = {"processes": False, "threads_per_worker": 1, "dashboard_address": None}
    with distributed.Client(n_workers=1, **options) as client:
        assert compare(*arguments, cv=3, noise=0.1).scores.score.tolist() == serial
        assert client.cluster.workers[0].state.executed_count == 7  # The shared data, 6 trials.


def test_compare_accepts_raw_sparse_and_small_class_data():
    X, y = load_iris(return_X_y=True)
    table = pd.DataFrame({"petal": np.where(np.arange(150) % 9, X[:, 2], np.nan)})
    table["kind"] = np.array(["x", "y", "z"])[y]
    labels = np.array(["a", "b", "c"], dtype=object)[y]
    labels[0] = "lonely"
    sets = {"table": (table, labels), "sparse": (sparse.csc_array(X), y)}
    result = compare([("lstsvm", {"C": [1, 10]})], sets, cv=2, inner_cv=2)
    assert (result.means > 0.9).all(axis=None)
    assert any("too small to hold out (1)" in note for note in result.notes)


def test_default_search_keeps_user_parameters():
    found = resolve_models(
        {"a": IPTSVM(C=3, epsilon=0.1), "b": SVC(kernel="linear"), "c": (SVC(), {})}
    )
    keys = {name: [list(grid) for grid in model.grids] for name, model in found.items()}
    assert keys == {"a": [["gamma"], ["C_own"]], "b": [["C"]], "c": []}


def create_model_with_grid(grid, **settings):
    @parameters
    class Mine(LSTSVM):
        tau: float = 0.5
        tuning_grid = grid

    return Mine(**settings)


def test_tuning_grid_declares_search():
    grid = {"tau": np.array([1, 2]), "C": [5], "alpha": ()}
    first, second = resolve_models([create_model_with_grid(grid, kernel="linear")])["Mine"].grids
    assert (first, second) == ({"C": (5,)}, {"tau": (1, 2)})
    assert resolve_models([create_model_with_grid(grid, tau=3)])[
        "Mine"
    ].get_searched_parameters() == {
        "C",
        "gamma",
    }

    class Neighbours(KNeighborsClassifier):
        tuning_grid: ClassVar = {"n_neighbors": [1, 7]}

    class Weighted(Neighbours):
        tuning_grid: ClassVar = {"weights": ["distance"]}

    assert resolve_models([Weighted()])["Weighted"].get_searched_parameters() == {
        "n_neighbors",
        "weights",
    }
    chosen = compare([Neighbours()], RIPLEY, cv=2, inner_cv=2).scores.parameters
    assert {point["n_neighbors"] for point in chosen} <= {1, 7}


def test_notes_list_untuned_parameters():
    quick = {"C": [1], "gamma": [1], "alpha": ()}
    models = {
        "silent": create_model_with_grid(quick),
        "declared": create_model_with_grid(quick | {"tau": [1]}),
        "part": (LSTSVM(kernel="linear", alpha=2), {"C": [1]}),
        "bayes": GaussianNB(),
    }
    notes = [note.split(". ")[0] for note in compare(models, RIPLEY, cv=2, inner_cv=2).notes]
    assert notes.pop().startswith("Decision rule")
    assert notes == [
        "Not tuned, but used as given: bayes.",
        "silent: these parameters were not tuned: tau=0.5",
        "part: these parameters were not tuned: alpha=2",
    ]


def test_noise_levels_equal_separate_comparisons(tmp_path):
    arguments = [GaussianNB(), KNeighborsClassifier(1)], RIPLEY | NUMBERED
    alone = compare(*arguments, cv=3, noise=0.3, resume=tmp_path)
    result = compare(*arguments, cv=3, noise=np.array([0.3, 0]))
    assert result.means.index.tolist() == [(d, n) for d in ("ripley", "numbered") for n in (0, 0.3)]
    pd.testing.assert_frame_equal(result.means.xs(0.3, level="noise"), alone.means)
    assert result.scores.noise.value_counts().to_dict() == {0: 12, 0.3: 12}
    lines = result.plot(Figure().subplots()).lines
    assert [line.get_ydata()[1] for line in lines] == pytest.approx(100 * alone.means.mean())
    resumed = compare(*arguments, cv=3, noise=[0, 0.3], resume=tmp_path)
    assert resumed.levels[0.3].scores.fit_seconds.equals(alone.scores.fit_seconds)


def test_failure_is_isolated_to_noise_level(tmp_path):
    Spy.stop = (3, RuntimeError("boom"))
    result = compare([Spy()], NUMBERED, cv=2, noise=[0, 0.2])
    assert result.means.Spy.isna().tolist() == [False, True]
    assert result.failures.noise.tolist() == [0.2]
    result.save(tmp_path)
    assert "| 20% | failed |" in (tmp_path / "results.md").read_text("utf-8")


def test_later_grids_start_from_best_point():
    X, y = RIPLEY["ripley"]
    steps = (1.0, 2.0, 4.0, 8.0, 16.0)
    grids = [
        {"C": [4.0], "gamma": GammaMultiples((3.0,))},
        {"C_own": Neighbourhood(steps)},
        {"C": [1.0]},
    ]
    best, score = Tuned(IPTSVM(), grids).search_grids(
        X, y, build_stratified_folds(y, 2), lambda model, X, y: (model.C_own or 0) + model.C
    )
    assert best == pytest.approx({"C": 4, "C_own": 8, "gamma": 3 / (2 * X.var())})
    assert score == 12


def test_dataset_names_distinguish_equal_stems():
    assert get_dataset_names(["a/x.csv", "b/x.csv", "example:iris"]) == [
        "a/x.csv",
        "b/x.csv",
        "iris",
    ]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"models": ["svm"]}, "no model 'svm'"),
        ({"models": ["svc", SVC(C=2)]}, "Two models are called SVC"),
        ({"models": [LinearRegression()]}, "not an instance of a scikit-learn classifier"),
        ({"models": [SVC]}, "not an instance of a scikit-learn classifier"),
        ({"models": ["VotingClassifier"]}, "without arguments"),
        ({"models": []}, "no models"),
        ({"datasets": [RIPLEY["ripley"]]}, "Give arrays a name"),
        ({"datasets": ["example:iris"] * 2}, "given twice"),
        ({"datasets": {"d": ([[1], [2]], [0.5, 0.7])}}, "d: the labels"),
        ({"datasets": {"d": ([[1], [2]], [0, 1])}}, "d: no row can be held out"),
        ({"datasets": {"d": Data(*RIPLEY["ripley"], splits=[[([0, 1], [1])]])}}, "no row in both"),
        ({"cv": 1}, "cv must be"),
        ({"noise": 20}, "between 0 and 1"),
        ({"noise": [0, 20]}, "between 0 and 1"),
        ({"noise": []}, "must hold numbers"),
        ({"noise": [{0: 0.1}]}, "must hold numbers"),
        ({"models": [create_model_with_grid({"tua": [1]})]}, "'tua', which is not a parameter"),
        ({"models": [create_model_with_grid({"tau": 1})]}, "a list of values"),
        ({"scoring": "acc"}, "acc"),
    ],
)
def test_compare_rejects_invalid_arguments_before_fitting(arguments, message):
    with pytest.raises(ValueError, match=message):
        compare(**{"models": [Spy()], "datasets": RIPLEY} | arguments)
    assert not Spy.fits


def test_notes_name_decision_rules():
    models = {"default": ("lstsvm", {}), "paper": (IPTSVM(decision="distance"), {})}
    notes = compare(models | {"peer": ("svc", {})}, ["example:iris"], cv=2).notes
    first, second = (note for note in notes if note.startswith("Decision rule"))
    assert first.startswith("Decision rule of default: decision='auto'")
    assert second == "Decision rule of paper: decision='distance', the papers' rule."
