"""The one decision on each row: the first rule that applies gives its label, its action and its weight."""

from dataclasses import dataclass
from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.audit.outlier_scores import Outliers
from dmlp_cli.audit.sets import first_with_same
from dmlp_cli.cleaning.changes import indistinct_pairs, placeholders_of, support_for_changes
from dmlp_cli.cleaning.label_quality import chance_of_given_label, is_disputed
from dmlp_cli.cleaning.rows import RowTable
from dmlp_cli.data.stored.purified import ACTIONS
from dmlp_cli.purifier.assessment import Assessment
from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED, Posterior, Problem
from dmlp_cli.tensors import mask_of
from dmlp_cli.terms import RULE_MEANINGS

TRUSTED, KEEP, RELABEL, REVIEW, SKIPPED, DROP = range(len(ACTIONS))


class Rule(NamedTuple):
    applies: Tensor
    label: Tensor
    action: int | Tensor
    confidence: float | Tensor
    weight: float | Tensor


@dataclass(frozen=True)
class Decisions:
    """Tensors have one entry for each row. Probabilities are NaN where there is none."""

    label: Tensor
    action: Tensor
    confidence: Tensor
    weight: Tensor
    rule: Tensor
    """A number into RULE_MEANINGS."""
    predicted: Tensor
    quality: Tensor
    given_probability: Tensor
    """The posterior of the given label, which counts only the errors that the features can show."""
    outlier_score: Tensor
    is_issue: Tensor
    reasons: Tensor
    """(rows, REASONS)."""
    indistinct: list[list[int]]
    """Pairs of classes that may be one."""


def decide(
    rows: RowTable, problem: Problem, posterior: Posterior, assessment: Assessment, outliers: Outliers
) -> Decisions:
    """`posterior` and `outliers` are of the problem's rows."""
    at, given, is_training, limits = rows.inverse, rows.given, rows.is_training, Constants
    predicted, sure = posterior.top_classes[at, 0], posterior.top_probabilities[at, 0]
    # No training row speaks for or against a class that only other rows have.
    claimed = rows.claimed.masked_fill(rows.claimed >= problem.classes, UNLABELLED)
    is_verified, is_labelled = rows.verdict != UNLABELLED, claimed != UNLABELLED
    is_harmful = is_training & is_labelled & assessment.keeps_given
    own_quality = posterior.given_probability if posterior.label_quality is None else posterior.label_quality
    of_given, quality = (
        chance_of_given_label(own, rows, problem, posterior, assessment)
        for own in (posterior.given_probability, own_quality)
    )
    is_change, is_unsure = predicted != claimed, sure < 0.5
    if posterior.change_confidence is not None:
        sure = torch.where(predicted == problem.given[at], own_quality[at], posterior.change_confidence[at])

    support = support_for_changes(problem, posterior)
    indistinct = indistinct_pairs(problem, posterior, support)
    is_one_class = is_labelled & indistinct[claimed, predicted] & ~is_verified
    is_unsupported = support.distinctness[claimed, predicted] < limits.least_distinctness
    strength = support.strength[claimed, predicted]
    strength = strength.scatter_reduce(0, at, strength, "amin", include_self=False)[at]  # near-duplicates fare alike
    is_placeholder = is_labelled & _is_only_a_placeholder(problem, posterior)[at]
    is_seen = rows.is_readable & ~rows.is_dropped
    is_open = is_seen & ~is_verified & problem.untrusted[at]
    is_outlier, is_atypical = outliers.is_outlier[at] & is_open, outliers.is_atypical[at] & is_open
    outlier_score = outliers.scores[at].masked_fill(~is_seen, torch.nan)
    quality = torch.where(is_outlier, quality * limits.outlier_quality / outlier_score, quality)
    rival = torch.where(is_change, predicted, posterior.top_classes[at, 1])
    is_issue = is_disputed(quality, rows) & (is_verified | ~((is_labelled & indistinct[claimed, rival]) | is_harmful))

    is_withheld = is_unsupported | is_one_class | is_harmful
    proposed = torch.where(is_withheld, rows.claimed, predicted)
    if_withheld = torch.where(is_harmful, quality, quality.nan_to_num().maximum(1 - sure * strength))
    confidence, applied = torch.where(is_withheld, if_withheld, sure), torch.where(proposed == given, KEEP, RELABEL)
    doubted = torch.where(proposed == given, 1, limits.review_weight * sure)
    held_out_label = torch.where(is_verified, rows.verdict, given)[rows.duplicate_of]
    is_suspect, is_settled = is_issue | is_outlier | rows.is_blank, ~problem.untrusted[at]
    rules = {
        "rejected": Rule(rows.is_rejected, given, DROP, torch.nan, 0),
        "unreadable": Rule(~rows.is_readable, given, SKIPPED, torch.nan, 0),
        "leak": Rule(rows.is_dropped_leak, held_out_label, DROP, torch.nan, 0),
        "verified_in_bulk": Rule(is_verified & rows.is_bulk, rows.verdict, TRUSTED, 1, is_training),
        "verified": Rule(is_verified, rows.verdict, TRUSTED, 1, is_training),
        "blank": Rule(rows.is_dropped, given, DROP, torch.nan, 0),
        "held_out": Rule(rows.is_held_out, given, torch.where(is_suspect, REVIEW, KEEP), quality, 0),
        "verified_variant": Rule(is_settled, predicted, torch.where(predicted == given, KEEP, RELABEL), 1, 1),
        "placeholder": Rule(is_placeholder, given, REVIEW, 0, 0),
        "outlier": Rule(is_outlier, proposed, REVIEW, confidence, 0),
        "harmful_fit": Rule(is_harmful, proposed, applied, confidence, 1),
        "one_class": Rule(is_one_class, proposed, applied, confidence, 1),
        "indistinct_classes": Rule(is_unsupported, proposed, REVIEW, confidence, 1),
        "unsure": Rule(is_unsure | (is_change & (sure < limits.least_confidence)), proposed, REVIEW, sure, doubted),
        "unproven_change": Rule(strength < limits.least_support, proposed, REVIEW, sure, doubted),
        "suspect": Rule(is_issue & (proposed == given), given, KEEP, sure, 1),
        "likeliest_class": Rule(is_training, proposed, applied, sure, 1),
    }
    assert list(rules) == list(RULE_MEANINGS)
    label, action, confidence, weight, rule = _first_that_applies(list(rules.values()))

    # Near-duplicates that end with one label train once.
    own, rank = torch.arange(len(rows)), 4 * (weight == 0) + 2 * (weight < 1) + ~is_verified
    is_first = first_with_same(rows.duplicate_of * (int(label.max()) + 2) + label, rank) == own
    is_issue |= is_training & (given != UNLABELLED) & (label != given)
    is_issue &= (action != DROP) & (action != SKIPPED)
    is_unsure = is_training & (action == REVIEW) & ~is_outlier
    is_duplicate = ((rows.duplicate_of != own) & ~rows.is_dropped_leak) | rows.is_in_copy
    found = is_unsure, is_outlier, is_atypical, rows.is_blank, rows.is_dark, is_duplicate, rows.is_leak
    # A suspect label stays, but the best guess follows label_quality, which allows for errors on hard images.
    others = posterior.top_probabilities[at, 1:]
    is_outranked = is_issue & ~is_outlier & ((1 - quality) * others[:, 0] > quality * others.sum(1))
    predicted = torch.where(is_outranked & (predicted == given), posterior.top_classes[at, 1], predicted)
    predicted = torch.where(is_verified, rows.verdict, torch.where(is_harmful, label, predicted))
    predicted[~rows.is_readable] = UNLABELLED
    reasons, pairs = (
        torch.stack([is_issue, *found, rows.is_rejected, *rows.box_faults.T], 1),
        indistinct.triu().nonzero().tolist(),
    )
    decided = label, action, confidence, weight * (is_first & ~rows.is_spared), rule
    return Decisions(*decided, predicted, quality, of_given, outlier_score, is_issue, reasons, pairs)


def _first_that_applies(rules: list[Rule]) -> tuple[Tensor, ...]:
    kinds = torch.long, torch.long, torch.float32, torch.float32, torch.long
    found = [torch.zeros_like(rules[0].applies, dtype=kind) for kind in kinds]
    for number, (applies, *values) in reversed(list(enumerate(rules))):
        if applies.any():
            found = [torch.where(applies, new, old) for old, new in zip(found, (*values, number), strict=True)]
    return tuple(found)


def _is_only_a_placeholder(problem: Problem, posterior: Posterior) -> Tensor:
    """For the problem's rows: labelled as a placeholder, with no near-duplicate or vote that names a class."""
    is_placeholder, own = placeholders_of(problem, posterior), problem.annotations
    has_class = mask_of(len(problem.given), own.rows[~is_placeholder[own.labels]] if own else [])
    return is_placeholder[problem.given] & (problem.given != UNLABELLED) & ~has_class
