"""Files as people save them, from training through prediction to the output file."""

import csv
import io
from functools import partial

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st

import twinsvm
from twinsvm.io.tables import ColumnRoles, load_labelled, read_labelled_table

ROW_COUNT = 120
X = np.random.default_rng(0).normal(size=ROW_COUNT).round(2)
Y = np.where(X > 0, "a", "b")


@pytest.fixture
def train(command, saved, tmp_path):
    """Train on some columns, and return the model's path."""

    def train(columns, *options):
        data, path = saved(pd.DataFrame(columns)), tmp_path / "m.twinsvm"
        outcome = command("train", data, "--model=iptsvm", "-o", path, *options)
        assert outcome.status == 0, outcome.err
        return path

    return train


@pytest.fixture(scope="module")
def predict(command):
    def predict(model, text):
        return command("predict", model, "-", stdin=text.encode()).table["prediction"].tolist()

    return predict


def test_unused_column_does_not_change_date_order(train, predict):
    days = pd.Timestamp("2024") + pd.to_timedelta(np.random.default_rng(0).permutation(360), "D")
    halves = np.where(days.month > 6, "second", "first")
    model = train({"joined": days.strftime("%d/%m/%Y"), "half": halves})
    text = "joined,exported\n10/02/2024,01/25/2025\n02/10/2024,01/25/2025\n"
    assert predict(model, text) == ["first", "second"]


def test_each_column_keeps_its_date_order_in_single_rows(train, predict):
    offsets = np.random.default_rng(0).integers(0, 360, (2, 200))
    start, end = (pd.Timestamp("2024") + pd.to_timedelta(days, "D") for days in offsets)
    labels = np.where(end > start, "later", "earlier")
    model = train(
        {"start": start.strftime("%d/%m/%Y"), "end": end.strftime("%m/%d/%Y"), "y": labels}
    )
    rows = {"10/02/2024,10/02/2024": "later", "02/10/2024,02/10/2024": "earlier"}
    rows |= {"25/02/2024,10/02/2024": "later", "02/10/2024,02/25/2024": "earlier"}
    assert {row: predict(model, f"start,end\n{row}\n")[0] for row in rows} == rows


def test_quoted_title_is_same_category_in_new_rows(train, predict):
    model = train({"title": np.where(X > 0, "'Dune'", "Dune"), "y": Y})
    assert predict(model, "title\n'Dune'\n") == ["a"]


@pytest.mark.parametrize("ignored", [(), ["options"]])
def test_multiple_choice_column_does_not_set_decimal_mark(saved, ignored):
    amounts = np.random.default_rng(0).integers(1000, 9000, ROW_COUNT)
    columns = {"amount": [f"{n:,}" for n in amounts], "options": ["1", "2,3", "1,2"] * 40, "y": Y}
    table = read_labelled_table(saved(pd.DataFrame(columns)), ColumnRoles(ignore=ignored))
    assert table.X["amount"].tolist() == amounts.tolist()


def test_thousands_points_are_not_read_as_decimals(command, saved):
    amounts = np.random.default_rng(0).integers(100, 3000, ROW_COUNT)
    columns = {"Betrag": [f"{n:,}".replace(",", ".") for n in amounts], "Stufe": Y}
    path = saved(pd.DataFrame(columns), sep=";")
    assert "--decimal" in command("train", path, "--model=iptsvm").error


def test_last_row_with_brand_total_is_predicted(train, predict):
    model = train({"brand": ["Alfa", "Nova", "Total"] * 40, "x": X, "y": Y})
    assert predict(model, "brand,x\nAlfa,1.2\nNova,-0.9\nTotal,0.8\n") == ["a", "b", "a"]


def test_numeric_header_is_detected_in_training_and_new_rows(train, predict):
    names = ["4000.0", "3912.8", "3825.6"]
    model = train(
        {name: X + index for index, name in enumerate(names)} | {"oil": Y}, "--target=oil"
    )
    assert predict(model, ",".join(names) + "\n1,2,3\n-1,0,1\n") == ["a", "b"]


def test_units_row_is_skipped_in_new_rows(customer_model, predict):
    assert predict(customer_model, "spend,age,city\nEUR,years,\n3,30,Zürich\n") == ["yes"]


def test_column_of_times_is_not_libsvm(train, predict):
    hours = np.arange(ROW_COUNT) % 24
    model = train(
        {"at": [f"{hour:02}:30" for hour in hours], "y": np.where(hours < 12, "am", "pm")}
    )
    assert predict(model, "at\n08:30\n17:30\n") == ["am", "pm"]


def test_spill_error_is_missing_value(saved):
    features, _ = load_labelled(saved(pd.DataFrame({"x": ["#SPILL!", *X[1:]], "y": Y})))
    np.testing.assert_array_equal(features["x"], [np.nan, *X[1:]])


@pytest.mark.parametrize(
    "counts", [{"250.1": 69, "250.10": 2, "401.9": 49}, {"1": 57, "2": 27, "None": 36}]
)
def test_every_class_in_file_is_kept(train, counts):
    model = twinsvm.load(train({"x": X, "y": np.repeat(list(counts), list(counts.values()))}))
    assert sorted(model.class_names) == list(counts)


def test_categorical_target_may_have_many_decimal_codes(train):
    codes = [f"{250 + index}.1" for index in range(25)]
    model = train({"x": np.arange(125) // 5, "y": np.repeat(codes, 5)}, "--categorical=y")
    assert list(twinsvm.load(model).class_names) == codes


def test_entity_column_is_optional_in_new_rows(command, train):
    subjects = np.repeat(np.arange(ROW_COUNT), 4)
    model = train({"userid": subjects, "x": X[subjects], "y": Y[subjects]})
    assert twinsvm.load(model).schema_.entity_indices == (0,)
    table = command("predict", model, "-", "--reasons=2", stdin=b"x\n1.5\n-1.5\n").table
    assert table["prediction"].tolist() == ["a", "b"]


@pytest.mark.parametrize("sparse_interface", ["spmatrix", "sparray"])
def test_libsvm_rows_with_nan_are_predicted(command, predict, tmp_path, sparse_interface):
    (tmp_path / "t").write_text("".join(f"{y} 1:{x} 2:{x}\n" for x, y in zip(X, Y, strict=True)))
    with sklearn.config_context(sparse_interface=sparse_interface):
        command("train", tmp_path / "t", "--model=iptsvm", "-o", tmp_path / "m")
        assert predict(tmp_path / "m", "1:nan 2:2\n1:-2 2:nan\n") == ["a", "b"]


def test_parquet_list_columns_are_features(command, tmp_path):
    noise = np.random.default_rng(1).normal(size=ROW_COUNT)
    vectors = pa.array(np.column_stack([noise, X]).tolist(), pa.list_(pa.float32(), 2))
    tags = pa.array([["red", "big"] if x > 0 else ["red"] for x in X])
    for column, noun in ((vectors, "vector"), (tags, "category")):
        pq.write_table(pa.table({"c": column, "y": Y}), tmp_path / "t")
        trained = command("train", tmp_path / "t", "--model=iptsvm", "-o", tmp_path / "m")
        assert f"1 {noun}: 'c'" in trained.out
        table = command("predict", tmp_path / "m", tmp_path / "t", "--id=c", "--reasons=1").table
        assert np.mean(table["prediction"] == Y) > 0.9


@pytest.fixture(scope="module")
def signed_labels():
    users = [f"@u{index}" for index in range(ROW_COUNT)]
    return pd.DataFrame({"user": users, "x": X, "test": np.where(X > 0, "+ve", "-ve")})


@pytest.fixture(scope="module")
def signed_files(command, signed_labels, tmp_path_factory):
    """The paths of a model of `signed_labels`, and of that table."""
    directory = tmp_path_factory.mktemp("signed")
    signed_labels.to_csv(directory / "t.csv", index=False)
    command("train", directory / "t.csv", "--model=iptsvm", "--id=user", "-o", directory / "m")
    return directory / "m", directory / "t.csv"


@pytest.mark.parametrize(
    ("name", "options", "read_output"),
    [
        ("p.parquet", [], pd.read_parquet),
        ("p.xlsx", [], partial(pd.read_excel, engine="openpyxl")),
        ("p.csv", ["--no-escape"], pd.read_csv),
    ],
)
def test_exact_output_joins_back_to_input(
    command, signed_files, signed_labels, tmp_path, name, options, read_output
):
    outcome = command("predict", *signed_files, "--id=user", "-o", tmp_path / name, *options)
    joined = signed_labels.merge(read_output(tmp_path / name), on="user")
    assert (len(joined), set(joined["prediction"])) == (ROW_COUNT, {"+ve", "-ve"})
    assert "Escaped" not in outcome.err


def test_csv_output_reports_escaped_cells(command, signed_files):
    outcome = command("predict", *signed_files, "--id=user")
    assert "Escaped 240 cells" in outcome.err


def test_audit_output_reads_back_unescaped(command, saved, signed_labels, tmp_path):
    command("audit", saved(signed_labels), "--id=user", "--set=cv=2", "-o", tmp_path / "a.csv")
    table = read_labelled_table(tmp_path / "a.csv", ColumnRoles(target="test"))
    assert set(table.y) == {"+ve", "-ve"}
    assert set(table.cells["user"].to_pylist()) == set(signed_labels["user"])


def test_parquet_output_keeps_integer_ids_and_labels(command, train, tmp_path):
    model = train({"x": X, "y": (X > 0).astype(int)})
    pq.write_table(pa.table({"key": [2**60 + 1], "x": [1.5]}), tmp_path / "new")
    command("predict", model, tmp_path / "new", "--id=key", "-o", tmp_path / "p.parquet")
    assert pq.read_table(tmp_path / "p.parquet").to_pylist() == [
        {"key": 2**60 + 1, "prediction": 1}
    ]
    pd.DataFrame({"key": [17, None], "x": [1.5, -2]}).to_excel(tmp_path / "new.xlsx", index=False)
    command("predict", model, tmp_path / "new.xlsx", "--id=key", "-o", tmp_path / "p.parquet")
    keys = pq.read_table(tmp_path / "p.parquet")["key"]
    assert (keys.type, keys.to_pylist()) == (pa.int64(), [17, None])


CITIES = ["", "Oslo", "Total", "Sum", "city", "'Dune'", "a;b;c", 'x "y", z', "two\nlines", "# 1"]
NUMBERS = st.none() | st.integers(0, 3) | st.floats(-9, 9).map(lambda x: round(x, 2))


@settings(max_examples=15, deadline=None, derandomize=True)
@given(
    rows=st.lists(st.tuples(st.sampled_from(CITIES), NUMBERS, NUMBERS), min_size=1, max_size=8),
    order=st.permutations(range(3)),
)
def test_predict_writes_one_row_for_each_data_row(command, customer_model, rows, order):
    text = io.StringIO()
    table = [("city", "spend", "age"), *rows]
    csv.writer(text).writerows([row[index] for index in order] for row in table)
    outcome = command("predict", customer_model, "-", "--id=city", stdin=text.getvalue().encode())
    assert outcome.table["city"].tolist() == [row[0] for row in rows]


def test_predict_writes_boolean_labels_with_their_type_or_spelling(command, train, tmp_path):
    model = train({"x": X, "y": np.where(X > 0, "TRUE", "FALSE")})
    rows = b"x\n2\n-2\n"
    command("predict", model, "-", "-o", tmp_path / "p.parquet", stdin=rows)
    assert pq.read_table(tmp_path / "p.parquet")["prediction"].to_pylist() == [True, False]
    assert command("predict", model, "-", stdin=rows).out.split()[1:] == ["TRUE", "FALSE"]
