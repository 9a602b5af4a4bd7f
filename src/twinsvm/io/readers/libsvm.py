"""LIBSVM's sparse text format, a block at a time."""

import io
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import TextIO

import numpy as np
import pyarrow as pa
from scipy import sparse

from twinsvm.io.readers.cells import CellBlock, ReadRequest
from twinsvm.runtime.formatting import quote_value
from twinsvm.runtime.messages import InputError

_MULTIPLE_LABELS = re.compile(r"[-+]?\d+(,[-+]?\d+)+")
_LABEL = r"[^\s:,;|]+"
_LINE_PREFIX = re.compile(
    rf"(?P<label>({_LABEL}|{_MULTIPLE_LABELS.pattern}) )?(qid:\d+ ?)?"
    r"(\d+:([-+.\de]+|[-+]?(nan|inf))( |$))+",
    re.IGNORECASE,
)
_MAX_SAMPLE_LINES = 1000
_BLOCK_CHARACTERS = 2**21
_MAX_INDEX = 5_000_000


def is_libsvm(lines: Iterable[str], request: ReadRequest) -> bool:
    """Return whether the first lines are labels followed by index:value pairs.

    A time such as 08:30 has the form of a pair, so the rows must also suit their purpose: training
    needs labels, and a model must use only numbers.
    """
    layout = request.training_layout
    if request.options.separator or (layout and not layout.accepts_matrix):
        return False
    sample = islice(lines, _MAX_SAMPLE_LINES)
    prefixes = (" ".join(_strip_comment(line).split(maxsplit=5)[:5]) for line in sample)
    # A row of zeros is a label alone, which is no evidence of the format.
    prefixes = (prefix for prefix in prefixes if not re.fullmatch(_LABEL, prefix))
    matches = [_LINE_PREFIX.fullmatch(prefix) for prefix in islice(prefixes, 3)]
    has_labels = any(match and match["label"] for match in matches)
    return bool(matches) and all(matches) and (has_labels or not request.is_training)


def read_libsvm(text: TextIO, request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the labels as the only column, and a matrix whose column j is the file's index j."""
    next_row = 1
    while lines := text.readlines(_BLOCK_CHARACTERS):
        numbered_lines = enumerate(map(_strip_comment, lines), next_row)
        records = {row: _split_label(row, line) for row, line in numbered_lines if line}
        next_row += len(lines)
        if not records:
            continue
        labels, features = zip(*records.values(), strict=True)
        try:
            matrix = _parse_pairs(features)
        except ValueError, OverflowError:
            _check_each_row(list(records), features)
            raise
        columns = [pa.array(labels, pa.string())]
        yield CellBlock(["label"], columns, np.array(list(records)), matrix=matrix)


def _strip_comment(line: str) -> str:
    return line.partition("#")[0].strip()


def _split_label(row_number: int, line: str) -> tuple[str | None, str]:
    """Return a line's label, which rows to predict may lack, and its index:value pairs."""
    label, *pairs = line.split(maxsplit=1)
    if _MULTIPLE_LABELS.fullmatch(label):
        raise InputError(
            f"row {row_number} has several labels, {quote_value(label)}, as in a multi-label "
            "LIBSVM file. A model predicts one label for each row, so write one file for each."
        )
    return (None, line) if ":" in label else (label, "".join(pairs))


def _parse_pairs(features: Sequence[str]) -> sparse.csr_array:
    """Return the matrix of some lines of pairs, in which NaN is a missing value."""
    from sklearn.datasets import load_svmlight_file

    # scikit-learn requires numeric labels, and a file's may be text.
    data = io.BytesIO("".join(f"0 {line}\n" for line in features).encode())
    matrix = sparse.csr_array(load_svmlight_file(data, zero_based=True)[0])
    if matrix.shape[1] - 1 > _MAX_INDEX:
        raise ValueError(f"an index is above the limit of {_MAX_INDEX:,}")
    if np.isinf(matrix.data).any():
        raise ValueError("a value is infinite")
    return matrix


def _check_each_row(row_numbers: Sequence[int], features: Sequence[str]) -> None:
    """Raise an error that names the first invalid row, which scikit-learn's does not."""
    for row_number, pairs in zip(row_numbers, features, strict=True):
        try:
            _parse_pairs([pairs])
        except (ValueError, OverflowError) as error:
            raise InputError(
                f"row {row_number}: {quote_value(pairs)} is not index:value pairs in ascending "
                f"order ({str(error).rstrip('.')}). Correct the row."
            ) from None
