"""A tiny copy of the whole picture, taken while decoding. Copies and blank images are known by it."""

import numpy as np
from PIL import Image
from torch import Tensor

SIDE = 24
# A JPEG that is reduced further than this while decoding gives another sketch.
LEAST_DECODED = 5 * SIDE
SKETCH_BYTES = 3 * SIDE**2 + 1


def sketch_of(image: Image.Image) -> np.ndarray:
    """Its RGB pixels, and then the range of the image's own green, which shows detail too fine for them."""
    low, high = image.getchannel("G").getextrema()
    small = image.resize((SIDE, SIDE), Image.Resampling.BILINEAR, reducing_gap=3)
    return np.frombuffer(small.tobytes() + bytes([high - low]), np.uint8)  # type: ignore[operator,list-item]


def pixels_of(sketches: Tensor) -> Tensor:
    """(rows, 3, SIDE, SIDE), from 0 to 255."""
    return sketches[:, :-1].float().unflatten(1, (SIDE, SIDE, 3)).permute(0, 3, 1, 2)


def full_range_of(sketches: Tensor) -> Tensor:
    return sketches[:, -1].float()
