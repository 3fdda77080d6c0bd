"""What SimCLR and MoCo share."""

from torch import nn

from dmlp_cli.plugin import Augmentation

PROJECTION_WIDTH = 128
SMALLEST_BLURRED = 96


def projector(width: int) -> nn.Module:
    return nn.Sequential(nn.Linear(width, width), nn.BatchNorm1d(width), nn.ReLU(), nn.Linear(width, PROJECTION_WIDTH))


def strong_augmentation(least_area: float, jitter: float, image_size: int) -> Augmentation:
    blur_chance = 0.5 if image_size >= SMALLEST_BLURRED else 0.0
    return Augmentation(least_area, jitter=jitter, grey_chance=0.2 if jitter else 0.0, blur_chance=blur_chance)
