import numpy as np
import pandas as pd
import pytest
from scipy import sparse

from twinsvm import datasets
from twinsvm.auto.data.training_table import read_training_table


def find_leaking_columns(X, y):
    table = read_training_table(X, y)
    return [table.schema.get_name(column) for column in table.screening.leaking_columns]


@pytest.mark.parametrize("fractions", [(0.5, 0.5), (0.95, 0.05), (0.3, 0.3, 0.2, 0.2)])
def test_screening_finds_only_leaking_columns(fractions):
    rng, size = np.random.default_rng(0), 1000
    y = np.sort(rng.choice(len(fractions), size, p=fractions))
    leaks = {
        "code": -y,
        "amount": y + rng.random(size),
        "status": [f"s{3 * label + rng.integers(3)}" for label in y],
        "almost": np.where(np.arange(size) == 5, 1, y),
    }
    ordinary = {
        "noise": rng.normal(size=size),
        "useful": y + rng.normal(0, 0.5, size),
        "coin": rng.choice(["heads", "tails"], size),
        "town": [f"t{town}" for town in rng.integers(500, size=size)],
    }
    assert find_leaking_columns(pd.DataFrame(ordinary | leaks), y) == list(leaks)


def test_screening_finds_leakage_in_sparse_table():
    X, y = sparse.random_array((300, 3000), density=0.002, random_state=0), np.arange(300) % 2
    assert find_leaking_columns(sparse.hstack([X, y[:, None]], format="csr"), y) == ["x3000"]


def test_screening_ignores_duplicates_and_tiny_tables():
    rng = np.random.default_rng(0)
    X, y = rng.normal(size=(40, 3)), np.arange(40) % 2
    assert find_leaking_columns(np.repeat(X, 60, axis=0), np.repeat(y, 60)) == []
    assert find_leaking_columns(rng.normal(size=(10, 1000)), y[:10]) == []


@pytest.mark.parametrize("name", datasets.EXAMPLES)
def test_screening_finds_no_leakage_in_examples(name):
    table = datasets.load_example(name)
    assert find_leaking_columns(table.iloc[:, :-1], table.iloc[:, -1]) == []


def test_screening_ignores_full_column_when_one_class_is_almost_all_rows():
    X = np.random.default_rng(0).normal(size=(3000, 2))
    assert find_leaking_columns(X, np.arange(3000) < 24) == []


def test_screening_finds_leakage_in_wide_dense_table():
    rng, y = np.random.default_rng(0), np.arange(100) % 2
    X = rng.normal(size=(100, 2000))
    X[:, 700], X[y == 0, 1900] = y + rng.random(100), np.nan
    assert find_leaking_columns(X, y) == ["x700", "x1900"]
