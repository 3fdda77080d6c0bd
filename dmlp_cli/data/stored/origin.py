"""The user's label table, as a stored file remembers it."""

import hashlib
import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.stored.writing import digest
from dmlp_cli.data.tables.split_tables import tables_in
from dmlp_cli.data.tables.table import Table, read_table
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class TableRecord:
    path: Path
    """The table, or the folder that has one for each split."""
    digest: str
    options: TableOptions

    @classmethod
    def of(cls, path: Path, options: TableOptions) -> TableRecord:
        """Take it before reading the table, so that an edit made meanwhile shows as a change."""
        return cls(Path(os.path.abspath(path)), _digest(path) if path.exists() else "", options)

    def naming_only_columns_of(self, table: Table) -> TableRecord:
        """The flags may have been about another table of the same command."""
        id_column, label_column = (
            header if asked else None
            for header, asked in zip(table.headers, (self.options.id_column, self.options.label_column), strict=True)
        )
        return replace(self, options=replace(self.options, id_column=id_column, label_column=label_column))

    def with_id_column(self, header: str) -> TableRecord:
        return replace(self, options=replace(self.options, id_column=header))

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> TableRecord | None:
        return cls(Path(stored["path"]), stored["digest"], TableOptions(**stored["options"])) if stored else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}

    def has_changed(self) -> bool:
        return self.path.exists() and _digest(self.path) != self.digest

    def read(self, reporter: Reporter) -> Table:
        return read_table(self.path, self.options, reporter)


def _digest(path: Path) -> str:
    if not path.is_dir():
        return digest(path)
    return hashlib.sha256(ascii([(name, digest(path / name)) for name in tables_in(Folder(path))]).encode()).hexdigest()
