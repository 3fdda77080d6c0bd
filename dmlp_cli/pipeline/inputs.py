"""Join features, given labels and trusted labels into a problem for the purifier."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import torch

from dmlp_cli.data import new_classes, spellings
from dmlp_cli.data.classes import Classes, check_repeated, same_class
from dmlp_cli.data.feature_file import FeatureSet, check_same_encoder, features_header, open_features
from dmlp_cli.data.tables import Table, read_tables
from dmlp_cli.errors import DmlpError
from dmlp_cli.pipeline.common import check_shared_classes, warn_of_spellings
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.alignment import at_chance
from dmlp_cli.purifier.problem import OUTSIDE, Problem, Trusted
from dmlp_cli.settings import TableOptions

FEWEST_TO_SHOW_A_RENAMING = 3


@dataclass(frozen=True)
class Verdict:
    label: str
    fair: bool


@dataclass(frozen=True)
class Job:
    """`problem` holds only the rows in `data.usable`."""

    data: FeatureSet
    classes: Classes
    problem: Problem
    confirmed: Sequence[str]
    """The new classes that the user vouches for."""


def load_job(
    features: Path,
    labels: Path | None,
    val: Sequence[Path],
    val_features: Path | None,
    options: TableOptions,
    check_order: bool,
    confirmed: Sequence[str],
    reporter: Reporter,
) -> Job:
    if not features.exists():
        raise DmlpError(f"There is no file {features}. Run dmlp features first, or name the file with --features.")
    tables = read_tables([*val, *([labels] if labels else [])], options, reporter)
    data = open_features(features, tables.pop() if labels else None, reporter)
    outside, outside_verdicts = _open_outside(val_features, tables, reporter) if val_features else (None, {})
    if outside:
        check_same_encoder(outside, data.encoder, data.matrix.shape[1], str(features))
    job = build_job(data, _collect_verdicts(tables, data), confirmed, reporter, outside, outside_verdicts)
    if val and not len(job.problem.trusted):
        reporter.warn(f"No label is filled in in {', '.join(map(str, val))}, so no row is trusted.")
    if check_order and data.encoder is None and at_chance(job.problem.features, job.problem.given, len(job.classes)):
        raise DmlpError(
            f"The labels in {labels} are at chance on {features}, as they would be if the table had been re-sorted. "
            "Its rows must be in the order of the embeddings. If they are, pass --no-check-order."
        )
    return job


def build_job(
    data: FeatureSet,
    verdicts: dict[int, Verdict],
    confirmed: Sequence[str],
    reporter: Reporter,
    outside: FeatureSet | None = None,
    outside_verdicts: dict[int, Verdict] | None = None,
) -> Job:
    listing, usable = data.listing, data.usable
    verdicts = {row: verdicts[row] for row in sorted(verdicts) if row not in listing.problems}
    from_outside = {
        row: verdict
        for row, verdict in (outside_verdicts or {}).items()
        if outside and row not in outside.listing.problems
    }
    given = [listing.labels[row] for row in usable.tolist()] if listing.problems else listing.labels
    truth = [verdict.label for verdict in (*verdicts.values(), *from_outside.values())]
    check_repeated(given, f"the labels of {data.matrix.name}")
    classes = Classes(given, truth, differ=spellings.by_features(data))
    given_codes, truth_codes = classes.codes(given), classes.codes(truth)
    check_shared_classes(classes, given, truth, "The trusted labels")
    if len(classes) < 2:
        found = f"only one class, {classes.names[0]!r}" if classes.names else "no labels"
        raise DmlpError(f"{data.matrix.name} has {found}, and purifying takes at least two classes. Check --labels.")
    if len(usable) < 2:
        raise DmlpError(f"{data.matrix.name} has only one usable row, which is too few to purify.")
    warn_of_spellings(classes, reporter)

    matrix = data.matrix.keeping(usable) if listing.problems else data.matrix
    rows = torch.searchsorted(usable, torch.tensor(list(verdicts), dtype=torch.long))
    trusted_features = matrix[rows]
    if outside and from_outside:
        trusted_features = torch.cat([trusted_features, outside.matrix[torch.tensor(list(from_outside))]])
        rows = torch.cat([rows, torch.full((len(from_outside),), OUTSIDE)])
    fair = torch.tensor([verdict.fair for verdict in verdicts.values()] + [False] * len(from_outside), dtype=torch.bool)
    problem = Problem(matrix, given_codes, len(classes), Trusted(trusted_features, truth_codes, rows, fair))
    new_classes.check_moves(classes, problem.trusted_given, truth_codes, confirmed, FEWEST_TO_SHOW_A_RENAMING)
    new_classes.warn_of_new(classes, confirmed, "Some trusted labels", reporter)
    return Job(data, classes, problem, confirmed)


def _open_outside(path: Path, tables: list[Table], reporter: Reporter) -> tuple[FeatureSet, dict[int, Verdict]]:
    """Trusted images kept elsewhere. If the first table is about them, it is taken from `tables`."""
    is_ours = features_header(path) is not None
    outside = open_features(path, tables.pop(0) if tables and not is_ours else None, reporter, "--val")
    verdicts = {row: Verdict(label, False) for row, label in enumerate(outside.listing.labels) if label}
    if is_ours and tables and (not verdicts or None not in outside.index.locate(tables[0])):
        verdicts = _collect_verdicts([tables.pop(0)], outside)
    if not verdicts:
        raise DmlpError(f"{path} has no labels. Pass them with --val.")
    return outside, verdicts


def _collect_verdicts(tables: Sequence[Table], data: FeatureSet) -> dict[int, Verdict]:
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
