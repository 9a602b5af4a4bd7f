"""How a command ends when it does not succeed: invalid input, a bug, or a signal."""

import signal
import sys
import threading
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from types import FrameType

from twinsvm.cli.flags import format_flag
from twinsvm.cli.output import print_note
from twinsvm.runtime.messages import InputError

BUG_STATUS = 1
INPUT_ERROR_STATUS = 2

_TERMINATION_SIGNALS = [
    getattr(signal, name) for name in ("SIGTERM", "SIGHUP") if hasattr(signal, name)
]


def report_error(error: Exception) -> int:
    """Print the error, and return the exit status."""
    if isinstance(error, OSError) and error.filename:
        message = f"{error.filename}: {error.strerror}. Check the path."
    elif isinstance(error, OSError):
        message = str(error)
    elif isinstance(error, InputError):
        message = error.message.format(format_flag)
    elif isinstance(error, MemoryError):
        message = "Out of memory. Use fewer rows or columns, or --set n_landmarks=1000."
    else:
        traceback.print_exception(error)
        print_note("This is a bug in twinsvm. Please report it, with the traceback above.", "Error")
        return BUG_STATUS
    print_note(message, "Error")
    return INPUT_ERROR_STATUS


@contextmanager
def exit_on_signals() -> Iterator[None]:
    """Make SIGTERM and SIGHUP unwind the stack as Ctrl-C does, so that no partial file stays."""

    def raise_system_exit(number: int, frame: FrameType | None) -> None:
        signal.signal(number, signal.SIG_DFL)  # A second signal does not wait for the clean-up.
        sys.exit(128 + number)

    # Only the main thread may set handlers, and a signal that nohup ignores must stay ignored.
    is_main = threading.current_thread() is threading.main_thread()
    numbers = [n for n in _TERMINATION_SIGNALS if is_main and signal.getsignal(n) == signal.SIG_DFL]
    for number in numbers:
        signal.signal(number, raise_system_exit)
    try:
        yield
    finally:
        for number in numbers:
            signal.signal(number, signal.SIG_DFL)
