"""Label noise. A protocol is a transition matrix: row = true class, column = chance of each given label."""

import torch
from torch import Tensor

AIRPLANE, AUTOMOBILE, BIRD, CAT, DEER, DOG, FROG, HORSE, SHIP, TRUCK = range(10)
CIFAR10_MISTAKES = {BIRD: AIRPLANE, CAT: DOG, DEER: HORSE, DOG: CAT, TRUCK: AUTOMOBILE}


def corrupt(truth: Tensor, transition: Tensor, generator: torch.Generator) -> Tensor:
    return torch.multinomial(transition[truth], 1, generator=generator)[:, 0]


def symmetric(classes: int, rate: float) -> Tensor:
    """A share `rate` of the labels is uniform over the classes, so some of those stay right."""
    return (1 - rate) * torch.eye(classes) + rate / classes


def asymmetric_cifar10(rate: float) -> Tensor:
    transition = torch.eye(10)
    for true, mistaken in CIFAR10_MISTAKES.items():
        transition[true, true], transition[true, mistaken] = 1 - rate, rate
    return transition


def swapped(classes: int, generator: torch.Generator) -> Tensor:
    """Whole-class mistakes: a pair trades names and another class loses 70% to one other, under 10% symmetric noise."""
    left, right, source, sink = torch.randperm(classes, generator=generator)[:4].tolist()
    transition = torch.eye(classes)
    transition[[left, right]] = transition[[right, left]]
    transition[source, source], transition[source, sink] = 0.3, 0.7
    return transition @ symmetric(classes, 0.1)


def confusion(truth: Tensor, observed: Tensor, classes: int) -> Tensor:
    """The class-to-class mistakes in `observed`, without their dependence on the image."""
    counts = torch.bincount(truth * classes + observed, minlength=classes**2).view(classes, classes)
    return counts / counts.sum(1, keepdim=True).clamp(min=1)


def long_tail(truth: Tensor, classes: int, generator: torch.Generator, imbalance: float = 50) -> Tensor:
    """The rows to keep so that class sizes fall geometrically, the largest `imbalance` times the smallest."""
    kept_share = imbalance ** -(torch.randperm(classes, generator=generator) / (classes - 1))
    return torch.bernoulli(kept_share[truth], generator=generator).nonzero()[:, 0]
