"""Networks of which only the top learns. The frozen rest needs no backward pass, and can be shared."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli.hardware import mixed_precision
from dmlp_cli.networks.network import Network
from dmlp_cli.specs import Encoder

TOP_SHARE = 1 / 3


class Trunk:
    """The frozen part, one for all of a run's networks. Those that are given the same images share one pass."""

    def __init__(self, encoder: Encoder, device: torch.device) -> None:
        assert encoder.shortcuts
        self._network = Network(encoder.with_module(encoder.shortcuts.trunk(encoder.module, device))).to(device)
        self._last: tuple[Tensor, int, Tensor] | None = None

    def __deepcopy__(self, memo: object) -> Trunk:
        return self

    @torch.no_grad()
    def __call__(self, images: Tensor) -> Tensor:
        """Only images have four dimensions. Anything else has been through it already."""
        if images.ndim != 4:
            return images
        if not (self._last and self._last[0] is images and self._last[1] == images._version):
            with mixed_precision(images.device):
                self._last = images, images._version, self._network.embed(images)
        return self._last[2]


class TopOnly(Network):
    """Without a trunk, the last third of the layers learn. Batch norm keeps the statistics that the head knows."""

    def __init__(self, encoder: Encoder, head: nn.Module, trunk: Trunk | None) -> None:
        super().__init__(encoder, head)
        layers = [module for module in self.backbone.modules() if next(module.parameters(False), None) is not None]
        frozen = layers[: len(layers) - max(1, round(TOP_SHARE * len(layers)))]
        self._trunk = trunk
        self._top: Callable[[nn.Module, Tensor], Tensor] | None = None
        if trunk and encoder.shortcuts:
            self._top, tuned = encoder.shortcuts.top, {*map(id, encoder.shortcuts.tuned(self.backbone))}
            frozen = [layer for layer in layers if id(next(layer.parameters(False))) not in tuned]
        for parameter in (parameter for layer in frozen for parameter in layer.parameters(False)):
            parameter.requires_grad_(False)

    def train(self, mode: bool = True) -> Any:
        super().train(mode)
        for layer in self.backbone.modules():
            layer.training = layer.training and not isinstance(layer, nn.modules.batchnorm._BatchNorm)
        return self

    def embed(self, images: Tensor) -> Tensor:
        # A method that wants the gradient with respect to the pixels gets the whole network.
        if self._trunk and self._top and not (images.requires_grad and images.ndim == 4):
            return self._top(self.backbone, self._trunk(images))
        return super().embed(images)
