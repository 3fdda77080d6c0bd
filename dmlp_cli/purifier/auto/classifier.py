"""EAC as a scorer: linear classifiers on the current soft labels, each trained without one fold of the rows."""

from itertools import chain

import torch
from torch import Tensor

from dmlp_cli.purifier import eac
from dmlp_cli.purifier.auto.scorers import linear_scores
from dmlp_cli.purifier.auto.shard import Batch, Shard
from dmlp_cli.purifier.auto.soft_labels import SoftLabels, Targets

BATCH, FEWEST_STEPS, MOMENTUM = 2048, 16, 0.8
# Bounds on the step size that keep gradient descent stable on whitened features.
STEP_PER_CLASS, LARGEST_STEP, STEP_PER_ROW = 0.35, 20.0, 6.0
CELLS_AT_ONCE = 1 << 22


class Eac:
    def __init__(self, shard: Shard, weights: Tensor, passes: int, generator: torch.Generator) -> None:
        """`weights` are (chains, classes, width + 1). After so many passes they stay as they are."""
        self.weights = weights.repeat(len(shard.folds), 1, 1, 1)
        self._shard, self._passes, self._done, self._generator = shard, passes, 0, generator

    def __call__(self, batch: Batch) -> Tensor:
        return linear_scores(self.weights[batch.fold], batch.features)

    def fit(self, targets: Targets) -> None:
        if self._done < self._passes:
            chains, worth = targets.chains, torch.ones_like(targets.labels.mass[:, 0])
            worth[:, self._shard.trusted_at] = torch.where(chains.sees, self._shard.constants.trusted_weight, 1.0)
            self.train(targets.sharpened, worth)

    def train(self, labels: SoftLabels, row_weights: Tensor) -> None:
        """One pass of gradient descent with momentum. `row_weights` are (chains, rows)."""
        shard, constants, weights = self._shard, self._shard.constants, self.weights
        rows, folds, (classes, width) = len(shard), shard.folds, weights.shape[2:]
        count = -(-rows // BATCH)
        passes = (torch.randperm(count, generator=self._generator).tolist() for _ in range(-(-FEWEST_STEPS // count)))
        order, labelled = list(chain.from_iterable(passes)), (labels.mass[:, :1] > 0) * row_weights[:, None]
        sees = torch.ones(len(folds), 1, 1, rows, device=shard.device)
        for fold, own in enumerate(folds):
            sees[fold, ..., own] = 0
        # A class's curvature falls with its share of the rows; the last bound limits any one row's pull.
        peak = min(STEP_PER_CLASS * classes, LARGEST_STEP, STEP_PER_ROW * rows / count / width)
        decay, velocity = shard.penalty * (constants.eac_penalty * width / rows), torch.zeros_like(weights)
        for step, number in enumerate(order):
            batch = slice(number * rows // count, (number + 1) * rows // count)
            learners = [fold for fold, own in enumerate(folds) if batch.start < own.start or batch.stop > own.stop]
            taught = sees[..., batch] * labelled[..., batch] * ((1 - MOMENTUM) / (batch.stop - batch.start))
            _add_gradient(velocity.mul_(MOMENTUM), weights, learners, shard.features(batch), labels, batch, taught)
            rate = peak * min(1.0, 2.02 - 2 * (self._done + step / len(order)) / self._passes)
            weights.sub_(velocity, alpha=rate).div_(1 + rate * decay)
        self._done += 1


def _add_gradient(
    total: Tensor, weights: Tensor, folds: list[int], features: Tensor, labels: SoftLabels, batch: slice, taught: Tensor
) -> None:
    """A few classifiers and rows at a time. Paging in larger tensors would cost more than their products."""
    chains, classes = weights.shape[1:3]
    cells = CELLS_AT_ONCE if weights.device.type == "cpu" else 64 * CELLS_AT_ONCE
    models = torch.tensor([fold * chains + chain for fold in folds for chain in range(chains)], device=total.device)
    pieces = -(-classes * len(features) // cells)
    columns = (labels.classes[..., batch], labels.mass[..., batch], taught.flatten(0, 1))
    for part, top, mass, worth in zip(
        features.chunk(pieces), *(each.chunk(pieces, -1) for each in columns), strict=True
    ):
        for some in models.split(max(1, cells // (classes * len(part)))) if folds else ():
            own = weights.flatten(0, 1)[some], part, top[some % chains], mass[some % chains], worth[some]
            total.flatten(0, 1).index_add_(0, some, eac.gradient(*own))
