import tracemalloc

import numpy as np
import pytest
from samples import generate_blobs, generate_clusters
from sklearn.svm import SVC

from twinsvm import IPTSVM, AutoSVM
from twinsvm.auto.tasks.classification import ClassificationTask
from twinsvm.datasets import flip_labels


def test_search_extends_grid_beyond_initial_bounds():
    X = np.random.default_rng(0).random((900, 2))
    leaderboard = AutoSVM().fit(X, (5 * X).astype(int).sum(axis=1) % 2).leaderboard_
    assert leaderboard["accuracy"][0] > 0.88
    # The initial grid ends at γ = 0.26 for the RBF kernel, and at C = 16.
    rbf = leaderboard[leaderboard["kernel"] == "rbf"]
    assert 1 < rbf["gamma"].iloc[0] < rbf["gamma"].max() / 2
    assert rbf["C"].max() > 16


def test_search_uses_landmarks_on_large_table_without_local_models(monkeypatch):
    monkeypatch.setattr("twinsvm.auto.search.global_family._MAX_EXACT_KERNEL_VALUES", 1e6)
    monkeypatch.setattr("twinsvm.auto.search.global_tuning._LANDMARK_COUNT", 200)
    monkeypatch.setattr("twinsvm.auto.search.successive_halving._MAX_LEARNED_CLASSES", 0)
    X, y = generate_clusters(9000)
    fitted = AutoSVM().fit(X[:8000], y[:8000])
    assert fitted.leaderboard_["landmarks"].max() == 200
    assert fitted.score(X[8000:], y[8000:]) > 0.88


def test_search_returns_model_and_notes_at_time_limit():
    X, y = generate_clusters(20_000)
    fitted = AutoSVM(time_limit=0.01, n_jobs=1).fit(X, y)
    assert len(fitted.leaderboard_) == 1
    assert "time limit" in fitted.notes_[0]
    assert "1,000 of the 20,000 rows" in fitted.notes_[1]
    assert fitted.score(X, y) > 0.8


def test_search_respects_memory_and_time_limits_with_many_classes():
    rng, y = np.random.default_rng(0), np.arange(3000) % 150
    X = 3 * rng.normal(size=(150, 10))[y] + rng.normal(size=(3000, 10))
    fitted = AutoSVM(memory="200MB", time_limit=0.01).fit(X[:2400], y[:2400])
    tracemalloc.start()  # Only now, since tracing makes compiling very slow.
    fitted.fit(X[:2400], y[:2400])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 200e6
    assert len(fitted.leaderboard_) == 1
    assert (
        fitted.score(X[2400:], y[2400:])
        > SVC().fit(X[:2400], y[:2400]).score(X[2400:], y[2400:]) - 0.03
    )


@pytest.mark.parametrize("seed", range(3))
def test_refit_preserves_threshold_of_smooth_member(seed, monkeypatch):
    """Its margins can be small relative to its offset, which depends on the number of rows."""
    monkeypatch.setattr(
        "twinsvm.auto.search.global_tuning._INITIAL_GAMMAS",
        {"rbf": (-9, -7), "laplacian": (-9, -7)},
    )
    X, y = generate_blobs(1200, n_classes=3, n_columns=13, seed=seed)
    fitted = AutoSVM().fit(X[:150], flip_labels(y[:150] > 0, 0.2, seed))
    assert fitted.score(X[150:], y[150:] > 0) > 0.72


def test_search_gives_twin_models_an_explicit_decision_rule(monkeypatch):
    """The default, decision="auto", would run inner folds for an offset that the link refits."""
    decisions, build_estimator = set(), ClassificationTask.build_estimator

    def record_decision(*arguments):
        estimator = build_estimator(*arguments)
        if isinstance(estimator, IPTSVM):
            decisions.add(estimator.decision)
        return estimator

    monkeypatch.setattr(ClassificationTask, "build_estimator", record_decision)
    X, y = generate_blobs(300, standard_deviation=2.0)
    AutoSVM().fit(X, (y == 1) & (np.arange(300) % 4 == 1))
    assert decisions == {"distance", "signed"}


def test_fallback_holds_out_every_row_of_small_table():
    model = AutoSVM(time_limit=1e-6).fit(*generate_blobs(100))
    assert model.leaderboard_["folds"].tolist() == [5]
