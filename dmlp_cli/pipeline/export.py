"""`dmlp export`: give the corrected data set back in the user's layout."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from dmlp_cli import registry
from dmlp_cli.data.exporting import ExportRow, ExportTask
from dmlp_cli.data.images.listing import Listing, stat_files, warn_of_problems
from dmlp_cli.data.images.locating import locate_images
from dmlp_cli.data.matching import edited_classes
from dmlp_cli.data.stored import class_folders, writing
from dmlp_cli.data.stored.purified import read_purified
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter
from dmlp_cli.settings import build_options


@dataclass(frozen=True)
class ExportResult:
    out: Path
    exported: int
    review: int
    """Rows for review, which are not counted in `exported`."""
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
    result, out = read_purified(Path(purified), encoding), Path(out or offer.spec.default_out or format)
    classes = edited_classes(result, Path(purified), False, new_classes, reporter)
    kept = [row for row, action in enumerate(result.actions) if action != "skipped" and result.labels[row]]
    folder, files, originals = result.images, result.files or result.ids, {}
    if images or offer.spec.needs_images:
        folder, files = locate_images(result.listing, result.images, images)
        folder = folder.resolve()
    if folder and offer.spec.needs_images:
        originals = {name: f"{folder}/{file}" for name, file in zip(result.ids, files, strict=True) if file}
        class_folders.check_place(out, [folder, Path(purified)], originals.values())
        present = dict(zip(kept, stat_files(folder, [files[row] for row in kept]), strict=True))
        missing = {row: "no such image" for row in kept if not (files[row] and present[row])}
        warn_of_problems(Listing(result.ids, [], problems=missing), reporter)
        kept = [row for row in kept if row not in missing]

    labels, confidence = (
        classes.spell(classes.codes([result.labels[row] for row in kept])),
        result.confidence.nan_to_num().tolist(),
    )
    rows = [
        ExportRow(
            result.ids[row],
            label,
            result.given_labels[row],
            round(confidence[row], 4),
            result.actions[row],
            files[row] or result.ids[row],
        )
        for row, label in zip(kept, labels, strict=True)
    ]
    with writing.sole_writer(out):
        offer.load()(settings, ExportTask(rows, classes.names, folder, out, reporter, originals, not copy, overwrite))
    review = sum(row.action == "review" for row in rows)
    return ExportResult(out, len(rows) - review, review, len(result.ids) - len(rows))
