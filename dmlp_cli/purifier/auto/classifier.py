"""EAC: a linear classifier on the current soft labels."""

from itertools import chain

import torch
from torch import Tensor

from dmlp_cli.purifier import eac
from dmlp_cli.purifier.auto import tuning
from dmlp_cli.purifier.auto.blend import fit_blend
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.state import State
from dmlp_cli.purifier.auto.tuning import Recipe


def train(state: State, folds: Folds, shard: Shard, recipe: Recipe, round_: int, generator: torch.Generator) -> Tensor:
    """One pass over the rows, at this round's part of the learning-rate schedule."""
    rows, width, classifier = len(shard), len(folds.penalty), state.classifier.clone()
    count, start, stop = -(-rows // tuning.BATCH), round_ / recipe.rounds, (round_ + 1) / recipe.rounds
    passes = (torch.randperm(count, generator=generator).tolist() for _ in range(-(-tuning.FEWEST_STEPS // count)))
    order, targets = list(chain.from_iterable(passes)), state.beliefs.mass**recipe.sharpness
    totals = targets.sum(1, keepdim=True)
    targets, labelled = targets / totals.clamp(min=1e-30), (totals > 0).float()

    peak = min(tuning.RATE_PER_CLASS * folds.classes, tuning.HIGHEST_RATE, tuning.RATE_PER_ROW * rows / count / width)
    decay, velocity = folds.penalty * (tuning.EAC_PENALTY * width / rows), torch.zeros_like(classifier)
    for step, number in enumerate(order):
        batch = slice(number * rows // count, (number + 1) * rows // count)
        features, classes = shard.features(batch), state.beliefs.classes[..., batch]
        gradient = eac.gradient(classifier, features, classes, targets[..., batch], labelled[..., batch])
        velocity.mul_(tuning.MOMENTUM).add_(gradient, alpha=(1 - tuning.MOMENTUM) / len(features))
        rate = peak * min(1.0, 2.02 - 2 * (start + (stop - start) * step / len(order)))
        classifier.sub_(velocity, alpha=rate).div_(1 + rate * decay)
    # A chain's blend is chosen on the other chains' scores, so all must be on one scale.
    norms = classifier[..., :-1].norm(dim=(1, 2), keepdim=True).clamp(min=1e-12)
    return classifier * (norms.mean() / norms)


def calibrated(state: State, folds: Folds, shard: Shard) -> Tensor:
    """The chains' mean classifier. Sharpened targets leave it too sure, so its temperature is fitted."""
    rows = folds.sample(shard)
    scores = folds.blind_scores(state.classifier, rows).T[None]
    one, importance = scores.new_ones(1), folds.importance(state.beliefs).sum(0)[rows] / (tuning.CHAINS - 1)
    mean, precision = tuning.BLEND_MEAN[0] * one, tuning.BLEND_PRECISION[0] * one
    temperature = fit_blend(scores, folds.truth[rows], importance, mean, precision, one)
    return state.classifier.mean(0) * temperature.clamp(min=0.1)
