"""A TIFF's first page as grey or RGB values, whatever its photometric interpretation, depth and bands."""

from typing import Any

import numpy as np
from PIL import Image

Array = np.ndarray[Any, Any]
PHOTOMETRIC_TAG, YCBCR_COEFFICIENTS_TAG, REFERENCE_BLACK_WHITE_TAG = 262, 529, 532
MINISWHITE, MINISBLACK, RGB, PALETTE, CMYK, YCBCR, CIELAB, ICCLAB = 0, 1, 2, 3, 5, 6, 8, 9
ASSOCIATED_ALPHA, UNASSOCIATED_ALPHA = 1, 2
OLD_JPEG, THUNDERSCAN, JPEGS = 6, 32809, (7, 33007, 34892)
BT_601 = (0.299, 0.587, 0.114)


def needs_pillow(page: Any) -> bool:
    """Pillow reads the fax codes of bilevel scans, and two old compressions, which tifffile does not."""
    return page.dtype is None or page.dtype.kind == "b" or page.compression in (OLD_JPEG, THUNDERSCAN)


def is_deep(page: Any) -> bool:
    """Whether black and white are left to the data set's range. Palettes, inks and Lab fix their own."""
    return page.dtype != np.uint8 and page.photometric not in (PALETTE, CMYK, YCBCR, CIELAB, ICCLAB)


def read_page(page: Any) -> Image.Image | Array:
    """An image, or deep values of (height, width, grey or RGB and perhaps alpha)."""
    if page.photometric == YCBCR and page.is_subsampled and page.compression not in JPEGS:
        return _read_subsampled(page)
    # Squeezing is off, so the axes are: separate planes, depth, height, width, interleaved samples.
    planes = page.asarray(squeeze=False, maxworkers=1)[:, 0]
    samples = np.moveaxis(planes, 0, -1).reshape(page.imagelength, page.imagewidth, -1)
    top = _full_scale(page)
    bands, opacity = _split_alpha(page, samples, top)
    colours = _colours(page, bands, top)
    if opacity is not None:
        opaque = 1 if colours.dtype.kind == "f" else np.iinfo(colours.dtype).max
        colours = np.dstack([colours, _as_type(opacity.astype(float) * opaque, colours.dtype)])
    return colours if is_deep(page) else Image.fromarray(colours[..., 0] if colours.shape[2] == 1 else colours)


def _read_subsampled(page: Any) -> Image.Image:
    """Outside JPEG only libtiff reads it. libtiff applies half of an orientation, its flips, and they are undone."""
    import imagecodecs

    page.parent.filehandle.seek(0)
    values = imagecodecs.tiff_decode(page.parent.filehandle.read(), asrgb=True)[..., :3]
    flipped_axes = [(), (1,), (0, 1), (0,)][(page.tags.valueof("Orientation", 1) - 1) % 4]
    return Image.fromarray(np.flip(values, flipped_axes))


def _full_scale(page: Any) -> int:
    if page.dtype.kind != "u":
        return 1 if page.dtype.kind == "f" else int(np.iinfo(page.dtype).max)
    # tifffile stretches samples of unequal widths, such as 5-6-5, over the whole type.
    return 2**page.bitspersample - 1 if isinstance(page.bitspersample, int) else int(np.iinfo(page.dtype).max)


def _split_alpha(page: Any, samples: Array, top: int) -> tuple[Array, Array | None]:
    """The other bands, no longer premultiplied, and the opacity from 0 to 1."""
    count, extras = samples.shape[2], page.extrasamples
    if not extras and (page.photometric, count, top) == (RGB, 4, 255):  # some programs leave the tag out
        extras = (UNASSOCIATED_ALPHA,)
    for at, kind in enumerate(extras, count - len(extras)):
        if at > 0 and kind in (ASSOCIATED_ALPHA, UNASSOCIATED_ALPHA):
            bands, opacity = np.delete(samples, at, 2), (samples[..., at : at + 1] / np.float32(top)).clip(0, 1)
            if kind == ASSOCIATED_ALPHA:
                bands = _as_type(bands / np.where(opacity > 0, opacity, 1), samples.dtype)
            return bands, opacity
    return samples, None


def _colours(page: Any, bands: Array, top: int) -> Array:
    model = page.tags.valueof(PHOTOMETRIC_TAG, MINISBLACK)
    if model == PALETTE:
        shift = 8 if page.colormap.max() > 255 else 0  # some programs write 8-bit entries
        return (page.colormap.T >> shift).astype(np.uint8)[bands[..., 0]]
    if model == CMYK:
        paper = 1 - bands[..., :4] / np.float32(top)
        return _as_type(255 * paper[..., :3] * (paper[..., 3:] if paper.shape[2] == 4 else 1), np.uint8)
    colours = bands[..., : 3 if bands.shape[2] >= 3 else 1]
    if model == MINISWHITE:
        colours = ~colours if colours.dtype.kind == "i" else top - colours
    if is_deep(page):
        return colours
    if colours.shape[2] == 3 and model in (CIELAB, ICCLAB):
        return _from_lab(colours, is_signed=model == CIELAB)
    # The JPEG decoder has already converted interleaved YCbCr.
    if colours.shape[2] == 3 and model == YCBCR and not (page.compression in JPEGS and page.planarconfig == 1):
        return _from_ycbcr(page, colours, top)
    return colours if top == 255 else _as_type(colours * np.float32(255 / top), np.uint8)


def _from_lab(values: Array, is_signed: bool) -> Array:
    lab = (values >> 8 * (values.itemsize - 1)).astype(np.uint8)
    lab[..., 1:] ^= 0 if is_signed else 128
    return np.asarray(Image.frombytes("LAB", lab.shape[1::-1], lab.tobytes()).convert("RGB"))


def _from_ycbcr(page: Any, values: Array, top: int) -> Array:
    """TIFF 6.0, sections 20 and 21."""
    red, green, blue = _rationals(page, YCBCR_COEFFICIENTS_TAG, BT_601)
    middle = (top + 1) // 2
    black, white = _rationals(page, REFERENCE_BLACK_WHITE_TAG, (0, top, middle, top, middle, top)).reshape(3, 2).T
    y, cb, cr = np.moveaxis((values - black) * (np.array([255, 127, 127], np.float32) / (white - black)), 2, 0)
    r, b = y + cr * (2 - 2 * red), y + cb * (2 - 2 * blue)
    return _as_type(np.dstack([r, (y - red * r - blue * b) / green, b]), np.uint8)


def _rationals(page: Any, tag: int, default: tuple[float, ...]) -> Array:
    pairs = page.tags.valueof(tag)
    return np.array(np.divide(pairs[::2], pairs[1::2]) if pairs else default, np.float32)


def _as_type(values: Array, dtype: Any) -> Array:
    if np.dtype(dtype).kind != "f":
        values = values.round().clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    return values.astype(dtype)
