"""The validation of tables that are passed from Python."""

import warnings

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from column_helpers import create_model, get_kinds
from numpy.testing import assert_array_equal
from scipy import sparse

from twinsvm import assess
from twinsvm.columns.findings import TableWarning


@pytest.mark.parametrize("data_type", [pa.string_view(), pa.large_string(), pa.string()])
def test_arrow_string_columns_match_python_strings(data_type):
    X = pd.DataFrame({"colour": ["red", "blue", None] * 20, "x": np.arange(60.0) % 7})
    y = np.arange(60) % 3
    arrow = X.assign(
        colour=pd.arrays.ArrowExtensionArray(
            pa.array(X["colour"].to_numpy(object, na_value=None), data_type)
        )
    )
    expected = create_model().fit(X, y).decision_function(X)
    assert_array_equal(create_model().fit(arrow, y).decision_function(arrow), expected)
    assert assess(create_model(), arrow, y).accuracy == 1


def test_string_dtype_array_is_accepted():
    X = np.array([["red", "1.5"], ["blue", "2.5"]] * 10, np.dtypes.StringDType())
    model = create_model().fit(X, np.arange(20) % 2)
    assert get_kinds(model) == {"x0": "category", "x1": "number"}


def test_dok_matrix_is_not_a_record():
    X = sparse.dok_array(np.eye(2)[[0, 1] * 10])
    assert create_model().fit(X, [0, 1] * 10).predict(X).tolist() == [0, 1] * 10


def test_index_in_two_orders_raises_warning():
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=60)})
    y = pd.Series(np.arange(60) % 2).sample(frac=1, random_state=0)
    with pytest.warns(TableWarning, match="same index in different orders"):
        create_model().fit(X, y)
    with warnings.catch_warnings(action="error"):
        create_model().fit(X, y.loc[X.index])
        create_model().fit(X, y.set_axis(range(60, 120)))
