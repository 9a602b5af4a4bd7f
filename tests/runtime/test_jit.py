"""The compilation decorators and the disk cache. Each subprocess has an empty cache directory."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numba import njit
from numba.core.errors import NumbaError

from twinsvm.runtime import jit

SCRIPT = """
from twinsvm.runtime.jit import compile_function, get_target_features, has_writable_cache

HAS_AVX512 = "+avx512f" in get_target_features()

def has_avx512():
    return HAS_AVX512

compiled = compile_function(has_avx512)
assert compiled() == HAS_AVX512
print("hit" if compiled.dispatcher.stats.cache_hits else "miss", has_writable_cache())
"""
CALLER_SCRIPT = """
import numpy as np
from twinsvm.runtime.jit import compile_function, compile_subroutine

@compile_subroutine
def build_squares(size):
    if size < 0:
        raise ValueError("size is negative")
    squares = np.empty(size)
    for i in range(size):
        squares[i] = i * i
    return squares

@compile_function
def get_last_square(size):
    return build_squares(size)[-1] + build_squares(2)[0]

assert get_last_square(4) == 9
try:
    get_last_square(-1)
except ValueError as error:
    assert "negative" in str(error)
    stats = build_squares.dispatcher.stats
    print(stats.cache_misses.total(), stats.cache_hits.total())
"""
REQUEST_HELPER = """
import subprocess
from twinsvm.runtime import background_compilation, machine

machine.count_cores = lambda: 2
subprocess.Popen.kill = subprocess.Popen.wait  # Lets the helper finish.
background_compilation.request_background_compilation("helper")
"""
FAKE_HOST = """
import os
from llvmlite import binding

features = binding.get_host_cpu_features()
features["avx512f"] = os.environ["HOST_HAS_AVX512"] == "1"
binding.get_host_cpu_features = lambda: features
"""
LIMIT_FILE_SIZE = """
import resource
resource.setrlimit(resource.RLIMIT_FSIZE, ({size}, {size}))
"""
CALL_PACKAGE_FUNCTIONS = """
import numpy as np
from twinsvm.kernels.backends.cpu import take_submatrix

index = np.arange(1)
for dtype in (np.float32, np.float64):
    take_submatrix(np.ones((1, 1), dtype), index, index, np.ones((1, 1), dtype))
"""
HIT, MISS = "hit True\n", "miss True\n"


@pytest.fixture
def run_script(tmp_path):
    """A function that runs SCRIPT after a preamble, and returns its standard output."""
    (tmp_path / "script.py").write_text(SCRIPT)
    defaults = {"NUMBA_CACHE_DIR": str(tmp_path), "NUMBA_CACHE_LOCATOR_CLASSES": ""}

    def run(preamble="", stderr=None, **variables):
        command = [sys.executable, "-B", "-c", f"{preamble}\nimport script"]
        environment = os.environ | defaults | variables
        return subprocess.check_output(
            command, cwd=tmp_path, env=environment, stderr=stderr, text=True
        )

    return run


def test_inline_function_cannot_allocate():
    get_second = jit.compile_inline(lambda values: values[1])
    assert njit(lambda values: get_second(values))(np.arange(3.0)) == 1
    allocate = jit.compile_inline(lambda size: np.empty(size)[0])
    with pytest.raises(NumbaError, match="NRT"):
        njit(lambda size: allocate(size))(1)


def test_callee_is_compiled_once_and_loaded_with_its_caller(run_script, tmp_path):
    (tmp_path / "script.py").write_text(CALLER_SCRIPT)
    assert run_script() == "1 0\n"
    assert run_script() == "0 1\n"
    for path in tmp_path.rglob("*build_squares*.nb?"):
        path.unlink()
    assert run_script() == "1 0\n"


def test_requested_module_runs_only_on_cache_miss(run_script, tmp_path):
    (tmp_path / "helper.py").write_text("open('marker', 'a').write('x')")
    environment = {"PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path])}
    preamble = REQUEST_HELPER + CALL_PACKAGE_FUNCTIONS
    assert [run_script(preamble, **environment) for _ in range(2)] == [MISS, HIT]
    assert (tmp_path / "marker").read_text() == "x"


def test_notice_is_printed_to_terminal_only_on_cache_miss(run_script):
    pty = pytest.importorskip("pty")
    for expected_count in (1, 0):
        reader, terminal = pty.openpty()
        run_script(CALL_PACKAGE_FUNCTIONS, stderr=terminal)
        os.write(terminal, b".")  # Otherwise reading an empty terminal would block.
        assert os.read(reader, 4096).count(b"Compiling") == expected_count
        os.close(reader)
        os.close(terminal)


def test_generic_cpu_cache_is_shared_by_different_hosts(run_script, tmp_path):
    """A tile shape that followed the host would mix two array sizes in the cached code."""
    outputs = [run_script(FAKE_HOST, NUMBA_CPU_NAME="generic", HOST_HAS_AVX512=x) for x in "10"]
    assert outputs == [MISS, HIT]
    (index_path,) = tmp_path.rglob("*.nbi")
    assert f"_{jit._CHECKSUM:x}-" in index_path.name, (
        "Numba no longer names cache files after __qualname__"
    )


def test_empty_cache_file_is_replaced(run_script, tmp_path):
    assert run_script() == MISS
    for pattern in ("*.nbi", "*.nbc"):
        (path,) = tmp_path.rglob(pattern)
        path.write_bytes(b"")
        assert run_script() == MISS
    assert run_script() == HIT


@pytest.mark.parametrize("size", [0, 4096], ids=["index fails", "data fails"])
def test_function_compiles_when_cache_write_fails(run_script, tmp_path, size):
    pytest.importorskip("resource")
    assert run_script(LIMIT_FILE_SIZE.format(size=size)) == MISS
    assert not list(tmp_path.rglob("*.nbc"))


def test_function_compiles_without_cache_directory(run_script):
    """The IPython locator finds no directory for a file that is not a notebook cell."""
    output = run_script(NUMBA_CACHE_LOCATOR_CLASSES="IPythonCacheLocator")
    assert output == "miss False\n"
