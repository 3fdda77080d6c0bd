"""Replace each label with its posterior, and hold the classes to their estimated shares."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.purifier.auto import noise
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.state import State
from dmlp_cli.purifier.auto.tuning import CHAINS, CLASSES_KEPT, FEWEST_ROWS_FOR_SHARES, Recipe


def posterior(state: State, shard: Shard, recipe: Recipe) -> Beliefs:
    class_count = state.beliefs.class_count
    scores = state.labeller.new_empty(CHAINS, min(CLASSES_KEPT, class_count), len(shard))
    classes = torch.empty_like(scores, dtype=torch.long)
    for part, logits in state.logits(shard, recipe):
        top = logits.topk(scores.shape[1], dim=2)
        scores[..., part], classes[..., part] = top.values.permute(1, 2, 0), top.indices.permute(1, 2, 0)
    return Beliefs(classes, scores.softmax(1), class_count)


def balance(beliefs: Beliefs, folds: Folds, shard: Shard) -> tuple[Beliefs, Tensor | float]:
    """The rescaled beliefs, and the offsets to the labeller's bias that give them."""
    if not folds.representative or int(folds.sees_fairly.sum(1).min()) < FEWEST_ROWS_FOR_SHARES:
        return beliefs, 0.0
    believed = beliefs.totals() / len(shard)
    in_other_chains = (believed.sum(0) - believed).clamp(min=0) / (CHAINS - 1)
    residuals = one_hot(folds.truth, folds.classes) - folds.held_out(beliefs, shard)
    pairs = zip(in_other_chains, folds.sees_fairly, strict=True)
    shares = torch.stack([noise.class_shares(own, folds.given_shares, residuals[rows]) for own, rows in pairs])
    return beliefs.balanced(shares * len(shard))
