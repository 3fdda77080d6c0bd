"""The trusted rows, dealt into folds. Each chain of the purifier is blind to one fold.

A model remembers a trusted row through the labels that it gave the row's neighbours, so only a chain
that never had the label can be scored on it. No model or label passes between the chains until then.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.assessment import spread_differs
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Bias, Problem

CHAINS = 3


@dataclass(frozen=True)
class Folds:
    """Tensors have one entry for each trusted row."""

    truth: Tensor
    given: Tensor
    blind_chain: Tensor
    sees: Tensor
    """(chains, trusted)."""
    fair: Tensor
    """Whether it is part of a fair sample. Only those teach the noise rate and the classes' shares."""
    outside: Tensor
    bias: Bias | None

    @classmethod
    def deal(cls, problem: Problem, given: Tensor, bias: Bias | None, generator: torch.Generator) -> "Folds":
        """Dealing in class order gives each chain a like share of every class."""
        trusted, device = problem.trusted, given.device
        shuffled, chains = torch.randperm(len(trusted), generator=generator), CHAINS if len(trusted) else 1
        fold = torch.empty_like(shuffled)
        fold[shuffled[trusted.labels[shuffled].argsort(stable=True)]] = torch.arange(len(trusted)) % chains
        drawn = problem.trusted_given[trusted.fair]
        is_fair = not bias and len(drawn) > 0 and not spread_differs(drawn, problem.given, problem.classes)
        fields = (trusted.labels, given, fold, fold != torch.arange(chains)[:, None], trusted.fair & is_fair)
        truth, given, fold, sees, fair = (field.to(device) for field in fields)
        return cls(truth, given, fold, sees, fair, (trusted.rows == OUTSIDE).to(device), bias)

    def __len__(self) -> int:
        return len(self.truth)

    @property
    def chains(self) -> int:
        return len(self.sees)

    @property
    def mistakes(self) -> Tensor:
        """For each fair row that had a label, whether it was wrong."""
        return (self.given != self.truth)[self.fair & (self.given != UNLABELLED)]

    def biased(self, bias: Bias) -> "Folds":
        return replace(self, fair=torch.zeros_like(self.fair), bias=bias)

    def joined(self) -> "Folds":
        """One chain that sees every label."""
        return replace(self, sees=torch.ones_like(self.sees[:1]), blind_chain=torch.zeros_like(self.blind_chain))

    def importance(self, shares: Tensor, targeted_worth: float) -> Tensor:
        """Weights that give the trusted rows the data set's mix of classes."""
        worth = torch.where(self.fair | self.outside, 1.0, targeted_worth)
        if self.fair.any() or not len(self):
            return worth
        weights = (shares / torch.bincount(self.truth, minlength=len(shares)))[self.truth]
        # Unequal weights hold less evidence, so they add up to the effective number of rows.
        return worth * weights * weights.sum() / weights.square().sum()

    def held_out(self, beliefs: Beliefs, trusted_at: Tensor) -> Tensor:
        """(trusted, classes): each trusted row's posterior in the chain that is blind to it."""
        return beliefs.dense(trusted_at)[self.blind_chain, :, torch.arange(len(self), device=trusted_at.device)]

    def pinned(self, beliefs: Beliefs, trusted_at: Tensor) -> Beliefs:
        chain, example = self.sees.nonzero(as_tuple=True)
        beliefs.pin(chain, trusted_at[example], self.truth[example])
        return beliefs
