"""Small steps that several commands share."""

import os
from collections.abc import Sequence
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data.classes import Classes
from dmlp_cli.data.feature_file import FeatureSet
from dmlp_cli.data.ids import IdIndex
from dmlp_cli.data.listing import Listing, find_images
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter

PathLike = str | os.PathLike[str]
PROBLEMS_SHOWN = 10


def optional_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def path_list(paths: PathLike | Sequence[PathLike] | None) -> list[Path]:
    return [Path(paths)] if isinstance(paths, str | os.PathLike) else [Path(path) for path in paths or ()]


def warn_of_problems(listing: Listing, reporter: Reporter) -> dict[str, str]:
    skipped = {listing.ids[row]: reason for row, reason in listing.problems.items()}
    if skipped:
        lines = [f"  {name}: {reason}" for name, reason in list(skipped.items())[:PROBLEMS_SHOWN]]
        lines += ["  (--json lists them all)"] * (len(skipped) > PROBLEMS_SHOWN)
        reporter.warn("\n".join([f"{len(skipped):,} images are missing or unreadable, and are skipped:", *lines]))
    return skipped


def warn_of_spellings(classes: Classes, reporter: Reporter) -> None:
    if classes.respelled:
        pairs = [f"{spelling!r} as {name!r}" for spelling, name in classes.respelled.items()]
        more = f" and {len(pairs) - PROBLEMS_SHOWN:,} more" if len(pairs) > PROBLEMS_SHOWN else ""
        reporter.warn(
            f"Some class names are spelled in several ways. Reading {', '.join(pairs[:PROBLEMS_SHOWN])}{more}."
        )


def locate_images(listing: Listing, recorded: Path | None, override: PathLike | None) -> tuple[Path, list[str]]:
    """The folder that holds a listing's images now, and each row's file in it (blank if it has none)."""
    folder = optional_path(override) or recorded
    if folder is None:
        raise DmlpError(
            "These features were made by another tool, so the images' folder is unknown. Pass it with --images."
        )
    files = listing.files
    if files is None:
        present = find_images(folder)
        index = IdIndex(present, folder_name=folder.resolve().name)
        files = [present[found[0]] if len(found := index.matches(name)) == 1 else "" for name in listing.ids]
    # An edited id must not lead outside the folder.
    files = ["" if os.path.isabs(file) or (".." in file and ".." in Path(file).parts) else file for file in files]
    known = [file for file in files if file]
    if not any((folder / file).is_file() for file in known[:: max(1, len(known) // 64)]):
        raise DmlpError(
            f"The images, such as {listing.ids[0]!r}, are not in {folder}. Pass their folder with --images."
        )
    return folder, files


def images_at_hand(data: FeatureSet, override: PathLike | None, reporter: Reporter) -> tuple[Path, list[str]] | None:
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


def check_shared_classes(classes: Classes, ours: Sequence[str], theirs: Sequence[str], subject: str) -> None:
    first, second = (sorted(set(labels) - {""}) for labels in (ours, theirs))
    if first and second and not set(classes.codes(first).tolist()) & set(classes.codes(second).tolist()):
        raise DmlpError(
            f"{subject} ({some_of(second)}) share no class with the data ({some_of(first)}). "
            "Use the same class names in both, and check --label-column."
        )


def codes_among(known: list[str], labels: Sequence[str], subject: str, reporter: Reporter) -> tuple[Tensor, list[str]]:
    """Labels as numbers into `known`, matched by name, and `known` followed by any other names. Blanks are -1."""
    classes = Classes(known, labels)
    check_shared_classes(classes, known, labels, subject)
    warn_of_spellings(classes, reporter)
    names = known + sorted(set(classes.names) - set(known))
    number = {name: index for index, name in enumerate(names)}
    return torch.tensor([*(number[name] for name in classes.names), -1])[classes.codes(labels)], names
