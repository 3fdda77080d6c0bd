"""What each image held when it was encoded, so that an unchanged one is known again, under any name."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from typing import NamedTuple

import torch
from torch import Tensor

from dmlp_cli.data.images.sources import Boxes, Folder, Images, Shards
from dmlp_cli.data.tables.table import Table
from dmlp_cli.limits import cores
from dmlp_cli.tensors import tensor_of

NO_DIGEST = 0
DIGEST_COLUMN, DIGEST_TEXT = "image_digest", re.compile("h[0-9a-f]{16}")
# Threads pay only where reading and hashing take longer than opening.
THREADED_ABOVE_BYTES = 1 << 15


class Contents(NamedTuple):
    files: Sequence[str]
    stamps: Tensor
    """(rows, 3)."""
    digests: Tensor
    """(rows,): 64 bits of SHA-256, or NO_DIGEST where there is no file to read."""


def read_contents(images: Images, files: Sequence[str], earlier: Contents | None) -> Contents:
    """Only files whose name or stamp is new are read."""
    stamps = tensor_of(chain.from_iterable(images.stamps(files))).view(-1, 3)
    digests = torch.zeros(len(files), dtype=torch.long)
    if earlier:
        row_of = dict(zip(earlier.files, range(len(earlier.files)), strict=True))
        rows = tensor_of(row_of.get(file, -1) for file in files)
        digests = earlier.digests[rows] * ((rows >= 0) & (earlier.stamps[rows] == stamps).all(1))
    unread = ((digests == NO_DIGEST) & stamps.any(1)).nonzero()[:, 0]
    names = [files[row] for row in unread.tolist()]
    if isinstance(images, Boxes):
        digests[unread] = tensor_of(_digests_of_boxes(images, names))
    elif isinstance(images, Folder) and len(names) and stamps[unread, 0].median() > THREADED_ABOVE_BYTES:
        with ThreadPoolExecutor(cores()) as pool:
            digests[unread] = torch.tensor(list(pool.map(lambda name: _digest(images, name), names)))
    elif order := list(images.reading_order(names)):
        digests[unread[order]] = torch.tensor([_digest(images, names[at]) for at in order])
    return Contents(files, stamps, digests)


def rows_with(digests: Tensor, among: Tensor) -> Tensor:
    """For each digest, a row of `among` that has it, or -1."""
    ordered, rows = among.sort()
    places = torch.searchsorted(ordered, digests).clamp(max=len(among) - 1)
    return torch.where((ordered[places] == digests) & (digests != NO_DIGEST), rows[places], -1)


def as_texts(digests: Tensor) -> list[str]:
    """Blank for NO_DIGEST. The letter keeps a spreadsheet from reading one as a number."""
    return [f"h{digest:016x}" if digest else "" for digest in digests.numpy().view("u8").tolist()]


def digests_in(table: Table) -> list[str]:
    """Of a table that dmlp wrote. Blank for any other."""
    return [
        cell if DIGEST_TEXT.fullmatch(cell) else "" for cell in table.extra.get(DIGEST_COLUMN, [""] * len(table.ids))
    ]


def _digests_of_boxes(boxes: Boxes, files: list[str]) -> Iterator[int]:
    """Of the image's content and the box's edges, so a box is known again at another place in its file."""
    parts = [file.rpartition("#") for file in files]
    scenes = list(dict.fromkeys(image for image, _, _ in parts))
    of_scene = dict(zip(scenes, read_contents(Folder(boxes.place), scenes, None).digests.tolist(), strict=True))
    for image, _, box in parts:
        yield _hashed(f"{of_scene[image]} {box.partition('@')[2]}".encode()) if of_scene[image] else NO_DIGEST


def _digest(images: Folder | Shards, file: str) -> int:
    if isinstance(content := images[file], str):
        try:
            with open(content, "rb", buffering=0) as opened:
                content = opened.readall()
        except OSError:
            return NO_DIGEST
    return _hashed(content)


def _hashed(content: bytes) -> int:
    return int.from_bytes(hashlib.sha256(content).digest()[:8], signed=True)
