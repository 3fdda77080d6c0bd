"""Decode one image, as people really have them, into a square of 8-bit RGB."""

import os
import statistics
import struct
import warnings
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from PIL import Image, ImageOps, UnidentifiedImageError
from torch import Tensor
from torch.nn.functional import interpolate

from dmlp_cli.specs import Preprocessing

MOST_PIXELS = 250_000_000
# No format whose decoder runs another program, as EPS does.
FORMATS = ("JPEG", "PNG", "WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
# Decoding a JPEG at a reduced size stops this far above the size wanted, which keeps the result sharp.
DRAFT_MARGIN = 1.5
WIDEST_ASPECT = 8
ORIENTATION_TAG = 0x0112
DECODE_ERRORS = (OSError, ValueError, SyntaxError, EOFError, struct.error, Image.DecompressionBombError)

Image.MAX_IMAGE_PIXELS = MOST_PIXELS


class UnreadableImage(Exception):
    """Its message is the reason."""


def decode(path: Path | str, shortest_side: float) -> Image.Image:
    """Upright RGB, reduced while decoding if the format allows, with at least `shortest_side` pixels a side."""
    try:
        with _open(path) as image:
            if image.width * image.height > MOST_PIXELS:
                raise Image.DecompressionBombError
            image.draft(None, (round(shortest_side), round(shortest_side)))
            image.load()
            if image.getexif().get(ORIENTATION_TAG, 1) != 1:
                ImageOps.exif_transpose(image, in_place=True)
            return _to_rgb(image)
    except Image.DecompressionBombError as error:
        raise UnreadableImage(f"more than {MOST_PIXELS:,} pixels") from error
    except UnidentifiedImageError as error:
        raise UnreadableImage("not a readable image format" if os.path.getsize(path) else "empty file") from error
    except DECODE_ERRORS as error:
        raise UnreadableImage(getattr(error, "strerror", None) or str(error)) from error


def load_square(path: Path | str, preprocessing: Preprocessing) -> Tensor:
    """(size, size, 3) in uint8, as timm's evaluation transform gives it: resize the shorter side, crop the centre."""
    size = preprocessing.size
    short = max(size, int(size / preprocessing.crop_share))
    image = decode(path, short * DRAFT_MARGIN)
    if max(image.size) > WIDEST_ASPECT * min(image.size):  # a thin strip would grow huge when resized whole
        left, top = (max(0, side - WIDEST_ASPECT * min(image.size)) // 2 for side in image.size)
        image = image.crop((left, top, image.width - left, image.height - top))
    width, height = (int(short * side / min(image.size)) for side in image.size)
    pixels = torch.from_numpy(np.array(image))
    if (width, height) != image.size:
        # torch's resampling follows PIL's to within one level, in a third of the time.
        mode = "bilinear" if preprocessing.interpolation == "bilinear" else "bicubic"
        resized = interpolate(pixels[None].permute(0, 3, 1, 2), (height, width), mode=mode, antialias=True)
        pixels = resized[0].permute(1, 2, 0)
    left, top = round((width - size) / 2), round((height - size) / 2)
    return pixels[top : top + size, left : left + size]


def typical_side(folder: Path, files: Sequence[str]) -> int:
    """The median shorter side of some images spread through the list."""
    sides = []
    for file in files[:: max(1, len(files) // 32)]:
        with suppress(*DECODE_ERRORS), _open(folder / file) as image:
            sides.append(min(image.size))
    return int(statistics.median(sides)) if sides else 224


def _open(path: Path | str) -> Image.Image:
    warnings.filterwarnings("ignore", module=r"PIL\.")
    return Image.open(path, formats=FORMATS)


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.mode == "RGB" and not image.has_transparency_data:
        return image
    if image.mode[0] in "IF":
        # PIL would clip deep images at 255, which turns most of them white.
        values = np.nan_to_num(np.asarray(image, dtype=np.float32))
        full = 65535 if image.mode[0] == "I" else next((top for top in (1, 255) if values.max() <= top), 65535)
        image = Image.fromarray((values * (255 / full)).round().clip(0, 255).astype(np.uint8))
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")
