"""Spell the options in the library's messages as command-line flags."""

import shlex
from collections.abc import Iterable
from typing import TYPE_CHECKING

from twinsvm.runtime.messages import Option

if TYPE_CHECKING:
    from twinsvm.columns.findings import Finding

_FLAGS = {
    "class_weight": "--cost",
    "column_kinds": "--categorical, --text, --numeric or --ignore",
    "groups": "--group",
    "sample_weight": "--weight",
    "scoring": "--metric",
    "times": "--time",
}
"""The flags whose name is not the Python parameter's."""

_KIND_FLAGS = {
    "category": "--categorical",
    "number": "--numeric",
    "text": "--text",
    "unused": "--ignore",
}

_SETTINGS = frozenset(
    {
        "cv",
        "decision",
        "gamma",
        "memory",
        "multi_class",
        "n_directions",
        "n_landmarks",
        "outlier_scale",
        "solver",
    }
)
"""The estimators' parameters that have no flag of their own, and are spelt as --set takes them."""


def format_flag(option: Option) -> str:
    """Return the command-line form of an option.

    Examples
    --------
    >>> format_flag(Option("header_row", 0)), format_flag(Option("column_kinds", "unused"))
    ('--header-row 0', '--ignore')
    >>> print(format_flag(Option("missing", "<15")))
    --missing '<15'
    """
    name, value = option.name, option.value
    if name == "column_kinds" and value in _KIND_FLAGS:
        return _KIND_FLAGS[str(value)]
    if name in _SETTINGS or (name, value) == ("class_weight", "balanced"):
        return f"`{name}`" if value is None else f"{name}={value}"
    flag = _FLAGS.get(name, "--" + name.replace("_", "-"))
    return flag if value is None else f"{flag} {shlex.quote(str(value))}"


def format_findings(findings: Iterable[Finding]) -> list[str]:
    """Return the text of each finding, with its options as flags."""
    return [finding.message.format(format_flag) for finding in findings]
