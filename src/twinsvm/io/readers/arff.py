"""Weka's ARFF, dense or sparse, and KEEL's dialect of it, a block at a time."""

import math
import re
from collections.abc import Iterator
from itertools import batched
from typing import TextIO

import numpy as np

from twinsvm.io.readers.arff_attributes import (
    QUOTED,
    Attribute,
    parse_attribute,
    split_values,
    unquote_value,
)
from twinsvm.io.readers.cells import CellBlock, ReadRequest, make_distinct_names
from twinsvm.runtime.formatting import format_count, format_values, quote_value
from twinsvm.runtime.messages import InputError

_BLOCK_CELLS = 2**18
_BEFORE_COMMENT = re.compile(rf"(?:(?<![^\s,{{])(?:{QUOTED})|[^%])*")
# A name, a type, and Weka's optional attribute weight.
_ATTRIBUTE = re.compile(rf"({QUOTED}|[^\s{{]+)\s*+(.+?)(\s*\{{\s*[-+.\deE]+\s*\}})?")
_ROW_WEIGHT = re.compile(r"\{\s*([^\s{}]+)\s*\}")
_SPARSE_ENTRY = re.compile(rf"(\d{{1,9}})\s+({QUOTED}|[^\s,]+)|[^\s,]+")


def is_arff(first_line: str) -> bool:
    """Return whether the first line that is not a comment is an ARFF declaration."""
    return re.match(r"@(relation|attribute)\s", first_line, re.IGNORECASE) is not None


def read_arff(text: TextIO, request: ReadRequest) -> Iterator[CellBlock]:
    """Yield the rows of an ARFF or KEEL file."""
    numbered_lines = enumerate(map(_strip_comment, text), start=1)
    lines = ((row_number, line) for row_number, line in numbered_lines if line)
    attributes, inputs, outputs = _read_header(lines, request)
    indices = _select_attributes([item.name for item in attributes], inputs, outputs, request)
    names = make_distinct_names([attributes[index].name for index in indices])
    defaults = [attribute.default for attribute in attributes]
    for batch in batched(lines, _BLOCK_CELLS // len(attributes) + 1, strict=False):
        row_numbers = np.array([row_number for row_number, _ in batch])
        records, weights = zip(*(_parse_record(*item, defaults) for item in batch), strict=True)
        tokens = list(zip(*records, strict=True))
        columns = [
            attributes[index].convert_column(tokens[index], row_numbers, request.options.missing)
            for index in indices
        ]
        is_weighted = any(weight != 1 for weight in weights)
        yield CellBlock(
            names, columns, row_numbers, weights=np.array(weights) if is_weighted else None
        )


def _strip_comment(line: str) -> str:
    if "%" in line and (content := _BEFORE_COMMENT.match(line)):
        line = content[0]
    return line.strip()


def _read_header(
    lines: Iterator[tuple[int, str]], request: ReadRequest
) -> tuple[list[Attribute], list[str], list[str]]:
    """Return the attributes, and the names that KEEL's @inputs and @outputs list."""
    attributes: list[Attribute] = []
    inputs: list[str] = []
    outputs: list[str] = []
    for row_number, line in lines:
        keyword, *arguments = line.split(maxsplit=1)
        keyword, argument = keyword.lower(), "".join(arguments)
        if keyword == "@data" and attributes:
            return attributes, inputs, outputs
        if keyword in ("@input", "@inputs"):
            inputs += map(unquote_value, split_values(argument))
        elif keyword in ("@output", "@outputs"):
            outputs += map(unquote_value, split_values(argument))
        elif keyword == "@attribute" and (match := _ATTRIBUTE.fullmatch(argument)):
            attributes.append(parse_attribute(unquote_value(match[1]), match[2], row_number))
            if match[3]:
                request.log.add("attribute_weights", "The weights of attributes are not used.")
    raise InputError("it begins as ARFF but has no @attribute lines followed by @data.")


def _select_attributes(
    names: list[str], inputs: list[str], outputs: list[str], request: ReadRequest
) -> list[int]:
    """Return the indices of the attributes to read: the inputs, and then the label."""
    if unknown := sorted(set(inputs + outputs) - set(names)):
        raise InputError(f"@inputs or @outputs names {format_values(unknown)}, but no @attribute.")
    if not outputs:
        outputs = [name for name in names if inputs and name not in inputs][-1:] or names[-1:]
    label = next(filter(request.is_requested, outputs), outputs[0])
    features = set(inputs or names) - set(outputs)
    indices = request.select_columns(names, set(names) - features - {label})
    return sorted(indices, key=lambda index: names[index] == label)


def _parse_record(row_number: int, line: str, defaults: list[str]) -> tuple[list[str], float]:
    """Return a line's values, still quoted, and its weight."""
    weight = 1.0
    brace_index = line.rfind("{")
    if brace_index > 0 and (match := _ROW_WEIGHT.fullmatch(line, brace_index)):
        weight, line = _parse_weight(row_number, match[1]), line[:brace_index].rstrip(", \t")
    if line.startswith("{") and line.endswith("}"):
        return _parse_sparse_record(row_number, line[1:-1], defaults), weight
    values = split_values(line, len(defaults))
    if len(values) != len(defaults):
        raise InputError(
            f"row {row_number} has {format_count(len(values), 'value')} for "
            f"{format_count(len(defaults), 'attribute')}. Correct the row."
        )
    return values, weight


def _parse_weight(row_number: int, token: str) -> float:
    try:
        weight = float(token)
    except ValueError:
        weight = math.nan
    if not 0 <= weight < math.inf:
        raise InputError(f"row {row_number}: the weight {quote_value(token)} is not a number >= 0.")
    return weight


def _parse_sparse_record(row_number: int, entries: str, defaults: list[str]) -> list[str]:
    values = defaults.copy()
    for entry in _SPARSE_ENTRY.finditer(entries):
        if entry[1] is None or int(entry[1]) >= len(values):
            raise InputError(
                f"row {row_number}: {quote_value(entry[0])} is not an index and a value."
            )
        values[int(entry[1])] = entry[2]
    return values
