"""EAC: linear classifiers on the current soft labels, each trained without one fold of the rows."""

from itertools import chain, pairwise

import torch
from torch import Tensor

from dmlp_cli.purifier import eac
from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning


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
    rows, (_, _, classes, width), weights = len(shard), weights.shape, weights.clone()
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
        top, mass = (each[..., batch].expand(len(learners), -1, -1, -1) for each in (targets.classes, targets.mass))
        taught = sees[..., batch][learners] * labelled[..., batch]
        gradient = eac.gradient(weights[learners], shard.features(batch), top, mass, taught)
        velocity.mul_(tuning.momentum)[learners] += gradient * ((1 - tuning.momentum) / (batch.stop - batch.start))
        rate = peak * min(1.0, 2.02 - 2 * (round_ + step / len(order)) / rounds)
        weights.sub_(velocity, alpha=rate).div_(1 + rate * decay)
    return weights
