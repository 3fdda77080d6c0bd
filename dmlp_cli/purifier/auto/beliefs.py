"""Sparse soft labels: each row's few likeliest classes, in each chain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.tensors import chunks

# Multiples of this add up exactly in float32, in whatever order a GPU takes them.
VOTE_UNIT = 2.0**-12


@dataclass(frozen=True)
class Beliefs:
    classes: Tensor
    """(chains, k, rows), most likely first."""
    mass: Tensor
    """(chains, k, rows). A row's mass sums to 1, or to 0 while it has no label."""
    class_count: int

    @classmethod
    def of_labels(cls, labels: Tensor, chains: int, class_count: int) -> "Beliefs":
        labelled = (labels != UNLABELLED).float()
        return cls(labels.clamp(min=0).repeat(chains, 1, 1), labelled.repeat(chains, 1, 1), class_count)

    def pin(self, chain: Tensor, rows: Tensor, labels: Tensor) -> None:
        self.mass[chain, :, rows] = 0
        self.mass[chain, 0, rows] = 1
        self.classes[chain, 0, rows] = labels

    def renamed(self, meant: Tensor) -> "Beliefs":
        """`meant` is (chains, classes)."""
        return Beliefs(meant.gather(1, self.classes.flatten(1)).view(self.classes.shape), self.mass, self.class_count)

    def sharpened(self, power: float) -> "Beliefs":
        mass = self.mass**power
        return Beliefs(self.classes, mass.div_(mass.sum(1, keepdim=True).clamp_(min=1e-30)), self.class_count)

    def mean(self) -> "Beliefs":
        """Over the chains."""
        parts = chunks(self.mass.shape[2], len(self.mass) * self.class_count, self.mass.device)
        tops = [self.dense(part).mean(0).T.topk(self.mass.shape[1]) for part in parts]
        mass, classes = (torch.cat(column).T[None].contiguous() for column in zip(*tops, strict=True))
        return Beliefs(classes, mass / mass.sum(1, keepdim=True), self.class_count)

    def dense(self, rows: slice | Tensor) -> Tensor:
        """(chains, classes, rows)."""
        mass = self.mass[..., rows]
        zeros = mass.new_zeros(len(mass), self.class_count, mass.shape[2])
        return zeros.scatter_add_(1, self.classes[..., rows], mass)

    def totals(self) -> Tensor:
        """(chains, classes): the mass in each class."""
        return _add_up(self.classes, self.mass, self.class_count)

    def counts_by_given(self, given: Tensor) -> Tensor:
        """(chains, given + 1, classes): the mass in each class for each given label, unlabelled rows last."""
        size = self.class_count
        return _add_up(given % (size + 1) * size + self.classes, self.mass, (size + 1) * size).unflatten(1, (-1, size))

    def balanced(self, totals: Tensor, steps: int = 3) -> tuple["Beliefs", Tensor]:
        """Beliefs rescaled toward (chains, classes) totals by Sinkhorn steps, and the logit offsets that do it."""
        beliefs, offsets = self, torch.zeros_like(totals)
        for _ in range(steps):
            factor = (totals + 1) / (beliefs.totals() + 1)
            mass = factor.gather(1, self.classes.flatten(1)).view_as(self.mass).mul_(beliefs.mass)
            beliefs = Beliefs(self.classes, mass.div_(mass.sum(1, keepdim=True)), self.class_count)
            offsets += factor.log()
        return beliefs, offsets


class Ballots:
    """Each row's two likeliest classes, laid out for its neighbours to look up."""

    def __init__(self, beliefs: Beliefs, floor: float) -> None:
        self.chains, self.class_count, self.floor = len(beliefs.mass), beliefs.class_count, floor
        first_cell = torch.arange(self.chains, device=beliefs.mass.device)[:, None, None] * self.class_count
        self.cells = (beliefs.classes[:, :2] + first_cell).flatten(0, 1).T.contiguous()
        self.mass = (beliefs.mass[:, :2] / VOTE_UNIT).flatten(0, 1).T.contiguous()

    def evidence(self, neighbours: Tensor, nearness: Tensor) -> Tensor:
        """(rows, chains, classes): the log of the votes from (rows, count) neighbours, up to a constant."""
        cells, mass = (
            table.index_select(0, neighbours.flatten()).unflatten(0, neighbours.shape)
            for table in (self.cells, self.mass)
        )
        cells, mass = cells.flatten(1), mass.mul_(nearness[..., None]).round_().flatten(1)
        votes = mass.new_zeros(len(cells), self.chains * self.class_count).scatter_add_(1, cells, mass)
        return votes.mul_(VOTE_UNIT / self.floor).add_(1).log_().unflatten(1, (self.chains, self.class_count))


def _add_up(bins: Tensor, mass: Tensor, size: int) -> Tensor:
    """A weighted histogram for each chain, the same on every run."""
    bins, mass, totals = bins.flatten(1), mass.flatten(1), mass.new_zeros(len(mass), size)
    if mass.device.type == "cpu":
        return totals.scatter_add_(1, bins, mass)
    # A GPU adds in any order, and only integer sums do not depend on it.
    unit = 1 << 30
    return totals.long().scatter_add_(1, bins, (mass * unit).long()) / unit
