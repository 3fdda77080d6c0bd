"""Segmentation masks that lie beside their images. A name alone makes no mask: its image must be there too."""

import re
from collections.abc import Sequence

MASK_WORDS = ("mask", "seg", "gt", "label", "trimap", "truth", "annotation")
MASK_ENDING = re.compile(r"[-_. ](?:masks?|seg|segmentation|gt|label|trimap)(?:[-_ ]?\d+)?$")
MASK_FOLDER = re.compile(
    r"(?:.*[-_ ])?(?:masks?|seg|segmentations?|gt|ground[-_ ]?truths?|annotations?|labels?|trimaps?)"
    r"|segmentation(?:class|object)"
)
# Beside any other name, such as `no_mask`, a folder called `mask` is a class.
IMAGE_FOLDER = re.compile(r"(?:.*[-_ ]|jpeg)?(?:images?|imgs?|photos|rgb)")
SPLIT_FOLDER = re.compile(r"train|test|val|valid|validation")


def find_masks(files: Sequence[str]) -> set[str]:
    text = "\n".join(files).lower()
    if not any(word in text for word in MASK_WORDS):
        return set()
    folders: dict[str, list[str]] = {}
    for file in files:
        folders.setdefault(file.rpartition("/")[0].lower(), []).append(file)
    stems = {folder: list(map(_stem, inside)) for folder, inside in folders.items()}
    # The images of `a/masks/b` are in `a/b` or `a/images/b`, or as in MVTec AD in `a/test/b`.
    beside: dict[str, set[str]] = {folder: set(own) for folder, own in stems.items()}
    in_splits: dict[str, set[str]] = {}
    for folder, own in stems.items():
        for pattern, found in ((IMAGE_FOLDER, beside), (SPLIT_FOLDER, in_splits)):
            for place in _without_part(folder, pattern):
                found.setdefault(place, set()).update(own)
    masks: set[str] = set()
    for folder, inside in folders.items():
        own_stems, bare = set(stems[folder]), [MASK_ENDING.sub("", stem) for stem in stems[folder]]
        names = list(zip(stems[folder], bare, strict=True))
        masks.update(file for file, (stem, image) in zip(inside, names, strict=True) if stem != image in own_stems)
        for place in _without_part(folder, MASK_FOLDER):
            near, far = beside.get(place, ()), in_splits.get(place, ())
            paired = sum(stem in near or image in near or stem != image in far for stem, image in names)
            masks.update(inside if 2 * paired > len(inside) else ())
    return masks


def _without_part(folder: str, pattern: re.Pattern[str]) -> list[str]:
    parts = folder.split("/")
    return ["/".join(parts[:at] + parts[at + 1 :]) for at, part in enumerate(parts) if pattern.fullmatch(part)]


def _stem(file: str) -> str:
    return file[file.rfind("/") + 1 : file.rfind(".")].lower()
