"""A box as an image: the part of its scene that it covers."""

import re
from typing import NamedTuple

from PIL import Image

from dmlp_cli.data.images.decoders import TURNS, read_orientation

KEY = re.compile(r"(.*)#(\d+)@(-?[\d.]+),(-?[\d.]+),(-?[\d.]+),(-?[\d.]+),(wide|tall|)", re.DOTALL)
# On each side, as a share of the box. Some context tells classes apart, and forgives a tight box.
MARGIN = 0.1
# Of the image. Tools round and clip differently, so a box may stick out this far.
SLACK = 0.02
EMPTY, OUTSIDE = "the box is empty", "the box lies outside its image"
type Edges = tuple[float, float, float, float]


class Region(NamedTuple):
    """As text, it is a row's file, so later commands need no annotation file to find its pixels."""

    image: str
    place: int
    """Among its image's boxes."""
    left: float
    """The four edges are shares of the image's sides."""
    top: float
    right: float
    bottom: float
    shape: str
    """`wide` or `tall`, if the annotation gives the image's size."""

    @classmethod
    def parse(cls, file: str) -> Region | None:
        if not (found := KEY.fullmatch(file)):
            return None
        image, place, left, top, right, bottom, shape = found.groups()
        return cls(image, int(place), float(left), float(top), float(right), float(bottom), shape)

    def __str__(self) -> str:
        return f"{self.id}@{self.left:.6f},{self.top:.6f},{self.right:.6f},{self.bottom:.6f},{self.shape}"

    @property
    def id(self) -> str:
        return f"{self.image}#{self.place}"

    @property
    def edges(self) -> Edges:
        return self.left, self.top, self.right, self.bottom

    @property
    def why_unusable(self) -> str:
        if self.right <= self.left or self.bottom <= self.top:
            return EMPTY
        return OUTSIDE if min(self.right, self.bottom) <= 0 or max(self.left, self.top) >= 1 else ""


class Crop(NamedTuple):
    path: str
    region: Region
    smallest: float
    """The shortest side of any box in the scene, as a share. The scene is decoded once, finely enough for all."""
    others: tuple[Region, ...] | None = None
    """For a picture of the whole scene: its other boxes."""

    def pixels_in(
        self, scene: Image.Image, margin: float = 0, region: Region | None = None
    ) -> tuple[int, int, int, int]:
        """The edges in the upright scene, at least a pixel apart."""
        left, top, right, bottom, shape = (region or self.region)[2:]
        # Sides that are given the other way round mean that the box was drawn without the EXIF orientation.
        if shape == ("tall" if scene.width > scene.height else "wide"):
            swap, flip_down, flip_across = TURNS.get(read_orientation(self.path), (0, 0, 0))
            if swap:
                left, right, top, bottom = *_flipped(top, bottom, flip_across), *_flipped(left, right, flip_down)
        (left, right), (top, bottom) = _span(left, right, margin, scene.width), _span(top, bottom, margin, scene.height)
        return left, top, right, bottom


def _flipped(low: float, high: float, is_flipped: int) -> tuple[float, float]:
    return (1 - high, 1 - low) if is_flipped else (low, high)


def _span(low: float, high: float, margin: float, side: int) -> tuple[int, int]:
    extra = margin * (high - low)
    start = min(side - 1, max(0, round((low - extra) * side)))
    return start, min(side, max(start + 1, round((high + extra) * side)))
