"""Extract a table from a compressed file, a zip archive or a tar archive."""

import io
import tarfile
import zipfile
from collections.abc import Buffer
from contextlib import ExitStack
from pathlib import PurePosixPath
from typing import IO

from xopen import xopen

from twinsvm.io.readers.cells import convert_library_errors
from twinsvm.runtime.formatting import format_values
from twinsvm.runtime.messages import InputError

ZIP_SIGNATURE = b"PK\x03\x04"
_TAR_SIGNATURES = (b"ustar\x00", b"ustar  \x00")
_TAR_SIGNATURE_OFFSET = 257
_WORKBOOK_MEMBERS = {"[Content_Types].xml", "mimetype"}
_ZIP_ENCRYPTED_FLAG = 1


def peek_bytes(file: IO[bytes], size: int) -> bytes:
    """Return the first `size` bytes of a file, and rewind it."""
    file.seek(0)
    prefix = file.read(size)
    file.seek(0)
    return prefix


def open_content(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    """Return a seekable stream of the decompressed file, or of an archive's only member."""
    # xopen prefers a file's suffix to its content, so it is given a file that has no name.
    unnamed = stack.enter_context(open(file.fileno(), "rb", closefd=False))  # noqa: SIM115
    stream = xopen(unnamed, "rb", threads=0)
    file = unnamed if stream is unnamed else _wrap_stream(stream, stack)
    prefix = peek_bytes(file, 512)
    if prefix.startswith(ZIP_SIGNATURE):
        return _open_zip_member(file, stack)
    if prefix.startswith(_TAR_SIGNATURES, _TAR_SIGNATURE_OFFSET):
        return _open_tar_member(file, stack)
    return file


def _open_zip_member(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    with convert_library_errors():
        archive = stack.enter_context(zipfile.ZipFile(file))
    names = [name for name in archive.namelist() if not name.endswith("/")]
    if "manifest.json" in names:
        raise InputError("it is a model file, where a table is expected.")
    if _WORKBOOK_MEMBERS & set(names) or all(name.endswith(".npy") for name in names):
        return file  # Workbooks and .npz files are zip archives that have their own readers.
    member = archive.getinfo(_get_only_member(names))
    if member.flag_bits & _ZIP_ENCRYPTED_FLAG:
        raise InputError("it is a zip archive with a password. Extract it first.")
    with convert_library_errors():
        return _wrap_stream(archive.open(member), stack)


def _open_tar_member(file: IO[bytes], stack: ExitStack) -> IO[bytes]:
    with convert_library_errors():
        archive = stack.enter_context(tarfile.open(fileobj=file, mode="r:"))  # noqa: SIM115
        names = [member.name for member in archive if member.isfile()]
    stream = archive.extractfile(_get_only_member(names))
    assert stream is not None  # It is None only for a member that is not a file.
    return _wrap_stream(stream, stack)


def _get_only_member(names: list[str]) -> str:
    """Return the one file in an archive, apart from the metadata files that macOS adds."""
    files = [name for name in names if not PurePosixPath(name).name.startswith(("._", ".DS_Store"))]
    if not files:
        raise InputError("it is an empty archive.")
    if len(files) > 1:
        raise InputError(f"it holds several files, {format_values(files)}. Extract one to read.")
    return files[0]


def _wrap_stream(stream: IO[bytes], stack: ExitStack) -> IO[bytes]:
    return io.BufferedReader(_ErrorConvertingStream(stack.enter_context(stream)))


class _ErrorConvertingStream(io.RawIOBase):
    """A stream that reports a decompression failure as corruption, whichever reader calls it."""

    def __init__(self, stream: IO[bytes]) -> None:
        self._stream = stream

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return True

    def readinto(self, buffer: Buffer) -> int:
        view = memoryview(buffer)
        with convert_library_errors():
            data = self._stream.read(len(view))
        view[: len(data)] = data
        return len(data)

    def seek(self, offset: int, whence: int = io.SEEK_SET) -> int:
        with convert_library_errors():
            return self._stream.seek(offset, whence)
