"""What the host lends a method that works on frozen features."""

from collections.abc import Callable
from dataclasses import dataclass

from torch import Tensor, nn


@dataclass(frozen=True)
class FeatureTask:
    labels: Tensor
    weights: Tensor
    classes: int
    read_features: Callable[[], Tensor]
    """(rows, width) in float32. Reading needs the features file to be still there."""
    purifier_head: nn.Linear | None
    """The classifier that the purifier learned. None under --given-labels, since it has seen the purified ones."""


def linear_layer(weight: Tensor, bias: Tensor) -> nn.Linear:
    layer = nn.Linear(weight.shape[1], len(weight), device="meta")
    layer.load_state_dict({"weight": weight.float(), "bias": bias.float()}, assign=True)
    return layer
