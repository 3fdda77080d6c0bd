"""The training images: decoded once and kept as uint8 if they fit, or else decoded as they are needed."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import torch
from torch import Tensor

from dmlp_cli import processes
from dmlp_cli.data.images.loading import as_unit_floats, decode_batch, decode_batches
from dmlp_cli.data.images.sources import Images
from dmlp_cli.errors import DmlpError
from dmlp_cli.hardware import free_memory
from dmlp_cli.limits import cores
from dmlp_cli.networks.inference import batch_size_for, batches_of
from dmlp_cli.progress import Reporter
from dmlp_cli.specs import Preprocessing
from dmlp_cli.tensors import CPU, all_except

# The network needs most of a GPU's memory, and little of the host's.
SHARE_OF_GPU, SHARE_OF_HOST = 0.3, 0.6
# Before torch 2.14, `index_select` on MPS gives zeros from a larger tensor (pytorch #188756).
MOST_ELEMENTS_ON_MPS = 2**31 - 1


@dataclass(frozen=True)
class ImageStore:
    folder: Images
    files: list[str]
    preprocessing: Preprocessing
    device: torch.device
    pixels: Tensor | None
    problems: dict[int, str]
    """Why an image is unreadable, by row. Its pixels are blank."""

    @classmethod
    def load(
        cls, folder: Images, files: list[str], preprocessing: Preprocessing, device: torch.device, reporter: Reporter
    ) -> ImageStore:
        """Reads every image, even if none is kept, so that the unreadable ones are known before training."""
        shape = (len(files), preprocessing.size, preprocessing.size, 3)
        place = _place_for(shape[0] * shape[1] * shape[2] * 3, device)
        pixels = None if place is None else torch.empty(shape, dtype=torch.uint8, device=place)
        problems: dict[int, str] = {}
        start = 0
        with reporter.task("Reading images", len(files), "images") as advance:
            for batch, failed, _ in decode_batches(
                folder, batches_of(files, preprocessing.size, device), preprocessing, device
            ):
                if pixels is not None:
                    pixels[start : start + len(batch)] = batch
                problems |= {start + position: reason for position, reason in failed.items()}
                start += len(batch)
                advance(start)
        if len(problems) == len(files):
            raise DmlpError(
                f"None of the images in {folder.place} can be read. The first, {files[0]!r}: {problems[0]}."
            )
        return cls(folder, files, preprocessing, device, pixels, problems)

    def readable(self) -> Tensor:
        return all_except(len(self.files), list(self.problems)).nonzero()[:, 0]

    @torch.no_grad()
    def outputs(self, network: Callable[[Tensor], Tensor], rows: Tensor) -> Tensor:
        """A network's outputs for unaugmented rows, on the CPU."""
        parts = rows.split(batch_size_for(self.preprocessing.size, self.device))
        return torch.cat([network(self[part]) for part in parts]).float().cpu()

    def __getitem__(self, rows: Tensor) -> Tensor:
        """(rows, 3, size, size) from 0 to 1, on the device."""
        if self.pixels is not None:
            return as_unit_floats(self.pixels.index_select(0, rows.to(self.pixels.device)), self.device)
        parts = [[self.files[row] for row in part.tolist()] for part in rows.cpu().chunk(cores())]
        with ThreadPoolExecutor(len(parts)) as pool:
            decoded = list(pool.map(lambda files: decode_batch(self.folder, files, self.preprocessing), parts))
        for files, (_, problems, _) in zip(parts, decoded, strict=True):
            for position, reason in problems.items():
                raise DmlpError(
                    f"{self.folder.place / files[position]} became unreadable ({reason}). "
                    "Restore it and run again to resume."
                )
        return as_unit_floats(torch.cat([part.pixels for part in decoded]), self.device)


def _place_for(size: int, device: torch.device) -> torch.device | None:
    can_index = device.type != "mps" or size <= MOST_ELEMENTS_ON_MPS
    if device != CPU and can_index and size < SHARE_OF_GPU * free_memory(device):
        return device
    return CPU if size * processes.count() < SHARE_OF_HOST * free_memory(CPU) else None
