import numpy as np
import pytest
from sklearn.datasets import load_iris
from table_files import HEADER, read_cells

from twinsvm.io.tables import load_labelled
from twinsvm.runtime.messages import InputError


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"\xd0\xcf\x11\xe0".ljust(512) + "EncryptedPackage".encode("utf-16-le"), "password"),
        (b"MATLAB 7.3 MAT-file".ljust(124) + b"\0\2IM" + b"\x89HDF".rjust(388), "7.3.*-v7"),
        (b"%PDF-1.7\n\xe2\xe3", "PDF"),
        (b"1,3 1:0.5 4:1\n2 2:1\n", "row 1 has several labels"),
        (b"1 1:1\n" * 5 + b"2,3 2:1\n", "row 6 has several labels"),
    ],
    ids=["password", "matlab", "pdf", "multi-label", "late multi-label"],
)
def test_read_blocks_names_unsupported_format(tmp_path, content, cause):
    (tmp_path / "t").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_cells(tmp_path / "t")


@pytest.mark.parametrize(
    ("text", "cause"),
    [("", "empty"), (HEADER, "no rows"), ("a\n1\n2\n", "one column"), ('[{"a": 1}]', "JSON")],
)
def test_read_blocks_rejects_non_table(read_content, text, cause):
    with pytest.raises(InputError, match=cause):
        read_content(text)


def test_read_blocks_loads_example():
    X, y = load_labelled("example:iris")
    np.testing.assert_array_equal(X, load_iris().data)
    assert len(set(y)) == 3
