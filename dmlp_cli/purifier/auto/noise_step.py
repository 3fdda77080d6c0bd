"""Update P(given label | class): by an EM step or, with few trusted rows, from each class's surest rows."""

import torch
from torch import Tensor

from dmlp_cli.purifier import eac
from dmlp_cli.purifier.auto import noise
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.state import State
from dmlp_cli.purifier.auto.tuning import ANCHOR_SHARE, CHAINS, LEAST_CLUSTERING
from dmlp_cli.tensors import chunks, rank_within_class


def refit(state: State, folds: Folds, shard: Shard) -> Tensor:
    evidence = _plain_posterior(state, shard) if folds.can_run_em else _anchors(state, shard)
    return noise.log_transition(evidence.counts_by_given(shard.given))


def features_are_too_weak(state: State, folds: Folds, shard: Shard) -> bool:
    """Without trusted rows, weak features look just like noisy labels, except that they form no clusters."""
    if folds.can_run_em:
        return False
    parts = chunks(len(shard), folds.classes + len(folds.penalty), shard.given.device)
    guesses = torch.cat([eac.scores(state.classifier[0], shard.features(part)).max(0).indices for part in parts])
    agreement = (guesses[shard.neighbours[:, 0]] == guesses).float().mean()
    chance = (torch.bincount(guesses) / len(guesses)).square().sum()
    return bool(agreement - chance < LEAST_CLUSTERING * (1 - chance))


def _plain_posterior(state: State, shard: Shard) -> Beliefs:
    """The beliefs with the given label's fitted weight undone, as an EM step needs them."""
    beliefs, chain = state.beliefs, torch.arange(CHAINS, device=shard.given.device)[:, None, None]
    correction = state.log_noise[shard.given, chain, beliefs.classes] * (1 - state.weights.given_label[..., None])
    return Beliefs(beliefs.classes, (beliefs.mass.log() + correction).softmax(1), beliefs.class_count)


def _anchors(state: State, shard: Shard) -> Beliefs:
    """The rows whose neighbours are surest of a class. A row's own features have partly memorised its label."""
    guesses, (_, classes, width) = [], state.labeller.shape
    for part in chunks(len(shard), CHAINS * classes + width, shard.given.device):
        guesses.append(eac.scores(state.labeller, shard.features(shard.neighbours[part]).mean(1)).log_softmax(1).max(1))
    sureness, labels = (torch.cat(column, 1) for column in zip(*guesses, strict=True))
    ranks = torch.stack([rank_within_class(*pair) for pair in zip(sureness, labels, strict=True)])
    return Beliefs(labels[:, None], (ranks >= 1 - ANCHOR_SHARE).float()[:, None], classes)
