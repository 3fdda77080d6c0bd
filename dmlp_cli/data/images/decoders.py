"""An image file's upright pixels, from whichever library reads its format without loss."""

import io
import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
from PIL import Image, JpegImagePlugin, PngImagePlugin, UnidentifiedImageError

from dmlp_cli.data.images import tiff

MOST_PIXELS = 250_000_000
# No format whose decoder runs another program, as EPS does.
OTHER_FORMATS = ("WEBP", "GIF", "BMP", "TIFF", "PPM", "AVIF")
PNG_START = b"\x89PNG"
TIFF_STARTS = (b"II*\0", b"MM\0*", b"II+\0", b"MM\0+")
HEIF_BRANDS = (b"hei", b"hev", b"mif1", b"msf1")
NEEDS_HEIC = "HEIC needs another package: pip install pillow-heif"
ORIENTATION_TAG = 0x0112
# For each EXIF orientation: whether to swap the axes, then to flip top to bottom, and left to right.
TURNS = {2: (0, 0, 1), 3: (0, 1, 1), 4: (0, 1, 0), 5: (1, 0, 0), 6: (1, 0, 1), 7: (1, 1, 1), 8: (1, 1, 0)}
Deep = np.ndarray[Any, Any]
"""(height, width, channels), of more than 8 bits or with a sign."""


class UnreadableImage(Exception):
    """Its message is the reason."""


class _Jpeg(JpegImagePlugin.JpegImageFile):
    def _read_dpi_from_exif(self) -> None:
        """Nothing needs the resolution, and Pillow refuses the whole image if its tag is odd."""


def read_pixels(path: Path | str | bytes, shortest_side: int | None = None) -> Image.Image | Deep:
    """RGB with no metadata, or deep values. A JPEG is reduced while decoding, to no less than `shortest_side`."""
    with _reading(path) as (file, start):
        pixels, orientation = _decode(file, start, shortest_side)
        if isinstance(orientation, int) and orientation in TURNS:
            pixels = _upright(pixels, *TURNS[orientation])
        return pixels if isinstance(pixels, np.ndarray) else _to_rgb(pixels)


def read_size(path: Path | str | bytes) -> tuple[int, ...]:
    """Width and height, from the header alone where Pillow reads it."""
    with suppress(UnreadableImage), _reading(path) as (file, start):
        return _open(file, start).size
    pixels = read_pixels(path)
    return pixels.shape[1::-1] if isinstance(pixels, np.ndarray) else pixels.size


def read_orientation(path: Path | str) -> int:
    """EXIF's number, from the header alone. 1 is upright."""
    with suppress(UnreadableImage), _reading(path) as (file, start):
        return int(_open(file, start).getexif().get(ORIENTATION_TAG, 1))
    return 1


def read_upright_size(path: Path | str) -> tuple[int, int]:
    width, height = read_size(path)
    return (height, width) if TURNS.get(read_orientation(path), (0,))[0] else (width, height)


def suffix_of(content: bytes) -> str:
    """For an image that has no file name."""
    with suppress(UnreadableImage), _reading(content) as (file, start):
        if _is_heif(start):
            return ".heic"
        return (
            ".tif" if start.startswith(TIFF_STARTS) else f".{_open(file, start).format}".lower().replace("jpeg", "jpg")
        )
    return ".jpg"


def read_if_deep(path: Path | str | bytes) -> Deep | None:
    """An 8-bit PNG or TIFF is known by its header, and is not decoded."""
    with _reading(path) as (file, start):
        if start.startswith(TIFF_STARTS):
            return np.asarray(found[0]) if (found := _decode_tiff(file, only_deep=True)) else None
        is_deep = _is_deep_png(start) or _open(file, start).mode[0] in "IF"
    return np.asarray(read_pixels(path)) if is_deep else None


@contextmanager
def _reading(path: Path | str | bytes) -> Iterator[tuple[BinaryIO, bytes]]:
    """The file and its first bytes. Given a path, Pillow would scramble an uncompressed TIFF that is rotated."""
    try:
        with io.BufferedReader(io.BytesIO(path)) if isinstance(path, bytes) else open(path, "rb") as file:
            yield file, file.peek(64)[:64]
    except UnidentifiedImageError as error:
        size = len(path) if isinstance(path, bytes) else os.path.getsize(path)
        raise UnreadableImage("not a readable image format" if size else "empty file") from error
    except Exception as error:  # on a damaged file, a decoder may raise anything
        raise UnreadableImage(getattr(error, "strerror", None) or str(error) or type(error).__name__) from error


def _open(file: BinaryIO, start: bytes) -> Image.Image:
    file.seek(0)
    # Image.open would hold the two commonest formats to Pillow's lower, process-wide limit on pixels.
    if start.startswith(b"\xff\xd8\xff"):
        return _Jpeg(file)
    if start.startswith(PNG_START):
        return PngImagePlugin.PngImageFile(file)
    return Image.open(file, formats=OTHER_FORMATS)


def _decode(file: BinaryIO, start: bytes, shortest_side: int | None) -> tuple[Image.Image | Deep, object]:
    """The pixels as stored, and their EXIF orientation."""
    if _is_heif(start):
        return _decode_heif(file), None
    if start.startswith(TIFF_STARTS) and (found := _decode_tiff(file)):
        return found
    image = _open(file, start)
    _check_size(*image.size)
    if shortest_side:
        image.draft(None, (shortest_side, shortest_side))
    image.load()
    orientation = None
    with suppress(Exception):  # odd metadata must not cost good pixels
        orientation = image.getexif().get(ORIENTATION_TAG)
    if image.mode[0] in "IF":
        return np.atleast_3d(np.asarray(image)), orientation
    if _is_deep_png(start):  # Pillow keeps only the high byte of 16-bit colour
        import imagecodecs

        file.seek(0)
        return imagecodecs.png_decode(file.read()), orientation
    return image, orientation


def _is_heif(start: bytes) -> bool:
    """Videos have the same container, and so has AVIF, which Pillow reads."""
    return start[4:8] == b"ftyp" and b"avi" not in start and any(brand in start for brand in HEIF_BRANDS)


def _is_deep_png(start: bytes) -> bool:
    return start.startswith(PNG_START) and start[24:25] == bytes([16])


def _to_rgb(image: Image.Image) -> Image.Image:
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    # A copy even of RGB: a format's own class keeps its file, and may read it or `info` again.
    plain = image.convert("RGB")
    plain.info = {}
    return plain


def _decode_heif(file: BinaryIO) -> Image.Image:
    try:
        import pillow_heif
    except ImportError as error:
        raise UnreadableImage(NEEDS_HEIC) from error
    image = pillow_heif.open_heif(file)
    _check_size(*image.size)
    return Image.frombytes(image.mode, image.size, image.data, "raw", image.mode, image.stride)


def _decode_tiff(file: BinaryIO, only_deep: bool = False) -> tuple[Image.Image | Deep, object] | None:
    """None for the layouts that are left to Pillow."""
    import tifffile

    with tifffile.TiffFile(file) as opened:
        page = opened.pages.first
        if tiff.needs_pillow(page) or (only_deep and not tiff.is_deep(page)):
            return None
        _check_size(page.imagewidth * page.imagedepth, page.imagelength * -(-page.samplesperpixel // 4))
        return tiff.read_page(page), page.tags.valueof(ORIENTATION_TAG)


def _check_size(width: int, height: int) -> None:
    if width * height > MOST_PIXELS:
        raise UnreadableImage(f"more than {MOST_PIXELS:,} pixels")


def _upright(pixels: Image.Image | Deep, swap: int, flip_down: int, flip_across: int) -> Image.Image | Deep:
    if isinstance(pixels, np.ndarray):
        return (pixels.swapaxes(0, 1) if swap else pixels)[:: 1 - 2 * flip_down, :: 1 - 2 * flip_across]
    moves = (Image.Transpose.TRANSPOSE, Image.Transpose.FLIP_TOP_BOTTOM, Image.Transpose.FLIP_LEFT_RIGHT)
    for move, wanted in zip(moves, (swap, flip_down, flip_across), strict=True):
        pixels = pixels.transpose(move) if wanted else pixels
    return pixels
