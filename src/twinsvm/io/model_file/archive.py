"""Save a model as a zip of NumPy arrays and one JSON manifest, and load it."""

import io
import json
import math
import os
import zipfile
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

import twinsvm
from twinsvm.io.atomic import open_atomic_file
from twinsvm.io.model_file.encoding import decode_value, encode_value
from twinsvm.io.model_file.registry import build_objects, migrate_version_2
from twinsvm.io.model_file.shared_rows import decode_shared_rows, share_rows
from twinsvm.io.model_file.training_rows import find_row_matrices
from twinsvm.io.model_file.version_1 import migrate_version_1
from twinsvm.runtime.arrays import Array
from twinsvm.runtime.memory import format_size, get_memory_budget
from twinsvm.runtime.messages import InputError

FORMAT_VERSION = 3
_MIGRATIONS = {1: migrate_version_1, 2: migrate_version_2}
_MANIFEST = "manifest.json"
_DEFLATE_LEVEL = 5
_MAX_COMPRESSION_RATIO = 1032  # The limit of DEFLATE, so that every file from `save` opens.


class ModelFileError(InputError):
    """A file is not a model that this version can open."""


def save(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model to a file, which `load` and the command line can read.

    The file is written atomically, and holds no code. **A kernel model's file holds
    training rows**, and a table's category names and words, so treat it as you would the data. The
    format is described in docs/api.md.

    Parameters
    ----------
    model : estimator
        A fitted plain model, `Prepared`, `AutoSVM` or `AutoSVR`. Code is refused, such as a
        callable kernel, a `Pipeline` or a class of your own. Use `pickle` for those.
    path : str or path
        The file to write. One that exists is replaced.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from twinsvm import IPTSVM, load, save
    >>> model = IPTSVM().fit([[0], [1], [4], [5]], ["a", "a", "b", "b"])
    >>> with TemporaryDirectory() as directory:
    ...     save(model, f"{directory}/model.twinsvm")
    ...     load(f"{directory}/model.twinsvm").predict([[4.5]]).tolist()
    ['b']
    """
    encode_value(model, [], {})  # Refuses code, before the checks that assume our own classes.
    check_is_fitted(model)
    try:  # `load` makes the same check, so it opens whatever passes this one.
        model._check_fitted_state()
    except ValueError as error:
        raise InputError(f"Cannot save this model: {error}") from error
    arrays: list[Array] = []
    stored_rows, selections = share_rows(find_row_matrices(model))
    manifest = {
        "format": "twinsvm",
        "format_version": FORMAT_VERSION,
        "written_by": twinsvm.__version__,
        "model": encode_value(model, arrays, selections),
        "rows": encode_value(stored_rows, arrays, {}),
    }
    with (
        open_atomic_file(path) as file,
        zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=_DEFLATE_LEVEL) as archive,
    ):
        with archive.open(_MANIFEST, "w") as entry:
            entry.write(json.dumps(manifest).encode())
        for index, array in enumerate(arrays):
            with archive.open(f"{index}.npy", "w", force_zip64=True) as entry:
                np.lib.format.write_array(entry, array, version=(1, 0), allow_pickle=False)


def load(path: str | os.PathLike[str]) -> BaseEstimator:
    """Read a model that `save` or `twinsvm train` wrote. No code in the file is run.

    Parameters
    ----------
    path : str or path
        A model file from this version of the package, or from an earlier one.

    Returns
    -------
    estimator
        The fitted model, of the class that was saved. It predicts on the CPU, wherever it was
        trained, until its `device` is set.

    Raises
    ------
    ValueError
        If the file is damaged, is not a model, or has a newer format. The message says which.

    Examples
    --------
    >>> from tempfile import TemporaryDirectory
    >>> from twinsvm import SSVM, load, save
    >>> with TemporaryDirectory() as directory:
    ...     save(SSVM(C=2).fit([[0], [1], [4], [5]], [0, 0, 1, 1]), f"{directory}/model.twinsvm")
    ...     load(f"{directory}/model.twinsvm")
    SSVM(C=2)
    """
    with Path(path).open("rb") as file:
        try:
            with zipfile.ZipFile(file) as archive:
                manifest = _read_manifest(archive, os.fstat(file.fileno()).st_size)
                read_array = cache(partial(_read_array, archive))
                shared_rows = decode_shared_rows(decode_value(manifest.get("rows"), read_array))
                record = decode_value(manifest["model"], read_array, shared_rows)
            for version in range(manifest["format_version"], FORMAT_VERSION):
                record = _MIGRATIONS[version](record)
            model = build_objects(record)
            model._check_fitted_state()
        except ModelFileError as error:
            raise ModelFileError(f"{path} {error}") from None
        except Exception as error:  # A damaged file can raise any exception in a decoder.
            cause = f"{error} is missing" if isinstance(error, KeyError) else str(error)
            raise ModelFileError(
                f"{path} is damaged, or is not a twinsvm model file: {cause}. Copy it again, or "
                "train the model again."
            ) from error
    names = [name for name in model.get_params() if name.rpartition("__")[2] == "device"]
    return model.set_params(**dict.fromkeys(names, "cpu"))


def _read_manifest(archive: zipfile.ZipFile, file_size: int) -> Any:
    unpacked_size = sum(entry.file_size for entry in archive.infolist())
    if unpacked_size > min(_MAX_COMPRESSION_RATIO * file_size + 2**20, 2 * get_memory_budget()):
        raise ModelFileError(f"is too large: it would unpack to {format_size(unpacked_size)}.")
    if _MANIFEST not in archive.namelist():
        raise ValueError(f"it has no {_MANIFEST}")
    manifest = json.loads(_read_entry(archive, _MANIFEST))
    if manifest["format"] != "twinsvm" or manifest["format_version"] < 1:
        raise ValueError("its format is unknown")
    if manifest["format_version"] > FORMAT_VERSION:
        raise ModelFileError(
            f"has format version {manifest['format_version']}, from a newer twinsvm; this one "
            f"reads up to version {FORMAT_VERSION}. Upgrade twinsvm."
        )
    return manifest


def _read_entry(archive: zipfile.ZipFile, name: str) -> bytes:
    """Read an entry, unpacking no more than its declared size."""
    with archive.open(name) as entry:
        return entry.read(archive.getinfo(name).file_size + 1)


def _read_array(archive: zipfile.ZipFile, index: int) -> Array:
    """Read an array, checking its header against its bytes rather than allocating what it says."""
    data = _read_entry(archive, f"{index}.npy")
    stream = io.BytesIO(data)
    np.lib.format.read_magic(stream)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.hasobject or math.prod(shape) * dtype.itemsize != len(data) - stream.tell():
        raise ValueError(f"array {index} does not match its header")
    flat = np.frombuffer(data, dtype, offset=stream.tell())
    return flat.reshape(shape, order="F" if fortran else "C")
