"""The purified/ folder."""

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.writing import Writer, is_as_written, write_json
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.headers import unused_name
from dmlp_cli.data.tables.table import REJECTIONS, as_table, read_grid
from dmlp_cli.errors import DmlpError
from dmlp_cli.settings import TableOptions
from dmlp_cli.specs import EncoderRecord
from dmlp_cli.tensors import tensor_of
from dmlp_cli.terms import REASON_MEANINGS

LABELS, SUMMARY, REPORT = "labels.csv", "summary.json", "report.html"
SOFT_LABELS, CLASSIFIER = "soft_labels.safetensors", "classifier.safetensors"
FILES = (LABELS, SUMMARY, REPORT, SOFT_LABELS, CLASSIFIER)
COLUMNS = ("id", "label", "given_label", "confidence", "label_quality", "is_label_issue", "action")
# In version 1, columns of these names are the user's own.
LATER_COLUMNS = ("predicted_label", "reasons", "duplicate_of")
ACTIONS = ("trusted", "keep", "relabel", "review", "skipped", "drop")
LEFT_OUT = ("skipped", "drop")
REASONS = tuple(REASON_MEANINGS)
DECIMALS = 10_000


@dataclass(frozen=True)
class Purified:
    """The columns of labels.csv, and summary.json. Probabilities are NaN where there is none."""

    ids: list[str]
    labels: list[str]
    given_labels: list[str]
    confidence: Tensor
    label_quality: Tensor
    is_label_issue: Tensor
    actions: list[str]
    predicted_labels: list[str]
    reasons: list[str]
    duplicate_of: list[str]
    extra: dict[str, list[str]]
    files: list[str] | None
    """Each row's image, relative to the image folder. None for embeddings made by other tools."""
    summary: dict[str, Any]
    edited: frozenset[int] = frozenset()
    """The rows whose label or action a person has changed."""
    relabelled: frozenset[int] = frozenset()
    """Those of them whose label it was."""
    stored_rows: Tensor | None = None
    """Each row's number when it was written, or -1. None unless someone has sorted, deleted or added rows."""

    @property
    def encoder(self) -> EncoderRecord | None:
        record = self.summary["inputs"]["encoder"]
        return EncoderRecord.from_json(record) if record else None

    @property
    def images(self) -> Path | None:
        return Path(folder) if (folder := self.summary["inputs"]["images"]) else None

    @property
    def table(self) -> TableRecord | None:
        return TableRecord.from_json(self.summary["inputs"].get("table"))

    @cached_property
    def listing(self) -> Listing:
        return Listing(self.ids, self.labels, self.files, self.extra)

    @cached_property
    def training_rows(self) -> list[int]:
        held_out = set(splits.held_out(self.listing.splits))
        return [row for row, action in enumerate(self.actions) if action not in LEFT_OUT and row not in held_out]

    def columns(self) -> dict[str, list[str]]:
        flags = list(map(("false", "true").__getitem__, self.is_label_issue.tolist()))
        own = (self.ids, self.labels, self.given_labels, as_decimals(self.confidence), as_decimals(self.label_quality))
        columns = dict(zip(COLUMNS, (*own, flags, self.actions), strict=True))
        columns |= zip(LATER_COLUMNS, (self.predicted_labels, self.reasons, self.duplicate_of), strict=True)
        for name, column in self.extra.items():
            columns[unused_name(name, columns)] = column
        return columns


def as_decimals(probabilities: Tensor) -> list[str]:
    """Four decimals, and a blank for NaN. Looking the text up is far quicker than formatting each number."""
    steps, places = (probabilities * DECIMALS).round().nan_to_num(-1).long().unique(return_inverse=True)
    texts = [f"{step / DECIMALS:.4f}" if step >= 0 else "" for step in steps.tolist()]
    return list(map(texts.__getitem__, places.tolist()))


def writers(purified: Purified, soft_labels: dict[str, Tensor], classifier: dict[str, Tensor]) -> dict[str, Writer]:
    header = formats.stamp("purified") | {"classes": purified.summary["classes"]}
    # Only where they differ from the ids, which is where a table spelled the paths loosely.
    files = {name: file for name, file in zip(purified.ids, purified.files or (), strict=False) if name != file}
    rows = {"files": formats.pack(files), "ids": formats.pack(purified.ids)}
    # The labels and actions as written, by which a person's edits are known.
    rows |= {"labels": formats.pack(purified.labels), "actions": formats.pack(purified.actions)}
    return {
        LABELS: lambda path: write_csv(path, purified.columns()),
        SUMMARY: lambda path: write_json(path, purified.summary),
        SOFT_LABELS: lambda path: formats.save_tensors(path, soft_labels | rows, header),
        CLASSIFIER: lambda path: formats.save_tensors(path, classifier, header),
    }


def read_summary(folder: Path) -> dict[str, Any]:
    if not (folder / SUMMARY).is_file():
        raise DmlpError(
            f"{folder} holds no purified labels. Run dmlp purify first, or name its folder with --purified."
        )
    return formats.check_stamp(formats.read_json(folder / SUMMARY), "purified", folder / SUMMARY)


def read_soft_labels(folder: Path, purified: Purified) -> tuple[Tensor, Tensor]:
    """The likeliest classes and their probabilities, for the rows of labels.csv as it is now. -1 where unknown."""
    classes, probabilities = formats.read_tensors(folder / SOFT_LABELS, "classes", "probabilities").values()
    if (rows := purified.stored_rows) is None:
        return classes.long(), probabilities
    return classes[rows].long().masked_fill(rows[:, None] < 0, -1), probabilities[rows]


def read_purified(folder: Path, encoding: str | None = None) -> Purified:
    """labels.csv is read as it is now, so a person's edits to it count."""
    summary, path = read_summary(folder), folder / LABELS
    grid = read_grid(path, TableOptions(encoding=encoding))
    if missing := [name for name in COLUMNS if name not in grid.header]:
        raise DmlpError(f"{path} has lost its column {missing[0]!r}. Restore it, or run dmlp purify again.")
    table = as_table(grid, path, grid.header.index("id"), grid.header.index("label"))
    extra = dict(table.extra)
    given, confidence, quality, flags, actions = (extra.pop(name) for name in COLUMNS[2:])

    later = [extra.pop(name, None) if summary["format_version"] > 1 else None for name in LATER_COLUMNS]
    predicted, reasons, duplicate_of = later[0] or table.labels, *(column or [""] * len(given) for column in later[1:])

    def numbers(cells: list[str]) -> Tensor:
        values = {}
        for cell in set(cells):
            try:
                values[cell] = float(cell.replace(",", ".") or "nan")
            except ValueError as error:
                raise DmlpError(f"{table.where(cells.index(cell))}: {cell!r} is not a number.") from error
        return tensor_of(map(values.__getitem__, cells), np.float32)

    meant = {action: "drop" if action.lower() in REJECTIONS else action.lower() for action in set(actions)}
    if unknown := [action for action, name in meant.items() if name not in ACTIONS]:
        row = min(map(actions.index, unknown))
        raise DmlpError(f"{table.where(row)}: the action {actions[row]!r} is not one of {', '.join(ACTIONS)}.")
    actions = list(map(meant.__getitem__, actions))
    renamed = formats.unpack(formats.read_tensors(folder / SOFT_LABELS, "files")["files"])
    files = [renamed.get(name, name) for name in table.ids] if summary["inputs"]["images"] else None
    flagged = tensor_of(map({flag for flag in set(flags) if flag.lower() in ("true", "1")}.__contains__, flags), bool)
    purified = Purified(
        table.ids,
        table.labels,
        given,
        numbers(confidence),
        numbers(quality),
        flagged,
        actions,
        predicted,
        reasons,
        duplicate_of,
        extra,
        files,
        summary,
    )
    return purified if is_as_written(path) else _with_edits(purified, folder)


def _with_edits(purified: Purified, folder: Path) -> Purified:
    stored, rows = formats.read_tensors(folder / SOFT_LABELS), list(range(len(purified.ids)))
    if formats.fingerprint(purified.ids) != purified.summary["inputs"]["ids"]:
        # Version 1 stored no ids to find the rows by.
        row_of = {name: row for row, name in enumerate(formats.unpack(stored["ids"]))} if "ids" in stored else {}
        rows = [row_of.get(name, -1) for name in purified.ids]
        purified = replace(purified, stored_rows=torch.tensor(rows))
    if "labels" in stored:
        labels, actions = (formats.unpack(stored[name]) for name in ("labels", "actions"))
        pairs = [(labels[row], actions[row]) if row >= 0 else ("", "") for row in rows]
    else:  # version 1 left a row its given label, or gave it its likeliest class
        names, likeliest = [*purified.summary["classes"], ""], stored["classes"][rows, 0].tolist()
        states = zip(purified.labels, purified.given_labels, purified.actions, likeliest, strict=True)
        pairs = [
            (label if label == given or action == "trusted" else names[code], action.replace("drop", ""))
            for label, given, action, code in states
        ]
    relabelled = frozenset(row for row, (label, _) in enumerate(pairs) if not same_class(label, purified.labels[row]))
    edited = relabelled | {row for row, (_, action) in enumerate(pairs) if action != purified.actions[row]}
    return replace(purified, edited=edited, relabelled=relabelled)
