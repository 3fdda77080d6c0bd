"""Join features, labels, votes and verdicts into a problem for the purifier."""

from dataclasses import dataclass, replace
from itertools import compress

import torch
from torch import Tensor

from dmlp_cli.audit.sets import first_with_same
from dmlp_cli.cleaning.annotations import annotations_of, commonest, with_disputed_duplicates
from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.inputs import Inputs
from dmlp_cli.cleaning.pooling import Pooled
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.rows import RowTable
from dmlp_cli.data import new_classes, spellings
from dmlp_cli.data.classes import PLACEHOLDERS, SUSPECTS, Classes, check_repeated, named_among
from dmlp_cli.data.matching import check_shared_classes, warn_of_spellings
from dmlp_cli.data.tables.repeats import Vote
from dmlp_cli.data.verdicts import Verdict, for_every_repeat
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.alignment import at_chance
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Annotations, Problem, Trusted
from dmlp_cli.tensors import mask_of

FEWEST_TO_SHOW_A_RENAMING = 3


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    rows: RowTable
    classes: Classes
    """Those of the training rows. `all_classes` goes on with those that only other rows have."""
    all_classes: Classes
    problem: Problem
    representatives: Tensor
    """For each row of the problem, a row of the data set that it stands for."""
    votes: list[Vote]
    """Those on training rows."""
    group_column: str | None


def build_job(inputs: Inputs, findings: Findings, reporter: Reporter, pools_variants: bool = True) -> Job:
    data, listing = inputs.data, inputs.data.listing
    verdicts = sorted(for_every_repeat(inputs.verdicts, data).items())
    inputs = replace(
        inputs, verdicts={row: each for row, each in verdicts if row not in listing.problems or each.is_rejection}
    )
    rows = RowTable.of(data, inputs.verdicts, inputs.distinct, findings)
    is_training = rows.is_training.tolist()
    votes = [vote for vote in listing.votes if is_training[vote.row]]
    own = {row: verdict for row, verdict in inputs.verdicts.items() if is_training[row]}
    outside = {
        row: each
        for row, each in inputs.outside_verdicts.items()
        if inputs.outside and row not in inputs.outside.listing.problems and each.label
    }
    classes = _classes(inputs, list(compress(listing.labels, is_training)), votes, own, [*outside.values()], reporter)
    all_classes = _number_labels(rows, inputs, classes)

    cast = annotations_of(votes, classes)
    rows.claimed = commonest(cast, rows.given)
    given = rows.given.masked_fill((rows.given >= len(classes)) | rows.is_dropped | ~rows.is_readable, UNLABELLED)
    annotations = with_disputed_duplicates(cast, given.masked_fill(~rows.is_training, UNLABELLED), rows.duplicate_of)
    given = commonest(annotations, given)
    representatives, rows.inverse = _pools(rows, given, annotations, pools_variants).unique(return_inverse=True)
    if int((is_fitted := rows.is_training[representatives]).sum()) < 2:
        which = "usable row" if sum(is_training) < 2 else "image, apart from its copies"
        raise DmlpError(f"{data.matrix.name} has only one {which}, which is too few to purify.")

    matrix = data.matrix if len(representatives) == len(rows) else Pooled(data.matrix, rows.inverse, representatives)
    own = {row: verdict for row, verdict in own.items() if representatives[rows.inverse[row]] == row}
    at, features = rows.inverse[list(own)], matrix[rows.inverse[list(own)]]
    if inputs.outside and outside:
        features = torch.cat([features, inputs.outside.matrix[torch.tensor(list(outside))]])
    trusted = Trusted(
        features,
        classes.codes([verdict.label for verdict in (*own.values(), *outside.values())]),
        torch.cat([at, torch.full((len(outside),), OUTSIDE)]),
        torch.tensor([verdict.fair for verdict in own.values()] + [False] * len(outside), dtype=torch.bool),
    )
    problem = Problem(
        matrix,
        given[representatives],
        len(classes),
        trusted,
        placeholders=named_among(classes.names, PLACEHOLDERS),
        suspects=named_among(classes.names, SUSPECTS),
        sure_classes=tuple(code for code, name in enumerate(classes.names) if name in inputs.confirmed),
        annotations=annotations._replace(rows=rows.inverse[annotations.rows]) if len(annotations.rows) else None,
        groups=findings.kin[representatives],
        unfitted=~is_fitted,
    )
    new_classes.check_moves(classes, problem.trusted_given, trusted.labels, inputs.confirmed, FEWEST_TO_SHOW_A_RENAMING)
    new_classes.warn_of_new(classes, inputs.confirmed, "Some trusted labels", reporter)
    return Job(inputs, rows, classes, all_classes, problem, representatives, votes, findings.group_column)


def with_spot_checks(job: Job) -> Job | None:
    """With only the rows marked `random` as its random sample. None if that is the same sample, or an empty one."""
    trusted, marked = job.problem.trusted, [row for row, each in job.inputs.verdicts.items() if not each.is_unmarked]
    is_random = trusted.is_random & mask_of(len(job.rows), marked)[job.representatives[trusted.rows]]
    if not 0 < is_random.sum() < trusted.is_random.sum():
        return None
    return replace(job, problem=replace(job.problem, trusted=replace(trusted, is_random=is_random)))


def check_order(job: Job, request: Request) -> None:
    problem, is_outside = job.problem, job.inputs.data.encoder is None

    if request.check_order and is_outside and at_chance(problem.features, problem.fitted_given, problem.classes):
        raise DmlpError(
            f"The labels in {request.labels} are at chance on {request.features}, as they would be if the table had "
            "been re-sorted. Its rows must be in the order of the embeddings. If they are, pass --no-check-order."
        )


def _pools(rows: RowTable, given: Tensor, annotations: Annotations, pools_variants: bool) -> Tensor:
    """Each row's representative. Training variants that agree are one piece of evidence, as near-duplicates are."""
    own, size = torch.arange(len(rows)), len(rows)
    first = torch.where(rows.is_training, rows.duplicate_of, own)
    is_plain = rows.is_training & ~mask_of(size, annotations.rows)[first] & pools_variants
    pools = torch.where(is_plain, size + rows.variants[first] * (int(given.max()) + 2) + given[first] + 1, first)
    return first_with_same(pools, rows.verdict == UNLABELLED)


def _number_labels(rows: RowTable, inputs: Inputs, classes: Classes) -> Classes:
    """Fill in the given labels and the verdicts. A training row's are spelled as the purifier takes them."""
    labels = inputs.data.listing.labels
    verdicts = inputs.verdicts
    others = (rows.is_readable & ~rows.is_training).nonzero()[:, 0]
    spelled = [labels[row] for row in others.tolist()]
    verified = [classes.respelled.get(verdict.label, verdict.label) for verdict in verdicts.values()]
    all_classes = Classes.extending(classes.names, spelled, verified)
    rows.given = classes.codes_or_blank(labels).index_copy_(0, others, all_classes.codes(spelled))
    rows.verdict[list(verdicts)] = all_classes.codes(verified)
    return all_classes


def _classes(
    inputs: Inputs,
    labels: list[str],
    votes: list[Vote],
    own: dict[int, Verdict],
    outside: list[Verdict],
    reporter: Reporter,
) -> Classes:
    name, voted = inputs.data.matrix.name, [vote.label for vote in votes]
    truth = [verdict.label for verdict in (*own.values(), *outside)]
    check_repeated(labels, f"the labels of {name}")
    if votes:
        check_shared_classes(with_votes := Classes(labels, voted), labels, voted, "The votes")
        new_classes.warn_of_new(with_votes, inputs.confirmed, "Some votes", reporter)
    given = labels + voted if votes else labels
    classes = Classes(given, truth, differ=spellings.by_features(inputs.data))
    from_tables = [*(verdict for row, verdict in own.items() if row not in inputs.direct), *outside]
    unconfirmed = [verdict.label for verdict in from_tables if verdict.label not in inputs.confirmed]
    remedy = " If they are new classes, confirm each with --new-class."
    check_shared_classes(classes, given, unconfirmed, "The trusted labels", remedy)
    if len(classes) < 2:
        found = f"only one class, {classes.names[0]!r}" if classes.names else "no labels"
        raise DmlpError(f"{name} has {found}, and purifying takes at least two classes. Check --labels.")
    warn_of_spellings(classes, reporter)
    return classes
