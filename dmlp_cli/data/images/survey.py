"""What a sample of a data set's images says about how to read them all."""

import statistics
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

from dmlp_cli.data import lfs
from dmlp_cli.data.images import depth
from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.decoders import UnreadableImage, read_if_deep, read_size
from dmlp_cli.data.images.sources import Boxes, Folder, Images
from dmlp_cli.data.suffixes import IMAGE_SUFFIXES
from dmlp_cli.errors import DmlpError
from dmlp_cli.limits import cores
from dmlp_cli.specs import ValueRange

SIDES_SAMPLED, RANGES_SAMPLED = 32, 64
USUAL_SIDE = 224
# Boxes are many and mostly small, so encoders take them as they do tiny images.
SIDE_OF_BOXES = 32
NEVER_DEEP = tuple(set(IMAGE_SUFFIXES) - {".png", ".tif", ".tiff", ".pgm"})


def typical_side(folder: Images, files: Sequence[str]) -> int:
    """The median shorter side."""
    if isinstance(folder, Boxes):
        return SIDE_OF_BOXES
    sides = []
    for path in _spread(folder, files, SIDES_SAMPLED):
        with suppress(UnreadableImage):
            sides.append(min(read_size(path)))
    return int(statistics.median(sides)) if sides else USUAL_SIDE


def value_range(folder: Images, files: Sequence[str]) -> ValueRange:
    """One range for all the deep images, so that a darker one stays darker."""

    def extent(path: str | bytes) -> tuple[float, float] | None:
        with suppress(UnreadableImage):
            if (values := read_if_deep(path)) is not None:
                return depth.extent(values)
        return None

    sample = _spread(folder, [file for file in files if not file.lower().endswith(NEVER_DEEP)], RANGES_SAMPLED)
    with ThreadPoolExecutor(cores()) as pool:
        extents = [found for found in pool.map(extent, sample) if found]
    return depth.common_range(extents) if extents else "own"


def lfs_pointers(images: Images, files: Sequence[str], sizes: Sequence[int | None] | None = None) -> dict[int, str]:
    """A reason to skip each file that is a Git LFS pointer, by its position. If most are, the data is unusable."""
    if not isinstance(images, Folder):
        return {}
    small = (at for at, size in enumerate(sizes or images.sizes(files)) if size and size <= lfs.MOST_BYTES)
    found = [at for at in small if lfs.is_pointer(images.place / files[at])]
    if 2 * len(found) > sum(map(bool, files)):
        raise DmlpError(
            f"{len(found):,} of the {len(files):,} images in {images.place}, such as {files[found[0]]!r}, are Git LFS "
            f"pointers, whose content has not been downloaded. {lfs.REMEDY}"
        )
    return dict.fromkeys(found, "a Git LFS pointer; run git lfs pull")


def _spread(folder: Images, files: Sequence[str], count: int) -> Iterator[str | bytes]:
    sample = (folder[file] for file in files[:: max(1, len(files) // count)])
    return (each.path if isinstance(each, Crop) else each for each in sample)
