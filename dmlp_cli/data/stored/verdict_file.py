"""purified/verdicts.csv: the one record of what people have decided. Every later run includes it."""

import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from dmlp_cli.data.images.contents import DIGEST_COLUMN, digests_in
from dmlp_cli.data.stored import writing
from dmlp_cli.data.stored.purified import VERDICTS
from dmlp_cli.data.tables.delimited import csv_text
from dmlp_cli.data.tables.table import as_table, read_grid
from dmlp_cli.data.verdicts import DISTINCT_COLUMN, Verdict, verdicts_in
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions

MOST_APPENDED = 8
DECIDED = ("id", "label", "action", "sampled", DISTINCT_COLUMN)
COLUMNS = (*DECIDED, "given_label", DIGEST_COLUMN, "kept_copies", "table", "as_written")

Key = tuple[str, ...]


class Entry(NamedTuple):
    id: str
    verdict: Verdict
    """Blank for a random row that was passed over, and where a person only said that the image is no duplicate."""
    given_label: str = ""
    digest: str = ""
    kept_copies: int = 0
    """For a rejection: how many identical files were not rejected."""
    table: str = ""
    """The `--val` table that it came from. Blank for a direct verdict, made in `review` or in labels.csv."""
    as_written: str = ""
    """The row of that table, or the row of labels.csv before the edit."""
    others: Mapping[str, str] = {}
    """Cells of columns that someone has added."""

    @property
    def key(self) -> Key:
        return (self.table, self.as_written) if self.table else ("", self.id, self.digest)


def digest_of_verdicts(folder: Path) -> str | None:
    return writing.digest(folder / VERDICTS) if (folder / VERDICTS).is_file() else None


def has_newer_verdicts(folder: Path, summary: Mapping[str, Any]) -> bool:
    """Whether it has changed since the labels were purified."""
    return digest_of_verdicts(folder) != summary["inputs"].get("verdicts")


class VerdictFile:
    """The tables' verdicts and then the direct ones, each in the order that they were first made."""

    def __init__(self, folder: Path, encoding: str | None = None, reporter: Reporter = Reporter()) -> None:
        self.path, self.entries = folder / VERDICTS, dict[Key, Entry]()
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
        entries = []
        if grid.row_numbers:
            table = as_table(grid, self.path, grid.header.index("id"), grid.header.index("label"))
            blank = [""] * len(table.ids)
            given, _, kept, origins, written = (table.extra.get(name, blank) for name in COLUMNS[len(DECIDED) :])
            self._others, digests = [name for name in table.extra if name not in COLUMNS], digests_in(table)
            for at, verdict in enumerate(verdicts_in(table, self._reporter)):
                others = {name: table.extra[name][at] for name in self._others}
                own = int(kept[at]) if kept[at].isdecimal() else 0, origins[at] if written[at] else "", written[at]
                entries.append(Entry(table.ids[at], verdict, given[at], digests[at], *own, others))
        self.entries, self._stamp, self._is_ours = {entry.key: entry for entry in entries}, stamp, False

    def record(self, changes: Mapping[Key, Entry | None]) -> None:
        """On disk when this returns. None takes an entry back."""
        self.refresh()
        if not (changes := {key: entry for key, entry in changes.items() if entry or key in self.entries}):
            return
        entries = dict(self.entries)
        for key, entry in changes.items():
            if entry is None:
                del entries[key]
            else:
                entries[key] = entry._replace(others=entries[key].others) if key in entries else entry
        if self._is_ours and len(changes) <= MOST_APPENDED and changes.keys().isdisjoint(self.entries):
            self._append(self._text([entries[key] for key in changes]).partition("\r\n")[2])
            self.entries, self._stamp = entries, self._current_stamp()
        else:
            self.replace(entries.values())

    def replace(self, entries: Iterable[Entry]) -> None:
        whole = {entry.key: entry for entry in entries}
        if whole or self.path.exists():
            content = self._text(list(whole.values())).encode("utf-8-sig", errors="backslashreplace")
            writing.write_file(self.path, lambda path: path.write_bytes(content))
            self.entries, self._stamp, self._is_ours = whole, self._current_stamp(), True

    def _append(self, line: str) -> None:
        """One short write is whole even if the process is killed. One that a full disk cuts short is taken back."""
        content = line.encode(errors="backslashreplace")
        with writing.explaining_write_errors(self.path), self.path.open("ab", buffering=0) as file:
            size = file.tell()
            if file.write(content) != len(content):
                file.truncate(size)
                raise OSError("the disk is full")
            os.fsync(file.fileno())

    def _text(self, entries: list[Entry]) -> str:
        def cells(entry: Entry) -> tuple[str, ...]:
            verdict = entry.verdict
            decided = (
                verdict.label,
                "" if verdict.is_blank else verdict.action,
                "" if verdict.is_unmarked else verdict.sampled,
                "true" * verdict.is_distinct,
            )
            image = entry.given_label, entry.digest, str(entry.kept_copies or "")
            others = (entry.others.get(name, "") for name in self._others)
            return entry.id, *decided, *image, entry.table, entry.as_written, *others

        rows = list(map(cells, entries))
        return csv_text({name: [row[at] for row in rows] for at, name in enumerate([*COLUMNS, *self._others])})

    def _current_stamp(self) -> tuple[int, int]:
        status = self.path.stat()
        return status.st_size, status.st_mtime_ns
