"""Find the image that a decision was made on, whatever it is called now."""

from collections import defaultdict, deque
from collections.abc import Callable, Collection, Sequence
from dataclasses import dataclass
from functools import cached_property

from dmlp_cli.data.stored.verdict_file import Entry
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables.ids import IdIndex

# Identical files are told apart by what else they share with the verdict, the most telling first.
CLUES = (("id", "label"), ("top", "name"), ("top", "label"), ("name",), ("label",), ())


@dataclass(frozen=True)
class Finder:
    """The rows of a data set as it is now."""

    index: IdIndex
    digests: Sequence[str]
    """Blank where the content is unknown, as with another tool's embeddings. Such a row goes by its id."""
    given_labels: Sequence[str]
    last_seen: Callable[[], Collection[tuple[str, str]]] = frozenset
    """The ids and digests of the last run."""

    def rows_of(self, entries: Sequence[Entry]) -> list[int | None]:
        """Each entry's row. The entries of one table, or the direct ones, never share an image."""
        rows: list[int | None] = [None] * len(entries)
        alike: dict[tuple[str, str], dict[int, Entry]] = defaultdict(dict)
        for at, entry in enumerate(entries):
            if not entry.digest:
                rows[at] = found[0] if len(found := self.index.matches(entry.id)) == 1 else None
            elif entry.digest in self._rows_with:
                alike[entry.table, entry.digest][at] = entry
            elif (row := self.index.exact.get(entry.id)) is not None and not self.digests[row]:
                rows[at] = row
        for (_, digest), own in alike.items():
            for at, row in self._pair(own, self._rows_with[digest]).items():
                rows[at] = row
        return rows

    def tied_to(self, row: int, entry: Entry, is_rejected: Callable[[int], bool]) -> Entry:
        """The entry with this row's id and content."""
        digest = self.digests[row]
        copies = self._rows_with[digest] if digest and entry.verdict.is_rejection else []
        kept = sum(not is_rejected(copy) for copy in copies)
        return entry._replace(id=self.index.ids[row], digest=digest or entry.digest, kept_copies=kept)

    @cached_property
    def _rows_with(self) -> dict[str, list[int]]:
        rows = defaultdict(list)
        for row, digest in enumerate(self.digests):
            rows[digest].append(row)
        return dict(rows)

    @cached_property
    def _last_seen(self) -> Collection[tuple[str, str]]:
        return self.last_seen()

    def _pair(self, entries: dict[int, Entry], rows: list[int]) -> dict[int, int]:
        """Entries and rows of one content. A rejected file that is deleted must not take its copies with it."""
        ids = self.index.ids
        by_name = {ids[row]: row for row in rows if self._has_name(row)}
        pairs = {at: by_name[entry.id] for at, entry in entries.items() if entry.id in by_name}
        if len(pairs) == len(entries):
            return pairs
        rejections = {at for at, entry in entries.items() if entry.verdict.is_rejection}
        kept = min((entries[at].kept_copies for at in rejections), default=0)
        to_reject, has_names = len(rows) - kept - len(rejections & pairs.keys()), bool(by_name)
        moved = [row for row in by_name.values() if (ids[row], self.digests[row]) not in self._last_seen]
        for among, clues in [(among, clues) for among in (moved, rows) for clues in CLUES]:
            free: dict[tuple[str, ...], deque[int]] = defaultdict(deque)
            for row in sorted(set(among).difference(pairs.values())):
                free[_values(clues, ids[row], self.given_labels[row], has_names)].append(row)
            for at, entry in entries.items():
                waiting = free[_values(clues, entry.id, entry.given_label, has_names)]
                if waiting and at not in pairs and (to_reject > 0 or at not in rejections):
                    pairs[at], to_reject = waiting.popleft(), to_reject - (at in rejections)
        return pairs

    def _has_name(self, row: int) -> bool:
        """A shard's row may be called after its place, which another image can take."""
        return has_image_suffix((self.index.files or self.index.ids)[row])


def _values(clues: Sequence[str], name: str, label: str, has_name: bool) -> tuple[str, ...]:
    last = name.rpartition("/")[2] if has_name else label
    known = {"id": name, "label": label, "top": name.partition("/")[0], "name": last}
    return tuple(known[clue] for clue in clues)
