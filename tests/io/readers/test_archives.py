import bz2
import gzip
import io
import lzma
import tarfile
import zipfile

import pytest
from table_files import BODY, HEADER, assert_plain_table

from twinsvm.io.tables import read_labelled_table
from twinsvm.runtime.messages import InputError


def build_tar(data, mode="w:gz", names=("._t.csv", "t.csv")):
    archive = io.BytesIO()
    with tarfile.open(fileobj=archive, mode=mode) as file:
        for name in names:
            member = tarfile.TarInfo(name)
            member.size = len(data)
            file.addfile(member, io.BytesIO(data))
    return archive.getvalue()


def build_zip(data):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_DEFLATED) as file:
        file.writestr("data/table.csv", data)
    return archive.getvalue()


@pytest.mark.parametrize(
    "compress", [gzip.compress, bz2.compress, lzma.compress, build_zip, build_tar]
)
def test_open_content_decompresses_and_detects_truncation(read_content, compress):
    data = compress((HEADER + BODY).encode())
    assert_plain_table(read_content(data))
    with pytest.raises(InputError, match="corrupt"):
        read_content(data[: len(data) // 2])


def test_open_content_ignores_suffix(tmp_path):
    (tmp_path / "t.csv.gz").write_text(HEADER + BODY)
    assert_plain_table(read_labelled_table(tmp_path / "t.csv.gz"))


def test_open_content_rejects_several_members(read_content):
    with pytest.raises(InputError, match="several files, 'one', 'two'"):
        read_content(build_tar(b"x", "w", ["one", "two"]))
