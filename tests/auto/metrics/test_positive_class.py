import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy.special import expit

from twinsvm import AutoSVM, assess, load, save
from twinsvm.auto.metrics.positive_class import is_positive_ambiguous, select_positive_index
from twinsvm.runtime.messages import InputError


def make_table(fraction, labels):
    """Return 200 rows, of which exactly `fraction` have the second label."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(200, 2))
    noisy = expit(3 * X[:, 0]) - rng.random(200)
    return X, np.array(labels)[(noisy > np.quantile(noisy, 1 - fraction)).astype(int)]


@pytest.mark.parametrize(
    ("classes", "expected"),
    [
        ([0, 1], 1),
        ([1, 2], 1),
        ([-1.0, 1.0], 1),
        ([False, True], True),
        (["no", "yes"], "yes"),
        (["YES", "maybe"], "YES"),
        (["False", "True"], "True"),
        (["0", "1"], "1"),
        (["+1", "-1"], "+1"),
        (["N", "Y"], "Y"),
        (["f", "t"], "t"),
    ],
)
def test_conventional_positive_is_independent_of_class_sizes(classes, expected):
    for totals in np.array([[10.0, 90], [49, 51], [90, 10]]):
        assert classes[select_positive_index(np.array(classes), totals)] == expected
        assert not is_positive_ambiguous(np.array(classes), totals)


@pytest.mark.parametrize("classes", [["cat", "dog"], ["x", "y"], [2, 4]])
def test_default_positive_is_minority_class(classes):
    assert select_positive_index(np.array(classes), np.array([10.0, 90])) == 0
    assert select_positive_index(np.array(classes), np.array([90.0, 10])) == 1


@pytest.mark.parametrize("fraction", [0.49, 0.52])
def test_threshold_applies_to_yes_whichever_class_is_smaller(fraction):
    X, y = make_table(fraction, ["no", "yes"])
    model = AutoSVM(threshold=0.9).fit(X, y)
    assert model.positive_ == "yes"
    assert_array_equal(model.predict(X) == "yes", model.predict_proba(X)[:, 1] >= 0.9)


def test_threshold_requires_positive_near_tie(tmp_path):
    X, y = make_table(0.52, ["cat", "dog"])
    message = "`threshold` requires `positive`.*'cat' and 'dog'"
    with pytest.raises(InputError, match=message):
        AutoSVM(threshold=0.9).fit(X, y)
    with pytest.raises(InputError, match=message):
        assess(AutoSVM(threshold=0.9), X, y)
    save(AutoSVM().fit(X, y), tmp_path / "model")
    model = load(tmp_path / "model").set_params(threshold=0.9)
    with pytest.raises(InputError, match=message):
        model.predict(X)
    model.set_params(positive="dog")
    assert_array_equal(model.predict(X) == "dog", model.predict_proba(X)[:, 1] >= 0.9)
