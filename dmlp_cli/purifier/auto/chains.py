"""Cross-validation on the trusted rows: three chains of the purifier run side by side, each blind to a third.

A model remembers a trusted row through the labels that it gave the row's neighbours, so only a chain
that never had the label can be scored on it. No model or label passes between the chains until then.
"""

from dataclasses import dataclass, replace

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.problem import OUTSIDE, UNLABELLED, Trusted

CHAINS = 3


@dataclass(frozen=True)
class Chains:
    """Tensors have one entry for each trusted row."""

    truth: Tensor
    given: Tensor
    blind_chain: Tensor
    sees: Tensor
    """(chains, trusted)."""
    is_random: Tensor
    """Only a random sample teaches the noise rate and the class prior."""
    weights: Tensor
    """In IPC's loss and in stacking. Targeted rows are the hard ones, and would make every row look doubtful."""

    @classmethod
    def deal(cls, trusted: Trusted, shard: Shard, is_fair: bool, generator: torch.Generator) -> Chains:
        """Dealing in class order gives each chain a like share of every class."""
        shuffled, count = torch.randperm(len(trusted), generator=generator), CHAINS if len(trusted) else 1
        blind = torch.empty_like(shuffled)
        blind[shuffled[trusted.labels[shuffled].argsort(stable=True)]] = torch.arange(len(trusted)) % count
        is_random = trusted.is_random & is_fair
        weights = torch.where(is_random | (trusted.rows == OUTSIDE), 1.0, shard.constants.targeted_weight)
        fields = trusted.labels, shard.given[shard.trusted_at], blind, blind != torch.arange(count)[:, None]
        return cls(*(field.to(shard.device) for field in (*fields, is_random, weights)))

    def __len__(self) -> int:
        return len(self.sees)

    @property
    def mistakes(self) -> Tensor:
        """For each randomly sampled row that had a label, whether it was wrong."""
        return (self.given != self.truth)[self.is_random & (self.given != UNLABELLED)]

    def joined(self) -> Chains:
        """One chain that sees every label."""
        return replace(self, sees=torch.ones_like(self.sees[:1]), blind_chain=torch.zeros_like(self.blind_chain))
