"""What a person changed in labels.csv. Each row says how it was written, so a copy of any age can be read."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple
from zlib import crc32

from dmlp_cli.data.classes import same_class


class Written(NamedTuple):
    """A row's action and label before any edit."""

    action: str
    label: str

    @classmethod
    def parse(cls, cell: str) -> Written | None:
        """None if the cell has been changed, as by a search and replace of a class's name."""
        action, _, label = cell.rpartition(":")[0].partition(":")
        return found if str(found := cls(action, label)) == cell else None

    def __str__(self) -> str:
        """No spreadsheet takes this for a number or a date. It ends in a checksum."""
        return f"{self.action}:{self.label}:{crc32(f'{self.action}{self.label}'.encode(errors='replace')) % 1000:03}"


def respellings(
    written: Sequence[Written], labels: Sequence[str], untouched: Sequence[Sequence[str]], confirmed: Collection[str]
) -> dict[str, str]:
    """For each class that a spreadsheet took for a number or a date, what it saved: `1` for `01`, `2-Jan` for `1-2`.

    It changes every cell of the class, also in the `untouched` columns, which a person has no reason to edit.
    """
    rows_of = defaultdict(list)
    for row, (_, label) in enumerate(written):
        rows_of[label].append(row)
    found = {}
    for name, rows in rows_of.items():
        if any(map(str.isdigit, name)) and not any(labels[row] == name for row in rows):
            echoed = Counter(labels[row] for row in rows if any(cells[row] == labels[row] for cells in untouched))
            for saved, count in echoed.most_common(1):
                if saved and saved not in confirmed and 2 * count > len(rows):
                    found[name] = saved
    return found


def meanings_of(saved_as: Mapping[str, str], classes: Collection[str]) -> dict[str, list[str]]:
    """The classes that each respelled cell may stand for."""
    meanings = {saved: [saved] if saved in classes and saved not in saved_as else [] for saved in saved_as.values()}
    for name, saved in saved_as.items():
        meanings[saved].append(name)
    return meanings


def label_meant(was: Written, action: str, label: str, given: str, predicted: str) -> str:
    """`keep` means that the given label stands, and `relabel` that the guess does, unless a label was typed."""
    if action == was.action or not same_class(label, was.label):
        return label
    if action == "keep":
        return given
    return (predicted or label) if action == "relabel" and same_class(label, given) else label
