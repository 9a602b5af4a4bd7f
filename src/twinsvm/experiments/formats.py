"""One set of tables for a terminal, Markdown, LaTeX and HTML. Every string is taken as text."""

import re
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from rich import box, table
from rich.console import Console
from rich.text import Text

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type Figures = Sequence[tuple[str, str, Figure]]
"""Each figure's file name, caption and matplotlib figure."""


@dataclass(frozen=True)
class Table:
    """Rows of text whose first column names them. `bold` holds (row, column) indices."""

    title: str
    header: Sequence[str]
    rows: Sequence[Sequence[str]]
    note: str = ""
    bold: Collection[tuple[int, int]] = ()

    def format_cells[Cell](
        self, plain: Callable[[str], Cell], bold: Callable[[Cell], Cell]
    ) -> list[list[Cell]]:
        """Return the rows with `plain` applied to every cell, and then `bold` to the marked."""
        return [
            [
                bold(plain(cell)) if (i, j) in self.bold else plain(cell)
                for j, cell in enumerate(row)
            ]
            for i, row in enumerate(self.rows)
        ]


def _replace_control_characters(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def print_table(console: Console, item: Table) -> None:
    """Print a table's header and rows. One that is wider than the console keeps its cells whole."""
    grid = table.Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, padding=(0, 1, 0, 0))
    for column, name in enumerate(item.header):
        grid.add_column(
            Text(_replace_control_characters(name)),
            justify="right" if column else "left",
            no_wrap=True,
        )
    for row in item.format_cells(
        lambda cell: Text(_replace_control_characters(cell)), lambda text: Text(text.plain, "bold")
    ):
        grid.add_row(*row)
    grid.width = console.measure(grid, options=console.options.update_width(10_000)).maximum
    console.print(grid, crop=False)


def print_document(
    console: Console, title: str, notes: Sequence[str], tables: Sequence[Table]
) -> None:
    """Print the notes, and then each table under its title."""
    console.print(Text(title, "bold"))
    for note in notes:
        console.print(Text(_replace_control_characters(note)))
    for item in tables:
        console.print(Text("\n" + _replace_control_characters(item.title), "bold"))
        print_table(console, item)
        if item.note:
            console.print(Text(_replace_control_characters(item.note), "dim"))


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*_\[\]<>|&~$#@])", r"\\\1", _replace_control_characters(text))


def format_markdown(
    title: str, notes: Sequence[str], tables: Sequence[Table], figures: Figures
) -> str:
    """Return a Markdown page."""
    parts = [f"# {_escape_markdown(title)}", *map(_escape_markdown, notes)]
    for item in tables:
        rule = ["---"] + ["---:"] * (len(item.header) - 1)
        rows = [
            list(map(_escape_markdown, item.header)),
            rule,
            *item.format_cells(_escape_markdown, "**{}**".format),
        ]
        body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
        parts += [f"## {_escape_markdown(item.title)}", body, _escape_markdown(item.note)]
    parts += [
        f"![{name}]({name}.png)\n\n{_escape_markdown(caption)}" for name, caption, _ in figures
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


_LATEX_ESCAPES = str.maketrans(
    {character: "\\" + character for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}  # After \\ these would be options.
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "`": r"\textasciigrave{}"}
    | {"±": r"$\pm$", "−": "$-$", "×": r"$\times$", "…": r"\dots{}"}
    | {"ε": r"$\varepsilon$", "γ": r"$\gamma$", "α": r"$\alpha$", "θ": r"$\theta$"}
)


def _escape_latex(text: str) -> str:
    return re.sub("-(?=-)", "-{}", _replace_control_characters(text).translate(_LATEX_ESCAPES))


def format_latex(
    title: str, notes: Sequence[str], tables: Sequence[Table], figures: Figures
) -> str:
    """Return floats to `\\input` into a paper."""  # noqa: D301
    parts = [
        f"% {_replace_control_characters(title)}. Needs the packages booktabs and graphicx.",
        *map(_escape_latex, notes),
    ]
    for item in tables:
        rows = [
            list(map(_escape_latex, item.header)),
            *item.format_cells(_escape_latex, r"\textbf{{{}}}".format),
        ]
        head, *body = (" & ".join(row) + r" \\" for row in rows)
        lines = [
            r"\begin{table}[htbp]\centering\footnotesize",
            rf"\caption{{{_escape_latex(f'{item.title}. {item.note}'.strip())}}}",
            rf"\begin{{tabular}}{{l{'r' * (len(item.header) - 1)}}}",
            *(r"\toprule", head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            r"\end{table}",
        ]
        parts.append("\n".join(lines))
    parts += [
        "\\begin{figure}[htbp]\\centering\n"
        f"\\includegraphics[width=0.8\\linewidth]{{{name}.pdf}}\n"
        f"\\caption{{{_escape_latex(caption)}}}\n\\end{{figure}}"
        for name, caption, _ in figures
    ]
    return "\n\n".join(parts) + "\n"


def format_html(title: str, notes: Sequence[str], tables: Sequence[Table], figures: Figures) -> str:
    """Return a page that needs no other file."""
    # These import Jinja and matplotlib, which printing does without.
    from twinsvm.report.svg import render_inline_svg
    from twinsvm.report.templating import load_template

    drawn = [(caption, render_inline_svg(figure)) for _, caption, figure in figures]
    page = load_template("experiments/results.html.jinja")
    return page.render(title=title, notes=notes, tables=tables, figures=drawn)
