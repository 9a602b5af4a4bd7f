import numpy as np
import pytest
from scipy import sparse
from scipy.io import savemat
from sklearn.datasets import load_iris
from table_files import read_cells

from twinsvm.io.readers.cells import ReadOptions, TrainingLayout
from twinsvm.io.tables import ColumnRoles, load_labelled, read_labelled_table
from twinsvm.runtime.messages import InputError

X = np.arange(12.0).reshape(4, 3)


@pytest.mark.parametrize("convert", [np.array, np.atleast_2d])  # MATLAB has no 1-D arrays.
def test_select_vectors_matches_train_and_test(tmp_path, convert):
    path = tmp_path / "t.npz"
    np.savez(
        path, X_train=X, y_train=convert([1, 2, 1, 2]), X_test=-X, y_test=convert([2, 2, 1, 1])
    )
    assert read_cells(path).names[3:] == ["y_train"]
    assert read_cells(path, training_layout=TrainingLayout()).names[3:] == ["y_test"]


@pytest.mark.parametrize(
    ("matrices", "vectors", "expected"),
    [
        ("Xtr Xte", "yte ytr", "ytr"),
        ("X Xt", "y yt", "y"),
        ("Xt X", "y yt", "yt"),
        ("X X_scaled", "labels", "labels"),
        ("A B", "u v", None),
    ],
)
def test_select_vectors_matches_similar_names_or_raises(tmp_path, matrices, vectors, expected):
    variables = dict.fromkeys(matrices.split(), X) | dict.fromkeys(vectors.split(), X[:, 0])
    np.savez(tmp_path / "t.npz", **variables)
    options = ReadOptions(sheet=matrices.split()[0])
    if expected:
        assert read_cells(tmp_path / "t.npz", options).names[3:] == [expected]
    else:
        with pytest.raises(InputError, match="'u', 'v' could hold the labels of 'A'"):
            read_cells(tmp_path / "t.npz", options)


def test_label_vector_may_be_bytes_or_sparse_but_not_objects(tmp_path):
    np.savez(tmp_path / "t.npz", X=X, y=np.array([b"cat", b"dog"] * 2))
    assert read_cells(tmp_path / "t.npz").values["y"] == ["cat", "dog"] * 2
    savemat(tmp_path / "t.mat", {"X": X, "y": sparse.csc_matrix([[0.0], [1], [0], [1]])})
    assert read_cells(tmp_path / "t.mat").values["y"] == [0, 1, 0, 1]
    np.savez(tmp_path / "t.npz", X=X, y=np.array(list("abab"), object))
    with pytest.raises(InputError, match="Python objects"):
        read_cells(tmp_path / "t.npz")


def test_read_numpy_reads_single_matrix(tmp_path):
    np.save(tmp_path / "t.npy", X)
    sparse.save_npz(tmp_path / "t.npz", sparse.coo_array(X))
    for name in ("t.npy", "t.npz"):
        np.testing.assert_array_equal(read_cells(tmp_path / name).table.to_pandas(), X)
    wide = np.tile(X, 100)
    sparse.save_npz(tmp_path / "t.npz", sparse.csr_array(wide))
    read = read_cells(tmp_path / "t.npz")
    np.testing.assert_array_equal(read.blocks[0].matrix.toarray(), wide[:, :-1])
    assert read.values == {"label": wide[:, -1].tolist()}


def test_read_matlab_and_read_numpy_find_labels(tmp_path):
    X, y = load_iris(return_X_y=True)
    savemat(tmp_path / "one.mat", {"A": np.column_stack([y, X])})
    np.savez(tmp_path / "two.npz", X=X, Y=y[None])
    np.savez(tmp_path / "parts.npz", test=X[:5], train=np.column_stack([X, y]))
    for name, target in [("one.mat", "1"), ("two.npz", None), ("parts.npz", None)]:
        features, labels = load_labelled(tmp_path / name, target)
        np.testing.assert_array_equal(features, X)
        np.testing.assert_array_equal(labels, y)


def test_select_matrix_requires_option_if_ambiguous(tmp_path):
    path = tmp_path / "t.npz"
    np.savez(path, A=np.eye(3), B=np.eye(4))
    with pytest.raises(InputError, match=r"'A', 'B'.*`sheet`"):
        load_labelled(path)
    assert len(read_labelled_table(path, ColumnRoles(), ReadOptions(sheet="B")).y) == 4
