"""Messages, progress bars and results on a terminal. Users' text is never read as markup or control codes."""

import json
import os
import re
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, is_dataclass
from datetime import timedelta

from rich.console import Console
from rich.progress import BarColumn, Progress, TextColumn
from rich.table import Table
from rich.text import Text

from dmlp_cli.progress import Reporter

CONTROL_CODES = re.compile("[\x00-\x09\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")
SECONDS_BEFORE_LOGGING, SECONDS_BETWEEN_LOGS = 5, 30


def plain(text: object, style: str = "") -> Text:
    return Text(CONTROL_CODES.sub(lambda code: ascii(code[0])[1:-1], str(text)), style)


def say(text: object = "", style: str = "", stderr: bool = False) -> None:
    Console(stderr=stderr).print(plain(text, style), soft_wrap=True)


def show_table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=None, padding=(0, 0, 0, 2))
    for header in headers:
        table.add_column(plain(header), overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    Console().print(table)


def finish(result: object, as_json: bool, describe: Callable[[], None]) -> None:
    """Print a command's result, once, however many processes ran it."""
    if os.environ.get("RANK", "0") != "0" and "LOCAL_RANK" in os.environ:
        return
    if as_json:
        print(json.dumps(result, default=lambda value: asdict(value) if is_dataclass(value) else str(value)))  # type: ignore[arg-type]
    else:
        describe()


def percent(share: float | None) -> str:
    return "n/a" if share is None else f"{share:.1%}"


class TerminalReporter(Reporter):
    def note(self, message: str) -> None:
        say(message, stderr=True)

    def warn(self, message: str) -> None:
        say(f"Warning: {message}", "yellow", stderr=True)

    @contextmanager
    def task(self, name: str, total: float, unit: str = "", done: float = 0) -> Iterator[Callable[[float], None]]:
        """A bar on a terminal, and a line now and then in a log."""
        console, started = Console(stderr=True), time.monotonic()
        next_log = started + SECONDS_BEFORE_LOGGING
        columns = (TextColumn(name), BarColumn(), TextColumn("{task.description}"))
        with Progress(
            *columns, console=console, transient=True, disable=not console.is_terminal, refresh_per_second=4
        ) as bar:
            task = bar.add_task("", total=total, completed=int(done))

            def advance(now_done: float) -> None:
                nonlocal next_log
                now = time.monotonic()
                rate = max(now_done - done, 1e-9) / max(now - started, 1e-9)
                left = timedelta(seconds=round(min(1e8, max(0, total - now_done) / rate)))
                status = f"{now_done / total:.0%}, " + (f"{rate:,.0f} {unit}/s, " if unit else "") + f"{left} left"
                bar.update(task, completed=now_done, description=status)
                if not console.is_terminal and now >= next_log:
                    self.note(f"{name}: {status}")
                    next_log = now + SECONDS_BETWEEN_LOGS

            yield advance
