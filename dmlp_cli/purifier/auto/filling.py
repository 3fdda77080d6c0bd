"""A first label for each blank row, so that the rounds start as they do on a data set with wrong labels."""

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from dmlp_cli.purifier import ipc
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.soft_labels import SoftLabels
from dmlp_cli.tensors import chunks

MOST_TEACHERS = 1 << 14


def fill_blanks(labels: SoftLabels, shard: Shard) -> SoftLabels:
    """In place, by a class-balanced ridge regression. A few labels cannot weigh weak axes, so nothing is whitened."""
    spread, size = shard.whitening.variance.sqrt(), labels.class_count

    def points(places: Tensor) -> Tensor:
        return normalize(shard.features(places)[:, :-1].float() * spread)

    for classes, mass in zip(labels.classes[:, 0], labels.mass[:, 0], strict=True):
        known, blank = mass.nonzero()[:MOST_TEACHERS, 0], (mass == 0).nonzero()[:, 0]
        if not (len(known) and len(blank)):
            continue
        counts, taught = torch.bincount(classes[known], minlength=size), points(known)
        weighted = taught.T * (len(known) / size / counts[classes[known]])
        inverse = ipc.ridge_inverse(weighted @ taught, torch.full_like(spread, shard.constants.ridge_penalty))
        weights = inverse.float() @ (weighted @ (one_hot(classes[known], size) - 1 / size))
        for part in chunks(len(blank), max(size, len(spread)), shard.device):
            classes[blank[part]] = (points(blank[part]) @ weights).masked_fill_(counts == 0, -torch.inf).argmax(1)
        mass[blank] = 1
    return labels
