"""Choose how much each source of evidence counts, by log-loss on held-out trusted rows."""

import torch
from torch import Tensor

NEWTON_STEPS = 12
LINE_SEARCH = (1.0, 0.5, 0.2, 0.05)
GOOD_ENOUGH = 0.05


def fit_blend(
    evidence: Tensor, truth: Tensor, importance: Tensor, default: Tensor, precision: Tensor, start: Tensor
) -> Tensor:
    """Weights w >= 0 that minimise the cross-entropy of sum_s w[s] * evidence[s].

    Args:
        evidence: (sources, classes, rows), log-scores.
        truth: (rows,), class numbers.
        importance: (rows,), each row's weight in the loss.
        default: (sources,), the mean of a Gaussian prior on the weights. It decides when rows are few.
        precision: (sources,), of that prior.
        start: (sources,), a first guess.
    """
    if not len(truth):
        return default
    # Scores relative to the true class's: then the loss is a plain log-sum-exp.
    margins = evidence - evidence.gather(1, truth.expand(len(evidence), 1, -1))
    flat = margins.flatten(1)

    def logits_at(weights: Tensor) -> Tensor:
        return (weights @ flat).view_as(margins[0])

    def loss_at(weights: Tensor) -> float:
        return float(
            logits_at(weights).logsumexp(0) @ importance + (precision * (weights - default).square()).sum() / 2
        )

    weights, loss = start, loss_at(start)
    for _ in range(NEWTON_STEPS):
        weighted = margins * logits_at(weights).softmax(0)
        means = weighted.sum(1)
        slope = means @ importance + precision * (weights - default)
        curvature = weighted.mul_(importance).flatten(1) @ flat.T - (means * importance) @ means.T
        free = (weights > 0) | (slope < 0)
        # The added diagonal keeps the matrix invertible when two sources agree exactly.
        damping = precision + 1e-5 * curvature.diagonal().abs()
        step = torch.linalg.solve(curvature * (free & free[:, None]) + damping.diag(), slope * free)
        if float(step @ slope) < GOOD_ENOUGH:
            break
        trials = ((weights - size * step).clamp(min=0) for size in LINE_SEARCH)
        better = next(((trial, lower) for trial in trials if (lower := loss_at(trial)) < loss), None)
        if better is None:
            break
        weights, loss = better
    return weights
