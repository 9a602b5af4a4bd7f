import re

import numpy as np
import pandas as pd
import pytest
from html_text import extract_cells, extract_text, get_element
from sklearn import metrics
from sklearn.linear_model import LinearRegression

from twinsvm import SSVR, AutoSVR, Prepared, assess, write_report
from twinsvm.report.effects import compute_effects
from twinsvm.report.importance import compute_importance
from twinsvm.report.perturbation import HeldOutData

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.TableWarning")


@pytest.fixture(scope="module")
def houses():
    rng, count = np.random.default_rng(0), 150
    X = pd.DataFrame({"area": rng.normal(size=count), "noise": rng.normal(size=count)})
    X["district"] = rng.choice(["north", "south"], count)
    y = 2e5 + 3e4 * X["area"] + 4e4 * (X["district"] == "north") + rng.normal(0, 4e3, count)
    return X, y.to_numpy()


def test_report_shows_held_out_errors_coverage_and_outliers(report, houses):
    X, y = houses
    y = y + 6e4 * (np.arange(len(y)) == 20)
    path, result = report(AutoSVR(cv=2), X, y, target="price", ids={"ref": -np.arange(len(y))})
    rmse, mae, r2, coverage = extract_cells(get_element(path, "metrics", "table"))
    predicted, (lower, upper) = result.predicted, result.bounds.T
    assert rmse[1::2] == [
        f"{metrics.root_mean_squared_error(y, predicted):,.0f}",
        f"{y.std():,.0f}",
    ]
    assert mae[1::2] == [f"{abs(y - each).mean():,.0f}" for each in (predicted, np.median(y))]
    assert r2[1] == f"{metrics.r2_score(y, predicted):.3f}"
    is_covered = (lower <= y) & (y <= upper)
    assert coverage[:2] == ["Coverage of 90% intervals", f"{is_covered.mean():.1%}"]
    highest = np.argsort(predicted)[-30:]
    last_bin = extract_cells(get_element(path, "bins", "table"))[-1]
    assert last_bin[0] == f"{predicted[highest].mean():,.0f}"
    assert float(last_bin[-1][:-1]) == pytest.approx(100 * is_covered[highest].mean(), abs=0.1)
    outlier = extract_cells(get_element(path, "suspects", "section"))[0]
    assert [*outlier[:3], outlier[-1]] == ["21", "-20", f"{y[20]:,.0f}", "yes"]
    for name in ("predictions", "residuals", "interval-sample"):
        assert "<svg" in get_element(path, name, "figure")
    plotted = re.findall(r"<figcaption><bdi>(\w+)", get_element(path, "effects", "section"))
    assert plotted[:2] == ["area", "district"]
    assert "RMSE in the search" in get_element(path, "search", "section")


@pytest.mark.usefixtures("skip_rendering")
def test_report_uses_constant_width_for_plain_regressor(report):
    X = np.random.default_rng(0).normal(size=(100, 2))
    y = 2000 + 0.1 * X[:, 0] + 0.01 * X[:, 1] ** 3
    path, result = report(SSVR(kernel="linear", epsilon=0), X[:, :1], y)
    half_width = np.sort(abs(y - result.predicted))[90]
    text = extract_text(get_element(path, "intervals", "section"))
    assert "no prediction intervals; AutoSVR does. This page uses the prediction ± " in text
    assert f"± {half_width:.5f} instead" in text
    assert len({row[0] for row in extract_cells(get_element(path, "bins", "table"))}) == 5
    with pytest.raises(ValueError, match="other rows"):
        write_report(path, model=result.fits[0][0], X=X[:, :1], y=y + 1, assessment=result)


def test_importance_and_effects_match_linear_closed_form(houses):
    X, y = houses
    result = assess(Prepared(LinearRegression()), X, y)
    data = HeldOutData(X, result)
    losses = compute_importance(data, [0, 1, 2]).losses
    assert list(losses)[:2] == [0, 2]
    assert losses[0] + 4e3 == pytest.approx(np.sqrt(2) * 3e4 * X["area"].std(), rel=0.15)
    area, district = compute_effects(data, result.fits[0][0].schema_, [0, 2])
    np.testing.assert_allclose(np.diff(area.means[:, 0]) / np.diff(area.values), 3e4, rtol=0.05)
    assert district.values.tolist() == ["north", "south"]
    assert np.ptp(district.means) == pytest.approx(4e4, rel=0.05)


@pytest.mark.filterwarnings("ignore:The intervals are unbounded")
def test_report_handles_ten_rows_of_tiny_targets(report):
    X = pd.DataFrame({"a": [0, 5, 2, None, 1, 9, 7, 7, 3, 8], "b": np.sin(np.arange(10)), "c": 1})
    path, _ = report(AutoSVR(cv=2), X, 1e-12 * X["b"])
    assert not re.search(r"\b(nan|inf)\b", path.read_text("utf-8"), re.I)
