"""IPC: a ridge regression on the current labels. It scores each row without that row, and gives the meta-gradient."""

from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.purifier import ipc
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.tensors import chunks

# Rounding would swamp the left-out score of a row that the fit follows more closely than this.
MOST_LEVERAGE = 0.97


@dataclass(frozen=True)
class Ridge:
    """What does not depend on the labels."""

    inverse: Tensor
    leverage: Tensor
    """(rows,): the share of a row's own label in its fitted score."""
    solved: Tensor
    """The trusted features under the meta-gradient's heavier penalty."""

    @classmethod
    def factorise(cls, shard: Shard, variance: Tensor, penalty: Tensor, tuning: Tuning) -> "Ridge":
        parts, width = list(chunks(len(shard), len(penalty), shard.device)), len(penalty)
        gram = torch.zeros(width, width, device=shard.device)
        for features in map(shard.features, parts):
            gram += features.float().T @ features.float() if len(parts) == 1 else features.T @ features
        # The same as one penalty on every axis of half-whitened rows of unit length.
        spread = variance.sqrt()
        own = torch.cat([tuning.ridge_penalty * spread.sum() / spread, spread.new_zeros(1)])
        inverse = ipc.ridge_inverse(gram, own + gram.diagonal() * 2**-10).float()
        fast = inverse.to(shard.dtype)
        leverage = torch.cat([(rows @ fast * rows).sum(1, dtype=torch.float32) for rows in map(shard.features, parts)])
        # Whitened features have the identity as their Gram matrix.
        solved = shard.features(shard.trusted_at) / (1 + tuning.ipc_penalty * penalty).to(shard.dtype)
        return cls(inverse, leverage.clamp(0, MOST_LEVERAGE), solved)


def moments(targets: Beliefs, shares: Tensor, shard: Shard) -> Tensor:
    """(chains, classes, width): the soft labels, less the classes' shares, times the features."""
    total = torch.zeros(*shares.shape, shard.stored.shape[1], device=shard.device)
    for part in chunks(len(shard), shares.numel(), shard.device):
        centred = targets.dense(part).addcmul_(shares[..., None], (targets.mass[:, :1, part] > 0).float(), value=-1)
        total += centred.to(shard.dtype) @ shard.features(part)
    return total


def meta_step(ridge: Ridge, mean_moments: Tensor, shares: Tensor, folds: Folds, importance: Tensor) -> Tensor:
    """Every label's move against the meta-gradient. It is linear in the features, so it has a classifier's shape."""
    classes, weights = shares.shape[1], folds.sees * importance
    truth = one_hot(folds.truth, classes).T - shares[..., None]
    share = (weights / weights.sum(1, keepdim=True).clamp(min=1))[:, None]
    # The factor puts good steps near 1 whatever the number of classes.
    return ipc.label_direction(mean_moments, ridge.solved, truth, share).float() * -(classes**0.5)
