from io import BytesIO

import numpy as np
import pandas as pd
import pytest
from matplotlib.contour import ContourSet
from matplotlib.figure import Figure
from scipy import sparse
from sklearn.datasets import load_iris
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from twinsvm import IPTSVM, SSVM, TBSVM, AutoSVM, PathSearchCV, datasets, plot

X, y = datasets.make_ripley(120, random_state=0)


@pytest.fixture
def ax():
    return Figure().subplots()


def get_contours(ax, *, filled):
    sets = [c for c in ax.collections if isinstance(c, ContourSet) and c.filled == filled]
    return [np.concatenate([path.vertices for path in c.get_paths()]) for c in sets]


def get_legend_texts(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def test_boundary_draws_planes_and_tubes(ax):
    model = make_pipeline(StandardScaler(), IPTSVM(kernel="linear", epsilon=0.15)).fit(X, y)
    assert plot.boundary(model, X, y, ax) is ax
    edge, *planes = get_contours(ax, filled=False)
    assert abs(model.decision_function(edge)).max() < 0.01
    tubes = get_contours(ax, filled=True)[2:]
    assert len(planes) == len(tubes) == 2
    for side in range(2):
        np.testing.assert_allclose(model.transform(planes[side])[:, side], 0, atol=1e-9)
        f = model.transform(tubes[side])[:, side]
        np.testing.assert_allclose([f.min(), f.max()], [-0.15, 0.15])


def test_boundary_draws_margins_of_smooth_model(ax):
    model = SSVM(kernel="linear").fit(X, y)
    lines = get_contours(plot.boundary(model, X, y, ax), filled=False)
    for line, level in zip(lines, (0, -1, 1), strict=True):
        np.testing.assert_allclose(model.decision_function(line), level, atol=1e-9)


def test_boundary_accepts_any_classifier(ax):
    stump = DecisionTreeClassifier(max_depth=1).fit(X, y)
    (edge,) = get_contours(plot.boundary(stump, X, y, ax), filled=False)
    np.testing.assert_allclose(edge[:, stump.tree_.feature[0]], stump.tree_.threshold[0], atol=0.01)
    assert get_legend_texts(ax) == ["0", "1", "boundary"]


def test_boundary_fills_region_per_class(ax):
    rows, labels = load_iris(return_X_y=True)
    model = TBSVM().fit(rows[:, 2:], labels)
    plot.boundary(model, rows[:, 2:], labels, ax, resolution=80)
    for code, region in enumerate(c for c in ax.collections if c.filled):
        inside = [region.get_paths()[0].contains_point(row) for row in rows[::10, 2:]]
        np.testing.assert_array_equal(inside, model.predict(rows[::10, 2:]) == code)


def test_boundary_escapes_labels(ax):
    table, labels = pd.DataFrame(X, columns=[r"$\nope{$", "b"]), np.where(y, "_a", r"$x^$")
    plot.boundary(IPTSVM().fit(table, labels), table, labels, ax, resolution=20)
    ax.figure.savefig(BytesIO())
    assert get_legend_texts(ax)[1] == "_a"


@pytest.mark.parametrize("multi_class", ["ovo", "ovr"])
@pytest.mark.parametrize("form", [np.asarray, sparse.coo_array, pd.DataFrame])
def test_projections_use_planes_of_selected_pair(ax, multi_class, form):
    rows, labels = load_iris(return_X_y=True)
    model = IPTSVM(multi_class=multi_class).fit(form(rows), labels)
    plot.projections(model, form(rows), labels, ax, classes=(2, 0))
    expected_planes = [(2, 0), (0, 2)] if multi_class == "ovo" else [(2, None), (0, None)]
    expected = model.transform(rows)[:, [model.planes_.index(plane) for plane in expected_planes]]
    for points, code in zip(ax.lines[-2:], (2, 0), strict=True):
        np.testing.assert_allclose(points.get_xydata(), expected[labels == code], atol=1e-9)


def test_projections_sample_rows_for_single_plane(ax):
    model = SSVM().fit(X, y)
    plot.projections(model, X, y, ax, max_points=40)
    drawn = ax.lines[-1].get_xdata()
    assert len(drawn) == 20
    assert abs(drawn[:, None] - model.decision_function(X[y == 1])).min(axis=1).max() < 1e-9


def test_search_draws_best_score_over_other_parameters(ax):
    values = {"gamma": [0.5, 2, 8], "C": [0.1, 10], "shrinking": [True, False], "tol": [1e-3, 1]}
    grid = GridSearchCV(SVC(), values, cv=2).fit(X, y)
    *lines, star = plot.search(grid, ax).lines
    table = pd.DataFrame(grid.cv_results_).pivot_table(
        "mean_test_score", "param_gamma", "param_C", "max"
    )
    np.testing.assert_allclose([line.get_ydata() for line in lines], table)
    assert star.get_xydata().tolist() == [[grid.best_params_["C"], grid.best_score_]]


def test_search_accepts_mixed_values_and_several_grids(ax):
    grids = [{"kernel": ["linear"]}, {"gamma": ["scale", 2.0], "class_weight": [None, {0: 2}]}]
    plot.search(GridSearchCV(SVC(), grids, cv=2).fit(X, y), ax, x="gamma")
    assert {text.get_text() for text in ax.get_xticklabels()} == {"2", "scale", "default"}


def test_plots_accept_path_search(ax):
    grid = PathSearchCV(IPTSVM(), {"C": [0.1, 10]}, cv=2).fit(X, y)
    curve, _ = plot.search(grid, ax).lines
    np.testing.assert_array_equal(curve.get_ydata(), grid.cv_results_["mean_test_score"])
    drawn = plot.projections(grid, X, y, ax).lines[-1].get_xydata()
    np.testing.assert_allclose(drawn, grid.best_estimator_.transform(X[y == 1]), atol=1e-9)


def test_search_marks_auto_svm_members(ax):
    model = AutoSVM().fit(X, y)
    tried, chosen = plot.search(model, ax).lines
    np.testing.assert_array_equal(tried.get_xdata(), model.leaderboard_["accuracy"])
    assert len(chosen.get_xdata()) == len(model.predictor_.members)
    tried, _ = plot.search(model, Figure().subplots(), x="log_loss").lines
    np.testing.assert_array_equal(tried.get_xdata(), model.leaderboard_["log_loss"])
    with pytest.raises(ValueError, match="scores of the model's trials"):
        plot.search(model, ax, x="C")


def test_plots_reject_invalid_arguments(ax):
    model = IPTSVM().fit(X, y)
    with pytest.raises(ValueError, match="two columns"):
        plot.boundary(model, np.ones((120, 3)), y, ax)
    with pytest.raises(ValueError, match="label 2"):
        plot.boundary(model, X, y + 1, ax)
    with pytest.raises(NotFittedError):
        plot.projections(IPTSVM(), X, y, ax)
    with pytest.raises(ValueError, match="SVC has no planes"):
        plot.projections(SVC().fit(X, y), X, y, ax)
    with pytest.raises(ValueError, match="two different"):
        plot.projections(model, X, y, ax, classes=(1, 1))
    with pytest.raises(ValueError, match="needs a fitted"):
        plot.search(model, ax)
