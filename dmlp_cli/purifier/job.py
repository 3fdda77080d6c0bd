"""Join features, given labels and trusted labels into a problem for the purifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor

from dmlp_cli.data import new_classes, spellings, splits
from dmlp_cli.data.classes import PLACEHOLDERS, SUSPECTS, Classes, check_repeated, named_among, same_class
from dmlp_cli.data.freshness import brought_up_to_date
from dmlp_cli.data.images.locating import images_at_hand
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.matching import check_shared_classes, warn_of_spellings
from dmlp_cli.data.stored.feature_file import FeatureSet, check_same_encoder, open_features
from dmlp_cli.data.stored.origin import TableRecord
from dmlp_cli.data.tables.table import read_tables
from dmlp_cli.data.verdicts import Verdict, collect_verdicts, open_outside
from dmlp_cli.errors import DmlpError, did_you_mean, some_of
from dmlp_cli.paths import PathLike
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.alignment import at_chance
from dmlp_cli.purifier.problem import OUTSIDE, Problem, Trusted
from dmlp_cli.settings import TableOptions

FEWEST_TO_SHOW_A_RENAMING = 3


@dataclass(frozen=True)
class Naming:
    """What the user has said about some labels."""

    confirmed: Sequence[str] = ()
    unlabelled: Sequence[str] = ()


@dataclass(frozen=True)
class Job:
    """`problem` holds only the rows in `data.usable`."""

    data: FeatureSet
    classes: Classes
    problem: Problem
    confirmed: Sequence[str]
    """The new classes that the user vouches for."""
    held_out_verdicts: dict[int, str]
    pictures: tuple[Images, list[str]] | None = None
    """The images and each row's file, if they are at hand."""


def load_job(
    features: Path,
    labels: Path | None,
    val: Sequence[Path],
    val_features: Path | None,
    images: PathLike | None,
    options: TableOptions,
    check_order: bool,
    naming: Naming,
    reporter: Reporter,
) -> Job:
    if not features.exists():
        raise DmlpError(f"There is no file {features}. Run dmlp features first, or name the file with --features.")
    record = TableRecord.of(labels, options) if labels else None
    tables = read_tables([*val, *([labels] if labels else [])], options, reporter)
    given = tables.pop() if labels else None
    data = open_features(features, given, reporter)
    pictures = images_at_hand(data, images, reporter)
    data = brought_up_to_date(data, pictures[0] if pictures else None, bool(given), reporter)
    if record and given:
        data = replace(data, table=record.naming_only_columns_of(given))
    if header := None if data.listing.splits else splits.unread_header(data.listing.extra):
        raise DmlpError(
            f"The column {header!r} holds {some_of(sorted(set(data.listing.extra[header])))}, which does not say which "
            "rows to train on. Write train, val or test in it, or rename it if every row is for training."
        )
    outside, outside_verdicts = open_outside(val_features, tables, reporter) if val_features else (None, {})
    if outside:
        check_same_encoder(outside, data.encoder, data.matrix.shape[1], str(features))
    job = build_job(data, collect_verdicts(tables, data), naming, reporter, outside, outside_verdicts)
    if val and not len(job.problem.trusted) and not job.held_out_verdicts:
        reporter.warn(f"No label is filled in in {', '.join(map(str, val))}, so no row is trusted.")
    if check_order and data.encoder is None and at_chance(job.problem.features, job.problem.given, len(job.classes)):
        raise DmlpError(
            f"The labels in {labels} are at chance on {features}, as they would be if the table had been re-sorted. "
            "Its rows must be in the order of the embeddings. If they are, pass --no-check-order."
        )
    return replace(job, pictures=pictures)


def build_job(
    data: FeatureSet,
    verdicts: dict[int, Verdict],
    naming: Naming,
    reporter: Reporter,
    outside: FeatureSet | None = None,
    outside_verdicts: dict[int, Verdict] | None = None,
) -> Job:
    blanked = _spellings_of(naming.unlabelled, data.listing.labels, reporter)
    if blanked:
        labels = ["" if label in blanked else label for label in data.listing.labels]
        data = replace(data, listing=replace(data.listing, labels=labels))
    listing, usable, confirmed = data.listing, data.usable, naming.confirmed

    def counts(verdict: Verdict) -> bool:
        return not any(same_class(verdict.label, name) for name in naming.unlabelled)

    verdicts = {row: verdicts[row] for row in sorted(verdicts) if row not in listing.problems and counts(verdicts[row])}
    held_out = {row: verdicts.pop(row).label for row in data.held_out.tolist() if row in verdicts}
    is_whole = len(usable) == len(listing)
    from_outside = {
        row: verdict
        for row, verdict in (outside_verdicts or {}).items()
        if outside and row not in outside.listing.problems and counts(verdict)
    }
    given = listing.labels if is_whole else [listing.labels[row] for row in usable.tolist()]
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

    matrix = data.matrix if is_whole else data.matrix.keeping(usable)
    rows = torch.searchsorted(usable, torch.tensor(list(verdicts), dtype=torch.long))
    trusted_features = matrix[rows]
    if outside and from_outside:
        trusted_features = torch.cat([trusted_features, outside.matrix[torch.tensor(list(from_outside))]])
        rows = torch.cat([rows, torch.full((len(from_outside),), OUTSIDE)])
    fair = torch.tensor([verdict.fair for verdict in verdicts.values()] + [False] * len(from_outside), dtype=torch.bool)
    sure = tuple(code for code, name in enumerate(classes.names) if name in confirmed)
    named, suspects = (named_among(classes.names, words) for words in (PLACEHOLDERS, SUSPECTS))
    problem = Problem(
        matrix, given_codes, len(classes), Trusted(trusted_features, truth_codes, rows, fair), named, suspects, sure
    )
    new_classes.check_moves(classes, problem.trusted_given, truth_codes, confirmed, FEWEST_TO_SHOW_A_RENAMING)
    new_classes.warn_of_new(classes, confirmed, "Some trusted labels", reporter)
    return Job(data, classes, problem, confirmed, held_out)


def warn_of_placeholders(job: Job, placeholders: Tensor | None, reporter: Reporter) -> None:
    for name in job.classes.spell(placeholders.nonzero()[:, 0]) if placeholders is not None else ():
        reporter.warn(
            f"The label {name!r} looks like a placeholder, not a class, so no row was moved to it. To have its rows "
            f"labelled, pass --unlabelled {name!r}. If it is a class, pass --new-class {name!r}."
        )


def _spellings_of(names: Sequence[str], labels: Sequence[str], reporter: Reporter) -> set[str]:
    present, found = set(labels) - {""} if names else set(), set()
    for name in names:
        found |= (own := {label for label in present if same_class(label, name)})
        if not own:
            reporter.warn(f"No row has the label {name!r} that --unlabelled names.{did_you_mean(name, present)}")
    return found
