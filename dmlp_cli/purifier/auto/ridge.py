"""IPC as two scorers: its ridge regression on the current labels, and its step along the meta-gradient."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot, pad

from dmlp_cli.purifier import ipc
from dmlp_cli.purifier.auto.scorers import linear_scores
from dmlp_cli.purifier.auto.shard import Batch, Shard
from dmlp_cli.purifier.auto.soft_labels import Targets
from dmlp_cli.tensors import chunks

# Rounding would swamp the left-out score of a row that the fit follows more closely than this.
MOST_LEVERAGE = 0.97


class Ridge:
    """A row without relatives gets its exact leave-one-out scores. Any other is scored without its whole fold."""

    def __init__(self, shard: Shard) -> None:
        self._shard, width, spread = shard, shard.stored.shape[1], shard.whitening.variance.sqrt()
        grams = torch.zeros(len(shard.folds), width, width, device=shard.device)
        for batch in shard.batches(width):
            features = batch.features.float() if len(shard) * width < 1 << 20 else batch.features
            grams[batch.fold] += features.T @ features
        # The same as one penalty on every axis of half-whitened rows of unit length.
        gram = grams.sum(0)
        penalty = pad(shard.constants.ridge_penalty * spread.sum() / spread, (0, 1)) + gram.diagonal() * 2**-10
        self._inverse = ipc.ridge_inverse(gram, penalty).float()
        self._fold_inverses = [
            ipc.ridge_inverse(gram - own, penalty).float() for own in grams if shard.has_relatives.any()
        ]
        fast, parts = self._inverse.to(shard.dtype), map(shard.features, chunks(len(shard), width, shard.device))
        leverage = torch.cat([(rows @ fast * rows).sum(1, dtype=torch.float32) for rows in parts])
        self._leverage = leverage.clamp(0, MOST_LEVERAGE)

    def fit(self, targets: Targets) -> None:
        self._targets, moments = targets, targets.moments.sum(0)
        self._weights = moments @ self._inverse
        self._fold_weights = [
            (moments - own) @ each for own, each in zip(targets.moments, self._fold_inverses, strict=False)
        ]

    def __call__(self, batch: Batch) -> Tensor:
        scores = linear_scores(self._weights, batch.features).add_(self._targets.shares)
        labels = self._targets.sharpened
        if batch.places is not None:  # (fitted - leverage * label) / (1 - leverage)
            classes, mass = (each[..., batch.places].permute(2, 0, 1) for each in (labels.classes, labels.mass))
            leverage = self._leverage[batch.places, None, None] * (mass[:, :1, :1] > 0)
            scores.scatter_add_(2, classes, mass * -leverage).div_(1 - leverage)
        if self._fold_weights:
            without_fold = linear_scores(self._fold_weights[batch.fold], batch.features).add_(self._targets.shares)
            scores = torch.where(batch.has_relatives[:, None, None], without_fold, scores)
        return scores


class IpcStep:
    """Every label's move against the meta-gradient on the trusted rows. It is linear in the features."""

    def __init__(self, shard: Shard) -> None:
        # Whitened features have the identity as their Gram matrix.
        damping = 1 + shard.constants.ipc_penalty * shard.penalty
        self._solved = shard.features(shard.trusted_at) / damping.to(shard.dtype)

    def fit(self, targets: Targets) -> None:
        chains, classes = targets.chains, targets.shares.shape[1]
        truth, weights = one_hot(chains.truth, classes).T - targets.shares[..., None], chains.sees * chains.weights
        share = (weights / weights.sum(1, keepdim=True).clamp(min=1))[:, None]
        direction = ipc.label_direction(
            targets.moments.sum(0) / targets.labelled[..., None], self._solved, truth, share
        )
        self._step = direction.float() * -(classes**0.5)  # the factor puts good steps near 1 for any number of classes

    def __call__(self, batch: Batch) -> Tensor:
        return linear_scores(self._step, batch.features)
