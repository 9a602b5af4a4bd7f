"""The commands on a table whose target is a number."""

import re

import numpy as np
import pandas as pd
import pytest
from sklearn import metrics

import twinsvm
from twinsvm.io.readers import delimited

QUICK = ("--model", "ssvr", "--set", "kernel=linear", "--json")


@pytest.fixture(scope="module")
def houses():
    rng, count = np.random.default_rng(0), 160
    table = pd.DataFrame({"area": rng.uniform(40, 200, count).round(1)})
    table["zone"] = rng.choice(["north", "south"], count)
    price = 2000 * table["area"] + 30_000 * (table["zone"] == "south")
    return table.assign(price=(price + rng.normal(0, 8000, count)).round(2))


@pytest.fixture(scope="module")
def trained(command, houses, tmp_path_factory):
    """The directory with t.csv, m.twinsvm and r.html, and the outcome of `train`."""
    directory = tmp_path_factory.mktemp("houses")
    houses.to_csv(directory / "t.csv", index=False)
    outputs = "-o", directory / "m.twinsvm", "--report", directory / "r.html"
    outcome = command("train", directory / "t.csv", "--set", "cv=2", *outputs)
    assert outcome.status == 0, outcome.err
    return directory, outcome


def test_train_infers_regression_and_says_how_to_overrule_it(trained):
    directory, outcome = trained
    assert "Task        regression (--task classification overrules it)" in outcome.out
    assert "'price' is a measurement, so the task is regression" in outcome.err
    assert 7000 < float(re.search(r"RMSE +([\d,]+)", outcome.out)[1].replace(",", "")) < 12_000
    assert "clearly better than the baseline" in outcome.out
    assert "RMSE" in (directory / "r.html").read_text("utf-8")


def test_inspect_repeats_scores_of_train(command, trained):
    directory, outcome = trained
    result = command("inspect", directory / "m.twinsvm", "--json").json
    assert (result["task"], result["target"], result["intervals"]) == ("regression", "price", True)
    assert result["metric"]["value"] == result["rmse"]
    for text in (outcome.out, command("inspect", directory / "m.twinsvm").out):
        assert f"RMSE        {result['rmse']:,.0f} (95% interval" in text
        assert f"MAE         {result['mae']:,.0f}" in text
        assert f"R²          {result['r2']:.3f}" in text
        assert f"Coverage    {result['coverage']:.1%}" in text


def test_train_and_inspect_count_stored_rows(command, houses, saved, tmp_path):
    outcome = command(
        "train", saved(houses), "--model=ssvr", "--set=epsilon=0", "-o", tmp_path / "m"
    )
    row_count = len(houses.drop_duplicates(["area", "zone"]))
    assert f"which holds {row_count} training rows\n" in outcome.out
    assert command("inspect", tmp_path / "m", "--json").json["stored_training_rows"] == row_count


def test_predict_writes_intervals_and_reasons(command, trained, houses, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1500)
    files = trained[0] / "m.twinsvm", trained[0] / "t.csv"
    table = command("predict", *files, "--interval", 0.8, "--reasons", 1).table
    assert list(table) == ["prediction", "lower", "upper", "reason_1"]
    model = twinsvm.load(files[0])
    expected = np.column_stack([model.predict(houses), model.predict_interval(houses, 0.8)])
    np.testing.assert_allclose(table.iloc[:, :3].astype(float), expected, rtol=1e-6)
    row = houses["area"].idxmax()
    effect = twinsvm.explain(model, houses.loc[[row]])["area"].item()
    cell, written = re.fullmatch(r"(.*) \((\+\d+)\)", table["reason_1"][row]).groups()
    assert (cell, float(written)) == (f"area = {houses['area'][row]}", pytest.approx(effect, abs=1))
    assert command("predict", *files, terminal=True).table["prediction"].str.len().max() <= 8


def test_evaluate_matches_sklearn(command, trained, houses, saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 1500)
    path, rows = trained[0] / "m.twinsvm", houses[3:]
    data = saved(houses.assign(price=[None, np.inf, None, *rows["price"]]))
    outcome, model = command("evaluate", path, data, "--json"), twinsvm.load(path)
    truth, predicted, (lower, upper) = (
        rows["price"],
        model.predict(rows),
        model.predict_interval(rows).T,
    )
    expected = {
        "rows": 157,
        "rmse": metrics.root_mean_squared_error(truth, predicted),
        "mae": metrics.mean_absolute_error(truth, predicted),
        "r2": metrics.r2_score(truth, predicted),
        "coverage": truth.between(lower, upper).mean(),
    }
    assert {key: outcome.json[key] for key in expected} == pytest.approx(expected, rel=1e-5)
    assert "missing or infinite target (3 rows, the first being row 2)" in outcome.err
    assert f"R²          {expected['r2']:.3f}\n" in command("evaluate", path, data).out
    assert "no finite number" in command("evaluate", path, saved(houses.assign(price=None))).error


def test_audit_lists_row_furthest_outside_its_interval(command, houses, saved):
    data = saved(houses.assign(price=houses["price"].mask(houses.index == 7, 2e6)))
    first = command("audit", data, "--set", "cv=2").table.iloc[0]
    assert (first["row"], first["source_row"], first["flagged"]) == ("7", "9", "True")
    assert float(first["upper"]) < float(first["given_target"]) == 2e6


@pytest.mark.parametrize(
    ("format_price", "options"),
    [
        ("{:,.2f}".format, {}),
        ("${:,.2f}".format, {}),
        ("{:.2f} kg".format, {}),
        # Only the decimal comma of the areas shows that these points separate thousands.
        (lambda price: f"{price:,.0f}".replace(",", "."), {"sep": ";", "decimal": ","}),
    ],
)
def test_target_is_parsed_like_a_feature(command, houses, saved, tmp_path, format_price, options):
    written, path = houses.assign(price=houses["price"].map(format_price)), tmp_path / "m"
    result = command("train", saved(written, **options), *QUICK, "-o", path).json
    assert result["baseline"] == pytest.approx(houses["price"].std(ddof=0), rel=1e-5)
    assert (result["task"], result["coverage"], result["r2"] > 0.98) == ("regression", None, True)
    row = written[:1].assign(area=141)  # It has no evidence of the decimal mark.
    error = abs(twinsvm.load(path).predict(row)[0] - houses["price"][0])
    evaluated = command("evaluate", path, saved(row, **options), "--json").json
    assert (evaluated["mae"], evaluated["r2"]) == (pytest.approx(error, abs=1), None)


def test_task_option_overrules_inference(command, houses, saved):
    ratings = saved(houses.assign(price=houses["price"] // 1e5))
    assert command("train", ratings, "--model=iptsvm", "--json").json["task"] == "classification"
    assert command("train", ratings, "--task=regression", *QUICK).json["task"] == "regression"
    codes = saved(houses.assign(price=np.r_[np.arange(150) % 30, 30:40]))
    assert "measurement" in command("train", codes, "--model=iptsvm").error
    model = "--model=ssvm", "--set=kernel=linear", "--set=multi_class=ovr", "--set=C=1"
    result = command("train", codes, *model, "--task=classification", "--json").json
    assert result["classes"] == 40


@pytest.mark.parametrize(
    ("prices", "message"),
    [
        ([None, np.inf] * 80, "has no finite number"),
        ([2.5] * 160, "is constant: it is 2.5 in every row"),
        ([*range(159), "ask"], "row 161, column 'price': 'ask' is not a number"),
    ],
)
def test_train_rejects_invalid_target(command, houses, saved, prices, message):
    assert message in command("train", saved(houses.assign(price=prices)), *QUICK).error


def test_train_drops_missing_and_infinite_targets(command, houses, saved):
    prices = houses["price"].astype(object)
    prices[[4, 9, 12]] = None, "inf", "n/a"
    outcome = command("train", saved(houses.assign(price=prices)), *QUICK)
    assert outcome.json["rows"] == 157
    assert "infinite target in column 'price' (3 rows, the first being row 6)" in outcome.err


def test_predict_rejects_options_of_other_models(
    command, trained, customer_model, houses, tmp_path
):
    model, data = trained[0] / "m.twinsvm", trained[0] / "t.csv"
    assert "for classification" in command("predict", model, data, "--threshold=0.5").error
    assert "between 0 and 1" in command("predict", model, data, "--interval=90").error
    assert "for regression" in command("predict", customer_model, data, "--interval=0.9").error
    plain = twinsvm.SSVR(kernel="linear").fit(houses[["area"]], houses["price"])
    twinsvm.save(plain, tmp_path / "m")
    assert "--model auto" in command("predict", tmp_path / "m", data, "--interval=0.9").error
    predicted = command("predict", tmp_path / "m", data).table["prediction"].astype(float)
    np.testing.assert_allclose(predicted, plain.predict(houses[["area"]]))


def test_evaluate_refuses_target_that_lost_its_percent_sign(command, houses, tmp_path):
    percentages = (houses["price"] / 5000).round(1).astype(str)
    houses.assign(price=percentages + "%").to_csv(tmp_path / "signed.csv", index=False)
    houses.assign(price=percentages).to_csv(tmp_path / "bare.csv", index=False)
    assert command("train", tmp_path / "signed.csv", *QUICK, "-o", tmp_path / "m").status == 0
    assert command("evaluate", tmp_path / "m", tmp_path / "signed.csv").status == 0
    outcome = command("evaluate", tmp_path / "m", tmp_path / "bare.csv")
    assert outcome.status == 2
    assert "percentages or fractions" in outcome.err
