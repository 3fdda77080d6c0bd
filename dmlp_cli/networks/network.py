"""An encoder with its normalisation and a head, in the fastest precision of its device."""

from copy import deepcopy
from typing import Any

import torch
from torch import Tensor, nn

from dmlp_cli.hardware import fast_dtype, mixed_precision
from dmlp_cli.specs import Encoder


class _FullPrecisionConv(nn.Conv2d):
    """For the first layer. bfloat16 would round the pixels themselves, which is half of its whole error."""

    def forward(self, input: Tensor) -> Tensor:
        with torch.autocast(input.device.type, enabled=False):
            return super().forward(input.float())


class Network(nn.Module):
    """Takes (images, 3, size, size) from 0 to 1. Normalises, encodes, and applies `head`."""

    mean: Tensor
    std: Tensor

    def __init__(self, encoder: Encoder, head: nn.Module | None = None) -> None:
        super().__init__()
        self.backbone, self.head = encoder.module, nn.Identity() if head is None else head
        self.register_buffer("mean", torch.tensor(encoder.preprocessing.mean).view(1, -1, 1, 1), persistent=False)
        self.register_buffer("std", torch.tensor(encoder.preprocessing.std).view(1, -1, 1, 1), persistent=False)

    def normalised(self, images: Tensor) -> Tensor:
        return ((images - self.mean) / self.std).contiguous(memory_format=torch.channels_last)

    def embed(self, images: Tensor) -> Tensor:
        features: Tensor = self.backbone(self.normalised(images))
        return features

    def forward(self, images: Tensor) -> Tensor:
        with mixed_precision(images.device):
            output: Tensor = self.head(self.embed(images))
        return output.float()

    def with_embeddings(self, images: Tensor) -> tuple[Tensor, Tensor]:
        with mixed_precision(images.device):
            output: Tensor = self.head(embeddings := self.embed(images))
        return output.float(), embeddings.float()

    def on(self, device: torch.device) -> Any:
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def frozen_network(encoder: Encoder, device: torch.device) -> Network:
    """The quickest copy of an encoder, for inference only. After its own outputs may come `extra_width` more."""
    if encoder.shortcuts:
        return Network(encoder.with_module(encoder.shortcuts.frozen(encoder.module, device))).to(device).eval()
    # The weights that every batch would cast to bfloat16 are cast once.
    network = Network(encoder.with_module(deepcopy(encoder.module))).on(device)
    for module in network.modules():
        if type(module) is nn.Conv2d and module.in_channels == 3:
            module.__class__ = _FullPrecisionConv
        elif type(module) in (nn.Linear, nn.Conv2d):
            module.to(fast_dtype(device))
    return network.eval()
