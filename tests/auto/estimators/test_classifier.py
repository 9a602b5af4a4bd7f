import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from samples import generate_blobs, generate_clusters
from scipy import sparse
from scipy.special import expit
from sklearn.metrics import log_loss
from sklearn.svm import SVC
from sklearn.utils.estimator_checks import check_estimator
from small_search import small_search  # noqa: F401  A fixture.

from twinsvm import IPTSVM, AutoSVM, AutoSVR, Prepared
from twinsvm.columns.findings import TableWarning, UnseenCategoryWarning


@pytest.mark.parametrize("estimator", [AutoSVM(cv=2), AutoSVR(cv=2), Prepared(IPTSVM())], ids=str)
@pytest.mark.usefixtures("small_search")
def test_table_estimator_passes_sklearn_checks(estimator):
    reason = "folds, and what counts as a heavy tail, depend on rows rather than on weights"
    expected_failures = {
        f"check_sample_weight_equivalence_on_{kind}_data": reason for kind in ("dense", "sparse")
    }
    check_estimator(estimator, expected_failed_checks=expected_failures, on_skip=None)


def make_customers(rows, seed):
    rng = np.random.default_rng(seed)
    frame = pd.DataFrame(
        {
            "customer_id": np.arange(rows),
            "income": np.exp(rng.normal(10, 1.5, rows)),
            "plan": rng.choice(["basic", "Plus", "NA"], rows),
            "member": rng.random(rows) < 0.5,
            "joined": pd.Timestamp("2020-01-01") + pd.to_timedelta(rng.integers(0, 999, rows), "D"),
            "country": "nl",
        }
    )
    votes = (
        1 * (frame["plan"] == "Plus") + (frame["income"] > 22_000) + (frame["joined"] > "2021-05")
    )
    frame.loc[rng.random(rows) < 0.03, "income"] = np.nan
    return frame, np.where(votes >= 2, "stays", "leaves")


def test_auto_svm_fits_raw_table():
    fitted, (frame, labels) = AutoSVM().fit(*make_customers(400, 0)), make_customers(300, 1)
    kinds = [column.kind for column in fitted.preparation_.columns]
    assert kinds == ["unused", "number", "category", "number", "date", "unused"]
    assert fitted.score(frame, labels) > 0.92
    assert fitted.leaderboard_["weight"].sum() == pytest.approx(1)
    shuffled = (
        frame.drop(columns="country").iloc[:, ::-1].assign(extra=1, plan=frame["plan"].str.upper())
    )
    assert_array_equal(fitted.predict_proba(shuffled), fitted.predict_proba(frame))
    with pytest.warns(UnseenCategoryWarning, match=r"'plan'.*'gold' \(300 rows\)"):
        fitted.predict(frame.assign(plan="gold"))
    with pytest.raises(ValueError, match="'income' held numbers in training, but has 'high'"):
        fitted.predict(frame.assign(income="high"))
    with pytest.raises(ValueError, match=r"missing columns \['member'\]"):
        fitted.predict(frame.drop(columns="member"))


@pytest.mark.usefixtures("small_search")
def test_auto_svm_is_independent_of_thread_count():
    X, y = generate_clusters(2200)
    assert_array_equal(*(AutoSVM(n_jobs=n).fit(X, y).predict_proba(X) for n in (1, 3)))


def test_auto_svm_probabilities_match_true_probabilities():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 3))
    truth = expit(2 * X[:, 0] - X[:, 1] - 1)
    y = rng.random(4000) < truth
    p = AutoSVM(cv=3).fit(X[:1500], y[:1500]).predict_proba(X[1500:])[:, 1]
    assert log_loss(y[1500:], p) < log_loss(y[1500:], truth[1500:]) + 0.015


@pytest.mark.parametrize("counts", [(5, 5), (1, 1), (2, 30), (1, 20, 20, 3)], ids=str)
def test_auto_svm_fits_tiny_classes(counts):
    y = np.repeat(np.arange(len(counts)), counts)
    X = 10.0 * y[:, None] + np.random.default_rng(0).normal(size=(len(y), 2))
    fitted = AutoSVM().fit(X, y)
    probabilities = fitted.predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities.min() > 0
    assert_array_equal(probabilities.argmax(axis=1), fitted.predict(X))
    assert fitted.score(X, y) > 0.93
    assert ("Nothing could be validated" in str(fitted.notes_)) == (1 in counts)


@pytest.mark.usefixtures("small_search")
def test_auto_svm_applies_sample_weights():
    X, y = generate_blobs(300, n_classes=4)
    fitted = AutoSVM().fit(X, y, sample_weight=(y != 2) * np.where(y == 1, 20, 1))
    assert not fitted.predict_proba(X)[:, 2].any()
    assert np.mean(fitted.predict(X) == 1) > 0.4


def test_auto_svm_fits_sparse_input():
    rng, y = np.random.default_rng(0), np.arange(400) % 2
    columns = np.column_stack([y, rng.integers(2, 5000, (400, 4))]).ravel()
    X = sparse.csr_array((np.ones(2000), columns, np.arange(0, 2001, 5)), (400, 5000))
    fitted = AutoSVM().fit(X[:300], y[:300])
    assert fitted.preparation_.sparse
    assert fitted.score(X[300:], y[300:]) == 1


def test_auto_svm_accuracy_is_unaffected_by_singleton_class():
    X, y = generate_blobs(1200)
    y[0] = 2
    reference = SVC().fit(X[:200], y[:200]).score(X[200:], y[200:])
    assert AutoSVM().fit(X[:200], y[:200]).score(X[200:], y[200:]) > reference - 0.02


@pytest.mark.parametrize("leak", ["recoded", "filled for one class"])
@pytest.mark.usefixtures("small_search")
def test_auto_svm_warns_of_target_leakage(leak):
    rng = np.random.default_rng(0)
    y = rng.integers(3, size=300)
    filled = np.where((y == 2) & (rng.random(300) < 0.8), rng.normal(size=300), np.nan)
    table = pd.DataFrame({"x": rng.normal(size=300), "leak": -y if leak == "recoded" else filled})
    with pytest.warns(TableWarning, match="'leak' shows target leakage") as caught:
        notes = AutoSVM().fit(table, y).notes_
    assert str(caught[0].message) in notes


@pytest.mark.parametrize("make", [AutoSVM, lambda **device: Prepared(IPTSVM(**device))])
@pytest.mark.usefixtures("small_search")
def test_table_estimator_accepts_gpu_arrays(fake_gpu, make):
    X, y = generate_blobs(60, standard_deviation=0.5)
    weights = 1.0 + y
    gpu_arrays = [fake_gpu.asarray(array) for array in (X, y, weights)]
    assert make(device="cuda").fit(*gpu_arrays).score(*gpu_arrays) > 0.9


@pytest.mark.parametrize("labels", [[False, True], [3, 7], ["a", "b"]], ids=str)
def test_table_estimator_keeps_type_of_categorical_labels(labels):
    X, y = generate_blobs(40)
    classes = Prepared(IPTSVM()).fit(X, pd.Categorical(np.array(labels)[y])).classes_
    assert repr(classes.tolist()) == repr(labels)
