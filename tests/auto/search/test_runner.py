"""The folds of a search, and its out-of-fold predictions."""

import numpy as np
import pandas as pd
from samples import generate_blobs
from sklearn.metrics import f1_score
from sklearn.model_selection import KFold

from twinsvm import AutoSVM, suspect_labels
from twinsvm.auto.data.splitters import build_stratified_folds
from twinsvm.datasets import flip_labels


def test_search_keeps_groups_and_duplicates_in_one_fold():
    """Near-duplicates of rows with random labels are learnable only through leakage."""
    rng = np.random.default_rng(0)
    X, y, groups = rng.normal(size=(100, 5)), rng.integers(2, size=100), np.arange(400) % 100
    near = X[groups] + 0.01 * rng.normal(size=(400, 5))
    assert AutoSVM(cv=KFold(5)).fit(near, y[groups]).leaderboard_["accuracy"][0] > 0.9
    assert AutoSVM().fit(near, y[groups]).leaderboard_["accuracy"][0] < 0.68
    assert AutoSVM().fit(near, y[groups], groups=groups).leaderboard_["accuracy"][0] < 0.68
    assert AutoSVM().fit(X[groups], y[groups]).leaderboard_["accuracy"][0] < 0.68


def test_stratified_folds_keep_every_class_in_training():
    y = np.r_[np.repeat([0, 1], [80, 20]), 2]
    folds = build_stratified_folds(y, 5)
    assert [np.bincount(y[test]).tolist() for _, test in folds] == [[16, 4]] * 5
    assert all(100 in train for train, _ in folds)


def test_out_of_fold_predictions_reveal_flipped_labels():
    X, y = generate_blobs(600, n_classes=3, standard_deviation=0.5)
    noisy = flip_labels(y, 0.1, 0)
    frame = pd.DataFrame(X, index=[f"r{i}" for i in range(600)])
    suspects = suspect_labels(frame, np.array(list("abc"))[noisy])
    assert suspects.columns.tolist() == [
        "row",
        "given_label",
        "suggested_label",
        "suspicion",
        "flagged",
    ]
    assert suspects.index.tolist() == [f"r{row}" for row in suspects["row"]]
    assert suspects["suspicion"].is_monotonic_decreasing
    assert f1_score((noisy != y)[suspects["row"]], suspects["flagged"]) > 0.85
    assert np.mean(suspects["suggested_label"] == np.array(list("abc"))[y[suspects["row"]]]) > 0.98


def test_out_of_fold_predictions_cover_every_row():
    suspects = suspect_labels(*generate_blobs(3500, standard_deviation=0.6))
    assert suspects["flagged"].mean() < 0.01
    assert suspects["suspicion"].min() > 0
