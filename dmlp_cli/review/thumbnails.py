"""Images as JPEGs for the page."""

import base64
import io
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor

from PIL import Image

from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.sources import Encoded, Images
from dmlp_cli.data.images.squares import decode
from dmlp_cli.data.images.survey import value_range
from dmlp_cli.errors import some_of
from dmlp_cli.limits import cores
from dmlp_cli.progress import Reporter
from dmlp_cli.review.box_views import view_of
from dmlp_cli.specs import ValueRange

LARGEST_SIDE, SMALLEST_SIDE = 320, 32
MOST_BYTES = 14_000_000
# What a pixel of a busy photo takes at this quality, once it is text.
QUALITY_IN_A_FILE, BYTES_PER_PIXEL = 70, 0.3
QUALITY, QUALITY_OF_SMALL = 88, 92
# A photo's, as a share of its longer one.
SHORTER_SIDE = 0.75


def thumbnails(folder: Images, files: Sequence[str], reporter: Reporter) -> list[str]:
    """A data URL for each file, smaller when they are many. Blank if it is unreadable or the page is full."""
    side = max(SMALLEST_SIDE, min(LARGEST_SIDE, int((MOST_BYTES / BYTES_PER_PIXEL / max(1, len(files))) ** 0.5)))
    order = folder.reading_order(files)
    levels = value_range(folder, [files[at] for at in order])
    with ThreadPoolExecutor(cores()) as pool:
        made = dict(zip(order, pool.map(lambda at: _thumbnail(folder[files[at]], side, levels), order), strict=True))
    urls = [made[at] for at in range(len(files))]
    if failed := [file for file, url in zip(files, urls, strict=True) if file and not url]:
        reporter.warn(f"The page has no picture of {some_of(failed)}, which could not be read or made small.")
    size = 0
    return [url if (size := size + len(url)) <= MOST_BYTES else "" for url in urls]


def _thumbnail(path: Encoded, side: int, levels: ValueRange) -> str:
    content = as_jpeg(path, side, levels, QUALITY_IN_A_FILE)
    return f"data:image/jpeg;base64,{base64.b64encode(content).decode()}" if content else ""


def as_jpeg(path: Encoded, side: int, levels: ValueRange, quality: int = QUALITY) -> bytes:
    """At most `side` pixels on its longer side. Empty if it is unreadable."""
    encoded = io.BytesIO()
    try:
        image = view_of(path, side, levels) if isinstance(path, Crop) else decode(path, SHORTER_SIDE * side, levels)
        image.thumbnail((side, side))
        # Only the pixels are copied, since comments in the original must not travel with the page.
        image = Image.frombytes(image.mode, image.size, image.tobytes())
        # The page enlarges a small image, and its artefacts with it.
        image.save(encoded, "JPEG", quality=QUALITY_OF_SMALL if 2 * max(image.size) <= side else quality)
    except Exception:  # one odd image must not cost the page
        return b""
    return encoded.getvalue()
