"""An exported model predicts in onnxruntime what it predicts in Python."""

import json
from dataclasses import replace

import numpy as np
import onnx
import pandas as pd
import pytest
from mixed_tables import MIXED_KINDS, generate_mixed_table
from numpy.testing import assert_allclose, assert_array_equal
from onnx_sessions import build_feed, create_session
from samples import generate_blobs
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError

from twinsvm import SSVM, SSVR, AutoSVM, AutoSVR, PathSearchCV, Prepared, export_onnx, save
from twinsvm.cli import main
from twinsvm.columns.encoders.calendar import CalendarEncoder
from twinsvm.columns.schema import Origin
from twinsvm.io.onnx import export, graph
from twinsvm.io.onnx.columns import convert_preprocessor
from twinsvm.runtime.messages import InputError

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

X, y = generate_blobs(45, n_classes=3)
TABLE, TARGET = generate_mixed_table()
NEW_ROWS = generate_mixed_table(40, seed=1)[0]
NEW_ROWS.loc[2:10, "colour"] = ["green", " RED", "dark blue  ", " ", "7.0", "NA", "?", "#N/A", "-1"]
NEW_ROWS.loc[2:7, "tags"] = ["", "z", "a;z;a", "B; c", "a;", None]
NEW_ROWS.loc[2:6, "depth"] = [-9999, -5000, -1e6, 1e6, np.nan]
NEW_ROWS.loc[2:6, "income"] = [-1e9, 1e9, 0, np.nan, -1]


@pytest.fixture
def open_exported(tmp_path):
    def export_and_open(model):
        export_onnx(model, tmp_path / "model.onnx")
        return create_session(onnx.load(tmp_path / "model.onnx"))

    return export_and_open


@pytest.fixture(scope="module")
def classifier():
    return AutoSVM(column_kinds=MIXED_KINDS, cv=2).fit(TABLE, np.where(TARGET > 1, "high", "low"))


@pytest.fixture(scope="module")
def preprocessor(classifier):
    fitted = classifier.preparation_
    assert fitted.sentinels
    assert fitted.scaling.compressed.any()
    assert fitted.encoders[6].scores is not None
    calendars = {4: CalendarEncoder(("weekday", "hour", "season")), 5: CalendarEncoder(("hour",))}
    return replace(fitted, calendars=calendars)


def assert_same_features(preprocessor, rows):
    builder = graph.Graph(())
    builder.add_output("features", convert_preprocessor(preprocessor, builder), preprocessor.width)
    session = create_session(builder.build_model("", {}))
    expected = sparse.csr_array(preprocessor.transform(rows)).toarray()
    assert_allclose(session.run(None, build_feed(session, rows))[0], expected, atol=1e-9)


@pytest.mark.parametrize("clips", [True, False])
def test_preprocessor_matches_missing_unseen_and_distant_values(preprocessor, clips):
    assert_same_features(replace(preprocessor, clips=clips), NEW_ROWS)


def test_preprocessor_matches_record_of_empty_strings(preprocessor):
    assert_same_features(preprocessor, NEW_ROWS[:1].assign(colour="", shop="", tags=""))


def test_preprocessor_matches_users_missing_tokens(preprocessor):
    layout = {"columns": (), "has_header": True, "separator": ",", "first_index": None}
    origin = Origin(target="", missing=("-1", "green"), spellings=(), **layout)
    schema = replace(preprocessor.schema, origin=origin)
    assert_same_features(replace(preprocessor, schema=schema), NEW_ROWS)


def test_preprocessor_matches_table_without_numbers():
    assert_same_features(Prepared(SSVR()).fit(TABLE[["colour"]], TARGET).preparation_, NEW_ROWS)


def test_preprocessor_matches_sparse_table():
    counts = sparse.random_array((45, 300), density=0.05, rng=0, format="csr") * 9
    preprocessor = Prepared(SSVM(kernel="linear")).fit(counts, y).preparation_
    assert preprocessor.sparse
    schema = replace(preprocessor.schema, names=tuple(f"x{index}" for index in range(300)))
    rows = pd.DataFrame(3 * counts.toarray()).add_prefix("x")
    assert_same_features(replace(preprocessor, schema=schema, limit=2.0), rows)


def test_export_matches_each_plain_classifier(model, open_exported):
    fitted = model().fit(X, y)
    (prediction,) = open_exported(fitted).run(None, {"X": X + 0.3})
    assert_array_equal(prediction, fitted.predict(X + 0.3), strict=True)


@pytest.mark.parametrize("labels", [y > 0, 2.0 * y, np.array(["é", "b", "007"], object)[y]])
def test_export_preserves_label_type(labels, open_exported):
    model = SSVM().fit(X, labels)
    session = open_exported(model)
    assert_array_equal(session.run(None, {"X": X})[0], model.predict(X), strict=True)
    classes = json.loads(session.get_modelmeta().custom_metadata_map["classes"])
    assert classes == model.classes_.tolist()


def test_export_matches_auto_svm(classifier, open_exported):
    session = open_exported(classifier)
    assert {each.name: each.shape for each in session.get_inputs()} == {
        name: ["n", 3 if name == "vector" else 1] for name in TABLE if name != "constant"
    }
    feed = build_feed(session, NEW_ROWS)
    prediction, probabilities = session.run(["prediction", "probabilities"], feed)
    assert_allclose(probabilities, classifier.predict_proba(NEW_ROWS), atol=1e-4)
    assert_array_equal(prediction, classifier.predict(NEW_ROWS))
    empty = session.run(None, {name: values[:0] for name, values in feed.items()})
    assert [output.shape for output in empty] == [(0,), (0, 2)]


@pytest.mark.parametrize("estimator", [AutoSVR(cv=2), Prepared(SSVR(kernel="linear"))], ids=repr)
def test_export_matches_regressor(estimator, open_exported):
    model = estimator.fit(TABLE[["colour", "size"]].add_prefix("t"), TARGET)
    session, rows = open_exported(model), NEW_ROWS.add_prefix("t")
    (prediction,) = session.run(None, build_feed(session, rows))
    assert_allclose(prediction, model.predict(rows), atol=1e-4, strict=True)


def test_export_avoids_column_names_for_its_own_values(open_exported):
    rows = pd.DataFrame(X).add_prefix("t")
    model = Prepared(SSVM()).fit(rows, y)
    session = open_exported(model)
    assert_array_equal(session.run(None, build_feed(session, rows))[0], model.predict(rows))


@pytest.mark.parametrize(
    ("estimator", "rows", "message"),
    [
        (
            Prepared(SSVM(), column_kinds={"memo": "text"}),
            pd.DataFrame({"size": X[:, 0], "memo": [f"a note on class{c}" for c in y]}),
            "column 'memo', because it holds free text.*Train without",
        ),
        (Prepared(SSVM()), pd.DataFrame({"prediction": X[:, 0]}), "column 'prediction'.*Rename"),
        (SSVM(kernel=lambda A, B: A @ B.T), X, "callable kernel"),
        (Prepared(DummyClassifier()), X, "Cannot export a DummyClassifier"),
        (PathSearchCV(SSVM(), {"C": [1]}, cv=2), X, "best_estimator_"),
    ],
)
def test_export_refuses_with_cause_and_keeps_file(estimator, rows, message, tmp_path):
    (tmp_path / "model.onnx").write_text("old")
    with pytest.raises(InputError, match=message):
        export_onnx(estimator.fit(rows, y), tmp_path / "model.onnx")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_export_refuses_unfitted_model(open_exported):
    with pytest.raises(NotFittedError):
        open_exported(SSVM())


def test_export_refuses_oversized_model(open_exported, monkeypatch):
    monkeypatch.setattr(graph, "_MAX_CONSTANT_BYTES", 1000)
    with pytest.raises(InputError, match=r"limit of an ONNX file.*n_landmarks"):
        open_exported(SSVM().fit(X, y))


def test_export_names_missing_extra(open_exported, monkeypatch):
    monkeypatch.setattr(export, "find_spec", lambda name: None)
    with pytest.raises(InputError, match=r"twinsvm\[onnx\]"):
        open_exported(SSVM().fit(X, y))


def run_export_command(model, directory, *arguments):
    save(model, directory / "model")
    with pytest.raises(SystemExit) as exit_request:
        main(["export", str(directory / "model"), "-o", str(directory / "m.onnx"), *arguments])
    assert not exit_request.value.code
    return create_session(onnx.load(directory / "m.onnx"))


def test_export_command_applies_threshold(classifier, tmp_path):
    session = run_export_command(classifier, tmp_path, "--threshold", "0.1", "--positive", "high")
    prediction, probabilities = session.run(None, build_feed(session, NEW_ROWS))
    assert_array_equal(prediction == "high", probabilities[:, 0] >= 0.1)


def test_export_command_gives_plain_model_one_input(tmp_path):
    model = SSVR().fit(X, X[:, 0])
    (prediction,) = run_export_command(model, tmp_path).run(None, {"X": X})
    assert_allclose(prediction, model.predict(X), atol=1e-4)


def test_export_names_inputs_by_integer_column_labels(open_exported):
    frame = pd.DataFrame(X[:, :2], columns=[1, 0])
    model = Prepared(SSVM()).fit(frame, y)
    feed = {str(label): frame[[label]].to_numpy() for label in frame}
    assert_array_equal(open_exported(model).run(["prediction"], feed)[0], model.predict(frame))
