"""The separator, quote character and escape character of a delimited file."""

import csv
import io
import re
from dataclasses import dataclass
from itertools import groupby, islice

from twinsvm.io.readers.cells import ReadRequest, TrainingLayout, get_name_key

_STANDARD_SEPARATORS = [",", ";", "\t", "|"]
_SAMPLE_RECORDS = 100
_SNIFFED_CHARACTERS = 20_000


@dataclass(frozen=True)
class Dialect:
    """The syntax of a delimited file. A space as the separator means any run of blanks."""

    separator: str
    quote: str = '"'
    has_escapes: bool = False
    """Whether a backslash escapes a quote character, a separator or a backslash."""

    @property
    def _quoted_character(self) -> str:
        """A pattern for a run of characters inside quotes."""
        quote = self.quote
        if self.has_escapes:
            return rf"[^{quote}\\\n]++|\\.|{quote}{quote}"
        return rf"[^{quote}\n]++|{quote}{quote}"

    def contains_escaped_quote(self, text: str) -> bool:
        """Return whether `text` has a backslash and a quote where RFC 4180 cannot produce them."""
        pattern = rf'\\"[^"\n{re.escape(self.separator)}]'
        return self.quote == '"' and "\\" in text and re.search(pattern, text) is not None

    def normalise_syntax(self, text: str) -> str:
        """Rewrite what Arrow would misparse: padding, and backslashes that escape nothing."""
        separator, quote = re.escape(self.separator), self.quote
        if self.has_escapes:
            pattern = rf"(\\[\\{quote}{separator}])|\\"
            text = re.sub(pattern, lambda match: match[1] or "\\\\", text)
        # A quoted cell is matched and substituted back, so that its content is unchanged.
        quoted_cell = rf"({quote}(?:{self._quoted_character}|\n)*+{quote}?)"
        if self.separator == " ":
            pattern = rf"(?<![^ \n]){quoted_cell}|^ +| +(?= |$)"
            return re.sub(pattern, r"\1", text.replace("\t", " "), flags=re.MULTILINE)
        if quote in text and re.search(f" {quote}", text):
            return re.sub(rf"(?<![^{separator}\n]) *+{quoted_cell}", r"\1", text)
        return text

    def split_records(self, text: str) -> list[str]:
        """Return the text of each record, up to the first that has an unclosed quote.

        A quoted cell that spans lines must end at its closing quote. Otherwise two stray quotes
        would silently merge the rows between them.
        """
        separator, quote = re.escape(self.separator), self.quote
        unquoted = rf"(?:[^{separator}\\\n]|\\.)*+" if self.has_escapes else rf"[^{separator}\n]*+"
        single_line = rf"{quote}(?:{self._quoted_character})*+{quote}{unquoted}"
        multi_line = rf"{quote}(?:{self._quoted_character}|\n)*+{quote} *+"
        cell = rf"(?>(?!{quote}){unquoted}|{single_line}|{multi_line})"
        record = re.compile(rf"{cell}(?:{separator}{cell})*+\n")
        records, offset = [], 0
        while match := record.match(text, offset):
            records.append(match[0])
            offset = match.end()
        return records


def detect_dialect(sample: str, separator: str | None, request: ReadRequest) -> Dialect:
    """Return the dialect of a file's first lines. A given `separator` is always used.

    The dialect is guessed only if neither training's column names nor RFC 4180 determine it.
    """
    separators = [separator] if separator else [*_STANDARD_SEPARATORS, " "]
    layout = request.training_layout
    if layout and (dialect := _match_training_layout(sample, separators, layout)):
        return dialect
    conforming = [
        candidate
        for candidate in ([separator] if separator else _STANDARD_SEPARATORS)
        if candidate in sample and _count_columns(_parse_sample(sample, Dialect(candidate))) > 1
    ]
    if len(conforming) == 1:
        return Dialect(conforming[0])

    import clevercsv  # The import takes as long as the rest of a short prediction.

    prefix = sample[:_SNIFFED_CHARACTERS].partition("\0")[0]  # CleverCSV raises on a zero byte.
    guess = clevercsv.Sniffer().detect(prefix, conforming or separators)
    if conforming or guess is None:
        return Dialect((guess and guess.delimiter) or (conforming or separators)[0])
    quote = "'" if guess.quotechar == "'" else '"'
    has_escapes = guess.escapechar == "\\" and f"\\{quote}" in prefix
    return Dialect(separator or guess.delimiter or "\t", quote, has_escapes)


def _match_training_layout(
    sample: str, separators: list[str], layout: TrainingLayout
) -> Dialect | None:
    """Return the dialect that yields the model's columns. Training's dialect wins a tie."""
    separators = sorted(separators, key=lambda separator: separator != layout.separator)
    if not layout.required_names:
        dialect = Dialect(separators[0], layout.quote)
        column_count = _count_columns(_parse_sample(sample, dialect))
        is_match = dialect.separator == layout.separator and column_count >= layout.required_count
        return dialect if is_match else None

    def score_dialect(dialect: Dialect) -> tuple[int, int]:
        """Return the most names in one record, and the number of records of that one's width."""
        records = _parse_sample(sample, dialect)
        for record in records:
            name_count = len(layout.required_names.intersection(map(get_name_key, record)))
            if 2 * name_count > len(layout.required_names):
                return name_count, sum(len(other) == len(record) for other in records)
        return 0, 0

    if len(layout.required_names) > 1:
        separators = [separator for separator in separators if separator in sample]
    quotes = dict.fromkeys([layout.quote, '"', *"'" * ("'" in sample)])
    dialects = [Dialect(separator, quote) for separator in separators for quote in quotes]
    scores = {dialect: score_dialect(dialect) for dialect in dialects}
    return max(scores, key=scores.__getitem__) if any(map(any, scores.values())) else None


def _parse_sample(sample: str, dialect: Dialect) -> list[list[str]]:
    """Return the first records of `sample`, or none if it breaks the rules of quoting."""
    stream, records = io.StringIO(sample), []
    reader = csv.reader(
        stream,
        delimiter=dialect.separator,
        quotechar=dialect.quote,
        skipinitialspace=True,
        strict=True,
    )
    try:
        for record in islice(reader, _SAMPLE_RECORDS):
            records.append(record)
    except csv.Error:
        if stream.read(1):  # An error in the last line can be due to the sample's truncation.
            return []
    first_cells = records[0] if records else []
    if dialect.quote != "'" and any(re.fullmatch("'.*'", cell) for cell in first_cells):
        return []
    return records


def _count_columns(records: list[list[str]]) -> int:
    """Return the width of the records if they have only one, and otherwise 0.

    A title or a footnote that a blank line separates from most of the records is disregarded.
    """
    runs = [list(run) for is_filled, run in groupby(records, bool) if is_filled]
    main_runs = [run for run in runs if 2 * len(run) > len(records)] or runs
    widths = {len(record) for run in main_runs for record in run}
    return widths.pop() if len(widths) == 1 else 0
