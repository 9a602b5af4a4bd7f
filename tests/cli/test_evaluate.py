import numpy as np
import pandas as pd
import pytest
from sklearn import metrics
from sklearn.datasets import make_blobs

import twinsvm
from twinsvm.cli import labelled_predictions


def generate_table(size, seed):
    random = np.random.default_rng(seed)
    debt = random.normal(size=size)
    status = np.where(debt + random.normal(size=size) > 0.7, "bad", "good")
    return pd.DataFrame({"debt": debt, "status": status})


@pytest.fixture(scope="module")
def fitted():
    rows = generate_table(200, 0)
    return twinsvm.AutoSVM(cv=2).fit(rows[["debt"]], rows["status"])


@pytest.fixture
def evaluate(command, saved, tmp_path):
    def evaluate(model, rows, *options):
        twinsvm.save(model, tmp_path / "m")
        return command("evaluate", tmp_path / "m", saved(rows), *options)

    return evaluate


def test_evaluate_uses_model_costs_and_given_threshold(evaluate, fitted):
    rows, model = generate_table(300, 1), fitted.set_params(scoring=None, class_weight={"bad": 5})
    bad, chance = rows["status"] == "bad", model.predict_proba(rows)[:, 0]
    result = evaluate(model, rows, "--json", "--threshold", 0.2).json
    assert (result["positive"], result["threshold"]) == ("bad", 0.2)
    assert result["roc_auc"] == pytest.approx(metrics.roc_auc_score(bad, chance))
    assert result["average_precision"] == pytest.approx(
        metrics.average_precision_score(bad, chance)
    )
    assert result["log_loss"] == pytest.approx(metrics.log_loss(bad, chance))
    flagged, metric = chance >= 0.2, result["metric"]
    cost = np.mean(5 * (bad & ~flagged) + (flagged & ~bad))
    assert (metric["name"], metric["value"]) == ("cost", pytest.approx(cost))
    assert (metric["guess"], metric["baseline"]) == ("bad", pytest.approx(1 - bad.mean()))
    out = evaluate(model, rows, "--threshold", 0.2).out
    assert f"mean cost {cost:.3f}" in out
    assert "'bad' is predicted from a probability of 0.2" in out


def test_evaluate_keeps_training_positive_class(evaluate, fitted):
    rows, model = generate_table(400, 1).query("debt > 0.6"), fitted.set_params(scoring="f1")
    assert np.mean(rows["status"] == "bad") > 0.5
    expected = metrics.f1_score(rows["status"], model.predict(rows), pos_label="bad")
    assert evaluate(model, rows, "--json").json["metric"]["value"] == pytest.approx(expected)


@pytest.mark.parametrize(("scoring", "name"), [(None, "accuracy"), ("roc_auc", "roc_auc")])
def test_evaluate_omits_ranking_for_single_class(evaluate, fitted, scoring, name):
    rows = generate_table(50, 1).query("status == 'good'")
    model = fitted.set_params(scoring=scoring, class_weight=None)
    result = evaluate(model, rows, "--json").json
    assert (result["roc_auc"], result["average_precision"]) == (None, None)
    assert result["log_loss"] == pytest.approx(-np.log(model.predict_proba(rows)[:, 1]).mean())
    assert (result["metric"]["name"], result["metric"]["value"]) == (name, result[name])
    assert "nan" not in evaluate(model, rows).out


def test_evaluate_counts_new_label_as_error(evaluate):
    rows = generate_table(200, 0)
    model = twinsvm.Prepared(twinsvm.SSVM()).fit(rows[["debt"]], rows["status"])
    rows.loc[:9, "status"] = "late"
    result, known = evaluate(model, rows, "--json").json, rows[10:]
    assert result["metric"]["value"] == pytest.approx(np.mean(model.predict(rows) == rows.status))
    expected = metrics.roc_auc_score(known["status"], model.decision_function(known))
    assert (result["roc_auc"], result["log_loss"]) == (pytest.approx(expected), None)
    assert result["per_class"]["late"] == {"rows": 10, "recall": 0, "precision": None}


def test_evaluate_distinguishes_label_case(command, saved, tmp_path):
    rows = pd.DataFrame({"x": np.r_[0:30, 100:130] / 7, "grade": ["A"] * 30 + ["a"] * 30})
    assert command("train", saved(rows), "--model=ssvm", "-o", tmp_path / "m").status == 0
    # Here one spelling is so rare that, read by itself, it would be merged into the other.
    result = command("evaluate", tmp_path / "m", saved(rows[:31]), "--json").json
    assert result["confusion"] == {"A": {"A": 30, "a": 0}, "a": {"A": 0, "a": 1}}


def test_evaluate_samples_scores_with_many_classes(evaluate, monkeypatch):
    X, y = make_blobs(3000, centers=6, cluster_std=3, random_state=0)
    model, rows = twinsvm.SSVM().fit(X[:200], y[:200]), pd.DataFrame(X, columns=["u", "v"])
    whole = evaluate(model, rows.assign(y=y), "--json").json
    monkeypatch.setattr(labelled_predictions, "_MAX_STORED_SCORES", 6000)
    sampled = evaluate(model, rows.assign(y=y), "--json").json
    assert sampled["confusion"] == whole["confusion"]
    assert 0 < abs(sampled["roc_auc"] - whole["roc_auc"]) < 0.02
    assert any("To save memory" in note for note in sampled["notes"])
