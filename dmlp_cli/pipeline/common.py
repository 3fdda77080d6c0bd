"""Small steps that several commands share."""

import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli import processes
from dmlp_cli.data import new_classes, writing
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.feature_file import FeatureSet
from dmlp_cli.data.ids import IdIndex
from dmlp_cli.data.listing import Listing, find_images
from dmlp_cli.data.purified import LABELS, Purified
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.progress import Reporter, Silent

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
        lines += [f"  and {len(skipped) - PROBLEMS_SHOWN:,} more"] * (len(skipped) > PROBLEMS_SHOWN)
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
    classes = Classes.extending(known, labels)
    check_shared_classes(classes, known, labels, subject)
    warn_of_spellings(classes, reporter)
    return classes.codes(labels), classes.names


def edited_classes(
    purified: Purified, folder: Path, given_labels: bool, confirmed: Sequence[str], reporter: Reporter
) -> Classes:
    """The classes in labels.csv as it is now. Someone editing it may have typed Cat for cat, or a new name."""
    labels = purified.given_labels if given_labels else purified.labels
    labels = [label for label, action in zip(labels, purified.actions, strict=True) if action != "skipped"]
    classes = Classes.extending(purified.summary["classes"], labels)
    sizes = purified.summary["rows_before" if given_labels else "rows_after"]
    new_classes.check_edits(classes, sizes, classes.codes(labels), confirmed, folder / LABELS)
    warn_of_spellings(classes, reporter)
    new_classes.warn_of_new(classes, confirmed, f"Some labels in {folder / LABELS}", reporter)
    return classes


@contextmanager
def together(device: torch.device, out: Path, reporter: Reporter, is_folder: bool = True) -> Iterator[Reporter]:
    """Join torchrun's other processes as the one run that writes `out`. Only the first of them reports."""
    with processes.joined(device), ExitStack() as stack:
        processes.on_first(lambda: stack.enter_context(writing.sole_writer(out, is_folder)))
        yield Silent() if processes.rank() else reporter
