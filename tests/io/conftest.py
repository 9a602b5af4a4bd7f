import pytest

from twinsvm.io.readers.cells import ReadOptions
from twinsvm.io.tables import read_labelled_table


@pytest.fixture
def read_content(tmp_path):
    """Write text or bytes to a file, and read it as a labelled table."""

    def read_content(content, roles=None, **options):
        path = tmp_path / "table.csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_labelled_table(path, roles, ReadOptions(**options))

    return read_content
