"""Decode many images in parallel, in order. An unreadable image keeps its place as a blank."""

import os
import shutil
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader, Dataset

from dmlp_cli.data.images import UnreadableImage, load_square
from dmlp_cli.hardware import cores
from dmlp_cli.specs import Preprocessing

SHARED_MEMORY = Path("/dev/shm")
MOST_WORKERS = 16


class Decoded(NamedTuple):
    pixels: Tensor
    """(images, size, size, 3), uint8."""
    problems: dict[int, str]
    """Reasons, by position in the batch."""


def decode_batch(folder: Path, files: Sequence[str], preprocessing: Preprocessing) -> Decoded:
    pixels = np.zeros((len(files), preprocessing.size, preprocessing.size, 3), np.uint8)
    problems = {}
    for position, file in enumerate(files):
        try:
            pixels[position] = load_square(os.path.join(folder, file), preprocessing).numpy()
        except UnreadableImage as error:
            problems[position] = str(error)
    return Decoded(torch.from_numpy(pixels), problems)


class _Batches(Dataset[Decoded]):
    def __init__(self, folder: Path, batches: Sequence[Sequence[str]], preprocessing: Preprocessing) -> None:
        self.folder, self.batches, self.preprocessing = folder, batches, preprocessing

    def __len__(self) -> int:
        return len(self.batches)

    def __getitem__(self, index: int) -> Decoded:
        return decode_batch(self.folder, self.batches[index], self.preprocessing)


def decode_batches(
    folder: Path, batches: Sequence[Sequence[str]], preprocessing: Preprocessing, device: torch.device
) -> Iterator[Decoded]:
    workers = min(cores(), MOST_WORKERS, len(batches)) if len(batches) > 1 else 0
    if workers and SHARED_MEMORY.is_dir():
        # Workers hand batches over in shared memory, of which containers often have very little.
        batch_bytes = len(batches[0]) * 3 * preprocessing.size**2
        workers = min(workers, shutil.disk_usage(SHARED_MEMORY).free // (4 * batch_bytes))
    dataset = _Batches(folder, batches, preprocessing)
    # Its own generator keeps the loader from drawing on the global seed.
    options = {"num_workers": workers, "pin_memory": device.type == "cuda", "generator": torch.Generator()}
    return iter(DataLoader(dataset, batch_size=None, **options))  # type: ignore[arg-type]


def as_unit_floats(pixels: Tensor, device: torch.device) -> Tensor:
    """(images, 3, size, size) from 0 to 1, laid out channels-last."""
    return pixels.to(device, non_blocking=True).permute(0, 3, 1, 2).float().div_(255)
