"""Convolutions over tiny feature maps as matrix products.

The last stages of a network on small images see maps of 4 x 4 or 2 x 2. A CPU's bfloat16 convolution
kernels run those at a fraction of their usual rate, and they hold most of the weights.
"""

from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import conv2d, linear, pad

LARGEST_SIDE = 4


def speed_up_small_maps(network: nn.Module) -> None:
    """Changes no weight and no name, and acts only on a CPU under mixed precision."""
    for module in network.modules():
        if type(module) is nn.Conv2d and _is_plain(module):
            module.__class__ = _SmallMapConv


def _is_plain(conv: nn.Conv2d) -> bool:
    shape = (conv.kernel_size, conv.padding, conv.dilation, conv.groups, conv.padding_mode)
    return shape == ((3, 3), (1, 1), (1, 1), 1, "zeros") and conv.bias is None and conv.stride in ((1, 1), (2, 2))


class _SmallMapConv(nn.Conv2d):
    def forward(self, input: Tensor) -> Tensor:
        stride = self.stride[0]
        if not (input.is_cpu and torch.is_autocast_enabled("cpu")) or max(input.shape[2:]) > LARGEST_SIDE * stride:
            return super().forward(input)
        images, weight = input.bfloat16(), self.weight.bfloat16()
        if input.shape[2:] == (2, 2) and stride == 1:
            return two_by_two(images, weight)
        return ProductGradient.apply(images, weight, stride)


def two_by_two(images: Tensor, weight: Tensor) -> Tensor:
    """Every output sees all four inputs, so this is one linear layer, with no work spent on padding."""
    taps = weight.permute(0, 2, 3, 1)
    matrix = torch.cat([taps[:, 1 - y : 3 - y, 1 - x : 3 - x].flatten(1) for y in (0, 1) for x in (0, 1)])
    return linear(images.permute(0, 2, 3, 1).flatten(1), matrix).view(-1, 2, 2, len(weight)).permute(0, 3, 1, 2)


class ProductGradient(torch.autograd.Function):
    """A 3 x 3 convolution whose weight gradient is one product with the unfolded patches."""

    @staticmethod
    def forward(context: Any, images: Tensor, weight: Tensor, stride: int) -> Tensor:
        context.save_for_backward(images, weight)
        context.stride = stride
        return conv2d(images, weight, None, stride, 1)

    @staticmethod
    def backward(context: Any, gradient: Tensor) -> tuple[Tensor, Tensor, None]:  # type: ignore[override]
        (images, weight), stride = context.saved_tensors, context.stride
        of_images = torch.ops.aten.convolution_backward(
            gradient, images, weight, None, [stride] * 2, [1, 1], [1, 1], False, [0, 0], 1, [True, False, False]
        )[0]
        patches = pad(images.permute(0, 2, 3, 1), (0, 0, 1, 1, 1, 1)).unfold(1, 3, stride).unfold(2, 3, stride)
        patches = patches.permute(0, 1, 2, 4, 5, 3).reshape(-1, weight[0].numel())
        of_weight = gradient.permute(0, 2, 3, 1).flatten(0, 2).T @ patches
        return of_images, of_weight.view(len(weight), 3, 3, -1).permute(0, 3, 1, 2), None
