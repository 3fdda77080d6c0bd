"""Where a stored data set's images are now."""

import os
from pathlib import Path

from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.images.sources import Boxes, Folder, Images, open_images
from dmlp_cli.data.stored.feature_file import FeatureSet
from dmlp_cli.data.tables.headers import holds_images, other_ids
from dmlp_cli.data.tables.id_column import naming_column
from dmlp_cli.data.tables.ids import IdIndex
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import PathLike, optional_path
from dmlp_cli.progress import Reporter

FILES_PROBED = 64


def locate_images(listing: Listing, recorded: Path | None, override: PathLike | None) -> tuple[Images, list[str]]:
    """The folder that holds a listing's images now, and each row's file in it (blank if it has none)."""
    folder = optional_path(override) or recorded
    if folder is None:
        raise DmlpError(
            "These features were made by another tool, so the images' folder is unknown. Pass it with --images."
        )
    absent = f"The images, such as {listing.ids[0]!r}, are not in {folder}. Pass their folder with --images."
    if not folder.exists():
        raise DmlpError(absent)
    files, plain = listing.files and _confined(listing.files), Folder(folder)
    images: Images = plain
    if files and listing.has_boxes:
        images = Boxes(folder, files)
    elif not (files and all(map(plain.has, _some_of(files)))):
        images = open_images(folder)  # which lists every file, in search of shards
    if files is None:
        present = images.files
        index = IdIndex(present, folder_name=folder.resolve().name)
        names = listing.ids if holds_images(listing.ids) else _file_names(listing, index)
        files = [present[found[0]] if len(found := index.matches(name)) == 1 else "" for name in names]
    if not any(map(images.has, _some_of(files))):
        raise DmlpError(absent)
    return images, files


def _file_names(listing: Listing, index: IdIndex) -> list[str]:
    """The ids of outside embeddings may be row numbers, beside a column of file names."""
    columns = {"id": listing.ids} | {name: listing.extra[name] for name in other_ids(listing.extra) if name != "id"}
    return columns[naming_column(columns, index.matches_in, index.ids, "the label table")]


def _confined(files: list[str]) -> list[str]:
    """An edited id must not lead outside the folder."""
    joined = "\0" + "\0".join(files)
    if not any(sign in joined for sign in ("..", ":", "\0/", "\0\\")):
        return files
    return ["" if os.path.isabs(file) or (".." in file and ".." in Path(file).parts) else file for file in files]


def _some_of(files: list[str]) -> list[str]:
    known = list(filter(None, files))
    return known[:: max(1, len(known) // FILES_PROBED)]


def images_at_hand(data: FeatureSet, override: PathLike | None, reporter: Reporter) -> tuple[Images, list[str]] | None:
    """As `locate_images`, for a page that can do without pictures."""
    if override is None and data.images is None:
        return None
    try:
        return locate_images(data.listing, data.images, override)
    except DmlpError as error:
        if override is not None:
            raise
        reporter.warn(f"{error} Until then, the page shows ids and no pictures.")
        return None
