"""The labels of a shard, or of one split's table. Unlike a table that the user names, it may have none."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.one_hot import merge_class_columns
from dmlp_cli.errors import DmlpError, did_you_mean, some_of
from dmlp_cli.settings import TableOptions

LABEL_WORD = re.compile(r"(?:.*[\W_])?(?:labels?|class|category)(?:[\W_](?:name|id|idx|index))?", re.IGNORECASE)


class Labelled(NamedTuple):
    grid: Grid
    label_at: int | None
    options: TableOptions
    """With which the file is written back through the same column."""

    @property
    def labels(self) -> list[str]:
        return [""] * len(self.grid.row_numbers) if self.label_at is None else self.grid.columns[self.label_at]


def find_labels(grid: Grid, path: Path, options: TableOptions, declared: Sequence[str] = ()) -> Labelled:
    """The column that was asked for, a usual one, one that the file `declared` as classes, or one like `fine_label`."""
    if options.label_column and headers.plain(options.label_column) not in map(headers.plain, grid.header):
        return Labelled(grid, None, options)
    grid = merge_class_columns(grid, path, options)
    if headers.candidates(grid.header, "label", options):
        return Labelled(grid, headers.choose(grid.header, "label", options, path), options)
    names = [name for name in grid.header if name in declared] or list(filter(LABEL_WORD.fullmatch, grid.header))
    if len(names) > 1:
        raise DmlpError(
            f"{path} has several columns that could hold the label: {some_of(names)}. Choose with --label-column."
        )
    if not names:
        return Labelled(grid, None, options)
    return Labelled(grid, grid.header.index(names[0]), replace(options, label_column=names[0]))


def check_label_column(parts: Sequence[Labelled], place: Path, options: TableOptions) -> None:
    """A test split often has no labels, so one file with the column is enough."""
    if (wanted := options.label_column) and all(part.label_at is None for part in parts):
        names = list(dict.fromkeys(name for part in parts for name in part.grid.header))
        raise DmlpError(
            f"{place} has no column {wanted!r}.{did_you_mean(wanted, names)} Its columns are {some_of(names, 20)}. "
            "Check --label-column."
        )


def stacked(parts: Sequence[tuple[int, dict[str, list[str]]]]) -> dict[str, list[str]]:
    """The columns of several files, each given with its number of rows. Blank where a file lacks one."""
    names = dict.fromkeys(name for _, columns in parts for name in columns)
    return {name: [cell for rows, columns in parts for cell in columns.get(name) or [""] * rows] for name in names}
