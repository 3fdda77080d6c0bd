"""Extrinsic Auxiliary Correction: a linear classifier trained on the current labels.

Equation 10 of Tu et al. (2023), with its gradient in closed form. Class scores are laid out
(..., classes, rows). The features' last column is 1, which makes the last weight a bias.
"""

import torch
from torch import Tensor


def with_bias_column(features: Tensor) -> Tensor:
    return torch.nn.functional.pad(features, (0, 1), value=1.0)


def scores(weights: Tensor, features: Tensor) -> Tensor:
    """(..., classes, rows), multiplied in the features' precision and returned in the weights'."""
    flat = weights.flatten(0, -2).to(features.dtype) @ features.T
    return flat.to(weights.dtype).unflatten(0, weights.shape[:-1])


def entropy_gradient(logits: Tensor, probabilities: Tensor) -> Tensor:
    """The gradient of H(probabilities) with respect to the logits that they are the softmax of."""
    return probabilities * ((probabilities * logits).sum(-2, keepdim=True) - logits)


def gradient(
    weights: Tensor,
    features: Tensor,
    target_classes: Tensor,
    target_mass: Tensor,
    row_weights: Tensor | None = None,
    entropy: float = 0.0,
) -> Tensor:
    """The gradient of cross-entropy plus `entropy` times the predictions' entropy, summed over rows.

    Targets are sparse: `target_classes` and `target_mass` are (..., k, rows).
    """
    logits = scores(weights, features)
    slope = logits.softmax(-2)
    if entropy:
        slope.add_(entropy_gradient(logits, slope), alpha=entropy)
    slope.scatter_add_(-2, target_classes, -target_mass)
    if row_weights is not None:
        slope *= row_weights
    return (slope.to(features.dtype) @ features).to(weights.dtype)
