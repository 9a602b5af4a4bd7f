"""Open a source, and dispatch to the reader of its format."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from itertools import chain
from pathlib import Path
from typing import IO, TextIO

import numpy as np
import pyarrow as pa

from twinsvm.io.readers.archives import ZIP_SIGNATURE, open_content, peek_bytes
from twinsvm.io.readers.arff import is_arff, read_arff
from twinsvm.io.readers.cells import CellBlock, ReadRequest
from twinsvm.io.readers.decoding import open_text, rewind_text
from twinsvm.io.readers.delimited import read_delimited
from twinsvm.io.readers.libsvm import is_libsvm, read_libsvm
from twinsvm.io.readers.matrices import read_matlab, read_numpy
from twinsvm.io.readers.parquet import read_parquet, read_parquet_directory
from twinsvm.io.readers.workbook import read_workbook
from twinsvm.runtime.messages import InputError

type Source = str | os.PathLike[str]
"""A path, "-" for standard input, or "example:NAME"."""

_OFFICE_SIGNATURE = b"\xd0\xcf\x11\xe0"  # An .xls workbook, or any workbook with a password.
_MATLAB_HEADER_BYTES = 128
_UNSUPPORTED_SIGNATURES = {
    b"%PDF-": "PDF",
    b"\x89HDF": "HDF5",
    b"SQLite format": "SQLite",
    b"ARROW1": "Arrow",
}
_MARKUP_PREFIXES = ('{"', "[{", "{\n", "[\n", "<!", "<html", "<?xml")


def get_source_name(source: Source) -> str:
    """Return the name of a source in messages."""
    return "standard input" if source == "-" else os.fspath(source)


def read_blocks(source: Source, request: ReadRequest) -> Iterator[CellBlock]:
    """Yield a table's rows in order, in non-empty blocks."""
    has_rows = False
    for block in _read_source(source, request):
        if len(block.row_numbers):
            has_rows = True
            yield block
    if not has_rows:
        raise InputError("it has no rows of data.")


def _read_source(source: Source, request: ReadRequest) -> Iterator[CellBlock]:
    if isinstance(source, str) and source.startswith("example:"):
        yield _read_example(source.removeprefix("example:"))
    elif source != "-" and Path(source).is_dir():
        yield from read_parquet_directory(Path(source), request)
    else:
        with ExitStack() as stack:
            yield from _read_file(open_content(_open_seekable(source, stack), stack), request)


def _read_example(name: str) -> CellBlock:
    from twinsvm.datasets import load_example

    frame = load_example(name)
    arrays = [pa.array(frame[column].to_numpy()) for column in frame]
    columns = [a.cast(pa.string()) if pa.types.is_boolean(a.type) else a for a in arrays]
    return CellBlock([str(column) for column in frame], columns, np.arange(1, len(frame) + 1))


def _open_seekable(source: Source, stack: ExitStack) -> IO[bytes]:
    """Open a source. A pipe is copied to a private temporary file, since readers seek."""
    file = sys.stdin.buffer if source == "-" else stack.enter_context(Path(source).open("rb"))  # noqa: SIM115
    if source != "-" and file.seekable():
        return file
    copy = stack.enter_context(tempfile.TemporaryFile())  # noqa: SIM115
    shutil.copyfileobj(file, copy)
    copy.seek(0)
    return copy


def _read_file(file: IO[bytes], request: ReadRequest) -> Iterator[CellBlock]:
    """Select a reader by the file's signature."""
    prefix = peek_bytes(file, _MATLAB_HEADER_BYTES)
    for signature, name in _UNSUPPORTED_SIGNATURES.items():
        if prefix.startswith(signature):
            raise InputError(f"its format is {name}. Export the table as CSV or Parquet.")
    if prefix.startswith(b"\x93NUMPY") or (prefix.startswith(ZIP_SIGNATURE) and b".npy" in prefix):
        yield read_numpy(file, request)
    elif prefix.startswith((ZIP_SIGNATURE, _OFFICE_SIGNATURE)):
        yield from read_workbook(file, request)
    elif prefix.startswith(b"PAR1\x15"):
        yield from read_parquet(file, request)
    elif prefix.startswith(b"MATLAB 7.3"):
        raise InputError("it is a MATLAB 7.3 file. In MATLAB, save it again with -v7.")
    elif prefix.startswith(b"MATLAB") and prefix.endswith((b"IM", b"MI")):
        yield read_matlab(file, request)
    else:
        with open_text(file, request.options.encoding) as text:
            yield from _read_text(text, request)


def _read_text(text: TextIO, request: ReadRequest) -> Iterator[CellBlock]:
    """Select a reader by the first lines that are neither blank nor comments."""
    lines = (line.lstrip() for line in iter(text.readline, ""))
    lines = (line for line in lines if line and not line.startswith(("%", "#")))
    first_line = next(lines, "")
    if is_arff(first_line):
        reader = read_arff
    elif is_libsvm(chain([first_line], lines), request):
        reader = read_libsvm
    elif first_line.startswith(_MARKUP_PREFIXES):
        raise InputError("it is JSON, HTML or XML, not a table. Export it as CSV.")
    else:
        reader = read_delimited
    rewind_text(text)
    return reader(text, request)
