"""IPC: move every label against the meta-gradient, by the step that held-out trusted rows favour."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.purifier import ipc
from dmlp_cli.purifier.auto import tuning
from dmlp_cli.purifier.auto.beliefs import Ballots
from dmlp_cli.purifier.auto.blend import fit_blend
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.state import State, Weights
from dmlp_cli.purifier.auto.tuning import Recipe
from dmlp_cli.tensors import chunks

FEWEST_ROWS, ROWS_PER_CLASS = 1 << 13, 128


def direction(state: State, folds: Folds, shard: Shard) -> Tensor:
    """The move is linear in a row's features, so it has the classifier's shape and needs no storage."""
    rows = min(len(shard), max(FEWEST_ROWS, ROWS_PER_CLASS * folds.classes))
    moments, importance = torch.zeros_like(state.classifier), folds.importance(state.beliefs)
    for part in chunks(rows, tuning.CHAINS * folds.classes, moments.device):
        moments += state.beliefs.dense(part).to(shard.dtype) @ shard.features(part)
    truth = one_hot(folds.truth, folds.classes).T.float()
    share = (importance / importance.sum(1, keepdim=True).clamp(min=1))[:, None]
    # The factor puts good steps near 1 whatever the number of classes.
    return ipc.label_direction(moments / rows, folds.solved, truth, share).float() * -(folds.classes**0.5)


def weigh(state: State, folds: Folds, shard: Shard, step: Tensor, recipe: Recipe, is_first: bool) -> Weights:
    """Each chain's weights, fitted on the other chains' held-out rows."""
    rows, importance = folds.sample(shard), folds.importance(state.beliefs)
    fold, at, each = folds.fold[rows], shard.trusted_at[rows], torch.arange(len(rows), device=rows.device)
    sources = Weights(
        classifier=folds.blind_scores(state.classifier, rows),
        ipc_step=folds.blind_scores(step, rows),
        given_label=state.log_noise[shard.given[at], fold] * recipe.noise_model,
        votes=Ballots(state.beliefs).evidence(shard.neighbours[at])[each, fold] * recipe.votes,
    )
    evidence, truth = torch.stack(sources).transpose(1, 2), folds.truth[rows]
    mean = evidence.new_tensor(tuning.BLEND_MEAN)
    precision = evidence.new_tensor(tuning.FIRST_BLEND_PRECISION if is_first else tuning.BLEND_PRECISION)
    fitted = []
    for chain, start in enumerate(torch.cat(state.weights, 1)):
        others = fold != chain
        fitted.append(
            fit_blend(evidence[..., others], truth[others], importance[chain, rows][others], mean, precision, start)
        )
    return Weights.of(torch.stack(fitted))
