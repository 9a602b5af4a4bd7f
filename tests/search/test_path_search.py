import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import one_model_per_plan
from samples import create_exact_model, generate_blobs, generate_clusters
from sklearn.exceptions import FitFailedWarning
from sklearn.feature_selection import SelectKBest
from sklearn.model_selection import GridSearchCV, GroupKFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from twinsvm import GEPSVM, IPTSVM, SSVM, PathSearchCV
from twinsvm.solvers.dual import pair_descent_batch as paths

X, y = generate_blobs(90, n_classes=3)


def assert_same_search(estimator, grid, data=(X, y), fit=None, **options):
    reference, path_search = (
        search(estimator, grid, **{"cv": 2} | options).fit(*data, **fit or {})
        for search in (GridSearchCV, PathSearchCV)
    )
    assert path_search.fallback_reason_ is None
    assert path_search.cv_results_.keys() == reference.cv_results_.keys()
    for key, expected in reference.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            assert_allclose(path_search.cv_results_[key], expected, atol=1e-4, err_msg=key)
    assert path_search.best_params_ == reference.best_params_
    assert_array_equal(path_search.predict(data[0]), reference.predict(data[0]))


@one_model_per_plan
def test_search_matches_grid_search_for_every_plan(model):
    strength = "alpha" if model is GEPSVM else "C"
    grid = [{strength: [4, 0.1, 1], "gamma": [0.1, 1]}, {"kernel": ["linear"], strength: [1, 2]}]
    assert_same_search(create_exact_model(model), grid)


def test_search_supports_metrics_weights_and_train_scores():
    scoring = {"f1": "f1_macro", "own": lambda fitted, X, y: -fitted.objective_.sum()}
    grid = {"C": [0.2, 2], "decision": ["signed", "distance"], "multi_class": ["ovo", "ovr"]}
    assert_same_search(
        create_exact_model(IPTSVM), grid, scoring=scoring["f1"], return_train_score=True
    )
    assert_same_search(create_exact_model(IPTSVM), {"C": [0.2, 2]}, scoring=scoring, refit="f1")
    assert_same_search(
        create_exact_model(IPTSVM), grid, fit={"sample_weight": np.arange(90) % 3 + 0.5}
    )
    assert_same_search(create_exact_model(SSVM), {"C": [0.2, 2]}, (X, y > 0), scoring="roc_auc")


def test_search_supports_groups_frames_and_precomputed_kernels():
    grid, groups = {"C": [0.2, 2], "n_directions": [1, 2]}, {"groups": np.arange(90) % 7}
    frame = pd.DataFrame(X, columns=list("abcd")), pd.Series(y).astype(str)
    assert_same_search(create_exact_model(IPTSVM), grid, frame, groups, cv=GroupKFold(3))
    assert_same_search(create_exact_model(IPTSVM, kernel="precomputed"), grid, (X @ X.T, y))


def test_pipeline_steps_are_fitted_within_each_fold():
    """Choosing 5 of 1,000 noise columns on all rows would score far above chance."""
    noise = np.random.default_rng(0).normal(size=(90, 1000)), np.arange(90) % 2
    pipeline = make_pipeline(StandardScaler(), SelectKBest(), create_exact_model(IPTSVM))
    grid = {"selectkbest__k": [5, 20], "iptsvm__C": [0.3, 3]}
    assert_same_search(pipeline, grid, noise)
    assert PathSearchCV(pipeline, grid).fit(*noise).best_score_ < 0.62


def test_grid_can_replace_final_step():
    last = [create_exact_model(IPTSVM), create_exact_model(SSVM)]
    pipeline = Pipeline([("scale", StandardScaler()), ("svm", last[0])])
    assert_same_search(pipeline, {"svm": last, "svm__C": [0.1, 1]})


def test_scores_match_grid_search_at_default_tol():
    data, grid = generate_clusters(1600, n_columns=45), {"C": [0.5, 8], "gamma": [0.005, 0.02]}
    reference, path_search = (
        s(IPTSVM(), grid, cv=3).fit(*data) for s in (GridSearchCV, PathSearchCV)
    )
    assert_allclose(
        *(s.cv_results_["mean_test_score"] for s in (path_search, reference)), atol=0.005
    )


@pytest.mark.parametrize("kernel", ["rbf", "linear"])
def test_automatic_decision_rule_matches_separate_fit(kernel):
    rng = np.random.default_rng(0)
    y = (np.arange(450) % 8 == 0).astype(int)
    X = rng.normal(size=(450, 3)) + 0.5 * y[:, None]
    scoring = {
        "accuracy": "accuracy",
        "has_offset": lambda model, X, y: float(model.decision_ != "distance"),
        "mean_score": lambda model, X, y: model.decision_function(X).mean(),
    }
    model, grid = (
        create_exact_model(IPTSVM, kernel=kernel),
        {"C": [0.3, 3], "decision": ["auto", "distance"]},
    )
    assert_same_search(model, grid, (X, y), scoring=scoring, refit="accuracy")
    assert_same_search(model, grid, (X, y))
    search = PathSearchCV(model, grid, scoring=scoring["has_offset"], cv=3).fit(X, y)
    assert_array_equal(search.cv_results_["mean_test_score"], [1, 0, 1, 0])


def test_identical_planes_are_solved_once(monkeypatch):
    solved, solve = [], paths.solve_dual_batch
    monkeypatch.setattr(
        paths, "solve_dual_batch", lambda *a: solved.append(solve(*a)) or solved[-1]
    )
    grid = {"C": [(a, b) for a in (1, 2, 4) for b in (1, 2, 4)], "decision": ["signed", "distance"]}
    PathSearchCV(IPTSVM(), grid, cv=2, refit=False).fit(X, y > 0)
    assert sum(result.objectives.size for result in solved) == 2 * (3 + 3)


def test_search_reports_invalid_parameters():
    with pytest.warns(FitFailedWarning, match="'C' parameter"):
        search = PathSearchCV(IPTSVM(), {"C": [-1, 1]}).fit(X, y)
    assert search.best_params_ == {"C": 1}
    assert np.isnan(search.cv_results_["mean_test_score"][0])
    with pytest.raises(ValueError, match="Invalid parameter 'D'"):
        PathSearchCV(IPTSVM(), {"D": [1]}).fit(X, y)


@pytest.mark.filterwarnings("ignore::UserWarning", "ignore::sklearn.exceptions.FitFailedWarning")
def test_search_passes_estimator_checks():
    check_estimator(PathSearchCV(IPTSVM(decision="distance"), {"C": [1]}, cv=2), on_skip=None)


def test_problem_cache_distinguishes_class_weights():
    rare = np.flatnonzero(y == 0)
    others = np.flatnonzero(y != 0)
    test = np.arange(0, len(y), 2)
    folds = [(np.setdiff1d([*rare[:count], *others], test), test) for count in (len(rare), 8)]
    grid = {"C": [0.03, 0.1], "gamma": [0.05, 0.1]}
    model = IPTSVM(class_weight="balanced", tol=1e-8)
    reference, path_search = (
        search(model, grid, cv=folds, scoring=lambda m, X, y: m.objective_.sum()).fit(X, y)
        for search in (GridSearchCV, PathSearchCV)
    )
    for key in ("split0_test_score", "split1_test_score"):
        assert_allclose(path_search.cv_results_[key], reference.cv_results_[key], rtol=1e-5)
