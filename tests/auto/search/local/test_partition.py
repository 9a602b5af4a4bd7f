import numpy as np
from numpy.testing import assert_array_equal
from scipy.special import expit

from twinsvm.auto.search.local.partition import Partitioner
from twinsvm.auto.tasks.classification import ClassificationTask
from twinsvm.runtime.resources import SERIAL

BINARY_TASK = ClassificationTask(np.arange(2), np.arange(2))


def test_tree_splits_on_interaction_rather_than_main_effect():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(4000, 6)).astype(np.float32)
    codes = (rng.random(4000) < expit(3 * X[:, 0] + 2 * np.sign(X[:, 1]) * X[:, 2])).astype(int)
    partition, leaves = Partitioner(BINARY_TASK, X, codes, np.ones(6)).grow_tree(1000, (0,), SERIAL)
    assert partition.columns[0] in (1, 2)
    assert max(map(len, leaves)) <= 1000
    for leaf, rows in partition.group_rows_by_leaf(X):
        assert_array_equal(rows, leaves[leaf])


def test_tree_keeps_identical_rows_in_one_leaf():
    X = np.repeat(np.float32([[0, 1], [1, 1]]), [3000, 10], axis=0)
    _, leaves = Partitioner(BINARY_TASK, X, np.arange(3010) % 2, np.ones(2)).grow_tree(
        500, (0,), SERIAL
    )
    assert sorted(map(len, leaves)) == [10, 3000]
