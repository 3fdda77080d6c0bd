"""Whole images as 8-bit RGB. One that holds boxes is decoded once for all of them, whichever thread asks first."""

import os
import threading
from contextlib import suppress
from functools import cached_property, lru_cache
from pathlib import Path

import numpy as np
from PIL import Image

from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.decoders import read_pixels
from dmlp_cli.data.images.depth import to_8_bits
from dmlp_cli.data.images.sketch import sketch_of
from dmlp_cli.limits import cores
from dmlp_cli.specs import ValueRange

# No image has a longer side, so this is its full size.
LONGEST_SIDE = 1 << 16


def read_rgb(path: Path | str | bytes, shortest_side: float, value_range: ValueRange) -> Image.Image:
    pixels = read_pixels(path, round(shortest_side))
    return to_8_bits(pixels, value_range).convert("RGB") if isinstance(pixels, np.ndarray) else pixels


class Scene:
    def __init__(self, path: str, side: int, value_range: ValueRange, version: object) -> None:
        self._arguments, self._lock = (path, side, value_range), threading.Lock()
        self._image: Image.Image | None = None

    @property
    def image(self) -> Image.Image:
        with self._lock:
            self._image = self._image or read_rgb(*self._arguments)
        return self._image

    @cached_property
    def sketch(self) -> np.ndarray:
        return sketch_of(self.image)


_recent_scene = lru_cache(2 * cores())(Scene)


def scene_of(crop: Crop, shortest_side: float, value_range: ValueRange) -> Scene:
    """Fine enough that each of its boxes has `shortest_side` pixels a side, where the file does."""
    version = None
    with suppress(OSError):  # decoding names the cause
        version = (status := os.stat(crop.path)).st_mtime_ns, status.st_ctime_ns, status.st_ino
    return _recent_scene(crop.path, round(min(LONGEST_SIDE, shortest_side / crop.smallest)), value_range, version)
