"""EAC: linear classifiers on the current soft labels, each trained without one fold of the rows."""

from itertools import chain, pairwise

import torch
from torch import Tensor

from dmlp_cli.purifier import eac
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning

CELLS_AT_ONCE = 1 << 22


def train(
    weights: Tensor,
    targets: Beliefs,
    worth: Tensor,
    shard: Shard,
    penalty: Tensor,
    round_: int,
    tuning: Tuning,
    generator: torch.Generator,
) -> Tensor:
    """One pass over the rows, at this round's part of the schedule.

    Args:
        weights: (folds, chains, classes, width + 1).
        worth: (chains, rows), each row's weight in the loss.
    """
    rows, (_, _, classes, width), weights = (
        len(shard),
        weights.shape,
        weights.clone(memory_format=torch.contiguous_format),
    )
    count, rounds = -(-rows // tuning.batch), tuning.blind_rounds + tuning.last_rounds
    passes = (torch.randperm(count, generator=generator).tolist() for _ in range(-(-tuning.fewest_steps // count)))
    order, labelled = list(chain.from_iterable(passes)), (targets.mass[:, :1] > 0) * worth[:, None]
    folds = list(pairwise(shard.fold_ends))
    sees = torch.ones(len(folds), 1, 1, rows, device=shard.device)
    for fold, (start, stop) in enumerate(folds):
        sees[fold, ..., start:stop] = 0

    # A class's curvature falls with its share of the rows; the last bound limits any one row's pull.
    peak = min(tuning.rate_per_class * classes, tuning.highest_rate, tuning.rate_per_row * rows / count / width)
    decay, velocity = penalty * (tuning.eac_penalty * width / rows), torch.zeros_like(weights)
    for step, number in enumerate(order):
        batch = slice(number * rows // count, (number + 1) * rows // count)
        learners = [fold for fold, (start, stop) in enumerate(folds) if batch.start < start or batch.stop > stop]
        taught = sees[..., batch] * labelled[..., batch] * ((1 - tuning.momentum) / (batch.stop - batch.start))
        _add_gradient(velocity.mul_(tuning.momentum), weights, learners, shard.features(batch), targets, batch, taught)
        rate = peak * min(1.0, 2.02 - 2 * (round_ + step / len(order)) / rounds)
        weights.sub_(velocity, alpha=rate).div_(1 + rate * decay)
    return weights


def _add_gradient(
    total: Tensor, weights: Tensor, folds: list[int], features: Tensor, targets: Beliefs, batch: slice, taught: Tensor
) -> None:
    """A few classifiers and rows at a time. Paging in larger tensors would cost more than their products."""
    chains, classes = weights.shape[1:3]
    cells = CELLS_AT_ONCE if weights.device.type == "cpu" else 64 * CELLS_AT_ONCE
    models = torch.tensor([fold * chains + chain for fold in folds for chain in range(chains)], device=total.device)
    pieces = -(-classes * len(features) // cells)
    columns = (targets.classes[..., batch], targets.mass[..., batch], taught.flatten(0, 1))
    for part, top, mass, worth in zip(
        features.chunk(pieces), *(each.chunk(pieces, -1) for each in columns), strict=True
    ):
        for some in models.split(max(1, cells // (classes * len(part)))):
            own = weights.flatten(0, 1)[some], part, top[some % chains], mass[some % chains], worth[some]
            total.flatten(0, 1).index_add_(0, some, eac.gradient(*own))
