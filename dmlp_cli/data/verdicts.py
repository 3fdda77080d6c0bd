"""Trusted labels, from tables about the data set or from images kept elsewhere."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from dmlp_cli.data.classes import same_class
from dmlp_cli.data.stored.feature_file import FeatureSet, features_header, open_features
from dmlp_cli.data.tables.table import Table
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter


@dataclass(frozen=True)
class Verdict:
    label: str
    fair: bool


def open_outside(path: Path, tables: list[Table], reporter: Reporter) -> tuple[FeatureSet, dict[int, Verdict]]:
    """Trusted images kept elsewhere. If the first table is about them, it is taken from `tables`."""
    is_ours = features_header(path) is not None
    outside = open_features(path, tables.pop(0) if tables and not is_ours else None, reporter, "--val")
    verdicts = {row: Verdict(label, False) for row, label in enumerate(outside.listing.labels) if label}
    if is_ours and tables and (not verdicts or None not in outside.index.locate(tables[0])):
        verdicts = collect_verdicts([tables.pop(0)], outside)
    if not verdicts:
        raise DmlpError(f"{path} has no labels. Pass them with --val.")
    return outside, verdicts


def collect_verdicts(tables: Sequence[Table], data: FeatureSet) -> dict[int, Verdict]:
    """The trusted label of each row. A later table wins; one table must agree with itself."""
    verdicts: dict[int, Verdict] = {}
    for table in tables:
        filled = [index for index, label in enumerate(table.labels) if label]
        remedy = "Correct the id, or pass trusted images from elsewhere to dmlp purify as --val-features."
        sampled = next((column for name, column in table.extra.items() if name.lower() == "sampled"), None)
        first_index: dict[int, int] = {}
        for index, row in data.index.require(table, data.matrix.name, remedy, filled).items():
            label, earlier = table.labels[index], first_index.setdefault(row, index)
            if not same_class(table.labels[earlier], label):
                raise DmlpError(
                    f"{table.where(index)}, trusts {table.ids[index]!r} as {label!r}, but row "
                    f"{table.row_numbers[earlier]} says {table.labels[earlier]!r}. Keep one of them."
                )
            how = (sampled[index].lower() if sampled else "") or "random"
            if how not in ("random", "targeted"):
                raise DmlpError(f"{table.where(index)}: sampled must be random or targeted, not {how!r}.")
            # A row drawn at random stays a fair draw when someone corrects its verdict.
            verdicts[row] = Verdict(label, how == "random" or (row in verdicts and verdicts[row].fair))
    if len(data.index.exact) < len(data.listing):  # outside embeddings may repeat an id
        first_rows = map(data.index.exact.__getitem__, data.listing.ids)
        verdicts |= {
            row: Verdict(verdicts[first].label, False)
            for row, first in enumerate(first_rows)
            if first != row and first in verdicts
        }
    return verdicts
