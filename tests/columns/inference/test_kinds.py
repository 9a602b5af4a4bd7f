"""The inference of each column's kind."""

import warnings

import numpy as np
import pandas as pd
import pytest
from column_helpers import (
    create_linear_model,
    create_model,
    generate_memos,
    generate_mixed_table,
    get_kinds,
    score_holdout,
)

from twinsvm import AutoSVM, suspect_labels
from twinsvm.columns.findings import TableWarning


def test_declared_kinds_override_inference():
    table = pd.DataFrame({"tag": [f"t{i}" for i in range(60)], "row_id": range(60), "zip": 1})
    table["zip"] += np.arange(60) % 3
    labels = np.arange(60) % 2
    assert list(get_kinds(create_model().fit(table, labels)).values()) == [
        "unused",
        "unused",
        "number",
    ]
    declared = {"tag": "text", "row_id": "number", 2: "category"}
    fitted = create_model(column_kinds=declared).fit(table, labels)
    assert list(get_kinds(fitted).values()) == list(declared.values())
    with pytest.raises(ValueError, match="'tags', which is not a column"):
        create_model(column_kinds={"tags": "text"}).fit(table, labels)


def test_unused_column_raises_warning():
    table = generate_mixed_table(100)
    X, y = table[["order_id", "amount", "age"]], table["label"]
    message = "Column 'order_id' is left out: it looks like an id."
    for estimator in (create_model(), AutoSVM(cv=2)):
        with pytest.warns(TableWarning, match=message):
            assert message in estimator.fit(X, y).notes_
    with pytest.warns(TableWarning, match=message):
        assert message in suspect_labels(X, y).attrs["notes"]


def test_declared_unused_column_raises_no_warning():
    table = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    with warnings.catch_warnings(action="error"):
        fitted = create_model(column_kinds={"b": "unused"}).fit(table, np.arange(40) % 2)
    assert "Column 'b' is left out: column_kinds says so." in fitted.notes_


@pytest.mark.parametrize("n_titles", [40, 120])
def test_recurring_phrases_are_categories(n_titles):
    rng = np.random.default_rng(0)
    words = np.unravel_index(rng.permutation(216)[:n_titles], (6, 6, 6))
    titles = np.array([f"grade{a} field{b} role{c}" for a, b, c in zip(*words, strict=True)])
    rows = rng.permutation(30 * n_titles) % n_titles
    X, y = pd.DataFrame({"title": titles[rows]}), rng.integers(2, size=n_titles)[rows]
    model, accuracy = score_holdout(X, y, create_linear_model())
    assert get_kinds(model) == {"title": "category"}
    assert accuracy > 0.97


def test_recurring_sentences_are_text_if_words_predict_unseen_ones():
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=400)
    X = pd.DataFrame({"memo": generate_memos(rng, y)})
    rows = np.arange(1200) % 200
    model = create_linear_model().fit(X.iloc[rows], y[rows])
    assert model.score(X[200:], y[200:]) > 0.85
