"""Build the HTML that `_repr_html_` returns. All text is escaped, and the notebook styles it."""

from collections.abc import Collection, Iterable, Sequence
from html import escape


def _escape_text(text: str) -> str:
    # Jupyter typesets text between dollar signs as mathematics, unless they are in two elements.
    printable = "".join(character if character.isprintable() else " " for character in text)
    return escape(printable).replace("$", "<span>$</span>")


def format_html_table(
    caption: str,
    header: Sequence[str],
    rows: Iterable[Sequence[str]],
    *,
    bold: Collection[tuple[int, int]] = (),
) -> str:
    """Return a table whose first column names the rows. `bold` holds (row, column) indices."""
    lines = ["".join(f'<th scope="col">{_escape_text(name)}</th>' for name in header)]
    for i, row in enumerate(rows):
        name, *cells = (
            f"<b>{text}</b>" if (i, j) in bold else text
            for j, text in enumerate(map(_escape_text, row))
        )
        lines.append(f'<th scope="row">{name}</th>' + "".join(f"<td>{c}</td>" for c in cells))
    head, *body = (f"<tr>{line}</tr>" for line in lines)
    paragraph = f"<p>{_escape_text(caption)}</p>" if caption else ""
    return f"{paragraph}<table><thead>{head}</thead><tbody>{''.join(body)}</tbody></table>"


def format_html_fragment(title: str, tables: Iterable[str], notes: Iterable[str]) -> str:
    """Return a title, the results of `format_html_table`, and a paragraph for each note."""
    paragraphs = "".join(f"<p><small>{_escape_text(note)}</small></p>" for note in notes)
    return f"<div><p><b>{_escape_text(title)}</b></p>{''.join(tables)}{paragraphs}</div>"
