"""The noise model: how often each true class is given each label, and how common each class is."""

import torch
from torch import Tensor

CONCENTRATIONS = (1.0, 3.0, 10.0, 30.0, 100.0, 300.0, 1e3, 3e3, 1e4)
CLASSES_TO_CHOOSE_ON = 128
# With no evidence, most of each class is taken to be right.
ASSUMED_RIGHT = 0.8
# Noise flattens the given labels' shares, so the true ones may tilt several times as far from equal.
SLOPE_PRECISION = 0.1
ROWS_TO_MISS_A_CLASS = 3


def log_transition(counts: Tensor) -> Tensor:
    """log P(given | true) as (given + 1, chains, true). The last entry, for unlabelled rows, is 0."""
    chains, _, class_count = counts.shape
    table = counts.new_zeros(class_count + 1, chains, class_count)
    for chain in range(chains):
        table[:-1, chain] = _shrink(counts[chain, :-1]).log_()
    return table


def _shrink(counts: Tensor) -> Tensor:
    """Pull (given, true) counts toward one shared error rate, as hard as the evidence allows."""
    right = (counts.trace() + ASSUMED_RIGHT) / (counts.sum() + 1)
    wrongly_given = (counts.sum(1) - counts.diagonal()).clamp(min=0) + 1
    prior = wrongly_given[:, None] * ((1 - right).clamp(min=1e-6) / (wrongly_given.sum() - wrongly_given))
    prior.diagonal().fill_(right)

    # The Dirichlet-multinomial likelihood of the counts, for each strength of the prior.
    strengths = counts.new_tensor(CONCENTRATIONS).double()[:, None, None]
    stride = -(-len(counts) // CLASSES_TO_CHOOSE_ON)
    seen, expected = counts[:, ::stride].double(), strengths * prior[:, ::stride]
    cells = ((seen + expected).lgamma() - expected.lgamma()).sum((1, 2))
    totals = (strengths.lgamma() - (seen.sum(0) + strengths).lgamma()).sum((1, 2))
    strength = strengths.flatten()[(cells + totals).argmax()].float()
    return prior.mul_(strength).add_(counts).div_(counts.sum(0) + strength)


def class_shares(believed: Tensor, given_shares: Tensor, residuals: Tensor) -> Tensor:
    """Estimate each class's true share of the rows.

    The model's own shares drift, since a class that grows attracts more rows. Its errors on held-out
    rows correct that without bias but with noise. So the corrected shares are shrunk (James-Stein)
    toward the mix of equal shares and given-label shares that fits them best.

    Args:
        believed: (classes,), the mean of the model's posteriors.
        given_shares: (classes,), of the given labels.
        residuals: (held-out rows, classes), one-hot truth less the posterior.
    """
    rows, class_count = residuals.shape
    believed, squares = believed.double(), residuals.square().sum(0).double()
    corrected = believed + residuals.mean(0)
    precision = 2 * rows**2 / (squares + squares.sum() * believed + 0.1)
    equal, tilt = 1 / class_count, given_shares.double() - 1 / class_count
    slope = (precision * tilt * (corrected - equal)).sum() / ((precision * tilt.square()).sum() + SLOPE_PRECISION)
    fitted = equal + slope * tilt
    misfit = (precision * (corrected - fitted).square()).sum().clamp(min=1e-9)
    # Chance alone gives a misfit of about the classes' number, give or take the square root of twice that.
    freedom = class_count - 2
    kept = (1 - (freedom + 2 * (2 * freedom) ** 0.5) / misfit).clamp(min=0)
    # A class too rare to be expected among the held-out rows must not shrink for being absent from them.
    visible = (believed * rows / ROWS_TO_MISS_A_CLASS).clamp(max=1)
    shares = torch.lerp(fitted, corrected, kept).clamp(believed * (1 - visible / 2), believed * 2)
    return (shares / shares.sum()).float()
