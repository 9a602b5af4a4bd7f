import re
from pathlib import Path

from typer.main import get_command

import twinsvm
from twinsvm.cli import app
from twinsvm.cli.flags import format_flag
from twinsvm.runtime.messages import Option


def test_every_option_in_a_message_is_a_flag_or_a_parameter():
    sources = (path.read_text("utf-8") for path in Path(twinsvm.__file__).parent.rglob("*.py"))
    names = {name for text in sources for name in re.findall(r"""Option\(["'](\w+)""", text)}
    commands = get_command(app).commands.values()
    flags = {flag for command in commands for option in command.params for flag in option.opts}
    models = [getattr(twinsvm, name)() for name in ("AutoSVM", *twinsvm.PLAIN_CLASSIFIERS)]
    parameters = {name for model in models for name in model.get_params()}
    assert len(names) > 20
    for name in names:
        text = format_flag(Option(name))
        assert set(re.findall(r"--[\w-]+", text)) <= flags, name
        assert text.startswith("--") or name in parameters
