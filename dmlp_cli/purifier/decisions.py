"""From a posterior to a label and an action for each row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.purifier.assessment import Assessment
from dmlp_cli.purifier.auto.noise import ASSUMED_RIGHT
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Posterior, Problem

ACTIONS = ("trusted", "keep", "relabel", "review", "skipped")
TRUSTED, KEEP, RELABEL, REVIEW, SKIPPED = range(len(ACTIONS))
REVIEW_BELOW = 0.5
# A class with this few rows cannot be learned well enough to overrule its labels.
THIN_CLASS = 3
LEAST_DOUBT_TO_FLAG = 0.2


@dataclass(frozen=True)
class Decisions:
    """One entry for each row."""

    label: Tensor
    confidence: Tensor
    label_quality: Tensor
    is_issue: Tensor
    action: Tensor


def decide(problem: Problem, posterior: Posterior, assessment: Assessment) -> Decisions:
    given, labelled = problem.given, problem.given != UNLABELLED
    label, confidence = posterior.top_classes[:, 0].clone(), posterior.top_probabilities[:, 0].clone()
    quality, stray = posterior.given_probability.clone(), posterior.stray
    inside = problem.trusted.rows != OUTSIDE
    trusted_rows, truth = problem.trusted.rows[inside], problem.trusted.labels[inside]
    label[trusted_rows] = truth

    spared = _in_fragile_class(problem, label) & (label != given)
    if assessment.keeps_given:
        # The posterior is not to be believed, so the overall share of right labels is all that is known.
        quality[labelled] = assessment.before.value if assessment.before else ASSUMED_RIGHT
        spared, stray = labelled, stray & ~labelled
    label, confidence = torch.where(spared, given, label), torch.where(spared, quality, confidence)
    action = torch.where(label == given, KEEP, RELABEL)
    action[(confidence < REVIEW_BELOW) | stray] = REVIEW

    label[trusted_rows], confidence[trusted_rows], action[trusted_rows] = truth, 1.0, TRUSTED
    quality[trusted_rows] = (given[trusted_rows] == truth).float()
    suspect = (1 - quality > _flag_threshold(1 - quality[labelled])) & (not assessment.keeps_given)
    return Decisions(label, confidence, quality, labelled & (suspect | (label != given)), action)


def _in_fragile_class(problem: Problem, label: Tensor) -> Tensor:
    """Rows whose given class is tiny or would be emptied, unless the trusted rows show that label to be wrong."""

    def count(labels: Tensor) -> Tensor:
        return torch.bincount(labels[labels != UNLABELLED], minlength=problem.classes)

    checked, sizes = problem.trusted_given, count(problem.given)
    disproved = (count(checked) > 0) & (count(checked[checked == problem.trusted.labels]) == 0)
    fragile = (sizes <= THIN_CLASS) | ((count(label) == 0) & ~disproved)
    return fragile[problem.given] & (problem.given != UNLABELLED)


def _flag_threshold(doubt: Tensor) -> float:
    """The cut on P(wrong) with the best expected F1, which lies at half of that F1."""
    threshold = 0.5
    for _ in range(4):
        flagged = doubt > threshold
        threshold = float((doubt * flagged).sum() / (flagged.sum() + doubt.sum()).clamp(min=1e-9))
    return max(LEAST_DOUBT_TO_FLAG, threshold)
