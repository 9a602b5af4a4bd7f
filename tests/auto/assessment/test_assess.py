from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from scipy import sparse, special, stats
from sklearn import config_context, metrics
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import twinsvm
from twinsvm import IPTSVM, SSVM, Prepared, datasets
from twinsvm.auto.assessment.assess import assess, estimate_fit_count
from twinsvm.auto.metrics.predictions import Predictions
from twinsvm.columns.findings import TableWarning


class Spy(DummyClassifier):
    """Records the arguments of `fit`."""

    def __init__(self, time_limit=None):
        super().__init__()
        self.time_limit = time_limit

    def fit(self, X, y, sample_weight=None, groups=None):
        self.seen_ = {"X": X, "sample_weight": sample_weight, "groups": groups}
        return super().fit(X, y)


def make_noise(rows, columns=5):
    rng = np.random.default_rng(0)
    return rng.normal(size=(rows, columns)), rng.permutation(np.arange(rows) % 2)


def convert_to_holdout(result):
    return replace(result, fits=result.fits[:1])


def test_interval_has_nominal_coverage():
    tables = np.random.default_rng(1).normal(size=(70, 60, 3))
    low, high = np.transpose([assess(SSVM(), X, np.arange(60) % 2).interval for X in tables])
    assert np.sum((low < 0.5) & (high > 0.5)) >= stats.binom(70, 0.95).ppf(0.025)


@pytest.mark.parametrize("copies", [1, 3])
def test_assess_scores_search_on_noise_at_chance(copies):
    X, y = (np.repeat(part, copies, axis=0) for part in make_noise(150))
    result = assess(twinsvm.AutoSVM(cv=2), X, y)
    assert result.method == "nested 5-fold cross-validation"
    assert result.accuracy < stats.binom(150, 0.5).ppf(0.99) / 150
    assert result.interval[0] < result.baseline == 0.5
    np.testing.assert_allclose(result.probabilities.sum(axis=1), 1)


def test_assess_groups_duplicates_that_differ_by_id():
    X, y = (np.repeat(part, 3, axis=0) for part in make_noise(200))
    table = pd.DataFrame(X).rename(columns=str).assign(id=np.arange(600))
    result = assess(Prepared(IPTSVM(gamma=50, C=100)), table, y)
    assert result.interval[0] < 0.5 < result.interval[1]
    assert "repeat an earlier row: 400. Identical rows were kept in one fold" in result.notes[0]


def test_assess_keeps_groups_together_and_widens_interval():
    X, y = (np.repeat(part, 10, axis=0) for part in make_noise(60))
    X += np.random.default_rng(1).normal(0, 0.01, X.shape)
    groups = pd.Series(np.repeat([f"g{i}" for i in range(60)], 10), index=np.arange(600)[::-1])
    assert (
        assess(KNeighborsClassifier(1), X, y, cv=KFold(shuffle=True, random_state=0)).accuracy
        > 0.99
    )
    result = assess(KNeighborsClassifier(1), X, y, groups=groups)
    assert result.accuracy < stats.binom(60, 0.5).ppf(0.95) / 60
    by_group = stats.binomtest(round(result.accuracy * 60), 60).proportion_ci(method="wilson")
    np.testing.assert_allclose(convert_to_holdout(result).interval, by_group, atol=0.01)
    assert result.notes[0] == "The rows form 60 groups, each kept in one fold."


@pytest.mark.parametrize("size", [200, 6000])
def test_assess_holds_out_test_rows_and_divides_time_limit(size):
    X, y = make_noise(size)
    weights, groups = 1 + X[:, 0] ** 2, np.arange(size) // 2
    result = assess(Spy(time_limit=10), X, y, sample_weight=weights, groups=groups)
    for model, test_rows in result.fits:
        train_rows = np.setdiff1d(np.arange(size), test_rows)
        for name, values in {"X": X, "sample_weight": weights, "groups": groups}.items():
            np.testing.assert_array_equal(model.seen_[name], values[train_rows])
        assert not np.isin(groups[test_rows], groups[train_rows]).any()
    assert sum(model.time_limit for model, _ in result.fits) == 10 * estimate_fit_count(size)
    assert len(result.rows) == {200: 200, 6000: 1200}[size]
    assert result.method == {200: "5-fold cross-validation", 6000: "a holdout of 1,200 rows"}[size]


@pytest.mark.parametrize("convert", [np.asarray, sparse.coo_array, np.ndarray.tolist])
def test_assessment_matches_sklearn_and_scipy(convert):
    X, y = datasets.make_ripley(201, random_state=0)
    y = np.array(["no", "yes"])[y]
    result = assess(Prepared(IPTSVM()), convert(X), y)
    for model, test_rows in result.fits:
        np.testing.assert_array_equal(result.predicted[test_rows], model.predict(X[test_rows]))
    assert result.probabilities is None
    assert result.accuracy == metrics.accuracy_score(y, result.predicted)
    assert (result.majority_class, result.baseline) == ("no", 101 / 201)
    wilson = stats.binomtest(round(201 * result.accuracy), 201).proportion_ci(method="wilson")
    np.testing.assert_allclose(convert_to_holdout(result).interval, wilson)
    perfect = replace(convert_to_holdout(result), predicted=result.truth).interval
    np.testing.assert_allclose(perfect, stats.binomtest(201, 201).proportion_ci(method="wilson"))


def test_assess_applies_weights_and_omits_zero_weights():
    X, y = datasets.make_ripley(200, random_state=0)
    weights = np.arange(200) % 4
    result = assess(IPTSVM(), X, y, sample_weight=weights)
    kept = weights > 0
    without = assess(IPTSVM(), X[kept], y[kept], sample_weight=weights[kept])
    np.testing.assert_array_equal(result.rows, np.flatnonzero(kept))
    np.testing.assert_array_equal(result.predicted, without.predicted)
    for name in ("accuracy", "balanced_accuracy"):
        score = getattr(metrics, f"{name}_score")
        expected = score(y[kept], result.predicted, sample_weight=weights[kept])
        assert getattr(result, name) == pytest.approx(expected)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("model", [LogisticRegression(), SSVM()], ids=["probabilities", "plain"])
def test_ranking_metrics_and_log_loss_match_sklearn(model, n_classes):
    X, _ = make_noise(300, 2)
    y, weights = (
        np.digitize(X[:, 0] + make_noise(300, 3)[0][:, 0], [-1, 0.5][: n_classes - 1]),
        1 + X[:, 1] ** 2,
    )
    result = assess(model, X, np.array(["a", "b", "c"])[y], sample_weight=weights)
    # Of two classes, "a" is the rarer, and so the positive one.
    columns = slice(1 if n_classes == 2 else 3)
    indicators, scores = np.eye(n_classes)[y][:, columns], result.scores[:, columns]
    for name in ("roc_auc", "average_precision"):
        expected = getattr(metrics, f"{name}_score")(indicators, scores, sample_weight=weights)
        assert getattr(result, name) == pytest.approx(expected)
    if isinstance(model, SSVM):
        assert result.log_loss is None
    else:
        losses = -np.log(result.probabilities[np.arange(300), y])
        assert result.log_loss == pytest.approx(np.average(losses, weights=weights))


def make_calibrated_predictions(rng, size, copies=1):
    """Return rows of which about a fifth are "a", with their true probabilities."""
    probability = np.repeat(special.expit(rng.normal(-2, 1.5, size)), copies)
    codes = (np.repeat(rng.random(size), copies) > probability).astype(int)
    classes, both = np.array(["a", "b"]), np.column_stack([probability, 1 - probability])
    predicted = classes[(probability < 0.25).astype(int)]
    return Predictions(classes, classes[codes], predicted, both, both, np.ones(len(codes)), 0)


def select_metric(rows, **settings):
    return twinsvm.AutoSVM(**settings).select_metric(rows.classes, rows.class_totals)


def test_primary_metric_has_best_constant_baseline():
    rows = make_calibrated_predictions(np.random.default_rng(0), 500)
    is_positive, flagged, probability = rows.truth == "a", rows.predicted == "a", rows.scores[:, 0]
    fraction, cost = (
        is_positive.mean(),
        np.mean(6 * (is_positive & ~flagged) + (flagged & ~is_positive)),
    )
    recall = metrics.make_scorer(metrics.recall_score, pos_label="a")
    for settings, *expected in [
        (
            {"scoring": "f1"},
            metrics.f1_score(is_positive, flagged),
            2 * fraction / (1 + fraction),
            0,
        ),
        ({"scoring": recall}, flagged[is_positive].mean(), 1, 0),
        ({"scoring": "accuracy"}, np.mean(is_positive == flagged), 1 - fraction, 1),
        (
            {"scoring": "average_precision"},
            metrics.average_precision_score(is_positive, probability),
            fraction,
            None,
        ),
        (
            {"scoring": "neg_brier_score"},
            -np.mean((is_positive - probability) ** 2),
            -is_positive.var(),
            None,
        ),
        (
            {"scoring": "neg_log_loss"},
            -rows.log_loss,
            -stats.entropy([fraction, 1 - fraction]),
            None,
        ),
        (
            {"class_weight": "balanced"},
            metrics.balanced_accuracy_score(is_positive, flagged),
            0.5,
            1,
        ),
        ({"class_weight": {"a": 6}}, cost, 1 - fraction, 0),
    ]:
        headline = select_metric(rows, **settings).compute_primary_metric(rows)
        assert [headline.value, headline.baseline, headline.baseline_code] == pytest.approx(
            expected
        )


@pytest.mark.parametrize(
    ("settings", "copies"), [({"class_weight": {"a": 5}}, 4), ({"scoring": "roc_auc"}, 1)]
)
def test_primary_metric_interval_has_coverage_and_tight_width(settings, copies):
    rng = np.random.default_rng(0)
    population = make_calibrated_predictions(rng, 200_000)
    metric, groups = select_metric(population, **settings), np.repeat(np.arange(300), copies)
    draws = [make_calibrated_predictions(rng, 300, copies) for _ in range(25)]
    low, high = np.transpose([metric.compute_interval(rows, groups, 1) for rows in draws])
    truth = metric.compute_value(population)
    assert np.sum((low < truth) & (truth < high)) >= stats.binom(25, 0.95).ppf(0.01)
    assert np.mean(high - low) < 1.4 * 3.92 * np.std([metric.compute_value(rows) for rows in draws])


def test_interval_of_perfect_ranking_has_positive_width():
    y = np.arange(200) % 40 == 0
    headline = assess(SSVM(), make_noise(200, 1)[0] + 20 * y[:, None], y).headline
    assert (headline.name, headline.value) == ("roc_auc", 1)
    assert headline.interval[0] < 0.9


def test_primary_metric_stays_accuracy_with_stray_labels():
    X, y = make_noise(200, 1)
    headline = assess(SSVM(), X + 9 * y[:, None], np.r_[2, 2, y[2:]]).headline
    assert (headline.name, headline.beats_baseline) == ("accuracy", True)


def test_assess_pins_positive_class_in_every_fold():
    X, y = make_noise(61, 2)
    folds = KFold(3, shuffle=True, random_state=0)
    result = assess(twinsvm.AutoSVM(class_weight={"b": 4}), X, np.array(["a", "b"])[y], cv=folds)
    assert [model.positive_ for model, _ in result.fits] == ["b"] * 3
    assert result.fold_thresholds == pytest.approx([0.2] * 3)


def test_assess_cautions_about_underpredicted_class():
    X, _ = make_noise(300, 2)
    (caution,) = assess(SSVM(gamma=0.01), X, np.where(X[:, 0] * 1e3 % 1 < 0.05, "x", "o")).notes
    assert "rare class 'x'" in caution
    assert "scoring='balanced_accuracy'" in caution
    assert assess(IPTSVM(), X, X[:, 0] > 1.2).notes == []


def test_assess_reports_untested_single_row_class():
    X, y = make_noise(40)
    y[7] = 2
    result = assess(IPTSVM(), X, y)
    assert 7 not in result.rows
    assert "The score says nothing about the class '2'." in result.notes
    with pytest.raises(ValueError, match="No row can be held out"):
        assess(IPTSVM(), X[:2], [0, 1])


def test_assess_suppresses_unseen_category_warnings(recwarn):
    X, y = make_noise(60, 1)
    assess(Prepared(IPTSVM()), pd.DataFrame({"x": X[:, 0], "c": ["rare", *"ab" * 29, "a"]}), y)
    assert not recwarn


def test_assess_supports_prepared_model_without_decision_function():
    X, y = datasets.make_ripley(120, random_state=0)
    result = assess(Prepared(RandomForestClassifier(10, random_state=0)), X, y)
    assert result.accuracy > 0.75
    for model, test_rows in result.fits:
        expected = model.estimator_.predict_proba(model.preparation_.transform(X[test_rows]))
        np.testing.assert_array_equal(result.probabilities[test_rows], expected)


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("is_search", [False, True], ids=["pipeline", "search"])
@pytest.mark.filterwarnings("ignore:The scoring .* does not support sample_weight")
def test_assess_passes_weights_to_last_pipeline_step(has_routing, is_search):
    X, y = make_noise(60)
    weights = 1 + X[:, 0] ** 2
    with config_context(enable_metadata_routing=has_routing):
        model = make_pipeline(StandardScaler(), Spy())
        if has_routing:
            model[0].set_fit_request(sample_weight=False)
            model[1].set_fit_request(sample_weight=True).set_score_request(sample_weight=True)
        if is_search:
            model = GridSearchCV(model, {}, cv=2)
        result = assess(model, X, y, sample_weight=weights)
    for fitted, test_rows in result.fits:
        spy = (fitted.best_estimator_ if is_search else fitted)[-1]
        np.testing.assert_array_equal(spy.seen_["sample_weight"], np.delete(weights, test_rows))


@pytest.mark.parametrize("has_routing", [False, True])
@pytest.mark.parametrize("search", [GridSearchCV, twinsvm.PathSearchCV])
def test_assess_passes_groups_to_search_by_group(search, has_routing):
    X, y = datasets.make_ripley(120, random_state=0)
    with config_context(enable_metadata_routing=has_routing):
        model = search(SSVM(), {"C": [1, 10]}, cv=GroupKFold(3))
        result = assess(model, X, y, groups=np.arange(120) % 30)
    assert result.method == "nested 5-fold cross-validation"
    assert result.accuracy > 0.75


def test_assess_keeps_boolean_classes_in_folds():
    X, y = make_noise(40)
    assert assess(Prepared(SSVM()), X, y == 1).fits[0][0].classes_.dtype == bool


def test_assess_warns_of_index_in_two_orders():
    X, y = datasets.make_ripley(60, random_state=0)
    with pytest.warns(TableWarning, match="index"):
        result = assess(SSVM(), pd.DataFrame(X), pd.Series(y).sample(frac=1, random_state=0))
    assert "index_order" in [finding.topic for finding in result.findings]
