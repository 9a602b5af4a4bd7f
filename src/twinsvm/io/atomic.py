"""Replace a file atomically."""

import os
import re
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

_DESCRIPTOR_PATH = re.compile(r"/(?:dev|proc/self)/fd/([0-9]+)")


def find_open_descriptor(path: str | os.PathLike[str]) -> int | None:
    """Return the descriptor that a path such as /dev/stdout or /dev/fd/3 refers to, if any."""
    if match := _DESCRIPTOR_PATH.fullmatch(os.fspath(path)):
        return int(match[1])
    for descriptor in (1, 2):
        with suppress(OSError, ValueError):
            if Path(path).is_symlink() and os.path.samestat(
                Path(path).stat(), os.fstat(descriptor)
            ):
                return descriptor
    return None


@contextmanager
def open_atomic_file(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` if the block raises no exception.

    A pipe, a device or an open descriptor cannot be replaced, and is written directly. A descriptor
    is not reopened, which would truncate a file that the shell opened for appending.
    """
    descriptor = find_open_descriptor(path)
    if descriptor is not None or (Path(path).exists() and not Path(path).is_file()):
        with open(path if descriptor is None else os.dup(descriptor), "wb") as stream:  # noqa: PTH123
            yield stream
        return
    target = Path(path).resolve()
    temporary_path = target.with_name(f".twinsvm-{secrets.token_hex(6)}.tmp")
    try:
        with _create_temporary_file(temporary_path, path) as file:
            if target.exists():
                shutil.copymode(target, temporary_path)
            yield file
            file.flush()
            os.fsync(file.fileno())
        temporary_path.replace(target)
    finally:
        with suppress(OSError):  # It has replaced the target, or could not be created.
            temporary_path.unlink()


def _create_temporary_file(temporary_path: Path, path: str | os.PathLike[str]) -> BinaryIO:
    """Create `temporary_path`. An error names `path`, which is the name that the user gave."""
    try:
        return temporary_path.open("xb")
    except OSError as error:
        raise type(error)(error.errno, error.strerror, os.fspath(path)) from None
