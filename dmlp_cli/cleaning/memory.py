"""What a purified folder remembers of people's decisions: verdicts.csv, and any edits to labels.csv."""

from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from dmlp_cli.cleaning.inputs import Inputs
from dmlp_cli.data.classes import Classes, same_class
from dmlp_cli.data.matching import edited_classes
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.stored.purified import LABELS, SOFT_LABELS, SUMMARY, Purified, read_purified
from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.verdicts import Verdict, overruled, without_bias
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter, Silent

FEWEST_TO_TELL_APART = 3


@dataclass
class Memory:
    file: VerdictFile
    unsaved: dict[str, Entry]
    """Edits and rejections that are not in the file yet."""
    holds_every_edit: bool = False
    """Whether nothing is lost if an edited labels.csv is replaced."""

    @classmethod
    def of(
        cls, folder: Path, inputs: Inputs, encoding: str | None, only_rejections: bool, reporter: Reporter
    ) -> "Memory":
        memory, path = cls(VerdictFile(folder, encoding, reporter), {}), folder / LABELS
        if path.is_file() and (folder / SUMMARY).is_file() and not writing.is_as_written(path):
            with suppress(*[DmlpError] * only_rejections):  # a damaged table may be overwritten
                memory._take_edits(read_purified(folder, encoding), inputs, only_rejections)
        listing = inputs.data.listing
        for row, verdict in inputs.verdicts.items():
            if verdict.is_rejection and not memory._decided(listing.ids[row]):
                memory.unsaved[listing.ids[row]] = Entry(replace(verdict, fair=False), listing.labels[row])
        return memory

    @property
    def entries(self) -> dict[str, Entry]:
        return self.file.entries | self.unsaved

    def is_about(self, data: FeatureSet) -> bool:
        """False if its labels are of other classes, as when two label sets share their images."""
        named = [entry.given_label for entry in self.entries.values() if entry.given_label and entry.verdict.label]
        if len(named) < FEWEST_TO_TELL_APART or not any(data.listing.labels):
            return True
        known = list(set(data.listing.labels) - {""})
        return 2 * int((Classes.extending(known, named).codes(named) < len(known)).sum()) >= len(named)

    def added_to(self, inputs: Inputs, reporter: Reporter) -> Inputs:
        """These verdicts outrank those of tables, which may be older."""
        data, entries = inputs.data, self.entries
        found = {name: rows[0] for name in entries if len(rows := data.index.matches(name)) == 1}
        if absent := [name for name in entries if name not in found and not entries[name].verdict.is_blank]:
            reporter.note(f"{self.file.path} has {len(absent):,} verdicts on images that are not here. They are kept.")
        own = without_bias([(row, entries[name].verdict) for name, row in found.items()], data)
        if clashes := [row for row in own if row in inputs.verdicts and not own[row].agrees_with(inputs.verdicts[row])]:
            reporter.warn(
                f"{self.file.path} overrules --val on {some_of([data.listing.ids[row] for row in clashes])}. "
                "To change those verdicts, use dmlp review or delete their rows there."
            )
        return replace(inputs, verdicts=overruled(inputs.verdicts, own))

    def save(self) -> None:
        self.file.record(self.unsaved)
        self.unsaved = {}

    def _decided(self, name: str) -> bool:
        entry = self.unsaved.get(name) or self.file.entries.get(name)
        return entry is not None and not entry.verdict.is_blank

    def _take_edits(self, purified: Purified, inputs: Inputs, only_rejections: bool) -> None:
        for row in sorted(purified.edited):
            name, label, action = purified.ids[row], purified.labels[row], purified.actions[row]
            is_fair = name in self.file.entries and self.file.entries[name].verdict.fair
            if action == "drop":
                self.unsaved[name] = Entry(Verdict("", is_fair, "drop"), purified.given_labels[row])
            elif not only_rejections and _is_a_verdict(purified, row):
                kept = "keep" if "leak" in purified.reasons[row].split() else "trusted"
                self.unsaved[name] = Entry(Verdict(label, is_fair, kept), purified.given_labels[row])
        if not only_rejections:
            edited_classes(purified, self.file.path.parent, False, inputs.confirmed, Silent())
            is_all_taken = len(self.unsaved) == len({purified.ids[row] for row in purified.edited})
            self.holds_every_edit = is_all_taken and _has_no_other_edits(purified, self.file.path.parent, inputs.data)


def _is_a_verdict(purified: Purified, row: int) -> bool:
    """Marking a row for review, or as skipped, says nothing about its class."""
    label, action = purified.labels[row], purified.actions[row]
    return bool(label) and action != "skipped" and (action != "review" or row in purified.relabelled)


def _has_no_other_edits(purified: Purified, folder: Path, data: FeatureSet) -> bool:
    """No row is missing or new, and the user's own columns hold what their table does."""
    stored = formats.read_tensors(folder / SOFT_LABELS)
    if "ids" not in stored or sorted(formats.unpack(stored["ids"])) != sorted(purified.ids):
        return False
    rows, own = list(map(data.index.exact.get, purified.ids)), [*data.listing.extra.values(), data.listing.splits]

    def is_carried(cells: list[str], column: list[str]) -> bool:
        return all(row is None or same_class(cell, column[row]) for cell, row in zip(cells, rows, strict=True))

    return all(any(is_carried(cells, each) for each in own if each) for cells in purified.extra.values() if any(cells))
