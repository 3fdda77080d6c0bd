"""Which images a data set has, and their given labels: from class folders, shards, or either and a table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dmlp_cli.data import splits
from dmlp_cli.data.images.sources import Images, Shards
from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.one_hot import merge_class_columns
from dmlp_cli.data.tables.repeats import Merged, Vote, merge_repeats
from dmlp_cli.data.tables.table import Table, read_grid, refuse_multiple_labels
from dmlp_cli.errors import DmlpError, listed
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import TableOptions


@dataclass(frozen=True)
class Listing:
    """One entry for each row. `files` are relative to the image folder, and blank where there is none."""

    ids: list[str]
    labels: list[str]
    files: list[str] | None = None
    extra: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)
    """Why a row's image is missing or unreadable, by row number."""
    votes: list[Vote] = field(default_factory=list)
    """Every label of the rows that a table named more than once. Their `labels` entry is the commonest."""

    def __len__(self) -> int:
        return len(self.ids)

    @cached_property
    def splits(self) -> list[str] | None:
        return splits.find_splits(self.extra, self.files)

    def labelled_as(self, other: "Listing", rows: Sequence[int | None]) -> "Listing":
        """With the labels, votes and columns of these rows of `other`, and blanks for None."""

        def taken(column: list[str]) -> list[str]:
            return ["" if row is None else column[row] for row in rows]

        own_row = {row: own for own, row in enumerate(rows)} if other.votes else {}
        votes = [vote._replace(row=own_row[vote.row]) for vote in other.votes if vote.row in own_row]
        extra = {name: taken(column) for name, column in other.extra.items()}
        return replace(self, labels=taken(other.labels), extra=extra, votes=votes)


def list_images(
    images: Images, table: Table | None, reporter: Reporter, options: TableOptions = TableOptions()
) -> Listing:
    """`options` are for the columns of shards."""
    if table is not None:
        return with_shard_splits(listing_of_table(table, images.files, images.place, reporter), images)
    if isinstance(images, Shards):
        return with_shard_splits(_listing_of_shards(images, options), images)
    return Listing(images.files, splits.class_folders(images.files), images.files)


def with_shard_splits(listing: Listing, images: Images | None) -> Listing:
    """Shards are named for their splits, as in `train-00000-of-00002.parquet`. A column outranks that."""
    if not isinstance(images, Shards) or splits.find_splits(listing.extra, None):
        return listing
    of_shard = {path: next(filter(splits.kind_of, re.split(r"[-/.]", path)), "") for path in images.shards}
    column = [of_shard[images.rows[file][0]] if images.has(file) else "" for file in listing.files or ()]
    found = splits.find_splits({splits.SPLIT: column}, None) if len(set(column)) > 1 else None
    return replace(listing, extra=with_splits(listing.extra, found))


def with_splits(extra: dict[str, list[str]], column: list[str] | None) -> dict[str, list[str]]:
    """With these splits as the column `split`. Another column of that name is kept, under a new one."""
    if column is None or extra.get(splits.SPLIT) == column:
        return extra
    others = {
        headers.unused_name(name, extra) if name == splits.SPLIT else name: cells for name, cells in extra.items()
    }
    return {splits.SPLIT: column} | others


def _listing_of_shards(images: Shards, options: TableOptions) -> Listing:
    labels: list[str] = []
    extra: dict[str, list[str]] = {}
    for path, shard in images.shards.items():
        if shard.columns is None:
            grid = read_grid(images.folder / path, options)
        else:
            grid = Grid(list(shard.columns), list(shard.columns.values()), list(range(1, len(shard.names) + 1)))
        grid = merge_class_columns(grid, images.folder / path, options)
        # A shard may have no labels, as a test split often does.
        is_labelled = headers.candidates(grid.header, "label", options) or options.label_column
        label_at = headers.choose(grid.header, "label", options, images.folder / path) if is_labelled else None
        for at, (name, cells) in enumerate(zip(grid.header, grid.columns, strict=True)):
            if at != label_at and cells != shard.names:
                column = extra.setdefault(name, [])
                column += [""] * (len(labels) - len(column)) + cells
        labels += [""] * len(shard.names) if label_at is None else grid.columns[label_at]
    extra = {name: column + [""] * (len(labels) - len(column)) for name, column in extra.items()}
    refuse_multiple_labels(Table(images.place, images.files, labels, [*range(1, len(labels) + 1)], {}, ("", "")))
    return Listing(images.files, labels, images.files, extra)


def listing_of_merged(table: Table, merged: Merged) -> Listing:
    kept = list(merged.first.values())
    extra = {name: [column[index] for index in kept] for name, column in table.extra.items()}
    return Listing([table.ids[index] for index in kept], merged.labels, None, extra, votes=merged.votes)


def listing_of_table(
    table: Table, files: list[str], folder: Path, reporter: Reporter, warn_of_others: bool = True
) -> Listing:
    located = IdIndex(files, folder_name=folder.resolve().name).locate(table)
    found = set(located) - {None}
    if not found:
        raise DmlpError(
            f"No id in {table.path} names an image in {folder}: ids look like {table.ids[0]!r} and images like "
            f"{files[0]!r}. Check the folder, or choose another column with --id-column."
        )
    if warn_of_others and len(found) < len(files):
        reporter.warn(f"{len(files) - len(found):,} images in {folder} are not in {table.path} and are left out.")
    if len(found) == len(located):  # the usual table, with one row for each image
        return Listing(table.ids, table.labels, [files[at] for at in located if at is not None], table.extra)
    keys: list[int | str] = [name if at is None else at for name, at in zip(table.ids, located, strict=True)]
    merged = merge_repeats(table, keys, reporter)
    return replace(
        listing_of_merged(table, merged),
        files=[files[key] if isinstance(key, int) else "" for key in merged.first],
        problems={row: "no such image" for row, key in enumerate(merged.first) if isinstance(key, str)},
    )


def warn_of_problems(listing: Listing, reporter: Reporter) -> dict[str, str]:
    skipped = {listing.ids[row]: reason for row, reason in listing.problems.items()}
    if skipped:
        lines = [f"{name}: {reason}" for name, reason in skipped.items()]
        reporter.warn(listed(f"{len(skipped):,} images are missing or unreadable, and are skipped:", lines))
    return skipped
