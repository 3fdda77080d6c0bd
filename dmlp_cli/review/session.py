"""One sitting of `dmlp review`: the newest board, and the verdicts, each on disk before it is acknowledged."""

import threading
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from dmlp_cli.data.following import Finder
from dmlp_cli.data.stored.matrix import Array
from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.verdicts import Verdict
from dmlp_cli.errors import DmlpError
from dmlp_cli.review.board import Board
from dmlp_cli.review.cards import Texts, make_cards, outlines
from dmlp_cli.review.class_names import class_meant
from dmlp_cli.review.filters import Filters
from dmlp_cli.review.overview import overview_of
from dmlp_cli.review.queue import Queue

MOST_CARDS_AT_ONCE, HORIZON, MOST_FITS_KEPT = 200, 200, 8
NO_VERDICT = Verdict("", False)


@dataclass(frozen=True)
class Change:
    """With no label and no rejection, it takes the row's verdict back, or notes that a random row was passed over."""

    row: int
    label: str = ""
    is_rejected: bool = False
    sampled: str = "targeted"
    is_new_class: bool = False
    only_if_unjudged: bool = False
    """Another tab may just have judged the row."""
    is_distinct: bool | None = None
    """If it is set, nothing else changes."""


class Session:
    """Its methods may be called from several threads."""

    def __init__(self, board: Board, texts: Texts, file: VerdictFile, on_change: Callable[[], None]) -> None:
        self.texts, self._file, self._on_change, self._lock = texts, file, on_change, threading.Lock()
        given = list(map([*board.classes, ""].__getitem__, board.given.tolist()))
        self._finder = Finder(IdIndex(texts.ids), texts.digests, given)
        self._verdicts, self._from_tables = dict[int, Verdict](), dict[int, Verdict]()
        entries, renamed = [*file.entries.values()], board.summary["inputs"].get("renamed", {})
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
        self._newest, self._trouble = (0, Queue(board)), ""
        """The number of the purifier's newest fit, and its queue."""
        self._viewed: dict[int, Queue] = {}
        """The fits that filtered views were opened on. A view keeps to its fit, so no label changes unseen."""

    def show(self, board: Board | str) -> None:
        """Take the purifier's newest result, or the reason that there is none."""
        if isinstance(board, str):
            self._trouble = board
            return
        queue = Queue(board)
        queue.by_gain  # noqa: B018  # sorted here, so that no request waits for it
        self._newest, self._trouble = (self._newest[0] + 1, queue), ""

    def next_in_queue(self, shown: Sequence[int], count: int) -> dict[str, Any]:
        queue = self._newest[1]
        # A row whose verdict was just taken back may still be trusted or rejected on the board.
        mask = ~self._judged & (queue.is_open | queue.board.does("trusted") | queue.board.has("rejected"))
        mask[list(shown)] = False
        rows, is_random = (each.tolist() for each in queue.turns(mask, min(count, MOST_CARDS_AT_ONCE), HORIZON))
        return {"cards": make_cards(queue, self.texts, rows, is_random), "left": int(mask.sum()) - len(rows)}

    def matches(self, filters: Filters) -> dict[str, Any]:
        """Every row of a filtered view, in order, and the fit to take their cards from."""
        with self._lock:
            fit, queue = self._newest
            self._viewed = dict([*self._viewed.items(), (fit, queue)][-MOST_FITS_KEPT:])
            among = self._rows_shown_by(filters.show, queue)
        return {"fit": fit, "rows": filters.rows(queue, self.texts, among).tolist()}

    def cards(self, fit: int, rows: Sequence[int]) -> list[dict[str, Any]]:
        rows = rows[:MOST_CARDS_AT_ONCE]
        return make_cards(self._queue_of(fit), self.texts, rows, [False] * len(rows))

    def outlines(self, fit: int, rows: Sequence[int]) -> list[dict[str, Any]]:
        return outlines(self._queue_of(fit).board, rows)

    def record(self, changes: Sequence[Change]) -> None:
        with self._lock:
            known, verdicts = set(self.classes), dict[int, Verdict]()
            for change in changes:
                if not 0 <= change.row < len(self._judged):
                    raise DmlpError(f"There is no row {change.row}.")
                if change.label and change.label not in known:
                    change = replace(change, label=class_meant(change.label, self.classes, change.is_new_class))
                if not (change.only_if_unjudged and self._judged[change.row]):
                    verdicts[change.row] = _changed(self._verdicts.get(change.row, NO_VERDICT), change)
            self._save(verdicts)
            self._verdicts |= verdicts
            self._judged[list(verdicts)] = [not self._verdict_on(row).is_blank for row in verdicts]
            self._changed += verdicts
            self.classes += sorted({each.label for each in verdicts.values()} - known - {""})
        self._on_change()

    def news(self, since: int, fit: int) -> dict[str, Any]:
        """What has changed for a page that has this many changes, and has seen this fit."""
        with self._lock:
            (newest, queue), changed = self._newest, self._changed[since:]
            verdicts = list(map(self._as_shown, dict.fromkeys(changed)))
        news = {"since": since + len(changed), "fit": newest, "trouble": self._trouble, "verdicts": verdicts}
        if changed or fit != newest:
            news |= {"outlook": queue.outlook(self._judged), "classes": self.classes}
        return news | ({"overview": overview_of(queue.board)} if fit != newest else {})

    def _queue_of(self, fit: int) -> Queue:
        if not (queue := self._viewed.get(fit)):
            raise DmlpError("The labels have changed since these cards were chosen. Reload the page.")
        return queue

    def _rows_shown_by(self, show: str, queue: Queue) -> Array:
        """Verdicts come newest first."""
        if show in ("queue", "all"):
            return queue.by_gain if show == "all" else queue.by_gain[~self._judged[queue.by_gain]]
        tests: dict[str, Callable[[int], bool]] = {
            "judged": lambda row: bool(self._judged[row]),
            "bulk": lambda row: self._verdict_on(row).is_bulk,
            "distinct": lambda row: self._verdicts.get(row, NO_VERDICT).is_distinct,
        }
        return np.array([row for row in dict.fromkeys(reversed(self._changed)) if tests[show](row)], np.int64)

    def _save(self, verdicts: dict[int, Verdict]) -> None:
        def is_rejected(row: int) -> bool:
            return verdicts.get(row, self._verdict_on(row)).is_rejection

        entries = {}
        for row, verdict in verdicts.items():
            entry = self._finder.tied_to(row, Entry("", verdict, self._finder.given_labels[row]), is_rejected)
            entries[entry.key] = entry if verdict.is_worth_recording else None
        self._file.record(entries)

    def _verdict_on(self, row: int) -> Verdict:
        own = self._verdicts.get(row, NO_VERDICT)
        return self._from_tables.get(row, own) if own.is_blank else own

    def _as_shown(self, row: int) -> dict[str, Any]:
        own, verdict = self._verdicts.get(row, NO_VERDICT), self._verdict_on(row)
        shown = {"row": row, "label": verdict.label, "is_rejected": verdict.is_rejection, "sampled": verdict.sampled}
        return shown | {"is_distinct": own.is_distinct, "is_from_table": verdict is not own}


def _changed(earlier: Verdict, change: Change) -> Verdict:
    """A row that was drawn at random stays a spot check, and counts as passed over if it is judged in bulk."""
    if change.is_distinct is not None:
        return replace(earlier, is_distinct=change.is_distinct)
    if not (change.label or change.is_rejected):
        return Verdict("", change.sampled == "random", is_distinct=earlier.is_distinct)
    was_drawn = earlier.fair or earlier.is_passed or change.sampled in ("random", "passed")
    how = (("targeted", "random"), ("bulk", "passed"))[change.sampled in ("bulk", "passed")][was_drawn]
    action = "drop" if change.is_rejected else "keep" if earlier.action == "keep" else "trusted"
    return Verdict.sampled_as(how, "" if change.is_rejected else change.label, action, earlier.is_distinct)
