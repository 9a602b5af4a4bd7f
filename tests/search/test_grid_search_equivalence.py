"""For any input, PathSearchCV gives the same results, warnings and errors as GridSearchCV."""

import warnings
from collections import Counter
from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from joblib import parallel_config
from numpy.testing import assert_allclose, assert_array_equal
from samples import create_exact_model, generate_blobs
from scipy import sparse
from sklearn import config_context, get_config
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.calibration import CalibratedClassifierCV
from sklearn.callback import ScoringMonitor
from sklearn.compose import make_column_transformer
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import Ridge
from sklearn.metrics import accuracy_score, get_scorer, make_scorer
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import KBinsDiscretizer, StandardScaler
from sklearn.svm import SVC

from twinsvm import IPTSVM, LSTSVM, RSSVM, SSVM, TBSVM, PathSearchCV, compare
from twinsvm.models.parameters import parameters
from twinsvm.objectives.losses import Loss, squared

X, y = generate_blobs(60, n_classes=3, standard_deviation=1.4)
WEIGHT = np.random.default_rng(0).uniform(0.1, 3, 60) * (1 + 2 * (y == 0))
GRID = {"C": [3, 0.1]}
ATTRIBUTES = ("best_index_", "best_score_", "n_splits_", "multimetric_", "n_features_in_")


def record_fit(search, data, metadata):
    """Return the error that a fit raises, if any, and the number of its warnings of each kind."""
    with warnings.catch_warnings(record=True) as caught, parallel_config("sequential"):
        warnings.simplefilter("always")
        try:
            search.fit(*data, **metadata)
        except Exception as error:
            return type(error), None
    return None, Counter(warning.category for warning in caught)


def compare_searches(estimator, grid, data=(X, y), fit=None, *, error=None, **options):
    """Compare both searches and return the PathSearchCV. Both raise `error`, unless it is `any`."""
    reference = GridSearchCV(estimator, grid, **{"cv": 2} | options)
    search = PathSearchCV(estimator, grid, **{"cv": 2} | options)
    outcome = record_fit(reference, data, fit or {})
    assert error is any or outcome[0] is error
    assert record_fit(search, data, fit or {}) == outcome
    if outcome[0] is not None:
        return search
    assert list(search.cv_results_) == list(reference.cv_results_)
    for key, expected in reference.cv_results_.items():
        if "_test_" in key or "_train_" in key:
            assert_allclose(search.cv_results_[key], expected, atol=1e-5, err_msg=key)
    for name in ATTRIBUTES:
        assert getattr(search, name, None) == pytest.approx(
            getattr(reference, name, None), abs=1e-5, nan_ok=True
        )
    assert repr(search.scorer_) == repr(reference.scorer_)
    if search.refit:
        assert_array_equal(search.predict(data[0]), reference.predict(data[0]))
    return search


def score_weighted_accuracy(model, X, y, sample_weight=None):
    return accuracy_score(y, model.predict(X), sample_weight=sample_weight)


def score_accuracy_and_std(model, X, y):
    return {"first": model.score(X, y), "std": model.decision_function(X).std()}


def raise_in_metric(y_true, y_pred):
    raise RuntimeError("This metric always fails.")


def compute_accuracy(y_true, y_pred):
    return np.mean(y_true == y_pred)


class Shift(TransformerMixin, BaseEstimator):
    """Has no fitted attribute, and fails in the method that `fails` names."""

    def __init__(self, fails=None):
        self.fails = fails

    def fit(self, X, y=None):
        if self.fails == "fit":
            raise RuntimeError("This step fails.")
        return self

    def transform(self, X):
        if self.fails == "transform" and len(X) < 25:
            raise RuntimeError("This step fails on the test rows.")
        return X + 1


class MiscountedKFold(KFold):
    def get_n_splits(self, X=None, y=None, groups=None):
        return 3


class FuzzyLSTSVM(LSTSVM):
    def fit(self, X, y):
        return super().fit(X, y, sample_weight=np.exp(2 * np.asarray(X)[:, 0]))


class InvertedLSTSVM(LSTSVM):
    def predict(self, X):
        return self.classes_[self.decision_function(X).argmin(axis=1)]


@pytest.mark.parametrize(
    ("subclass", "method"), [(FuzzyLSTSVM, "fit"), (InvertedLSTSVM, "predict")]
)
def test_overridden_methods_fall_back_to_grid_search(subclass, method):
    search, parent = (
        compare_searches(create_exact_model(subclass), GRID),
        compare_searches(create_exact_model(LSTSVM), GRID),
    )
    assert search.fallback_reason_ == f"{subclass.__name__} has its own {method}."
    assert search.best_score_ != parent.best_score_


def test_compare_uses_overridden_fit():
    folds = list(KFold(2).split(X))
    data = {"blobs": (X, y, None, [folds])}
    scores = compare([(FuzzyLSTSVM(), GRID)], data, nested=False, prepare=None).scores
    expected = GridSearchCV(FuzzyLSTSVM(), GRID, cv=folds).fit(X, y).best_score_
    assert scores.tuning_score.tolist() == pytest.approx([expected] * 2)


def test_custom_loss_may_depend_on_gamma():
    @parameters
    class GammaDependentLSTSVM(LSTSVM):
        tau: float = 1.0

        def _loss(self, own, side):
            return Loss.where(own, squared(self.tau, 0), squared(self._C(side) * self.gamma, 1))

    grid = {"C": [1, 2], "gamma": [0.1, 1], "tau": [1, 5]}
    search = compare_searches(
        create_exact_model(GammaDependentLSTSVM),
        grid,
        scoring=lambda model, X, y: model.objective_.sum(),
    )
    assert search.fallback_reason_ is None


@pytest.mark.parametrize(
    "options",
    [
        {"scoring": score_weighted_accuracy},
        {"scoring": make_scorer(compute_accuracy)},
        {"scoring": {"first": "accuracy", "own": make_scorer(compute_accuracy)}, "refit": "first"},
        {
            "scoring": {"first": "f1_macro", "broken": make_scorer(raise_in_metric)},
            "refit": "first",
        },
        {"scoring": ["accuracy", "roc_auc"], "refit": False},
        {"scoring": score_accuracy_and_std, "refit": "std"},
        {"refit": lambda results: results["mean_test_score"].argmin()},
        {"pre_dispatch": 1, "n_jobs": 2},
    ],
)
def test_weighted_search_supports_every_scorer_type(options):
    fit = {"sample_weight": WEIGHT}
    search = compare_searches(
        create_exact_model(IPTSVM), GRID, fit=fit, return_train_score=True, **options
    )
    assert search.fallback_reason_ is None


@pytest.mark.parametrize(
    ("to_fit", "to_scorer", "names"),
    [
        (False, True, ["sample_weight"]),
        (True, False, ["sample_weight"]),
        ("fit_weight", "score_weight", ["fit_weight", "score_weight"]),
    ],
)
@pytest.mark.parametrize("in_pipeline", [False, True])
def test_search_supports_metadata_routing(to_fit, to_scorer, names, in_pipeline):
    with config_context(enable_metadata_routing=True):
        model, grid = create_exact_model(SSVM).set_fit_request(sample_weight=to_fit), GRID
        if in_pipeline:
            model = make_pipeline(StandardScaler().set_fit_request(sample_weight=False), model)
            grid = {"ssvm__C": GRID["C"]}
        scorer = get_scorer("accuracy").set_score_request(sample_weight=to_scorer)
        fit = dict(zip(names, [WEIGHT, WEIGHT[::-1]], strict=False)) | {"groups": np.arange(60) % 4}
        search = compare_searches(model, grid, fit=fit, scoring=scorer, cv=GroupKFold(2))
    assert in_pipeline or search.fallback_reason_ is None


def test_paths_distinguish_kernels_with_equal_repr():
    class Gaussian:
        def __init__(self, gamma):
            self.gamma = gamma

        def __call__(self, A, B):
            return rbf_kernel(A, B, gamma=self.gamma)

        def __repr__(self):
            return "Gaussian"

    search = compare_searches(create_exact_model(SSVM), {"kernel": [Gaussian(0.05), Gaussian(20)]})
    assert np.ptp(search.cv_results_["mean_test_score"]) > 0.05


@pytest.mark.parametrize(
    "invalid_grid",
    [
        {"iptsvm__C": [-1]},
        {"iptsvm__C": [(1, 2)]},
        {"iptsvm__class_weight": [{"absent": 2}]},
        {"iptsvm__memory": [1000]},
        {"shift__fails": ["fit"]},
        {"shift__fails": ["transform"]},
    ],
)
def test_failed_candidate_affects_only_its_scores(invalid_grid):
    pipeline, grid = (
        make_pipeline(Shift(), create_exact_model(IPTSVM)),
        [invalid_grid, {"iptsvm__C": [1, 2]}],
    )
    search = compare_searches(pipeline, grid, cv=3)
    assert np.isnan(search.cv_results_["mean_test_score"]).tolist() == [True, False, False]
    assert search.fallback_reason_ is None
    raised = compare_searches(pipeline, grid, cv=3, error_score="raise", error=any)
    assert not hasattr(raised, "cv_results_")


@pytest.mark.parametrize(
    "options",
    [
        {"grid": {"D": [1]}},
        {"grid": {"C": [-1]}},
        {"grid": {"C": []}},
        {"cv": []},
        {"cv": MiscountedKFold(2)},
        {"estimator": IPTSVM(kernel="precomputed"), "data": (np.hstack([X @ X.T, X]), y)},
        {"data": (X, y + 0.5)},
        {"data": (X, y[1:])},
        {"data": (X, None)},
        {"scoring": ["accuracy", "f1_macro"]},
        {"scoring": score_accuracy_and_std},
        {"scoring": lambda model, X, y: "good"},
        {"fit": {"weights": WEIGHT}},
    ],
)
def test_invalid_input_raises_as_in_grid_search(options):
    compare_searches(**{"estimator": IPTSVM(), "grid": GRID} | options, error=ValueError)


@pytest.mark.parametrize(
    ("estimator", "name"),
    [
        (
            make_pipeline(StandardScaler(), make_pipeline(create_exact_model(SSVM))),
            "pipeline__ssvm__C",
        ),
        (CalibratedClassifierCV(create_exact_model(SSVM), cv=2), "estimator__C"),
        (SVC(), "C"),
        (Ridge(), "alpha"),
        (IPTSVM(max_iter=2), "C"),
        (SSVM(n_landmarks=5, random_state=np.random.RandomState(0)), "C"),
    ],
)
def test_unsupported_estimators_fall_back_to_grid_search(estimator, name):
    assert compare_searches(estimator, {name: [0.1, 3]}).fallback_reason_


@pytest.mark.parametrize(
    ("transform_input", "is_fast"), [(("X_val",), True), (None, True), (["other"], False)]
)
def test_pipeline_takes_fast_path_unless_transform_input_is_set(transform_input, is_fast):
    pipeline = make_pipeline(
        StandardScaler(), create_exact_model(SSVM), transform_input=transform_input
    )
    with config_context(enable_metadata_routing=not is_fast):
        search = compare_searches(pipeline, {"ssvm__C": GRID["C"]})
    assert (search.fallback_reason_ is None) == is_fast


@pytest.mark.parametrize("target", ["search", "pipeline", "step"])
def test_callbacks_fall_back_to_grid_search(target):
    scaler = StandardScaler()
    pipeline = make_pipeline(scaler, LSTSVM())
    search = PathSearchCV(pipeline, {"lstsvm__C": [1]}, cv=2)
    estimator = {"search": search, "pipeline": pipeline, "step": scaler}[target]
    estimator.set_callbacks(ScoringMonitor(scoring_train=lambda estimator, X, y: 0.0))
    assert search.fit(X, y).fallback_reason_.endswith("has callbacks.")


def test_search_supports_sparse_array_interface():
    with config_context(sparse_interface="sparray"):
        pipeline = make_pipeline(KBinsDiscretizer(n_bins=3), create_exact_model(SSVM))
        search = compare_searches(pipeline, {"ssvm__kernel": ["linear", "rbf"]})
        assert isinstance(search.best_estimator_[0].transform(X), sparse.sparray)
    assert search.fallback_reason_ is None
    assert np.isfinite(search.cv_results_["mean_test_score"]).all()


def test_unconverged_fit_warns_as_in_grid_search():
    data = X[y < 2], y[y < 2]
    with pytest.warns(ConvergenceWarning):
        IPTSVM(tol=1e-300).fit(*data)
    assert (
        compare_searches(IPTSVM(tol=1e-300), {"C": [3]}, data, refit=False).fallback_reason_ is None
    )


def test_search_accepts_dask_array():
    array = pytest.importorskip("dask.array")
    data = array.from_array(X, chunks=(30, 4)), y > 0
    search = compare_searches(
        create_exact_model(LSTSVM, kernel="linear"), {"C": [1]}, data, refit=False
    )
    assert search.best_score_ > 0.5
    with pytest.raises(ValueError, match=r"X\.compute"):
        PathSearchCV(LSTSVM(), {"C": [1]}, cv=2).fit(*data)


def test_sklearn_config_reaches_every_thread():
    by_name = make_column_transformer(("passthrough", ["x0", "x1"]))
    pipeline = make_pipeline(StandardScaler(), by_name, create_exact_model(SSVM))
    with config_context(transform_output="pandas"):
        search = compare_searches(
            pipeline, {"ssvm__C": [0.1, 3]}, scoring=score_weighted_accuracy, n_jobs=2
        )
    assert search.best_score_ > 0.5


class CrossFitted(StandardScaler):
    """Like TargetEncoder, it transforms the rows that it is being fitted on differently."""

    def fit_transform(self, X, y=None):
        return super().fit_transform(X) + 1


def test_train_scores_use_transform_of_cached_steps(tmp_path):
    pipeline = make_pipeline(CrossFitted(), create_exact_model(SSVM), memory=str(tmp_path))
    compare_searches(pipeline, {"ssvm__C": [1, 9]}, return_train_score=True)


def test_weighted_search_runs_on_gpu(fake_gpu):
    options = {"cv": 2, "return_train_score": True}
    for scoring in (None, "f1_macro"):
        cpu = GridSearchCV(create_exact_model(SSVM), GRID, scoring=scoring, **options)
        gpu = PathSearchCV(
            create_exact_model(SSVM, device="cuda"), GRID, scoring=scoring, **options
        )
        cpu.fit(X, y, sample_weight=WEIGHT)
        gpu.fit(fake_gpu.asarray(X), fake_gpu.asarray(y), sample_weight=fake_gpu.asarray(WEIGHT))
        for key in ("mean_test_score", "mean_train_score"):
            assert_allclose(gpu.cv_results_[key], cpu.cv_results_[key])


STEPS = {
    "scaled": StandardScaler,
    "in place": partial(StandardScaler, copy=False),
    "stateless": Shift,
    "skipped": lambda: "passthrough",
}
GRID_VALUES = {
    "gamma": [0.5, "scale"],
    "kernel": ["linear", "laplacian"],
    "class_weight": ["balanced", {0: 3}],
    "multi_class": ["ovr", "ovo"],
    "n_landmarks": [12, 0],
    "outlier_scale": [None, 2.0],
}
SCORINGS = [
    None,
    "accuracy",
    "balanced_accuracy",
    "roc_auc",
    score_weighted_accuracy,
    score_accuracy_and_std,
    "neg_log_loss",
    {"first": "accuracy", "own": score_weighted_accuracy},
    {"first": "f1_macro", "plain": make_scorer(compute_accuracy)},
    {"first": "accuracy", "broken": make_scorer(raise_in_metric)},
]


@st.composite
def draw_search(draw):
    """Draw the arguments of `compare_searches`. It is called with the routing setting in force."""
    estimator = create_exact_model(draw(st.sampled_from([IPTSVM, LSTSVM, RSSVM, SSVM, TBSVM])))
    grid = {"C": draw(st.sampled_from([[2, 0.3], [1, -1], [0.5, (1, 2)], [4]]))}
    grid |= {
        name: GRID_VALUES[name]
        for name in draw(st.sets(st.sampled_from(list(GRID_VALUES)), max_size=1))
    }
    scoring, weight_name = draw(st.sampled_from(SCORINGS)), "sample_weight"
    is_multimetric = scoring is score_accuracy_and_std or isinstance(scoring, dict)
    routing = get_config()["enable_metadata_routing"]
    requests = st.sampled_from([True, False, "other"])
    if routing:
        estimator.set_fit_request(sample_weight=draw(requests))
        estimator.set_score_request(sample_weight=draw(requests))
        if isinstance(scoring, str):
            scoring = get_scorer(scoring).set_score_request(sample_weight=draw(requests))
    # GridSearchCV would give a second metric the rows that an in-place step has overwritten.
    steps = [name for name in STEPS if not (is_multimetric and name == "in place")]
    if (step := draw(st.sampled_from([None, None, *steps]))) is not None:
        first = STEPS[step]()
        if routing and isinstance(first, StandardScaler):
            first.set_fit_request(sample_weight=draw(st.booleans()))
        estimator = Pipeline([("first", first), ("svm", estimator)])
        grid = {f"svm__{name}": values for name, values in grid.items()}
        grid |= draw(st.sampled_from([{}, {"first": [first, Shift("fit")]}]))
        if not routing:
            weight_name = draw(st.sampled_from(["svm__sample_weight", "first__sample_weight"]))
    fit = {weight_name: WEIGHT} if draw(st.booleans()) else {}
    if routing and draw(st.booleans()):
        fit["other"] = WEIGHT[::-1]
    table = draw(st.sampled_from([np.array, pd.DataFrame, *[sparse.csr_array] * (step is None)]))
    labels = draw(st.sampled_from([y, y > 0, pd.Series(y).map("class {}".format)]))
    return {
        "estimator": estimator,
        "grid": grid,
        "data": (table(X), labels),
        "fit": fit,
        "scoring": scoring,
        "refit": draw(st.sampled_from([False, "first" if is_multimetric else step != "in place"])),
        "error_score": draw(st.sampled_from([np.nan, 0, "raise"])),
        "return_train_score": draw(st.booleans()),
        "n_jobs": draw(st.sampled_from([1, 2])),
    }


@settings(max_examples=25)
@given(st.booleans(), st.data())
def test_random_searches_match_grid_search(routing, data):
    with config_context(enable_metadata_routing=routing):
        compare_searches(**data.draw(draw_search()), error=any)
