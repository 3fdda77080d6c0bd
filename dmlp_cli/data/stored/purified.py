"""The purified/ folder."""

import os
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from dmlp_cli.data import splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.data.images.contents import DIGEST_COLUMN
from dmlp_cli.data.images.listing import Listing
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.edits import Written, label_meant, meanings_of, respellings
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.stored.writing import Writer, is_as_written, write_json
from dmlp_cli.data.tables.delimited import write_csv
from dmlp_cli.data.tables.headers import unused_name
from dmlp_cli.data.tables.table import REJECTIONS, Table, as_table, read_grid
from dmlp_cli.errors import DmlpError, some_of
from dmlp_cli.paths import moved_along
from dmlp_cli.settings import TableOptions
from dmlp_cli.specs import EncoderRecord
from dmlp_cli.tensors import tensor_of
from dmlp_cli.terms import REASON_MEANINGS

LABELS, SUMMARY, REPORT, VERDICTS = "labels.csv", "summary.json", "report.html", "verdicts.csv"
SOFT_LABELS, CLASSIFIER = "soft_labels.safetensors", "classifier.safetensors"
FILES = (LABELS, SUMMARY, REPORT, SOFT_LABELS, CLASSIFIER)
COLUMNS = ("id", "label", "given_label", "confidence", "label_quality", "is_label_issue", "action")
AS_WRITTEN = "as_written"
# With the version that added each. In an earlier one, a column of that name is the user's own.
LATER_COLUMNS = {"predicted_label": 2, "reasons": 2, "duplicate_of": 2}
LATER_COLUMNS |= dict.fromkeys(("outlier_score", "group", "weight", "rule", DIGEST_COLUMN, AS_WRITTEN), 3)
ACTIONS = ("trusted", "keep", "relabel", "review", "skipped", "drop")
LEFT_OUT = ("skipped", "drop")
REASONS = tuple(REASON_MEANINGS)
# Most labels are nearly sure to be right, and are ranked by their quality all the same.
DECIMALS, QUALITY_DECIMALS = 4, 6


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
    outlier_score: Tensor
    groups: list[str]
    weights: Tensor
    rules: list[str]
    digests: list[str]
    extra: dict[str, list[str]]
    files: list[str] | None
    """Each row's image, relative to the image folder. None for embeddings made by other tools."""
    summary: dict[str, Any]
    edits: dict[int, Written] = field(default_factory=dict)
    """The rows whose label or action a person has changed, each as it was before."""
    relabelled: frozenset[int] = frozenset()
    """Those of them whose label it was."""
    stored_rows: Tensor | None = None
    """Each row's number when it was written, or -1. None unless someone has sorted, deleted or added rows."""
    is_stale: bool = False
    """Whether labels.csv was saved from a copy that is older than the last run."""

    @property
    def encoder(self) -> EncoderRecord | None:
        record = self.summary["inputs"]["encoder"]
        return EncoderRecord.from_json(record) if record else None

    @property
    def images(self) -> Path | None:
        return Path(folder) if (folder := self.summary["inputs"]["images"]) else None

    @property
    def features_file(self) -> Path:
        return Path(self.summary["inputs"]["features_file"])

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
        own = (
            self.ids,
            self.labels,
            self.given_labels,
            as_decimals(self.confidence),
            as_decimals(self.label_quality, QUALITY_DECIMALS),
        )
        columns = dict(zip(COLUMNS, (*own, flags, self.actions), strict=True))
        written = list(map(cache(lambda *cells: str(Written(*cells))), self.actions, self.labels, strict=True))
        later = (
            self.predicted_labels,
            self.reasons,
            self.duplicate_of,
            as_decimals(self.outlier_score),
            self.groups,
            as_decimals(self.weights),
            self.rules,
            self.digests,
            written,
        )
        columns |= zip(LATER_COLUMNS, later, strict=True)
        for name, column in self.extra.items():
            columns[unused_name(name, columns)] = column
        return columns


def as_decimals(values: Tensor, decimals: int = DECIMALS) -> list[str]:
    """With a blank for NaN. Looking the text up is far quicker than formatting each number."""
    steps, places = (values * 10**decimals).round().nan_to_num(-1).long().unique(return_inverse=True)
    texts = [f"{step / 10**decimals:.{decimals}f}" if step >= 0 else "" for step in steps.tolist()]
    return list(map(texts.__getitem__, places.tolist()))


def writers(purified: Purified, soft_labels: dict[str, Tensor], classifier: dict[str, Tensor]) -> dict[str, Writer]:
    header = formats.stamp("purified") | {"classes": purified.summary["classes"]}
    # Only where they differ from the ids, which is where a table spelled the paths loosely.
    files = {name: file for name, file in zip(purified.ids, purified.files or (), strict=False) if name != file}
    rows = {"files": formats.pack(files), "ids": formats.pack(purified.ids)}
    # An older copy of labels.csv is known by these.
    rows["digests"] = formats.pack(purified.digests if any(purified.digests) else None)
    rows |= {"labels": formats.pack(purified.labels), "actions": formats.pack(purified.actions)}
    return {
        LABELS: lambda path: write_csv(path, purified.columns()),
        SUMMARY: lambda path: write_json(path, purified.summary),
        SOFT_LABELS: lambda path: formats.save_tensors(path, soft_labels | rows, header),
        CLASSIFIER: lambda path: formats.save_tensors(path, classifier, header),
    }


def check_not_a_result(path: Path) -> None:
    """Only `purify` and `review` replace a purified folder's files, which hold what people decided."""
    place = path.resolve()
    if place.name.casefold() in (*FILES, VERDICTS) and place.with_name(SOFT_LABELS).exists():
        raise DmlpError(f"{path.parent} holds purified labels, which this would replace. Choose another --out.")


def read_summary(folder: Path) -> dict[str, Any]:
    if not (folder / SUMMARY).is_file():
        raise DmlpError(
            f"{folder} holds no purified labels. Run dmlp purify first, or name its folder with --purified."
        )
    summary = formats.check_stamp(formats.read_json(folder / SUMMARY), "purified", folder / SUMMARY)
    _follow_project(summary["inputs"], folder.resolve())
    return summary


def _follow_project(inputs: dict[str, Any], folder: Path) -> None:
    """A project that has been moved or copied uses the features, images and table that came along."""
    then, now = Path(inputs.get("made_in") or inputs["features_file"]), folder
    if "made_in" not in inputs:  # earlier versions recorded only the way to the features
        then, features = then.parent, inputs.get("request", {}).get("features", f"../{then.name}")
        now = Path(os.path.normpath(folder / features)).parent
    for owner, key in ((inputs, "features_file"), (inputs, "images"), (inputs.get("table") or {}, "path")):
        if owner.get(key) and os.path.isabs(owner[key]):
            owner[key] = str(moved_along(Path(owner[key]), then, now))


def stored_images(folder: Path) -> set[tuple[str, str]]:
    """The ids and digests of the last run, if it recorded them."""
    with suppress(DmlpError):
        ids, digests = map(formats.unpack, formats.read_tensors(folder / SOFT_LABELS, "ids", "digests").values())
        return set(zip(ids, digests or (), strict=False))
    return set()


def read_soft_labels(folder: Path, purified: Purified) -> tuple[Tensor, Tensor]:
    """The likeliest classes and their probabilities, for the rows of labels.csv as it is now. -1 where unknown."""
    classes, probabilities = formats.read_tensors(folder / SOFT_LABELS, "classes", "probabilities").values()
    if (rows := purified.stored_rows) is None:
        return classes.long(), probabilities
    return classes[rows].long().masked_fill(rows[:, None] < 0, -1), probabilities[rows]


def read_purified(folder: Path, encoding: str | None = None, confirmed: Collection[str] = ()) -> Purified:
    """labels.csv is read as it is now, so a person's edits to it count. `confirmed` are new classes."""
    summary, path = read_summary(folder), folder / LABELS
    grid = read_grid(path, TableOptions(encoding=encoding))
    version = summary["format_version"]
    if missing := [
        name for name in (*COLUMNS, *[DIGEST_COLUMN, AS_WRITTEN] * (version > 2)) if name not in grid.header
    ]:
        raise DmlpError(
            f"{path} has lost its column {missing[0]!r}, so its edits cannot be read. Restore the column, or do "
            f"without the edits: rename the file and run dmlp purify again."
        )
    table = as_table(grid, path, grid.header.index("id"), grid.header.index("label"))
    extra = dict(table.extra)
    given, confidence, quality, flags, actions = (extra.pop(name) for name in COLUMNS[2:])

    later = [extra.pop(name, None) if version >= added else None for name, added in LATER_COLUMNS.items()]
    predicted, (reasons, duplicate_of, outlier_score, groups, weights, rules, digests, written) = (
        later[0] or table.labels,
        (each or [""] * len(given) for each in later[1:]),
    )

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
        numbers(outlier_score),
        groups,
        numbers(weights).clamp(min=0),
        rules,
        digests,
        extra,
        None,
        summary,
    )
    if not is_as_written(path):
        stored = formats.read_tensors(folder / SOFT_LABELS)
        purified = _in_stored_rows(purified, stored)
        current = _as_last_written(purified, stored)
        parsed = list(map(cache(Written.parse), written))
        purified = replace(purified, is_stale=version > 2 and _is_stale(purified, parsed, stored))
        purified = _with_edits(
            purified, [was or now for was, now in zip(parsed, current, strict=True)], confirmed, table
        )
    purified = replace(purified, weights=_weights_of(purified))
    renamed = formats.unpack(formats.read_tensors(folder / SOFT_LABELS, "files")["files"])
    return replace(purified, files=[renamed.get(name, name) for name in purified.ids]) if purified.images else purified


def _weights_of(purified: Purified) -> Tensor:
    """A row that a person has settled counts in full. Versions 1 and 2 stored none, and trained with these."""
    weights = purified.weights
    if weights.isnan().all():
        is_copy, is_review = (
            tensor_of(each, bool) for each in (map(bool, purified.duplicate_of), map("review".__eq__, purified.actions))
        )
        is_outlier = tensor_of(("outlier" in reasons for reasons in purified.reasons), bool)
        weights = torch.where(is_review, purified.confidence.nan_to_num(1) / 2, 1) * ~(is_copy | is_outlier)
    settled = [row for row in purified.edits if purified.actions[row] != "review" or row in purified.relabelled]
    return weights.nan_to_num(1).index_fill(0, tensor_of(settled), 1)


def _in_stored_rows(purified: Purified, stored: dict[str, Tensor]) -> Purified:
    """With each row's number when it was written, and with its id as it was: a spreadsheet saves 007 as 7."""
    if formats.fingerprint(purified.ids) == purified.summary["inputs"]["ids"]:
        return purified
    ids = formats.unpack(stored["ids"]) if "ids" in stored else []  # version 1 stored none
    row_of = {name.lstrip("0") or "0": row for row, name in enumerate(ids) if name.isdecimal()}
    row_of |= {name: row for row, name in enumerate(ids)}
    rows = [row_of.get(name, -1) for name in purified.ids]
    restored = [name if row < 0 else ids[row] for name, row in zip(purified.ids, rows, strict=True)]
    return replace(purified, ids=restored, stored_rows=torch.tensor(rows))


def _is_stale(purified: Purified, before: list[Written | None], stored: dict[str, Tensor]) -> bool:
    ids, digests, *written = (formats.unpack(stored[name]) for name in ("ids", "digests", "actions", "labels"))
    current = set(zip(ids, digests or [""] * len(ids), *written, strict=True))
    rows = zip(purified.ids, purified.digests, before, strict=True)
    return any(was and (name, digest, *was) not in current for name, digest, was in rows)


def _as_last_written(purified: Purified, stored: dict[str, Tensor]) -> list[Written]:
    rows = list(range(len(purified.ids))) if purified.stored_rows is None else purified.stored_rows.tolist()
    if "labels" in stored:
        labels, actions = (formats.unpack(stored[name]) for name in ("labels", "actions"))
        return [Written(actions[row], labels[row]) if row >= 0 else Written("", "") for row in rows]
    # Version 1 left a row its given label, or gave it its likeliest class.
    names, likeliest = [*purified.summary["classes"], ""], stored["classes"][rows, 0].tolist()
    states = zip(purified.labels, purified.given_labels, purified.actions, likeliest, strict=True)
    return [
        Written(action.replace("drop", ""), label if label == given or action == "trusted" else names[code])
        for label, given, action, code in states
    ]


def _with_edits(purified: Purified, before: list[Written], confirmed: Collection[str], table: Table) -> Purified:
    """With the labels that the edits mean, and without a spreadsheet's own changes."""
    untouched = purified.given_labels, purified.predicted_labels
    saved_as = respellings(before, purified.labels, untouched, confirmed)
    meanings = meanings_of(saved_as, purified.summary["classes"])

    def restored(row: int, cell: str, is_label: bool = False) -> str:
        if saved_as.get(was := before[row].label, was) == cell:
            return was
        if len(names := meanings.get(cell, [cell])) > 1 and is_label:
            raise DmlpError(f"{table.where(row)}: {cell!r} could be any of {some_of(names)}. Save the column as text.")
        return names[0]

    given, predicted = ([restored(*each) for each in enumerate(cells)] for cells in untouched)
    typed = [restored(row, cell, True) for row, cell in enumerate(purified.labels)]
    labels = list(map(label_meant, before, purified.actions, typed, given, predicted, strict=True))
    relabelled = frozenset(row for row, was in enumerate(before) if not same_class(was.label, labels[row]))
    edits = {row: was for row, was in enumerate(before) if row in relabelled or was.action != purified.actions[row]}
    return replace(
        purified, labels=labels, given_labels=given, predicted_labels=predicted, edits=edits, relabelled=relabelled
    )
