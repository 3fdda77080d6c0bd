"""Which images a data set has, and their given labels: from class folders, shards, or either and a table."""

import posixpath
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path

from dmlp_cli.data import hub, splits
from dmlp_cli.data.images.class_level import LEVEL, folder_labels
from dmlp_cli.data.images.crops import Region
from dmlp_cli.data.images.shard_labels import read_shard_labels
from dmlp_cli.data.images.sources import Folder, Images, Shards
from dmlp_cli.data.splits import with_splits
from dmlp_cli.data.tables import headers, split_tables
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.repeats import Merged, Vote, merge_repeats
from dmlp_cli.data.tables.table import Table, read_split_tables, read_table
from dmlp_cli.errors import DmlpError, listed, some_of
from dmlp_cli.progress import Reporter, Silent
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

    @property
    def has_boxes(self) -> bool:
        return bool(self.files and Region.parse(self.files[0]))

    @cached_property
    def splits(self) -> list[str] | None:
        return splits.find_splits(self.extra, self.files)

    def labelled_as(self, other: Listing, rows: Sequence[int | None]) -> Listing:
        """With the labels, votes and columns of these rows of `other`, and blanks for None."""

        def taken(column: list[str]) -> list[str]:
            return ["" if row is None else column[row] for row in rows]

        own_row = {row: own for own, row in enumerate(rows)} if other.votes else {}
        votes = [vote._replace(row=own_row[vote.row]) for vote in other.votes if vote.row in own_row]
        extra = {name: taken(column) for name, column in other.extra.items()}
        return replace(self, labels=taken(other.labels), extra=extra, votes=votes)


def list_images(
    images: Folder | Shards, table: Table | None, reporter: Reporter, options: TableOptions = TableOptions()
) -> Listing:
    """Without a table, `options` are for the columns of shards or of the folder's own tables, or name a level."""
    if isinstance(images, Shards):
        hub.check_one_configuration(images.shards, images.place)
        if table is not None:
            return with_shard_splits(listing_of_table(table, images.files, images.place, reporter), images)
        table = read_shard_labels(images, options).table
        if table.extra and not any(table.labels):
            reporter.warn(
                f"{images.place} has no labels. If one of {some_of(list(table.extra))} holds them, pass --label-column."
            )
        return with_shard_splits(Listing(images.files, table.labels, images.files, table.extra), images)
    if table is None and has_own_tables(images, options, Silent()):
        table = read_table(images.place, options, reporter)
    if table is not None:
        return listing_of_table(table, files_for(table, images), images.place, reporter)
    if masks := images.masks:
        reporter.note(f"{len(masks):,} masks, such as {min(masks)!r}, are left out.")
    labels = folder_labels(images.files, images.place, options.label_column, reporter)
    return Listing(images.files, labels, images.files)


def has_own_tables(images: Folder | Shards, options: TableOptions, reporter: Reporter) -> bool:
    """Whether the labels are in tables among the images. Class folders yield only to tables of the usual form."""
    if isinstance(images, Shards) or LEVEL.fullmatch(options.label_column or ""):
        return False
    if not (names := split_tables.tables_in(images)):
        return False
    first, has_classes = images.place / names[0], len(set(splits.class_folders(images.files)) - {""}) > 1
    try:
        parts = read_split_tables(images.place, options).values()
    except DmlpError as error:
        way_out = " To take the classes from the folders, pass --label-column folder_1." * has_classes
        raise DmlpError(f"{error}{way_out}") from error
    is_usual = all(split_tables.FILE_NAME in map(headers.plain, part.grid.header) for part in parts)
    is_labelled = any(part.label_at is not None for part in parts)
    if options.label_column or (is_labelled and (is_usual or options.id_column or not has_classes)):
        hub.check_one_configuration(names, images.place)
        reporter.note(f"The labels are read from {some_of(names)} in {images.place}.")
        return True
    if not has_classes:
        reporter.warn(f"{first} has no column recognised as the label. If one holds them, pass --label-column.")
    return False


def files_for(table: Table, images: Images) -> list[str]:
    """The images, and any file that looks like a mask but that the table names."""
    if not isinstance(images, Folder) or not images.masks:
        return images.files
    columns = (table.extra[name] for name in table.other_ids if headers.plain(name) in headers.USUAL["id"])
    named = set(table.ids).union(*columns).difference(map(posixpath.basename, images.files))
    return images.files + sorted(mask for mask in images.masks if {mask, posixpath.basename(mask)} & named)


def with_shard_splits(listing: Listing, images: Images | None) -> Listing:
    """Shards are named for their splits, as in `train-00000-of-00002.parquet`. A column outranks that."""
    if not isinstance(images, Shards) or splits.find_splits(listing.extra, None):
        return listing
    of_shard = hub.splits_of(images.shards)
    column = [of_shard[images.rows[file][0]] if images.has(file) else "" for file in listing.files or ()]
    found = splits.find_splits({splits.SPLIT: column}, None) if len(set(column)) > 1 else None
    return replace(listing, extra=with_splits(listing.extra, found))


def listing_of_merged(table: Table, merged: Merged) -> Listing:
    kept = list(merged.first.values())
    extra = {name: [column[index] for index in kept] for name, column in table.extra.items()}
    return Listing([table.ids[index] for index in kept], merged.labels, None, extra, votes=merged.votes)


def listing_of_table(
    table: Table, files: list[str], folder: Path, reporter: Reporter, warn_of_others: bool = True
) -> Listing:
    index = IdIndex(files, folder_name=folder.resolve().name)
    located = index.locate(table := index.settled(table))
    found = set(located) - {None}
    if not found:
        raise DmlpError(
            f"No id in {table.path} names an image in {folder}: ids look like {table.ids[0]!r} and images like "
            f"{files[0]!r}. Check the folder, or choose another column with --id-column."
        )
    if warn_of_others and len(found) < len(files):
        first = next(file for at, file in enumerate(files) if at not in found)
        tables = "its tables" if table.path.is_dir() else table.path
        reporter.warn(
            f"{len(files) - len(found):,} images in {folder} are not in {tables} and are left out, such as {first!r}."
        )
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
