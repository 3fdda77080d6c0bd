"""One sitting of `dmlp review`: the newest board, and the verdicts, each on disk before it is acknowledged."""

import re
import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.following import Finder
from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError
from dmlp_cli.review.board import Board
from dmlp_cli.review.cards import Texts, make_cards
from dmlp_cli.review.filters import Filters
from dmlp_cli.review.overview import overview_of
from dmlp_cli.review.queue import Queue

MOST_CARDS_AT_ONCE, HORIZON = 200, 200
# A table could not hold such a name as one label.
UNFIT_NAME = re.compile(r"^[\s\[({]|\s$|[|;,\x00-\x1f]|\d \d")


@dataclass(frozen=True)
class Change:
    """With no label and no rejection, it takes the row's verdict back, or notes that a random row was passed over."""

    row: int
    label: str = ""
    is_rejected: bool = False
    sampled: str = "targeted"
    is_new_class: bool = False


class Session:
    """Its methods may be called from several threads."""

    def __init__(self, board: Board, texts: Texts, file: VerdictFile, on_change: Callable[[], None]) -> None:
        self.texts, self._file, self._on_change, self._lock = texts, file, on_change, threading.Lock()
        given = list(map([*board.classes, ""].__getitem__, board.given.tolist()))
        self._finder = Finder(IdIndex(texts.ids), texts.digests, given)
        self._verdicts, self._from_tables, entries = (
            dict[int, Verdict](),
            dict[int, Verdict](),
            [*file.entries.values()],
        )
        renamed = board.summary["inputs"].get("renamed", {})
        for entry, row in zip(entries, self._finder.rows_of(entries), strict=True):
            if row is not None and not (entry.table and entry.verdict.is_blank):
                (self._from_tables if entry.table else self._verdicts)[row] = entry.verdict.renamed(renamed)
        self._changed = [*self._from_tables, *self._verdicts]
        """Every change's row, in order. A page asks for those after the last that it has."""
        self._judged = np.zeros(len(board), bool)
        self._judged[[row for row in self._changed if not self._verdict_on(row).is_blank]] = True
        self.classes = list(
            dict.fromkeys([*board.classes, *filter(None, (each.label for each in self._verdicts.values()))])
        )
        self._queue, self._fits, self._trouble = Queue(board), 0, ""

    def show(self, board: Board | str) -> None:
        """Take the purifier's newest result, or the reason that there is none."""
        if isinstance(board, str):
            self._trouble = board
            return
        queue = Queue(board)
        queue.by_gain  # noqa: B018  # sorted here, so that no request waits for it
        self._queue, self._fits, self._trouble = queue, self._fits + 1, ""

    def cards(self, filters: Filters, shown: Sequence[int], count: int) -> dict[str, Any]:
        """The next cards, after those that the page already shows."""
        queue, mask = self._queue, self._mask(filters)
        mask[list(shown)] = False
        count, left = min(count, MOST_CARDS_AT_ONCE), int(mask.sum())
        if filters.is_queue:
            rows, is_random = (each.tolist() for each in queue.turns(mask, count, HORIZON))
        else:
            order = np.array(list(dict.fromkeys(reversed(self._changed))), int) if filters.judged else queue.by_gain
            rows = order[mask[order]][:count].tolist()
            is_random = [False] * len(rows)
        return {"cards": make_cards(queue, self.texts, rows, is_random), "left": left - len(rows)}

    def everything(self, filters: Filters) -> list[dict[str, Any]]:
        """As little of each matching row as a bulk verdict needs."""
        board, rows = self._queue.board, np.flatnonzero(self._mask(filters))
        suggested = np.where(board.held_out, board.predicted, board.label)
        return [
            {"row": row, "given": board.name(given), "choices": [{"label": board.name(first)}]}
            for row, given, first in zip(
                rows.tolist(), board.given[rows].tolist(), suggested[rows].tolist(), strict=True
            )
        ]

    def record(self, changes: Sequence[Change]) -> None:
        with self._lock:
            board, known, verdicts = self._queue.board, set(self.classes), dict[int, Verdict | None]()
            judged = sum(bool(change.label or change.is_rejected) for change in changes)
            for change in changes:
                if not 0 <= change.row < len(board):
                    raise DmlpError(f"There is no row {change.row}.")
                if change.label and change.label not in known:
                    change = replace(change, label=self._checked_name(change))
                verdicts[change.row] = self._verdict_of(change, judged > 1)
            self._save(verdicts)
            for row, verdict in verdicts.items():
                self._verdicts.pop(row, None)
                self._verdicts |= {row: verdict} if verdict else {}
                self._judged[row] = not self._verdict_on(row).is_blank
            self._changed += verdicts
            self.classes += sorted({each.label for each in verdicts.values() if each} - known - {""})
        self._on_change()

    def news(self, since: int, fits: int) -> dict[str, Any]:
        """What has changed for a page that has this many changes, and has seen this many runs of the purifier."""
        queue, changed = self._queue, self._changed[since:]
        verdicts = {row: self._verdict_on(row) for row in changed}
        news = {"since": since + len(changed), "fits": self._fits, "trouble": self._trouble}
        news["verdicts"] = [
            {"row": row, "label": each.label, "is_rejected": each.is_rejection, "sampled": each.sampled}
            for row, each in verdicts.items()
        ]
        if changed or fits != self._fits:
            news |= {"outlook": queue.outlook(self._judged), "classes": self.classes}
        return news | ({"overview": overview_of(queue.board.summary)} if fits != self._fits else {})

    def _save(self, verdicts: dict[int, Verdict | None]) -> None:
        def is_rejected(row: int) -> bool:
            return bool((verdict := verdicts.get(row, self._verdict_on(row))) and verdict.is_rejection)

        entries = {}
        for row, verdict in verdicts.items():
            entry = Entry("", verdict or Verdict("", False), self._finder.given_labels[row])
            entry = self._finder.tied_to(row, entry, is_rejected)
            entries[entry.key] = entry if verdict else None
        self._file.record(entries)

    def _mask(self, filters: Filters) -> Array:
        labels = {row: each.label for row, each in dict(self._verdicts).items() if each.label} if filters.label else {}
        mask = filters.mask(self._queue.board, self.texts, self._judged, labels)
        # Of the queue's rows, one whose verdict was just taken back may still be trusted on the board.
        board = self._queue.board
        return (
            mask & (self._queue.is_open | board.does("trusted") | board.has("rejected")) if filters.is_queue else mask
        )

    def _verdict_on(self, row: int) -> Verdict:
        own = self._verdicts.get(row, Verdict("", False))
        return self._from_tables.get(row, own) if own.is_blank else own

    def _verdict_of(self, change: Change, is_bulk: bool) -> Verdict | None:
        """A row that was drawn at random and then judged in bulk counts as passed over."""
        if not (change.label or change.is_rejected):
            return Verdict("", True) if change.sampled == "random" else None
        earlier = self._verdicts.get(change.row)
        was_drawn = change.sampled != "targeted" or bool(earlier and earlier.sampled != "targeted")
        is_passed = was_drawn and (is_bulk or change.sampled == "passed")
        action = "drop" if change.is_rejected else "keep" if earlier and earlier.action == "keep" else "trusted"
        return Verdict("" if change.is_rejected else change.label, was_drawn and not is_passed, action, is_passed)

    def _checked_name(self, change: Change) -> str:
        if like := next((name for name in self.classes if same_class(name, change.label)), None):
            return like
        if not change.is_new_class:
            raise DmlpError(f"{change.label!r} is not a class of this data set.")
        if UNFIT_NAME.search(change.label):
            raise DmlpError(f"{change.label!r} would read as several labels. Choose a name without commas or brackets.")
        return change.label
