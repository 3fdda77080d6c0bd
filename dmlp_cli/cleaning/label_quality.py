"""Which given labels a person should look at. A flag costs seconds, so this aims at recall, and changes nothing."""

import torch
from torch import Tensor

from dmlp_cli.cleaning.rows import RowTable
from dmlp_cli.purifier.assessment import Assessment
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED, Posterior, Problem


def chance_of_given_label(
    own: Tensor, rows: RowTable, problem: Problem, posterior: Posterior, assessment: Assessment
) -> Tensor:
    """From `own`, that of the problem's rows. Near-duplicates share a posterior, but each has its own given label."""
    at, given = rows.inverse, rows.given
    among_top = (posterior.top_probabilities[at] * (posterior.top_classes[at] == given[:, None])).sum(1)
    chance = torch.where((given == problem.given[at]) & problem.untrusted[at], own[at], among_top)
    if assessment.keeps_given and assessment.before:  # the share of right labels is then all that is known
        chance[rows.is_training] = assessment.before.value
    chance[(given >= problem.classes) | rows.is_dropped | ~rows.is_readable] = torch.nan
    chance = torch.where(rows.verdict != UNLABELLED, (given == rows.verdict).float(), chance)
    return chance.masked_fill(given == UNLABELLED, torch.nan)


def is_disputed(quality: Tensor, rows: RowTable) -> Tensor:
    """Training and held-out rows have a threshold each, since their noise rates differ."""
    found, doubt = torch.zeros_like(rows.is_training), 1 - quality
    for side in (rows.is_training, rows.is_held_out):
        found |= side & (doubt > flag_threshold(doubt[side & ~doubt.isnan()]))
    return found


def flag_threshold(doubt: Tensor) -> float:
    """The cut on P(wrong) with the best expected F1, which lies at half of that F1."""
    threshold = 0.5
    for _ in range(4):
        flagged = doubt > threshold
        threshold = float((doubt * flagged).sum() / (flagged.sum() + doubt.sum()).clamp(min=1e-9))
    return max(Constants.least_doubt, threshold)
