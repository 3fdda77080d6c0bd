"""purified/verdicts.csv: what people have decided. Every later run includes it, and nothing deletes it."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dmlp_cli.data.stored import writing
from dmlp_cli.data.tables.delimited import csv_text
from dmlp_cli.data.tables.table import as_table, read_grid
from dmlp_cli.data.verdicts import Verdict, verdicts_in
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

VERDICTS = "verdicts.csv"
MOST_APPENDED = 8
COLUMNS = ("id", "label", "action", "sampled", "given_label")


class Entry(NamedTuple):
    verdict: Verdict
    """Blank for a random row that was passed over."""
    given_label: str
    others: Mapping[str, str] = {}
    """Cells of columns that someone has added."""


def digest_of_verdicts(folder: Path) -> str | None:
    return writing.digest(folder / VERDICTS) if (folder / VERDICTS).is_file() else None


def has_newer_verdicts(folder: Path, summary: Mapping[str, Any]) -> bool:
    """Whether it has changed since the labels were purified."""
    return digest_of_verdicts(folder) != summary["inputs"].get("verdicts")


class VerdictFile:
    """One row for each id, in the order of their first verdicts."""

    def __init__(self, folder: Path, encoding: str | None = None, reporter: Reporter = Reporter()) -> None:
        self.path, self.entries = folder / VERDICTS, dict[str, Entry]()
        self._encoding, self._reporter = encoding, reporter
        self._others: list[str] = []
        self._stamp: tuple[int, int] | None = None
        self._is_ours = False
        self.refresh()

    def refresh(self) -> None:
        """Read it again, if someone has changed it. If they have removed it, the next change writes it whole."""
        if not self.path.exists() or self._stamp == self._current_stamp():
            self._is_ours &= self.path.exists()
            return
        stamp, grid = self._current_stamp(), read_grid(self.path, TableOptions(encoding=self._encoding))
        if missing := [name for name in COLUMNS[:2] if name not in grid.header]:
            raise DmlpError(f"{self.path} has lost its column {missing[0]!r}. Restore it.")
        entries: dict[str, Entry] = {}
        if grid.row_numbers:
            table = as_table(grid, self.path, grid.header.index("id"), grid.header.index("label"))
            given = table.column("givenlabel") or [""] * len(table.ids)
            self._others = [name for name in table.extra if name not in COLUMNS]
            for at, verdict in enumerate(verdicts_in(table, self._reporter)):
                others = {name: table.extra[name][at] for name in self._others}
                entries[table.ids[at]] = Entry(verdict, given[at], others)
        self.entries, self._stamp, self._is_ours = entries, stamp, False

    def record(self, changes: Mapping[str, Entry | None]) -> None:
        """On disk when this returns. None takes an entry back."""
        self.refresh()
        if not (changes := {name: entry for name, entry in changes.items() if entry or name in self.entries}):
            return
        entries = dict(self.entries)
        for name, entry in changes.items():
            if entry is None:
                del entries[name]
            else:
                entries[name] = entry._replace(others=entries[name].others) if name in entries else entry
        if self._is_ours and len(changes) <= MOST_APPENDED and changes.keys().isdisjoint(self.entries):
            self._append(self._text({name: entries[name] for name in changes}).partition("\r\n")[2])
        else:
            content = self._text(entries).encode("utf-8-sig", errors="backslashreplace")
            writing.write_file(self.path, lambda path: path.write_bytes(content))
        self.entries, self._stamp, self._is_ours = entries, self._current_stamp(), True

    def _append(self, line: str) -> None:
        """One short write is whole even if the process is killed. One that a full disk cuts short is taken back."""
        content = line.encode(errors="backslashreplace")
        with writing.explaining_write_errors(self.path), self.path.open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) != len(content):
                file.truncate(size)
                raise OSError("the disk is full")
            os.fsync(file.fileno())

    def _text(self, entries: dict[str, Entry]) -> str:
        verdicts = [entry.verdict for entry in entries.values()]
        cells = (
            list(entries),
            [verdict.label for verdict in verdicts],
            ["" if verdict.is_blank else verdict.action for verdict in verdicts],
            [verdict.sampled for verdict in verdicts],
            [entry.given_label for entry in entries.values()],
        )
        others = {name: [entry.others.get(name, "") for entry in entries.values()] for name in self._others}
        return csv_text(dict(zip(COLUMNS, cells, strict=True)) | others)

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns
