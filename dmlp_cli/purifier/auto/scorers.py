"""What the features say about a row's class. No scorer has seen the label of the row, or of a relative."""

from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.shard import Batch
from dmlp_cli.purifier.auto.soft_labels import Targets
from dmlp_cli.purifier.problem import OUTSIDE

# Multiples of this add up exactly in float32, in whatever order a GPU takes them.
EXACT_UNIT = 2.0**-12


class Scorer(Protocol):
    def fit(self, targets: Targets) -> None: ...

    def __call__(self, batch: Batch) -> Tensor:
        """(rows, chains, classes): logits, up to the scale that stacking finds."""
        ...


def linear_scores(weights: Tensor, features: Tensor) -> Tensor:
    """From (chains, classes, width) weights."""
    return (features @ weights.flatten(0, 1).to(features.dtype).T).float().unflatten(1, weights.shape[:2])


@dataclass
class Knn:
    """The log of the neighbours' mean soft label. It follows boundaries that are not planes."""

    floor: float
    """Added to each class's share."""

    def fit(self, targets: Targets) -> None:
        """Each row's two likeliest classes are laid out for its neighbours to look up."""
        labels = targets.labels
        self._shape = len(labels.mass), labels.class_count
        first_cell = torch.arange(len(labels.mass), device=labels.mass.device)[:, None, None] * labels.class_count
        self._cells = (labels.classes[:, :2] + first_cell).flatten(0, 1).T.contiguous()
        self._mass = (labels.mass[:, :2] / EXACT_UNIT).flatten(0, 1).T.contiguous()

    def __call__(self, batch: Batch) -> Tensor:
        near = batch.neighbours
        cells, mass = (
            each.index_select(0, near.flatten()).unflatten(0, near.shape) for each in (self._cells, self._mass)
        )
        cells, mass = cells.flatten(1), mass.mul_(batch.nearness[..., None]).round_().flatten(1)
        total = mass.new_zeros(len(cells), self._shape[0] * self._shape[1]).scatter_add_(1, cells, mass)
        return total.mul_(EXACT_UNIT / self.floor).add_(1).log_().unflatten(1, self._shape)


@dataclass
class Stored:
    """Logits that were computed beforehand, as by `--adapt`. Trusted examples from outside have none."""

    logits: Tensor

    def fit(self, targets: Targets) -> None:
        self._chains = len(targets.shares)

    def __call__(self, batch: Batch) -> Tensor:
        own = self.logits[batch.rows] * (batch.rows != OUTSIDE)[:, None]
        return own.to(batch.features.device)[:, None].repeat(1, self._chains, 1)
