"""`score` matches labels that differ only in type, case or padding, in every classifier."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from samples import generate_blobs
from sklearn.metrics import accuracy_score
from sklearn.model_selection import GridSearchCV, KFold

from twinsvm import SSVM, AutoSVM, PathSearchCV, Prepared

X, CODES = generate_blobs(60, n_classes=2, n_columns=3)
STRING_LABELS = np.array(["no", "yes"])[CODES]


@pytest.mark.parametrize("model", [SSVM(), Prepared(SSVM()), AutoSVM()], ids=repr)
@pytest.mark.parametrize(
    ("trained", "variants"),
    [
        (CODES, [CODES.astype(str), CODES.astype(float), CODES.astype(object), CODES > 0]),
        (CODES.astype(str), [CODES, [f"+{code}.0" for code in CODES]]),
        (
            STRING_LABELS,
            [[f" {word}" for word in STRING_LABELS], pd.Series(STRING_LABELS).str.upper()],
        ),
    ],
    ids=["numbers", "digits", "words"],
)
def test_score_ignores_label_type_and_case(model, trained, variants):
    weights = np.arange(len(X))
    expected = accuracy_score(trained, model.fit(X, trained).predict(X), sample_weight=weights)
    assert expected > 0.7
    for labels in variants:
        assert model.score(X, labels, weights) == pytest.approx(expected)


@pytest.mark.parametrize(("classes", "unseen"), [(["no", "yes"], "maybe"), (["AA", "Aa"], "aa")])
def test_score_counts_unseen_class_as_error(classes, unseen):
    model = SSVM().fit(X, np.array(classes)[CODES])
    labels = np.where(np.arange(60) % 3, model.predict(X), unseen)
    assert model.score(X, labels) == pytest.approx(2 / 3)


def test_score_reports_mismatched_labels():
    model = SSVM().fit(X, STRING_LABELS)
    with pytest.raises(ValueError, match="the model predicts 'no', 'yes'"):
        model.score(X, CODES)
    with pytest.raises(ValueError, match="missing labels"):
        model.score(X, [None, *STRING_LABELS[1:]])
    with pytest.warns(UserWarning, match="Every row counts as an error"):
        assert model.score(X, np.array(["N", "Y"])[CODES]) == 0


def test_path_search_matches_grid_search_on_label_variants():
    labels = np.array([STRING_LABELS[0].upper(), *STRING_LABELS[1:]])
    path_search, grid_search = (
        search(SSVM(), {"C": [1, 4]}, cv=KFold(3, shuffle=True, random_state=0)).fit(X, labels)
        for search in (PathSearchCV, GridSearchCV)
    )
    assert_allclose(
        path_search.cv_results_["mean_test_score"], grid_search.cv_results_["mean_test_score"]
    )
