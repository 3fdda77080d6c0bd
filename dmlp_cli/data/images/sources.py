"""Where a data set's images come from: files in a folder, shards that a reader plugin opens, or boxes."""

import os
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path

from dmlp_cli import registry
from dmlp_cli.data import lfs
from dmlp_cli.data.images.crops import Crop, Region
from dmlp_cli.data.images.masks import find_masks
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.errors import DmlpError
from dmlp_cli.specs import Shard

CLUTTER = frozenset(["__MACOSX", "@eaDir", "__pycache__", "$RECYCLE.BIN"])
Stamp = tuple[int, int, int]
"""A file's size, and when it was last written and last changed in any way. While these stay, so does its content."""
MISSING = (0, 0, 0)
Encoded = str | bytes | Crop
"""An image file's path, its content, or a part of it."""


@dataclass(frozen=True)
class Folder:
    place: Path

    @cached_property
    def every_file(self) -> list[str]:
        """Sorted paths, relative to the folder. Hidden files and folders are passed over."""
        if not self.place.is_dir():
            raise DmlpError(f"There is no folder {self.place}. Check the path.")
        return sorted(_walk(str(self.place), "", frozenset()))

    @property
    def absolute(self) -> Path:
        return self.place.resolve()

    @cached_property
    def masks(self) -> set[str]:
        return find_masks(list(filter(has_image_suffix, self.every_file)))

    @cached_property
    def files(self) -> list[str]:
        """The images, without their masks."""
        if not (found := [file for file in self.every_file if has_image_suffix(file) and file not in self.masks]):
            raise DmlpError(f"{self.place} holds no images (.jpg, .png, .webp, .tif and the like). Check the path.")
        return found

    def __getitem__(self, file: str) -> str:
        return os.path.join(self.place, file)

    def has(self, file: str) -> bool:
        return os.path.isfile(self[file])

    def stamps(self, files: Sequence[str]) -> list[Stamp]:
        prefix = f"{self.place}/"
        return [_stamp(prefix + file) if file else MISSING for file in files]

    def sizes(self, files: Sequence[str]) -> list[int | None]:
        return [None if stamp == MISSING else stamp[0] for stamp in self.stamps(files)]

    def reading_order(self, files: Sequence[str]) -> Sequence[int]:
        return range(len(files))


@dataclass(frozen=True)
class Shards:
    place: Path
    shards: dict[str, Shard]
    """By path inside `folder`."""

    @property
    def folder(self) -> Path:
        return self.place if self.place.is_dir() else self.place.parent

    @property
    def absolute(self) -> Path:
        """A shard in the Hub's cache is a link to a blob, which has neither its name nor its suffix."""
        return self.place.resolve() if self.place.is_dir() else self.folder.resolve() / self.place.name

    @cached_property
    def rows(self) -> dict[str, tuple[str, int]]:
        """Each image's shard and row. One with no name, or a name already taken, is called after those."""
        found: dict[str, tuple[str, int]] = {}
        for path, shard in self.shards.items():
            for row, name in enumerate(shard.names):
                is_usable = name and name not in found and not os.path.isabs(name) and ".." not in name.split("/")
                found[name if is_usable else f"{os.path.splitext(path)[0]}/{row}"] = (path, row)
        return found

    @cached_property
    def files(self) -> list[str]:
        if not self.rows:
            raise DmlpError(f"{self.place} holds no rows. Check the path.")
        return list(self.rows)

    def __getitem__(self, file: str) -> bytes:
        if file not in self.rows:
            return b""
        path, row = self.rows[file]
        return self.shards[path].read(row)

    def has(self, file: str) -> bool:
        return file in self.rows

    def stamps(self, files: Sequence[str]) -> list[Stamp]:
        of_shard = {path: _stamp(f"{self.folder}/{path}") for path in self.shards}
        return [of_shard[self.rows[file][0]] if file in self.rows else MISSING for file in files]

    def sizes(self, files: Sequence[str]) -> list[int | None]:
        """Each shard's mean, since an image's own size is known only by reading it."""
        stamps = zip(files, self.stamps(files), strict=True)
        return [
            None if stamp == MISSING else stamp[0] // len(self.shards[self.rows[file][0]].names)
            for file, stamp in stamps
        ]

    def reading_order(self, files: Sequence[str]) -> Sequence[int]:
        """Positions in `files`, in the order that is quickest to read."""
        return sorted(range(len(files)), key=lambda at: self.rows.get(files[at], ("", 0)))


@dataclass(frozen=True)
class Boxes:
    """Boxes on the images of a folder. Each file is a `Region` as text."""

    place: Path
    files: list[str]

    @property
    def absolute(self) -> Path:
        return self.place.resolve()

    @cached_property
    def _scenes(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for file in self.files:
            found[_image_of(file)].append(file)
        return dict(found)

    @cached_property
    def _smallest(self) -> dict[str, float]:
        return {}

    def __getitem__(self, file: str) -> Crop | bytes:
        if not (region := Region.parse(file)):
            return b""
        if region.image not in self._smallest:
            sides = (min(each.right - each.left, each.bottom - each.top) for each in self._beside(region))
            self._smallest[region.image] = min(sides, default=1)
        return Crop(os.path.join(self.place, region.image), region, self._smallest[region.image])

    def in_scene(self, file: str) -> Crop | bytes:
        crop = self[file]
        return crop._replace(others=tuple(self._beside(crop.region))) if isinstance(crop, Crop) else crop

    def has(self, file: str) -> bool:
        return os.path.isfile(os.path.join(self.place, _image_of(file)))

    def stamps(self, files: Sequence[str]) -> list[Stamp]:
        of_image = cache(lambda image: _stamp(f"{self.place}/{image}") if image else MISSING)
        return list(map(of_image, map(_image_of, files)))

    def sizes(self, files: Sequence[str]) -> list[int | None]:
        """Each box's share of its image's."""
        stamps = zip(map(_image_of, files), self.stamps(files), strict=True)
        return [None if stamp == MISSING else stamp[0] // len(self._scenes.get(image, " ")) for image, stamp in stamps]

    def reading_order(self, files: Sequence[str]) -> Sequence[int]:
        return sorted(range(len(files)), key=lambda at: _image_of(files[at]))

    def _beside(self, region: Region) -> list[Region]:
        found = map(Region.parse, self._scenes.get(region.image, ()))
        return [each for each in found if each and not each.why_unusable]


Images = Folder | Shards | Boxes


def _image_of(file: str) -> str:
    return file.rpartition("#")[0]


def open_images(place: Path) -> Folder | Shards:
    """A reader plugin's shards, if `place` is one or holds some. Otherwise a folder of image files."""
    folder, readers = Folder(place), registry.offers("reader")
    suffixes = tuple(suffix for offer in readers for suffix in offer.spec.suffixes)
    inside, names = (place.parent, [place.name]) if place.is_file() else (place, folder.every_file)
    shards = {}
    for name in [name for name in names if name.endswith(suffixes)]:
        lfs.refuse_pointer(inside / name)
        opened = (offer.load()(inside / name) for offer in readers if name.endswith(offer.spec.suffixes))
        if (shard := next((each for each in opened if each is not None), None)) is not None:
            shards[name] = shard
    if place.is_file() and not shards:
        raise DmlpError(f"{place} is not a folder of images, nor a file that holds them. Check the path.")
    return Shards(place, shards) if shards else folder


def _walk(place: str, prefix: str, above: frozenset[str]) -> list[str]:
    if (real := os.path.realpath(place)) in above:  # a link back up the tree
        return []
    found = []
    for entry in os.scandir(place):
        if (name := entry.name)[0] == "." or name in CLUTTER:
            continue
        if entry.is_dir():
            found += _walk(entry.path, f"{prefix}{name}/", above | {real})
        else:
            found.append(prefix + name)
    return found


def _stamp(path: str) -> Stamp:
    try:
        status = os.stat(path)
    except OSError:
        return MISSING
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns
