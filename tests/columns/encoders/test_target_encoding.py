"""The target encoding of text and of categories with many values."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_model, generate_memos
from sklearn.metrics import roc_auc_score

from twinsvm import SSVM, SSVR, AutoSVM, Prepared, suspect_labels
from twinsvm.auto.label_quality.audit import rank_suspects


@pytest.mark.parametrize("with_numbers", [False, True])
def test_text_encoder_learns_keywords(with_numbers):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=900)
    table = pd.DataFrame({"memo": generate_memos(rng, labels)})
    table.loc[::50, "memo"] = None
    if with_numbers:
        table[["a", "b", "c"]] = rng.normal(size=(900, 3))
    fitted = create_model().fit(table[:500], labels[:500])
    assert fitted.score(table[500:], labels[500:]) > 0.9
    assert "Column 'memo' is read as free text, word by word." in fitted.notes_


def test_text_encoder_tokenises_unspaced_scripts():
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=400)
    characters = [chr(code) for code in range(0x4E00, 0x4E80)]
    texts = ["".join([*rng.choice(characters, 8), "坏好"[label]]) for label in labels]
    table = pd.DataFrame({"memo": texts})
    assert create_model().fit(table[:250], labels[:250]).score(table[250:], labels[250:]) > 0.95


@pytest.mark.parametrize("n_classes", [2, 3])
def test_category_encoder_learns_many_levels(n_classes):
    rng = np.random.default_rng(0)
    shops = np.where(rng.random(6000) < 0.7, rng.integers(80, size=6000), np.arange(6000))
    labels = rng.integers(n_classes, size=6000)[shops]
    table = pd.DataFrame({"shop": [f"s{shop}" for shop in shops], "x": rng.normal(size=6000)})
    fitted = create_model().fit(table[:4000], labels[:4000])
    assert table["shop"][:4000].nunique() > 1000
    assert fitted.preparation_.width < 30
    known = np.flatnonzero(shops[4000:] < 80) + 4000
    assert fitted.score(table.iloc[known], labels[known]) > 0.97


def test_numeric_target_is_encoded_in_any_unit():
    rng = np.random.default_rng(0)
    shops, is_praised = rng.integers(100, size=3000), rng.integers(2, size=3000)
    table = pd.DataFrame(
        {"shop": [f"s{i}" for i in shops], "memo": generate_memos(rng, is_praised)}
    )
    y = rng.normal(size=100)[shops] + is_praised + 0.1 * rng.normal(size=3000)
    model = Prepared(SSVR(kernel="linear"))
    scores = [
        model.fit(table[:2500], t[:2500]).score(table[2500:], t[2500:])
        for t in (y, 1e-9 * y, y + 1e9)
    ]
    assert scores[0] > 0.85  # The shop alone explains 0.8 of the variance.
    assert scores[1:] == pytest.approx([scores[0]] * 2)


def test_target_encoding_does_not_leak_into_search(monkeypatch):
    rng = np.random.default_rng(0)
    labels = rng.integers(2, size=900)
    table = pd.DataFrame(
        {
            "shop": [f"s{shop}" for shop in rng.integers(300, size=900)],
            "memo": generate_memos(rng, rng.integers(2, size=900)),
            "x": rng.normal(size=900),
        }
    )
    assert AutoSVM(cv=3).fit(table, labels).leaderboard_["accuracy"].max() < 0.57
    held_out = []

    def record_probabilities(y, probabilities, classes):
        held_out.append(probabilities[:, 1])
        return rank_suspects(y, probabilities, classes)

    monkeypatch.setattr("twinsvm.auto.label_quality.audit.rank_suspects", record_probabilities)
    suspect_labels(table, labels)
    assert roc_auc_score(labels, held_out[0]) < 0.57


def test_category_encoder_stays_within_memory_budget():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"shop": rng.integers(1000, size=100_000).astype(str), "x": 1.0})
    table["shop"] = "s" + table["shop"]
    table["x"] = rng.normal(size=100_000)
    tracemalloc.start()
    Prepared(SSVM(kernel="linear", memory="100MB")).fit(table, rng.integers(2, size=100_000))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 100e6  # Indicators of every shop would take 800 MB.
