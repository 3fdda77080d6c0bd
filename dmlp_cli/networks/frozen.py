"""Linear layers for inference only, in the quickest form that a device has.

On a CPU that is oneDNN with the weights laid out once. PyTorch's own products reach as little as half its rate.
The oneDNN operators are private, so each form is tried on a small example before it is used.
"""

from collections.abc import Callable

import torch
from torch import Tensor, nn

from dmlp_cli.hardware import fast_dtype
from dmlp_cli.tensors import linear_layer

USUAL_ROWS = 1024
MOST_ERROR = 0.05
# Without VNNI, products of 8-bit numbers are added in 16 bits, which only 7-bit weights cannot overflow.
LARGEST_WEIGHT, LARGEST_INPUT, ZERO = 63, 127, 128


def frozen_linear(
    weight: Tensor, bias: Tensor, device: torch.device, gelu: bool = False, exact: bool = False
) -> nn.Module:
    """With `gelu`, that follows it. An `exact` layer is never rounded to 8 bits."""
    weight, bias = weight.detach().contiguous(), bias.detach()
    if not exact and rounds_to_8_bits(device):
        return _Quantised(weight, bias, gelu)
    if _has_onednn(device) and _works(_Packed):
        return _Packed(weight, bias, gelu)
    return _plain(weight, bias, gelu).to(device, fast_dtype(device))


def rounds_to_8_bits(device: torch.device) -> bool:
    return _has_onednn(device) and fast_dtype(device) == torch.float32 and _works(_Quantised)


def _plain(weight: Tensor, bias: Tensor, gelu: bool) -> nn.Module:
    return nn.Sequential(linear_layer(weight, bias), nn.GELU() if gelu else nn.Identity())


@torch.no_grad()
def _works(form: Callable[[Tensor, Tensor, bool], nn.Module]) -> bool:
    """False if an operator is missing, takes other arguments, or gives other numbers than the plain layer."""
    weight, inputs = torch.randn(2, 16, 16, generator=torch.Generator().manual_seed(0))
    for gelu in (False, True):
        expected = _plain(weight, weight[0], gelu)(inputs[None])
        try:
            if not (form(weight, weight[0], gelu)(inputs[None]) - expected).norm() < MOST_ERROR * expected.norm():
                return False
        except AttributeError, RuntimeError, TypeError:
            return False
    return True


def _has_onednn(device: torch.device) -> bool:
    is_x86 = torch.backends.cpu.get_cpu_capability() in ("AVX2", "AVX512")
    return device.type == "cpu" and is_x86 and torch.backends.mkldnn.is_available()


class _Packed(nn.Module):
    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        super().__init__()
        self._bias = bias.to(fast_dtype(weight.device))
        self._weight = torch.ops.mkldnn._reorder_linear_weight(weight.to(self._bias.dtype), USUAL_ROWS)
        self._after: tuple[str, list[float], str] = ("gelu", [], "none") if gelu else ("none", [], "")

    def forward(self, inputs: Tensor) -> Tensor:
        return torch.ops.mkldnn._linear_pointwise(inputs.to(self._bias.dtype), self._weight, self._bias, *self._after)


class _Quantised(nn.Module):
    """Each token has its own scale, so no image depends on the others in its batch, and nothing needs calibrating."""

    def __init__(self, weight: Tensor, bias: Tensor, gelu: bool) -> None:
        super().__init__()
        scales = weight.abs().amax(1).clamp(min=1e-12) / LARGEST_WEIGHT
        packed = torch.ops.onednn.qlinear_prepack((weight / scales[:, None]).round().to(torch.int8), None)
        self._weight, self._bias, self._gelu = (packed, scales, torch.zeros(len(weight), dtype=torch.long)), bias, gelu

    def forward(self, inputs: Tensor) -> Tensor:
        scales = inputs.abs().amax(-1, keepdim=True).div_(LARGEST_INPUT).clamp_(min=1e-20)
        levels = (inputs * scales.reciprocal()).add_(ZERO + 0.5).to(torch.uint8)
        found = torch.ops.onednn.qlinear_pointwise(
            levels, 1.0, ZERO, *self._weight, None, 1.0, 0, torch.float32, "none", [], ""
        )
        torch.addcmul(self._bias, found, scales, out=found)
        return torch.ops.aten.gelu_(found) if self._gelu else found
