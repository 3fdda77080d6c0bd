"""How a sitting ends. Whatever ends it, the labels are brought up to date, or the user is told that they are not."""

import os
import signal
import stat
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from dmlp_cli.progress import Reporter

SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK") if hasattr(signal, name)]


@contextmanager
def stopping_gently(stop: Callable[[], None], reporter: Reporter) -> Iterator[None]:
    """Signals only call `stop`, so that the work after it is finished. The third Ctrl+C interrupts."""
    presses = 0

    def handle(number: int, _: object) -> None:
        nonlocal presses
        stop()
        if number == getattr(signal, "SIGHUP", None):
            _leave_terminal()
        elif number == signal.SIGINT and (presses := presses + 1) == 2:
            with suppress(RuntimeError):  # the signal may have cut into other output
                reporter.note("Still bringing labels.csv up to date. Press Ctrl+C once more to give that up.")
        elif number == signal.SIGINT and presses > 2:
            raise KeyboardInterrupt

    # nohup ignores the terminal's closing, and only the main thread has signals.
    numbers = [each for each in SIGNALS if each == signal.SIGINT or signal.getsignal(each) != signal.SIG_IGN]
    is_main = threading.current_thread() is threading.main_thread()
    earlier = {number: signal.signal(number, handle) for number in numbers if is_main}
    try:
        yield
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _leave_terminal() -> None:
    """Any write to a closed terminal would raise an error."""
    with open(os.devnull, "wb") as nowhere:
        for stream in (1, 2):
            if not stat.S_ISREG(os.fstat(stream).st_mode):
                os.dup2(nowhere.fileno(), stream)
