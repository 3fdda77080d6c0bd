"""Which labels a model was trained on, and whether they have changed since."""

from contextlib import suppress
from pathlib import Path
from typing import Any

from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.purified import LABELS, Purified, read_purified
from dmlp_cli.data.stored.writing import digest
from dmlp_cli.errors import DmlpError
from dmlp_cli.paths import relative_to
from dmlp_cli.progress import Reporter


def describe_labels(purified: Purified, folder: Path, model: Path) -> dict[str, str]:
    """The folder is relative to the model's, so that the two can move together and a shipped model names no home."""
    place = relative_to(folder.resolve(), model.resolve()).as_posix()
    return {"folder": place, "file": digest(folder / LABELS), "labels": _trained_labels(purified)}


def purified_folder(model: Path, training: dict[str, Any]) -> Path:
    place = training.get("purified", {}).get("folder")
    return relative_to((model.resolve() / place).resolve(), Path.cwd()) if place else Path("purified")


def warn_if_older(model: Path, training: dict[str, Any], reporter: Reporter) -> None:
    folder, then = purified_folder(model, training), training.get("purified")
    if not then or not (folder / LABELS).is_file() or digest(folder / LABELS) == then["file"]:
        return
    with suppress(DmlpError):
        if _trained_labels(read_purified(folder)) == then["labels"]:
            return
    reporter.warn(f"{model} is older than the labels in {folder / LABELS}. To learn them, run dmlp train --overwrite.")


def _trained_labels(purified: Purified) -> str:
    return formats.fingerprint(sorted((purified.ids[row], purified.labels[row]) for row in purified.training_rows))
