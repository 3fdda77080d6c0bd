"""What the baselines share: a linear classifier on unit-length features, its schedule and its look-ahead."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import cross_entropy, one_hot

from dmlp_cli.purifier.eac import with_bias_column
from dmlp_cli.purifier.paper import unit_length
from dmlp_cli.purifier.problem import Problem


@dataclass(frozen=True)
class Schedule:
    epochs: int = 12
    batch: int = 1000
    rate: float = 0.02
    """Adam's first learning rate for the classifier. It falls along a cosine."""
    look_ahead: float = 3.0
    """The size of the plain gradient step that the meta-gradient passes through, over the number of classes.

    The loss's curvature falls with that number, and too short a step lets a corrector collapse to one class.
    """


@dataclass(frozen=True)
class Snapshot:
    """The state after an epoch, for the untrusted rows in their order."""

    steps: int
    labels: Tensor
    predictions: Tensor


class Classifier:
    def __init__(self, problem: Problem, schedule: Schedule, device: torch.device, seed: int) -> None:
        torch.manual_seed(seed)
        rows = problem.untrusted.nonzero()[:, 0]
        centre = problem.trusted.features.to(device, torch.float32).median(0).values
        self.features, self.trusted_features = (
            with_bias_column(unit_length(part, centre, torch.float32))
            for part in (problem.features[rows], problem.trusted.features)
        )
        self.given, self.truth = problem.given[rows].to(device), problem.trusted.labels.to(device)
        self.weights = self.features.new_zeros(problem.classes, self.features.shape[1])
        self.optimiser = torch.optim.Adam([self.weights])
        self.schedule, self.steps = schedule, 0
        self.total_steps = schedule.epochs * math.ceil(len(rows) / schedule.batch)

    def batches(self) -> Iterator[tuple[Tensor, Tensor]]:
        """One epoch of row numbers, with their features."""
        for rows in torch.randperm(len(self.given)).to(self.given.device).split(self.schedule.batch):
            yield rows, self.features.index_select(0, rows)

    def trusted_batch(self) -> tuple[Tensor, Tensor]:
        rows = torch.randperm(len(self.truth))[: self.schedule.batch].to(self.truth.device)
        return self.trusted_features.index_select(0, rows), self.truth[rows]

    def logits(self, features: Tensor) -> Tensor:
        return features @ self.weights.T

    def one_hot(self, labels: Tensor) -> Tensor:
        return one_hot(labels, len(self.weights)).float()

    def loss_ahead(self, gradient: Tensor, features: Tensor, labels: Tensor) -> Tensor:
        """The loss on these rows if the classifier took a step, differentiable through `gradient`."""
        ahead = self.weights - self.schedule.look_ahead * len(self.weights) * gradient
        return cross_entropy(features @ ahead.T, labels)

    def step(self, gradient: Tensor) -> None:
        share = (1 + math.cos(math.pi * self.steps / self.total_steps)) / 2
        self.optimiser.param_groups[0]["lr"] = self.schedule.rate * share
        self.weights.grad = gradient.detach()
        self.optimiser.step()
        self.steps += 1

    def snapshot(self, labels: Tensor | None = None) -> Snapshot:
        """Without corrected labels, the predictions stand for them."""
        predictions = self.logits(self.features).argmax(1).cpu()
        return Snapshot(self.steps, predictions if labels is None else labels.to("cpu", copy=True), predictions)


def loss_gradient(features: Tensor, logits: Tensor, targets: Tensor) -> Tensor:
    """Of the mean cross-entropy with soft targets, with respect to the weights."""
    return (logits.softmax(1) - targets).T @ features / len(features)


def descend(optimiser: torch.optim.Optimizer, loss: Tensor) -> None:
    optimiser.zero_grad()
    loss.backward()
    optimiser.step()
