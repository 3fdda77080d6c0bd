"""How far a change from one class to another can be believed. It is the one guard on every proposed label."""

from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.purifier.constants import Constants
from dmlp_cli.purifier.problem import UNLABELLED, Posterior, Problem

FEWEST_TO_NAME = 20


class Support(NamedTuple):
    """Both are (given + 1, new) from 0 to 1. The last row, for no label, is all 1."""

    distinctness: Tensor
    """The chance that the scorers can tell the two classes apart at all."""
    strength: Tensor
    """Less than `distinctness` where the given class is losing its rows, or the noise rate is in doubt."""


def support_for_changes(problem: Problem, posterior: Posterior, constants: Constants = Constants()) -> Support:
    """docs/purifier.md has the formulas."""
    size, is_placeholder = problem.classes, placeholders_of(problem, posterior)
    counted = problem.fitted & (problem.given != UNLABELLED) & ~is_placeholder[problem.given]
    moves = _counts(problem.given[counted], posterior.top_classes[counted, 0], size)
    kept, rows = moves.diagonal().clone(), moves.sum(1)
    distinct = (kept > 0).float()[:, None].expand(size, size)
    if posterior.separation is not None:
        # Many small classes give each pair little evidence, so a pair need only be nearer to the usual one than to 0.
        usual = float(posterior.separation[(rows * rows[:, None]).triu(1) > 0].median().nan_to_num())
        is_telling = usual * float((rows > 0).sum() / 2) ** 0.5 > 2 * constants.significance
        cut = min(constants.significance, usual / 2) if is_telling else constants.significance
        distinct = distinct * torch.special.ndtr(posterior.separation - cut)
    # Where a class keeps fewer of its rows than the others do, the features may be blind to what marks it.
    # Wrong labels that fall on all classes alike swell a small class most, and losing those is no such sign.
    strays = (posterior.noise_range or (0,))[0] * (rows.sum() - moves.sum(0)) / max(1, size - 1)
    own = (rows - strays).maximum(kept)
    survival = ((kept + 1) / (own + 1) / (kept.sum() / own.sum())).nan_to_num(1).clamp(max=1)
    # Moves between indistinct classes raise the noise rate too. If they are most moves, it proves none of the others.
    believable = (moves.fill_diagonal_(0) * distinct).sum() / moves.sum()
    strength = (distinct * survival[:, None]).minimum(believable.nan_to_num(1))

    truth, validation = problem.trusted.labels, posterior.validation
    given = validation.given if validation else problem.trusted_given
    right, refused = _counts(given, truth, size), torch.zeros(size, size)
    if validation:
        # Refusing a change that was a toss-up says nothing against the sure ones.
        sureness = (2 * validation.confidence - 1).clamp(min=0) * (validation.labels != truth)
        refused = _counts(problem.trusted_given, validation.labels, size, sureness)

    def after_verdicts(prior: Tensor) -> Tensor:
        found = (constants.verdict_prior * prior + right) / (constants.verdict_prior + right + refused)
        return torch.cat([found.fill_diagonal_(1).masked_fill_(is_placeholder[:, None], 1), torch.ones(1, size)])

    return Support(after_verdicts(distinct), after_verdicts(strength))


def indistinct_pairs(problem: Problem, posterior: Posterior, support: Support) -> Tensor:
    """(classes, classes): pairs that may be one class. Each is told from most classes, but not from the other."""
    sizes = torch.bincount(problem.given[problem.fitted] + 1, minlength=problem.classes + 1)[1:]
    is_class = (sizes >= FEWEST_TO_NAME) & ~placeholders_of(problem, posterior)
    is_distinct = support.distinctness[:-1] > 0.5
    if posterior.separation is None:
        return torch.zeros_like(is_distinct)
    is_apart = (posterior.separation > Constants.significance) | is_distinct | is_distinct.T
    is_class &= 2 * is_apart[:, is_class].sum(1) >= is_class.sum()
    return ~is_apart & is_class & is_class[:, None]


def placeholders_of(problem: Problem, posterior: Posterior) -> Tensor:
    return torch.zeros(problem.classes, dtype=torch.bool) if posterior.placeholders is None else posterior.placeholders


def _counts(given: Tensor, new: Tensor, size: int, weights: Tensor | None = None) -> Tensor:
    return torch.bincount((given + 1) * size + new, weights, (size + 1) * size).float().view(-1, size)[1:]
