"""The parsing of categories and of their spellings."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, create_model
from numpy.testing import assert_array_equal

from twinsvm import IPTSVM, Prepared
from twinsvm.io.tables import load_labelled


@pytest.mark.parametrize(
    "cells",
    [
        ["NA", "None", "EU", "NA"],
        ["NA", "None"],
        ["192.168.100.101", "10.0.0.1", "10.100.100.100"],
        ["10k", "20k", "500"],
        ["1st", "2nd", "3rd"],
        [f"{year}-{year % 100 + 1:02}" for year in range(2000, 2013)],
        ["007", "010", "7"],
        [*"012"] * 9 + ["3+"] * 2,
    ],
)
def test_categories_keep_their_spelling(read_columns, cells):
    assert read_columns(x=cells).X["x"].tolist() == cells


def test_spellings_of_one_value_are_merged_and_reported(read_columns):
    cells = ["YES", "Yes", "yes ", "Yes", "no", "no"]
    table = read_columns(x=cells, y=cells)
    assert table.X["x"].tolist() == table.y.tolist() == ["Yes"] * 4 + ["no"] * 2
    assert "In column 'x', 'Yes', 'YES', 'yes' are one value." in [f.text for f in table.findings]


@pytest.mark.parametrize("spellings", [("AA", "Aa", "aa"), ("A", "a", "B", "b"), ("1.1", "1.10")])
def test_frequent_spellings_stay_distinct(spellings, tmp_path):
    labels = np.array(spellings * 30)
    table = pd.DataFrame({"gene": "g" + pd.Series(labels), "label": labels})
    table.to_csv(tmp_path / "t.csv", index=False)
    for X, y in (load_labelled(tmp_path / "t.csv"), (table[["gene"]], labels)):
        assert_array_equal(create_model().fit(X, y).predict(X), labels)


def test_declared_spellings_stay_distinct_at_any_frequency(tmp_path):
    cells = ["A"] * 40 + ["a"] * 2
    rows = "".join(f"{cell},{cell}\n" for cell in cells)
    header = "@relation r\n@attribute gene {A,a}\n@attribute label {A,a}\n@data\n"
    (tmp_path / "t.arff").write_text(header + rows)
    declared = pd.DataFrame({"gene": pd.Categorical(cells)}), pd.Categorical(cells)
    for X, y in (load_labelled(tmp_path / "t.arff"), declared):
        assert Prepared(IPTSVM()).fit(X, y).predict(X).tolist() == cells
    with pytest.raises(ValueError, match="only one class"):
        create_model().fit(declared[0], cells)


def test_declared_question_mark_is_a_category():
    X = pd.DataFrame({"answer": pd.Categorical(["?", None, "yes"] * 10)})
    y = np.arange(30) % 3
    assert_array_equal(create_linear_model().fit(X, y).predict(X), y)
