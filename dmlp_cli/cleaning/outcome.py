"""A label, an action and its reasons for every row of the data set."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.cleaning.fitting import Fit
from dmlp_cli.cleaning.job import Job
from dmlp_cli.data.classes import Classes
from dmlp_cli.data.stored.purified import REASONS
from dmlp_cli.purifier.decisions import DROP, KEEP, RELABEL, REVIEW, SKIPPED, TRUSTED, flag_threshold
from dmlp_cli.purifier.held_out import judge_others
from dmlp_cli.purifier.problem import UNLABELLED


@dataclass(frozen=True)
class Outcome:
    """Tensors have one entry for each row. Probabilities are NaN where there is none."""

    classes: Classes
    """The purifier's, and then those that only other rows have."""
    given: Tensor
    label: Tensor
    predicted: Tensor
    confidence: Tensor
    quality: Tensor
    is_issue: Tensor
    action: Tensor
    likeliest: Tensor
    """(rows, k) classes, with `probabilities`."""
    probabilities: Tensor
    reasons: Tensor
    """(rows, REASONS)."""


@torch.inference_mode()
def conclude(job: Job, fit: Fit, seed: int) -> Outcome:
    roles, listing, verdicts = job.roles, job.inputs.data.listing, job.inputs.verdicts
    others = (roles.readable & ~roles.training).nonzero()[:, 0]
    spelled, verified = [listing.labels[row] for row in others.tolist()], [each.label for each in verdicts.values()]
    # A training row's verdict is spelled as the purifier took it.
    verified = [job.classes.respelled.get(label, label) for label in verified]
    classes = Classes.extending(job.classes.names, spelled, verified)
    given = job.given.index_copy(0, others, classes.codes(spelled))
    truth = torch.full_like(given, UNLABELLED).index_copy_(
        0, torch.tensor(list(verdicts)).long(), classes.codes(verified)
    )

    outcome, is_outlier = _of_training_rows(job, fit, classes, given)
    if len(others):
        is_outlier[others] = fit.typicality.is_outlier(job.inputs.data.embeddings.keeping(others))
        _fill_in_others(outcome, job, fit, others, truth[others], seed)
    is_verified = truth != UNLABELLED
    is_outlier &= ~is_verified & ~roles.dropped
    is_unsure = (outcome.action == REVIEW) & roles.training & ~is_outlier
    for action, rows in ((REVIEW, is_outlier | roles.blank), (TRUSTED, is_verified), (DROP, roles.dropped)):
        outcome.action[rows] = action
    outcome.label[roles.leak] = outcome.label[roles.standing[roles.leak]]
    outcome.is_issue[roles.dropped] = False
    found = (is_unsure, is_outlier, roles.blank, job.findings.dark, roles.is_copy & ~roles.leak, roles.leak)
    outcome.reasons.copy_(torch.stack([outcome.is_issue, *found, roles.rejected], 1))
    return outcome


def _of_training_rows(job: Job, fit: Fit, classes: Classes, given: Tensor) -> tuple[Outcome, Tensor]:
    """Each row takes the result of the one that stands for it. The other rows are left as skipped."""
    decisions, posterior = fit.decisions, fit.posterior

    def spread(values: Tensor, filler: float) -> Tensor:
        return torch.cat([values, values.new_full((1, *values.shape[1:]), filler)])[job.place]

    label, action = spread(decisions.label, UNLABELLED), spread(decisions.action, SKIPPED)
    likeliest, probabilities = spread(posterior.top_classes, UNLABELLED), spread(posterior.top_probabilities, 0)
    quality, is_issue = spread(decisions.label_quality, torch.nan), spread(decisions.is_issue, False)
    # The purifier judged the commonest label of a group, which need not be this row's own.
    differs = (given != spread(job.problem.given, UNLABELLED)) & job.roles.training
    quality = torch.where(differs, (probabilities * (likeliest == given[:, None])).sum(1), quality)
    is_issue = torch.where(differs, label != given, is_issue) & (given != UNLABELLED)
    action = torch.where((action == REVIEW) | (action == SKIPPED), action, torch.where(label == given, KEEP, RELABEL))
    return Outcome(
        classes,
        given,
        label,
        spread(decisions.predicted, UNLABELLED),
        spread(decisions.confidence, torch.nan),
        quality.masked_fill(given == UNLABELLED, torch.nan),
        is_issue,
        action,
        likeliest,
        probabilities,
        torch.zeros(len(given), len(REASONS), dtype=torch.bool),
    ), spread(fit.is_outlier, False)


def _fill_in_others(outcome: Outcome, job: Job, fit: Fit, rows: Tensor, truth: Tensor, seed: int) -> None:
    """Held-out and dropped rows are checked against the training rows. Only a person changes their labels."""
    given, features = outcome.given[rows], job.inputs.data.matrix.keeping(rows)
    # No training row speaks for or against a class that only these have.
    checkable = given.masked_fill((given >= len(job.classes)) | job.roles.dropped[rows], UNLABELLED)
    top, probabilities, quality = judge_others(job.problem, fit.posterior, features, checkable, seed)
    is_checked, is_trusted = checkable != UNLABELLED, truth != UNLABELLED
    quality = torch.where(is_trusted, (given == truth).float(), quality)
    has_quality = is_checked | (is_trusted & (given != UNLABELLED))
    is_issue = (
        (1 - quality > flag_threshold(1 - quality[is_checked])) & has_quality & (is_trusted | (top[:, 0] != given))
    )
    quality[~has_quality] = torch.nan
    outcome.label[rows], outcome.predicted[rows] = (torch.where(is_trusted, truth, own) for own in (given, top[:, 0]))
    outcome.confidence[rows], outcome.quality[rows] = quality.masked_fill(is_trusted, 1), quality
    outcome.is_issue[rows], outcome.action[rows] = is_issue, torch.where(is_issue, REVIEW, KEEP)
    outcome.likeliest[rows], outcome.probabilities[rows] = top, probabilities
