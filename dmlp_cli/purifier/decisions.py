"""From a posterior to a label and an action for each row."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.data.stored.purified import ACTIONS
from dmlp_cli.purifier.assessment import Assessment
from dmlp_cli.purifier.problem import CLEAN_BELOW, OUTSIDE, UNLABELLED, Posterior, Problem
from dmlp_cli.tensors import mask_of

TRUSTED, KEEP, RELABEL, REVIEW, SKIPPED, DROP = range(len(ACTIONS))
REVIEW_BELOW = 0.5
# A class with this few rows cannot be learned well enough to overrule its labels.
THIN_CLASS = 3
# A class is rare below this share of the mean size.
RARE_SHARE, WELL_CHECKED = 0.2, 20
LEAST_DOUBT_TO_FLAG = 0.2
# A class shrank a lot if it keeps less than this share of its rows, and lost at least this many.
SHRUNK_BELOW, FEWEST_LOST = 0.6, 5
CORRECTIONS_TO_SHRINK = 3


@dataclass(frozen=True)
class Decisions:
    """One entry for each row."""

    label: Tensor
    predicted: Tensor
    """The best guess, whatever `label` says."""
    confidence: Tensor
    label_quality: Tensor
    is_issue: Tensor
    action: Tensor


def decide(problem: Problem, posterior: Posterior, assessment: Assessment) -> Decisions:
    given, labelled = problem.given, problem.given != UNLABELLED
    label, confidence = posterior.top_classes[:, 0].clone(), posterior.top_probabilities[:, 0].clone()
    quality = posterior.given_probability.clone()
    inside = problem.trusted.rows != OUTSIDE
    trusted_rows, truth = problem.trusted.rows[inside], problem.trusted.labels[inside]
    label[trusted_rows] = truth

    vouched = _in_core_of_rare_class(problem, posterior, label)
    spared = (vouched | _in_fragile_class(problem, torch.where(vouched, given, label))) & (label != given)
    rare = (
        _in_rare_class(problem, torch.where(spared, given, label))
        & (_count(label, problem) + _count(given[spared], problem) > 0)[given]
    )
    # If the data may have no wrong labels at all, no change is sure.
    may_be_clean = posterior.noise_range is not None and posterior.noise_range[0] < CLEAN_BELOW
    doubtful = (rare | _in_collapse(problem, posterior, label) | may_be_clean) & labelled & (label != given)
    if assessment.keeps_given and assessment.before:
        # The posterior is not to be believed, so the overall share of right labels is all that is known.
        quality[labelled] = assessment.before.value
        spared, doubtful = labelled, doubtful & ~labelled
    spared = spared & ~_has_better_opinion(problem, posterior)
    label, confidence = torch.where(spared, given, label), torch.where(spared, quality, confidence)
    action = torch.where(label == given, KEEP, RELABEL)
    action[(confidence < REVIEW_BELOW) | doubtful] = REVIEW

    label[trusted_rows], confidence[trusted_rows], action[trusted_rows] = truth, 1.0, TRUSTED
    quality[trusted_rows] = (given[trusted_rows] == truth).float()
    suspect = (1 - quality > flag_threshold(1 - quality[labelled])) & (not assessment.keeps_given)
    predicted = label if assessment.keeps_given else torch.where(spared, posterior.top_classes[:, 0], label)
    return Decisions(label, predicted, confidence, quality, labelled & (suspect | (label != given)), action)


def _count(labels: Tensor, problem: Problem) -> Tensor:
    return torch.bincount(labels[labels != UNLABELLED], minlength=problem.classes)


def _has_better_opinion(problem: Problem, posterior: Posterior) -> Tensor:
    """Rows given a placeholder, of which a copy or a vote names a real class."""
    if not (opinions := problem.opinions) or (placeholders := posterior.placeholders) is None:
        return torch.zeros_like(problem.given, dtype=torch.bool)
    return placeholders[problem.given] & mask_of(len(problem.given), opinions.rows[~placeholders[opinions.labels]])


def _in_fragile_class(problem: Problem, label: Tensor) -> Tensor:
    """Rows whose given class is tiny or would be emptied, unless the trusted rows show that label to be wrong."""
    checked, sizes = problem.trusted_given, _count(problem.given, problem)
    disproved = (_count(checked, problem) > 0) & (_count(checked[checked == problem.trusted.labels], problem) == 0)
    fragile = (sizes <= THIN_CLASS) | ((_count(label, problem) == 0) & ~disproved)
    return fragile[problem.given] & (problem.given != UNLABELLED)


def has_shrunk(before: Tensor, after: Tensor) -> Tensor:
    """For each class, from its sizes."""
    return (after < SHRUNK_BELOW * before) & (before - after >= FEWEST_LOST)


def _in_collapse(problem: Problem, posterior: Posterior, label: Tensor) -> Tensor:
    """Rows that leave a class that shrinks, or join the one that takes most of those.

    The features may be blind to what marks such a class, unless a person has corrected some of its rows.
    """
    given, checked = problem.given, problem.trusted_given
    is_unchecked = _count(checked[checked != problem.trusted.labels], problem) < CORRECTIONS_TO_SHRINK
    if posterior.placeholders is not None:
        is_unchecked &= ~posterior.placeholders
    leaves = (is_unchecked & has_shrunk(_count(given, problem), _count(label, problem)))[given] & (label != given)
    taken = _count(label[leaves & (given != UNLABELLED)], problem)
    return leaves | ((2 * taken > taken.sum())[label] & is_unchecked[given])


def _in_rare_class(problem: Problem, label: Tensor) -> Tensor:
    """Rows given a class that is too rare to be learned well, and that few trusted rows speak for."""
    sizes = _count(label, problem)
    is_rare = sizes < RARE_SHARE * len(label) / (sizes > 0).sum()
    return (is_rare & (_count(problem.trusted.labels, problem) < WELL_CHECKED))[problem.given] & (
        problem.given != UNLABELLED
    )


def _in_core_of_rare_class(problem: Problem, posterior: Posterior, label: Tensor) -> Tensor:
    """A rare class can drown in the wrong labels that it was given. Its core stays, unless a verdict on it says no."""
    if posterior.in_core is None:
        return torch.zeros_like(label, dtype=torch.bool)
    rows, checked = problem.trusted.rows, problem.trusted_given
    refuted = _count(checked[posterior.in_core[rows] & (checked != problem.trusted.labels)], problem) > 0
    return posterior.in_core & _in_rare_class(problem, label) & ~refuted[problem.given]


def flag_threshold(doubt: Tensor) -> float:
    """The cut on P(wrong) with the best expected F1, which lies at half of that F1."""
    threshold = 0.5
    for _ in range(4):
        flagged = doubt > threshold
        threshold = float((doubt * flagged).sum() / (flagged.sum() + doubt.sum()).clamp(min=1e-9))
    return max(LEAST_DOUBT_TO_FLAG, threshold)
