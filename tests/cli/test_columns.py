"""What the commands say and do about a table's columns and rows."""

import dependent_tables
import numpy as np
import pandas as pd
import pytest

import twinsvm

FAST_OPTIONS = ("--model", "iptsvm", "--json")


def test_refit_discards_training_file_metadata(command, customer_model, customers, saved, tmp_path):
    model, labels = twinsvm.load(customer_model), np.where(customers["spend"] > 0, "high", "low")
    with pytest.warns(UserWarning, match="'id' is left out"):
        twinsvm.save(model.fit(customers.drop(columns="churn"), labels), tmp_path / "m")
    predicted = command("predict", tmp_path / "m", saved(customers)).table["prediction"]
    assert predicted.tolist() == labels.tolist()
    assert command("inspect", tmp_path / "m", "--json").json["accuracy"] is None


def test_predict_keeps_empty_row(command, customer_model):
    rows = b"spend,age,city\n-3,30,Oslo\n,,\n3,30,Oslo\n"
    outcome = command("predict", customer_model, "-", stdin=rows)
    assert "An empty row gets a prediction" in outcome.err
    predicted = outcome.table["prediction"]
    assert (len(predicted), predicted[0], predicted[2]) == (3, "no", "yes")


def test_predict_and_evaluate_warn_of_changed_columns(command, customer_model, customers, saved):
    data = saved(customers.assign(age=-999, city=None))
    ages = f"{customers['age'].min()} to {customers['age'].max()}"
    for outcome in (command(name, customer_model, data) for name in ("predict", "evaluate")):
        assert f"Warning: Column 'age' has 80 values beyond training's range, {ages}" in outcome.err
        assert "Warning: Column 'city', which the model needs, is empty in 80 rows" in outcome.err
    assert (
        len(command("evaluate", customer_model, data, "--json").json["notes"]) == 4
    )  # Both drift.


def test_audit_prints_same_findings_as_train(command, customers, saved):
    message = "Column 'id' is left out: it looks like an id."
    assert message in command("train", saved(customers), *FAST_OPTIONS).json["notes"]
    assert message in command("audit", saved(customers), "--set=cv=2").err


def test_train_reports_target_leakage(command, customers, saved):
    outcome = command(
        "train",
        saved(customers.assign(code=customers["churn"] + "!")),
        *FAST_OPTIONS,
        "--target=churn",
    )
    assert "Caution: Column 'code' shows target leakage" in outcome.err
    assert any("'code' shows target leakage" in note for note in outcome.json["notes"])


def test_train_uses_declared_kinds(command, customers, saved, tmp_path):
    options = ("--text", "city", "--numeric", "id", "--categorical", "age", "-o", tmp_path / "m")
    assert command("train", saved(customers), *FAST_OPTIONS, *options).status == 0
    kinds = command("inspect", tmp_path / "m", "--json").json["columns"]
    assert kinds == {"id": "number", "spend": "number", "age": "category", "city": "text"}


def test_train_uses_detected_or_declared_time_order(command, saved):
    X, y, _, _ = dependent_tables.make_daily_series(1)
    assert "later rows" in command("train", saved(X.assign(y=y)), *FAST_OPTIONS).json["method"]
    X, y, _, _ = dependent_tables.make_irrelevant_date(0)
    data = saved(X.assign(y=y))
    assert "later rows" not in command("train", data, *FAST_OPTIONS).json["method"]
    assert "later rows" in command("train", data, *FAST_OPTIONS, "--time=day").json["method"]


def test_train_matches_cost_and_positive_to_file_spelling(command, customers, saved, tmp_path):
    data = saved(customers.assign(churn=customers["churn"].map({"no": "-1", "yes": "+1"})))
    options = "--positive=-1", "--cost=-1=3", "--set=cv=2"
    assert command("train", data, *options, "-o", tmp_path / "m").status == 0
    model = twinsvm.load(tmp_path / "m")
    assert (model.positive_, model.threshold_) == (-1, 0.25)
    assert "the classes are '-1', '+1'" in command("train", data, "--cost", "2=3").error
    predicted = command("predict", tmp_path / "m", data, "--threshold", 0).table["prediction"]
    assert set(predicted) == {"-1"}


def test_predict_loads_very_wide_model(command, tmp_path):
    last_index = 1_100_000
    lines = [f"{row % 2} {1 + row % 2}:1 {last_index - row}:1\n" for row in range(40)]
    (tmp_path / "t").write_text("".join(lines))
    trained = command("train", tmp_path / "t", *FAST_OPTIONS, "-o", tmp_path / "m").json
    assert trained["features"] == last_index
    predicted = command("predict", tmp_path / "m", tmp_path / "t").table["prediction"]
    assert predicted.tolist() == ["0", "1"] * 20


def test_train_uses_arff_weights(command, tmp_path):
    header = "@relation r\n@attribute x numeric\n@attribute y {a,b}\n@data\n"
    rows = [f"{row % 2 + row / 100},{'ab'[row % 2]}" for row in range(30)]
    rows += [f"{row % 2 + row / 99},{'ba'[row % 2]},{{0}}" for row in range(30)]
    (tmp_path / "t.arff").write_text(header + "\n".join(rows))
    assert command("train", tmp_path / "t.arff", *FAST_OPTIONS).json["accuracy"] == 1


def test_train_keeps_fractional_durations(command, tmp_path):
    waits = pd.to_timedelta(np.arange(60) % 2 * 500 + np.arange(60), "ms")
    pd.DataFrame({"wait": waits, "y": np.arange(60) % 2}).to_parquet(tmp_path / "t")
    assert (
        command("train", tmp_path / "t", *FAST_OPTIONS, "-o", tmp_path / "m").json["accuracy"] == 1
    )
    assert command("evaluate", tmp_path / "m", tmp_path / "t", "--json").json["accuracy"] == 1
    assert twinsvm.load(tmp_path / "m").score(pd.DataFrame({"wait": waits}), np.arange(60) % 2) == 1
