"""The manual's examples run, and its links resolve.

Blocks marked `py` or `sh` need a cluster or the reader's own files, so they do not run, but the
options of their commands are checked.
"""

import re
import shlex
from pathlib import Path

import pytest
from examples import CODE_BLOCK, run_examples
from typer.main import get_command

import twinsvm
from twinsvm.cli import app

ROOT = Path(__file__).parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")])

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def find_code_blocks(page):
    """Return the language and the text of each block."""
    return CODE_BLOCK.findall(page.read_text(encoding="utf-8"))


def read_prose(page):
    return CODE_BLOCK.sub("", page.read_text(encoding="utf-8"))


def list_anchors(page):
    """Return the anchors that GitHub gives to a page's headings."""
    headings = re.findall(r"^#+ (.*)", read_prose(page), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings]


def parse_commands(code):
    """Return the arguments of each twinsvm command in a block."""
    lines = re.findall(r"^twinsvm (.*)", code, re.MULTILINE)
    return [shlex.split(line, comments=True) for line in lines]


@every_page
def test_manual_links_resolve(page):
    for target, anchor in re.findall(
        r'(?:\]\(|src=")(?!https?:)([^)#"]*)#?([^)"]*)', read_prose(page)
    ):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        assert not anchor or anchor in list_anchors(linked), f"{target}#{anchor}"


@every_page
def test_shell_examples_use_existing_options(page):
    known = get_command(app).commands
    for language, code in find_code_blocks(page):
        for name, *arguments in parse_commands(code) if language == "sh" else []:
            options = {option for parameter in known[name].params for option in parameter.opts}
            assert {word for word in arguments if re.match("--?[a-z]", word)} <= options


@every_page
def test_manual_examples_run(page):
    text = page.read_text(encoding="utf-8")
    assert CODE_BLOCK.sub("", run_examples(text)) == read_prose(page)


def test_example_runner_replaces_stale_output():
    page = (
        "```python\nprint(1 + 1)\n```\n```text\n{}\n```\n```console\n$ twinsvm --version\n{}\n```"
    )
    stale, real = page.format(3, "old"), page.format(2, f"twinsvm {twinsvm.__version__}")
    assert run_examples(stale) == real
