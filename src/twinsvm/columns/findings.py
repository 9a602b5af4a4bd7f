"""Findings about a table or a model, their collector, and the warning classes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from numbers import Integral
from typing import Any, Literal, Self

from twinsvm.runtime.arrays import Array
from twinsvm.runtime.formatting import format_count, join_phrases, quote_value
from twinsvm.runtime.messages import Message, MessageLike, build_message

type Severity = Literal["note", "caution"]

_MAX_UNSEEN_VALUES = 1000  # Per column, which bounds the memory used for a long file.


@dataclass(frozen=True)
class Finding:
    """One result of inspecting a table or a model, for the terminal, `notes_` and the report."""

    topic: str
    """The kind of finding, by which code selects it. Nothing tests the message's text."""
    message: Message
    severity: Severity
    """A "caution" is a reason to doubt the model or its score."""
    parameters: dict[str, Any]
    """The plain values that the message reports, such as a column's name and a row count."""

    @property
    def text(self) -> str:
        """The message, with options spelt as Python parameters."""
        return str(self.message)

    @property
    def caution(self) -> bool:
        """Whether the finding is a reason to doubt the model or its score."""
        return self.severity == "caution"


def create_finding(
    code: str, message: MessageLike, severity: Severity = "note", **parameters: Any
) -> Finding:
    """Return a finding. A message that refers to an option is a t-string."""
    return Finding(code, build_message(message), severity, parameters)


def merge_findings(first: Iterable[Finding], second: Iterable[Finding]) -> list[Finding]:
    """Return `first`, then the findings of `second` whose codes do not occur in `first`."""
    findings = list(first)
    codes = {finding.topic for finding in findings}
    return findings + [finding for finding in second if finding.topic not in codes]


class FindingLog:
    """Collects findings in order. A message that recurs, as in each block of a file, is one."""

    def __init__(self) -> None:
        self._findings: dict[Message, Finding] = {}
        self._row_counts: Counter[Message] = Counter()

    def add(
        self, code: str, message: MessageLike, severity: Severity = "note", **parameters: Any
    ) -> None:
        """Record a finding, unless one with the same message is recorded."""
        self.extend([create_finding(code, message, severity, **parameters)])

    def add_rows(
        self, code: str, message: MessageLike, rows: Sequence[Any] | Array, **parameters: Any
    ) -> None:
        """Record a note on `rows`, if there are any. `message` has no final full stop.

        The finding ends with the total count and the first row, and has them as the parameters
        `row_count` and `first_row`.
        """
        if len(rows):
            first_row = int(rows[0]) if isinstance(rows[0], Integral) else str(rows[0])
            finding = create_finding(code, message, first_row=first_row, **parameters)
            self.extend([finding])
            self._row_counts[finding.message] += len(rows)

    def extend(self, findings: Iterable[Finding] | FindingLog) -> None:
        """Record `findings`, or those of another log."""
        if isinstance(findings, FindingLog):
            self._row_counts.update(findings._row_counts)
            findings = findings._findings.values()
        for finding in findings:
            self._findings.setdefault(finding.message, finding)

    @property
    def findings(self) -> list[Finding]:
        """The findings, in the order in which each was first recorded."""
        return [self._append_rows(finding) for finding in self._findings.values()]

    def _append_rows(self, finding: Finding) -> Finding:
        if not (count := self._row_counts[finding.message]):
            return finding
        prefix = "" if count == 1 else f"{count:,} rows, the first being "
        message = t"{finding.message} ({prefix}row {finding.parameters['first_row']})."
        parameters = finding.parameters | {"row_count": count}
        return replace(finding, message=build_message(message), parameters=parameters)


class TableWarning(UserWarning):
    """`fit` left out a column that varies, or found a reason to doubt the training table.

    One such reason is target leakage. The model's `notes_` has the same messages, so nothing is
    lost by filtering this warning.

    Examples
    --------
    >>> import warnings
    >>> from twinsvm.columns.findings import TableWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", TableWarning)  # Here, a doubtful table stops `fit`.
    """


class NewRowsWarning(UserWarning):
    """A column of the rows to predict is unlike that column in training.

    This is the base class of the warnings that a model of a raw table gives as it predicts. The
    rows are still predicted, as docs/tables.md describes.

    Attributes
    ----------
    column : str
        The column's name.

    Examples
    --------
    >>> import warnings
    >>> import pandas as pd
    >>> from twinsvm import SSVM, Prepared
    >>> table = pd.DataFrame({"colour": ["red", "red", "blue", "blue"]})
    >>> model = Prepared(SSVM()).fit(table, [0, 0, 1, 1])
    >>> with warnings.catch_warnings(record=True, action="always") as caught:
    ...     predicted = model.predict(pd.DataFrame({"colour": ["green", "red"]}))
    >>> caught[0].category.__name__, caught[0].message.column
    ('UnseenCategoryWarning', 'colour')
    """

    column: str

    def merge(self, other: Self) -> Self:
        """Return one warning for the rows of both."""
        raise NotImplementedError


class UnseenCategoryWarning(NewRowsWarning):
    """A column held categories that training never saw. Their rows match no known category.

    Attributes
    ----------
    column : str
        The column's name.
    counts : dict
        The number of rows with each new category.
    """

    def __init__(self, column: str, counts: dict[str, int]) -> None:
        super().__init__(column, counts)
        self.column, self.counts = column, counts

    def __str__(self) -> str:
        most_common = Counter(self.counts).most_common()
        values = (
            f"{quote_value(value)} ({format_count(count, 'row')})" for value, count in most_common
        )
        return (
            f"Column {quote_value(self.column)} has categories never seen in training: "
            f"{join_phrases(values, 5)}."
        )

    def merge(self, other: Self) -> Self:
        """Return one warning for the rows of both."""
        counts = Counter(self.counts) + Counter(other.counts)
        return type(self)(self.column, dict(counts.most_common(_MAX_UNSEEN_VALUES)))


class DriftWarning(NewRowsWarning):
    """A column of a batch is distributed unlike that column in training.

    The rows are still predicted. `check_drift` gives the figures for every column, and
    docs/drift.md describes the tests.

    Attributes
    ----------
    column : str
        The column's name.

    Examples
    --------
    >>> import warnings
    >>> from twinsvm import DriftWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", DriftWarning)  # Here, a drifted batch stops `predict`.
    """

    def __init__(self, column: str, message: str) -> None:
        super().__init__(column, message)
        self.column = column

    def __str__(self) -> str:
        return str(self.args[1])


class _RangeWarning(NewRowsWarning):
    def __init__(self, column: str, count: int, training_range: str) -> None:
        super().__init__(column, count, training_range)
        self.column, self.count, self.training_range = column, count, training_range

    def merge(self, other: Self) -> Self:
        """Return one warning for the rows of both."""
        return type(self)(self.column, self.count + other.count, self.training_range)


class OutOfRangeWarning(_RangeWarning):
    """A column held values beyond the range that it had in training.

    They are clipped to that range, unless the model is linear.

    Attributes
    ----------
    column : str
        The column's name.
    count : int
        The number of such values.
    training_range : str
        The range, as the message writes it.
    """

    def __str__(self) -> str:
        return (
            f"Column {quote_value(self.column)} has {format_count(self.count, 'value')} beyond "
            f"training's range, {self.training_range}. Check for another unit, or for a code that "
            "means no value."
        )


class EmptyColumnWarning(_RangeWarning):
    """A column that the model needs had no value in any row, so the other columns decided.

    Attributes
    ----------
    column : str
        The column's name.
    count : int
        The number of rows.
    training_range : str
        The range that the column had in training, as the message writes it. It may be empty.
    """

    def __str__(self) -> str:
        suffix = f"; training's range was {self.training_range}" if self.training_range else ""
        return (
            f"Column {quote_value(self.column)}, which the model needs, is empty in "
            f"{format_count(self.count, 'row')}{suffix}. The predictions use the other columns."
        )
