"""Decode many images in parallel, in order. An unreadable image keeps its place as a blank."""

import multiprocessing
import shutil
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dmlp_cli.data.images.decoders import UnreadableImage
from dmlp_cli.data.images.sketch import SKETCH_BYTES
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.images.squares import decode_for, sketch_for, square_of
from dmlp_cli.limits import cores
from dmlp_cli.specs import Preprocessing

SHARED_MEMORY = Path("/dev/shm")
MOST_WORKERS = 16


class Decoded(NamedTuple):
    pixels: Tensor
    """(images, size, size, 3), uint8."""
    problems: dict[int, str]
    """Reasons, by position in the batch."""
    sketches: Tensor


def decode_batch(folder: Images, files: Sequence[str], preprocessing: Preprocessing) -> Decoded:
    pixels = np.zeros((len(files), preprocessing.size, preprocessing.size, 3), np.uint8)
    problems, sketches = {}, np.zeros((len(files), SKETCH_BYTES), np.uint8)
    for position in folder.reading_order(files):
        try:
            image = decode_for(source := folder[files[position]], preprocessing)
            pixels[position] = square_of(image, preprocessing).numpy()
            sketches[position] = sketch_for(source, image, preprocessing)
        except UnreadableImage as error:
            problems[position] = str(error)
    return Decoded(torch.from_numpy(pixels), problems, torch.from_numpy(sketches))


@dataclass(frozen=True)
class _Batches(Dataset[tuple[Any, ...]]):
    folder: Images
    batches: Sequence[Sequence[str]]
    preprocessing: Preprocessing
    shared: bool
    """A worker hands a tensor over in shared memory, and an array through a pipe."""

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> tuple[Any, ...]:
        pixels, problems, sketches = decode_batch(self.folder, self.batches[index], self.preprocessing)
        return pixels if self.shared else pixels.numpy(), problems, sketches.numpy()


def decode_batches(
    folder: Images, batches: Sequence[Sequence[str]], preprocessing: Preprocessing, device: torch.device
) -> Iterator[Decoded]:
    workers = min(cores(), MOST_WORKERS, len(batches)) if len(batches) > 1 else 0
    in_flight = 4 * workers * len(batches[0]) * 3 * preprocessing.size**2 if workers else 0
    # Containers often have very little shared memory.
    shared = not SHARED_MEMORY.is_dir() or in_flight <= shutil.disk_usage(SHARED_MEMORY).free
    loader = DataLoader(
        _Batches(folder, batches, preprocessing, shared),
        batch_size=None,
        num_workers=workers,
        multiprocessing_context=start_method() if workers else None,
        collate_fn=tuple,
        pin_memory=device.type == "cuda",
        generator=torch.Generator(),  # keeps the loader from drawing on the global seed
    )
    return (Decoded(torch.as_tensor(pixels), why, torch.as_tensor(sketches)) for pixels, why, sketches in iter(loader))


def start_method() -> str | None:
    """Linux forks. Its default, a fork server, would import torch again and run the caller's script a second time."""
    chosen = multiprocessing.get_start_method(allow_none=True)
    return "fork" if sys.platform == "linux" and chosen in (None, "forkserver") else chosen


def as_unit_floats(pixels: Tensor, device: torch.device) -> Tensor:
    """(images, 3, size, size) from 0 to 1, laid out channels-last."""
    # On MPS, a non-blocking copy may read the pixels after they are freed (pytorch #189690).
    return pixels.to(device, non_blocking=device.type == "cuda").permute(0, 3, 1, 2).float().div_(255)
