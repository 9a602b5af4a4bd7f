"""Messages for users, in which each interface spells its own options, and the error for bad input.

Library code writes a t-string that interpolates an `Option`. Python callers read the option as a
parameter, and the command line reads it as a flag.

Examples
--------
>>> name = "price"
>>> error = InputError(t"Column {name!r} is ambiguous. Set {Option('decimal', 'comma')}.")
>>> print(error)
Column 'price' is ambiguous. Set decimal='comma'.
>>> error.message.format(lambda option: f"--{option.name} {option.value}")
"Column 'price' is ambiguous. Set --decimal comma."
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from string.templatelib import Template, convert


@dataclass(frozen=True)
class Option:
    """A setting that a message refers to, by the name of its Python parameter."""

    name: str
    value: str | float | None = None

    def __str__(self) -> str:
        return f"`{self.name}`" if self.value is None else f"{self.name}={self.value!r}"


@dataclass(frozen=True)
class Message:
    """Text and options, in order."""

    parts: tuple[str | Option, ...]

    def __str__(self) -> str:
        return self.format(str)

    def format(self, format_option: Callable[[Option], str]) -> str:
        """Return the text, with each option spelt by `format_option`."""
        return "".join(p if isinstance(p, str) else format_option(p) for p in self.parts)


type MessageLike = str | Template | Message


def build_message(source: MessageLike) -> Message:
    """Evaluate a t-string, except for its options. It may interpolate other messages."""
    if isinstance(source, Message):
        return source
    if isinstance(source, str):
        return Message((source,))
    parts: list[str | Option] = []
    for item in source:
        if isinstance(item, str):
            parts.append(item)
        elif isinstance(item.value, Option):
            parts.append(item.value)
        elif isinstance(item.value, Template | Message):
            parts += build_message(item.value).parts
        else:
            parts.append(format(convert(item.value, item.conversion), item.format_spec))
    return Message(tuple(parts))


class InputError(ValueError):
    """The user's data or settings are invalid. The message names the cause and the correction.

    The command line prints the message of this error, and reports any other ValueError as a bug.
    """

    def __init__(self, message: MessageLike) -> None:
        self.message = build_message(message)
        super().__init__(str(self.message))  # Pickling restores `message` from the instance.


@contextmanager
def prefix_errors(prefix: str) -> Iterator[None]:
    """Put `prefix` and a colon before the message of any `InputError`."""
    try:
        yield
    except InputError as error:
        raise InputError(t"{prefix}: {error.message}") from error


@contextmanager
def convert_validation_errors() -> Iterator[None]:
    """Raise the ValueError of another library's input validation as an `InputError`."""
    try:
        yield
    except InputError:
        raise
    except ValueError as error:
        raise InputError(str(error)) from error
