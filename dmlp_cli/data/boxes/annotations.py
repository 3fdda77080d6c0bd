"""What the host and a reader of annotation files exchange."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from dmlp_cli.data import lfs, splits
from dmlp_cli.data.classes import same_class
from dmlp_cli.errors import DmlpError

IMAGE_FOLDERS = frozenset(("images", "jpegimages"))
UNNAMED = re.compile(r"unnamed_(.+)")


class Box(NamedTuple):
    file: str
    """The annotation file that holds it."""
    image: str
    """One of the request's images, or blank if none is the one meant."""
    label: str
    edges: tuple[float, float, float, float]
    """Left, top, right and bottom, in units of `size`."""
    size: tuple[float, float] = (1, 1)
    """The image's width and height, as the file gives them. With (0, 0), the host measures the image."""


type BoxEdits = Mapping[int, str | None]
"""By a box's number in `Annotations.boxes`: its new class, or None to remove it."""


@dataclass(frozen=True)
class Annotations:
    boxes: list[Box]
    """In the order of their files."""
    splits: Mapping[str, Collection[str]]
    """The images of each split, where the files say."""
    rewrite: Callable[[BoxEdits], Mapping[str, bytes]]
    """The content of every annotation file, with nothing changed but these boxes."""


@dataclass(frozen=True)
class BoxRequest:
    """Paths are relative, with forward slashes. Images are found by their names, so no path leads outside."""

    folder: Path
    """It holds `files`."""
    files: list[str]
    """Those with one of the reader's suffixes."""
    images: list[str]
    named: str | None = None
    """The one of `files` that the user named."""
    is_beside_images: bool = True
    """Whether `files` and `images` start from one folder, and the user named no folder of annotations."""
    encoding: str | None = None
    _words: dict[str, frozenset[str]] = field(default_factory=dict, repr=False)

    def read(self, file: str) -> bytes:
        content = (self.folder / file).read_bytes()
        if len(content) <= lfs.MOST_BYTES:
            lfs.refuse_pointer(self.folder / file)
        return content

    def text(self, file: str, encoding: str | None = None) -> str:
        """With its line ends and byte-order mark, so that it can be written back as it was."""
        content = self.read(file)
        try:
            return content.decode(encoding or self.encoding or "utf-8")
        except (UnicodeError, LookupError) as error:
            line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
            cause = f"it is not {encoding or self.encoding or 'UTF-8'} text. Name its encoding with --encoding"
            raise self.error(file, line, cause) from error

    def error(self, file: str, line: int, cause: str) -> DmlpError:
        return DmlpError(f"{self.folder / file}, line {line}: {cause}.")

    def image_at(self, path: str) -> str:
        """The image with this path, whatever its suffix. Blank if there is none."""
        return self._by_path.get(posixpath.splitext(path)[0], "")

    def image_named(self, name: str, near: str) -> str:
        """The image that the file `near` means by a name or a path, whatever its suffix. Blank if there is none."""
        name, folder = name.strip().replace("\\", "/"), posixpath.dirname(near)
        if self.is_beside_images and (path := posixpath.normpath(posixpath.join(folder, name))) in self._images:
            return path
        words = self._words_of(folder) | self._words_of(posixpath.dirname(name))
        if posixpath.basename(near).partition(".")[0] != posixpath.basename(name).partition(".")[0]:
            words |= self._words_of(near)
        kinds = _kinds(words)

        def rank(image: str) -> tuple[bool, int, int, bool]:
            own = self._words_of(posixpath.dirname(image))
            is_exact = posixpath.basename(image) == posixpath.basename(name)
            return "/" in name and image == name, len(own & words), -len(own - words - IMAGE_FOLDERS), is_exact

        # An image of that name in another split is another image.
        alike = self._by_stem.get(posixpath.splitext(posixpath.basename(name))[0], [])
        alike = [image for image in alike if not _differ(kinds, _kinds(self._words_of(posixpath.dirname(image))))]
        first, second, *_ = *(sorted(alike, key=rank, reverse=True) if len(alike) > 1 else alike), "", ""
        if second and rank(first) == rank(second):
            raise DmlpError(f"{self.folder / near}: {name!r} could be {first!r} or {second!r}. Pass a folder with one.")
        return first

    def _words_of(self, path: str) -> frozenset[str]:
        if path not in self._words:
            parts = path.casefold().split("/")
            self._words[path] = frozenset([*parts, *re.split(r"[_.]", parts[-1])]) - {""}
        return self._words[path]

    @cached_property
    def _images(self) -> set[str]:
        return set(self.images)

    @cached_property
    def _by_path(self) -> dict[str, str]:
        return {posixpath.splitext(image)[0]: image for image in reversed(self.images)}

    @cached_property
    def _by_stem(self) -> dict[str, list[str]]:
        found = defaultdict(list)
        for image in self.images:
            found[posixpath.splitext(posixpath.basename(image))[0]].append(image)
        return dict(found)


def split_in(path: str) -> str:
    """The split that a path's folders or its last part name, such as `val` for `instances_val2017`. Blank if none."""
    return next((kind for part in reversed(path.split("/")) if (kind := splits.kind_of(part))), "")


def name_of_class(number: object, names: Mapping[str, str]) -> str:
    return names.get(str(number)) or f"unnamed_{number}"


def number_of_class(label: str, names: Mapping[str, str], file: str) -> str:
    """The first number that has this name. `file` is where the classes are listed."""
    exact = (number for number, name in names.items() if name == label)
    alike = (number for number, name in names.items() if same_class(name, label))
    if found := next(exact, None) or next(alike, None) or ((unnamed := UNNAMED.fullmatch(label)) and unnamed[1]):
        return found
    raise DmlpError(f"{file} has no class {label!r}, which a verdict gives to a box. Add it there, and export again.")


def _kinds(words: Iterable[str]) -> set[str]:
    return {
        kind for word in words for kind, pattern in splits.WORDS.items() if pattern.fullmatch(word.rstrip("0123456789"))
    }


def _differ(first: set[str], second: set[str]) -> bool:
    return bool(first and second and first.isdisjoint(second))
