"""What the features say about a row's class. No source has seen the row's own label."""

from dataclasses import dataclass
from typing import Generic, NamedTuple, TypeVar

import torch
from torch import Tensor

from dmlp_cli.purifier.auto import ridge as regression
from dmlp_cli.purifier.auto.beliefs import Ballots, Beliefs
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.ridge import Ridge
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning

Value = TypeVar("Value")
NEVER = -1e4


class Sources(NamedTuple, Generic[Value]):
    classifier: Value
    ridge: Value
    votes: Value
    ipc_step: Value


class Weights(NamedTuple):
    """A row's logits are `features` times its weighted `sources`, plus `given_label` times log P(given | class)."""

    sources: Sources[float]
    features: float = 1.0
    given_label: float = 1.0


@dataclass(frozen=True)
class Evidence:
    """One round's fitted models. Scores are (rows, chains, classes)."""

    shard: Shard
    classifier: Tensor
    ridge: Tensor
    leverage: Tensor
    scale: Tensor
    ipc_step: Tensor
    targets: Beliefs
    ballots: Ballots
    shares: Tensor
    """(chains, classes), of the current labels."""
    offsets: Tensor

    @classmethod
    def gather(
        cls,
        shard: Shard,
        classifier: Tensor,
        ridge: Ridge,
        beliefs: Beliefs,
        targets: Beliefs,
        folds: Folds,
        placeholders: Tensor,
        tuning: Tuning,
    ) -> "Evidence":
        totals = targets.totals()
        labelled = totals.sum(1, keepdim=True).clamp(min=1)
        shares, moments = totals / labelled, regression.moments(targets, totals / labelled, shard)
        importance = folds.importance(shares.mean(0) + 1 / len(shard), tuning.targeted_worth)
        step = regression.meta_step(ridge, moments / labelled[..., None], shares, folds, importance)
        offsets = (-tuning.size_damping * (shares + 1 / len(shard)).log()).masked_fill(placeholders, NEVER)
        ballots = Ballots(beliefs, tuning.vote_floor)
        regressed = moments @ ridge.inverse
        # A small class scores low even on its own rows, so each class's scores are scaled toward the usual level.
        own = (regressed * moments).sum(2) / totals.clamp(min=1) + shares
        usual = (own * shares).sum(1, keepdim=True).clamp(min=1e-6)
        scale = (usual / own.maximum(usual / tuning.most_levelling)) ** tuning.levelling
        return cls(shard, classifier, regressed, ridge.leverage, scale, step, targets, ballots, shares, offsets)

    def sources(self, rows: Tensor) -> Sources[Tensor]:
        """For sorted rows."""
        parts = [(fold, part, self.shard.features(part)) for fold, part in enumerate(self.shard.by_fold(rows))]
        features = torch.cat([features for _, _, features in parts])
        return Sources(
            classifier=torch.cat([_scores(self.classifier[fold], features) for fold, _, features in parts]),
            ridge=self._left_out(features, rows, 1.0),
            votes=self.ballots.evidence(self.shard.neighbours[rows], self.shard.nearness[rows]),
            ipc_step=_scores(self.ipc_step, features),
        )

    def logits(self, fold: int, rows: slice, weights: Sources[float]) -> Tensor:
        """The weighted sum of the sources, for rows of one fold."""
        features = self.shard.features(rows)
        logits = self._left_out(features, rows, weights.ridge).add_(self.offsets)
        logits += _scores(self.classifier[fold] * weights.classifier + self.ipc_step * weights.ipc_step, features)
        return logits.add_(
            self.ballots.evidence(self.shard.neighbours[rows], self.shard.nearness[rows]), alpha=weights.votes
        )

    def _left_out(self, features: Tensor, rows: slice | Tensor, weight: float) -> Tensor:
        """The regression's exact leave-one-out scores: (fitted - leverage * label) / (1 - leverage)."""
        leverage = self.leverage[rows, None, None]
        classes, mass = (each[..., rows].permute(2, 0, 1) for each in (self.targets.classes, self.targets.mass))
        scores = _scores(self.ridge, features).scatter_add_(2, classes, mass * -leverage)
        return torch.addcmul(self.shares * self.scale, scores, self.scale).mul_(weight / (1 - leverage))


def _scores(weights: Tensor, features: Tensor) -> Tensor:
    return (features @ weights.flatten(0, 1).to(features.dtype).T).float().unflatten(1, weights.shape[:2])
