"""Decode a file's bytes. The encoding is never guessed, since a wrong one corrupts values."""

import io
import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO, TextIO

import webencodings

from twinsvm.io.readers.archives import peek_bytes
from twinsvm.runtime.messages import InputError, Option

_BYTE_ORDER_MARK = "\ufeff"
_UNDECODED = re.compile("[\0\ufffd]")  # A zero byte, or the replacement character.
_MAX_LINE_CHARACTERS = 2**16  # Read at once from a file that may have no line ends.


@contextmanager
def open_text(file: IO[bytes], encoding: str | None) -> Iterator[TextIO]:
    """Yield a file's text, with universal newlines.

    The default `encoding` is UTF-8, or UTF-16 if the file has its byte-order mark. Undecodable
    bytes raise an InputError when they are read.
    """
    encoding = encoding or webencodings.decode(peek_bytes(file, 4), "utf-8")[1].name
    text = io.TextIOWrapper(file, encoding)
    try:
        # UTF-16 without its mark decodes as UTF-8, with a zero byte beside each letter.
        if "\0" in text.readline(_MAX_LINE_CHARACTERS):
            raise _make_decoding_error(1, encoding)
        rewind_text(text)
        yield text
    except UnicodeError:
        raise _make_decoding_error(_find_undecodable_row(text), encoding) from None


def rewind_text(text: TextIO) -> None:
    """Seek to the first character after the byte-order mark, if there is one."""
    text.seek(0)
    if text.read(1) != _BYTE_ORDER_MARK:
        text.seek(0)


def _find_undecodable_row(text: io.TextIOWrapper) -> int:
    text.seek(0)
    text.reconfigure(errors="replace")
    row_number = 1
    try:
        while (line := text.readline(_MAX_LINE_CHARACTERS)) and not _UNDECODED.search(line):
            row_number += line.endswith("\n")
    except UnicodeError:  # The "utf-16" codec rejects a file with no mark, whatever `errors` is.
        return 1
    return row_number


def _make_decoding_error(row_number: int, encoding: str) -> InputError:
    return InputError(
        t"row {row_number} is not {encoding.upper()} text. If this is a text file, set "
        t"{Option('encoding')} to its encoding, such as cp1252 (Excel on Windows) or utf-16-le, or "
        t"save it as UTF-8."
    )
