"""A table in each split's folder, as Hugging Face and Roboflow write them."""

import posixpath
from dataclasses import replace
from pathlib import Path

from dmlp_cli.data import hub, splits
from dmlp_cli.data.images.sources import Folder
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.data.tables import headers
from dmlp_cli.data.tables.grid import Grid
from dmlp_cli.data.tables.label_column import Labelled, check_label_column, stacked
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions

NAMES = ("metadata.csv", "metadata.jsonl", "metadata.parquet", "_classes.csv")
FILE_NAME = "filename"


def tables_in(folder: Folder) -> list[str]:
    """Their paths in the folder. Where some lie with images, the others are copies, such as an export's."""
    found = [file for file in folder.every_file if file.endswith(NAMES) and posixpath.basename(file) in NAMES]
    with_images = {posixpath.dirname(file) + "/" for file in folder.every_file if found and has_image_suffix(file)}
    return [name for name in found if any(each.startswith(_prefix(name)) for each in with_images)] or found


def join_tables(parts: dict[str, Labelled], folder: Path, options: TableOptions) -> Grid:
    """One grid, with the ids first, as paths from `folder`, and then the labels."""
    if not parts:
        raise DmlpError(f"{folder} holds no table called {', '.join(NAMES)}. Pass the table's own path.")
    for name, other in zip(parts, list(parts)[1:], strict=False):
        if _prefix(name) == _prefix(other):
            raise DmlpError(f"{folder / name} and {folder / other} could both hold the labels. Move one away.")
    check_label_column(list(parts.values()), folder, options)
    ids, others = [], []
    for name, (grid, label_at, _) in parts.items():
        named = replace(options, id_column=options.id_column or FILE_NAME)
        id_at = headers.choose(grid.header, "id", named, folder / name)
        ids += _from_folder(grid.columns[id_at], _prefix(name), folder)
        columns = {header: grid.columns[at] for at, header in enumerate(grid.header) if at not in (id_at, label_at)}
        others.append((len(grid.row_numbers), columns))
    labels, extra = [label for part in parts.values() for label in part.labels], stacked(others)
    split_of = hub.splits_of(parts)
    column = [split_of[name] for name, part in parts.items() for _ in part.grid.row_numbers]
    # Folders alone do not make a split of `ood`. A class that is called `train` stays a class.
    if len(set(column)) > 1 and set(column).isdisjoint(set(labels) - {""}) and not splits.find_splits(extra, ids):
        extra = splits.with_splits(extra, splits.find_splits({splits.SPLIT: column}, None))
    header = [options.id_column or "file_name", options.label_column or "label", *extra]
    return Grid(header, [ids, labels, *extra.values()], [n for part in parts.values() for n in part.grid.row_numbers])


def _prefix(name: str) -> str:
    return name.removesuffix(posixpath.basename(name))


def _from_folder(ids: list[str], prefix: str, folder: Path) -> list[str]:
    """Names start at the table's own folder, unless they plainly start with that folder."""
    if ids and all(name.startswith(prefix) for name in ids) and not (folder / prefix / ids[0]).exists():
        return ids
    return [name and posixpath.join(prefix, name) for name in ids]
