"""Lay two thumbnails over each other, and measure what still differs."""

import torch
from torch import Tensor

from dmlp_cli.audit.constants import BLURS, FURTHEST_MOVE, NEARLY_WHITE, ROUNDING, SHADING_BLUR, STEP_DAMPING
from dmlp_cli.data.images.sketch import SIDE

LUMA = torch.tensor([0.299, 0.587, 0.114])
# Places run from -1 to 1 across a picture. Only its middle is compared, which a slight crop keeps.
PIXELS, GRID = (2 * torch.arange(SIDE) + 1) / SIDE - 1, torch.linspace(-0.8, 0.8, 20)
SHADING = (-0.5 * ((GRID[:, None] - GRID) / SHADING_BLUR).square()).clamp(min=-30).softmax(1)


def difference(first: Tensor, second: Tensor) -> Tensor:
    """One less the correlation of their detail: 0 for one picture, near 1 for two. Both are (pairs, 3, SIDE, SIDE)."""
    move = _align(*(each.permute(0, 2, 3, 1) @ LUMA for each in (first, second)))
    filters = [_filters(sign * move, BLURS[-1])[0][:, :, None].unbind(1) for sign in (1, -1)]

    def laid_over(*pictures: Tensor) -> list[Tensor]:
        return [down @ each @ across.mT for (down, across), each in zip(filters, pictures, strict=True)]

    # Brightening burns out the lightest parts, so the darker picture is burnt out too.
    one, other = laid_over(first, second)
    unburnt = one.maximum(other) < NEARLY_WHITE
    gain = ((other * unburnt).sum((1, 2, 3), True) + 1) / ((one * unburnt).sum((1, 2, 3), True) + 1)
    pictures = laid_over((first * gain.clamp(min=1)).clamp_(max=255), (second / gain.clamp(max=1)).clamp_(max=255))
    one, other = (_detail(each).flatten(1) for each in pictures)
    floor = ROUNDING * one.shape[1] ** 0.5
    lengths = one.norm(dim=1, keepdim=True) + floor, other.norm(dim=1, keepdim=True) + floor
    # Pictures with no detail at all are not thereby alike.
    return (one / lengths[0] - other / lengths[1]).square().sum(1) / 2 + (floor / torch.minimum(*lengths))[:, 0] ** 4


def _align(first: Tensor, second: Tensor) -> Tensor:
    """Gauss-Newton steps from coarse to fine. Gives (pairs, shift and log zoom, down and across), half for each."""
    move = first.new_zeros(len(first), 2, 2)
    for blur in BLURS:
        one, other = _with_slopes(first, move, blur), _with_slopes(second, -move, blur)
        slopes, misfit = one[:, 1:] + other[:, 1:], (one[:, 0] - other[:, 0])[..., None]
        step = torch.linalg.solve(slopes @ slopes.mT + STEP_DAMPING * torch.eye(4), slopes @ misfit)
        move = (move - step.view_as(move)).clamp(-FURTHEST_MOVE / 2, FURTHEST_MOVE / 2)
    return move


def _with_slopes(grey: Tensor, move: Tensor, blur: float) -> Tensor:
    """(pairs, 5, cells): the moved picture's detail at unit length, and its slope along each part of the move."""
    weights, slopes = _filters(move, blur)
    rows = weights[:, 0] @ grey
    down, across = slopes[:, 0] @ grey @ weights[:, 1].mT, rows @ slopes[:, 1].mT
    found = _detail(torch.stack([rows @ weights[:, 1].mT, down, across, down * GRID[:, None], across * GRID], 1))
    return found.flatten(2) / (found[:, :1].flatten(2).norm(dim=2, keepdim=True) + 1e-3)


def _filters(move: Tensor, blur: float) -> tuple[Tensor, Tensor]:
    """(pairs, axes, grid, pixels): Gaussian weights that read the moved grid, and their slopes."""
    offsets = ((GRID * move[:, 1, :, None].exp() + move[:, 0, :, None])[..., None] - PIXELS) / blur
    weights = (-0.5 * offsets.square()).clamp_(min=-30).softmax(-1)
    return weights, weights * ((weights * offsets).sum(-1, keepdim=True) - offsets) / blur


def _detail(pictures: Tensor) -> Tensor:
    return pictures - (pictures @ SHADING.T).mT.matmul(SHADING.T).mT
