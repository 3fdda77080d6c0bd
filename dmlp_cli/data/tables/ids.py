"""Find rows by id, however a table spells the path."""

import posixpath
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property

from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.id_column import naming_column
from dmlp_cli.data.tables.table import Table
from dmlp_cli.errors import DmlpError


class IdIndex:
    """An exact match wins. Looser spellings count only where they point to one id."""

    def __init__(
        self,
        ids: Sequence[str],
        files: Sequence[str] | None = None,
        folder_name: str = "",
        columns: Mapping[str, list[str]] | None = None,
    ) -> None:
        """`columns` are the rows' other columns, by which another table may name them too."""
        self.ids, self.files, self.folder_name, self.columns = ids, files, folder_name, columns or {}
        self._carried: dict[str, dict[str, list[int]]] = {}
        self.exact = dict(zip(reversed(ids), range(len(ids) - 1, -1, -1), strict=True))

    def settled(self, table: Table) -> Table:
        """The table with, as its ids, the column that names these rows."""
        if not table.other_ids:
            return table
        columns = {table.headers[0]: table.ids} | {name: table.extra[name] for name in table.other_ids}
        return table.with_ids_from(naming_column(columns, self.matches_in, self.ids, table.path))

    def locate(self, table: Table) -> list[int | None]:
        """The first row with each of the table's ids, or None."""
        table = self.settled(table)
        rows = list(map(self.exact.get, table.ids))
        for index in [index for index, row in enumerate(rows) if row is None]:
            found = self.matches_in(table.headers[0], table.ids[index])
            if len(found) > 1:
                first, second = (self.ids[row] for row in sorted(found)[:2])
                raise DmlpError(
                    f"{table.where(index)}: the id {table.ids[index]!r} could be {first!r} or {second!r}. "
                    "Write it in full."
                )
            rows[index] = found[0] if found else None
        return rows

    def require(self, table: Table, what: str, remedy: str, indices: Iterable[int] | None = None) -> dict[int, int]:
        """Rows for the table's entries. Those at `indices` (all, by default) must not be missing."""
        located = self.locate(table := self.settled(table))
        wanted = range(len(located)) if indices is None else list(indices)
        if missing := [index for index in wanted if located[index] is None]:
            others = f" (nor are {len(missing) - 1:,} more)" if len(missing) > 1 else ""
            raise DmlpError(
                f"{table.where(missing[0])}: the id {table.ids[missing[0]]!r} is not in {what}{others}, "
                f"where ids look like {self.ids[0]!r}. {remedy}"
            )
        return {index: row for index, row in enumerate(located) if row is not None}

    def matches(self, name: str) -> list[int]:
        if name in self.exact:
            return [self.exact[name]]
        name = _tidy(name)
        # A path that starts above the image folder, such as data/photos/1.jpg.
        inside = f"/{name}".rpartition(f"/{self.folder_name}/")[2] if self.folder_name else name
        for spelling in (name, inside):
            if found := self._whole.get(spelling) or self._shortened.get(spelling) or self._whole.get(_stem(spelling)):
                return found
        return [] if "/" in name else self._uploaded.get(name, [])

    def matches_in(self, header: str, name: str) -> list[int]:
        """A column that these rows carry means the same in any table: under `id`, 7 is that row and not `7.png`."""
        if header not in self._carried:
            plain, self._carried[header] = headers.plain(header), {}
            for row, cell in enumerate(headers.named(self.columns, f"{plain}original", plain) or ()):
                self._carried[header].setdefault(cell, []).append(row)
        if name in self.exact or not (carried := self._carried[header]):
            return self.matches(name)
        return carried.get(name) or (self.matches(name) if has_image_suffix(name) else [])

    @cached_property
    def _whole(self) -> dict[str, list[int]]:
        table: dict[str, list[int]] = {}
        for name, row in self.exact.items():
            for spelling in {_tidy(name), _tidy(self.files[row] or name if self.files else name)}:
                table.setdefault(spelling, []).append(row)
        return table

    @cached_property
    def _shortened(self) -> dict[str, list[int]]:
        table: dict[str, list[int]] = {}
        for name, rows in self._whole.items():
            base = name.rpartition("/")[2]
            for spelling in {_stem(name), base, _stem(base)}:
                found = table.setdefault(spelling, [])
                if len(found) < 2:
                    found.extend(row for row in rows if row not in found)
        return table

    @cached_property
    def _uploaded(self) -> dict[str, list[int]]:
        """Names as Label Studio rewrites them on upload: underscores for spaces, and no punctuation."""
        table: dict[str, list[int]] = {}
        for name, rows in self._whole.items():
            found = table.setdefault(re.sub(r"[^-\w.]", "", name.rpartition("/")[2].replace(" ", "_")), [])
            found.extend(row for row in rows if row not in found and len(found) < 2)
        return table


def _tidy(name: str) -> str:
    name = posixpath.normpath(unicodedata.normalize("NFC", name.strip()).replace("\\", "/"))
    stem = _stem(name)
    return stem + name[len(stem) :].lower()


def _stem(name: str) -> str:
    return name.rpartition(".")[0] if has_image_suffix(name) else name
