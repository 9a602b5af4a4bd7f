"""Tables, notes and figures, and the files that they are written to."""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from io import StringIO
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd
from rich.console import Console

from twinsvm.experiments import formats
from twinsvm.experiments.formats import Table
from twinsvm.io.atomic import open_atomic_file
from twinsvm.io.writers import write_csv
from twinsvm.runtime import notebook

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True)
class LazyFigure:
    """A figure, drawn only if it is saved."""

    name: str
    caption: str
    draw: Callable[[], Figure]


@dataclass(frozen=True)
class Document:
    """The output of a comparison or a reproduction."""

    title: str
    notes: Sequence[str]
    tables: Sequence[Table]
    figures: Sequence[LazyFigure] = ()
    sheets: Mapping[str, pd.DataFrame] = field(default_factory=dict)
    """Unrounded numbers, by the name of their CSV file."""
    failures: Collection[str] = ()

    @property
    def _paragraphs(self) -> list[str]:
        return [*self.notes, *self.failures]

    def print_text(self, console: Console) -> None:
        """Print the notes and the tables."""
        formats.print_document(console, self.title, self._paragraphs, self.tables)

    def format_text(self) -> str:
        """Return what `print_text` prints."""
        file = StringIO()
        self.print_text(Console(file=file, width=100, color_system=None, force_jupyter=False))
        return file.getvalue()

    def format_html_fragment(self) -> str:
        """Return the tables and the notes, for a notebook."""
        tables = (
            notebook.format_html_table(
                f"{table.title}. {table.note}".strip(), table.header, table.rows, bold=table.bold
            )
            for table in self.tables
        )
        return notebook.format_html_fragment(self.title, tables, self._paragraphs)

    def save(self, output_directory: str | os.PathLike[str]) -> None:
        """Write results.md, .tex and .html, the sheets as CSV, and the figures as PNG and PDF."""
        output_directory = Path(output_directory)
        output_directory.mkdir(parents=True, exist_ok=True)
        for name, sheet in self.sheets.items():
            write_csv(sheet, output_directory / f"{name}.csv")
        figures = [
            (lazy_figure.name, lazy_figure.caption, lazy_figure.draw())
            for lazy_figure in self.figures
        ]
        for name, _, figure in figures:
            for suffix in ("png", "pdf"):
                with open_atomic_file(output_directory / f"{name}.{suffix}") as file:
                    figure.savefig(file, format=suffix, dpi=110)
        writers = {
            "md": formats.format_markdown,
            "tex": formats.format_latex,
            "html": formats.format_html,
        }
        for suffix, write in writers.items():
            with open_atomic_file(output_directory / f"results.{suffix}") as file:
                file.write(write(self.title, self._paragraphs, self.tables, figures).encode())
