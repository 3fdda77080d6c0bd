"""The originals of exported images, and how copies of them are made and known."""

import filecmp
import hashlib
import io
import os
import shutil
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from dmlp_cli.data.images.decoders import UnreadableImage, suffix_of
from dmlp_cli.data.images.scenes import LONGEST_SIDE
from dmlp_cli.data.images.sources import Boxes, Shards
from dmlp_cli.data.images.squares import decode
from dmlp_cli.data.suffixes import has_image_suffix
from dmlp_cli.errors import DmlpError, gigabytes

BLOCK_BYTES = 4096


class Files:
    """An original is a file's path."""

    def name(self, original: str) -> str:
        return os.path.basename(original)

    def exists(self, original: str) -> bool:
        return os.path.isfile(original)

    def is_copy(self, path: str, original: str) -> bool:
        """An original that is only a link back to the file does not make it a copy."""
        with suppress(OSError):
            is_other = not os.path.samefile(path, original) or os.path.realpath(path) != os.path.realpath(original)
            return is_other and filecmp.cmp(path, original)
        return False

    def is_current(self, path: str, original: str, link: bool) -> bool:
        return os.path.islink(path) if link else not os.path.islink(path) and not os.path.samefile(path, original)

    def stage(self, scratch: Path, originals: Sequence[str], link: bool, on_progress: Callable[[float], None]) -> None:
        """Numbered links, or clones, or copies. A copy keeps its original's time, so the two compare quickly."""
        from reflink_copy import reflink

        clones = True
        for number, original in enumerate(originals):
            staged = f"{scratch}/{number}"
            if link:
                os.symlink(original, staged)
                continue
            try:
                if clones:
                    reflink(original, staged)
            except OSError:
                clones = False
                _check_space(scratch, [os.path.getsize(file) for file in originals[number:]])
            if not clones:
                shutil.copyfile(original, staged)
            status = os.stat(original)
            os.utime(staged, ns=(status.st_atime_ns, status.st_mtime_ns))
            if number % 256 == 0:
                on_progress(number)


@dataclass
class InShards(Files):
    """An original is a row's file name after `prefix`."""

    shards: Shards | Boxes
    prefix: str

    def name(self, original: str) -> str:
        name = os.path.basename(original)
        if isinstance(self.shards, Boxes):
            image, _, box = name.rpartition("#")
            return f"{os.path.splitext(image)[0]}_{box.partition('@')[0]}.png"
        return name if has_image_suffix(name) else name + suffix_of(self.content(original.removeprefix(self.prefix)))

    def content(self, file: str) -> bytes:
        """A box is cut out without loss."""
        if isinstance(found := self.shards[file], bytes):
            return found
        encoded = io.BytesIO()
        with suppress(UnreadableImage):
            decode(found, LONGEST_SIDE).save(encoded, "PNG", compress_level=1)
        return encoded.getvalue()

    def exists(self, original: str) -> bool:
        return self.shards.has(original.removeprefix(self.prefix))

    def is_copy(self, path: str, original: str) -> bool:
        return hashlib.sha256(Path(path).read_bytes()).digest() == self._digests.get(original.removeprefix(self.prefix))

    def is_current(self, path: str, original: str, link: bool) -> bool:
        return not link

    def stage(self, scratch: Path, originals: Sequence[str], link: bool, on_progress: Callable[[float], None]) -> None:
        if link:
            raise DmlpError(f"The images lie inside {self.shards.place}, so nothing can link to them. Drop --link.")
        files = [original.removeprefix(self.prefix) for original in originals]
        _check_space(scratch, [size or 0 for size in self.shards.sizes(files)])
        for done, number in enumerate(self.shards.reading_order(files)):
            (scratch / str(number)).write_bytes(self.content(files[number]))
            if done % 256 == 0:
                on_progress(done)

    @cached_property
    def _digests(self) -> dict[str, bytes]:
        """One pass over the shards is far quicker than seeking each row."""
        return {file: hashlib.sha256(self.content(file)).digest() for file in self.shards.files}


def _check_space(folder: Path, sizes: Sequence[int]) -> None:
    needed, free = sum(sizes) + BLOCK_BYTES * len(sizes), shutil.disk_usage(folder).free
    if needed > free:
        raise DmlpError(
            f"The copies need {gigabytes(needed)}, and {gigabytes(free)} is free in {folder.parent}. "
            "Free some space, choose another --out, or pass --link for symbolic links."
        )
