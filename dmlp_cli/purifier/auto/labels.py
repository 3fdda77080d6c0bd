"""Replace each label with its posterior, and hold the classes to their estimated shares."""

from collections.abc import Iterator
from typing import NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import one_hot

from dmlp_cli.purifier.auto.beliefs import Beliefs
from dmlp_cli.purifier.auto.evidence import Evidence, Weights
from dmlp_cli.purifier.auto.folds import Folds
from dmlp_cli.purifier.auto.habits import Habits
from dmlp_cli.purifier.auto.noise import NoiseModel
from dmlp_cli.purifier.auto.shard import Shard
from dmlp_cli.purifier.auto.tuning import Tuning
from dmlp_cli.purifier.problem import UNLABELLED

CLASSES_KEPT = 5
FEWEST_ROWS_FOR_SHARES = 30
ROWS_TO_MISS_A_CLASS = 3


class Judged(NamedTuple):
    rows: slice
    logits: Tensor
    """(rows, chains, classes), of the posterior."""
    predicted: Tensor
    """(rows, chains), from the features alone, with its probability."""
    sureness: Tensor


def judge(evidence: Evidence, weights: Weights, noise: NoiseModel, habits: Habits | None) -> Iterator[Judged]:
    shard, chains = evidence.shard, torch.arange(len(evidence.shares), device=evidence.shard.device)
    for fold, rows in shard.parts(evidence.shares.numel()):
        logits = evidence.logits(fold, rows, weights.sources)
        top = logits.max(2)
        sureness = logits.sub_(top.values[..., None]).exp().sum(2).reciprocal_()
        likelihood = noise.log_likelihood(shard.given[rows, None], chains, top.indices, sureness)
        if habits:
            habits.replace_likelihoods(likelihood, rows, noise, top.indices, sureness)
        logits.mul_(weights.features).add_(likelihood, alpha=weights.given_label)
        yield Judged(rows, logits, top.indices, sureness)


def substitute(
    evidence: Evidence, weights: Weights, noise: NoiseModel, habits: Habits | None, anchor_power: float
) -> tuple[Beliefs, Beliefs]:
    """Each row's posterior, and its prediction with the weight that it has as an example of its class."""
    chains, class_count = evidence.shares.shape
    scores = evidence.shares.new_empty(chains, min(CLASSES_KEPT, class_count), len(evidence.shard))
    classes = torch.empty_like(scores, dtype=torch.long)
    anchors = Beliefs(torch.empty_like(classes[:, :1]), torch.empty_like(scores[:, :1]), class_count)
    for rows, logits, predicted, sureness in judge(evidence, weights, noise, habits):
        top = logits.topk(scores.shape[1], dim=2)
        scores[..., rows], classes[..., rows] = top.values.permute(1, 2, 0), top.indices.permute(1, 2, 0)
        anchors.classes[:, 0, rows], anchors.mass[:, 0, rows] = predicted.T, sureness.T**anchor_power
    return Beliefs(classes, scores.softmax(1), class_count), anchors


def estimate_shares(beliefs: Beliefs, folds: Folds, sees: Tensor, shard: Shard, tuning: Tuning) -> Tensor | None:
    """For each row of the mask `sees`, from the fair rows in it. None if there are too few."""
    if not tuning.balance or folds.fair.sum() < FEWEST_ROWS_FOR_SHARES:
        return None
    believed, labels = beliefs.totals().mean(0) / len(shard), shard.given[shard.given != UNLABELLED]
    given_shares = torch.bincount(labels, minlength=beliefs.class_count) / max(1, len(labels))
    residuals = one_hot(folds.truth, beliefs.class_count) - folds.held_out(beliefs, shard.trusted_at)
    return torch.stack([class_shares(believed, given_shares, residuals[rows], tuning) for rows in sees & folds.fair])


def class_shares(believed: Tensor, given_shares: Tensor, residuals: Tensor, tuning: Tuning) -> Tensor:
    """Estimate each class's true share of the rows.

    The model's own shares drift, since a class that grows attracts more rows. Its errors on held-out
    rows correct that without bias but with noise. So the corrected shares are shrunk (James-Stein)
    toward the mix of its own, equal and given-label shares that fits them best.

    Args:
        believed: (classes,), the mean of the model's posteriors.
        given_shares: (classes,), of the given labels.
        residuals: (held-out rows, classes), one-hot truth less the posterior.
    """
    rows, class_count = residuals.shape
    believed, squares = believed.double(), residuals.square().sum(0).double()
    corrected = believed + residuals.mean(0)
    precision = 2 * rows**2 / (squares + squares.sum() * believed + 0.1)
    pulls = torch.stack([1 / class_count - believed, given_shares.double() - believed])
    curvature = (pulls * precision) @ pulls.T + tuning.pull_precision * torch.eye(2, device=pulls.device)
    drift = corrected - believed - tuning.usual_pull * pulls[1]
    fitted = believed + torch.linalg.solve(curvature, pulls * precision @ drift) @ pulls + tuning.usual_pull * pulls[1]
    misfit = (precision * (corrected - fitted).square()).sum().clamp(min=1e-9)
    # Chance alone gives a misfit of about the classes' number, give or take the square root of twice that.
    freedom = class_count - 2
    kept = (1 - (freedom + 2 * (2 * freedom) ** 0.5) / misfit).clamp(min=0)
    kept = kept.maximum(1 - 1 / (1 + precision * (tuning.drift * believed).square()))
    # A class too rare to be expected among the held-out rows must not shrink for being absent from them.
    visible = (believed * rows / ROWS_TO_MISS_A_CLASS).clamp(max=1)
    shares = torch.lerp(fitted, corrected, kept).clamp(believed * (1 - visible / 2), believed * 2)
    return (shares / shares.sum()).float()
