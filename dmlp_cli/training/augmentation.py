"""Random views of a batch of images, with separate random draws for each image.

torchvision draws one set of parameters for a whole batch, and is several times slower image by image.
"""

import math
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import grid_sample

# RGB to luma and two chroma axes (YIQ). Saturation scales the chroma, and hue rotates it.
TO_YIQ = ((0.299, 0.587, 0.114), (0.596, -0.274, -0.322), (0.211, -0.523, 0.312))
WIDEST_ASPECT = 4 / 3
JITTER_CHANCE = 0.8
BLUR_SIGMAS = (0.1, 2.0)
# Below this, Beta's draws should be as good as 0 or 1, but underflow to a half.
LEAST_CONCENTRATION = 0.01


@dataclass(frozen=True)
class Augmentation:
    least_area: float = 0.6
    """The smallest share of the image that a crop keeps."""
    flip: bool = True
    jitter: float = 0.0
    """How far brightness, contrast and saturation may change. Hue turns a quarter as far."""
    grey_chance: float = 0.0
    blur_chance: float = 0.0

    def __call__(self, images: Tensor) -> Tensor:
        """From and to (images, 3, size, size), 0 to 1."""
        images = crop_and_flip(images, self.least_area, self.flip)
        if self.jitter or self.grey_chance:
            images = recolour(images, self.jitter, self.grey_chance)
        return blur(images, self.blur_chance) if self.blur_chance else images


def crop_and_flip(images: Tensor, least_area: float, flip: bool) -> Tensor:
    count, size = len(images), images.shape[-1]
    area, aspect, mirror, x, y = torch.rand(5, count, 1, device=images.device)
    side = (least_area + (1 - least_area) * area).sqrt()
    stretch = ((aspect - 0.5) * math.log(WIDEST_ASPECT)).exp()
    width, height = (side * stretch).clamp(max=1), (side / stretch).clamp(max=1)
    centres = torch.linspace(1 / size - 1, 1 - 1 / size, size, device=images.device)
    across = centres * (torch.where(mirror < 0.5, -width, width) if flip else width) + (2 * x - 1) * (1 - width)
    down = centres * height + (2 * y - 1) * (1 - height)
    grid = torch.stack(torch.broadcast_tensors(across[:, None, :], down[:, :, None]), -1)
    return grid_sample(images, grid, padding_mode="border", align_corners=False)


def recolour(images: Tensor, strength: float, grey_chance: float) -> Tensor:
    """Brightness, contrast, saturation, hue and greyscale, as one affine map of each image's colours."""
    draws = torch.rand(6, len(images), device=images.device)
    changes = (2 * draws[:4] - 1) * (strength * (draws[4] < JITTER_CHANCE))
    (brightness, contrast, saturation), turn = (1 + changes[:3]).clamp(min=0), changes[3] * (math.pi / 2)
    chroma = saturation * (draws[5] >= grey_chance)
    parts = torch.stack([torch.ones_like(turn), chroma * turn.cos(), chroma * turn.sin()], 1)
    basis = _colour_basis(images.device)
    matrix = (parts * (brightness * contrast)[:, None] @ basis).view(-1, 3, 3)
    pixels = images.flatten(2)
    offset = (pixels.mean(2) @ basis[0, :3]) * brightness * (1 - contrast)
    return torch.baddbmm(offset[:, None, None], matrix, pixels).clamp_(0, 1).view_as(images)


def blur(images: Tensor, chance: float) -> Tensor:
    """A Gaussian blur as two matrix products. Its width is in proportion to the image's."""
    size = images.shape[-1]
    chosen, spread = torch.rand(2, len(images), 1, 1, 1, device=images.device)
    sigma = (BLUR_SIGMAS[0] + (BLUR_SIGMAS[1] - BLUR_SIGMAS[0]) * spread) * (size / 224) * (chosen < chance) + 1e-3
    places = torch.arange(size, device=images.device)
    kernel = (-0.5 * ((places - places[:, None]) / sigma).square()).softmax(-1)
    kernel *= kernel > 1e-6  # denormal numbers would slow a CPU's products many times over
    return kernel @ images @ kernel.mT


def mix_up(concentration: float, *tensors: Tensor) -> list[Tensor]:
    """Mix each row with another at random, the same way in every tensor. A row keeps the larger share."""
    if concentration < LEAST_CONCENTRATION:
        return list(tensors)
    share = float(torch.distributions.Beta(concentration, concentration).sample())
    partners = torch.randperm(len(tensors[0]), device=tensors[0].device)
    return [tensor.lerp(tensor[partners], min(share, 1 - share)) for tensor in tensors]


@cache
def _colour_basis(device: torch.device) -> Tensor:
    """Three flattened RGB matrices: keep the luma, keep the chroma, and turn the chroma by a right angle."""
    to_yiq, in_yiq = torch.tensor(TO_YIQ), torch.zeros(3, 3, 3)
    in_yiq[0, 0, 0] = in_yiq[1, 1, 1] = in_yiq[1, 2, 2] = in_yiq[2, 2, 1] = 1
    in_yiq[2, 1, 2] = -1
    return (to_yiq.inverse() @ in_yiq @ to_yiq).flatten(1).to(device)
