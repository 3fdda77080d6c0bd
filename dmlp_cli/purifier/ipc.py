"""Intrinsic Primary Correction: the meta-gradient of a ridge regression with respect to its labels.

Equations 4 to 8 of Tu et al. (2023). Class scores are laid out (..., classes, rows), which keeps
softmax fast when classes are few. Leading dimensions are independent problems.
"""

import torch
from torch import Tensor

from dmlp_cli.purifier.eac import entropy_gradient


def ridge_inverse(gram: Tensor, penalty: float | Tensor) -> Tensor:
    """(F'F + penalty)^-1. It does not depend on the labels, so callers compute it once."""
    matrix = gram.to(torch.float64, copy=True)
    matrix.diagonal().add_(penalty)
    return torch.cholesky_inverse(torch.linalg.cholesky(matrix))


def ridge_solve(features: Tensor, trusted: Tensor, penalty: float) -> Tensor:
    """trusted @ (F'F + penalty)^-1, through whichever of F'F and FF' is smaller."""
    if len(features) >= features.shape[1]:
        return trusted.double() @ ridge_inverse(features.T @ features, penalty)
    features, trusted = features.double(), trusted.double()
    return (trusted - trusted @ features.T @ ridge_inverse(features @ features.T, penalty) @ features) / penalty


def label_direction(
    moments: Tensor, solved: Tensor, truth: Tensor, share: Tensor | float, entropy: float = 0.0
) -> Tensor:
    """D, such that the validation loss has gradient D @ f with respect to the soft label of a row f.

    Args:
        moments: (..., classes, width), soft labels times features, summed over the training rows.
        solved: (trusted, width), the trusted features times `ridge_inverse`.
        truth: (classes, trusted), one-hot.
        share: each trusted row's weight in the loss.
        entropy: the weight of the predictions' entropy in the loss.
    """
    predictions = moments.to(solved.dtype) @ solved.T
    slope = 2 * (predictions - truth)
    if entropy:
        slope += entropy * entropy_gradient(predictions, predictions.softmax(-2))
    return (slope * share).to(solved.dtype) @ solved


def through_softmax(soft_labels: Tensor, gradient: Tensor) -> Tensor:
    """Carry a gradient with respect to softmax(y) back to y."""
    return soft_labels * (gradient - (soft_labels * gradient).sum(-2, keepdim=True))
