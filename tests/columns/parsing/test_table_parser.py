"""The parsing of a whole table."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_model, generate_mixed_table, get_kinds
from numpy.testing import assert_allclose

from twinsvm.io.tables import ColumnRoles, load_labelled, read_labelled_table
from twinsvm.runtime.messages import InputError


def test_file_and_dataframe_give_same_model(tmp_path):
    estimator = create_model()
    generate_mixed_table().to_csv(tmp_path / "t.csv", index=False)
    X, y = load_labelled(tmp_path / "t.csv")
    frame = pd.read_csv(tmp_path / "t.csv")
    expected = estimator.fit(X, y).decision_function(X)
    assert_allclose(estimator.decision_function(frame), expected, atol=1e-9)
    estimator.fit(frame.drop(columns="label"), frame["label"])
    assert_allclose(estimator.decision_function(frame), expected, atol=1e-9)
    assert estimator.classes_.tolist() == ["leaves", "stays"]
    assert list(get_kinds(estimator).values()) == [
        *("unused", "number", "number", "date", "date", "date", "number", "number"),
        *("category", "category", "number", "text", "unused", "date", "date", "number"),
        *("number", "tags", "vector", "number"),
    ]


def test_groups_and_weights_are_not_features(read_columns):
    long_ids = ["90071992547409931", "90071992547409932", "90071992547409931", "", ""]
    table = read_columns(
        ColumnRoles(group="g", weight="w"), g=long_ids, w=["1", "2", "0", "0.5", "1"]
    )
    assert list(table.X) == ["other"]
    assert pd.factorize(table.groups)[0].tolist() == [0, 1, 0, 2, 3]
    assert table.weights.tolist() == [1, 2, 0, 0.5, 1]
    with pytest.raises(InputError, match="row 3, column 'w': a weight"):
        read_columns(ColumnRoles(weight="w"), w=["1", "-2"])


def test_parallel_parsing_round_trips_long_table(tmp_path):
    rng, count = np.random.default_rng(0), 60_000
    frame = pd.DataFrame(
        {
            "id": [f"C{i}" for i in range(count)],
            "x": np.where(rng.random(count) < 0.001, np.nan, rng.normal(size=count)),
            "day": np.datetime64("2020-01-01", "us") + rng.integers(10**8, size=count) * 10**6,
            "word": rng.choice(["a,b", "c"], count),
            "y": rng.integers(3, size=count),
        }
    )
    frame.to_csv(tmp_path / "t.csv", index=False, na_rep="?")
    table = read_labelled_table(tmp_path / "t.csv")
    pd.testing.assert_frame_equal(
        table.X.assign(y=table.y).astype({"word": str}), frame, check_dtype=False, check_exact=True
    )
