"""`dmlp export`: give the corrected data set back in the user's layout."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from dmlp_cli.data import class_folders, label_studio, writing
from dmlp_cli.data.classes import natural_order
from dmlp_cli.data.listing import Listing, stat_files
from dmlp_cli.data.purified import Purified, read_purified
from dmlp_cli.errors import DmlpError
from dmlp_cli.pipeline.common import PathLike, edited_classes, locate_images, warn_of_problems
from dmlp_cli.progress import Reporter

TASKS, REVIEW_TASKS, CONFIG = "tasks.json", "review.json", "labeling_config.xml"


@dataclass(frozen=True)
class ExportResult:
    out: Path
    exported: int
    review: int
    """Rows exported apart, and not counted in `exported`."""
    left_out: int


def export(
    purified: PathLike = "purified",
    *,
    format: Literal["imagefolder", "label-studio"] = "imagefolder",
    out: PathLike | None = None,
    images: PathLike | None = None,
    copy: bool = True,
    url_prefix: str | None = None,
    new_classes: Sequence[str] = (),
    encoding: str | None = None,
    overwrite: bool = False,
    reporter: Reporter = Reporter(),
) -> ExportResult:
    """Class folders of copies (or links) in `export`, or Label Studio tasks in `label-studio`."""
    if format not in ("imagefolder", "label-studio"):
        raise DmlpError(f"Unknown format {format!r}. Use imagefolder or label-studio.")
    result = read_purified(Path(purified), encoding)
    out = Path(out or ("export" if format == "imagefolder" else format))
    classes = edited_classes(result, Path(purified), False, new_classes, reporter)
    rows = [row for row, action in enumerate(result.actions) if action != "skipped" and result.labels[row]]
    spelled = dict(zip(rows, classes.spell(classes.codes([result.labels[row] for row in rows])), strict=True))
    result = replace(result, labels=[spelled.get(row, "") for row in range(len(result.ids))])
    if format == "label-studio":
        folder, files = locate_images(result.listing, None, images) if images else (result.images, result.files)
        prefix = label_studio.local_prefix(folder) if url_prefix is None else url_prefix
        with writing.sole_writer(out):
            _write_tasks(result, rows, files or result.ids, prefix, out, overwrite)
        reporter.note(label_studio.set_up_steps(out / TASKS, out / CONFIG, folder, url_prefix is None))
    else:
        folder, files = locate_images(result.listing, result.images, images)
        root = folder.resolve()
        originals = {name: f"{root}/{file}" for name, file in zip(result.ids, files, strict=True) if file}
        class_folders.check_place(out, [folder, Path(purified)], originals.values())
        present = dict(zip(rows, stat_files(folder, [files[row] for row in rows]), strict=True))
        missing = {row: "no such image" for row in rows if not (files[row] and present[row])}
        warn_of_problems(Listing(result.ids, [], problems=missing), reporter)
        rows = [row for row in rows if row not in missing]
        entries = [
            class_folders.Entry(
                result.ids[row],
                f"{root}/{files[row]}",
                "review" if result.actions[row] == "review" else "images",
                result.labels[row],
            )
            for row in rows
        ]
        with writing.sole_writer(out):
            class_folders.write_class_folders(out, entries, originals, not copy, overwrite, reporter)
    review = sum(result.actions[row] == "review" for row in rows)
    return ExportResult(out, len(rows) - review, review, len(result.ids) - len(rows))


def _write_tasks(
    result: Purified, rows: list[int], files: list[str], url_prefix: str, out: Path, overwrite: bool
) -> None:
    confidence = result.confidence.nan_to_num().tolist()

    def writer(review: bool) -> writing.Writer:
        def write(path: Path) -> None:
            tasks = (
                label_studio.task(
                    result.ids[row],
                    label_studio.url(url_prefix, files[row] or result.ids[row]),
                    result.labels[row],
                    round(confidence[row], 4),
                    {"given_label": result.given_labels[row], "action": result.actions[row]},
                )
                for row in rows
                if (result.actions[row] == "review") == review
            )
            path.write_text("[\n" + ",\n".join(map(json.dumps, tasks)) + "\n]\n")

        return write

    config = label_studio.labelling_config(
        sorted({*result.summary["classes"], *(result.labels[row] for row in rows)}, key=natural_order)
    )
    writers = {TASKS: writer(False), REVIEW_TASKS: writer(True)}
    writers[CONFIG] = lambda path: path.write_text(config, "utf-8")
    writing.write_files(out, writers, overwrite)
