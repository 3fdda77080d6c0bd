"""The noise model: how often each true class is given each label, and how much more often on a hard row."""

import math
from dataclasses import dataclass, replace
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from dmlp_cli.purifier.problem import UNLABELLED

CONCENTRATIONS = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4)
CLASSES_TO_CHOOSE_ON = 128
# With no evidence, most of each class is taken to be right.
ASSUMED_RIGHT = 0.8
EASIEST = 1e-3
SCALING_STEPS = 12


@dataclass(frozen=True)
class NoiseModel:
    transitions: Tensor
    """(given + 1, chains, true): log P(given | true, wrong). 0 for the right label, and for none, the last."""
    odds: Tensor
    """(chains, true): the log-odds that a row of the class is mislabelled."""
    hardness: float = 0.0
    usual_ease: float = 1.0
    """The mean of `ease` over the rows, by which the odds are divided to keep the overall rate."""

    @classmethod
    def of_counts(cls, counts: Tensor) -> NoiseModel:
        """From (chains, given + 1, true) counts."""
        chains, _, class_count = counts.shape
        transitions = counts.new_zeros(class_count + 1, chains, class_count)
        odds = counts.new_empty(chains, class_count)
        for chain in range(chains):
            table = _shrink(counts[chain, :-1]).clamp_(min=1e-20)
            right = table.diagonal().clone()
            wrong = table.fill_diagonal_(0).sum(0)
            odds[chain] = (wrong / right).log()
            transitions[:-1, chain] = table.div_(wrong).log_().fill_diagonal_(0)
        return cls(transitions, odds)

    def mean(self) -> NoiseModel:
        """Over the chains."""
        transitions = self.transitions.exp().mean(1, keepdim=True).log()
        return replace(self, transitions=transitions, odds=self.odds.mean(0, keepdim=True))

    def at_rate(self, rate: float, shares: Tensor) -> NoiseModel:
        """With every class's odds scaled alike, so that this share of the labels is wrong."""
        odds, shares = self.odds, (shares + 1e-9) / (shares + 1e-9).sum(1, keepdim=True)
        for _ in range(SCALING_STEPS):
            odds = odds + odds.new_tensor(rate).logit() - (shares * odds.sigmoid()).sum(1, keepdim=True).logit(1e-7)
        return replace(self, odds=odds)

    def log_likelihood(self, given: Tensor, chain: Tensor, predicted: Tensor, sureness: Tensor) -> Tensor:
        """(..., classes): log P(given | class). A row of its predicted class is easy, and less often wrong."""
        likelihood, odds = self._on_hard_rows(given, chain), self._hard_odds[chain, predicted]
        sign = torch.where(given == predicted, -1, 1)
        eased = logsigmoid(sign * (odds + ease(sureness, self.hardness).log())) - logsigmoid(sign * odds)
        return likelihood.scatter_add_(-1, predicted[..., None], (eased * (given != UNLABELLED))[..., None])

    def table(self, given: Tensor) -> Tensor:
        """(labels, chains, classes): P(label | class), over rows both easy and hard."""
        is_right = (given[:, None] == torch.arange(self.odds.shape[1], device=given.device))[:, None]
        return torch.where(is_right, (-self.odds).sigmoid(), self.transitions[given].exp() * self.odds.sigmoid())

    @cached_property
    def _hard_odds(self) -> Tensor:
        return self.odds - math.log(self.usual_ease)

    def _on_hard_rows(self, given: Tensor, chain: Tensor) -> Tensor:
        """Looked up in a table of every label or, with thousands of classes, of only these."""
        labels = torch.arange(UNLABELLED, len(self.transitions) - 1, device=given.device)
        at = given - UNLABELLED
        if given.numel() < len(labels):
            labels, at = given.unique(return_inverse=True)
        table, own = self.transitions[labels].add_(logsigmoid(self._hard_odds)), torch.arange(len(labels))
        table[own, :, labels] = logsigmoid(-self._hard_odds).T[labels]
        table[labels == UNLABELLED] = 0
        return table[at, chain]


def ease(probability: Tensor, hardness: float) -> Tensor:
    """The factor on the odds of a wrong label, for a row whose true class has this probability."""
    return (1 + EASIEST - probability) ** hardness


def _shrink(counts: Tensor) -> Tensor:
    """Pull (given, true) counts toward one shared error rate, as hard as the evidence allows."""
    right = (counts.trace() + ASSUMED_RIGHT) / (counts.sum() + 1)
    wrongly_given = (counts.sum(1) - counts.diagonal()).clamp(min=0) + 1
    prior = wrongly_given[:, None] * ((1 - right).clamp(min=1e-6) / (wrongly_given.sum() - wrongly_given))
    prior.diagonal().fill_(right)

    # The Dirichlet-multinomial likelihood of the counts, for each strength of the prior.
    strengths = counts.new_tensor(CONCENTRATIONS).double()[:, None, None]
    stride = -(-len(counts) // CLASSES_TO_CHOOSE_ON)
    seen, expected = counts[:, ::stride].double(), strengths * prior[:, ::stride]
    cells = ((seen + expected).lgamma() - expected.lgamma()).sum((1, 2))
    totals = (strengths.lgamma() - (seen.sum(0) + strengths).lgamma()).sum((1, 2))
    strength = strengths.flatten()[(cells + totals).argmax()].float()
    return prior.mul_(strength).add_(counts).div_(counts.sum(0) + strength)
