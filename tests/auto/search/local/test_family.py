from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from small_search import restrict_search

import twinsvm
from twinsvm import SSVM, AutoSVM, AutoSVR, plot
from twinsvm.auto.data.training_table import read_training_table
from twinsvm.auto.search.local.forest import Forest
from twinsvm.auto.search.local.leaves import LeafModel
from twinsvm.auto.tasks.classification import ClassificationTask
from twinsvm.fitted.local import LocalMember
from twinsvm.runtime.resources import SERIAL, open_resources

ROW_COUNT = 7000


def make_weather(rows, seed):
    """Return X, y and the true probabilities. Each day of each month has its own odds."""
    rng = np.random.default_rng(seed)
    month, day = rng.integers(12, size=rows), rng.integers(16, size=rows)
    frame = pd.DataFrame(rng.normal(size=(rows, 3)), columns=["hour", "noise", "more noise"])
    odds = np.random.default_rng(99).normal(scale=1.5, size=(12, 16))[month, day]
    probability = expit(odds + 0.7 * frame["hour"].to_numpy())
    return (
        frame.assign(month=month + 0.5, day=day + 0.5),
        rng.random(rows) < probability,
        probability,
    )


@pytest.fixture(scope="module", autouse=True)
def small_leaves():
    """Scale the sizes down, so that a few thousand rows are a large table."""
    with pytest.MonkeyPatch.context() as patch:
        restrict_search(patch)
        patch.setattr("twinsvm.auto.search.successive_halving._MIN_LEARNED_CLASS_ROWS", 10**6)
        patch.setattr("twinsvm.auto.search.successive_halving._FIRST_ROUND_ROWS", 250)
        patch.setattr("twinsvm.auto.search.global_family._MAX_EXACT_KERNEL_VALUES", 1e6)
        patch.setattr("twinsvm.auto.search.global_tuning._LANDMARK_COUNT", 100)
        patch.setattr("twinsvm.auto.search.search_data._RELEARNING_ROWS", 800)
        patch.setattr("twinsvm.auto.search.local.forest._MAX_LEAF_ROWS", 500)
        patch.setattr("twinsvm.auto.search.local.tuning._MIN_TRAIN_ROWS", 2000)
        patch.setattr("twinsvm.auto.search.local.tuning._TUNING_TRAIN_ROWS", 2000)
        patch.setattr("twinsvm.auto.search.local.tuning._INITIAL_FOREST_ROWS", 4000)
        patch.setattr("twinsvm.auto.search.local.tuning._MAX_TREES", 3)
        yield


@pytest.fixture(scope="module")
def fitted(small_leaves):
    return AutoSVM(n_jobs=1).fit(*make_weather(ROW_COUNT, 0)[:2])


def get_local_members(model):
    return [member for member in model.predictor.members if isinstance(member, LocalMember)]


def test_local_models_learn_interactions_and_are_calibrated(fitted):
    X, y, probability = make_weather(20_000, 1)
    p = fitted.predict_proba(X)[:, 1]
    assert get_local_members(fitted)
    assert "local SSVM" in fitted.describe_model()
    assert not any("rows" in note for note in fitted.notes_)
    assert log_loss(y, p) < log_loss(y, probability) + 0.06
    # One fit's slope varies by about 0.08 with its held-out rows, so three fits are pooled.
    others = [
        AutoSVM().fit(*make_weather(ROW_COUNT, seed)[:2]).predict_proba(X)[:, 1] for seed in (2, 3)
    ]
    recalibrated = LogisticRegression(alpha=1e-6).fit(
        logit([p, *others]).reshape(-1, 1), np.tile(y, 3)
    )
    assert recalibrated.coef_.item() == pytest.approx(1, abs=0.15)
    assert recalibrated.intercept_.item() == pytest.approx(0, abs=0.15)


def test_search_prefers_global_model_for_smooth_target(monkeypatch):
    monkeypatch.setattr("twinsvm.auto.search.global_family._MAX_EXACT_KERNEL_VALUES", 1e8)
    rng = np.random.default_rng(0)
    X = rng.normal(size=(3000, 12))
    leaderboard = AutoSVM().fit(X, rng.random(3000) < expit(X.sum(axis=1))).leaderboard_
    assert leaderboard["trees"].any()
    assert leaderboard["weight"][leaderboard["trees"] > 0].sum() < 0.5


def test_leaves_exclude_held_out_groups():
    """Near-duplicates of rows with random labels are learnable only through leakage."""
    rng, groups = np.random.default_rng(0), np.arange(3200) % 800
    X = rng.normal(size=(800, 4))[groups] + 0.01 * rng.normal(size=(3200, 4))
    leaderboard = AutoSVM().fit(X, rng.integers(2, size=800)[groups], groups=groups).leaderboard_
    assert 0.4 < leaderboard["accuracy"][leaderboard["trees"] > 0].max() < 0.6


def test_local_models_are_independent_of_threads_and_verbose(fitted, capsys):
    X, y, _ = make_weather(ROW_COUNT, 0)
    model = AutoSVM(n_jobs=3, verbose=True).fit(X, y)
    assert_array_equal(model.predict_proba(X), fitted.predict_proba(X))
    assert "100%" in capsys.readouterr().err


def test_local_models_are_identical_on_cluster_after_worker_failure(monkeypatch):
    distributed = pytest.importorskip("distributed")
    table, y, _ = make_weather(4000, 0)
    X, task = table.to_numpy(np.float32), ClassificationTask(np.arange(2), np.arange(2))

    def compute_margins():
        forest = Forest(task, {"random_state": 0}, X, 1 * y, np.ones(4000), np.ones(5))
        with open_resources(2, None) as resources:
            member, _, _ = forest.fit_member(LeafModel("SSVM", "", "rbf", True, 0, 0), 3, resources)
        return member.expansion.evaluate(X, SERIAL)

    options = {"threads_per_worker": 1, "dashboard_address": None, "host": "127.0.0.1"}
    with (
        distributed.LocalCluster(
            n_workers=2, processes=False, protocol="tcp", **options
        ) as cluster,
        distributed.Client(cluster) as client,
    ):
        submit, futures = client.submit, []

        def submit_and_kill(*arguments, **keywords):
            futures.append(submit(*arguments, **keywords))
            if len(futures) == 6:
                client.sync(cluster.workers[0].close, executor_wait=False)  # Its results are lost.
            return futures[-1]

        monkeypatch.setattr(client, "submit", submit_and_kill)
        margins = compute_margins()
    assert len(futures) > 6
    assert_array_equal(margins, compute_margins())


def test_refit_timeout_keeps_local_models_of_first_fold(monkeypatch):
    def raise_timeout(*arguments):
        raise TimeoutError

    monkeypatch.setattr("twinsvm.auto.search.local.family.LocalFamily.refit_members", raise_timeout)
    model = AutoSVM(time_limit=1000).fit(*make_weather(ROW_COUNT, 0)[:2])
    X, y, probability = make_weather(5000, 1)
    assert get_local_members(model)
    assert "of the 7,000 rows" in model.notes_[-1]
    assert log_loss(y, model.predict_proba(X)) < log_loss(y, probability) + 0.08


def test_local_models_predict_identically_after_save_and_for_single_rows(fitted, tmp_path):
    X = make_weather(300, 1)[0]
    twinsvm.save(fitted, tmp_path / "model")
    batch = twinsvm.load(tmp_path / "model").predict_proba(X)
    assert_array_equal(batch, fitted.predict_proba(X))
    single_rows = np.vstack([fitted.predict_proba(X[i : i + 1]) for i in range(30)])
    assert_allclose(single_rows, batch[:30], atol=1e-4)


def test_local_expansion_rejects_invalid_tree(fitted):
    expansion, feature_count = (
        get_local_members(fitted)[0].expansion,
        fitted.predictor.feature_count,
    )
    tree = expansion.trees[0]
    cyclic = replace(tree.partition, children=np.zeros_like(tree.partition.children))
    for damage in (
        {"partition": cyclic},
        {"basis_rows": tree.basis_rows + len(expansion.basis)},
        {"bounds": tree.bounds[::-1]},
        {"scales": tree.scales[1:]},
    ):
        with pytest.raises(ValueError, match=r"is invalid|has shape"):
            replace(expansion, trees=(replace(tree, **damage),)).check(feature_count)


def test_local_models_support_explain_and_plot(fitted):
    X, y, _ = make_weather(200, 1)
    effects = twinsvm.explain(fitted, X[:10], label=True)
    assert_allclose(effects.sum(axis=1), fitted.predict_proba(X[:10])[:, 1], atol=1e-4)
    sizes = effects.abs().mean()
    assert sizes[["month", "day", "hour"]].min() > 2 * sizes["noise"]
    assert plot.projections(fitted, X, y, Figure().subplots()).has_data()
    strips = plot.search(fitted, Figure().subplots()).get_yticklabels()
    assert any("local" in strip.get_text() for strip in strips)


def test_local_models_support_report(fitted, tmp_path):
    X, y, _ = make_weather(200, 1)
    assessment = twinsvm.assess(AutoSVM(cv=2), X, y)
    twinsvm.write_report(tmp_path / "report.html", model=fitted, X=X, y=y, assessment=assessment)
    assert "local SSVM" in (tmp_path / "report.html").read_text()


def test_local_models_predict_every_row_out_of_fold():
    X, y, probability = make_weather(3200, 0)
    scores, _ = AutoSVM(cv=3).predict_out_of_fold(read_training_table(X, y), 0.0)
    assert log_loss(y, scores) < log_loss(y, probability) + 0.13


def test_local_models_learn_interactions_of_numeric_target(monkeypatch):
    monkeypatch.setattr("twinsvm.auto.search.learned.kernel_cache._REGRESSION_LIMITS", (100, 50))
    X, _, probability = make_weather(ROW_COUNT + 2000, 0)
    y = logit(probability) + np.random.default_rng(1).normal(0, 0.5, len(X))
    model = AutoSVR().fit(X[:ROW_COUNT], y[:ROW_COUNT])
    X, y = X[ROW_COUNT:], y[ROW_COUNT:]
    assert get_local_members(model)
    assert model.score(X, y) > 0.8
    lower, upper = model.predict_interval(X).T
    assert 0.88 < np.mean((lower <= y) & (y <= upper)) < 0.95


def test_leaf_model_equals_exact_model_of_its_rows():
    """The leaves have one, two or three classes, and the table lacks a fourth."""
    rng = np.random.default_rng(0)
    X, weights = rng.random((3000, 2)).astype(np.float32), rng.uniform(0.5, 2, 3000)
    codes = np.where(X[:, 0] < 0.5, 0, np.where(rng.random(3000) < X[:, 0] - 0.2, 3, 0))
    codes[(X > 0.7).all(axis=1) & (rng.random(3000) < 0.5)] = 2
    task = ClassificationTask(np.arange(4), np.unique(codes))
    forest = Forest(task, {"tol": 1e-6, "random_state": 0}, X, codes, weights, np.ones(2))
    member, _, _ = forest.fit_member(LeafModel("SSVM", "", "rbf", False, 0, 0), 1, SERIAL)
    member.check(feature_count=2, n_classes=4)
    margins, (tree,) = member.expansion.evaluate(X, SERIAL), member.expansion.trees
    class_counts = set()
    for leaf, rows in enumerate(forest.get_tree(0, SERIAL)[1]):
        present = np.unique(codes[rows])
        class_counts.add(len(present))
        expected = np.full((len(rows), 4), -1.0)
        expected[:, present] = 1
        for code in present if len(present) > 1 else ():
            exact = SSVM(kernel_map="implicit", gamma=tree.gammas[leaf], tol=1e-8)
            exact.fit(X[rows], codes[rows] == code, weights[rows])
            expected[:, code] = exact.decision_function(X[rows])
        assert_allclose(margins[rows], expected[:, [0, 2, 3]], atol=0.01)
    assert class_counts == {1, 2, 3}
