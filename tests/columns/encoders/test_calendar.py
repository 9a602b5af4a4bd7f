"""The selection of a date's periodic features."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, create_model, generate_drifting_labels
from sklearn.dummy import DummyClassifier

from twinsvm import SSVR, Prepared, assess, load, save
from twinsvm.io.tables import load_labelled


def test_calendar_learns_weekday_and_hour():
    rng = np.random.default_rng(0)
    seconds = rng.integers(3 * 10**7, size=2500) + 3 * 10**7 * (np.arange(2500) >= 1500)
    times = pd.Timestamp("2023-01-01") + pd.to_timedelta(seconds, "s")
    at_work = (times.day_of_week < 5) & (times.hour >= 8) & (times.hour < 20)
    labels = at_work ^ (rng.random(2500) < 0.05)
    table = pd.DataFrame({"when": times, "x": rng.normal(size=2500)})
    fitted = create_model().fit(table[:1500], labels[:1500])
    assert "The target varies with the weekday and hour of column 'when'." in fitted.notes_
    with pytest.warns(UserWarning, match="'when' has 1,000 values beyond"):
        assert fitted.score(table[1500:], labels[1500:]) > 0.9


def test_clock_learns_interval_across_midnight(tmp_path):
    timestamps = pd.to_datetime(np.random.default_rng(0).integers(1440, size=600), unit="m")
    night = (timestamps.hour < 5) | (timestamps.hour >= 21)
    table = pd.DataFrame({"at": timestamps.time, "night": night})
    table[:300].to_csv(tmp_path / "t.csv", index=False)
    table[:300].to_excel(tmp_path / "t.xlsx", index=False)
    table[:300].to_parquet(tmp_path / "t.parquet")
    for name in ("t.csv", "t.xlsx", "t.parquet"):
        save(create_linear_model().fit(*load_labelled(tmp_path / name)), tmp_path / "m")
        fitted = load(tmp_path / "m")
        for cells in (
            timestamps.time,
            timestamps.strftime("%I:%M %p"),
            timestamps - timestamps.normalize(),
        ):
            assert fitted.score(pd.DataFrame({"at": cells[300:]}), night[300:]) > 0.95


@pytest.mark.parametrize(("step", "n_rows"), [("D", 1100), ("h", 700)])
def test_calendar_rarely_mistakes_drift_for_period(step, n_rows):
    table = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=n_rows, freq=step)})
    fits = [
        Prepared(DummyClassifier()).fit(table, generate_drifting_labels(seed, n_rows, noise=0))
        for seed in range(10)
    ]
    assert sum(bool(fitted.preparation_.calendars) for fitted in fits) <= 2


def test_calendar_uses_recurring_season():
    table = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=800)})
    labels = table["when"].dt.month.isin([12, 1, 2]) ^ (np.random.default_rng(0).random(800) < 0.2)
    assert create_linear_model().fit(table, labels).preparation_.calendars[0].periods == ("season",)


@pytest.mark.parametrize("trend", [0, 30])
def test_calendar_finds_periods_of_numeric_target_beside_trend(trend):
    days, rng = np.arange(1100), np.random.default_rng(0)
    table = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=1100)})
    effects = {
        ("weekday",): 1.5 * (days % 7 > 4),
        ("season",): 1.5 * np.sin(2 * np.pi * days / 365),
        (): rng.pareto(1, 1100),
    }
    for expected, effect in effects.items():
        y = 1e-9 * (trend * days / 1100 + effect + rng.normal(size=1100))
        calendars = Prepared(SSVR(kernel="linear")).fit(table, y).preparation_.calendars
        assert (calendars[0].periods if calendars else ()) == expected


def test_weak_drift_gets_time_ordered_folds():
    table = pd.DataFrame({"when": pd.date_range("2020-01-01", periods=400)})
    methods = [
        assess(
            Prepared(DummyClassifier()), table, generate_drifting_labels(seed, 400, noise=1.5)
        ).method
        for seed in range(10)
    ]
    assert sum("later rows" in method for method in methods) >= 8


@pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")
@pytest.mark.parametrize("n_days", [365, 400, 600, 730])
def test_calendar_does_not_mistake_step_change_for_season(n_days):
    rng = np.random.default_rng(0)
    days = np.r_[rng.integers(n_days, size=1000), 790 + rng.integers(90, size=1000)]
    X = pd.DataFrame({"when": pd.Timestamp("2023-01-01") + pd.to_timedelta(days, "D")})
    X["x"] = rng.normal(size=2000)
    y = X["x"] + np.where(days > 181, 1, -1) + rng.normal(size=2000) > 0
    model = create_model().fit(X[:1000], y[:1000])
    assert not model.preparation_.calendars
    assert model.score(X[1000:], y[1000:]) > 0.76
