"""Choose how much each source of evidence counts, by the likelihood of the trusted and the given labels."""

from collections.abc import Callable

import torch
from torch import Tensor

MOST_STEPS = 20
LINE_SEARCH = (1.0, 0.4, 0.1)
GOOD_ENOUGH = 0.05
Observed = Callable[[Tensor], Tensor]
"""From (rows, classes) log-probabilities to the log-likelihood, under each class, of what is known of each row."""


def fit_blend(
    evidence: Tensor,
    offsets: Tensor | float,
    observed: Observed,
    importance: Tensor,
    mean: Tensor,
    precision: Tensor,
    start: Tensor,
) -> Tensor:
    """The likeliest weights w >= 0 for the logits `offsets + sum_s w[s] * evidence[s]`.

    Args:
        evidence: (sources, rows, classes).
        importance: (rows,), each row's weight in the likelihood.
        mean, precision: (sources,), of a Gaussian prior on the weights. It decides when rows are few.
        start: (sources,), a first guess.
    """

    def assess(weights: Tensor) -> tuple[float, Tensor, Tensor]:
        prior = (torch.tensordot(weights, evidence, 1) + offsets).log_softmax(1)
        joint = prior + observed(prior)
        return float(joint.logsumexp(1) @ importance - precision @ (weights - mean).square() / 2), prior, joint

    weights, (score, prior, joint) = start, assess(start)
    for _ in range(MOST_STEPS):
        # The spread of the rows' gradients stands in for the curvature, which need not be positive here.
        gradients = (evidence * (joint.softmax(1) - prior.exp())).sum(2)
        slope = gradients @ importance - precision * (weights - mean)
        free = (weights > 0) | (slope > 0)
        gradients, slope = gradients * free[:, None], slope * free
        step = torch.linalg.solve(
            (gradients * importance @ gradients.T).double() + precision.diag(), slope.double()
        ).float()
        if float(step @ slope) < GOOD_ENOUGH:
            break
        trials = ((weights + size * step).clamp(min=0) for size in LINE_SEARCH)
        if not (better := next(((trial, found) for trial in trials if (found := assess(trial))[0] > score), None)):
            break
        weights, (score, prior, joint) = better
    return weights
