"""What a sample of a data set's images says about how to read them all."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dmlp_cli.data.images import depth
from dmlp_cli.data.images.decoders import UnreadableImage, read_if_deep, read_size
from dmlp_cli.data.images.sources import Encoded, Images
from dmlp_cli.data.suffixes import IMAGE_SUFFIXES
from dmlp_cli.limits import cores
from dmlp_cli.specs import ValueRange

SIDES_SAMPLED, RANGES_SAMPLED = 32, 64
USUAL_SIDE = 224
NEVER_DEEP = tuple(set(IMAGE_SUFFIXES) - {".png", ".tif", ".tiff", ".pgm"})


def typical_side(folder: Images, files: Sequence[str]) -> int:
    """The median shorter side."""
    sides = []
    for path in _spread(folder, files, SIDES_SAMPLED):
        with suppress(UnreadableImage):
            sides.append(min(read_size(path)))
    return int(statistics.median(sides)) if sides else USUAL_SIDE


def value_range(folder: Images, files: Sequence[str]) -> ValueRange:
    """One range for all the deep images, so that a darker one stays darker."""

    def extent(path: Encoded) -> tuple[float, float] | None:
        with suppress(UnreadableImage):
            if (values := read_if_deep(path)) is not None:
                return depth.extent(values)
        return None

    sample = _spread(folder, [file for file in files if not file.lower().endswith(NEVER_DEEP)], RANGES_SAMPLED)
    with ThreadPoolExecutor(cores()) as pool:
        extents = [found for found in pool.map(extent, sample) if found]
    return depth.common_range(extents) if extents else "own"


def _spread(folder: Images, files: Sequence[str], count: int) -> Iterator[Encoded]:
    return (folder[file] for file in files[:: max(1, len(files) // count)])
