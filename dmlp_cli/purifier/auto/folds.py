"""The trusted rows, dealt into folds. Each chain of the purifier is blind to one fold.

Classifiers and labels never pass between chains. A classifier remembers a trusted row through the
labels it gave that row's neighbours, so only a chain that never had the label can be scored on it.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.purifier import eac, ipc
from dmlp_cli.purifier.assessment import spread_differs
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import CHAINS, FEWEST_ROWS_FOR_EM, IPC_PENALTY, PENALTY_POWER, TARGETED_WEIGHT
from dmlp_cli.purifier.problem import UNLABELLED, Problem
from dmlp_cli.purifier.whitening import Whitening

BLEND_CELLS = 1 << 21


@dataclass(frozen=True)
class Folds:
    truth: Tensor
    fold: Tensor
    sees: Tensor
    """(chains, trusted)."""
    sees_fairly: Tensor
    representative: bool
    """Trusted rows picked class by class, or brought from outside, say nothing about the classes' shares."""
    given_shares: Tensor
    features: Tensor
    penalty: Tensor
    """For each whitened axis. Weak ones hold mostly noise, so they are penalised more. The bias is free."""
    solved: Tensor

    @classmethod
    def deal(cls, problem: Problem, whitening: Whitening, generator: torch.Generator) -> "Folds":
        """Dealing in class order gives each chain a like share of every class."""
        trusted, device = problem.trusted, whitening.centre.device
        shuffled = torch.randperm(len(trusted), generator=generator)
        fold = torch.empty_like(shuffled)
        fold[shuffled[trusted.labels[shuffled].argsort(stable=True)]] = torch.arange(len(trusted)) % CHAINS
        sees = (fold != torch.arange(CHAINS)[:, None]).to(device)
        drawn, labels = problem.trusted_given[trusted.fair], problem.given[problem.given != UNLABELLED].to(device)
        features = eac.with_bias_column(whitening(trusted.features, fast_dtype(device)))
        penalty = torch.cat([whitening.variance**-PENALTY_POWER, whitening.variance.new_zeros(1)])
        # Whitened features have the identity as their Gram matrix.
        inverse = ipc.ridge_inverse(torch.eye(len(penalty), device=device), IPC_PENALTY * penalty)
        return cls(
            truth=trusted.labels.to(device),
            fold=fold.to(device),
            sees=sees,
            sees_fairly=sees & trusted.fair.to(device),
            representative=len(drawn) > 0 and not spread_differs(drawn, problem.given, problem.classes),
            given_shares=torch.bincount(labels, minlength=problem.classes) / max(1, len(labels)),
            features=features,
            penalty=penalty,
            solved=features @ inverse.to(features.dtype),
        )

    @property
    def classes(self) -> int:
        return len(self.given_shares)

    @property
    def can_run_em(self) -> bool:
        """Left to itself, EM settles on "every label is right". It takes trusted rows to hold it elsewhere."""
        return len(self.truth) >= FEWEST_ROWS_FOR_EM

    def importance(self, beliefs: Beliefs) -> Tensor:
        """(chains, trusted): weights that give the trusted rows the data set's mix of classes. 0 where unseen."""
        seen = self.sees.float()
        if self.representative:
            return torch.where(self.sees_fairly, 1.0, TARGETED_WEIGHT * seen)
        weights = seen * ((beliefs.totals() + 1) / torch.bincount(self.truth, minlength=self.classes))[:, self.truth]
        # Unequal weights hold less evidence, so they add up to the effective number of rows.
        return weights * weights.sum(1, keepdim=True) / weights.square().sum(1, keepdim=True).clamp(min=1e-30)

    def sample(self, shard: Shard) -> Tensor:
        """A random sample, since trusted rows often come class by class. The shard holds them in random order."""
        return shard.trusted_at.argsort()[: max(256, BLEND_CELLS // self.classes)].sort().values

    def blind_scores(self, weights: Tensor, rows: Tensor) -> Tensor:
        """(rows, classes): each trusted row's scores in the chain that does not see its label."""
        return eac.scores(weights, self.features[rows])[self.fold[rows], :, torch.arange(len(rows), device=rows.device)]

    def held_out(self, beliefs: Beliefs, shard: Shard) -> Tensor:
        """(trusted, classes): each trusted row's posterior in that chain."""
        return beliefs.dense(shard.trusted_at)[self.fold, :, torch.arange(len(self.fold), device=self.fold.device)]

    def pinned(self, beliefs: Beliefs, shard: Shard) -> Beliefs:
        chain, example = self.sees.nonzero(as_tuple=True)
        beliefs.pin(chain, shard.trusted_at[example], self.truth[example])
        return beliefs
