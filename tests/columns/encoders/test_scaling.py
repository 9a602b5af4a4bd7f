"""Sentinel values, and their effect on the scaling."""

import warnings

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_model
from numpy.testing import assert_allclose

from twinsvm import SSVM, Prepared
from twinsvm.columns.encoders.scaling import find_sentinels
from twinsvm.columns.findings import OutOfRangeWarning


@pytest.mark.parametrize(
    ("values", "expected"),
    [
        ([-9999, -9999, 8, 9, 10], (-9999,)),
        ([-999, -999, *range(18, 80), 998, 998, 999, 999], (-999, 998, 999)),
        ([1, 2, 3, 4, 5, 99, 99, np.nan], (99,)),
        ([-9999, 8, 9, 10, 10], ()),
        ([0, 0, 1000, 1000], ()),
        ([0, 0, *range(10, 50)], ()),
        ([1, 10, 100, 1000] * 2, (1000,)),
        ([np.nan], ()),
    ],
)
def test_find_sentinels_requires_repeated_isolated_value(values, expected):
    assert find_sentinels(np.array(values, float)) == expected


def test_sentinel_gives_same_model_as_nan():
    estimator, rng = create_model(), np.random.default_rng(0)
    X = pd.DataFrame({"reading": rng.normal(10, 1, 300), "x": rng.normal(size=300)})
    y = X["reading"] + 0.4 * rng.normal(size=300) > 10
    X.loc[rng.random(300) < 0.1, "reading"] = np.nan
    expected = estimator.fit(X, y).preparation_.transform(X)
    X = X.fillna(-9999)
    with warnings.catch_warnings(action="error", category=OutOfRangeWarning):
        assert_allclose(estimator.fit(X, y).preparation_.transform(X), expected)
    assert estimator.score(X, y) > 0.8
    assert any("'reading'" in note and "-9999" in note for note in estimator.notes_)


def test_sentinel_and_nan_have_separate_indicators():
    X = pd.DataFrame({"x": [-9999, np.nan, 9, 10, 11] * 8})
    features = create_model().fit(X, np.arange(40) % 2).preparation_.transform(X[:2])
    assert features.tolist() == [[0, 0, 1], [0, 1, 0]]


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_values_near_sentinel_get_its_prediction(kernel):
    X = pd.DataFrame({"x": [5, 10, 15, 100] * 20})
    model = Prepared(SSVM(kernel=kernel)).fit(X, X["x"] == 100)
    with pytest.warns(OutOfRangeWarning, match="5 to 15 and 100"):
        predicted = model.predict(pd.DataFrame({"x": [15, 16, 99, 100, 101]}))
    assert predicted.tolist() == [False, False, True, True, True]


def test_lone_extreme_value_is_excluded_from_scaling():
    values = np.random.default_rng(0).uniform(0, 100, 200)
    assert find_sentinels(np.r_[values, 400]) == ()
    X = pd.DataFrame({"x": np.r_[-9999, values]})
    features = create_model().fit(X, X["x"] > 50).preparation_.transform(X)
    assert_allclose(features[1:, 0], (values - values.mean()) / values.std())
    assert features[0].tolist() == [0, 1]
