"""What is to change in a copy of a user's table, in terms that suit every file format."""

from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from dmlp_cli.data.classes import Classes, same_class
from dmlp_cli.data.tables import headers, label_studio_export
from dmlp_cli.data.tables.grid import Grid, Row
from dmlp_cli.data.tables.one_hot import merge_class_columns
from dmlp_cli.data.tables.table import read_grid
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class Edits:
    source: Path
    options: TableOptions
    grid: Grid
    columns: list[int]
    """The label's column, or the one for each class."""
    changes: dict[int, int | str]
    """By kept row: another row whose label cells it takes, which keeps their type and spelling, or the new label."""
    removed: frozenset[int]

    def places(self, rows: Iterable[Row]) -> list[int]:
        """Where the file has each of the grid's columns. A table without a header has lost its empty ones."""
        numbers, width = set(self.grid.row_numbers), len(self.grid.columns)
        filled = {at for number, cells in rows if number in numbers for at, cell in enumerate(cells) if cell.strip()}
        return sorted(filled) if len(filled) == width else list(range(width))


def plan(source: Path, options: TableOptions, labels: Mapping[int, str], removed: Collection[int]) -> Edits:
    grid, removed = read_grid(source, options), frozenset(removed)
    if label_studio_export.is_export(grid):
        raise DmlpError(f"{source} is Label Studio's export, which is not written back. Use --format label-studio.")
    merged = merge_class_columns(grid, source, options)
    label_at = headers.choose(merged.header, "label", options, source)
    carried = set(map(id, merged.columns))
    columns = (
        [label_at] if merged is grid else [at for at, cells in enumerate(grid.columns) if id(cells) not in carried]
    )
    present = merged.columns[label_at]
    untouched = {cell for row, cell in enumerate(present) if row not in labels and row not in removed}
    spells = _spelling_test(set(labels.values()), untouched)
    changed = {row: label for row, label in labels.items() if row not in removed and not spells(present[row], label)}
    donors = dict(zip(reversed(present), range(len(present) - 1, -1, -1), strict=True))
    for label in set(changed.values()) - donors.keys():
        if like := next((cell for cell in donors if spells(cell, label)), None):
            donors[label] = donors[like]
        elif merged is not grid:
            raise DmlpError(f"{source} has a column for each class, and marks no row as {label!r}. Mark one first.")
    changes = {row: donors.get(label, label) for row, label in changed.items()}
    return Edits(source, options, grid, columns, changes, removed)


def _spelling_test(labels: set[str], untouched: set[str]) -> Callable[[str, str], bool]:
    """Whether a cell already means a label. Case counts where the corrected table has a class in each case."""

    @cache
    def spells(cell: str, label: str) -> bool:
        if cell == label or not same_class(cell, label):
            return cell == label
        if len(Classes([cell, label], differ=lambda *names: True)) == 1:  # they differ in spacing or form alone
            return True
        return cell not in untouched and not any(other != label and same_class(other, label) for other in labels)

    return spells
