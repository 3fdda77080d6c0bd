"""The labels that a method learns from, on images or on features."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Supervision:
    """Tensors have one entry for each row, and are on the device."""

    labels: Tensor
    weights: Tensor
    """The column `weight` of labels.csv. Rows of weight 0 are left out."""
    class_prior: Tensor
    """(classes,): each class's estimated true share of the rows."""
    noise_rate: float
    """The estimated share of `labels` that are wrong."""
    given_labels: Tensor
    """Before purifying, with -1 for none."""
    trusted: Tensor
    """Whether a person verified the label."""
    likeliest: Tensor
    """(rows, k) classes, with `probabilities`: the soft labels, kept sparse."""
    probabilities: Tensor

    @classmethod
    def of_labels(cls, labels: Tensor, classes: int, noise_rate: float) -> Supervision:
        """For labels that no purifier has seen."""
        ones = torch.ones(len(labels), device=labels.device)
        prior = ones.new_ones(classes) / classes
        return cls(labels, ones, prior, noise_rate, labels, ones < 0, labels[:, None], ones[:, None])

    @property
    def classes(self) -> int:
        return len(self.class_prior)

    def mean(self, losses: Tensor, rows: Tensor) -> Tensor:
        """The mean of each row's loss times its weight."""
        return (losses * self.weights[rows]).mean()

    def soft_labels(self, rows: Tensor | slice = slice(None)) -> Tensor:
        """(rows, classes), each row summing to 1."""
        mass = self.probabilities[rows]
        return mass.new_zeros(len(mass), self.classes).scatter_add_(1, self.likeliest[rows], mass)

    def keeping(self, rows: Tensor, device: torch.device) -> Supervision:
        by_row = {name: value for name, value in vars(self).items() if name not in ("class_prior", "noise_rate")}
        moved = {name: value[rows].to(device) for name, value in by_row.items()}
        return replace(self, class_prior=self.class_prior.to(device), **moved)


@dataclass(frozen=True)
class FeatureTask(Supervision):
    """What a method that works on frozen features gets."""

    read_features: Callable[[], Tensor]
    """(rows, width) in float32. Reading needs the features file to be still there."""
    purifier_head: nn.Linear | None
    """The classifier that the purifier learned. None under --given-labels, since it has seen the purified ones."""


def soft_labels_of(
    labels: Tensor, likeliest: Tensor, mass: Tensor, is_certain: Tensor | bool = False
) -> tuple[Tensor, Tensor]:
    """The posterior's classes and probabilities. A label that is certain, or is not the posterior's, stands alone."""
    is_hard = ((likeliest[:, 0] != labels) | (mass[:, 0] == 0) | is_certain)[:, None]
    mass = torch.where(is_hard, torch.eye(mass.shape[1])[0], nn.functional.normalize(mass, p=1))
    return torch.where(is_hard, labels[:, None], likeliest), mass
