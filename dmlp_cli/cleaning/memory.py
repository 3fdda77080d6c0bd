"""What a purified folder remembers: the flags of earlier runs, and every verdict, each with its image."""

from collections import defaultdict
from collections.abc import Collection
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from dmlp_cli.cleaning.inputs import Inputs, Loaded, read_again
from dmlp_cli.cleaning.intake import entries_of_table, statements_of, with_edits
from dmlp_cli.cleaning.renamed_classes import absent_classes, renamed_classes
from dmlp_cli.cleaning.request import Request, name_in
from dmlp_cli.cleaning.votes import VotedOn, cast_votes, with_votes
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.following import Finder
from dmlp_cli.data.matching import edited_classes
from dmlp_cli.data.stored import formats, writing
from dmlp_cli.data.stored.feature_file import check_same_encoder
from dmlp_cli.data.stored.purified import LABELS, SUMMARY, Purified, read_purified, read_summary, stored_images
from dmlp_cli.data.stored.verdict_file import Entry, VerdictFile
from dmlp_cli.data.tables.repeats import Vote
from dmlp_cli.data.tables.table import Table
from dmlp_cli.data.verdicts import Verdict, open_outside, overruled, without_bias
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter, Silent

FEWEST_TO_TELL_APART = 3
VOTED_ON = ".dmlp-voted-on.json"


class OtherLabels(DmlpError):
    """The folder holds verdicts about another set of labels."""


class Memory:
    """Nothing is written until `save`, so a run that is refused leaves the folder as it was."""

    def __init__(self, folder: Path, loaded: Loaded, overwrite: bool, reporter: Reporter) -> None:
        self.folder, self._data, self._summary = folder, loaded.data, None
        self._encoding = loaded.request.tables.encoding
        self.file = VerdictFile(folder, self._encoding, reporter)
        self._edited: Purified | None = None
        self._confirmed = loaded.request.new_classes
        with suppress(*[DmlpError] * overwrite):  # damaged files may be replaced
            self._summary = read_summary(folder) if (folder / SUMMARY).is_file() else None
        # Before version 3 verdicts went by name, so they are about the images that had those names then.
        self._former = self._data.former_digests if self._summary and self._summary["format_version"] < 3 else {}
        earlier = Request.stored_in(folder, self._summary) if self._summary else None
        self._earlier_tables = {name_in(folder, path) for path in earlier.val} if earlier else set()
        if self._summary and (folder / LABELS).is_file() and not writing.is_as_written(folder / LABELS):
            with suppress(*[DmlpError] * overwrite):
                edited = self._last_result(loaded.request.new_classes)
                confirmed = [
                    *loaded.request.new_classes,
                    *(earlier.new_classes if earlier else ()),
                    *self._renamed_before,
                ]
                edited_classes(edited, folder, False, confirmed, Silent())
                self._edited = edited
        if not self._is_about(loaded.request, earlier):
            reporter.note(f"{folder} was made for other data, so its earlier flags are forgotten.")
            earlier = None
        self.request = loaded.request.remembering(earlier, folder, reporter)
        self._tables: dict[str, Table | None] = {}
        self._voted_on: VotedOn = {}
        knows_votes = bool(earlier and earlier.without(self.request.forget, folder).votes)
        self.inputs = self._with_tables(loaded, knows_votes, reporter)
        self._finder = self._finder_of(self.inputs)

    def with_verdicts(self, reporter: Reporter) -> Inputs:
        """A later table outranks an earlier one, and a direct verdict outranks them all, since tables may be older."""
        data, (entries, rows) = self.inputs.data, self._entries(reporter)
        offered: dict[str, list[tuple[int, Verdict]]] = defaultdict(list)
        for entry, row in zip(entries, rows, strict=True):
            if row is not None:
                offered[entry.table].append((row, entry.verdict.renamed(self.renamed)))
        distinct = {row for own in offered.values() for row, verdict in own if verdict.is_distinct}
        direct, verdicts = without_bias(offered.pop("", []), data), dict[int, Verdict]()
        for own in offered.values():
            verdicts = overruled(verdicts, without_bias(own, data))
        if clashes := [row for row in direct if row in verdicts and not direct[row].agrees_with(verdicts[row])]:
            reporter.warn(
                f"{self.file.path} overrules --val on {some_of([data.listing.ids[row] for row in clashes])}. "
                "To change those verdicts, use dmlp review or edit labels.csv."
            )
        verdicts = overruled(verdicts, direct)
        self._report(entries, rows, verdicts, reporter)
        inputs = replace(self.inputs, verdicts=verdicts, direct=direct.keys(), distinct=distinct)
        return inputs.without_verdicts_for(self.request.unlabelled)

    def save(self) -> None:
        self.file.refresh()
        self.file.replace(self._entries(Silent())[0])
        if self._voted_on:
            writing.write_file(self.folder / VOTED_ON, lambda path: writing.write_json(path, self._voted_on))

    def _entries(self, reporter: Reporter) -> tuple[list[Entry], list[int | None]]:
        """The record, with the tables and the edits taken in, and each entry's row."""
        data, finder, by_table = self.inputs.data, self._finder, defaultdict(list)
        for entry in self.file.entries.values():
            by_table[entry.table].append(entry._replace(digest=entry.digest or self._former.get(entry.id, "")))
        # A table that summary.json does not list was never forgotten, as when a run was killed between the two files.
        unlisted = by_table.keys() - {"", *self._tables, *self._earlier_tables}
        entries = [entry for name in by_table if name in unlisted for entry in by_table[name]]
        for name, table in self._tables.items():
            former, own = self._former if name in self._earlier_tables else {}, by_table[name]
            own = own or (table and self._moved_from(table, name, by_table)) or []
            entries += entries_of_table(table, name, own, data, former, reporter) if table else own
        direct = by_table[""]
        entries += with_edits(direct, self._edited, self.renamed, finder, reporter) if self._edited else direct
        rows = finder.rows_of(entries)
        standing = {row: entry.verdict for entry, row in zip(entries, rows, strict=True) if not entry.verdict.is_blank}
        rejected = {row for row, verdict in standing.items() if verdict.is_rejection}
        for at, (entry, row) in enumerate(zip(entries, rows, strict=True)):
            if row is not None:
                given, label = data.listing.labels[row], entry.verdict.renamed(self.renamed).label
                is_settled = not (label and entry.given_label) or same_class(given, label)
                entry = entry._replace(given_label=given) if is_settled else entry
                entries[at] = finder.tied_to(row, entry, rejected.__contains__)
        return entries, rows

    def _moved_from(self, table: Table, name: str, by_table: dict[str, list[Entry]]) -> list[Entry]:
        """The entries of an earlier table that this one is a moved or grown copy of."""
        stated = set(statements_of(table, self.inputs.data))
        for other, entries in by_table.items():
            is_copy = other and entries and all(entry.as_written in stated for entry in entries)
            if is_copy and (len(entries) > 1 or not (self.folder / other).exists()):
                return [entry._replace(table=name) for entry in entries]
        return []

    def _last_result(self, confirmed: Collection[str] = ()) -> Purified:
        found = read_purified(self.folder, self._encoding, confirmed)
        digests = [own or self._former.get(name, "") for name, own in zip(found.ids, found.digests, strict=True)]
        return replace(found, digests=digests)

    def _with_tables(self, loaded: Loaded, knows_votes: bool, reporter: Reporter) -> Inputs:
        """The data with its votes and with trusted images from elsewhere, but with no verdicts yet."""
        request, data, votes = self.request, loaded.data, loaded.votes
        paths = [path for path in request.val if path.resolve() != self.file.path.resolve()]
        tables = {path: loaded.val.get(path) or read_again(path, request, reporter) for path in paths}
        if request.votes and not (votes := votes or read_again(request.votes, request, reporter)):
            raise DmlpError(f"{request.votes} is gone. Restore it, or run dmlp purify --forget votes.")
        outside, outside_verdicts, left = None, dict[int, Verdict](), list(filter(None, tables.values()))
        if request.val_features:
            outside, outside_verdicts = open_outside(request.val_features, left, reporter)
            check_same_encoder(outside, data.encoder, data.matrix.shape[1], str(request.features))
        for path, table in tables.items():
            if table is None or any(table is each for each in left):
                self._tables[name_in(self.folder, path)] = table
        inputs, cast = Inputs(data, {}, request.new_classes, outside, outside_verdicts, loaded.pictures), list[Vote]()
        if votes:
            earlier: VotedOn = {}
            with suppress(DmlpError):
                earlier = formats.read_json(self.folder / VOTED_ON) if knows_votes else {}
            cast, self._voted_on = cast_votes(votes, data, self._finder_of(inputs), earlier, reporter)
        cast = [vote._replace(label=self.renamed.get(vote.label, vote.label)) for vote in cast]
        return replace(inputs, data=with_votes(data, cast)).without_labels(request.unlabelled, reporter)

    def _finder_of(self, inputs: Inputs) -> Finder:
        data = inputs.data
        return Finder(data.index, data.digests, data.listing.labels, lambda: stored_images(self.folder))

    def _is_about(self, request: Request, earlier: Request | None) -> bool:
        """Whether the folder was made for this data set. If not, and its verdicts are nowhere else, it is refused."""
        entries, labels = self.file.entries.values(), self._data.listing.labels
        named = [entry.given_label for entry in entries if entry.given_label and entry.verdict.label]
        named = [self.renamed.get(name, name) for name in named]
        absent = absent_classes(set(named), labels) if len(named) >= FEWEST_TO_TELL_APART and any(labels) else set()
        if 2 * sum(name in absent for name in named) > len(named):
            if any(not (entry.table and (self.folder / entry.table).is_file()) for entry in entries):
                raise OtherLabels(f"The verdicts in {self.folder} are about other classes. Choose another --out.")
            return False
        # Without images to go by, two data sets may well have the same ids.
        pairs = [(request.features, earlier.features), (request.labels, earlier.labels)] if earlier else []
        is_same = any(new and old and new.resolve() == old.resolve() for new, old in pairs)
        return not earlier or is_same or self._data.encoder is not None

    @property
    def _renamed_before(self) -> dict[str, str]:
        return self._summary["inputs"].get("renamed", {}) if self._summary else {}

    @cached_property
    def renamed(self) -> dict[str, str]:
        """Today's name of each class that is gone. Verdicts keep the name that they were given, in case it returns."""
        summary, names = self._summary or {"classes": [], "rows_before": []}, dict[str, str]()
        given = [name for name, rows in zip(summary["classes"], summary["rows_before"], strict=True) if rows]
        gone = absent_classes([*given, *self._renamed_before], self._data.listing.labels) - set(self._confirmed)
        with suppress(DmlpError):
            if gone.intersection(given):
                names = renamed_classes(gone, self._edited or self._last_result(), self._data)
        return {old: names.get(new, new) for old, new in self._renamed_before.items() if old in gone} | names

    def _report(
        self, entries: list[Entry], rows: list[int | None], verdicts: dict[int, Verdict], reporter: Reporter
    ) -> None:
        listing, path = self.inputs.data.listing, self.file.path
        decided = [(row, entry) for row, entry in zip(rows, entries, strict=True) if not entry.verdict.is_blank]
        if absent := [entry.id for row, entry in decided if row is None]:
            reporter.note(
                f"{path} has {len(absent):,} verdicts on images that are gone or were replaced, such as "
                f"{absent[0]!r}. They are kept, in case those images return."
            )
        changed = [
            listing.ids[row]
            for row, entry in dict(decided).items()
            if row is not None
            and listing.labels[row]
            and not same_class(listing.labels[row], self.renamed.get(entry.given_label, entry.given_label))
        ]
        if (decided or listing.votes) and (new := self.renamed.items() - self._renamed_before.items()):
            pairs = ", ".join(f"{old!r} to {name!r}" for old, name in sorted(new))
            reporter.note(f"Verdicts and votes follow the renamed classes: {pairs}.")
        if changed:
            reporter.warn(
                f"The given labels of {some_of(changed)} have changed since people judged those images, and the "
                "verdicts still stand. To change them, use dmlp review or edit labels.csv."
            )
        if self.request.val and not (
            verdicts or self.inputs.outside or absent or any(e.verdict.is_distinct for e in entries)
        ):
            reporter.warn(f"No label is filled in in {', '.join(map(str, self.request.val))}, so no row is trusted.")
