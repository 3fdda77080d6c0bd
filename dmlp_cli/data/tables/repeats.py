"""An id that a table repeats has several opinions, which count as votes."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from dmlp_cli.data import splits
from dmlp_cli.data.tables.headers import ANNOTATOR
from dmlp_cli.data.tables.table import Table
from dmlp_cli.progress import Reporter


class Vote(NamedTuple):
    row: int
    label: str
    annotator: str
    """Blank if unknown."""


class Merged(NamedTuple):
    """A row for each key, in the order of their first appearance."""

    first: dict[int | str, int]
    """Each key's first place in the table, leaks aside."""
    labels: list[str]
    votes: list[Vote]


def annotators_of(table: Table) -> list[str]:
    return table.column(*ANNOTATOR) or [""] * len(table.ids)


def leaked_rows(table: Table, images: Iterable[list[int]]) -> set[int]:
    """The training rows of images that are also held out. `images` has the rows of each."""
    repeats = [rows for rows in images if len(rows) > 1]
    if not repeats or not (column := splits.find_splits(table.extra, None)):
        return set()
    held = set(splits.held_out_names(column))
    # Where training rows say so, a blank beside `test` is only a cell that was not filled in twice.
    training = set(column) - held - {""} or {""}
    return {at for rows in repeats if any(column[at] in held for at in rows) for at in rows if column[at] in training}


def merge_repeats(table: Table, keys: Sequence[int | str], reporter: Reporter) -> Merged:
    first: dict[int | str, int] = {}
    repeats: dict[int | str, list[int]] = {}
    for index, key in enumerate(keys):
        if (earlier := first.setdefault(key, index)) != index:
            repeats.setdefault(key, [earlier]).append(index)
    if leaks := leaked_rows(table, repeats.values()):
        reporter.warn(
            f"{table.where(min(leaks))}: {table.ids[min(leaks)]!r} is also in a held-out split. It stays held out, and "
            f"{len(leaks):,} such training rows are left out as leaks."
        )
        repeats = {key: [at for at in rows if at not in leaks] for key, rows in repeats.items()}
    if repeats:
        column = splits.find_splits(table.extra, None) or [""] * len(keys)
        first |= {key: min(rows, key=lambda at: not column[at]) for key, rows in repeats.items()}
        repeats = {key: rows for key, rows in repeats.items() if len(rows) > 1}
    labels, votes, annotators = [table.labels[index] for index in first.values()], [], annotators_of(table)
    for row, key in enumerate(first) if repeats else ():
        if own := [Vote(row, table.labels[at], annotators[at]) for at in repeats.get(key, ()) if table.labels[at]]:
            labels[row] = Counter(vote.label for vote in own).most_common(1)[0][0]
            votes += own
    if repeats:
        reporter.note(f"{table.path} names {len(repeats):,} images more than once. Their labels count as votes.")
    return Merged(first, labels, votes)
