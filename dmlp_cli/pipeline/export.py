"""`dmlp export`: give the corrected data set back in the user's layout."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dmlp_cli import registry
from dmlp_cli.data import splits
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.exporting import ExportRow, ExportTask
from dmlp_cli.data.freshness import check_current, check_same_images
from dmlp_cli.data.images.listing import Listing, warn_of_problems
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.images.sources import Boxes, Images, Shards, open_images
from dmlp_cli.data.matching import edited_classes
from dmlp_cli.data.stored import class_folders, writing
from dmlp_cli.data.stored.purified import LABELS, LEFT_OUT, check_not_a_result, read_purified
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import build_options


@dataclass(frozen=True)
class ExportResult:
    out: Path
    exported: int
    review: int
    """Training rows for review, which are not counted in `exported`."""
    left_out: int


def export(
    purified: PathLike = "purified",
    *,
    format: str = "imagefolder",
    out: PathLike | None = None,
    images: PathLike | None = None,
    copy: bool = True,
    new_classes: Sequence[str] = (),
    encoding: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = Reporter(),
    **options: Any,
) -> ExportResult:
    """Export with an exporter plugin, whose own settings are further keywords."""
    offer = registry.find("exporter", format)
    settings = build_options(offer.spec.options, options, f"The format {format}")
    result, out = read_purified(Path(purified), encoding, new_classes), Path(out or offer.spec.default_out or format)
    check_not_a_result(out / LABELS)
    classes = edited_classes(result, Path(purified), False, new_classes, reporter)
    kept = [row for row, action in enumerate(result.actions) if action not in LEFT_OUT and result.labels[row]]
    check_current(result, Path(purified), reporter)
    if images is None:
        check_same_images(result)
    folder, files, originals = result.images, result.files or result.ids, {}
    source: Images | None = None
    if images or offer.spec.needs_images:
        source, files = locate_images(result.listing, result.images, images)
        folder = source.absolute
    elif folder:
        with suppress(DmlpError):
            source = Boxes(folder, files) if result.listing.has_boxes else open_images(folder)
    if folder and source and (offer.spec.needs_images or isinstance(source, Shards)):
        originals = {name: f"{folder}/{file}" for name, file in zip(result.ids, files, strict=True) if file}
        class_folders.check_place(out, [folder, Path(purified)], originals.values())
        sizes = source.sizes([files[row] for row in kept])
        missing = {row: "no such image" for row, size in zip(kept, sizes, strict=True) if size is None}
        warn_of_problems(Listing(result.ids, [], problems=missing), reporter)
        kept = [row for row in kept if row not in missing]

    classes = Classes.extending(classes.names, chosen := [result.labels[row] for row in kept])
    confidence, held_out = result.confidence.nan_to_num().tolist(), set(splits.held_out(result.listing.splits))
    split_of = _one_spelling_each(result.listing.splits)
    rows = [
        ExportRow(
            result.ids[row],
            label,
            result.given_labels[row],
            round(confidence[row], 4),
            result.actions[row],
            files[row] or result.ids[row],
            split_of[row] if split_of else "",
            row in held_out,
            row in result.relabelled,
        )
        for row, label in zip(kept, classes.spell(classes.codes(chosen)), strict=True)
    ]
    task = ExportTask(rows, classes.names, folder, out, reporter, originals, not copy, overwrite, result, source)
    with writing.sole_writer(out):
        offer.load()(settings, task)
    review = sum(row.action == "review" and not row.is_held_out for row in rows)
    return ExportResult(out, len(rows) - review, review, len(result.ids) - len(rows))


def _one_spelling_each(column: list[str] | None) -> list[str] | None:
    """`Train` and `train` are one folder, which rows with no split join."""
    if column is None:
        return None
    spelling = {name.casefold(): name for name in reversed(dict.fromkeys(column))}
    spelling[""] = next((name for name in spelling.values() if splits.kind_of(name) == splits.TRAIN), splits.TRAIN)
    return [spelling[name.casefold()] for name in column]
