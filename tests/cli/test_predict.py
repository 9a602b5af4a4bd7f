import io
import re
import unicodedata
from contextlib import redirect_stdout

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy import sparse
from sklearn import metrics
from sklearn.datasets import dump_svmlight_file, load_iris

import twinsvm
from twinsvm.cli import main
from twinsvm.columns.findings import FindingLog
from twinsvm.io.prediction_input import read_prediction_input
from twinsvm.io.readers import delimited
from twinsvm.io.readers.cells import ReadOptions


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 800)


@pytest.fixture
def train(command, tmp_path):
    def train(data, *options):
        outcome = command("train", data, "--model=iptsvm", "-o", tmp_path / "m.twinsvm", *options)
        assert outcome.status == 0, outcome.err
        return tmp_path / "m.twinsvm"

    return train


@pytest.mark.parametrize(
    "change",
    [
        lambda t: t,
        lambda t: t[t.columns[::-1]],
        lambda t: t.drop(columns=["churn", "id"]),
        lambda t: t.assign(extra="about 1,234"),
        lambda t: t.rename(columns=lambda name: f" {name.upper()}"),
        lambda t: t.rename(columns={"spend": "s_pend"}),
        lambda t: t.replace(
            {"Zürich": unicodedata.normalize("NFD", "ZÜRICH"), "New York": "New\xa0York"}
        ),
        lambda t: t[:1],
    ],
)
def test_predict_matches_columns_by_name(command, customer_model, customers, saved, change):
    changed = change(customers)
    outcome = command("predict", customer_model, saved(changed))
    expected = twinsvm.load(customer_model).predict(customers)[: len(changed)]
    assert outcome.table.to_dict("list") == {"prediction": expected.tolist()}
    assert outcome.err == ""


@pytest.mark.parametrize("label", [True, False])
@pytest.mark.parametrize("headers", [(True, False), (False, False), (False, True)])
def test_predict_matches_unnamed_columns_by_position(
    command, train, customers, saved, label, headers
):
    frame = customers[["churn", "city", "spend"]]
    model = train(saved(frame, header=headers[0]), "--target", 1)
    new = saved(frame.iloc[:, 1 - label :], "new.csv", header=headers[1])
    assert command("predict", model, new).table["prediction"].tolist() == frame["churn"].tolist()


def test_predict_reads_single_text_row_as_data(command, train, saved):
    model = train(saved(pd.DataFrame([["y", "n", "a"], ["n", "y", "b"]] * 9), header=False))
    assert command("predict", model, "-", stdin=b"n,y\n").table["prediction"].tolist() == ["b"]


def test_predict_uses_training_date_order(command, train, saved):
    days = pd.date_range("2024-01-01", periods=330, freq="D")
    frame = pd.DataFrame(
        {"day": days.strftime("%d/%m/%Y"), "k": 1, "y": np.where(days.month > 6, "late", "early")}
    )
    new = b"day,k\n02/10/2024,1\n10/02/2024,1\n45580,1\n"
    predicted = command("predict", train(saved(frame)), "-", stdin=new).table["prediction"]
    assert predicted.tolist() == ["late", "early", "late"]


def test_predict_reports_missing_column_and_invalid_number(
    command, customer_model, customers, saved
):
    error = command("predict", customer_model, saved(customers.drop(columns="age"))).error
    assert "t.csv: the column 'age'" in error
    text = customers.assign(age=customers["age"].astype(str).mask(customers.index == 0, "old"))
    assert (
        "t.csv: row 2, column 'age': 'old'" in command("predict", customer_model, saved(text)).error
    )
    duplicated = pd.concat([customers, customers[["age"]]], axis=1)
    assert (
        "two columns are named 'age'" in command("predict", customer_model, saved(duplicated)).error
    )


@pytest.mark.usefixtures("small_blocks")
def test_predict_keeps_order_and_merges_warnings_across_blocks(
    command, customer_model, customers, saved
):
    repeated = pd.concat([customers] * 8).sample(frac=1, random_state=0).reset_index(drop=True)
    repeated["id"] = [f"{i:05}" for i in range(len(repeated))]
    repeated.loc[::10, "city"] = "Oslo"
    outcome = command("predict", customer_model, saved(repeated), "--id", "id")
    assert list(outcome.table) == ["id", "prediction"]
    assert outcome.table["id"].tolist() == repeated["id"].tolist()
    with pytest.warns(UserWarning, match="Oslo"):
        assert (
            outcome.table["prediction"].tolist()
            == twinsvm.load(customer_model).predict(repeated).tolist()
        )
    (warning,) = outcome.err.splitlines()
    assert "'city'" in warning
    assert "'Oslo' (64 rows)" in warning


def test_read_prediction_input_uses_bounded_memory(customer_model, customers, saved, monkeypatch):
    monkeypatch.setattr(delimited, "BLOCK_CHARACTERS", 20_000)
    expected = twinsvm.load(customer_model).schema_

    def measure_peak_bytes(repeat_count):
        path, start = saved(pd.concat([customers] * repeat_count)), pa.total_allocated_bytes()
        blocks = read_prediction_input(path, expected, ReadOptions(), FindingLog())
        return max(pa.total_allocated_bytes() - start for _ in blocks)

    # The number of blocks parsed ahead varies. Without streaming the ratio would be 10.
    assert 0 < measure_peak_bytes(1000) < 2 * measure_peak_bytes(100)


@pytest.mark.usefixtures("small_blocks")
def test_predict_keeps_existing_output_after_error(
    command, customer_model, customers, saved, tmp_path
):
    data, output = saved(pd.concat([customers] * 8)), tmp_path / "out.csv"
    data.write_bytes(data.read_bytes() + b"1,lots,30,Oslo,no\n")
    output.write_text("earlier")
    assert "row 642" in command("predict", customer_model, data, "-o", output).error
    assert output.read_text() == "earlier"
    assert len(list(tmp_path.iterdir())) == 2
    for input_path in (data, customer_model):
        assert "is an input" in command("predict", customer_model, data, "-o", input_path).error


@pytest.mark.parametrize(
    ("labels", "spellings"),
    [
        (("-1", "+1"),) * 2,
        (("007", "NA"),) * 2,
        (("None", "<script>"),) * 2,
        (("=1+1", "@a"), ("'=1+1", "'@a")),
    ],
)
def test_predict_keeps_label_spelling_and_escapes_formulas(
    command, train, customers, saved, labels, spellings
):
    data = saved(customers.assign(churn=np.repeat(labels, 40)))
    model = train(data)
    assert (
        command("predict", model, data).table["prediction"].tolist()
        == np.repeat(spellings, 40).tolist()
    )
    assert command("evaluate", model, data, "--json").json["accuracy"] == 1


def test_predict_prefixes_colliding_column_name(command, customer_model, customers, saved):
    table = command(
        "predict", customer_model, saved(customers.assign(prediction="mine")), "--id=prediction"
    ).table
    assert table.iloc[0].to_dict() == {"prediction": "mine", "twinsvm_prediction": "no"}


@pytest.mark.parametrize("width", [8, 400])
def test_predict_resizes_libsvm_rows(command, train, tmp_path, width):
    y = np.array([-1, 1] * 30)
    X = sparse.hstack([y[:, None], sparse.random(60, width, 4 / width, random_state=0)], "csr")
    dump_svmlight_file(X, y, str(tmp_path / "t"), zero_based=False)
    model = train(tmp_path / "t", "--set", "kernel=linear")
    assert command("predict", model, "-", stdin=b"1:1\n1:-1\n").out == "prediction\n1\n-1\n"
    outcome = command("predict", model, "-", stdin=b"0 1:1 999:1\n")
    assert outcome.out == "prediction\n1\n"
    assert "Ignored indices" in outcome.err
    assert "index 0" in command("predict", model, "-", stdin=b"1 0:1\n").error


@pytest.mark.parametrize("as_frame", [False, True])
def test_commands_accept_model_saved_from_python(command, saved, tmp_path, as_frame):
    X, y = load_iris(return_X_y=True, as_frame=as_frame)
    model, frame = twinsvm.IPTSVM().fit(X, y), pd.DataFrame(X).assign(y=y)
    twinsvm.save(model, tmp_path / "m")
    assert command("evaluate", tmp_path / "m", saved(frame), "--json").json[
        "accuracy"
    ] == model.score(X, y)
    assert "4 numbers" in command("inspect", tmp_path / "m").out
    frame.iloc[3, 1] = np.nan
    assert "row 5" in command("predict", tmp_path / "m", saved(frame)).error


def parse_reason(reason):
    """Return a reason's cell and its effect."""
    cell, effect = re.fullmatch(r"(.*) \(([-+][0-9.e+-]+)\)", reason).groups()
    return cell, float(effect)


def test_reasons_are_largest_effects_in_every_block(command, train, customers, saved, small_blocks):
    path = train(saved(customers), "--model=auto", "--set=cv=2")
    rows = customers[::2].reset_index(drop=True)
    table = command("predict", path, saved(rows), "--reasons", 2).table
    assert list(table)[-3:] == ["probability_yes", "reason_1", "reason_2"]
    model = twinsvm.load(path)
    values = {label: twinsvm.explain(model, rows, label) for label in ("no", "yes")}
    for row, row_values in table.iterrows():
        effects = values[row_values["prediction"]].iloc[row, 1:]
        largest = effects.abs().sort_values(ascending=False).index[:2]
        for reason, name in zip(row_values.iloc[-2:], largest, strict=True):
            expected = f"{name} = {rows.loc[row, name]}", pytest.approx(effects[name], abs=6e-4)
            assert parse_reason(reason) == expected


def test_reasons_quote_cells_and_escape_formulas(command, train, customers, saved):
    path = train(saved(customers.rename(columns={"spend": "=spend"})))
    new = pd.DataFrame({"CITY": ["x" * 99], "=spend": ["+3.500"], "age": [None]})
    row_values = command("predict", path, saved(new), "--reasons", 5).table.iloc[0]
    cell, effect = parse_reason(row_values["reason_1"])
    assert cell == "'=spend = +3.500"
    assert effect > 0
    others = {parse_reason(row_values[name])[0] for name in ("reason_2", "reason_3")}
    assert others == {"age is empty", f"CITY = {'x' * 57}..."}
    assert row_values["reason_4"] == row_values["reason_5"] == ""


@pytest.mark.parametrize("width", [5, 1000])
def test_reasons_use_sparse_file_indices(command, train, tmp_path, width):
    X = sparse.random_array((120, width), density=0.02, random_state=0).toarray()
    y = np.arange(120) % 2
    X[:, 3], X[:, -1] = 2.5 * y, X[:, -1] + 0.01 * (np.arange(120) < 4)
    dump_svmlight_file(X, y, str(tmp_path / "t.libsvm"), zero_based=False)
    path = train(tmp_path / "t.libsvm")
    table = command("predict", path, tmp_path / "t.libsvm", "--reasons", 1).table
    cells = table["reason_1"].map(lambda reason: parse_reason(reason)[0])
    assert np.mean(cells == np.where(y, "feature 4 = 2.5", "feature 4 = 0")) > 0.9


@pytest.mark.usefixtures("small_blocks")
@pytest.mark.filterwarnings("ignore:y_pred contains classes")
def test_evaluate_agrees_with_scikit_learn(command, customer_model, customers, saved):
    repeated = pd.concat([customers] * 5, ignore_index=True)
    repeated.loc[::7, "churn"], repeated.loc[::31, "churn"] = "yes", "maybe"
    spellings = (
        repeated["churn"]
        .mask(repeated.index > 300, repeated["churn"].str.upper())
        .mask(repeated.index < 3)
    )
    outcome = command(
        "evaluate", customer_model, saved(repeated.assign(churn=spellings).iloc[:, ::-1]), "--json"
    )
    y_true, predicted = repeated["churn"][3:], twinsvm.load(customer_model).predict(repeated)[3:]
    result = outcome.json
    assert (result["rows"], result["features"], result["classes"]) == (397, 3, 2)
    assert result["accuracy"] == pytest.approx(metrics.accuracy_score(y_true, predicted))
    assert result["balanced_accuracy"] == pytest.approx(
        metrics.balanced_accuracy_score(y_true, predicted)
    )
    assert "'maybe' is new to the model" in outcome.err


def test_evaluate_requires_label_column(command, customer_model, customers, saved):
    assert (
        "no label column 'churn'"
        in command("evaluate", customer_model, saved(customers.iloc[:, :-1])).error
    )
    assert (
        "the model predicts 'no', 'yes'"
        in command("evaluate", customer_model, saved(customers.assign(churn=1))).error
    )
    renamed = saved(customers.rename(columns={"churn": "churned"}))
    assert (
        "Accuracy    100.0%" in command("evaluate", customer_model, renamed, "--target=churned").out
    )


def test_output_rounds_probabilities_on_terminal(command, customers, saved, tmp_path):
    data = saved(customers)
    twinsvm.save(
        twinsvm.AutoSVM(cv=2).fit(customers[["spend"]], customers["churn"]), tmp_path / "m"
    )
    for column, *run in (
        ["probability_no", "predict", tmp_path / "m"],
        ["suspicion", "audit", "--set=cv=2"],
    ):
        exact = command(*run, data).table[column].astype(float)
        rounded = command(*run, data, terminal=True).table[column]
        assert rounded.str.len().max() <= 11
        assert (abs(rounded.astype(float) - exact) <= 1e-3 * np.minimum(exact, 1 - exact)).all()


@pytest.mark.usefixtures("small_blocks")
def test_commands_warn_once_of_drift_across_blocks(command, customer_model, customers, saved):
    batch = pd.concat([customers] * 4).assign(spend=lambda rows: rows["spend"] / 1000)
    data = saved(batch)
    evaluated = command("evaluate", customer_model, data, "--json")
    for outcome in (command("predict", customer_model, data), evaluated):
        (warning,) = outcome.err.splitlines()
        assert warning.startswith("Warning: Column 'spend' has drifted")
    assert "NaN" not in evaluated.out
    expected = twinsvm.check_drift(twinsvm.load(customer_model), batch)
    drift = pd.DataFrame(evaluated.json["drift"]).set_index("column")
    pd.testing.assert_frame_equal(drift, expected)
    assert drift["drifted"].to_dict() == {"spend": True, "age": False, "city": False}


def test_predict_writes_to_stdout_without_buffer(customer_model, customers, saved):
    with redirect_stdout(io.StringIO()) as output, pytest.raises(SystemExit, match="0"):
        main(["predict", str(customer_model), str(saved(customers[:1])), "--id", "city"])
    assert output.getvalue() == f"city,prediction\n{customers['city'][0]},no\n"
