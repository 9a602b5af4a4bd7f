"""`assess` of regressors."""

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.linear_model import LinearRegression
from sklearn.neighbors import KNeighborsRegressor

from twinsvm import SSVR, AutoSVR, Prepared, assess
from twinsvm.auto.assessment import Assessment


class FixedWidthRegression(LinearRegression):
    def predict_interval(self, X, coverage):
        assert coverage == 0.9
        return self.predict(X)[:, None] + [-0.5, 0.5]


def make_linear(row_count, seed=0):
    rng = np.random.default_rng(seed)
    X = rng.normal(size=(row_count, 3))
    return X, 100 + X @ [3, 2, 0] + rng.normal(size=row_count)


def compute_rmse(model, X, y):
    return metrics.root_mean_squared_error(y, model.predict(X))


@pytest.mark.parametrize("model", [SSVR(kernel="linear"), Prepared(SSVR()), LinearRegression()])
def test_assess_scores_match_sklearn(model):
    X, y = make_linear(120)
    weights = np.arange(120) % 4
    result = assess(model, X, y, sample_weight=weights)
    assert isinstance(result, Assessment)
    assert (result.task, result.bounds, result.coverage) == ("regression", None, None)
    np.testing.assert_array_equal(result.rows, np.flatnonzero(weights))
    predicted = np.empty(120)
    for fitted, test_rows in result.fits:
        predicted[test_rows] = fitted.predict(X[test_rows])
    rows = y[result.rows], predicted[result.rows]
    for name, metric in {
        "rmse": metrics.root_mean_squared_error,
        "mae": metrics.mean_absolute_error,
        "r2": metrics.r2_score,
    }.items():
        expected = metric(*rows, sample_weight=weights[result.rows])
        assert getattr(result, name) == result.metrics[name].value == pytest.approx(expected)
        assert result.metrics[name].interval[0] < expected < result.metrics[name].interval[1]
    repeated = np.repeat(y, weights)
    assert result.baseline == pytest.approx(repeated.std())
    assert result.baseline_mae == pytest.approx(np.mean(abs(repeated - np.median(repeated))))
    assert (result.headline.name, result.headline.beats_baseline) == ("rmse", True)


def test_assess_scores_intervals_of_auto_svr():
    result = assess(AutoSVR(cv=2), *make_linear(200))
    assert result.method == "nested 5-fold cross-validation"
    low, high = result.metrics["coverage"].interval
    assert low < 0.9 < high
    assert result.interval[0] < 1.1
    assert result.notes == []


def test_assess_cautions_about_low_coverage():
    result = assess(FixedWidthRegression(), *make_linear(200))
    assert result.coverage == np.mean(abs(result.residuals) <= 0.5)
    assert result.mean_width == pytest.approx(1)
    assert [finding.topic for finding in result.findings] == ["low coverage"]


def test_assess_score_holds_on_new_groups():
    rng, groups = np.random.default_rng(0), np.arange(3000) // 5
    X = rng.normal(size=(600, 3))[groups] + rng.normal(0, 0.05, (3000, 3))
    y = rng.normal(size=600)[groups]
    model = KNeighborsRegressor(1)
    low, high = assess(model, X[:500], y[:500], groups=groups[:500]).interval
    assert low < compute_rmse(model.fit(X[:500], y[:500]), X[500:], y[500:]) < high


def test_assess_tests_later_rows_under_a_trend():
    rng, days = np.random.default_rng(0), np.arange(300)
    table = pd.DataFrame({"day": pd.Timestamp("2024-01-01") + pd.to_timedelta(days, "D")})
    table["x"] = rng.normal(size=300)
    result = assess(Prepared(SSVR()), table, days / 30 + rng.normal(0, 0.2, 300))
    assert result.method.startswith("validation on later rows")
    assert result.rows[0] == 120
    assert result.residuals.mean() > 0.5  # A kernel model lags behind the trend.


def test_assess_leads_with_higher_error_of_new_ids():
    rng, shops = np.random.default_rng(0), np.arange(480) % 60
    table = pd.DataFrame({"x": rng.normal(size=480), "shop_id": [f"S{shop}" for shop in shops]})
    y = rng.normal(0, 3, 60)[shops] + table["x"] + rng.normal(0, 0.3, 480)
    result = assess(Prepared(SSVR(kernel="linear")), table, y)
    assert result.headline == result.new_value_score
    assert result.known_value_score.value < result.rmse / 2
