"""Deep images, of 10 to 32 bits, signed or float: which of their values become black and white."""

from collections.abc import Sequence

import numpy as np
from PIL import Image

from dmlp_cli.data.images.decoders import Deep
from dmlp_cli.specs import ValueRange

VALUES_SAMPLED = 1 << 14
# Hot pixels, and the odd overexposed image, are clipped rather than left to set the range.
PIXEL_TAIL, IMAGE_TAIL = 0.001, 0.05
# Values that fill this share of a bit depth get all of it, so that two parts of one data set agree.
LEAST_SHARE_OF_DEPTH = 0.25


def extent(values: Deep) -> tuple[float, float]:
    """The lowest and the highest usual value in one image."""
    stride = max(1, int((values.size / VALUES_SAMPLED) ** 0.5))
    sample = _colours(values)[::stride, ::stride].astype(np.float64).ravel()
    sample = sample[np.isfinite(sample)]
    if not len(sample):
        return 0, 0
    # Maps and scans mark "no data" by one value far below the others, such as -9999.
    rest = sample[sample > sample.min()]
    if sample.min() < 0 and len(rest) and rest.min() - sample.min() > 2 * np.ptp(rest) > 0:
        sample = rest
    low, high = np.quantile(sample, [PIXEL_TAIL, 1 - PIXEL_TAIL])
    return (float(low), float(high)) if high > low else (float(sample.min()), float(sample.max()))


def common_range(extents: Sequence[tuple[float, float]]) -> tuple[float, float]:
    lows, highs = zip(*extents, strict=True)
    low = float(np.quantile(lows, IMAGE_TAIL, method="lower"))
    high = float(np.quantile(highs, 1 - IMAGE_TAIL, method="higher"))
    for top in (1, *(2**bits - 1 for bits in range(8, 17))):
        if low >= 0 and high <= top and (high - low >= LEAST_SHARE_OF_DEPTH * top or low == high):
            return 0, top
    return (low, high) if high > low else (low - abs(low), high + abs(high))


def to_8_bits(values: Deep, value_range: ValueRange) -> Image.Image:
    colours = _colours(values)
    if value_range == "own" or (value_range != "type" and _is_on_another_scale(colours, value_range)):
        value_range = common_range([extent(values)])
    elif value_range == "type":
        tops = (1, 255) if values.dtype.kind == "f" else ()
        value_range = (0, next((top for top in tops if np.nan_to_num(colours).max() <= top), 65535))
    low, high = value_range
    levels = (np.nan_to_num(colours.astype(np.float64), nan=low).clip(low, high) - low) * (255 / (high - low))
    if colours.shape != values.shape:
        opacity = (values[..., -1:] / (1 if values.dtype.kind == "f" else np.iinfo(values.dtype).max)).clip(0, 1)
        levels = levels * opacity + 255 * (1 - opacity)
    grey_or_rgb = levels.round().astype(np.uint8)
    return Image.fromarray(grey_or_rgb if colours.shape[2] == 3 else grey_or_rgb[..., 0])


def _is_on_another_scale(colours: Deep, value_range: tuple[float, float]) -> bool:
    """Floats from 0 to 1 among images of whole numbers would all be black, and the reverse white."""
    if colours.dtype.kind != "f":
        return value_range == (0, 1)
    return value_range[0] == 0 and value_range[1] >= 255 and np.nan_to_num(colours).max() <= 1


def _colours(values: Deep) -> Deep:
    """Without the alpha channel."""
    return values[..., : 3 if values.shape[2] >= 3 else 1]
