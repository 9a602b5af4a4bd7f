import io
import json
import pickle
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from samples import generate_blobs
from scipy import sparse
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import RepeatedKFold, TimeSeriesSplit
from sklearn.pipeline import make_pipeline

from twinsvm import IPTSVM, RSSVM, AutoSVM, Prepared, load, save
from twinsvm.io.model_file import registry
from twinsvm.io.model_file.archive import FORMAT_VERSION, ModelFileError

X, y = generate_blobs(60, n_classes=3)
VERSION_1_DIRECTORY = Path(__file__).parent / "format_1"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    path = tmp_path_factory.mktemp("model") / "model.twinsvm"
    save(IPTSVM().fit(X, y), path)
    return path


def rewrite_archive(path, change, compression=zipfile.ZIP_STORED):
    with zipfile.ZipFile(path) as archive:
        entries = {name: archive.read(name) for name in archive.namelist()}
    change(entries)
    with zipfile.ZipFile(path.with_name("changed"), "w", compression) as archive:
        for name, data in entries.items():
            archive.writestr(name, data)
    return path.with_name("changed")


def assert_round_trip(fitted, rows, path):
    save(fitted, path)
    loaded = load(path)
    assert repr(loaded) == repr(fitted)
    assert vars(loaded).keys() == vars(fitted).keys()
    assert loaded.predict(rows).dtype == fitted.predict(rows).dtype
    assert_array_equal(loaded.decision_function(rows), fitted.decision_function(rows))


@pytest.mark.parametrize(
    "options", [{}, {"kernel": "linear"}, {"n_landmarks": 9, "multi_class": "ovr"}], ids=str
)
def test_round_trip_preserves_each_model(model, options, tmp_path):
    assert_round_trip(model(**options).fit(X, y), X, tmp_path / "model")


@pytest.mark.parametrize(
    ("estimator", "rows", "labels"),
    [
        (IPTSVM(C=(1, 2, 3), class_weight={0: 2}, n_directions=2), X, y),
        (IPTSVM(C=np.array([1.0, 2.0]), decision="signed", precision="float32"), X, y > 0),
        (IPTSVM(kernel="precomputed"), X @ X.T, np.array(["é", "b", "007"])[y]),
        (RSSVM(potential="welsch", kernel="laplacian"), sparse.csr_array(X), y.astype(float)),
        (IPTSVM(), pd.DataFrame(X, columns=list("abcd")), pd.Series(y).astype(str)),
        (Prepared(IPTSVM()), pd.DataFrame({"a": X[:, 0], "b": y.astype(str)}), y),
        (AutoSVM(scoring="f1_macro"), X, y),
    ],
    ids=lambda value: type(value).__name__,
)
def test_round_trip_preserves_each_option(estimator, rows, labels, tmp_path):
    assert_round_trip(estimator.fit(rows, labels), rows, tmp_path / "model")


def test_loaded_model_predicts_identically_in_new_process(saved):
    script = f"import twinsvm; model = twinsvm.load({str(saved)!r})\n"
    script += f"print(model.decision_function({X.tolist()}).tolist())"
    output = subprocess.run([sys.executable, "-c", script], check=True, capture_output=True).stdout
    assert_array_equal(json.loads(output), load(saved).decision_function(X))


@pytest.mark.parametrize("name", ["auto", "prepared", "plain", "threshold", "sparse"])
def test_version_1_files_predict_as_before(name, tmp_path):
    expected = json.loads((VERSION_1_DIRECTORY / "expected.json").read_text())[name]
    rows = pd.DataFrame(expected["rows"])
    loaded = load(VERSION_1_DIRECTORY / f"{name}.twinsvm")
    assert loaded.predict(rows).tolist() == expected["predictions"]
    assert_allclose(loaded.decision_function(rows), expected["scores"], atol=1e-6)
    assert_round_trip(loaded, rows, tmp_path / "model")


@pytest.mark.parametrize("name", ["auto", "regressor"])
def test_version_2_files_predict_as_before(name):
    directory = VERSION_1_DIRECTORY.with_name("format_2")
    expected, loaded = (
        json.loads((directory / "expected.json").read_text()),
        load(directory / f"{name}.twinsvm"),
    )
    answer = loaded.predict_proba if name == "auto" else loaded.predict
    assert_allclose(answer(pd.DataFrame(expected["rows"])), expected[name], atol=1e-6)


def test_version_1_migration_keeps_labels_score_and_threshold():
    loaded = load(VERSION_1_DIRECTORY / "auto.twinsvm")
    assert (loaded.schema_.origin.target, loaded.recorded_score_.metrics["accuracy"]) == (
        "kind",
        0.9,
    )
    assert loaded.feature_names_in_.tolist() == ["size", "depth", "colour", "day"]
    loaded = load(VERSION_1_DIRECTORY / "threshold.twinsvm")
    rows = pd.DataFrame(
        json.loads((VERSION_1_DIRECTORY / "expected.json").read_text())["threshold"]["rows"]
    )
    probability = loaded.predict_proba(rows)[:, loaded.classes_.tolist().index(loaded.positive_)]
    assert_array_equal(loaded.predict(rows) == loaded.positive_, probability >= loaded.threshold_)


def test_version_1_file_opens_with_large_manifest(tmp_path):
    """Version 1 wrote a record for each column, and then refused a manifest of over 64 MB."""
    path = Path(shutil.copy(VERSION_1_DIRECTORY / "sparse.twinsvm", tmp_path))
    padded = rewrite_archive(path, replace_bytes(b'"format": ', b'"format": ' + b" " * 2**26))
    assert load(padded).n_features_in_ == 260


def test_manifest_excludes_long_string_lists(tmp_path):
    table = pd.DataFrame(np.tile(X, 100)).add_prefix("é")
    table["memo"] = [f"word{i} word{i + 1} word{i + 2} class{y[i]}" for i in range(60)]
    assert_round_trip(Prepared(IPTSVM()).fit(table, y), table, tmp_path / "model")
    assert zipfile.ZipFile(tmp_path / "model").getinfo("manifest.json").file_size < 6000


@pytest.mark.parametrize("cv", [TimeSeriesSplit(2, gap=1), RepeatedKFold(n_splits=2, n_repeats=1)])
def test_round_trip_preserves_splitter(cv, tmp_path):
    assert_round_trip(AutoSVM(cv=cv).fit(X, y), X, tmp_path / "model")


def test_save_rejects_invalid_model(tmp_path):
    with pytest.raises(ValueError, match=r"Cannot save this model.*'C'"):
        save(IPTSVM().fit(X, y).set_params(C=-1), tmp_path / "model")


def test_save_rejects_code_and_preserves_file(saved):
    before = saved.read_bytes()
    with pytest.raises(ValueError, match="its kernel is a callable"):
        save(IPTSVM(kernel=lambda A, B: A @ B.T).fit(X, y), saved)
    with pytest.raises(ValueError, match="Pipeline"):
        save(make_pipeline(IPTSVM()).fit(X, y), saved)
    with pytest.raises(NotFittedError):
        save(IPTSVM(), saved)
    assert saved.read_bytes() == before


def test_interrupted_save_preserves_file(tmp_path, monkeypatch):
    def interrupt(*args, **kwargs):
        raise KeyboardInterrupt

    (tmp_path / "model").write_text("old")
    monkeypatch.setattr(np.lib.format, "write_array", interrupt)
    with pytest.raises(KeyboardInterrupt):
        save(IPTSVM().fit(X, y), tmp_path / "model")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def serialise_array(array):
    stream = io.BytesIO()
    np.save(stream, array, allow_pickle=True)
    return stream.getvalue()


def replace_bytes(old, new, name="manifest.json"):
    return lambda entries: entries.update({name: entries[name].replace(old, new)})


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (
            replace_bytes(b'"format_version": 3', b'"format_version": 4'),
            "version 4, from a newer twinsvm",
        ),
        (replace_bytes(b'"IPTSVM"', b'"save"'), "unknown record"),
        (replace_bytes(b'"kind": "rbf"', b'"kind": "other"'), "(?i)kernel"),
        (replace_bytes(b"(6,), }" + b" " * 10, b"(60000000000,), }", "0.npy"), "does not match"),
        (lambda entries: entries.pop("manifest.json"), "no manifest.json"),
        (lambda entries: entries.pop("2.npy"), "2.npy"),
        (
            lambda entries: entries.update({"2.npy": serialise_array(np.array([{}]))}),
            "does not match",
        ),
        (
            lambda entries: entries.update({"3.npy": serialise_array(np.ones((3, 3)))}),
            "expected|is invalid",
        ),
        (lambda entries: entries.update({"padding": bytes(20_000_000)}), "would unpack to 20 MB"),
    ],
)
def test_load_names_cause_of_damage(saved, change, cause):
    with pytest.raises(ModelFileError, match=cause):
        load(rewrite_archive(saved, change, zipfile.ZIP_BZIP2))


def test_load_rejects_pickle(tmp_path):
    (tmp_path / "model").write_bytes(pickle.dumps(IPTSVM().fit(X, y)))
    with pytest.raises(ModelFileError, match="not a twinsvm model file"):
        load(tmp_path / "model")


@settings(max_examples=60)
@given(st.data())
def test_load_rejects_or_tolerates_corruption(saved, data):
    content = bytearray(saved.read_bytes())
    index = data.draw(st.integers(0, len(content) - 1))
    content[index] ^= data.draw(st.integers(1, 255))
    damaged = saved.with_name("damaged")
    damaged.write_bytes(content[:index] if data.draw(st.booleans()) else content)
    try:
        loaded = load(damaged)
    except ModelFileError:
        return
    assert_array_equal(loaded.decision_function(X), load(saved).decision_function(X))


@pytest.mark.parametrize("name", ["iptsvm", "tpmsvm"])
def test_version_2_twin_models_keep_the_paper_rule(name):
    directory = VERSION_1_DIRECTORY.with_name("format_2")
    expected = json.loads((directory / "twin_expected.json").read_text())
    loaded = load(directory / f"{name}.twinsvm")
    assert loaded.decision == loaded.decision_ == "distance"
    assert_allclose(loaded.decision_function(expected["rows"]), expected[name], atol=1e-6)


@pytest.mark.parametrize("name", ["auto", "regressor", "offset", "sparse"])
def test_version_3_files_predict_as_before(name):
    directory = VERSION_1_DIRECTORY.with_name("format_3")
    expected = json.loads((directory / "expected.json").read_text())
    model = load(directory / f"{name}.twinsvm")
    rows = np.array(expected["sparse_rows"]) if name == "sparse" else pd.DataFrame(expected["rows"])
    predict = model.predict_interval if name == "regressor" else model.decision_function
    assert_allclose(predict(rows), expected[name], atol=1e-6)


def test_files_of_current_version_hold_every_record():
    paths = VERSION_1_DIRECTORY.with_name(f"format_{FORMAT_VERSION}").glob("*.twinsvm")
    manifests = "".join(zipfile.Path(path, "manifest.json").read_text() for path in paths)
    assert set(re.findall(r'"record": \["(\w+)"', manifests)) >= set(registry._FORMATS_BY_NAME)
