import numpy as np
import pytest
from scipy.special import expit
from sklearn.datasets import make_moons
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import f1_score, log_loss
from sklearn.model_selection import cross_val_predict, cross_val_score

from twinsvm import AutoSVM, suspect_labels
from twinsvm.auto.label_quality.audit import rank_suspects
from twinsvm.datasets import flip_labels


def make_rare_class(seed, corrupted_class, row_count=2500):
    """Return rows of which 5% are positive. Labels of one class are wrong in 1% of all rows."""
    rng = np.random.default_rng(seed)
    truth = (np.arange(row_count) < row_count // 20).astype(int)
    X = rng.normal(size=(row_count, 4)) + 2.5 * truth[:, None]
    given = truth.copy()
    given[
        rng.choice(np.flatnonzero(truth == corrupted_class), row_count // 100, replace=False)
    ] ^= 1
    return X, given, given != truth


def flag_rows(X, y):
    """Return which rows are flagged, with logistic regression in place of the slower search."""
    probabilities = cross_val_predict(LogisticRegression(), X, y, method="predict_proba")
    return rank_suspects(y, probabilities, np.unique(y)).sort_index()["flagged"].to_numpy()


def test_rank_suspects_finds_missed_members_of_rare_class():
    draws = [make_rare_class(seed, 1) for seed in range(8)]
    hits = np.concatenate([is_wrong[flag_rows(X, given)] for X, given, is_wrong in draws])
    assert hits.sum() >= 18 * len(draws)
    assert hits.mean() >= 18 / 21


def test_suspect_labels_finds_false_members_of_rare_class():
    X, given, is_wrong = make_rare_class(0, 0, row_count=800)
    flagged = suspect_labels(X, given, model=AutoSVM(cv=2)).query("flagged")
    assert (flagged["suggested_label"] != flagged["given_label"]).all()
    assert is_wrong[flagged["row"]].sum() >= 18 / 25 * is_wrong.sum()
    assert is_wrong[flagged["row"]].mean() >= 18 / 21


@pytest.mark.parametrize("rates", [(0.1, 0.1), (0.0, 0.3), (0.2, 0.0)])
def test_suspicion_approximates_true_posterior(rates):
    rng, rates = np.random.default_rng(0), np.array(rates)
    truth = (rng.random(20_000) < 0.3).astype(int)
    x = rng.normal(size=len(truth)) + 4 * truth
    probability = expit(4 * x - 8 + np.log(0.3 / 0.7))
    given = truth ^ (rng.random(len(truth)) < rates[truth])
    labelled_1 = probability * (1 - rates[1]) + (1 - probability) * rates[0]
    expected = np.where(
        given, (1 - probability) * rates[0] / labelled_1, probability * rates[1] / (1 - labelled_1)
    )
    suspects = rank_suspects(given, np.c_[1 - labelled_1, labelled_1], np.arange(2)).sort_index()
    assert abs(suspects["suspicion"] - expected).mean() < 0.03
    assert (
        f1_score(given != truth, suspects["flagged"])
        > f1_score(given != truth, expected > 0.5) - 0.02
    )


def test_suspect_labels_ignores_clean_separable_labels():
    X, y = make_moons(300, noise=0.1, random_state=0)
    assert suspect_labels(X, y, model=AutoSVM(cv=2))["flagged"].sum() <= 1


def test_rank_suspects_handles_untested_rows_and_unpredicted_classes():
    probabilities = np.array([[0.9, 0.1, 0.0]] * 20 + [[np.nan] * 3])
    labels = np.array(["a"] * 18 + ["b", "b", "c"])
    suspects = rank_suspects(labels, probabilities, np.array(["a", "b", "c"]))
    assert suspects["suspicion"].between(0, 1).all()
    assert suspects.loc[20].tolist() == [20, "c", "c", 0, False]
    assert set(suspects["row"][:2]) == {18, 19}


def test_dropping_flagged_rows_inflates_score():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 3))
    y = (rng.random(6000) < expit(1.2 * X[:, 0] - 1)).astype(int)
    (X, X_new), (y, y_new) = np.split(X, [800]), np.split(y, [800])
    kept = ~flag_rows(X, y)
    scores, losses = [], []
    for rows in (slice(None), kept):
        model = LogisticRegression().fit(X[rows], y[rows])
        scores.append(cross_val_score(model, X[rows], y[rows]).mean())
        losses.append(log_loss(y_new, model.predict_proba(X_new)))
    assert scores[1] > scores[0] + 0.03
    assert losses[1] > losses[0]


def test_rank_suspects_ignores_unpredictable_outcome():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    y = X[:, 0] + rng.logistic(size=6000) > 3.3
    assert flag_rows(X, y)[y].mean() < 0.1


def test_rank_suspects_flags_noise_that_makes_label_unpredictable():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(6000, 4))
    truth = 3 * X[:, 0] + rng.logistic(size=6000) > 7.5
    given = flip_labels(truth, 0.2, random_state=0)
    assert given[np.argsort(-X[:, 0])[: given.sum() // 4]].mean() < 0.45  # It never dominates.
    assert f1_score(given != truth, flag_rows(X, given)) > 0.85
