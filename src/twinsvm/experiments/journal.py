"""Finished trials, kept on disk so that an interrupted comparison resumes."""

import inspect
import json
import pickle
import sqlite3
import tokenize
import uuid
from collections.abc import Iterator, Mapping, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import joblib
import sklearn

import twinsvm
from twinsvm.runtime.messages import InputError

Records = list[dict[str, Any]]
_LIBRARIES = ("twinsvm", "sklearn", "builtins", "abc")


def is_library_code(definition: Any) -> bool:
    """Return whether a class or function is versioned with twinsvm, scikit-learn or Python."""
    return definition.__module__.partition(".")[0] in _LIBRARIES


def compute_fingerprint(*values: Any) -> str:
    """Return a key that changes with `values`, the libraries' versions and the user's own code.

    What cannot be identified, such as a lambda, gets a new key each time and so is never reused.
    """
    try:
        code = [inspect.getsource(part) for value in values for part in _find_user_code(value)]
        return str(joblib.hash((values, code, twinsvm.__version__, sklearn.__version__)))
    except OSError, SyntaxError, TypeError, pickle.PicklingError, tokenize.TokenError:
        return uuid.uuid4().hex


def _find_user_code(value: Any) -> Iterator[Any]:
    """Yield the user's estimator classes and functions, which pickle records by name alone."""
    code: Sequence[Any] = [value] if inspect.isfunction(value) else []
    children = value.values() if isinstance(value, Mapping) else ()
    if hasattr(type(value), "get_params"):
        code, children = type(value).__mro__, value.get_params(deep=False).values()
    yield from (part for part in code if not is_library_code(part))
    for part in value if isinstance(value, list | tuple) else children:
        yield from _find_user_code(part)


@dataclass(frozen=True)
class Journal:
    """Each trial's records, by fingerprint."""

    connection: sqlite3.Connection

    def get_records(self, key: str) -> Records | None:
        """Return a finished trial's records."""
        row = self.connection.execute("SELECT records FROM trials WHERE key = ?", [key]).fetchone()
        return json.loads(row[0]) if row else None

    def put_records(self, key: str, records: Records) -> None:
        """Keep a trial's records; they are on disk when this returns."""
        with self.connection:
            self.connection.execute("REPLACE INTO trials VALUES (?, ?)", [key, json.dumps(records)])


@contextmanager
def open_journal(directory: Path | None) -> Iterator[Journal]:
    """Open the journal of a directory, or one in memory."""
    if directory is not None:
        directory.mkdir(parents=True, exist_ok=True)
    path = ":memory:" if directory is None else directory / "trials.sqlite"
    try:
        with closing(sqlite3.connect(path, timeout=60)) as connection:
            connection.execute("CREATE TABLE IF NOT EXISTS trials (key TEXT PRIMARY KEY, records)")
            yield Journal(connection)
    except sqlite3.DatabaseError as error:
        raise InputError(
            f"{path} cannot be used ({error}). Remove it or choose another directory."
        ) from None
