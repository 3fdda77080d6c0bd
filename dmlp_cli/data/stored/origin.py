"""The user's label table, as a stored file remembers it."""

import os
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from dmlp_cli.data.stored.writing import digest
from dmlp_cli.data.tables.table import Table, read_table
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class TableRecord:
    path: Path
    digest: str
    options: TableOptions

    @classmethod
    def of(cls, path: Path, options: TableOptions) -> "TableRecord":
        """Take it before reading the table, so that an edit made meanwhile shows as a change."""
        return cls(Path(os.path.abspath(path)), digest(path) if path.is_file() else "", options)

    def naming_only_columns_of(self, table: Table) -> "TableRecord":
        """The flags may have been about another table of the same command."""
        id_column, label_column = (
            header if asked else None
            for header, asked in zip(table.headers, (self.options.id_column, self.options.label_column), strict=True)
        )
        return replace(self, options=replace(self.options, id_column=id_column, label_column=label_column))

    @classmethod
    def from_json(cls, stored: dict[str, Any] | None) -> "TableRecord | None":
        return cls(Path(stored["path"]), stored["digest"], TableOptions(**stored["options"])) if stored else None

    def to_json(self) -> dict[str, Any]:
        return asdict(self) | {"path": str(self.path)}

    def has_changed(self) -> bool:
        return self.path.is_file() and digest(self.path) != self.digest

    def read(self, reporter: Reporter) -> Table:
        return read_table(self.path, self.options, reporter)
