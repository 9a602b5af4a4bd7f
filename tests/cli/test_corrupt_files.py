"""Whatever happens to a file, a command either succeeds or gives one clear error."""

import gzip
import io
import json
import zipfile

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.io import savemat
from sklearn.datasets import dump_svmlight_file

INSERTIONS = st.binary(max_size=6) | st.sampled_from(
    [b'"', b",", b"\n", b"\0", b"e999", b"{", b":", b"?"]
)
EDITS = st.lists(
    st.tuples(st.floats(0, 1), st.sampled_from([0, 1, 6, 10**6]), INSERTIONS),
    min_size=1,
    max_size=3,
)


def apply_edits(data, edits):
    for fraction, deleted_count, insertion in edits:
        start = int(fraction * len(data))
        data = data[:start] + insertion + data[start + deleted_count :]
    return data


def write_to_bytes(write):
    write(file := io.BytesIO())
    return file.getvalue()


@pytest.fixture(scope="module")
def files(customers):
    frame = customers[::5]
    text = frame.to_csv(index=False).encode()
    kinds = ["real", "real", "real", "string", "{no,yes}"]
    arff = "".join(f"@attribute {name} {kind}\n" for name, kind in zip(frame, kinds, strict=True))
    X, y = frame[["spend", "age"]].to_numpy(), (frame["spend"] > 0).to_numpy(int)
    return {
        "csv": text,
        "gzip": gzip.compress(text, mtime=0),
        "excel": write_to_bytes(lambda file: frame.to_excel(file, index=False)),
        "parquet": write_to_bytes(frame.to_parquet),
        "arff": f"@relation r\n{arff}@data\n".encode() + text.partition(b"\n")[2],
        "libsvm": write_to_bytes(lambda file: dump_svmlight_file(X, y, file)),
    }


@pytest.mark.parametrize("kind", ["csv", "gzip", "excel", "parquet", "arff", "libsvm"])
@settings(max_examples=4, deadline=None, derandomize=True)
@given(edits=EDITS)
def test_corrupt_table_succeeds_or_gives_input_error(command, customer_model, files, kind, edits):
    data = apply_edits(files[kind], edits)
    for arguments in (["train", "--model=lstsvm"], ["evaluate", customer_model]):
        outcome = command(*arguments, "-", stdin=data)
        assert outcome.status == 0 or "standard input: " in outcome.error


@pytest.mark.parametrize("edit", [(176, b"\xee"), (200, None), (0, b"MATLAB 7.3")])
def test_corrupt_matlab_file_gives_input_error(command, edit):
    # Byte 176 is the type of the matrix's elements, which SciPy looks up without a check.
    data, (start, insertion) = write_to_bytes(lambda file: savemat(file, {"A": np.eye(4)})), edit
    data = data[:start] + (insertion + data[start + len(insertion) :] if insertion else b"")
    assert "standard input: it is " in command("train", "-", stdin=data).error


def run_model_commands(command, model, content, table):
    path = model.with_name("corrupt.twinsvm")
    path.write_bytes(content)
    outcomes = [
        command("inspect", path),
        *(command(name, path, "-", stdin=table) for name in ("evaluate", "predict")),
    ]
    return path, outcomes


@settings(max_examples=12, deadline=None, derandomize=True)
@given(edits=EDITS)
def test_corrupt_model_file_is_rejected_or_predicts_identically(
    command, customer_model, files, edits
):
    path, outcomes = run_model_commands(
        command, customer_model, apply_edits(customer_model.read_bytes(), edits), files["csv"]
    )
    for outcome in outcomes:
        assert outcome.status == 0 or str(path) in outcome.error
    if outcomes[-1].status == 0:
        assert outcomes[-1].out == command("predict", customer_model, "-", stdin=files["csv"]).out


def iterate_entries(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield node, key
        if isinstance(node[key], dict | list):
            yield from iterate_entries(node[key])


@settings(max_examples=20, deadline=None, derandomize=True)
@given(
    fraction=st.floats(0, 1, exclude_max=True),
    value=st.sampled_from([None, -1, 2.5, "x", [], {"dict": []}]),
)
def test_edited_manifest_succeeds_or_gives_input_error(
    command, customer_model, files, fraction, value
):
    content = io.BytesIO()
    with zipfile.ZipFile(customer_model) as old, zipfile.ZipFile(content, "w") as new:
        manifest = json.loads(old.read("manifest.json"))
        entries = list(iterate_entries(manifest))
        node, key = entries[int(fraction * len(entries))]
        node[key] = value
        for name in old.namelist():
            new.writestr(name, json.dumps(manifest) if name == "manifest.json" else old.read(name))
    for outcome in run_model_commands(command, customer_model, content.getvalue(), files["csv"])[1]:
        assert outcome.status == 0 or outcome.error


def test_swapped_model_and_table_give_input_error(command, customer_model):
    assert (
        "not a twinsvm model"
        in command("predict", customer_model.with_name("t.csv"), customer_model).error
    )
    assert "is a model file" in command("train", customer_model).error
