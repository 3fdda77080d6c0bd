"""An id that a table repeats has several opinions, which count as votes."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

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
    """Each key's first place in the table."""
    labels: list[str]
    votes: list[Vote]


def annotators_of(table: Table) -> list[str]:
    return table.column(*ANNOTATOR) or [""] * len(table.ids)


def merge_repeats(table: Table, keys: Sequence[int | str], reporter: Reporter) -> Merged:
    first: dict[int | str, int] = {}
    repeats: dict[int | str, list[int]] = {}
    for index, key in enumerate(keys):
        if (earlier := first.setdefault(key, index)) != index:
            repeats.setdefault(key, [earlier]).append(index)
    labels, votes, annotators = [table.labels[index] for index in first.values()], [], annotators_of(table)
    for row, key in enumerate(first) if repeats else ():
        if own := [Vote(row, table.labels[at], annotators[at]) for at in repeats.get(key, ()) if table.labels[at]]:
            labels[row] = Counter(vote.label for vote in own).most_common(1)[0][0]
            votes += own
    if repeats:
        reporter.note(f"{table.path} names {len(repeats):,} images more than once. Their labels count as votes.")
    return Merged(first, labels, votes)
