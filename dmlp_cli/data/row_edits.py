"""Which rows of the user's table take a new label, and which are left out."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass, field, replace

from dmlp_cli.data import splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.stored.purified import Purified
from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.repeats import leaked_rows
from dmlp_cli.data.tables.table import Table
from dmlp_cli.progress import Reporter

# The annotator of a label that no annotator gave, and the same for a column of numbers.
OWN_NAME, OWN_NUMBER = "dmlp", "-1"


@dataclass(frozen=True)
class RowEdits:
    """Rows count from 0."""

    labels: dict[int, str] = field(default_factory=dict)
    removed: set[int] = field(default_factory=set)
    annotators: dict[int, str] = field(default_factory=dict)
    annotator_column: str | None = None

    def within(self, rows: range) -> RowEdits:
        def part(cells: dict[int, str]) -> dict[int, str]:
            return {row - rows.start: cell for row, cell in cells.items() if row in rows}

        removed = {row - rows.start for row in self.removed if row in rows}
        return replace(self, labels=part(self.labels), removed=removed, annotators=part(self.annotators))


def plan_edits(
    table: Table, purified: Purified, labels: Mapping[str, str], folder_name: str | None, reporter: Reporter
) -> RowEdits:
    """`labels` are by id. `folder_name` is None for shards, whose ids are exact."""
    index = IdIndex(purified.ids, purified.files, folder_name or "", purified.extra)
    is_exact = folder_name is None or table.ids == purified.ids
    located = list(map(index.exact.get, table.ids)) if is_exact else index.locate(table)
    repeated = {name for name, count in Counter(purified.ids).items() if count > 1}
    entries: dict[int, list[int]] = {}
    for at, row in enumerate(_one_to_one(table, purified, located, repeated) if repeated else located):
        if row is not None:
            entries.setdefault(row, []).append(at)
    leaks = leaked_rows(table, entries.values())
    has_votes = any(len(set(own) - leaks) > 1 for own in entries.values())
    column = next((name for name in table.extra if has_votes and headers.plain(name) in headers.ANNOTATOR), None)
    own_name = OWN_NUMBER if column and "".join(table.extra[column]).replace("-", "").isdecimal() else OWN_NAME
    edits, overruled = RowEdits(removed=set(leaks), annotator_column=column), 0
    for row, own in entries.items():
        label, own = labels.get(purified.ids[row]), [at for at in own if at not in leaks]
        if purified.ids[row] in repeated:  # one label by id cannot serve several rows
            label = purified.labels[row] if purified.actions[row] != "review" or row in purified.relabelled else None
        if purified.actions[row] == "drop":
            edits.removed.update(own)
        elif not label or label == purified.given_labels[row]:
            continue
        elif column is None:
            edits.labels.update(dict.fromkeys(own, label))
        else:
            # An annotator is never made to say something else. The votes against the new label go.
            kept = [at for at in own if _agrees(table.labels[at], label, purified.given_labels[row])]
            if not kept:
                kept, edits.labels[own[0]], edits.annotators[own[0]] = own[:1], label, own_name
            edits.removed.update(set(own).difference(kept))
            overruled += 1
    if overruled:
        reporter.note(f"For {overruled:,} relabelled images, the copy of {table.path} lacks the overruled votes.")
    return edits


def _agrees(vote: str, label: str, given: str) -> bool:
    """A change from `Cardigan` to `cardigan` shows that case tells these classes apart."""
    return vote == label or (same_class(vote, label) and not same_class(given, label))


def _one_to_one(table: Table, purified: Purified, located: list[int | None], repeated: set[str]) -> list[int | None]:
    """Outside embeddings have a row for each repeat of an id. Those of one split pair off with the table's in order."""
    ours = purified.listing.splits or [""] * len(purified.ids)
    theirs = splits.find_splits(table.extra, None) or [""] * len(table.ids)
    waiting: dict[tuple[str, str], list[int]] = {}
    for row in reversed(range(len(ours))):
        if purified.ids[row] in repeated:
            waiting.setdefault((purified.ids[row], ours[row]), []).append(row)
    return [
        (rows.pop() if (rows := waiting.get(key)) else None) if key[0] in repeated else row
        for key, row in zip(zip(table.ids, theirs, strict=True), located, strict=True)
    ]
