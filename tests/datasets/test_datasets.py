import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from sklearn.datasets import load_breast_cancer

from twinsvm import datasets

GENERATORS = [datasets.make_two_moons, datasets.make_ripley, datasets.make_cross_planes]


@pytest.mark.parametrize("make", GENERATORS)
def test_generator_is_seeded_balanced_and_shuffled(make):
    X, y = make(101, random_state=1)
    assert X.shape == (101, 2)
    assert np.bincount(y).tolist() == [51, 50]
    assert 10 < y[:50].sum() < 40
    np.testing.assert_array_equal(X, make(101, random_state=1)[0])
    assert not np.array_equal(X, make(101, random_state=2)[0])
    with pytest.raises(ValueError, match="n_samples"):
        make(1)


def test_two_moons_are_uniform_on_half_circles():
    X, y = datasets.make_two_moons(4000, random_state=0)
    upper, lower = X[y == 0] @ [1, 1j], (X[y == 1] - [1, 0.5]) @ [1, -1j]
    for arc in (upper, lower):
        np.testing.assert_allclose(abs(arc), 1)
        assert stats.kstest(np.angle(arc), stats.uniform(0, np.pi).cdf).pvalue > 0.01


def test_ripley_matches_stated_mixture():
    X, y = datasets.make_ripley(20_000, random_state=0)
    for code, (left, right, height) in enumerate([(-0.7, 0.3, 0.3), (-0.3, 0.4, 0.7)]):
        x1, x2 = X[y == code].T
        a, b, c = (stats.norm(centre, 0.03**0.5) for centre in (left, right, height))
        assert stats.kstest(x1, lambda t, a=a, b=b: (a.cdf(t) + b.cdf(t)) / 2).pvalue > 0.01
        assert stats.kstest(x2, c.cdf).pvalue > 0.01


def test_cross_planes_lie_on_diagonals():
    X, y = datasets.make_cross_planes(4000, noise=0.1, random_state=0)
    off_line = np.where(y, X @ [1, 1], X @ [1, -1]) / 2**0.5
    assert stats.kstest(off_line, stats.norm(0, 0.1).cdf).pvalue > 0.01
    with pytest.raises(ValueError, match="noise"):
        datasets.make_cross_planes(noise=-1)


def test_monk3_matches_published_counts():
    X, y = datasets.make_monk3()
    assert len(np.unique(X, axis=0)) == 432
    assert X.max(axis=0).tolist() == [3, 3, 2, 3, 4, 2]
    assert np.bincount(y).tolist() == [204, 228]
    label = dict(zip(map(tuple, X), y, strict=True))
    assert (label[1, 3, 1, 1, 3, 1], label[1, 3, 1, 2, 3, 1], label[1, 1, 1, 1, 4, 1]) == (1, 0, 0)


@settings(max_examples=40, derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(1, 30), st.floats(0, 1)), min_size=2, max_size=5))
def test_flip_labels_changes_exact_fraction(spec):
    rates = {f"c{i}": rate for i, (_, rate) in enumerate(spec)}
    y = np.repeat(list(rates), [count for count, _ in spec])
    flipped = datasets.flip_labels(y, rates, random_state=0)
    assert set(flipped) <= set(y)
    for name, (count, rate) in zip(rates, spec, strict=True):
        assert (flipped[y == name] != name).sum() == round(count * rate)


def test_flip_labels_preserves_input_and_dtype():
    y = np.arange(20) % 2 == 0
    flipped = datasets.flip_labels(y, 0.2, 0)
    assert (flipped.dtype, (flipped != y).sum(), y.sum()) == (bool, 4, 10)


@pytest.mark.parametrize(
    ("y", "rate", "message"),
    [([0, 1], 20, "between 0 and 1"), ([0, 1], {2: 0.1}, "class 2"), ([1, 1], 0.1, "two classes")],
)
def test_flip_labels_rejects_invalid_arguments(y, rate, message):
    with pytest.raises(ValueError, match=message):
        datasets.flip_labels(y, rate)


@pytest.mark.parametrize("name", datasets.EXAMPLES)
def test_load_example_is_deterministic_with_label_last(name):
    table = datasets.load_example(name)
    assert 2 <= table.iloc[:, -1].nunique() <= 10
    assert (table.dtypes.iloc[:-1] == np.float64).all()
    pd.testing.assert_frame_equal(table, datasets.load_example(name))


def test_load_example_uses_class_names():
    X, y = load_breast_cancer(return_X_y=True)
    table = datasets.load_example("breast_cancer")
    np.testing.assert_array_equal(table.iloc[:, :-1], X)
    np.testing.assert_array_equal(table["diagnosis"] == "benign", y)
    with pytest.raises(ValueError, match="Choose from: breast_cancer"):
        datasets.load_example("cancer")
