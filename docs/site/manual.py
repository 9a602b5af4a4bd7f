"""A Sphinx extension that makes a site of plain Markdown pages and plain docstrings.

It adds what those cannot hold and still read well on GitHub and in `help`: the navigation, the
pages of the reference, and the links between the reference and the manual.
"""

import inspect
import re
import shutil
import tomllib
from pathlib import Path

from docutils import nodes
from public_names import MODULES, PAGES, methods, resolve
from sphinx import addnodes
from sphinx.application import Sphinx

_API_PAGE = "docs/api"
_PYTHON_PAGES = (_API_PAGE, "docs/new-model")
_REFERENCE = "docs/reference"  # Written at each build, and ignored by git.

_FULL_NAMES = {
    written: name
    for names in PAGES.values()
    for name in names
    for written in (name, name.rpartition(".")[2])
} | {module: module for module in MODULES}


def write_reference(app: Sphinx) -> None:
    """Write a page of autodoc directives for each of `PAGES`."""
    directory = app.srcdir / _REFERENCE
    shutil.rmtree(directory, ignore_errors=True)
    directory.mkdir()
    for title, names in PAGES.items():
        blocks = [f"{title}\n{'=' * len(title)}"]
        if title in MODULES:
            blocks.append(f".. automodule:: {title}")
        for name in names:
            is_class = inspect.isclass(thing := resolve(name))
            blocks.append(f".. auto{'class' if is_class else 'function'}:: {name}")
            if is_class:
                blocks += [f"   .. automethod:: {method}" for method in methods(thing)]
        (directory / f"{title}.rst").write_text("\n\n".join(blocks) + "\n", encoding="utf-8")


def _format_toctree(pages: list[str], caption: str = "") -> str:
    options = [":hidden:", f":caption: {caption}"] if caption else [":hidden:"]
    return "\n".join(["\n\n```{toctree}", *options, "", *(f"/{page}" for page in pages), "```\n"])


def add_navigation(app: Sphinx, page: str, source: list[str]) -> None:
    """Hang the manual's pages under the README, and the reference's under the list of names."""
    if page == _API_PAGE:
        source[0] += _format_toctree([f"{_REFERENCE}/{title}" for title in PAGES])
    elif page == app.config.root_doc:
        unplaced = {name for name in app.env.found_docs if not name.startswith(f"{_REFERENCE}/")}
        unplaced.remove(page)
        navigation = tomllib.loads((app.confdir / "navigation.toml").read_text(encoding="utf-8"))
        for caption, files in navigation.items():
            pages = [name for file in files if (name := file.removesuffix(".md")) in unplaced]
            unplaced -= set(pages)
            source[0] += _format_toctree(pages, caption)
        if unplaced:
            source[0] += _format_toctree(sorted(unplaced), "More")


def format_docstring(
    app: Sphinx, what: str, name: str, thing: object, options: object, lines: list[str]
) -> None:
    """Turn a docstring's "docs/size.md" into a link to that page, and Napoleon's -- into a dash."""
    linked = (re.sub(r"\b(docs/[\w-]+)\.md\b", r"the page :doc:`/\1`", line) for line in lines)
    lines[:] = [line.replace(" -- ", " – ") for line in linked]


def link_to_reference(app: Sphinx, tree: nodes.document) -> None:
    """Turn a public name that is written as code into a link to its description."""
    page = app.env.docname
    for code in list(tree.findall(nodes.literal)):
        written = code.astext()
        # Elsewhere, a word such as `compare` or `linear` may be a command or a value.
        is_certain = page in _PYTHON_PAGES or written[:1].isupper() or set(written) & {"_", "."}
        can_link = isinstance(code.parent, nodes.paragraph) and page != f"{_REFERENCE}/{written}"
        if written in _FULL_NAMES and is_certain and can_link:
            target = _FULL_NAMES[written]
            link = addnodes.pending_xref(refdomain="py", reftype="obj", reftarget=target)
            code.replace_self(link)
            link.append(code)


def unlink_directories(app: Sphinx, tree: nodes.document) -> None:
    """Keep only the text of a link to a directory of the repository, which has no page here."""
    here = Path(app.env.doc2path(app.env.docname)).parent
    for link in list(tree.findall(addnodes.pending_xref)):
        is_path = link["reftype"] == "myst" and not link["refdomain"]
        if is_path and (here / link["reftarget"]).is_dir():
            link.replace_self(link.children)


def copy_front_page(app: Sphinx, error: Exception | None) -> None:
    """Make the README the page that a web server gives for the site's directory."""
    if error is None:
        shutil.copyfile(app.outdir / f"{app.config.root_doc}.html", app.outdir / "index.html")


def setup(app: Sphinx) -> None:
    """Register the steps above."""
    app.connect("builder-inited", write_reference)
    app.connect("source-read", add_navigation)
    app.connect("autodoc-process-docstring", format_docstring)
    app.connect("doctree-read", link_to_reference)
    app.connect("doctree-read", unlink_directories)
    app.connect("build-finished", copy_front_page)
