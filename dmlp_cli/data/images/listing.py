"""Which images a data set has, and their given labels: from class folders, or a folder and a table."""

import os
from dataclasses import dataclass, field
from pathlib import Path

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.data.tables.table import Table
from dmlp_cli.errors import DmlpError, listed, some_of
from dmlp_cli.progress import Reporter

SPLIT_NAMES = frozenset(["train", "training", "val", "valid", "validation", "test", "testing"])
CLUTTER = frozenset(["__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN"])


@dataclass(frozen=True)
class Listing:
    """One entry for each row. `files` are relative to the image folder, and blank where there is none."""

    ids: list[str]
    labels: list[str]
    files: list[str] | None = None
    extra: dict[str, list[str]] = field(default_factory=dict)
    problems: dict[int, str] = field(default_factory=dict)
    """Why a row's image is missing or unreadable, by row number."""

    def __len__(self) -> int:
        return len(self.ids)


def list_images(folder: Path, table: Table | None, reporter: Reporter) -> Listing:
    files = find_images(folder)
    if table is not None:
        return _from_table(folder, files, table, reporter)
    labels = labels_from_folders(files)
    names = sorted(set(labels) - {""})
    if names and all(name.lower() in SPLIT_NAMES for name in names):
        raise DmlpError(
            f"{folder} holds splits ({some_of(names)}), not classes. Pass one, such as {folder / names[0]}."
        )
    return Listing(files, labels, files)


def labels_from_folders(files: list[str]) -> list[str]:
    return [file.partition("/")[0].strip() if "/" in file else "" for file in files]


def find_images(folder: Path) -> list[str]:
    """Sorted paths, relative to the folder. Hidden files and folders are passed over."""
    if not folder.is_dir():
        raise DmlpError(f"There is no folder {folder}. Check the path.")
    found: list[str] = []

    def walk(place: str, prefix: str, above: frozenset[str]) -> None:
        if (real := os.path.realpath(place)) in above:  # a link back up the tree
            return
        for entry in os.scandir(place):
            if entry.name.startswith(".") or entry.name in CLUTTER:
                continue
            if entry.is_dir():
                walk(entry.path, f"{prefix}{entry.name}/", above | {real})
            elif has_image_suffix(entry.name):
                found.append(prefix + entry.name)

    walk(str(folder), "", frozenset())
    if not found:
        raise DmlpError(f"{folder} holds no images (.jpg, .png, .webp, .tif and the like). Check the path.")
    return sorted(found)


def merge_repeats(table: Table, keys: list[int | str], reporter: Reporter) -> dict[int | str, tuple[int, str]]:
    """The first table index and the label for each key. Labels that conflict cancel out, leaving a blank."""
    merged: dict[int | str, tuple[int, str]] = {}
    conflicts: dict[int | str, int] = {}
    for index, (key, label) in enumerate(zip(keys, table.labels, strict=True)):
        first, earlier = merged.setdefault(key, (index, label))
        if first != index and label and key not in conflicts:
            if earlier and not same_class(earlier, label):
                conflicts[key] = index
            merged[key] = (first, "" if key in conflicts else earlier or label)
    if len(merged) < len(keys):
        reporter.warn(f"{table.path} repeats ids on {len(keys) - len(merged):,} rows. Each image counts once.")
    if conflicts:
        first = next(iter(conflicts.values()))
        reporter.warn(
            f"{len(conflicts):,} ids have conflicting labels and count as unlabelled. "
            f"The first is {table.ids[first]!r} ({table.where(first)})."
        )
    return merged


def _from_table(folder: Path, files: list[str], table: Table, reporter: Reporter) -> Listing:
    located = IdIndex(files, folder_name=folder.resolve().name).locate(table)
    found = set(located) - {None}
    if not found:
        raise DmlpError(
            f"No id in {table.path} names an image in {folder}: ids look like {table.ids[0]!r} and images like "
            f"{files[0]!r}. Check the folder, or choose another column with --id-column."
        )
    if len(found) < len(files):
        reporter.warn(f"{len(files) - len(found):,} images in {folder} are not in {table.path} and are left out.")
    keys: list[int | str] = [name if at is None else at for name, at in zip(table.ids, located, strict=True)]
    merged = merge_repeats(table, keys, reporter)
    kept = [index for index, _ in merged.values()]
    return Listing(
        ids=[table.ids[index] for index in kept],
        labels=[label for _, label in merged.values()],
        files=[files[key] if isinstance(key, int) else "" for key in merged],
        extra={name: [column[index] for index in kept] for name, column in table.extra.items()},
        problems={row: "no such image" for row, key in enumerate(merged) if isinstance(key, str)},
    )


def stat_files(folder: Path, files: list[str]) -> list[tuple[int, int] | None]:
    """Sizes and modification times, which stand for the files' contents in a fingerprint."""

    def stat(file: str) -> tuple[int, int] | None:
        try:
            status = os.stat(f"{folder}/{file}")
        except OSError:
            return None
        return status.st_size, status.st_mtime_ns

    return list(map(stat, files))


def file_sizes(folder: Path, files: list[str]) -> list[int | None]:
    """For a fingerprint that must survive a move of the images, which changes their times."""
    return [stat[0] if stat else None for stat in stat_files(folder, files)]


def warn_of_problems(listing: Listing, reporter: Reporter) -> dict[str, str]:
    skipped = {listing.ids[row]: reason for row, reason in listing.problems.items()}
    if skipped:
        lines = [f"{name}: {reason}" for name, reason in skipped.items()]
        reporter.warn(listed(f"{len(skipped):,} images are missing or unreadable, and are skipped:", lines))
    return skipped
