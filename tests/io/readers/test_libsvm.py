import numpy as np
import pytest
import sklearn
from scipy import sparse
from sklearn.datasets import dump_svmlight_file
from table_files import build_layout, read_cells

from twinsvm.io.tables import load_labelled, read_labelled_table
from twinsvm.runtime.messages import InputError


def test_read_libsvm_limits_index(tmp_path):
    (tmp_path / "t").write_text("1 1:1 5000000:2\n")
    assert read_cells(tmp_path / "t").blocks[0].matrix[0, 5_000_000] == 2
    (tmp_path / "t").write_text("1 1:1 5000001:2\n")
    with pytest.raises(InputError, match="limit of 5,000,000"):
        read_cells(tmp_path / "t")


@pytest.mark.parametrize("zero_based", [False, True])
@pytest.mark.parametrize("density", [0.05, 0.9])
def test_read_libsvm_matches_scikit_learn(tmp_path, zero_based, density):
    matrix = sparse.random(200, 9, density, "csr", random_state=0)
    dump_svmlight_file(
        matrix, [-1, 1] * 100, str(tmp_path / "t"), zero_based=zero_based, comment="c"
    )
    X, y = load_labelled(tmp_path / "t")
    assert sparse.issparse(X) == (density < 0.1)
    np.testing.assert_allclose(sparse.csr_array(X).toarray(), matrix.toarray(), rtol=1e-14)
    assert y.tolist() == [-1, 1] * 100


@pytest.mark.parametrize("line", ["1 2:1 1:1", "1 1:x", "1 1:inf", "1 2000000000:1"])
def test_read_libsvm_reports_invalid_row(tmp_path, line):
    (tmp_path / "t").write_text("1 1:1\n-1 2:1\n" * 20 + line)
    with pytest.raises(InputError, match="row 41"):
        load_labelled(tmp_path / "t")


def test_read_libsvm_reads_nan_as_missing(tmp_path):
    (tmp_path / "t").write_text("1 1:nan 2:1\n-1 1:2 2:3\n")
    np.testing.assert_array_equal(load_labelled(tmp_path / "t")[0], [[np.nan, 1], [2, 3]])
    (tmp_path / "t").write_text("1 1:1\n-1 1:nan 90:3\n")
    table = read_labelled_table(tmp_path / "t")
    assert table.X.toarray()[:, 0].tolist() == [1, 0]
    assert "NaN in sparse data is read as 0 (row 2)." in [item.text for item in table.findings]


@pytest.mark.parametrize("cell", ["08:30", "2024-01-31 08:30"])
def test_is_libsvm_rejects_column_of_times(tmp_path, cell):
    (tmp_path / "t").write_text(f"at\n{cell}\n{cell}\n")
    layout = build_layout("at", accepts_matrix=False)
    assert read_cells(tmp_path / "t", training_layout=layout).values == {"at": [cell] * 2}


@pytest.mark.parametrize("interface", ["spmatrix", "sparray"])
def test_load_labelled_follows_sparse_interface(tmp_path, interface):
    (tmp_path / "t").write_text("1 1:1\n-1 90:3\n")
    with sklearn.config_context(sparse_interface=interface):
        assert isinstance(load_labelled(tmp_path / "t")[0], getattr(sparse, interface))
