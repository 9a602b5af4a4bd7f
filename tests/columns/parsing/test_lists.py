"""Columns of tags and of vectors."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from column_helpers import create_model, get_kinds, score_holdout
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

from twinsvm import assess, load, save
from twinsvm.columns.findings import UnseenCategoryWarning
from twinsvm.runtime.messages import InputError

pytestmark = pytest.mark.filterwarnings("ignore::twinsvm.columns.findings.NewRowsWarning")


def generate_tags(n_tags, n_rows=800):
    rng = np.random.default_rng(0)
    names = [f"tag {index}" for index in range(n_tags)]
    indices = [rng.permutation(n_tags)[:count] for count in rng.integers(1, 5, n_rows)]
    weights = rng.normal(size=n_tags)
    y = np.array([weights[row].sum() > 0 for row in indices])
    return [[names[index] for index in row] for row in indices], y


@pytest.mark.parametrize("join", [";".join, " | ".join, ", ".join, list, tuple, np.array, str])
def test_tags_give_one_indicator_each(join, tmp_path):
    tag_lists, y = generate_tags(12)
    X = pd.DataFrame({"tags": pd.Series(map(join, tag_lists), dtype=object)})
    model, accuracy = score_holdout(X, y)
    assert accuracy > 0.9
    save(model, tmp_path / "m")
    levels = model.preparation_.encoders[0].levels
    expected = [[level in tags for level in levels] for tags in tag_lists]
    assert len(levels) == 12
    assert_array_equal(load(tmp_path / "m").preparation_.transform(X), expected)


def test_many_tags_are_target_encoded():
    tag_lists, y = generate_tags(150, 2000)
    model, accuracy = score_holdout(pd.DataFrame({"tags": map(";".join, tag_lists)}), y)
    assert model.preparation_.width == 1
    assert accuracy > 0.85


def test_unseen_tag_is_reported_and_ignored():
    tag_lists, y = generate_tags(5, 100)
    model = create_model().fit(pd.DataFrame({"tags": map(";".join, tag_lists)}), y)
    with pytest.warns(UnseenCategoryWarning, match="'new' \\(1 row"):
        features = model.preparation_.transform(pd.DataFrame({"tags": ["tag 1;new", "tag 1"]}))
    assert_array_equal(features[0], features[1])


def test_comma_separated_fields_are_not_tags():
    names = [f"{last}, {first}" for last in "ABCD" for first in "wxyz"]
    model = create_model().fit(pd.DataFrame({"name": names * 5}), np.arange(80) % 2)
    assert get_kinds(model) == {"name": "category"}


@pytest.mark.parametrize(
    "convert",
    [
        np.ndarray.tolist,
        list,
        lambda matrix: list(matrix.astype(np.float32)),
        lambda matrix: [str(row) for row in matrix],
        lambda matrix: pd.arrays.ArrowExtensionArray(pa.array(matrix.tolist())),
    ],
    ids=["lists", "arrays", "float32", "printed", "Arrow"],
)
def test_vectors_give_one_feature_per_element(convert, tmp_path):
    rng = np.random.default_rng(0)
    matrix = rng.normal(size=(300, 9)).round(3)
    y = matrix[:, 2] + matrix[:, 5] > 0
    X = pd.DataFrame({"before": matrix[:, 0], "vector": convert(matrix[:, 1:8])})
    X["after"] = matrix[:, 8]
    save(create_model().fit(X, y), tmp_path / "m")
    model = load(tmp_path / "m")
    assert_allclose(model.preparation_.transform(X), stats.zscore(matrix), atol=1e-6)
    assert model.preparation_.feature_columns.tolist() == [0, *[1] * 7, 2]
    assert assess(create_model(), X, y).accuracy > 0.9


def test_vectors_allow_missing_rows_and_reject_other_lengths():
    rng = np.random.default_rng(0)
    X = pd.DataFrame({"vector": [None, *rng.normal(size=(39, 3)).tolist()]})
    model = create_model().fit(X, np.arange(40) % 2)
    assert model.preparation_.transform(X[:1]).tolist() == [[0, 0, 0, 1]]
    with pytest.raises(InputError, match=r"row 0, column 'vector'.*2 elements; expected 3"):
        model.predict(pd.DataFrame({"vector": [[1.0, 2.0]]}))
    with pytest.raises(InputError, match="'abc' is not a list of numbers"):
        model.predict(pd.DataFrame({"vector": ["abc"]}))
