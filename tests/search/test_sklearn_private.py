"""`PathSearchCV`'s assumptions about scikit-learn's private API, and its fallback if they fail."""

import subprocess
import sys

from samples import generate_blobs
from sklearn.metrics import check_scoring
from sklearn.model_selection import GridSearchCV

from twinsvm import LSTSVM, PathSearchCV
from twinsvm.search import sklearn_private


def test_private_helpers_have_expected_signatures():
    assert sklearn_private.find_changed_helpers() == []


def test_get_response_methods_reads_scorers():
    scorer = check_scoring(LSTSVM(), ["f1", "roc_auc"])
    methods = sklearn_private.get_response_methods(scorer, LSTSVM())
    assert methods == {"predict", "decision_function"}


def test_fast_path_sets_all_public_attributes_of_grid_search():
    expected, actual = (
        search(LSTSVM(), {"C": [1]}, cv=2).fit(*generate_blobs())
        for search in (GridSearchCV, PathSearchCV)
    )
    assert not {name for name in vars(expected).keys() - vars(actual).keys() if name[0] != "_"}


def test_search_falls_back_if_private_helper_moves():
    """`GridSearchCV` keeps its own reference to the helper, as it would after a release."""
    program = """
from sklearn.model_selection import _validation
del _validation._insert_error_scores
from twinsvm import LSTSVM, PathSearchCV
search = PathSearchCV(LSTSVM(kernel="linear"), {"C": [1]}, cv=2)
search.fit([[0], [5], [1], [6]], [0, 1, 0, 1])
print(search.n_splits_, search.fallback_reason_)
"""
    output = subprocess.check_output([sys.executable, "-c", program], text=True)
    assert output.startswith("2 scikit-learn has changed")
    assert "_insert_error_scores" in output
