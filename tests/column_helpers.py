"""Models, tables and assertions that the tests of `twinsvm.columns` share."""

import numpy as np
import pandas as pd
from scipy.signal import lfilter

from twinsvm import SSVM, Prepared


def create_model(**parameters):
    return Prepared(SSVM(kernel_map="implicit"), **parameters)


def create_linear_model(**parameters):
    return Prepared(SSVM(kernel="linear"), **parameters)


def get_kinds(model):
    return {column.name: column.kind for column in model.preparation_.columns}


def score_holdout(X, y, model=None):
    """Fit on three quarters of the rows, in their order. Return the model and its test accuracy."""
    is_test = np.random.default_rng(0).random(len(y)) < 0.25
    model = (model or create_model()).fit(X[~is_test], y[~is_test])
    return model, model.score(X[is_test], y[is_test])


def generate_memos(rng, labels):
    """Return sentences of random words, in each of which one word predicts the label."""
    noise_words = np.array([f"word{number}" for number in range(300)])
    keywords = np.array([["refund", "broken"], ["thanks", "lovely"]])
    noisy_labels = labels ^ (rng.random(len(labels)) < 0.05)
    return [
        " ".join(rng.permutation([*rng.choice(noise_words, 6), rng.choice(keywords[label])]))
        for label in noisy_labels
    ]


def generate_drifting_labels(seed, n_rows, noise=0):
    """Return labels that follow a slow random drift, which no period predicts."""
    rng = np.random.default_rng(seed)
    drift = lfilter([0.243], [1, -0.97], rng.normal(size=n_rows + 200))[200:]
    return drift + noise * rng.normal(size=n_rows) > 0


def generate_mixed_table(n_rows=300, seed=0):
    """Return a table with a column of every kind, and its labels as the last column."""
    rng = np.random.default_rng(seed)
    labels = rng.integers(2, size=n_rows)
    days = pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(10**7, size=n_rows), "s")
    table = pd.DataFrame(
        {
            "order_id": rng.permutation(n_rows),
            "amount": np.where(rng.random(n_rows) < 0.1, np.nan, labels + rng.random(n_rows) * 4),
            "percentage": [f"{value}%" for value in rng.integers(100, size=n_rows)],
            "iso": days.strftime("%Y-%m-%d"),
            "zoned": days.strftime("%Y-%m-%dT%H:%M:%SZ"),
            "british": days.strftime("%d/%m/%Y"),
            "member": rng.random(n_rows) < 0.5,
            "asked": rng.choice(np.array([True, False, None]), n_rows),
            "region": rng.choice(["NA", "EU", "Asia"], n_rows),
            "answer": ["YES", *rng.choice(["Yes", "No"], n_rows - 1)],
            "age": ["?", *map(str, rng.integers(18, 80, n_rows - 1))],
            "memo": generate_memos(rng, labels),
            "empty": np.nan,
            "american": days[::-1].strftime("%m/%d/%Y"),
            "compact": days.strftime("%Y%m%d").astype(int),
            "weight": [f"{value:.1f} kg" for value in rng.normal(70, 9, n_rows)],
            "price": [f"{value:,}" for value in rng.integers(500, 5000, n_rows)],
            "tags": ["|".join(rng.choice(list("abcde"), k)) for k in rng.integers(1, 4, n_rows)],
            "position": [str(pair) for pair in rng.normal(size=(n_rows, 2)).round(2).tolist()],
            "reading": np.where(rng.random(n_rows) < 0.1, -9999, rng.normal(10, 1, n_rows)),
        }
    ).round(3)
    return table.assign(label=["STAYS", *np.array(["leaves", "stays"])[labels[1:]]])
