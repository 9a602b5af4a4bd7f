"""Run the examples on a page of the manual.

A page's `python` and `console` blocks run in order, in one directory and with one set of variables.
`python tests/examples.py docs/tutorial.md` also writes what they print back into the page: below
each command, and into the `text` block that follows a `python` block.
"""

import io
import os
import re
import shlex
import sys
import tempfile
from contextlib import chdir, redirect_stderr, redirect_stdout
from pathlib import Path

import matplotlib.pyplot as plt

from twinsvm.cli import main

CODE_BLOCK = re.compile(r"^```(\w+)\n(.*?)^```", re.DOTALL | re.MULTILINE)


def run_command(line):
    """Return what a line such as "$ twinsvm train ..." prints. It must succeed."""
    _, program, *arguments = shlex.split(line)
    assert program == "twinsvm", line
    with redirect_stdout(io.StringIO()) as output, redirect_stderr(output):
        try:
            main(arguments)
        except SystemExit as exit_request:
            status = exit_request.code
    assert not status, f"{line}\n{output.getvalue()}"
    return output.getvalue()


def run_examples(text):
    """Run a page's examples in an empty directory, and return the page with what they print."""
    variables = {"__name__": __name__}
    printed = None  # By the block before, if that was Python.

    def run_block(block):
        nonlocal printed
        language, code = block.groups()
        before, printed = printed, None
        if language == "python":
            with redirect_stdout(io.StringIO()) as output:
                exec(code, variables)
            printed = output.getvalue()
        elif language == "console":
            lines = re.findall(r"^\$ .*\n", code, re.MULTILINE)
            code = "".join(line + run_command(line) for line in lines)
        elif language == "text" and before is not None:
            code = before
        return f"```{language}\n{re.sub(r'(?m) +$', '', code)}```"

    plt.switch_backend("agg")
    with tempfile.TemporaryDirectory() as directory, chdir(directory):
        text = CODE_BLOCK.sub(run_block, text)
    plt.close("all")
    return text


if __name__ == "__main__":
    os.environ["COLUMNS"] = "100"
    for page in map(Path, sys.argv[1:]):
        page.write_text(run_examples(page.read_text(encoding="utf-8")), encoding="utf-8")
