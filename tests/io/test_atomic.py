import subprocess
import sys

import pytest

WRITE = """
import sys
from twinsvm.io.atomic import open_atomic_file
with open_atomic_file(sys.argv[1]) as file:
    file.write(b"new")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no /dev.")
@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/1"])
def test_open_atomic_file_appends_to_redirected_output(tmp_path, path):
    (tmp_path / "all.csv").write_text("old ")
    with (tmp_path / "all.csv").open("ab") as output:
        subprocess.run([sys.executable, "-c", WRITE, path], stdout=output, check=True)
    assert (tmp_path / "all.csv").read_text() == "old new"
