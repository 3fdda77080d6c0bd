"""Hashes of a model's training data, by which a test set's overlap with it is known."""

import hashlib
import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from dmlp_cli.data.images.crops import Crop
from dmlp_cli.data.images.sources import Images
from dmlp_cli.data.stored import formats
from dmlp_cli.data.stored.matrix import Matrix
from dmlp_cli.tensors import CPU, chunks

TRAINED_ON = "trained_on.safetensors"
BYTES_HASHED = 1 << 16


def hash_images(folder: Images, files: Iterable[str]) -> Tensor:
    """A number for each file, by which a copy of it is known under any name. Unreadable files get 0."""

    def content(file: str) -> bytes:
        if isinstance(found := folder[file], bytes):
            return found and found[:BYTES_HASHED] + str(len(found)).encode()
        path, edges = (found.path, found.region.edges) if isinstance(found, Crop) else (found, "")
        with suppress(OSError), open(path, "rb", buffering=0) as image:
            return image.read(BYTES_HASHED) + f"{os.fstat(image.fileno()).st_size}{edges}".encode()
        return b""

    return _hashes(map(content, files))


def hash_rows(matrix: Matrix) -> Tensor:
    parts = chunks(matrix.shape[0], matrix.shape[1], CPU)
    return _hashes(row.tobytes() for part in parts for row in matrix[part].view(torch.uint8).numpy())


def is_trained_on(folder: Path, hashes: Tensor) -> Tensor:
    if not (folder / TRAINED_ON).exists():  # people ship the model without it
        return torch.zeros_like(hashes, dtype=torch.bool)
    return torch.isin(hashes, formats.read_tensors(folder / TRAINED_ON)["hashes"]) & (hashes != 0)


def _hashes(contents: Iterable[bytes]) -> Tensor:
    digests = b"".join(hashlib.sha256(content).digest()[:8] if content else bytes(8) for content in contents)
    return torch.from_numpy(np.frombuffer(digests, "<i8").copy())
