"""Decode one image, as people really have them, into a square of 8-bit RGB."""

from pathlib import Path

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import interpolate

from dmlp_cli.data.images.crops import MARGIN, Crop
from dmlp_cli.data.images.scenes import read_rgb, scene_of
from dmlp_cli.data.images.sketch import LEAST_DECODED, sketch_of
from dmlp_cli.data.images.sources import Encoded
from dmlp_cli.specs import Preprocessing, ValueRange

# Decoding a JPEG at a reduced size stops this far above the size wanted, which keeps the result sharp.
DRAFT_MARGIN = 1.5
WIDEST_ASPECT = 8


def decode(path: Path | Encoded, shortest_side: float, value_range: ValueRange = "own") -> Image.Image:
    """Upright RGB, reduced while decoding if the format allows, with at least `shortest_side` pixels a side."""
    if not isinstance(path, Crop):
        return read_rgb(path, shortest_side, value_range)
    scene = scene_of(path, shortest_side, value_range).image
    return scene.crop(path.pixels_in(scene, MARGIN))


def decode_for(path: Path | Encoded, preprocessing: Preprocessing) -> Image.Image:
    return decode(path, _side_decoded(preprocessing), preprocessing.value_range)


def sketch_for(path: Encoded, image: Image.Image, preprocessing: Preprocessing) -> np.ndarray:
    """A box has its scene's, since near-duplicates and leaks are judged between whole images."""
    if isinstance(path, Crop):
        return scene_of(path, _side_decoded(preprocessing), preprocessing.value_range).sketch
    return sketch_of(image)


def _side_decoded(preprocessing: Preprocessing) -> float:
    return max(LEAST_DECODED, _short_side(preprocessing) * DRAFT_MARGIN)


def _short_side(preprocessing: Preprocessing) -> int:
    return max(preprocessing.size, int(preprocessing.size / preprocessing.crop_share))


def square_of(image: Image.Image, preprocessing: Preprocessing) -> Tensor:
    """(size, size, 3) in uint8, as timm's evaluation transform gives it: resize, then crop the centre."""
    size, short = preprocessing.size, _short_side(preprocessing)
    is_whole = preprocessing.crop_mode == "squash"
    if max(image.size) > WIDEST_ASPECT * min(image.size) and not is_whole:  # a thin strip would grow huge
        left, top = (max(0, side - WIDEST_ASPECT * min(image.size)) // 2 for side in image.size)
        image = image.crop((left, top, image.width - left, image.height - top))
    width, height = (short if is_whole else int(short * side / min(image.size)) for side in image.size)
    pixels = torch.from_numpy(np.array(image))
    if (width, height) != image.size:
        # torch's resampling follows PIL's to within one level, in a third of the time.
        mode = "bilinear" if preprocessing.interpolation == "bilinear" else "bicubic"
        resized = interpolate(pixels[None].permute(0, 3, 1, 2), (height, width), mode=mode, antialias=True)
        pixels = resized[0].permute(1, 2, 0)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return pixels[top : top + size, left : left + size]
