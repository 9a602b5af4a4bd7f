"""scikit-learn's estimator contract, and the documented attributes of the plain models."""

import pickle
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from plans import one_model_per_plan
from samples import create_exact_model, generate_blobs
from sklearn import config_context, datasets
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV, cross_val_score, train_test_split
from sklearn.neighbors import NearestCentroid
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import check_estimator

from twinsvm import GEPSVM, IPTSVM, LSPTSVM, RSSVM, SSVM, SSVR, TBSVM, TPMSVM


def test_classifier_passes_estimator_checks(model):
    check_estimator(model(), on_skip=None)


@pytest.mark.parametrize("model", [IPTSVM, SSVM, TPMSVM])
def test_linear_classifier_passes_estimator_checks(model):
    check_estimator(model(kernel="linear"), on_skip=None)


@pytest.mark.parametrize("model", [IPTSVM, RSSVM])
def test_classifier_works_in_meta_estimators(model):
    X, y = generate_blobs(120, n_classes=3, standard_deviation=0.5)
    pipeline = make_pipeline(StandardScaler(), model())
    grid = {f"{model.__name__.lower()}__gamma": [0.1, 0.3]}
    serial, parallel = (GridSearchCV(pipeline, grid, cv=3, n_jobs=n).fit(X, y) for n in (1, 2))
    assert_array_equal(*(search.cv_results_["mean_test_score"] for search in (serial, parallel)))
    calibrated = CalibratedClassifierCV(model(), cv=3).fit(X, y)
    voting = VotingClassifier([("ours", model()), ("other", LogisticRegression())]).fit(X, y)
    assert min(serial.best_score_, calibrated.score(X, y), voting.score(X, y)) > 0.85


@pytest.mark.parametrize("name", ["iris", "wine", "breast_cancer", "digits"])
def test_defaults_are_accurate_on_bundled_datasets(model, name):
    X, y = getattr(datasets, f"load_{name}")(return_X_y=True)
    X, y = X[y < 5], y[y < 5]  # Ten digits would be 45 pairs.
    X, X_test, y, y_test = train_test_split(X, y, test_size=0.4, stratify=y, random_state=0)
    score = make_pipeline(StandardScaler(), model()).fit(X, y).score(X_test, y_test)
    assert score > (0.8 if model is GEPSVM else 0.92)


@pytest.mark.parametrize("settings", [{}, {"kernel": "linear"}, {"n_landmarks": 12}], ids=str)
@one_model_per_plan
def test_ovo_matches_separate_pair_fits(model, settings):
    X, y = generate_blobs(100, n_classes=4)
    multiclass = create_exact_model(model, gamma=0.2, **settings).fit(X, y)
    planes, objectives, votes = [], [], np.zeros((len(y), 4))
    for pair in combinations(range(4), 2):
        rows = np.isin(y, pair)
        binary = create_exact_model(model, gamma=0.2, **settings).fit(X[rows], y[rows])
        planes, objectives = planes + binary.planes_, [*objectives, *binary.objective_]
        votes[np.arange(len(y)), binary.predict(X)] += 1
    assert multiclass.planes_ == planes
    assert_allclose(multiclass.objective_, objectives, rtol=1e-7)
    assert_array_equal(multiclass.decision_function(X).round(), votes)


def test_ovr_matches_separate_binary_fits(model):
    X, y = generate_blobs(90, n_classes=3)
    multiclass = create_exact_model(model, multi_class="ovr").fit(X, y)
    assert multiclass.planes_ == [(0, None), (1, None), (2, None)]
    for code in range(3):
        binary = create_exact_model(model).fit(X, y == code)
        expected = (
            binary.decision_function(X) if issubclass(model, SSVM) else -binary.distances(X)[:, 1]
        )
        assert_allclose(multiclass.decision_function(X)[:, code], expected, atol=1e-3)


def test_signed_decision_compares_signed_projections():
    X, y = generate_blobs(n_classes=3)
    two = IPTSVM(decision="signed").fit(X, y > 0)
    assert_allclose(two.decision_function(X), two.transform(X) @ [1, -1])
    rest = IPTSVM(decision="signed", multi_class="ovr").fit(X, y)
    assert_array_equal(rest.predict(X), rest.transform(X).argmin(axis=1))


def test_full_rank_directions_match_nearest_centroid():
    X, y = generate_blobs(n_columns=3)
    fitted = LSPTSVM(kernel="linear", n_directions=5).fit(X, y)
    projections = fitted.transform(X).reshape(len(X), 2, 5)
    assert not projections[:, :, 3:].any()
    assert fitted.coef_.shape == (2, 5, 3)
    assert_array_equal(fitted.predict(X), NearestCentroid().fit(X, y).predict(X))


def test_linear_attributes_reproduce_transform():
    X, y = generate_blobs(n_classes=3)
    fitted = IPTSVM(kernel="linear").fit(X, y)
    assert_allclose(X @ fitted.coef_.T + fitted.intercept_, fitted.transform(X), atol=1e-12)
    assert not hasattr(IPTSVM().fit(X, y), "coef_")


@pytest.mark.parametrize("settings", [{}, {"n_landmarks": 1000}], ids=str)
@one_model_per_plan
def test_precomputed_and_callable_kernels_match_rbf(model, settings):
    X, y = generate_blobs(70, n_classes=3)
    X[1], weight = X[0], np.arange(70) % 4 + (np.arange(70) < 2)
    K = rbf_kernel(X, gamma=0.3).round(13)
    expected = create_exact_model(model, gamma=0.3).fit(X, y, weight).decision_function(X)
    precomputed = create_exact_model(model, kernel="precomputed", **settings).fit(K, y, weight)
    with_callable = create_exact_model(
        model, kernel=lambda A, B: rbf_kernel(A, B, gamma=0.3), **settings
    )
    assert_allclose(precomputed.decision_function(K), expected, atol=1e-3)
    assert_allclose(with_callable.fit(X, y, weight).decision_function(X), expected, atol=1e-3)
    assert cross_val_score(precomputed, K, y, cv=2).min() > 0.4


def test_feature_names_survive_pickle():
    X, y = generate_blobs()
    frame = pd.DataFrame(X, columns=list("abcd"))
    fitted = pickle.loads(pickle.dumps(IPTSVM().fit(frame, y)))
    assert fitted.feature_names_in_.tolist() == list("abcd")
    assert_array_equal(fitted.predict(frame), IPTSVM().fit(X, y).predict(X))
    with pytest.raises(ValueError, match="feature names"):
        fitted.predict(frame[list("dcba")])


@pytest.mark.parametrize(
    ("estimator", "message"),
    [
        (IPTSVM(C=0), "'C' parameter"),
        (IPTSVM(C=np.nan), "'C' parameter"),
        (IPTSVM(C=[1, 2, 3]), "3 values and y has 2 classes"),
        (IPTSVM(epsilon=-1), "'epsilon' parameter"),
        (IPTSVM(kernel="sigmoid"), "'kernel' parameter.*'rbf'"),
        (IPTSVM(gamma="wide"), "'gamma' parameter"),
        (IPTSVM(memory="lots"), "'memory' parameter"),
        (IPTSVM(n_jobs=0), "'n_jobs' parameter"),
        (IPTSVM(solver="half-quadratic"), "'solver' parameter"),
        (IPTSVM(decision="signed", n_directions=2), "needs n_directions=1"),
        (IPTSVM(kernel="precomputed"), "square"),
        (IPTSVM(kernel=lambda A, B: A), "callable kernel must return"),
        (IPTSVM(class_weight={"yes": 2}), "`class_weight` names"),
        (TBSVM(alpha=0), "'alpha' parameter"),
        (SSVM(C=[1, 2]), "'C' parameter"),
        (RSSVM(kernel_map="implicit"), "no implicit map"),
        (RSSVM(potential="huber"), "'potential' parameter"),
    ],
)
def test_fit_rejects_invalid_parameters(estimator, message):
    with pytest.raises(ValueError, match=message):
        estimator.fit(*generate_blobs())


@pytest.mark.parametrize(
    "estimator", [IPTSVM(), IPTSVM(kernel="linear"), IPTSVM(solver="sor"), RSSVM()], ids=str
)
def test_fit_warns_at_max_iter(estimator):
    with pytest.warns(ConvergenceWarning, match="stopped after 1 iterations"):
        estimator.set_params(C=10, max_iter=1).fit(*generate_blobs(300))


def test_progress_bar_writes_to_stderr(capsys):
    IPTSVM(verbose=True).fit(*generate_blobs())
    captured = capsys.readouterr()
    assert not captured.out
    assert "100%" in captured.err


@pytest.mark.parametrize("estimator", [SSVM(), IPTSVM(), SSVR()], ids=str)
def test_metadata_routing_requests_sample_weight_by_default(estimator):
    X, y = generate_blobs()
    weight, grid = 1 + 5 * (X[:, 2] > 0), {"C": [0.1, 1]}

    def get_scores(estimator):
        search = GridSearchCV(estimator, grid, cv=3, error_score="raise")
        return search.fit(X, y, sample_weight=weight).cv_results_["mean_test_score"]

    with config_context(enable_metadata_routing=True):
        implicit = get_scores(estimator)
        requesting = clone(estimator).set_fit_request(sample_weight=True)
        assert_array_equal(implicit, get_scores(requesting.set_score_request(sample_weight=True)))
        assert (implicit != get_scores(requesting.set_fit_request(sample_weight=False))).any()
