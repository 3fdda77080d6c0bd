"""The class prior: each class's true share of the rows, and the logit adjustment that holds the labels to it."""

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.purifier.auto.chains import Chains
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.soft_labels import SoftLabels
from dmlp_cli.purifier.problem import UNLABELLED

SINKHORN_STEPS = 3


def estimate_prior(labels: SoftLabels, chains: Chains, sees: Tensor, shard: Shard) -> Tensor:
    """(len(sees), classes), each from the randomly sampled rows in one row of the mask `sees`.

    The soft labels' own shares drift, since a class that grows attracts more rows. Their error on the sample corrects
    that without bias but with noise. So the error is explained as far as it can be by a pull toward equal shares and
    one toward the given labels' shares, and what remains is shrunk as by James and Stein.
    """
    constants, classes = shard.constants, labels.class_count
    believed, given = labels.totals().mean(0) / len(shard), shard.given[shard.given != UNLABELLED]
    pulls = torch.stack(
        [1 / classes - believed, (torch.bincount(given, minlength=classes) - believed * len(given)) / len(shard)]
    )
    errors = one_hot(chains.truth, classes) - labels.blind(chains, shard.trusted_at)
    counted = (sees & chains.is_random).float()
    rows, squares = counted.sum(1, keepdim=True), counted @ errors.square()
    precision = 2 * rows**2 / (squares + squares.sum(1, keepdim=True) * believed + 0.1)
    usual = constants.given_pull * pulls[1]
    error = counted @ errors / rows.clamp(min=1) - usual
    curvature = pulls * precision[:, None] @ pulls.T + constants.pull_precision * torch.eye(2, device=pulls.device)
    explained = torch.linalg.solve(curvature, precision * error @ pulls.T) @ pulls
    gain = (precision * error * explained).sum(1, keepdim=True)
    explained *= 1 - constants.pull_chance / gain.clamp(min=constants.pull_chance)
    # Chance alone gives a misfit of about the number of classes, give or take the square root of twice that.
    misfit, freedom = (precision * (error - explained).square()).sum(1, keepdim=True).clamp(min=1e-9), classes - 2
    kept = (1 - (freedom + 2 * (2 * freedom) ** 0.5) / misfit).maximum(
        1 - 1 / (1 + precision * (constants.prior_spread * believed) ** 2)
    )
    prior = (believed + usual + torch.lerp(explained, error, kept)).clamp(believed / 2, believed * 2)
    return prior / prior.sum(1, keepdim=True)


def adjusted(labels: SoftLabels, prior: Tensor) -> tuple[SoftLabels, Tensor]:
    """The soft labels with about these (chains, classes) shares, and the offsets to their logits that give them."""
    offsets, totals = torch.zeros_like(prior), prior * labels.mass.shape[2]
    for _ in range(SINKHORN_STEPS):
        factor = (totals + 1) / (labels.totals() + 1)
        mass = factor.gather(1, labels.classes.flatten(1)).view_as(labels.mass).mul_(labels.mass)
        labels = SoftLabels(labels.classes, mass.div_(mass.sum(1, keepdim=True)), labels.class_count)
        offsets += factor.log()
    return labels, offsets
