"""Join features, labels, votes and verdicts into a problem for the purifier."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.cleaning.findings import Findings
from dmlp_cli.cleaning.inputs import Inputs
from dmlp_cli.cleaning.opinions import gather_opinions
from dmlp_cli.cleaning.request import Request
from dmlp_cli.cleaning.roles import Roles
from dmlp_cli.data import new_classes, spellings
from dmlp_cli.data.classes import PLACEHOLDERS, SUSPECTS, Classes, check_repeated, named_among
from dmlp_cli.data.matching import check_shared_classes, warn_of_spellings
from dmlp_cli.data.tables.repeats import Vote
from dmlp_cli.data.verdicts import Verdict, for_every_repeat
from dmlp_cli.errors import DmlpError
from dmlp_cli.progress import Reporter
from dmlp_cli.purifier.alignment import at_chance
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Problem, Trusted
from dmlp_cli.tensors import mask_of

FEWEST_TO_SHOW_A_RENAMING = 3


@dataclass(frozen=True)
class Job:
    inputs: Inputs
    findings: Findings
    roles: Roles
    classes: Classes
    problem: Problem
    fitted: Tensor
    """The data set's rows that `problem` holds: one for each group of training copies."""
    place: Tensor
    """For each row of the data set, the one of `problem` that stands for it, or -1."""
    given: Tensor
    """Each training row's own class number."""
    votes: list[Vote]
    """Those on training rows."""


def build_job(inputs: Inputs, findings: Findings, reporter: Reporter) -> Job:
    data, listing = inputs.data, inputs.data.listing
    verdicts = for_every_repeat(inputs.verdicts, data)
    verdicts = {
        row: verdicts[row] for row in sorted(verdicts) if row not in listing.problems or verdicts[row].is_rejection
    }
    roles = Roles.assign(data, verdicts, findings)
    is_training, rows = roles.training.tolist(), roles.training.nonzero()[:, 0]
    labels = listing.labels if len(rows) == len(listing) else [listing.labels[row] for row in rows.tolist()]
    votes = [vote for vote in listing.votes if is_training[vote.row]]
    own = {row: verdict for row, verdict in verdicts.items() if is_training[row]}
    outside = {
        row: verdict
        for row, verdict in inputs.outside_verdicts.items()
        if inputs.outside and row not in inputs.outside.listing.problems and verdict.label
    }
    from_tables = [*(verdict for row, verdict in own.items() if row not in inputs.direct), *outside.values()]
    classes = _classes(inputs, labels, votes, [*own.values(), *outside.values()], reporter)
    unconfirmed = [verdict.label for verdict in from_tables if verdict.label not in inputs.confirmed]
    remedy = " If they are new classes, confirm each with --new-class."
    check_shared_classes(classes, labels + [vote.label for vote in votes], unconfirmed, "The trusted labels", remedy)

    fitted = (roles.training & ~roles.is_copy).nonzero()[:, 0]
    if len(fitted) < 2:
        which = "usable row" if len(rows) < 2 else "image, apart from its copies"
        raise DmlpError(f"{data.matrix.name} has only one {which}, which is too few to purify.")
    place = torch.where(roles.training, torch.searchsorted(fitted, roles.standing), -1)
    given = torch.full_like(place, UNLABELLED).index_copy_(0, rows, classes.codes(labels))
    consensus, opinions = gather_opinions(listing.ids, given, votes, place, fitted, classes)

    matrix = data.matrix if len(fitted) == len(listing) else data.matrix.keeping(fitted)
    is_fitted = mask_of(len(listing), fitted).tolist()
    own = {row: verdict for row, verdict in own.items() if is_fitted[row]}
    at, verified = place[list(own)], [*own.values(), *outside.values()]
    features = matrix[at]
    if inputs.outside and outside:
        features = torch.cat([features, inputs.outside.matrix[torch.tensor(list(outside))]])
    trusted = Trusted(
        features,
        classes.codes([verdict.label for verdict in verified]),
        torch.cat([at, torch.full((len(outside),), OUTSIDE)]),
        torch.tensor([verdict.fair for verdict in own.values()] + [False] * len(outside), dtype=torch.bool),
    )
    sure = tuple(code for code, name in enumerate(classes.names) if name in inputs.confirmed)
    named, suspects = (named_among(classes.names, words) for words in (PLACEHOLDERS, SUSPECTS))
    problem = Problem(matrix, consensus, len(classes), trusted, named, suspects, sure, opinions)
    new_classes.check_moves(classes, problem.trusted_given, trusted.labels, inputs.confirmed, FEWEST_TO_SHOW_A_RENAMING)
    new_classes.warn_of_new(classes, inputs.confirmed, "Some trusted labels", reporter)
    return Job(replace(inputs, verdicts=verdicts), findings, roles, classes, problem, fitted, place, given, votes)


def check_order(job: Job, request: Request) -> None:
    problem, is_outside = job.problem, job.inputs.data.encoder is None
    if request.check_order and is_outside and at_chance(problem.features, problem.given, problem.classes):
        raise DmlpError(
            f"The labels in {request.labels} are at chance on {request.features}, as they would be if the table had "
            "been re-sorted. Its rows must be in the order of the embeddings. If they are, pass --no-check-order."
        )


def _classes(
    inputs: Inputs, labels: list[str], votes: list[Vote], verdicts: Sequence[Verdict], reporter: Reporter
) -> Classes:
    name, voted, truth = inputs.data.matrix.name, [vote.label for vote in votes], [each.label for each in verdicts]
    check_repeated(labels, f"the labels of {name}")
    if votes:
        check_shared_classes(with_votes := Classes(labels, voted), labels, voted, "The votes")
        new_classes.warn_of_new(with_votes, inputs.confirmed, "Some votes", reporter)
    given = labels + voted if votes else labels
    classes = Classes(given, truth, differ=spellings.by_features(inputs.data))
    if len(classes) < 2:
        found = f"only one class, {classes.names[0]!r}" if classes.names else "no labels"
        raise DmlpError(f"{name} has {found}, and purifying takes at least two classes. Check --labels.")
    warn_of_spellings(classes, reporter)
    return classes
