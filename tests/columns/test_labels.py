"""The parsing and validation of labels."""

import numpy as np
import pandas as pd
import pytest
from column_helpers import create_linear_model, create_model

from twinsvm import AutoSVM, load, save
from twinsvm.io.tables import ColumnRoles, load_labelled
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    ("cells", "labels", "spellings"),
    [
        (["007", "7", "007"], ["007", "7", "007"], ["007", "7"]),
        (["NA", "None", "EU"], ["NA", "None", "EU"], ["EU", "NA", "None"]),
        (["1", "None", "2"], ["1", "None", "2"], ["1", "2", "None"]),
        (["250.1"] * 40 + ["250.10"], ["250.1"] * 40 + ["250.10"], ["250.1", "250.10"]),
        (
            ["25.0"] * 40 + ["25.00", "4.1"],
            ["25.0"] * 40 + ["25.00", "4.1"],
            ["25.0", "25.00", "4.1"],
        ),
        (["+1", "-1", "+1", "1.0"], [1, -1, 1, 1], ["-1", "+1"]),
        (["10", "9", "NA", "", "?"], [10, 9], ["9", "10"]),
        ([">50K", "<=50K", ">50K."], [">50K", "<=50K", ">50K"], ["<=50K", ">50K"]),
    ],
)
def test_labels_keep_every_class(read_columns, cells, labels, spellings):
    table = read_columns(y=cells)
    assert table.y.tolist() == labels
    assert table.origin.spellings == tuple(spellings)


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["a"] * 5, "only one class"),
        ([f"C{i}" for i in range(40)], "id or a measurement"),
        ([f"{i % 25}.25" for i in range(400)], "id or a measurement"),
        (np.random.default_rng(0).geometric(0.02, 2000).tolist(), "id or a measurement"),
        ([f"C{i % 1001}" for i in range(4000)], "limit is 1,000"),
    ],
)
def test_invalid_label_column_is_rejected(read_columns, cells, message):
    with pytest.raises(InputError, match=f"column 'y' .*{message}.*target"):
        read_columns(y=cells)


@pytest.mark.parametrize(
    ("cells", "task", "expected_kind"),
    [
        (np.arange(400) % 25 + 0.25, None, "f"),
        (np.random.default_rng(0).geometric(0.02, 2000), None, "f"),
        (np.arange(4000) % 1001, None, "f"),
        (np.arange(400) % 10 / 2, None, "O"),
        (np.arange(400) % 20, None, "i"),
        (np.arange(400) % 20, "regression", "f"),
        (np.arange(400) % 25 + 0.25, "classification", "O"),
    ],
)
def test_load_labelled_reads_measurements_as_numbers(tmp_path, cells, task, expected_kind):
    pd.DataFrame({"x": cells + 1, "y": cells}).to_csv(tmp_path / "t.csv", index=False)
    _, y = load_labelled(tmp_path / "t.csv", task=task)
    assert y.dtype.kind == expected_kind
    np.testing.assert_array_equal(y.astype(float), cells)


def test_text_ids_are_not_a_regression_target(read_columns):
    with pytest.raises(InputError, match="id or a measurement"):
        read_columns(ColumnRoles(allow_regression=True), y=[f"C{i}" for i in range(40)])


@pytest.mark.parametrize("target", ["Kind", "kind ", "2", "-2"])
def test_target_is_selected_by_name_or_index(read_columns, target):
    assert read_columns(ColumnRoles(target=target), Kind=["u", "v"]).y.tolist() == ["u", "v"]


@pytest.mark.parametrize(("target", "message"), [("0", "from 1 to 3"), ("Kinds", "mean 'Kind'")])
def test_unknown_target_is_rejected(read_columns, target, message):
    with pytest.raises(InputError, match=message):
        read_columns(ColumnRoles(target=target), Kind=["u", "v"])


@pytest.mark.parametrize("estimator", [create_model(), AutoSVM(cv=2)], ids=["Prepared", "AutoSVM"])
def test_prices_are_rejected_as_labels(estimator):
    rng = np.random.default_rng(0)
    prices = 500 * rng.lognormal(6, 0.5, 2000).astype(int)
    with pytest.raises(ValueError, match=r"an id or a measurement, not a class.*SSVR"):
        estimator.fit(rng.normal(size=(2000, 3)), prices)


@pytest.mark.parametrize("convert", [pd.Categorical, np.array])
def test_decimal_codes_are_classes(convert):
    codes = [f"{250 + index}.1" for index in range(24)]
    y = codes * 25 + ["250.10"] * 2
    model = create_linear_model().fit(pd.DataFrame({"x": np.arange(602.0) % 24}), convert(y))
    assert model.classes_.tolist() == sorted({*y})


@pytest.mark.parametrize("estimator", [create_model(), AutoSVM(cv=2)], ids=["Prepared", "AutoSVM"])
@pytest.mark.parametrize(
    "create_labels",
    [
        lambda x: pd.cut(x, [-9, 0, 9]),
        lambda x: np.where(x > 0, "high", "low").astype(np.dtypes.StringDType()),
    ],
    ids=["pd.cut", "StringDType"],
)
def test_label_dtypes_survive_saving(estimator, create_labels, tmp_path):
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(size=80)})
    y = create_labels(X["x"])
    save(estimator.fit(X, y), tmp_path / "m")
    model = load(tmp_path / "m")
    assert np.mean(model.predict(X) == np.asarray(y)) == model.score(X, y) > 0.9
