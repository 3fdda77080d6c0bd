"""Sparse soft labels: each row's few likeliest classes, in each chain."""

from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli.purifier.auto.chains import Chains
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.problem import UNLABELLED
from dmlp_cli.tensors import chunks


@dataclass(frozen=True)
class SoftLabels:
    classes: Tensor
    """(chains, k, rows), most likely first."""
    mass: Tensor
    """(chains, k, rows). A row's mass sums to 1, or to 0 while it has no label."""
    class_count: int

    @classmethod
    def of_labels(cls, labels: Tensor, chains: int, class_count: int) -> SoftLabels:
        labelled = (labels != UNLABELLED).float()
        return cls(labels.clamp(min=0).repeat(chains, 1, 1), labelled.repeat(chains, 1, 1), class_count)

    def pinned(self, chains: Chains, trusted_at: Tensor) -> SoftLabels:
        """In place: each chain takes the trusted labels that it sees."""
        chain, example = chains.sees.nonzero(as_tuple=True)
        self.mass[chain, :, trusted_at[example]] = 0
        self.mass[chain, 0, trusted_at[example]] = 1
        self.classes[chain, 0, trusted_at[example]] = chains.truth[example]
        return self

    def blind(self, chains: Chains, trusted_at: Tensor) -> Tensor:
        """(trusted, classes): each trusted row's soft label in the chain that is blind to it."""
        return self.dense(trusted_at)[chains.blind_chain, :, torch.arange(len(trusted_at), device=trusted_at.device)]

    def renamed(self, meant: Tensor) -> SoftLabels:
        """`meant` is (chains, classes)."""
        return SoftLabels(
            meant.gather(1, self.classes.flatten(1)).view(self.classes.shape), self.mass, self.class_count
        )

    def sharpened(self, power: float) -> SoftLabels:
        mass = self.mass**power
        return SoftLabels(self.classes, mass.div_(mass.sum(1, keepdim=True).clamp_(min=1e-30)), self.class_count)

    def mean(self) -> SoftLabels:
        """Over the chains."""
        parts = chunks(self.mass.shape[2], len(self.mass) * self.class_count, self.mass.device)
        tops = [self.dense(part).mean(0).T.topk(self.mass.shape[1]) for part in parts]
        mass, classes = (torch.cat(column).T[None].contiguous() for column in zip(*tops, strict=True))
        return SoftLabels(classes, mass / mass.sum(1, keepdim=True), self.class_count)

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


class Targets:
    """The current labels, in the forms that the scorers fit."""

    def __init__(self, labels: SoftLabels, chains: Chains, shard: Shard) -> None:
        self.labels, self.chains, self.sharpened = labels, chains, labels.sharpened(shard.constants.sharpness)
        totals = self.sharpened.totals()
        self.labelled = totals.sum(1, keepdim=True).clamp(min=1)
        self.shares = totals / self.labelled
        self.moments = totals.new_zeros(len(shard.folds), *totals.shape, shard.stored.shape[1])
        """(folds, chains, classes, width): the sharpened labels, less the classes' shares, times the features."""
        for batch in shard.batches(totals.numel()):
            assert batch.places is not None
            has_label = (labels.mass[:, :1, batch.places] > 0).float()
            centred = self.sharpened.dense(batch.places).addcmul_(self.shares[..., None], has_label, value=-1)
            self.moments[batch.fold] += centred.to(shard.dtype) @ batch.features


def _add_up(bins: Tensor, mass: Tensor, size: int) -> Tensor:
    """A weighted histogram for each chain, the same on every run."""
    bins, mass, totals = bins.flatten(1), mass.flatten(1), mass.new_zeros(len(mass), size)
    if mass.device.type == "cpu":
        return totals.scatter_add_(1, bins, mass)
    # A GPU adds in any order, and only integer sums do not depend on it.
    unit = 1 << 30
    return totals.long().scatter_add_(1, bins, (mass * unit).long()) / unit
